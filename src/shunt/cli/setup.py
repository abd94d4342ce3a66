"""Tells how Shunt is set up, and asks before it first runs a repository's tests."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shunt.cli.output import plain
from shunt.config.load import Config
from shunt.config.presets import AGENT_VENDORS
from shunt.upstream.credentials import Keyring

if TYPE_CHECKING:
    from shunt.runtime.worktrees import Worktree

work_dir_option = click.option(
    "--work-dir", metavar="PATH", help="The repository to test. By default, the one you are in."
)
strategy_option = click.option(
    "--strategy", help="How to choose routes: session_cascade, price_cascade, knn, always_cheap or always_frontier."
)


def consent() -> Callable[[str], bool] | None:
    at_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    return (lambda question: click.confirm(plain(question), default=True, err=True)) if at_terminal else None


def setup_lines(config: Config, worktrees: dict[str | None, "Worktree"]) -> Iterator[str]:
    for vendor, pool in config.pools().items():
        title = f"Models for {vendor}" if vendor else "Models"
        yield f"{title} ({config.sources['models']}): " + " < ".join(model.name for model in pool.models)
    yield f"Strategy ({config.sources['router.strategy']}): {config.settings.strategy}"
    for agent, worktree in worktrees.items():
        title, arming = f"Tests for {agent}" if agent else "Tests", worktree.arming
        yield f"{title} {arming.summary}" if arming.armed else f"{title} will not run. {arming.summary}"
    yield from warnings(config)
    for repository in {worktree.repository for worktree in worktrees.values()}:
        yield from team_warnings(config, repository)


def team_warnings(config: Config, repository: str | None) -> Iterator[str]:
    """For a clone that its user may well take to be shared."""
    if not (config.team_url and repository):
        return
    from shunt.ledger.store import Ledger
    from shunt.ledger.team import local
    from shunt.verify.origin import project_at

    with Ledger(config.ledger_path) as ledger:
        here, shares = local.share_at(ledger, repository), local.shares(ledger)
    project = project_at(Path(repository))
    if here and project not in here.projects:
        yield (
            f"Warning: this folder was shared as {here.name}, but its remote or history has changed, so its new work "
            "is not sent. Run `shunt team share` or `shunt team unshare` here."
        )
    elif not here and (other := next((each for each in shares if project in each.projects), None)):
        yield f"Warning: this clone of {other.name} is not shared, so no team budget covers it. Run `shunt team share`."


def warnings(config: Config) -> Iterator[str]:
    keyring, budget = Keyring(config), config.settings.budget
    for model in config.custom_pool.models if config.custom_pool else ():
        provider = model.provider
        if not keyring.can_call(provider, None) and provider.vendor not in AGENT_VENDORS:
            yield f"Warning: {model.name} is left out until {provider.api_key_env_var} is set."
        if model.pricing is None:
            uncounted = ", and no budget counts it" if budget.max_daily_usd or budget.max_session_usd else ""
            yield (
                f"Warning: {model.name} has no price, so Shunt treats it as the most expensive{uncounted}. "
                "Add `pricing` in models.yaml."
            )
