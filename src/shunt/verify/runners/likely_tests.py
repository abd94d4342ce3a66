"""The tests that a change is likeliest to have broken, for a first answer while the user waits."""

import ast
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath

from shunt.verify.coverage.python import parsed
from shunt.verify.history import History, Reach
from shunt.verify.runners.results import SEPARATOR, text_of
from shunt.verify.runners.suites import Suite

_VAGUE_NAMES = {"__init__", "index", "mod", "lib", "main"}
_SHARE_OF_THE_SUITE = 0.03
_LEAST_SECONDS = 2
_STUDIED_FILES = 50
_WEAK = 0.2
_NEARBY_LINES = 5
_WORD = re.compile(r"[A-Z]?[a-z]{2,}")

_Phrase = tuple[str, str]


def named_after(suite: Suite, changed: Collection[str], files: Sequence[str], reported: Collection[str]) -> list[str]:
    """Files of tests, for a suite that has never run."""
    names = set(map(_name, list(changed)[:_STUDIED_FILES])) - {""}
    code = (file for file in files if suite.is_test(file) and suite.is_source(file) and not suite.is_setting(file))
    tests = [file for file in code if "test" in PurePosixPath(file).name] if suite.runner.selects_files else []
    likely = [file for file in tests if file in reported or any(name in _last_part(file) for name in names)]
    return likely if len(likely) <= len(tests) / 2 else []


def likeliest(
    suite: Suite, history: History, changed: Mapping[str, Sequence[range]], root: Path, reported: Collection[str]
) -> list[str]:
    """As many as fit in a small share of the suite's time. `root` holds the new code."""
    odds: dict[str, float] = defaultdict(float)
    for weight, tests in [(100, history.tests.keys() & reported), *_clues(history, changed, root)]:
        for test in tests:  # A clue that points at few tests says more about each.
            odds[test] += weight / len(tests)
    timed = sum(seconds for _, seconds in history.tests.values())
    groups: dict[str, list[str]] = defaultdict(list)
    for test in history.tests:
        groups[test if suite.runner.selects_files else _place(history, test)].append(test)

    def seconds(tests: list[str]) -> float:
        share = sum(history.tests[test][1] for test in tests) / timed if timed else len(tests) / len(history.tests)
        return share * history.seconds

    budget = max(_LEAST_SECONDS, _SHARE_OF_THE_SUITE * history.seconds)
    likely = [tests for tests in groups.values() if any(odds[test] for test in tests)]
    chosen: list[str] = []
    for group in sorted(likely, key=lambda tests: (-sum(odds[test] for test in tests), seconds(tests))):
        if seconds(group) <= (budget if chosen else history.seconds / 2):
            budget -= seconds(group)
            chosen += group
    return chosen


def _clues(history: History, changed: Mapping[str, Sequence[range]], root: Path) -> Iterator[tuple[float, set[str]]]:
    places: dict[str, set[str]] = defaultdict(set)
    for test in history.tests:
        places[_place(history, test)].add(test)
    reached = {function.partition(SEPARATOR)[0] for function in history.reach.callers}
    texts: dict[str, str] = {}
    by_phrase: dict[_Phrase, set[str]] = defaultdict(set)
    for test in history.tests:
        for phrase in _phrases(test.rpartition(SEPARATOR)[2]):
            by_phrase[phrase].add(test)
    for path, hunks in list(changed.items())[:_STUDIED_FILES]:
        name, folder = _name(path), f"/{PurePosixPath(path).parent}"
        named = (p for p in places if (name and name in _last_part(p)) or f"/{p}".endswith(folder))
        yield 1, places.get(path) or {test for place in named for test in places[place]}
        # Where every test calls everything, as in a linter, only its name says what it is about.
        nearness = _phrases_near(text_of(root / path), hunks, by_phrase.keys())
        yield from ((weight, by_phrase[phrase]) for phrase, weight in nearness.items())
        if path in reached:
            functions = _functions(text_of(root / path), hunks)
            yield from ((2 / len(functions), _callers(history.reach, f"{path}::{each}")) for each in functions)
            inside = (function for function in history.reach.callers if function.startswith(path + SEPARATOR))
            yield _WEAK, _callers(history.reach, *inside)
        elif name:
            texts = texts or {file: text_of(root / file).lower() for file in places}
            yield _WEAK, {test for file, text in texts.items() if name in text for test in places[file]}


def _phrases_near(source: str, hunks: Sequence[range], wanted: Collection[_Phrase]) -> dict[_Phrase, float]:
    """Each with 1 if it is on a changed line, and less the further away it is."""
    edges = sorted(edge for hunk in hunks for edge in (hunk.start, *hunk))
    nearness: dict[_Phrase, float] = {}
    for number, line in enumerate(source.splitlines() if edges else (), 1):
        for phrase in (phrase for phrase in _phrases(line) if phrase in wanted):
            at = bisect(edges, number)
            distance = min(abs(edge - number) for edge in edges[max(at - 1, 0) : at + 1])
            nearness[phrase] = max(nearness.get(phrase, 0), 1 / (1 + distance / _NEARBY_LINES))
    return nearness


def _phrases(text: str) -> Iterator[_Phrase]:
    return pairwise(word.lower() for word in _WORD.findall(text))


def _callers(reach: Reach, *functions: str) -> set[str]:
    return {reach.tests[number] for function in functions for number in reach.callers.get(function, ())}


def _functions(source: str, hunks: Sequence[range]) -> set[str]:
    return {
        node.name
        for node in ast.walk(parsed(source))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and any(
            hunk.start <= (node.end_lineno or 0) and node.lineno <= max(hunk.start, hunk.stop - 1) for hunk in hunks
        )
    }


def _place(history: History, test: str) -> str:
    """Its file, or else its package or class."""
    return history.tests[test][0] or test.rpartition(SEPARATOR)[0] or test


def _name(path: str) -> str:
    file = PurePosixPath(path)
    return (file.parent.name if file.stem in _VAGUE_NAMES else file.stem).strip("_").lower()


def _last_part(place: str) -> str:
    return place.rpartition("/")[2].lower()
