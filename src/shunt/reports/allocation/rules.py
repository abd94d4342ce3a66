"""How a decision is grouped and classed, whichever source it came from."""

from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from shunt.events import RatingValue

TurnEnding: TypeAlias = Literal["finished", "aborted-user", "parent-cancelled", "unknown"]
Class: TypeAlias = Literal["explicit", "negative", "implicit-ok", "inconclusive", "unobserved"]

RATINGS: tuple[RatingValue, ...] = get_args(RatingValue)
CLASSES: tuple[Class, ...] = get_args(Class)
CLASS_WORDS: dict[str, str] = {
    "explicit": "rated",
    "negative": "interrupted or switched",
    "implicit-ok": "went on without rating",
    "inconclusive": "unclear",
    "unobserved": "never saw the rating buttons",
}
CAUSES = ("aborted-user", "manual-switch")
OBSERVED_DECISIONS = 20
OBSERVED_SESSIONS = 3


class Origin(IntEnum):
    """Keeps groups apart even when a family has another group's name."""

    FAMILY = 0
    NO_FAMILY = 1
    HISTORICAL = 2
    NO_SNAPSHOT = 3


class Group(Struct, frozen=True, order=True, array_like=True, gc=False):
    origin: Origin
    name: str


class Subgroup(Struct, frozen=True, order=True, array_like=True, gc=False):
    group: Group
    model: str
    depth: str


NO_SNAPSHOT = Group(Origin.NO_SNAPSHOT, "unknown")
_NO_FAMILY = Group(Origin.NO_FAMILY, "no-family")


def group_of(family: str | None, policy_version: object = None, mapping_version: object = None) -> Group:
    if family:
        return Group(Origin.FAMILY, family)
    if policy_version is None and mapping_version is None:
        return _NO_FAMILY
    versions = ("unknown" if version is None else str(version) for version in (policy_version, mapping_version))
    return Group(Origin.HISTORICAL, "/".join(versions))


class Reception(Struct, frozen=True, gc=False):
    """What the user said of one decision, and what they did."""

    rating: RatingValue | None = None
    conflict: bool = False
    exposed: bool = False
    """Validly so: see `is_valid_exposure`."""
    switched: bool = False
    ending: TurnEnding = "unknown"
    continued: bool = False


def current_rating(events: Iterable[tuple[str, RatingValue | None]]) -> tuple[RatingValue | None, bool]:
    """From each event's message and rating, in append order: the rating that stands, and whether messages disagree."""
    by_message: dict[str, RatingValue] = {}
    for message_id, rating in events:
        by_message.pop(message_id, None)
        if rating:
            by_message[message_id] = rating
    current = list(by_message.values())
    return (current[-1] if current else None), len(set(current)) > 1


def is_valid_exposure(exposed_at: float | None, continued_at: float | None) -> bool:
    """Looking back at a turn after going on is not a chance to object to it."""
    return exposed_at is not None and (continued_at is None or exposed_at < continued_at)


def class_of(reception: Reception) -> Class:
    if reception.rating:
        return "explicit"
    if reception.ending == "aborted-user" or reception.switched:
        return "negative"
    if not reception.exposed:
        return "unobserved"
    return "implicit-ok" if reception.ending == "finished" and reception.continued else "inconclusive"


@cache
def columns_of(reception: Reception) -> tuple[str, ...]:
    """The counts that a decision received in this way adds one to."""
    its_class = class_of(reception)
    said = "conflict" if reception.conflict else reception.rating
    applies = {
        "decisions": True,
        f"feedback.{reception.rating or 'unrated'}": True,
        f"class.{its_class}": True,
        "conflicts": reception.conflict,
        "exposed": reception.exposed,
        f"explicit.{said}": its_class == "explicit",
        f"exposedExplicit.{said}": its_class == "explicit" and reception.exposed,
        "negative.aborted-user": its_class == "negative" and reception.ending == "aborted-user",
        "negative.manual-switch": its_class == "negative" and reception.switched,
    }
    return tuple(column for column, counted in applies.items() if counted)


def conclusion(decisions: int, sessions: int) -> Literal["observed", "insufficient-sample"]:
    return "observed" if decisions >= OBSERVED_DECISIONS and sessions >= OBSERVED_SESSIONS else "insufficient-sample"
