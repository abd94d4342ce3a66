"""The dashboard on a loopback port of its own, with no proxy."""

import os
import secrets
import socket
import threading

from aiohttp import web

from shunt.agents import inside_agent
from shunt.config.load import Config
from shunt.errors import BadInput
from shunt.ledger.store import Ledger
from shunt.server.admin import admin_routes
from shunt.server.dashboard.routes import dashboard_routes
from shunt.server.guards import guard
from shunt.server.metrics import metrics_routes


def dashboard_app(
    config: Config, *, accept_feedback: bool = True, notice: str | None = None, ticket: str | None = None
) -> web.Application:
    app = web.Application(middlewares=[guard(config.token, ticket)])
    app.add_routes(admin_routes(config, accept_feedback=accept_feedback))
    app.add_routes(metrics_routes(config))
    app.add_routes(dashboard_routes(config, accept_feedback=accept_feedback, notice=notice))
    return app


def serve_dashboard(config: Config, open_browser: bool, *, port: int = 0, notice: str | None = None) -> None:
    """Blocks until Ctrl-C. Port 0 is a free one, which leaves the proxy's to the proxy."""
    Ledger(config.ledger_path).close()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise BadInput(f"Cannot listen on port {port}: {cause}. Choose another with --port, or leave it out.") from None
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    hint = " If it asks, enter your SHUNT_TOKEN." if config.token else ""
    ticket = secrets.token_urlsafe() if open_browser and config.token else None
    if open_browser:
        import webbrowser

        address = f"{url}?token={ticket}" if ticket else url
        # A browser that runs in the terminal would not return.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    web.run_app(
        dashboard_app(config, accept_feedback=not inside_agent(os.environ), notice=notice, ticket=ticket),
        sock=listener,
        print=lambda _: print(f"The dashboard is at {url} until you press Ctrl-C.{hint}", flush=True),
        access_log=None,
        shutdown_timeout=1,
    )
