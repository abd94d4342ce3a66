"""What is believed of each route of a pool in one repository: its prior, revised by experience."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from math import exp, sqrt
from operator import add
from typing import NamedTuple, get_args

from msgspec import Struct

from shunt.events import Depth
from shunt.pool import Model, Pool, Route
from shunt.routing.chances import (
    FULL_WEIGHT,
    GAP_PASS_RATE,
    USUAL_PASS_RATE,
    as_chance,
    normal_cdf,
    normal_density,
    probit,
)
from shunt.routing.effects import Evidence, ModelBelief, Subject
from shunt.routing.experience import LOG_COST, LOG_COST_AT_DEPTH, SKILL, SKILL_AT_DEPTH, Experience, Teacher
from shunt.routing.graded import Graded
from shunt.routing.priors import LOWEST_PRICE, USUAL_PRICE, Basis, basis_of, priors_of, served_effort

Z_90 = 1.645
TOKENS_A_TURN = 110_000
"""Writing this many to a cache costs as much as a turn. Measured on 282 sessions; used until costs are seen."""
_WITHOUT_REASONING = ("none", "minimal")


class _Shift(NamedTuple):
    """How turns of one depth are expected to differ from the usual."""

    level: float
    gaps: float
    """A factor on each route's difference from the reference."""


# All assumed, and kept small: the judge's accuracy has not been measured.
_SKILL_SHIFTS: dict[Depth, _Shift] = {"lower": _Shift(0.05, 0.75), "higher": _Shift(-0.05, 1.25)}
_LOG_COST_SHIFTS: dict[Depth, _Shift] = {"lower": _Shift(-0.2, 1.0), "higher": _Shift(0.2, 1.0)}
_GAP_DOUBT = 0.3
"""The doubt about a factor on gaps. It lets evidence show that a wide gap closes on easy turns."""


class Belief(NamedTuple):
    route: Route
    skill: float
    """Its estimated pass rate, which orders routes even where it strays beyond 0 or 1."""
    route_variance: float
    model_variance: float
    """Shared with the model's other routes."""
    log_cost: float
    route_cost_variance: float
    model_cost_variance: float
    cost: float
    """Of a typical turn. It is in dollars once any cost has been seen, and until then only relative."""
    tries: float
    evidence: float
    """What its verdicts are worth, in outcomes whose check catches every failure."""
    verdicts: int
    repository_verdicts: int
    by_price: bool
    """No benchmark result stands behind its prior."""

    @property
    def chance(self) -> float:
        return as_chance(self.skill)

    def doubt_against(self, other: "Belief") -> float:
        """The standard deviation of the difference between their skills."""
        if self is other:
            return 0.0
        between_models = (self.model_variance + other.model_variance) * (self.route.model != other.route.model)
        return sqrt(self.route_variance + other.route_variance + between_models)

    def cost_doubt_against(self, other: "Belief") -> float:
        """The same for their log costs."""
        between_models = (self.model_cost_variance + other.model_cost_variance) * (
            self.route.model != other.route.model
        )
        return sqrt(self.route_cost_variance + other.route_cost_variance + between_models)


class Sources(Struct, frozen=True):
    """Where a belief comes from. The counts are over every repository."""

    prior: Basis
    calibrated: int
    """Tasks that `shunt calibrate` graded."""
    daily_use: int
    team: int
    imported: int
    """These three count decisions with a pass or a fail."""


class Estimate(Struct, frozen=True):
    """Bounds are 90% intervals. The cost is that of a typical turn, and None while nothing points to one."""

    model: str
    chance: float
    chance_low: float
    chance_high: float
    cost_usd: float | None
    cost_low_usd: float | None
    cost_high_usd: float | None
    verdicts: int
    repository_verdicts: int
    effort: str | None
    cost_ratio: float | None
    """Its cost over the reference's. None when the reference is free, or either price is unknown."""
    sources: Sources


class Beliefs:
    """The reference's belief carries the reference itself as its route, with or without an effort."""

    def __init__(
        self, experience: Experience, repository: str, pool: Pool, reference: Route, depth: Depth = "baseline"
    ) -> None:
        self._models = {model.name: model for model in pool.models}
        self._asked_effort, self._experience = reference.effort, experience
        skill_subjects, cost_subjects = _subjects(experience, repository, pool)
        usual, judged = experience.usual, experience.at(depth)
        graded = Graded(experience, repository, skill_subjects, reference)
        skills, self._skill_level = usual.skills.believe(repository, skill_subjects, SKILL, graded.skills)
        costs, self._cost_level = usual.log_costs.believe(repository, cost_subjects, LOG_COST, graded.log_costs)
        self._costed = self._models.keys() & {*usual.log_costs.models, *judged.log_costs.models, *graded.costed}
        self.is_calibrated = any(trial.is_here and trial.anchor for trial in graded.skills)
        """Other routes have been measured against this reference, in this repository."""
        if depth != "baseline":
            subjects = _shifted(skill_subjects, skills, reference, _SKILL_SHIFTS[depth])
            skills, _ = judged.skills.believe(repository, subjects, SKILL_AT_DEPTH)
            subjects = _shifted(cost_subjects, costs, reference, _LOG_COST_SHIFTS[depth])
            spread = LOG_COST_AT_DEPTH._replace(overall=sqrt(LOG_COST_AT_DEPTH.overall**2 + self._cost_level))
            costs, _ = judged.log_costs.believe(repository, subjects, spread)
        self._by_model: dict[str, list[Belief]] = {}
        for number, model in enumerate(pool.models):
            subject, skill, cost = skill_subjects[number], skills[number], costs[number]
            routes = [Route(model.name, effort) for effort in model.efforts or (None,)]
            if model.name == reference.model:
                routes[subject.place_of(reference.effort)] = reference
            history, by_price = experience.model(model.name), basis_of(model) == "price"
            tries = _weights(subject, history.tries)
            evidence = _weights(subject, usual.skills.models.get(model.name, {}))
            if depth != "baseline":
                at_depth = _weights(subject, judged.skills.models.get(model.name, {}))
                evidence = list(map(add, evidence, at_depth))
            verdicts = _by_place(subject, (each for counts in history.verdicts.values() for each in counts.items()))
            here = _by_place(subject, experience.repository(repository).verdicts.get(model.name, {}).items())
            self._by_model[model.name] = [
                Belief(
                    route,
                    skill.means[place],
                    skill.variances[place],
                    skill.shared_variance,
                    cost.means[place],
                    cost.variances[place],
                    cost.shared_variance,
                    0.0 if model.list_price == 0 else exp(cost.means[place]),
                    tries[place] + graded.tasks[number, place],
                    evidence[place] / FULL_WEIGHT + graded.vouching((number, place)),
                    int(verdicts[place]) + graded.tasks[number, place],
                    int(here[place]) + graded.tasks_here[number, place],
                    by_price,
                )
                for place, route in enumerate(routes)
            ]
        self.reference = self._by_model[reference.model][_place(self._models[reference.model], reference.effort)]
        self.choosable = [each for beliefs in self._by_model.values() for each in beliefs if self._is_choosable(each)]

    def of(self, route: Route) -> Belief | None:
        """None for a model outside the pool. A route with no effort is served at the agent's own."""
        model = self._models.get(route.model)
        return self._by_model[route.model][_place(model, route.effort or self._asked_effort)] if model else None

    def cost_usd(self, belief: Belief) -> float | None:
        price = self._models[belief.route.model].list_price
        return belief.cost if belief.route.model in self._costed or price == 0 or (self._costed and price) else None

    def cache_cost(self, name: str, tokens: int) -> float:
        """What it costs to write tokens to this model's cache rather than read them, in the unit of `Belief.cost`."""
        model = self._models[name]
        if not (self._costed and model.pricing):
            return self._by_model[name][_place(model, None)].cost * tokens / TOKENS_A_TURN
        write, read = (
            model.pricing.input_cost_per_1m if price is None else price
            for price in (model.pricing.cache_write_cost_per_1m, model.pricing.cache_read_cost_per_1m)
        )
        return max(0.0, write - read) * tokens / 1e6

    def estimate(self, belief: Belief) -> Estimate:
        reach = Z_90 * sqrt(belief.route_variance + belief.model_variance + self._skill_level)
        chances = (belief.chance, as_chance(belief.skill - reach), as_chance(belief.skill + reach))
        cost, factor = (
            self.cost_usd(belief),
            exp(Z_90 * sqrt(belief.route_cost_variance + belief.model_cost_variance + self._cost_level)),
        )
        costs = (cost, cost and cost / factor, cost and cost * factor)
        model, effort = belief.route.model, belief.route.effort
        counts = (belief.verdicts, belief.repository_verdicts)
        return Estimate(model, *chances, *costs, *counts, effort, self._cost_ratio(belief), self._sources(belief))

    def _cost_ratio(self, belief: Belief) -> float | None:
        names = (belief.route.model, self.reference.route.model)
        is_known = all(name in self._costed or self._models[name].list_price is not None for name in names)
        return belief.cost / self.reference.cost if is_known and self.reference.cost else None

    def _sources(self, belief: Belief) -> Sources:
        model = self._models[belief.route.model]
        place, verdicts = _place(model, belief.route.effort), self._experience.model(model.name).verdicts
        counts = [
            sum(count for effort, count in verdicts.get(teacher, {}).items() if _place(model, effort or None) == place)
            for teacher in get_args(Teacher)
        ]
        return Sources(basis_of(model), belief.verdicts - sum(counts), *counts)

    def _is_choosable(self, belief: Belief) -> bool:
        """No published result is without reasoning, so only the agent or a verdict puts such a route in play."""
        if belief.route.effort not in _WITHOUT_REASONING or belief is self.reference or belief.verdicts:
            return True
        return belief is self._by_model[belief.route.model][-1]


def _subjects(experience: Experience, repository: str, pool: Pool) -> tuple[list[Subject], list[Subject]]:
    priors, price = [], USUAL_PRICE / 2
    for model in pool.models:
        # A model with no price stands at twice the one before it in the pool.
        price = 2 * max(price, LOWEST_PRICE) if model.list_price is None else model.list_price
        priors.append(priors_of(model, assumed_price=price))
    best = max(own[_place(model, None)].skill for model, own in zip(pool.models, priors, strict=True))
    skills, costs = [], []
    for model, own in zip(pool.models, priors, strict=True):
        age = experience.age(repository, model.name)
        place_of: Callable[[str | None], int] = partial(_place, model)
        probits = [probit(GAP_PASS_RATE) + each.skill - best for each in own]
        sds = [normal_density(at) * each.skill_sd for at, each in zip(probits, own, strict=True)]
        rates = [USUAL_PASS_RATE + normal_cdf(at) - GAP_PASS_RATE for at in probits]
        skill = _split(rates, sds, SKILL.route)
        cost = _split([each.log_cost for each in own], [each.log_cost_sd for each in own], LOG_COST.route)
        skills.append(Subject(model.name, age, skill, place_of))
        costs.append(Subject(model.name, age, cost, place_of))
    return skills, costs


def _shifted(subjects: list[Subject], usual: list[ModelBelief], reference: Route, shift: _Shift) -> list[Subject]:
    """What is believed of usual turns, as the prior for turns of another depth."""
    pairs = list(zip(subjects, usual, strict=True))
    anchor = next(own.means[each.place_of(reference.effort)] for each, own in pairs if each.name == reference.model)
    doubt = _GAP_DOUBT * (shift.gaps != 1)
    shifted = []
    for subject, (means, variances, shared_variance) in pairs:
        gaps = [mean - anchor for mean in means]
        prior = ModelBelief(
            [anchor + shift.level + shift.gaps * gap for gap in gaps],
            [shift.gaps**2 * variance + (doubt * gap) ** 2 for gap, variance in zip(gaps, variances, strict=True)],
            shift.gaps**2 * shared_variance,
        )
        shifted.append(subject._replace(prior=prior))
    return shifted


def _split(means: list[float], sds: list[float], route_sd: float) -> ModelBelief:
    """The doubt that even a model's best-known route has is taken to be common to all of its routes."""
    shared = min(sds) ** 2
    return ModelBelief(means, [sd**2 - shared + route_sd**2 for sd in sds], shared)


def _place(model: Model, effort: str | None) -> int:
    return model.efforts.index(served_effort(model, effort)) if model.efforts else 0


def _weights(subject: Subject, by_effort: Mapping[str, Evidence]) -> list[float]:
    now = subject.age.shared
    return _by_place(subject, ((effort, each.weight * 2 ** (each.age - now)) for effort, each in by_effort.items()))


def _by_place(subject: Subject, by_effort: Iterable[tuple[str, float]]) -> list[float]:
    sums = [0.0] * len(subject.prior.means)
    for effort, amount in by_effort:
        sums[subject.place_of(effort or None)] += amount
    return sums
