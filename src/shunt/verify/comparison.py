"""Compares two snapshots on one suite, running no more than the ruling needs, and confirms what the ruling rests on."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from shunt.verify.changed_tests import TestEdits
from shunt.verify.compare import rules
from shunt.verify.compare.observations import (
    RED,
    Observations,
    View,
    broken_and_gone,
    is_blank,
    output_of,
    state,
)
from shunt.verify.compare.required import Required
from shunt.verify.coverage.python import MARKER
from shunt.verify.runners.base import Case, Report, Result
from shunt.verify.runners.suites import Suite
from shunt.verify.suite_runs import SuiteRuns

_WITNESS_SHARE = 0.02
_WITNESS_SECONDS = 0.2
_NOT_INSTALLED = re.compile(r"No module named '([\w.]+)|Cannot find (?:module|package) '([@\w-]+)")
_DOING: dict[View, str] = {
    "after": "the new code",
    "before": "the old code",
    "old_tests": "the old tests on the new code",
    "new_tests": "the new tests on the old code",
}
_RESTS_ON: dict[rules.Row, tuple[View, ...]] = {
    rules.BROKE: ("before", "new_tests"),
    rules.REQUIRED_WEAKENED: ("old_tests", "before"),
    rules.STILL_FAILING: (),
    rules.WEAKENED: ("old_tests",),
    rules.EXPECTATIONS_CHANGED: ("old_tests",),
    rules.RED_TEST_ADDED: (),
    rules.PROVED: ("new_tests", "before"),
}
"""Besides the new code's own result."""


@dataclass(frozen=True)
class Question:
    before: str
    after: str
    required: Required
    thorough: bool
    confirmations: int


@dataclass(frozen=True)
class Finding:
    suite: Suite
    observed: Observations
    ruling: rules.Ruling
    crash: str | None
    advice: str | None
    """What would let the suite do what the sandbox seems to have refused."""
    unrun: Mapping[str, Sequence[int]]


class EarlyBreak(Exception):
    """Carries findings, a confirmed break among them, past the tests and checks that have yet to run."""


class _Outdated(Exception):
    """The remembered run of the new code did not repeat."""


class Comparison:
    def __init__(
        self, runs: SuiteRuns, suite: Suite, edits: TestEdits, question: Question, scope: Sequence[str] = ()
    ) -> None:
        """With a `scope`, it looks at those tests or files alone."""
        self._runs, self._suite, self._edits, self._question, self._scope = runs, suite, edits, question, scope
        self._trees: dict[View, str] = {"before": question.before, "after": question.after}
        self._remembered: set[View] = set()
        self._used: list[Result] = []

    def finding(self, hurry: bool = False) -> Finding:
        """In a `hurry`, the run of the new code ends at the first test that broke, and that raises EarlyBreak."""
        if cached := self._cached_new_code():
            self._remembered.add("after")
            with suppress(_Outdated):
                return self._finding(cached)
            self._remembered.clear()
        if self._runs.is_measured_apart(self._suite):
            return self._measured_afterwards()
        result = self._run_the_new_code(self._expected_to_pass() if hurry else ())
        if not any(MARKER in output for output in _outputs(result.report)):
            finding = self._finding(result)
            if result.unrun is None or not self._fails_only_when_measured(finding.observed):
                return finding
            if finding.ruling.row.verdict == "fail":  # That was confirmed without coverage.
                self._runs.forget(self._suite, self._question.after)
                return finding
        return self._finding(self._run("after", (), "running the new code without coverage"))

    def try_first(self, tests: Sequence[str]) -> None:
        """Raises EarlyBreak if one of these tests or files broke."""
        self._raise_a_break(self._run("after", tests, f"running {len(tests)} of the tests with the new code"), tests)

    def _raise_a_break(self, result: Result, scope: Sequence[str]) -> None:
        after = self._report(result)
        cached = self._runs.cached(self._suite, self._question.before)
        failed = {test: case for test, case in after.cases.items() if case.status == "failed"}
        if not after.load_errors or result.stopped:
            suspects = {t: case for t, case in failed.items() if not (cached and state(cached.report, t) in RED)}
            scope, result = list(suspects), replace(result, report=Report(suspects))
        if not scope:
            return
        narrowed = Comparison(self._runs, self._suite, self._edits, self._question, scope)
        narrowed._used = self._used
        if (finding := narrowed._finding(result)).ruling.row is rules.BROKE:
            raise EarlyBreak(finding)

    def _run_the_new_code(self, stop_at: Sequence[str]) -> Result:
        """The whole of it, unless that raises EarlyBreak."""
        suite, tree = self._suite, self._question.after
        result = self._runs.just_stopped(suite, tree) if stop_at else None
        result = result or self._runs.run(suite, tree, (), "running the new code", measure=True, stop_at=stop_at)
        if not result.stopped:
            return result
        self._raise_a_break(result, ())
        return self._run_the_new_code(())

    def _expected_to_pass(self) -> list[str]:
        """The tests that passed on the old code, and whose own code is as it was."""
        cached = self._runs.cached(self._suite, self._question.before)
        cases = cached.report.cases if cached and self._question.before != self._question.after else {}
        files = frozenset(case.file for case in cases.values())
        passed = ((test, case) for test, case in cases.items() if case.status == "passed")
        return [test for test, case in passed if not (self._edits and self._edits.may_affect(case, files))]

    def _measured_afterwards(self) -> Finding:
        finding = self._finding(result := self._run("after", (), "running the new code"))
        if finding.ruling.row.verdict == "pass" or finding.ruling.row is rules.ALREADY_RED:
            return dataclasses.replace(finding, unrun=self._runs.measure(self._suite, result))
        return finding

    def _fails_only_when_measured(self, observed: Observations) -> bool:
        """Such a test would pass for flaky, since confirmations are not measured."""
        tests = sorted(test for test in observed.flaky if state(observed.after, test) in RED)
        if not tests or not observed.after.cases.keys() >= set(tests):
            return bool(tests)
        doing = f"running {len(tests)} of the tests with coverage again"
        again = self._report(self._runs.run(self._suite, self._question.after, tests, doing, measure=True))
        return any(state(again, test) in RED for test in tests)

    def _cached_new_code(self) -> Result | None:
        """A remembered failure needs confirming, since its cause may lie outside the snapshot and be gone."""
        question = self._question
        cached = None if question.thorough else self._runs.cached(self._suite, question.after)
        if not cached or _missing_modules(cached.report):
            return None
        return (
            cached if question.confirmations or rules.decide(Observations(cached.report)).row is rules.GREEN else None
        )

    def _finding(self, result: Result) -> Finding:
        observed = self._gather(self._report(result))
        confirmed: set[str] = set()
        while (ruling := rules.decide(observed)).row in _RESTS_ON and confirmed.isdisjoint(ruling.tests):
            witnesses = _witnesses(ruling.tests, observed, result.seconds)
            flaky, unreliable = self._confirm(observed, ruling.row, witnesses)
            confirmed.update(set(witnesses) - flaky - unreliable)
            observed = replace(observed, flaky=observed.flaky | flaky, unreliable=observed.unreliable | unreliable)
        refused = output_of(observed.after, min(observed.blocked)) if observed.blocked else result.crash or ""
        return Finding(
            self._suite, observed, ruling, result.crash, self._runs.refusals.advice(refused), result.unrun or {}
        )

    def _gather(self, after: Report) -> Observations:
        self._edits.learn_from(after)
        before = self._baseline(after)
        self._edits.learn_from(before or Report())
        observed = Observations(after, before)
        if before is not None and self._edits and self._question.before != self._question.after:
            observed = self._cross(observed, before)
        tests = observed.tests()
        required = self._question.required
        failed_before = {test for test in tests if state(before, test) in RED}
        uninstalled = frozenset(test for test in failed_before if self._lacks_a_dependency(observed, test))
        advice = self._runs.refusals.advice
        return replace(
            observed,
            required=frozenset(required.among(tests, failed_before)),
            uninstalled=uninstalled,
            blocked=frozenset(test for test in tests if state(after, test) in RED and advice(output_of(after, test))),
        )

    def _baseline(self, after: Report) -> Report | None:
        question = self._question
        if question.before == question.after:
            return after
        cached = self._runs.cached(self._suite, question.before)
        if cached and _missing_modules(cached.report) <= _missing_modules(after):  # Else one was installed since.
            self._remembered.add("before")
            return _within(cached.report, after) if self._scope else cached.report
        all_passed = rules.decide(Observations(after)).row is rules.GREEN
        if all_passed and not (self._edits or question.required or question.thorough):
            return None
        before = self._passed_before(after) or self._look("before", self._scope)
        return _within(before, after) if self._scope else before

    def _passed_before(self, after: Report) -> Report | None:
        """If a test that fails passes on the old code, nothing else about the old code can change the verdict.

        One that fails there in another way may only need the tests before it, so that takes a whole run.
        """
        failed = [test for test, case in after.cases.items() if case.status == "failed"]
        is_plain = not (self._edits or self._question.required or self._suite.is_custom or after.load_errors)
        if not (is_plain and 0 < len(failed) <= len(after.cases) / 2):
            return None
        before = self._look("before", failed)
        others = [test for test in failed if state(before, test) != "passed"]
        is_settled = len(others) < len(failed) and all(_fails_alike(before, after, test) for test in others)
        return before if is_settled else None

    def _cross(self, observed: Observations, before: Report) -> Observations:
        """Tells a change of the code from a change of the tests, by running each side's tests on the other's code."""
        edits, after = self._edits, observed.after
        self._trees["old_tests"] = edits.old_tests_on(self._question.after)
        self._trees["new_tests"] = edits.new_tests_on(self._question.before)
        files = frozenset(case.file for report in (before, after) for case in report.cases.values())
        affected = [
            test
            for test, case in before.cases.items()
            if edits.may_affect(case, files) or state(after, test) != case.status
        ]
        new_tests: Report | None
        if self._trees["old_tests"] == self._question.before:
            old_tests, new_tests = before, after
        else:
            old_tests = self._old_tests(before, after, affected)
            new_tests = self._new_tests(before, after, old_tests)
        cases = {test: before.cases.get(test) or old_tests.cases[test] for test in (*affected, *old_tests.cases)}
        edited = {test: case for test, case in cases.items() if edits.edited(case)}
        always_failed = {test for test in edited if state(before, test) == state(old_tests, test) == "failed"}
        return replace(
            observed,
            old_tests=old_tests,
            new_tests=new_tests,
            edited=frozenset(edited),
            loosened=frozenset(t for t, c in edited.items() if state(old_tests, t) in RED and edits.loosened(t, c)),
            gutted=frozenset(test for test, case in edited.items() if edits.gutted(test, case, test in always_failed)),
            writes_tests=edits.writes_tests(),
            only_adds_files=edits.only_adds_files(),
            exact=frozenset(
                test
                for test, case in after.cases.items()
                if state(new_tests, test) == "failed" and edits.gained_an_exact_check(test, case)
            ),
        )

    def _old_tests(self, before: Report, after: Report, affected: list[str]) -> Report:
        all_pass = all(state(after, test) == state(before, test) != "failed" for test in affected)
        if all_pass and not (before.load_errors or after.load_errors) and self._edits.only_adds_tests():
            return Report({test: after.cases[test] for test in before.cases})
        if before.load_errors or (affected and len(affected) == len(before.cases)):
            return self._look("old_tests", self._scope)
        seen = self._look("old_tests", affected) if affected else Report()
        outdated = [test for test in affected if state(seen, test) in RED and state(after, test) not in RED]
        if outdated and not self._stand_alone(outdated):
            return self._look("old_tests", self._scope)
        unaffected = before.cases.keys() - set(affected)
        return replace(seen, cases={test: after.cases[test] for test in unaffected & after.cases.keys()} | seen.cases)

    def _stand_alone(self, tests: list[str]) -> bool:
        """Whether these old tests pass on the old code without the tests before them."""
        alone = self._look("before", tests)
        return all(state(alone, test) == "passed" for test in tests)

    def _new_tests(self, before: Report, after: Report, old_tests: Report) -> Report | None:
        wanted = [
            test
            for test, case in after.cases.items()
            if case.status == "passed"
            and (
                state(old_tests, test) != "passed"
                or state(before, test) in ("absent", "skipped")
                or self._edits.edited(case)
            )
        ]
        if broken_and_gone(Observations(after, before, old_tests)):  # It may have been moved or renamed.
            wanted += [t for t in after.cases if state(after, t) == "failed" and state(before, t) == "absent"]
        if is_blank(before) or len(wanted) == len(after.cases):
            return self._look("new_tests", self._scope)
        return self._look("new_tests", wanted) if wanted else None

    def _confirm(self, observed: Observations, row: rules.Row, tests: list[str]) -> tuple[set[str], set[str]]:
        """The tests that turn out flaky, and those that turn out unreliable."""
        if not self._question.confirmations:
            return set(), set()
        reports = (observed.after, observed.before, observed.old_tests)
        selectable = all(any(report and test in report.cases for report in reports) for test in tests)
        flaky, unreliable = self._repeat(observed, row, tests, alone=selectable)
        # A result that vanishes when the test runs alone may depend on the tests before it.
        if selectable and row.verdict != "pass" and not self._scope and flaky | unreliable == set(tests):
            return self._repeat(observed, row, tests, alone=False)
        return flaky, unreliable

    def _repeat(
        self, observed: Observations, row: rules.Row, tests: list[str], alone: bool
    ) -> tuple[set[str], set[str]]:
        left = set(tests)
        flaky: set[str] = set()

        def differing(view: View) -> set[str]:
            first, lost = getattr(observed, view), set[str]()
            relevant = {test for test in left if _bears_on(observed, row, view, test)}
            for _ in range(_repeats(self._question.confirmations, row, view)):
                if wanted := sorted(relevant - lost):
                    again = self._again(view, wanted if alone else self._scope)
                    lost.update(test for test in wanted if not _same(first, again, test))
            left.difference_update(lost)
            return lost

        flaky |= differing("after")
        if flaky and "after" in self._remembered:
            raise _Outdated
        if row in (rules.STILL_FAILING, rules.RED_TEST_ADDED):
            return flaky, set()
        for view in _RESTS_ON[row]:
            if getattr(observed, view) is not None:
                lost = differing(view)
                if view in self._remembered and lost:
                    self._runs.forget(self._suite, self._question.before)  # The world has changed since that run.
                else:
                    flaky |= lost
        return flaky, set(tests) - left - flaky

    def _again(self, view: View, only: Sequence[str]) -> Report:
        doing = f"confirming {f'{len(only)} of the tests' if only else 'the whole suite'} with {_DOING[view]}"
        return self._report(self._run(view, only, doing, or_more=True), view)

    def _look(self, view: View, only: Sequence[str]) -> Report:
        doing = f"running {f'{len(only)} of the tests with ' if only else ''}{_DOING[view]}"
        return self._report(self._run(view, only, doing), view)

    def _run(self, view: View, only: Sequence[str], doing: str, or_more: bool = False) -> Result:
        """A run that another comparison has just made serves this one too, but only once."""
        suite, tree = self._suite, self._trees[view]
        made = self._runs.just_made(suite, tree, only, or_more)
        unused = (result for result in made if not any(result is used for used in self._used))
        self._used.append(next(unused, None) or self._runs.run(suite, tree, only, doing))
        return self._used[-1]

    def _report(self, result: Result, view: View = "after") -> Report:
        """Where the tests are as they were, a runner that dies with no report was killed by the code."""
        same_tests = view == "old_tests" or (view == "after" and not self._edits)
        if result.crash is not None and same_tests:
            return Report(load_errors={self._suite.id_prefix: result.crash})
        return result.report

    def _lacks_a_dependency(self, observed: Observations, test: str) -> bool:
        old, new = (_NOT_INSTALLED.search(output_of(report, test)) for report in (observed.before, observed.after))
        if not (old and new and old[0] == new[0]):
            return False
        top, dot, _ = (new[1] or new[2]).partition(".")
        in_the_tree = any(re.search(rf"(?:^|/){top}[/.]", file) for file in self._runs.files)
        if in_the_tree:
            return not dot  # The project itself is not installed. A missing part of it is still to be written.
        return not any(file.endswith(f"test_{top}.py") for file in self._runs.files)


def _repeats(confirmations: int, row: rules.Row, view: View) -> int:
    """A flaky test mostly passes, so it is the failure behind a `fail` that has to be seen most often."""
    blames = row.verdict == "fail" and view in ("after", "old_tests")
    return confirmations if blames else max(1, confirmations - 1)


def _bears_on(observed: Observations, row: rules.Row, view: View, test: str) -> bool:
    was = state(observed.before, test)
    if view == "after":  # An old test's failure on the new code is all that these two rows rest on.
        return not (row in (rules.WEAKENED, rules.EXPECTATIONS_CHANGED) and state(observed.old_tests, test) in RED)
    if row is rules.BROKE and (view == "before" or was != "absent"):
        return view == "before"
    if row is rules.PROVED and (view, was) in (("before", "passed"), ("new_tests", "failed")):
        return False  # The failure that proves it is the other one: of the test as it was, or else as it is now.
    return state(getattr(observed, view), test) != "absent"


def _outputs(report: Report) -> list[str]:
    return [*report.load_errors.values(), *(case.output for case in report.cases.values())]


def _missing_modules(report: Report) -> set[str]:
    return {found[0] for output in _outputs(report) if (found := _NOT_INSTALLED.search(output))}


def _same(first: Report, again: Report, test: str) -> bool:
    was, now = state(first, test), state(again, test)
    return was == now or (was in RED and now in RED) or {was, now} <= {"absent", "skipped"}


def _fails_alike(before: Report, after: Report, test: str) -> bool:
    """Apart from numbers, such as those of lines and addresses."""
    old, new = (re.sub(r"0x\w+|\d+", "", output_of(report, test)) for report in (before, after))
    return state(before, test) == "failed" and bool(old) and old == new


def _within(report: Report, scoped: Report) -> Report:
    """The part of a run that a run of some of its tests can be compared with."""
    return replace(report, cases={t: case for t, case in report.cases.items() if state(scoped, t) != "absent"})


def _witnesses(tests: list[str], observed: Observations, suite_seconds: float) -> list[str]:
    """One confirmed test decides, so where running them all again would be dear, the quickest stand for the rest."""
    if observed.flaky or observed.unreliable:
        return tests

    def seconds(test: str) -> float:
        reports = (observed.after, observed.before or Report())
        return max(report.cases.get(test, Case("passed")).seconds for report in reports)

    budget = max(_WITNESS_SECONDS, _WITNESS_SHARE * suite_seconds)
    chosen: list[str] = []
    for test in sorted(tests, key=seconds):
        budget -= seconds(test)
        if chosen and budget < 0:
            break
        chosen.append(test)
    return chosen
