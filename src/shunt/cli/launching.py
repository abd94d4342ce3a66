"""A session under `shunt run`: what is said before it and after it."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from shunt.agents.hooks import BYPASSED
from shunt.agents.launch import Agent
from shunt.cli.logs import log_to
from shunt.cli.output import plain, print_lines
from shunt.cli.setup import consent, team_warnings, warnings
from shunt.config.load import Config
from shunt.errors import LedgerUnavailable
from shunt.ledger import queries
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.ledger.summary import Summary
from shunt.ledger.team import local
from shunt.reports import words
from shunt.reports.accounts import accounts, unavailable_notes
from shunt.reports.sessions import short_id
from shunt.reports.status import verdict_words
from shunt.runtime.worktrees import Worktree
from shunt.server.launcher import Ending, Launcher
from shunt.upstream.credentials import Keyring
from shunt.upstream.local_windows import with_local_windows
from shunt.verify.arming import arm

LOG_BYTES = 5_000_000


def launch(config: Config, agent: Agent, program: str, args: Sequence[str], *, check: bool, until_green: bool) -> int:
    """The exit status."""
    usual = with_local_windows(config)
    config = agent.on_its_cloud(usual, args)
    launcher = Launcher(config, agent, args, program)
    _log_to_file(config)
    if config is not usual:
        Keyring(config).sign_in(config.pool(agent.vendor or "").cheapest.provider)
    ask = None if launcher.in_editor else consent()
    worktree = Worktree(
        arm(config, agent=agent.name, launch_dir=Path.cwd(), ask=ask, needs_a_yes=launcher.in_editor), config
    )
    if not (worktree.arming.armed or launcher.follows_editor):
        _warn([f"Shunt cannot verify or rescue here: {worktree.arming.summary}"])
    _warn([*warnings(config), *team_warnings(config, worktree.repository)])
    at_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    ending = launcher.run(
        worktree, at_terminal=at_terminal, until_green=until_green, warn=_warn, progress=_show_progress
    )
    _show_progress("")
    _warn([BYPASSED] if ending.was_bypassed else [])
    try:
        with Ledger(config.ledger_path) as ledger:
            sessions = _sessions(ledger, ending)
            if routed := [summary for summary in sessions if summary.routes]:
                print_lines(_summary(ledger, agent, ending, sessions), err=True)
                if at_terminal and agent.resume_argument and not agent.is_headless(args):
                    again = shlex.join(["shunt", "run", agent.name, agent.resume_argument, routed[-1].session_id])
                    _warn([f"To resume through Shunt: {again}"])
            if config.team_url and (trouble := local.load_state(ledger, local.LastSync).trouble):
                _warn([f"Shunt will send this run to the team later. {trouble}"])
    except LedgerUnavailable as error:
        print_lines([f"Shunt has no record of this run. {error}"], err=True)
        return ending.exit_status or (2 if check else 0)
    latest = routed[-1].attempts.latest if routed else None
    return ending.exit_status or int(check and latest is not None and latest.verdict == "fail")


def _warn(lines: Sequence[str]) -> None:
    if lines:
        print_lines(lines, err=True)


def _log_to_file(config: Config) -> None:
    """The screen is the agent's."""
    Ledger(config.ledger_path).close()
    path = config.data_dir / "run.log"
    mode = "w" if path.exists() and path.stat().st_size > LOG_BYTES else "a"
    log_to(open(path, mode, encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)), config.log_level)  # noqa: SIM115


def _show_progress(step: str) -> None:
    if sys.stderr.isatty():
        line = plain(step and f"Shunt (Ctrl-C skips): {step}")[: shutil.get_terminal_size().columns - 1]
        click.echo(f"\r\x1b[K{line}", nl=False, err=True)


def _sessions(ledger: Ledger, ending: Ending) -> list[Summary]:
    """The most recently active last."""
    summaries = (queries.summary(ledger, name) for name in ending.sessions)
    return sorted(filter(None, summaries), key=lambda summary: summary.active_position)


def _summary(ledger: Ledger, agent: Agent, ending: Ending, summaries: list[Summary]) -> Iterator[str]:
    routed = [summary for summary in summaries if summary.routes]
    last = routed[-1]
    verdict, name = verdict_words(ledger, last), short_id(ledger, last.session_id)
    if stopped_because := ending.sessions[last.session_id]:
        verdict += f"; stopped because {stopped_because}"
    if agent.silent_hook_advice and ending.hooks_were_missed:
        verdict += f"; Shunt's hook did not fire, so nothing could be rescued: {agent.silent_hook_advice}"
    spend = sum((summary.spend for summary in summaries), Spend())
    others = f", with {words.count(len(routed) - 1, 'earlier session')}" if len(routed) > 1 else ""
    yield f"Shunt route:   {words.routes(last.routes)} (shunt explain {name})"
    yield f"Shunt verdict: {verdict}"
    yield f"Shunt cost:    {words.cost(spend.known_usd, spend.unknown_calls, spend.subscription_usd)}{others}"
    # A headless agent shows no hook's notice, and some agents have no hooks.
    yield from unavailable_notes(accounts(ledger, time.time()))
