"""The dashboard in real headless Chromium."""

import os
from itertools import chain

import pytest
from aiohttp import web

from shunt.events import Fact, Rating, Verdict
from tests.support.calibrations import runs
from tests.support.chromium import playwright_chromium
from tests.support.dashboards import MARKUP, PAGES, dashboard, marked_up_session, serving
from tests.support.ledgers import NOW, call, history, session
from tests.support.shunt import eventually

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with playwright_chromium() as browser:
        yield browser


@pytest.fixture
def site():
    with dashboard() as site:
        yield site


@pytest.fixture
def page(browser, site):
    with browser.new_page() as page:
        yield page


@pytest.fixture
def session_page(page, site):
    site.ledger.append(*session())
    page.goto(f"{site.url}/sessions/s1")
    return page


def recorded(site, kind):
    return [event for _, event in site.ledger.read(types=(kind,))]


def pressed(page, name, state=True):
    page.get_by_role("button", name=name, pressed=state).wait_for()


def test_rating_changing_and_withdrawing(session_page, site):
    for name, state in (("Too high", True), ("Appropriate", True), ("Appropriate", False)):
        session_page.get_by_role("button", name=name).click()
        pressed(session_page, name, state)
    assert [each.rating for each in recorded(site, Rating)] == ["too-high", "appropriate", None]


def test_one_key_flags_or_rates_and_the_same_key_withdraws(session_page, site):
    for key, name, state in (("b", "Bad", True), ("b", "Bad", False), ("1", "Too low", True)):
        session_page.keyboard.press(key)
        pressed(session_page, name, state)
    assert [each.reason for each in recorded(site, Verdict)] == ["no_regression", "bad", "cleared"]
    assert [each.rating for each in recorded(site, Rating)] == ["too-low"]


def test_the_list_updates_without_a_reload_and_a_focused_button_keeps_its_session(page, site):
    page.goto(f"{site.url}/sessions")
    page.evaluate("window.neverReloaded = true")
    site.ledger.append(*session("older", at=NOW - 60))
    page.locator("#session-older a").focus()
    page.keyboard.press("Tab")
    site.ledger.append(*session("newer"))
    page.locator("#session-newer").wait_for()
    page.keyboard.press("Enter")
    pressed(page, "Good")
    assert [each.session_id for each in recorded(site, Verdict) if each.source == "person"] == ["older"]
    assert page.evaluate("window.neverReloaded")


def test_a_double_click_saves_once(session_page, site):
    session_page.get_by_role("button", name="Good").dblclick(delay=50)
    # Presses are saved in order, so the second click would have come before this one.
    session_page.keyboard.press("1")
    pressed(session_page, "Too low")
    assert [each.reason for each in recorded(site, Verdict)] == ["no_regression", "good"]


def test_a_choice_that_is_not_submitted_yet_survives_a_new_repository(page, site):
    site.ledger.append(*session(), *session("s2", repository="/code/tax/.git"))
    page.goto(f"{site.url}/sessions")
    page.get_by_label("Repository").select_option(label="shop")
    page.get_by_label("Day").fill("2030-01-02")
    site.ledger.append(*session("s3", repository="/code/api/.git"))
    page.locator("#session-s3").wait_for()
    assert [page.get_by_label(name).input_value() for name in ("Repository", "Day")] == [
        "/code/shop/.git",
        "2030-01-02",
    ]


def test_a_key_pressed_far_down_a_page_leaves_it_there(page, site):
    site.ledger.append(*session(), *(call(turn=turn) for turn in range(2, 20)))
    page.goto(f"{site.url}/sessions/s1")
    last = page.locator(".attempt").last
    last.scroll_into_view_if_needed()
    page.keyboard.press("b")
    pressed(last, "Bad")
    assert 0 <= last.bounding_box()["y"] < page.viewport_size["height"]


def test_a_long_cost_does_not_crush_a_narrow_row(page, site):
    site.ledger.append(*session(), call(cost_usd=1234.5, subscription=True), call(cost_usd=None))
    page.set_viewport_size({"width": 400, "height": 700})
    page.goto(f"{site.url}/sessions")
    assert page.locator(".what").bounding_box()["width"] > 150


def test_two_shunts_on_one_host_stay_signed_in_by_address_or_by_form(page):
    with dashboard(os.environ | {"SHUNT_TOKEN": "a+b="}) as one, dashboard(os.environ | {"SHUNT_TOKEN": "c&#;"}) as two:
        assert page.goto(f"{one.url}/?token=a+b=").ok
        assert page.goto(f"{two.url}/loop").status == 401
        assert page.locator("form").evaluate("form => getComputedStyle(form).display") == "grid"
        for token, answer in (("wrong", "That is not this Shunt's token"), ("c&#;", "Verdicts to learn from")):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            page.locator("body").get_by_text(answer).wait_for()
        assert page.url == f"{two.url}/loop"
        assert all(page.goto(each.url).ok for each in (one, two))


def test_feedback_that_was_not_saved_says_so(browser):
    with browser.new_page() as page:
        with dashboard() as site:
            site.ledger.append(*session())
            page.goto(f"{site.url}/sessions/s1")
        page.get_by_role("button", name="Good").click()
        for text in ("Not saved", "Not connected"):
            page.get_by_text(text).wait_for()
        assert page.get_by_role("button", pressed=True).count() == 0


def test_a_page_in_view_without_the_focus_records_no_exposure(browser, site):
    site.ledger.append(*session())
    with browser.new_context(viewport={"width": 1100, "height": 900}) as windows:
        page, other = windows.new_page(), windows.new_page()
        page.goto(f"{site.url}/sessions/s1")
        windows.new_cdp_session(page).send("Emulation.setFocusEmulationEnabled", {"enabled": False})
        other.bring_to_front()
        eventually(lambda: page.evaluate("[document.visibilityState, document.hasFocus()]") == ["visible", False])
        page.wait_for_timeout(4500)
        assert recorded(site, Fact) == []
        page.bring_to_front()
        assert eventually(lambda: recorded(site, Fact))


def test_markup_in_names_stays_text_on_load_and_after_a_live_update(page, site):
    page.goto(site.url)
    site.ledger.append(*marked_up_session())
    page.locator(".branch").wait_for()
    for path in [None, *PAGES]:
        if path:
            page.goto(site.url + path)
        assert MARKUP in page.locator("main").inner_text()
        assert page.evaluate("[window.ran, document.querySelector('main img')]") == [None, None]
    page.goto(f"{site.url}/sessions/s1")
    assert page.locator(".branch").inner_text() == page.locator(".tests code").inner_text() == MARKUP


@pytest.mark.parametrize("width", [320, 1100])
def test_every_page_fits_its_width_logs_no_error_and_loads_only_from_shunt(page, site, width):
    site.ledger.append(*chain.from_iterable(history(30)), *session(branch="long-branch-name" * 9))
    site.ledger.append(*runs("large", "111110", 1.0), *runs("long-model-name" * 5, "101000"))
    problems, requested = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": width, "height": 700})
    for path in [*PAGES, "/calibration"]:
        page.goto(site.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    assert problems == []
    assert requested and all(url.startswith(site.url) for url in requested)


def test_another_origin_can_neither_read_post_nor_frame(page, site):
    site.ledger.append(*session())

    async def other_page(request):
        return web.Response(text=f'<iframe src="{site.url}/sessions/s1"></iframe>', content_type="text/html")

    other = web.Application()
    other.router.add_get("/", other_page)
    attempts = """async (url) => {
        const post = { method: "POST", body: '{"flag": "bad"}' };
        const feedback = `${url}/admin/sessions/s1/feedback`;
        const results = await Promise.allSettled([
            fetch(`${url}/admin/sessions`).then((reply) => reply.text()),
            fetch(feedback, { ...post, headers: { "Content-Type": "application/json" } }),
            fetch(feedback, { ...post, mode: "no-cors" }),
        ]);
        return results.map((result) => result.status);
    }"""
    with serving(other) as other_url:
        page.goto(other_url)
        assert page.evaluate(attempts, site.url)[:2] == ["rejected", "rejected"]
        assert page.frames[1].url.startswith("chrome-error:")
    assert site.ledger.position() == 6
