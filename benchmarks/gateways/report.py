"""Figures and targets, as tables or as JSON."""

from typing import NamedTuple

import click

from shunt.cli.output import print_json, print_table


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
        print_json({**tables, "wrong": wrong})
    else:
        for title, rows in tables.items():
            if rows:
                click.echo(f"\n{title}")
                print_table(list(rows[0]), ([*map(_cell, row.values())] for row in rows))
    if wrong:
        raise click.ClickException("Some replies were wrong:\n" + "\n".join(wrong))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "-" if value is None else str(value)
