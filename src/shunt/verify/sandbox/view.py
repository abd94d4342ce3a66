"""The sandbox's interface: open a view of a snapshot, run commands in it, and read what they wrote."""

import errno
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shunt.config.settings import SandboxSettings
from shunt.verify.disk import remove_tree
from shunt.verify.sandbox import cargo_target, ignored, relocated
from shunt.verify.sandbox.checkout import Checkout
from shunt.verify.sandbox.credentials import credential_paths
from shunt.verify.sandbox.plan import Plan
from shunt.verify.sandbox.process import Finished, Limits, Supervisor
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.workspace import key_of

_COMPILER_CACHES = {"GOCACHE": "go-build", "CCACHE_DIR": "ccache"}
"""These go by content, so one cache serves every snapshot."""
_FULL_BELOW_BYTES = 256 * 1024


@dataclass(frozen=True)
class View:
    root: Path
    """The snapshot, as commands see it. With namespaces that is the worktree's own path."""
    exchange: Path
    """An empty folder that Shunt and the commands share."""
    cache: Path
    """A folder that is kept for this worktree's next runs."""
    _live: Path
    _environ: Mapping[str, str]
    _supervisor: Supervisor

    @property
    def prefix(self) -> str:
        """Put before a path as commands see it, it gives the path at which Shunt reads that file."""
        return self._supervisor.prefix

    def moved(self, text: str) -> str:
        return relocated.moved(text, self._live, self.root)

    def environ(self, own: Mapping[str, str]) -> dict[str, str]:
        return {name: self.moved(value) for name, value in own.items()} | dict(self._environ)

    def run(self, argv: Sequence[str], folder: Path, environ: Mapping[str, str]) -> Finished:
        done = self._supervisor.run(argv, folder, environ)
        # Half a report would read as tests that broke.
        if shutil.disk_usage(self.exchange).free < _FULL_BELOW_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.exchange))
        return done


class Sandbox:
    def __init__(
        self,
        snapshots: Snapshots,
        settings: SandboxSettings,
        data_dir: Path,
        folder: Path,
        limits: Limits,
        also: Collection[str] = (),
    ) -> None:
        """`folder` comes from `cache.folder_for`. `also` are files of the worktree to show besides the ignored ones."""
        self.settings, self.history = settings, folder / "history"
        self._live, self._folder, self._limits, self._also = snapshots.root, folder, limits, also
        self._checkout = Checkout(snapshots.store, self._live, folder / "checkout")
        self._writable = _existing([self._live / os.path.expanduser(path) for path in settings.writable])
        private = _existing([data_dir, folder.parent, *credential_paths()])
        # A variable such as KUBECONFIG may name /dev/null.
        self._hidden = [path for path in private if path not in self._writable and not path.is_char_device()]

    def files_of(self, tree: str) -> Path:
        """A folder with the snapshot's files alone, to be read until another snapshot is asked for."""
        return self._checkout.hold(tree)

    @contextmanager
    def open(self, tree: str, kept: Sequence[str] = (), by_seconds: bool = False) -> Iterator[View]:
        """What is written in the view ends with it, except in the `kept` folders of the tree, which are Shunt's own.

        With `by_seconds`, the next snapshot's files will be told from these by their times in whole seconds.
        """
        scratch, cache = self._folder / "run", self._folder / "cache"
        plan = Plan(protection_for(self.settings).mechanism, str(scratch), self.settings.network)
        mounted = plan.mechanism == "namespaces"
        remove_tree(scratch)
        try:
            with Supervisor(self._limits) as supervisor:  # Its Python starts while the files are made ready.
                live, checkout = self._live, self._checkout.hold(tree)
                exchange = _made(scratch / "exchange")
                untracked = (path for path in kept if not os.path.lexists(checkout / path))
                builds = {live / path: _made(cache / key_of(Path(path))) for path in untracked}
                seeded = [cargo_target.seed(own, users) for users, own in builds.items()]
                self._checkout.outdate_builds(tree, everything=any(seeded))
                if by_seconds:
                    self._checkout.reserve_the_second()
                extras = ignored.sort_out(self._left_out, live, checkout, [*self._hidden, *builds, *self._writable])
                plan.worktree, plan.checkout, plan.shared = str(live), str(checkout), list(map(str, extras.shared))
                plan.hidden = list(map(str, self._hidden))
                plan.writable = list(map(str, [*self._writable, exchange, _made(cache)]))
                root, environ = self._mount(plan, builds) if mounted else self._relocate(plan, builds, extras)
                supervisor.set_up(plan)
                for path in extras.copied if mounted else ():
                    ignored.copy(path, Path(supervisor.prefix + str(path)))
                yield View(root, exchange, cache, live, environ, supervisor)
        finally:
            for folder in plan.remove:
                remove_tree(Path(folder))

    @cached_property
    def _left_out(self) -> list[Path]:
        return [*ignored.left_out_of_snapshots(self._live), *(self._live / path for path in self._also)]

    def _mount(self, plan: Plan, builds: Mapping[Path, Path]) -> tuple[Path, dict[str, str]]:
        plan.kept = {str(path): str(folder) for path, folder in builds.items()}
        own = _existing([Path.home(), Path("/var/tmp"), Path(tempfile.gettempdir())])
        plan.own = [str(path) for path in own if len(path.parts) > 2]  # The top folders have an overlay each anyway.
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        for variable, name in _COMPILER_CACHES.items():
            layer = self._folder / name
            remove_tree(layer / "work")  # An overlay that skips syncing leaves a mark there against a second use.
            plan.layered[os.path.realpath(os.environ.get(variable) or caches / name)] = str(layer)
        return self._live, {}

    def _relocate(
        self, plan: Plan, builds: Mapping[Path, Path], extras: ignored.Ignored
    ) -> tuple[Path, dict[str, str]]:
        live = self._live
        root = Path(plan.scratch, "copy", live.name or "root")
        shutil.copytree(plan.checkout, root, symlinks=True)
        for paths, bring in ((extras.copied, ignored.copy), (extras.shared, relocated.link)):
            for path in paths:
                bring(path, root / path.relative_to(live))
        relocated.repoint_links(live, root)
        for path, folder in ({path: path for path in self._writable if live in path.parents} | dict(builds)).items():
            if not os.path.lexists(place := root / path.relative_to(live)):
                _made(place.parent)
                place.symlink_to(folder, folder.is_dir())
        if plan.mechanism == "none":
            return root, {}
        temporary = os.path.realpath(tempfile.mkdtemp(prefix="shunt-"))  # A socket's path has to be short.
        plan.remove.append(temporary)
        relocated.stand_in_for_home(home := Path(plan.scratch, "home"))
        plan.writable += [str(root), str(home), temporary, "/dev/shm"]  # Semaphores are files there.
        caches = {variable: str(self._folder / "cache" / name) for variable, name in _COMPILER_CACHES.items()}
        return root, {"HOME": str(home), "TMPDIR": temporary, **caches}


def _existing(paths: list[Path]) -> list[Path]:
    return sorted({Path(os.path.realpath(path)) for path in paths if os.path.exists(path)})


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
