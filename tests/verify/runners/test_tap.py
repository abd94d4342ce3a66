import pytest

from shunt.verify.runners.base import Report
from shunt.verify.runners.tap import read_tap
from tests.verify.runners.toolchains import statuses

TAP = """TAP version 14
# Subtest: sums
    ok 1 - adds # time=3ms
    not ok 2 - carries
      ---
      output: |
        ok 9 - only quoted

        1..9
      ...
    1..2
not ok 1 - sums
# see above
ok 2 - closes issue \\#7 # SKIP no network
not ok 3 later # todo
ok 4
ok 5 costs #1
1..5
"""


@pytest.mark.parametrize("text", [TAP, "\ufeff" + TAP.replace("\n", "\r\n"), TAP.replace("not ok", "\x1b[31mnot ok")])
def test_subtests_directives_and_diagnostics_are_read(text):
    report = read_tap(text)
    assert statuses(report) == {
        "sums > adds": "passed",
        "sums > carries": "failed",
        "sums": "failed",
        "closes issue #7": "skipped",
        "later": "skipped",
        "test 4": "passed",
        "costs #1": "passed",
    }
    assert "only quoted" in report.cases["sums > carries"].output
    assert report.cases["sums"].output == "see above"
    assert not report.load_errors


def test_tapes_assertions_are_gathered_under_the_name_of_their_test():
    text = "TAP version 13\n# adds\nok 1 is equal\nnot ok 2 is equal\n# halves\nok 3 is equal\n\n1..3\n# tests 3\n"
    assert statuses(read_tap(text)) == {"adds": "failed", "halves": "passed"}


def test_a_name_does_not_depend_on_a_timeout_or_a_position():
    text = "# Subtest: a.js\n    ok 1 (1) adds\nnot ok 1 - timeout!\n1..1\n"
    assert statuses(read_tap(text)) == {"a.js > adds": "passed", "a.js": "failed"}


def test_a_run_that_stops_short_hides_the_rest():
    assert read_tap("1..3\nok 1 a\n").load_errors == {"": "The run stopped after 1 of 3 tests."}
    assert read_tap("ok 1 a\nBail out! no database\n").load_errors == {"": "Bail out! no database"}


@pytest.mark.parametrize("text", ["", "ok\n", "ok  \texample.test/calc\t0.01s\n", "okay 1\n", "1..0 # skip all\n"])
def test_other_output_holds_no_tests(text):
    assert read_tap(text) == Report()
