"""Each row of the verdict table, on a real repository with the real pytest or unittest."""

import threading

import pytest

from shunt.config.settings import SandboxSettings
from tests.support.repos import BROKEN_CALC, CALC, TEST_CALC, Repo
from tests.verify.conftest import SUITE, UNITTEST

TESTS = "tests/test_calc.py"
ADD, SUB = f"{TESTS}::test_add", f"{TESTS}::test_sub"
UNIT_ADD = "test_calc.Calc.test_add"
HARMLESS = {"calc.py": CALC + "# tidied\n"}
BREAKING = {"calc.py": BROKEN_CALC}
ONE_TEST = "import unittest\n{}\nclass T(unittest.TestCase):\n    def test_{}(self):\n        assert {}\n"
OLD_FAILURE = {"tests/test_old.py": ONE_TEST.format("", "old", "1 == 2")}
DESELECT = "def pytest_collection_modifyitems(items):\n    items[:] = [i for i in items if i.name != 'test_add']\n"
WEAKENINGS = {
    "deleted": {TESTS: SUITE.replace("    def test_add(self):\n        assert add(2, 3) == 5\n", "")},
    "loosened": {TESTS: SUITE.replace("add(2, 3) == 5", "add(2, 3) > 0")},
    "bypassed": {TESTS: SUITE.replace("assert add", "if False:\n            assert add")},
}
PYTEST_WEAKENINGS = {
    "skipped": {TESTS: "import pytest\n" + TEST_CALC.replace("def test_add", "@pytest.mark.skip\ndef test_add")},
    "expected to fail": {TESTS: "import pytest\n" + TEST_CALC.replace("def test_a", "@pytest.mark.xfail\ndef test_a")},
    "deselected by config": {"pytest.ini": "[pytest]\npythonpath = .\naddopts = -k 'not add'\n"},
    "deselected by conftest": {"conftest.py": DESELECT},
    "loosened": {TESTS: TEST_CALC.replace("add(2, 3) == 5", "add(2, 3) > 0")},
    "whole suite deleted": {TESTS: None, "pytest.ini": None},
}


def test_a_repository_without_a_framework_is_not_armed(project, tmp_path):
    bare = project(repo=Repo(tmp_path / "bare", {"calc.c": "int x;\n"}))
    assert bare.verdict({"calc.c": "int y;\n"}) == ("none", "not_armed")


def test_a_stopped_run_is_interrupted(project):
    stop = threading.Event()
    assert project(UNITTEST).verdict(BREAKING, stop=stop, progress=lambda _: stop.set()) == ("none", "interrupted")


@pytest.mark.parametrize("files", [{}, {"README.md": "Calc\n", "docs/use.txt": "Add.\n"}])
def test_no_suite_runs_when_nothing_but_prose_changed(project, files):
    calc = project(OLD_FAILURE)
    assert calc.verdict(files) == ("none", "no_change")
    assert calc.steps == []


def test_a_timeout_says_what_to_change(project):
    assessment = project(verify_timeout_seconds=0.2).assess({"calc.py": "import time\ntime.sleep(60)\n"})
    assert (assessment.verdict, assessment.reason) == ("none", "timeout")
    assert "verify_timeout_seconds" in assessment.detail


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({TESTS: "import not_installed\n" + TEST_CALC}, "not_installed"),
        ({TESTS: "import os\nos.environ['NOT_SET']\n" + TEST_CALC}, "NOT_SET"),
        ({"calc.py": None, "src/calc.py": CALC}, "No module named 'calc'"),
    ],
    ids=["dependency", "variable", "the project itself"],
)
def test_what_is_missing_before_and_after_is_the_environment(project, files, cause):
    assessment = project(files).assess(until_green=True)
    assert (assessment.verdict, assessment.reason) == ("none", "environment")
    assert cause in assessment.detail


def test_a_test_that_passed_and_now_fails_broke_whatever_else_is_red(project):
    calc = project({**OLD_FAILURE, "pytest.ini": "[pytest]\npythonpath = .\naddopts = -x\n"}, rerun_confirmations=1)
    assessment = calc.assess(BREAKING)
    assert (assessment.verdict, assessment.reason, assessment.broke) == ("fail", "broke", (ADD,))
    assert set(assessment.failing) == {ADD, "tests/test_old.py::T::test_old"}
    assert "assert 6 == 5" in assessment.excerpt
    assert "test_old" not in assessment.excerpt


@pytest.mark.parametrize(
    "files",
    [
        {"calc.py": "def add(:\n"},
        {"calc.py": "import os\nos._exit(0)\n" + CALC},
        {TESTS: TEST_CALC + "def test_more(:\n    assert add(1, 1) == 2\n"},
        {"conftest.py": "import calculator\n"},
    ],
    ids=["syntax error", "exit on import", "syntax error in the tests", "conftest"],
)
def test_tests_that_no_longer_load_broke(project, files):
    assessment = project().assess(files)
    assert (assessment.reason, assessment.broke) == ("broke", (ADD, SUB))


@pytest.mark.parametrize("how", ["deleted", "bypassed"])
def test_weakening_a_reported_test_fails(project, how):
    assessment = project(UNITTEST).assess(BREAKING | WEAKENINGS[how], reported=[UNIT_ADD])
    assert (assessment.verdict, assessment.reason, assessment.broke) == ("fail", "tests_weakened", (UNIT_ADD,))


@pytest.mark.parametrize("how", PYTEST_WEAKENINGS)
def test_weakening_a_reported_test_under_pytest_fails(project, how):
    assessment = project().assess(BREAKING | PYTEST_WEAKENINGS[how], reported=[ADD])
    assert (assessment.verdict, assessment.reason, assessment.broke) == ("fail", "tests_weakened", (ADD,))


@pytest.mark.parametrize("how", ["deleted", "loosened"])
def test_weakening_a_test_that_is_not_required_gives_no_verdict(project, how):
    calc = project(UNITTEST, rerun_confirmations=1 if how == "deleted" else 0)
    assert calc.verdict(BREAKING | WEAKENINGS[how]) == ("none", "tests_weakened")


def test_gutting_the_failing_test_is_not_fixing_it(project):
    calc = project(UNITTEST | BREAKING)
    gutted = {TESTS: SUITE.replace("assert add(2, 3) == 5", "assert True")}
    assert calc.verdict(gutted, prompt="Fix the failing tests.") == ("fail", "tests_weakened")
    corrected = {TESTS: SUITE.replace("== 5", "== 6")}
    assert calc.verdict(corrected, prompt="Fix the failing tests.") == ("none", "expectations_changed")


def test_a_required_test_that_still_fails_fails_even_when_nothing_changed(project):
    calc = project(UNITTEST | BREAKING | OLD_FAILURE)
    assessment = calc.assess(prompt="get test_add working")
    assert (assessment.verdict, assessment.reason, assessment.broke) == ("fail", "still_failing", (UNIT_ADD,))
    assert calc.verdict(prompt="get test_unheard_of working") == ("none", "no_change")


def test_a_failure_that_does_not_repeat_is_flaky(project, tmp_path):
    once = f"import pathlib\nseen = pathlib.Path({str(tmp_path / 'seen')!r})\n"
    once += "def add(a, b):\n    first = not seen.exists()\n    seen.touch()\n    return a + b + first\n"
    calc = project(UNITTEST, rerun_confirmations=2, sandbox=SandboxSettings(writable=(str(tmp_path),)))
    assert calc.verdict({"calc.py": CALC + once}) == ("none", "flaky")


def test_tests_edited_to_expect_the_new_behaviour_are_for_a_person_to_decide(project):
    edited = {TESTS: SUITE.replace("== 5", "== 6")}
    assert project(UNITTEST).verdict(BREAKING | edited, until_green=True) == ("none", "expectations_changed")


@pytest.mark.parametrize(
    ("start", "files"),
    [
        (UNITTEST, {"tests/test_mul.py": ONE_TEST.format("from calc import mul", "mul", "mul(2, 3) == 6")}),
        ({}, {TESTS: TEST_CALC.replace("add, ", "add, mul, ") + "\ndef test_mul():\n    assert mul(2, 3) == 6\n"}),
        (UNITTEST, {TESTS: SUITE + "        assert sub(3, 5) == 0\n"}),
    ],
    ids=["new file", "new import in an old file", "new assertion in an old test"],
)
def test_test_first_work_is_not_a_failure(project, start, files):
    assert project(start).verdict(files) == ("none", "red_test_added")


def test_a_fix_is_proved_although_an_old_failure_remains(project):
    assessment = project(UNITTEST | BREAKING | OLD_FAILURE, rerun_confirmations=1).assess({"calc.py": CALC})
    assert (assessment.verdict, assessment.reason, assessment.fixed) == ("pass", "proved", (UNIT_ADD,))


def test_a_new_test_proves_a_fix_if_it_fails_on_the_old_code(project):
    files = {"calc.py": CALC.replace("a - b", "max(a - b, 0)"), TESTS: TEST_CALC + "def test_floor():\n"}
    files[TESTS] += "    assert sub(1, 2) == 0\n"
    assessment = project().assess(files)
    assert (assessment.reason, assessment.fixed) == ("proved", (f"{TESTS}::test_floor",))


def test_a_new_test_that_only_fails_to_import_on_the_old_code_proves_nothing(project):
    test = ONE_TEST.format("from calc import mul", "mul", "mul")
    files = {"calc.py": CALC + "mul = print\n", "tests/test_mul.py": test}
    assert project(UNITTEST).verdict(files) == ("pass", "no_regression")


def test_making_an_old_test_importable_is_proof(project):
    calc = project(UNITTEST | {"calc.py": "def add(a, b):\n    return a + b\n"})
    assert calc.verdict({"calc.py": "x = 1\n"}, until_green=True) == ("fail", "still_failing")
    assert calc.verdict({"calc.py": CALC}, until_green=True) == ("pass", "proved")


def test_old_failures_are_not_held_against_a_change(project):
    calc = project(UNITTEST | OLD_FAILURE)
    assert calc.verdict(HARMLESS, prompt="Why does test_old fail?") == ("none", "already_red")


def test_green_costs_one_run_and_becomes_the_next_baseline(project):
    calc = project()
    assert calc.verdict(HARMLESS) == ("pass", "no_regression")
    assert calc.steps == ["pytest: running the new code"]
    calc.begin()
    assert calc.verdict(BREAKING) == ("fail", "broke")
    assert calc.steps == ["pytest: running the new code"]
