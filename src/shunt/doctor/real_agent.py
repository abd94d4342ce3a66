"""Runs Claude Code or Codex on the task: headless, in a temporary folder, and allowed only to read."""

import asyncio
import os
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from shunt.agents import TOOL_VARIABLES
from shunt.calibrate.agents import HEADLESS
from shunt.calibrate.run_proxy import Answerer, serving
from shunt.config.load import Config
from shunt.doctor.task import FILES, PROMPT
from shunt.server import proxy
from shunt.server.launcher import HOST, Launcher
from shunt.verify.sandbox.process import environment_for_tests

_PROXY_VARIABLES = [case(f"{kind}_proxy") for kind in ("http", "https", "all") for case in (str.lower, str.upper)]
_QUOTED_LINES = 2


async def play(config: Config, launcher: Launcher, answer: Answerer, over: asyncio.Event, seconds: float) -> str:
    """Ends the agent once `over` is set. If it ends sooner, tells how, in words that may be private."""
    with (
        tempfile.TemporaryDirectory(prefix="shunt-", ignore_cleanup_errors=True) as temporary,
        proxy.listen(HOST, 0, launcher.token) as listener,
    ):
        folder = Path(temporary)
        (work := folder / "work").mkdir()
        for name, text in FILES.items():
            (work / name).write_text(text)
        (folder / "prompt").write_text(PROMPT)
        headless = HEADLESS[launcher.agent.name](work, read_only=True)
        own = headless.command(folder / "home")
        environ = _environ(config, proxy.url_of(HOST, listener.getsockname()[1])) | own.env | {"PWD": str(work)}
        command = launcher.command(listener, folder, own.args, environ)
        async with serving(listener, launcher.token, headless.stand_ins, answer):
            with (folder / "prompt").open() as prompt, (folder / "output").open("w") as output:
                agent = await asyncio.create_subprocess_exec(
                    *command.args,
                    cwd=work,
                    env=command.env,
                    stdin=prompt,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            status = await _until(agent, over, seconds)
        if status is None:
            return f"It made no progress in {seconds:g} s."
        lines = (folder / "output").read_text(errors="replace").strip().splitlines()
        # An agent that succeeds prints the model's words.
        return " ".join([f"It exited with {status}.", *(lines[-_QUOTED_LINES:] if status else ())])


def _environ(config: Config, url: str) -> dict[str, str]:
    """Its own calls to its vendor would carry a stand-in for the login. They go to Shunt, which refuses them."""
    inherited = environment_for_tests(config.key_variables() | TOOL_VARIABLES)
    return inherited | dict.fromkeys(_PROXY_VARIABLES, url) | dict.fromkeys(["NO_PROXY", "no_proxy"], HOST)


async def _until(agent: asyncio.subprocess.Process, over: asyncio.Event, seconds: float) -> int | None:
    waits = [asyncio.create_task(agent.wait()), asyncio.create_task(over.wait())]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return agent.returncode
    finally:
        waits[1].cancel()
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                agent.kill()
            else:
                os.killpg(agent.pid, signal.SIGKILL)
        await waits[0]
