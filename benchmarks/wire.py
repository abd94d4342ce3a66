"""CPU time that the wire code spends on one turn, for each pair of dialects. No sockets; the traffic is synthetic.

Run: python benchmarks/wire.py
"""

import itertools
import json
import time

from shunt.pool import Model, Provider
from shunt.wire.body import Body
from shunt.wire.dialects import CODECS
from shunt.wire.exchange import Target, prepare

ROUNDS = 40
EVENTS = 300
LINE = '    total = compute(values["first"], offset)  # keep the order\n'


def prose(size):
    return (LINE * (size // len(LINE) + 1))[:size]


def messages_request(rounds):
    properties = {f"option_{n}": {"type": "string", "description": prose(120)} for n in range(6)}
    schema = {"type": "object", "properties": properties}
    history = [{"role": "user", "content": prose(2000)}]
    for n in range(rounds):
        call = {"type": "tool_use", "id": f"toolu_{n}", "name": "tool_0", "input": {"option_0": prose(200)}}
        result = {"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": prose(3750)}
        history.append({"role": "assistant", "content": [{"type": "text", "text": prose(300)}, call]})
        history.append({"role": "user", "content": [result]})
    tools = [{"name": f"tool_{n}", "description": prose(900), "input_schema": schema} for n in range(25)]
    fields = {"model": "auto", "max_tokens": 32000, "stream": True, "system": prose(8000)}
    return json.dumps(fields | {"tools": tools, "messages": history}, separators=(",", ":")).encode()


def target(dialect):
    provider = Provider("mock", {dialect: "http://127.0.0.1:1/v1"})
    return Target(Model("routed", provider, "routed", max_output_tokens=16000), dialect, "session")


def at_another_effort():
    """The agent's own model at its own vendor, on a route that changes only the effort."""
    provider = Provider("anthropic", {"messages": "http://127.0.0.1:1/v1"}, vendor="anthropic")
    return Target(Model("auto", provider, "auto", efforts=("low", "high")), "messages", "session", "low")


def request_in(dialect, rounds):
    body = prepare(Body(messages_request(rounds)), "messages", {}, target(dialect), 0).body
    return body.replace(b'"routed"', b'"auto"')


def reply_in(dialect):
    """The reply's events, one a chunk, as they arrive from a model that is still writing."""
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "routed"}
    deltas = [({"content": f" word{n}"}, None) for n in range(EVENTS)] + [({}, "stop")]
    chunks = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": end}]} for delta, end in deltas]
    chunks.append(head | {"choices": [], "usage": {"prompt_tokens": 50000, "completion_tokens": EVENTS}})
    stream = "".join(f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    output = prepare(Body(request_in(dialect, 1)), dialect, {}, target("chat"), 0).feed(stream.encode())
    return [event + b"\n\n" for event in output.split(b"\n\n")[:-1]]


def milliseconds(work):
    """The least of several rounds, which is the one least disturbed by the rest of the machine."""
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


def measure(agent, to):
    small, large, events = request_in(agent, 30), request_in(agent, 410), reply_in(to.dialect)

    def turn():
        exchange = prepare(Body(small), agent, {}, to, 0)
        for event in events:
            exchange.feed(event)
        assert exchange.report.finished

    def with_json_module():
        for text in (small, *(event[event.index(b"{") :] for event in events if b"{" in event)):
            json.dumps(json.loads(text))

    turn_ms = milliseconds(turn)
    small_ms = milliseconds(lambda: prepare(Body(small), agent, {}, to, 0))
    large_ms = milliseconds(lambda: prepare(Body(large), agent, {}, to, 0))
    figures = (turn_ms, turn_ms / milliseconds(with_json_module), small_ms, large_ms)
    upstream = f"{to.dialect}, at another effort" if to.effort else to.dialect
    return f"| {agent} | {upstream} | {' | '.join(f'{figure:.2f}' for figure in figures)} |"


if __name__ == "__main__":
    print("| Agent | Provider | Turn, ms | Ratio to `json` | 200 KB request, ms | 2 MB request, ms |")
    print("|---" * 6 + "|")
    for agent, upstream in itertools.product(CODECS, repeat=2):
        print(measure(agent, target(upstream)))
    print(measure("messages", at_another_effort()))
