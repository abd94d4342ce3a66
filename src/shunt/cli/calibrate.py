"""`shunt calibrate`: measure the routes on this repository's own history."""

import math
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct
from msgspec.structs import replace

from shunt.agents.launch import Agent
from shunt.calibrate import task_list
from shunt.calibrate.agents import HEADLESS
from shunt.calibrate.finder import find_tasks
from shunt.calibrate.repository import Repository
from shunt.calibrate.tasks import Task
from shunt.cli.logs import log_to
from shunt.cli.output import json_option, plain, print_json, print_lines
from shunt.cli.setup import consent, work_dir_option
from shunt.config.load import Config, load_config
from shunt.errors import BadInput
from shunt.pool import Route
from shunt.reports import words
from shunt.verify.arming import arm

if TYPE_CHECKING:
    from shunt.calibrate.calibration import Calibrator
    from shunt.calibrate.schedule import Work

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_INTERRUPTED = 130


class Options(Struct, frozen=True):
    only_list: bool
    agent: str | None
    tasks: int
    routes: Sequence[str]
    max_usd: float | None
    max_minutes: float
    jobs: int
    yes: bool
    out: Path | None
    work_dir: str | None
    as_json: bool


def _names(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    names = [name.strip() for value in values for name in value.split(",")]
    if not all(name and not name.endswith(":") for name in names):
        raise click.BadParameter("Each route is MODEL or MODEL:EFFORT, with commas between them.")
    return names


def _finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a number.")
    return value


@click.command()
@click.option("--list", "only_list", is_flag=True, help="Only find the tasks. That costs nothing.")
@click.option(
    "--agent",
    type=click.Choice(list(HEADLESS)),
    help="The agent to run. By default, the last one used, or the one installed.",
)
@click.option(
    "--tasks", type=click.IntRange(1), default=30, show_default=True, metavar="N", help="How many past commits to use."
)
@click.option(
    "--routes",
    multiple=True,
    callback=_names,
    metavar="R,...",
    help="Each MODEL or MODEL:EFFORT. By default, the agent's own route and a few promising ones.",
)
@click.option(
    "--max-usd", type=click.FloatRange(0), callback=_finite, metavar="X", help="A hard limit on what it spends."
)
@click.option(
    "--max-minutes",
    type=click.FloatRange(0, min_open=True),
    callback=_finite,
    default=30,
    show_default=True,
    metavar="X",
    help="The time limit for one run of the agent.",
)
@click.option(
    "--jobs", type=click.IntRange(1, 32), default=4, show_default=True, metavar="N", help="How many agents run at once."
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask before spending.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Save the results for `shunt replay`.")
@work_dir_option
@json_option
def command(**given: Any) -> None:
    """Run your agent on past commits of this repository, on several routes, and grade it by their tests.

    Routing learns from the results at once. Running it again does only what is new.
    """
    options = Options(**given)
    if options.only_list and options.out:
        raise BadInput("--list runs nothing, so --out would have no results to save. Use only one of them.")
    config = load_config({"router.capture.work_dir": options.work_dir})
    log_to(sys.stderr, "error")
    arming = arm(config, agent=None, launch_dir=Path.cwd(), ask=consent())
    if not (arming.armed and arming.workspace):
        raise BadInput(f"Cannot calibrate: {arming.summary}")
    agent = None
    if not options.only_list:
        from shunt.calibrate.calibration import agent_for

        agent = agent_for(config, str(arming.workspace.common_dir), options.agent)
        config = agent.on_its_cloud(config, ())
    repository = Repository(arming.workspace, arming.capture, config.data_dir, config.key_variables())
    try:
        with _handling(lambda number, frame: repository.stop.set()):
            if agent is None:
                _list(repository, options)
            else:
                sys.exit(_calibrate(repository, config, agent, options))
    except (KeyboardInterrupt, click.Abort):
        _tell("Stopped. Run it again to continue.")
        sys.exit(_INTERRUPTED)


def _list(repository: Repository, options: Options) -> None:
    found = find_tasks(repository, options.tasks, _show)
    _show("")
    if options.as_json:
        print_json(found)
    else:
        print_lines(task_list.lines(found))


def _calibrate(repository: Repository, config: Config, agent: Agent, options: Options) -> int:
    from shunt.calibrate.calibration import calibrating
    from shunt.reports.calibration import check_matrix_folder
    from shunt.server.launcher import Launcher
    from shunt.upstream.local_windows import with_local_windows

    config = with_local_windows(config)
    launcher = Launcher(config, agent, ())
    if options.out:
        check_matrix_folder(options.out)
    with calibrating(repository, config, launcher, options.max_usd, 60 * options.max_minutes, _tell) as calibrator:
        chosen = calibrator.choose(options.routes)
        found = find_tasks(repository, options.tasks, _show)
        if not found.tasks:
            _show("")
            raise BadInput(f"{found.note} `shunt calibrate --list` says why each commit was skipped.")
        _tell(found.note or "", f"The tasks are in {found.folder}")
        if not (work := _agreed(calibrator, repository, found.tasks, list(chosen), options)):
            return 1
        finish = threading.Event()
        if work.runs_due:
            repository.raise_if_stopped()
            with _handling(partial(_interrupt, finish, repository.stop)):
                calibrator.run(work, options.jobs, finish, _show if sys.stderr.isatty() else lambda _: None)
            _show("")
        _report(config, calibrator, work, chosen, options)
        if repository.stop.is_set() or (finish.is_set() and work.runs_due):
            raise KeyboardInterrupt
        to_do = f"the {words.count(work.runs_due, 'run')} still to do"
        if work.runs_due and not calibrator.spending.is_at_limit:
            _tell(f"Run this again for {to_do}.")
            return 1
        if work.runs_due:
            _tell(f"--max-usd leaves too little for another call. To spend more on {to_do}, run this with a new limit.")
        calibrator.spending.close()
        return 0


def _agreed(
    calibrator: "Calibrator", repository: Repository, tasks: list[Task], routes: Sequence[Route], options: Options
) -> "Work | None":
    """The question is the user's chance to read the tasks, so they are read again after it."""
    while (work := calibrator.plan(tasks, routes)).runs_due:
        _tell(*calibrator.estimate(work))
        if options.yes:
            return work
        if not _agrees():
            return None
        shown, tasks = tasks, find_tasks(repository, options.tasks, _show).tasks
        if tasks == shown:
            return work
        _tell("The tasks have changed.")
    _tell("There is nothing new to run.")
    return work


def _interrupt(finish: threading.Event, stop: threading.Event, number: int, frame: FrameType | None) -> None:
    """The runs under way are partly paid for, so a person's first Ctrl-C lets them finish."""
    if finish.is_set() or number != signal.SIGINT or not _is_at_a_terminal():
        stop.set()
    finish.set()


def _is_at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _agrees() -> bool:
    if not _is_at_a_terminal():
        raise BadInput("This spends money, and there is no terminal to ask at. Pass --yes, and --max-usd for a limit.")
    with _handling(signal.default_int_handler):
        return click.confirm("Go on?", err=True)


def _report(
    config: Config, calibrator: "Calibrator", work: "Work", names: Mapping[Route, str], options: Options
) -> None:
    from shunt.ledger.store import Ledger
    from shunt.reports.calibration import calibration_lines, calibration_report, write_matrix

    routes = calibrator.routes
    with Ledger(config.ledger_path) as ledger:
        report = calibration_report(ledger, config, calibrator.repository, calibrator.agent, routes.reference)
    if options.as_json:
        as_given = {names.get(each.route, name): each for name, each in report.routes.items()}
        print_json(replace(report, routes=as_given, reference=names.get(routes.reference, report.reference)))
    else:
        print_lines(calibration_lines(report))
    if options.out:
        texts = {task.commit: task.statement or "" for task in work.tasks}
        stated = {(task.commit, task.digest) for task in work.tasks}
        current = replace(report, tries=[each for each in report.tries if (each.task, each.statement) in stated])
        print_lines(write_matrix(options.out, current, routes.pool, texts), err=options.as_json)


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so."""
    heeded = [n for n in _STOP_SIGNALS if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def _show(step: str) -> None:
    """At a terminal, each step replaces the last."""
    with suppress(OSError):  # A closed terminal or pipe must not cost the runs under way.
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{plain(step)[: shutil.get_terminal_size().columns - 1]}", nl=False, err=True)
        elif step:
            print_lines([step], err=True)


def _tell(*lines: str) -> None:
    _show("")
    with suppress(OSError):
        print_lines(filter(None, lines), err=True)
