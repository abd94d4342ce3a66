"""What a teammate's router is told of a session. Only the fields named here leave the machine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeAlias

import msgspec
from msgspec import Raw, Struct

from shunt.events import (
    Allocation,
    Call,
    Candidate,
    Context,
    Decision,
    Depth,
    Event,
    Grade,
    Reaction,
    ReactionValue,
    Reason,
    SessionClosed,
    Signal,
    Source,
    Verdict,
    VerdictValue,
)
from shunt.pool import Route, Usage


class _Step(Struct, omit_defaults=True, tag_field="type"):
    decision: int
    """Counts the session's decisions from 0."""
    turn: int


class Decided(_Step, tag="decision"):
    route: Route
    depth: Depth = "baseline"
    cached_tokens: int = 0
    rescue: tuple[Candidate, ...] | None = None
    """For a rescue, the chances that the failed model and this one were given."""


class Worked(_Step, tag="work"):
    """A decision's first main call, or the sum of others."""

    cost_usd: float | None
    first: Route | None = None
    usage: Usage | None = None


class Signalled(_Step, tag="signal"):
    pass


class Judged(_Step, tag="verdict"):
    verdict: VerdictValue
    reason: Reason
    source: Source
    covered: bool = False


class Reacted(_Step, tag="reaction"):
    reaction: ReactionValue


class Graded(_Step, tag="grade"):
    task: str
    statement: str
    """A commit's id, and a digest."""
    solved: bool
    verdict: VerdictValue
    reason: Reason


class Closed(_Step, tag="closed"):
    pass


Step: TypeAlias = Decided | Worked | Signalled | Judged | Reacted | Graded | Closed

_decode_list = msgspec.json.Decoder(list[Raw]).decode
_decode_step: Callable[[Raw], Step] = msgspec.json.Decoder(Step).decode


class LessonWriter:
    """Of one session. Calls and signals wait for its next other step, so that a long turn makes one lesson."""

    def __init__(self, public: Callable[[Route], Route]) -> None:
        self._public = public
        self._decisions: dict[str, tuple[int, Route]] = {}
        self._called: set[int] = set()
        self._waiting: list[Step] = []

    def add(self, event: Event) -> list[Step]:
        if isinstance(event, Decision):
            self._decisions[event.decision_id] = len(self._decisions), event.route
        if isinstance(event, SessionClosed):
            return self._with_waiting(Closed(len(self._decisions) - 1, 0)) if self._decisions else []
        if (known := self._decisions.get(getattr(event, "decision_id", ""))) is None:
            return []
        number, route = known
        match event:
            case Call() if event.kind != "refresh" and event.ending in ("completed", "cancelled"):
                self._add_call(number, route, event)
            case Signal() if (signal := Signalled(number, event.turn)) not in self._waiting:
                self._waiting.append(signal)
            case Decision():
                return self._with_waiting(self._decided(number, event))
            case Verdict():
                said = (event.verdict, event.reason, event.source, event.covered)
                return self._with_waiting(Judged(number, event.turn, *said))
            case Reaction():
                return self._with_waiting(Reacted(number, event.turn, event.reaction))
            case Grade():
                found = (event.task, event.statement, event.solved, event.verdict, event.reason)
                return self._with_waiting(Graded(number, 1, *found))
        return []

    def _with_waiting(self, step: Step) -> list[Step]:
        steps, self._waiting = [*self._waiting, step], []
        return steps

    def _add_call(self, number: int, route: Route, call: Call) -> None:
        if number not in self._called and call.kind == "main" and call.model == route.model:
            self._called.add(number)
            served = self._public(Route(call.model, call.effort))
            self._waiting.append(Worked(number, call.turn, call.cost_usd, served, call.usage))
            return
        sums = (each for each in self._waiting if isinstance(each, Worked) and not each.first)
        if work := next((each for each in sums if each.decision == number), None):
            work.turn = max(work.turn, call.turn)
            work.cost_usd = None if work.cost_usd is None or call.cost_usd is None else work.cost_usd + call.cost_usd
        else:
            self._waiting.append(Worked(number, call.turn, call.cost_usd))

    def _decided(self, number: int, decision: Decision) -> Decided:
        rescue = None
        if decision.reason == "rescue":
            models = {route.model for _, route in list(self._decisions.values())[-2:]}
            rescue = tuple(
                Candidate(route.model, each.chance, effort=route.effort)
                for each in decision.candidates
                if each.model in models and (route := self._public(Route(each.model, each.effort)))
            )
        depth = decision.allocation.judged_depth or "baseline"
        route = self._public(decision.route)
        return Decided(number, decision.turn, route, depth, decision.context.cached_tokens, rescue)


def events_of(lesson: str, session_id: str, repository: str, name_of: Callable[[str], str]) -> Iterator[Event]:
    """A lesson as the router reads it. A step that this Shunt does not know, from a newer one, is skipped."""
    with suppress(msgspec.DecodeError):
        for raw in _decode_list(lesson):
            with suppress(msgspec.DecodeError):
                yield _event_of(_decode_step(raw), session_id, repository, name_of)


def _event_of(step: Step, session_id: str, repository: str, name_of: Callable[[str], str]) -> Event:
    decision_id, turn = f"{session_id}-{step.decision}", step.turn
    match step:
        case Decided():
            return Decision(
                session_id=session_id,
                at=0,
                decision_id=decision_id,
                turn=turn,
                route=Route(name_of(step.route.model), step.route.effort),
                provider="",
                reason="planned" if step.rescue is None else "rescue",
                strategy="",
                context=Context("", repository, cached_tokens=step.cached_tokens),
                candidates=tuple(Candidate(name_of(c.model), c.chance, effort=c.effort) for c in step.rescue or ()),
                previous_id=f"{session_id}-{step.decision - 1}" if step.decision else None,
                allocation=Allocation(step.depth, judge_model="a teammate's"),
            )
        case Worked():
            return Call(
                session_id=session_id,
                at=0,
                decision_id=decision_id,
                turn=turn,
                kind="main" if step.first else "subagent",
                dialect="messages",
                provider="",
                model=name_of(step.first.model) if step.first else "",
                effort=step.first.effort if step.first else None,
                ending="completed",
                latency_ms=0,
                usage=step.usage,
                cost_usd=step.cost_usd if 0 <= (step.cost_usd or 0) < 1e9 else None,
            )
        case Signalled():
            return Signal(session_id=session_id, at=0, decision_id=decision_id, turn=turn, kind="tool_error")
        case Judged():
            return Verdict(
                session_id=session_id,
                at=0,
                decision_id=decision_id,
                turn=turn,
                verdict=step.verdict,
                reason=step.reason,
                source=step.source,
                covered=step.covered,
            )
        case Reacted():
            return Reaction(session_id=session_id, at=0, decision_id=decision_id, turn=turn, reaction=step.reaction)
        case Graded():
            return Grade(
                session_id=session_id,
                at=0,
                decision_id=decision_id,
                task=step.task,
                statement=step.statement,
                solved=step.solved,
                verdict=step.verdict,
                reason=step.reason,
            )
        case Closed():
            return SessionClosed(session_id=session_id, at=0, reason="idle")
