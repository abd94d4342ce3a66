"""Setting a team up, and what a member's role may do."""

import psycopg
import pytest

from tests.support.teams import OWNERS_PASSWORD, connection_of, sessions

pytestmark = pytest.mark.team


def test_each_step_that_is_missing_is_named(bare_team):
    owner = bare_team.owner
    assert "`shunt team init`" in owner.refused("team", "status")
    assert owner.do("team", "init", "--json") == {"migrations_applied": 1}
    assert owner.do("team", "init", "--json") == {"migrations_applied": 0}

    ann = bare_team.member("ann", share=False)
    assert "no git repository" in ann.refused("team", "share")
    assert "No repository is shared" in ann.do("team", "sync")
    assert "role that owns it" in ann.refused("team", "add", "bob")
    assert "role that owns it" in ann.refused("team", "budget", "--daily", "1000")
    assert "role that owns it" in ann.refused("team", "init")
    assert "no time zone 'Mars'" in owner.refused("team", "init", "--time-zone", "Mars")

    owner.do("team", "remove", "ann")
    assert "`shunt team add NAME`" in ann.refused("team", "sync")
    (ann.config_dir / ".env").unlink()
    assert "SHUNT_TEAM_URL is not set" in ann.refused("spend", "--team")


@pytest.mark.parametrize("name", ["Ann.Lee@example.invalid", "ci-bot", "zoë", "select"])
def test_a_member_signs_in_with_the_url_that_was_printed(team, name):
    member = team.member(name)
    assert member.do("team", "status", "--json")["member"] == name
    password = psycopg.conninfo.conninfo_to_dict(member.url)["password"]
    assert "CREATE ROLE" in team.server.log.read_text() and password not in team.server.log.read_text()


@pytest.mark.parametrize("name", ['x"; DROP SCHEMA shunt; --', "", "a b", "pg_x", "public", "x" * 64])
def test_a_name_that_cannot_be_a_role_is_refused(team, name):
    assert "cannot name a member" in team.owner.refused("team", "add", name)
    assert team.sql("SELECT name FROM shunt.members") == "owner"


def test_adding_a_member_twice_keeps_their_password_unless_a_new_one_is_asked_for(team):
    ann = team.member("ann")
    assert "keeps its password" in team.owner.do("team", "add", "ann")
    ann.sync()
    url = team.owner.do("team", "add", "ann", "--new-password", "--json")["url"]
    assert "password authentication failed" in ann.refused("team", "sync")
    ann.join(url)
    ann.sync()


def test_a_member_can_only_append_their_own_events(team):
    ann, bob = team.member("ann"), team.member("bob")
    bob.work(*sessions("s", 1))
    bob.sync()
    tables = team.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'shunt'").split()
    statements = [f"{verb} shunt.{table}" for table in tables for verb in ("DELETE FROM", "TRUNCATE", "DROP TABLE")]
    statements += [f"INSERT INTO shunt.{table} DEFAULT VALUES" for table in {*tables} - {"events", "clones"}]
    statements += [
        "UPDATE shunt.events SET sums = NULL",
        "UPDATE shunt.paid SET usd = 0",
        "INSERT INTO shunt.events (id, repository, member) VALUES (gen_random_uuid(), 'r', 'bob')",
        "INSERT INTO shunt.clones (repository, name, clone, member) VALUES ('r', 'n', '{}', 'bob')",
    ]
    with connection_of(ann) as database:
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                database.execute(statement)
        database.execute("INSERT INTO shunt.events (id, repository) VALUES (gen_random_uuid(), 'r')")
    assert len(tables) == 10 and team.calls() == {"bob": 1}


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:SECRET@127.0.0.1:{port}/team",
        "postgresql://ann:SECRET@127.0.0.1:1/team",
        "postgresql://ann:a@SECRET@127.0.0.1:{port}/team",
        "postgresql://ann:SECRET/b@127.0.0.1:{port}/team",
        "postgresql://ann:SECRET%zz@127.0.0.1:{port}/team",
        "postgresql://ann:SECRET",
        "postgresql://ann:SECRET@127.0.0.1:{port}/team?colour=red",
        "postgresql://127.0.0.1:{port}/team?user=ann&password=SECRET",
        "postgresql+psycopg://ann:SECRET@127.0.0.1:{port}/team",
        "ann:SECRET@127.0.0.1",
        "host=127.0.0.1 port={port} user=ann password=a SECRET",
    ],
)
def test_no_error_holds_the_password(team, url):
    member = team.machine(url.format(port=team.server.port))
    said = member.refused("team", "sync") + member.do("doctor", status=1)
    assert said.count("SHUNT_TEAM_URL") >= 2 and "SECRET" not in said and OWNERS_PASSWORD not in said


def test_another_machine_is_not_spoken_to_in_plain_text_unless_the_url_says_so(team):
    # The name is only what the connection goes by. Its address is the test's own server.
    url = team.member("ann").url.replace("127.0.0.1", "database.invalid") + "?hostaddr=127.0.0.1"
    assert "?sslmode=disable" in team.machine(url).refused("team", "sync")
    team.machine(f"{url}&sslmode=disable").sync()


def test_status_says_who_is_behind(team):
    ann, bob, _ = team.member("ann"), team.member("bob"), team.member("cy", share=False)
    ann.work(*sessions("s", 2))
    assert ann.do("team", "status", "--json")["shared"][0]["unsent"] == 8
    ann.sync()
    status = ann.do("team", "status", "--json")
    behind = {name: [each["lessons_behind"] for each in machines] for name, machines in status["members"].items()}
    assert (behind, status["shared"][0]["unsent"]) == ({"ann": [0], "bob": [6], "cy": [], "owner": []}, 0)
    bob.sync()
    said = bob.do("team", "status")
    assert "bob (you)" in said and "never" in said and "learning from 2 sessions" in said


def test_an_agent_cannot_share_a_repository_or_change_a_budget(team):
    team.owner.clone(team.project)
    team.owner.box.environment["CLAUDECODE"] = "1"
    for arguments in (["share"], ["budget", "--daily", "9"], ["add", "bot"]):
        assert "Only a person" in team.owner.refused("team", *arguments)
