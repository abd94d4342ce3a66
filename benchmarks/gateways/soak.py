"""Memory over a long run of short turns, with a new session every ten requests."""

from itertools import chain, islice

import click

from benchmarks.gateways.report import Target
from benchmarks.gateways.running import Running
from benchmarks.gateways.turns import MAX_RSS_MEGABYTES
from benchmarks.gateways.workloads import Workload

SAMPLES = 5
EVENTS = 10


def measure(gateway: Running, dialect: str, total: int) -> list[dict]:
    requests = chain.from_iterable(iter(Workload(dialect, 20, EVENTS).session, None))
    sent, rows = 0, []
    with gateway.client() as client:
        for sample in range(1, SAMPLES + 1):
            for request in islice(requests, total * sample // SAMPLES - sent):
                client.send(request).checked()
                sent += 1
            rows.append({"replies checked": sent, "RSS MB": gateway.rss_megabytes()})
            click.echo(f"{sent:,} replies checked", err=True)
    return rows


def targets(label: str, rows: list[dict]) -> list[Target]:
    samples = [row["RSS MB"] for row in rows]
    return [
        Target(f"{label}: highest RSS, MB", max(samples), MAX_RSS_MEGABYTES),
        Target(f"{label}: last RSS / first", samples[-1] / samples[0], 1.05),
    ]
