"""The report's shape, filled from counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import TypeAlias, get_args

from msgspec import Struct

from shunt.attempts import Result
from shunt.reports.allocation.rules import CAUSES, CLASSES, RATINGS, Origin, Subgroup, conclusion

Cell: TypeAlias = tuple[Subgroup, str | None, Mapping[str, int]]
"""A subgroup, an effort, and counts by column. Cells add up, in any order."""

NANO = 10**9
TOKEN_KINDS = ("input", "output", "cacheRead", "cacheWrite")

_CAVEATS = (
    "A rating says whether the route was too strong or too weak, not whether the work was right or saved money.",
    "Unrated and `unknown` are not approval. Nor is seeing the rating buttons and going on without rating.",
    "Interrupting or switching models may only mean a change of task. Buttons on screen may not have been read.",
    "Do not compare groups with each other, or periods in which different shares of decisions have a recorded reply.",
)


class _Part(Struct, rename="camel"):
    pass


class Implicit(_Part):
    counts: dict[str, int]
    explicit: dict[str, int]
    exposed_explicit: dict[str, int]
    negative: dict[str, int]


class EffortCounts(_Part):
    decisions: int
    feedback: dict[str, int]
    implicit: dict[str, int]


class Cost(_Part):
    usd: float
    subscription_usd: float
    """The part of `usd` that is the list-price equivalent of subscription usage."""
    known_decisions: int
    """How many decisions the sum covers: those whose every call has a known cost."""


class Latency(_Part):
    mean_ms: float
    """The time that a decision's calls took, added up."""
    known_decisions: int


class SubgroupReport(_Part):
    model: str
    depth: str
    decisions: int
    sessions: int
    conflicts: int
    feedback: dict[str, int]
    implicit: Implicit
    by_effort: dict[str, EffortCounts]
    tokens: dict[str, int] | None
    cost: Cost | None
    latency: Latency | None
    verdicts: dict[str, int] | None
    """The tests' verdict that stands on each decision. None when the source holds no verdicts."""
    results: dict[str, int] | None
    """The same, with what was fixed apart from what only broke nothing."""
    conclusion: str


class GroupReport(_Part):
    group: str
    historical: bool
    subgroups: list[SubgroupReport]


class Coverage(_Part):
    decisions: int
    rated: int
    exposed: int
    bound: int
    binding_rate: float | None = None
    """The share of decisions with a bound reply. None for a file, which lists only those that have one."""
    manual: int | None = None
    """Decisions left out because the user chose the model."""
    undated: int = 0
    """Decisions left out by a starting date because they have no time."""
    unmatched_ratings: int = 0
    """Ratings that match no earlier binding."""


class Report(_Part):
    skipped_rows: int
    groups: list[GroupReport]
    coverage: Coverage
    caveats: list[str]


def build_report(cells: Iterable[Cell]) -> Report:
    by_subgroup: defaultdict[Subgroup, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for subgroup, effort, counts in cells:
        by_subgroup[subgroup][effort or "unset"].update(counts)
    totals = {subgroup: sum(efforts.values(), Counter[str]()) for subgroup, efforts in by_subgroup.items()}
    shown = sorted(subgroup for subgroup, counts in totals.items() if counts["decisions"])
    groups = [
        GroupReport(
            group.name,
            group.origin is Origin.HISTORICAL,
            [_subgroup(each, totals[each], by_subgroup[each]) for each in subgroups],
        )
        for group, subgroups in groupby(shown, key=lambda subgroup: subgroup.group)
    ]
    total = sum(totals.values(), Counter[str]())
    coverage = Coverage(
        total["decisions"], total["class.explicit"], total["exposed"], total["bound"], manual=total["manual"]
    )
    return Report(0, groups, coverage, list(_CAVEATS))


def _subgroup(subgroup: Subgroup, counts: Counter[str], by_effort: Mapping[str, Counter[str]]) -> SubgroupReport:
    verdicts = _section(counts, "verdict", ("pass", "fail", "none", "unverified"))
    results = _section(counts, "result", get_args(Result))
    tokens = _section(counts, "tokens", (*TOKEN_KINDS, "knownDecisions"))
    priced, timed = counts["priced"], counts["timed"]
    return SubgroupReport(
        model=subgroup.model,
        depth=subgroup.depth,
        decisions=counts["decisions"],
        sessions=counts["sessions"],
        conflicts=counts["conflicts"],
        feedback=_feedback(counts),
        implicit=Implicit(
            _section(counts, "class", CLASSES),
            _section(counts, "explicit", (*RATINGS, "conflict")),
            _section(counts, "exposedExplicit", (*RATINGS, "conflict")),
            _section(counts, "negative", CAUSES),
        ),
        by_effort={
            effort: EffortCounts(each["decisions"], _feedback(each), _section(each, "class", CLASSES))
            for effort, each in sorted(by_effort.items())
            if each["decisions"]
        },
        tokens=tokens if tokens["knownDecisions"] else None,
        cost=Cost(counts["nanoUsd"] / NANO, counts["subscriptionNanoUsd"] / NANO, priced) if priced else None,
        latency=Latency(round(counts["ms"] / timed, 1), timed) if timed else None,
        verdicts=verdicts if any(verdicts.values()) else None,
        results=results if any(results.values()) else None,
        conclusion=conclusion(counts["decisions"], counts["sessions"]),
    )


def _feedback(counts: Counter[str]) -> dict[str, int]:
    return _section(counts, "feedback", (*RATINGS, "unrated"))


def _section(counts: Counter[str], prefix: str, names: Iterable[str]) -> dict[str, int]:
    return {name: counts[f"{prefix}.{name}"] for name in names}
