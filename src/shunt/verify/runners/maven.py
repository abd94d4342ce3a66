"""Maven with Surefire."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from shunt.verify.runners.base import Invocation, Report, Run
from shunt.verify.runners.jvm import JvmRunner, launcher, prefers_gradle, read_classes, selected_classes
from shunt.verify.runners.results import with_load_error

_OPTIONS = ("--batch-mode", "--fail-at-end", "-Dmaven.test.failure.ignore=true", "-Dsurefire.skipAfterFailureCount=0")
_MAY_MATCH_NOTHING = ("-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false")
_UNBUILT = r"COMPILATION ERROR|Compilation failure|Non-parseable POM|forked VM terminated"


class Maven(JvmRunner):
    name = "maven"

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        return "pom.xml" in files and not prefers_gradle(folder)

    def invocation(self, run: Run) -> Invocation:
        classes = selected_classes(run)
        only = (f"-Dtest={','.join(classes)}", *_MAY_MATCH_NOTHING) if classes else ()
        return Invocation((*launcher(run, "mvnw", ".cmd", "mvn"), *_OPTIONS, *only, "test"))

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        return with_load_error(read_classes(_fresh_reports(run)), output, rf"^\[ERROR\].*(?:{_UNBUILT})")


def _fresh_reports(run: Run) -> Iterator[Path]:
    """Only a POM can move Surefire's reports, so they stay in the build folders, beside those of earlier runs."""
    for parent, folders, files in os.walk(run.files):
        folders[:] = sorted(set(folders) - {".git", "node_modules", "src", "classes", "test-classes"})
        for name in sorted(files):
            if name.startswith("TEST-") and name.endswith(".xml"):
                with suppress(OSError):
                    if Path(parent, name).stat().st_mtime_ns > run.reports.stat().st_mtime_ns:
                        yield Path(parent, name)
