"""Which sandbox this machine can give, what that leaves open, and whether the user has accepted it."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from shunt.config.settings import SandboxSettings
from shunt.verify.disk import load, private_folder, remove_tree, save
from shunt.verify.sandbox.plan import Plan
from shunt.verify.sandbox.process import Limits, SandboxError, Supervisor

_FILES, _SECRETS = "your files", "Shunt's data and your credential files"
_SERVICES, _PROCESSES = "the network and this machine's services", "your processes"
_METADATA = "the modes, times and lengths of your files"
_LATE_SERVICES = "local services that start during a run"
_EVERYTHING = (_FILES, _SECRETS, _SERVICES, _PROCESSES)


@dataclass(frozen=True)
class Protection:
    mechanism: str
    protected: tuple[str, ...]
    gaps: tuple[str, ...] = ()
    """What the settings ask to protect and this machine cannot."""
    note: str = ""

    def is_accepted(self, data_dir: Path, ask: Callable[[str], bool] | None = None) -> bool:
        """Only a yes is kept, and it holds for these gaps alone."""
        if not self.gaps:
            return True
        path = private_folder(data_dir, "consent") / "sandbox"
        if set(self.gaps) <= (accepted := load(path, set[str]) or set()):
            return True
        if agreed := bool(ask and ask(f"{self._shortfall()} Run tests anyway?")):
            save(path, accepted.union(self.gaps))
        return agreed

    def refusal(self) -> str:
        return (
            f"{self._shortfall()} To run tests anyway, run `shunt verify` at a terminal and agree, "
            "or set router.capture.sandbox.enabled to false."
        )

    def _shortfall(self) -> str:
        return f"On this machine the sandbox cannot protect: {'; '.join(self.gaps)}. {self.note}"


def protection_for(settings: SandboxSettings) -> Protection:
    if not settings.enabled:
        return Protection("none", (), note="router.capture.sandbox.enabled is off, so tests run in a plain copy.")
    best = _best()
    waived = (_SERVICES, _LATE_SERVICES) if settings.network else ()
    protected, gaps = (tuple(part for part in parts if part not in waived) for parts in (best.protected, best.gaps))
    return Protection(best.mechanism, protected, gaps, best.note)


@cache
def _best() -> Protection:
    if sys.platform == "darwin":
        if trouble := _trouble_with("seatbelt"):
            return Protection("none", (), _EVERYTHING, f"Seatbelt failed ({trouble}).")
        return Protection("seatbelt", _EVERYTHING, (_LATE_SERVICES,), "Shunt's Seatbelt profile is untested on a Mac.")
    if sys.platform != "linux":
        return Protection("none", (), _EVERYTHING, "Shunt has a sandbox for Linux and macOS only.")
    if not (trouble := _trouble_with("namespaces")):
        return Protection("namespaces", _EVERYTHING)
    from shunt.verify.sandbox import landlock, seccomp

    note = f"User namespaces cannot be used ({trouble})"
    if landlock.version() < landlock.OLDEST_VERSION:
        return Protection("none", (), _EVERYTHING, f"{note}, and the kernel lacks Landlock of Linux 5.19 or later.")
    if trouble := _trouble_with("landlock"):
        return Protection("none", (), _EVERYTHING, f"{note}, and neither can Landlock ({trouble}).")
    note += ", so tests run in a copy at another path, have no UDP, and can write to /dev/shm."
    if seccomp.is_supported():
        return Protection("landlock", _EVERYTHING, note=note)
    return Protection("landlock", (_FILES, _SECRETS), (_SERVICES, _PROCESSES, _METADATA), note)


def _trouble_with(mechanism: str) -> str | None:
    """Tries it, since a kernel may offer a mechanism that a container or a security module then refuses."""
    plan = Plan(mechanism, os.path.realpath(mkdtemp(prefix="shunt-")))
    plan.worktree, plan.checkout = f"{plan.scratch}/worktree", mkdtemp(dir=plan.scratch)
    plan.writable = [mkdtemp(dir=plan.scratch)]
    plan.own = [str(Path(plan.scratch).parent)]
    try:
        with Supervisor(Limits(60)) as supervisor:
            supervisor.set_up(plan)
            done = supervisor.run(["/bin/sh", "-c", ":"], Path("/"), {})
    except SandboxError as error:
        return error.cause
    finally:
        remove_tree(Path(plan.scratch))
    return (done.output.strip() or f"exit code {done.exit_code}") if done.exit_code else None
