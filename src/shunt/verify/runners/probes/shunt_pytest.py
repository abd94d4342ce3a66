"""A pytest plugin that runs every wanted test, whatever the options say, and writes each result as it comes.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import gc
import json
import os
import re
import struct
import sys
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
REQUEST = json.loads((HERE / "request.json").read_text(encoding="utf-8"))
FOLDER = Path(REQUEST["folder"])
ONLY = set(REQUEST["only"])
STOP_AT = set(REQUEST["stop_at"])
ONLY_FILES = {test.partition("::")[0] for test in ONLY}
REACH: Any = import_module("shunt_reach").WATCHER if find_spec("shunt_reach") else None
ON_THE_WAY = ONLY_FILES | {folder.as_posix() for file in ONLY_FILES for folder in Path(file).parents}
GUARD: Any = sys.modules.get("sitecustomize")
REWRITTEN = f"{sys.implementation.cache_tag}-pytest-{pytest.__version__}"
CAN_KEEP = hasattr(GUARD, "entry_for") and hasattr(pytest, "MonkeyPatch") and not sys.flags.optimize
IN_CHARGE = {"maxfail": 0, "usepdb": False, "trace": False, "lf": False, "stepwise": False, "looponfail": False}


@lru_cache(maxsize=None)  # noqa: UP033 (Python 3.8)
def relative(path: Any) -> str:
    return Path(os.path.relpath(str(path), FOLDER)).as_posix()


def name_of(root: Any, node_id: str) -> str:
    """Relative to the suite's folder, and the same in every copy of the tree."""
    file, separator, name = node_id.partition("::")
    return relative(f"{root}/{file}") + separator + name.replace(REQUEST["root"], "")


@lru_cache(maxsize=None)  # noqa: UP033
def ignores(path: Any) -> bool | None:
    name = relative(path)
    unwanted = ONLY_FILES and name not in ON_THE_WAY and not name.endswith(("__init__.py", ".."))
    left_out = any(re.fullmatch(REQUEST["end_to_end"], part) for part in name.split("/"))
    nested = any(f"{name}/".startswith(f"{folder}/") for folder in REQUEST["nested"])
    return True if unwanted or left_out or nested else None


class Recorder:
    def __init__(self, root: Any) -> None:
        self.root = root
        self.file = os.open(HERE / "results.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def write(self, event: str, node_id: str = "", output: str = "", seconds: float = 0) -> None:
        record = {"event": event, "test": name_of(self.root, node_id), "output": output[-4000:], "seconds": seconds}
        os.write(self.file, json.dumps(record).encode() + b"\n")

    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.write("unloadable", report.nodeid, str(report.longrepr))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.write("started", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed:
            self.write("failed", report.nodeid, str(report.longrepr), report.duration)
            if name_of(self.root, report.nodeid) in STOP_AT and not hasattr(report, "node"):  # Not xdist's workers.
                self.session.shouldfail = "a test broke"
                (HERE / "stopped").touch()
        elif report.skipped and not is_subtest:
            self.write("skipped", report.nodeid)
        elif report.passed and report.when == "call" and not is_subtest:
            self.write("passed", report.nodeid, seconds=report.duration)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus in (0, 1, 5):  # Passed, failed, found no test. The others mean that the run broke off.
            self.write("finished")
        gc.freeze()  # pytest and Python both collect garbage on their way out, which can take longer than a few tests.


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    # Keeps the user's --last-failed list. `-o cache_dir` is an error where the cache plugin is switched off.
    early_config._inicache["cache_dir"] = str(HERE / "cache")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    vars(config.option).update(IN_CHARGE, continue_on_collection_errors=True)
    # pytest-benchmark would repeat each call for a second, which matters only where times are compared.
    if hasattr(config.option, "benchmark_max_time") and not getattr(config.option, "benchmark_compare_fail", None):
        config.option.benchmark_max_time = "0.000001"


def pytest_configure(config: Any) -> None:
    if __name__ in sys.argv:  # A test may parse the command line, and would not know Shunt's options.
        del sys.argv[sys.argv.index(__name__) - 1 :]
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config.rootdir))


if int(pytest.__version__.split(".")[0]) >= 7:

    def pytest_ignore_collect(collection_path: Path) -> bool | None:
        return ignores(collection_path)
else:

    def pytest_ignore_collect(path: Any) -> bool | None:  # type: ignore[misc]
        return ignores(path)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Any:
    """Rewriting assertions can take longer than the tests, so what pytest leaves in `__pycache__` is kept."""
    is_module = CAN_KEEP and isinstance(collector, pytest.Module)
    if not is_module or collector.config.getini("enable_assertion_pass_hook"):
        yield
        return
    path = Path(getattr(collector, "path", None) or collector.fspath)
    pyc = path.parent / "__pycache__" / f"{path.stem}.{REWRITTEN}.pyc"
    source = code = b""
    with suppress(OSError):
        source = path.read_bytes()
        if code := dated(GUARD.kept(GUARD.entry_for(str(path), source, REWRITTEN), source), path):
            pyc.parent.mkdir(exist_ok=True)
            pyc.write_bytes(code)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", False)
        patch.setattr(SourceFileLoader, "set_data", lambda *_, **__: None)  # Only pytest is to write.
        yield
    with suppress(OSError):
        if code != (written := pyc.read_bytes()) == dated(written, path) and path.read_bytes() == source:
            GUARD.keep(GUARD.entry_for(str(path), source, REWRITTEN), source, written)


def dated(pyc: bytes, source: Path) -> bytes:
    """With the time and size of this source in its header, unless that holds a hash (PEP 552)."""
    if pyc[4:8] != bytes(4):
        return pyc
    status = source.stat()
    return pyc[:8] + struct.pack("<II", int(status.st_mtime) & 0xFFFFFFFF, status.st_size) + pyc[16:]


if REACH:

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(item: Any) -> Any:
        REACH.start(lambda: name_of(item.config.rootdir, item.nodeid))
        yield
        REACH.stop()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    def wanted(item: Any) -> bool:
        name = name_of(config.rootdir, item.nodeid)
        file = name.partition("::")[0]
        marked = any(re.fullmatch(REQUEST["end_to_end"], mark.name) for mark in item.iter_markers())
        return not marked and not ignores(f"{FOLDER}/{file}") and (not ONLY or name in ONLY or file in ONLY)

    items[:] = filter(wanted, items)
