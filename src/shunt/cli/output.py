"""What the commands share in printing."""

from collections.abc import Iterable, Sequence

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def plain(text: str) -> str:
    """Keeps names that came from a repository or the wire from driving the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else "\ufffd" for char in text)


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    click.echo(plain("\n".join(lines)), err=err)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [list(headings), *([plain(cell).replace("\n", " ").replace("\t", " ") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.secho(line.rstrip(), bold=number == 0)
