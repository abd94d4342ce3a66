import json
import signal

import pytest

from shunt.events import Decision, Verdict
from tests.support.agent import Chat, one_tool_call_a_prompt
from tests.support.launching import given_to, launched, why_not_started
from tests.support.repos import BROKEN_CALC
from tests.support.unittest_repos import unittest_repo


def claude_settings(given):
    return json.loads(given["files"][given["args"][1]])


def save_claude_settings(shunt, settings):
    (shunt.box.home / ".claude").mkdir()
    (shunt.box.home / ".claude/settings.json").write_text(json.dumps(settings))


def test_several_launches_each_get_a_proxy_and_a_token_that_no_command_line_shows(shunt):
    with launched(shunt, "claude", "-p", "--help") as one, launched(shunt, "codex") as two:
        assert one.url != two.url
        assert (one.ask().status, one.ask(headers=two.headers).status) == (200, 401)
        assert one.given["args"][-2:] == ["-p", "--help"]
        for server in (one, two):
            assert server.headers["X-Shunt-Token"] not in " ".join(server.given["args"])
        status, said = two.finish(3)
    assert (status, "cannot verify" in said) == (3, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_agent_and_its_death_is_the_exit_status(shunt, number):
    with launched(shunt, "claude") as server:
        assert server.stop(number) == 128 + number


def test_the_users_own_claude_settings_are_kept(shunt):
    save_claude_settings(shunt, {"env": None, "statusLine": {"type": "command", "command": "mine"}})
    own = json.dumps({"env": {"MINE": "1"}, "hooks": {"Stop": [{"hooks": []}]}})
    settings = claude_settings(given_to(shunt, "claude", "--settings", own, ANTHROPIC_CUSTOM_HEADERS="X-Team: a"))
    assert ("statusLine" in settings, settings["env"]["MINE"], len(settings["hooks"]["Stop"])) == (False, "1", 2)
    assert settings["env"]["ANTHROPIC_CUSTOM_HEADERS"].startswith("X-Team: a\n")


def test_a_subscription_login_is_not_replaced_by_a_key_but_another_gateways_key_is(shunt):
    shunt.write_models({})
    (shunt.config_dir / ".env").write_text("ANTHROPIC_API_KEY=paid\n")
    (shunt.box.home / ".claude.json").write_text('{"oauthAccount": {}}')
    assert "ANTHROPIC_AUTH_TOKEN" not in claude_settings(given_to(shunt, "claude"))["env"]

    save_claude_settings(shunt, {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_AUTH_TOKEN": "theirs"}})
    given = given_to(shunt, "claude")
    assert claude_settings(given)["env"]["ANTHROPIC_AUTH_TOKEN"] == given["env"]["SHUNT_LAUNCH_TOKEN"]


@pytest.mark.parametrize(
    ("agent", "environment", "remedy"),
    [
        ("claude", {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_API_KEY": "theirs"}, "anthropic"),
        *[
            ("claude", {f"CLAUDE_CODE_USE_{cloud}": "1"}, "anthropic")
            for cloud in ("MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")
        ],
        ("codex", {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "OPENAI_API_KEY": "theirs"}, "openai"),
        ("aider", {"OPENAI_API_BASE": "http://127.0.0.1:9/v1", "OPENAI_API_KEY": "theirs"}, "openai"),
    ],
)
def test_an_agent_that_is_set_up_for_a_gateway_is_not_moved_to_the_vendor_unasked(shunt, agent, environment, remedy):
    """The defaults are in force here. The stand-in would send nothing even if it were started."""
    (shunt.config_dir / "models.yaml").unlink()
    assert f"providers.{remedy}.base_url" in why_not_started(shunt, agent, **environment)


def test_settings_that_turn_hooks_off_are_named_and_left_alone(shunt):
    save_claude_settings(shunt, {"disableAllHooks": True})
    given = given_to(shunt, "claude")
    assert "disableAllHooks" not in claude_settings(given)
    assert "`disableAllHooks` is on" in given["said"]


def test_a_turn_that_went_past_shunt_is_told_at_its_end_and_at_exit(shunt):
    with launched(shunt, "claude") as server:
        answer = server.send("POST", "/hook", {"hook_event_name": "Stop", "session_id": "s"})
        assert "saw no request" in answer.json["systemMessage"]
        assert "saw no request" in server.finish()[1]


def test_the_agent_reaches_shunt_past_an_http_proxy(shunt):
    given = given_to(shunt, "claude", http_proxy="http://127.0.0.1:9", NO_PROXY="intranet")
    assert given["env"]["no_proxy"] == claude_settings(given)["env"]["NO_PROXY"] == "intranet,127.0.0.1"


def test_a_script_that_the_agent_runs_is_served_as_asked_and_counts_to_the_session(shunt, provider):
    provider.script = one_tool_call_a_prompt
    with launched(shunt, "claude") as server:
        Chat(server, None, "s").say("Run the script.")
        answer = server.ask("Why?", model="large")
    assert (answer.session, provider.requests[-1].model, len(shunt.events(Decision))) == ("s", "large", 1)


def test_codex_hooks_are_defined_alike_on_every_launch_and_trust_is_never_bypassed(shunt, provider):
    repo = unittest_repo(shunt.cwd)
    provider.script = one_tool_call_a_prompt
    with launched(shunt, "codex") as server:
        launches = [server.given, given_to(shunt, "codex")]
    definitions = [[arg for arg in given["args"] if "hook" in arg] for given in launches]
    assert definitions[0] == definitions[1] and len(definitions[0]) == 2

    with launched(shunt, "codex", "exec") as server:
        Chat(server, repo, "s").turn({"calc.py": BROKEN_CALC})
        _, said = server.finish()
    assert "hook did not fire" in said and "failed (broke a test)" in said
    assert [verdict.reason for verdict in shunt.events(Verdict)] == ["broke"]


def test_a_hook_that_cannot_reach_shunt_lets_the_agent_go_on(shunt):
    for environment in ({}, {"SHUNT_LAUNCH_URL": "http://127.0.0.1:9", "SHUNT_LAUNCH_TOKEN": "t"}):
        done = shunt.run("hook", **environment)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_an_agent_that_can_bring_no_key_is_not_started_without_one(shunt):
    shunt.write_models({})
    assert "OPENAI_API_KEY" in why_not_started(shunt, "aider")
