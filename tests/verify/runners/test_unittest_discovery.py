import pytest

from tests.support.repos import BROKEN_CALC, CALC, Repo

CASE = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert {}\n"


@pytest.mark.parametrize("module", ["calc_test", "tests.unit.test_calc"])
def test_a_file_that_discovery_overlooks_is_run_too(project, tmp_path, module):
    missed = {module.replace(".", "/") + ".py": CASE.format("calc.add(2, 3) == 5")}
    repo = Repo(tmp_path / "calc", {"calc.py": CALC, "tests/test_other.py": CASE.format("calc"), **missed})
    assert project(repo=repo, rerun_confirmations=1).assess({"calc.py": BROKEN_CALC}).broke == (f"{module}.T.test_add",)
