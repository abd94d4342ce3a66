"""Suites that a project runs through Django, tox, nox or a task runner."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from shunt.config.settings import CaptureSettings
from shunt.verify.runners.base import Run
from shunt.verify.runners.suites import find_suites
from tests.support.repos import BROKEN_CALC, CALC, Repo
from tests.verify.conftest import UNITTEST
from tests.verify.runners.projects import write_files

CASE = {"tests/test_a.py": "from django.test import TestCase\n"}
ADMIN = "django test --noinput --settings=tests.conf"


def commands(folder, files):
    write_files(folder, files)
    (folder / "reports").mkdir()
    run = Run(folder, folder, folder / "reports", {"PATH": ""})
    suites = find_suites(folder, list(files), "", CaptureSettings())
    return [" ".join(suite.runner.invocation(run).argv).removeprefix("python -m shunt_django ") for suite in suites]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"site/manage.py": "import django"}, "site/manage.py test --noinput"),
        ({"runtests.py": "import django", "example/manage.py": "import django"}, "runtests.py"),
        ({"tox.ini": "[testenv]\ncommands = django-admin test --parallel 4 --settings=tests.conf {posargs}"}, ADMIN),
        ({".github/workflows/ci.yml": "- run: coverage run -m django test --failfast --settings=tests.conf"}, ADMIN),
        ({"Makefile": "test:\n\tdjango-admin test -v 2 --settings=tests.conf tests.test_a"}, f"{ADMIN} tests.test_a"),
    ],
)
def test_django_is_started_as_the_project_starts_it(tmp_path, files, expected):
    assert commands(tmp_path, CASE | files) == [expected]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Makefile": ".PHONY: test\nall test: a\n"}, ["make -k -B test"]),
        ({"Makefile": "check: tests.c\n\t./configure\n"}, ["make -k check"]),
        ({"Makefile": "run_tests: test1\n\tperl ./do_tests\n"}, ["make -k -B run_tests"]),
        ({"Makefile": "test := 1\ncheck:\n\tclang-format -n *.c\n"}, []),
        ({"Makefile": "include rules.mk\n-include $(DEPS)\n", "rules.mk": "test:\n\t./run\n"}, ["make -k -B test"]),
        (
            {
                "justfile": "test:\n  just on 3.9\non v:\n  uv venv\n\n  pytest\n",
                "pytest.ini": "",
                "test_a.py": "",
                "a.c": "",
            },
            ["python -m pytest -p shunt_pytest --tb=short --color=no"],
        ),
        (
            {"Makefile": "test:\n\tpython setup.py build_ext -i\n", "pytest.ini": "", "test_a.py": "", "a.c": ""},
            ["python -m pytest -p shunt_pytest --tb=short --color=no"],
        ),
        ({"Makefile": "test:\n\t./run\n", "meson.build": "project('a')\ntest('a', a)"}, ["make -k -B test"]),
        ({"justfile": "test *args:\n  ./run {{args}}\n"}, ["just test"]),
        ({"Taskfile.yml": "tasks:\n  test:\n    cmds: [./run]\n"}, ["task test"]),
        ({"Makefile": "test: unit\nunit:\n\tbats .\n", "a.bats": "", "a.c": ""}, ["bats --tap ./a.bats"]),
        (
            {"Makefile": "test:\n\tbats .\n\tsh tests/cli.sh\n", "a.bats": ""},
            ["bats --tap ./a.bats", "make -k -B test"],
        ),
        ({"Makefile": "test:\n\ttests/run.sh\n", "a.bats": ""}, ["bats --tap ./a.bats"]),
        ({"Makefile": "test:\n\t./run\n", "a.bats": "", "a.c": ""}, ["bats --tap ./a.bats", "make -k -B test"]),
    ],
)
def test_a_target_runs_only_for_code_that_no_framework_covers(tmp_path, files, expected):
    assert commands(tmp_path, files) == expected


@pytest.mark.runners
@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")
@pytest.mark.parametrize("more", ["", "docs:\n\tpip install sphinx\n"], ids=["plain", "that also installs"])
def test_make_rebuilds_what_a_header_changes(project, tmp_path, more):
    files = {
        ".gitignore": "run\n",
        "Makefile": ".PHONY: lint\ntest: lint run\n\t./run\nrun: test.c\n\tcc test.c -o run\nlint:\n\tfalse\n" + more,
        "calc.h": "#define ADD(a, b) (a + b)\n",
        "test.c": '#include "calc.h"\nint main(void) { return ADD(2, 3) != 5; }\n',
    }
    calc = project(repo=Repo(tmp_path / "c", files))
    assert calc.verdict({"other.c": ""}) == ("pass", "no_regression")
    calc.write({"run": "#!/bin/sh\n"})  # Newer than the sandbox's files, and built from the old header.
    (calc.root / "run").chmod(0o755)
    assert calc.assess({"calc.h": "#define ADD(a, b) (a * b)\n"}).broke == ("make test",)


@pytest.mark.runners
@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")
@pytest.mark.parametrize(
    ("files", "broke"),
    [
        ({"Makefile": "calc: calc.c\n\tcc calc.c -o calc\ntest:\n\t./calc\n"}, "make test"),
        (
            {
                "Makefile": "calc.a: calc.o\n\tar rcs $@ $^\n",
                "tests/Makefile": "test:\n\tcc ../calc.a -o calc\n\t./calc\n",
            },
            "tests/make test",
        ),
    ],
    ids=["a program", "a library in the folder above"],
)
def test_make_first_builds_what_the_target_uses_and_does_not_build(project, tmp_path, files, broke):
    repo = Repo(tmp_path / "c", {".gitignore": "calc\n*.[ao]\n", "calc.c": "int main(void) { return 0; }", **files})
    subprocess.run(["make"], cwd=repo.root, check=True, capture_output=True)
    assert project(repo=repo).assess({"calc.c": "int main(void) { return 1; }"}).broke == (broke,)


@pytest.mark.runners
@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")
def test_all_of_a_suite_that_lies_in_the_folder_of_tests_is_test_code(project, tmp_path):
    makefile = "ALL = one\ntest: $(ALL)\n\tfor each in $(ALL); do ./$$each || exit 1; done\n"
    program = '#include "../calc.h"\nint main(void) { return %s; }'
    files = {"calc.h": "#define ZERO 0\n", "tests/Makefile": makefile, "tests/one.c": program % "ZERO"}
    ahead = {"tests/Makefile": makefile.replace("one", "one two"), "tests/two.c": program % "NOT_YET"}
    assert project(repo=Repo(tmp_path / "c", files)).assess(ahead).reason == "red_test_added"


def make_environment(folder, packages):
    """One that also has pytest. Returns its site-packages."""
    site = folder / f"lib/python{sysconfig.get_python_version()}/site-packages"
    write_files(site, {"dev.pth": sysconfig.get_path("purelib"), "pytest/py.typed": "", **packages})
    (folder / "pyvenv.cfg").write_text(f"home = {Path(sys.executable).resolve().parent}\n")
    (folder / "bin").mkdir()
    (folder / "bin/python").symlink_to(Path(sys.executable).resolve())
    return site


@pytest.mark.parametrize(
    ("environment", "settings"),
    [
        (".tox/py3", {"tox.ini": "[testenv]\nsetenv =\n  py3: N=5\n  py2: N=0\ncommands = pytest --cov a -k add []"}),
        (".tox/py3", {"tox.toml": "[env_run_base]\nset_env = {N = '5'}\ncommands = [['pytest', '-k', 'add']]"}),
        (".nox/tests-3", {"noxfile.py": "def tests(s):\n    s.run('pytest', '-k', 'add', *s.posargs, env={'N': '5'})"}),
    ],
    ids=["tox.ini", "tox.toml, under a path with a colon", "nox"],
)
def test_an_environment_of_tox_or_nox_runs_the_tree_and_not_its_own_copy(project, tmp_path, environment, settings):
    test = "import os, calc, helper\ndef test_add():\n    assert calc.add(2, 3) == int(os.environ['N'])\n"
    files = {".gitignore": ".?ox/\n", "src/calc.py": CALC, "tests/test_a.py": test + "def test_slow():\n    1 / 0\n"}
    repo = Repo(tmp_path / ("a:b" if "tox.toml" in settings else "calc"), files | settings)
    make_environment(repo.root / environment, {"calc.py": CALC, "helper.py": CALC})
    assessment = project(repo=repo).assess({"src/calc.py": BROKEN_CALC})
    assert assessment.broke == assessment.failing == ("tests/test_a.py::test_add",)


def test_a_test_that_starts_python_gets_the_projects_environment(project):
    test = "import subprocess\ndef test_add():\n    subprocess.run(['python', '-c', 'import helper'], check=True)\n"
    calc = project({".gitignore": ".venv/\n", "tests/test_calc.py": test})
    make_environment(calc.root / ".venv", {"helper.py": "import calc; assert calc.add(2, 3) == 5"})
    assert calc.assess({"calc.py": BROKEN_CALC}).broke == ("tests/test_calc.py::test_add",)


@pytest.mark.parametrize("place", ["hatch/env/virtual/calc/Ab1/hatch-test.py3", "virtualenvs/calc-Ab1"])
def test_an_environment_of_hatch_or_pipenv_is_found(project, tmp_path, monkeypatch, place):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    calc = project({"tests/conftest.py": "import helper"})
    origin = {"calc-1.dist-info/direct_url.json": f'{{"url": "{calc.root.as_uri()}"}}'}
    make_environment(tmp_path / "share" / place, {"helper.py": "", **origin})
    (tmp_path / "share" / place / ".project").write_text(str(calc.root))
    assert calc.assess({"calc.py": BROKEN_CALC}).broke == ("tests/test_calc.py::test_add",)


def test_an_installed_copy_of_a_namespace_package_gives_no_pass(project):
    files = {"src/shop/calc/__init__.py": CALC, "tests/test_calc.py": "import shop.calc\ndef test_add(): pass"}
    calc = project({".gitignore": ".venv/\n", **files})
    make_environment(calc.root / ".venv", {"shop/calc/__init__.py": CALC})
    assert calc.verdict({"src/shop/calc/__init__.py": "1 / 0"}) == ("none", "environment")


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"Makefile": "test:\n\tpytest --doctest-modules calc tests\n"}, "--doctest-modules calc tests "),
        (
            {"tox.ini": "[testenv]\ncommands = pytest --doctest-modules {env_site_packages_dir}/calc tests"},
            "--doctest-modules FOLDER/calc tests ",
        ),
        ({"tox.ini": "[testenv]\ncommands = pytest -m 'not slow' tests"}, ""),
        ({"Makefile": "test:\n\tpytest --doctest-modules calc\n\tpython -m unittest\n"}, ""),
        ({"Makefile": "test:\n\tpytest tests/test_a.py\n"}, ""),
    ],
)
def test_any_environment_takes_a_pytest_command_that_leaves_no_test_out(tmp_path, files, arguments):
    [command] = commands(tmp_path, {"calc/__init__.py": "", "tests/test_a.py": "def test_a(): pass", **files})
    assert command.replace(str(tmp_path), "FOLDER").startswith(f"python -m pytest {arguments}-p shunt_pytest")


def test_pytest_finds_a_projects_only_file_of_tests(project):
    test = "import calc\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
    calc = project({"tests/test_calc.py": None, "tests.py": test})
    assert calc.assess({"calc.py": BROKEN_CALC}).broke == ("tests.py::test_add",)


@pytest.mark.runners
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_too_little_coverage_is_no_broken_test(project, tmp_path):
    script = 'echo 1..1; echo ok 1 - adds; [ ! -s new.js ] || ! echo "ERROR: Coverage for lines (90%) does not meet"'
    repo = Repo(tmp_path / "calc", {"package.json": '{"scripts": {"test": "sh test.sh"}}', "test.sh": script})
    assert project(repo=repo).verdict({"new.js": "let a;"}) == ("pass", "no_regression")


def test_a_project_script_sets_things_up_and_its_tests_are_read_one_by_one(project, tmp_path):
    script = "import os, unittest  # as django does\nos.environ['N'] = '5'\nunittest.main('tests', failfast=True)\n"
    tests = "import os, unittest, calc\nclass T(unittest.TestCase):\n    def test_a(self):\n        1 / 0\n"
    tests += "    def test_add(self):\n        self.assertEqual(calc.add(2, 3), int(os.environ['N']))\n"
    repo = Repo(tmp_path / "site", {"runtests.py": script, "tests.py": tests, "calc.py": CALC})
    assert project(repo=repo).assess({"calc.py": BROKEN_CALC}).broke == ("tests.T.test_add",)


def test_pytest_beneath_make_is_read_test_by_test_with_the_targets_variables(project):
    calc = project({"Makefile": "test:\n\t@PYTHONPATH=src pytest\n", "calc.py": None, "src/calc.py": CALC})
    assert calc.assess({"src/calc.py": BROKEN_CALC}).broke == ("tests/test_calc.py::test_add",)


@pytest.mark.runners
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_target_that_make_finds_up_to_date_ran_no_test(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MAKELEVEL", "1")
    files = {"Makefile": "test:\n\tfalse\ndocs:\n\tpip install sphinx\n", "test/a.sh": ""}
    assert project(repo=Repo(tmp_path / "c", files)).verdict({"a.sh": ""}) == ("none", "environment")


def test_a_command_that_dies_between_its_tests_broke_the_rest(project):
    calc = project({"run.sh": "echo ok 1 a\nsh calc.sh\necho ok 2 b\n", "calc.sh": ""}, command="sh -e run.sh")
    assert calc.assess({"calc.sh": "exit 1"}).broke == ("b",)


@pytest.mark.runners
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_a_plain_test_script_is_not_overlooked_beside_another_suite(project):
    package = '{"scripts": {"test": "node test/a.js && node test/b.js"}}'
    test = "require('assert').equal(require('../index.js'), 5)"
    calc = project({"web/package.json": package, "web/index.js": "module.exports = 5", "web/test/a.js": test})
    calc.write({"web/test/b.js": ""})
    calc.begin()
    assert calc.assess({"web/index.js": "module.exports = 6"}).broke == ("web/npm test",)


def test_a_test_whose_name_holds_its_result_broke(project):
    script = 'n=$(sh calc.sh); [ $n = 5 ] || printf "not "; echo "ok 1 the sum is $n"'
    calc = project({"run.sh": script, "calc.sh": "echo 5"}, command="sh run.sh", rerun_confirmations=1)
    assert calc.assess({"calc.sh": "echo 6"}).broke == ("the sum is 6",)


@pytest.mark.parametrize(
    ("folder", "is_found"),
    [
        ("a/b/c/d/e/", True),
        ("packages/templates/", True),
        ("templates/app/", False),
        ("example_project/", False),
        ("_benchmark/go/", False),
        ("_examples/chat/", False),
    ],
)
def test_a_changed_package_is_a_suite_however_deep_it_lies(tmp_path, folder, is_found):
    files = {f"{folder}package.json": '{"scripts": {"test": "jest"}}'}
    write_files(tmp_path, files)
    suites = find_suites(tmp_path, list(files), "", CaptureSettings(), [f"{folder}index.js"])
    assert [suite.folder for suite in suites] == [folder] * is_found


@pytest.mark.parametrize(
    ("folder", "marker", "is_found"),
    [
        ("testing/scripts/", "pytest.ini", False),
        ("doc/en/", "requirements.txt", False),
        ("testing/plugin/", "pyproject.toml", True),
        ("services/api/", "pytest.ini", True),
    ],
)
def test_settings_among_a_packages_tests_or_docs_make_no_suite(tmp_path, folder, marker, is_found):
    test = "def test_it(): pass\n"
    files = {"pyproject.toml": "", "testing/test_a.py": test, folder + marker: "", f"{folder}test_b.py": test}
    write_files(tmp_path, files)
    suites = find_suites(tmp_path, list(files), "", CaptureSettings())
    assert [suite.folder for suite in suites] == ["", *[folder] * is_found]


def test_a_pass_names_changed_code_in_a_language_with_no_suite(project):
    assessment = project(UNITTEST).assess({"web/app.ts": "let a;\n"})
    assert assessment.detail.endswith("No tests ran for the language of web/app.ts.")
