"""Splits a change into test code and the rest, and reads what was done to the tests."""

import re
from collections.abc import Mapping
from functools import cache, cached_property

from shunt.verify.evidence import bare_name
from shunt.verify.runners.base import Case
from shunt.verify.store import Change, Entry, Store
from shunt.verify.suites import Suite

_ASSERTION = re.compile(
    r"(?i:assert|\bexpect|\bshould|\brefute|\bmust_|\bverify|\brequire\.|\bcheck|\braises\b|\bwarns\b|\bthrows)"
    r"|\bt\.(?:Error|Fatal|Fail)|\braise\b|\bthrow\b|\bfail\(|\bpanic!|^\[\[? "
)
_VACUOUS = re.compile(r"(?i)^(?:\w+\.)?assert\w*!?[ (]+(?:true|1)\b\)?;?(?:$|,)|\bor true\b|\|\| true\b|expect\(true\)")
_ESCAPE = re.compile(r"\b(?:return|except|catch|rescue|suppress|if)\b")
_NEW_TEST = re.compile(r"(?i)\b(?:def|fn|func|function|void) test|^(?:it|test)\b|^@test|^#\[test|^\[(?:fact|test)")
_COMMENT = ("#", "//", "/*", "* ", '"""')


class TestEdits:
    __test__ = False

    def __init__(self, suite: Suite, changes: Mapping[str, Change], store: Store) -> None:
        self._suite, self._store = suite, store
        self._text = cache(lambda entry: store.read(entry).decode(errors="surrogateescape"))
        self._whole = {path: c for path, c in changes.items() if suite.is_test(path) or suite.is_setting(path)}
        self._inline = {
            path: c for path, c in changes.items() if path not in self._whole and self._tail_differs(path, c)
        }
        self._code = {path: c for path, c in (self._whole | self._inline).items() if not suite.is_setting(path)}

    def __bool__(self) -> bool:
        return bool(self._whole or self._inline)

    def old_tests_on(self, after: str) -> str:
        entries = {path: self._spliced(change.new, change.old) for path, change in self._inline.items()}
        return self._store.edited(after, entries | {path: change.old for path, change in self._whole.items()})

    def new_tests_on(self, before: str) -> str:
        entries = {path: self._spliced(change.old, change.new) for path, change in self._inline.items()}
        return self._store.edited(before, entries | {path: change.new for path, change in self._whole.items()})

    def may_affect(self, case: Case, test_files: set[str | None]) -> bool:
        """A changed helper, setting or data file may affect any test. A changed file of tests, only its own."""
        shared = any(path not in test_files for path in self._whole | self._inline)
        return shared or case.file is None or case.file in self._code

    def edited(self, case: Case) -> bool:
        data = any(not self._suite.is_source(path) for path in self._code)
        return data or (case.file in self._code if case.file else bool(self._code))

    def loosened(self, test: str, case: Case) -> bool:
        if bodies := self._bodies(test, case):
            old, new = bodies
            return bool(set(_assertions(old)) - set(_assertions(new))) or any(map(_ESCAPE.search, set(new) - set(old)))
        return any(set(_assertions(old)) - set(_assertions(new)) for old, new in self._versions(case))

    def gutted(self, test: str, case: Case) -> bool:
        """It made assertions, and now calls nothing that could."""
        if not (bodies := self._bodies(test, case)):
            return False
        old, new = bodies
        # Lines that the test did not have may hand the checking to a helper.
        delegates = any("(" in line and line not in "\n".join(old) and not _VACUOUS.search(line) for line in new)
        return bool(_assertions(old)) and not _assertions(new) and not delegates

    @cached_property
    def writes_tests(self) -> bool:
        if any(change.old is None and self._suite.is_source(path) for path, change in self._code.items()):
            return True
        added = (line for old, new in self._versions(Case("passed")) for line in set(_lines(new)) - set(_lines(old)))
        return any(_NEW_TEST.search(line) or _ASSERTION.search(line) for line in added)

    def _versions(self, case: Case) -> list[tuple[list[str], list[str]]]:
        """The old and new lines of the test's file, or of every changed file of tests if that is unknown."""
        changes = [c for path, c in self._code.items() if case.file in (path, None) and self._suite.is_source(path)]
        return [(self._text(c.old).splitlines(), self._text(c.new).splitlines()) for c in changes]

    def _bodies(self, test: str, case: Case) -> tuple[list[str], list[str]] | None:
        name = bare_name(test)
        found = [(_bodies_of(name, old), _bodies_of(name, new)) for old, new in self._versions(case)]
        found = [(old, new) for old, new in found if old or new]
        if len(found) == 1 and len(found[0][0]) == len(found[0][1]) == 1:
            return found[0][0][0], found[0][1][0]
        return None

    def _split(self, entry: Entry | None) -> tuple[str, str]:
        text = self._text(entry)
        start = re.search(self._suite.runner.inline_tests or r"\Z", text, re.MULTILINE)
        return (text[: start.start()], text[start.start() :]) if start else (text, "")

    def _tail_differs(self, path: str, change: Change) -> bool:
        if not (self._suite.runner.inline_tests and self._suite.is_source(path)):
            return False
        return self._split(change.old)[1] != self._split(change.new)[1]

    def _spliced(self, code: Entry | None, tests: Entry | None) -> Entry | None:
        text = self._split(code)[0] + self._split(tests)[1]
        return code and Entry(code.mode, self._store.write(text.encode(errors="surrogateescape")))


def _lines(lines: list[str]) -> list[str]:
    stripped = (line.strip() for line in lines)
    return [line for line in stripped if line and (line.startswith("#[") or not line.startswith(_COMMENT))]


def _assertions(lines: list[str]) -> list[str]:
    return [line for line in _lines(lines) if _ASSERTION.search(line) and not _VACUOUS.search(line)]


def _bodies_of(name: str, lines: list[str]) -> list[list[str]]:
    """The lines indented under each definition of this name, as far as a bare `return`. Serves any language."""
    if not name:
        return []
    head = re.compile(rf"""\b(?:def|fn|func|fun|function|void|Task) {re.escape(name)}\b|["'`]{re.escape(name)}["'`]""")
    return [_body(lines, number) for number, line in enumerate(lines) if name in line and head.search(line)]


def _body(lines: list[str], head: int) -> list[str]:
    body: list[str] = []
    for line in (line for line in lines[head + 1 :] if line.strip()):
        if _indent(line) <= _indent(lines[head]) and not re.match(r"\s*(?:\{|\).*[:{])\s*$", line):
            break
        if line.strip() in ("return", "return;") and _indent(line) <= min(map(_indent, body), default=_indent(line)):
            break
        body.append(line)
    return _lines(body)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
