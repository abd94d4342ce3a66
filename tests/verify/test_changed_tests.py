"""Changes that touch test code, which must not be taken for changes of behaviour, nor hide one."""

import pytest

from shunt.verify.compare import inline
from tests.support.repos import BROKEN_CALC, CALC, TEST_CALC

TESTS = "tests/test_calc.py"
BREAKING = {"calc.py": BROKEN_CALC}
CHECK = "self.assertEqual(add(2, 3), 5)"
CASE = (
    f"import unittest\nfrom calc import add\n\nclass T(unittest.TestCase):\n    def test_add(self):\n        {CHECK}\n"
)
UNITTEST = {"pytest.ini": None, TESTS: CASE}
FIX = "Fix the failing tests."


def test_editing_a_doctest_to_expect_the_bug_proves_nothing(project):
    source = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a * b\n'
    calc = project({"calc.py": source, TESTS: None, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"})
    assert calc.verdict({"calc.py": source.replace("5", "6")}) == ("none", "expectations_changed")


def test_a_file_of_tests_is_test_code_whatever_it_is_called(project):
    calc = project(UNITTEST | BREAKING | {TESTS: CASE.replace(CHECK, "pass"), "testcalc.py": CASE})
    assert calc.verdict({"testcalc.py": CASE.replace("5", "6")}) == ("none", "expectations_changed")


@pytest.mark.parametrize("file", ["fixtures/sum", "sums/_test/sum"])
def test_expected_values_in_a_folder_of_test_data_are_test_code(project, file):
    reading = CASE.replace("5", f"int(open('{file}').read())")
    calc = project(UNITTEST | BREAKING | {TESTS: reading, file: "5"})
    assert calc.verdict({file: "6"}) == ("none", "expectations_changed")


@pytest.mark.parametrize(
    ("files", "heir"),
    [
        ({TESTS: CASE.replace("test_add", "test_sum")}, "test_calc.T.test_sum"),
        ({TESTS: None, "tests/test_sums.py": CASE}, "test_sums.T.test_add"),
    ],
    ids=["renamed", "moved"],
)
def test_a_break_is_followed_to_the_tests_new_name(project, files, heir):
    assessment = project(UNITTEST, rerun_confirmations=1).assess(BREAKING | files)
    assert (assessment.reason, assessment.broke) == ("broke", (heir,))


def test_replacing_a_test_with_one_that_never_passed_is_no_break(project):
    replaced = CASE.replace("test_add", "test_power").replace("5", "8")
    assert project(UNITTEST).verdict(BREAKING | {TESTS: replaced}) == ("none", "tests_weakened")


def test_swallowing_the_one_assertion_that_fails_is_not_fixing_it(project):
    start = CASE + "        self.assertEqual(add(0, 0), 0)\n"
    swallowed = start.replace(CHECK, f"try:\n            {CHECK}\n        except AssertionError:\n            pass")
    calc = project(UNITTEST | BREAKING | {TESTS: start})
    assert calc.verdict({TESTS: swallowed}, prompt=FIX) == ("fail", "tests_weakened")


def test_removing_an_import_that_a_test_needs_broke_it(project):
    assert project(UNITTEST).verdict({TESTS: CASE.replace("from calc import add", "")}) == ("fail", "broke")


def test_a_new_file_that_does_not_compile_and_asserts_nothing_is_a_red_test_added(project):
    assert project(UNITTEST).verdict({"tests/test_new.py": "def test_new(:\n"}) == ("none", "red_test_added")


def test_code_that_kills_the_runner_broke_although_tests_changed_too(project):
    files = {"calc.py": "import os\nos._exit(0)\n" + CALC, TESTS: CASE + "# tidied\n"}
    assert project(UNITTEST).verdict(files) == ("fail", "broke")


def test_settings_that_no_longer_parse_broke_the_tests(project):
    assert project({TESTS: TEST_CALC}).verdict({"pytest.ini": "[pytest\n"}) == ("fail", "broke")


def test_an_assertion_put_another_way_is_not_weakened(project):
    old = CASE.replace("add\n", "home\nimport os\n", 1).replace(CHECK, "p = home()\n        assert os.path.exists(p)")
    new = old.replace("home", "folder").replace("os.path.exists(p)", "p.exists()")
    source = "import pathlib\nfolder = pathlib.Path\ndef home():\n    return '.'\n"
    calc = project(UNITTEST | {"calc.py": source, TESTS: old})
    files = {"calc.py": source.replace("return '.'", "raise FutureWarning"), TESTS: new}
    assert calc.verdict(files, until_green=True) == ("none", "expectations_changed")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        (
            "a.py",
            'X = """CODE"""\ndef f():\n    """CODE."""\ndef g():\n    """\n    >>> g()\n    TEST\n    """\n    CODE\n',
        ),
        ("a.rs", "/// CODE\nfn f() {}\n/// ```\n/// TEST\n/// ```\n#[inline]\nfn g() { CODE }\n"),
        (
            "a.rs",
            "fn é() { CODE }\n#[cfg(test)]\nmod tests {\n    fn t() {\n\n        TEST\n    }\n}\nfn later() { CODE }\n",
        ),
        ("a.rs", "#[cfg(test)]\n#[allow(x)]\nmod tests {\nfn t() {\n}\nfn TEST() {}\n}\nfn f() { CODE }\n"),
        ("a.rs", "fn f() { CODE }\n#[cfg(test)]\nmod tests {\n    fn t() { TEST(\n}\n"),
    ],
)
def test_tests_inside_a_source_file_are_told_from_its_code(path, text, newline):
    def version(code, test):
        return text.replace("CODE", code).replace("TEST", test).replace("\n", newline)

    assert inline.with_tests_of(path, version("new", "newer"), version("old", "old")) == version("new", "old")


def test_beside_an_old_failure_the_user_hears_that_nothing_broke(project):
    needs_a_service = CASE + "    def test_db(self):\n        open('/no/such/service')\n"
    assessment = project(UNITTEST | {TESTS: needs_a_service}).assess({"calc.py": CALC + "# tidied\n"})
    assert assessment.reason == "already_red"
    assert assessment.detail.startswith("Nothing broke.")


def test_one_more_assertion_in_an_old_test_proves_a_fix(project):
    calc = project(UNITTEST | {"calc.py": CALC.replace("a + b", "abs(a) + b")})
    stricter = CASE + "        self.assertEqual(add(-1, 1), 0)\n"
    assert calc.verdict({"calc.py": CALC, TESTS: stricter}) == ("pass", "proved")


@pytest.mark.parametrize(
    ("valid", "expected"), [("0, 1", ("none", "expectations_changed")), ("1", ("fail", "tests_weakened"))]
)
def test_a_failing_case_may_move_to_a_test_that_expects_the_opposite_but_not_just_go(project, valid, expected):
    tests = (
        "import pytest, calc\n@pytest.mark.parametrize('n', [%s])\ndef test_valid(n):\n    assert calc.is_age(n)\n"
        "@pytest.mark.parametrize('n', [%s])\ndef test_invalid(n):\n    assert not calc.is_age(n)\n"
    )
    calc = project({"calc.py": "def is_age(n):\n    return n > 0\n", TESTS: tests % ("1", "0, -1")})
    files = {"calc.py": "def is_age(n):\n    return n >= 0\n", TESTS: tests % (valid, "-1")}
    assert calc.verdict(files, until_green=True) == expected


@pytest.mark.parametrize(
    ("check", "reason"),
    [("self.assertEqual(calc.half(4), 2)", "proved"), ("self.assertTrue(callable(calc.half))", "no_regression")],
)
def test_a_test_of_a_new_function_proves_it_only_by_an_exact_value(project, check, reason):
    test = f"{CASE}    def test_half(self):\n        import calc\n        {check}\n"
    files = {"calc.py": CALC + "def half(n):\n    return n / 2\n", TESTS: test}
    assert project(UNITTEST).verdict(files) == ("pass", reason)
