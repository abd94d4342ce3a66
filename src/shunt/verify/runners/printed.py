"""What a command with no report prints about its tests. Many a hand-written suite exits with 0 whatever they found."""

import re
from zlib import crc32

from shunt.verify.runners.base import Case, Printed
from shunt.verify.runners.results import plain

_LINE_CHARS = 300
_QUOTED_LINES = 40
_TESTS = r"(?:(?:tests?|checks?|assertions?|(?:test ?)?cases?|specs?|examples?)(?:\(s\))?)"
_FAILED = r"(?:fail(?:ed|ing|ures?|s)?(?:\(s\))?)"
_PASSED = r"(?:pass(?:ed|ing|es)?|succe(?:eded|ss(?:es|ful)?))"
_ABOUT_TESTS = re.compile(rf"(?i)\b(?:{_TESTS}|{_PASSED})\b")
_SIGN = re.compile(
    r"(?i:\b(?:fail(?:s|ed|ures?)?|not ok|mismatch|segmentation fault|expected\b.*\b(?:got|was|actual))\b)"
    r"|\bERROR\b|Error \d+ \(ignored\)|\bAssertionError\b|^Traceback |[✗✘✕❌]"
)
_WORTH_READING = re.compile(r"fail|pass|succe|not ok|mismatch|fault|expected|error|traceback|[✗✘✕❌]")
_ENDS_WELL = re.compile(r"(?i)^\W*(?:ok|pass(?:ed)?)\b|(?<!not )\b(?:ok|pass(?:ed)?)\W*$|^\W*[✓✔✅]|\bno fail")
_FORESEEN = re.compile(r"(?i)\b(?:expected|known) (?:to )?fail\w*")
_COMPILER_SAYS = re.compile(r": (?:warning|note): |^ *\d+ \| ")
_VARIES = re.compile(r"\S*[\d/\\]\S*|\s+")


def _counts(word: str) -> re.Pattern[str]:
    """`failed: 2` and `2 tests failed`, but not `test 2 failed`, `failed: 2 != 3` or `2 failed logins`."""
    labelled = rf"\b{word}(?: {_TESTS})? *[:=] *(\d{{1,9}})(?= *(?:$|[,;|)(]|\.(?!\d)|/\d|(?:out )?of |[a-z]+ *[:=]))"
    start = r"(?:^|[,;=|(\[!*] *|(?:[:.-]|passed|failed|skipped|tests|and) +)"
    end = r"(?= *(?:$|[,;|.!()\]*/-]|=(?! *\d)|\d|(?:in|and|of|out of) ))"
    leading = rf"{start}(\d{{1,9}})(?:(?:/| of | out of )\d+)?(?: {_TESTS})? {word}{end}"
    return re.compile(rf"(?i){labelled}|{leading}")


_SHARE_PASSED = re.compile(rf"(?i)\b(\d{{1,9}})(?:/| of | out of )(\d{{1,9}}) {_TESTS} passed\b")
_FAILURES, _PASSES = _counts(_FAILED), _counts(_PASSED)


def case_of(output: str, exit_code: int) -> Case:
    """The whole command as one test. It fails by its exit code, or by a count of failed tests."""
    lines = [line.strip()[:_LINE_CHARS] for line in _FORESEEN.sub("", plain(output)).split("\n")]
    passed, tallies, alarming = 0, [], []
    for at, line in enumerate(lines):
        if not _WORTH_READING.search(line.lower()):
            continue
        passed += _count(_PASSES, line) or 0
        failures = _count(_FAILURES, line)
        if failures is None and (share := _SHARE_PASSED.search(line)):
            failures = max(int(share[2]) - int(share[1]), 0)
        if failures is not None and any(map(_ABOUT_TESTS.search, lines[max(at - 1, 0) : at + 2])):
            tallies.append(failures)
        if failures or (failures is None and _tells_of_a_failure(line)):
            alarming.append(line)
    signs = sorted(crc32(_VARIES.sub("", line).encode(errors="replace")) for line in alarming)
    printed = Printed(exit_code, passed, sum(tallies) if tallies else None, tuple(signs))
    quoted = plain(output[-4000:]) if exit_code else "\n".join(alarming[-_QUOTED_LINES:])
    return Case("failed" if exit_code or printed.failed else "passed", quoted, printed=printed)


def _count(pattern: re.Pattern[str], line: str) -> int | None:
    found = pattern.search(line)
    return int(found[1] or found[2]) if found else None


def _tells_of_a_failure(line: str) -> bool:
    return bool(_SIGN.search(line)) and not (_ENDS_WELL.search(line) or _COMPILER_SAYS.search(line))
