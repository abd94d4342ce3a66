"""Replays what a team of ten gains over ten people alone, on pools of four models that the planner was not tuned on.

    python -m benchmarks.team_learning MATRIX [--pools N]

A matrix's tasks count as one repository's, and are dealt out to the ten in turn. Alone, each has a router of their own.
In the team, each router is also shown the others' work, as a sync would give it.
"""

import argparse
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean

import msgspec

from benchmarks.routing import DEFAULTS, against_the_reference, as_one_repository, held_out_pools, margin, report
from shunt.attempts import SUITE_RECALL
from shunt.ledger.team.lessons import LessonWriter, events_of
from shunt.reports.replay.episode import calibration_events, work_on
from shunt.reports.replay.matrix import read_matrix
from shunt.routing.router import Router

MEMBERS = 10
CALIBRATED_TASKS = 30


def as_synced(events):
    writers, repository = {}, None
    for event in events:
        repository = event.context.repository if hasattr(event, "context") else repository
        steps = writers.setdefault(event.session_id, LessonWriter(lambda route: route)).add(event)
        yield from events_of(msgspec.json.encode(steps).decode(), event.session_id, repository, lambda name: name)


def replay(matrix, seed, *, shared, recall=SUITE_RECALL):
    """The first member has paid for the calibration, if the matrix has one."""
    routers, draws, luck = [Router(DEFAULTS) for _ in range(MEMBERS)], Random(f"router {seed}"), Random(seed)

    def share(member, events):
        lessons = list(as_synced(events)) if shared else []
        for router in routers[:member] + routers[member + 1 :]:
            for event in lessons:
                router.observe(event, f"member {member}")

    calibration = list(calibration_events(matrix, recall, seed))
    for event in calibration:
        routers[0].observe(event)
    share(0, calibration)
    finished = []
    for number, task in enumerate(luck.sample(matrix.tasks, len(matrix.tasks))):
        noticed = {route for route in matrix.routes if luck.random() < recall}
        done, events = work_on(matrix, task, routers[number % MEMBERS], draws, noticed, covered=recall == 1)
        share(number % MEMBERS, events)
        finished.append(done)
    return against_the_reference(matrix, finished)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrix", type=Path)
    parser.add_argument("--pools", type=int, default=240)
    arguments = parser.parse_args()
    pools = list(map(as_one_repository, islice(held_out_pools(read_matrix(arguments.matrix)), arguments.pools)))
    calibrated = [pool.knowing(CALIBRATED_TASKS, seed) for seed, pool in enumerate(pools)]
    cases = {
        "Daily use": (pools, SUITE_RECALL),
        "One calibrates": (calibrated, SUITE_RECALL),
        "Failing tests": (pools, 1),
    }
    for name, (matrices, recall) in cases.items():
        alone, team = (
            [replay(matrix, seed, shared=shared, recall=recall) for seed, matrix in enumerate(matrices)]
            for shared in (False, True)
        )
        report(f"{name}, alone", alone)
        report(f"{name}, as a team", team)
        gains = [(t.points - a.points, t.cost_pct - a.cost_pct) for a, t in zip(alone, team, strict=True)]
        points, cost = (f"{fmean(each):+.1f} ± {margin(each):.1f}" for each in zip(*gains, strict=True))
        print(f"  The team differs by {points} points and {cost}% of the reference's cost")


if __name__ == "__main__":
    main()
