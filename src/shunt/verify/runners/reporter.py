"""Shunt's own reporters, for runners whose built-in reports lack a test's file or a stable name.

Each appends one JSON object a line to the file named in TEST_RESULTS_FILE.
"""

from pathlib import Path
from typing import Literal

import msgspec

from shunt.verify.runners.base import Case, Report, Run, Status
from shunt.verify.runners.results import SEPARATOR, decoded, ending, relative, report_of, text_of

REPORTERS = Path(__file__).parent / "reporters"
_RESULTS = "results.jsonl"


class _Line(msgspec.Struct):
    status: Status | Literal["unloaded", "started", "ended"]
    file: str = ""
    name: str = ""
    """When unloaded, the start of the names that it hides."""
    output: str = ""
    seconds: float = 0.0


def reporter_env(run: Run) -> dict[str, str]:
    return {"TEST_RESULTS_FILE": str(run.reports / _RESULTS)}


def read_reporter(run: Run, output: str) -> Report:
    """Ids are `file::name`. A run that started and never ended has a load error, whatever its exit code."""
    lines = [line for text in text_of(run.reports / _RESULTS).split("\n") if (line := decoded(text, _Line))]
    cases = []
    load_errors = {}
    if sum(line.status == "started" for line in lines) > sum(line.status == "ended" for line in lines):
        load_errors[""] = ending(output) or "The process ended in the middle of the run."
    for line in lines:
        file = relative(line.file, run.folder) if line.file else None
        test_id = f"{file}{SEPARATOR}{line.name}" if file else line.name
        if line.status == "unloaded":
            load_errors[test_id] = line.output
        elif line.status != "started" and line.status != "ended":
            cases.append((test_id, Case(line.status, line.output, file, line.seconds)))
    return report_of(cases, load_errors)
