"""Finding sessions, and listing them so that a person can tell them apart without their prompts."""

import time
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct

from shunt.attempts import AttemptState, Result
from shunt.config.repositories import is_top_folder
from shunt.errors import BadInput, NotFound
from shunt.events import CALIBRATION_PREFIX, Grade, VerdictValue
from shunt.ledger import queries
from shunt.ledger.queries import SessionFilter
from shunt.ledger.store import Ledger
from shunt.ledger.summary import Breakage, Summary
from shunt.pool import Route
from shunt.reports import words
from shunt.reports.reactions import Reactions, reactions_to
from shunt.runtime.feedback import flag_target

SHORT_ID = 8
_MATCHES_SHOWN = 4

Graded: TypeAlias = Literal["solved", "not solved", "not graded"]


class AttemptFlag(Struct):
    """An attempt, and what a person has said of it."""

    decision_id: str
    turn: int
    route: Route | None
    flag: str | None

    @property
    def work(self) -> str:
        return f"turn {self.turn}" + (f" on {words.route(self.route)}" if self.route else "")


class SessionRow(Struct):
    session_id: str
    short_id: str
    """The shortest beginning, of at least eight characters, that names it alone."""
    state: Literal["live", "open", "closed"]
    """`open` is neither closed nor held by a running Shunt."""
    agent: str
    repository: str | None
    repository_name: str
    """Enough of its path to tell it from the others."""
    worktree: str | None
    branch: str | None
    opened_at: float
    active_at: float
    model: str | None
    models: list[str]
    effort: str | None
    routes: list[Route]
    reference: Route | None
    """That of its latest decision. None when the record does not say."""
    manual: bool
    rescues: int
    turns: int
    calls: int
    cost_usd: float | None
    """None when any call's cost is unknown. It includes `subscription_usd`."""
    known_cost_usd: float
    subscription_usd: float
    n_cost_unknown: int
    verdict: VerdictValue | None
    reason: str | None
    result: Result
    breakage: Breakage | None
    flag: str | None
    """Set when `result` is a person's word."""
    flags: list[AttemptFlag]
    """Every flag that stands."""
    flag_target: AttemptFlag | None
    """The attempt that a new flag would fall on."""
    reactions: Reactions
    files: list[str]
    more_files: bool
    calibration: Graded | None
    """For a run of `shunt calibrate`, by its hidden tests."""

    @property
    def place(self) -> str:
        return self.repository_name + (f" on {self.branch}" if self.branch else "")

    @property
    def route(self) -> str:
        return words.routes(self.routes) or "no route"

    @property
    def cost(self) -> str:
        return words.cost(self.known_cost_usd, self.n_cost_unknown, self.subscription_usd)

    @property
    def outcome(self) -> str:
        return self.calibration or words.result(self.result, self.reason or "no verdict")

    @property
    def flagged(self) -> str:
        return words.some([f"{each.work} as {each.flag}" for each in self.flags], 3)

    @property
    def changed(self) -> str:
        return words.some(self.files, 2, more=self.more_files)


def list_sessions(
    ledger: Ledger, wanted: SessionFilter | None = None, limit: int = 20, offset: int = 0
) -> list[SessionRow]:
    """The most recently active first."""
    with ledger.snapshot():
        names = repository_names(ledger)
        found = queries.summaries(ledger, wanted or SessionFilter(), limit, offset)
        return [_row(ledger, each, names) for each in found]


def repository_names(ledger: Ledger) -> dict[str, str]:
    return words.repository_names(queries.counters(ledger, ["repository"])["repository"])


def session_row(ledger: Ledger, summary: Summary) -> SessionRow:
    return _row(ledger, summary, repository_names(ledger))


def _row(ledger: Ledger, summary: Summary, names: dict[str, str]) -> SessionRow:
    attempts, latest, spend = summary.attempts.all, summary.attempts.latest, summary.spend
    routes = dict(zip(summary.attempts.decision_ids, summary.routes, strict=True))
    return SessionRow(
        session_id=summary.session_id,
        short_id=short_id(ledger, summary.session_id),
        state="closed" if summary.closed else "live" if ledger.is_leased(summary.session_id, time.time()) else "open",
        agent=summary.agent,
        repository=summary.repository,
        repository_name=names.get(summary.repository or "") or words.repository_name(summary.repository),
        worktree=summary.worktree,
        branch=summary.branch,
        opened_at=summary.opened_at,
        active_at=summary.active_at,
        model=summary.model,
        models=summary.models,
        effort=summary.routes[-1].effort if summary.routes else None,
        routes=summary.routes,
        reference=summary.reference,
        manual=summary.manual,
        rescues=summary.rescues,
        turns=summary.turns,
        calls=spend.calls,
        cost_usd=spend.cost_usd,
        known_cost_usd=spend.known_usd,
        subscription_usd=spend.subscription_usd,
        n_cost_unknown=spend.unknown_calls,
        verdict=latest.verdict if latest else None,
        reason=latest.reason if latest else None,
        result=latest.result if latest else "unchecked",
        breakage=summary.breakage,
        flag=latest.reason if latest and latest.source == "person" else None,
        flags=[_flag(each, routes) for each in attempts if each.by("person")],
        flag_target=_flag(flag_target(attempts), routes) if routes else None,
        reactions=reactions_to(summary.attempts),
        files=summary.files,
        more_files=summary.more_files,
        calibration=_graded(summary.grade) if summary.origin == "calibration" else None,
    )


def _flag(attempt: AttemptState, routes: dict[str, Route]) -> AttemptFlag:
    said = attempt.by("person")
    return AttemptFlag(
        attempt.decision_id, attempt.turn, routes.get(attempt.decision_id), said.reason if said else None
    )


def _graded(grade: Grade | None) -> Graded:
    return "not graded" if grade is None else "solved" if grade.solved else "not solved"


def short_id(ledger: Ledger, session_id: str) -> str:
    neighbours = queries.id_neighbours(ledger, session_id)
    length = SHORT_ID + len(CALIBRATION_PREFIX) * session_id.startswith(CALIBRATION_PREFIX)
    while length < len(session_id) and any(other.startswith(session_id[:length]) for other in neighbours):
        length += 1
    return session_id[:length]


def resolve_session(ledger: Ledger, name: str, cwd: Path | None, now: float) -> str:
    """The session named by an id, a unique prefix, or `last`. With no `cwd`, `last` looks at every worktree."""
    if name == "last":
        return _last(ledger, cwd, now)
    matches = queries.ids_starting(ledger, name, _MATCHES_SHOWN + 1) if name else []
    if not matches:
        raise NotFound(f"No session's id starts with {name!r}. Run `shunt sessions` to list them.")
    if len(matches) > 1 and matches[0] != name:
        raise BadInput(f"Several sessions start with {name!r}: {_listed(ledger, matches)}. Give more of the id.")
    return matches[0]


def _last(ledger: Ledger, cwd: Path | None, now: float) -> str:
    latest = latest_around(ledger, cwd) if cwd else next(iter(queries.summaries(ledger, SessionFilter(), 1)), None)
    if latest is None:
        where = " in this worktree" if cwd else ""
        raise NotFound(f"There is no session{where} yet. Run `shunt sessions` and give an id, or start one.")
    leases = [each for each in queries.leased(ledger, now) if not cwd or each.worktree == latest.worktree]
    launch = next((each.launch for each in leases if each.session_id == latest.session_id), None)
    # An agent says nothing when its user clears or switches the conversation, so the one left behind keeps its lease.
    left = [each for each in leases if launch and each.launch == launch and each.active_position < latest.turn_position]
    live = [each.session_id for each in leases if each not in left or each.session_id == latest.session_id]
    if len(live) > 1:
        raise BadInput(
            f"`last` is ambiguous: {len(live)} sessions are running here ({_listed(ledger, live)}). Give an id."
        )
    return latest.session_id


def latest_around(ledger: Ledger, cwd: Path) -> Summary | None:
    """The search stops at a worktree's root, so that a repository nested in another keeps to its own sessions."""
    cwd = cwd.resolve()
    for folder in (cwd, *cwd.parents):
        if (latest := queries.latest_in(ledger, str(folder))) or is_top_folder(folder):
            return latest
    return queries.latest_in(ledger, None)


def _listed(ledger: Ledger, session_ids: list[str]) -> str:
    shown = ", ".join(short_id(ledger, each) for each in session_ids[:_MATCHES_SHOWN])
    return shown + (" and more" if len(session_ids) > _MATCHES_SHOWN else "")
