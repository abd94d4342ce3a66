"""`shunt review`"""

import sys
import time
from collections.abc import Callable, Iterator

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.cli.person import require_a_person
from shunt.config.paths import ledger_path
from shunt.events import RatingValue
from shunt.ledger.queries import SessionFilter
from shunt.ledger.store import Ledger
from shunt.reports import words
from shunt.reports.explain import explain
from shunt.reports.sessions import SessionRow, list_sessions
from shunt.reports.story import explain_lines
from shunt.runtime.feedback import Flag, flag, rate

FLAGS: dict[str, Flag] = {"g": "good", "b": "bad"}
RATINGS: dict[str, RatingValue] = {"l": "too-low", "a": "appropriate", "h": "too-high"}
KEYS = [
    "Did it work?  g good   b bad   s skip        u undo   e explain   q quit",
    "Before that, rate the route if you like:  l too-low   a appropriate   h too-high",
]


@click.command()
@click.option("--limit", "-n", type=click.IntRange(1, 10_000), default=20, show_default=True, help="How many.")
@json_option
def command(limit: int, as_json: bool) -> None:
    """Give your verdict on recent sessions that lack one, one key each. With --json, only list them."""
    if not as_json:
        require_a_person()
    with Ledger(ledger_path()) as ledger:
        rows = [row for row in list_sessions(ledger, SessionFilter(flagged=False), limit) if row.flag_target]
        if as_json:
            print_json(rows)
        elif rows:
            Review(ledger, rows).run()
        else:
            print_lines(["Nothing to review: no session is waiting for your verdict."])


class Review:
    """Each key is written to the ledger at once, so quitting loses nothing."""

    def __init__(self, ledger: Ledger, rows: list[SessionRow]) -> None:
        self._ledger, self._rows = ledger, rows
        self._place = 0
        self._undo: list[tuple[int, Callable[[], object]]] = []

    def run(self) -> None:
        print_lines(KEYS)
        self._show()
        for key in _keys():
            if key == "u":
                self._take_back()
            elif key == "q" or self._place == len(self._rows):
                break
            else:
                self._answer(key, self._rows[self._place])

    def _answer(self, key: str, row: SessionRow) -> None:
        # A live session may move on before the key is pressed, so the key speaks of the attempt that was shown.
        assert row.flag_target
        ledger, session_id = self._ledger, row.session_id
        turn, decision_id = row.flag_target.turn, row.flag_target.decision_id
        if key in FLAGS:
            flag(ledger, session_id, FLAGS[key], time.time(), turn, decision_id)
            self._move_on(FLAGS[key], lambda: flag(ledger, session_id, "clear", time.time(), turn, decision_id))
        elif key == "s":
            self._move_on("skipped", lambda: None)
        elif key in RATINGS:
            before = self._rating(session_id, turn)
            rate(ledger, session_id, RATINGS[key], time.time(), turn)
            self._undo.append((self._place, lambda: rate(ledger, session_id, before, time.time(), turn)))
            print_lines([f"  → rated {RATINGS[key]}. Did it work?"])
        else:
            print_lines(["", *explain_lines(explain(ledger, session_id)), "", *KEYS] if key == "e" else KEYS)

    def _rating(self, session_id: str, turn: int) -> RatingValue | None:
        decisions = explain(self._ledger, session_id).decisions
        return [each.rating for decision in decisions for each in decision.attempts if each.turn == turn][-1]

    def _move_on(self, answer: str, undo: Callable[[], object]) -> None:
        print_lines([f"  → {answer}"])
        self._undo.append((self._place, undo))
        self._place += 1
        self._show()

    def _take_back(self) -> None:
        print_lines(["  → undone" if self._undo else "  → nothing to undo"])
        if self._undo:
            self._place, undo = self._undo.pop()
            undo()
            self._show()

    def _show(self) -> None:
        if self._place == len(self._rows):
            print_lines(["", "That was the last. Press u to undo, or any other key to finish."])
            return
        row = self._rows[self._place]
        when = words.ago(row.active_at, time.time())
        lines = [
            f"[{self._place + 1}/{len(self._rows)}] {row.short_id}  {row.agent} in {row.place}, {when}",
            f"  {row.route}: {row.outcome}; {words.count(row.turns, 'turn')}, cost {row.cost}",
        ]
        if row.breakage:
            lines.append(f"  Tests that passed earlier are {words.breakage(row.breakage)}")
        print_lines(["", *lines, *([f"  Changed: {row.changed}"] if row.files else [])])


def _keys() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from (key for key in sys.stdin.read().lower() if not key.isspace())
        return
    while True:
        try:
            pressed = click.getchar()
        except (KeyboardInterrupt, EOFError):
            return
        # An arrow key or a paste comes as several characters at once, and must not be taken for answers.
        yield pressed.lower()
