"""The dashboard: server-rendered pages over the ledger, which load nothing from the network."""

from shunt.server.dashboard.routes import dashboard_routes
from shunt.server.dashboard.standalone import dashboard_app, serve_dashboard

__all__ = ["dashboard_app", "dashboard_routes", "serve_dashboard"]
