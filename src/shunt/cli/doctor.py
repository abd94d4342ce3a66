import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import click
from msgspec import Struct

from shunt.agents import AGENTS
from shunt.cli.output import json_option, print_json, print_lines
from shunt.cli.setup import consent, team_warnings, warnings, work_dir_option
from shunt.config.load import Config, load_config
from shunt.config.presets import AGENT_VENDORS
from shunt.config.settings import by_dotted_key
from shunt.errors import ShuntError
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect
from shunt.pool import Dialect
from shunt.reports import words
from shunt.reports.health import loop_health
from shunt.server.proxy import listen
from shunt.upstream.credentials import Keyring
from shunt.verify.arming import arm, place_words
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.workspace import find_workspace

_TITLES = {"capture": "tests", "pool": "models"}


class Check(Struct):
    name: str
    status: Literal["ok", "warning", "error"]
    message: str


@click.command()
@work_dir_option
@click.option("--live", is_flag=True, help="Test each route with a few small, paid calls. It asks first.")
@click.option(
    "--agent",
    "agents",
    type=click.Choice(list(AGENTS)),
    multiple=True,
    help="With --live, the agent whose routes to test. Repeatable. By default, all on PATH.",
)
@click.option(
    "--dialect",
    "dialects",
    type=click.Choice(get_args(Dialect)),
    multiple=True,
    help="With --live, test for another client that uses this API format. Repeatable.",
)
@click.option(
    "--routes",
    multiple=True,
    metavar="R,...",
    help="With --live, test only these, each MODEL or MODEL:EFFORT. By default, every model.",
)
@click.option(
    "--max-seconds",
    type=click.IntRange(1, 3600),
    metavar="N",
    help="With --live, the time limit for one call.  [default: 60]",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask before spending.")
@json_option
def command(work_dir: str | None, live: bool, as_json: bool, **for_live: Any) -> None:
    """Check the set-up. It runs no tests, and without --live it calls no provider. Exits 1 on an error.

    At a terminal it asks whether Shunt may run the tests here. The answer also holds in an editor.
    """
    if live:
        from shunt.cli.doctor_live import Options, check_live

        sys.exit(check_live(Options(**for_live), as_json))
    if any(for_live.values()):
        raise click.UsageError("--agent, --dialect, --routes, --max-seconds and --yes go with --live.")
    checks = list(_checks(work_dir))
    healthy = all(check.status != "error" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": checks})
    else:
        print_lines(f"{check.status:<8}{_TITLES.get(check.name, check.name):<9}{check.message}" for check in checks)
    sys.exit(0 if healthy else 1)


def _checks(work_dir: str | None) -> Iterator[Check]:
    try:
        config = load_config({"router.capture.work_dir": work_dir})
    except ShuntError as error:
        yield Check("config", "error", str(error))
        return
    parts = {
        "config": _config,
        "pool": _pool,
        "capture": _capture,
        "sandbox": _sandbox,
        "ledger": _ledger,
        "team": _team,
        "port": _port,
        "agents": _agents,
    }
    for name, part in parts.items():
        try:
            yield from (Check(name, "ok" if fine else "warning", message) for fine, message in part(config))
        except ShuntError as error:
            yield Check(name, "error", str(error))


def _config(config: Config) -> Iterator[tuple[bool, str]]:
    yield True, f"read from {config.config_dir}"
    for key, value in by_dotted_key(config.settings, "router.").items():
        if config.sources[key] != "default":
            yield True, f"{key} = {value} ({config.sources[key]})"


def _pool(config: Config) -> Iterator[tuple[bool, str]]:
    keyring = Keyring(config)
    for pool in config.pools().values():
        yield True, " < ".join(model.name for model in pool.models) + f" ({config.sources['models']})"
        for provider in {model.provider.name: model.provider for model in pool.models}.values():
            if not keyring.can_call(provider, None) and provider.vendor in AGENT_VENDORS:
                yield True, f"{provider.api_key_env_var} is not set, so {provider.name} needs the agent's own login"
    yield from ((False, warning.removeprefix("Warning: ")) for warning in warnings(config))


def _capture(config: Config) -> Iterator[tuple[bool, str]]:
    if shutil.which("git") is None:
        raise ShuntError("git is not on PATH, so Shunt cannot test any work. Install it.")
    ask = consent() if sys.stdout.isatty() else None
    for agent in (None, *config.settings.capture.work_dirs):
        arming = arm(config, agent=agent, launch_dir=Path.cwd(), ask=ask, asks_again=True)
        state = (
            f"will run in {place_words(arming.workspace, arming.layer)}"
            if arming.workspace and arming.armed
            else f"will not run. {arming.summary}"
        )
        yield arming.armed, f"for {agent}: {state}" if agent else state
        yield from ((True, f"command: {command}") for command in arming.commands)


def _sandbox(config: Config) -> Iterator[tuple[bool, str]]:
    workspace = find_workspace(os.path.expanduser(config.settings.capture.work_dir or "."))
    settings = config.for_repository(workspace.root, workspace.common_dir) if workspace else config.settings
    sandbox = settings.capture.sandbox
    protection = protection_for(sandbox)
    if protection.protected:
        yield True, f"{protection.mechanism}. Protected from tests: {'; '.join(protection.protected)}"
    if protection.gaps:
        accepted = protection.is_accepted(config.data_dir)
        outcome = "You have accepted that." if accepted else "No test runs until you accept that at a terminal."
        yield False, f"not protected: {'; '.join(protection.gaps)}. {outcome}"
    if protection.note:
        yield sandbox.enabled, protection.note
    if sandbox.enabled and sandbox.network:
        yield True, "tests may use the network and this machine's services"
    for path in sandbox.writable if sandbox.enabled else ():
        exists = os.path.exists((workspace.root if workspace else Path.cwd()) / os.path.expanduser(path))
        yield exists, f"tests may write to {path}" if exists else f"{path} is listed as writable, but does not exist"


def _ledger(config: Config) -> Iterator[tuple[bool, str]]:
    with Ledger(config.ledger_path) as ledger:
        yield True, f"{config.ledger_path}, {ledger.position():,} events"
        yield from ((False, warning) for warning in loop_health(ledger, config).warnings)


def _team(config: Config) -> Iterator[tuple[bool, str]]:
    if not config.team_url:
        return
    with connect(config.team_url) as team, Ledger(config.ledger_path) as ledger:
        from shunt.reports.team_status import team_status

        found = team_status(ledger, team)
    yield True, f"{found.member}, of {words.count(len(found.members), 'member')}"
    workspace = find_workspace(os.path.expanduser(config.settings.capture.work_dir or "."))
    if workspace:
        name = next((each.name for each in found.shared if each.path == str(workspace.common_dir)), None)
        yield True, f"this repository is shared as {name}" if name else "this repository is not shared"
        problems = team_warnings(config, str(workspace.common_dir))
        yield from ((False, warning.removeprefix("Warning: ")) for warning in problems)


def _port(config: Config) -> Iterator[tuple[bool, str]]:
    try:
        listen(config.host, config.port, config.token).close()
    except ShuntError as error:
        yield False, f"for `shunt start`: {error}"
    else:
        yield True, f"{config.host}:{config.port} is free for `shunt start`"


def _agents(config: Config) -> Iterator[tuple[bool, str]]:
    found = [name for name in AGENTS if shutil.which(name)]
    yield bool(found), f"on PATH: {', '.join(found)}" if found else f"none of {', '.join(AGENTS)} is on PATH"
    for name in found:
        own = AGENTS[name].on_its_cloud(config, ())
        if own is not config:
            pool = own.pool(AGENTS[name].vendor or "")
            names = " < ".join(model.name for model in pool.models)
            yield True, f"{name} is set up for {pool.cheapest.provider.vendor}, and stays there: {names}"
