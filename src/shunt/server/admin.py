"""The admin API's routes. What they answer is in `admin_answers`, which is imported on first use."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from shunt.config.load import Config
from shunt.errors import Forbidden, TooLarge
from shunt.ledger.store import Ledger
from shunt.server.guards import read_body
from shunt.server.offload import from_ledger, private_reply

MAX_FEEDBACK_BYTES = 4096
_SESSION = "/admin/sessions/{session:[^/]+}"


def admin_routes(
    config: Config, *, accept_feedback: bool, flush: Callable[[], Awaitable[None]] | None = None
) -> list[web.RouteDef]:
    """`flush` writes what this process has recorded, since a client may name a reply the moment that it has it."""

    async def reply(request: web.Request, name: str, body: bytes = b"") -> web.Response:
        def work(ledger: Ledger) -> bytes:
            from shunt.server.admin_answers import Asked, answer

            asked = Asked(ledger, config, request.match_info.get("session", ""), request.query, body)
            return answer(name, asked)

        if flush and "session" in request.match_info:
            await flush()
        answered = await from_ledger(config.ledger_path, work, asks_the_team=name == "team-spend")
        return private_reply(answered, "application/json")

    def get(path: str, name: str) -> web.RouteDef:
        async def handler(request: web.Request) -> web.Response:
            return await reply(request, name)

        return web.get(path, handler)

    async def feedback(request: web.Request) -> web.Response:
        if not accept_feedback:
            raise Forbidden(
                "This Shunt takes no feedback over HTTP, since an agent can reach it. "
                "Use `shunt flag`, `shunt rate` or `shunt dashboard` from your own terminal."
            )
        body = await read_body(request)
        if len(body) > MAX_FEEDBACK_BYTES:
            raise TooLarge(f'Feedback is limited to {MAX_FEEDBACK_BYTES} bytes. Send, for example, {{"flag": "good"}}.')
        return await reply(request, "feedback", body)

    return [
        get("/admin/position", "position"),
        get("/admin/loop-health", "loop-health"),
        get("/admin/spend", "spend"),
        get("/admin/models", "models"),
        get("/admin/calibrations", "calibrations"),
        get("/admin/team/spend", "team-spend"),
        get("/admin/sessions", "sessions"),
        get(_SESSION, "session"),
        get(f"{_SESSION}/label", "label"),
        web.post(f"{_SESSION}/feedback", feedback),
    ]
