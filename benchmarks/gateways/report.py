"""Figures and targets, as tables or as JSON."""

from typing import NamedTuple

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table


class Target(NamedTuple):
    name: str
    measured: float
    limit: float

    def row(self) -> dict:
        return {
            "target": self.name,
            "measured": self.measured,
            "at most": self.limit,
            "met": self.measured <= self.limit,
        }


def show(tables: dict[str, list[dict]], wrong: list[str], as_json: bool) -> None:
    """A missed target is a figure like any other, but a wrong reply fails the run."""
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode({**tables, "wrong": wrong})))
    else:
        console = Console(width=140, markup=False)
        for title, rows in tables.items():
            if rows:
                console.print(_table(title, rows))
    if wrong:
        raise click.ClickException("Some replies were wrong:\n" + "\n".join(wrong))


def _table(title: str, rows: list[dict]) -> Table:
    table = Table(*rows[0], title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(_cell, row.values()))
    return table


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "-" if value is None else str(value)
