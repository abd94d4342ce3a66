"""The dashboard in real headless Chromium, with real tabs, focus and time."""

import shutil
import subprocess
import time
from itertools import chain

import pytest
from aiohttp import web

from shunt.events import Fact, Rating, Verdict
from tests.support.dashboards import MARKUP, PAGES, dashboard, marked_up_session, serving
from tests.support.ledgers import NOW, call, history, session
from tests.support.shunt import eventually

pytestmark = pytest.mark.browser

LONGER_THAN_NEEDED_MS = 4500
FLAGS = [
    "--headless=new",
    "--no-sandbox",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Playwright's own launcher makes every tab believe that it is visible and focused, so it only attaches."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert program, "Chromium is not on PATH. Run scripts/install-browser."
    profile = tmp_path_factory.mktemp("chromium")
    arguments = [program, *FLAGS, f"--user-data-dir={profile}", "about:blank"]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process, sync_playwright() as playwright:
        try:
            announced = profile / "DevToolsActivePort"
            port = eventually(lambda: announced.exists() and announced.read_text().split(), 90)[0]
            yield playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}", no_defaults=True).contexts[0]
        finally:
            process.terminate()


@pytest.fixture
def site():
    with dashboard() as site:
        yield site


@pytest.fixture
def page(browser, site):
    with browser.new_page() as page:
        page.set_viewport_size({"width": 1100, "height": 900})
        yield page


@pytest.fixture
def session_page(page, site):
    """Opens with the rating bar below the fold."""
    site.ledger.append(*session())
    page.set_viewport_size({"width": 1100, "height": 300})
    page.goto(f"{site.url}/sessions/s1")
    return page


def recorded(site, kind):
    return [event for _, event in site.ledger.read(types=(kind,))]


def show_bar(page, share=1.0):
    """Scrolls so that this share of the bar's height is in view, and two pixels more."""
    page.locator(".rating").evaluate(
        "(bar, share) => { const box = bar.getBoundingClientRect();"
        " scrollBy(0, box.top + box.height * share + 2 - innerHeight) }",
        share,
    )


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


def test_feedback_that_was_not_saved_says_so(browser):
    with browser.new_page() as page:
        with dashboard() as site:
            site.ledger.append(*session())
            page.goto(f"{site.url}/sessions/s1")
        page.get_by_role("button", name="Good").click()
        for text in ("Not saved", "Not connected"):
            page.get_by_text(text).wait_for()
        assert page.get_by_role("button", pressed=True).count() == 0


def test_three_visible_seconds_record_one_exposure_even_while_the_page_updates(session_page, site):
    session_page.set_viewport_size({"width": 1100, "height": 900})
    shown_at = time.time()

    def exposed_while_working():
        site.ledger.append(call())
        return recorded(site, Fact)

    (fact,) = eventually(exposed_while_working)
    assert (fact.fact, fact.decision_id, fact.turn) == ("exposed", "s1-d1", 1)
    assert fact.at - shown_at > 2.5
    session_page.wait_for_timeout(500)
    assert recorded(site, Fact) == [fact]


def hide_tab(page):
    other = page.context.new_page()
    other.bring_to_front()
    eventually(lambda: page.evaluate("document.visibilityState") == "hidden")
    return lambda: (other.close(), page.bring_to_front())


def lose_focus(page):
    """Another window takes the focus, and this one stays in view."""
    devtools = page.context.browser.new_browser_cdp_session()
    window = devtools.send("Target.createTarget", {"url": "about:blank", "newWindow": True})
    eventually(lambda: page.evaluate("[document.visibilityState, document.hasFocus()]") == ["visible", False])
    return lambda: (devtools.send("Target.closeTarget", window), page.bring_to_front())


def show_half(page):
    show_bar(page, 0.5)
    return lambda: show_bar(page)


@pytest.mark.parametrize("obscure", [hide_tab, lose_focus, show_half])
def test_an_obscured_bar_is_not_exposed_until_it_is_seen(session_page, site, obscure):
    show_bar(session_page)
    restore = obscure(session_page)
    session_page.wait_for_timeout(LONGER_THAN_NEEDED_MS)
    assert recorded(site, Fact) == []
    restore()
    assert eventually(lambda: recorded(site, Fact))


@pytest.mark.parametrize("interrupt", [hide_tab, show_half])
def test_broken_intervals_do_not_add_up(session_page, site, interrupt):
    show_bar(session_page)
    for _ in range(3):
        session_page.wait_for_timeout(1500)
        restore = interrupt(session_page)
        session_page.wait_for_timeout(200)
        restore()
    assert recorded(site, Fact) == []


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
    problems, requested = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": width, "height": 700})
    for path in PAGES:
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
