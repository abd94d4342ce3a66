"""What is known about one suite: up to four runs, and what reading the test code shows."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain
from typing import Literal, TypeAlias

from msgspec import Struct

from shunt.verify.runners.base import Report, Status

State: TypeAlias = Status | Literal["unloadable", "absent"]
View: TypeAlias = Literal["after", "before", "old_tests", "new_tests"]

RED = ("failed", "unloadable")
WHOLE_SUITE = "(the whole suite)"
_PARAMETERS = re.compile(r"(?:\([^()]*\))?\[.*\]$|\([^()]*\)$", re.DOTALL)
"""Only at the end. Further in, brackets belong to a title, as in `parse(text) reads numbers`."""


class Observations(Struct, frozen=True):
    after: Report
    before: Report | None = None
    """None if the old code was not run."""
    old_tests: Report | None = None
    """The old tests on the new code. None if no test changed."""
    new_tests: Report | None = None
    """The new tests on the old code."""
    required: frozenset[str] = frozenset()
    edited: frozenset[str] = frozenset()
    """Old tests whose file or data changed."""
    loosened: frozenset[str] = frozenset()
    """Old tests that lost an assertion, had one rewritten, or gained a way round them."""
    gutted: frozenset[str] = frozenset()
    """Old tests that no longer assert anything, or that failed and merely lost an assertion."""
    writes_tests: bool = False
    """The change adds a file of tests, a test or an assertion."""
    uninstalled: frozenset[str] = frozenset()
    """Tests that need a dependency which is missing before and after."""
    flaky: frozenset[str] = frozenset()
    unreliable: frozenset[str] = frozenset()
    """Tests whose result follows the time of the run, not the code."""
    only_adds_files: bool = False
    """Every piece of test code that changed is a new file."""
    blocked: frozenset[str] = frozenset()
    """Tests that fail on the new code in a way that the sandbox may have caused."""
    exact: frozenset[str] = frozenset()
    """Tests that gained a comparison with an exact value. Filled in for those that fail on the old code."""

    def tests(self) -> list[str]:
        """A load error that hides no known test stands in as one."""
        reports = [report for report in (self.before, self.after, self.old_tests) if report]
        if any(report.cases and not report.opaque for report in reports):
            reports = [report for report in reports if not report.opaque]
        tests = dict.fromkeys(test for report in reports for test in report.cases)
        prefixes = {prefix for report in reports for prefix in report.load_errors}
        hiding = _starting_none(sorted(prefixes), tests)
        # Some runs fail outside any test: in a hook, or in a module that has none.
        red = [test for test in tests if state(self.after, test) in RED]
        hiding += _starting_none(self.after.load_errors, red)
        return [*tests, *dict.fromkeys(map(_stand_in, hiding))]


def state(report: Report | None, test: str) -> State:
    if report is None:
        return "absent"
    if test in report.cases:
        return report.cases[test].status
    return "absent" if _load_error(report, test) is None else "unloadable"


def output_of(report: Report | None, test: str) -> str:
    if report is None:
        return ""
    return report.cases[test].output if test in report.cases else _load_error(report, test) or ""


def broken_and_gone(observed: Observations) -> list[str]:
    """The old tests that the new code breaks, and that are no longer there under their old ids."""
    old = observed.before.cases if observed.before else {}
    gone = (test for test, case in old.items() if case.status == "passed" and state(observed.after, test) == "absent")
    return [test for test in gone if state(observed.old_tests, test) in RED]


def is_blank(report: Report | None) -> bool:
    return not report or not (report.cases or report.load_errors)


def bare_name(test: str) -> str:
    """Without its file, class or parameters, so that it survives a move."""
    name = re.split(r"::| > ", _PARAMETERS.sub("", test, count=1))[-1].strip()
    return name.rpartition(".")[2] if " " not in name else name


def _load_error(report: Report, test: str) -> str | None:
    if report.opaque:  # A command that died before it could write its report.
        return next((case.output for case in report.cases.values() if case.status == "failed"), None)
    errors = report.load_errors
    stood_for = (test + ending for ending in ("::", ":", "/", "."))
    prefixes = chain(stood_for, (test[:end] for end in range(len(test), -1, -1))) if errors else ()
    return next((errors[prefix] for prefix in prefixes if prefix in errors), None)


def _starting_none(prefixes: Iterable[str], tests: Iterable[str]) -> list[str]:
    ordered = sorted(tests)
    places = ((prefix, bisect_left(ordered, prefix)) for prefix in prefixes)
    return [prefix for prefix, at in places if at == len(ordered) or not ordered[at].startswith(prefix)]


def _stand_in(prefix: str) -> str:
    return prefix.rstrip(":/.") or WHOLE_SUITE
