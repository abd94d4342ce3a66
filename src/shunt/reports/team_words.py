"""How the commands and the dashboard put a team's figures into words."""

from typing import TYPE_CHECKING

from shunt.ledger.team.budgets import Limit
from shunt.reports import words
from shunt.reports.control import SESSIONS_NEEDED, Measurement

if TYPE_CHECKING:
    from shunt.reports.team_spend import Outcomes

HEADINGS = (
    "Fixed",
    "Nothing broke",
    "Failed",
    "Unchecked",
    "Handed on",
    "Reverted",
    "Saved, estimated",
    "Cost ratio, measured",
)
METHOD = (
    "A turn counts for the route that ended it. Handed on means failed work that another route took over. "
    "The estimated saving compares each call with the route that the agent asked for. The measured ratio is the cost "
    "of a routed session divided by that of a control, a session left on that route at random. It covers all days, "
    f"comes with a 95% interval, and needs {SESSIONS_NEEDED} sessions of each kind. "
    "Only shared repositories are counted."
)


def budget(limit: Limit) -> str:
    spent = f"{words.dollars(limit.spent_usd)} of {words.dollars(limit.limit_usd)}"
    when = "today" if limit.period == "daily" else "this month"
    return f"{limit.member or 'The team'}: {spent} {when}" + ", which is spent" * limit.is_spent


def cells(outcomes: "Outcomes") -> tuple[str, ...]:
    turns, saving = outcomes.turns, outcomes.saving
    counts = (
        turns.fixed,
        turns.nothing_broke,
        turns.failed,
        turns.unchecked,
        outcomes.handed_on,
        outcomes.reactions.reverted,
    )
    saved = words.dollars(saving.saved_usd) if saving else "-"
    return (*(f"{number:,}" for number in counts), saved, _measured(outcomes.measured))


def _measured(measurement: Measurement | None) -> str:
    if measurement is None:
        return "-"
    if found := measurement.cost_ratio:
        return f"{words.ratio(found.ratio)} ({words.ratio(found.low)} to {words.ratio(found.high)})"
    return f"not yet ({measurement.routed.sessions:,} routed, {words.count(measurement.control.sessions, 'control')})"
