"""The calls that Shunt makes by itself: cache refreshes, and asking a model of the pool for a turn's depth."""

import asyncio
import json
import time

import pytest

from shunt.agents import AGENTS
from shunt.config.load import load_config
from shunt.events import Call, Decision
from shunt.runtime.runtime import Runtime
from shunt.runtime.worktrees import arm_worktrees
from shunt.server import proxy
from shunt.session.inputs import TimerFired
from shunt.session.setup import Launch
from tests.support.provider import Reply
from tests.support.shunt import Server

LONG = "Read this. " * 4000
KEY = {"x-api-key": "sk-ant-api-dummy"}
LOGIN = {"authorization": "Bearer sk-ant-oat-dummy"}
CACHED = {"model": "claude-opus-5-6", "stream": True, "cache_control": {"type": "ephemeral"}}


@pytest.fixture
def pause(shunt, provider, monkeypatch):
    """Serves these requests as to an open agent, and lets so many seconds pass. Gives the requests made meanwhile."""
    shunt.write_models({})
    shunt.set_router(strategy="always_frontier", cache={"keep_warm_minutes": 60})
    monkeypatch.chdir(shunt.cwd)

    async def run(requests, seconds):
        config = load_config(environ=shunt.box.environment)
        launch = Launch("launch", AGENTS["claude"], "anthropic", interactive=True, manual=False, until_green=False)
        runtime = Runtime(config, arm_worktrees(config, ["claude"], None), "token", launch)
        with proxy.listen("127.0.0.1", 0, "token") as listener:
            running = proxy.Proxy(runtime, listener, "token")
            await running.start()
            server = Server(proxy.url_of("127.0.0.1", listener.getsockname()[1]))
            server.headers = {"X-Shunt-Token": "token"}
            for request in requests:
                assert (await asyncio.to_thread(server.ask, LONG, **{"session": "one"} | request)).status == 200
            skipped = (await runtime.services.journal.run(first_call)).at + seconds - time.time()
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + skipped)
            await refreshed(runtime.sessions.find("one"))
            await running.stop("agent_exited", print)

    def first_call(ledger):
        return ledger.session_events("one", (Call,))[0]

    async def refreshed(mailbox):
        mailbox.post(TimerFired("refresh"))
        while not mailbox.is_idle or any("_refresh" in task.get_coro().__name__ for task in asyncio.all_tasks()):
            await asyncio.sleep(0.01)

    def serve(*requests, seconds=270):
        asyncio.run(run(requests, seconds))
        assert provider.refusals == []
        return provider.requests[len(requests) :]

    return serve


def test_a_refresh_is_the_last_request_again_with_nothing_to_generate(shunt, provider, pause):
    (refresh,) = pause(CACHED | {"headers": KEY | {"anthropic-beta": "effort-2025-11-24"}})
    first = provider.requests[0]
    assert refresh.body == {name: value for name, value in first.body.items() if name != "stream"} | {"max_tokens": 0}
    assert {**refresh.headers, "content-length": ""} == {**first.headers, "content-length": ""}
    main, call = shunt.events(Call)
    assert (call.kind, call.decision_id, call.turn) == ("refresh", main.decision_id, 1)
    assert call.cost_usd == pytest.approx(first.usage.cache_write_tokens * 0.2 / 1e6)


def test_a_translated_request_is_refreshed_in_its_providers_dialect(shunt, provider, pause):
    shunt.write_models({"models": {"opus": {"provider": "anthropic", "model_id": "claude-opus-5-6"}}})
    (refresh,) = pause({"dialect": "responses", "stream": True, "headers": KEY})
    assert (refresh.dialect, refresh.usage.cache_read_tokens) == ("messages", provider.requests[0].usage.prompt_tokens)


def test_openais_cache_is_refreshed_by_a_prewarm_after_half_an_hour(provider, pause):
    request = {"dialect": "responses", "model": "gpt-6.3-astra", "stream": True}
    (refresh,) = pause(request | {"headers": {"authorization": "Bearer sk-proj-dummy"}}, seconds=1770)
    assert (refresh.body["prompt_cache_options"], refresh.streamed) == ({"prewarm": True}, False)
    assert refresh.usage.cache_read_tokens == provider.requests[0].usage.prompt_tokens


def test_a_subscription_is_never_refreshed(pause):
    assert pause(CACHED | {"headers": LOGIN}) == []


def test_a_request_that_must_generate_is_not_refreshed(pause):
    output = {"format": {"type": "json_schema", "schema": {"type": "object", "additionalProperties": False}}}
    assert pause(CACHED | {"headers": KEY, "output_config": output}) == []


def test_a_conversation_that_the_agent_has_left_is_not_refreshed(pause):
    assert pause(CACHED | {"headers": KEY}, CACHED | {"headers": KEY, "session": "two"}) == []


def judge_says(provider, reply):
    provider.script = lambda seen: reply if "<task>" in seen.texts[-1] else Reply("Done.")


@pytest.mark.parametrize("dialect", ["messages", "chat", "responses"])
def test_a_model_of_the_pool_judges_the_depth_and_its_call_is_in_the_ledger(shunt, provider, dialect):
    levels = {"efforts": ["low", "medium", "high"], "default_effort": "medium"}
    shunt.set_pool([dialect], small=levels, large=levels)
    shunt.set_router(strategy="always_frontier", judge={"model": "cheapest"})
    judge_says(provider, Reply("**Higher**."))
    secret = "sk-ant-api03-" + "a" * 40

    shunt.serve().ask(f"Design a parser. The key is {secret}")

    asked = provider.requests[0]
    assert (asked.model, provider.refusals) == ("small", [])
    assert "Design a parser" in asked.texts[-1] and secret not in json.dumps(asked.body)
    calls = shunt.await_events(Call, 2)
    assert [(call.kind, call.effort) for call in calls] == [("judge", "low"), ("main", "high")]
    assert calls[0].cost_usd > 0 and shunt.events(Decision)[0].allocation.judge_model == "small"


@pytest.mark.parametrize("reply", [Reply("lower, or higher"), Reply("No.", status=500)], ids=["unclear", "down"])
def test_a_pool_judge_that_fails_leaves_the_turn_as_it_is(shunt, provider, reply):
    shunt.set_router(judge={"model": "middle"})
    judge_says(provider, reply)
    assert shunt.serve().ask().status == 200
    allocation = shunt.await_events(Decision)[0].allocation
    assert (allocation.depth, bool(allocation.judge_failure)) == ("baseline", True)


def test_on_a_subscription_no_model_is_asked_to_judge(shunt, provider):
    shunt.write_models({})
    shunt.set_router(judge={"model": "cheapest"})
    assert shunt.serve().ask(headers=LOGIN).status == 200
    assert len(provider.requests) == 1
    assert "subscription" in shunt.await_events(Decision)[0].allocation.judge_failure


def test_a_judge_that_is_not_in_the_pool_is_a_clear_error(shunt):
    shunt.set_router(judge={"model": "smal"})
    done = shunt.invoke("models")
    assert done.returncode != 0 and "router.judge.model" in done.stderr and "small, middle, large" in done.stderr
