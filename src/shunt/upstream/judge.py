"""Asks a decision service, or a model of the pool, how much effort a task deserves."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated

import aiohttp
import msgspec
from msgspec import Meta, Struct
from yarl import URL

from shunt.config.addresses import is_private_in_transit
from shunt.config.settings import JudgeSettings
from shunt.errors import ShuntError
from shunt.events import Allocation, Depth
from shunt.pool import Model
from shunt.redact import MASK, redact
from shunt.upstream.client import proxy_for
from shunt.wire.body import Json, parse
from shunt.wire.transcript import texts_in

MAX_TASK_CHARS = 8_000
MAX_REPLY_BYTES = 64 * 1024
TIMEOUT_SECONDS = 5.0
MAX_OUTPUT_TOKENS = 1024
"""The answer is one word, but some models cannot be kept from reasoning first."""

_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_SHORTEST_SECRET = 8
_SERVICES = {"openrouter.ai": "openrouter", "api.typesafe.ai": "typesafe"}
_QUESTION = "How much reasoning does this programming task need, compared with an everyday one?"
_CRITERIA: dict[Depth, str] = {
    "lower": "It is mechanical or narrow: a rename, a look-up, a small edit whose place and content are given.",
    "baseline": "It is an ordinary feature or fix, or the text says too little to tell.",
    "higher": "It needs design, a hunt for an unknown cause, or changes that must agree across many parts.",
}
_INSTRUCTIONS = "\n".join(
    [
        f"The user's message holds a task that was given to a coding agent. Do not do it. {_QUESTION}",
        *(f"{depth}: {when}" for depth, when in _CRITERIA.items()),
        "Answer with one of those three words, and nothing else.",
    ]
)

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


async def ask_service(
    http: aiohttp.ClientSession,
    settings: JudgeSettings,
    secrets: Mapping[str, str],
    task: str,
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> Allocation:
    url = settings.url or ""
    host = URL(url).host or ""

    async def ask(text: str) -> Allocation:
        return _read(await _post(http, url, settings, secrets, text))

    return await _one_try(ask, task, secrets, _SERVICES.get(host, host), settings.model, timeout_seconds)


async def ask_model(
    send: Callable[[Json], Awaitable[bytes]], model: Model, secrets: Mapping[str, str], task: str
) -> Allocation:
    """`send` takes a Messages request and gives its reply. A model states no certainty."""

    async def ask(text: str) -> Allocation:
        message = {"role": "user", "content": f"<task>\n{text}\n</task>"}
        limit = min(MAX_OUTPUT_TOKENS, model.max_output_tokens or MAX_OUTPUT_TOKENS)
        request = {"model": model.model_id, "max_tokens": limit, "system": _INSTRUCTIONS, "messages": [message]}
        if not isinstance(reply := parse(await send(request)), dict):
            raise _Failure("its provider did not answer")
        said = re.findall(r"\w+", " ".join(texts_in(reply.get("content"))).lower())
        if len(named := [depth for depth in _CRITERIA if depth in said]) != 1:
            raise _Failure("the reply is not an answer to the question")
        return Allocation(depth=named[0])

    return await _one_try(ask, task, secrets, model.provider.name, model.name, TIMEOUT_SECONDS)


async def _one_try(
    ask: Callable[[str], Awaitable[Allocation]],
    task: str,
    secrets: Mapping[str, str],
    provider: str,
    model: str | None,
    timeout_seconds: float,
) -> Allocation:
    """Any failure gives `baseline`, with the cause in `judge_failure`."""
    started = time.perf_counter()
    try:
        if not task.strip():
            raise _Failure("the turn has no task text")
        async with asyncio.timeout(timeout_seconds):
            # Redacting comes first, as a secret cut in half is no longer recognised. A long paste would hold the loop.
            allocation = await ask((await asyncio.to_thread(_redacted, task, secrets))[:MAX_TASK_CHARS])
    except _Failure as failure:
        allocation = Allocation(judge_failure=str(failure))
    except TimeoutError:
        allocation = Allocation(judge_failure=f"no answer within {timeout_seconds:g} s")
    except (aiohttp.ClientError, OSError, ValueError, ShuntError) as error:
        allocation = Allocation(judge_failure=f"the call failed ({type(error).__name__})")
    milliseconds = round((time.perf_counter() - started) * 1000, 1)
    return msgspec.structs.replace(allocation, judge_provider=provider, judge_model=model, judge_ms=milliseconds)


async def _post(
    http: aiohttp.ClientSession, url: str, settings: JudgeSettings, secrets: Mapping[str, str], task: str
) -> bytes:
    if not is_private_in_transit(url):
        raise _Failure("router.judge.url is neither https nor loopback")
    headers = _headers(settings, secrets)
    depth = {"type": "choice", "instructions": _QUESTION, "criteria": _CRITERIA}
    question = {"model": settings.model, "state": task, "questions": {"depth": depth}}
    async with http.post(url, json=question, headers=headers, proxy=proxy_for(url), allow_redirects=False) as response:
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
