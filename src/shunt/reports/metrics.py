"""The ledger's rollups as Prometheus metrics. No label holds a path or a session's id."""

import time
from collections.abc import Iterator, Mapping

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shunt.ledger import queries
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger

_BY_MODEL = {
    "shunt_calls": ("calls", "Requests to providers."),
    "shunt_calls_cost_unknown": ("unknown_calls", "Calls whose cost is unknown, and left out of the totals."),
    "shunt_cost_usd": ("paid_usd", "Known money paid."),
    "shunt_subscription_usd": ("subscription_usd", "The list-price equivalent of subscription usage."),
}
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write", "refresh")
_COUNTED = {
    "decisions": (CounterMetricFamily, "shunt_decisions", "reason", "Decisions made."),
    # A person can overrule a verdict, and a session can resume under another agent, so these can fall.
    "agent": (GaugeMetricFamily, "shunt_sessions", "agent", "Sessions on record."),
    "verified": (
        GaugeMetricFamily,
        "shunt_verified_outcomes",
        "verdict",
        "Attempts whose final verdict is a pass or a fail. A pass is not success: see shunt_attempt_results.",
    ),
    "attempts": (GaugeMetricFamily, "shunt_attempt_results", "result", "Attempts with a verdict, by what it showed."),
    "turns": (GaugeMetricFamily, "shunt_turn_results", "result", "Turns, by what their last attempt showed."),
    "reactions": (
        GaugeMetricFamily,
        "shunt_reactions",
        "reaction",
        "Attempts, by whether their edits were kept or reverted.",
    ),
    "none": (GaugeMetricFamily, "shunt_unverified_attempts", "reason", "Attempts whose verdict is none."),
}


class LedgerCollector(Collector):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("shunt_events", "Events in the ledger.", self._ledger.position())
        live = len(queries.leased(self._ledger, time.time()))
        yield GaugeMetricFamily("shunt_live_sessions", "Sessions that a running Shunt holds.", live)
        yield from self._spend()
        for counter, counts in queries.counters(self._ledger, list(_COUNTED)).items():
            kind, name, label, meaning = _COUNTED[counter]
            yield _filled(kind(name, meaning, labels=[label]), counts)

    def _spend(self) -> Iterator[Metric]:
        by_model = queries.spend_by_name(self._ledger, "model")
        for name, (field, meaning) in _BY_MODEL.items():
            values = {model: getattr(spend, field) for model, spend in by_model.items()}
            yield _filled(CounterMetricFamily(name, meaning, labels=["model"]), values)
        seconds = {model: spend.latency_ms / 1000 for model, spend in by_model.items()}
        yield _filled(CounterMetricFamily("shunt_call_seconds", "Time spent in calls.", labels=["model"]), seconds)
        tokens = CounterMetricFamily("shunt_tokens", "Tokens that providers reported.", labels=["model", "kind"])
        for model, spend in by_model.items():
            for kind in _TOKEN_KINDS:
                tokens.add_metric([model, kind], getattr(spend, f"{kind}_tokens"))
        yield tokens
        calibration = sum(queries.spend_by_name(self._ledger, "calibration").values(), Spend())
        yield CounterMetricFamily("shunt_calibration_usd", "Known money paid for calibration.", calibration.paid_usd)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
