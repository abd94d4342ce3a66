"""The verdict rules. Pure: observations in, a ruling out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from shunt.events import Reason, VerdictValue
from shunt.verify.compare.observations import RED, Observations, bare_name, broken_and_gone, is_blank, output_of, state
from shunt.verify.runners.base import Printed, Report


class Row(NamedTuple):
    verdict: VerdictValue
    reason: Reason
    because: str
    """`{tests}` stands for the tests that fit the row."""


BROKE = Row("fail", "broke", "Passed on the old code and not on the new: {tests}.")
REQUIRED_WEAKENED = Row("fail", "tests_weakened", "Required, but deleted, skipped, deselected or weakened: {tests}.")
STILL_FAILING = Row("fail", "still_failing", "Required, and still failing: {tests}.")
NOTHING_RAN = Row("none", "environment", "No test ran. Install what the suite needs, or set router.capture.command.")
NO_BASELINE = Row("none", "environment", "No test ran on the old code. It may need other dependencies or a build.")
UNINSTALLED = Row("none", "environment", "A dependency is missing, before and after, for {tests}. Install it.")
BLOCKED = Row("none", "environment", "Failed in a way that the sandbox may have caused: {tests}.")
UNRELIABLE = Row(
    "none",
    "environment",
    "The same code gave a different result earlier: {tests}. Look for a service or an ignored file that changed.",
)
FLAKY = Row("none", "flaky", "Did not give the same result when run again: {tests}. Fix or skip what is flaky.")
WEAKENED = Row("none", "tests_weakened", "Not passing on the new code, and deleted, skipped or weakened: {tests}.")
EXPECTATIONS_CHANGED = Row(
    "none",
    "expectations_changed",
    "Edited to expect the new behaviour: {tests}. Check that you wanted that, and say so with `shunt flag`.",
)
RED_TEST_ADDED = Row("none", "red_test_added", "Only newly written tests fail: {tests}.")
UNCLEAR = Row(
    "none",
    "environment",
    "The output suggests failures that the exit code does not show: {tests}. "
    "Make it exit with an error when a test fails, or print TAP.",
)
REDDER = Row("none", "already_red", "Failed before the change too, but now prints other failures: {tests}.")
PROVED = Row("pass", "proved", "Failed on the old code and passes now: {tests}.")
ALREADY_RED = Row(
    "none", "already_red", "Nothing broke. Failed before the change too: {tests}. Fix or skip old failures."
)
GREEN = Row("pass", "no_regression", "The tests pass.")

TABLE = (
    *(BROKE, REQUIRED_WEAKENED, STILL_FAILING, NOTHING_RAN, NO_BASELINE, UNINSTALLED, BLOCKED),
    *(UNRELIABLE, FLAKY, WEAKENED, EXPECTATIONS_CHANGED, RED_TEST_ADDED, UNCLEAR, REDDER, PROVED, ALREADY_RED, GREEN),
)
"""The first row that fits decides. Trouble with one test or suite does not hide a confirmed failure of another."""

_MISSING_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|module '[\w.]+' has no attribute|<module .*> (?:does not have|has no)"
    r"|Cannot find (?:module|package)|is not a (?:function|constructor)|LoadError|uninitialized constant"
    r"|UndefinedFunctionError|Call to undefined|Class \S+ not found"
)
_UNWRITTEN = re.compile(r"cannot import name|No module named|undefined: ")
_BAD_SYNTAX = re.compile(
    r"(?:Syntax|Indentation|Tab|Parse)Error(?!.*(?:provide an export|Named export))|syntax error|\.go:[\d:]+ expected "
)
_LOST_NAME = re.compile(r"NameError|ReferenceError")


class Ruling(Struct, frozen=True):
    row: Row
    findings: dict[Row, list[str]]

    @property
    def tests(self) -> list[str]:
        return self.findings.get(self.row, [])


def decide(observed: Observations) -> Ruling:
    if not _runner_works(observed):
        return Ruling(NOTHING_RAN, {})
    successors = _Successors(observed)
    findings: dict[Row, list[str]] = defaultdict(list)
    for test in observed.tests():
        row = _in_view_of_the_output(observed, test, _finding(observed, test, successors))
        if row := _doubted(observed, test, row):
            findings[row].append(test)
    rows = {*findings, GREEN if _ran(observed.after) or findings else NOTHING_RAN}
    blind = observed.before is not None and is_blank(observed.before) and is_blank(observed.new_tests)
    if blind and (findings or observed.old_tests is not None):
        rows.add(NO_BASELINE)
    return Ruling(first_of(rows), dict(findings))


def first_of(rows: Iterable[Row]) -> Row:
    return min(rows, key=TABLE.index)


def _ran(report: Report | None) -> bool:
    return report is not None and any(case.status != "skipped" for case in report.cases.values())


def _runner_works(observed: Observations) -> bool:
    """A file that does not load shows that too, if what it lacks is code that nobody has written yet."""
    errors = (error for prefix, error in observed.after.load_errors.items() if prefix.endswith(("::", ".")))
    unwritten = any(_UNWRITTEN.search(error) or _BAD_SYNTAX.search(error) for error in errors)
    return _ran(observed.after) or _ran(observed.before) or (unwritten and not observed.uninstalled)


def _doubted(observed: Observations, test: str, row: Row | None) -> Row | None:
    if row is None or not (test in observed.flaky or test in observed.unreliable):
        return row
    if row is PROVED:
        return None
    return FLAKY if test in observed.flaky else UNRELIABLE


def _in_view_of_the_output(observed: Observations, test: str, row: Row | None) -> Row | None:
    """Where a whole command is one test, what it prints can withhold a pass. Only a clear count can give a fail."""
    old, new, same_tests = (_printed(r, test) for r in (observed.before, observed.after, observed.old_tests))
    if new is None:
        return row
    old, same_tests = old or Printed(), same_tests or new
    more_signs = any(Counter(run.signs) - Counter(old.signs) for run in (new, same_tests))
    looks_worse = more_signs or same_tests.passed < old.passed or (same_tests.failed or 0) > (old.failed or 0)
    if row is ALREADY_RED and looks_worse:
        return REDDER
    if new.exit_code:
        return row
    if row and row.verdict == "fail" and new.failed:
        # The code under test may print such a count too, so it has to be one that was lower or that replaced passes.
        is_clear = old.failed == 0 or new.passed < old.passed
        return row if row is BROKE and is_clear else UNCLEAR
    return UNCLEAR if looks_worse and row in (None, PROVED) else row


def _printed(report: Report | None, test: str) -> Printed | None:
    return report.cases[test].printed if report and test in report.cases else None


def _finding(observed: Observations, test: str, successors: "_Successors") -> Row | None:
    was, now = state(observed.before, test), state(observed.after, test)
    if now in RED:
        row = _red(observed, test, successors)
        return BLOCKED if row.verdict == "fail" and test in observed.blocked else row
    unedited = state(observed.old_tests or observed.after, test)
    if was in ("absent", "skipped") or (was == "unloadable" and unedited == "absent"):
        return PROVED if now == "passed" and _fails_on_old_code(observed, test) else None
    if now != "passed":
        return _gone(observed, test, successors)
    if test in observed.gutted and (test in observed.required or unedited in RED):
        return _weakened(observed, test)
    if unedited in RED:
        blind = was == "passed" and unedited == "failed" and state(observed.new_tests, test) == "passed"
        blind = blind and "deprecat" not in output_of(observed.old_tests, test).lower()
        return _weakened(observed, test) if blind and test in observed.loosened else EXPECTATIONS_CHANGED
    if was in RED:
        return PROVED if unedited == "passed" else None
    return PROVED if _fails_on_old_code(observed, test) else None


def _red(observed: Observations, test: str, successors: "_Successors") -> Row:
    was = state(observed.before, test)
    if was == "passed" and not _written_ahead_of_the_code(observed, test):
        return BROKE
    if was == "absent" and _fails_outside_any_test(observed, test):
        return BROKE
    if was == "absent" and state(observed.new_tests, test) == "passed" and successors.replaces_a_broken_test(test):
        return BROKE
    if was == "absent" and successors.fails_in_place_of_a_pass(test):
        return BROKE
    if test in observed.required:
        return UNINSTALLED if test in observed.uninstalled else STILL_FAILING
    return ALREADY_RED if was in RED else RED_TEST_ADDED


def _fails_outside_any_test(observed: Observations, stand_in: str) -> bool:
    """The old code had no such error, and the new code has it with the old tests too."""
    reports = (observed.after, observed.old_tests or observed.after)
    return _ran(observed.before) and all(state(report, stand_in) == "unloadable" for report in reports)


def _written_ahead_of_the_code(observed: Observations, test: str) -> bool:
    """The test as it was still passes, so it is the new test code that is red."""
    if state(observed.old_tests, test) != "passed":
        return False
    output = output_of(observed.after, test)
    if state(observed.after, test) == "failed":
        return test in observed.edited and (observed.writes_tests or not _LOST_NAME.search(output))
    return observed.writes_tests and (observed.only_adds_files or not _BAD_SYNTAX.search(output))


def _fails_on_old_code(observed: Observations, test: str) -> bool:
    """Any new test of a new function fails for want of it, however little it checks."""
    if state(observed.new_tests, test) != "failed":
        return False
    return test in observed.exact or not _MISSING_NAME.search(output_of(observed.new_tests, test))


def _gone(observed: Observations, test: str, successors: "_Successors") -> Row | None:
    """An old test that is now absent or skipped."""
    unedited = state(observed.old_tests or observed.after, test)
    if state(observed.after, test) == "absent":
        heirs = successors.namesakes(test)
        if unedited == "failed" and any(_fails_on_old_code(observed, heir) for heir in successors.same_case(test)):
            return EXPECTATIONS_CHANGED  # As from a list of invalid inputs to a list of valid ones.
        if unedited in RED and heirs:
            blind = state(observed.before, test) == "passed" and unedited == "failed"
            blind = blind and all(state(observed.new_tests, heir) == "passed" for heir in heirs)
            return _weakened(observed, test) if blind or test in observed.gutted else EXPECTATIONS_CHANGED
        if unedited == "passed" and (heirs or successors.any_beside(test)):
            return PROVED if state(observed.before, test) in RED else None
        if unedited == "absent" and successors.still_has_variants(test):
            return None  # Its parameters come from the code.
        if unedited == "unloadable" and successors.any_beside(test):
            return EXPECTATIONS_CHANGED  # Renamed along with what it tests.
    return None if unedited == "passed" and test not in observed.required else _weakened(observed, test)


def _weakened(observed: Observations, test: str) -> Row:
    return REQUIRED_WEAKENED if test in observed.required else WEAKENED


class _Successors:
    """The tests that may have taken an old one's place: moved, renamed or given other parameters."""

    def __init__(self, observed: Observations) -> None:
        running = [test for test, case in observed.after.cases.items() if case.status != "skipped"]
        self._functions = {test.partition("[")[0] for test in running if "[" in test}
        self._old = observed.before.cases if observed.before else {}
        new = [test for test in running if test not in self._old]
        self._files = {observed.after.cases[test].file for test in new}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for test in new:
            self._by_name[bare_name(test)].append(test)
        self._new = observed.after.cases
        self._by_parameter: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        for test in new:
            for value in _parameters(test):
                self._by_parameter[self._new[test].file, value].add(test)
        self._same_tests = observed.old_tests or observed.after
        vanished = {case.status for test, case in self._old.items() if state(self._same_tests, test) == "absent"}
        self._only_passes_vanished = "passed" in vanished and "failed" not in vanished
        broken = broken_and_gone(observed)
        self._broken_names = {bare_name(test) for test in broken}
        self._broken_files = {self._old[test].file for test in broken}

    def replaces_a_broken_test(self, test: str) -> bool:
        beside = test in self._new and self._new[test].file in self._broken_files
        return beside or bare_name(test) in self._broken_names

    def fails_in_place_of_a_pass(self, test: str) -> bool:
        """With the old tests too, so its name comes from the code: from a value, or from how the file crashed."""
        return self._only_passes_vanished and state(self._same_tests, test) == "failed"

    def namesakes(self, test: str) -> list[str]:
        return self._by_name.get(bare_name(test), [])

    def same_case(self, test: str) -> set[str]:
        """The new tests in its file that have all of its parameters."""
        file = self._old[test].file if test in self._old else None
        having = [self._by_parameter.get((file, value), set()) for value in _parameters(test)]
        return set.intersection(*having) if having else set()

    def any_beside(self, test: str) -> bool:
        return test in self._old and self._old[test].file in self._files

    def still_has_variants(self, test: str) -> bool:
        return test.partition("[")[0] in self._functions


def _parameters(test: str) -> list[str]:
    return test.partition("[")[2][:-1].split("-") if test.endswith("]") else []
