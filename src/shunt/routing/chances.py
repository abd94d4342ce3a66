"""How a model's skill becomes a chance, and what a verdict says about that skill.

A model solves a task with chance Φ(skill + ease). The task's ease is hidden and shared by all attempts at it, which is
why a second model does worse on what a first one failed.
"""

from math import erfc, exp, pi, sqrt

from shunt.routing.effects import Belief, Evidence
from shunt.routing.outcomes import Label

EASE_SD = 1.5
ANY_TASK = Belief(0.0, EASE_SD**2)
EASES = tuple(EASE_SD * node for node in (-2.856970, -1.355626, 0.0, 1.355626, 2.856970))
EASE_WEIGHTS = (0.011257, 0.222076, 0.533334, 0.222076, 0.011257)
"""Five-point Gauss-Hermite quadrature over the task's ease."""

SUITE_RECALL = 0.75
"""The share of failed work that a suite is assumed to catch. Nobody has measured it."""
PROVED_RECALL = 0.9
PERSON_WEIGHT = 2.0
SIGNAL_WEIGHT = 1.25
"""For a failure whose turn also showed trouble on the wire."""
_LINEAR_RANGE = (-0.2, 1.5)
"""Beyond it Φ is so flat that one verdict would be read as a huge step in skill."""


def normal_cdf(z: float) -> float:
    return erfc(-z / sqrt(2)) / 2


def chance_of(skill: float) -> float:
    return normal_cdf(skill / sqrt(1 + ANY_TASK.variance))


def evidence_of(label: Label, signalled: bool, skill: float, ease: Belief, age: float) -> Evidence:
    """One step of Fisher scoring around the skill that is believed now. Unlike a full update, it can be taken back."""
    recall = 1.0 if label.by_person else PROVED_RECALL if label.reason == "proved" else SUITE_RECALL
    z, scale = _score(skill, ease)
    expected = 1 - recall + recall * normal_cdf(z)
    slope = recall * _density(z) / scale
    weight = slope**2 / (expected * (1 - expected))
    if label.by_person:
        weight *= PERSON_WEIGHT
    if signalled and not label.passed:
        weight *= SIGNAL_WEIGHT
    return Evidence(weight, weight * (z * scale - ease.mean + (label.passed - expected) / slope), age)


def ease_after_failure(skill: float, ease: Belief) -> Belief:
    z, scale = _score(skill, ease)
    hazard = _density(z) / normal_cdf(-z)
    step = ease.variance / scale
    return Belief(ease.mean - step * hazard, ease.variance - step**2 * hazard * (hazard - z))


def _score(skill: float, ease: Belief) -> tuple[float, float]:
    scale = sqrt(1 + ease.variance)
    low, high = _LINEAR_RANGE
    return min(high, max(low, (skill + ease.mean) / scale)), scale


def _density(z: float) -> float:
    return exp(-z * z / 2) / sqrt(2 * pi)
