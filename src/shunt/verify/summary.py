"""Turns the findings on each suite into one assessment."""

import re
from collections.abc import Iterable, Mapping, Sequence

from shunt.listing import in_a_sentence
from shunt.verify.assessment import Assessment
from shunt.verify.compare import rules
from shunt.verify.compare.observations import RED, output_of, state
from shunt.verify.comparison import Finding
from shunt.verify.coverage import untested

_NAMED_TESTS = 3
_QUOTED_TESTS = 3
_QUOTED_LINES = 20
_QUOTED_CHARS = 900
# Not C, C++ or Rust, which other languages' tests run as extensions.
_CODE = re.compile(r"\.(?:py|[cm]?[jt]sx?|vue|svelte|go|java|kt|cs|rb|php|ex|swift)$")
_ASIDE = re.compile(r"\s+(?:from|at) \S|npm (?:warn|notice) ")
"""A frame of a stack, or npm's remark on itself."""
_GAP = "\n...\n"
_COMPILER_ERROR = re.compile(r"^.{0,200}\berror(?:\[\w+\]| \w+\d)?: .{0,200}", re.MULTILINE)


def assessment_of(findings: Sequence[Finding], changed_lines: Mapping[str, Sequence[int]]) -> Assessment:
    row = rules.first_of(finding.ruling.row for finding in findings)
    deciding = [finding for finding in findings if finding.ruling.row is row]
    detail = row.because.format(tests=in_a_sentence(_fitting(deciding, [row]), _NAMED_TESTS))
    if row in (rules.NOTHING_RAN, rules.NO_BASELINE):
        detail = f"{deciding[0].suite.label}: {detail}{_last_words(deciding[0])}"
    if advice := next((finding.advice for finding in findings if finding.advice), None):
        detail += f" {advice}"
    missed = tuple(untested(changed_lines, [(finding.suite, finding.unrun) for finding in findings]))
    if missed := missed if row.verdict == "pass" or row is rules.ALREADY_RED else ():
        detail += f" No test ran the changed lines at {in_a_sentence(missed, _NAMED_TESTS)}."
    if row.verdict == "pass" and (foreign := _in_other_languages(findings, changed_lines)):
        detail += f" No tests ran for the language of {in_a_sentence(foreign, _NAMED_TESTS)}."
    red = [(f, test) for f in findings for test in f.observed.tests() if state(f.observed.after, test) in RED]
    broke = _fitting(findings, [other for other in rules.TABLE if other.verdict == "fail"])
    blamed = set(broke)
    quoted = [(test, output_of(f.observed.after, test)) for f, test in red if test in blamed or not blamed]
    if row is rules.UNCLEAR:
        quoted = [(test, output_of(f.observed.after, test)) for f in deciding for test in f.ruling.tests]
    return Assessment(
        row.verdict,
        row.reason,
        broke=broke,
        fixed=_fitting(findings, [rules.PROVED]),
        failing=tuple(test for _, test in red),
        detail=detail,
        excerpt=_excerpt(quoted),
        untested=missed,
    )


def _in_other_languages(findings: Sequence[Finding], paths: Iterable[str]) -> list[str]:
    suites = [finding.suite for finding in findings]
    return [path for path in paths if _CODE.search(path) and not any(s.is_custom or s.is_source(path) for s in suites)]


def _fitting(findings: Sequence[Finding], rows: Sequence[rules.Row]) -> tuple[str, ...]:
    return tuple(test for row in rows for finding in findings for test in finding.ruling.findings.get(row, ()))


def _last_words(finding: Finding) -> str:
    said = finding.crash or next(iter(finding.observed.after.load_errors.values()), "")
    lines = [line for line in said.strip().splitlines() if not _ASIDE.match(line)]
    return f" It said: {lines[-1].strip()[:200]}" if lines else ""


def _excerpt(outputs: Iterable[tuple[str, str]]) -> str:
    """A load error is quoted once, however many tests it hides."""
    first_with: dict[str, str] = {}
    for test, output in outputs:
        if len(first_with) < _QUOTED_TESTS:
            first_with.setdefault(output, test)
    return "\n\n".join(f"{test}\n{_shortened(output)}".strip() for output, test in first_with.items())


def _shortened(output: str) -> str:
    """Some runners say what went wrong first, and others last. A compiler says it in between."""
    text = _ends(output)
    error = _COMPILER_ERROR.search(output)
    return text.replace(_GAP, f"{_GAP}{error[0]}{_GAP}", 1) if error and error[0] not in text else text


def _ends(output: str) -> str:
    lines = output.strip().splitlines()
    half = _QUOTED_LINES // 2
    text = "\n".join(lines if len(lines) <= _QUOTED_LINES else [*lines[:half], "...", *lines[-half:]])
    half = _QUOTED_CHARS // 2
    return text if len(text) <= _QUOTED_CHARS else text[:half] + _GAP + text[-half:]
