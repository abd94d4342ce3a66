"""Notes which of the project's functions each test calls, for as much as the run so far has paid for.

From Python 3.12, only a function's first call in a test costs anything. Before that every call does, which slows code
down several times, so only the start of a long test is watched.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

EVENTS_PER_SECOND = 300_000
"""About a tenth of the run's time."""
FEWEST_EVENTS = 2_000
EVENTS_PER_FIRST_CALL = 15
MONITORING: Any = getattr(sys, "monitoring", None)
TOOL = 5
"""Set aside for optimizers, which are rare. Test libraries take the unassigned ones."""
HERE = Path(__file__).parent
KEY = object.__hash__
"""A code object's own hash is slow."""


def monitor(seen: dict[int, Any]) -> Callable[[], int]:
    """Fills `seen` until what it returns is called. That gives the cost, in events."""

    def first_call(code: Any, offset: int) -> Any:
        seen[KEY(code)] = code
        return MONITORING.DISABLE

    def finish() -> int:
        MONITORING.set_events(TOOL, 0)
        MONITORING.free_tool_id(TOOL)
        return EVENTS_PER_FIRST_CALL * len(seen)

    MONITORING.use_tool_id(TOOL, "shunt")
    MONITORING.register_callback(TOOL, MONITORING.events.PY_START, first_call)
    MONITORING.restart_events()
    MONITORING.set_events(TOOL, MONITORING.events.PY_START)
    return finish


def profile(seen: dict[int, Any], allowed: int) -> Callable[[], int]:
    """Like `monitor`, but it gives up after the allowed number of events."""
    left, set_profile = allowed, sys.setprofile

    def watch(frame: Any, event: str, argument: Any) -> None:
        nonlocal left
        if event == "call":
            seen[KEY(frame.f_code)] = frame.f_code
        left -= 1
        if not left:
            set_profile(None)

    def finish() -> int:
        if sys.getprofile() is watch:
            set_profile(None)
        return allowed - left

    set_profile(watch)
    return finish


class Watcher:
    def __init__(self, request: dict[str, Any]) -> None:
        self.root, self.known = request["root"] + os.sep, set(request["known"])
        self.since = perf_counter() + request["after_seconds"]
        self.spent = 0
        self.finish: Callable[[], int] | None = None
        self.seen: dict[int, Any] = {}
        self.tests: list[str] = []
        self.callers: dict[tuple[str, str], list[int]] = {}
        atexit.register(self.save)

    def start(self, name: Callable[[], str]) -> None:
        self.stop()
        earned = int((perf_counter() - self.since) * EVENTS_PER_SECOND)
        if earned < 0 or (test := name()) in self.known:
            return
        if MONITORING and earned >= self.spent and not MONITORING.get_tool(TOOL):
            self.finish = monitor(self.seen)
        elif not (MONITORING or sys.getprofile()):
            self.finish = profile(self.seen, max(FEWEST_EVENTS, (earned - self.spent) // 4))
        if self.finish:
            self.tests.append(test)

    def stop(self) -> None:
        if not self.finish:
            return
        self.spent += self.finish()
        own = (code for code in list(self.seen.values()) if code.co_filename.startswith(self.root))
        number, self.finish, self.seen = len(self.tests) - 1, None, {}
        for function in {(code.co_filename, code.co_name) for code in own if "-packages" not in code.co_filename}:
            self.callers.setdefault(function, []).append(number)

    def save(self) -> None:
        if not self.tests:
            return
        callers = {
            f"{file[len(self.root) :].replace(os.sep, '/')}::{name}": numbers
            for (file, name), numbers in self.callers.items()
        }
        record = {"tests": self.tests, "callers": callers}
        (HERE / f"reach-{os.getpid()}.json").write_text(json.dumps(record), encoding="utf-8")


WATCHER = Watcher(json.loads((HERE / "reach.request").read_text(encoding="utf-8")))
