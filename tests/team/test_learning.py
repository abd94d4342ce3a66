"""What members learn from each other, and which clones count as one repository."""

import random
import shutil

import msgspec
import pytest

from shunt.events import Context, Reaction
from shunt.ledger.team import local, sync
from shunt.routing.router import Ask
from tests.support import calibrations, ledgers
from tests.support.repos import Repo
from tests.support.routers import pool_of
from tests.support.teams import REMOTE, sessions

pytestmark = pytest.mark.team


def untidy_history(seed, count=25):
    """Sessions that overlap, with rescues, flags that are changed, reactions, signals and calls of unknown cost."""
    rng, queues = random.Random(seed), []
    for events in ledgers.history(count, calls=3, seed=seed):
        name, at = events[0].session_id, events[-1].at
        about = {"session_id": name, "at": at, "decision_id": f"{name}-d1", "turn": 1}
        flags = [("pass", "good"), ("fail", "bad"), ("none", "cleared")]
        extras = [
            ledgers.signal(name, at=at),
            ledgers.call(name, events[1].route.model, at=at, cost_usd=None, assumed_usd=0.02),
            ledgers.call(name, "large", at=at, kind="subagent", subscription=True),
            ledgers.call(name, at=at, kind="judge", decision_id=None),
            ledgers.call(name, at=at, kind="refresh", decision_id=None),
            *(Reaction(**about, reaction=each) for each in ("kept", "reverted")),
            *(ledgers.verdict(name, outcome, at=at, reason=reason, source="person") for outcome, reason in flags),
        ]
        queues.append([*events[:-1], *rng.sample(extras, rng.randrange(4)), events[-1], *rng.sample(extras[5:], 1)])
    while queues:
        yield (queue := rng.choice(queues[:3])).pop(0)
        queues = [each for each in queues if each is not queue or queue]


def figures(estimates):
    return [value for each in estimates.values() for value in (each.chance, each.cost_usd, each.repository_verdicts)]


@pytest.mark.parametrize("seed", range(3))
def test_a_new_member_starts_with_what_the_one_who_did_the_work_knows(team, seed):
    ann = team.member("ann")
    ann.work(*untidy_history(seed), *calibrations.runs("small", "1101"), *calibrations.runs("large", "1111", 0.05))
    ann.sync()
    bob = team.member("bob")
    assert sum(bob.verdicts().values()) > 20
    assert figures(bob.estimates()) == pytest.approx(figures(ann.estimates()), rel=1e-3)
    own, told = (member.estimates()["small"].sources for member in (ann, bob))
    assert (told.team, told.daily_use) == (own.daily_use, 0) and told.team
    assert bob.do("sessions", "--json") == [] and bob.do("spend", "--json")["total"]["calls"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_teams_figures_are_the_members_own_however_the_syncs_fell(team, seed):
    ann, events, rng = team.member("ann"), list(untidy_history(seed, 40)), random.Random(seed)
    events += calibrations.runs("small", "10")
    while events:
        cut = rng.randrange(1, 120)
        ann.work(*events[:cut])
        ann.sync()
        events = events[cut:]
    for by in ("day", "route", "model", "agent"):
        own, teams = ann.do("spend", "--all", "--by", by, "--json"), team.spend(by, "--all")
        assert own["measured"] and own["saving"] and own["calibration"] and own["refreshes"]
        assert rounded({key: teams[key] for key in own}) == rounded(own)


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    return float(f"{value:.9g}") if isinstance(value, float) else value


def test_a_members_own_work_is_not_learned_twice_but_their_other_machines_is_learned(team):
    desk = team.member("ann")
    laptop = team.machine(desk.url)
    laptop.clone(team.project)
    laptop.do("team", "share")
    # The same session ids, as a client that names its own sessions gives them.
    desk.work(*sessions("s", 3, at=ledgers.NOW - 5))
    laptop.work(*sessions("s", 2))
    for machine in (desk, laptop, desk):
        machine.sync()
    assert desk.verdicts() == laptop.verdicts() == {"small": 5} and team.calls() == {"ann": 5}


def test_a_teammates_failures_do_not_escalate_mine(team):
    ann, bob = team.member("ann"), team.member("bob")
    for member in (ann, bob):
        member.set_router()
    for number in range(6):
        name, broke = f"s{number}", ("tests/test_calc.py::test_add",)
        ann.work(*ledgers.session(name, outcome=None), ledgers.verdict(name, "fail", broke=broke, failing=broke))
    ann.sync(), bob.sync()
    assert bob.verdicts() == {"small": 6}
    assert (opening(ann).reason, opening(bob).reason) == ("escalation", "ladder")


def opening(member):
    return member.router().open(Ask(pool_of(), Context("claude", member.repository, armed=True)), None)


def test_members_may_name_their_models_as_they_like(team):
    ann, bob = team.member("ann"), team.member("bob")
    bob.set_pool(small={"model_id": "another"}, middle={"model_id": "vendor/Model-4.5"})
    opened, *rest = ledgers.session("s", "small")
    ann.work(msgspec.structs.replace(opened, model_ids={"small": "model-4-5-20260101"}), *rest)
    ann.sync(), bob.sync()
    assert bob.verdicts() == {"middle": 1}
    assert list(team.spend("model")["rows"]) == ["model-4-5-20260101"]


def test_a_large_team_does_not_age_a_calibration_any_faster(team):
    ann = team.member("ann")
    ann.work(*calibrations.runs("small", "1" * 10), *calibrations.runs("large", "1" * 10, 0.05))
    ann.sync()
    solo, crowd = ann.router(), ann.router()
    for number in range(400):
        solo.observe(ledgers.decision(f"s{number}", "middle", context=Context("", ann.repository)))
        for member in range(20):
            decided = ledgers.decision(f"{member}-{number}", "middle", context=Context("", ann.repository))
            crowd.observe(decided, f"member {member}")
    assert crowd.estimates(ann.repository, pool_of()) == solo.estimates(ann.repository, pool_of())


@pytest.mark.parametrize(
    ("remote", "options"),
    [
        ("https://bob:token@Example.invalid/Acme/Shop/", ()),
        ("ssh://git@example.invalid:2222/acme/shop.git", ("--depth", "1")),
        ("work-alias:acme/shop", ("--depth", "1")),
        ("git@example.invalid:bob/shop.git", ()),
        (None, ()),
        (None, ("--depth", "1")),
    ],
)
def test_clones_are_one_repository_whatever_their_path_or_remote(team, remote, options):
    team.project.commit("A second commit, so that a shallow clone lacks the first")
    ann, bob = team.member("ann"), team.member("bob", share=False)
    ann.work(*sessions("s", 2))
    ann.sync()
    bob.clone(team.project, remote, *options)
    assert bob.do("team", "share", "--json")["repository"] == "shop"
    assert bob.verdicts() == {"small": 2}


def test_other_projects_stay_apart_even_with_the_same_name_or_history(team, tmp_path):
    ann = team.member("ann")
    ann.work(*sessions("s", 2))
    ann.sync()
    namesake, from_the_template = team.member("bob", share=False), team.member("cy", share=False)
    namesake.clone(Repo(tmp_path / "other", {"other.py": ""}), "git@example.invalid:other/shop.git")
    from_the_template.clone(team.project, "git@example.invalid:acme/billing.git")
    for member in (namesake, from_the_template):
        member.work(*sessions("t", 1, "large", at=ledgers.NOW - len(member.url) - len(member.repository)))
        member.do("team", "share")
        assert member.verdicts() == {"large": 1}
    assert sorted(name[:5] for name in team.spend("repository")["rows"]) == ["billi", "shop-", "shop-"]

    no_remote = team.member("di", share=False)
    no_remote.clone(team.project, None)
    assert "--as NAME" in no_remote.refused("team", "share")
    no_remote.do("team", "share", "--as", "billing")
    assert no_remote.verdicts() == {"large": 1}


def test_two_clones_and_a_worktree_on_one_machine_share_what_each_has_learned(team, tmp_path):
    ann = team.member("ann")
    ann.work(*sessions("s", 2))
    second = ann.clone(team.project, folder=tmp_path / "second")
    ann.work(*sessions("t", 3))
    second.git("worktree", "add", "-q", "--detach", str(tmp_path / "worktree"))
    ann.cwd = tmp_path / "worktree"
    ann.do("team", "share")
    ann.cwd = second.root
    assert ann.verdicts() == {"small": 5} and team.spend("repository")["rows"]["shop"]["calls"] == 5


def test_unsharing_forgets_the_teams_lessons_and_sends_no_more(team):
    ann, bob = team.member("ann"), team.member("bob")
    ann.work(*sessions("s", 2))
    ann.sync(), bob.sync()
    running = bob.start()
    running.ask()
    bob.do("team", "unshare")
    running.stop()
    bob.work(*sessions("t", 1))
    bob.sync()
    assert bob.verdicts() == {"small": 1} and team.calls().get("bob", 0) <= 1
    bob.do("team", "share")
    assert (bob.verdicts(), team.calls()) == ({"small": 3}, {"ann": 2, "bob": 2})


def test_another_project_in_the_same_folder_is_not_sent_whether_it_came_before_or_after(team, tmp_path):
    ann, private = team.member("ann", share=False), Repo(tmp_path / "private", {"diary.txt": ""})
    for number, project in enumerate([private, team.project, private]):
        shutil.rmtree(ann.cwd)
        ann.clone(project, REMOTE if project is team.project else None)
        ann.work(*sessions(f"{number}-", 2**number))
        if project is team.project:
            ann.do("team", "share")
    assert "its remote or history has changed" in ann.do("team", "sync") and team.calls() == {"ann": 2}


def test_a_renamed_remote_is_told_of_and_stays_the_same_repository(team):
    ann = team.member("ann")
    ann.work(*sessions("before", 1))
    Repo(ann.cwd).git("remote", "set-url", "origin", renamed := REMOTE.replace("shop", "store"))
    ann.work(*sessions("after", 2))
    assert "Run `shunt team share`" in ann.start().summary
    ann.do("team", "share")
    bob = team.member("bob", share=False)
    bob.clone(team.project, renamed)
    assert (bob.do("team", "share", "--json")["repository"], bob.verdicts()) == ("shop", {"small": 3})


def test_a_clone_that_was_moved_is_told_that_it_is_not_shared(team):
    ann = team.member("ann")
    ann.cwd = ann.cwd.rename(ann.cwd.with_name("moved"))
    assert "this clone of shop is not shared" in ann.do("team", "sync")


def test_a_new_name_keeps_a_lookalike_apart(team):
    ann, bob = team.member("ann"), team.member("bob", share=False)
    ann.work(*sessions("s", 1))
    ann.sync()
    bob.clone(team.project, REMOTE.replace("acme", "another-client"))
    assert (bob.do("team", "share", "--as", "other", "--json")["repository"], bob.verdicts()) == ("other", {})


def test_joining_takes_the_latest_lessons_and_the_calibrations_and_no_calls(team, monkeypatch):
    monkeypatch.setattr(sync, "LESSONS_FETCHED", 30)
    monkeypatch.setattr(local, "LESSONS_KEPT", 60)
    ann = team.member("ann")
    long = [
        *ledgers.session("long")[:2],
        *[ledgers.call("long")] * 500,
        ledgers.verdict("long"),
        ledgers.closed("long"),
    ]
    ann.work(*calibrations.runs("large", "111"), *sessions("s", 50), *long)
    ann.sync()
    bob = team.member("bob", share=False)
    bob.clone(team.project)
    assert bob.do("team", "share", "--json")["received"] == 30 + 9
    assert bob.verdicts() == {"small": 10, "large": 3}
    for batch in range(3):
        ann.work(*sessions(f"later{batch}-", 10))
        ann.sync(), bob.sync()
    shared = bob.do("team", "status", "--json")["shared"][0]
    assert (shared["sessions_received"], shared["calibration_runs_received"]) == (20, 3)
    assert bob.verdicts() == {"small": 40, "large": 3}
