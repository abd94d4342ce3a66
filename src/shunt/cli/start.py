import asyncio
import os
import shlex
import signal
import socket
import sys
from collections.abc import Iterator

import click

from shunt.agents import AGENTS
from shunt.agents.launch import Paste, past_any_proxy
from shunt.cli.logs import log_to
from shunt.cli.output import print_lines
from shunt.cli.setup import consent, setup_lines, strategy_option, work_dir_option
from shunt.config.load import Config, load_config
from shunt.runtime.runtime import Runtime
from shunt.runtime.worktrees import Worktree, arm_worktrees
from shunt.server import proxy
from shunt.upstream.local_windows import with_local_windows


@click.command()
@work_dir_option
@click.option("--host", help="The address to listen on. Any but loopback needs SHUNT_TOKEN.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port to listen on. 0 takes a free one.  [default: 8080]")
@strategy_option
def command(work_dir: str | None, host: str | None, port: int | None, strategy: str | None) -> None:
    """Run Shunt as a server for any agent or SDK. It routes sessions and tests their work, but cannot rescue."""
    config = load_config({"host": host, "port": port, "router.strategy": strategy, "router.capture.work_dir": work_dir})
    config = with_local_windows(config)
    log_to(sys.stderr, config.log_level)
    with proxy.listen(config.host, config.port, config.token) as listener:
        worktrees = arm_worktrees(config, [None, *config.settings.capture.work_dirs], consent())
        proxy.run(_serve(config, worktrees, listener))


async def _serve(config: Config, worktrees: dict[str | None, Worktree], listener: socket.socket) -> None:
    running = proxy.Proxy(Runtime(config, worktrees, config.token), listener, config.token)
    asked_to_stop = asyncio.Event()
    with proxy.handling([signal.SIGINT, signal.SIGTERM], lambda number: asked_to_stop.set()):
        await running.start()
        url = proxy.url_of(config.host, listener.getsockname()[1])
        print_lines([*setup_lines(config, worktrees), *_paste_lines(config, url), f"Shunt is serving on {url}"])
        await asked_to_stop.wait()
        print_lines(
            ["Stopping: finishing replies, then testing the work of open sessions. Ctrl-C skips that."], err=True
        )
        await running.stop("shutdown", lambda step: print_lines([step], err=True))


def _paste_lines(config: Config, url: str) -> Iterator[str]:
    yield "Point an agent at it:"
    exempt = "".join(f"{name}={shlex.quote(value)} " for name, value in past_any_proxy(os.environ).items())
    for agent in AGENTS.values():
        models = config.pool(agent.vendor or "openai").models
        yield f"  {exempt}{agent.paste_line(Paste(url, config.token is not None, models))}"
