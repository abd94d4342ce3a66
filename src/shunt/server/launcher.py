"""Runs an agent through a private proxy, and passes its terminal, signals and exit status through."""

import asyncio
import logging
import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from shunt.agents.launch import AUTO, Agent, Command, Plan, cannot_start, find_program, past_any_proxy
from shunt.config.catalog import DEFAULT_POOLS
from shunt.config.load import Config
from shunt.config.paths import TEAM_VARIABLE
from shunt.errors import ShuntError
from shunt.launched import TOKEN_VARIABLE, URL_VARIABLE
from shunt.pool import Model
from shunt.runtime.runtime import Runtime
from shunt.runtime.worktrees import Worktree
from shunt.server import proxy
from shunt.server.editor_input import EditorInput
from shunt.session.setup import Launch
from shunt.upstream.credentials import Keyring, is_at_its_vendor, is_gateway

HOST = "127.0.0.1"

_PASSED_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]

log = logging.getLogger(__name__)


class Ending(Struct, frozen=True):
    exit_status: int
    sessions: dict[str, str | None]
    """Each session's id, with why its last turn was left failing, if it was."""
    hooks_were_missed: bool
    """No hook fired, though there were tests to run."""
    was_bypassed: bool


class Launcher:
    def __init__(self, config: Config, agent: Agent, args: Sequence[str], program: str | None = None) -> None:
        self.executable = find_program(program or agent.name)
        self.in_editor = agent.serves_editor(args)
        self.follows_editor = self.in_editor and bool(agent.folder_requests)
        """The editor's messages say where the agent works, and the folder of this process does not."""
        self._input = EditorInput() if self.in_editor else None
        self._config = config
        self.agent = agent
        self._args = args
        self.token = secrets.token_hex(24)
        self._vendor = agent.vendor or next((vendor for vendor in DEFAULT_POOLS if self._keyed(vendor)), "openai")
        self._pool = config.pool(self._vendor)
        providers = [model.provider for model in self._pool.models]
        if not self._keyed(self._vendor) and not any(
            agent.vendor and agent.vendor == each.vendor for each in providers
        ):
            raise Keyring(config).missing_key(providers)
        chosen = agent.chosen_model(args)
        # An editor passes whatever its model picker shows, which is a setting and not a choice for this session.
        self._chosen = None if chosen == AUTO or self.in_editor else chosen

    def run(
        self,
        worktree: Worktree,
        *,
        at_terminal: bool,
        until_green: bool,
        warn: Callable[[Sequence[str]], None],
        progress: Callable[[str], None],
    ) -> Ending:
        launch = self.terms(at_terminal=at_terminal, until_green=until_green)
        with proxy.listen(HOST, 0, self.token) as listener, tempfile.TemporaryDirectory(prefix="shunt-") as folder:
            command = self.command(listener, Path(folder), self._args, os.environ)
            warn(command.warnings)
            launch = replace(launch, has_status_line=command.has_status_line)
            return proxy.run(self._run(launch, worktree, listener, command, progress))

    def terms(self, *, at_terminal: bool = False, until_green: bool = False) -> Launch:
        return Launch(
            id=secrets.token_hex(12),
            agent=self.agent,
            vendor=self._vendor,
            interactive=self.in_editor or (at_terminal and not self.agent.is_headless(self._args)),
            manual=self._chosen is not None,
            until_green=until_green,
            in_editor=self.in_editor,
        )

    def command(
        self, listener: socket.socket, folder: Path, args: Sequence[str], environ: Mapping[str, str]
    ) -> Command:
        """The whole command line and environment of an agent that is to call the proxy on `listener`."""
        url = proxy.url_of(HOST, listener.getsockname()[1])
        own = self.agent.command(self._plan(url, folder, args, environ))
        kept = {name: value for name, value in environ.items() if name not in (*own.unset, TEAM_VARIABLE)}
        env = {**kept, **past_any_proxy(environ), **own.env, URL_VARIABLE: url, TOKEN_VARIABLE: self.token}
        return replace(own, args=[self.executable, *own.args], env=env)

    async def _run(
        self,
        launch: Launch,
        worktree: Worktree,
        listener: socket.socket,
        command: Command,
        progress: Callable[[str], None],
    ) -> Ending:
        runtime = Runtime(self._config, {self.agent.name: worktree}, self.token, launch)
        running = proxy.Proxy(runtime, listener, self.token)
        await running.start()
        try:
            status = await _supervise(command.args, command.env, self._stdin(command, runtime))
        finally:
            running.hang_up()
            await running.stop("agent_exited", progress)
        stops = {session.setup.session_id: session.stopped_because for session in runtime.sessions}
        has_tests = any(not session.setup.unarmed for session in runtime.sessions)
        return Ending(status, stops, has_tests and not runtime.hooks_heard, bool(runtime.sessions.bypassed))

    def _stdin(self, command: Command, runtime: Runtime) -> int:
        if self._input is None or not (command.first_line or self.follows_editor):
            return 0
        loop = asyncio.get_running_loop()

        def look_at(line: bytes) -> None:
            if folder := self.agent.folder_opened_by(line):
                try:
                    opening = runtime.sessions.open_folder(Path(folder).resolve(), self.agent.name)
                    asyncio.run_coroutine_threadsafe(opening, loop).result()
                except (ShuntError, OSError, RuntimeError, ValueError) as error:
                    log.warning("Tests will not run in %r: %s", folder, error)

        return self._input.relay(command.first_line or b"", look_at)

    def _plan(self, url: str, folder: Path, args: Sequence[str], environ: Mapping[str, str]) -> Plan:
        chosen = self._chosen and self._config.model(self._chosen, self._vendor)
        models = [chosen] if chosen else self._pool.models
        provider = self._config.providers[self._vendor]
        return Plan(
            executable=self.executable,
            args=args,
            environ=environ,
            url=url,
            token=self.token,
            vendor=self._vendor,
            folder=folder,
            models=models,
            needs_login=not self._keyed(self._vendor),
            is_gateway=lambda url: is_gateway(url, provider, self._config),
            unconfigured=self._config.custom_pool is None and is_at_its_vendor(provider),
            read_line=self._input.read_line if self._input else None,
        )

    def _keyed(self, vendor: str) -> list[Model]:
        keyring = Keyring(self._config)
        return [model for model in self._config.pool(vendor).models if keyring.can_call(model.provider, None)]


async def _supervise(argv: list[str], env: dict[str, str], stdin: int) -> int:
    try:
        agent = await asyncio.create_subprocess_exec(*argv, env=env, stdin=stdin, stdout=1, stderr=2)
    except OSError as error:
        raise cannot_start(argv[0], error) from None

    def pass_on(number: int) -> None:
        # A terminal sends Ctrl-C to the agent as well, and a second one would make it quit.
        if signal.Signals(number).name in ("SIGTERM", "SIGHUP") or not _in_foreground():
            with suppress(ProcessLookupError):
                agent.send_signal(number)

    with proxy.handling(_PASSED_SIGNALS, pass_on):
        status = await agent.wait()
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    if os.name == "nt":
        return True
    try:
        with Path(os.ctermid()).open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
