"""One keep-alive client that times a reply and then checks all of it."""

import socket
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import msgspec

from benchmarks.gateways import canned
from benchmarks.gateways.workloads import Request

TIMEOUT_SECONDS = 300


class WrongReply(Exception):
    pass


class Received(NamedTuple):
    request: Request
    status: int
    body: bytes
    sent_at: float
    first_token_at: float
    ended_at: float

    @property
    def first_token_seconds(self) -> float:
        return self.first_token_at - self.sent_at

    @property
    def streaming_seconds(self) -> float:
        return self.ended_at - self.first_token_at

    def checked(self) -> "Received":
        if self.status != 200:
            raise WrongReply(f"HTTP {self.status}: {self.body[:300]!r}")
        order = self.request.order
        text = order.first_token(self.request.orders_in_body)
        text += "".join(canned.later_tokens(order.events, order.event_bytes))
        expected = {"text": text, "output tokens": canned.OUTPUT_TOKENS}
        if order.events:
            expected |= {"arguments": canned.ARGUMENTS, "stop reason": "tool_use", "last event": "message_stop"}
        try:
            found = _read_stream(self.body) if order.events else _read_completion(self.body)
        except (msgspec.DecodeError, LookupError) as error:
            raise WrongReply(f"unreadable reply ({error!r}): {self.body[-300:]!r}") from None
        for name, value in expected.items():
            if found[name] != value:
                raise WrongReply(f"wrong {name}: {str(found[name])[:80]!r} instead of {str(value)[:80]!r}")
        return self


class Client:
    def __init__(self, port: int, tally: Iterator[int]) -> None:
        """`tally` is advanced for each reply with status 200."""
        self._tally = tally
        self._connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)

    def close(self) -> None:
        self._connection.close()

    def send(self, request: Request, after_first_token: Callable[[], object] = lambda: None) -> Received:
        try:
            return self._send(request, after_first_token)
        except (OSError, HTTPException) as error:
            raise WrongReply(f"the connection failed: {error!r}") from error

    def _send(self, request: Request, after_first_token: Callable[[], object]) -> Received:
        started = time.perf_counter()
        self._connection.request("POST", canned.PATHS[request.dialect], request.body, request.headers)
        # A server without TCP_NODELAY would otherwise be charged the 40 ms of this side's delayed ACK.
        self._connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        response = self._connection.getresponse()
        head, tag = b"", request.order.tag.encode()
        while tag not in head and (chunk := response.read1()):
            head += chunk
        first_token = time.perf_counter()
        after_first_token()
        body = head + response.read()
        if response.status == 200:
            next(self._tally)
        return Received(request, response.status, body, started, first_token, time.perf_counter())


def _read_completion(body: bytes) -> dict:
    reply = msgspec.json.decode(body)
    return {"text": reply["choices"][0]["message"]["content"], "output tokens": reply["usage"]["completion_tokens"]}


def _read_stream(body: bytes) -> dict:
    data = (line.removeprefix(b"data:") for line in body.splitlines() if line.startswith(b"data:"))
    events = [msgspec.json.decode(line) for line in data if line.strip() != b"[DONE]"]
    deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
    ending = [event for event in events if event["type"] == "message_delta"][-1]
    return {
        "text": "".join(delta.get("text", "") for delta in deltas),
        "arguments": "".join(delta.get("partial_json", "") for delta in deltas).replace(" ", ""),
        "stop reason": ending["delta"]["stop_reason"],
        "output tokens": ending["usage"]["output_tokens"],
        "last event": events[-1]["type"],
    }
