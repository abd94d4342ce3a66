"""Which routes are run, and what a task is expected to cost on each."""

import time
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from shunt.config.load import Config
from shunt.config.settings import RouterSettings
from shunt.errors import BadInput
from shunt.events import Context
from shunt.ledger.calibration import Try
from shunt.pool import EFFORTS, Model, Pool, Route, Usage
from shunt.routing.choice import Ask
from shunt.routing.priors import served_effort
from shunt.routing.router import Router
from shunt.session.inputs import RequestArrived
from shunt.session.reference import pool_with, reference_of, servable
from shunt.upstream.credentials import Credential, Keyring
from shunt.upstream.prices import cost_of

_ENOUGH_TRIES = 3
_A_STATEMENT = Usage(input_tokens=25_000, output_tokens=1500)
"""A guess, not measured: the agent's own prompt and a patch, and a page in reply."""


class Routes:
    """As seen from the first request of the agent, when it is left to itself."""

    def __init__(self, request: RequestArrived, credential: Credential | None, config: Config) -> None:
        self.reference = reference_of(request, config)
        self.requested_model = request.model_name
        self.pool = pool_with(self.reference, request, config)
        self._request, self._credential, self._config = request, credential, config

    def model_of(self, route: Route) -> Model:
        return self._model(route.model)

    def named(self, names: Sequence[str], tried: Sequence[Try]) -> dict[Route, str]:
        """A name that amounts to the reference, or to a route that has been run or named, stands for that route."""
        chosen: dict[Route, str] = {}
        for name in names:
            chosen.setdefault(self._known_as(self._parse(name), [*(each.route for each in tried), *chosen]), name)
        return chosen

    def _parse(self, name: str) -> Route:
        model_name, _, effort = name.rpartition(":")
        if self.pool.find(name) or not model_name:
            model_name, effort = name, ""
        model = self._model(model_name)
        if effort and effort not in (efforts := EFFORTS if model.efforts is None else model.efforts):
            remedy = f"It takes {', '.join(efforts)}." if efforts else "It takes none, so name the model alone."
            raise BadInput(f"--routes: {model.name} has no effort {effort!r}. {remedy}")
        if not self.pool.find(model.name):
            self.pool = Pool.of([*self.pool.models, model])
        return Route(model.name, effort or None)

    def promising(self, router: Router, ask: Ask, tried: Sequence[Try]) -> list[Route]:
        had = [model for model in ask.pool.models if not self._request.lacks(model)]
        ask = replace(ask, pool=Pool(tuple(had))) if had else ask
        rivals = (self._known_as(route, [each.route for each in tried]) for route in router.rivals(ask))
        return list(dict.fromkeys([self.reference, *rivals]))

    def among(self, route: Route, others: Sequence[Route]) -> Route:
        """The one of these that a teammate's route amounts to, if any does."""
        return self._known_as(route, others) if self.pool.find(route.model) else route

    def ask(self, agent: str, repository: str, settings: RouterSettings) -> Ask:
        return Ask(self.pool, Context(agent, repository), reference=self.reference, settings=settings)

    def expected_usd(self, route: Route, router: Router, ask: Ask, tried: Sequence[Try]) -> float | None:
        costs = [each.cost_usd for each in tried if each.route == route and each.cost_usd is not None]
        return fmean(costs) if len(costs) >= _ENOUGH_TRIES else router.task_cost(ask, route)

    def statement_usd(self) -> float | None:
        return cost_of(self.model_of(self.reference), _A_STATEMENT, time.time())

    def uses_the_plan(self, route: Route) -> bool:
        provider = self.model_of(route).provider
        return Keyring(self._config).access(provider, next(iter(provider.base_urls)), self._credential).subscription

    def _model(self, name: str) -> Model:
        if model := self.pool.find(name) or servable(name, self._request, self._config):
            return model
        if unreachable := self._config.pool(self._request.vendor).find(name):
            raise Keyring(self._config).missing_key([unreachable.provider])
        names = ", ".join(model.name for model in self.pool.models)
        raise BadInput(f"--routes: Shunt has no model named {name!r}. Choose among {names}, or add it to models.yaml.")

    def _known_as(self, route: Route, others: Sequence[Route]) -> Route:
        model = self.model_of(route)

        def sent(each: Route) -> str | None:
            effort = each.effort or self.reference.effort
            return effort if model.efforts is None else served_effort(model, effort)

        known = (self.reference, *others)
        return next((each for each in known if each.model == route.model and sent(each) == sent(route)), route)
