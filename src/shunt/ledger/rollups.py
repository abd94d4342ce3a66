"""The sums and counts that reports read in place of the events."""

from collections import Counter
from typing import Literal, TypeAlias

from msgspec import Struct

from shunt.events import Call, CallEnding, Decision, Verdict
from shunt.ledger.summary import Summary

ALL_TIME = ""
"""Stands in for the day in the row that sums every day."""
RECENT = 20

Facet: TypeAlias = Literal["model", "repository", "agent", "routed", "failed"]
"""What spend is summed by. `routed`, by provider, is the calls that the saving compares. `failed` is the tokens of
those of them on whose work a fail stands, by provider and model with a tab between."""
Counts: TypeAlias = dict[tuple[str, str], float]
"""By a counter's name and a key within it."""


class ModelHealth(Struct):
    recent_endings: list[CallEnding] = []
    """How its latest calls ended, oldest first."""
    last_call_at: float = 0.0
    fingerprint: str | None = None
    previous_fingerprint: str | None = None
    fingerprint_changed_at: float | None = None

    def add(self, call: Call) -> None:
        self.recent_endings.append(call.ending)
        del self.recent_endings[:-RECENT]
        self.last_call_at = max(self.last_call_at, call.at)
        if call.fingerprint and call.fingerprint != self.fingerprint:
            if self.fingerprint:
                self.previous_fingerprint, self.fingerprint_changed_at = self.fingerprint, call.at
            self.fingerprint = call.fingerprint


class RecentRuns(Struct):
    """A repository's latest test runs."""

    reasons: list[str | None] = []
    """Oldest first: the reason for each `none`, and None for a run that gave a pass or a fail."""
    details: dict[str, str] = {}
    """The latest detail given for each reason."""

    def add(self, verdict: Verdict) -> None:
        self.reasons.append(verdict.reason if verdict.verdict == "none" else None)
        del self.reasons[:-RECENT]
        if verdict.verdict == "none" and verdict.detail:
            self.details[verdict.reason] = verdict.detail


def session_counts(summary: Summary) -> Counts:
    """What one session adds to the counters. A later event can take any of it back."""
    verified = [standing for standing in summary.standings if standing.verdict in ("pass", "fail")]
    if not summary.live:
        return {("imported", "sessions"): 1, ("imported", "verified"): len(verified)}
    last_of_turn = {standing.turn: standing for standing in summary.standings if standing.verdict}
    keys = [("sessions", "all"), ("agent", summary.agent), ("repository", summary.repository or "")]
    keys += [("verified", str(standing.verdict)) for standing in verified]
    keys += [("source", "person" if standing.flag else "tests") for standing in verified]
    keys += [("none", str(standing.reason)) for standing in summary.standings if standing.verdict == "none"]
    keys += [("turns", str(standing.verdict)) for standing in last_of_turn.values()]
    marks = {
        "verified": verified,
        "unarmed": summary.models and not summary.armed,
        "cost_unknown": summary.spend.unknown_calls,
        "rescued": summary.rescues,
        "rescued_to_pass": summary.rescues and summary.standing and summary.standing.verdict == "pass",
    }
    keys += [("sessions", name) for name, marked in marks.items() if marked]
    return dict(Counter(keys))


def decision_counts(decision: Decision) -> Counts:
    model = decision.route.model
    counts: Counts = {("decisions", decision.reason): 1, ("model", model): 1}
    if decision.propensity:
        weight = 1 / decision.propensity
        counts |= {("free", model): 1, ("weight", model): weight, ("squared_weight", model): weight * weight}
        propensities = {each.model: each.propensity or 0.0 for each in decision.candidates}
        for name, propensity in (propensities | {model: decision.propensity}).items():
            counts |= {("offered", name): 1, ("propensity", name): propensity}
    return counts
