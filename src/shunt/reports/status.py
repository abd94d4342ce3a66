"""One line on a session: the real model, the cost so far and the last verdict."""

from shunt.events import Verdict
from shunt.ledger.store import Ledger
from shunt.ledger.summary import Summary
from shunt.reports import words


def status_line(ledger: Ledger, summary: Summary) -> str:
    spend = summary.spend
    model = (summary.model or "no decision yet") + (" (rescued)" if summary.rescues else "")
    cost = words.cost(spend.known_usd, spend.unknown_calls, spend.subscription_usd)
    return f"shunt · {model} · {cost} · {verdict_words(ledger, summary)}"


def verdict_words(ledger: Ledger, summary: Summary) -> str:
    standing = summary.standing
    if standing is None:
        return "no verdict yet"
    said = f"{standing.verdict} ({standing.reason})"
    if standing.flag or (standing.verdict != "fail" and standing.reason != "left_red"):
        return said
    verdict = next(
        event
        for event in reversed(ledger.session_events(summary.session_id))
        if isinstance(event, Verdict)
        and (event.decision_id, event.turn, event.source) == (standing.decision_id, standing.turn, "tests")
    )
    return f"{said}: {words.some(verdict.broke or verdict.failing, 1)}"
