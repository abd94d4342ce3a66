"""The sandbox of one run: a tree for the agent to change, its dependencies, and a port that leads to the proxy."""

import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from math import inf
from pathlib import Path

from shunt.agents import TOOL_VARIABLES
from shunt.calibrate.dependencies import Dependencies, dependencies_of
from shunt.calibrate.installed_copies import python_modules
from shunt.calibrate.later_code import CACHE_VARIABLES, Concealment, concealment
from shunt.calibrate.listener import HOST, listen_inside
from shunt.config.load import Config
from shunt.config.settings import SandboxSettings
from shunt.errors import ShuntError
from shunt.verify.disk import remove_tree
from shunt.verify.git import git
from shunt.verify.sandbox import relocated
from shunt.verify.sandbox.plan import Plan
from shunt.verify.sandbox.process import Finished, Limits, Supervisor, environment_for_tests
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.workspace import Workspace

_REDIRECTED = 'prompt=$1 answer=$2; shift 2; exec "$@" <"$prompt" >"$answer"'
_OFFLINE = {"CARGO_NET_OFFLINE": "true", "GOPROXY": "off", "PIP_NO_INDEX": "1", "npm_config_offline": "true"}
_OTHER_KEYS = ("SHUNT_TOKEN", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY")
_PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}


def require_a_sandbox(data_dir: Path) -> str:
    """Its mechanism. The settings that loosen the tests' sandbox do not apply to an agent."""
    protection = protection_for(SandboxSettings())
    is_enough = not protection.gaps or (protection.mechanism == "seatbelt" and protection.is_accepted(data_dir))
    if not is_enough:
        raise ShuntError(
            "Calibration runs the agent with no permission prompts, so it needs a sandbox, and the one here cannot "
            f"protect: {'; '.join(protection.gaps)}. {protection.note} Run `shunt doctor` for details."
        )
    return protection.mechanism


class AgentSandbox:
    """All its methods block. What the agent writes to the tree stays there when it is closed."""

    def __init__(self, workspace: Workspace, config: Config, folder: Path, stop: threading.Event, lock: int) -> None:
        self.tree = folder / "tree"
        self.shared = folder / "agent"
        """For the agent's home and what it is handed."""
        self._workspace, self._live, self._config = workspace, workspace.root, config
        self._plan = Plan(require_a_sandbox(config.data_dir), str(folder / "scratch"))
        self._is_mounted = self._plan.mechanism == "namespaces"
        self._root = self._live if self._is_mounted else self.tree
        self._keys = {*config.key_variables(), *_OTHER_KEYS}
        inherited = environment_for_tests({*self._keys, *TOOL_VARIABLES, *CACHE_VARIABLES, "OLDPWD"})
        self.environ = {name: relocated.moved(text, self._live, self._root) for name, text in inherited.items()}
        self.environ |= _OFFLINE
        self._limits = Limits(inf, stop, lock)
        self._undo = ExitStack()

    def open(self, files: Sequence[str], executable: str) -> socket.socket:
        """`files` are those that `tree` holds. Returns the only socket outside it that the agent can reach."""
        plan = self._plan
        self._supervisor = self._undo.enter_context(Supervisor(self._limits))
        for folder in (self.shared, Path(plan.scratch)):
            folder.mkdir()
        plan.writable, plan.remove = [str(self.shared)], [plan.scratch, str(self.shared)]
        self._start_a_history()
        given = Dependencies(*(list(filter(self._has_room_for, paths)) for paths in dependencies_of(self._live)))
        around = concealment(self._workspace, self._config.data_dir, self.tree, files, given, executable)
        self._bring((path for path in given.files if path not in around.hidden), given.folders)
        if around.hides_python or not self._is_mounted:
            roots = dict.fromkeys(str(self._root / root) for root in python_modules(files).values())
            self.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*roots, self.environ.get("PYTHONPATH")]))
        return self._undo.enter_context((self._mount if self._is_mounted else self._relocate)(given.folders, around))

    def run(self, argv: Sequence[str], environ: Mapping[str, str], prompt: str) -> tuple[Finished, str]:
        """Also returns what the agent printed to stdout."""
        given, answer = self.shared / "prompt", self.shared / "answer"
        given.write_text(prompt, encoding="utf-8", errors="replace")
        inner = self._workspace.work_dir.relative_to(self._live)
        folder = self._root / inner if (self.tree / inner).is_dir() else self._root
        with answer.open("w+", encoding="utf-8", errors="replace") as printed:
            command = ["/bin/sh", "-c", _REDIRECTED, "sh", str(given), str(answer), *argv]
            return self._supervisor.run(command, folder, environ), printed.read()

    def close(self) -> None:
        self._undo.close()
        for folder in self._plan.remove:
            remove_tree(Path(folder))

    def _start_a_history(self) -> None:
        """Agents count on git to see their own changes. It holds one commit."""
        author = ("-c", "user.name=Shunt", "-c", "user.email=shunt@localhost", "-c", "gc.auto=0")
        git(self.tree, "init", "--quiet", "--initial-branch=main", "--template=", env=_PLAIN_GIT)
        git(self.tree, "-c", "core.bigFileThreshold=1", "add", "--all", "--force", env=_PLAIN_GIT)
        git(self.tree, *author, "commit", "--quiet", "--allow-empty", "--message=Start", env=_PLAIN_GIT)

    def _place_of(self, path: Path) -> Path:
        return self.tree / path.relative_to(self._live)

    def _has_room_for(self, path: Path) -> bool:
        """What belongs to a package that came later would give its name away."""
        place = self._place_of(path)
        holder = next(folder for folder in place.parents if os.path.lexists(folder))
        is_wanted = holder == place.parent or place.relative_to(holder).parts[0].startswith(".")
        return is_wanted and holder.is_dir() and holder.resolve() == holder and not os.path.lexists(place)

    def _bring(self, files: Iterable[Path], folders: Sequence[Path]) -> None:
        brought = list(folders)
        for path in files:
            brought.append(path)
            (place := self._place_of(path)).parent.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError, FileNotFoundError):
                if path.name.startswith(".env") and path.is_file():
                    lines = os.fsdecode(path.read_bytes()).splitlines(keepends=True)
                    kept = (line for line in lines if self._keys.isdisjoint(line.partition("=")[0].split()))
                    # It may hold other secrets, and the tree outlasts the run.
                    (copy := self.shared / f"env-{len(brought)}").write_bytes(os.fsencode("".join(kept)))
                    place.symlink_to(copy)
                else:
                    shutil.copy2(path, place, follow_symlinks=False)
        (self.tree / ".git/info").mkdir()
        patterns = (f"/{path.relative_to(self._live)}\n" for path in brought)
        (self.tree / ".git/info/exclude").write_bytes(os.fsencode("".join(patterns)))

    def _mount(self, folders: Sequence[Path], around: Concealment) -> socket.socket:
        """The tree lies at the worktree's own path, so editable installs and workspace links lead into it."""
        plan, live, home = self._plan, self._live, Path.home().resolve()
        plan.kept = {str(live): str(self.tree)}
        own = {*around.shown, *folders, *([home] if len(home.parts) > 2 else [])}
        plan.own = [str(path) for path in own - {live}]
        plan.hidden = [
            str(path) for path in around.hidden if live not in path.parents or any(map(path.is_relative_to, folders))
        ]
        self._supervisor.set_up(plan)
        return listen_inside(int(Path(self._supervisor.prefix).parent.name))

    def _relocate(self, folders: Sequence[Path], around: Concealment) -> socket.socket:
        plan = self._plan
        for path in folders:
            relocated.link(path, self._place_of(path))
        relocated.repoint_links(self._live, self.tree)
        git(self.tree, "reset", "--quiet", "--hard", env=_PLAIN_GIT)  # The tree's own links stay as they were.
        temporary = os.path.realpath(tempfile.mkdtemp(prefix="shunt-"))  # A socket's path has to be short.
        plan.remove.append(temporary)
        relocated.stand_in_for_home(home := Path(plan.scratch, "home"))
        self.environ |= {"HOME": str(home), "GOCACHE": f"{temporary}/go-build", "CCACHE_DIR": f"{temporary}/ccache"}
        self.environ |= dict.fromkeys(["TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"], temporary)
        plan.worktree, plan.hidden = str(self._live), list(map(str, around.hidden))
        plan.shared = [str(path) for path in {*around.shown, *folders} - {self._live}]
        plan.writable += [str(self.tree), str(home), temporary, "/dev/shm"]
        listener = socket.create_server((HOST, 0))
        plan.open_port = listener.getsockname()[1]
        self._supervisor.set_up(plan)
        return listener
