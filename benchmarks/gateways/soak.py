"""Memory over a long run of short turns, with a new session every ten requests."""

from itertools import chain, islice

import click

from benchmarks.gateways.report import Target
from benchmarks.gateways.running import Running
from benchmarks.gateways.turns import MAX_RSS_MEGABYTES
from benchmarks.gateways.workloads import Workload

SAMPLES = 5
EVENTS = 10


def measure(gateway: Running, dialect: str, total: int) -> dict:
    requests = chain.from_iterable(iter(Workload(dialect, 20, EVENTS).session, None))
    sent, row = 0, {}
    with gateway.client() as client:
        for sample in range(1, SAMPLES + 1):
            for request in islice(requests, total * sample // SAMPLES - sent):
                client.send(request).checked()
                sent += 1
            row[f"MB at {sent:,}"] = gateway.rss_megabytes()
            click.echo(f"{sent:,} replies checked", err=True)
    return row


def targets(label: str, row: dict) -> list[Target]:
    first, *_, last = row.values()
    return [
        Target(f"{label}: highest RSS, MB", max(row.values()), MAX_RSS_MEGABYTES),
        Target(f"{label}: last RSS / first", last / first, 1.05),
    ]
