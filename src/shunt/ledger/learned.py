"""The router as the ledger has made it: from this machine's events, and the lessons that came from its team."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from heapq import merge

import msgspec
from msgspec import Struct

from shunt.config.catalog import DEFAULT_POOLS
from shunt.config.load import Config
from shunt.events import CALIBRATION_PREFIX, Event
from shunt.ledger.store import Ledger
from shunt.ledger.team import local
from shunt.ledger.team.lessons import events_of
from shunt.pool import canonical_id
from shunt.routing.router import Router

CHECKPOINT = "router"


class _Checkpoint(Struct):
    shared: dict[str, str]
    names: dict[str, str]
    lessons_position: int
    router: bytes


class Learner:
    """It writes nothing but in `save`."""

    def __init__(self, ledger: Ledger, config: Config, shared: dict[str, str] | None = None) -> None:
        """`shared` stands in for the ledger's shared repositories, to learn ahead of a change to them."""
        self._config = config
        self._start(ledger, local.shared_paths(ledger) if shared is None else shared)
        self._saved_at = self.steps
        self._learn(ledger, lambda event: None)

    @property
    def steps(self) -> int:
        """It grows with every event and lesson."""
        return self.position + self._lessons_position

    @property
    def unsaved_steps(self) -> int:
        return self.steps - self._saved_at

    def catch_up(self, ledger: Ledger, tell: Callable[[Event], None] = lambda event: None) -> None:
        """`tell` is given each of this machine's new events."""
        shared = local.shared_paths(ledger)
        self._learn(ledger, tell)
        if shared != self._shared:
            told = self.position
            self._start(ledger, shared)
            self._learn(ledger, lambda event: None)
            for position, event in ledger.read(told):
                if position <= self.position:
                    tell(event)

    def save(self, ledger: Ledger) -> None:
        state = _Checkpoint(self._shared, self._names, self._lessons_position, self.router.dump())
        ledger.save_checkpoint(CHECKPOINT, self.position, msgspec.msgpack.encode(state))
        self._saved_at = self.steps

    def _start(self, ledger: Ledger, shared: dict[str, str]) -> None:
        self._shared, self._names = shared, _names(self._config) if shared else {}
        self._name_of = cache(partial(_name_of, self._names))
        # The router knows a team's repository by the first of its clones here.
        self._homes = {repository: path for path, repository in sorted(shared.items(), reverse=True)}
        settings = self._config.settings
        if stored := ledger.load_checkpoint(CHECKPOINT):
            # A checkpoint is only a cache: one that cannot be used is rebuilt from the log.
            with suppress(ValueError, msgspec.DecodeError):
                state = msgspec.msgpack.decode(stored[1], type=_Checkpoint)
                if (state.shared, state.names) == (shared, self._names):
                    self.router = Router(settings, state.router)
                    self.position, self._lessons_position = stored[0], state.lessons_position
                    return
        self.router = Router(settings, clones={path: self._homes[each] for path, each in shared.items()})
        self.position = self._lessons_position = 0

    def _learn(self, ledger: Ledger, tell: Callable[[Event], None]) -> None:
        for position, _, news in self._news(ledger):
            if isinstance(news, local.Stored):
                self._learn_lesson(news)
            else:
                self.router.observe(news)
                self.position = position
                tell(news)

    def _news(self, ledger: Ledger) -> Iterator[tuple[int, int, Event | local.Stored]]:
        """In the order that they reached this machine, so that every process comes to the same router."""
        own = ((position, 0, event) for position, event in ledger.read(self.position))
        if not self._shared:
            return own
        return merge(own, ((each.after, each.number, each) for each in local.lessons(ledger, self._lessons_position)))

    def _learn_lesson(self, stored: local.Stored) -> None:
        self._lessons_position = stored.number
        if home := self._homes.get(stored.repository):
            session_id = CALIBRATION_PREFIX * stored.calibration + stored.session
            for event in events_of(stored.lesson, session_id, home, self._name_of):
                self.router.observe(event, stored.member)


def _names(config: Config) -> dict[str, str]:
    """This machine's name for each model that it can route to, by the id that teammates know it by."""
    if config.custom_pool:
        return {canonical_id(model.model_id): model.name for model in reversed(config.custom_pool.models)}
    return {canonical_id(name): name for names in DEFAULT_POOLS.values() for name in names}


def _name_of(names: dict[str, str], model_id: str) -> str:
    return names.get(canonical_id(model_id), model_id)
