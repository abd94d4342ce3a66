import pytest

from shunt.config.paths import ledger_path
from shunt.events import Candidate
from shunt.ledger.store import Ledger
from shunt.pool import Route
from shunt.reports.models import model_health
from tests.support.ledgers import NOW, call, command, decision, rescue, session, use_scripted_pool, verdict, write


@pytest.fixture(autouse=True)
def _pool():
    use_scripted_pool()


def health(block):
    return command("health", "--json")[block]


def write_sessions(names, *arguments, **opening):
    write(*(event for name in names for event in session(str(name), *arguments, **opening)))


def test_an_empty_ledger_is_reported_without_alarm():
    assert health("verification")["verified_outcomes"] == health("cost")["n_cost_unknown"] == 0
    assert "it takes 20 sessions, and Shunt has 0" in command("health")


def test_an_attempt_is_one_outcome_however_many_verdicts_it_gets():
    write(*session("a", outcome="fail"), verdict("a"), verdict("a", "fail", source="person", reason="bad"))
    write(*session("b"), *session("c", outcome="none"), *session("d", outcome=None), *session("bench:1"))
    found = health("verification")
    keys = ("verified_outcomes", "by_tests", "by_person", "imported", "passed", "failed", "sessions", "none_reasons")
    assert [found[key] for key in keys] == [3, 1, 1, 1, 1, 1, 4, {"timeout": 1}]


def test_label_coverage_counts_only_embedded_sessions():
    write(*session("a"), *session("b", outcome=None), *session("c"))
    assert health("label_coverage") == {"embedded_sessions": 0, "verified_sessions": 0, "coverage": None}
    with Ledger(ledger_path()) as ledger:
        ledger.db.execute("INSERT INTO tasks (session_id, vector) VALUES ('a', x'00'), ('b', x'00'), ('c', NULL)")
    assert health("label_coverage") == {"embedded_sessions": 2, "verified_sessions": 1, "coverage": 0.5}


def test_cost_counts_unknown_sessions_and_leaves_imports_out():
    write(*session("a"), *session("b"), *session("bench:1"), call("bench:1", cost_usd=None))
    write(call("b", cost_usd=None))
    write(call("b", cost_usd=None))
    cost = health("cost")
    assert [cost[key] for key in ("total_usd", "n_cost_known", "n_cost_unknown", "calls_cost_unknown")] == [
        0.02,
        1,
        1,
        2,
    ]


def test_advice_comes_when_verdicts_keep_coming_out_none_and_goes_when_they_stop():
    for name in "abc":
        assert health("verification")["advice"] == []
        write(*session(name, outcome=None), verdict(name, "none", reason="environment", detail="No pytest."))
        write(verdict(name, "none", reason="no_change", turn=2))
        write(verdict(name, "none", reason="superseded", turn=3))
    assert "shop: 3 of the last 3 checks gave no verdict (tests could not run)" in command("health")
    assert "No pytest." in health("verification")["advice"][0]["message"]
    write_sessions("defg")
    assert health("verification")["advice"] == []


def test_one_timeout_is_enough_for_advice():
    write(*session("a"), *session("b", outcome="none"))
    assert "Raise router.capture.verify_timeout_seconds" in command("health")


def test_propensity_support_names_a_model_that_is_never_tried():
    candidates = (Candidate("small", propensity=0.8), Candidate("middle", propensity=0.2), Candidate("large"))
    write(decision("a", propensity=0.8, candidates=candidates), rescue("a"))
    support = health("propensity_support")
    assert (support["free_decisions"], support["imposed_decisions"]) == (1, 1)
    assert [(each["mean_propensity"], each["supported"]) for each in support["models"]] == [
        (0.8, True),
        (0.2, True),
        (0, False),
    ]


@pytest.mark.parametrize(("model", "guard"), [("large", True), ("small", False)])
def test_collapse_needs_twenty_live_sessions_and_guards_only_the_dearest(model, guard):
    write_sessions([*range(19), *(f"bench:{number}" for number in range(30))], model)
    assert not health("routing_collapse")["alarm"]
    write_sessions([19], model)
    collapse = health("routing_collapse")
    assert (collapse["alarm"], collapse["guard"]) == (True, guard)
    assert f"{model} took 100% of the last 20 sessions" in command("health")


def test_model_health_keeps_recent_endings_and_the_fingerprint_before():
    write(*[call(fingerprint="v1")] * 30, call(fingerprint="v2", at=NOW + 1), call(ending="outage", at=NOW + 2))
    with Ledger(ledger_path()) as ledger:
        small = model_health(ledger)["small"]
    assert small.recent_endings == ["completed"] * 19 + ["outage"]
    assert (small.last_call_at, small.fingerprint, small.previous_fingerprint) == (NOW + 2, "v2", "v1")


def test_a_ledger_replaced_under_a_running_server_is_read_afresh():
    write_sessions("ab", "large")
    assert health("routing_collapse")["shares"] == {"large": 1}
    ledger_path().unlink()
    write_sessions("xyz")
    assert health("routing_collapse")["shares"] == {"small": 1}


def test_support_is_by_route_and_a_model_adds_up_its_efforts():
    efforts = (Candidate("large", propensity=0.995, effort="high"), Candidate("large", propensity=0.005, effort="low"))
    write(decision(route=Route("large", "high"), propensity=0.995, candidates=efforts))
    support = health("propensity_support")
    routes = [(each["effort"], each["supported"]) for each in support["routes"] if each["model"] == "large"]
    assert routes == [("low", False), ("high", True)]
    assert support["models"][-1]["mean_propensity"] == pytest.approx(1)
    assert "large (low effort): picked 0 times" in command("health")
