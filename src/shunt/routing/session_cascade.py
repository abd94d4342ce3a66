"""The default strategy: the best ladder that is expected to do as well as the reference, within the tolerance."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import exp
from random import Random

from msgspec.structs import replace

from shunt.events import Candidate, DecisionReason
from shunt.pool import Route
from shunt.routing.beliefs import Belief, Beliefs
from shunt.routing.choice import Choice
from shunt.routing.depth import effort_for
from shunt.routing.planner import Plan, Planner, Terms, efficient
from shunt.routing.reverts import REVERTS_RUNNING
from shunt.routing.strategy import Strategy

CONTROL_SHARE = 0.1
TEMPERATURE = 0.01
"""Of the draw among close openings, as a share of the reference's cost. Not measured."""
SMALLEST_STEP = 0.02
"""In pass rate. Routes closer than this count as one rung, and as equal stand-ins. Not measured."""
EVIDENCE_TO_AVERAGE = 15
"""A route that is expected to lose more than the tolerance may take a share of sessions once it has this evidence.

Before that it would be chosen for a small saving on the strength of a guess, and ordinary suites are too slow to
correct the guess. The figure is assumed, and about 20 fully checked outcomes in one repository reach it.
"""
JUDGE_CREDIT = 0.03
EVIDENCE_TO_OVERRULE = 0.5
"""The judge may lower the reference's effort until evidence shows that to lose this much more than the tolerance.

Both are assumed. One flag is evidence enough, or about ten green suites.
"""
_EXPLORING = (
    "Shunt wants more results for this route here before it moves to {}. "
    "To move now, set router.exploration.enabled to false."
)


class SessionCascade(Strategy):
    def open(self, rng: Random | None, control: bool) -> Choice:
        return self.open_among(self.beliefs.choosable, rng, control)

    def open_among(self, beliefs: Sequence[Belief], rng: Random | None, control: bool) -> Choice:
        """The reference is always among them."""
        reference = self.beliefs.reference.route
        plans = self._allowed(beliefs)
        best = max(plans, key=lambda route: plans[route].value)
        explores = self.settings.exploration.enabled
        # After a calibration, a route that it left out gets no benefit of the doubt over those that it measured.
        hopeful = not self.beliefs.is_calibrated
        values = {route: plan.optimistic_value if hopeful else plan.value for route, plan in plans.items()}
        odds = _odds(values) if explores else {best: 1.0}
        drawn = rng.choices(list(odds), list(odds.values()))[0] if rng else max(odds, key=odds.__getitem__)
        share = CONTROL_SHARE if control and explores else 0.0
        odds = {route: (1 - share) * chance for route, chance in odds.items()}
        odds[reference] = odds.get(reference, 0.0) + share
        if drawn == reference:
            note = self._why_reference() if best == reference else _EXPLORING.format(_name(best))
            return replace(self.choice(reference, "reference", odds), note=note)
        if rng and rng.random() < share:
            note = f"That happens to one session in {1 / share:.0f}. Otherwise this one would have used {_name(drawn)}."
            return replace(self.choice(reference, "control", odds), note=note, control_share=share)
        return replace(
            self.choice(drawn, "planned" if drawn == best else "explored", odds), control_share=share or None
        )

    def lifted(self, floor: Route, reason: DecisionReason) -> Choice:
        lowest, reference = self.beliefs.of(floor), self.beliefs.reference
        if lowest is None or lowest.skill > reference.skill:
            return self.choice(floor, reason)
        plans = self._allowed([each for each in self.beliefs.choosable if each.skill >= lowest.skill])
        best = max(plans, key=lambda route: plans[route].value)
        if best != reference.route:
            return self.choice(best, reason)
        note = (
            "The same failure keeps coming back here. "
            "Shunt can go cheaper once the tests pass or you flag work as good."
        )
        return replace(self.choice(best, "escalation" if reason == "escalation" else "reference"), note=note)

    def reconsider(self, current: Route) -> Choice | None:
        now, reference = self.beliefs.of(current), self.beliefs.reference
        if now is None or now.skill >= reference.skill or self._plan(now).loss <= self._tolerance:
            return None
        stronger = [each for each in self.planner.stronger_than(now) if each.cost <= reference.cost]
        plans = [plan for plan in map(self._plan, stronger) if plan.loss <= self._tolerance]
        # With nothing else in reach, the reference is worth a cold cache.
        best = max(plans, key=lambda plan: plan.value).ladder[0] if plans else reference
        if best is not reference:
            return self.choice(best.route, "planned")
        note = (
            f"This turn has no failing tests to fix, and without them {_name(current)} is too risky for "
            "router.tolerance."
        )
        return replace(self.choice(reference.route, "reference"), note=note)

    def for_depth(self, current: Route) -> Choice | None:
        now, reference = self.beliefs.of(current), self.beliefs.reference
        if now is None:
            return None
        own = self._plan(now)
        may_stay = now.skill >= reference.skill or self._is_tolerated(own)
        # Only a hard turn is a reason to move by choice. On any other, that would undo exploration.
        if may_stay and self.ask.depth != "higher":
            return None
        limit = reference.cost * (max(1.0, self.settings.worth) if self.ask.depth == "higher" else 1.0)
        usable = (each for each in self.beliefs.choosable if each is reference or not self._is_set_aside(each))
        stronger = (each for each in usable if self.is_stronger(each.route, current))
        plans = [plan for each in stronger if each.cost <= limit and self._is_tolerated(plan := self._plan(each))]
        best = max([own, *plans] if may_stay else plans or [self._plan(reference)], key=lambda plan: plan.value)
        return None if best is own else self.choice(best.ladder[0].route, "depth")

    def may_lower(self, route: Route) -> bool:
        own, reference = self.beliefs.of(route), self.beliefs.reference
        if own is None:
            return True
        model = self.models[route.model]
        effort = effort_for(replace(model, default_effort=route.effort or model.default_effort), "lower", "xhigh")
        lowered = self.beliefs.of(Route(model.name, effort)) or own
        if self._is_set_aside(lowered):
            return False
        plan = self._plan(lowered)
        if own.skill < reference.skill:
            return self._is_tolerated(plan)
        # While every easy turn is lowered, the reference is seen only on the usual ones.
        usual = Beliefs(self.memory.experience, self.repository, self.ask.pool, reference.route).reference
        loss = plan.loss + max(0.0, usual.chance - reference.chance)
        return lowered.evidence < EVIDENCE_TO_OVERRULE or loss <= self._tolerance + JUDGE_CREDIT

    def step_up(self, current: Route) -> Route | None:
        """The cheapest route that is a real step, and no rung is skipped to go past the reference."""
        now, reference = self.beliefs.of(current), self.beliefs.reference
        if now is None:
            return None
        stronger = [each for each in self.beliefs.choosable if self.is_stronger(each.route, current)]
        rungs = efficient(stronger, reference)
        steps = [each for each in rungs if each is reference or each.chance >= now.chance + SMALLEST_STEP]
        return steps[0].route if steps else rungs[-1].route if rungs else None

    def top(self) -> Route:
        reference = self.beliefs.reference
        stronger = [each for each in self.beliefs.choosable if self.is_stronger(each.route, reference.route)]
        return max(stronger, key=lambda each: each.skill, default=reference).route

    def after(self, tried: Sequence[Route]) -> list[Route]:
        failed = [belief for route in tried if (belief := self.beliefs.of(route))]
        if not failed:
            return [self.beliefs.reference.route] if self.tries_left(tried) > 0 else []
        return [each.route for each in self.planner.after(failed, self.tries_left(tried))]

    def stronger_than(self, tried: Sequence[Route]) -> list[Route]:
        failed = [belief for route in tried if (belief := self.beliefs.of(route))]
        stronger = (each for each in self.beliefs.choosable if all(self._is_step_up(one, each) for one in failed))
        return [each.route for each in sorted(stronger, key=lambda each: each.cost)]

    def stand_in(self, current: Route, usable: Sequence[str]) -> Route:
        """The cheapest route that is at least as strong, else the cheapest that is about as strong as any."""
        options = [each for each in self.beliefs.choosable if each.route.model in usable]
        needed = (self.beliefs.of(current) or self.beliefs.reference).chance
        strongest = max(each.chance for each in options)
        needed = needed if needed <= strongest else strongest - SMALLEST_STEP
        able = (each for each in options if each.chance >= needed)
        return min(able, key=lambda each: each.cost + self._cache_cost(None, each)).route

    def rungs(self) -> list[Route]:
        reference = self.beliefs.reference
        rungs: list[Belief] = []
        for each in efficient(self.beliefs.choosable, reference):
            if not rungs or each.skill >= reference.skill or each.chance >= rungs[-1].chance + SMALLEST_STEP:
                rungs.append(each)
        return [each.route for each in rungs]

    def position(self, route: Route, rungs: list[Route]) -> int | None:
        own = self.beliefs.of(route)
        if own is None:
            return None
        below = [belief for rung in rungs if (belief := self.beliefs.of(rung)) and belief.skill <= own.skill]
        return max(0, len(below) - 1)

    def tries_left(self, tried: Sequence[Route]) -> int:
        return self.settings.rescue.max_models - len(set(tried))

    def candidates(self, odds: Mapping[Route, float]) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(
                each.route.model,
                each.chance,
                self.beliefs.cost_usd(each),
                each.verdicts,
                odds.get(each.route, 0.0) if odds else None,
                each.route.effort,
            )
            for each in self.beliefs.choosable
        )

    def _why_reference(self) -> str:
        reference = self.beliefs.reference
        if reverted := [route for route in self.memory.set_aside(self.repository) if self.beliefs.of(route)]:
            return (
                f"The work of {_name(reverted[0])} was reverted {REVERTS_RUNNING} times in a row here. Shunt avoids "
                f"it and cheaper routes for {self.memory.settings.stale_window} sessions, or until its work is kept."
            )
        cheaper = [self._plan(each) for each in self.beliefs.choosable if each.cost < reference.cost]
        if not cheaper:
            return "No other route is expected to cost less. Add a cheaper model to models.yaml."
        plan = max(cheaper, key=lambda plan: plan.value)
        nearest, points = plan.ladder[0], 100 * plan.loss
        name, cost = _name(nearest.route), f"{nearest.cost / reference.cost:.0%}"
        remedy = "name failing tests in your prompt"
        if not self.ask.context.armed:
            remedy += " under `shunt run`, in a repository whose tests Shunt runs"
        elif not self.ask.context.can_rescue:
            remedy += " under `shunt run`"
        if (needed := self._tolerance_needed(cheaper)) is not None:
            remedy = f"raise router.tolerance to {needed:g}, or {remedy}"
        if nearest.by_price and not nearest.repository_verdicts:
            return (
                f"Shunt knows only the price of {name}, not how well it does. "
                f"To go cheaper, add its results to models.yaml, or {remedy}."
            )
        if plan.loss > self._tolerance:
            rescued = " after rescues" if plan.loss < reference.chance - nearest.chance - 1e-9 else ""
            return (
                f"{name} would cost {cost} as much, but is expected to lose {points:.1f} points of pass rate{rescued}, "
                f"and router.tolerance allows {self.settings.tolerance:g}. To go cheaper, {remedy}."
            )
        return (
            f"{name} would cost {cost} as much, which does not save enough for the risk that it does worse. "
            f"To go cheaper, lower router.worth, or {remedy}."
        )

    def _tolerance_needed(self, cheaper: Sequence[Plan]) -> float | None:
        """The least `router.tolerance`, in tenths of a point, at which one of these plans would beat the reference."""
        own, value_at = self._plan(self.beliefs.reference), self.planner.value_at
        plans = [plan for plan in cheaper if plan.cost <= own.cost]

        def is_enough(points: float) -> bool:
            tolerance = points / 100
            better = (plan for plan in plans if value_at(plan, tolerance) > value_at(own, tolerance))
            return any(self._is_within(plan, tolerance) for plan in better)

        tenths = range(int(10 * self.settings.tolerance) + 1, 1001)
        first = bisect_left(tenths, True, key=lambda each: is_enough(each / 10))
        return tenths[first] / 10 if first < len(tenths) else None

    @cached_property
    def planner(self) -> Planner:
        context = self.ask.context
        catch = self.memory.experience.catch(self.repository, context)
        terms = Terms(self.settings.worth, self._tolerance, catch, context.can_rescue, context.covered)
        return Planner(self.beliefs.choosable, self.beliefs.reference, terms, self._may_follow, self._cache_cost)

    @property
    def _tolerance(self) -> float:
        return self.settings.tolerance / 100

    def _may_follow(self, last: Belief, rescuer: Belief) -> bool:
        same_model = last.route.model == rescuer.route.model
        return self._is_step_up(last, rescuer) and (not same_model or self.keeps_cache(last.route.model))

    def _cache_cost(self, last: Belief | None, then: Belief) -> float:
        """Of the prompt that `then` would not find in its cache. An opening's is part of what a turn costs."""
        if self.current is None:
            return 0.0
        context = self.ask.context
        tokens = max(context.input_tokens or 0, context.cached_tokens)
        held = tokens if last else context.cached_tokens
        last = last or self.beliefs.of(self.current)
        if last and last.route.model == then.route.model and (last is then or self.keeps_cache(then.route.model)):
            tokens -= held
        return self.beliefs.cache_cost(then.route.model, tokens)

    def _is_step_up(self, last: Belief, rescuer: Belief) -> bool:
        """A model lower in price is more often than not a step down, so it must be stronger beyond the doubt."""
        order = list(self.models)
        is_lower = order.index(rescuer.route.model) < order.index(last.route.model)
        margin = rescuer.doubt_against(last) if is_lower and rescuer is not self.beliefs.reference else 0.0
        return rescuer.skill - last.skill > margin

    def _plan(self, first: Belief) -> Plan:
        return self.planner.plan(first, self.settings.rescue.max_models)

    def _allowed(self, beliefs: Sequence[Belief]) -> dict[Route, Plan]:
        """The reference first, so that it wins a tie. The others cost less, and keep within the tolerance."""
        reference = self.beliefs.reference
        own = self._plan(reference)
        others = (self._plan(each) for each in beliefs if each.cost < reference.cost)
        allowed = (
            plan
            for plan in others
            if plan.cost <= own.cost and self._is_tolerated(plan) and not self._is_set_aside(plan.ladder[0])
        )
        return {plan.ladder[0].route: plan for plan in (own, *allowed)}

    def _is_tolerated(self, plan: Plan) -> bool:
        return self._is_within(plan, self._tolerance)

    def _is_within(self, plan: Plan, tolerance: float) -> bool:
        allowance = self.memory.allowance(self.repository, self.ask.session_id, tolerance)
        is_known = plan.ladder[0].evidence >= EVIDENCE_TO_AVERAGE
        return plan.loss <= (allowance if is_known else min(allowance, tolerance))

    def _is_set_aside(self, belief: Belief) -> bool:
        """With a route that keeps being reverted go the cheaper ones: its fall would only make them look better."""
        return any(belief.cost <= each.cost for each in self._set_aside)

    @cached_property
    def _set_aside(self) -> list[Belief]:
        return [belief for route in self.memory.set_aside(self.repository) if (belief := self.beliefs.of(route))]


def _odds(values: Mapping[Route, float]) -> dict[Route, float]:
    """The very distribution that the opening is drawn from, so propensities are exact."""
    top = max(values.values())
    weights = {route: exp((value - top) / TEMPERATURE) for route, value in values.items()}
    # A long shot would give no usable evidence, and would make a clear choice look uncertain.
    weights = {route: weight for route, weight in weights.items() if weight >= 0.01}
    total = sum(weights.values())
    return {route: weight / total for route, weight in weights.items()}


def _name(route: Route) -> str:
    return f"{route.model} at {route.effort}" if route.effort else route.model
