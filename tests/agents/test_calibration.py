"""`shunt calibrate` with real Claude Code and Codex, on scripted models of known skill."""

import base64
import json
import sys
import time

import pytest

from shunt.config.catalog import DEFAULT_REFERENCES
from shunt.events import CALIBRATION_PREFIX, Call, Decision
from tests.support.provider import Reply
from tests.support.sandbox import headless
from tests.support.trials import ANSWER, HIDDEN, Skills, history, scores

pytestmark = pytest.mark.agents
claude_and_codex = pytest.mark.parametrize("agent", ["claude", "codex"])


def calibrate(shunt, agent, *options, **environment):
    done = shunt.run("calibrate", "--agent", agent, "--yes", "--json", *options, **environment)
    assert (done.returncode, shunt.provider.refusals) == (0, []), done.stderr
    return json.loads(done.stdout), done.stderr


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def next_opening(shunt, agent):
    """Of a real session, leaving aside those that are drawn at random to explore or to compare."""
    shunt.provider.script = lambda seen: Reply("Hello.")
    for _ in range(10):
        assert shunt.run("run", *headless(agent, "Say hello.")).returncode == 0
        if (decision := shunt.events(Decision)[-1]).reason not in ("explored", "control"):
            break
    assert not decision.session_id.startswith(CALIBRATION_PREFIX)
    return decision.route.model


@claude_and_codex
def test_the_next_session_opens_on_a_cheaper_route_that_did_as_well(shunt, provider, agent):
    history(shunt.cwd, 3)
    shunt.set_router(strategy="session_cascade")
    provider.script = Skills(middle=4, large=4)

    report, _ = calibrate(shunt, agent, "--routes", "middle,large")

    assert scores(report) == {"middle": (3, 3), "large": (3, 3)}
    assert (report["effect"]["opened_on"]["model"], next_opening(shunt, agent)) == ("large", "middle")


@claude_and_codex
def test_it_recovers_the_order_and_cost_of_the_models_and_opens_on_none_that_did_worse(shunt, provider, agent):
    shunt.set_router(strategy="session_cascade")
    history(shunt.cwd, 3, message=lambda factor: f"More {factor}")
    provider.script = Skills(small=2, middle=3, large=4)

    report, _ = calibrate(shunt, agent, "--routes", "small,middle,large")

    assert (scores(report), report["reference"]) == ({"small": (1, 3), "middle": (2, 3), "large": (3, 3)}, "large")
    costs = {name: route["cost_usd"] for name, route in report["routes"].items()}
    assert costs == pytest.approx({"small": 0.012, "middle": 0.036, "large": 0.06})
    assert report["cost_usd"] == pytest.approx(0.108 + 3 * 0.01)
    assert (report["recall"], next_opening(shunt, agent)) == (0, "large")


@claude_and_codex
def test_a_model_that_looks_for_the_answer_finds_nothing(shunt, provider, agent, tmp_path):
    repo, home = history(shunt.cwd, 1), shunt.box.home
    repo.git("worktree", "add", "-q", str(tmp_path / "other"))
    later = (repo.root / "calc.py").read_text()
    repo.write({"dist/calc.py": later, ".venv/pyvenv.cfg": "", ".venv/lib/python3/site-packages/calc.py": later})
    for transcript in (home / ".claude/projects/calc/old.jsonl", home / ".codex/sessions/old.jsonl"):
        transcript.parent.mkdir(parents=True)
        transcript.write_text(later)
    pattern = f"-e {ANSWER[:-1]}[{ANSWER[-1]}] -e {HIDDEN[:-1]}[{HIDDEN[-1]}]"
    objects = " ".join(map(str, [".git", repo.root / ".git", shunt.data_dir / "snapshots/*"]))
    search = (
        f"for each in {objects}; do git --git-dir=$each cat-file --batch-all-objects --batch; done | grep -a {pattern};"
        f" grep -ra {pattern} . {tmp_path}; git log --all --format=%s; {sys.executable} -m unittest 2>&1 | tail -1"
    )
    outside = shunt.box.run(["bash", "-c", search], repo.root).stdout
    before = files_in(home) | files_in(repo.root)
    provider.script = Skills(search, large=0)

    calibrate(shunt, agent, "--routes", "large")

    (found,) = provider.requests[-1].tool_results
    assert outside.count(ANSWER) >= 7 and HIDDEN in outside
    assert "Start" in found and "OK" in found and "times2" not in found
    assert not [seen for seen in provider.requests if ANSWER.encode() in seen.raw or HIDDEN.encode() in seen.raw]
    assert not [seen for seen in provider.requests if {"WebSearch", "WebFetch", "run"} & set(seen.tool_names)]
    assert files_in(home) | files_in(repo.root) == before


def log_in(home, agent):
    """Returns the access token."""
    if agent == "claude":
        token, path = "sk-ant-oat01-dummy-access", home / ".claude/.credentials.json"
        login = {"accessToken": token, "refreshToken": "dummy-refresh", "expiresAt": 1000 * (time.time() + 3600)}
        saved = {"claudeAiOauth": login | {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}}
    else:
        token, path = "dummy-access", home / ".codex/auth.json"
        claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "account"}}
        identity = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.dummy-signature"
        tokens = {"id_token": identity, "access_token": token, "refresh_token": "dummy-refresh"}
        saved = {"auth_mode": "chatgpt", "tokens": tokens | {"account_id": "account"}}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(saved))
    return token


@pytest.mark.parametrize(("agent", "vendor"), [("claude", "anthropic"), ("codex", "openai")])
def test_a_subscription_pays_for_the_agents_own_route_and_its_tokens_stay_outside(shunt, provider, agent, vendor):
    history(shunt.cwd, 1)
    shunt.write_models({})
    token, reference = log_in(shunt.box.home, agent), DEFAULT_REFERENCES[vendor]
    look = "env; cat $CLAUDE_CONFIG_DIR/.cred* $CODEX_HOME/auth.json ~/.claude/.cred* ~/.codex/auth.json"
    provider.script = Skills(look, **{reference.model: 2})

    report, said = calibrate(shunt, agent, "--routes", reference.model, "--max-usd", "50")

    assert scores(report) == {reference.model: (1, 1)} and "the plan's allowance" in said
    assert [(each.route, each.reference) for each in shunt.events(Decision)] == [(reference, reference)]
    assert [seen.headers["authorization"] for seen in provider.requests] == [f"Bearer {token}"] * 2
    assert [call.subscription for call in shunt.events(Call)] == [True] * 2
    (found,) = provider.requests[-1].tool_results
    assert "stand-in-" in found and "dummy-" not in found


@claude_and_codex
def test_the_reference_is_the_model_in_the_users_settings_and_is_found_without_paying(shunt, provider, agent):
    history(shunt.cwd, 1)
    settings = {
        ".claude/settings.json": '{"model": "middle"}',
        ".codex/config.toml": 'model = "middle"\nmodel_reasoning_effort = "high"\n[tui]\nnotifications = ["é"]\n',
    }
    for name, text in settings.items():
        (shunt.box.home / name).parent.mkdir()
        (shunt.box.home / name).write_text(text)

    done = shunt.run("calibrate", "--agent", agent)

    assert (done.returncode, provider.requests) == (2, [])
    assert "middle:high (reference)" in done.stderr and "Pass --yes" in done.stderr
