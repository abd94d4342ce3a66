import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from shunt.cli.app import app
from tests.support.repos import BROKEN_CALC, CALC, PATH, calc_repo
from tests.support.unittest_repos import TEST_ADD, unittest_repo

ADD = "tests/test_calc.py::test_add"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    config = Path(os.environ["SHUNT_CONFIG_DIR"])
    config.mkdir(parents=True)
    (config / "router.yaml").write_text("router: {capture: {rerun_confirmations: 0}}")
    monkeypatch.setenv("PATH", PATH)
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    return tmp_path / "repo"


@pytest.fixture
def repo(folder):
    return unittest_repo(folder)


def verify(*args):
    return CliRunner().invoke(app, ["verify", *args])


def test_a_break_exits_1_and_says_what_broke_and_why(folder):
    repo = calc_repo(folder)
    repo.write({"calc.py": BROKEN_CALC})
    result = verify()
    assert result.exit_code == 1
    assert "pytest: running the new code" in result.stderr
    assert result.stdout.startswith(f"Broke:\n  {ADD}\n")
    assert "assert 6 == 5" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("failed (broke a test)")


def test_a_committed_fix_is_proved_against_its_base(repo, monkeypatch):
    for code in (BROKEN_CALC, CALC):
        repo.write({"calc.py": code})
        repo.commit()
    monkeypatch.chdir(repo.root.parent)
    result = verify("--work-dir", "repo", "--base", "HEAD~1", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert [report[key] for key in ("verdict", "reason", "broke", "fixed")] == ["pass", "proved", [], [TEST_ADD]]


def test_a_clean_red_tree_has_no_verdict_unless_tests_are_required(repo):
    repo.write({"calc.py": BROKEN_CALC})
    repo.commit()
    assert verify().exit_code == 3
    assert verify("--until-green").exit_code == 1
    assert "failed (tests still fail)" in verify("--task", "fix the failing tests").stdout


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


def test_a_suite_that_needs_a_service_is_told_the_line_that_allows_it(folder):
    repo = calc_repo(folder)
    with socket.create_server(("127.0.0.1", 0)) as service:
        test = f"def test_orders():\n    __import__('socket').create_connection({service.getsockname()})\n"
        repo.write({"tests/test_orders.py": test})
        repo.commit()
        refused = json.loads(verify("--until-green", "--json").stdout)
        assert (refused["verdict"], refused["reason"]) == ("none", "environment")
        line = refused["detail"].partition("under router.repositories in router.yaml: ")[2]
        Path(os.environ["SHUNT_CONFIG_DIR"], "router.yaml").write_text(f"router:\n  repositories:\n    {line}\n")
        assert verify("--until-green").exit_code == 0


@pytest.mark.skipif(sys.platform != "linux", reason="It mounts a small disk.")
@pytest.mark.parametrize("size", ["16k", "64k", "200k"])
def test_a_full_disk_exits_2(repo, tmp_path, size):
    repo.write({"calc.py": BROKEN_CALC})
    (tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size={size} tmpfs ../disk && SHUNT_DATA_DIR=../disk "$0" -m shunt verify'
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script, sys.executable], capture_output=True, text=True)
    assert done.returncode == 2, done.stdout
    assert "the disk is full" in done.stderr and "Traceback" not in done.stderr


def test_a_green_suite_is_worded_as_no_more_than_that(repo):
    repo.write({"calc.py": CALC + "# tidied\n"})
    result = verify()
    assert result.exit_code == 0
    assert result.stdout.startswith("nothing broke")


def test_a_slow_suite_stops_at_a_confirmed_break_unless_all_is_asked_for(folder, monkeypatch):
    repo = calc_repo(folder)
    monkeypatch.setattr("shunt.verify.verifier._SLOW_SUITE_SECONDS", 0)
    test = "import shop\ndef test_total():\n    assert shop.add(2, 3) == 5\n"
    repo.write({"shop.py": "from calc import add\n", "tests/test_shop.py": test})
    repo.commit()
    assert verify("--until-green").exit_code == 0
    repo.write({"calc.py": BROKEN_CALC})
    first = json.loads(verify("--json").stdout)
    assert (first["verdict"], first["broke"]) == ("fail", [ADD])
    assert "--all" in first["detail"]
    assert len(json.loads(verify("--json", "--all").stdout)["broke"]) == 2
