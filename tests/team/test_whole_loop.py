"""Several real Shunt processes, with real work in real clones."""

import json

import pytest

from shunt.events import Decision, Verdict
from tests.support.provider import Reply, shell
from tests.support.repos import BROKEN_CALC, TEST_CALC, Repo
from tests.support.shunt import eventually
from tests.support.teams import sessions
from tests.support.trials import Skills, history, install_tiny_agent, scores

pytestmark = pytest.mark.team


def test_one_members_calibration_changes_anothers_next_decision_and_is_not_paid_for_again(team, provider, tmp_path):
    team.project = history(tmp_path / "history", 12)
    ann, bob = team.member("ann"), team.member("bob")
    for member in (ann, bob):
        install_tiny_agent(member)
        member.set_router(strategy="session_cascade", exploration={"enabled": False})
    server = bob.start()

    def opens_on(session):
        provider.script = lambda seen: Reply("Done.")
        assert server.ask(session=session, model="auto").status == 200
        return bob.await_events(Decision, session=session)[0].route.model

    assert opens_on("before") == "large"
    provider.script = Skills(small=99, large=99)
    calibrate = ("calibrate", "--yes", "--json", "--routes", "small,large")
    done = ann.run(*calibrate)
    assert scores(json.loads(done.stdout)) == {"small": (12, 12), "large": (12, 12)}
    # The promise is ten seconds. `eventually` allows a busy machine more, and the benchmark gives the time.
    eventually(lambda: bob.verdicts().get("small") == 12)
    assert opens_on("after") == "small"

    again = bob.run(*calibrate, "--tasks", "2")
    assert (again.returncode, "on 2 tasks already" in again.stderr) == (0, True), again.stderr
    assert bob.do("spend", "--json")["calibration"] is None and team.spend()["calibration"]["calls"] == 48


def test_no_path_branch_file_test_or_prompt_reaches_any_table(team, provider, tmp_path):
    ann = team.member("ann", share=False)
    repo = ann.clone(team.project, None, folder=tmp_path / "canary folder")
    repo.git("remote", "set-url", "origin", str(tmp_path / "canary-origin"))
    repo.git("checkout", "-q", "-b", "canary-branch")
    repo.write({"tests/test_canary_file.py": TEST_CALC.replace("test_add", "test_canary_name")})
    repo.commit("canary message")
    ann.set_pool(large={"model_id": "/models/canary/large.gguf"})
    ann.work(*sessions("hobby", 1, "canary-model"), repository="/canary/hobby/.git")
    before = ann.do("team", "preview")
    assert "until you run `shunt team share`" in before and team.sql("SELECT count(*) FROM shunt.clones") == "0"

    def edit(seen):
        if seen.tool_results:
            return Reply("canary reply")
        return shell(seen, "true")

    provider.script = edit
    server = ann.start("--work-dir", ".")
    tools = [{"name": "Bash", "input_schema": {"type": "object"}}]
    first = server.ask("canary prompt", session="canary-session", tools=tools)
    repo.write({"calc.py": BROKEN_CALC, "canary_new.py": ""})
    [block] = first.json["content"]
    result = {"type": "tool_result", "tool_use_id": block["id"], "content": "canary output"}
    said = [("user", "canary prompt"), ("assistant", [block]), ("user", [result])]
    server.ask(session="canary-session", tools=tools, messages=[{"role": r, "content": c} for r, c in said])
    server.stop()
    [verdict] = ann.events(Verdict, "canary-session")
    assert "tests/test_canary_file.py::test_canary_name" in verdict.broke
    ann.do("flag", "last", "bad")

    previewed = [json.loads(line) for line in ann.do("team", "preview").splitlines() if line.startswith("{")]
    ann.do("team", "share")
    assert team.spend()["turns"]["failed"] == 1 and list(team.spend("model")["rows"]) == ["large.gguf"]
    dump = team.dump()
    assert "canary" not in dump.lower() and str(tmp_path) not in dump and "calc" not in dump
    columns = "'id', replace(id::text, '-', ''), 'agent', agent, 'sums', sums, 'lesson', lesson"
    held = json.loads(team.sql(f"SELECT jsonb_agg(jsonb_build_object({columns}) ORDER BY place) FROM shunt.events"))
    assert [{key: value for key, value in row.items() if value} for row in held] == previewed[1:]
    assert json.loads(team.sql("SELECT clone FROM shunt.clones")) == previewed[0]["clone"]
    assert ann.do("team", "preview") == ""


def test_sharing_reaches_a_shunt_that_is_already_running(team):
    ann, bob = team.member("ann"), team.member("bob", share=False)
    ann.work(*sessions("s", 3))
    ann.sync()
    bob.clone(team.project)
    server = bob.start()
    server.ask(session="before")
    bob.do("team", "share")
    server.ask(session="after")
    known = [{c.model: c.verdicts for c in each.candidates}["small"] for each in bob.await_events(Decision, 2)]
    assert known == [0, 3]
    eventually(lambda: team.calls() == {"ann": 3, "bob": 2})


def test_the_processes_of_one_machine_keep_one_connection_between_them(team):
    ann = team.member("ann")
    servers = [ann.start() for _ in range(3)]
    eventually(lambda: team.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'ann'") == "1")
    for number, server in enumerate(servers):
        server.ask()
        eventually(lambda calls=number + 1: team.calls() == {"ann": calls})
        server.stop(9)


def test_neither_the_agent_nor_the_tests_are_given_the_url(team, tmp_path):
    ann = team.member("ann")
    test = "import os\n\n\ndef test_blind():\n    assert 'SHUNT_TEAM_URL' not in os.environ\n"
    Repo(ann.cwd).write({"tests/test_blind.py": test})
    assert ann.run("verify", SHUNT_TEAM_URL=ann.url).returncode == 0
    agent = install_tiny_agent(ann)
    agent.write_text("#!/bin/sh\nenv\n")
    printed = ann.run("run", "claude", SHUNT_TEAM_URL=ann.url, ANTHROPIC_API_KEY="dummy").stdout
    assert "ANTHROPIC" in printed and "SHUNT_TEAM_URL" not in printed
