"""The team's spend, its budgets, and the page that shows them."""

import re
import time
from itertools import chain

import pytest

from shunt.ledger.store import Ledger
from shunt.ledger.team.budgets import current_standing
from tests.support import ledgers
from tests.support.dashboards import dashboard
from tests.support.provider import Reply
from tests.support.repos import calc_repo
from tests.support.shunt import eventually
from tests.support.teams import sessions
from tests.support.trials import BILL

pytestmark = pytest.mark.team


@pytest.fixture(autouse=True)
def billed(provider):
    """A call to the large model costs a cent."""
    provider.script = lambda seen: Reply("Done.", usage=BILL)


def served_until_refused(server):
    for served in range(20):
        if (answer := server.ask(session="s", model="large")).status != 200:
            assert answer.status == 402
            return served, answer.json["error"]["message"]
    raise AssertionError("No budget held.")


def test_the_teams_budget_holds_every_member_and_can_be_raised_with_no_restart(team):
    ann, bob = team.member("ann"), team.member("bob")
    team.owner.do("team", "budget", "--daily", "$0.045")
    bob.work(*sessions("s", 2), *sessions("old", 9, at=time.time() - 2 * 86400))
    bob.sync(), ann.sync()
    server = ann.start()
    served, message = served_until_refused(server)
    assert (served, "The team's daily budget is spent: $0.05 of $0.045" in message) == (3, True)

    eventually(lambda: team.calls().get("ann") == 3)
    bob.sync()
    assert served_until_refused(bob.start())[0] == 0
    team.owner.do("team", "budget", "--daily", "none")
    eventually(lambda: server.ask(model="large").status == 200)


def test_a_members_budget_spans_their_machines_and_holds_while_the_database_is_down(team):
    desk, bob = team.member("ann"), team.member("bob")
    team.owner.do("team", "budget", "--each-member", "--monthly", "0.035")
    team.owner.do("team", "budget", "--member", "bob", "--monthly", "1,000")
    laptop = team.machine(desk.url)
    laptop.clone(team.project)
    laptop.work(*sessions("s", 2))
    laptop.do("team", "share")
    bob.work(*sessions("t", 50))
    bob.sync(), desk.sync()
    said = bob.do("team", "budget")
    assert "ann: $0.020 of $0.035 this month" in said and "bob: $0.50 of $1,000.00" in said
    team.server.kill()
    try:
        served, message = served_until_refused(server := desk.start())
        assert (served, "Your monthly budget in the team" in message) == (2, True)
        server.stop()
        assert served_until_refused(desk.start())[0] == 0
    finally:
        team.server.start()


def test_a_repository_that_is_not_shared_is_neither_counted_nor_held(team, tmp_path):
    ann = team.member("ann")
    team.owner.do("team", "budget", "--daily", "0")
    ann.sync()
    ann.cwd = calc_repo(tmp_path / "hobby").root
    server = ann.start()
    assert server.ask(model="large").status == 200
    server.stop()
    assert team.calls() == {}


def test_a_member_who_was_removed_is_no_longer_held_to_the_budget(team):
    ann = team.member("ann")
    team.owner.do("team", "budget", "--daily", "0")
    ann.sync()
    team.owner.do("team", "remove", "ann")
    ann.refused("team", "sync")
    assert ann.start().ask(model="large").status == 200


def test_a_rescued_failure_counts_against_the_route_that_failed(team):
    ann = team.member("ann")
    rescue = [ledgers.rescue(), ledgers.call(model="large", number=2), ledgers.verdict(number=2)]
    ann.work(*ledgers.session(outcome="fail")[:-1], *rescue)
    ann.sync()
    found = team.spend("route")["outcomes"]
    counts = {name: (each["handed_on"], each["turns"]["nothing_broke"]) for name, each in found.items()}
    assert counts == {"small": (1, 0), "large": (0, 1)}


def test_a_new_day_begins_even_if_the_database_cannot_say_so(team):
    ann = team.member("ann")
    team.owner.do("team", "init", "--time-zone", "pacific/kiritimati")
    team.owner.do("team", "budget", "--daily", "0.02")
    ann.work(*sessions("s", 3))
    ann.sync()
    with Ledger(ann.ledger_path) as ledger:
        [today] = current_standing(ledger, time.time()).limits
        [tomorrow] = current_standing(ledger, today.ends_at + 1).limits
    assert (today.spent_usd, tomorrow.spent_usd) == (pytest.approx(0.03), 0)
    assert (today.ends_at + 14 * 3600 + 30) % 86400 < 60


@pytest.mark.parametrize("amount", ["-1", "nan", "inf", "12,50", "", "ten", "9" * 400])
def test_a_budget_that_is_no_sum_of_dollars_is_refused(team, amount):
    assert "takes dollars" in team.owner.refused("team", "budget", "--daily", amount)


def test_the_command_the_api_and_the_page_give_spend_outcomes_and_savings_by_member_repository_and_route(team):
    ann, bob = team.member("ann"), team.member("bob")
    ann.work(*chain.from_iterable(ledgers.history(400, days=5, calls=1)))
    bob.work(*sessions("s", 2, outcome="fail", reference="large"))
    ann.sync(), bob.sync()
    team.owner.do("team", "budget", "--monthly", "0")
    own, members = ann.do("spend", "--json"), team.spend()
    assert members["outcomes"]["ann"]["measured"]["cost_ratio"] == pytest.approx(own["measured"]["cost_ratio"])
    assert members["outcomes"]["bob"]["turns"]["failed"] == 2
    assert members["outcomes"]["bob"]["saving"]["saved_usd"] == -0.02
    controls = {name: each["measured"] for name, each in team.spend("route")["outcomes"].items()}
    assert controls.pop("large") is None
    assert sum(each["control"]["sessions"] for each in controls.values()) == own["measured"]["control"]["sessions"]

    with dashboard(bob.box.environment) as site:
        page = site.text("/team")
        assert 'href="/team"' in site.text("/") and "The team: $" in page
        for by in ("member", "repository", "route"):
            api = site.json(f"/admin/team/spend?by={by}")
            assert api["rows"] == team.spend(by)["rows"]
            printed = [re.split(r"  +", line) for line in bob.do("spend", "--team", "--by", by).splitlines()]
            for name in api["rows"]:
                shown = re.findall(r"<td>(.*?)</td>", re.search(rf">{name}</th>(.*?)</tr>", page, re.S)[1])
                money, outcomes = (cells for cells in printed if cells[0] == name)
                assert shown == [*money[1:4], *outcomes[1:]]
