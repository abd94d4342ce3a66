"""The dashboard's routes. The pages themselves, and Jinja with them, are imported on first use."""

import asyncio
from pathlib import Path

from aiohttp import web

from shunt.config.load import Config
from shunt.server.offload import in_a_thread, private_reply

PAGES = {
    "/": "overview",
    "/sessions": "sessions",
    "/sessions/{session:[^/]+}": "session",
    "/sessions/{session:[^/]+}/row": "row",
    "/models": "models",
    "/calibration": "calibration",
    "/loop": "loop",
    "/allocation": "allocation",
    "/team": "team",
}
STATIC = {
    "style.css": "text/css",
    "app.js": "text/javascript",
    "exposure.js": "text/javascript",
    "live.js": "text/javascript",
    "morph.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


def dashboard_routes(config: Config, *, accept_feedback: bool, notice: str | None = None) -> list[web.RouteDef]:
    """The pages need the admin routes beside them. `notice` is shown at the top of each."""

    def page(path: str, name: str) -> web.RouteDef:
        def render(request: web.Request) -> tuple[int, bytes]:
            from shunt.server.dashboard.render import render_page

            session = request.match_info.get("session", "")
            return render_page(name, config, session, request.query, accept_feedback=accept_feedback, notice=notice)

        async def handler(request: web.Request) -> web.Response:
            status, html = await in_a_thread(lambda: render(request), asks_the_team=name == "team")
            return private_reply(html, "text/html; charset=utf-8", status)

        return web.get(path, handler)

    return [*(page(path, name) for path, name in PAGES.items()), *map(_static, STATIC)]


def _static(name: str) -> web.RouteDef:
    async def handler(request: web.Request) -> web.Response:
        content = await asyncio.to_thread((Path(__file__).parent / "static" / name).read_bytes)
        return private_reply(content, f"{STATIC[name]}; charset=utf-8")

    return web.get(f"/static/{name}", handler)
