"""Asks a decision service how much effort a task deserves."""

import asyncio
import time
from collections.abc import Mapping
from typing import Annotated

import aiohttp
import msgspec
from msgspec import Meta, Struct
from yarl import URL

from shunt.config.addresses import is_loopback, is_private_in_transit
from shunt.config.settings import JudgeSettings
from shunt.events import Allocation, Depth
from shunt.redact import MASK, redact

MAX_TASK_CHARS = 8_000
MAX_REPLY_BYTES = 64 * 1024
TIMEOUT_SECONDS = 5.0

_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_SHORTEST_SECRET = 8
_SERVICES = {"openrouter.ai": "openrouter", "api.typesafe.ai": "typesafe"}
_QUESTION = {
    "type": "choice",
    "instructions": "How much reasoning does this programming task need, compared with an everyday one?",
    "criteria": {
        "lower": "It is mechanical or narrow: a rename, a look-up, a small edit whose place and content are given.",
        "baseline": "It is an ordinary feature or fix, or the text says too little to tell.",
        "higher": "It needs design, a hunt for an unknown cause, or changes that must agree across many parts.",
    },
}

Share = Annotated[float, Meta(ge=0, le=1)]


class _Answer(Struct):
    choice: Depth
    confidence: Share | None = None
    probabilities: dict[Depth, Share] | None = None


class _Answers(Struct):
    depth: _Answer


class _Error(Struct):
    code: int | float | str | None = None


class _Reply(Struct):
    answers: _Answers | None = None
    error: _Error | None = None


class _Failure(Exception):
    """Its message goes in the ledger, so it never quotes the service, which may quote the task."""


async def judge_depth(
    http: aiohttp.ClientSession,
    settings: JudgeSettings,
    secrets: Mapping[str, str],
    task: str,
    proxy: str | None = None,
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> Allocation:
    """One try. Any failure gives `baseline`, with the cause in `judge_failure`."""
    if not settings.url:
        return Allocation()
    started = time.perf_counter()
    try:
        async with asyncio.timeout(timeout_seconds):
            allocation = _read(await _ask(http, settings.url, settings, secrets, task, proxy))
    except _Failure as failure:
        allocation = Allocation(judge_failure=str(failure))
    except TimeoutError:
        allocation = Allocation(judge_failure=f"no answer within {timeout_seconds:g} s")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        allocation = Allocation(judge_failure=f"the call failed ({type(error).__name__})")
    host = URL(settings.url).host or ""
    return msgspec.structs.replace(
        allocation,
        judge_provider=_SERVICES.get(host, host),
        judge_model=settings.model,
        judge_ms=round((time.perf_counter() - started) * 1000, 1),
    )


async def _ask(
    http: aiohttp.ClientSession,
    url: str,
    settings: JudgeSettings,
    secrets: Mapping[str, str],
    task: str,
    proxy: str | None,
) -> bytes:
    if not is_private_in_transit(url):
        raise _Failure("router.judge.url is neither https nor loopback")
    if not task.strip():
        raise _Failure("the turn has no task text")
    headers = _headers(settings, secrets)
    # Redacting comes first, since a secret cut in half is no longer recognised. A long paste would hold up the loop.
    state = (await asyncio.to_thread(_redacted, task, secrets))[:MAX_TASK_CHARS]
    question = {"model": settings.model, "state": state, "questions": {"depth": _QUESTION}}
    via = None if is_loopback(url) else proxy
    async with http.post(url, json=question, headers=headers, proxy=via, allow_redirects=False) as response:
        if response.status != 200:
            raise _Failure(f"the service answered HTTP {response.status}")
        body = b""
        async for chunk in response.content.iter_chunked(MAX_REPLY_BYTES):
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise _Failure(f"the reply is over {MAX_REPLY_BYTES // 1024} KiB")
        return body


def _redacted(task: str, secrets: Mapping[str, str]) -> str:
    """Some keys have no shape to recognise them by, but those in Shunt's own environment are known."""
    for name, value in secrets.items():
        if name.upper().endswith(_SECRET_NAMES) and len(value) >= _SHORTEST_SECRET:
            task = task.replace(value, MASK)
    return redact(task)


def _headers(settings: JudgeSettings, secrets: Mapping[str, str]) -> dict[str, str]:
    # The shared session may leave replies compressed.
    headers = {"Accept-Encoding": "identity"}
    if name := settings.api_key_env_var:
        if not secrets.get(name):
            raise _Failure(f"{name} is not set")
        headers["Authorization"] = f"Bearer {secrets[name]}"
    return headers


def _read(body: bytes) -> Allocation:
    try:
        reply = msgspec.json.decode(body, type=_Reply)
    except (msgspec.DecodeError, RecursionError):
        raise _Failure("the reply is not an answer to the question") from None
    if reply.error and isinstance(reply.error.code, int | float):
        raise _Failure(f"the service reported error {reply.error.code}")
    if reply.answers is None:
        raise _Failure("the reply holds no answer")
    answer = reply.answers.depth
    shares = {str(depth): share for depth, share in (answer.probabilities or {}).items()}
    return Allocation(depth=answer.choice, certainty=answer.confidence, probabilities=shares or None)
