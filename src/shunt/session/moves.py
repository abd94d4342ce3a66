"""What moves a routed session. At most one of these does in a turn, and the first that applies comes first:

the user's orders; a change in what the agent asks for; a cheap start that has lost its cover; a flag; a revert;
escalation; the return from a stand-in; a cold cache; the turn's depth.
"""

from itertools import dropwhile, pairwise

from shunt.attempts import Attempts, Outcome
from shunt.events import Decision, Event, Verdict
from shunt.pool import Model, Route
from shunt.session import words
from shunt.session.cache import Cache
from shunt.session.commands import ReadHistory, Steps
from shunt.session.decisions import Decisions
from shunt.session.inputs import RequestArrived
from shunt.session.orders import Orders
from shunt.session.setup import Setup
from shunt.session.turns import Turn

RETURN_SECONDS = 60.0
"""How long a session stays with a stand-in before it tries its own route again. Each try costs the cache, so the wait
doubles whenever a stand-in is needed again."""


class Moves:
    def __init__(self, setup: Setup, decisions: Decisions, orders: Orders, cache: Cache) -> None:
        self.is_resumed = False
        """The session has been closed since its last main call."""
        self.was_reverted = False
        """The edits of its last turn have been thrown away."""
        self._setup = setup
        self._decisions = decisions
        self._orders = orders
        self._cache = cache
        self._flags_taken: set[Outcome] = set()

    def depend_on_cover(self, now: float) -> bool:
        """Whether a turn's route can hang on whether the user supplied failing tests."""
        decision = self._decisions.current
        if decision is None or self._orders.hands_back:
            return True
        return (decision.context.covered and not decision.manual) or (self._is_free and self._cache.is_cold(now))

    def model_once_cold(self, turn: Turn, now: float) -> Steps[Model | None]:
        """Where the next turn would go if the cache had expired. None if it would stay."""
        return (yield from self._decisions.model_once_cold(turn, now)) if self._is_free else None

    def start_turn(self, request: RequestArrived, turn: Turn, now: float) -> Steps[None]:
        """For a turn in which the agent asks for what it did before."""
        setup, decisions, decision, held = self._setup, self._decisions, self._current, self._orders.held
        # `shunt bad` has already chosen the route of the turn that it opens.
        if decision.turn < turn.number and setup.launch and not held:
            yield from decisions.judge(request, turn)
        if (yield from decisions.leave_cheap_start(turn, now)) or decision.turn == turn.number:
            return
        # Read from the ledger, so that a flag from another terminal counts at the very next turn.
        history = (yield from ReadHistory((Decision, Verdict))) if setup.launch else []
        attempts = Attempts.of(history)
        if self._take_flag(history, attempts) and not (yield from decisions.rescue(turn, [decision.route], now)):
            return
        if setup.may_rescue and self.was_reverted and (yield from decisions.step_up(turn, now)):
            return
        if self.is_resumed and (yield from decisions.resume(turn, now)):
            return
        if held and decision.reason == "failover":
            yield from decisions.go_up(held, ["stay"], turn, now)
        elif not (held or (yield from self._go_back(turn, attempts, now))) and setup.launch:
            yield from self._fit(turn, attempts, now)

    def continue_turn(self, turn: Turn, now: float) -> Steps[None]:
        """With nobody at the keyboard, one turn may be the whole session, and a stand-in would keep all of it."""
        launch = self._setup.launch
        if launch and not launch.interactive and self._due_back(now):
            yield from self._go_back(turn, Attempts.of((yield from ReadHistory((Decision, Verdict)))), now)

    def follow_reference(self, old: Route, name: str, changes_mode: bool, turn: Turn, now: float) -> Steps[bool]:
        """The user has changed the effort, or the agent asks for another route as plan mode begins or ends."""
        decisions, decision = self._decisions, self._current
        new, route, is_planning = decisions.reference, decision.route, changes_mode and decisions.plan_mode.is_on
        assert new
        if new.model == old.model and route.effort is None:
            return False
        if self._orders.held or (decision.turn == turn.number and decision.reason == "rescue"):
            follows = yield from decisions.is_below_reference(turn, now)
        else:
            # Plan mode's own change of effort must not bring a rescuer down.
            follows = not changes_mode or route == old or new.model not in (old.model, route.model)
        if follows:
            note = None if is_planning else words.PLANNED_NOTE if changes_mode else words.EFFORT_NOTE
            yield from decisions.follow_reference(turn, "plan_mode" if is_planning else "reference", note, name, now)
        return follows

    @property
    def _current(self) -> Decision:
        assert self._decisions.current
        return self._decisions.current

    @property
    def _is_free(self) -> bool:
        """Whether a cold cache lets the planner choose afresh."""
        is_bound = self._current.manual or self._orders.held or self._decisions.plan_mode.is_on
        return self._setup.launch is not None and not is_bound

    def _due_back(self, now: float) -> Decision | None:
        """The decision that a stand-in took the session from, once its route may work again."""
        left, returns, due_at = None, 0, 0.0
        for last, decision in pairwise(self._decisions.all):
            if decision.reason == "failover":
                left, due_at = left or last, decision.at + RETURN_SECONDS * 2**returns
            elif decision.reason != "depth" or decision.route.model != last.route.model:
                left = None
            returns += decision.reason == "returned"
        if left is None or now < due_at or self._orders.held or left.route.model == self._current.route.model:
            return None
        return left if self._decisions.can_call(left.route.model, now) else None

    def _go_back(self, turn: Turn, attempts: Attempts, now: float) -> Steps[bool]:
        """Not while the stand-in's work is failing, since its own route may be the weaker."""
        is_failing = attempts.latest is not None and attempts.latest.verdict == "fail"
        left = self._due_back(now)
        return left is not None and not is_failing and (yield from self._decisions.go_back(left, turn, now))

    def _take_flag(self, history: list[Event], attempts: Attempts) -> bool:
        """Whether the route's latest work has a `bad` that nothing has been done about."""
        outcomes = (attempts.of_decision(self._current.decision_id), attempts.latest)
        flag = next((each for each in outcomes if each and each.reason == "bad"), None)
        if flag is None or flag in self._flags_taken:
            return False
        self._flags_taken.add(flag)
        decisions = (each for each in history if isinstance(each, Decision))
        since = list(dropwhile(lambda each: each.decision_id != flag.decision_id, decisions))[1:]
        return all(each.reason == "depth" for each in since)

    def _fit(self, turn: Turn, attempts: Attempts, now: float) -> Steps[None]:
        # While the work in hand is failing, this is no time to try something weaker.
        verdicts = [each.verdict for each in attempts.outcomes if each.verdict != "none"]
        may_go_down = self._is_free and verdicts[-1:] != ["fail"]
        note = words.COMPACTED_NOTE if self._cache.was_compacted else words.EXPIRED_NOTE
        if not (may_go_down and self._cache.is_cold(now) and (yield from self._decisions.reopen(turn, note, now))):
            yield from self._decisions.follow_depth(turn, now, may_go_down=may_go_down)
