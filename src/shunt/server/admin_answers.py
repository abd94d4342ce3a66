"""What the admin API answers. It all blocks, and runs in a thread."""

import time
from collections.abc import Callable, Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from shunt.config.load import Config
from shunt.errors import BadInput
from shunt.events import Event, RatingValue
from shunt.ledger.calibration import calibrated
from shunt.ledger.queries import SessionFilter
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect
from shunt.reports.allocation import label
from shunt.reports.calibration import calibration_report
from shunt.reports.explain import explain
from shunt.reports.health import loop_health
from shunt.reports.sessions import list_sessions, resolve_session
from shunt.reports.spend import TeamGrouping
from shunt.runtime import feedback
from shunt.server.offload import read_query

_FEEDBACK_SHAPE = (
    'Send {"flag": "good" | "bad" | "clear"} or {"rating": "appropriate" | "too-high" | "too-low" | "unknown" | null}.'
)


class Asked(Struct):
    ledger: Ledger
    config: Config
    session: str
    query: Mapping[str, str]
    body: bytes

    def session_id(self) -> str:
        return resolve_session(self.ledger, self.session, None, time.time())


class SessionsQuery(SessionFilter, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    offset: Annotated[int, Meta(ge=0, le=10**12)] = 0


class TeamSpendQuery(Struct):
    by: TeamGrouping = "member"
    days: Annotated[int, Meta(ge=1, le=36_500)] = 30


class LabelQuery(Struct):
    message: str


class Feedback(Struct, forbid_unknown_fields=True):
    flag: feedback.Flag | UnsetType = UNSET
    rating: Literal[RatingValue, "clear"] | UnsetType | None = UNSET
    fact: Literal["exposed"] | UnsetType = UNSET
    turn: int | None = None
    decision_id: str | None = None
    message_id: str | None = None


def _sessions(asked: Asked) -> object:
    query = read_query(asked.query, SessionsQuery)
    return list_sessions(asked.ledger, query, query.limit, query.offset)


def _calibrations(asked: Asked) -> object:
    return [calibration_report(asked.ledger, asked.config, *each) for each in calibrated(asked.ledger)]


def _team_spend(asked: Asked) -> object:
    query = read_query(asked.query, TeamSpendQuery)
    with connect(asked.config.team_url) as team:
        from shunt.reports.team_spend import first_day, team_spend

        return team_spend(team, [query.by], first_day(team, query.days))[0]


def _label(asked: Asked) -> object:
    return label(asked.ledger, asked.session_id(), read_query(asked.query, LabelQuery).message)


def _feedback(asked: Asked) -> Event:
    """Returns the event once it is committed."""
    given = _read_feedback(asked.body)
    ledger, session_id, now = asked.ledger, asked.session_id(), time.time()
    if given.message_id is not None and (given.rating is UNSET or given.turn is not None or given.decision_id):
        raise BadInput("`message_id` says which reply a rating is for. Give it with `rating` alone.")
    if given.rating is not UNSET:
        rating = None if given.rating == "clear" else given.rating
        return feedback.rate(ledger, session_id, rating, now, given.turn, given.message_id, given.decision_id)
    if given.flag is not UNSET:
        if given.decision_id:
            raise BadInput("A flag is for a turn, not a decision. Give it `turn`, or nothing.")
        return feedback.flag(ledger, session_id, given.flag, now, given.turn)
    if given.decision_id is None or given.turn is None:
        raise BadInput("An exposure must say which rating bar was seen. Give it `decision_id` and `turn`.")
    return feedback.expose(ledger, session_id, given.decision_id, given.turn, now)


def _read_feedback(body: bytes) -> Feedback:
    try:
        given = msgspec.json.decode(body.decode("utf-8-sig"), type=Feedback)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"The feedback cannot be read: {error}. {_FEEDBACK_SHAPE}") from None
    if [given.flag, given.rating, given.fact].count(UNSET) != 2:
        raise BadInput(f"Feedback holds exactly one of flag, rating and fact. {_FEEDBACK_SHAPE}")
    return given


_ANSWERS: dict[str, Callable[[Asked], object]] = {
    "position": lambda asked: {"position": asked.ledger.position()},
    "loop-health": lambda asked: loop_health(asked.ledger, asked.config),
    "calibrations": _calibrations,
    "team-spend": _team_spend,
    "sessions": _sessions,
    "session": lambda asked: explain(asked.ledger, asked.session_id()),
    "label": _label,
    "feedback": _feedback,
}


def answer(name: str, asked: Asked) -> bytes:
    return msgspec.json.encode(_ANSWERS[name](asked))
