"""Tells from a failure's output that the sandbox may be its cause, and what would allow it."""

import json
import re
from contextlib import suppress
from functools import cached_property

from shunt.config.settings import SandboxSettings
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.workspace import Workspace

_NO_CONNECTION = re.compile(
    r"connection refused|network is unreachable|ECONNREFUSED|ENETUNREACH|EAI_AGAIN|\bENOTFOUND\b|in name resolution"
    r"|name or service not known|nodename nor servname|could ?n.t resolve host|UnknownHostException"
    r"|address family not supported|dial (?:tcp|udp|unix) |Connect call failed|connection to server .* failed"
    r"|can't connect to (?:local )?(?:mysql|server)|connect to the Docker daemon|valid Docker environment"
    r"|fetching server API version",
    re.IGNORECASE,
)
_LOCAL_PORT = re.compile(r"(?:127\.0\.0\.1|localhost|::1)\W{1,4}(?:port[= ])?(\d{2,5})\b")
_NO_ACCESS = re.compile(
    r"(?i:(?:: |\(|\d\] )permission denied|operation not permitted|write a readonly database)|\b(?:EACCES|EPERM)\b"
)
_NOT_ON_AN_OVERLAY = re.compile(r"cross-device link|resource busy|too large for defined data type", re.IGNORECASE)


class Refusals:
    def __init__(self, settings: SandboxSettings, workspace: Workspace) -> None:
        self._settings, self._mechanism = settings, protection_for(settings).mechanism
        repository = workspace.common_dir.parent if workspace.common_dir.name == ".git" else workspace.root
        self._repository = json.dumps(str(repository), ensure_ascii=False)

    def advice(self, output: str) -> str | None:
        """None if the failure does not look like the sandbox's doing."""
        if self._mechanism == "none":
            return None
        if not self._settings.network and _NO_CONNECTION.search(output) and not self._names_its_own_server(output):
            return self._line("blocks the network and this machine's services", "network: true")
        if self._mechanism == "namespaces" and _NOT_ON_AN_OVERLAY.search(output):
            return self._line("cannot move or remove some folders", "writable: [FOLDER]")
        if self._mechanism != "namespaces" and _NO_ACCESS.search(output):
            return self._line("refuses writes outside the copy of the tree", "writable: [FOLDER]")
        return None

    def _line(self, limit: str, setting: str) -> str:
        return (
            f"The sandbox {limit}. If the suite needs that, add this line under router.repositories in router.yaml: "
            f"{self._repository}: {{capture: {{sandbox: {{{setting}}}}}}}"
        )

    def _names_its_own_server(self, output: str) -> bool:
        """Where nothing listens on the machine's port, the test would have failed outside the sandbox too."""
        ports = set(map(int, _LOCAL_PORT.findall(output)))
        return bool(ports) and self._served is not None and ports.isdisjoint(self._served)

    @cached_property
    def _served(self) -> set[int] | None:
        import psutil

        with suppress(psutil.Error, OSError):  # macOS tells only root.
            return {own.laddr[1] for own in psutil.net_connections("inet") if own.laddr and not own.raddr}
        return None
