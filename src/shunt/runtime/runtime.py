"""The front door: a request or a hook comes in, goes to its session, and is answered."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import datetime

from shunt.agents.conversation import Conversation
from shunt.agents.hooks import Answer, Hook
from shunt.agents.launch import AUTO
from shunt.config.load import Config
from shunt.errors import BudgetSpent, ContextOverflow, ShuntError, UpstreamDown
from shunt.ledger.store import Ledger
from shunt.ledger.team.budgets import Standing, current_standing
from shunt.pool import Pool
from shunt.runtime.calls import Caller, ModelCall, Setback
from shunt.runtime.mailbox import Mailbox
from shunt.runtime.replies import EVENT_STREAM, Reply, Stream
from shunt.runtime.services import Services
from shunt.runtime.session_id import SessionIds
from shunt.runtime.sessions import Sessions
from shunt.runtime.tasks import spawn
from shunt.runtime.worktrees import Worktree
from shunt.session.inputs import CallFailed, CloseReason, HookFired, RequestArrived, RequestEnded
from shunt.session.placing import Placement
from shunt.session.setup import Launch
from shunt.upstream.credentials import Credential
from shunt.verify.pruning import prune

TEND_SECONDS = 0.25
PRUNE_SECONDS = 3600

log = logging.getLogger(__name__)


class Runtime:
    def __init__(
        self, config: Config, worktrees: dict[str | None, Worktree], token: str | None, launch: Launch | None = None
    ) -> None:
        self.config = config
        self.launch = launch
        self.hooks_heard = False
        self.services = Services(config, token, launched=launch is not None)
        self.sessions = Sessions(self.services, worktrees, launch)
        self._worktrees = list(worktrees.values())
        self._session_ids = SessionIds(self.sessions, self.services.aliases, launch)

    async def start(self) -> None:
        await self.services.open()
        await self._catch_up()
        if any(worktree.settings.strategy == "knn_semantic_cascade" for worktree in self._worktrees):
            await self.services.similar_tasks.load()
        await self._look_for_reactions()
        self._chores = [spawn(self._tend()), spawn(self._prune())]

    async def stop(self, reason: CloseReason, progress: Callable[[str], None]) -> None:
        self.services.verifying.progress = progress
        await self.sessions.close_all(reason)
        self.services.verifying.skip()
        for chore in self._chores:
            chore.cancel()
        await self._look_for_reactions()
        await self.services.reactions.close()
        await self.services.leases.tend()
        await self.services.close()

    def reach(self, conversation: Conversation) -> tuple[Credential | None, str, Pool]:
        """The agent's credential, the vendor that it speaks to, and the models that can be called for it."""
        keyring = self.services.keyring
        credential = keyring.brought(conversation.headers, conversation.dialect)
        usual = self.launch.vendor if self.launch else conversation.api.vendor
        vendor = (credential and credential.vendor) or usual
        pool = self.config.pool(vendor)
        reachable = tuple(model for model in pool.models if keyring.can_call(model.provider, credential))
        if not reachable:
            raise keyring.missing_key([model.provider for model in pool.models])
        return credential, vendor, Pool(reachable)

    async def serve(self, conversation: Conversation, query: str, stream: Stream) -> Reply | None:
        """None when the reply went out on the stream."""
        conversation.require_messages()
        model_name = conversation.body.get("model", str) or AUTO
        credential, vendor, reachable = self.reach(conversation)
        client, identity = self._session_ids.identify(conversation)
        news = client.news(conversation, identity)
        known = self.services.accounts.open_to(credential, time.time())
        request = RequestArrived(conversation, identity, news, model_name, vendor, reachable, self.hooks_heard, known)
        session_id = await self._session_ids.session_id(conversation, client, identity)
        mailbox = self.sessions.get(session_id, client, lambda: client.named_folder(conversation))
        try:
            return await self._answer(mailbox, Caller(request, credential, query, stream))
        except BudgetSpent as spent:
            headers = {"x-should-retry": "false", "X-Shunt-Session-Id": mailbox.id}
            return Reply(client.budget_status, "application/json", conversation.api.render_error(spent), headers)
        finally:
            mailbox.post(RequestEnded(request))
            self.sessions.touch(mailbox)

    async def answer_hook(self, hook: Hook) -> Answer:
        assert self.launch
        self.hooks_heard = True
        mailbox = self.sessions.get(hook.session_id, self.launch.agent, lambda: hook.cwd)
        try:
            answer: Answer = await mailbox.ask(HookFired(hook))
        finally:
            self.sessions.touch(mailbox)
        return answer if hook.agent_id else answer.joined(Answer(notice=self.services.accounts.take_news()))

    async def _answer(self, mailbox: Mailbox, caller: Caller) -> Reply | None:
        """Calls where the session says, until a model answers or the session gives up."""
        request = caller.request
        placement: Placement | None = await mailbox.ask(request)
        owed: Setback | None = None
        while placement:
            if placement.pause:
                await asyncio.sleep(placement.pause)
            try:
                result = await ModelCall(self.services, mailbox, caller, placement).run()
            except ShuntError:
                # If a stand-in cannot take the request, the agent is owed its own model's error, and not that one.
                if not placement.stands_in:
                    raise
                placement = await mailbox.ask(CallFailed(request, "refused"))
                continue
            if not isinstance(result, Setback):
                return result
            owed, headers = owed if placement.stands_in else result, result.reply.headers
            may_retry = headers.get("x-should-retry") != "false"
            placement = await mailbox.ask(CallFailed(request, result.failure.kind, result.failure.wait, may_retry))
        assert owed
        return await give_up(owed, caller.stream)

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(TEND_SECONDS)
            try:
                await self._catch_up()
                self.sessions.tend()
                await self.services.leases.tend()
            except Exception:
                log.exception("The periodic check of open sessions failed.")

    async def _look_for_reactions(self) -> None:
        for repository in {worktree.repository for worktree in self._worktrees if worktree.repository}:
            await self.services.reactions.look(repository)

    async def _catch_up(self) -> None:
        """With the ledger, and with what the budgets count there."""
        budget, journal = self.services.budget, self.services.journal
        is_daily, in_team = self.config.settings.budget.max_daily_usd is not None, bool(self.config.team_url)
        if not (is_daily or in_team):
            await journal.sync()
            return
        midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()

        def read(ledger: Ledger) -> tuple[float, Standing]:
            today_usd = ledger.spent_since(midnight) if is_daily else 0.0
            return today_usd, current_standing(ledger, time.time()) if in_team else Standing()

        counted = dict(budget.counted_usd)
        if (spent := await journal.run(read)) and not journal.trouble:
            budget.correct(*spent, counted)

    async def _prune(self) -> None:
        # The first snapshot of a large tree is slow, and a reply would have to wait for it.
        for worktree in self._worktrees:
            if worktree.arming.armed:
                await worktree.snapshot()
        while True:
            await asyncio.to_thread(prune, self.config.data_dir, self.config.settings.capture, time.time())
            await asyncio.sleep(PRUNE_SECONDS)


async def give_up(setback: Setback, stream: Stream) -> Reply | None:
    if not stream.started:
        return setback.reply
    failure = setback.failure
    error = ContextOverflow(failure.message) if failure.kind == "overflow" else UpstreamDown(failure.message)
    await stream.write(
        setback.reply.body if setback.reply.content_type == EVENT_STREAM else setback.exchange.fail(error)
    )
    return None
