"""The demo: a cheaper route, a cheap start and a rescue, through the real proxy and a real test runner."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from shunt.agents import AGENTS
from shunt.attempts import result_of
from shunt.config.load import Config, load_config
from shunt.demo import provider, shop
from shunt.demo.agent import DemoAgent
from shunt.events import Call, Decision, Verdict
from shunt.ledger.store import Ledger
from shunt.reports import words
from shunt.runtime.runtime import Runtime
from shunt.runtime.worktrees import arm_worktrees
from shunt.server import proxy
from shunt.session.setup import Launch

_HOST = "127.0.0.1"
_LAUNCH = Launch("demo", AGENTS["claude"], "anthropic", interactive=False, manual=False, until_green=False)


class Story:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._root = folder / "shop"
        self._say = say

    def play(self) -> Config:
        """Returns the throwaway configuration, whose ledger now holds the story."""
        shop.create(self._root)
        # The shop has no environment of its own, so its tests run on the interpreter that runs Shunt.
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        proxy.run(self._play())
        return self._config

    async def _play(self) -> None:
        async with provider.serving(shop.script) as url:
            (self._folder / "models.yaml").write_text(shop.models_yaml(url), encoding="utf-8")
            self._config = load_config(
                {"router.exploration.enabled": False, "router.capture.work_dir": str(self._root)},
                {"SHUNT_CONFIG_DIR": str(self._folder), "SHUNT_DATA_DIR": str(self._folder / "data")},
            )
            await self._acts()

    async def _acts(self) -> None:
        self._say(f"\n1. The agent asks for {shop.REFERENCE}. Published results show a cheaper model doing as well.")
        await self._session(shop.ORDINARY)
        self._say("\n2. Your failing tests would catch a mistake, so Shunt starts on the cheapest model.")
        await self._session(shop.DISCOUNT)
        self._say("\n3. The model breaks a test and gets one retry. Then a stronger one takes over the conversation.")
        await self._session(shop.DELIVERY)

    async def _session(self, prompt: str) -> None:
        shop.prepare(self._root, prompt)
        self._say(f'\n   "{prompt}"')
        async with self._serving() as url, aiohttp.ClientSession() as http:
            agent = DemoAgent(http, url, self._root, shop.REFERENCE)
            await agent.announce(prompt)
            await agent.work(prompt)
            while sent_back := await agent.stop():
                await agent.work(f"Stop hook feedback:\n{sent_back}")
        self._retell(agent.session_id)

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[str]:
        with proxy.listen(_HOST, 0, None) as listener:
            runtime = Runtime(self._config, arm_worktrees(self._config, [None], None), None, _LAUNCH)
            # Seeded, so that no session of the story is drawn to stay on the reference.
            runtime.services.random.seed(0)
            running = proxy.Proxy(runtime, listener, None)
            await running.start()
            try:
                yield proxy.url_of(_HOST, listener.getsockname()[1])
            finally:
                await running.stop("agent_exited", lambda step: None)

    def _retell(self, session_id: str) -> None:
        with Ledger(self._config.ledger_path) as ledger:
            events = ledger.session_events(session_id)
        for event in events:
            if isinstance(event, Decision):
                self._say(f"     route    {event.route.model} ({event.reason})")
            elif isinstance(event, Verdict):
                named = event.broke or event.fixed
                tests = f": {words.some(named, 2)}" if named else ""
                self._say(f"     verdict  {words.result(result_of(event), event.reason)}{tests}")
        cost = sum(event.cost_usd or 0 for event in events if isinstance(event, Call))
        self._say(f"     cost     {words.dollars(cost)}")
