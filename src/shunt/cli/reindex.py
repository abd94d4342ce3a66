"""`shunt reindex`"""

import sys

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.load import load_config
from shunt.ledger import tasks
from shunt.ledger.store import Ledger
from shunt.reports.words import count
from shunt.routing.settings import KnnSettings
from shunt.runtime.neighbours import reindex
from shunt.upstream.embedder import Embedder


@click.command()
@click.option("--clear", is_flag=True, help="Delete every stored task text and embedding instead.")
@json_option
def command(clear: bool, as_json: bool) -> None:
    """Embed the stored tasks with the current kNN model. If interrupted, it resumes next time."""
    config = load_config()
    with Ledger(config.ledger_path) as ledger:
        stored = tasks.count_tasks(ledger)
        if clear:
            report = {"removed": tasks.clear_tasks(ledger)}
            line = f"Deleted the text and embedding of {count(report['removed'], 'task')}. Verdicts and costs stay."
        elif stored:
            report = {"tasks": stored, "embedded": embed_outdated(ledger, config.settings.knn)}
            line = f"Embedded {report['embedded']:,} of {count(stored, 'task')}. The index is up to date."
        else:
            report = {"tasks": 0, "embedded": 0}
            line = "No task is stored. Only the strategy knn_semantic_cascade keeps task text."
    if as_json:
        print_json(report)
    else:
        print_lines([line])


def embed_outdated(ledger: Ledger, settings: KnnSettings) -> int:
    embedder = Embedder(settings)
    outdated = tasks.count_outdated(ledger, embedder.fingerprint)
    with click.progressbar(length=outdated, label="Embedding", show_pos=True, file=sys.stderr) as progress:
        for batch in reindex(ledger, embedder):
            progress.update(batch)
    return progress.pos
