"""Times the allocation report over a made-up feedback file and a made-up ledger.

    python -m benchmarks.allocation [--rows N] [--sessions N]

Each time is also given as a ratio to a floor measured in the same run: decoding the same records and nothing else.
"""

import argparse
import random
import tempfile
import time
from collections import deque
from pathlib import Path

import msgspec

from shunt.ledger.store import Ledger
from shunt.reports.allocation import allocation_report, file_report
from shunt.reports.allocation.rules import RATINGS
from tests.support import allocation, ledgers


def measure(name, work, floor=None):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    ratio = f"{cpu / floor:8.3f} x the floor" if floor else ""
    print(f"  {name:<44}{cpu:7.3f} s CPU {wall:7.3f} s wall{ratio}", flush=True)
    return cpu


def file_rows(messages_each):
    """Endless decisions, five to a session. A third are exposed and a fifth are rated."""
    rng = random.Random(0)
    while True:
        session = f"{rng.getrandbits(128):032x}"
        for decision in range(1, 6):
            route = {"model": rng.choice(["small", "middle", "large"]), "depth": rng.choice(["lower", "higher"])}
            for _ in range(messages_each):
                message = f"msg_{rng.getrandbits(96):024x}"
                yield allocation.binding(message, decision, session, **route)
            if rng.random() < 1 / 3:
                yield allocation.fact_row("exposed", decision, session)
            if rng.random() < 1 / 5:
                yield allocation.feedback(rng.choice(RATINGS), message, decision, session)


def over_a_file(path, rows, messages_each):
    with path.open("wb") as file:
        for _, row in zip(range(rows), file_rows(messages_each), strict=False):
            file.write(msgspec.json.encode(row) + b"\n")
    print(f"A file of {rows:,} rows ({path.stat().st_size / 1e6:.0f} MB), replies in each decision: {messages_each}")
    with path.open("rb") as lines:
        floor = measure("floor: decode each line", lambda: deque(map(msgspec.json.decode, lines), 0))
    measure("report", lambda: file_report(path), floor)


def over_a_ledger(path, sessions):
    with Ledger(path) as ledger:
        with ledger.transaction():
            for events in ledgers.history(sessions, days=365, calls=4):
                ledger.append(*events)
        print(f"A ledger of {sessions:,} sessions over a year ({ledger.position():,} events)")
        floor = measure("floor: read each event", lambda: deque(ledger.read(), 0))
        measure("first report", lambda: allocation_report(ledger), floor)
        measure("report with nothing new", lambda: allocation_report(ledger), floor)
        for events in ledgers.history(100, days=1, calls=4, seed=1):
            ledger.append(*events)
        measure("report after 100 more sessions", lambda: allocation_report(ledger), floor)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--sessions", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for messages_each in (4, 1):
            over_a_file(Path(folder, "allocation-feedback.jsonl"), options.rows, messages_each)
        over_a_ledger(Path(folder, "ledger.db"), options.sessions)


if __name__ == "__main__":
    main()
