"""The measured cost of routing: sessions routed away, against those drawn at random to stay on the reference."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct

from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.reports import words
from shunt.reports.results import Results
from shunt.reports.shares import Z_95, Interval, gap, share

SESSIONS_NEEDED = 30
"""In each arm. It is fixed beforehand: waiting for a narrow interval would favour samples that missed the dear tail."""


class Arm(Struct):
    sessions: int
    """Closed, and of known cost."""
    unknown_cost_sessions: int
    mean_usd: float | None
    """Subscription usage is in it, at list price."""
    turns: Results


class CostRatio(Struct):
    """The mean cost of a routed session over that of a control, with its 95% interval."""

    ratio: float
    low: float
    high: float


class Measurement(Struct):
    """Of every day on record."""

    routed: Arm
    control: Arm
    cost_ratio: CostRatio | None
    """None until each arm has `sessions_needed`, and while either has cost nothing."""
    failure_gap: Interval | None
    """The share of checked turns that ended failed: the routed less the controls. None until each arm has enough."""
    sessions_needed: int = SESSIONS_NEEDED


def measure(ledger: Ledger) -> Measurement | None:
    return measurement_of(queries.counters(ledger, ("routed", "control", "routed_turns", "control_turns")))


def measurement_of(counters: Mapping[str, Mapping[str, float]]) -> Measurement | None:
    """None when no session was drawn."""
    if not counters["routed"] and not counters["control"]:
        return None
    routed, control = (_arm(counters[name], counters[f"{name}_turns"]) for name in ("routed", "control"))
    return Measurement(
        routed, control, cost_ratio(counters["routed"], counters["control"]), _failure_gap(routed, control)
    )


def cost_ratio(routed: Mapping[str, float], control: Mapping[str, float]) -> CostRatio | None:
    """From each arm's `cost_sums`, by the delta method on the logarithm of the ratio."""
    if any(arm.get("sessions", 0) < SESSIONS_NEEDED or arm.get("usd", 0) <= 0 for arm in (routed, control)):
        return None
    # Costs are heavy-tailed, so a small arm that has met no dear session yet understates both its mean and its spread.
    # Each arm is therefore given the larger of the two spreads.
    spread = max(_relative_variance(routed), _relative_variance(control))
    margin = Z_95 * math.sqrt(spread * sum(arm["squared_weight"] / arm["weight"] ** 2 for arm in (routed, control)))
    ratio = _mean(routed) / _mean(control)
    return CostRatio(ratio, ratio * math.exp(-margin), ratio * math.exp(margin))


def measurement_words(measured: Measurement) -> Iterator[str]:
    yield from cost_words(measured)
    if measured.cost_ratio or measured.failure_gap:
        yield from quality_words(measured)


def quality_answer(measured: Measurement | None) -> str:
    """To "did the work get worse?". Never a plain no, since tests miss most failures."""
    found = measured.failure_gap if measured else None
    if found is None:
        return "Not known yet"
    return "Yes, more of it failed" if found.low > 0 else "No clear rise in failures"


def quality_words(measured: Measurement | None) -> Iterator[str]:
    if measured and (found := measured.failure_gap):
        value, low, high = (_points(each) for each in (found.value, found.low, found.high))
        yield (
            f"Failure rate of checked turns, routed sessions minus controls: {value} points (95% interval {low} to "
            f"{high})."
        )
    else:
        so_far = "No session has been put in either group yet."
        if measured:
            so_far = f"It has {_checked(measured.routed):,} and {_checked(measured.control):,}."
        yield (
            f"To compare, Shunt needs {SESSIONS_NEEDED} routed sessions and {SESSIONS_NEEDED} left on the agent's own "
            f"route at random, with {SESSIONS_NEEDED} checked turns in each group. {so_far}"
        )
    if measured:
        yield f"Routed turns: {measured.routed.turns.words}."
        yield f"Control turns: {measured.control.turns.words}."


def cost_words(measured: Measurement) -> Iterator[str]:
    routed, control, found = measured.routed, measured.control, measured.cost_ratio
    arms = f"{words.count(routed.sessions, 'routed session')} and {words.count(control.sessions, 'control')}"
    if found:
        yield (
            f"Measured over all days: a routed session cost {words.ratio(found.ratio)} times as much as one left on "
            f"the agent's own route at random (95% interval {words.ratio(found.low)} to {words.ratio(found.high)}; "
            f"{arms})."
        )
    elif min(routed.sessions, control.sessions) < SESSIONS_NEEDED:
        yield (
            f"No measured saving yet: it takes {SESSIONS_NEEDED} routed sessions and {SESSIONS_NEEDED} controls, "
            f"which are sessions left on the agent's own route at random. So far: {arms}."
        )
    else:
        yield f"No measured saving: of {arms}, one group has cost nothing."
    if unknown := routed.unknown_cost_sessions + control.unknown_cost_sessions:
        yield f"That leaves out {words.count(unknown, 'session')} of unknown cost."


def _points(gap: float) -> str:
    """The answer turns on a bound's sign, so a small one is never rounded to zero."""
    points = 100 * gap
    return "0" if not points else f"{points:+.0f}" if abs(points) >= 1 else f"{points:+.1g}"


def _failure_gap(routed: Arm, control: Arm) -> Interval | None:
    if min(_checked(routed), _checked(control)) < SESSIONS_NEEDED:
        return None
    return gap(*(share(arm.turns.failed / arm.turns.checked, _checked(arm)) for arm in (routed, control)))


def _checked(arm: Arm) -> int:
    """The turns of one session are alike, so the sample is no larger than its sessions."""
    return min(arm.turns.checked, arm.sessions + arm.unknown_cost_sessions)


def _arm(sums: Mapping[str, float], turns: Mapping[str, float]) -> Arm:
    sessions = int(sums.get("sessions", 0))
    return Arm(sessions, int(sums.get("unknown", 0)), _mean(sums) if sessions else None, Results.of(turns))


def _mean(sums: Mapping[str, float]) -> float:
    return sums.get("usd", 0) / sums["weight"]


def _relative_variance(sums: Mapping[str, float]) -> float:
    """The square of the coefficient of variation."""
    unbiased = sums["sessions"] / (sums["sessions"] - 1)
    return max(0.0, sums.get("squared_usd", 0) / sums["weight"] / _mean(sums) ** 2 - 1) * unbiased
