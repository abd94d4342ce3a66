"""Sees to it that Python runs the code in the tree under test, and no copy from elsewhere."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from shunt.verify.assessment import NoVerdict
from shunt.verify.runners import bytecode, probes

_TOP_MODULE = re.compile(r"(?:src/|lib/|python/)?(\w+(?:/\w+)?)/__init__\.py|src/(\w+)\.py")
"""Also a package within another, since a namespace package has no `__init__.py` to go by."""
_NOT_SHIPPED = {"test", "tests", "testing", "docs", "scripts", "examples", "benchmarks", "__init__", "conftest"}


class ImportGuard:
    def __init__(self, live: Path, files: Sequence[str]) -> None:
        self._live = live
        self._modules = [file for file in files if file.endswith(".py")]

    def install(
        self, folder: Path, tree: Path, cache: Path, suite_folder: str, environ: Mapping[str, str]
    ) -> dict[str, str]:
        """Writes the guard into `folder`, and returns the variables that bring it in."""
        if not self._modules:
            return {}
        folder.mkdir()
        for probe in ("sitecustomize.py", "shunt_lines.py"):
            shutil.copy(Path(probes.__file__).with_name(probe), folder)
        packages = [part for package in self._packages(suite_folder).items() for part in package]
        bytecode.seed(compiled := cache / "bytecode", self._live, tree, self._modules)
        (folder / "trees").write_bytes(os.fsencode("\0".join([str(self._live), str(tree), str(compiled), *packages])))
        return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), environ.get("PYTHONPATH")]))}

    def inspect(self, folder: Path) -> None:
        if (folder / "stray").exists():
            raise NoVerdict(
                "environment",
                f"The tests import {(folder / 'stray').read_text(errors='replace')}, which is not in the tree being "
                "verified. Install the project editable (pip install -e .) in an environment of this worktree.",
            )

    def _packages(self, suite_folder: str) -> dict[str, str]:
        own = (file for file in self._modules if file.startswith(suite_folder))
        found = ((_TOP_MODULE.fullmatch(file.removeprefix(suite_folder)), file) for file in own)
        packages = {name[1] or name[2]: file for name, file in found if name}
        left_out = _NOT_SHIPPED | sys.stdlib_module_names
        return {name.replace("/", "."): file for name, file in packages.items() if name.split("/")[0] not in left_out}
