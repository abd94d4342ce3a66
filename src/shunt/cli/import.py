"""`shunt import`"""

import sys
import time
from pathlib import Path

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.cli.replay import chosen_matrix, models_option
from shunt.config.catalog import DEFAULT_POOLS
from shunt.config.load import Config, load_config
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.ledger.tasks import save_task
from shunt.pool import Pool
from shunt.reports.replay.matrix import Matrix
from shunt.reports.replay.recording import session_id_of
from shunt.reports.replay.seeding import import_task
from shunt.reports.words import count, some


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@models_option
@json_option
def command(folder: Path, models: str | None, as_json: bool) -> None:
    """Import the recorded results in DIR for routing to learn from. Those imported before are skipped."""
    config = load_config()
    pool = config.custom_pool or Pool.of(model for vendor in DEFAULT_POOLS for model in config.pool(vendor).models)
    matrix = chosen_matrix(folder, models).named_as_in(pool)
    with Ledger(config.ledger_path) as ledger:
        with click.progressbar(matrix.tasks, label="Importing", file=sys.stderr) as tasks:
            imported = sum(import_task(ledger, matrix, task, time.time()) for task in tasks)
        Learner(ledger, config).save(ledger)
        if config.settings.strategy == "knn_semantic_cascade":
            _index(ledger, matrix, config)
    skipped = len(matrix.results) - imported
    strangers = [model.name for model in matrix.pool.models if not pool.find(model.name)]
    if as_json:
        print_json({"imported": imported, "skipped": skipped, "models_outside_pool": strangers})
        return
    print_lines([f"Imported {count(imported, 'outcome')}; {skipped:,} were in the ledger already."])
    if strangers:
        print_lines(
            [
                "None of your models has these names or ids, so their results do not affect routing: "
                f"{some(strangers, 6)}."
            ]
        )


def _index(ledger: Ledger, matrix: Matrix, config: Config) -> None:
    from shunt.cli.reindex import embed_outdated
    from shunt.upstream.embedder import NoEmbedder, task_text

    texts = {session_id_of(task): task_text(task.text) for task in matrix.tasks if task.text}
    with ledger.transaction():
        for session_id, text in texts.items():
            save_task(ledger, session_id, text)
    try:
        if texts:
            embed_outdated(ledger, config.settings.knn)
    except NoEmbedder as error:
        print_lines([f"The tasks are stored but not embedded. {error} Then run `shunt reindex`."], err=True)
