"""The rule for `exposed`, in real headless Chromium, with real tabs and time."""

import time

import pytest

from shunt.events import Fact
from tests.support.chromium import plain_chromium
from tests.support.dashboards import dashboard
from tests.support.ledgers import call, session
from tests.support.shunt import eventually

pytestmark = pytest.mark.browser

LONGER_THAN_NEEDED = 4.5


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with plain_chromium(tmp_path_factory.mktemp("chromium"), "1100,450") as browser:
        yield browser


@pytest.fixture
def site():
    with dashboard() as site:
        site.ledger.append(*session())
        yield site


@pytest.fixture
def tab(browser, site):
    """Opens with the rating bar below the fold."""
    tab = browser.open(f"{site.url}/sessions/s1")
    wait_until(tab, "visible", focused=True)
    yield tab
    tab.close()


def facts(site):
    return [event for _, event in site.ledger.read(types=(Fact,))]


def wait_until(tab, visibility, *, focused):
    eventually(lambda: tab.evaluate("[document.visibilityState, document.hasFocus()]") == [visibility, focused])


def show_bar(tab, share=1.1):
    """Scrolls until this share of the bar's height is above the fold."""
    box = "document.querySelector('.rating').getBoundingClientRect()"
    tab.evaluate(f"scrollBy(0, {box}.top + {box}.height * {share} - innerHeight)")


def hide_tab(tab):
    other = tab.browser.open()
    wait_until(tab, "hidden", focused=False)
    return lambda: (other.close(), tab.activate())


def show_half(tab):
    show_bar(tab, 0.5)
    return lambda: show_bar(tab)


def show_nearly_all(tab):
    show_bar(tab, 0.95)
    return lambda: show_bar(tab)


def test_three_visible_seconds_record_one_exposure_even_while_the_page_updates(tab, site):
    def exposed_while_the_agent_works():
        site.ledger.append(call())
        return facts(site)

    shown_at = time.time()
    show_bar(tab, 2)
    (fact,) = eventually(exposed_while_the_agent_works)
    assert (fact.fact, fact.decision_id, fact.turn) == ("exposed", "s1-d1", 1)
    assert fact.at - shown_at >= 3


@pytest.mark.parametrize("obscure", [hide_tab, show_half, show_nearly_all])
def test_an_obscured_bar_is_not_exposed_until_it_is_seen(tab, site, obscure):
    show_bar(tab)
    restore = obscure(tab)
    time.sleep(LONGER_THAN_NEEDED)
    assert facts(site) == []
    restore()
    assert eventually(lambda: facts(site))


@pytest.mark.parametrize("interrupt", [hide_tab, show_half])
def test_broken_intervals_do_not_add_up(tab, site, interrupt):
    show_bar(tab)
    for _ in range(3):
        time.sleep(1.3)
        restore = interrupt(tab)
        time.sleep(0.3)
        restore()
    assert facts(site) == []
