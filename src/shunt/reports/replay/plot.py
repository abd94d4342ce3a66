"""Pass rate against cost."""

from importlib.util import find_spec
from pathlib import Path

from shunt.errors import BadInput
from shunt.reports.replay.compare import Comparison
from shunt.reports.replay.score import Score

FORMATS = (".png", ".svg", ".pdf")
MAX_NAMED = 10


def check_plot(path: Path) -> None:
    """Refuses before the replay, rather than after it."""
    if path.suffix.lower() not in FORMATS:
        raise BadInput(f"Cannot plot to {path}. End its name in one of {', '.join(FORMATS)}.")
    if not path.parent.is_dir():
        raise BadInput(f"Cannot plot to {path}: there is no folder {path.parent}. Create it first.")
    if not find_spec("matplotlib"):
        raise BadInput("--plot needs the extra `plot`. In Shunt's checkout, run: pip install '.[plot]'")


def save_plot(comparison: Comparison, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name, each in comparison.models.items():
        point = (each.cost_usd, 100 * each.pass_rate)
        axes.plot(*point, ".", color="0.55")
        if len(comparison.models) <= MAX_NAMED or not _is_beaten(each, comparison):
            axes.annotate(name, point, (4, -10), textcoords="offset points", color="0.4", size=7, parse_math=False)
    for (name, each), marker in zip(comparison.policies.items(), "v^sDoP", strict=False):
        costs = [[abs(bound - each.cost_usd)] for bound in each.cost_usd_interval]
        rates = [[100 * abs(bound - each.pass_rate)] for bound in each.pass_rate_interval]
        axes.errorbar(each.cost_usd, 100 * each.pass_rate, rates, costs, marker, elinewidth=0.8, label=name)
    title = f"{comparison.matrix}: {comparison.tasks:,} replayed tasks at {comparison.recall:.0%} recall"
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="Cost of all tasks, USD (bars: 95% intervals; grey: single models)", ylabel="Pass rate, %")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    try:
        figure.savefig(path)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Choose another file.") from error


def _is_beaten(model: Score, comparison: Comparison) -> bool:
    """In a crowd, such a model goes unnamed so that the other names can be read."""
    return any(
        each.pass_rate > model.pass_rate and each.cost_usd < model.cost_usd for each in comparison.models.values()
    )
