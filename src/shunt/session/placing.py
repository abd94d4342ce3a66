"""Where a request goes: to its session's route, unless one of the few things that change a route has happened."""

from dataclasses import dataclass

from shunt.agents.launch import AUTO, PIN
from shunt.errors import BadInput
from shunt.events import Call, CallKind, Decision, Fact
from shunt.pool import Model, Route
from shunt.session import words
from shunt.session.commands import Record, Steps
from shunt.session.decisions import Decisions
from shunt.session.inputs import RequestArrived
from shunt.session.moves import Moves
from shunt.session.orders import Orders
from shunt.session.reference import reference_of, servable
from shunt.session.setup import Setup
from shunt.session.turns import Turn


@dataclass(frozen=True, slots=True)
class Placement:
    model: Model
    reason: str
    effort: str | None = None
    """None leaves the agent's own."""
    moved: bool = False
    earlier_efforts: tuple[tuple[int, str | None], ...] = ()
    decision: Decision | None = None
    """The one whose route this is. None for a model that is called beside the route."""
    pause: float = 0.0
    """Seconds to wait before the call."""
    stands_in: bool = False
    is_fitted: bool = False
    """The request has been to this model before, and must go as it is."""


class Placer:
    def __init__(self, setup: Setup, decisions: Decisions, orders: Orders, moves: Moves) -> None:
        self._setup = setup
        self._decisions = decisions
        self._orders = orders
        self._moves = moves
        self._launched_manual = setup.launch is not None and setup.launch.manual
        self._asked_name: str | None = None
        self._served_name: str | None = None
        self._retry_names: set[str] = set()
        self._last_call_failed = False
        self._may_be_resuming = True
        self._unconfirmed_switch: Fact | None = None
        self._last_served: tuple[str, str | None] | None = None
        self._earlier_efforts: tuple[tuple[int, str | None], ...] = ()

    def take(self, decision: Decision) -> None:
        self._decisions.take(decision)
        self._asked_name = decision.requested_model

    def note_main_call(self, call: Call) -> None:
        self._moves.is_resumed = False
        if call.ending == "completed":
            self._orders.note_reply()
        self._last_call_failed = call.ending not in ("completed", "cancelled")
        self._served_name = call.fingerprint or self._served_name
        if call.usage:
            self._decisions.note_prompt_tokens(call.usage.prompt_tokens)

    def confirm_switch(self) -> Steps[None]:
        """A switch is a fact only once the user's model has answered."""
        if self._unconfirmed_switch:
            yield Record(self._unconfirmed_switch)
            self._unconfirmed_switch = None

    def place(
        self, request: RequestArrived, kind: CallKind, turn: Turn, opens_turn: bool, now: float
    ) -> Steps[Placement]:
        decisions, name = self._decisions, request.model_name
        if kind == "title":
            return Placement(request.reachable.cheapest, kind)
        if kind == "side" and decisions.current is None:
            return Placement(self._side_model(request) or request.reachable.cheapest, kind)
        if opens_turn or not decisions.pool.models:
            decisions.size_up(request, decisions.reference or reference_of(request, self._setup.config))
        changes_mode = kind == "main" and decisions.plan_mode.follow(request.conversation)
        if opens_turn and not turn.hooked:
            self._orders.read(turn)
        if decisions.current is None:
            yield from self._open(request, turn, now)
        elif kind == "main":
            yield from self._follow(request, decisions.current, turn, opens_turn, changes_mode, now)
        if opens_turn:
            self._orders.note_obeyed()
        # Under `shunt start`, any request may come from a new process of the agent.
        self._may_be_resuming = self._setup.launch is None or (self._may_be_resuming and kind != "main")
        model = self._routed(request) or (yield from self._replace_lost_route(request, turn, now))
        other = None
        if request.identity.as_asked and name != AUTO:
            other = self._named(request)
        elif kind != "main" and not self._is_known(name, model):
            other = self._named(request) if kind == "subagent" else self._side_model(request)
        if other and other.name != model.name:
            return Placement(other, kind, moved=decisions.moved)
        return self._on_route(request, kind, model)

    def _on_route(self, request: RequestArrived, kind: CallKind, model: Model) -> Placement:
        decision = self._decisions.current
        assert decision
        effort = self._decisions.effort_of(decision.route)
        if kind == "main":
            self._note_effort(model, effort, len(request.conversation))
        earlier = self._earlier_efforts if kind in ("main", "compaction") else ()
        return Placement(model, decision.reason, effort, self._decisions.moved, earlier, decision)

    def _note_effort(self, model: Model, effort: str | None, messages: int) -> None:
        """A change of effort on one model is marked where it happened, so that the cache before it still holds."""
        last, self._last_served = self._last_served, (model.name, effort)
        was_compacted = self._earlier_efforts and messages < self._earlier_efforts[-1][0]
        if last is None or last[0] != model.name or was_compacted:
            self._earlier_efforts = ()
        elif last[1] != effort and model.message_effort:
            self._earlier_efforts += ((messages, last[1]),)

    def _open(self, request: RequestArrived, turn: Turn, now: float) -> Steps[None]:
        name = request.model_name
        if name.startswith(PIN) or (self._launched_manual and name != AUTO):
            yield from self._pin(request, self._demanded(request), turn, now)
            yield from self._obey(request, turn, now)
        else:
            yield from self._route_anew(request, turn, now)

    def _follow(
        self, request: RequestArrived, decision: Decision, turn: Turn, opens_turn: bool, changes_mode: bool, now: float
    ) -> Steps[None]:
        decisions, name, old = self._decisions, request.model_name, self._decisions.reference
        is_renamed = changes_mode and not decision.manual and decisions.plan_mode.renames(self._asked_name, name)
        has_orders = opens_turn and (self._orders.hands_back or bool(self._orders.steps))
        if decision.manual and (name == AUTO or (opens_turn and self._orders.hands_back)):
            yield from self._route_anew(request, turn, now)
            has_orders = False
        elif not is_renamed and self._is_switch(request, decision, opens_turn):
            yield from self._switch(request, decision, turn, opens_turn, now)
        elif not decision.manual and (opens_turn or changes_mode):
            self._asked_name = name if is_renamed else self._asked_name
            new = reference_of(request, self._setup.config)
            is_new = old is not None and new != old and (is_renamed or new.model == old.model)
            if is_new:
                decisions.size_up(request, new)
            is_settled = has_orders or (
                old and is_new and (yield from self._moves.follow_reference(old, name, changes_mode, turn, now))
            )
            if opens_turn and not is_settled:
                yield from self._moves.start_turn(request, turn, now)
        elif not decision.manual:
            yield from self._moves.continue_turn(turn, now)
        if has_orders:
            yield from self._obey(request, turn, now)
        if decisions.plan_mode.is_on:
            yield from decisions.rise_for_plan_mode(turn, now)
        self._moves.is_resumed = False

    def _obey(self, request: RequestArrived, turn: Turn, now: float) -> Steps[None]:
        decisions, orders = self._decisions, self._orders
        if orders.hands_back and decisions.current and decisions.current.manual:
            yield from self._route_anew(request, turn, now)
            return
        if orders.hands_back:
            yield from decisions.judge(request, turn)
            yield from decisions.reopen(turn, words.AUTO_NOTE, now, always=True)
        if orders.steps:
            yield from decisions.go_up(orders.held, orders.steps, turn, now)

    def _route_anew(self, request: RequestArrived, turn: Turn, now: float) -> Steps[None]:
        decisions, steps = self._decisions, self._orders.steps
        decisions.size_up(request, reference_of(request, self._setup.config))
        if not steps:
            yield from decisions.judge(request, turn)
        yield from decisions.open(turn, request.model_name, steps, now)
        self._asked_name = request.model_name

    def _pin(self, request: RequestArrived, model: Model, turn: Turn, now: float) -> Steps[None]:
        self._decisions.size_up(request, Route(model.name, request.conversation.effort))
        yield from self._decisions.pin(turn, model, request.model_name, now)
        self._asked_name = request.model_name

    def _is_switch(self, request: RequestArrived, decision: Decision, opens_turn: bool) -> bool:
        name = request.model_name
        if name != AUTO and self._launched_manual and not decision.manual and self._asked_name != name:
            return True
        if name == self._asked_name or name in self._retry_names:
            return False
        if not name.startswith(PIN):
            if name == AUTO or (self._may_be_resuming and self._is_known(name, self._routed(request))):
                self._asked_name = name
                return False
            if self._last_call_failed and not opens_turn:
                self._retry_names.add(name)
                return False
        return True

    def _switch(
        self, request: RequestArrived, decision: Decision, turn: Turn, opens_turn: bool, now: float
    ) -> Steps[None]:
        model = self._demanded(request)
        if decision.manual and model.name == decision.route.model:
            self._asked_name = request.model_name
            return
        if not decision.manual:
            self._unconfirmed_switch = Fact(
                session_id=decision.session_id,
                at=now,
                decision_id=decision.decision_id,
                turn=max(turn.number - opens_turn, decision.turn),
                fact="manual-switch",
            )
        yield from self._pin(request, model, turn, now)

    def _is_known(self, name: str, routed: Model | None) -> bool:
        """Claude Code resumes under the name that the last reply gave, and that is not the user's choice."""
        served = (routed.name, routed.model_id) if routed else ()
        return name in (AUTO, self._asked_name, self._served_name, *served) or name in self._retry_names

    def _routed(self, request: RequestArrived) -> Model | None:
        decision, config = self._decisions.current, self._setup.config
        if decision is None:
            return None
        if decision.manual:
            return config.model(decision.route.model, request.vendor)
        if decision.reference and decision.route.model == decision.reference.model:
            return servable(decision.route.model, request, config)
        return request.reachable.find(decision.route.model)

    def _replace_lost_route(self, request: RequestArrived, turn: Turn, now: float) -> Steps[Model]:
        """The session's model has left the pool, or its key is gone."""
        decisions = self._decisions
        assert decisions.current and decisions.reference
        decisions.size_up(request, decisions.reference)
        if choice := (yield from decisions.stand_in(turn, decisions.current.route, (), None, now)):
            yield from decisions.move(turn, choice, "failover", now)
        else:
            yield from self._route_anew(request, turn, now)
        return self._routed(request) or request.reachable.cheapest

    def _side_model(self, request: RequestArrived) -> Model | None:
        """An agent asks a small model for a page's summary. The session's route would cost more than it does alone."""
        return servable(request.model_name, request, self._setup.config)

    def _named(self, request: RequestArrived) -> Model | None:
        return self._setup.config.model(request.model_name.removeprefix(PIN), request.vendor)

    def _demanded(self, request: RequestArrived) -> Model:
        if model := self._named(request):
            return model
        names = ", ".join(model.name for model in self._setup.config.pool(request.vendor).models)
        raise BadInput(
            f"Shunt has no model named {request.model_name.removeprefix(PIN)!r}. "
            f"Ask for one of {names}, or for {AUTO}, or add it to models.yaml."
        )
