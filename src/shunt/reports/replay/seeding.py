"""Writes a matrix into the ledger: a `bench:` session for each task, with a decision for each model."""

from collections.abc import Iterator
from urllib.parse import quote

from msgspec.structs import replace

from shunt.events import BENCH_PREFIX, Context, Decision, Event, SessionClosed, SessionOpened
from shunt.ledger.store import Ledger
from shunt.pool import Route
from shunt.reports.replay.matrix import Matrix, Task
from shunt.reports.replay.recording import AGENT, call_for, decision_for, verdict_for
from shunt.routing.router import Choice


def session_id_of(task: Task) -> str:
    """It does not name the folder, so a copy of a matrix is known for one."""
    return f"{BENCH_PREFIX}{quote(task.group)}:{task.id}"


def import_task(ledger: Ledger, matrix: Matrix, task: Task, now: float) -> int:
    """Returns how many of the task's outcomes were new."""
    session_id = session_id_of(task)
    with ledger.transaction():
        known = {event.route.model for event in ledger.session_events(session_id) if isinstance(event, Decision)}
        new = [
            each.name
            for each in matrix.pool.models
            if (task.id, each.name) in matrix.results and each.name not in known
        ]
        if new:
            ledger.append(
                SessionOpened(session_id=session_id, at=now, agent=AGENT, repository=task.group),
                *(event for model in new for event in _outcome(matrix, task, model, now)),
                SessionClosed(session_id=session_id, at=now, reason="imported"),
            )
    return len(new)


def _outcome(matrix: Matrix, task: Task, model: str, now: float) -> Iterator[Event]:
    passed, cost = matrix.results[task.id, model]
    context = Context(AGENT, task.group, armed=True)
    decision = decision_for(session_id_of(task), now, Choice(Route(model), "imported"), "imported", context)
    decision = replace(decision, decision_id=f"{decision.session_id}:{quote(model)}")
    yield decision
    yield call_for(decision, cost)
    yield verdict_for(decision, passed, "proved" if passed else "still_failing")
