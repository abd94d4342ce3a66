"""For tests of Shunt and not of a test runner: unittest starts four times as quickly as pytest."""

from tests.support.repos import calc_repo

TEST_ADD = "tests.test_calc.Calc.test_add"
TEST_CALC = """import unittest

from calc import add, sub


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)

    def test_sub(self):
        self.assertEqual(sub(5, 3), 2)
"""


def unittest_repo(root):
    return calc_repo(root, {"pytest.ini": None, "tests/__init__.py": "", "tests/test_calc.py": TEST_CALC})


def one_test(*lines):
    """A module with one test, of these lines."""
    body = "".join(f"        {line}\n" for line in lines)
    return f"import unittest\n\n\nclass One(unittest.TestCase):\n    def test_it(self):\n{body}"
