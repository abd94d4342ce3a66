"""Automake's `make check`, in a tree that the user has configured. Ids are the test programs' names."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from shunt.verify.runners.base import Build, Case, Report, Run, SnapshotFiles, Status
from shunt.verify.runners.native_code import own_files
from shunt.verify.runners.results import ending, plain, report_of, text_of, with_load_error
from shunt.verify.runners.targets import Target

_LISTS_TESTS = re.compile(r"^\s*TESTS\s*\+?=", re.MULTILINE)
_CONFIGURES = re.compile(r"\.(?:ac|am|m4|h\.in)$|(?:^|/)(?:configure|Makefile\.in)$")
_RESULT = re.compile(r"^(X?PASS|X?FAIL|SKIP|ERROR): (\S.*?)(?: \(exit status: \d+\))?$", re.MULTILINE)
_STATUSES: dict[str, Status] = {"PASS": "passed", "SKIP": "skipped", "XFAIL": "skipped"}
_UNBUILT = r"^\S+:\d+:(?:\d+:)? (?:fatal )?error: |undefined reference"


class Automake(Target):
    def __init__(self) -> None:
        super().__init__("make check", ("Makefile.am",), r"(?!)")

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        lists = (text_of(folder / file) for file in files if file.endswith("Makefile.am"))
        return "configure.ac" in files and any(map(_LISTS_TESTS.search, lists))

    def command(self, run: Run) -> tuple[str, ...]:
        return ("make", "-k", "check")

    def builds_for(self, run: Run, root: Path, snapshot: SnapshotFiles) -> Iterator[Build]:
        """A fresh checkout looks all new, so make would configure it again on every run.

        The sources must still look new: an object is not rebuilt for a change of flags, nor a library for a lost file.
        """
        for path in filter(_CONFIGURES.search, own_files(run, root, snapshot)):
            _date_like(run.files / path, run.live_folder / path)
        yield from super().builds_for(run, root, snapshot)

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        results = _RESULT.findall(plain(output))
        report = report_of((name, _case(run, word, name)) for word, name in results)
        return with_load_error(report, output, _UNBUILT) if exit_code else report


def _date_like(copy: Path, original: Path) -> None:
    """If they are the same. A file that was moved into place keeps its old mtime, but not its ctime."""
    with suppress(OSError):
        status = original.lstat()
        if not copy.is_symlink() and filecmp.cmp(copy, original, shallow=False):
            os.utime(copy, ns=(status.st_atime_ns, max(status.st_mtime_ns, status.st_ctime_ns)))


def _case(run: Run, word: str, name: str) -> Case:
    if word in _STATUSES:
        return Case(_STATUSES[word])
    stem = Path(name.split()[0]).stem
    logs = (path for path in run.files.rglob("*.log") if stem in (path.stem, Path(path.stem).stem))
    return Case("failed", ending("".join(map(text_of, logs))))
