"""The Test Anything Protocol, versions 12 to 14, with subtests."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from shunt.verify.runners.base import Case, Report, Status
from shunt.verify.runners.results import plain, report_of

_POINT = re.compile(r"(?P<indent>(?: {4})*)(?P<not>not )?ok(?: +(?P<number>\d+))?(?: +(?P<rest>.*))?$")
_DIRECTIVE = re.compile(r"(?:^|\s)#\s*(?:(?P<skip>skip)|(?P<todo>todo\b)|time=|timeout after )", re.IGNORECASE)
_SUBTEST = re.compile(r"( *)# Subtest: (.+)")
_PLAN = re.compile(r"1\.\.(\d{1,9})\s*(?:#.*)?$")
_TAPE = re.compile(r"^TAP version 13\n# (?!Subtest).*\n(?:(?!(?:not )?ok ).*\n)*(?:not )?ok \d+ (?!- )", re.MULTILINE)
_MAX_DEPTH = 32


@dataclass
class _Point:
    depth: int
    name: str
    status: Status
    notes: list[str] = field(default_factory=list)
    heading: tuple[int, str] = (0, "")
    """The last comment before it, with its line's number."""


def read_tap(text: str) -> Report:
    """Ids are descriptions, a subtest's after its parent's. A run that stopped short of its plan has a load error."""
    lines = plain(text).removeprefix("\ufeff").split("\n")
    points = _points(lines)
    plans = [int(plan[1]) for line in lines if (plan := _PLAN.match(line))]
    if not plans and not re.search(r"^(?:TAP version \d|(?:not )?ok \d+(?: |$)|Bail out!)", "\n".join(lines), re.M):
        return Report()  # Other tools print "ok" too: `go test` does for each package.
    ran = sum(point.depth == 0 for point in points)
    stop = next((line for line in lines if line.lower().startswith("bail out!")), None)
    if not stop and ran < sum(plans):
        stop = f"The run stopped after {ran} of {sum(plans)} tests."
    cases = _tapes_cases(points) if _TAPE.search("\n".join(lines)) else _cases(points)
    return report_of(cases, {"": stop} if stop else None)


def _points(lines: list[str]) -> list[_Point]:
    points: list[_Point] = []
    yaml_indent = None
    previous = None
    heading = (0, "")
    subtests: dict[str, str] = {}
    for number, line in enumerate(lines):
        if yaml_indent is not None and (line.startswith(yaml_indent) or not line.strip()):
            points[-1].notes.append(line.removeprefix(yaml_indent))
            if line.rstrip() == f"{yaml_indent}...":
                yaml_indent = None
            continue
        yaml_indent = None
        found = _POINT.match(line)
        if found:
            points.append(_point(found, len(points) + 1))
            points[-1].heading = heading
            announced = subtests.pop(found["indent"], "")
            if announced and points[-1].name == "timeout!":  # tap's name for whatever it had to stop.
                points[-1].name = announced
        elif subtest := _SUBTEST.match(line):
            subtests[subtest[1]] = subtest[2].strip()
        elif previous and line.rstrip() == f"{previous['indent']}  ---":
            yaml_indent = f"{previous['indent']}  "
        elif points and line.lstrip().startswith("#"):
            points[-1].notes.append(line.lstrip().removeprefix("#").removeprefix(" "))
        heading = (number, line[2:].strip()) if line.startswith("# ") else heading
        previous = found
    return points


def _point(found: re.Match[str], position: int) -> _Point:
    description = found["rest"] or ""
    status: Status = "failed" if found["not"] else "passed"
    if directive := _DIRECTIVE.search(description):
        description = description[: directive.start()]
        if directive["skip"] or directive["todo"]:
            status = "skipped"
    name = re.sub(r"\\([\\#])", r"\1", description.strip().removeprefix("- "))
    name = name.removeprefix(f"({found['number']}) ")  # lab repeats the number, which a new test would shift.
    depth = min(len(found["indent"]) // 4, _MAX_DEPTH)
    return _Point(depth, name or f"test {found['number'] or position}", status)


def _tapes_cases(points: list[_Point]) -> list[tuple[str, Case]]:
    """tape gives a test's name as a comment, and then a line for each assertion, most of them named alike."""
    cases = []
    for (_, name), group in groupby(points, lambda point: point.heading):
        checks = list(group)
        failures = ["\n".join([check.name, *check.notes]) for check in checks if check.status == "failed"]
        ran = any(check.status == "passed" for check in checks)
        cases.append((name, Case("failed" if failures else "passed" if ran else "skipped", "\n".join(failures))))
    return cases


def _cases(points: list[_Point]) -> list[tuple[str, Case]]:
    """A parent's line follows its subtests, so the walk goes backwards."""
    cases = []
    parents: list[_Point] = []
    for point in reversed(points):
        parents = [*(parent for parent in parents if parent.depth < point.depth), point]
        output = "\n".join(point.notes) if point.status == "failed" else ""
        cases.append((" > ".join(parent.name for parent in parents), Case(point.status, output)))
    return cases[::-1]
