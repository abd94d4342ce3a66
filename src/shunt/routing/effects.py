"""Estimates a quantity for each repository and model, borrowing from the others where evidence is thin.

    value[repository, model] = prior[model] + overall + ability[model] + ease[repository] + fit[repository, model]

All four terms are Gaussian. A cell sums its own evidence and passes one message up to its model, so the state grows
with repositories times models, and both learning and unlearning take constant time.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct


class Spread(NamedTuple):
    """The prior standard deviation of each term."""

    overall: float
    ability: float
    ease: float
    fit: float


class Age(NamedTuple):
    """The present, in half-lives, for a model's evidence in one repository and for what it shares with the rest."""

    local: float
    shared: float


class Evidence(Struct, frozen=True, array_like=True, gc=False):
    """A sum of observations, as it stood at `age`. It halves with each unit of age."""

    weight: float = 0.0
    total: float = 0.0
    """Each observed value times its weight."""
    age: float = 0.0

    def at(self, age: float) -> "Evidence":
        kept: float = 2.0 ** (self.age - age)
        return Evidence(self.weight * kept, self.total * kept, age)

    def plus(self, other: "Evidence", times: float = 1) -> "Evidence":
        kept = times * 2.0 ** (other.age - self.age)
        return Evidence(self.weight + other.weight * kept, self.total + other.total * kept, self.age)


NOTHING = Evidence()


class Belief(NamedTuple):
    mean: float
    variance: float


class Cell(Struct, frozen=True, array_like=True, gc=False):
    own: Evidence = NOTHING
    passed_up: Evidence = NOTHING


_EMPTY = Cell()


class Effects(Struct):
    cells: dict[str, dict[str, Cell]] = {}
    """By repository, then model."""
    models: dict[str, Evidence] = {}

    def revise(self, repository: str, model: str, old: Evidence, new: Evidence, now: Age, spread: Spread) -> None:
        """Takes back one observation and adds another."""
        cells = self.cells.setdefault(repository, {})
        cell = cells.get(model, _EMPTY)
        own = cell.own.at(now.local).plus(old, -1).plus(new)
        # However much one repository has seen, its own fit limits what that says about the others.
        share = 1 / (1 + own.weight * spread.fit**2)
        message = Evidence(own.weight * share, own.total * share, now.shared)
        self.models[model] = message.plus(self.models.get(model, NOTHING)).plus(cell.passed_up, -1)
        cells[model] = Cell(own, message)

    def believe(
        self, repository: str, models: Sequence[str], priors: Sequence[float], ages: Sequence[Age], spread: Spread
    ) -> tuple[list[Belief], float]:
        """A belief for each model, and the variance of the level that they share."""
        cells = self.cells.get(repository, {})
        elsewhere, here = [], []
        for model, age in zip(models, ages, strict=True):
            cell = cells.get(model, _EMPTY)
            elsewhere.append(self.models.get(model, NOTHING).at(age.shared).plus(cell.passed_up, -1))
            here.append(cell.own.at(age.local))
        beliefs, level = _update([Belief(prior, spread.ability**2) for prior in priors], spread.overall**2, elsewhere)
        beliefs = [Belief(mean, variance + spread.fit**2) for mean, variance in beliefs]
        return _update(beliefs, level + spread.ease**2, here)


def _update(priors: list[Belief], level_variance: float, evidence: list[Evidence]) -> tuple[list[Belief], float]:
    """The posterior of values that share one unknown offset."""
    precision, pull = 1 / level_variance, 0.0
    for (mean, variance), seen in zip(priors, evidence, strict=True):
        share = 1 / (1 + seen.weight * variance)
        precision += seen.weight * share
        pull += (seen.total - seen.weight * mean) * share
    offset = pull / precision
    beliefs = []
    for (mean, variance), seen in zip(priors, evidence, strict=True):
        share = 1 / (1 + seen.weight * variance)
        beliefs.append(Belief((mean + offset + variance * seen.total) * share, variance * share))
    return beliefs, 1 / precision
