"""Runs session_cascade on made-up sessions of the kind that a replay lacks.

They have one to five turns, a turn's cost varies tenfold, and half the verdicts are `none`.
"""

from collections import Counter
from math import exp, sqrt
from random import Random
from statistics import NormalDist

from msgspec.structs import replace

from shunt.events import Context, Decision
from shunt.pool import Model, Pool, Pricing, Route
from shunt.reports.replay.matrix import PROVIDER
from shunt.reports.replay.recording import call_for, decision_for, verdict_for
from shunt.routing.router import Ask, Router
from shunt.routing.settings import RoutingSettings

USERS, SESSIONS, MAX_TURNS = 30, 150, 5
RECALL, VERDICT_RATE, EASE_SD = 0.7, 0.5, 1.5
PRICES = {"small": Pricing(0.1, 0.5), "middle": Pricing(2, 10), "large": Pricing(4, 20)}
COSTS = {"small": 0.04, "middle": 0.55, "large": 1.0}
POOL = Pool.of(Model(name, PROVIDER, name, pricing) for name, pricing in PRICES.items())
PASS_RATES = [(0.72, 0.77, 0.80), (0.55, 0.75, 0.83), (0.30, 0.70, 0.85)]
SETTINGS = RoutingSettings()


class User:
    def __init__(self, pass_rates: tuple[float, ...], can_rescue: bool, seed: int, tally: Counter) -> None:
        scale = sqrt(1 + EASE_SD**2)
        self.skills = {name: scale * NormalDist().inv_cdf(rate) for name, rate in zip(PRICES, pass_rates, strict=True)}
        self.ask = Ask(POOL, Context("claude", "/code/.git", armed=True, can_rescue=can_rescue))
        self.router, self.rng, self.tally = Router(SETTINGS), Random(seed), tally

    def session(self, name: str) -> None:
        decision = decision_for(name, 0.0, self.router.open(self.ask, self.rng), SETTINGS.strategy, self.ask.context)
        self.router.observe(decision)
        log_size = self.rng.gauss(0, 0.5)
        for turn in range(1, self.rng.randint(1, MAX_TURNS) + 1):
            decision = self.turn(decision, turn, log_size)

    def turn(self, decision: Decision, turn: int, log_size: float) -> Decision:
        ease = self.rng.gauss(0, EASE_SD)
        size = exp(log_size + self.rng.gauss(0, 0.7) - 0.15 * ease)
        solves = {name: skill + ease + self.rng.gauss(0, 1) > 0 for name, skill in self.skills.items()}
        tried = [decision.route]
        while not self.attempt(decision, turn, size, solves[decision.route.model]) and self.ask.context.can_rescue:
            choice = self.router.rescue(self.ask, tried)
            if choice is None:
                self.tally["left early"] += Route("large") not in tried
                break
            self.tally.update(rescues=1, downward=COSTS[choice.route.model] < COSTS[decision.route.model])
            rescue = decision_for(decision.session_id, 0.0, choice, SETTINGS.strategy, self.ask.context, decision)
            decision = replace(rescue, turn=turn)
            self.router.observe(decision)
            tried.append(choice.route)
        self.tally.update(turns=1, gain=solves[decision.route.model] - solves["large"], dearest=size)
        return decision

    def attempt(self, decision: Decision, turn: int, size: float, solved: bool) -> bool:
        """False when the tests catch a failure."""
        cost = COSTS[decision.route.model] * size
        self.tally["cost"] += cost
        green = solved or self.rng.random() > RECALL
        verdict = replace(verdict_for(decision, green, "no_regression" if green else "broke"), turn=turn)
        if not green:
            red = (f"{decision.session_id} {turn}",)
            verdict = replace(verdict, broke=red, failing=red)
        if self.rng.random() > VERDICT_RATE:
            verdict = replace(verdict, verdict="none", reason="timeout", broke=(), failing=())
        self.router.observe(replace(call_for(decision, cost), turn=turn))
        self.router.observe(verdict)
        return verdict.verdict != "fail"


def main() -> None:
    print(f"{'pass rates':20}{'rescue':>7}{'points':>8}{'cost %':>8}{'rescues':>9}{'downward':>10}{'left early':>12}")
    for pass_rates in PASS_RATES:
        for can_rescue in (True, False):
            tally: Counter = Counter()
            for seed in range(USERS):
                user = User(pass_rates, can_rescue, seed, tally)
                for number in range(SESSIONS):
                    user.session(str(number))
            gain, cost = 100 * tally["gain"] / tally["turns"], 100 * tally["cost"] / tally["dearest"]
            counts = f"{tally['rescues']:9}{tally['downward']:10}{tally['left early']:12}"
            print(f"{pass_rates!s:20}{can_rescue!s:>7}{gain:+8.1f}{cost:8.0f}{counts}")


if __name__ == "__main__":
    main()
