"""What every request must pass: no web page, other user or other machine may spend the user's keys."""

import asyncio
import hmac
import re
from weakref import WeakSet

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from shunt.errors import BadInput, Forbidden, ShuntError, TooLarge, Unauthorized
from shunt.server import sign_in
from shunt.server.peers import Endpoint, is_own
from shunt.wire.dialects import api_of

MAX_BODY_BYTES = 64 * 1024 * 1024

_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_TOO_LARGE = "The request is over Shunt's limit of 64 MB. Send less, or compact the conversation."


def guard(token: str | None, ticket: str | None = None) -> Middleware:
    """`ticket` signs in one browser, once. Others may read it on a command line, so it serves only this user."""
    own_connections: WeakSet[asyncio.Task[None]] = WeakSet()  # aiohttp serves each connection in one task.

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        nonlocal ticket
        try:
            _check_origin(request)
            if token is None:
                _check_host(request)
                if request.path != "/health" and request.task not in own_connections:
                    await _check_peer(request)
                    own_connections.add(request.task)
            elif request.method == "GET" and any(_matches(each, token) for each in sign_in.tokens_in_address(request)):
                return sign_in.signed_in(request, token)
            elif ticket and _matches(request.query.get("token"), ticket) and await _is_own_process(request):
                ticket = None
                return sign_in.signed_in(request, token)
            elif request.path != "/health":
                _check_token(request, token)
            _check_body(request)
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return _refusal(request, TooLarge(_TOO_LARGE))
        except web.RequestPayloadError:
            return _refusal(request, BadInput("The request body does not match its Content-Encoding or length."))
        except ShuntError as error:
            return _refusal(request, error)

    return guarded


async def read_body(request: web.Request) -> bytes:
    """Use this for `request.read()`, which inflates a compressed body in steps as large as the limit itself."""
    if "Content-Encoding" not in request.headers:
        return await request.read()
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        size += len(chunk)
        if size > MAX_BODY_BYTES:
            raise TooLarge(_TOO_LARGE)
        chunks.append(chunk)
    return b"".join(chunks)


def _check_origin(request: web.Request) -> None:
    origin = request.headers.get("Origin")
    host = request.headers.get("Host", "").lower()
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        raise Forbidden("Shunt does not answer web pages from another origin.")


def _check_host(request: web.Request) -> None:
    if not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
        raise Forbidden("Shunt answers only to localhost, 127.0.0.1 and [::1]. Set SHUNT_TOKEN to use another name.")


async def _is_own_process(request: web.Request) -> bool:
    ends = [request.get_extra_info(name) for name in ("peername", "sockname")]
    return all(ends) and await is_own(*map(Endpoint.of, ends))


async def _check_peer(request: web.Request) -> None:
    if not await _is_own_process(request):
        raise Forbidden(
            "With no token, Shunt serves only the processes of the user who started it, and cannot tell that this is "
            "one. Start Shunt with SHUNT_TOKEN set, and send that token."
        )


def _check_token(request: web.Request, token: str) -> None:
    headers = request.headers
    if not (
        _matches(headers.get("X-Shunt-Token"), token)
        or _matches(headers.get("X-Api-Key"), token)
        or _matches(headers.get("Authorization", "").rpartition(" ")[2], token)
        or any(_matches(each, token) for each in sign_in.tokens_in_cookies(request))
    ):
        raise Unauthorized(
            "This Shunt needs its token. Send it in X-Shunt-Token or as the API key; in a browser, open /?token=TOKEN."
        )


def _check_body(request: web.Request) -> None:
    if request.method != "POST":
        return
    # A page can post forms and plain text without asking the server first, but not JSON.
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise Forbidden("Shunt takes only JSON. Send the header Content-Type: application/json.")
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise TooLarge(_TOO_LARGE)


def _matches(offered: str | None, token: str) -> bool:
    return offered is not None and hmac.compare_digest(offered.encode(errors="replace"), token.encode())


def _refusal(request: web.Request, error: ShuntError) -> web.Response:
    if isinstance(error, Unauthorized) and sign_in.wants_a_page(request):
        return sign_in.sign_in_page(request)
    return web.Response(
        status=error.status,
        body=api_of(request.path).render_error(error),
        content_type="application/json",
        headers={"x-should-retry": "false"} if error.status < 500 else None,
    )
