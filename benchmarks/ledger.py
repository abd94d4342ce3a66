"""Times Shunt on a ledger of a million scripted calls, beside one that holds a single session.

Run it from the checkout: python -m benchmarks.ledger
"""

import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from itertools import chain, islice
from pathlib import Path
from statistics import median

import click
import psutil

from shunt.config.load import load_config
from shunt.ledger.learned import CHECKPOINT, Learner
from shunt.ledger.spend import day_of
from shunt.ledger.store import Ledger
from shunt.reports.sessions import list_sessions
from tests.support import calibrations, ledgers
from tests.support.dashboards import Site, dashboard

REPEATS = 7
SHUNT = [sys.executable, "-m", "shunt"]
UNCHECKPOINTED_SESSIONS = 150
"""About 2,500 events: a running proxy saves the router's checkpoint every 5,000."""
COMMANDS = [
    "explain {session}",
    "sessions",
    "sessions --day {long_ago}",
    "sessions --result failed",
    "sessions --model absent",
    "health",
    "escalate",
    "models",
    "spend",
    "spend --by route",
    "spend --by repository --all",
]
PATHS = [
    "/",
    "/?days=90",
    "/sessions",
    "/sessions?page=3000",
    "/sessions?agent=codex&model=absent",
    "/sessions?day={long_ago}",
    "/sessions?result=failed",
    "/sessions?verdict=unjudged",
    "/sessions?calibration=true",
    "/sessions/{session}",
    "/sessions/{session}/row",
    "/models",
    "/calibration",
    "/loop",
    "/allocation",
    "/admin/position",
    "/admin/sessions",
    "/admin/sessions?day={long_ago}",
    "/admin/sessions?verdict=fail",
    "/admin/sessions/{session}",
    "/admin/spend",
    "/admin/spend?by=repository&days=365",
    "/admin/models",
    f"/admin/models?repository={ledgers.REPOSITORY}",
    "/admin/calibrations",
    "/admin/loop-health",
    "/metrics",
]


def fill(folder, sessions):
    """Returns the environment that uses the ledger, and what goes in the blanks of COMMANDS and PATHS."""
    places = {"HOME": folder, "SHUNT_CONFIG_DIR": folder / "config", "SHUNT_DATA_DIR": folder}
    environ = {"PATH": os.defpath, **{name: str(place) for name, place in places.items()}}
    ledgers.use_scripted_pool(environ)
    config = load_config(environ=environ)
    recent = min(sessions, UNCHECKPOINTED_SESSIONS)
    shape = {"calls": 9, "repositories": 200}
    with Ledger(config.ledger_path) as ledger:
        is_kept = ledger.position() > 0
        history = ledgers.history(0 if is_kept else sessions - recent, days=365, **shape)
        while batch := list(islice(history, 500)):
            ledger.append(*chain.from_iterable(batch))
        for model in ledgers.PRICES if sessions > 1 and not is_kept else ():
            ledger.append(*calibrations.runs(model, "110" * 10))
        Learner(ledger, config).save(ledger)
        ledger.append(*chain.from_iterable(ledgers.history(recent, days=1, seed=ledger.position() + 1, **shape)))
        latest = list_sessions(ledger, limit=1)[0].session_id
        return environ, {"session": latest, "long_ago": day_of(ledgers.NOW - 360 * 86400)}


def command_seconds(environ, arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*SHUNT, *arguments], env=environ, cwd=environ["HOME"], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start_seconds(environ):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    arguments = [*SHUNT, "start", "--port", str(port)]
    with subprocess.Popen(arguments, env=environ, cwd=environ["HOME"], **quiet) as server:
        try:
            while server.poll() is None:
                try:
                    Site(f"http://127.0.0.1:{port}").json("/health")
                    return sum(psutil.Process(server.pid).cpu_times()[:2])
                except OSError:
                    time.sleep(0.02)
            raise RuntimeError(f"`shunt start` exited before it served: {server.stderr.read().decode()}")
        finally:
            server.terminate()


def compare_commands(small, large):
    def seconds(command, environ, blanks):
        if command == "start":
            return start_seconds(environ)
        return command_seconds(environ, command.format(**blanks).split())

    print(f"\n{'CPU per command':<44}{'one session':>12}{'large':>10}{'ratio':>8}")
    for command in ["start", *COMMANDS]:
        print(_comparison(command, [(seconds(command, *small), seconds(command, *large)) for _ in range(REPEATS)]))


def compare_pages(small, large):
    print(f"\n{'CPU per page, with its client':<44}{'one session':>12}{'large':>10}{'ratio':>8}{'first':>10}")
    with dashboard(small[0]) as few, dashboard(large[0]) as many:
        many.ledger.db.execute("DELETE FROM checkpoints WHERE name != ?", CHECKPOINT)
        for path in PATHS:
            of_few, of_many = path.format(**small[1]), path.format(**large[1])
            first = _cpu_seconds(many.text, of_many)
            while "Counting…" in many.text(of_many):
                time.sleep(1)
            pairs = [(_cpu_seconds(few.text, of_few), _cpu_seconds(many.text, of_many)) for _ in range(3 * REPEATS)]
            print(f"{_comparison(path, pairs)}{first * 1000:>7.0f} ms")


def _comparison(name, pairs):
    few, many = map(median, zip(*pairs, strict=True))
    return f"{name:<44}{few * 1000:>9.1f} ms{many * 1000:>7.1f} ms{many / few:>8.2f}"


def time_appends(environ):
    print("\nCPU per Call appended, each to a turn under way in another session")
    with Ledger(load_config(environ=environ).ledger_path) as ledger:
        sessions = [row.session_id for row in list_sessions(ledger, limit=100)]
        # Most calls belong to a turn under way, and these sessions have closed.
        ledger.append(*map(ledgers.opened, sessions))
        for size in (1, 10, 100):
            batch = [ledgers.call(session, turn=2) for session in sessions[:size]]
            cpu = _cpu_seconds(lambda batch=batch: [ledger.append(*batch) for _ in range(2000 // len(batch))])
            print(f"{f'in batches of {size}':<44}{cpu / 2000 * 1e6:>9.0f} µs")


def time_rebuild(environ):
    with Ledger(load_config(environ=environ).ledger_path) as ledger:
        print(f"\nRebuilding the caches, as after an upgrade: {_cpu_seconds(ledger.rebuild):.0f} s of CPU")


def _cpu_seconds(work, *arguments):
    before = time.process_time()
    work(*arguments)
    return time.process_time() - before


@click.command()
@click.option("--sessions", default=100_000, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the large ledger here, and use it again.")
def main(sessions, keep):
    with tempfile.TemporaryDirectory() as scratch:
        small, large = fill(Path(scratch, "small"), 1), fill(keep or Path(scratch, "large"), sessions)
        with Ledger(load_config(environ=large[0]).ledger_path) as ledger:
            calls = ledger.db.value("SELECT count(*) FROM events WHERE type = 'call'")
            sessions = ledger.db.value("SELECT count(*) FROM sessions")
            megabytes = ledger.path.stat().st_size / 1e6
            print(f"{sessions:,} sessions, {calls:,} calls, {ledger.position():,} events, {megabytes:,.0f} MB")
        compare_commands(small, large)
        compare_pages(small, large)
        time_appends(large[0])
        time_rebuild(large[0])


if __name__ == "__main__":
    main()
