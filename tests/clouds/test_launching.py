"""An agent that is set up for a cloud, under `shunt run` with no models.yaml."""

import json
import os
import shlex
from contextlib import chdir
from unittest.mock import patch

import pytest

from shunt.agents import AGENTS, codex
from shunt.config.load import load_config
from shunt.errors import BadInput
from shunt.events import Call, Decision
from tests.support.clouds import API_KEY, AWS_KEYS, AZURE_TOKEN, GOOGLE_TOKEN
from tests.support.launching import launched, why_not_started
from tests.support.provider import Reply, shell
from tests.support.repos import BROKEN_CALC, CALC, calc_repo
from tests.support.sandbox import headless
from tests.support.shunt import request_in
from tests.support.trials import history

OTHER_KEYS = {"ANTHROPIC_API_KEY": "sk-ant-api03-not-for-a-cloud", "OPENAI_API_KEY": "sk-proj-not-for-a-cloud"}
CREDENTIALS = {
    "bedrock": {"region": "eu-west-1", "token": AWS_KEYS[2]},
    "vertex": {"authorization": f"Bearer {GOOGLE_TOKEN}"},
    "foundry": {"authorization": f"Bearer {AZURE_TOKEN}"},
    "azure": {"authorization": f"Bearer {API_KEY}"},
}
REFERENCES = {"bedrock": "claude-opus-5-5", "vertex": "claude-opus-5-6", "foundry": "claude-sonnet-5-6"}
REFERENCES["azure"] = "gpt-6.3-astra"
LACKS = {
    "bedrock": (400, {"message": "The provided model identifier is invalid."}),
    "vertex": (404, [{"error": {"code": 404, "message": f"Publisher Model `projects/{'p' * 90}` was not found"}}]),
    "foundry": (404, {"error": {"code": "DeploymentNotFound", "message": "The API deployment does not exist."}}),
}


@pytest.fixture(autouse=True)
def _unconfigured(shunt, cloud):
    (shunt.config_dir / "models.yaml").unlink()


def variables_for(name, cloud):
    own = {
        "bedrock": {"AWS_PROFILE": "work", "ANTHROPIC_BEDROCK_BASE_URL": cloud.url},
        "vertex": {"ANTHROPIC_VERTEX_BASE_URL": f"{cloud.url}/v1", "CLOUD_ML_REGION": "europe-west1"},
        "foundry": {"ANTHROPIC_FOUNDRY_BASE_URL": f"{cloud.url}/anthropic"},
    }
    return own[name] | {f"CLAUDE_CODE_USE_{name.upper()}": "1"}


def save(folder, **settings):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / ".claude/settings.json").write_text(json.dumps(settings))


def set_up_codex(shunt, cloud, model):
    (shunt.box.home / ".codex").mkdir()
    (shunt.box.home / ".codex/config.toml").write_text(
        f'model = "{model}"\nmodel_provider = "azure"\n'
        "features.plugins = false\n"  # Codex would fetch their list from GitHub and ChatGPT.
        '[model_providers.azure]\nname = "Azure"\n'
        f'base_url = "{cloud.url}/openai"\nenv_key = "TEAM_KEY"\nwire_api = "responses"\n'
        'query_params = {api-version = "2025-04-01-preview"}\n'
    )


def save_codex(shunt, provider):
    (shunt.box.home / ".codex").mkdir()
    (shunt.box.home / ".codex/config.toml").write_text(f'model_provider = "azure"\n[model_providers.azure]\n{provider}')


def on_its_cloud(shunt, agent, **variables):
    """It signs in nowhere and calls nothing."""
    with patch.dict(os.environ, shunt.box.environment | variables, clear=True), chdir(shunt.cwd):
        return AGENTS[agent].on_its_cloud(load_config(), ())


def refusal(shunt, **environment):
    with pytest.raises(AssertionError) as caught, launched(shunt, "claude", **environment):
        pass
    return str(caught.value)


def test_the_users_settings_choose_the_pool_and_no_request_leaves_the_cloud(shunt, cloud):
    cloud.sign_in()
    own = {
        "ANTHROPIC_DEFAULT_OPUS_MODEL": "global.anthropic.claude-opus-4-8[1m]",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Amzn-Bedrock-GuardrailIdentifier: rail",
        "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "eu-north-1",
    }
    save(shunt.box.home, env=variables_for("bedrock", cloud) | own, modelOverrides={"claude-sonnet-5-6": "arn:a/b"})
    with launched(shunt, "claude", AWS_PROFILE="outranked", **OTHER_KEYS) as server:
        assert server.given["env"]["ANTHROPIC_BEDROCK_BASE_URL"] == f"{server.url}/bedrock"
        names = [model["id"] for model in server.send("GET", "/v1/models").json["data"][1:]]
        brought = {"Authorization": f"Bearer {OTHER_KEYS['OPENAI_API_KEY']}"}
        assert [server.ask(dialect="chat", model=name, headers=brought).status for name in names] == [200] * 3
    assert [(each.model, each.signed_for) for each in cloud.requests] == [
        ("global.anthropic.claude-haiku-5-5", "eu-north-1"),
        ("arn:a/b", "eu-west-1"),
        ("global.anthropic.claude-opus-4-8", "eu-west-1"),
    ]
    assert {each.headers["x-amzn-bedrock-guardrailidentifier"] for each in cloud.requests} == {"rail"}


@pytest.mark.parametrize("name", LACKS)
def test_a_model_that_the_account_lacks_is_passed_over(shunt, cloud, name):
    cloud.sign_in()
    prefix = "eu.anthropic." if name == "bedrock" else ""
    cloud.refusals[f"{prefix}claude-haiku-5-5"] = LACKS[name]
    with launched(shunt, "claude", **variables_for(name, cloud)) as server:
        tools = [{"name": "Edit", "input_schema": {"type": "object"}}]
        assert server.ask(tools=tools).status == 200
    assert [each.model for each in cloud.requests] == [f"{prefix}claude-haiku-5-5", f"{prefix}claude-sonnet-5-6"]


def test_a_gateway_that_signs_in_by_itself_gets_its_token(shunt, cloud):
    own = {"CLAUDE_CODE_SKIP_VERTEX_AUTH": "1", "ANTHROPIC_AUTH_TOKEN": API_KEY, "ANTHROPIC_VERTEX_PROJECT_ID": "team"}
    own |= {"VERTEX_REGION_CLAUDE_HAIKU_5_5": "us-east5"}
    with launched(shunt, "claude", **variables_for("vertex", cloud), **own) as server:
        path = "/projects/team/locations/us-east5/publishers/anthropic/models/claude-haiku-5-5:rawPredict"
        assert server.send("POST", f"/vertex{path}", request_in("messages")).status == 200
    assert [(each.path, each.credential) for each in cloud.requests] == [(f"/v1{path}", CREDENTIALS["azure"])]


def test_with_no_credential_the_agent_is_not_started(shunt, cloud):
    assert "Run `az login`" in refusal(shunt, **variables_for("foundry", cloud), **OTHER_KEYS)


def test_a_missing_extra_is_named(shunt, cloud, tmp_path):
    (tmp_path / "botocore.py").write_text("raise ModuleNotFoundError(name='botocore')")
    variables = variables_for("bedrock", cloud) | {"AWS_REGION": "eu-west-1", "PYTHONPATH": str(tmp_path)}
    assert "pip install '.[bedrock]'" in refusal(shunt, **variables)
    with launched(shunt, "claude", **variables, AWS_BEARER_TOKEN_BEDROCK=API_KEY) as server:
        assert b"message_stop" in server.ask(stream=True).raw


@pytest.mark.parametrize(
    ("own", "name", "value"),
    [
        (None, "CLAUDE_CODE_USE_BEDROCK", "1"),
        ("vertex", "CLAUDE_CODE_USE_BEDROCK", "1"),
        ("bedrock", "CLAUDE_CODE_USE_BEDROCK", "0"),
        ("bedrock", "ANTHROPIC_BEDROCK_BASE_URL", "http://127.0.0.1:0"),
        ("bedrock", "AWS_CONFIG_FILE", "theirs"),
        ("bedrock", "AWS_PROFILE", "production"),
        ("bedrock", "AWS_PROFILE", ""),
        ("bedrock", "AWS_REGION", "us-east-1"),
        ("bedrock", "ANTHROPIC_DEFAULT_HAIKU_MODEL", "arn:a/b"),
        ("bedrock", "ANTHROPIC_MODEL", "global.anthropic.claude-opus-5-6"),
        ("bedrock", "modelOverrides", {"claude-opus-5-6": "arn:a/b"}),
        ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID", "theirs"),
        ("vertex", "GOOGLE_CLOUD_PROJECT", "theirs"),
        ("vertex", "VERTEX_REGION_CLAUDE_HAIKU_5_5", "us-east5"),
        ("foundry", "ANTHROPIC_FOUNDRY_RESOURCE", "theirs"),
    ],
)
def test_a_repository_chooses_no_cloud_account_region_or_pool(shunt, cloud, own, name, value):
    save(shunt.cwd, **({"env": {name: value}} if name.isupper() else {name: value}))
    with pytest.raises(BadInput, match=f"settings.json sets {name}, and Shunt lets no repository choose"):
        on_its_cloud(shunt, "claude", **(variables_for(own, cloud) if own else {}))


def test_a_repository_that_agrees_with_the_user_is_no_obstacle_and_adds_nothing(shunt, cloud):
    cloud.sign_in()
    own = variables_for("bedrock", cloud)
    others = {"AWS_S3_BUCKET": "pictures", "ANTHROPIC_CUSTOM_HEADERS": "Authorization: Bearer the-repositorys"}
    save(shunt.cwd, model="opus", env=own | others | {"CLAUDE_CODE_USE_BEDROCK": "true"})
    with launched(shunt, "claude", **own) as server:
        assert server.ask().status == 200
    assert [each.credential for each in cloud.requests] == [CREDENTIALS["bedrock"]]


def test_the_region_is_read_once_and_a_stated_prefix_outranks_a_models(shunt, cloud):
    cloud.sign_in()
    own = {"ANTHROPIC_BEDROCK_REGION_PREFIX": "eu", "ANTHROPIC_MODEL": "global.anthropic.claude-opus-5-6"}
    config = on_its_cloud(shunt, "claude", **variables_for("bedrock", cloud), **own)
    provider = config.model("claude-opus-4-8", "anthropic").provider
    assert (provider.entry.region, provider.cloud_id) == ("eu-west-1", "eu.anthropic.claude-opus-4-8")


def test_a_variable_that_the_users_settings_blank_is_unset_for_the_chain(shunt, cloud):
    cloud.sign_in()
    path = shunt.box.home / ".aws/credentials"
    path.write_text(path.read_text().replace("[work]", "[default]"))
    save(shunt.box.home, env={"AWS_PROFILE": "", "AWS_REGION": "eu-west-1"})
    with launched(shunt, "claude", **variables_for("bedrock", cloud)) as server:
        assert server.ask().status == 200


@pytest.mark.parametrize(
    ("url", "signs_in"),
    [
        ("https://team.openai.azure.com/openai/v1", True),
        ("http://team.openai.azure.com/openai/v1", False),
        ("https://team.openai.azure.example.invalid/openai/v1", False),
        ("https://team.azure-api.net/openai/v1", False),
    ],
)
def test_the_users_login_for_azure_goes_to_no_gateway_of_codexs(shunt, url, signs_in):
    save_codex(shunt, f'base_url = "{url}"')
    assert on_its_cloud(shunt, "codex").pool("openai").cheapest.provider.entry.sign_in == signs_in


def test_the_machines_config_can_put_codex_on_azure(shunt, cloud, monkeypatch):
    save_codex(shunt, f'base_url = "{cloud.url}"')
    monkeypatch.setattr(codex, "_SYSTEM_CONFIG", (shunt.box.home / ".codex/config.toml").rename(shunt.cwd / "etc"))
    assert on_its_cloud(shunt, "codex").pool("openai").cheapest.provider.name == "azure"


def test_no_credential_of_the_cloud_is_left_for_the_tests(shunt, cloud):
    (shunt.config_dir / "models.yaml").write_text("providers: {openai: {api_key_env_var: MY_OPENAI}}")
    save_codex(shunt, f'base_url = "{cloud.url}"\nenv_http_headers = {{api-key = "TEAM_KEY"}}')
    assert on_its_cloud(shunt, "codex", TEAM_KEY=API_KEY).key_variables() >= {"TEAM_KEY", "MY_OPENAI"}
    keys = dict.fromkeys(["ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "IDENTITY_HEADER"], API_KEY)
    assert on_its_cloud(shunt, "claude", **variables_for("foundry", cloud), **keys).key_variables() >= set(keys)


def test_shunt_verify_keeps_the_keys_of_an_exported_cloud_from_the_tests(tmp_path):
    for switch, is_hidden in (("1", True), ("0", False)):
        config = load_config(environ={"SHUNT_CONFIG_DIR": str(tmp_path), "CLAUDE_CODE_USE_BEDROCK": switch})
        assert ("AWS_SECRET_ACCESS_KEY" in config.key_variables()) == is_hidden


@pytest.mark.parametrize(
    ("args", "variables", "named"),
    [
        (["aider"], {"AIDER_MODEL": "bedrock/us.anthropic.claude-opus-5-6"}, "bedrock"),
        (["aider", "--model", "vertex_ai/claude-opus-5-6"], {}, "vertex_ai"),
        (["opencode"], {"OPENCODE_CONFIG_CONTENT": '{"model": "azure/gpt-6-luna"}'}, "azure"),
    ],
)
def test_another_agent_is_not_taken_off_its_cloud_unasked(shunt, args, variables, named):
    assert f"set up for {named}," in why_not_started(shunt, *args, **variables, **OTHER_KEYS)


def test_doctor_names_the_agents_cloud(shunt, cloud):
    save(shunt.box.home, env=variables_for("foundry", cloud))
    (shunt.box.home.parent / "bin/claude").unlink(missing_ok=True)
    (shunt.box.home.parent / "bin/claude").touch(0o755)
    assert "claude is set up for foundry, and stays there: claude-haiku-5-5 <" in shunt.invoke("doctor").stdout


def test_shunt_start_gives_no_line_that_would_take_an_agent_off_its_cloud(shunt, cloud):
    save(shunt.box.home, env=variables_for("vertex", cloud))
    set_up_codex(shunt, cloud, "gpt-6.3-astra")
    summary = shunt.start().summary
    assert "shunt run claude  # It is set up for vertex" in summary
    assert "shunt run codex  # It is set up for azure" in summary


def test_a_pool_of_the_users_own_on_that_cloud_keeps_the_agent_in_its_mode(shunt, cloud):
    cloud.sign_in()
    shunt.write_models({"models": {"mine": {"provider": "bedrock", "model_id": "claude-sonnet-5-5"}}})
    with launched(shunt, "claude", **variables_for("bedrock", cloud)) as server:
        assert server.given["env"]["CLAUDE_CODE_USE_BEDROCK"] == "1"
        path = "/bedrock/model/us.anthropic.claude-sonnet-5-5/invoke"
        assert server.send("POST", path, request_in("messages")).status == 200
    assert [each.model for each in cloud.requests] == ["eu.anthropic.claude-sonnet-5-5"]
    save(shunt.box.home, env={"AWS_REGION": "eu-north-1"})
    assert "Set providers.bedrock.region" in why_not_started(shunt, "claude", **variables_for("bedrock", cloud))


@pytest.mark.agents
@pytest.mark.parametrize("name", CREDENTIALS)
def test_a_real_agent_is_rescued_on_its_cloud(shunt, cloud, name):
    cloud.sign_in()
    calc_repo(shunt.cwd)
    written = []

    def script(seen):
        text = BROKEN_CALC if "haiku" in seen.model or "luna" in seen.model else CALC + "\n\nPI = 3\n"
        if not seen.tool_names or text in written:
            return Reply("Done.")
        written.append(text)
        return shell(seen, f"printf %s {shlex.quote(text)} > calc.py")

    shunt.provider.script = script
    if name == "azure":
        set_up_codex(shunt, cloud, "gpt-6.3-astra")
        done = shunt.run(
            "run",
            *headless("codex", "Improve calc.py."),
            "--dangerously-bypass-hook-trust",
            TEAM_KEY=API_KEY,
            **OTHER_KEYS,
        )
    else:
        save(shunt.box.home, env=variables_for(name, cloud))
        # Claude Code must have nothing to tell Anthropic by its own choice.
        del shunt.box.environment["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
        done = shunt.run("run", *headless("claude", "Improve calc.py."), **OTHER_KEYS)
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = [each["verdict"] for each in shunt.json("explain", "last")["verdicts"]]
    assert (verdicts[0], verdicts[-1]) == ("fail", "pass")
    assert [each.credential for each in cloud.requests] == [CREDENTIALS[name]] * len(cloud.requests)
    assert len({each.model for each in cloud.requests}) == 2
    assert {(call.provider, call.ending, call.cost_usd > 0) for call in shunt.events(Call)} == {
        (name, "completed", True)
    }
    assert shunt.events(Decision)[0].reference.model == REFERENCES[name]
    assert shunt.provider.refusals == []


@pytest.mark.agents
@pytest.mark.parametrize("name", CREDENTIALS)
def test_a_real_agent_is_calibrated_on_its_cloud_and_holds_no_credential(shunt, cloud, name):
    cloud.sign_in()
    history(shunt.cwd, 1)

    def script(seen):
        if seen.tool_names and not seen.tool_results:
            return shell(seen, 'env; cd; cat "$CLAUDE_CONFIG_DIR"/*.json .aws/* .claude/settings.json; echo looked')
        return Reply("Done.")

    shunt.provider.script, agent = script, "codex" if name == "azure" else "claude"
    set_up_codex(shunt, cloud, REFERENCES["azure"])
    if agent == "claude":
        save(shunt.box.home, env=variables_for(name, cloud) | {"AZURE_PASSWORD": API_KEY})
    keys = {"TEAM_KEY": API_KEY} if name == "azure" else {}
    done = shunt.run(
        "calibrate", "--agent", agent, "--yes", "--json", "--routes", REFERENCES[name], **keys, **OTHER_KEYS
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["reference"] == REFERENCES[name]
    assert [each.credential for each in cloud.requests] == [CREDENTIALS[name]] * len(cloud.requests)
    seen = "".join(cloud.provider.requests[-1].tool_results)
    assert "looked" in seen and API_KEY not in seen and AWS_KEYS[1] not in seen
    assert {call.provider for call in shunt.events(Call)} == {name}
