"""The kNN strategy: open on the cheapest model that did well on similar tasks, and let the planner go on from there."""

from collections import Counter
from random import Random

from shunt.routing.choice import Choice
from shunt.routing.session_cascade import SessionCascade


class KnnCascade(SessionCascade):
    @property
    def is_cold(self) -> bool:
        return self.verdicts < self.settings.knn.cold_start_verdicts

    def open(self, rng: Random | None) -> Choice:
        if self.is_cold or not self.ask.neighbours:
            return super().open(rng)
        knn = self.settings.knn
        samples = Counter(each.model for each in self.ask.neighbours)
        passes = Counter(each.model for each in self.ask.neighbours if each.passed)
        for name in self.names:
            if samples[name] >= knn.min_samples and passes[name] / samples[name] >= knn.success_threshold:
                return self.certain(name, "neighbours")
        not_seen_failing = [name for name in self.names if samples[name] < knn.min_samples]
        return self.open_among(not_seen_failing or self.names, rng)
