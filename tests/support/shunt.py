"""The `shunt` command as a user runs it, in a sandbox, with every provider pointed at a loopback mock.

`start`, `run` and `spawn` give it a process of its own, which spends up to half a second on imports. `serve` and
`invoke` run the same code in the test's process, for a test that is not about signals, streams, logs or start-up.
"""

import asyncio
import http.client
import json
import logging
import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import uvloop
import yaml
from click.testing import CliRunner

from shunt.cli.app import app
from shunt.config.load import load_config
from shunt.config.presets import PRESETS
from shunt.ledger.store import Ledger
from shunt.runtime.runtime import Runtime
from shunt.runtime.worktrees import arm_worktrees
from shunt.server import proxy
from tests.support.sandbox import Sandbox

PRICES = {"small": (1, 5), "middle": (3, 15), "large": (5, 25)}
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    raw: bytes

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def session(self):
        return self.headers["X-Shunt-Session-Id"]

    @property
    def decision(self):
        return self.headers["X-Shunt-Decision"]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.03)
    return result


def request_in(dialect, text="Hello", model="auto", **fields):
    message = {"role": "user", "content": text}
    if dialect == "responses":
        return {"model": model, "input": [message]} | fields
    return {"model": model, "max_tokens": 100, "messages": [message]} | fields


class Server:
    def __init__(self, url, process=None, log=None):
        self.url = url
        self.process = process
        self.log = log
        self.headers = {}

    def connect(self):
        return http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)

    def send(self, method, path, body=None, headers=None):
        connection = self.connect()
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Content-Type": "application/json", "anthropic-version": "2023-06-01"} | self.headers
        connection.request(method, path, data, usual | (headers or {}))
        response = connection.getresponse()
        try:
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def ask(self, text="Hello", *, dialect="messages", session=None, headers=None, **fields):
        named = {"X-Shunt-Session-Id": session} if session else {}
        return self.send("POST", PATHS[dialect], request_in(dialect, text, **fields), named | (headers or {}))

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)


@contextmanager
def _serving(config):
    """The proxy on a loopback port. It starts and stops on the main thread, which alone may handle signals."""

    async def start():
        runtime = Runtime(config, arm_worktrees(config, [None], None), config.token)
        running = proxy.Proxy(runtime, listener, config.token)
        await running.start()
        return running

    async def stop():
        running.runtime.services.verifying.skip()
        running.hang_up()
        await running.stop("shutdown", print)

    with proxy.listen("127.0.0.1", 0, config.token) as listener, asyncio.Runner(loop_factory=uvloop.Loop) as runner:
        running, loop = runner.run(start()), runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield Server(proxy.url_of(*listener.getsockname()))
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            runner.run(stop())


@contextmanager
def _own_log():
    """A command that sets up logging would otherwise send the log of every later test to its file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        try:
            yield
        finally:
            logging.captureWarnings(False)
            logging.getLogger("shunt").setLevel(logging.NOTSET)
            for handler in logging.root.handlers:
                handler.stream.close()


class Shunt:
    def __init__(self, root, provider):
        self.box = Sandbox(root / "box")
        self.provider = provider
        self.cwd = root / "nowhere"
        self.cwd.mkdir()
        self.config_dir = Path(self.box.environment["SHUNT_CONFIG_DIR"])
        self.config_dir.mkdir()
        self.data_dir = Path(self.box.environment["SHUNT_DATA_DIR"])
        self.ledger_path = self.data_dir / "ledger.db"
        self._root = root
        self._processes = []
        self._servers = ExitStack()
        self.set_pool()
        self.set_router()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            process.kill()
            process.communicate()
        self._servers.close()

    def set_pool(self, dialects=("messages", "chat", "responses"), providers=None, **overrides):
        """Three models on the scripted provider. An override of None takes a model out."""
        models = {
            name: {
                "provider": "mock",
                "model_id": name,
                "pricing": {"input_cost_per_1m": read, "output_cost_per_1m": write},
            }
            | overrides.get(name, {})
            for name, (read, write) in PRICES.items()
            if overrides.get(name, {}) is not None
        }
        mock = {"mock": {"base_url": self.provider.url, "dialects": list(dialects)}}
        self.write_models({"providers": mock | (providers or {}), "models": models})

    def write_models(self, models):
        presets = {name: {"base_url": self.provider.url} for name in PRESETS}
        models = models | {"providers": presets | models.get("providers", {})}
        (self.config_dir / "models.yaml").write_text(yaml.safe_dump(models, sort_keys=False))

    def set_router(self, **settings):
        (self.config_dir / "router.yaml").write_text(
            yaml.safe_dump({"router": {"strategy": "price_cascade"} | settings})
        )

    def spawn(self, *args, environment=None, **options):
        process = subprocess.Popen(
            ["shunt", *args], cwd=self.cwd, env=self.box.environment | (environment or {}), text=True, **options
        )
        self._processes.append(process)
        return process

    def start(self, *options, **environment):
        log = self._root / f"start-{len(self._processes)}.log"
        with log.open("w") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
            process = self.spawn("start", "--port", "0", *options, environment=environment, **streams)
        summary = ""
        for line in process.stdout:
            summary += line
            if line.startswith("Shunt is serving on "):
                server = Server(line.split()[-1], process, log)
                server.summary = summary
                return server
        raise AssertionError(f"shunt start ended: {summary}{log.read_text()}")

    def run(self, *args, **environment):
        return self.box.run(["shunt", *args], self.cwd, environment)

    def json(self, *args):
        done = self.run(*args, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def serve(self, **environment):
        """This process stays in the sandbox's folder and environment until the test ends."""
        self._servers.enter_context(self._in_sandbox(environment))
        return self._servers.enter_context(_serving(load_config()))

    def invoke(self, *args, **environment):
        with self._in_sandbox(environment), _own_log():
            result = CliRunner().invoke(app, args, prog_name="shunt", catch_exceptions=False)
        return subprocess.CompletedProcess(args, result.exit_code, result.stdout, result.stderr)

    def invoke_json(self, *args):
        done = self.invoke(*args, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def _in_sandbox(self, environment):
        wanted = self.box.environment | environment
        # One variable at a time, because a server's thread may be reading the others.
        with pytest.MonkeyPatch.context() as patch:
            for name in os.environ.keys() - wanted.keys() - {"PYTEST_CURRENT_TEST"}:
                patch.delenv(name)
            for name, value in wanted.items():
                patch.setenv(name, value)
            patch.chdir(self.cwd)
            yield

    def events(self, kind, session=None):
        with Ledger(self.ledger_path) as ledger:
            return [event for _, event in ledger.read(0, (kind,)) if session in (None, event.session_id)]

    def await_events(self, kind, count=1, session=None):
        eventually(lambda: len(self.events(kind, session)) >= count)
        return self.events(kind, session)
