"""Where a team's money went, what routing saved it, and how the work came out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TypeAlias

from msgspec import Struct

from shunt.ledger.rollups import route_key
from shunt.ledger.spend import Spend
from shunt.ledger.team import repositories, totals
from shunt.ledger.team.budgets import Limit
from shunt.ledger.team.connection import Connection
from shunt.ledger.team.totals import Total
from shunt.pool import Route
from shunt.reports import saving, words
from shunt.reports.control import Measurement, measurement_of
from shunt.reports.reactions import Reactions
from shunt.reports.refreshes import Refreshes
from shunt.reports.results import Results
from shunt.reports.saving import Saving
from shunt.reports.spend import SpendReport, TeamGrouping

_COLUMNS: dict[TeamGrouping, tuple[str, ...]] = {"route": ("model", "effort")}
_Sums: TypeAlias = defaultdict[str, Counter[str]]


class Outcomes(Struct):
    turns: Results
    """Each counts for the route that ended it."""
    handed_on: int
    """Attempts that failed, and whose turn another route took over."""
    reactions: Reactions
    saving: Saving | None
    measured: Measurement | None
    """Of every day on record. A route's controls are those that would have opened on it."""


class TeamSpend(SpendReport):
    outcomes: dict[str, Outcomes]
    """Of each row."""
    budgets: tuple[Limit, ...]
    time_zone: str
    """In which the team's days begin."""


def first_day(team: Connection, days: int) -> str:
    """By the team's calendar, whatever this machine's clock says."""
    return (totals.about(team).today - timedelta(days - 1)).isoformat()


def team_spend(team: Connection, groupings: Sequence[TeamGrouping], since: str | None) -> list[TeamSpend]:
    """A report for each grouping, from one reading of the totals."""
    columns = list(dict.fromkeys(column for by in groupings for column in _COLUMNS.get(by, (by,))))
    found = totals.work(team, columns, since) + totals.arms(team, columns)
    names, budgets, time_zone = repositories.names(team), totals.all_limits(team), totals.about(team).time_zone
    whole = _Group(found)

    def name_of(by: TeamGrouping, total: Total) -> str:
        first, *rest = (total.group[columns.index(column)] for column in _COLUMNS.get(by, (by,)))
        return (
            words.route_name(Route(first, *rest))
            if by == "route"
            else names.get(first, first)
            if by == "repository"
            else first
        )

    def report(by: TeamGrouping) -> TeamSpend:
        groups = _grouped(found, lambda total: name_of(by, total))
        order = (
            sorted(groups) if by == "day" else sorted(groups, key=lambda name: (-groups[name].spend.known_usd, name))
        )
        return TeamSpend(
            by=by,
            since=since,
            rows={name: groups[name].spend for name in order},
            total=whole.spend,
            turns=whole.outcomes.turns,
            reactions=whole.outcomes.reactions,
            saving=whole.outcomes.saving,
            uncompared_decisions=int(whole.by_kind["work"]["uncompared"]),
            measured=whole.outcomes.measured,
            refreshes=Refreshes.of(_spend(whole.by_kind["refresh"]), whole.by_kind["work"]["refresh_saved_usd"]),
            calibration=_spend(sums) if (sums := whole.by_kind["calibration"]) else None,
            doctor=None,
            accounts={},
            outcomes={name: groups[name].outcomes for name in order},
            budgets=budgets,
            time_zone=time_zone,
        )

    return list(map(report, groupings))


class _Group:
    def __init__(self, found: Iterable[Total]) -> None:
        self.by_kind: _Sums = defaultdict(Counter)
        by_reference: _Sums = defaultdict(Counter)
        for total in found:
            self.by_kind[total.kind].update(total.sums)
            for name in total.sums.keys() & saving.SUMS:
                by_reference[name].update({route_key(total.reference): total.sums[name]})
        sums = self.by_kind
        self.spend = _spend(sums["work"]) + _spend(sums["refresh"]) + _spend(sums["judge"])
        arms = {f"{arm}{part}": sums[arm] for arm in ("routed", "control") for part in ("", "_turns")}
        self.outcomes = Outcomes(
            Results.of(sums["work"]),
            int(sums["work"]["handed_on"]),
            Reactions.of(sums["work"]),
            saving.saving_of(by_reference, sums["judge"]["paid_usd"]),
            measurement_of(arms),
        )


def _grouped(found: Iterable[Total], name_of: Callable[[Total], str]) -> dict[str, _Group]:
    """Without those that did nothing in the period."""
    by_name = defaultdict(list)
    for total in found:
        by_name[name_of(total)].append(total)
    groups = {name: _Group(each) for name, each in by_name.items()}
    return {name: group for name, group in groups.items() if group.spend.calls or group.outcomes.turns.total}


def _spend(sums: Mapping[str, float]) -> Spend:
    """The database keeps counts as floats too."""
    zero = Spend()
    return Spend(*(type(getattr(zero, name))(sums.get(name, 0)) for name in Spend.__struct_fields__))
