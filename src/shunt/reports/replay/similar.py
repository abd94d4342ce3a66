"""The kNN index of one pass over a matrix. It starts empty, as a new user's does."""

from shunt.reports.replay.matrix import Task
from shunt.routing.choice import Neighbour
from shunt.routing.task_index import TaskIndex, Vector


class SimilarTasks:
    def __init__(self, vectors: dict[str, Vector], k: int) -> None:
        """`vectors` are by task id, and leave out the tasks that have no text."""
        self._vectors = vectors
        self._k = k
        self._index = TaskIndex(len(next(iter(vectors.values()))))
        self._outcomes: dict[str, list[Neighbour]] = {}

    def find(self, task: Task) -> tuple[Neighbour, ...]:
        vector = self._vectors.get(task.id)
        return () if vector is None else self._index.neighbours(vector, self._k, self._outcomes.__getitem__)

    def add(self, task: Task, outcomes: list[Neighbour]) -> None:
        if task.id in self._vectors:
            self._index.add(task.id, self._vectors[task.id])
            self._outcomes[task.id] = outcomes
