"""A `test` script that starts a runner with no reader of its own here, such as AVA or tape, or a plain script."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from shunt.verify.runners.base import Report, Run
from shunt.verify.runners.command import Command
from shunt.verify.runners.javascript import JavaScriptRunner, steps_in
from shunt.verify.runners.package_script import COVERAGE_TOOLS, INTERPRETERS, PLAIN_RUNNERS, Step, program, without
from shunt.verify.runners.results import with_load_error

_NAMES_TESTS = re.compile(r"(?<![a-z])(?:test|spec)s?(?![a-z])")
_IN_TESTS = re.compile(r"(?:\./)?tests?/(?!.*(?:clean|teardown|coverage))")
_TOO_LITTLE_COVERAGE = re.compile(r"^(?:# )?(?:ERROR: (?:Coverage for|incomplete)|No coverage generated)", re.MULTILINE)
"""tap exits with an error then, though every test has passed."""
_NOT_INSTALLED = r"Cannot find (?:module|package) '[@\w]"


class _Options(NamedTuple):
    """What makes a runner print TAP for all of its tests, and judge nothing else."""

    flags: tuple[str, ...]
    valued: tuple[str, ...]
    """These and the flags are removed."""
    added: tuple[str, ...]


_OPTIONS = {
    "ava": _Options(
        ("--tap", "-t", "--verbose", "-v", "--watch", "-w", "--fail-fast", "--update-snapshots", "-u"),
        (),
        ("--tap", "--no-fail-fast"),
    ),
    "tap": _Options(("--bail", "-b", "--watch", "-w"), ("--reporter", "-R"), ("--reporter=tap",)),
    "lab": _Options(
        ("--lint", "-L", "--types", "-Y", "--coverage", "-c", "--bail"),
        ("--threshold", "-t", "--reporter", "-r", "--output", "-o"),
        ("--reporter", "tap"),
    ),
}


class NpmTest(JavaScriptRunner):
    name = "npm test"
    settings = ("ava.config.*", ".taprc")
    reports_to_shunt = False

    def __init__(self, known: Sequence[JavaScriptRunner]) -> None:
        self._known = known

    def is_run_by(self, step: Step) -> bool:
        programs = set(map(program, step))
        is_script = programs & INTERPRETERS and any(map(_NAMES_TESTS.search, step))
        # Whatever has its coverage measured is a test runner.
        return bool(programs & {*PLAIN_RUNNERS, *COVERAGE_TOOLS} or is_script) and not self._is_known(step)

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        """Beside a known runner, only for tests that follow it. What comes before it already runs with it."""
        if not super().declared_in(folder, files):
            return False
        if not any(runner.declared_in(folder, files) for runner in self._known):
            return True
        last = takewhile(lambda step: not self._is_known(step), reversed(steps_in(folder, "test")))
        return any(
            self.is_run_by(step) and any(program(word) in PLAIN_RUNNERS or _IN_TESTS.match(word) for word in step)
            for step in last
        )

    def command(self, step: Step, run: Run, number: int) -> Step:
        for at, word in enumerate(step):
            if options := _OPTIONS.get(program(word)):
                own = [word for word in step[at + 1 :] if not re.fullmatch(r"-R\w+", word)]
                return [*step[: at + 1], *without(own, options.flags, options.valued), *options.added]
        return step

    def env(self, run: Run) -> dict[str, str]:
        return {"CI": "true"}

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        report = Command(self.name, ()).read(run, output, exit_code)
        if not report.opaque and _TOO_LITTLE_COVERAGE.search(output):
            report = Command(self.name, ()).read(run, output, 0)
        unloadable = with_load_error(Report(), output, _NOT_INSTALLED)
        return unloadable if report.opaque and exit_code and unloadable.load_errors else report

    def _is_known(self, step: Step) -> bool:
        return any(runner.is_run_by(step) for runner in self._known)
