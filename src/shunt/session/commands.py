"""What a session asks the runtime to do.

A session's steps are a generator. `result = yield from SomeCommand()` waits for the command, and later inputs wait
until the steps for this one are over. So a verification is not waited for: it reports back as an input.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from random import Random
from typing import Any, Generic, TypeAlias, TypeVar

from shunt.events import Allocation, Call, Decision, Event
from shunt.routing.router import Neighbour, Router
from shunt.session.baseline import Baseline
from shunt.session.inputs import Input, RequestArrived, SentRequest, Timer
from shunt.verify.assessment import Assessment, Demand
from shunt.verify.snapshots.capture import Snapshot
from shunt.verify.snapshots.edit_times import EditTimes

T = TypeVar("T")
Span: TypeAlias = tuple[float, float]


class Command(Generic[T]):
    __slots__ = ()

    def __iter__(self) -> "Steps[T]":
        result: T = yield self
        return result


Steps: TypeAlias = Generator[Command[Any], Any, T]


@dataclass(slots=True)
class Respond(Command[None]):
    to: Input
    answer: object = None


@dataclass(slots=True)
class SetTimer(Command[None]):
    """Replaces the timer of that name. None only cancels it."""

    timer: Timer
    seconds: float | None


@dataclass(slots=True)
class Record(Command[None]):
    event: Event


@dataclass(slots=True)
class ReadHistory(Command[list[Event]]):
    """This session's events, whichever process wrote them."""

    types: tuple[type[Event], ...] = ()
    """Empty for all."""


class LookForReactions(Command[bool]):
    """Records what has become of the repository's recent edits. True if this session's last were just reverted."""


class Claim(Command[bool]):
    """Takes the session's lease, unless another process holds it."""


class Release(Command[None]):
    pass


@dataclass(slots=True)
class Flag(Command[str | None]):
    """Records the user's verdict on the latest turn that did work. Gives the reason if it could not."""

    good: bool


@dataclass(slots=True)
class Consult(Command[T]):
    question: Callable[[Router], T]


@dataclass(slots=True)
class Decide(Command[Decision | None]):
    """Chooses and records in one transaction. If another process has decided since `previous`, its decision stands."""

    previous: Decision | None
    choose: Callable[[Router, Random], Decision | None]


@dataclass(slots=True)
class JudgeDepth(Command[Allocation]):
    request: RequestArrived
    turn: int
    task: str


@dataclass(slots=True)
class Refresh(Command[None]):
    """Sends the request again, to keep its cache. Always ends in one `RefreshEnded`."""

    sent: SentRequest
    call: Call


@dataclass(slots=True)
class FindNeighbours(Command[tuple[Neighbour, ...] | None]):
    task: str


@dataclass(frozen=True, slots=True)
class Checkout:
    worktree: str | None
    branch: str | None
    project: str | None
    baseline: Baseline


@dataclass(slots=True)
class FindWorktree(Command[str | None]):
    """The root of the repository's worktree that holds the folder, if one does."""

    folder: str


@dataclass(slots=True)
class UseWorktree(Command[Checkout]):
    """Later snapshots and tests are of this worktree. None is the one that Shunt was given."""

    root: str | None


@dataclass(frozen=True, slots=True)
class Observation:
    snapshot: Snapshot
    started_at: float
    """The snapshot holds every change from before this time."""
    edits: EditTimes | None
    """None when the last observation's snapshot is gone."""
    rival_spans: list[Span]
    """When the tools of other sessions in this worktree ran."""


@dataclass(slots=True)
class Observe(Command[Observation | None]):
    """Takes a snapshot, and finds what changed since the last observation. None when git cannot say."""

    last: Observation | None


class SnapshotHead(Command[Snapshot]):
    pass


@dataclass(slots=True)
class Diff(Command[list[str]]):
    before: Snapshot
    after: Snapshot


@dataclass(slots=True)
class Mix(Command[Snapshot]):
    """The base, with these files as they are in the source."""

    base: Snapshot
    source: Snapshot
    paths: list[str]


@dataclass(slots=True)
class StartTests(Command[None]):
    """Always ends in one `TestsFinished`. In a hurry, the first confirmed failure is the answer."""

    before: Snapshot
    after: Snapshot
    demand: Demand
    hurry: bool = False


class StopTests(Command[None]):
    """Ends the run of the last `StartTests` early."""


@dataclass(slots=True)
class TryTests(Command[Assessment | None]):
    """Runs the tests on one snapshot. None when they take longer than that; the run then goes on, to be a baseline."""

    snapshot: Snapshot
    demand: Demand
    seconds: float
