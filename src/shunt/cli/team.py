"""`shunt team`. It imports psycopg only in the commands that connect, so that the rest work without it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from shunt.cli.output import json_option, print_json, print_lines, print_table, safe_json
from shunt.cli.person import require_a_person
from shunt.cli.setup import team_warnings
from shunt.config.load import Config, load_config
from shunt.errors import BadInput
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect, local
from shunt.ledger.team.budgets import Period
from shunt.ledger.team.outbox import Source, rows_after
from shunt.reports import team_words, words
from shunt.verify.origin import clone_at
from shunt.verify.workspace import find_workspace, git_refusal

if TYPE_CHECKING:
    from shunt.ledger.team.connection import Connection
    from shunt.ledger.team.sync import Synced
    from shunt.reports.team_status import TeamStatus

_DECIDES = "decides this for a team"


@click.group()
def command() -> None:
    """Share learning, spend and budgets with a team, through the PostgreSQL database in SHUNT_TEAM_URL."""


@command.command()
@click.option("--time-zone", metavar="ZONE", help="Where the team's days begin, such as Europe/Berlin.  [default: UTC]")
@json_option
def init(time_zone: str | None, as_json: bool) -> None:
    """Set up the database, or upgrade it. For its owner."""
    with connect(load_config().team_url) as team:
        from shunt.ledger.team import admin

        applied = admin.init(team, time_zone)
    done = "The team's database is ready." if applied else "The team's database is up to date."
    _say({"migrations_applied": applied}, as_json, f"{done} Add each member with `shunt team add NAME`.")


@command.command()
@click.argument("name")
@click.option("--new-password", is_flag=True, help="Replace the password of a member who has lost it.")
@json_option
def add(name: str, new_password: bool, as_json: bool) -> None:
    """Add a member, and print their URL. For the database's owner."""
    require_a_person(_DECIDES)
    config = load_config()
    with connect(config.team_url) as team:
        from shunt.ledger.team import admin

        password = admin.add_member(team, name, new_password=new_password)
        url = team.url_for(name, password)
    told = (
        f"Added {name}. Give them this line for Shunt's .env file. It holds their password, and is not shown again."
        if password
        else f"{name} is a member. The role was there already, and keeps its password. --new-password replaces it."
    )
    _say({"member": name, "url": url}, as_json, told, f"SHUNT_TEAM_URL={url}")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """End a member's access. What they sent stays. For the database's owner."""
    require_a_person(_DECIDES)
    with connect(load_config().team_url) as team:
        from shunt.ledger.team import admin

        admin.remove_member(team, name)
    print_lines([f"Removed {name}. Their role is left on the server, with no access to the team's tables."])


@command.command()
@click.option("--daily", metavar="USD", help="The limit for a day in dollars, or `none` to remove it.")
@click.option("--monthly", metavar="USD", help="The same, for a calendar month.")
@click.option("--member", metavar="NAME", help="Limit this member, and not the whole team.")
@click.option("--each-member", is_flag=True, help="Limit every member who has no limit of their own.")
@json_option
def budget(daily: str | None, monthly: str | None, member: str | None, each_member: bool, as_json: bool) -> None:
    """Show the budgets, or as the database's owner, set one."""
    given: dict[Period, str | None] = {"daily": daily, "monthly": monthly}
    limits = {period: _dollars(period, text) for period, text in given.items() if text is not None}
    if member is not None and each_member:
        raise click.UsageError("Give --member or --each-member, not both.")
    if (member or each_member) and not limits:
        raise click.UsageError("Say what to set, with --daily or --monthly.")
    if limits:
        require_a_person(_DECIDES)
    with connect(load_config().team_url) as team:
        from shunt.ledger.team import admin, totals

        if limits:
            admin.set_budgets(
                team, "each" if each_member else "team" if member is None else "member", member or "", limits
            )
        found = totals.all_limits(team)
    _say({"budgets": found}, as_json, *(map(team_words.budget, found) if found else ["No budget is set."]))


@command.command()
@click.option("--as", "name", metavar="NAME", help="Its name in the team.  [default: the last part of its remote]")
@json_option
def share(name: str | None, as_json: bool) -> None:
    """Share this repository's outcomes and costs, past and future, and learn from the team's."""
    require_a_person(_DECIDES)
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise BadInput("--as takes up to 100 letters, digits, dots, dashes and underscores.")
    config, path = load_config(), _this_repository()
    clone, remote = clone_at(Path(path))
    if not clone.marks:
        raise BadInput("With no remote and no first commit, this clone cannot be matched to others. Add a remote.")
    with connect(config.team_url) as team, Ledger(config.ledger_path) as ledger:
        from shunt.ledger.team import repositories

        earlier = local.share_at(ledger, path)
        shared = repositories.place(team, path, clone, remote.project if remote else None, name, earlier)
        repositories.register(team, shared)
        if shared != earlier:
            # A running Shunt then finds the router ready, and holds up no request to rebuild it.
            learner = Learner(ledger, config, local.shared_paths(ledger) | {path: shared.repository})
            with ledger.transaction():
                local.add_share(ledger, shared)
                learner.save(ledger)
        synced = _sync(config, ledger, team)
    said = {"repository": shared.name, "sent": synced.sent, "received": synced.received}
    _say(said, as_json, f"This repository is shared as {shared.name}. {_moved(synced)}")


@command.command()
def unshare() -> None:
    """Stop sharing this repository, and stop using the team's results for it. What was sent stays."""
    require_a_person(_DECIDES)
    config, path = load_config(), _this_repository()
    with Ledger(config.ledger_path) as ledger:
        was_shared = local.share_at(ledger, path)
        local.remove_share(ledger, path)
        Learner(ledger, config).save(ledger)
    print_lines(["This repository is no longer shared." if was_shared else "This repository was not shared."])


@command.command()
@click.option("--all", "everything", is_flag=True, help="Include what has already been sent.")
def preview(everything: bool) -> None:
    """Print exactly what would be sent about this repository, as JSON lines. Nothing is sent."""
    path = _this_repository()
    clone, remote = clone_at(Path(path))
    with Ledger(load_config().ledger_path) as ledger:
        shared = local.share_at(ledger, path)
        if everything or not shared:
            name = shared.name if shared else remote and remote.project
            _print_line({"name": name, "clone": shared.clone if shared else clone})
        source = shared.source if shared else Source(path, clone.marks)
        for row in rows_after(ledger, source, shared.sent.number if shared and not everything else 0):
            _print_line(row)
    if not shared:
        print_lines(["None of this is sent until you run `shunt team share` here."], err=True)


@command.command()
@json_option
def sync(as_json: bool) -> None:
    """Send and receive now. A running Shunt does this by itself."""
    config = load_config()
    with connect(config.team_url) as team, Ledger(config.ledger_path) as ledger:
        synced = _sync(config, ledger, team)
        hint = "" if local.shares(ledger) else " No repository is shared: run `shunt team share` in one."
    workspace = find_workspace(Path.cwd())
    for warning in team_warnings(config, str(workspace.common_dir) if workspace else None):
        print_lines([warning], err=True)
    _say(synced, as_json, _moved(synced) + hint)


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show the members, who is behind, and what this machine shares."""
    config = load_config()
    with connect(config.team_url) as team, Ledger(config.ledger_path) as ledger:
        from shunt.reports.team_status import team_status

        found = team_status(ledger, team)
    if as_json:
        print_json(found)
        return
    print_table(("MEMBER", "MACHINE", "SHUNT", "LAST SYNC", "RESULTS BEHIND"), _machine_rows(found))
    print_lines(["", *_status_notes(found)])


def _machine_rows(found: "TeamStatus") -> Iterator[tuple[str, ...]]:
    for member, machines in found.members.items():
        name = member + " (you)" * (member == found.member)
        for each in machines:
            yield name, each.id, each.version, words.ago(0, each.seconds_since_sync), f"{each.lessons_behind:,}"
        if not machines:
            yield name, "-", "-", "never", "-"


def _status_notes(found: "TeamStatus") -> Iterator[str]:
    for each in found.shared:
        sessions, runs = words.count(each.sessions_received, "session"), each.calibration_runs_received
        yield (
            f"{each.path.removesuffix('/.git')} is shared as {each.name}: {words.count(each.unsent, 'event')} to send; "
            f"learning from {sessions} and {words.count(runs, 'calibration run')} of the team's."
        )
    for path in found.shared_elsewhere:
        yield f"{path.removesuffix('/.git')} was shared with another database. To use this one, share it again."
    if not found.shared:
        yield "This machine shares nothing. Run `shunt team share` in a repository."
    yield from (f"Budget. {team_words.budget(limit)}." for limit in found.budgets)


def _sync(config: Config, ledger: Ledger, team: "Connection") -> "Synced":
    from shunt.ledger.team.sync import Sync

    synced = Sync(ledger).run(team)
    local.save_state(ledger, local.LastSync())
    if synced.received:
        Learner(ledger, config).save(ledger)
    return synced


def _moved(synced: "Synced") -> str:
    return f"Sent {words.count(synced.sent, 'event')}, and received {words.count(synced.received, 'result')}."


def _this_repository() -> str:
    workspace = find_workspace(Path.cwd())
    if workspace is None:
        raise BadInput(git_refusal(Path.cwd()) or "This folder is in no git repository. Run this inside one.")
    return str(workspace.common_dir)


def _dollars(period: Period, text: str) -> float | None:
    if text.strip().lower() == "none":
        return None
    if not re.fullmatch(r"\$?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?|\$?\.\d+", text.strip()) or math.isinf(
        usd := float(re.sub("[$,]", "", text))
    ):
        raise BadInput(f"--{period} takes dollars, such as 50 or 12.50, or `none`. It was given {text!r}.")
    return usd


def _say(value: object, as_json: bool, *lines: str) -> None:
    if as_json:
        print_json(value)
    else:
        print_lines(lines)


def _print_line(value: object) -> None:
    click.echo(safe_json(msgspec.json.encode(value)))
