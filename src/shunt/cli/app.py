"""The table of commands. A command's module is imported only when it runs, so that start-up stays quick."""

import errno
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

import click

from shunt import __version__
from shunt.errors import ShuntError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMMANDS = {
    "run": "Start a coding agent through Shunt.",
    "start": "Run Shunt as a server for any agent or SDK.",
    "demo": "See Shunt at work on scripted models, with no key.",
    "calibrate": "Measure the routes on this repository's own history.",
    "verify": "Check the working tree with the repository's tests.",
    "sessions": "List recent sessions.",
    "explain": "Show a session's route, why it was chosen, and the result.",
    "diff": "Print what a session changed, as a patch.",
    "undo": "Revert the file changes that a session made.",
    "close": "Close a session now and wait for its verdict.",
    "status": "Print the latest session's route, cost and verdict.",
    "flag": "Give your own verdict on a session.",
    "rate": "Say whether a route was too strong, too weak or right.",
    "review": "Flag and rate recent sessions, one key each.",
    "escalate": "Show recent failures and the next session's route.",
    "health": "Show whether Shunt gets enough results to learn from.",
    "spend": "Show where the money went.",
    "team": "Share learning, spend and budgets with a team.",
    "report": "Show whether routes were too strong, too weak or right.",
    "dashboard": "Open the dashboard.",
    "export": "Write Shunt's records as JSON lines.",
    "replay": "Compare routing strategies on recorded results.",
    "import": "Import recorded results for routing to learn from.",
    "reindex": "Embed the stored tasks again, for kNN.",
    "init": "Write starter config files for the API keys you have.",
    "models": "List the models that Shunt can choose from.",
    "doctor": "Check the set-up.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"shunt.cli.{cmd_name}").command
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=job) for name, job in COMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *args: Any, **options: Any) -> Any:
        try:
            try:
                return super().main(*args, **options)
            finally:
                sys.stdout.flush()
        except ShuntError as error:
            _refuse(str(error))
        except OSError as error:
            _refuse(_explain(error))


def _explain(error: OSError) -> str:
    what = f"Cannot use {error.filename}" if error.filename else "Cannot go on"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{what}: the disk is full. Free some space, and run this again."
    return f"{what}: {error.strerror or error}." + (" Check it and its permissions." if error.filename else "")


def _refuse(message: str) -> NoReturn:
    from shunt.cli.output import print_lines

    with suppress(OSError):
        print_lines([f"Error: {message}"], err=True)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and then change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(2)  # 1 is `shunt verify`'s fail.


# The empty commands give click the names to suggest for a misspelt one.
@click.group(
    cls=Commands,
    commands=[click.Command(name) for name in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="shunt %(version)s")
def app() -> None:
    """Route coding agents to cheaper models, and check their work with your tests."""
