"""`shunt verify`: compare the working tree with a revision, test by test."""

import gc
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import click

from shunt.attempts import result_of
from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.load import Config, load_config
from shunt.listing import first_few
from shunt.reports import words
from shunt.verify.arming import named_workspace
from shunt.verify.assessment import Assessment, Demand
from shunt.verify.pruning import prune
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.verifier import Verifier
from shunt.verify.workspace import find_workspace, git_refusal

_EXIT_CODES = {"pass": 0, "fail": 1, "none": 3}
_LISTED_TESTS = 20


@click.command()
@click.option("--work-dir", metavar="PATH", help="The repository, or a folder in it.  [default: here]")
@click.option("--base", default="HEAD", show_default=True, metavar="REV", help="The revision to compare with.")
@click.option(
    "--task", default="", metavar="TEXT", help="The prompt behind the change. Tests that it asks to pass are required."
)
@click.option("--until-green", is_flag=True, help="Require every test to pass.")
@click.option("--all", "run_all", is_flag=True, help="Run a slow suite to its end, even once a break is confirmed.")
@json_option
def command(work_dir: str | None, base: str, task: str, until_green: bool, run_all: bool, as_json: bool) -> None:
    """Check the working tree with the repository's tests. Exits 0 on pass, 1 on fail, 3 on no verdict."""
    gc.freeze()  # What was imported lives to the end, so it need not be searched for garbage.
    config = load_config({"router.capture.work_dir": work_dir})
    logging.basicConfig(level=config.log_level.upper(), format="%(message)s")
    try:
        assessment = _verify(config, base, Demand(until_green, task, thorough=True), run_all)
    except KeyboardInterrupt:
        assessment = Assessment("none", "interrupted", detail="You stopped the test run.")
    if as_json:
        print_json(assessment)
    else:
        print_lines(_lines(assessment))
    sys.exit(_EXIT_CODES[assessment.verdict])


def _verify(config: Config, base: str, demand: Demand, run_all: bool) -> Assessment:
    capture, here = config.settings.capture, Path.cwd()
    layer = f"work_dir ({config.sources['router.capture.work_dir']})"
    workspace = named_workspace(capture.work_dir, layer, here) if capture.work_dir else find_workspace(here)
    if not workspace:
        why = git_refusal(here) or f"{here} is not in a git repository. Pass --work-dir."
        return Assessment("none", "not_armed", detail=why)
    capture = config.for_repository(workspace.root, workspace.common_dir).capture
    if sys.stdin.isatty() and sys.stderr.isatty():
        protection_for(capture.sandbox).is_accepted(config.data_dir, partial(click.confirm, err=True))
    verifier = Verifier(workspace, capture, config.data_dir, config.key_variables())
    prune(config.data_dir, capture, time.time())
    before, after = verifier.snapshots.revision_and_worktree(base)
    return verifier.verify(
        before, after, demand, progress=lambda step: print_lines([step], err=True), hurry=not run_all
    )


def _lines(assessment: Assessment) -> Iterator[str]:
    yield from _section("Broke" if assessment.reason == "broke" else "Required", assessment.broke)
    yield from _section("Fixed", assessment.fixed)
    others = sorted(set(assessment.failing).difference(assessment.broke))
    yield from _section("Also failing" if assessment.broke else "Failing", others)
    yield from _section("Changed, and run by no test", assessment.untested)
    if assessment.excerpt:
        yield from (assessment.excerpt, "")
    took = f" in {assessment.seconds:.1f} s" if assessment.seconds >= 0.1 else ""
    yield f"{words.result(result_of(assessment), assessment.reason)}{took}. {assessment.detail}"


def _section(heading: str, tests: Sequence[str]) -> Iterator[str]:
    if tests:
        yield f"{heading}:"
        yield from (f"  {test}" for test in first_few(tests, _LISTED_TESTS))
        yield ""
