"""The changed lines that no test ran."""

import pytest

from tests.support.repos import CALC, TEST_CALC
from tests.verify.conftest import SUITE, UNITTEST

TESTS = "tests/test_calc.py"
MORE = '''

def mul(a, b):
    """Not a statement that runs."""
    # Nor is this.
    return (
        a * b
    )
'''
END = CALC.count("\n")


def test_lines_that_no_test_ran_are_named_and_leave_the_verdict_alone(project):
    calc = project()
    files = {
        "calc.py": CALC.replace("a + b", "b + a") + MORE,
        "new file.py": "from __future__ import annotations\nx = 1\n",
    }
    assessment = calc.assess(files | {TESTS: TEST_CALC + "def helper():\n    pass\n"})
    assert (assessment.verdict, assessment.reason) == ("pass", "no_regression")
    assert assessment.untested == (f"calc.py:{END + 6}-{END + 7}", "new file.py:2")
    assert "No test ran the changed lines at calc.py:" in assessment.detail
    assert calc.assess().untested == assessment.untested


@pytest.mark.parametrize(
    "call",
    [
        "subprocess.run([sys.executable, '-c', 'import calc, os; calc.mul(1, 2); os._exit(0)'], check=True)",
        "runpy.run_path('calc.py')['mul'](1, 2)",
        "subprocess.run([sys.executable, 'calc.py'], check=True)",
    ],
    ids=["in a child", "by another loader", "as a script"],
)
def test_code_that_runs_in_other_ways_is_not_called_untested(project, call):
    calc = project(UNITTEST | {TESTS: f"import runpy, subprocess, sys\n{SUITE}        {call}\n"})
    assessment = calc.assess({"calc.py": CALC + MORE})
    assert (assessment.reason, assessment.untested) == ("no_regression", ())


def test_a_tracer_sees_the_same_lines(project):
    test = """import sys, calc
def test_trace():
    assert sys.gettrace() is None
    lines = []
    def trace(frame, event, argument):
        lines.extend([frame.f_lineno - frame.f_code.co_firstlineno] if event == "line" else [])
        return trace
    sys.settrace(trace)
    calc.add(1, 2)
    sys.settrace(None)
    assert lines == [1]
"""
    calc = project({"tests/test_trace.py": test})
    assert calc.verdict({"calc.py": CALC.replace("a + b", "b + a")}) == ("pass", "no_regression")
    assert len(calc.steps) == 1


@pytest.mark.parametrize(
    "check", ["assert not calc.add.__code__.co_names", "assert len(calc.add.__code__.co_consts) < 2"]
)
def test_a_test_that_minds_being_measured_is_not_held_against_the_change(project, check):
    suite = f"import calc, unittest\nclass T(unittest.TestCase):\n    def test_code(self):\n        {check}"
    suite += ", calc.add.__code__.co_names\n" if "co_names" in check else "\n"
    calc = project({"pytest.ini": None, TESTS: suite}, rerun_confirmations=int("consts" in check))
    assessment = calc.assess({"calc.py": CALC.replace("a + b", "b + a") + MORE})
    assert (assessment.reason, assessment.untested) == ("no_regression", ())
    assert calc.steps[-1] == "unittest: running the new code without coverage"


def test_measuring_leaves_the_builtins_fit_to_be_pickled(project):
    suite = "import builtins, pickle, unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n"
    suite += "        pickle.loads(pickle.dumps({k: v for k, v in vars(builtins).items() if k.startswith('__sh')}))\n"
    calc = project({"pytest.ini": None, TESTS: suite})
    assert calc.assess({"calc.py": CALC + MORE}).untested
    assert len(calc.steps) == 1


def test_a_confirmed_break_stands_beside_a_test_that_minds_being_measured(project):
    suite = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_add(self):\n"
    suite += "        assert calc.add(2, 3) == 5\n    def test_code(self):\n"
    suite += "        assert len(calc.add.__code__.co_consts) < 2\n"
    calc = project({"pytest.ini": None, TESTS: suite}, rerun_confirmations=1)
    assert calc.assess({"calc.py": CALC.replace("a + b", "a * b")}).broke == ("test_calc.T.test_add",)
    assert "unittest: running the new code without coverage" not in calc.steps
