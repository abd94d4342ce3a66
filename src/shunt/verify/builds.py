"""Brings a view's build output up to date with its snapshot, and keeps that output for the snapshot's next runs."""

import json
import os
import re
import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from shunt.verify.assessment import NoVerdict
from shunt.verify.git import fields
from shunt.verify.runners import probes
from shunt.verify.runners.base import Build, Run
from shunt.verify.runners.results import ending, plain
from shunt.verify.runners.suites import Suite
from shunt.verify.sandbox.view import View
from shunt.verify.snapshots.store import Store

_KEPT_BYTES = 1024**3
_KEPT_BUILDS = 200
_CANNOT_RUN = (126, 127)
_NOT_INSTALLED = re.compile(
    r"(?:command|sh: .*) not found$|npx canceled due to missing packages"
    r"|^npm \S+ code ENOTCACHED",
    re.MULTILINE,
)
_TROUBLE = re.compile(r"\bfailed\b|could not be compiled|fatal error")
_CACHE = re.compile(r"\.(?:\w+[_.])?cache|\.git|\.[tn]ox|\.coverage|\.hypothesis|__pycache__")
_INSTALLED = ("node_modules", "site-packages", ".yarn")
_TEST_FILE = re.compile(r"\.(?:test|spec)\.\w+(?:\.snap)?$")
_TEST_NAME = re.compile(r"(?:^|[/_.-])(?:tests?|spec)[/_.-]")

_Stamps = dict[str, tuple[int, int]]


class Builder:
    """For one run of one suite."""

    def __init__(self, store: Store, tree: str, view: View, suite: Suite, run: Run) -> None:
        self._store, self._tree, self._view, self._suite, self._run = store, tree, view, suite, run
        self._root = run.seen(view.root)
        self._folder = view.cache / "builds"

    def build(self, progress: Callable[[str], None]) -> str | None:
        """What a build said, if one failed."""
        for build in self._suite.runner.builds_for(self._run, self._view.root, lambda: self._entries):
            kept = [self._folder / self._key(build, with_tests) for with_tests in (True, False)]
            archive = next((path for path in kept if path.exists()), None)
            self._prepare(build, archive)
            if archive:
                archive.touch()
                continue
            progress(f"{self._suite.label}: building")
            before = dict(_stamps(self._root, everything=True))
            done = self._view.run(build.invocation.argv, build.folder, {**self._run.environ, **build.invocation.env})
            output = plain(done.output)
            is_code = bool(re.search(build.error, output) if build.error else not _NOT_INSTALLED.search(output))
            if is_code and done.exit_code not in _CANNOT_RUN and (done.exit_code or self._gave_up(build)):
                return ending(output) or "The build failed."
            if build.stale and (done.exit_code or (self._gave_up(build) and _TROUBLE.search(output))):
                said = ending(output).rpartition("\n")[2][:200]
                detail = f"{build.stale} cannot be rebuilt. Install its build tools. It said: {said}"
                raise NoVerdict("environment", detail)
            if build.can_be_kept and not done.exit_code:
                self._keep(before, *kept)
        return None

    def _gave_up(self, build: Build) -> bool:
        """An optional extension is left out in silence. It may also be one that this snapshot does not have."""
        return bool(build.error) and not all(self._run.seen(path).exists() for path in build.outputs)

    @cached_property
    def _entries(self) -> dict[str, str]:
        rows = (row.partition("\t") for row in fields(self._store.git("ls-tree", "-r", "-z", self._tree)))
        return {path: entry for entry, _, path in rows}

    @cached_property
    def _surroundings(self) -> str:
        """The ignored files before any build, since a tool leaves alone what it finds up to date among them."""
        stamps = sorted(item for item in _stamps(self._root, everything=False) if item[0] not in self._entries)
        return ascii(stamps)

    def _key(self, build: Build, with_tests: bool) -> str:
        inputs = [
            (path, entry)
            for path, entry in self._entries.items()
            if (build.inputs is None or path in build.inputs) and (with_tests or not _TEST_FILE.search(path))
        ]
        key = (build.folder, build.invocation, build.outputs, with_tests, inputs, self._surroundings)
        return sha256(ascii(key).encode()).hexdigest()[:32]

    def _prepare(self, build: Build, archive: Path | None) -> None:
        """From inside the sandbox: out here, a link in the view could lead to the user's own files."""
        if not (archive or build.outputs):
            return
        request = self._view.exchange / "outputs.json"
        request.write_text(json.dumps([str(self._view.root), list(map(str, build.outputs)), str(archive or "")]))
        script = Path(probes.__file__).with_name("shunt_outputs.py")
        argv = (os.path.realpath(sys.executable), "-I", "-S", str(script), str(request))
        if (done := self._view.run(argv, self._view.root, self._run.environ)).exit_code:
            if archive:
                archive.unlink()
            said = ending(done.output).rpartition("\n")[2]
            raise NoVerdict("environment", f"Old build output could not be replaced in the sandbox: {said}")

    def _keep(self, before: _Stamps, with_tests: Path, without_tests: Path) -> None:
        after = dict(_stamps(self._root, everything=True))
        written = [path for path, stamp in after.items() if before.get(path) != stamp]
        self._folder.mkdir(exist_ok=True)
        pending = self._folder / "pending"
        notes = tarfile.TarInfo("notes")  # A member of its own, since an archive of headers alone cannot be read.
        notes.pax_headers = {"removed": json.dumps([*before.keys() - after.keys()])}
        with tarfile.open(pending, "w") as tar:
            tar.addfile(notes)
            for path in written:
                tar.add(self._root / path, path, recursive=False)
        # Output that holds no test serves the snapshots that differ only in their tests.
        pending.replace(with_tests if any(map(_TEST_NAME.search, written)) else without_tests)
        total = 0
        for number, archive in enumerate(sorted(self._folder.iterdir(), key=lambda file: -file.stat().st_mtime)):
            total += archive.stat().st_size
            if number and (total > _KEPT_BYTES or number >= _KEPT_BUILDS):
                archive.unlink()


def _stamps(root: Path, everything: bool) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each file's time and size. Without `everything`, a folder of installed packages counts as one file."""
    folders = [""]
    for folder in folders:
        try:
            entries = [(entry, entry.stat(follow_symlinks=False)) for entry in os.scandir(root / folder)]
        except OSError:
            continue
        for entry, status in entries:
            if _CACHE.fullmatch(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False) and (everything or entry.name not in _INSTALLED):
                folders.append(f"{folder}{entry.name}/")
            else:
                # Links are made anew for each run where the sandbox uses a copy.
                yield folder + entry.name, (0 if entry.is_symlink() else status.st_mtime_ns, status.st_size)
