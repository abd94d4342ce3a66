"""An explanation in plain words."""

from collections.abc import Iterable, Iterator

from shunt.attempts import result_of
from shunt.events import DOCTOR_PREFIX, Allocation, Candidate
from shunt.ledger.spend import Spend
from shunt.pool import Route
from shunt.reports import reasons, words
from shunt.reports.explain import AttemptView, DecisionView, Explanation, ReactionView, VerdictView
from shunt.reports.words import count, dollars, percent

TESTS_SHOWN = 10
MANUAL_RATING = "You chose that model yourself, so `shunt report` leaves this turn out."
_FACTS = {"exposed": "you saw the rating buttons", "manual-switch": "you switched to another model"}
_CHOSEN = ("planned", "explored", "reference", "neighbours", "cold_start", "depth")
"""In the middle of a session these have no propensity, though nothing imposed them."""


def explain_lines(story: Explanation) -> list[str]:
    session = story.session
    lines = [
        f"Session {story.session_id}",
        f"  {session.agent} in {session.place}, from {words.moment(session.opened_at)}, {session.state}",
        f"  {session.route}: {session.outcome}. {count(session.turns, 'turn')}, cost {session.cost}.",
    ]
    if session.flags:
        lines.append(f"  You flagged {session.flagged}.")
    if session.reactions.words:
        lines.append(f"  Edits: {session.reactions.words}.")
    if session.breakage:
        lines.append(f"  Tests that passed earlier are {words.breakage(session.breakage)}")
    for number, (decision, previous) in enumerate(zip(story.decisions, [None, *story.decisions], strict=False), 1):
        lines += ["", f"Decision {number}: {words.route(decision.route)}, reason {decision.reason}"]
        lines += _indented(_decision_lines(decision, previous))
    if notes := closing_notes(story):
        lines += ["", *notes]
    return lines


def decision_notes(decision: DecisionView, previous: DecisionView | None) -> list[str]:
    """A session may decide on every turn, so the terms that are as they were for the decision before are left out."""
    told = _terms(previous) if previous else []
    notes = [f"Why: {decision.why}.", decision.note, *(each for each in _terms(decision) if each not in told)]
    given_up, usage = decision.context.cached_tokens, decision.first_usage
    moved = not previous or previous.route != decision.route
    if given_up and moved and (not usage or usage.cache_read_tokens < given_up / 2):
        notes.append(f"The switch lost about {count(given_up, 'cached token')}, which the new route had to read again.")
    return list(filter(None, [*notes, _depth(decision.allocation)]))


def shows_candidates(decision: DecisionView, previous: DecisionView | None) -> bool:
    """Not for a turn on which the judge moved only the effort."""
    effort_only = decision.reason == "depth" and previous is not None and previous.model == decision.model
    return decision.has_estimates and not effort_only


def _terms(decision: DecisionView) -> list[str]:
    notes = [_reference(decision)]
    if decision.propensity is not None:
        notes.append(f"Chance that {decision.strategy} would pick this route: {percent(decision.propensity)}.")
    elif not (decision.previous_id and decision.reason in _CHOSEN):
        notes.append("Nothing was left to chance in this choice.")
    if decision.candidates and not decision.has_estimates:
        notes.append(f"Candidates, with no estimates: {', '.join(map(candidate_route, decision.candidates))}.")
    if len(decision.ladder) > 1:
        notes.append(f"Order to try if the work fails: {' → '.join(map(words.route, decision.ladder))}.")
    if decision.fingerprint:
        version = f"Model version, as the provider gave it: {decision.fingerprint}"
        notes.append("; ".join(filter(None, [version, decision.fingerprint_note])) + ".")
    return notes


def closing_notes(story: Explanation) -> list[str]:
    session, notes = story.session, []
    if story.undecided_spend.calls:
        is_a_check = session.session_id.startswith(DOCTOR_PREFIX)
        what = "The checks of `shunt doctor --live`" if is_a_check else "Session titles"
        notes.append(f"{what}, not routed: {spend_words(story.undecided_spend)}.")
    if story.judge_spend.calls:
        notes.append(f"Rating how hard the prompts were: {spend_words(story.judge_spend)}.")
    if story.refreshes:
        notes.append(story.refreshes.words)
    if session.subscription_usd:
        notes.append(f"{dollars(session.subscription_usd)} is subscription usage at list price, not money paid.")
    if session.n_cost_unknown:
        notes.append(
            f"The cost of {count(session.n_cost_unknown, 'call')} is unknown: the provider reported no cost, and "
            "token counts or a price are missing. You can set a model's price in models.yaml."
        )
    if grade := story.grade:
        notes.append(
            f"By the hidden tests of commit {grade.task[:12]}, the task was {session.calibration}. "
            f"In daily use the verdict would have been: {words.result(result_of(grade), grade.reason)}."
        )
    elif story.decisions and not story.verdicts and not session.calibration:
        if not story.decisions[-1].context.armed:
            notes.append(f"No verdict: {reasons.VERDICTS['not_armed']}. {reasons.ADVICE['not_armed']}")
        elif session.state != "closed":
            notes.append(f"No verdict yet. `shunt close {session.short_id}` runs the tests now.")
    return notes


def spend_words(spend: Spend) -> str:
    cost = words.cost(spend.known_usd, spend.unknown_calls, spend.subscription_usd)
    text = f"{count(spend.calls, 'call')}, cost {cost}"
    if spend.prompt_tokens:
        cached = percent(spend.cache_hit_rate)
        text += f", {spend.prompt_tokens:,} tokens in ({cached} cached), {spend.output_tokens:,} out"
    return text


def attempt_notes(attempt: AttemptView, *, feedback: bool = True) -> list[str]:
    parts = {
        "Calls that did not complete": words.tally(attempt.troubles),
        "Signals": words.tally(attempt.signals),
        "Changed": words.some(attempt.files, 6),
        "Edits": _reaction(attempt.reaction) if attempt.reaction else "",
    }
    if feedback:
        parts |= {"Rating": attempt.rating or "", "Also": ", ".join(_FACTS[each] for each in attempt.facts)}
    return [f"{title}: {text}" for title, text in parts.items() if text]


def verdict_sentences(verdict: VerdictView, times: int) -> str:
    parts = [verdict.headline]
    if times > 1:
        parts.append(f"This happened {times} times in a row.")
    if (verdict.seconds or 0) >= 1:
        parts.append(f"The tests took {verdict.seconds:.0f} s.")
    return " ".join(filter(None, parts))


def candidate_route(candidate: Candidate) -> str:
    return words.route(Route(candidate.model, candidate.effort))


def _reaction(found: ReactionView) -> str:
    commit = f" {'in' if found.reaction == 'kept' else 'by'} commit {found.commit[:12]}" if found.commit else ""
    return f"{found.reaction}{commit}{', but your flag overrides that' if found.outranked else ''}"


def _reference(decision: DecisionView) -> str:
    if decision.reference is None:
        return "Without Shunt: not recorded."
    if decision.reference == decision.route:
        return f"Without Shunt: {words.route(decision.reference)}, the same route."
    ratio = decision.reference_cost_ratio
    cost = f", expected to cost {words.ratio(ratio)} times as much" if ratio else ""
    return f"Without Shunt: {words.route(decision.reference)}{cost}."


def _decision_lines(decision: DecisionView, previous: DecisionView | None) -> Iterator[str]:
    yield from decision_notes(decision, previous)
    if shows_candidates(decision, previous):
        yield "Candidates:"
        width = max(len(candidate_route(candidate)) for candidate in decision.candidates)
        yield from _indented(f"{candidate_route(each):<{width}}  {_candidate(each)}" for each in decision.candidates)
    attempts = [attempt for attempt in decision.attempts if not attempt.is_empty]
    if len(attempts) > 1:
        yield f"In all: {spend_words(decision.spend)}"
    for attempt in attempts:
        yield f"Turn {attempt.turn}: {spend_words(attempt.spend)}"
        yield from _indented(attempt_notes(attempt))
        for verdict, times in attempt.distinct_verdicts:
            yield from _indented(_verdict_lines(verdict, times))
        if attempt.overrules_last_verdict:
            yield f"  Final result: {words.result(attempt.result, attempt.reason)}."


def _candidate(candidate: Candidate) -> str:
    chance = "no estimate" if candidate.chance is None else f"{percent(candidate.chance)} chance to solve it"
    cost = "" if candidate.cost_usd is None else f", about {dollars(candidate.cost_usd)} an attempt"
    propensity = "" if candidate.propensity is None else f"; picked {percent(candidate.propensity)} of the time"
    return f"{chance}{cost}, from {count(candidate.verdicts, 'verdict')}{propensity}"


def _depth(allocation: Allocation) -> str | None:
    if allocation.judge_failure:
        return (
            f"Difficulty: {allocation.depth}, because the prompt could not be rated: "
            f"{allocation.judge_failure.rstrip('.')}."
        )
    if not allocation.judge_model:
        return None
    text = f"Difficulty: {allocation.depth}, rated by {allocation.judge_model}"
    if allocation.certainty is not None:
        text += f", with certainty {percent(allocation.certainty)}"
    shares = ", ".join(f"{depth} {percent(share)}" for depth, share in (allocation.probabilities or {}).items())
    return f"{text} ({shares}). Certainty is not a chance of success." if shares else f"{text}."


def _verdict_lines(verdict: VerdictView, times: int) -> Iterator[str]:
    yield f"Verdict: {words.result(verdict.result, verdict.reason)}. {verdict_sentences(verdict, times)}".rstrip()
    yield from _indented(filter(None, [verdict.advice]))
    for title, tests in verdict.test_lists.items():
        rest = [f"and {len(tests) - TESTS_SHOWN} more; --json lists them all"] if len(tests) > TESTS_SHOWN else []
        yield from _indented([f"{title}:", *_indented([*tests[:TESTS_SHOWN], *rest])])


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
