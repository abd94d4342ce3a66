"""When an agent could have written to the tree. A change at any other time is somebody else's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from shunt.agents.base import MAIN_THREAD
from shunt.events import Call
from shunt.ledger import queries
from shunt.ledger.store import Ledger

Span: TypeAlias = tuple[float, float]

UNANSWERED_TOOL_SECONDS = 120.0
"""How long a sub-agent's or another session's tool is taken to run when nothing shows its end."""
EVENTS_LOOKED_BACK = 200


class Windows:
    def __init__(self) -> None:
        self._closed: list[Span] = []
        self._open: dict[str, float] = {}

    def open(self, thread: str, now: float) -> None:
        self._open.setdefault(thread, now)

    def close(self, thread: str, now: float) -> None:
        if thread in self._open:
            self._closed.append((self._open.pop(thread), now))

    def add(self, start: float, end: float) -> None:
        self._closed.append((start, end))

    def is_open(self, thread: str) -> bool:
        return thread in self._open

    def close_subagents(self, now: float) -> None:
        for thread in self._open.keys() - {MAIN_THREAD}:
            self.close(thread, now)

    def has_subagent_tool(self, now: float) -> bool:
        # A sub-agent that was stopped never answers its last tool call. The copy is for the verifier's thread.
        windows = self._open.copy().items()
        return any(thread != MAIN_THREAD and now - since < UNANSWERED_TOOL_SECONDS for thread, since in windows)

    def spans(self, now: float) -> list[Span]:
        return [*self._closed, *((since, now) for since in self._open.values())]


def rival_spans(ledger: Ledger, session_id: str, worktree: str | None, since_position: int) -> list[Span]:
    """When the tools of other sessions in this worktree ran, whichever process serves them."""
    calls: dict[str, list[Call]] = defaultdict(list)
    for _, call in ledger.read(max(since_position - EVENTS_LOOKED_BACK, 0), (Call,)):
        if isinstance(call, Call) and call.session_id != session_id and call.kind in ("main", "subagent"):
            calls[call.session_id].append(call)
    spans: list[Span] = []
    for rival, its_calls in calls.items():
        summary = queries.summary(ledger, rival)
        if summary and summary.worktree == worktree:
            spans += _tool_spans(its_calls, still_open=not summary.closed)
    return spans


def _tool_spans(calls: list[Call], *, still_open: bool) -> Iterator[Span]:
    for index, call in enumerate(calls):
        if call.stop_reason == "tool_use":
            start = call.at + call.latency_ms / 1000
            answers = (later.at for later in calls[index + 1 :] if later.at >= start and later.kind == call.kind)
            yield start, next(answers, start + UNANSWERED_TOOL_SECONDS * still_open)


def without(spans: list[Span], holes: Iterable[Span]) -> list[Span]:
    for hole_start, hole_end in holes:
        parts = (part for start, end in spans for part in ((start, min(end, hole_start)), (max(start, hole_end), end)))
        spans = [(start, end) for start, end in parts if start < end]
    return spans
