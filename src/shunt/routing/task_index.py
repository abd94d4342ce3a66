"""Exact nearest-neighbour search over the embeddings of past tasks."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from shunt.routing.choice import Neighbour

Vector: TypeAlias = NDArray[np.float32]
"""Of unit length, so that a dot product is a cosine."""


class TaskIndex:
    def __init__(self, dimension: int) -> None:
        self._keys: list[str] = []
        self._vectors = np.empty((64, dimension), np.float32)

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, key: str, vector: Vector) -> None:
        if len(self) == len(self._vectors):
            self._vectors = np.concatenate([self._vectors, np.empty_like(self._vectors)])
        self._vectors[len(self)] = vector
        self._keys.append(key)

    def neighbours(
        self, vector: Vector, k: int, outcomes_of: Callable[[str], Sequence[Neighbour]]
    ) -> tuple[Neighbour, ...]:
        """The outcomes of the k nearest tasks that have any. Of equally near tasks, the latest come first."""
        nearest_first = np.argsort(np.einsum("ij,j->i", self._vectors[: len(self)], vector), kind="stable")[::-1]
        labelled = filter(None, (outcomes_of(self._keys[index]) for index in nearest_first))
        return tuple(outcome for outcomes in islice(labelled, k) for outcome in outcomes)
