"""`shunt escalate`"""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import click
from msgspec import Struct

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.load import Config, load_config
from shunt.config.settings import by_dotted_key
from shunt.errors import BadInput
from shunt.events import Context
from shunt.ledger.store import Ledger
from shunt.pool import Route
from shunt.reports.outlook import Outlook, outlook, source_words
from shunt.reports.words import count, dollars, percent, route, some
from shunt.routing.beliefs import Estimate
from shunt.routing.collapse import Collapse
from shunt.routing.ladder import FailureView
from shunt.routing.router import Choice
from shunt.verify.arming import arm
from shunt.verify.workspace import Workspace, find_workspace

_SHOWN = (
    "router.strategy",
    "router.tolerance",
    "router.worth",
    "router.escalation.",
    "router.rescue.",
    "router.exploration.",
)


class Setting(Struct):
    value: object
    source: str


class State(Struct):
    repository: str | None
    armed: bool
    config: dict[str, Setting]
    pools: list[Outlook]


@click.command()
@click.option(
    "--work-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The repository. By default, the one you are in.",
)
@json_option
def command(work_dir: Path | None, as_json: bool) -> None:
    """Show a repository's recent failures, and the route that its next session would start on. Changes nothing."""
    state = _state(load_config(), work_dir)
    if as_json:
        print_json(state)
    else:
        print_lines(_lines(state))


def _state(config: Config, work_dir: Path | None) -> State:
    workspace, armed = _site(config, work_dir)
    repository = str(workspace.common_dir) if workspace else None
    own = config.for_repository(workspace.root, workspace.common_dir) if workspace else config.settings
    general = by_dotted_key(config.settings, "router.")
    settings = {
        key: Setting(value, config.sources[key] if value == general[key] else "router.repositories")
        for key, value in by_dotted_key(own, "router.").items()
        if key.startswith(_SHOWN)
    }
    context = Context("unknown", repository, armed=armed)
    with Ledger(config.ledger_path) if config.ledger_path.exists() else nullcontext() as ledger:
        pools = outlook(ledger, config, context, own)
    return State(repository, armed, settings, pools)


def _site(config: Config, work_dir: Path | None) -> tuple[Workspace | None, bool]:
    """A repository that cannot be verified still has a ladder, which flags can move."""
    try:
        arming = arm(config, agent=None, launch_dir=Path.cwd(), ask=None, work_dir=work_dir)
    except BadInput:
        if work_dir is None:
            raise
        return find_workspace(work_dir), False
    return arming.workspace, arming.armed


def _lines(state: State) -> Iterator[str]:
    yield f"Repository: {state.repository or 'none; this covers all sessions outside a repository'}"
    if not state.armed:
        yield "No tests run here, so Shunt learns of failures only from `shunt flag`."
    yield from ["", "Settings"]
    yield from (f"  {key}: {str(each.value).lower()} ({each.source})" for key, each in state.config.items())
    yield from ["", "Recent failures"]
    ladder = state.pools[0].ladder
    yield from [f"  {_failure(each)}" for each in ladder.window] or ["  None"]
    if ladder.recurring:
        yield f"  Keeps failing: {some(ladder.recurring, 3)}"
    for pool in state.pools:
        yield from ["", f"Models: {pool.name}", *(f"  {line}" for line in _pool_lines(pool))]


def _failure(failure: FailureView) -> str:
    standing = "counts toward escalation" if failure.counts else f"does not count: {failure.why_not}"
    when = f"{count(failure.decisions_ago, 'session')} ago"
    return f"{failure.session_id}, turn {failure.turn}, {when}: {some(failure.failures, 3)} ({standing})"


def _pool_lines(pool: Outlook) -> Iterator[str]:
    ladder = pool.ladder
    yield f"Reference (what the agent is assumed to ask for): {route(pool.reference)}"
    yield f"Routes, weakest first: {' → '.join(map(route, ladder.rungs))}"
    if ladder.resets_in is None:
        yield "Escalation (starting on a stronger route after repeated failures): not active"
    else:
        yield f"Escalation: sessions start on {route(ladder.rungs[ladder.rung])} or stronger"
        yield f"That ends when the tests pass, or after {count(ladder.resets_in, 'more session')} without the failure"
    if ladder.held_back:
        yield f"A failure keeps coming back, but {ladder.held_back}"
    yield f"Guard against overusing the most expensive model: {_guard(pool.collapse)}"
    yield from (_estimate(each) for each in pool.estimates if each.verdicts)
    for when, choice in pool.next.items():
        yield f"Next session{when}: {_choice(choice)}"
        if choice.note:
            yield f"  {choice.note}"


def _guard(collapse: Collapse) -> str:
    if collapse.sessions < collapse.needed:
        return f"off; it needs {collapse.needed} sessions and has {collapse.sessions}"
    share = f"{collapse.top_model} got {percent(collapse.top_share)} of the last {collapse.sessions} sessions"
    return f"{'on, so no new escalation happens' if collapse.guard else 'off'}; {share}"


def _estimate(each: Estimate) -> str:
    chance = (
        f"{percent(each.chance)} chance to solve a task ({percent(each.chance_low)} to {percent(each.chance_high)})"
    )
    evidence = f"{count(each.verdicts, 'verdict')}, {each.repository_verdicts:,} here"
    evidence += f" ({'; '.join(source_words(each.sources))})"
    return f"{route(Route(each.model, each.effort))}: {chance}, cost {dollars(each.cost_usd)}, from {evidence}"


def _choice(choice: Choice) -> str:
    odds = f", {percent(choice.propensity)} likely" if choice.propensity not in (None, 1) else ""
    return f"{route(choice.route)}{odds} ({choice.reason})"
