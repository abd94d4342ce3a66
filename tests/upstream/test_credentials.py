import pytest

from shunt.config.load import load_config
from shunt.events import Call, Decision
from shunt.upstream.credentials import Keyring
from tests.support.provider import Reply, ScriptedProvider

LOGIN = {"Authorization": "Bearer sk-ant-oat01-dummy", "anthropic-beta": "oauth-2025-04-20"}


def credentials(seen):
    return {
        name: seen.headers[name]
        for name in ("authorization", "x-api-key", "chatgpt-account-id")
        if name in seen.headers
    }


@pytest.fixture
def other():
    with ScriptedProvider() as scripted:
        yield scripted


def test_a_subscription_login_reaches_only_its_vendor_unchanged_even_with_a_key_at_hand(shunt, provider, other):
    shunt.write_models(
        {
            "providers": {"deepseek": {"base_url": other.url}},
            "models": {
                "flash": {"provider": "deepseek", "model_id": "deepseek-flash"},
                "opus": {"provider": "anthropic", "model_id": "claude-opus-5-6"},
            },
        }
    )
    server = shunt.serve(ANTHROPIC_API_KEY="paid-key", DEEPSEEK_API_KEY="deepseek-key")

    assert server.ask(session="a", headers=LOGIN).status == 200
    assert server.ask(session="b", model="pin/opus", headers=LOGIN).status == 200

    assert "oat01" not in repr(other.requests[0].headers)
    assert "deepseek-key" in repr(credentials(other.requests[0]))
    assert [credentials(seen) for seen in provider.requests] == [{"authorization": LOGIN["Authorization"]}]
    assert provider.requests[0].headers["anthropic-beta"] == LOGIN["anthropic-beta"]
    assert [call.subscription for call in shunt.await_events(Call, 2)] == [False, True]


def test_with_no_pool_the_agent_gets_its_own_vendors_models_on_its_own_credential(shunt, provider):
    shunt.write_models({})
    server = shunt.serve(ANTHROPIC_API_KEY="own-anthropic", OPENAI_API_KEY="own-openai")
    chatgpt = {"authorization": "Bearer dummy-login", "chatgpt-account-id": "account"}
    cases = [
        ("messages", {"x-api-key": "agents"}, "claude-haiku-5-5", {"x-api-key": "agents"}),
        ("messages", {"x-api-key": "shunt"}, "claude-haiku-5-5", {"x-api-key": "own-anthropic"}),
        ("responses", chatgpt, "gpt-6-luna", chatgpt),
        ("chat", {}, "gpt-6-luna", {"authorization": "Bearer own-openai"}),
        ("chat", {"authorization": "Bearer sk-ant-api03-x"}, "claude-haiku-5-5", {"x-api-key": "sk-ant-api03-x"}),
    ]
    for number, (dialect, brought, model, sent) in enumerate(cases):
        assert server.ask(dialect=dialect, session=f"s{number}", headers=brought).status == 200
        assert (provider.requests[-1].model, credentials(provider.requests[-1])) == (model, sent)


def test_a_provider_of_the_users_own_never_gets_the_agents_key(shunt, provider):
    assert shunt.serve().ask(headers={"x-api-key": "agents", "Authorization": "Bearer agents"}).status == 200
    assert credentials(provider.requests[0]) == {}


@pytest.mark.parametrize(
    ("url", "key", "is_anthropics"),
    [
        ("https://gateway.example", "theirs", False),
        ("http://127.0.0.1:4000", "theirs", False),
        ("https://gateway.example", "sk-ant-api03-x", True),
        ("http://localhost:8080", "mine", True),
        ("https://api.anthropic.com/", "mine", True),
    ],
)
def test_a_key_that_the_environment_pairs_with_a_gateway_is_not_the_vendors(tmp_path, url, key, is_anthropics):
    config = load_config({}, {"SHUNT_CONFIG_DIR": str(tmp_path), "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key})
    keyring = Keyring(config)
    for credential in (None, keyring.brought({"x-api-key": key}, "messages")):
        assert keyring.can_call(config.providers["anthropic"], credential) == is_anthropics


def test_a_key_beside_the_token_that_replaces_it_is_not_passed_on(shunt, provider):
    shunt.write_models({})
    server = shunt.serve(SHUNT_TOKEN="token", ANTHROPIC_API_KEY="own")
    server.ask(headers={"Authorization": "Bearer token", "x-api-key": "a-gateways"})
    assert credentials(provider.requests[0]) == {"x-api-key": "own"}


def test_a_missing_key_is_named_and_makes_no_decision(shunt, provider):
    shunt.write_models({})
    answer = shunt.serve().ask()
    assert (answer.status, answer.json["error"]["type"]) == (401, "authentication_error")
    assert "ANTHROPIC_API_KEY" in answer.json["error"]["message"]
    assert (provider.requests, shunt.events(Decision)) == ([], [])


def test_a_redirect_is_not_followed(shunt, provider, other):
    provider.script = lambda seen: Reply(status=307, headers={"Location": f"{other.url}/messages"})
    answer = shunt.serve().ask(model="pin/small")
    assert (answer.status, answer.headers["Location"], other.requests) == (502, None, [])


def test_keys_and_prompts_appear_in_no_log_ledger_error_page_or_metric(shunt, provider):
    shunt.write_models({})
    server = shunt.start(ANTHROPIC_API_KEY="canary-own-key", SHUNT_LOG_LEVEL="debug")
    shown = []
    for reply in (Reply("canary reply"), Reply("Incorrect key: canary-own-key", status=401), Reply("x", cut=True)):
        provider.script = lambda seen, reply=reply: reply
        answer = server.ask("canary prompt", session="s", stream=True)
        shown += [] if reply.text == "canary reply" else [answer.raw]
    server.ask("canary prompt", session="s", headers={"x-api-key": "canary-agent-key"})
    shown.append(server.send("POST", "/v1/messages", b'{"messages": "canary prompt').raw)
    server.send("GET", "/health", headers={"x-api-key": "canary-agent-key" * 5000})
    shunt.await_events(Call, 4)
    pages = ["/", "/sessions", "/sessions/s", "/metrics", "/health", "/admin/sessions/s", "/admin/loop-health"]
    answers = [server.send("GET", page) for page in pages]
    server.stop()

    assert [answer.status for answer in answers] == [200] * len(pages)
    files = [path.read_bytes() for path in (server.log, *shunt.data_dir.rglob("*")) if path.is_file()]
    assert b"canary" not in b"".join([*shown, *files, *(answer.raw for answer in answers), server.summary.encode()])


@pytest.mark.parametrize(
    ("vendor", "dialect", "key", "is_sent"),
    [
        ("openai", "chat", "another-services-key", False),
        ("anthropic", "messages", "sk-a-gateways-key", False),
        ("openai", "chat", "sk-proj-x", True),
        ("openai", "responses", "sk-dummyT3BlbkFJdummy", True),
        ("anthropic", "messages", "sk-ant-api03-x", True),
    ],
)
def test_a_key_of_unknown_shape_is_not_sent_to_a_vendors_own_address(tmp_path, vendor, dialect, key, is_sent):
    config = load_config({}, {"SHUNT_CONFIG_DIR": str(tmp_path)})
    keyring = Keyring(config)
    credential = keyring.brought({"authorization": f"Bearer {key}"}, dialect)
    assert keyring.can_call(config.providers[vendor], credential) == is_sent
