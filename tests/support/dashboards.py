"""The dashboard's real app, on loopback, over a throwaway ledger."""

import asyncio
import json
import os
import re
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from html import unescape

from aiohttp import web

from shunt.config.load import load_config
from shunt.events import Allocation, Candidate, Context
from shunt.ledger.store import Ledger
from shunt.server.dashboard import dashboard_app
from tests.support import ledgers

PAGES = ["/", "/sessions", "/sessions/s1", "/models", "/loop", "/allocation"]
MARKUP = "\"'><img src=x onerror=window.ran=1>{{7*7}}"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(app):
    """Yields the app's address."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def run(coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    try:
        run(runner.setup())
        run(web.TCPSite(runner, "127.0.0.1", 0).start())
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        run(runner.cleanup())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Site:
    def __init__(self, url, ledger=None):
        self.url, self.ledger = url, ledger

    def fetch(self, path, body=None, headers=None):
        """Returns the status, the headers and the text. A body makes it a POST."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json", **(headers or {})})
        try:
            reply = _direct.open(request, timeout=120)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.headers, reply.read().decode()

    def text(self, path, body=None):
        status, _, text = self.fetch(path, body)
        assert status == 200, text
        return text

    def words(self, path):
        """What a page says, as one line."""
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", self.text(path))).split())

    def listed(self, path):
        return re.findall(r'<li id="session-([^"]+)"', self.text(path))

    def json(self, path, body=None):
        return json.loads(self.text(path, body))


@contextmanager
def dashboard(environ=os.environ, **options):
    ledgers.use_scripted_pool(environ)
    config = load_config(environ=environ)
    with Ledger(config.ledger_path) as ledger, serving(dashboard_app(config, **options)) as url:
        yield Site(url, ledger)


def marked_up_session():
    """A session in which every name that comes from a repository or the wire is markup."""
    context = Context(MARKUP, MARKUP, armed=True)
    allocation = Allocation(family=MARKUP, judge_failure=MARKUP)
    return [
        ledgers.opened(agent=MARKUP, repository=MARKUP, branch=MARKUP),
        ledgers.decision(model=MARKUP, context=context, candidates=(Candidate(MARKUP),), allocation=allocation),
        ledgers.call(model=MARKUP, fingerprint=MARKUP, effort=MARKUP),
        ledgers.attempt(files=(MARKUP,)),
        ledgers.verdict(outcome="fail", broke=(MARKUP,), detail=MARKUP),
    ]
