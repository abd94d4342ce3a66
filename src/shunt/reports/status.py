"""One line on a session: the real route, the cost so far and how its work came out."""

import time

from shunt.attempts import Attempts, Outcome
from shunt.events import DecisionReason, Verdict
from shunt.ledger.store import Ledger
from shunt.ledger.summary import Summary
from shunt.reports import words
from shunt.reports.accounts import plan_words

_MOVES: dict[DecisionReason | None, str] = {
    "rescue": " (rescued)",
    "failover": " (fallback)",
    "asked": " (you asked)",
    "reverted": " (after a revert)",
    "plan_mode": " (since plan mode)",
}


def status_line(ledger: Ledger, summary: Summary) -> str:
    spend = summary.spend
    route = words.route(summary.routes[-1]) if summary.routes else "no route yet"
    cost = words.cost(spend.known_usd, spend.unknown_calls, spend.subscription_usd)
    if plan := plan_words(summary.plan, time.time()):
        cost += f" · {plan}"
    verdict = verdict_words(ledger, summary, tests_shown=1)
    return f"shunt · {route}{_MOVES.get(summary.reason, '')} · {cost} · {verdict}"


def verdict_words(ledger: Ledger, summary: Summary, tests_shown: int = 3) -> str:
    latest = summary.attempts.latest
    text = words.result(latest.result, latest.reason) if latest else "no verdict yet"
    if latest and (tests := _failing_tests(ledger, summary, latest)):
        text += f": {words.some(tests, tests_shown)}"
    return f"{text}; {words.breakage(summary.breakage, tests_shown)}" if summary.breakage else text


def _failing_tests(ledger: Ledger, summary: Summary, outcome: Outcome) -> tuple[str, ...]:
    left_red = outcome.reason == "left_red" and not summary.breakage
    if outcome.source != "tests" or not (outcome.verdict == "fail" or left_red):
        return ()
    attempts, wanted = Attempts(), (outcome.decision_id, outcome.turn, "tests")
    taken = [event for event in ledger.session_events(summary.session_id, (Verdict,)) if attempts.add(event)]
    its = [each for each in taken if isinstance(each, Verdict) and (each.decision_id, each.turn, each.source) == wanted]
    return its[-1].broke or its[-1].failing
