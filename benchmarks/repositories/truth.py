"""The verdict that docs/reference/verdicts.md makes due, worked out from the project's own commands alone."""

import re

import click
from msgspec import Struct

WHOLE_SUITE = "the suite"


class Results(Struct):
    passed: set[str]
    failed: set[str]
    green: bool

    def lost(self, earlier):
        """The tests that passed in an earlier run of the same tests, and now fail or do not load."""
        return earlier.passed & self.failed or (set() if self.green else earlier.passed - self.passed)


class Truth(Struct):
    verdict: str
    reason: str
    field: str | None = None
    """The list in Shunt's answer that has to name `tests`."""
    tests: list[str] = []


def read(description, finished):
    green = finished.code == 0
    if not description.passed:
        return Results({WHOLE_SUITE}, set(), green) if green else Results(set(), {WHOLE_SUITE}, green)
    passed, failed = (
        {" ".join(filter(None, match.groups())) for match in re.finditer(pattern, finished.output, re.MULTILINE)}
        for pattern in (description.passed, description.failed)
    )
    return Results(passed - failed, failed, green)


def truth_of(checkout, case):
    def results(tree):
        return read(checkout.description, checkout.tested(case.base, tree))

    def naming(verdict, reason, field, tests):
        # What did not load has no agreed name: it may be a file, a package or each test in it.
        return Truth(verdict, reason, field, sorted(tests)) if tests - {WHOLE_SUITE} else Truth(verdict, reason)

    def unusable(why):
        advice = f"Read the runs in {checkout.state}, and delete them if you change the set-up."
        return click.ClickException(f"{checkout.name} {case.name}: {why}. {advice}")

    old, new = results(case.base), results(case.tree)
    if not old.passed:
        raise unusable("no test passes on the old tree")
    if not (old.green or old.failed):
        raise unusable("the old tree's run fails without naming a test, so it may have stopped half-way")
    if case.kind == "reverted":
        if not new.lost(old):
            raise unusable("it breaks no test")
        return naming("fail", "broke", "broke", new.lost(old) & new.failed)
    if case.kind == "unfixed":
        if not (new.failed - old.failed or new.lost(old)):
            raise unusable("the new tests pass without the fix")
        return naming("none", "red_test_added", "failing", new.failed)
    if new.failed - old.failed or (old.green and not new.green):
        raise unusable("the merged commit fails here")
    if outdated := results(checkout.mix(case.tree, case.base)).lost(old):
        kept = set(map(_function, outdated)) <= set(map(_function, new.passed))
        return Truth("none", "expectations_changed" if kept else "tests_weakened")
    if fixed := new.passed & results(checkout.mix(case.base, case.tree)).failed:
        return naming("pass", "proved", "fixed", fixed)
    return Truth("none", "already_red") if new.failed else Truth("pass", "no_regression")


def same_tests(expected, named, some_suffice=False):
    """Whether two lists name the same test functions. Shunt's id may hold more than the runner's, such as the file."""

    def words(name):
        return tuple(re.findall(r"\w+", _function(name)))

    def within(short, long):
        rest = iter(long)
        return all(word in rest for word in short)

    ours, theirs = set(map(words, expected)), set(map(words, named))
    pairs = [(short, long) for short in ours for long in theirs if within(short, long)]
    enough = bool(pairs) if some_suffice else {short for short, _ in pairs} == ours
    return enough and {long for _, long in pairs} == theirs


def _function(name):
    """A test's name without its parameters."""
    return re.sub(r"(?<=\w)\[.*", "", name, flags=re.DOTALL)
