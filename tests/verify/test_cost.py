"""What a verdict takes, counted in starts of the runner and in compilations."""

import os
import py_compile
import time

import pytest

from shunt.verify.assessment import Demand
from shunt.verify.compare.outline import EditedFile
from tests.support.repos import BROKEN_CALC, CALC

TESTS = "tests/test_calc.py"
SUITE = """import unittest
from calc import add, sub

class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)

    def test_sub(self):
        self.assertEqual(sub(5, 3), 2)
"""
UNITTEST = {"pytest.ini": None, TESTS: SUITE}
PYTHON = "def test_a():\n    x = 1\n    assert x\n"
GO = "func TestA(t *testing.T) {\n\tcheck(t)\n}\n"
JS = "describe('a', () => {\n  it('b', () => {\n    check()\n  })\n})\n"


def test_a_break_runs_the_old_code_only_on_the_tests_that_fail(project):
    calc = project(UNITTEST, rerun_confirmations=2)
    assert calc.verdict({"calc.py": BROKEN_CALC}, thorough=True) == ("fail", "broke")
    assert [step.removeprefix("unittest: ") for step in calc.steps] == [
        "running the new code",
        "running 1 of the tests with the old code",
        *["confirming 1 of the tests with the new code"] * 2,
        "confirming 1 of the tests with the old code",
    ]


@pytest.mark.parametrize(
    ("body", "broke", "runs"),
    [("self.fail('as ever')", 1, 2), ("self.assertEqual(add(*Calc.left), 5)", 2, 3)],
    ids=["an old failure", "needs the test before it"],
)
def test_another_failure_takes_a_whole_run_of_the_old_code_only_if_it_differs_there(project, body, broke, runs):
    more = "    def test_b(self):\n        Calc.left = 2, 3\n" + f"    def test_c(self):\n        {body}\n"
    calc = project(UNITTEST | {TESTS: SUITE + more})
    assert len(calc.assess({"calc.py": BROKEN_CALC}, thorough=True).broke) == broke
    assert len(calc.steps) == runs


def test_the_questions_of_one_turn_share_their_runs(project):
    calc = project(UNITTEST, rerun_confirmations=2)
    calc.write({"calc.py": BROKEN_CALC})
    after = calc.snapshots.take()
    assert calc.verifier.verify(calc.before, after, Demand()).reason == "broke"
    assert calc.verdict(after=after) == ("fail", "broke")
    assert calc.steps == []


def test_old_tests_do_not_run_apart_when_tests_were_only_added(project):
    calc = project(UNITTEST)
    floor = "\n    def test_floor(self):\n        self.assertEqual(sub(1, 2), 0)\n"
    files = {"calc.py": CALC.replace("a - b", "max(a - b, 0)"), TESTS: SUITE + floor}
    assert calc.verdict(files) == ("pass", "proved")
    assert not any("old tests" in step for step in calc.steps)


@pytest.mark.parametrize(
    ("old", "new", "only_gains"),
    [
        (PYTHON, "@mark(\n    1,\n)\ndef test_b(\n    x,\n):\n    pass\n\n" + PYTHON, True),
        (GO, GO + "\n// Why.\n" + GO.replace("TestA", "TestB"), True),
        (JS, JS.replace("  it", "  it('c', () => {\n    other()\n  });\n  it"), True),
        (PYTHON, PYTHON + "def test_a(): pass\n", False),
        (PYTHON, "@skip\n" + PYTHON, False),
        (PYTHON, PYTHON.replace("    assert", "@skip\ndef test_b():\n    assert"), False),
        (PYTHON, PYTHON.replace("    assert", "    return\n    assert"), False),
        (PYTHON, PYTHON + "def test_b(): pass\ncalc.add = sum\n", False),
        (GO, GO + GO.replace("TestA", "TestMain"), False),
        (JS, JS.replace("  it", "  it.only('c', () => {})\n  it"), False),
    ],
)
def test_only_whole_new_tests_count_as_added(old, new, only_gains):
    path = {PYTHON: "a.py", GO: "a.go", JS: "a.js"}[old]
    assert EditedFile(path, old, new).only_gains_tests() == only_gains


def test_python_compiles_a_source_once_and_never_serves_another_version(project):
    # This literal draws a warning from the compiler, and from nothing else.
    strict = "import warnings\nwith warnings.catch_warnings(record=True) as seen:\n"
    strict += "    warnings.simplefilter('always')\n    import noisy, seeded\n"
    suite = strict + SUITE + "\n    def test_compiled_nothing(self):\n        assert not seen, seen[-1].filename\n"
    noisy = "x = 1 is 1\n"
    calc = project(UNITTEST | {TESTS: suite, "noisy.py": noisy, "seeded.py": noisy, ".gitignore": "__pycache__\n"})
    with pytest.warns(SyntaxWarning):
        compiled = py_compile.compile(calc.root / "seeded.py")
    os.utime(compiled, (later := time.time() + 1, later))

    def compiles():
        calc.begin()
        return calc.assess(until_green=True, thorough=True).excerpt

    assert "noisy.py" in compiles()
    assert not compiles()
    calc.write({"seeded.py": noisy.replace("x", "y")})
    assert "seeded.py" in compiles()


def test_pytest_rewrites_a_file_of_tests_once_and_never_serves_another_version(project):
    # pytest warns of a tuple while it rewrites the assertion.
    conftest = "import pytest\nseen = []\npytest.rewrites = seen\ndef pytest_warning_recorded(warning_message):\n"
    conftest += "    seen.append(warning_message)\n"
    suite = "import pytest\ndef test_a():\n    assert (1, 2)\n    assert not pytest.rewrites, 'rewrote A'\n"
    calc = project({"conftest.py": conftest, TESTS: suite})

    def rewrites():
        calc.begin()
        return calc.assess(until_green=True, thorough=True).excerpt

    assert "rewrote A" in rewrites()
    assert not rewrites()
    calc.write({TESTS: suite.replace("rewrote A", "rewrote B")})
    assert "rewrote B" in rewrites()


def test_a_test_does_not_see_the_options_that_shunt_gives_pytest(project):
    calc = project({TESTS: "import argparse\ndef test_a():\n    argparse.ArgumentParser().parse_args()\n"})
    assert calc.verdict(until_green=True) == ("pass", "no_regression")


def test_a_pass_is_not_confirmed_where_only_an_old_tests_failure_decides(project):
    calc = project(UNITTEST, rerun_confirmations=2)
    calc.assess(until_green=True)
    calc.begin()
    files = {"calc.py": BROKEN_CALC, TESTS: SUITE.replace("add(2, 3), 5", "add(2, 3), 6")}
    assert calc.verdict(files) == ("none", "expectations_changed")
    confirmations = [step for step in calc.steps if "confirming" in step]
    assert confirmations == ["unittest: confirming 1 of the tests with the old tests on the new code"]


@pytest.mark.parametrize(("check", "whole_runs"), [("", 0), ("self.assertTrue(sys.ready); ", 1)])
def test_the_old_tests_all_run_again_only_if_one_that_fails_needs_those_before_it(project, check, whole_runs):
    first = "import sys, unittest\nclass A(unittest.TestCase):\n    def test_a(self):\n        sys.ready = True\n"
    suite = "import sys\n" + SUITE.replace("self.assertEqual(add", f"{check}self.assertEqual(add")
    calc = project(UNITTEST | {"tests/test_a.py": first, TESTS: suite})
    files = {"calc.py": BROKEN_CALC, TESTS: suite.replace("add(2, 3), 5", "add(2, 3), 6")}
    assert calc.verdict(files) == ("none", "expectations_changed")
    assert calc.steps.count("unittest: running the old tests on the new code") == whole_runs
