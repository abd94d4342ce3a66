"""The geometry of the spend chart, in percent of its box, so that it fits any width."""

from datetime import date, timedelta
from math import floor, log10

from msgspec import Struct

from shunt.ledger.spend import Spend

GRID_LINES = 4


class Slice(Struct):
    model: str
    usd: float
    is_subscription: bool
    top: float
    height: float


class Bar(Struct):
    day: date
    left: float
    width: float
    slices: list[Slice]


class Chart(Struct):
    bars: list[Bar]
    grid: list[tuple[str, float]]
    """Each line's label and its distance from the top."""


def spend_chart(by_day: dict[str, dict[str, Spend]], models: list[str], since: str, days: int) -> Chart:
    """Each day's models are stacked in the given order, from the bottom."""
    highest = max((sum(spend.known_usd for spend in day.values()) for day in by_day.values()), default=0)
    step = _round_up(highest / GRID_LINES) if highest > 0 else 1
    slot = 100 / days
    bars = []
    for number in range(days):
        day = date.fromisoformat(since) + timedelta(number)
        spent = by_day.get(day.isoformat(), {})
        top, slices = 100.0, []
        for model in filter(spent.__contains__, models):
            for usd, is_subscription in ((spent[model].paid_usd, False), (spent[model].subscription_usd, True)):
                if usd:
                    height = 100 * usd / (step * GRID_LINES)
                    top -= height
                    slices.append(Slice(model, usd, is_subscription, top, height))
        bars.append(Bar(day, slot * (number + 0.14), slot * 0.72, slices))
    return Chart(bars, [(_label(step, line), 100 - 100 * line / GRID_LINES) for line in range(GRID_LINES + 1)])


def _label(step: float, line: int) -> str:
    digits = 0 if step % 1 == 0 else max(2, len(f"{step:f}".rstrip("0").partition(".")[2]))
    return f"${step * line:,.{digits}f}"


def _round_up(value: float) -> float:
    unit = 10.0 ** floor(log10(value))
    return next(unit * multiple for multiple in (1, 1.5, 2, 2.5, 3, 4, 5, 8, 10) if unit * multiple >= value)
