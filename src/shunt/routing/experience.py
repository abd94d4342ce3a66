"""What has been learned of each route's skill and cost, and of what each repository's tests catch."""

from typing import Literal, TypeAlias

from msgspec import Struct, field

from shunt.attempts import COVERED_RECALL, REVERT_RECALL, SUITE_RECALL, Outcome
from shunt.events import Context, Depth
from shunt.pool import Route
from shunt.routing.calibration import Calibration
from shunt.routing.effects import NOTHING, Age, Effects, Evidence, Spread
from shunt.routing.reverts import Reverts

# Tuned on replays, but for `route`: those have one effort a model, so it is assumed.
SKILL = Spread(overall=0.1, model=0.04, route=0.015, ease=0.05, fit=0.05)
LOG_COST = Spread(overall=5.0, model=0.55, route=0.15, ease=0.9, fit=0.2, is_cost=True)
LOG_COST_NOISE = 0.55

# The rest are assumed.
SKILL_AT_DEPTH = Spread(overall=0.1, model=0.02, route=0.0, ease=0.03, fit=0.02)
LOG_COST_AT_DEPTH = Spread(overall=0.5, model=0.1, route=0.0, ease=0.2, fit=0.1)
"""How far turns that are judged easy, or hard, may depart from what is expected of them."""
REPOSITORY_HALF_LIFE = 400
SHARED_HALF_LIFE = 2000
SUITE_HALF_LIFE = 30
"""All three count live sessions: the first and the last in one repository, the second in all.

In a team, the first two count those of a repository's busiest member. More members then add evidence, and do not
hurry it away.
"""
HALVINGS_PER_VERSION = 3
FINGERPRINTS_KEPT = 8
HIGHEST_FAILURE_RATE = 0.7
"""A suite that fails more work than this share of failures could explain must have a higher recall.

Strong models fail most tasks of some benchmarks. Taking such work for a good suite would excuse the route in use.
"""
NO_REPOSITORY = ""
ME = ""
"""Stands for this machine's user among a team's members."""

Teacher: TypeAlias = Literal["own", "team", "imported"]
"""Whose work a verdict was on."""


class ModelHistory(Struct, array_like=True):
    version: int = 0
    fingerprints: list[str] = []
    verdicts: dict[Teacher, dict[str, int]] = {}
    tries: dict[str, Evidence] = {}
    """Both by effort, which is empty when none was named."""


class RepositoryHistory(Struct, array_like=True):
    sessions: int = 0
    """This user's own."""
    clock: int = 0
    by_member: dict[str, int] = {}
    """Each one's sessions, and in `clock` the most of these."""
    verdicts: dict[str, dict[str, int]] = {}
    """By model and effort."""
    tested: Evidence = Evidence(2.0, 1.8)
    """Attempts, and those of them that the tests passed or failed. It starts out high."""
    caught: Evidence = Evidence(10.0, 0.0)
    """Attempts that the existing tests passed or failed, and those of them that they failed."""
    reverted: Evidence = Evidence(10.0, 0.0)
    """Attempts that were kept or reverted, and those of them that were reverted."""
    reverts: Reverts = field(default_factory=Reverts)


class Learned(Struct, array_like=True):
    skills: Effects = field(default_factory=Effects)
    log_costs: Effects = field(default_factory=Effects)


class Experience(Struct):
    clock: int = 0
    models: dict[str, ModelHistory] = {}
    repositories: dict[str, RepositoryHistory] = {}
    usual: Learned = field(default_factory=Learned)
    """From turns that were not judged, or were judged `baseline`."""
    lower: Learned = field(default_factory=Learned)
    higher: Learned = field(default_factory=Learned)
    """Kept apart, or a route that gets only the easy turns would look strong for all."""
    calibrations: dict[str, Calibration] = {}

    def at(self, depth: Depth) -> Learned:
        return self.usual if depth == "baseline" else self.lower if depth == "lower" else self.higher

    def note_decision(self, repository: str, model: str, opened_by: str | None) -> None:
        """An import opens no session: it would age away its own first rows, and the user's history too."""
        self.models.setdefault(model, ModelHistory())
        history = self.repositories.setdefault(repository, RepositoryHistory())
        if opened_by is None:
            return
        history.sessions += opened_by == ME
        # Nobody is far behind, or the clock would stand still once the busiest member has left.
        count = max(history.by_member.get(opened_by, 0), history.clock - REPOSITORY_HALF_LIFE) + 1
        history.by_member[opened_by] = count
        if count > history.clock:
            history.clock += 1
            self.clock += 1

    def note_try(self, repository: str, route: Route) -> None:
        tries, effort = self.models[route.model].tries, route.effort or ""
        tries[effort] = Evidence(1.0, 0.0, self.age(repository, route.model).shared).plus(tries.get(effort, NOTHING))

    def note_fingerprint(self, model: str, fingerprint: str) -> None:
        """Only one not seen lately is a change, because a gateway may alternate between hosts of the same model."""
        history = self.models[model]
        if fingerprint not in history.fingerprints:
            history.version += bool(history.fingerprints)
            history.fingerprints = [*history.fingerprints, fingerprint][-FINGERPRINTS_KEPT:]

    def note_test_run(self, repository: str, outcome: Outcome, *, here: bool) -> None:
        """Takes the tests' first word on an attempt that changed code. Whether they run depends on the machine."""
        history = self.repositories[repository]
        decided = outcome.verdict != "none"
        if here:
            history.tested = Evidence(1.0, decided, history.sessions / SUITE_HALF_LIFE).plus(history.tested)
        if decided and not outcome.covered:
            now = history.clock / REPOSITORY_HALF_LIFE
            history.caught = Evidence(1.0, outcome.verdict == "fail", now).plus(history.caught)

    def note_reaction(self, repository: str, is_first: bool, more_reverted: int) -> None:
        history = self.repositories[repository]
        now = history.clock / REPOSITORY_HALF_LIFE
        history.reverted = Evidence(is_first, more_reverted, now).plus(history.reverted)

    def count_verdict(self, repository: str, route: Route, teacher: Teacher, change: int) -> None:
        effort = route.effort or ""
        here = self.repositories[repository].verdicts.setdefault(route.model, {})
        for counts in (self.models[route.model].verdicts.setdefault(teacher, {}), here):
            counts[effort] = counts.get(effort, 0) + change

    def age(self, repository: str, model: str) -> Age:
        changes = self.model(model).version * HALVINGS_PER_VERSION
        local = self.repository(repository).clock / REPOSITORY_HALF_LIFE
        return Age(local + changes, self.clock / SHARED_HALF_LIFE + changes)

    def model(self, name: str) -> ModelHistory:
        return self.models.get(name, _UNTRIED)

    def repository(self, name: str) -> RepositoryHistory:
        return self.repositories.get(name, _UNVISITED)

    def suite_recall(self, repository: str) -> float:
        """Of the repository's existing tests. All learning and planning take it from here."""
        caught = self.repository(repository).caught
        calibration = self.calibrations.get(repository)
        measured = calibration.findings.recall if calibration else SUITE_RECALL
        return min(COVERED_RECALL, max(measured, caught.total / caught.weight / HIGHEST_FAILURE_RATE))

    def revert_recall(self, repository: str) -> float:
        reverted = self.repository(repository).reverted
        return min(COVERED_RECALL, max(REVERT_RECALL, reverted.total / reverted.weight / HIGHEST_FAILURE_RATE))

    def catch(self, repository: str, context: Context) -> float:
        """The chance that a failed attempt at this task gets a `fail`."""
        if not context.armed:
            return 0.0
        tested = self.repository(repository).tested
        return tested.total / tested.weight * (COVERED_RECALL if context.covered else self.suite_recall(repository))


_UNTRIED = ModelHistory()
_UNVISITED = RepositoryHistory()
