"""An agent that works alone, from a home folder with the user's settings and none of their history or secrets."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from shunt.agents.launch import Command

_KIND_OF_KEY = re.compile(r"sk-ant-[a-z]+\d+-|")
_STAND_IN = re.compile(r"(?:sk-ant-[a-z]+\d+-)?stand-in-[0-9a-f]{32}")


class StandIns:
    """The agent holds these in place of its secrets, and the proxy puts the secrets back into its headers."""

    def __init__(self) -> None:
        self._secrets: dict[str, Callable[[], object]] = {}

    def issue(self, secret: str, latest: Callable[[], object] = lambda: None) -> str:
        """`latest` reads a login again, since the user's own sessions may renew it meanwhile."""
        kind = _KIND_OF_KEY.match(secret)
        stand_in = f"{kind[0] if kind else ''}stand-in-{secrets.token_hex(16)}"
        self._secrets[stand_in] = lambda: latest() or secret
        return stand_in

    def redeem(self, headers: Mapping[str, str]) -> dict[str, str]:
        def secret(found: re.Match[str]) -> str:
            return str(self._secrets.get(found[0], lambda: found[0])())

        return {name: _STAND_IN.sub(secret, value) for name, value in headers.items()}


class Headless:
    home_variable: str
    usual_home: str
    instructions: tuple[str, ...]
    """Patterns for what its home holds of the user's own instructions."""

    def __init__(self, project: Path, *, read_only: bool = False) -> None:
        """Unless it is `read_only`, the agent may do anything, and so needs a sandbox around it."""
        self.stand_ins = StandIns()
        self._project = project
        self._read_only = read_only

    @classmethod
    def own_home(cls) -> Path:
        return Path(os.environ.get(cls.home_variable) or Path.home() / cls.usual_home)

    def command(self, home: Path) -> Command:
        """Fills the new `home`. The command reads its prompt from stdin, and prints only its last message to stdout."""
        home.mkdir(mode=0o700)
        for path in (path for pattern in self.instructions for path in self.own_home().glob(pattern)):
            with suppress(OSError):  # The agent would pass over what it cannot read, too.
                (shutil.copytree if path.is_dir() else shutil.copy)(path, home / path.name)
        command = self._set_up(home)
        return Command(command.args, command.env | {self.home_variable: str(home)})

    def _set_up(self, home: Path) -> Command:
        raise NotImplementedError
