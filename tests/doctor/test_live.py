"""`shunt doctor --live` on the scripted provider, sound and with each fault switched on."""

import json
import os
import pty
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest

from shunt import __version__
from shunt.config.load import load_config
from shunt.doctor import route_check
from shunt.events import Call, SessionClosed
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.pool import Usage
from tests.support.configs import run_shunt
from tests.support.doctors import faulty, findings, obliging, problems
from tests.support.provider import Reply, ToolUse, Traits
from tests.support.shunt import PATHS, PRICES, eventually

KEY = "0penSesame-for-the-mock"
CACHED = {
    name: {"pricing": {"input_cost_per_1m": read, "output_cost_per_1m": write, "cache_read_cost_per_1m": read / 10}}
    for name, (read, write) in PRICES.items()
}


@pytest.fixture
def doctor(shunt, provider, tmp_path, monkeypatch):
    """Runs in this process, which is quicker."""
    monkeypatch.setattr(route_check, "CACHE_PAUSE_SECONDS", 0)
    monkeypatch.setattr("shunt.cli.doctor_live.log_to", lambda *_: None)
    provider.script = obliging
    shunt.set_pool(**CACHED)
    folders = {name: shunt.box.environment[name] for name in ("SHUNT_CONFIG_DIR", "SHUNT_DATA_DIR")}

    def run(*options, dialect="messages", as_json=True, **variables):
        options = [*(["--dialect", dialect] if dialect else []), *(["--json"] if as_json else []), *options]
        done = run_shunt(tmp_path, "doctor", "--live", "--yes", *options, PATH=str(tmp_path), **folders, **variables)
        assert isinstance(done.exception, SystemExit | None), done.exception
        if not as_json:
            return done
        report = json.loads(done.stdout)
        assert done.exit_code == (not report["ok"]) == bool(findings(report, "error"))
        assert all(
            bool(finding["next_step"]) == (finding["status"] in ("error", "warning"))
            for route in report["routes"]
            for finding in route["checks"].values()
        )
        return report

    return run


def on_middle(seen):
    return seen.model == "middle"


def steps(report):
    return {route["route"]: [call["step"] for call in route["calls"]] for route in report["routes"]}


@pytest.mark.parametrize("theirs", PATHS)
@pytest.mark.parametrize("ours", PATHS)
def test_a_sound_provider_passes_in_every_pair_of_dialects(doctor, shunt, provider, ours, theirs):
    shunt.set_pool([theirs], **CACHED)

    report = doctor(dialect=ours)

    assert (problems(report), provider.refusals) == ({}, [])
    assert [(seen.model, len(seen.tool_results)) for seen in provider.requests] == [
        *[("large", 0), ("large", 1)],
        *[("middle", 0), ("middle", 1), ("large", 2)],
        *[("small", 0), ("small", 1), ("middle", 2)],
    ]
    assert {(seen.dialect, seen.streamed) for seen in provider.requests} == {(theirs, True)}
    assert {(route["dialect"], route["provider_dialect"]) for route in report["routes"]} == {(ours, theirs)}


def test_the_default_pools_are_checked_for_a_few_cents_with_a_change_of_effort(doctor, shunt, provider):
    shunt.write_models({})

    done = doctor(dialect=None, as_json=False, ANTHROPIC_API_KEY=KEY, OPENAI_API_KEY=KEY)

    calls = shunt.events(Call)
    assert (done.exit_code, provider.refusals, "?" in done.stdout) == (0, [], False), done.stdout
    assert done.stdout.startswith(f"shunt {__version__}, python 3.")
    assert [call.effort for call in calls if call.model == "claude-opus-5-6"] == ["low", "low", "high", "low"]
    assert sum(b"configuration_update" in seen.raw for seen in provider.requests) == 2
    estimate = float(done.stderr.partition("Estimate: $")[2].split()[0].rstrip("."))
    assert sum(call.cost_usd for call in calls) < estimate < 0.25
    assert f"{len(calls)} calls" in done.stdout and len(calls) == 22


@pytest.mark.parametrize(
    ("fault", "summary"),
    [
        ({"status": 404, "text": "The model `middle` does not exist"}, "no model"),
        ({"status": 404, "body": b"<html>Not Found</html>"}, "not found"),
        ({"status": 400, "text": "Your credit balance is too low"}, "spent"),
        ({"status": 429}, "limited"),
        ({"status": 529}, "down"),
        ({"status": 400, "text": "Unknown field: thinking"}, "refused"),
        ({"status": 400, "text": "prompt is too long"}, "overflow"),
        ({"cut": True}, "bad stream"),
        ({"eof": True}, "bad stream"),
        ({"error": True}, "bad stream"),
        ({"garbage": True}, "bad stream"),
    ],
)
def test_a_route_that_fails_is_named_and_the_hand_over_goes_past_it(doctor, provider, fault, summary):
    provider.script = faulty(on_middle, **fault)

    report = doctor()

    assert problems(report) == {("middle", "tool_call"): summary}
    assert steps(report)["middle"] == ["tool_call"]
    assert report["routes"][2]["checks"]["hand_over"]["detail"] == "The conversation came from small."


@pytest.mark.parametrize(("ours", "theirs"), [("chat", "chat"), ("responses", "responses"), ("responses", "chat")])
@pytest.mark.parametrize("fault", ["cut", "garbage"])
def test_a_broken_stream_shows_in_the_other_dialects(doctor, shunt, provider, ours, theirs, fault):
    shunt.set_pool([theirs])
    provider.script = faulty(on_middle, **{fault: True})

    assert problems(doctor("--routes", "middle", dialect=ours)) == {("middle", "tool_call"): "bad stream"}


def test_an_event_that_shunt_passes_on_but_no_agent_can_read_is_a_failure(doctor, provider):
    events = [
        '{"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 5000}}}',
        '{"type": "content_block_delta", "index": 0, "delta": {"type": "text_del',
        '{"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}',
        '{"type": "message_stop"}',
    ]
    provider.script = lambda seen: Reply(body="".join(f"data: {event}\n\n" for event in events).encode())

    assert problems(doctor("--routes", "middle")) == {("middle", "tool_call"): "bad stream"}


def test_a_stall_ends_at_the_limit_and_is_in_the_ledger(doctor, shunt, provider):
    provider.script = faulty(on_middle, stall=True)

    report = doctor("--routes", "middle", "--max-seconds", "1")

    assert problems(report) == {("middle", "tool_call"): "timed out"}
    assert [call.ending for call in shunt.events(Call)] == ["cancelled"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"calls": [], "text": "No."}, {"tool_call": "no call"}),
        ({"calls": [ToolUse("read_file", '{"name": ')]}, {"tool_call": "bad call"}),
        ({"calls": [ToolUse("read_file", {})]}, {"tool_call": "bad call"}),
        ({"calls": [ToolUse("browse", {})]}, {"tool_call": "bad call"}),
        ({"no_usage": True}, {"usage": "missing"}),
        ({"usage": Usage(5000, 20)}, {"cache": "missed"}),
        ({"usage": Usage(2, 20, 90)}, {"usage": "wrong"}),
        ({"cost": 0.5}, {"cost": "differs"}),
        ({"cost": 0.0}, {"cost": "differs"}),
    ],
)
def test_a_fault_in_a_whole_reply_fails_its_own_check(doctor, shunt, provider, fault, expected):
    shunt.set_pool(["chat"], **CACHED)
    provider.script = faulty(on_middle, **fault)

    report = doctor("--routes", "middle")

    assert findings(report, "error") == {("middle", name): summary for name, summary in expected.items()}


def test_cached_tokens_that_are_counted_twice_are_noticed(doctor, provider):
    provider.script = lambda seen: replace(obliging(seen), usage=Usage(5000, 20, 4900 if seen.tool_results else 0))

    assert problems(doctor("--routes", "middle")) == {("middle", "usage"): "wrong"}


def test_a_bill_that_agrees_with_the_prices_passes(doctor, provider):
    def billing(seen):
        usage, usd = (Usage(100, 20, 5000), 0.0021) if seen.tool_results else (Usage(5000, 20), 0.0153)
        return replace(obliging(seen), usage=usage, cost=usd)

    provider.script = billing

    assert findings(doctor("--routes", "middle", dialect="chat"), "ok")["middle", "cost"] == "as billed"


def test_a_cost_that_no_provider_reported_is_not_confirmed_unless_there_is_no_bill(doctor, shunt):
    shunt.set_pool(small={"provider": "vllm", "context_window": 32000, "pricing": None}, large=None)

    costs = [route["checks"]["cost"] for route in doctor()["routes"]]

    assert [(cost["status"], cost["summary"]) for cost in costs] == [("ok", "free"), ("skipped", "list price")]


@pytest.mark.parametrize(
    ("model_id", "status"),
    [
        *((each, "warning") for each in ("gemini-4-neon", "deepseek-flash", "gpt-5.5", "gpt-4o")),
        *((each, "error") for each in ("gpt-5.6", "gpt-6-luna", "claude-opus-5-6")),
    ],
)
def test_a_miss_fails_only_where_the_cache_is_dependable(doctor, shunt, provider, model_id, status):
    shunt.set_pool(middle=CACHED["middle"] | {"model_id": model_id})
    provider.script = faulty(lambda seen: True, usage=Usage(4500, 20))

    cache = doctor("--routes", "middle")["routes"][0]["checks"]["cache"]

    assert (cache["status"], cache["summary"]) == (status, "missed")


def test_a_conversation_with_no_tool_call_is_not_taken_for_a_hand_over(doctor, provider):
    provider.script = faulty(on_middle, calls=[], text="No.")

    assert problems(doctor()) == {("middle", "tool_call"): "no call", ("large", "hand_over"): "not tried"}


def test_a_chat_reply_whose_content_comes_in_parts_is_read(doctor, provider):
    call = {"index": 0, "id": "c1", "function": {"name": "read_file", "arguments": '{"name": "start.txt"}'}}
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Yes."}]
    choices = [{"delta": {"content": parts}}, {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]
    body = "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in choices) + "data: [DONE]\n\n"
    provider.script = lambda seen: obliging(seen) if seen.tool_results else Reply(body=body.encode())

    assert ("middle", "tool_call") in findings(doctor("--routes", "middle", dialect="chat"), "ok")


def test_a_model_that_is_left_out_for_two_clients_is_named_once(doctor, shunt):
    shunt.set_pool(small={"tools": False}, large=None)

    assert [each["name"] for each in doctor("--dialect", "chat")["left_out"]] == ["small"]


def test_a_model_that_ollama_does_not_answer_for_fails_unless_other_routes_were_named(doctor, shunt):
    shunt.set_pool(small={"provider": "ollama"}, large=None)

    whole, named = doctor(as_json=False), doctor("--routes", "middle")

    assert (whole.exit_code, "error: small was not checked. Ollama is down" in whole.stdout) == (1, True)
    assert (named["ok"], [each["name"] for each in named["left_out"]]) == (True, ["small"])


def test_a_cache_that_fills_late_gets_a_second_try(doctor, provider):
    usages = iter([Usage(5000, 20), Usage(5050, 20), Usage(100, 20, 5000)])
    provider.script = lambda seen: replace(obliging(seen), usage=next(usages))

    report = doctor("--routes", "middle")

    assert (problems(report), steps(report)) == ({}, {"middle": ["tool_call", "cache", "cache"]})


def test_the_prompt_is_long_enough_for_the_largest_minimum_and_new_on_each_run(doctor, provider):
    provider.policy.traits["middle"] = Traits(min_cached_tokens=4096)

    reports = [doctor("--routes", "middle") for _ in range(2)]

    assert [problems(report) for report in reports] == [{}, {}]
    assert [bool(seen.usage.cache_read_tokens) for seen in provider.requests] == [False, True] * 2


def test_a_provider_with_no_cache_or_no_price_is_only_a_warning(doctor, shunt, provider):
    shunt.write_models(
        {
            "providers": {
                "mock": {"base_url": provider.url},
                "far": {"base_url": provider.url, "api_key_env_var": "NO"},
            },
            "models": {"bare": {"provider": "mock"}, "locked": {"provider": "far"}},
        }
    )
    provider.policy.traits["bare"] = Traits(min_cached_tokens=10**9)

    report = doctor()

    assert (report["ok"], problems(report)) == (True, {("bare", "cache"): "none", ("bare", "cost"): "no price"})
    assert report["left_out"] == [{"name": "locked", "is_error": False, "why": "It needs NO, which is not set."}]


def test_a_refused_hand_over_is_held_against_the_route_that_refused_it(doctor, provider):
    provider.script = faulty(lambda seen: on_middle(seen) and len(seen.tool_results) == 2, status=400)

    assert problems(doctor()) == {("middle", "hand_over"): "refused"}


@pytest.mark.parametrize(
    ("fault", "summary"), [({"status": 400}, "refused"), ({"usage": Usage(1800, 20)}, "lost cache")]
)
def test_a_marker_of_effort_that_does_not_work_is_named_and_the_hand_over_goes_on(
    doctor, shunt, provider, fault, summary
):
    shunt.write_models({})
    provider.script = faulty(lambda seen: "sonnet" in seen.model and b'"high"' in seen.raw, **fault)

    report = doctor(ANTHROPIC_API_KEY=KEY)

    assert problems(report) == {("claude-sonnet-5-6:low", "effort"): summary}
    assert "message_effort: false" in report["routes"][1]["checks"]["effort"]["next_step"]


def test_a_bad_key_names_its_variable_and_costs_nothing(doctor, shunt, provider):
    shunt.write_models({})
    provider.policy.key = "another"

    report = doctor(ANTHROPIC_API_KEY=KEY)

    assert list(problems(report).values()) == ["bad key"] * 3
    assert "ANTHROPIC_API_KEY" in report["routes"][0]["checks"]["tool_call"]["next_step"]
    assert (report["spend"]["calls"], report["spend"]["paid_usd"]) == (3, 0)


@pytest.mark.parametrize("as_json", [True, False])
@pytest.mark.parametrize("status", [401, 200])
def test_what_a_provider_quotes_is_not_printed(doctor, shunt, provider, status, as_json):
    shunt.write_models({})
    private = [
        KEY,
        KEY[2:14],
        "0pen****mock",
        "/home/ada/models/x.gguf",
        "ada@example.com",
        "org-Zx81Qa",
        "ada.example",
    ]
    said = f"Wrong {' and '.join(private[:-1])} at https://ada.example/v1 in 'Read the file start.txt in the current'"
    event = f"data: {json.dumps({'type': 'error', 'error': {'message': said}})}\n\n"
    provider.script = lambda seen: Reply(said, status=401) if status == 401 else Reply(body=event.encode())

    done = doctor("--routes", "claude-opus-5-6", *["--json"] * as_json, as_json=False, ANTHROPIC_API_KEY=KEY)

    assert (done.exit_code, "Wrong [redacted] and" in done.stdout) == (1, True)
    assert [each for each in [*private, "start.txt", str(shunt.config_dir)] if each in done.output] == []


def test_its_spend_is_shown_apart_and_routing_learns_nothing(doctor, shunt, provider):
    def learned():
        with Ledger(shunt.ledger_path) as ledger:
            ledger.db.execute("DELETE FROM checkpoints")
            return Learner(ledger, load_config(environ=shunt.box.environment)).router.dump()

    shunt.set_router(budget={"max_daily_usd": 0})
    provider.script = faulty(on_middle, status=404, text="The model `middle` does not exist")
    before = learned()

    report = doctor()

    spend = shunt.invoke_json("spend")
    assert spend["doctor"] == pytest.approx(report["spend"]) and spend["doctor"]["paid_usd"] > 0
    assert (spend["total"]["calls"], spend["calibration"], learned()) == (0, None, before)
    assert {(call.session_id[:7], call.unavailable) for call in shunt.events(Call)} == {("doctor:", ())}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--live --dialect chat", "Pass --yes"),
        ("--live --dialect chat --yes --routes huge", "no model named 'huge'"),
        ("--yes", "go with --live"),
    ],
)
def test_nothing_is_called_without_leave(shunt, provider, options, said):
    done = shunt.invoke("doctor", *options.split())

    assert (done.returncode, provider.requests, said in done.stderr) == (2, [], True), done.stderr


@pytest.mark.parametrize(("answer", "status", "calls"), [(b"\n", 1, 0), (b"y\n", 0, 8), (None, 130, 0)])
def test_at_a_terminal_it_shows_the_estimate_and_asks(shunt, provider, answer, status, calls):
    provider.script = obliging
    keyboard, screen = pty.openpty()
    process = shunt.spawn("doctor", "--live", "--dialect", "chat", stdin=screen, stderr=screen, stdout=subprocess.PIPE)
    shown = b""
    while b"Go on?" not in shown:
        shown += os.read(keyboard, 4096)
    assert b"Estimate: $0." in shown and provider.requests == []

    if answer:
        os.write(keyboard, answer)
    else:
        # Python misses a signal that comes between printing a prompt and starting to read.
        eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        process.send_signal(signal.SIGINT)

    assert (process.wait(60), len(provider.requests)) == (status, calls)
    os.close(keyboard)
    os.close(screen)


def test_an_interrupt_keeps_what_was_spent(shunt, provider):
    provider.script = faulty(lambda seen: seen.tool_results, stall=True)
    process = shunt.spawn("doctor", "--live", "--dialect", "chat", "--yes", stderr=subprocess.PIPE)
    eventually(lambda: len(provider.requests) == 2, 60)

    process.send_signal(signal.SIGINT)

    assert process.wait(60) == 130
    assert [call.ending for call in shunt.events(Call)] == ["completed", "cancelled"]
    assert len(shunt.events(SessionClosed)) == 1
