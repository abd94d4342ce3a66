"""The answer of `shunt calibrate --list`."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from shunt.calibrate.tasks import Author, Skipped, SkipReason, Task
from shunt.reports import words

_WHY: dict[SkipReason, str] = {
    "no_code": "no change to the source",
    "no_tests": "no change to the tests",
    "too_large": "too large for one task",
    "not_a_task": "a revert, a version bump, a change of style, a repeat or the first commit",
    "not_fetched": "files that this clone has not fetched",
    "passes_before": "the tests pass without the change",
    "environment": "the tests do not pass here today, even with the change",
    "flaky": "the tests do not give the same result every time",
    "unfair": "no other solution could be expected to pass the tests",
    "switched_off": "switched off or deleted",
}
_STATEMENT: dict[Author | None, str] = {"message": "commit's", "model": "model's", "user": "yours", None: "to write"}


class TaskList(Struct, frozen=True):
    tasks: list[Task]
    skipped: list[Skipped]
    folder: str
    """Where the tasks' files are."""
    note: str | None
    """Why there are fewer tasks than were wanted, and what would bring more."""
    tested: int
    """The commits whose tests this search ran."""
    seconds: float


def lines(found: TaskList) -> Iterator[str]:
    if found.tasks:
        yield f"{'Commit':12}  {'Date':10}  Lines  Tests  Statement  Subject"
        for task in sorted(found.tasks, key=lambda task: task.date, reverse=True):
            subject = task.subject if len(task.subject) <= 64 else f"{task.subject[:61]}..."
            figures = f"{task.lines:5}  {len(task.tests):5}"
            yield f"{task.commit[:12]}  {task.date}  {figures}  {_STATEMENT[task.stated_by]:9}  {subject}"
        yield ""
    if found.skipped:
        yield "Skipped commits:"
        for reason, count in Counter(skipped.reason for skipped in found.skipped).most_common():
            yield f"{count:5}  {_WHY[reason]}"
            example = next(skipped for skipped in found.skipped if skipped.reason == reason)
            if reason in ("environment", "unfair") and example.detail:
                yield f"{'':7}{example.commit[:12]}: {example.detail}"
        yield ""
    if found.tasks:
        yield f"{words.count(len(found.tasks), 'task')}. To read, edit or switch off: {found.folder}"
    if any(task.statement is None for task in found.tasks):
        yield "A model will write the statements marked `to write`, unless you write them first."
    if found.note:
        yield found.note
