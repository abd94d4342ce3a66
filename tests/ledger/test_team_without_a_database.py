"""What a team's member can rely on with no PostgreSQL at hand. The rest is in `tests/team`."""

import json
import random
import sys

import pytest

from shunt.ledger.store import Ledger
from shunt.ledger.team.clones import Remote
from shunt.ledger.team.outbox import Outbox, Source, rows_after
from tests.support import ledgers
from tests.support.repos import calc_repo

SHOP = Source(ledgers.REPOSITORY, ())
NOWHERE = "postgresql://ann:password@127.0.0.1:1/team"


@pytest.mark.parametrize(
    "url",
    [
        "git@example.invalid:acme/shop.git",
        "example.invalid:/acme/shop",
        "https://ann:p@ss@www.Example.invalid:8443/Acme/Sh%6Fp.git/",
        "ssh://git@example.invalid:22/acme/shop",
        "git+ssh://example.invalid/acme/shop/.git",
        "https://example.invalid/acme/shop?ref=main",
    ],
)
def test_spellings_of_one_remote(url):
    assert Remote.parse(url) == Remote("example.invalid", "acme/shop")


@pytest.mark.parametrize("url", ["/srv/a:b/shop.git", "../shop", "file:///srv/shop", r"C:\code\shop", "C:/code/shop"])
def test_a_folder_is_no_remote(url):
    assert Remote.parse(url) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_rows_are_the_same_wherever_a_sync_was_cut_off(tmp_path, seed):
    rng, sessions = random.Random(seed), list(ledgers.history(12, calls=3, repositories=2, seed=seed))
    with Ledger(tmp_path / "ledger.db") as ledger:
        while sessions := [each for each in sessions if each]:
            ledger.append(rng.choice(sessions[:4]).pop(0))
        rows, position, outbox = [], 0, Outbox(SHOP)
        while position < ledger.position():
            outbox = rng.choice([outbox, Outbox(SHOP)])
            batch = outbox.read(ledger, position, position + rng.randrange(1, 9))
            if rng.random() < 0.7:
                rows, position = rows + batch.rows, batch.position
        assert rows == list(rows_after(ledger, SHOP, 0))
    assert len({row.id for row in rows}) == len(rows) > 10


def test_a_session_that_resumes_in_another_repository_sends_nothing_from_there(tmp_path):
    elsewhere = [ledgers.opened(repository="/private/.git"), ledgers.decision(model="private", number=2)]
    elsewhere += [ledgers.call(model="private", number=2), ledgers.verdict(number=2), ledgers.closed()]
    with Ledger(tmp_path / "ledger.db") as ledger:
        ledger.append(*ledgers.session())
        position = ledger.position()
        ledger.append(*elsewhere)
        assert list(rows_after(ledger, SHOP, position)) == []
        ledger.append(ledgers.opened(), ledgers.call(turn=7))
        sums = [each for row in rows_after(ledger, SHOP, 0) for each in row.sums or ()]
    assert [sum(each.get(name, 0) for each in sums) for name in ("calls", "nothing_broke", "unchecked")] == [2, 1, 1]


def test_without_psycopg_the_preview_works_and_the_rest_name_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "shunt.ledger.team.connection", raising=False)
    monkeypatch.setenv("SHUNT_TEAM_URL", NOWHERE)
    monkeypatch.chdir(root := calc_repo(tmp_path / "shop").root)
    ledgers.write(*ledgers.session(repository=f"{root}/.git"))
    rows = [json.loads(line) for line in ledgers.command("team", "preview").splitlines()[:-1]]
    assert [step["type"] for row in rows for step in row.get("lesson", ())] == ["decision", "work", "verdict", "closed"]
    for arguments in (["team", "share"], ["team", "status"], ["spend", "--team"]):
        assert "'.[team]'" in ledgers.command(*arguments, status=2)
