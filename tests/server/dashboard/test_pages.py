import json
import re
from itertools import chain, cycle

import pytest

from shunt.config.load import load_config
from shunt.config.paths import config_dir
from shunt.events import Reaction
from shunt.ledger.spend import day_of
from shunt.reports.control import Arm, Measurement, quality_words
from shunt.reports.outlook import SESSIONS_READ
from shunt.reports.results import Results
from shunt.reports.shares import Interval
from shunt.server.dashboard import dashboard_app
from shunt.server.dashboard.backlog import QUICK_EVENTS
from tests.support.calibrations import run, runs
from tests.support.dashboards import MARKUP, PAGES, Site, dashboard, marked_up_session, serving
from tests.support.ledgers import (
    NOW,
    PRICES,
    against,
    call,
    closed,
    command,
    decision,
    history,
    opened,
    rescue,
    session,
    use_scripted_pool,
    verdict,
)
from tests.support.provider import Reply
from tests.support.repos import calc_repo
from tests.support.shunt import eventually


@pytest.fixture
def site():
    with dashboard() as site:
        yield site


def test_an_empty_ledger_shows_how_to_start(site):
    assert all("shunt run claude" in site.text(page) for page in ("/", "/sessions"))
    assert "Before any session" in site.text("/models")
    assert "No test run has left work unchecked" in site.text("/loop")
    assert "No routed turn yet" in site.text("/allocation")


def test_every_page_escapes_names_and_refuses_frames_and_foreign_content(site):
    site.ledger.append(*marked_up_session())
    for page in PAGES:
        status, headers, html = site.fetch(page)
        assert (status, headers["X-Frame-Options"]) == (200, "DENY")
        assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(headers["Content-Security-Policy"].split("; "))
        assert "&lt;img" in html and MARKUP not in html and "<img src=x" not in html
        assert not re.search(r"https?://", html)


def test_the_overview_shows_a_loss_as_a_loss_and_unknown_cost_apart(site):
    site.ledger.append(*session(outcome="fail", reference="large"), rescue(**against("large", "large")))
    site.ledger.append(call(model="large", number=2, cost_usd=0.05))
    site.ledger.append(verdict(number=2), *session("s2", outcome=None)[:2], call("s2", cost_usd=None))
    shown = site.words("/")
    assert "Estimated loss -$0.010 20% more than large" in shown
    assert "1 call of unknown cost, not included" in shown
    assert "Results of 2 turns 0 fixed 1 nothing broke 0 failed 1 unchecked" in shown
    assert "1 rescued session: 0 fixed, 1 nothing broke" in shown
    assert "1 decision with no record of what the agent's own route" in shown
    assert "No session has been put in either group yet" in shown
    assert "Calls of unknown cost 1 In 1 session, and not in the $0.060 paid" in site.words("/loop")


def test_subscription_usage_is_never_shown_as_a_saving(site):
    site.ledger.append(opened(), decision(**against("large", "small")), call(subscription=True))
    assert all(part in site.words("/") for part in ("Subscription usage is not money saved", "Paid $0.00"))


def test_the_overview_shows_refreshes_that_did_not_pay_as_a_loss(site):
    site.ledger.append(*session(), call(kind="refresh", cost_usd=0.5), call(turn=2, saved_usd=0.25))
    assert "Cache refreshes, net loss -$0.25 1 call to keep the cache warm cost $0.50 and saved $0.25" in site.words(
        "/"
    )


def test_calibration_has_a_page_and_its_cost_stands_apart(site):
    assert "No calibration yet" in site.text("/calibration")
    site.ledger.append(*runs("large", "111110", 1.0), *runs("small", "111000", 0.25))
    assert all(part in site.words("/") for part in ("Paid $0.00", "not included: $7.50"))
    assert "small 3 of 6 50% (14% to 86%) $1.50 $0.50" in site.words("/calibration")
    assert [each["routes"]["small"]["solved"] for each in site.json("/admin/calibrations")] == [3]
    html = site.text("/calibration")
    ticks = {label: left for left, label in re.findall(r'<text x="([^"]+)"[^>]*>([\d/]+)', html)}
    assert re.findall(r'<circle cx="([^"]+)" cy="([^"]+)"', html) == [(ticks["1"], "16.67%"), (ticks["1/4"], "50.00%")]
    assert (site.listed("/sessions"), len(site.listed("/sessions?calibration=true"))) == ([], 12)
    opened_run = site.words(f"/sessions/{site.listed('/sessions?calibration=true')[0]}")
    assert "Result not solved" in opened_run and "Did it work?" not in opened_run


def test_a_calibration_of_odd_names_and_unknown_costs_is_shown_as_text(site):
    odd = {"agent": MARKUP, "repository": MARKUP}
    site.ledger.append(*runs("large", "1", **odd), *runs(MARKUP, "0", **odd), *run(0, "small", True, None, **odd))
    html = site.text("/calibration")
    assert html.count("<circle") == 2 and "&lt;img" in html and "<img src=x" not in html


def test_reactions_are_shown_beside_results_and_not_among_them(site):
    site.ledger.append(*session(), Reaction(session_id="s1", at=NOW, decision_id="s1-d1", turn=1, reaction="reverted"))
    assert "1 nothing broke 0 failed 0 unchecked Edits: 1 reverted" in site.words("/")
    assert all("1 reverted" in site.words(page) for page in ("/sessions", "/sessions/s1", "/loop"))
    assert "Edits: reverted" in site.words("/sessions/s1")


def test_the_period_bounds_the_figures(site):
    site.ledger.append(*session(at=NOW - 40 * 86400))
    assert "0 sessions, 0 calls" in site.words("/")
    assert "1 session, 1 call" in site.words("/?days=90")


def test_paging_keeps_the_filter_and_shows_each_session_once(site):
    site.ledger.append(*(event for number in range(60) for event in session(str(number), agent="ab"[number % 2])))
    assert 'href="?agent=a&amp;page=2"' in site.text("/sessions?agent=a&model=")
    shown = site.listed("/sessions?agent=a") + site.listed("/sessions?agent=a&page=2")
    assert sorted(map(int, shown)) == list(range(0, 60, 2))
    assert all(part in site.text("/sessions?agent=c") for part in ("No session matches", 'value="c" selected'))


def test_the_models_page_shows_a_due_escalation(site):
    for name in "ab":
        site.ledger.append(*session(name, outcome=None), verdict(name, "fail", broke=("test_tax",)))
    shown = site.words("/models")
    assert "small From list price; daily use: 2 verdicts (2 of them in this repository)" in shown
    assert "starts on a stronger route, because test_tax kept failing" in shown


@pytest.mark.parametrize(("path", "status"), [("/sessions/absent", 404), ("/?days=3", 400), ("/sessions?page=x", 400)])
def test_an_error_is_a_page(site, path, status):
    answered, _, html = site.fetch(path)
    assert answered == status and "Shunt cannot show this" in html and "`" not in html


def test_a_page_far_behind_the_ledger_answers_at_once_and_fills_in_later(site):
    site.ledger.append(*chain.from_iterable(history(QUICK_EVENTS // 20, calls=20)))
    for page, content in (("/allocation", "enough data"), ("/models", "billing")):
        assert "Counting…" in site.text(page)
        eventually(lambda page=page, content=content: content in site.text(page))


def test_the_models_page_tells_efforts_and_vendors_apart_and_folds_the_routes_that_are_not_in_play():
    with serving(dashboard_app(load_config())) as url:
        shown = Site(url).words("/models")
    anthropic, _ = shown.partition("For an agent that calls anthropic")[2].split("For an agent that calls openai")
    in_play, folded = anthropic.split(" other routes ")
    assert "claude-opus-5-6 (medium effort) next reference From" in in_play
    assert "claude-opus-5-6 (max effort) From" in folded and "(max effort) From" not in in_play


def test_the_models_page_shows_a_repository_that_has_only_been_calibrated_under_its_own_settings(tmp_path):
    repository = tmp_path / "tax" / ".git"
    repository.mkdir(parents=True)
    use_scripted_pool()
    own = {"repositories": {str(repository.parent): {"strategy": "always_cheap"}}}
    (config_dir() / "router.yaml").write_text(json.dumps({"router": own}))
    with dashboard() as site:
        site.ledger.append(*runs("large", "111", repository=str(repository)))
        shown = site.words("/models")
    assert "tax 0 sessions Next session: small" in shown and "calibrated: 3 tasks (3 of them in this" in shown


def test_sessions_in_no_repository_keep_their_reference_behind_those_of_a_busy_one(site):
    site.ledger.append(*session(reference="middle", repository=None))
    site.ledger.append(*chain.from_iterable(session(f"b{number}") for number in range(SESSIONS_READ)))
    assert site.json("/admin/models")[0]["reference"]["model"] == "middle"


def test_calls_that_the_agent_gave_up_on_do_not_count_against_a_model(site):
    site.ledger.append(*session(), call(ending="cancelled"), call(ending="overflow"))
    assert "small 1 of the last 1 " in site.words("/models") and "1 of last 1 call ok" in command("models")


def test_the_models_page_names_the_route_that_a_session_then_really_opens_on(shunt):
    shunt.set_router(strategy="session_cascade", tolerance=30, exploration={"enabled": False})
    server = shunt.start()
    site = Site(server.url)
    foretold = ""
    for number in range(9):
        server.ask(session=f"s{number}")
        opened_on = site.json(f"/admin/sessions/s{number}")["decisions"][0]["model"]
        if number:
            assert f"Next session: {opened_on} Why:" in foretold.replace(" under shunt start ", "")
        site.json(f"/admin/sessions/s{number}/feedback", {"flag": "bad" if opened_on == "small" else "good"})
        foretold = site.words("/models")
    assert len({row["model"] for row in site.json("/admin/sessions")}) > 1
    assert site.json("/admin/models") == shunt.json("escalate")["pools"]


def test_the_models_page_says_where_each_belief_comes_from(site):
    site.ledger.append(*session(), *session("bench:1"), *runs("large", "111", 1.0), *runs("small", "110", 0.25))
    sources = "From list price; calibrated: 3 tasks; daily use: 1 verdict; imported: 1 verdict"
    assert sources in site.words("/models")
    assert "taken to catch 14% of failed work" in site.words("/models")
    assert [site.text("/models").count(mark) for mark in ("<circle", "ringed")] == [2 * len(PRICES), 1]


def drawn(name, reason, outcome):
    made = decision(name, reason=reason, control_share=0.1)
    return [opened(name), made, call(name), verdict(name, outcome), closed(name)]


@pytest.mark.parametrize(
    ("sessions", "outcomes", "answer"),
    [
        (29, ["fail"], "Not known yet"),
        (40, ["none"], "Not known yet"),
        (40, ["pass"], "No clear rise in failures"),
        (40, ["pass", "fail"], "Yes, more of it failed"),
    ],
)
def test_whether_the_work_got_worse_is_answered_only_from_enough_checked_controls(site, sessions, outcomes, answer):
    for number, outcome in zip(range(sessions), cycle(outcomes), strict=False):
        site.ledger.append(*drawn(f"r{number}", "planned", outcome), *drawn(f"c{number}", "control", "pass"))
    assert answer in site.words("/") and "not that the task was done" in site.words("/")


@pytest.mark.parametrize(("low", "shown"), [(0.004, "+0.4"), (-0.0004, "-0.04"), (0.0, "0"), (0.031, "+3")])
def test_a_bound_near_zero_keeps_its_sign_and_size(low, shown):
    arm = Arm(40, 0, 1.0, Results())
    assert f"(95% interval {shown} to +20)" in next(quality_words(Measurement(arm, arm, None, Interval(0.1, low, 0.2))))


def test_a_resumed_session_counts_in_the_period_and_paid_stays_apart_from_subscription(site):
    site.ledger.append(*session(at=NOW - 8 * 86400))
    site.ledger.append(call(turn=2, cost_usd=0.25), call(turn=2, cost_usd=0.5, subscription=True))
    assert all(part in site.words("/?days=7") for part in ("1 session, 2 calls", "small $0.25 $0.50 2"))
    assert "$0.26 paid + $0.50 at list price" in site.words("/sessions")


def test_a_rescued_session_is_found_by_its_failure_its_first_model_and_each_of_its_days(site):
    earlier = NOW - 3 * 86400
    site.ledger.append(*session(outcome="fail", at=earlier), rescue(), call(number=2), verdict(number=2))
    site.ledger.append(*session("other", "middle", at=NOW - 86400))
    days = [f"day={day_of(at)}" for at in (earlier, NOW)]
    for query in ("result=failed", "verdict=fail", "model=small", "model=large", *days):
        assert site.listed(f"/sessions?{query}") == ["s1"], query
    assert site.listed("/sessions?model=mall") == []


def test_every_failing_test_and_call_of_a_long_rescue_can_be_reached(site):
    tests = tuple(f"test_{number}" for number in range(45))
    site.ledger.append(*session(outcome=None), verdict(outcome="fail", broke=tests), rescue())
    site.ledger.append(*[call(number=2)] * 14, *(call(number=2, turn=turn) for turn in range(2, 41)))
    assert all(part in site.words("/sessions/s1") for part in ("test_44", "The last 10 of 14", "In all: 53 calls"))
    assert "?calls=all" in site.text("/sessions/s1")
    assert site.words("/sessions/s1?calls=all").count("main, small") == 54


def test_repositories_of_one_name_are_told_apart(site):
    site.ledger.append(*session("a", repository="/work/api/.git"), *session("b", repository="/home/api/.git"))
    for shown in (*map(site.words, ("/", "/sessions", "/models")), command("sessions")):
        assert "work/api" in shown and "home/api" in shown


def test_a_rating_that_will_not_count_says_so(site):
    site.ledger.append(opened(), decision(manual=True), call(), *session("auto"))
    assert ["You chose that model" in site.words(f"/sessions/{name}") for name in ("s1", "auto")] == [True, False]


def test_a_refused_key_is_named_until_the_provider_answers_again(shunt, provider):
    calc_repo(shunt.cwd)
    provider.script = lambda seen: Reply("Invalid key.", status=401)
    server = shunt.start()
    for name in "abc":
        server.ask(session=name)
    site = Site(server.url)
    eventually(lambda: "with status 401. Check the key" in site.words("/loop"))
    assert "Let the tests finish" not in site.words("/loop")
    provider.script = lambda seen: Reply("Hello.")
    server.ask(session="d", model="large")
    eventually(lambda: "Check the key" not in site.words("/loop"))


def test_health_gives_the_recorded_cause_while_it_holds(site):
    site.ledger.append(*session(outcome=None), verdict(outcome="none", reason="no_change"))
    assert "shop: no code has changed in 1 turn" in site.words("/loop")
    for turn in (2, 3, 4):
        site.ledger.append(verdict(outcome="none", reason="environment", detail="No pytest.", turn=turn))
        assert "No pytest." in site.words("/loop") and "Install what" not in site.words("/loop")
        assert ("No pytest." in site.words("/")) == (turn == 4)
    site.ledger.append(verdict(turn=5))
    assert all("shop:" not in site.words(page) for page in ("/", "/loop"))
