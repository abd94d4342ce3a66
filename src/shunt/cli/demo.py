import sys
import tempfile
from pathlib import Path

import click

from shunt.demo.story import Story
from shunt.server.dashboard import serve_dashboard

INTRODUCTION = """In this demo the agent and its three models are scripted, with made-up prices, results and tokens.
The proxy, the git repository, the test runs and the ledger are real. No key is used, and nothing is kept.
After each edit the model says that all the tests pass. Shunt runs them to check."""


@click.command()
@click.option("--dashboard/--no-dashboard", default=None, help="Open the dashboard at the end, without asking.")
def command(dashboard: bool | None) -> None:
    """See Shunt route, test and rescue on scripted models. It needs no key and keeps nothing."""
    click.echo(INTRODUCTION)
    with tempfile.TemporaryDirectory(prefix="shunt-demo-") as folder:
        config = Story(Path(folder).resolve(), click.echo).play()
        click.echo("\nIn a repository of your own: shunt run claude")
        if dashboard is None and sys.stdin.isatty() and sys.stdout.isatty():
            dashboard = click.confirm("Open the dashboard on these sessions?", default=True)
        elif dashboard is None:
            click.echo("To see these sessions in the dashboard: shunt demo --dashboard")
        if dashboard:
            serve_dashboard(config, True, notice="Demo data: the models are scripted and their prices are made up.")
