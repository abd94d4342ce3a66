"""Boils a decision's verdicts down to the one outcome that is learned from."""

from msgspec import Struct

from shunt.events import Verdict

_BLIND = frozenset({"not_armed", "interrupted", "overlap", "timeout", "environment", "flaky"})


def could_not_look(verdict: Verdict) -> bool:
    """Such a `none` says nothing about the work, so what was known of the turn stands."""
    return verdict.verdict == "none" and verdict.reason in _BLIND


class Label(Struct, frozen=True, array_like=True, gc=False):
    turn: int
    passed: bool
    reason: str
    by_person: bool


def revised(labels: tuple[Label, ...], verdict: Verdict) -> tuple[Label, ...]:
    """A verdict replaces the one that the same source gave to the same turn. The result is in order of rank."""
    if could_not_look(verdict):
        return labels
    by_person = verdict.source == "person"
    kept = [label for label in labels if (label.by_person, label.turn) != (by_person, verdict.turn)]
    if verdict.verdict != "none":
        kept.append(Label(verdict.turn, verdict.verdict == "pass", verdict.reason, by_person))
    kept.sort(key=lambda label: (label.by_person, label.turn))
    # The tests can withdraw only their latest, so the one before it is all that can come back.
    by_tests = sum(not label.by_person for label in kept)
    return tuple(kept[max(0, by_tests - 2) :])


def outcome(labels: tuple[Label, ...]) -> Label | None:
    """A person's last verdict, else the tests' last."""
    return labels[-1] if labels else None
