"""Suites that print their failures and exit with 0 all the same."""

import shutil

import pytest

from shunt.verify.compare.observations import Observations
from shunt.verify.compare.rules import REDDER, decide
from shunt.verify.runners.base import Report
from shunt.verify.runners.printed import case_of
from tests.support.repos import Repo


def reason(old, new, required=()):
    before, after = (Report({"run": case_of(text, 0)}, opaque=True) for text in (old, new))
    return decide(Observations(after, before, required=frozenset(required))).row.reason


@pytest.mark.parametrize(
    ("green", "red"),
    [
        ("Tests failed: 0\nTests passed: 9", "12 a == b - FAILED\nTests failed: 1\nTests passed: 8"),
        ("PASSED: 16\nFAILED: 0", "PASSED: 15\nFAILED: 1"),
        ("9 Tests 0 Failures 0 Ignored", "9 Tests 2 Failures 0 Ignored"),
        ("=== 3 passed in 0.1s ===", "=== 1 failed, 2 passed in 0.1s ==="),
        ("  3 passing (4ms)", "  2 passing (4ms)\n  1 failing"),
        ("3 tests, 5 assertions, 0 failures", "3 tests, 5 assertions, 1 failure"),
        ("0/7 checks failed", "\x1b[31m2/7 checks failed\x1b[0m\r\n"),
        ("100%: Checks: 4, Failures: 0, Errors: 0", "75%: Checks: 4, Failures: 1, Errors: 0"),
        ("In total, 9 of 9 tests passed in 1 secs.", "In total, 8 of 9 tests passed in 1 secs."),
        ("passed=4 failed=0", "passed=3 failed=1"),
        ("Passed: 4 Failed: 0", "Passed: 3 Failed: 1"),
    ],
)
def test_a_count_of_failed_tests_is_the_result(green, red):
    pairs = [(green, green), (green, red), (red, green), (red, red)]
    assert [reason(*pair) for pair in pairs] == ["no_regression", "broke", "proved", "already_red"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("add: ok", "add: FAIL"),
        ("test 2 passed", "test 2 failed"),
        ("", "test_add failed: 6 != 5"),
        ("", "add(2, 3): expected 5, got 6"),
        ("", "make: [Makefile:2: test] Error 1 (ignored)"),
        ("All tests passed", "2 tests failed"),
        ("uploads: 0 failed", "uploads: 2 failed"),
        ("FAIL add", "FAIL sub"),
        ("Tests passed: 9", ""),
    ],
)
def test_anything_less_clear_withholds_the_pass_and_gives_no_fail(old, new):
    assert reason(old, new) == reason(old, new, required=["run"]) == "environment"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("12:01 open /tmp/aXb failed", "12:02 open /tmp/Qrs failed"),
        ("", "bad input fails ... ok\nPASS: a write that fails\ntest_failed_login\ncc -Werror fail_test.c"),
        ("", 'a.c:3:1: warning: unused\n    3 | puts("FAILED");'),
        ("3 passed, 0 failed", "4 passed, 0 failed"),
        ("Tests failed: 0", "OK (tested 536 failing allocations)\nchecks: 3 failing disks ok\nTests failed: 0"),
        ("Ran 1 test\nOK", "test_b ... expected failure\nRan 2 tests\nOK (expected failures=1)"),
        ("", "Done, with no failures"),
    ],
)
def test_what_it_always_printed_or_only_sounds_bad_is_no_failure(old, new):
    assert reason(old, new) == "no_regression"


@pytest.mark.parametrize("exit_code", [0, 1])
def test_more_failures_than_before_are_not_called_nothing_broke(exit_code):
    before, after = (Report({"run": case_of(f"Tests failed: {n}", exit_code)}, opaque=True) for n in (1, 2))
    assert decide(Observations(after, before)).row is REDDER


def test_a_count_that_was_always_printed_does_not_fail_a_required_suite():
    expected_output = "1 failed, 2 passed"
    assert reason(expected_output, expected_output, required=["run"]) == "environment"


@pytest.mark.runners
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_target_that_always_exits_with_0(project, tmp_path):
    test = '. ./calc.sh\n[ $(add 2 3) = 5 ] && n=0 || n=1\necho "Tests failed: $n"\n'
    files = {"Makefile": "test:\n\t@sh test.sh\n", "calc.sh": "add() { echo $(($1 + $2)); }\n", "test.sh": test}
    calc = project(repo=Repo(tmp_path / "calc", files), rerun_confirmations=1)
    assert calc.verdict({"calc.sh": files["calc.sh"] + "\n"}) == ("pass", "no_regression")
    noisy = calc.assess({"calc.sh": files["calc.sh"] + "echo FAILED to load\n"})
    assert (noisy.verdict, noisy.excerpt) == ("none", "make test\nFAILED to load")
    assert calc.assess({"calc.sh": files["calc.sh"].replace("+", "*")}).broke == ("make test",)
    assert calc.verdict({"test.sh": test.replace("5", "6")}) == ("none", "expectations_changed")
