"""What Shunt says and does where it cannot have namespaces, or any sandbox."""

import json
import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from shunt.config.settings import SandboxSettings
from shunt.verify.arming import arm
from shunt.verify.sandbox import protection, seatbelt
from shunt.verify.sandbox.plan import Plan
from tests.support.configs import configured, run_shunt
from tests.support.repos import BROKEN_CALC, CALC, PATH, Repo
from tests.support.users import WITHOUT_NAMESPACES
from tests.verify.conftest import UNITTEST

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It forbids Linux's namespaces.")
TEST = "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self):\n        assert calc.add(2, 3) == 5\n"


def shunt(wrapper, folder, *arguments):
    command = [*wrapper, sys.executable, "-m", "shunt", *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, env=os.environ | {"PATH": PATH}, capture_output=True).stdout)


@pytest.fixture
def no_sandbox(monkeypatch):
    """As on Windows."""
    monkeypatch.setattr(protection, "_best", lambda: protection.Protection("none", (), ("your files",), "None here."))


@on_linux
@pytest.mark.parametrize(("wrapper", "mechanism"), [([], "namespaces"), (WITHOUT_NAMESPACES, "landlock")])
def test_the_doctor_says_what_is_protected_and_by_what(tmp_path, wrapper, mechanism):
    said = [check["message"] for check in shunt(wrapper, tmp_path, "doctor")["checks"] if check["name"] == "sandbox"]
    assert said[0].startswith(f"{mechanism}. Protected from tests: your files;")
    assert any("copy at another path" in message for message in said) == bool(wrapper)


@on_linux
def test_without_namespaces_the_old_code_is_run_despite_an_editable_install(tmp_path):
    repo = Repo(tmp_path / "repo", {"src/calc.py": CALC, "test_calc.py": TEST})
    venv.create(repo.root / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": ".venv"})
    repo.write({f"{packages}/calc.pth": str(repo.root / "src"), "src/calc.py": BROKEN_CALC})
    assert shunt(WITHOUT_NAMESPACES, repo.root, "verify")["reason"] == "broke"


def test_with_no_sandbox_nothing_runs_until_the_user_agrees(project, tmp_path, no_sandbox):
    calc, config, questions = project(UNITTEST), configured(tmp_path), []
    assert config.data_dir == tmp_path / "data"

    def armed(answer):
        ask = None if answer is None else lambda question: questions.append(question) or answer
        return arm(config, agent=None, launch_dir=calc.root, ask=ask, work_dir=calc.root).armed

    assert not armed(None) and not armed(False)
    refused = calc.assess({"calc.py": BROKEN_CALC})
    assert (refused.reason, calc.steps) == ("not_armed", [])
    assert "your files" in refused.detail and "your files" in questions[0]
    assert "No test runs until" in run_shunt(tmp_path, "doctor").stdout
    assert armed(True) and armed(None)
    assert calc.verdict() == ("fail", "broke")


def test_switching_the_sandbox_off_needs_no_question(project, no_sandbox):
    calc = project(UNITTEST, sandbox=SandboxSettings(enabled=False))
    assert calc.verdict({"calc.py": BROKEN_CALC}) == ("fail", "broke")


def test_the_seatbelt_profile_quotes_paths_and_lets_the_deeper_one_decide():
    plan = Plan("seatbelt", "/data/run")
    plan.hidden, plan.writable, plan.worktree = ["/data"], ["/data/run/copy"], '/my "code")'
    lines = seatbelt.profile(plan, {5432}).splitlines()
    denied = lines.index('(deny file-read-data file-write* (subpath "/data"))')
    assert denied < lines.index('(allow file-read-data file-write* (subpath "/data/run/copy"))')
    assert r'(deny file-read-data file-write* (subpath "/my \"code\")"))' in lines
    assert '(deny network-outbound (remote ip "localhost:5432"))' in lines
