"""`/metrics`. It is read from the ledger, so it covers every process that shares it and survives a restart."""

from aiohttp import web

from shunt.config.load import Config
from shunt.ledger.store import Ledger
from shunt.server.offload import from_ledger, private_reply


def metrics_routes(config: Config) -> list[web.RouteDef]:
    async def metrics(request: web.Request) -> web.Response:
        return private_reply(await from_ledger(config.ledger_path, _expose), "text/plain; version=0.0.4; charset=utf-8")

    return [web.get("/metrics", metrics)]


def _expose(ledger: Ledger) -> bytes:
    from prometheus_client import generate_latest

    from shunt.reports.metrics import LedgerCollector

    with ledger.snapshot():
        return generate_latest(LedgerCollector(ledger))
