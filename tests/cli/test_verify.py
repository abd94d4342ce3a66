import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from shunt.cli.app import app
from tests.support.repos import BROKEN_CALC, CALC, PATH, calc_repo

ADD = "tests/test_calc.py::test_add"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    config = Path(os.environ["SHUNT_CONFIG_DIR"])
    config.mkdir(parents=True)
    (config / "router.yaml").write_text("router: {capture: {rerun_confirmations: 0}}")
    monkeypatch.setenv("PATH", PATH)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    repo = calc_repo(tmp_path / "repo")
    monkeypatch.chdir(repo.root)
    return repo


def verify(*args):
    return CliRunner().invoke(app, ["verify", *args])


def test_a_break_exits_1_and_says_what_broke_and_why(repo):
    repo.write({"calc.py": BROKEN_CALC})
    result = verify()
    assert result.exit_code == 1
    assert "pytest: running the new code" in result.stderr
    assert result.stdout.startswith(f"Broke:\n  {ADD}\n")
    assert "assert 6 == 5" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("fail (broke)")


def test_a_committed_fix_is_proved_against_its_base(repo, monkeypatch):
    for code in (BROKEN_CALC, CALC):
        repo.write({"calc.py": code})
        repo.commit()
    monkeypatch.chdir(repo.root.parent)
    result = verify("--work-dir", "repo", "--base", "HEAD~1", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert [report[key] for key in ("verdict", "reason", "broke", "fixed")] == ["pass", "proved", [], [ADD]]


def test_a_clean_red_tree_has_no_verdict_unless_tests_are_required(repo):
    repo.write({"calc.py": BROKEN_CALC})
    repo.commit()
    assert verify().exit_code == 3
    assert verify("--until-green").exit_code == 1
    assert "still_failing" in verify("--task", "fix the failing tests").stdout


def test_outside_a_repository_there_is_no_verdict(repo, monkeypatch):
    monkeypatch.chdir(repo.root.parent)
    result = verify("--json")
    assert (result.exit_code, json.loads(result.stdout)["reason"]) == (3, "not_armed")


@pytest.mark.parametrize(
    ("args", "cause"), [(["--base", "nope"], "not a commit"), (["--work-dir", "x"], "not a folder")]
)
def test_a_bad_argument_exits_2(repo, args, cause):
    result = verify(*args)
    assert result.exit_code == 2
    assert cause in result.stderr
