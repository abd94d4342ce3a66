"""On any ledger, the dashboard, the admin API and the commands give the same figures."""

import random
from itertools import chain, zip_longest

import pytest

from shunt.events import Call, Reaction
from shunt.ledger.spend import day_of
from shunt.pool import Route
from shunt.reports import words
from shunt.reports.results import Results
from shunt.reports.spend import first_day
from tests.support import ledgers
from tests.support.dashboards import dashboard
from tests.support.ledgers import NOW, PRICES, command

VERDICTS = [
    ("pass", "proved", "tests"),
    ("pass", "no_regression", "tests"),
    ("fail", "broke", "tests"),
    *(("none", reason, "tests") for reason in ("no_change", "timeout", "superseded")),
    ("pass", "good", "person"),
    ("fail", "bad", "person"),
    ("none", "cleared", "person"),
]


def any_session(rng, name):
    at, number = NOW - rng.choice([0, 3, 8, 40]) * 86400, 0
    yield ledgers.opened(name, at=at, repository=rng.choice([ledgers.REPOSITORY, "/other/shop/.git", None]))
    for turn in range(1, rng.randint(1, 4)):
        at = min(NOW, at + rng.choice([0, 0, 2, 8]) * 86400)
        for attempt in range(rng.randint(1, 2)):
            when = {"at": at, "turn": turn}
            if attempt or not number:
                model, number = rng.choice(list(PRICES)), number + 1
                decide = ledgers.rescue if attempt else ledgers.decision
                terms = {"manual": rng.random() < 0.1, "control_share": rng.choice([None, 0.1])}
                yield decide(name, model, number, **when, **terms, **ledgers.against("large", model))
            for _ in range(rng.randint(1, 3)):
                cost = None if rng.random() < 0.1 else rng.randrange(1, 500) / 100
                yield ledgers.call(name, model, number, **when, cost_usd=cost, subscription=rng.random() < 0.3)
            for outcome, reason, source in rng.sample(VERDICTS, rng.randint(0, 3)):
                yield ledgers.verdict(name, outcome, number, **when, reason=reason, source=source)
            if rng.random() < 0.2:
                yield Reaction(session_id=name, decision_id=f"{name}-d{number}", reaction="reverted", **when)
    if rng.random() < 0.7:
        yield ledgers.closed(name, at=at)


@pytest.fixture(params=range(5))
def site(request):
    rng = random.Random(request.param)
    sessions = [any_session(rng, name) for name in [*(f"s{number}" for number in range(10)), "bench:1"]]
    with dashboard() as site:
        site.ledger.append(*ledgers.session("first", reference="large"))
        for events in zip_longest(*sessions):
            site.ledger.append(*filter(None, events))
        yield site


def test_every_surface_gives_the_same_figures(site):
    for days in (7, 30):
        check_spend(site, days)
    for name, value in [("agent", "claude"), ("result", "failed"), ("model", "small"), ("day", day_of(NOW))]:
        rows = command("sessions", f"--{name}", value, "--json")
        assert site.json(f"/admin/sessions?{name}={value}") == rows
        assert site.listed(f"/sessions?{name}={value}") == [row["session_id"] for row in rows]
    for row in command("sessions", "--json")[:5]:
        check_session(site, row)
    check_health(site)
    check_models(site)


def check_spend(site, days):
    since = first_day(days, NOW)
    report, page = command("spend", "--by", "model", "--since", since, "--json"), site.words(f"/?days={days}")
    assert site.json(f"/admin/spend?by=model&days={days}") == report
    own = [event for _, event in site.ledger.read() if not event.session_id.startswith("bench:")]
    calls = [each for each in own if isinstance(each, Call) and day_of(each.at) >= since]
    active = {each.session_id for each in own if day_of(each.at) >= since}
    paid = sum(each.cost_usd or 0 for each in calls if not each.subscription)
    assert report["total"]["paid_usd"] == pytest.approx(paid)
    assert (
        f"Paid {words.dollars(paid)} {words.count(len(active), 'session')}, {words.count(len(calls), 'call')}" in page
    )
    assert Results(**report["turns"]).words.replace(",", "") in page
    saved = report["saving"]["saved_usd"]
    assert f"Estimated {'loss' if saved < 0 else 'saving'} {words.dollars(saved)}" in page
    for model, spend in report["rows"].items():
        if spend["unknown_calls"] < spend["calls"]:
            assert f"{model} {words.cost(spend['paid_usd'], spend['unknown_calls'], 0)} " in page
        if spend["subscription_usd"]:
            assert f" {words.dollars(spend['subscription_usd'])} {spend['calls']} " in page


def check_session(site, row):
    name = row["session_id"]
    told = command("explain", name, "--json")
    assert site.json(f"/admin/sessions/{name}") == told and told["session"] == row
    cost = words.cost(row["known_cost_usd"], row["n_cost_unknown"], row["subscription_usd"])
    flags = [f"turn {each['turn']} on {each['route']['model']} as {each['flag']}" for each in row["flags"][:2]]
    for shown in (site.words(f"/sessions/{name}"), site.words(f"/sessions/{name}/row"), command("explain", name)):
        assert all(part in shown for part in (cost, words.result(row["result"]), row["repository_name"]))
    assert all(each in site.words(f"/sessions/{name}") and each in command("explain", name) for each in flags)


def check_health(site):
    health, page = command("health", "--json"), site.words("/loop")
    assert site.json("/admin/loop-health") == health
    found = health["verification"]
    assert Results(**found["results"]).words.replace(",", "") in page
    assert f"Verdicts to learn from {found['verified_outcomes']} " in page
    assert all(each["message"].partition("`")[0] in page for each in chain(found["advice"], found["causes"]))


def check_models(site):
    (pool,) = site.json(f"/admin/models?repository={ledgers.REPOSITORY}")
    page = site.words(f"/models?repository={ledgers.REPOSITORY}")
    assert f": {words.route(Route(**pool['next_under_start']['route']))}" in page
    assert all(f"{words.percent(each['chance'])} to solve a task" in page for each in pool["estimates"])
