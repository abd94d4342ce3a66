import pytest

from shunt.config.settings import CaptureSettings
from shunt.verify.assessment import Demand
from shunt.verify.verifier import Verifier
from shunt.verify.workspace import find_workspace
from tests.support.repos import PATH, calc_repo

SUITE = """import unittest
from calc import add, sub

class Calc(unittest.TestCase):
    def test_add(self):
        assert add(2, 3) == 5

    def test_sub(self):
        assert sub(5, 3) == 2
"""
UNITTEST = {"pytest.ini": None, "tests/test_calc.py": SUITE}
"""Lay it over a project whose test is not about pytest: a run then takes half as long."""


class Project:
    """A repository with a verifier on it, and a snapshot of the start of the turn."""

    def __init__(self, repo, data_dir, work_dir="", **capture):
        self.repo, self.root, self.write = repo, repo.root, repo.write
        self.steps = []
        self.workspace = find_workspace(repo.root / work_dir)
        settings = CaptureSettings(**{"rerun_confirmations": 0, **capture})
        self.verifier = Verifier(self.workspace, settings, data_dir, hidden_env=["LOCAL_KEY"])
        self.snapshots = self.verifier.snapshots
        self.begin()

    def begin(self):
        self.before = self.snapshots.take()
        self.steps.clear()

    def assess(self, files=None, *, until_green=False, prompt="", reported=(), thorough=False, after=None, **options):
        self.write(files or {})
        demand = Demand(until_green, prompt, frozenset(reported), thorough)
        options.setdefault("progress", self.steps.append)
        return self.verifier.verify(self.before, after or self.snapshots.take(), demand, **options)

    def verdict(self, files=None, **options):
        assessment = self.assess(files, **options)
        return assessment.verdict, assessment.reason


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Failures are confirmed only where a test asks for it, since each rerun starts a Python."""
    monkeypatch.setenv("PATH", PATH)

    def make(files=None, *, repo=None, **settings):
        return Project(repo or calc_repo(tmp_path / "repo", files), tmp_path / "data", **settings)

    return make
