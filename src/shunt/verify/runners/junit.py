"""JUnit XML, in the many forms that runners write it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from shunt.verify.runners.base import Case, Report, Status
from shunt.verify.runners.results import SEPARATOR, relative, report_of

# Runners copy colour codes from a test's output into the report, although XML forbids them.
_FORBIDDEN = bytes(set(range(32)) - set(b"\t\n\r"))


class Entry(Struct, frozen=True):
    """One `<testcase>`."""

    group: str
    """Its class name, else the name of the suite around it."""
    name: str
    case: Case
    printed: str
    """Its `<system-out>`."""
    kind: str
    """The type of its failure or error."""

    @property
    def id(self) -> str:
        return f"{self.group}{SEPARATOR}{self.name}" if self.group else self.name


def read_junit(paths: Iterable[Path], folder: Path | None = None) -> Report:
    """Ids are `classname::name`, with paths made relative to `folder`. A missing or broken file adds nothing."""
    roots = [f"{root}{slash}" for root in (folder.resolve(), folder) for slash in "/\\"] if folder else []
    return report_of((_without(roots, entry.id), entry.case) for entry in junit_entries(paths, folder))


def junit_entries(paths: Iterable[Path], folder: Path | None = None) -> list[Entry]:
    from junitparser import JUnitXml, JUnitXmlError

    entries: list[Entry] = []
    for path in paths:
        try:
            root = JUnitXml.fromstring(path.read_bytes().translate(None, _FORBIDDEN).lstrip())
            entries += list(_walk(root, "", folder))
        except (OSError, SyntaxError, ValueError, LookupError, RecursionError, JUnitXmlError):
            continue
    return entries


def _walk(suite: Any, suite_name: str, folder: Path | None) -> Iterator[Entry]:
    from junitparser import TestCase, TestSuite

    for test in suite.iterchildren(TestCase):
        kind = " ".join(result.type or "" for result in test.result)
        yield Entry(test.classname or suite_name, test.name or "", _case(test, folder), test.system_out or "", kind)
    for inner in suite.iterchildren(TestSuite):
        yield from _walk(inner, inner.name or suite_name, folder)


def _case(test: Any, folder: Path | None) -> Case:
    attributes = test._elem.attrib  # junitparser has no accessor for `file` or `status`.
    status: Status = "passed"
    output = ""
    if test.is_failure or test.is_error:
        status = "failed"
        output = "\n".join(_describe(result.message or "", result.text or "") for result in test.result)
    elif test.is_skipped or attributes.get("status") in ("notrun", "disabled", "skipped"):
        status = "skipped"
    file = attributes.get("file")
    time = attributes.get("time", "")
    seconds = float(time) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", time) else 0.0
    return Case(status, output, relative(file, folder) if file and folder else file, seconds)


def _describe(message: str, text: str) -> str:
    return (text if message in text else f"{message}\n{text}").strip()


def _without(roots: list[str], test_id: str) -> str:
    for root in roots:
        test_id = test_id.replace(root, "")
    return test_id
