"""Accounts that lack a model, run out, or are told to slow down."""

import time

import pytest

from shunt.config.load import load_config
from shunt.events import Call, Decision
from shunt.ledger.store import Ledger
from shunt.upstream.accounts import Accounts
from shunt.upstream.credentials import Keyring
from shunt.wire.failures import Failure
from tests.runtime.test_rescue import broken, prompted, sent_back, story
from tests.support.agent import Chat, one_tool_call_a_prompt
from tests.support.launching import launched
from tests.support.provider import Reply
from tests.support.repos import CALC
from tests.support.unittest_repos import unittest_repo

CHATGPT = {"Authorization": "Bearer first-token", "chatgpt-account-id": "account", "originator": "codex_exec"}
CLAUDE_LOGIN = {"Authorization": "Bearer sk-ant-oat-dummy"}
UNIFIED = "anthropic-ratelimit-unified-"


def models(provider):
    asked = [seen.model for seen in provider.requests]
    provider.requests.clear()
    return asked


def lacking(*names):
    def script(seen):
        body = {"type": "error", "error": {"type": "not_found_error", "message": f"model: {seen.model}"}}
        return Reply(status=404, body=body) if seen.model in names else Reply("Ok")

    return script


def test_a_missing_model_is_passed_over_and_remembered_for_that_key_alone(shunt, provider):
    shunt.write_models({})
    provider.script = lacking("claude-haiku-5-5")
    mine, other = {"x-api-key": "sk-ant-api-mine"}, {"x-api-key": "sk-ant-api-other"}
    server = shunt.start()

    assert server.ask(session="a", headers=mine).decision == "claude-sonnet-5-6; reason=failover"
    assert server.ask(session="b", headers=mine).status == 200
    assert models(provider) == ["claude-haiku-5-5", "claude-sonnet-5-6", "claude-sonnet-5-6"]
    server.stop()
    assert server.log.read_text().count("account cannot use claude-haiku-5-5") == 1
    assert "cannot use claude-haiku-5-5" in shunt.invoke("spend").stdout.replace("\n", " ")
    assert [each["name"] for each in shunt.invoke_json("models")["models"] if each["unavailable_until"]] == [
        "claude-haiku-5-5"
    ]
    assert shunt.invoke("models").stdout.count("unavailable until") == 1
    with Ledger(shunt.ledger_path) as ledger:
        assert "sk-ant" not in repr(list(ledger.read()))

    server, provider.script = shunt.serve(), lacking()
    server.ask(session="c", headers=mine)
    server.ask(session="d", headers=other)
    assert models(provider) == ["claude-sonnet-5-6", "claude-haiku-5-5"]

    server.ask(session="e", headers=mine, model="pin/claude-haiku-5-5")
    server.ask(session="f", headers=mine)
    assert models(provider) == ["claude-haiku-5-5"] * 2
    assert shunt.invoke_json("spend")["accounts"] == {}


def test_a_model_is_avoided_for_a_day_only_if_it_is_still_missing_when_tried_again(shunt):
    config = load_config(environ=shunt.box.environment)
    accounts, model = Accounts(Keyring(config)), config.custom_pool.cheapest

    def avoided_for(now):
        accounts.open_to(None, now)
        (known,) = accounts.note_failure(model, None, Failure("missing", "", 404), now)
        return known.until - now

    assert [avoided_for(now) for now in (0, 10, 1000)] == [900, 890, 86400]
    assert not accounts.open_to(None, 90000).lacks(model)
    accounts.note_answer(model, None)
    assert avoided_for(90001) == 900


@pytest.mark.parametrize(
    ("status", "words", "fields"),
    [
        (404, "model: claude-fable-5-2", {}),
        (429, "You're out of extra usage.", {"speed": "fast"}),
    ],
)
def test_a_refusal_of_an_advisor_or_of_fast_mode_is_the_agents_to_deal_with(shunt, provider, status, words, fields):
    shunt.write_models({})
    shunt.set_router(strategy="always_frontier")
    provider.script = lambda seen: Reply(words, status=status)
    headers = CLAUDE_LOGIN | {"anthropic-beta": "fast-mode-2026-02-01"}
    answer = shunt.serve().ask(model="claude-opus-5-6", headers=headers, **fields)
    assert (answer.status, models(provider)) == (status, ["claude-opus-5-6"])
    assert shunt.invoke_json("spend")["accounts"] == {}


def test_a_busy_minute_on_extra_usage_is_no_spent_plan(shunt, provider):
    shunt.write_models({})
    plan = {"status": "rejected", "representative-claim": "five_hour", "overage-status": "allowed"}
    busy = Reply("Slow down", status=429, headers={UNIFIED + name: value for name, value in plan.items()})
    provider.script = lambda seen: busy if len(provider.requests) == 1 else Reply("Ok")
    assert shunt.serve().ask(headers=CLAUDE_LOGIN).status == 200


def test_the_user_is_told_when_a_paid_key_takes_over_from_a_spent_plan(shunt, provider):
    shunt.set_pool(small={"provider": "anthropic"})
    plan = {"status": "rejected", "representative-claim": "five_hour", "reset": str(int(time.time()) + 99)}
    spent = Reply("Limit", status=429, headers={UNIFIED + name: value for name, value in plan.items()})
    provider.script = lambda seen: spent if seen.model == "small" else Reply("Ok")
    server = shunt.start()
    assert [server.ask(session=name, headers=CLAUDE_LOGIN).status for name in "ab"] == [200, 200]
    assert server.log.read_text().count("work goes to mock, which bills your key") == 1


@pytest.mark.parametrize(("name", "fields"), [("mock", {}), ("openrouter", {"metadata": {"provider_name": "Host"}})])
def test_one_spent_account_behind_a_gateway_leaves_its_other_models(shunt, provider, name, fields):
    shunt.set_pool(small={"provider": name}, middle={"provider": name}, large=None)
    broke = Reply(status=402, body={"error": {"message": "Insufficient Balance"} | fields})
    provider.script = lambda seen: broke if seen.model == "small" else Reply("Ok")
    assert shunt.serve().ask(headers={"x-api-key": "sk-or-dummy"}).decision == "middle; reason=failover"


def test_a_chatgpt_plan_is_known_by_its_account_when_its_token_changes(shunt, provider):
    shunt.write_models({})
    refusal = {"detail": "The 'gpt-6-luna' model is not supported when using Codex with a ChatGPT account."}
    provider.script = lambda seen: Reply(status=400, body=refusal) if seen.model == "gpt-6-luna" else Reply("Ok")
    server = shunt.serve()
    for token in ("first", "second"):
        headers = CHATGPT | {"Authorization": f"Bearer {token}-token"}
        assert server.ask(dialect="responses", session=token, headers=headers, stream=True).status == 200
    assert models(provider) == ["gpt-6-luna", "gpt-6.2-sol", "gpt-6.2-sol"]


def test_a_title_and_the_judge_find_a_model_that_the_account_has(shunt, provider):
    shunt.set_router(judge={"model": "cheapest"}, strategy="always_frontier")
    provider.script = lacking("small")
    server = shunt.serve()
    title = {"originator": "codex_exec", "x-codex-turn-metadata": '{"thread_source": "thread_title"}'}
    assert [server.ask(dialect="responses", headers=title).status for _ in range(2)] == [200, 200]
    server.ask(session="s")
    assert models(provider) == ["small", "middle", "middle", "middle", "large"]
    assert [call.model for call in shunt.events(Call) if call.kind == "judge"] == ["middle"]


def test_the_user_is_told_once_and_shunt_top_keeps_to_what_the_account_has(shunt, provider):
    shunt.set_router(strategy="always_frontier")
    provider.script = lacking("large")
    repo = unittest_repo(shunt.cwd)
    with launched(shunt, "claude") as server:
        chat = Chat(server, repo, "s")
        assert server.ask(session="s").status == 200
        told = [chat.hook("UserPromptSubmit", prompt="shunt top") for _ in range(2)]
        assert "account cannot use large" in server.finish(0)[1]
    assert "account cannot use large" in told[0]["systemMessage"] and "systemMessage" not in told[1]
    assert "middle" in told[0]["stopReason"] and "large" not in told[0]["stopReason"]


def test_with_no_credit_the_accounts_other_models_are_not_tried_but_another_providers_are(shunt, provider):
    shunt.set_pool(small={"provider": "anthropic"}, middle={"provider": "anthropic"})
    broke = Reply(status=429, body={"error": {"message": "No credits.", "code": "insufficient_quota"}})
    provider.script = lambda seen: Reply("Ok") if seen.model == "large" else broke
    assert shunt.serve().ask(headers={"x-api-key": "sk-ant-api-mine"}).decision == "large; reason=failover"
    assert models(provider) == ["small", "large"]


@pytest.mark.parametrize(("claim", "asked"), [("five_hour", 1), ("seven_day_overage_included", 2)])
def test_a_spent_plan_is_never_tried_again_and_a_limit_on_one_model_leaves_the_others(shunt, provider, claim, asked):
    shunt.write_models({})
    shunt.set_router(strategy="always_frontier")
    reset = int(time.time()) + 7200
    limit = {f"{UNIFIED}status": "rejected", f"{UNIFIED}representative-claim": claim, f"{UNIFIED}reset": str(reset)}
    spent = Reply("This request would exceed your account's rate limit.", status=429, headers=limit)
    provider.script = lambda seen: spent if "opus" in seen.model else Reply("Ok")

    answer = shunt.serve().ask(headers=CLAUDE_LOGIN)

    assert models(provider) == ["claude-opus-5-6", "claude-sonnet-5-6"][:asked]
    if claim == "five_hour":
        assert (answer.status, answer.headers["x-should-retry"]) == (429, "false")
        assert answer.headers[f"{UNIFIED}reset"] == str(reset)
    (known,) = shunt.invoke_json("spend")["accounts"]["anthropic"]["unavailable"]
    assert (known["cause"], known["until"]) == ("limit", reset)


def test_a_spent_chatgpt_plan_is_asked_once(shunt, provider):
    shunt.write_models({})
    error = {
        "type": "usage_limit_reached",
        "message": "Limit reached",
        "resets_at": time.time() + 99,
    }
    provider.script = lambda seen: Reply(status=429, body={"error": error})
    answer = shunt.serve().ask(dialect="responses", headers=CHATGPT, stream=True)
    assert (answer.status, answer.json, len(provider.requests)) == (429, {"error": error}, 1)


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
def test_a_plans_usage_is_in_the_status_line_and_in_spend(shunt, provider, vendor):
    shunt.write_models({})
    soon, past = str(int(time.time()) + 3600), str(int(time.time()) - 5)
    claude = {"5h-utilization": "0.42", "5h-reset": soon, "7d-utilization": "0.9", "7d-reset": past}
    codex = {"primary-used-percent": "42.0", "primary-window-minutes": "300", "primary-reset-at": soon}
    codex |= {"secondary-used-percent": "0", "secondary-window-minutes": "0"}
    prefix, values, login, dialect = {
        "anthropic": (UNIFIED, claude, CLAUDE_LOGIN, "messages"),
        "openai": ("x-codex-", codex, CHATGPT, "responses"),
    }[vendor]
    provider.script = lambda seen: Reply("Ok", headers={prefix + name: value for name, value in values.items()})
    server = shunt.serve()
    server.ask(session="s", dialect=dialect, headers=login, stream=True)

    resets = time.strftime("%Y-%m-%d %H:%M", time.localtime(int(soon)))
    assert f" · plan 42% of 5 h, resets {resets} · " in shunt.invoke("status", "s").stdout
    assert f"42% of 5 h, resets {resets}." in shunt.invoke("spend").stdout


@pytest.mark.parametrize(
    "limit",
    [
        Reply("Slow down", status=429, headers={"retry-after": "0.05"}),
        Reply("Slow down", status=429, headers={"retry-after-ms": "50", "retry-after": "600"}),
        Reply("Rate limit reached. Please try again in 50ms.", status=429),
    ],
)
def test_a_short_rate_limit_is_waited_out(shunt, provider, limit):
    provider.script = lambda seen: limit if len(provider.requests) == 1 else Reply("Ok")
    assert shunt.serve().ask().status == 200
    assert models(provider) == ["small", "small"]


def test_a_limit_of_up_to_a_minute_is_left_to_the_agent_however_many_calls_meet_it(shunt, provider):
    provider.script = lambda seen: Reply("You exceeded your current quota. Please retry in 31.5s.", status=429)
    server = shunt.serve()
    answers = [server.ask(session="s") for _ in range(4)]
    assert {(answer.status, answer.headers["retry-after"]) for answer in answers} == {(429, "32")}
    assert (models(provider), len(shunt.events(Decision))) == (["small"] * 4, 1)


def test_a_request_that_is_larger_than_a_whole_minutes_limit_is_not_waited_for(shunt, provider):
    words = "Rate limit reached on tokens per minute (TPM): Limit 9000, Used 0, Requested ~16008."
    limit = Reply(words, status=429, headers={"retry-after": "47"})
    provider.script = lambda seen: limit if seen.model == "small" else Reply("Ok")
    assert shunt.serve().ask().status == 200
    assert models(provider) == ["small", "middle"]


def test_a_rescue_to_a_model_that_the_account_lacks_goes_on_to_the_next(shunt, provider):
    shunt.set_router(capture={"rerun_confirmations": 0})
    provider.script = lambda seen: lacking("middle")(seen) if seen.model == "middle" else one_tool_call_a_prompt(seen)
    repo = unittest_repo(shunt.cwd)
    with launched(shunt, "claude") as server:
        chat = prompted(server, repo, broken())
        sent_back(chat, broken())
        sent_back(chat, {"calc.py": CALC + "\nPI = 3\n"})
        told = chat.hook("Stop")
        server.finish(0)
    assert [(model, verdict) for model, verdict, _ in story(shunt)] == [("small", "fail")] * 2 + [("large", "pass")]
    assert "account cannot use middle" in told["systemMessage"]
