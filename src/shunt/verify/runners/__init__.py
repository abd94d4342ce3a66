"""The test runners that Shunt detects and reads."""

from shunt.verify.runners import pytest, unittest
from shunt.verify.runners.base import Runner

RUNNERS: tuple[Runner, ...] = (
    pytest.Pytest(),
    unittest.Unittest(),
)
