"""What the routes that read the ledger share. They answer from a thread, so that no report holds up a stream."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import msgspec
from aiohttp import web

from shunt.errors import BadInput
from shunt.ledger.store import Ledger

Query = TypeVar("Query")
T = TypeVar("T")

_team_threads = ThreadPoolExecutor(2, "team reports")

PRIVATE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def private_reply(body: bytes, content_type: str, status: int = 200) -> web.Response:
    """A reply that no other origin can read, embed or frame."""
    return web.Response(body=body, status=status, headers={"Content-Type": content_type, **PRIVATE_HEADERS})


async def in_a_thread(work: Callable[[], T], *, asks_the_team: bool) -> T:
    """Requests use the default threads too, so a wait for the team's database must not take those."""
    return await asyncio.get_running_loop().run_in_executor(_team_threads if asks_the_team else None, work)


async def from_ledger(path: Path, work: Callable[[Ledger], bytes], *, asks_the_team: bool = False) -> bytes:
    def open_and_work() -> bytes:
        with Ledger(path) as ledger:
            return work(ledger)

    return await in_a_thread(open_and_work, asks_the_team=asks_the_team)


def read_query(query: Mapping[str, str], shape: type[Query]) -> Query:
    """A blank value, as a form sends for "any", counts as absent."""
    try:
        return msgspec.convert({name: value for name, value in query.items() if value}, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"The query string cannot be used: {error}. Correct the address.") from None
