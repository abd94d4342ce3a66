"""What the admin API answers. It all blocks, and runs in a thread."""

import time
from collections.abc import Callable, Mapping
from typing import Annotated, Literal, TypeAlias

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
from shunt.reports.outlook import repository_outlook
from shunt.reports.sessions import list_sessions, resolve_session
from shunt.reports.spend import Grouping, TeamGrouping, first_day, spend_report
from shunt.runtime import feedback
from shunt.server.offload import read_query

Days: TypeAlias = Annotated[int, Meta(ge=1, le=36_500)]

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


class SpendQuery(Struct):
    by: Grouping = "day"
    days: Days = 30


class ModelsQuery(Struct):
    repository: str | None = None


class TeamSpendQuery(Struct):
    by: TeamGrouping = "member"
    days: Days = 30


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


def _spend(asked: Asked) -> object:
    query = read_query(asked.query, SpendQuery)
    return spend_report(asked.ledger, query.by, first_day(query.days, time.time()))


def _models(asked: Asked) -> object:
    return repository_outlook(asked.ledger, asked.config, read_query(asked.query, ModelsQuery).repository)


def _calibrations(asked: Asked) -> object:
    return [calibration_report(asked.ledger, asked.config, *each) for each in calibrated(asked.ledger)]


def _team_spend(asked: Asked) -> object:
    query = read_query(asked.query, TeamSpendQuery)
    with connect(asked.config.team_url) as team:
        from shunt.reports import team_spend

        return team_spend.team_spend(team, [query.by], team_spend.first_day(team, query.days))[0]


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
        return feedback.flag(ledger, session_id, given.flag, now, given.turn, given.decision_id)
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
    "spend": _spend,
    "models": _models,
    "calibrations": _calibrations,
    "team-spend": _team_spend,
    "sessions": _sessions,
    "session": lambda asked: explain(asked.ledger, asked.session_id()),
    "label": _label,
    "feedback": _feedback,
}


def answer(name: str, asked: Asked) -> bytes:
    return msgspec.json.encode(_ANSWERS[name](asked))
