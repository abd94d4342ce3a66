"""`shunt up`, `shunt top` and `shunt auto`: what the user has asked for since the last turn, and what they are told."""

from shunt.agents import PLAIN_CLIENT
from shunt.agents.hooks import Answer
from shunt.pool import Route
from shunt.session import words
from shunt.session.commands import Steps
from shunt.session.decisions import STAND_INS, Decisions, Step
from shunt.session.prompts import Order, complains, order_in
from shunt.session.setup import Setup
from shunt.session.turns import Turn

_RISES = ("escalation", "rescue", "reverted", "plan_mode")


class Orders:
    def __init__(self, setup: Setup, decisions: Decisions) -> None:
        self.hands_back = False
        self.steps: list[Step] = []
        """Those asked for since any `shunt auto`."""
        self._setup = setup
        self._decisions = decisions
        self._is_unanswered = False
        """The latest turn went up on an order, and no model has answered it."""
        self._has_offered = False

    @property
    def held(self) -> Route | None:
        """The user asked for a stronger route, so only their word brings the session below this one."""
        held = None
        for decision in self._decisions.all:
            if decision.reason == "asked" or (held and decision.reason in _RISES):
                held = decision.route
            elif decision.reason not in STAND_INS:
                held = None
        return held

    def read(self, turn: Turn) -> None:
        """For an agent with no hooks. A plain client may be passing on the words of anybody."""
        order = order_in(turn.prompt or "") if self._setup.client is not PLAIN_CLIENT else None
        if order and order.moves_route:
            self._note(order)

    def answer(self, order: Order, turn: Turn, now: float) -> Steps[Answer]:
        self._note(order)
        decisions, current, notice = self._decisions, self._decisions.current, words.HANDED_BACK
        if self.steps:
            route = None if self.hands_back else (yield from decisions.route_after(self.held, self.steps, turn, now))
            notice = words.going_up(order.word, route, current.route if current else None)
        context = words.NOT_A_COMMAND.format(word=order.word)
        return Answer(context=context, notice=notice) if order.has_more else Answer(instead=notice)

    def offer(self, prompt: str, turn: Turn, now: float) -> Steps[Answer]:
        """A complaint only brings this offer. Nothing is routed by it or learned from it."""
        decisions = self._decisions
        if self._has_offered or self.steps or not complains(prompt):
            return Answer()
        if not (decisions.current and decisions.reference and (yield from decisions.is_below_reference(turn, now))):
            return Answer()
        self._has_offered = True
        return Answer(notice=words.offer_up(decisions.current.route, decisions.reference))

    def note_obeyed(self) -> None:
        self.hands_back, self.steps, self._is_unanswered = False, [], bool(self.steps)

    def note_reply(self) -> None:
        self._is_unanswered = False

    def _note(self, order: Order) -> None:
        if order.word == "auto":
            self.hands_back, self.steps = True, []
        elif order.word == "top":
            self.steps.append("top")
        else:
            # After Esc, the agent offers the same prompt to be edited and sent again.
            is_repeat = self._is_unanswered and order.has_more and not self.steps
            self.steps.append("stay" if is_repeat else "up")
