import json
import shutil
import sys

import pytest

from shunt.config.settings import CaptureSettings
from shunt.verify.runners.affected_suites import reached
from shunt.verify.runners.suites import find_suites
from tests.support.repos import BROKEN_CALC, CALC, TEST_CALC, Repo
from tests.verify.conftest import UNITTEST
from tests.verify.runners.projects import write_files

BREAKING = {"calc.py": BROKEN_CALC}
HARMLESS = {"calc.py": CALC + "# tidied\n"}
ADDS_UP = f"{sys.executable} -c 'import calc; assert calc.add(2, 3) == 5'"
TAP = f"echo 1..2; echo not ok 1 - old; {ADDS_UP} && echo ok 2 - adds || echo not ok 2 - adds; exit 1"


def service(folder, module, imports=""):
    test = f"import unittest, {module}\n{imports}\nclass T(unittest.TestCase):\n    def test_add(self):\n"
    test += f"        self.assertEqual({module}.add(2, 3), 5)\n"
    return {f"{folder}/setup.py": "", f"{folder}/{module}.py": CALC, f"{folder}/tests/test_it.py": test}


@pytest.fixture
def services(tmp_path):
    files = service("api", "routes") | service("billing", "prices") | service("shop", "cart", "# uses prices")
    return Repo(tmp_path / "services", {**files, "shared.cfg": ""})


def suites_run(project):
    return {step.partition(":")[0].removeprefix("unittest in ") for step in project.steps}


def test_only_the_suites_that_a_change_can_reach_are_run(project, services):
    mono = project(repo=services)
    assert mono.assess({"api/routes.py": BROKEN_CALC}).broke == ("api/test_it.T.test_add",)
    assert suites_run(mono) == {"api/"}
    mono.begin()
    mono.assess({"billing/prices.py": CALC + "\n"})
    assert suites_run(mono) == {"billing/", "shop/"}
    mono.begin()
    mono.assess({"shared.cfg": "x"})
    assert suites_run(mono) == {"api/", "billing/", "shop/"}


def test_a_change_is_followed_out_of_the_folder_where_shunt_was_launched(project, services):
    mono = project(repo=services, work_dir="api/tests")
    assert mono.assess({"billing/prices.py": BROKEN_CALC}).broke == ("billing/test_it.T.test_add",)
    assert suites_run(mono) == {"billing/", "shop/"}
    mono.begin()
    assert mono.verdict({"api/routes.py": CALC + "\n"}, until_green=True) == ("pass", "no_regression")
    assert suites_run(mono) == {"api/"}


def test_a_change_is_followed_along_a_chain_of_projects_with_and_without_tests(tmp_path):
    files = {}
    for number in range(300):
        scripts = {"test": "jest"} if number % 2 else {}
        package = {"name": f"@shop/part-{number}", "scripts": scripts, "dependencies": {f"@shop/part-{number - 1}": ""}}
        files[f"packages/p{number}/package.json"] = json.dumps(package)
    write_files(tmp_path, files)
    suites = find_suites(tmp_path, list(files), "", CaptureSettings())
    found = reached(suites, ["packages/p101/index.js"], tmp_path, list(files))
    assert {suite.folder for suite in found} == {f"packages/p{number}/" for number in range(101, 300, 2)}


@pytest.mark.skipif(not shutil.which("bats"), reason="needs bats")
def test_a_file_named_like_an_option_is_run(project, tmp_path):
    repo = Repo(tmp_path / "sh", {"-a.bats": '@test "adds" {\n  [ "$(sh add.sh)" = 5 ]\n}\n', "add.sh": "echo 5"})
    assert project(repo=repo).assess({"add.sh": "echo 6"}).broke == ("adds",)


def test_a_nested_project_is_run_from_its_own_folder_and_only_there(project):
    inner = {"lib/pytest.ini": "[pytest]\n", "lib/own.py": CALC, "lib/test_own.py": TEST_CALC.replace("calc", "own")}
    assessment = project(inner).assess({"lib/own.py": BROKEN_CALC})
    assert assessment.broke == assessment.failing == ("lib/test_own.py::test_add",)


def test_end_to_end_and_integration_tests_are_left_out(project):
    red = "def test_live():\n    assert False\n"
    marked = "import pytest\n@pytest.mark.integration\n" + red
    files = {"tests/e2e/test_a.py": red, "tests/test_b.py": marked, "e2e/pytest.ini": "", "e2e/test_c.py": red}
    assert project(files).verdict(HARMLESS) == ("pass", "no_regression")


@pytest.mark.runners
def test_a_suite_that_cannot_run_matters_only_to_changes_in_its_language(project):
    package = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}}'
    calc = project(UNITTEST | {"package.json": package, "a.test.js": ""})
    harmless = calc.assess(HARMLESS)
    assert (harmless.reason, harmless.detail.endswith("No test of jest could run.")) == ("no_regression", True)
    assert calc.verdict({"a.js": "x"}) == ("none", "environment")


@pytest.mark.runners
@pytest.mark.parametrize(("other", "changed"), [("side/", "data.json"), ("side/", "addon.c"), ("", "addon.c")])
def test_no_other_suite_passes_a_change_for_one_that_cannot_run(project, other, changed):
    package = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}}'
    files = {"package.json": package, "a.test.js": "", "pytest.ini": None, "tests/test_calc.py": None}
    calc = project(files | {f"{other}Makefile": "all test:\n\ttrue\n", f"{other}main.c": ""})
    assert calc.verdict({changed: "1"}) == ("none", "environment")


def test_a_command_with_no_report_is_one_test(project):
    assessment = project(command=ADDS_UP, rerun_confirmations=2).assess(BREAKING)
    assert (assessment.reason, assessment.broke) == ("broke", (ADDS_UP,))


def test_a_command_that_prints_tap_is_read_test_by_test(project):
    calc = project(command=TAP)
    assert calc.assess(BREAKING).broke == ("adds",)
    assert calc.verdict(HARMLESS) == ("none", "already_red")


def test_a_command_that_writes_junit_is_read_test_by_test(project):
    calc = project(command="pytest -p no:cacheprovider --junitxml=out/report.xml")
    assert calc.assess(BREAKING).broke == ("tests.test_calc::test_add",)
    assert calc.assess({"calc.py": "def add(:\n"}).reason == "broke"


def test_a_stale_report_is_not_this_runs_result(project):
    green = '<testsuite><testcase classname="a" name="b"/></testsuite>'
    assert project({"report.xml": green}, command=f"{ADDS_UP} # report.xml").assess(BREAKING).broke[0].endswith("xml")


def test_a_command_that_cannot_start_is_the_environment(project):
    assessment = project(command="no-such-runner --all").assess(BREAKING, until_green=True)
    assert assessment.reason == "environment"
    assert "no-such-runner" in assessment.detail


def test_a_check_is_compared_like_a_test_but_no_prompt_requires_it(project):
    calc = project(command="true", checks=("! grep -q TODO calc.py", "false"))
    assert calc.assess({"calc.py": CALC + "# TODO\n"}).broke == ("! grep -q TODO calc.py",)
    assert calc.verdict(HARMLESS, prompt="Make the tests pass") == ("none", "already_red")
    assert calc.verdict(HARMLESS, until_green=True) == ("fail", "still_failing")


def test_a_crate_inside_another_is_a_suite_only_if_it_has_tests(tmp_path):
    files = dict.fromkeys(("Cargo.toml", "app/Cargo.toml", "app/main.rs", "derive/Cargo.toml"), "")
    write_files(tmp_path, files := files | {"derive/lib.rs": "#[test]\nfn holds() {}\n"})
    assert [suite.folder for suite in find_suites(tmp_path, list(files), "", CaptureSettings())] == ["", "derive/"]
