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
from shunt.ledger.store import Ledger
from shunt.reports.sessions import list_sessions
from tests.support import calibrations, ledgers
from tests.support.dashboards import Site, dashboard

REPEATS = 7
SHUNT = [sys.executable, "-m", "shunt"]
UNCHECKPOINTED_SESSIONS = 150
"""About 2,500 events: a running proxy saves the router's checkpoint every 5,000."""


def fill(folder, sessions):
    environ = {"PATH": os.defpath, "SHUNT_CONFIG_DIR": str(folder / "config"), "SHUNT_DATA_DIR": str(folder)}
    ledgers.use_scripted_pool(environ)
    config = load_config(environ=environ)
    recent = min(sessions, UNCHECKPOINTED_SESSIONS)
    shape = {"calls": 9, "repositories": 200}
    with Ledger(config.ledger_path) as ledger:
        history = ledgers.history(0 if ledger.position() else sessions - recent, days=365, **shape)
        while batch := list(islice(history, 500)):
            ledger.append(*chain.from_iterable(batch))
        for model in ledgers.PRICES if sessions > 1 else ():
            ledger.append(*calibrations.runs(model, "110" * 10))
        Learner(ledger, config).save(ledger)
        ledger.append(*chain.from_iterable(ledgers.history(recent, days=1, seed=ledger.position() + 1, **shape)))
        return environ, list_sessions(ledger, limit=1)[0].session_id


def command_seconds(environ, arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*SHUNT, *arguments], env=environ, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start_seconds(environ):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    arguments = [*SHUNT, "start", "--port", str(port)]
    with subprocess.Popen(arguments, env=environ, cwd=environ["SHUNT_DATA_DIR"], **quiet) as server:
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
    print(f"\n{'CPU per command':<44}{'one session':>12}{'large':>10}{'ratio':>8}")
    measures = {
        "start": lambda environ, _: start_seconds(environ),
        "explain": lambda environ, session: command_seconds(environ, ["explain", session]),
        **{
            name: lambda environ, _, name=name: command_seconds(environ, [name])
            for name in ("sessions", "health", "spend")
        },
    }
    for name, measure in measures.items():
        pairs = [(measure(*small), measure(*large)) for _ in range(REPEATS)]
        _print_comparison(name, *map(median, zip(*pairs, strict=True)))


def time_pages(environ, session):
    paths = ["/", "/?days=90", "/sessions", "/sessions?page=3000", "/sessions?agent=codex&model=absent"]
    paths += [f"/sessions/{session}", "/models", "/calibration", "/loop", "/allocation"]
    paths += ["/admin/loop-health", "/metrics"]
    print(f"\n{'Per page, with its client':<44}{'first':>12}{'CPU':>10}{'wall':>10}")
    with dashboard(environ) as site:
        site.ledger.db.execute("DELETE FROM checkpoints WHERE name != ?", CHECKPOINT)
        for path in paths:
            first, _ = _timed(site.text, path)
            while "Counting…" in site.text(path):
                time.sleep(1)
            cpu, wall = map(median, zip(*(_timed(site.text, path) for _ in range(REPEATS)), strict=True))
            print(f"{path[:42]:<44}" + "".join(f"{1000 * each:>7.0f} ms" for each in (first, cpu, wall)))


def compare_loop_health(small, large):
    def seconds(site):
        return median(_timed(site.text, "/admin/loop-health")[0] for _ in range(3 * REPEATS))

    with dashboard(small[0]) as few, dashboard(large[0]) as many:
        pairs = [(seconds(few), seconds(many)) for _ in range(REPEATS)]
    _print_comparison("GET /admin/loop-health", *map(median, zip(*pairs, strict=True)))


def _print_comparison(name, few, many):
    print(f"{name:<44}{few * 1000:>9.1f} ms{many * 1000:>7.1f} ms{many / few:>8.2f}")


def time_appends(environ):
    print("\nCPU per Call appended, each to a turn under way in another session")
    with Ledger(load_config(environ=environ).ledger_path) as ledger:
        sessions = [row.session_id for row in list_sessions(ledger, limit=100)]
        # Most calls belong to a turn under way, and these sessions have closed.
        ledger.append(*map(ledgers.opened, sessions))
        for size in (1, 10, 100):
            batch = [ledgers.call(session, turn=2) for session in sessions[:size]]
            cpu, _ = _timed(lambda batch=batch: [ledger.append(*batch) for _ in range(2000 // len(batch))])
            print(f"{f'in batches of {size}':<44}{cpu / 2000 * 1e6:>9.0f} µs")


def time_rebuild(environ):
    with Ledger(load_config(environ=environ).ledger_path) as ledger:
        print(f"\nRebuilding the caches, as after an upgrade: {_timed(ledger.rebuild)[0]:.0f} s of CPU")


def _timed(work, *arguments):
    cpu, wall = time.process_time(), time.perf_counter()
    work(*arguments)
    return time.process_time() - cpu, time.perf_counter() - wall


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
        compare_loop_health(small, large)
        time_pages(*large)
        time_appends(large[0])
        time_rebuild(large[0])


if __name__ == "__main__":
    main()
