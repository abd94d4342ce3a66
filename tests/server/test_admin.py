import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dashboards import dashboard
from tests.support.ledgers import NOW, call, command, session

FEEDBACK = "/admin/sessions/s1/feedback"


@pytest.fixture
def site():
    with dashboard() as site:
        site.ledger.append(*session("a/{b} é", "large", "fail", at=NOW - 60), *session(), call(message_id="m1"))
        yield site


def test_the_api_gives_what_the_commands_give(site):
    assert site.json("/admin/sessions") == command("sessions", "--json")
    assert site.json("/admin/sessions/last") == command("explain", "s1", "--json")
    assert site.json("/admin/loop-health") == command("health", "--json")


def test_sessions_are_filtered_and_paged_and_any_id_can_be_named(site):
    for query in ("verdict=fail", "model=large&agent=", "limit=1&offset=1"):
        assert [row["session_id"] for row in site.json(f"/admin/sessions?{query}")] == ["a/{b} é"]
    assert site.json("/admin/sessions/a%2F%7Bb%7D%20%C3%A9")["session_id"] == "a/{b} é"


def test_a_reply_is_rated_and_withdrawn_and_its_label_follows(site):
    for sent, standing in (("too-high", "too-high"), (None, None), ("unknown", "unknown"), ("clear", None)):
        site.json(FEEDBACK, {"rating": sent, "message_id": "m1"})
        label = site.json("/admin/sessions/s1/label?message=m1")
        assert (label["model"], label.get("feedback")) == ("small", standing)


def test_feedback_is_acknowledged_only_once_committed_and_blocks_no_other_request(site):
    with ThreadPoolExecutor() as threads:
        with site.ledger.transaction():
            posted = threads.submit(site.json, FEEDBACK, {"flag": "bad"})
            assert len(site.json("/admin/sessions")) == 2
            with pytest.raises(TimeoutError):
                posted.result(0.2)
        assert posted.result()["verdict"] == "fail"
    assert site.ledger.session_events("s1")[-1].source == "person"


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (FEEDBACK, b"{", 400, "cannot be read"),
        (FEEDBACK, b"\xff", 400, "cannot be read"),
        (FEEDBACK, {}, 400, "exactly one"),
        (FEEDBACK, {"flag": "good", "rating": None}, 400, "exactly one"),
        (FEEDBACK, {"flag": "great"}, 400, "'great'"),
        (FEEDBACK, {"flag": "good", "at": 1}, 400, "unknown field `at`"),
        (FEEDBACK, {"flag": "good", "decision_id": "s1-d9"}, 404, "no decision s1-d9"),
        (FEEDBACK, {"flag": "good", "message_id": "m1"}, 400, "`rating` alone"),
        (FEEDBACK, {"rating": "unknown", "message_id": "m1", "turn": 2}, 400, "`rating` alone"),
        (FEEDBACK, {"fact": "manual-switch"}, 400, "'manual-switch'"),
        (FEEDBACK, {"fact": "exposed"}, 400, "which rating bar"),
        (FEEDBACK, {"rating": "unknown", "turn": 10**30}, 404, "no turn"),
        (FEEDBACK, {"flag": "x" * 5000}, 413, "limited"),
        ("/admin/sessions/absent/feedback", {"flag": "good"}, 404, "absent"),
        ("/admin/sessions?limit=0", None, 400, "limit"),
        ("/admin/sessions?verdict=great", None, 400, "verdict"),
        ("/admin/sessions/s1/label", None, 400, "message"),
        ("/admin/sessions/s1/label?message=m9", None, 404, "m9"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(site, path, body, status, cause):
    before = site.ledger.position()
    answered, _, text = site.fetch(path, body)
    assert answered == status and cause in json.loads(text)["error"]["message"]
    assert site.ledger.position() == before


def test_a_server_that_an_agent_can_reach_takes_and_offers_no_feedback():
    with dashboard(accept_feedback=False) as site:
        site.ledger.append(*session())
        assert site.fetch(FEEDBACK, {"flag": "good"})[0] == 403
        assert all("/feedback" not in site.text(page) for page in ("/", "/sessions", "/sessions/s1"))


def test_mounting_the_routes_imports_no_report_or_template_engine():
    code = "import sys, shunt.server.dashboard; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"shunt.server.admin", "shunt.server.metrics"} <= set(loaded)
    assert not {"jinja2", "prometheus_client", "numpy", "shunt.reports"} & set(loaded)


def test_a_reply_can_be_rated_and_looked_up_as_soon_as_it_arrives(shunt):
    server = shunt.serve()
    for _ in range(3):
        reply = server.ask(session="s1").json["id"]
        assert server.send("POST", FEEDBACK, {"rating": "too-low", "message_id": reply}).status == 200
        reply = server.ask(session="s1").json["id"]
        assert server.send("GET", f"/admin/sessions/s1/label?message={reply}").json["messageId"] == reply
