import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import click

from shunt.agents import ADAPTERS, AGENTS
from shunt.agents.launch import cannot_start, find_program
from shunt.cli.setup import strategy_option, work_dir_option
from shunt.cli.wrappers import adapter_environment
from shunt.config.load import load_config
from shunt.config.paths import TEAM_VARIABLE
from shunt.errors import BadInput

_NAMES = [*AGENTS, *ADAPTERS]


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--check", is_flag=True, help="Exit with 1 if the last verdict is a fail.")
@click.option("--until-green", is_flag=True, help="Require every test to pass, even those that failed before.")
@click.option("--no-rescue", is_flag=True, help="Let the model retry failed work, but never switch to a stronger one.")
@work_dir_option
@strategy_option
@click.option(
    "--as", "kind", metavar="NAME", type=click.Choice(_NAMES), help="Which agent AGENT is, if its file name differs."
)
@click.argument(
    "program", metavar="AGENT", shell_complete=lambda ctx, param, typed: [n for n in _NAMES if n.startswith(typed)]
)
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(
    check: bool,
    until_green: bool,
    no_rescue: bool,
    work_dir: str | None,
    strategy: str | None,
    kind: str | None,
    program: str,
    args: list[str],
) -> None:
    """Start a coding agent through Shunt, which picks the model, runs your tests and rescues failed work.

    AGENT is claude, codex, copilot, qwen, opencode or aider, an editor's adapter (claude-agent-acp, codex-acp), or the
    path of one. Shunt's options go before it. Everything after it goes to the agent.
    """
    kind = kind or Path(program).stem
    if kind not in _NAMES:
        raise BadInput(
            f"`{program}` is not one of {', '.join(_NAMES)}. If it is one of them under another name, pass --as."
        )
    if kind in ADAPTERS:
        flags = {"--check": check, "--until-green": until_green, "--no-rescue": no_rescue}
        values = {"--work-dir": work_dir, "--strategy": strategy}
        options = [name for name, on in flags.items() if on] + [f"{name}={v}" for name, v in values.items() if v]
        _become(program, args, {**os.environ, **adapter_environment(ADAPTERS[kind], options)})
    if AGENTS[kind].calls_no_model(args):
        _become(program, args, {name: value for name, value in os.environ.items() if name != TEAM_VARIABLE})
    # An editor waits for `--version` and the like, so only a session loads the proxy.
    from shunt.cli.launching import launch

    rescue = False if no_rescue else None
    config = load_config(
        {"router.strategy": strategy, "router.capture.work_dir": work_dir, "router.rescue.enabled": rescue}
    )
    sys.exit(launch(config, AGENTS[kind], program, args, check=check, until_green=until_green))


def _become(program: str, args: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    argv = [find_program(program), *args]
    try:
        # On Windows, exec ends this process at once, and whoever started it would take the program for finished.
        if os.name == "nt":
            sys.exit(subprocess.call(argv, env=env))
        os.execve(argv[0], argv, env)
    except OSError as error:
        raise cannot_start(argv[0], error) from None
