"""The dashboard in real Chromium, on sessions made by real Claude Code. Only the model is scripted."""

import subprocess
import threading

import pytest

from shunt.config.catalog import DEFAULT_REFERENCES
from shunt.events import Call, Verdict
from shunt.reports.words import dollars
from tests.agents.test_calibration import log_in
from tests.agents.test_real_agents import MENDED, Models, run
from tests.support.chromium import playwright_chromium
from tests.support.provider import Reply
from tests.support.repos import BROKEN_CALC, calc_repo
from tests.support.sandbox import KEY, headless

pytestmark = pytest.mark.browser


@pytest.fixture
def page(shunt):
    calc_repo(shunt.cwd)
    with playwright_chromium() as browser, browser.new_page(base_url=shunt.start().url) as page:
        yield page


def press(place, name, then):
    place.get_by_role("button", name=name).click()
    place.get_by_role("button", name=name, pressed=then).wait_for()


def standing_flags(shunt):
    return [(each["turn"], each["route"]["model"], each["flag"]) for each in shunt.json("sessions")[0]["flags"]]


def test_a_flag_can_be_changed_and_withdrawn_after_a_further_turn(shunt, provider, page):
    provider.script = Models(small=[{"calc.py": MENDED}], large=[{"calc.py": MENDED + "E = 2\n"}])
    run(shunt, "claude")
    page.goto("/sessions/last")
    press(page, "Bad", True)
    run(shunt, "claude", "--continue", task="What does it do?")
    first, second = (page.locator(".attempt").filter(has_text=f"Turn {turn} on") for turn in (1, 2))
    second.wait_for()

    for is_pressed in (True, False):
        press(second, "Good", is_pressed)
    page.get_by_text("Withdrawn from").filter(has_text="turn 2").wait_for()
    assert standing_flags(shunt) == [(1, "small", "bad")]
    press(first, "Good", True)
    assert standing_flags(shunt) == [(1, "small", "good")]
    press(first, "Good", False)
    assert standing_flags(shunt) == []


def test_a_flag_stays_with_its_attempt_when_the_turn_is_rescued(shunt, provider, page):
    shunt.set_pool(middle=None)
    broken = [{"calc.py": BROKEN_CALC}, {"calc.py": BROKEN_CALC + "#\n"}]
    provider.script = models = Models(small=broken, large=[{"calc.py": MENDED}])
    flagged = threading.Event()
    models.while_thinking = lambda: flagged.wait(60)
    agent = shunt.spawn("run", *headless("claude", "Improve calc.py."), stdin=subprocess.DEVNULL)
    shunt.await_events(Call)
    page.goto("/sessions")
    press(page, "Bad", True)
    flagged.set()
    assert agent.wait(120) == 0

    said = "turn 1 on small as bad"
    assert "small → large: nothing broke" in (told := shunt.run("explain", "last").stdout) and said in told
    for path, latest in (("/sessions", ".sessions"), ("/sessions/last", ".heading .ask")):
        page.goto(path)
        assert all(part in page.locator("main").inner_text() for part in ("nothing broke", said))
        assert page.locator(latest).get_by_role("button", pressed=True).count() == 0
    press(page.locator(".attempt").filter(has_text="Turn 1 on small"), "Bad", False)
    assert standing_flags(shunt) == []


def test_a_list_holds_still_under_the_pointer_and_the_toast_names_the_session(shunt, provider, page):
    provider.script = Models(small=[{"calc.py": MENDED + "#" * number} for number in range(2)])
    run(shunt, "claude")
    (older,) = shunt.json("sessions")
    page.goto("/sessions?result=nothing_broke")
    bad = page.get_by_role("button", name="Bad")
    bad.hover()
    box = bad.bounding_box()
    run(shunt, "claude")
    page.get_by_text("Paused").wait_for()

    # The flag takes the session out of the filter, and the second click must still find it.
    for toast in ("Saved bad for", "Withdrawn from"):
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        page.get_by_text(toast).filter(has_text=older["short_id"]).wait_for()
    given = [(each.session_id, each.reason) for each in shunt.events(Verdict) if each.source == "person"]
    assert given == [(older["session_id"], reason) for reason in ("bad", "cleared")]
    page.mouse.move(0, 0)
    page.locator(".sessions li").nth(1).wait_for()


def test_paid_and_subscription_use_of_one_model_stay_apart(shunt, provider, page):
    shunt.write_models({})
    model = DEFAULT_REFERENCES["anthropic"].model
    shunt.set_router(strategy="session_cascade", tolerance=0, exploration={"enabled": False})
    provider.script = lambda seen: Reply("Hello.")
    assert shunt.run("run", *headless("claude", "Say hello."), ANTHROPIC_API_KEY=KEY).returncode == 0
    log_in(shunt.box.home, "claude")
    run(shunt, "claude", "--continue", task="Say it again, at more length.")

    spend = shunt.json("spend", "--by", "model")["rows"][model]
    paid, covered = dollars(spend["paid_usd"]), dollars(spend["subscription_usd"])
    assert spend["paid_usd"] and spend["subscription_usd"]
    page.goto("/")
    row = page.get_by_role("region", name="Spend by model").get_by_role("row").filter(has_text=model)
    assert row.get_by_role("cell").all_inner_texts()[:2] == [paid, covered]
    assert page.locator(".sessions .cost").inner_text() == f"{paid} paid + {covered} at list price"
