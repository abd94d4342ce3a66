"""What each agent is told at launch. A stand-in plays the agent."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from shunt.agents import AGENTS
from shunt.events import Call, Decision
from tests.support.launching import given_to, launched, why_not_started


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("window", "config", "told"),
    [
        (None, "", []),
        (922_000, "", []),
        (4096, "", []),
        (128_000, "", ["model_context_window=128000"]),
        (128_000, "model_context_window = 64000", []),
        (400_000, "model_context_window = 800000", ["model_context_window=400000"]),
    ],
)
def test_codex_is_told_a_window_only_when_a_model_has_less_than_its_own(shunt, window, config, told):
    shunt.set_pool(small={"context_window": window} if window else {})
    save(shunt.box.home / ".codex/deep.config.toml", config)
    args = given_to(shunt, "codex", "--profile", "deep")["args"]
    assert [arg for arg in args if arg.startswith(("model=", "model_context"))] == told
    assert 'name="Shunt"' in " ".join(args)


def model_given(given):
    config = json.loads(given["env"].get("OPENCODE_CONFIG_CONTENT", "{}"))
    return (config.get("model") or given["args"][1]).partition("/")[2]


@pytest.mark.parametrize(
    ("agent", "name", "text", "model"),
    [
        ("opencode", ".config/opencode/opencode.json", '{"model": "anthropic/claude-opus-5-6"}', "claude-opus-5-6"),
        ("aider", ".aider.conf.yml", "model: openai/gpt-6.2-sol", "gpt-6.2-sol"),
    ],
)
def test_opencode_and_aider_keep_the_model_of_their_settings_and_it_is_no_pin(shunt, agent, name, text, model):
    save(shunt.box.home / name, text)
    with launched(shunt, agent) as server:
        assert model_given(server.given) == model
        assert server.ask(model=model).status == 200
    assert [decision.manual for decision in shunt.events(Decision)] == [False]


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("opencode", ".config/opencode/opencode.json", '{"model": "{env:MODEL}"}'),
        ("opencode", ".config/opencode/opencode.json", "[1"),
        ("aider", ".aider.conf.yml", ""),
    ],
)
def test_opencode_and_aider_ask_for_auto_when_their_settings_give_no_model(shunt, agent, name, text):
    save(shunt.box.home / name, text)
    assert model_given(given_to(shunt, agent)) == "auto"


@pytest.mark.parametrize(
    ("agent", "environment", "settings"),
    [
        ("copilot", {"COPILOT_PROVIDER_BASE_URL": "http://127.0.0.1:9/v1"}, ""),
        ("qwen", {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "ANTHROPIC_API_KEY": "dummy"}, ""),
        ("qwen", {}, '{"modelProviders": {"openai": [{"baseUrl": "http://127.0.0.1:9/v1"}]}} // mine'),
    ],
)
def test_a_provider_of_the_users_own_is_not_swapped_for_a_vendor_unasked(shunt, agent, environment, settings):
    """The defaults are in force here. The stand-in would send nothing even if it were started."""
    (shunt.config_dir / "models.yaml").unlink()
    save(shunt.box.home / ".qwen/settings.json", settings)
    said = why_not_started(shunt, agent, OPENAI_API_KEY="dummy", **environment)
    assert re.search(r"is set up for a provider of its own.* providers\.\w+\.base_url", said)


@pytest.mark.parametrize("args", [[], ["--model", "claude-opus-5.6"]])
def test_copilots_name_for_a_claude_model_becomes_anthropics(shunt, args):
    shunt.write_models({})
    save(shunt.box.home / ".copilot/settings.json", '{"model": "claude-opus-5.6"}')
    given = given_to(shunt, "copilot", *args, ANTHROPIC_API_KEY="dummy")
    assert given["env"]["COPILOT_MODEL"] == "claude-opus-5-6"
    assert given["args"][2:] == (["--model", "claude-opus-5-6"] if args else [])


def test_qwen_is_headless_wherever_its_prompt_stands():
    headless = (["Fix it"], ["-y", "Fix it"], ["-m", "large", "Fix it"], ["--model=large", "x=1"], ["--prompt=Fix it"])
    at_keyboard = ([], ["-y"], ["-m", "large"], ["-y", "-i", "Fix it"])
    assert all(map(AGENTS["qwen"].is_headless, headless)) and not any(map(AGENTS["qwen"].is_headless, at_keyboard))


def test_an_administrators_settings_for_qwen_stay_in_force(shunt):
    path = shunt.box.home / "system/settings.json"
    save(path, '{/* policy */ "tools": {"exclude": ["web_fetch"]}, "hooks": {"Stop": [{"hooks": []}]}}')
    with launched(shunt, "qwen", QWEN_CODE_SYSTEM_SETTINGS_PATH=str(path)) as server:
        given = server.given["env"]
        settings = json.loads(Path(given["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text())
    assert (settings["tools"], len(settings["hooks"]["Stop"])) == ({"exclude": ["web_fetch"]}, 2)
    assert given["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] == str(path.with_name("system-defaults.json"))
    save(path, '{"tools": ')
    assert "must stay in force" in why_not_started(shunt, "qwen", QWEN_CODE_SYSTEM_SETTINGS_PATH=str(path))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("You are the component that summarizes a conversation when it is long.", "compaction"),
        ("[SUGGESTION MODE: Suggest what the user might naturally type next.]", "side"),
        ("Summarize calc.py", "main"),
    ],
)
def test_qwens_helpers_are_told_by_their_last_message(shunt, text, kind):
    tools = [{"type": "function", "function": {"name": "edit", "parameters": {"type": "object"}}}]
    shunt.serve().ask(text, dialect="chat", tools=tools, headers={"User-Agent": "QwenCode/0.35.1"})
    assert [call.kind for call in shunt.await_events(Call)] == [kind]


def test_two_conversations_of_one_copilot_keep_their_sessions(shunt):
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
    with launched(shunt, "copilot") as server:

        def ask(text, initiator):
            headers = {"X-Shunt-Agent": "copilot", "X-Initiator": initiator}
            return server.ask(text, dialect="chat", tools=tools, headers=headers).session

        for name in ("one", "two"):
            server.send("POST", "/hook", {"hook_event_name": "UserPromptSubmit", "session_id": name, "prompt": name})
            assert ask(name, "user") == name
        assert ask("one", "agent") == "one"


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([self.command, self.path, self.headers["Authorization"], body]).encode())

    do_POST = do_GET


def test_codexs_search_and_catalog_go_to_openai_only_when_the_pool_is_there(shunt):
    codex = {"originator": "codex_exec", "Authorization": "Bearer theirs"}
    with HTTPServer(("127.0.0.1", 0), Echo) as openai:
        threading.Thread(target=openai.serve_forever, args=(0.01,), daemon=True).start()
        shunt.write_models({"providers": {"openai": {"base_url": f"http://127.0.0.1:{openai.server_port}/v1"}}})
        server = shunt.serve()
        assert server.send("POST", "/v1/alpha/search", {}, codex).json == [
            "POST",
            "/v1/alpha/search",
            "Bearer theirs",
            "{}",
        ]
        catalog = server.send("GET", "/v1/models?client_version=1", None, codex).json
        assert catalog == ["GET", "/v1/models?client_version=1", "Bearer theirs", ""]
        assert server.send("POST", "/v1/images/generations", {}).status == 404
        openai.shutdown()
    shunt.set_pool()
    answer = shunt.serve().send("POST", "/v1/alpha/search", {}, codex)
    assert (answer.status, "only with OpenAI's models" in answer.raw.decode()) == (404, True)
