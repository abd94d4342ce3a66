"""The requests: sessions shaped like a coding agent's, each request extending the last by one tool call."""

import secrets
import uuid
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from benchmarks.gateways.canned import Order

REQUESTS_PER_SESSION = 10
TOOLS = 25
KEY = f"sk-{secrets.token_hex(32)}"
"""Good for nothing but this run. LiteLLM does not start without a strong key of its own."""
CODE = (
    'def total(items):\n    """Sum the prices — tax included."""\n    return sum(item["price"] for item in items)\n\n'
)
CACHED = {"cache_control": {"type": "ephemeral"}}


class Request(NamedTuple):
    dialect: str
    headers: dict[str, str]
    body: bytes
    order: Order
    orders_in_body: int


class Workload(NamedTuple):
    upstream: str
    """The dialect that the upstream speaks."""
    kilobytes: int
    """The size of a session's middle request."""
    events: int = 300
    """Text events in a reply. With none, it is a Chat request that is not streamed; else, a Messages stream."""
    pace_ms: int = 0
    event_bytes: int = 6

    @property
    def translated(self) -> bool:
        return self.upstream == "chat" and self.events > 0

    def session(self) -> Iterator[Request]:
        return _agent_session(self) if self.events else _chat_session(self)

    def request(self) -> Request:
        return next(self.session())

    def order(self) -> Order:
        return Order(uuid.uuid4().hex[:12], self.events, self.pace_ms, self.event_bytes)


WORKLOADS = {
    "small": Workload("chat", 1, events=0),
    "turn": Workload("messages", 204),
    "translated": Workload("chat", 204),
    "paced": Workload("messages", 204, pace_ms=1),
    "paced-translated": Workload("chat", 204, pace_ms=1),
    "turn-20KB": Workload("messages", 20),
    "translated-20KB": Workload("chat", 20),
    "turn-2MB": Workload("messages", 2000),
    "translated-2MB": Workload("chat", 2000),
}


def _chat_session(workload: Workload) -> Iterator[Request]:
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    opening = [
        {"role": "user", "content": f"Review change {uuid.uuid4()}:\n{_code(workload.kilobytes * 750)}"},
        {"role": "assistant", "content": "It looks right."},
    ]
    for _ in range(REQUESTS_PER_SESSION):
        order = workload.order()
        body = {"model": "auto", "messages": [*opening, {"role": "user", "content": order.text()}]}
        yield Request("chat", headers, msgspec.json.encode(body), order, 1)


def _agent_session(workload: Workload) -> Iterator[Request]:
    size = workload.kilobytes * 1000
    headers = {
        "content-type": "application/json",
        "x-api-key": KEY,
        "anthropic-version": "2023-06-01",
        "user-agent": "claude-cli/2.1.358 (external, cli)",
        "x-claude-code-session-id": str(uuid.uuid4()),
    }
    messages = [{"role": "user", "content": [{"type": "text", "text": "Fix the rounding of totals."}]}]
    body = {
        "model": "auto",
        "messages": messages,
        "system": [{"type": "text", "text": _code(min(size // 20, 10_000)), **CACHED}],
        "tools": [_tool(index, min(size // 10, 36_000) // TOOLS) for index in range(TOOLS)],
        "max_tokens": 32_000,
        "stream": True,
    }
    middle = max(30, size // 7000)
    empty_step = len(msgspec.json.encode(_step(0, workload.order(), 0)))
    result_bytes = (size - len(msgspec.json.encode(body))) // middle - empty_step
    for step in range(1, middle + REQUESTS_PER_SESSION // 2 + 1):
        order = workload.order()
        messages += _step(step, order, result_bytes)
        if step > middle - REQUESTS_PER_SESSION // 2:
            newest = messages[-1]["content"][0]
            newest.update(CACHED)
            yield Request("messages", headers, msgspec.json.encode(body), order, step)
            del newest["cache_control"]


def _tool(index: int, description_bytes: int) -> dict:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    return {"name": f"tool_{index}", "description": _code(description_bytes), "input_schema": schema}


def _step(index: int, order: Order, result_bytes: int) -> list[dict]:
    call = {"type": "tool_use", "id": f"toolu_{index}", "name": "tool_0", "input": {"path": f"src/{index}.py"}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": _code(result_bytes) + order.text()}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def _code(json_bytes: int) -> str:
    """Text that takes about this many bytes as JSON."""
    length = max(0, json_bytes) * len(CODE) // (len(msgspec.json.encode(CODE)) - 2)
    return (CODE * (length // len(CODE) + 1))[:length]
