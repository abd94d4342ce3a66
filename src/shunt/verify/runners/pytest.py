"""pytest, read through a plugin. Ids are pytest's own."""

from collections.abc import Sequence
from pathlib import Path

from shunt.verify.runners.base import Invocation, Run
from shunt.verify.runners.python import PythonRunner, framework_in, interpreter


class Pytest(PythonRunner):
    name = "pytest"
    probe = "shunt_pytest"
    settings = (
        *("conftest.py", "*/conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
        *("pyproject.toml", "tox.ini", "setup.cfg"),
    )

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        return framework_in(folder, files) == self.name

    def invocation(self, run: Run) -> Invocation:
        argv = (interpreter(run, "pytest"), "-m", "pytest", "-p", self.probe, "--tb=short", "--color=no")
        return Invocation(argv, self.install_probe(run))

    def prefix_of(self, unloadable: str) -> str:
        if unloadable.strip("./") == "":
            return ""
        return f"{unloadable}::" if "." in unloadable.rpartition("/")[2] else f"{unloadable}/"
