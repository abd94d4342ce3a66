"""CPU time of the router with 8 models, 200 repositories and 100,000 made-up verdicts."""

import time
from collections.abc import Callable
from random import Random

from shunt.events import Context
from shunt.pool import Model, Pool, Pricing, Route
from shunt.reports.replay.episode import play
from shunt.reports.replay.matrix import PROVIDER, Matrix, Result, Task
from shunt.reports.replay.recording import call_for, decision_for, verdict_for
from shunt.routing.router import Ask, Choice, Router
from shunt.routing.settings import RoutingSettings

SETTINGS = RoutingSettings()
POOL = Pool.of(Model(f"m{rank}", PROVIDER, f"m{rank}", Pricing(0.2 * 1.6**rank, 1.6**rank)) for rank in range(8))
CONTEXTS = [Context("claude", f"/code/{number}/.git", armed=True, can_rescue=True) for number in range(200)]


def made_up(rank: int, rng: Random) -> Result:
    return Result(rng.random() < 0.55 + 0.04 * rank, 0.1 * 1.4**rank * rng.lognormvariate(0, 0.5))


def history(rng: Random) -> list:
    events = []
    for number in range(100_000):
        rank = rng.randrange(8)
        passed, cost = made_up(rank, rng)
        choice = Choice(Route(f"m{rank}"), "planned")
        decision = decision_for(f"{number:036}", 0.0, choice, SETTINGS.strategy, rng.choice(CONTEXTS))
        events += [decision, call_for(decision, cost), verdict_for(decision, passed, "proved" if passed else "broke")]
    return events


def measure(what: str, job: Callable[[], object], times: int = 1) -> None:
    start = time.process_time()
    for _ in range(times):
        job()
    print(f"{what:36}{1000 * (time.process_time() - start) / times:12.4f} ms")


def main() -> None:
    rng, router = Random(0), Router(SETTINGS)
    events = history(rng)
    measure("learning the whole history", lambda: [router.observe(event) for event in events])
    measure("a decision", lambda: router.open(Ask(POOL, rng.choice(CONTEXTS)), rng), 1000)
    measure("a rescue", lambda: router.rescue(Ask(POOL, rng.choice(CONTEXTS)), [Route("m0")]), 1000)
    measure("observing a call", lambda: router.observe(events[-2]), 100_000)
    state = router.dump()
    measure(f"loading the checkpoint of {len(state) / 1e6:.1f} MB", lambda: Router(SETTINGS, state), 20)
    tasks = [Task(str(number), str(number % 12), "") for number in range(500)]
    results = {(task.id, f"m{rank}"): made_up(rank, rng) for task in tasks for rank in range(8)}
    measure("a replay of 500 tasks", lambda: list(play(Matrix("made up", tasks, POOL, results), SETTINGS, 0.7, 0)), 3)


if __name__ == "__main__":
    main()
