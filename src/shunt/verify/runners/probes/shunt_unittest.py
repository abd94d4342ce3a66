"""Runs unittest's discovery and writes each result as it comes."""

from __future__ import annotations

import atexit
import gc
import json
import os
import re
import sys
import time
import traceback
import unittest
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
REQUEST = json.loads((HERE / "request.json").read_text(encoding="utf-8"))
ONLY, STOP_AT = set(REQUEST["only"]), set(REQUEST["stop_at"])
REACH = import_module("shunt_reach").WATCHER if find_spec("shunt_reach") else None
NOT_TESTS = re.compile(r"\.|(?:_*fixtures?_*|\w*data|examples?|samples?|build|node_modules|site-packages)$")
RESULTS = os.open(HERE / "results.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
atexit.register(gc.freeze)  # Python collects garbage on its way out, which can take longer than a few tests.


def write(event: str, test: str = "", output: str = "", seconds: float = 0, file: str | None = None) -> None:
    record = {"event": event, "test": test, "output": output[-4000:], "seconds": seconds, "file": file}
    os.write(RESULTS, json.dumps(record).encode() + b"\n")


def file_of(test: Any) -> str | None:
    path = getattr(sys.modules.get(type(test).__module__), "__file__", None)
    return path and Path(os.path.relpath(path, REQUEST["folder"])).as_posix()


class Recorder(unittest.TestResult):
    started = 0.0

    def record(self, event: str, test: Any, error: Any = None) -> None:
        if REACH:
            REACH.stop()
        output = self._exc_info_to_string(error, test) if error else ""  # type: ignore[attr-defined]
        if isinstance(test, unittest.TestCase):
            write(event, test.id(), output, time.monotonic() - self.started, file_of(test))
            if event == "failed" and test.id() in STOP_AT:
                self.stop()
                (HERE / "stopped").touch()
        elif error:  # Described as "setUpClass (module.Class)".
            write("unloadable", test.id().rpartition("(")[2].rstrip(")"), output)

    def startTest(self, test: Any) -> None:
        self.started = time.monotonic()
        self.record("started", test)
        if REACH:
            REACH.start(test.id)

    def addSuccess(self, test: Any) -> None:
        self.record("passed", test)

    def addError(self, test: Any, err: Any) -> None:
        self.record("failed", test, err)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.record("failed", test, err)

    def addSkip(self, test: Any, reason: str) -> None:
        self.record("skipped", getattr(test, "test_case", test))

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self.record("skipped", test)

    addFailure = addError
    addUnexpectedSuccess = addSuccess


def is_left_out(module: str) -> bool:
    nested = any(f"{module}.".startswith(folder.replace("/", ".") + ".") for folder in REQUEST["nested"])
    return nested or any(re.fullmatch(REQUEST["end_to_end"], part) for part in module.split("."))


def wanted(suite: Any) -> Iterator[Any]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from wanted(test)
        elif type(test).__name__ == "_FailedTest":
            if not is_left_out(test._testMethodName):
                write("unloadable", test._testMethodName, str(test._exception))
        elif not is_left_out(type(test).__module__) and (not ONLY or test.id() in ONLY or file_of(test) in ONLY):
            yield test


def overlooked(starts: list[str]) -> Iterator[Path]:
    """Files of tests that discovery does not reach: `a_test.py`, or one below a folder that is no package."""
    for parent, folders, files in os.walk("."):
        here = Path(parent)
        folders[:] = sorted(
            name for name in folders if not (NOT_TESTS.match(name) or (here / name / "pyvenv.cfg").exists())
        )
        between = [folder for folder in (here, *here.parents) if str(folder) not in starts]
        is_reached = all((folder / "__init__.py").exists() for folder in between)
        is_for_tests = {"test", "tests"}.intersection(here.parts)
        for name in sorted(name for name in files if re.fullmatch(r"test\w*\.py|\w+_test\.py", name)):
            is_missed = not name.startswith("test") if is_reached else is_for_tests
            if is_missed and b"TestCase" in (here / name).read_bytes():
                yield here / name


def load(path: Path) -> Any:
    name = ".".join(path.with_suffix("").parts[path.parts[0] == "src" :])
    if is_left_out(name):
        return ()
    if not (path.parent / "__init__.py").exists():
        sys.path.append(str(path.parent.absolute()))  # For its neighbours, as if discovery had started there.
    try:
        return unittest.TestLoader().loadTestsFromModule(import_module(name))
    except unittest.SkipTest:
        return ()
    except Exception:
        write("unloadable", name, traceback.format_exc())
        return ()


def main() -> None:
    # Discovery from the top does not enter a folder that is not a package.
    loose = [name for name in ("tests", "test") if Path(name).is_dir() and not Path(name, "__init__.py").exists()]
    suites = [unittest.TestLoader().discover(start) for start in (".", *loose)]
    tests = list(wanted(suites))
    known = {test.id() for test in tests}  # A `load_tests` function may have brought them in.
    for path in overlooked([".", *loose]):
        tests += [test for test in wanted(load(path)) if test.id() not in known]
    unittest.TestSuite(tests).run(Recorder())
    write("finished")


if __name__ == "__main__":
    main()
