"""What each page shows: the name of a template and its values."""

import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from shunt.config.load import Config
from shunt.ledger import queries
from shunt.ledger.calibration import calibrated
from shunt.ledger.learned import CHECKPOINT, Learner
from shunt.ledger.queries import SessionFilter
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect
from shunt.ledger.team.local import shared_paths
from shunt.reports import words
from shunt.reports.accounts import accounts, unavailable_notes
from shunt.reports.allocation import allocation_report, own_ledger
from shunt.reports.calibration import calibration_report
from shunt.reports.explain import explain
from shunt.reports.health import loop_health
from shunt.reports.models import model_health
from shunt.reports.outlook import Outlook, repository_outlook
from shunt.reports.overview import overview
from shunt.reports.pools import pools_in_use
from shunt.reports.sessions import list_sessions, resolve_session, session_row
from shunt.reports.spend import first_day
from shunt.routing.beliefs import Estimate
from shunt.server.dashboard.backlog import is_counting
from shunt.server.dashboard.chart import spend_chart
from shunt.server.dashboard.scatter import calibration_plot, estimates_plot
from shunt.server.offload import read_query

SESSIONS_A_PAGE = 25
REPOSITORIES_A_PAGE = 6
ROUTES_UNFOLDED = 6
RECENT_SESSIONS = 5
CALLS_A_PAGE = 400
BUDGETS_SHOWN = 12

Shown: TypeAlias = tuple[str, dict[str, Any]]
PageNumber: TypeAlias = Annotated[int, Meta(ge=1, le=10**9)]


class Visit(Struct):
    ledger: Ledger
    config: Config
    session: str
    query: Mapping[str, str]


class OverviewQuery(Struct):
    days: Literal[7, 30, 90] | None = None


class SessionsQuery(SessionFilter, frozen=True):
    page: PageNumber = 1


class SessionQuery(Struct):
    calls: Literal["all"] | None = None


class ModelsQuery(Struct):
    repository: str | None = None
    page: PageNumber = 1


class CalibrationQuery(Struct):
    page: PageNumber = 1


def _overview(visit: Visit) -> Shown:
    ledger = visit.ledger
    days = read_query(visit.query, OverviewQuery).days or _default_days(ledger)
    since = first_day(days, time.time())
    with ledger.snapshot():
        figures = overview(ledger, since)
        recent = list_sessions(ledger, limit=RECENT_SESSIONS)
        called = queries.spend_by_name(ledger, "model")
    if not recent and not figures.spend.calibration:
        return "welcome", {}
    # Cheapest first, and the same in every period, so that a model keeps its colour.
    pooled = [model.name for pool in pools_in_use(visit.config, called) for model in pool.models]
    models = list(dict.fromkeys([*pooled, *called]))
    chart = spend_chart(figures.by_day, models, since, days)
    return "overview", {"days": days, "figures": figures, "recent": recent, "models": models, "chart": chart}


def _default_days(ledger: Ledger) -> int:
    """A month, unless all of its spend falls in the last week."""
    week, month = (first_day(days, time.time()) for days in (7, 30))
    return 7 if min(queries.spend_by_day(ledger, month), default=month) >= week else 30


def _sessions(visit: Visit) -> Shown:
    wanted = read_query(visit.query, SessionsQuery)
    rows = list_sessions(visit.ledger, wanted, SESSIONS_A_PAGE + 1, (wanted.page - 1) * SESSIONS_A_PAGE)
    choices = queries.counters(visit.ledger, ("agent", "repository", "model"))
    if not rows and not choices["agent"] and not wanted.calibration:
        return "welcome", {}
    if wanted.calibration:
        runs = calibrated(visit.ledger)
        choices["repository"] = {repository: 1 for repository, _ in runs if repository}
        choices["agent"] = {agent: 1 for _, agent in runs}
    return "sessions", {
        "rows": rows[:SESSIONS_A_PAGE],
        "wanted": wanted,
        "choices": choices,
        "repositories": words.repository_names(choices["repository"]),
        "more": len(rows) > SESSIONS_A_PAGE,
    }


def _session(visit: Visit) -> Shown:
    story = explain(visit.ledger, resolve_session(visit.ledger, visit.session, None, time.time()))
    worked = [each for decision in story.decisions for each in decision.attempts if each.calls]
    shown = max(2, CALLS_A_PAGE // max(1, story.session.turns))
    return "session", {
        "latest": worked[-1] if worked else None,
        "story": story,
        "calls_shown": story.session.calls if read_query(visit.query, SessionQuery).calls else shown,
    }


def _row(visit: Visit) -> Shown:
    """For a list that is being held still, whose filter the session may no longer match."""
    summary = queries.summary(visit.ledger, resolve_session(visit.ledger, visit.session, None, time.time()))
    return "row", {"rows": [session_row(visit.ledger, summary)] if summary else []}


def _models(visit: Visit) -> Shown:
    wanted = read_query(visit.query, ModelsQuery)
    if _router_is_counting(visit):
        return "counting", {}
    counters = queries.counters(visit.ledger, ("repository", "model"))
    # A calibration or a teammate can teach the router about a repository before its first session.
    taught = [*(repository or "" for repository, _ in calibrated(visit.ledger)), *shared_paths(visit.ledger)]
    sessions = dict.fromkeys(taught, 0.0) | counters["repository"]
    busiest = sorted(sessions or [""], key=lambda name: -sessions.get(name, 0))
    matching = [name for name in busiest if wanted.repository in (None, name)]
    start = (wanted.page - 1) * REPOSITORIES_A_PAGE
    pools = pools_in_use(visit.config, counters["model"])
    in_use = {model.name for pool in pools for model in pool.models}
    outlooks = {
        name: [
            (each, estimates_plot(each), _folded(each))
            for each in repository_outlook(visit.ledger, visit.config, name or None)
            if each.reference.model in in_use
        ]
        for name in matching[start : start + REPOSITORIES_A_PAGE]
    }
    return "models", {
        "wanted": wanted,
        "sessions": sessions,
        "repositories": words.repository_names(sessions),
        "learned": outlooks,
        "unavailable": list(unavailable_notes(accounts(visit.ledger, time.time()))),
        "more": start + REPOSITORIES_A_PAGE < len(matching),
        "health": model_health(visit.ledger),
    }


def _folded(outlook: Outlook) -> list[Estimate]:
    is_long = len(outlook.estimates) > ROUTES_UNFOLDED
    return [each for each in outlook.estimates if is_long and not outlook.stands_out(each)]


def _calibration(visit: Visit) -> Shown:
    wanted = read_query(visit.query, CalibrationQuery)
    runs, start = calibrated(visit.ledger), (wanted.page - 1) * REPOSITORIES_A_PAGE
    if runs and _router_is_counting(visit):
        return "counting", {}
    shown = runs[start : start + REPOSITORIES_A_PAGE]
    found = [calibration_report(visit.ledger, visit.config, *each) for each in shown]
    return "calibration", {
        "wanted": wanted,
        "repositories": words.repository_names({repository or "" for repository, _ in runs}),
        "reports": [(report, calibration_plot(report)) for report in found],
        "more": start + REPOSITORIES_A_PAGE < len(runs),
    }


def _loop(visit: Visit) -> Shown:
    if _router_is_counting(visit):
        return "counting", {}
    return "loop", {"health": loop_health(visit.ledger, visit.config)}


def _allocation(visit: Visit) -> Shown:
    if is_counting(visit.ledger, own_ledger.CHECKPOINT, allocation_report):
        return "counting", {}
    return "allocation", {"report": allocation_report(visit.ledger)}


def _team(visit: Visit) -> Shown:
    days = read_query(visit.query, OverviewQuery).days or 30
    with connect(visit.config.team_url) as team:
        from shunt.reports import team_spend

        reports = team_spend.team_spend(team, ("member", "repository", "route"), team_spend.first_day(team, days))
    return "team", {"days": days, "reports": reports, "budgets_shown": BUDGETS_SHOWN}


def _router_is_counting(visit: Visit) -> bool:
    return is_counting(visit.ledger, CHECKPOINT, lambda ledger: Learner(ledger, visit.config).save(ledger))


PAGES: dict[str, Callable[[Visit], Shown]] = {
    "overview": _overview,
    "sessions": _sessions,
    "session": _session,
    "row": _row,
    "models": _models,
    "calibration": _calibration,
    "loop": _loop,
    "allocation": _allocation,
    "team": _team,
}
