"""An outcome matrix: which model solved which task, and what that cost."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from shunt.errors import BadInput, NotFound
from shunt.pool import Model, Pool, Pricing, Provider
from shunt.reports.replay.rows import Row, csv_rows, jsonl_rows

PROVIDER = Provider("matrix", {})


class Task(Struct, frozen=True):
    id: str
    group: str
    text: str


class Result(NamedTuple):
    passed: bool
    cost_usd: float | None


class Matrix(Struct, frozen=True):
    name: str
    tasks: list[Task]
    pool: Pool
    results: dict[tuple[str, str], Result]
    """By task id and model."""

    def of_models(self, names: Sequence[str]) -> "Matrix":
        known = {model.name.casefold(): model.name for model in self.pool.models}
        for name in names:
            if name.casefold() not in known:
                nearest = get_close_matches(name.casefold(), known, n=1)
                hint = f"Did you mean {known[nearest[0]]}?" if nearest else f"It has: {', '.join(known.values())}."
                raise BadInput(f"The matrix has no outcomes for the model {name!r}. {hint}")
        wanted = {name.casefold() for name in names}
        return replace(self, pool=Pool(tuple(model for model in self.pool.models if model.name.casefold() in wanted)))

    def named_as_in(self, pool: Pool) -> "Matrix":
        """Outcomes are learned under a pool's names, and a matrix is likelier to hold the providers' ids."""
        names = {model.name: model.name for model in self.pool.models}
        for name in names:
            if (own := pool.find(name)) and own.name not in names:
                names[name] = own.name
        models = tuple(replace(model, name=names[model.name]) for model in self.pool.models)
        results = {(task, names[model]): result for (task, model), result in self.results.items() if model in names}
        return replace(self, pool=Pool(models), results=results)

    def require_complete(self) -> None:
        """A policy may ask for any cell, and a missing one is neither a failure nor free."""
        for task, model in product(self.tasks, self.pool.models):
            result = self.results.get((task.id, model.name))
            if result is None or result.cost_usd is None:
                raise BadInput(
                    f"outcomes.csv has no {'row' if result is None else 'cost_usd'} for the task {task.id!r} and the "
                    f"model {model.name!r}. Add it, or leave that model out with --models."
                )


def read_matrix(folder: Path) -> Matrix:
    if not folder.is_dir():
        raise NotFound(f"{folder} is not a folder. Name one that holds tasks.jsonl, outcomes.csv and prices.csv.")
    tasks = _read_tasks(folder / "tasks.jsonl")
    models = _read_prices(folder / "prices.csv")
    results = _read_outcomes(folder / "outcomes.csv", tasks, models)
    measured = {model for _, model in results}
    pool = Pool.of(model for model in models.values() if model.name in measured)
    return Matrix(folder.resolve().name, list(tasks.values()), pool, results)


def _read_tasks(path: Path) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    spellings: dict[str, str] = {}
    for row in jsonl_rows(path):
        group = spellings.setdefault(row.text("group").casefold(), row.text("group"))
        task = Task(row.text("id"), group, row.cells.get("text", ""))
        _require_same(row, tasks.setdefault(task.id, task), task, f"the task {task.id!r}")
    return tasks


def _read_prices(path: Path) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for row in csv_rows(path, ("model", "input_per_1m", "output_per_1m")):
        name = row.text("model")
        model = Model(name, PROVIDER, name, Pricing(row.dollars("input_per_1m"), row.dollars("output_per_1m")))
        _require_same(row, models.setdefault(name.casefold(), model).pricing, model.pricing, f"the model {name!r}")
    return models


def _read_outcomes(path: Path, tasks: dict[str, Task], models: dict[str, Model]) -> dict[tuple[str, str], Result]:
    results: dict[tuple[str, str], Result] = {}
    for row in csv_rows(path, ("task_id", "model", "passed", "cost_usd")):
        task_id, name = row.text("task_id"), row.text("model")
        if task_id not in tasks:
            raise row.error(f"the task {task_id!r} is not in tasks.jsonl. Add it there, or remove this row.")
        model = models.get(name.casefold())
        if model is None:
            raise row.error(f"the model {name!r} is not in prices.csv. Add its list prices there.")
        result = Result(row.truth("passed"), None if row.is_blank("cost_usd") else row.dollars("cost_usd"))
        _require_same(row, results.setdefault((task_id, model.name), result), result, f"{task_id!r} with {name!r}")
    return results


def _require_same(row: Row, earlier: object, value: object, what: str) -> None:
    if earlier != value:
        raise row.error(f"{what} appears again with other values. Keep one of the two.")
