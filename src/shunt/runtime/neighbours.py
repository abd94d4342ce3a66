"""Keeps the kNN index in step with the ledger. It blocks, so the server gives it a thread of its own."""

import logging
from collections.abc import Iterator

import numpy as np

from shunt.attempts import Attempts
from shunt.config.load import Config
from shunt.errors import LedgerUnavailable
from shunt.events import Decision, Verdict
from shunt.ledger import tasks
from shunt.ledger.store import Ledger
from shunt.pool import Route
from shunt.routing.choice import Neighbour
from shunt.routing.knn import neighbours_of
from shunt.routing.task_index import TaskIndex
from shunt.upstream.embedder import Embedder, NoEmbedder, task_text

BUSY_SECONDS = 1.0
READ_BATCH = 1000
EMBED_BATCH = 16

log = logging.getLogger(__name__)


class Neighbours:
    """Never raises for the ledger's or the model's trouble: sessions are then routed without neighbours."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._ledger: Ledger | None = None
        self._corpus: Corpus | None = None

    def start(self) -> str | None:
        """Loads the model and the index. Returns a warning for the user, if there is one."""
        try:
            self._ledger = Ledger(self._config.ledger_path, busy_seconds=BUSY_SECONDS)
            self._corpus = Corpus(self._ledger, Embedder(self._config.settings.knn))
            self._corpus.refresh()
            return self._corpus.warning()
        except (NoEmbedder, LedgerUnavailable) as error:
            return f"Routing without similar tasks. {error}"

    def refresh(self) -> None:
        try:
            if self._corpus:
                self._corpus.refresh()
        except LedgerUnavailable as error:
            log.warning("The kNN index was not refreshed. %s", error)

    def find(self, session_id: str, task: str) -> tuple[Neighbour, ...] | None:
        """How models did on the tasks most like this one, which is stored for later sessions to find."""
        text = task_text(task)
        if not text:
            return None
        if self._corpus is None:
            self._save(session_id, text)
            return None
        embedder, k = self._corpus.embedder, self._config.settings.knn.k
        vector = embedder.embed(text)
        self._save(session_id, text, embedder.fingerprint, vector.tobytes())
        return None if self._corpus.foreign else self._corpus.index.neighbours(vector, k, self._corpus.outcomes)

    def close(self) -> None:
        if self._ledger:
            self._ledger.close()

    def _save(self, session_id: str, text: str, fingerprint: str | None = None, vector: bytes | None = None) -> None:
        try:
            if self._ledger:
                tasks.save_task(self._ledger, session_id, text, fingerprint, vector)
        except LedgerUnavailable as error:
            log.warning("The task of session %s was not stored. %s", session_id, error)


class Corpus:
    """The stored vectors, and the outcome of each of their sessions' decisions."""

    def __init__(self, ledger: Ledger, embedder: Embedder) -> None:
        self.embedder = embedder
        self._ledger = ledger
        self._position = 0
        self._sessions: dict[str, tuple[dict[str, Route], Attempts]] = {}
        self._empty()

    def refresh(self) -> None:
        with self._ledger.snapshot():
            self._read_outcomes()
            self._read_vectors()
            if not self.foreign and len(self.index) != tasks.count_embedded(self._ledger):
                # Older rows have been embedded or removed since they were read.
                self._empty()
                self._read_vectors()

    def outcomes(self, session_id: str) -> list[Neighbour]:
        session = self._sessions.get(session_id)
        return neighbours_of(session_id, *session) if session else []

    def warning(self) -> str | None:
        if self.foreign:
            return (
                f"Routing without similar tasks: the stored tasks were embedded with {self.foreign}, and the settings "
                f"now give {self.embedder.fingerprint}. Run `shunt reindex`."
            )
        waiting = tasks.count_tasks(self._ledger) - len(self.index)
        return f"Stored tasks that have no embedding yet: {waiting:,}. Run `shunt reindex`." if waiting else None

    def _empty(self) -> None:
        self.index = TaskIndex(self.embedder.dimension)
        self.foreign: str | None = None
        """The fingerprint of a stored vector that cannot be compared with new ones."""
        self._last_id = 0

    def _read_vectors(self) -> None:
        self.foreign = None
        while rows := tasks.embedded(self._ledger, self._last_id, READ_BATCH):
            for row in rows:
                if row.fingerprint != self.embedder.fingerprint:
                    self._empty()
                    self.foreign = row.fingerprint
                    return
                self.index.add(row.session_id, np.frombuffer(row.vector, np.float32))
                self._last_id = row.id

    def _read_outcomes(self) -> None:
        for position, event in self._ledger.read(self._position, (Decision, Verdict)):
            routes, attempts = self._sessions.setdefault(event.session_id, ({}, Attempts()))
            attempts.add(event)
            if isinstance(event, Decision):
                routes[event.decision_id] = event.route
            self._position = position


def reindex(ledger: Ledger, embedder: Embedder) -> Iterator[int]:
    """Embeds the outdated tasks, and yields the size of each batch once it is committed."""
    last_id = 0
    while batch := tasks.outdated(ledger, embedder.fingerprint, last_id, EMBED_BATCH):
        vectors = [(session_id, embedder.embed(text).tobytes()) for _, session_id, text in batch]
        tasks.save_vectors(ledger, embedder.fingerprint, vectors)
        last_id = batch[-1][0]
        yield len(batch)
