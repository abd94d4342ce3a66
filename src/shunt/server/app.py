"""Puts the server together."""

from aiohttp import web

from shunt import __version__
from shunt.agents.hooks import BYPASSED, FEEDBACK, PROMPT, STOP, Answer, Hook
from shunt.errors import NotFound
from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.reports.status import status_line
from shunt.runtime.mailbox import Mailbox
from shunt.runtime.runtime import Runtime
from shunt.server.admin import admin_routes
from shunt.server.clouds import cloud_routes
from shunt.server.dashboard import dashboard_routes
from shunt.server.guards import MAX_BODY_BYTES, guard, read_body
from shunt.server.metrics import metrics_routes
from shunt.server.models import model_routes
from shunt.session.setup import Launch
from shunt.wire.body import Body, read


def build_app(runtime: Runtime, token: str | None) -> web.Application:
    # Under `shunt run` the agent holds the token, and a model must not be able to flag its own work.
    accept_feedback = runtime.launch is None
    app = web.Application(middlewares=[guard(token)], client_max_size=MAX_BODY_BYTES)
    app.add_routes(
        [
            *model_routes(runtime),
            *cloud_routes(runtime),
            _health_route(runtime),
            *([_hook_route(runtime, runtime.launch)] if runtime.launch else []),
            *admin_routes(runtime.config, accept_feedback=accept_feedback, flush=runtime.services.journal.sync),
            *metrics_routes(runtime.config),
            *dashboard_routes(runtime.config, accept_feedback=accept_feedback),
            web.route("*", "/{path:.*}", _not_found),
        ]
    )
    return app


def _health_route(runtime: Runtime) -> web.RouteDef:
    async def health(request: web.Request) -> web.Response:
        journal = runtime.services.journal
        ledger = {
            "ok": journal.trouble is None,
            "error": journal.trouble,
            "unwritten_events": journal.unwritten_events,
            "lost_events": journal.lost_events,
        }
        status = "degraded" if journal.trouble or journal.lost_events else "ok"
        answer = {"status": status, "version": __version__, "open_sessions": len(runtime.sessions), "ledger": ledger}
        if runtime.config.team_url:
            answer["team"] = {"ok": runtime.services.team.trouble is None, "error": runtime.services.team.trouble}
        return web.json_response(answer)

    return web.get("/health", health)


def _hook_route(runtime: Runtime, launch: Launch) -> web.RouteDef:
    told_unarmed: set[str] = set()

    async def hook(request: web.Request) -> web.Response:
        fired = read(Body(await read_body(request)).data, Hook, "the hook's message")
        # Copilot announces a send-back as a prompt.
        if fired.session_id in runtime.sessions.helper_ids or fired.prompt.startswith(FEEDBACK):
            return web.json_response({})
        if fired.hook_event_name == PROMPT and not fired.agent_id:
            runtime.sessions.prompted = fired.session_id
        answer = await runtime.answer_hook(fired)
        if fired.hook_event_name == STOP and not (fired.agent_id or answer.block):
            answer = answer.joined(
                Answer(notice=await closing_notice(runtime.sessions.get(fired.session_id, launch.agent)))
            )
        return web.json_response(launch.agent.hook_payload(answer))

    async def closing_notice(mailbox: Mailbox) -> str | None:
        if mailbox.session.turns.current.prompt is None:
            runtime.sessions.bypassed.add(mailbox.id)
            return BYPASSED
        unarmed = mailbox.session.setup.unarmed
        if launch.in_editor and unarmed and mailbox.id not in told_unarmed:
            told_unarmed.add(mailbox.id)
            return f"Shunt cannot verify or rescue here: {unarmed}"
        if launch.interactive and not launch.has_status_line:
            return await runtime.services.journal.run(lambda ledger: _status_of(ledger, mailbox.id))
        return None

    return web.post("/hook", hook)


def _status_of(ledger: Ledger, session_id: str) -> str | None:
    summary = queries.summary(ledger, session_id)
    return status_line(ledger, summary) if summary else None


async def _not_found(request: web.Request) -> web.Response:
    raise NotFound(
        "Shunt has no such route. Models are at POST /v1/messages, /v1/chat/completions and /v1/responses: "
        "the base URL ends in /v1 for OpenAI clients, and does not for Anthropic's."
    )
