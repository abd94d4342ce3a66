"""What keeps Shunt from working or from learning, as it was recorded, and only while it still holds."""

import time
from collections.abc import Iterator

from msgspec import Struct

from shunt.ledger import queries
from shunt.ledger.rollups import RecentRuns
from shunt.ledger.store import Ledger
from shunt.reports import reasons, words
from shunt.reports.models import model_health
from shunt.reports.sessions import repository_names

RUNS_READ = 10
NONES_FOR_WARNING = 3
KEY_WARNING_SECONDS = 7 * 86400
"""A provider that is given up on never answers again, so its warning must end by itself."""
_KEY_REFUSED = {401: "Check the key or login.", 403: "Check the key or login, and what it is allowed to use."}


class Advice(Struct):
    repository: str | None
    reason: str
    message: str
    at: float
    """When it was last seen."""
    is_warning: bool = True
    """False for a cause that may have been a one-off."""


def current_advice(ledger: Ledger) -> list[Advice]:
    """Refused keys first, and then the latest first."""
    names = repository_names(ledger)
    runs = sorted(queries.recent(ledger, RecentRuns).items(), key=lambda each: -each[1].at)
    causes = (_cause(repository, names.get(repository, repository), recent) for repository, recent in runs)
    return [*_refused_keys(ledger), *filter(None, causes)]


def _refused_keys(ledger: Ledger) -> Iterator[Advice]:
    by_time = sorted(model_health(ledger).items(), key=lambda each: each[1].last_call_at)
    for provider, (model, health) in {health.provider: (model, health) for model, health in by_time}.items():
        step = _KEY_REFUSED.get(health.last_status or 0)
        if step and time.time() - health.last_call_at < KEY_WARNING_SECONDS:
            message = f"{provider} refused its latest call, to {model}, with status {health.last_status}. {step}"
            yield Advice(None, "key_refused", f"{message} `shunt doctor --live` tests it.", health.last_call_at)


def _cause(repository: str, name: str, recent: RecentRuns) -> Advice | None:
    """None once a run has given a pass or a fail again."""
    latest = recent.reasons[-RUNS_READ:]
    if not latest:
        reason, is_warning = "no_change", recent.unchanged >= NONES_FOR_WARNING
        finding = f"no code has changed in {words.count(recent.unchanged, 'turn')}, so there was nothing to check."
        step: str | None = "If the agent did edit, it worked outside this repository: start Shunt where it works."
    elif reason := latest[-1] or "":
        times, mostly = latest.count(reason), latest.count(None) <= len(latest) / 2
        is_warning = reason == "timeout" or (mostly and times >= NONES_FOR_WARNING)
        checks = words.count(len(latest), "check")
        finding = f"{times} of the last {checks} gave no verdict ({reasons.LABELS.get(reason, reason)})."
        step = reasons.advice(reason, recent.detail)
    else:
        return None
    sentences = [f"{name}: {finding}", recent.detail if latest else None, step]
    return Advice(repository or None, reason, " ".join(filter(None, sentences)), recent.at, is_warning)
