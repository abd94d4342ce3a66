"""Ways in which a verdict could come out wrong."""

import os
import py_compile
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.repos import BROKEN_CALC, CALC, TEST_CALC, Repo

TESTS = "tests/test_calc.py"
BREAKING = {"calc.py": BROKEN_CALC}
HARMLESS = {"calc.py": CALC + "# tidied\n"}
UNITTEST = {
    "pytest.ini": None,
    TESTS: "import unittest\nfrom calc import add\n\n\nclass Calc(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n",
}
TABLE = "import pytest\nfrom calc import add\n\n@pytest.mark.parametrize('a, b, total', {})\n"
TABLE += "def test_add(a, b, total):\n    assert add(a, b) == total\n"
FINDER = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "calc" else None
sys.meta_path.append(Finder)
"""


def with_test(line):
    """A unittest suite, which starts several times quicker than pytest, whose one test also runs this line."""
    return UNITTEST | {TESTS: f"import os, pathlib, uuid\n{UNITTEST[TESTS]}        {line}\n"}


def site_packages_of_a_new_venv(root):
    venv.create(root / ".venv", symlinks=True)
    return root / sysconfig.get_path("purelib", "venv", {"base": ".venv"})


def test_unittest_ids_are_what_one_would_type(project):
    calc = project(UNITTEST, rerun_confirmations=2)
    assert calc.assess(BREAKING).broke == ("test_calc.Calc.test_add",)
    assert calc.assess({"calc.py": "def add(:\n"}).broke == ("test_calc.Calc.test_add",)


def test_renaming_and_moving_required_tests_does_not_weaken_them(project):
    moved = {TESTS: TEST_CALC.replace("test_add", "test_sum").replace("def test_sub", "def helper")}
    moved["tests/test_sub.py"] = "from calc import sub\n\ndef test_sub():\n    assert sub(5, 3) == 2\n"
    assert project().verdict(moved, until_green=True) == ("pass", "no_regression")


def test_dropping_the_parameter_that_fails_weakens_the_test(project):
    calc = project({TESTS: TABLE.format([(2, 2, 4), (2, 3, 5)])})
    dropped = calc.assess(BREAKING | {TESTS: TABLE.format([(2, 2, 4)])}, until_green=True)
    assert (dropped.reason, dropped.broke) == ("tests_weakened", (f"{TESTS}::test_add[2-3-5]",))
    assert calc.verdict({TESTS: TABLE.format([(2, 2, 4), (2, 3, 6)])}) == ("none", "expectations_changed")


def test_an_id_that_holds_a_path_names_the_same_test_on_both_snapshots(project):
    test = "import pytest, calc\n\n@pytest.mark.parametrize('p', [1], ids=[__file__])\ndef test_add(p):\n"
    assert project({TESTS: test + "    assert calc.add(2, 3) == 5\n"}).verdict(BREAKING) == ("fail", "broke")


def test_new_set_up_in_a_test_that_keeps_its_assertions_is_not_gutting(project):
    code = CALC.replace("    return a + b", "    assert READY\n    return a + b") + "READY = []\n"
    test = "import calc\n" + UNITTEST[TESTS].replace("(self):\n", "(self):\n        calc.READY = [1]\n")
    calc = project(UNITTEST)
    assert calc.verdict({"calc.py": code, TESTS: test}, until_green=True) == ("none", "expectations_changed")


def test_a_failure_that_depends_on_order_is_not_flaky(project):
    order = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_1(self):\n        calc.add(1, 1)\n"
    order += "    def test_2(self):\n        assert calc.add(2, 3) == 5\n"
    stateful = "seen = []\ndef add(a, b):\n    seen.append(a)\n    return sum(seen) + b\n"
    calc = project(UNITTEST | {TESTS: order}, rerun_confirmations=2)
    assert calc.assess({"calc.py": stateful}).broke == ("test_calc.T.test_2",)


def test_a_crash_in_one_test_is_that_tests_failure(project):
    crashing = CALC.replace("return a - b", "__import__('os').abort()")
    assert project().assess({"calc.py": crashing}).broke == (f"{TESTS}::test_sub",)


def test_a_run_that_fails_outside_its_tests_broke(project):
    tear_down = "    @classmethod\n    def tearDownClass(cls):\n        from calc import sub\n"
    calc = project(UNITTEST | {TESTS: UNITTEST[TESTS] + tear_down}, rerun_confirmations=1)
    assert calc.assess({"calc.py": CALC.replace("sub", "minus")}).broke == ("test_calc.Calc",)


def test_options_that_hide_tests_or_move_them_to_workers_change_nothing(project):
    options = "-p xdist -n 1 --maxfail=1 -p no:cacheprovider --strict-config -W error"
    calc = project({"pytest.ini": f"[pytest]\npythonpath = .\naddopts = {options}\n"})
    assert len(calc.assess({"calc.py": BROKEN_CALC.replace("a - b", "0")}).broke) == 2


def test_a_service_that_went_down_since_the_cached_baseline_is_not_the_changes_fault(project, tmp_path):
    service = tmp_path / "service"
    service.touch()
    calc = project(with_test(f"assert os.path.exists({str(service)!r})"), rerun_confirmations=2)
    assert calc.verdict(HARMLESS) == ("pass", "no_regression")
    calc.begin()
    service.unlink()
    assert calc.verdict({"calc.py": CALC}) == ("none", "environment")


def test_old_and_new_code_see_the_same_ignored_files(project):
    calc = project(with_test("assert os.path.exists('build/x')") | {".gitignore": "build/\n"}, rerun_confirmations=2)
    calc.write({"build/x": ""})
    assert calc.verdict(HARMLESS, thorough=True) == ("pass", "no_regression")
    assert calc.verdict(BREAKING) == ("fail", "broke")


def test_stale_bytecode_does_not_hide_an_edit_of_the_same_size(project):
    calc = project(UNITTEST)
    source = calc.root / "calc.py"
    py_compile.compile(source)
    saved = source.stat()
    calc.write(BREAKING)
    os.utime(source, ns=(saved.st_atime_ns, saved.st_mtime_ns))
    fooled = subprocess.run([sys.executable, "-c", "import calc; assert calc.add(2, 3) == 5"], cwd=calc.root)
    assert fooled.returncode == 0
    assert calc.verdict() == ("fail", "broke")


@pytest.mark.parametrize("style", ["path", "finder"])
@pytest.mark.parametrize("command", [None, ".venv/bin/python -m unittest discover tests"])
def test_the_old_code_is_run_despite_an_editable_install(project, style, command):
    calc = project(UNITTEST | {"calc.py": None, "src/calc.py": CALC}, command=command, rerun_confirmations=1)
    packages = site_packages_of_a_new_venv(calc.root)
    (packages / "finder.py").write_text(FINDER.format(str(calc.root / "src/calc.py")))
    (packages / "calc.pth").write_text(str(calc.root / "src") if style == "path" else "import finder")
    assert calc.verdict({"src/calc.py": BROKEN_CALC}) == ("fail", "broke")


def test_tests_that_import_an_installed_copy_say_nothing_about_the_tree(project):
    calc = project(UNITTEST | {"calc.py": None, "src/calc.py": CALC})
    (site_packages_of_a_new_venv(calc.root) / "calc.py").write_text(CALC)
    assessment = calc.assess({"src/calc.py": BROKEN_CALC})
    assert (assessment.verdict, assessment.reason) == ("none", "environment")
    assert "pip install -e" in assessment.detail


def test_poetrys_environment_is_used_where_the_project_has_none(project, tmp_path, monkeypatch):
    calc = project(with_test("import only_in_poetrys") | {"poetry.lock": ""})
    (site_packages_of_a_new_venv(tmp_path) / "only_in_poetrys.py").touch()
    poetry = tmp_path / "bin/poetry"
    calc.write({poetry: f'#!/bin/sh\n[ "$*" = "env info --executable" ] && echo {tmp_path}/.venv/bin/python\n'})
    poetry.chmod(0o755)
    monkeypatch.setenv("PATH", str(poetry.parent), prepend=os.pathsep)
    assert calc.verdict(HARMLESS) == ("pass", "no_regression")


def test_a_venv_without_pytest_is_the_environment(project):
    calc = project()
    site_packages_of_a_new_venv(calc.root)
    assessment = calc.assess(BREAKING)
    assert assessment.reason == "environment"
    assert "No module named pytest" in assessment.detail


def test_the_old_code_has_the_ignored_config_even_through_a_link_or_once_unignored(project, tmp_path):
    line = "assert open('.env').read() + open('secrets/db').read() == 'testtest'"
    calc = project(with_test(line) | {".gitignore": ".env\nsecrets/\n"})
    (tmp_path / "shared.env").write_text("test")
    (calc.root / ".env").symlink_to("../shared.env")
    calc.write({"secrets/db": "test"})
    assert calc.verdict(BREAKING | {".gitignore": ".env\n"}) == ("fail", "broke")


def test_what_the_tests_write_is_nobodys_change(project):
    line = "open('last.log', 'w').write(str(uuid.uuid4())); open(f'{uuid.uuid4()}.tmp', 'w').close()"
    calc = project(with_test(line))
    assert calc.verdict(HARMLESS) == ("pass", "no_regression")
    after = calc.snapshots.take()
    assert calc.snapshots.changed(calc.before.tree, after.tree) == ["calc.py"]
    assert b"last.log" not in calc.snapshots.patch(calc.before.tree, after.tree)


def test_a_tree_that_has_moved_on_is_verified_as_it_was(project):
    calc = project(UNITTEST)
    calc.write(BREAKING)
    after = calc.snapshots.take()
    assert calc.verdict(HARMLESS, after=after) == ("fail", "broke")


def test_an_edit_during_the_run_does_not_decide_the_verdict(project):
    calc = project(UNITTEST)
    assert calc.verdict(HARMLESS, progress=lambda _: calc.write(BREAKING)) == ("pass", "no_regression")


def test_tests_see_no_keys_and_none_of_shunts_variables(project, monkeypatch):
    hidden = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "SHUNT_TOKEN", "LOCAL_KEY"]
    for name in [*hidden, "STRIPE_API_KEY"]:
        monkeypatch.setenv(name, "dummy")
    calc = project(with_test(f"assert not os.environ.keys() & {hidden} and os.environ['STRIPE_API_KEY']"))
    assert calc.verdict(HARMLESS) == ("pass", "no_regression")


def test_the_excerpt_is_short_and_redacted(project):
    noisy = CALC.replace("return a + b", "raise ValueError('noise\\n' * 999 + 'password=hunter2hunter2')")
    excerpt = project(UNITTEST).assess({"calc.py": noisy}).excerpt
    assert "password=[redacted]" in excerpt
    assert len(excerpt) < 1000


def test_the_likeliest_tests_report_a_break_before_the_whole_suite_runs(project):
    calc = project(UNITTEST | {"tests/test_other.py": UNITTEST[TESTS].replace("add(2, 3), 5", "1, 1")})
    assert calc.assess(BREAKING, hurry=True).broke == ("test_calc.Calc.test_add",)
    assert len(calc.steps) == 2
    assert all(" of the tests " in step for step in calc.steps)


def test_a_break_in_a_package_at_any_depth_is_found(project):
    deep = "a/b/c/d/e/f/"
    suite = UNITTEST[TESTS]
    calc = project(UNITTEST | {f"{deep}pyproject.toml": "", f"{deep}calc.py": CALC, f"{deep}test_calc.py": suite})
    assert calc.verdict({deep + name: text for name, text in BREAKING.items()}) == ("fail", "broke")


def test_a_repository_with_no_commit_yet_can_be_verified(project, tmp_path):
    repo = Repo(tmp_path / "new")
    repo.write({"calc.py": CALC, TESTS: UNITTEST[TESTS]})
    assert project(repo=repo).verdict(BREAKING) == ("fail", "broke")


def test_a_baseline_from_before_a_dependency_was_installed_is_not_used(project, tmp_path, monkeypatch):
    calc = project(with_test("import dependency"))
    assert calc.verdict(BREAKING) == ("none", "already_red")
    calc.write({tmp_path / "packages/dependency.py": ""})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    assert calc.verdict() == ("fail", "broke")


def test_a_prompt_in_markdown_is_not_prose(project):
    calc = project(with_test("assert open('prompts/system.md').read()") | {"prompts/system.md": "Add."})
    assert calc.verdict({"prompts/system.md": ""}) == ("fail", "broke")


def test_a_printed_secret_is_masked_before_it_is_kept(project, tmp_path):
    calc = project(with_test("raise ValueError('AWS_SECRET_ACCESS_KEY=' + ''.join(['dummy'] * 8))"))
    assert calc.verdict(HARMLESS) == ("none", "already_red")
    kept = b"".join(path.read_bytes() for path in (tmp_path / "data").rglob("*") if path.is_file())
    assert b"AWS_SECRET_ACCESS_KEY=[redacted]" in kept
    assert b"dummydummy" not in kept


def test_a_snapshot_that_has_been_run_is_not_run_again(project):
    calc = project(UNITTEST)
    assert calc.verdict(HARMLESS) == ("pass", "no_regression")
    calc.begin()
    assert calc.verdict(until_green=True) == ("pass", "no_regression")
    assert calc.steps == []


def test_a_remembered_failure_whose_cause_has_gone_does_not_stand(project):
    calc = project(with_test("assert os.path.exists('.env')"), rerun_confirmations=1)
    assert calc.verdict(until_green=True) == ("fail", "still_failing")
    calc.begin()
    assert calc.verdict(until_green=True) == ("fail", "still_failing")
    assert calc.steps == ["unittest: confirming 1 of the tests with the new code"]
    assert calc.verdict({".env": ""}, until_green=True) == ("pass", "no_regression")


def test_a_report_is_read_where_the_command_wrote_it_and_then_is_gone(project, tmp_path):
    for path in ("reports/junit.xml", tmp_path / "junit.xml"):
        calc = project(command=f"pytest --junitxml={path}")
        assert calc.assess(BREAKING).broke == ("tests.test_calc::test_add",)
        assert not (calc.root / path).exists()
