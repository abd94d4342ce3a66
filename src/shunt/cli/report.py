"""`shunt report`"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

import click

from shunt.cli.output import json_option, print_json, print_lines, print_table
from shunt.config.paths import ledger_path
from shunt.ledger.allocation import is_database
from shunt.ledger.store import Ledger
from shunt.reports.allocation import Report, allocation_report, file_report
from shunt.reports.allocation.report import GroupReport, SubgroupReport
from shunt.reports.allocation.rules import CLASS_WORDS, OBSERVED_DECISIONS, OBSERVED_SESSIONS
from shunt.reports.results import Results
from shunt.reports.words import count, dollars, percent, tally

HEADINGS = ("MODEL", "DIFFICULTY", "DECISIONS", "RATINGS", "WHAT YOU DID", "TEST RESULTS", "MEAN COST")


@click.command()
@click.option(
    "--ledger",
    "source",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read this allocation-feedback.jsonl or Shunt ledger instead of your own.",
)
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="The first day to include.")
@json_option
def command(source: Path | None, since: datetime | None, as_json: bool) -> None:
    """Show whether routes were too strong, too weak or right, by your ratings, your actions and the tests."""
    day = since.date().isoformat() if since else None
    if source and not is_database(source):
        report = file_report(source, day)
    else:
        with Ledger(source or ledger_path(), read_only=source is not None) as ledger:
            report = allocation_report(ledger, day)
    if as_json:
        print_json(report)
        return
    for group in report.groups:
        _print_group(group)
    print_lines(_footer(report, day))


def _print_group(group: GroupReport) -> None:
    print_lines([f"{group.group} (historical)" if group.historical else group.group])
    print_table(HEADINGS, (row for subgroup in group.subgroups for row in _rows(subgroup)))
    print_lines([""])


def _rows(each: SubgroupReport) -> Iterator[tuple[str, ...]]:
    """A subgroup takes as many lines as its longest column."""
    few = "*" if each.conclusion == "insufficient-sample" else ""
    efforts = [f"  {effort}: {counts.decisions:,}" for effort, counts in each.by_effort.items() if effort != "unset"]
    cost = [dollars(each.cost.usd / each.cost.known_decisions if each.cost else None)]
    if each.cost and each.cost.known_decisions < each.decisions:
        cost.append(f"{each.decisions - each.cost.known_decisions:,} unknown")
    if each.cost and each.cost.subscription_usd:
        cost.append("at list price")
    columns = [
        [each.model, *efforts],
        [each.depth],
        [f"{each.decisions:,}{few}", count(each.sessions, "session")],
        _lines(each.feedback) + ([f"({each.conflicts:,} in conflict)"] if each.conflicts else []),
        _lines({CLASS_WORDS[name]: number for name, number in each.implicit.counts.items()}),
        _lines(Results.of(each.results).counts) if each.results else ["unknown"],
        cost,
    ]
    for line in range(max(map(len, columns))):
        yield tuple(column[line] if line < len(column) else "" for column in columns)


def _lines(counts: Mapping[str, int]) -> list[str]:
    return [f"{number:,} {name}" for name, number in counts.items() if number]


def _footer(report: Report, since: str | None) -> Iterator[str]:
    coverage = report.coverage
    if report.groups:
        bound = "" if coverage.binding_rate is None else f" {percent(coverage.binding_rate)} have a recorded reply."
        yield (
            f"{count(coverage.decisions, 'decision')} (one turn on one route): {coverage.rated:,} rated, "
            f"{coverage.exposed:,} with the dashboard's rating buttons seen.{bound}"
        )
    else:
        yield f"No decisions since {since}." if since else "No decisions yet."
    left_out = {
        "where you chose the model": coverage.manual,
        "undated": coverage.undated,
        "unreadable or unknown rows": report.skipped_rows,
        "ratings that match no reply": coverage.unmatched_ratings,
    }
    if any(left_out.values()):
        yield f"Left out: {tally({name: number for name, number in left_out.items() if number})}."
    if any(each.conclusion != "observed" for group in report.groups for each in group.subgroups):
        yield (
            f"* Too few to draw conclusions: that takes {OBSERVED_DECISIONS} decisions in {OBSERVED_SESSIONS} sessions."
        )
    if report.groups or report.skipped_rows:
        yield from ["", *report.caveats]
