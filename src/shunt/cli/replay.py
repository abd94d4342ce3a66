"""`shunt replay`"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shunt.attempts import SUITE_RECALL
from shunt.cli.output import json_option, print_json, print_lines, print_table
from shunt.config.load import load_config
from shunt.errors import BadInput
from shunt.reports.replay.compare import STRATEGIES, Comparison, compare
from shunt.reports.replay.matrix import Matrix, read_matrix
from shunt.reports.replay.plot import check_plot, save_plot
from shunt.reports.replay.score import Score
from shunt.reports.words import count, dollars, percent
from shunt.routing.settings import KnnSettings

if TYPE_CHECKING:
    from shunt.reports.replay.similar import SimilarTasks

models_option = click.option("--models", metavar="A,B", help="Use only the results of these models.")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@models_option
@click.option(
    "--reference", metavar="MODEL[:EFFORT]", help="What the agent asks for. By default, the most expensive model."
)
@click.option(
    "--recall",
    type=float,
    default=SUITE_RECALL,
    show_default=True,
    help="The share of failures that tests catch. From 0.9 up, they count as failing tests that the user supplied.",
)
@click.option(
    "--known",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="First give the router the true outcomes of N tasks, which are then not scored.",
)
@click.option(
    "--seeds", type=click.IntRange(1, 1000), default=5, show_default=True, help="How many task orders to try."
)
@click.option("--knn", is_flag=True, help="Add knn_semantic_cascade. It needs the extra `knn` and task text.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Plot to this PNG, SVG or PDF file.")
@json_option
def command(
    folder: Path,
    models: str | None,
    reference: str | None,
    recall: float,
    known: int,
    seeds: int,
    knn: bool,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Compare routing strategies on the recorded results in DIR, with your settings. Your ledger is not changed."""
    if not 0 <= recall <= 1:
        raise BadInput(f"--recall is {recall:g}. Give a share from 0 to 1, such as 0.15.")
    if plot:
        check_plot(plot)
    settings = load_config().settings
    matrix = chosen_matrix(folder, models)
    matrix = (matrix.asking_for(reference) if reference else matrix).knowing(known, seed=0)
    new_index = _embed_tasks(matrix, settings.knn) if knn else None
    with click.progressbar(length=(len(STRATEGIES) + knn) * seeds, label="Replaying", file=sys.stderr) as progress:
        comparison = compare(matrix, settings, recall, range(seeds), new_index, lambda: progress.update(1))
    if as_json:
        print_json(comparison)
    else:
        _print(comparison)
    if plot:
        save_plot(comparison, plot)


def chosen_matrix(folder: Path, models: str | None) -> Matrix:
    matrix = read_matrix(folder)
    if models is None:
        return matrix
    names = [name.strip() for name in models.split(",") if name.strip()]
    if not names:
        raise BadInput("--models names no model. Give names with commas between them, or leave it out.")
    return matrix.of_models(names)


def _embed_tasks(matrix: Matrix, settings: KnnSettings) -> "Callable[[], SimilarTasks]":
    from shunt.reports.replay.similar import SimilarTasks
    from shunt.upstream.embedder import Embedder, task_text

    tasks = [task for task in (*matrix.known, *matrix.tasks) if task.text]
    if not tasks:
        raise BadInput("--knn needs task text, and no task in tasks.jsonl has a `text`. Leave --knn out.")
    embedder = Embedder(settings)
    with click.progressbar(tasks, label="Embedding", file=sys.stderr) as progress:
        vectors = {task.id: embedder.embed(task_text(task.text)) for task in progress}
    return lambda: SimilarTasks(vectors, settings.k)


def _print(found: Comparison) -> None:
    sizes = f"{count(found.tasks, 'task')}, {count(len(found.models), 'route')}, {count(found.seeds, 'task order')}"
    known = f"; {count(found.known, 'other task')} known beforehand" if found.known else ""
    print_lines([f"{found.matrix}: {sizes}; tests catch {percent(found.recall)} of failures{known}", ""])
    rows = {
        f"reference: {found.reference}": found.models[found.reference],
        **found.policies,
        f"{found.best_single_model} alone": found.models[found.best_single_model],
    }
    headings = ("policy", "pass rate (95%)", "cost (95%)", "of reference", "per solved", "attempts a task")
    print_table(headings, [(name, *_cells(score, found)) for name, score in rows.items()])
    print_lines(["", "The oracle knows every outcome, and the last row is the best route in hindsight.", found.caveat])


def _cells(score: Score, found: Comparison) -> tuple[str, ...]:
    reference = found.models[found.reference].cost_usd
    low, high = score.pass_rate_interval
    return (
        f"{score.pass_rate:.1%} ({low:.1%} to {high:.1%})",
        f"{dollars(score.cost_usd)} ({' to '.join(map(dollars, score.cost_usd_interval))})",
        f"{score.cost_usd / reference:.0%}" if reference else "-",
        "-" if score.cost_per_solved_usd is None else dollars(score.cost_per_solved_usd),
        f"{score.attempts / found.tasks:.2f}",
    )
