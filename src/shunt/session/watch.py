"""Follows the tree through a session's turns, and separates the agent's work from everybody else's.

A snapshot is taken as a turn starts, whenever the agent's tools have all finished, and as the turn ends.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from shunt.events import Attempt, Call
from shunt.session import words
from shunt.session.blame import Finding, Work
from shunt.session.checks import Checks
from shunt.session.commands import Diff, Mix, Observation, Observe, Record, SetTimer, SnapshotHead, Steps
from shunt.session.edit_spans import EDIT_SECONDS, UNANSWERED_TOOL_SECONDS, Author, EditSpans, Other, matters
from shunt.session.inputs import CallEnded, RequestArrived
from shunt.session.prompts import asks_for_red_tests, asks_to_undo
from shunt.session.setup import Setup
from shunt.session.turns import Turn
from shunt.verify.assessment import Assessment
from shunt.verify.snapshots.capture import Snapshot

QUIET_SECONDS = 15.0
"""How long the agent must have been still before work that no hook has asked about is verified."""


class Changes:
    """The changes that one verdict will be about, by author."""

    def __init__(self, base: Snapshot) -> None:
        self.base = base
        """The tree just before the agent's first edit."""
        self.own: dict[str, Snapshot] = {}
        """Each file that the agent changed, with a snapshot that has it as the agent left it."""
        self.others: set[str] = set()
        """What others have changed since the base."""
        self.disputed: set[str] = set()
        self.decision_ids: list[str] = []
        self.touched = False
        """The agent's tools may have changed something that matters."""

    def add(self, snapshot: Snapshot, authors: Mapping[str, Author]) -> None:
        authors = {path: author for path, author in authors.items() if matters(path)}
        self.touched = self.touched or any(author is not Other.PERSON for author in authors.values())
        if not (self.own or self.disputed) and all(each in (Other.PERSON, Other.CHECKOUT) for each in authors.values()):
            self.base = snapshot
            return
        for path, author in authors.items():
            if author is Other.CHECKOUT and path in self.own and path not in self.others:
                self.own[path] = snapshot
            elif author is Other.UNKNOWN or (isinstance(author, str) and path in self.others):
                self.disputed.add(path)
            elif isinstance(author, Other):
                self.others.add(path)
            else:
                self.own[path] = snapshot
                self.decision_ids += [] if author in self.decision_ids else [author]

    def hand_to(self, decision_id: str, tree: Snapshot) -> None:
        """It takes on the agent's files as they now are, with whatever a formatter has made of them."""
        self.decision_ids = [decision_id]
        self.own = dict.fromkeys(self.own, tree)
        self.others -= self.own.keys()

    def without_others(self, tree: Snapshot) -> Steps[Snapshot]:
        sources: defaultdict[Snapshot, list[str]] = defaultdict(list)
        for path in sorted(self.others):
            sources[self.own.get(path, self.base)].append(path)
        for source, paths in sources.items():
            tree = yield from Mix(tree, source, paths)
        return tree


class Watch:
    def __init__(self, setup: Setup, checks: Checks) -> None:
        self.is_blind = False
        """The latest work could not be snapshotted."""
        self._setup = setup
        self._checks = checks
        self._spans = EditSpans()
        self._seen: Observation | None = None
        self._changes: Changes | None = None
        self._work: Work | None = None
        """The latest that was submitted for these changes."""

        self._turn: Turn | None = None
        self._by_tools = True
        """The agent edits while its tools run. Otherwise it edits just after a reply."""
        self._doubt: Assessment | None = None
        self._reported: frozenset[str] = frozenset()
        self._late_failure: Finding | None = None
        self._has_edited = False
        self._inherits_unfinished = False
        self._sent_back = False
        self._finished = False
        self._background_at: float | None = None
        self._unsettled = False

        self._decision_id: str | None = None
        self._attempt_start: Snapshot | None = None
        self._foreign: set[str] = set()
        self._recorded: tuple[str, set[str]] | None = None
        self._is_recorded_in_full = False

    @property
    def snapshot(self) -> Snapshot | None:
        return self._seen.snapshot if self._seen else None

    @property
    def has_main_tool(self) -> bool:
        return self._spans.has_main_tool

    @property
    def is_untouched(self) -> bool:
        return not (self._changes and self._changes.touched)

    def has_subagent_at_work(self, now: float) -> bool:
        """A teammate that idles is still listed as running, so the agent's word lapses when no call bears it out."""
        is_listed = self._background_at is not None and now - self._background_at < UNANSWERED_TOOL_SECONDS
        return is_listed or self._spans.has_subagent_tool(now)

    def note_background(self, running: bool, now: float) -> None:
        """What an agent that lists its sub-agents says of them as it stops."""
        self._background_at = now if running else None
        self._unsettled = self._unsettled or (running and self._decision_id is not None)
        if not running:
            self._spans.end_subagents(now)

    def follows(self, turn: Turn) -> bool:
        return self._turn is not None and self._turn.number == turn.number

    def begin(
        self, turn: Turn, by_tools: bool, doubt: Assessment | None, decision_id: str | None, now: float
    ) -> Steps[None]:
        """`doubt` is why no verdict can be given on this turn, if that is known already."""
        yield from self._end_turn(now)
        is_seen = yield from self._observe(now)
        if self._unsettled:
            yield from self._submit(is_seen, self._finished and not self.has_subagent_at_work(now), now)
        if not is_seen or doubt or not self._goes_on(decision_id):
            self._changes, self._work = Changes(self._seen.snapshot) if self._seen and is_seen else None, None
        self._inherits_unfinished = self._work is not None and not self._work.finished
        self._has_edited, self._late_failure = False, None
        self._turn, self._by_tools, self._doubt = turn, by_tools, doubt
        self._reported, self._sent_back, self._finished = frozenset(), False, False
        self._background_at = None
        self._start_attempt(None)
        if self.snapshot:
            self._checks.baseline.start_from(self.snapshot, now)

    def enter(self, turn: Turn, decision_id: str, now: float) -> Steps[None]:
        """For a worktree that the agent moved to during this turn. What it broke there is measured from HEAD."""
        self._checks.baseline.start_from((yield from SnapshotHead()), now)
        yield from self.begin(turn, True, words.ENTERED, decision_id, now)
        self._decision_id, self._finished, self._unsettled = decision_id, True, True
        self._checks.look_again()

    def record_unfinished(self) -> Steps[None]:
        """An interrupted turn's edits as they were last seen, since the user may have thrown them away since."""
        if self._unsettled and self._seen:
            yield from self._record_attempt(self._seen.started_at)
            self._is_recorded_in_full = self._recorded is not None

    def note_send_back(self, tests: Iterable[str]) -> None:
        """These must now pass, and whoever answers takes on the work so far."""
        self._reported = self._reported.union(tests)
        self._sent_back = True

    def note_late_failure(self, finding: Finding) -> None:
        """It came with this turn's prompt. Its tests must pass if the route that broke them edits on."""
        self._late_failure = finding

    def note_request(self, thread: str, now: float) -> Steps[None]:
        self._spans.end_tool(thread, now)
        if self._by_tools and self._spans.have_just_ended:
            yield from self._observe(now)

    def note_reply(self, request: RequestArrived, decision_id: str, is_main: bool, now: float) -> Steps[None]:
        if is_main and decision_id != self._decision_id:
            if self._decision_id:
                yield from self._observe(now)
                yield from self._record_attempt(now)
                self._start_attempt(decision_id)
            self._decision_id = decision_id
        if is_main and self._sent_back and self._changes and self.snapshot:
            self._changes.hand_to(decision_id, self.snapshot)
            self._sent_back = False
        if self._by_tools:
            self._spans.start_reply(request, decision_id, now)

    def note_call(self, ended: CallEnded, call: Call, turn: Turn, now: float) -> Steps[None]:
        self._spans.end_reply(ended.request)
        if call.decision_id is None or (self._by_tools and call.kind in ("side", "compaction")):
            return
        if not self._by_tools:
            # A side request is then one for a commit message, which comes just after the edits.
            start = now if call.kind == "main" else call.at - EDIT_SECONDS
            self._spans.add(start, now + EDIT_SECONDS, call.decision_id)
        elif call.stop_reason == "tool_use":
            self._spans.start_tool(ended.request.identity.thread, call.decision_id, ended.tools_at or now)
        elif ended.tools_at:
            self._spans.add(ended.tools_at, now + EDIT_SECONDS, call.decision_id)
        if call.kind == "subagent" and self._background_at:
            self._background_at = now
        if call.kind == "main" and self.follows(turn):
            self._turn, self._finished = turn, call.is_final
        self._unsettled = self._decision_id is not None
        yield SetTimer("quiet", QUIET_SECONDS if self._finished else None)
        if not self._by_tools:
            yield SetTimer("edits_applied", EDIT_SECONDS if self._finished else None)

    def settle(self, now: float, *, at_work: bool = False) -> Steps[None]:
        """Submits the turn's work so far. `at_work`: a sub-agent may be halfway through something."""
        if self._unsettled:
            at_work = at_work or self.has_subagent_at_work(now)
            yield from self._submit((yield from self._observe(now)), self._finished and not at_work, now)
            self._unsettled = at_work

    def settle_if_finished(self, now: float, *, at_work: bool) -> Steps[None]:
        """At once, so that what the user does next is no part of it."""
        if self._finished and self._by_tools:
            yield from self.settle(now, at_work=at_work)

    def close(self, now: float) -> Steps[None]:
        yield from self._end_turn(now)
        yield from self.settle(now)

    def is_outdated(self, finding: Finding, now: float) -> Steps[bool]:
        """Whether what it found broken may have been put right since."""
        if not (yield from self._observe(now)) or self.snapshot is None:
            return True
        changed = list(filter(matters, (yield from _diff(finding.work.tree, self.snapshot))))
        culprits = finding.work.files if finding.verdict.verdict == "fail" else None
        return not culprits.isdisjoint(changed) if culprits else bool(changed)

    def _end_turn(self, now: float) -> Steps[None]:
        yield SetTimer("edits_applied", None)
        yield SetTimer("quiet", None)
        yield from self.record_unfinished()
        self._spans.abandon(now)

    def _goes_on(self, decision_id: str | None) -> bool:
        """Work that nothing has looked at yet is verified together with the next turn's, if it is the same route's."""
        work, changes = self._work, self._changes
        if not (work and changes and work.decision_id == decision_id and self._checks.is_unasked(work)):
            return False
        meddled = changes.others if work.finished else changes.others & changes.own.keys()
        return not (self._doubt or changes.disputed or meddled)

    def _observe(self, now: float) -> Steps[bool]:
        seen = yield from Observe(self._seen)
        if seen is None:
            return False
        self._seen = seen
        if seen.edits is None:
            self._changes = self._attempt_start = None
            self._checks.start_anew(seen.snapshot, now)
            return True
        authors = self._spans.attribute(seen, seen.edits)
        self._foreign.update(path for path, author in authors.items() if isinstance(author, Other))
        if any(author is not Other.PERSON for author in authors.values()):
            self._is_recorded_in_full = False
        if self._changes:
            self._changes.add(seen.snapshot, authors)
        self._has_edited = self._has_edited or any(
            isinstance(by, str) and matters(path) for path, by in authors.items()
        )
        return True

    def _start_attempt(self, decision_id: str | None) -> None:
        self._decision_id, self._attempt_start, self._foreign, self._recorded = decision_id, self.snapshot, set(), None
        self._is_recorded_in_full = False

    def _record_attempt(self, now: float) -> Steps[None]:
        before, after = self._attempt_start, self.snapshot
        if self._is_recorded_in_full or not (self._turn and self._decision_id and before and after):
            return
        changed = set((yield from _diff(before, after)))
        if (changed or self._recorded) and self._recorded != (after.tree, self._foreign):
            self._recorded = (after.tree, set(self._foreign))
            yield Record(
                Attempt(
                    session_id=self._setup.session_id,
                    at=now,
                    decision_id=self._decision_id,
                    turn=self._turn.number,
                    before=before.tree,
                    after=after.tree,
                    files=tuple(sorted(changed - self._foreign)),
                    foreign_files=tuple(sorted(changed & self._foreign)),
                    head_before=before.head,
                    head_after=after.head,
                    undo_asked=asks_to_undo(self._turn.prompt or ""),
                )
            )

    def _submit(self, is_seen: bool, finished: bool, now: float) -> Steps[None]:
        self._unsettled = False
        turn, changes, tree = self._turn, self._changes, self.snapshot
        assert turn and self._decision_id
        self.is_blind = not (is_seen and changes and tree)
        if self.is_blind or not (changes and tree):
            yield from self._checks.record(self._decision_id, turn, words.UNSEEN, now)
            return
        yield from self._record_attempt(now)
        own = yield from changes.without_others(tree)
        author = changes.decision_ids[-1] if changes.decision_ids else self._decision_id
        doubt = self._doubt or (None if finished else words.UNFINISHED)
        if changes.disputed:
            doubt = doubt or words.disputed(min(changes.disputed))
        elif len(changes.decision_ids) > 1:
            doubt = doubt or words.TWO_ROUTES
        elif self._inherits_unfinished and not self._has_edited:
            doubt = doubt or words.NO_CHANGE
        reported, late = self._reported, self._late_failure
        if late and self._has_edited and late.work.decision_id == author and not asks_for_red_tests(turn.prompt or ""):
            reported = reported.union(late.verdict.broke)
        work = Work(
            decision_id=author,
            turn=turn,
            base=changes.base,
            own=own,
            tree=tree,
            files=frozenset({*changes.own, *changes.others, *changes.disputed}),
            changed=bool(changes.own) and any(map(matters, (yield from _diff(changes.base, own)))),
            touched=changes.touched,
            finished=finished,
            cut_short=author != self._decision_id,
            reported=reported,
            doubt=doubt,
        )
        self._work = yield from self._checks.submit(work, self._work, now)


def _diff(before: Snapshot, after: Snapshot) -> Steps[list[str]]:
    return [] if before.tree == after.tree else (yield from Diff(before, after))
