"""A session with all that is around it in memory: a tree, a suite, a ledger, a clock and an agent. Nothing sleeps.

The suite has one test for each word after `BUG:` in any file, and that test fails while the word is there.
"""

import json
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from shunt.agents import AGENTS
from shunt.agents.conversation import Conversation
from shunt.agents.hooks import BackgroundTask, Hook
from shunt.attempts import Attempts
from shunt.events import Allocation, Attempt, Call, Decision, Verdict
from shunt.pool import Usage
from shunt.routing.router import Router
from shunt.session import commands
from shunt.session.baseline import Baseline
from shunt.session.budget import Budget
from shunt.session.commands import Checkout, Observation
from shunt.session.inputs import (
    CallEnded,
    CallFailed,
    CloseAsked,
    HookFired,
    RefreshEnded,
    ReplyStarted,
    RequestArrived,
    RequestEnded,
    SentRequest,
    TestsFinished,
    TimerFired,
)
from shunt.session.session import Session
from shunt.session.setup import Launch, Setup
from shunt.upstream.breaker import Breaker
from shunt.upstream.prices import cost_of
from shunt.verify.assessment import Assessment
from shunt.verify.compare.required import required_by
from shunt.verify.snapshots.capture import Snapshot
from shunt.verify.snapshots.edit_times import EditTimes
from shunt.wire.body import Body
from tests.support.configs import configured

CLAUDE = AGENTS["claude"]
ROOT = "/repo"
THREE_MODELS = """
providers: {mock: {base_url: "http://127.0.0.1:9/v1", dialects: [messages]}}
models:
  small: {provider: mock, pricing: {input_cost_per_1m: 1, output_cost_per_1m: 5}}
  middle: {provider: mock, pricing: {input_cost_per_1m: 3, output_cost_per_1m: 15}}
  large: {provider: mock, pricing: {input_cost_per_1m: 5, output_cost_per_1m: 25}}
"""
DEFAULT_POOL = 'providers: {anthropic: {base_url: "http://127.0.0.1:9/v1"}}'


@cache
def config_of(router, models):
    with TemporaryDirectory() as folder:
        return configured(Path(folder), router=f"router: {{{router}}}", models=models)


def red_in(files):
    return {name for text in files.values() for name in re.findall(r"BUG:(\w+)", text)}


class World:
    def __init__(self, router="strategy: price_cascade", models=THREE_MODELS, *, launched=True, **launch):
        self.config = config_of(router, models)
        terms = {"interactive": False, "manual": False, "until_green": False} | launch
        self.launch = Launch("launch", CLAUDE, "anthropic", **terms) if launched else None
        self.now = 1000.5
        self.files, self.changed_at, self.trees = {"calc.py": "", "other.py": ""}, {}, {}
        self.head, self.between_heads = "first", frozenset()
        self.ledger, self.router, self.rng = [], Router(self.config.settings), Random(0)
        self.suite_is_slow = False
        self.runs = self.stopped_runs = 0
        self.model, self.effort, self.folder = "auto", None, None
        self.cwd, self.git_works, self.untested = None, True, ()
        self.messages, self.prompts = [], 0
        self.usage, self.cost_usd, self.subscription = Usage(1000, 10), 0.01, False
        self.depth, self.judged, self.was_reverted = "baseline", [], False
        self.refresh_usage, self.refreshed_at, self.refreshing = None, [], None
        self.start_process()

    def start_process(self):
        self.baselines = defaultdict(Baseline)
        self.new_session()

    def new_session(self):
        settings = self.config.settings
        setup = Setup(
            "s", CLAUDE, self.config, settings, self.launch, f"{ROOT}/.git", None, Budget(settings.budget), Breaker()
        )
        self.session = Session(setup)
        self.timers, self.answers, self.running = {}, {}, None
        self.request = self.placement = self.last_stop = None

    # The user and the machine

    def wait(self, seconds=1):
        end = self.now + seconds
        while self.timers and (timer := min(self.timers, key=self.timers.get)) and self.timers[timer] <= end:
            self.now = self.timers.pop(timer)
            self.send(TimerFired(timer))
            if self.refreshing:
                self._refresh()
        self.now = end

    def write(self, files):
        """Whose edit this is depends on whether a tool is running."""
        self.wait()
        self.files |= files
        self.changed_at |= dict.fromkeys(files, self.now)
        self.wait()

    def check_out(self, files):
        self.write(files)
        self.head, self.between_heads = f"{self.head}+", frozenset(files)

    def finish_tests(self):
        while self.running:
            self.finish_one_run()

    def finish_one_run(self):
        run, self.running = self.running, None
        self.send(TestsFinished(self.assess(run.before, run.after, run.demand)))

    def close(self):
        closing = self.send(CloseAsked("agent_exited"))
        self.finish_tests()
        assert closing in self.answers

    def flag(self, good):
        last = [each for each in Attempts.of(self.ledger).all if each.did_work][-1:]
        for each in last:
            verdict, reason = ("pass", "good") if good else ("fail", "bad")
            fields = {"decision_id": each.decision_id, "turn": each.turn, "verdict": verdict, "reason": reason}
            self.record(Verdict(session_id="s", at=self.now, source="person", **fields))
        return None if last else "there is no earlier turn."

    # The agent

    def hook(self, event, **fields):
        return self.send(HookFired(Hook(event, "s", cwd=self.cwd, **fields)))

    def prompt(self, text="Change it."):
        """Gives what the prompt's hook answered."""
        answer = self.answers[self.hook("UserPromptSubmit", prompt=text)] if self.launch else None
        if not (answer and answer.instead):
            self.prompts += 1
            self.ask(text)
        return answer

    def ask(self, content, **headers):
        self.wait()
        self.messages.append({"role": "user", "content": content})
        body = {"model": self.model, "messages": self.messages, "tools": [{"name": "Edit"}]}
        body |= {"output_config": {"effort": self.effort}} if self.effort else {}
        body |= {"system": f"Primary working directory: {self.folder}\n"} if self.folder else {}
        headers = {"x-claude-code-session-id": "s", "x-claude-code-prompt-id": str(self.prompts)} | headers
        conversation = Conversation("messages", headers, Body(json.dumps(body).encode()))
        identity, pool = CLAUDE.identify(conversation), self.config.pool("anthropic")
        news = CLAUDE.news(conversation, identity)
        self.request = RequestArrived(conversation, identity, news, self.model, "anthropic", pool, bool(self.launch))
        self.placement = self.answers[self.send(self.request)]

    def outage(self):
        """The model that was asked is down. False when no other is left."""
        self._end_call("outage", None)
        self.placement = self.answers[self.send(CallFailed(self.request, "outage", may_retry=False))]
        if self.placement is None:
            self._end_request()
        return self.placement is not None

    def rate_limit(self, retry_after):
        self._end_call("rate_limited", None)
        self.placement = self.answers[self.send(CallFailed(self.request, "rate_limited", retry_after))]

    def reply(self, stop_reason):
        self.wait()
        assert self.send(ReplyStarted(self.request)) in self.answers
        self._end_call("completed", stop_reason)
        self.messages.append({"role": "assistant", "content": "Ok."})
        self._end_request()

    def escape(self):
        if self.request:
            self._end_call("cancelled", None)
            self._end_request()
        self.messages.append({"role": "user", "content": "[Request interrupted by user]"})

    def end_tool(self):
        self.ask([{"type": "tool_result", "tool_use_id": "t", "content": "Done."}])

    def edit(self, files):
        self.reply("tool_use")
        self.write(files)
        self.end_tool()

    def stop(self, *background):
        """The model says that it is done. Gives the Stop hook's answer, or None while that waits."""
        self.reply("end_turn")
        self.last_stop = self.hook("Stop", background_tasks=tuple(map(BackgroundTask, background)))
        if not self.suite_is_slow:
            self.finish_tests()
        return self.stop_answer

    @property
    def stop_answer(self):
        return self.answers.get(self.last_stop)

    def go_back(self):
        self.ask(f"Stop hook feedback:\n{self.stop_answer.block}")

    def turn(self, files, prompt="Change it."):
        self.prompt(prompt)
        if files:
            self.edit(files)
        return self.stop() if self.launch else self.reply("end_turn")

    def try_again(self, files):
        self.go_back()
        if files:
            self.edit(files)
        return self.stop()

    # What was recorded

    def events(self, kind):
        return [event for event in self.ledger if isinstance(event, kind)]

    @property
    def story(self):
        models = {decision.decision_id: decision.route.model for decision in self.events(Decision)}
        return [(models[each.decision_id], each.verdict, each.reason) for each in self.events(Verdict)]

    @property
    def edits(self):
        """By attempt, the agent's files and everybody else's."""
        latest = {(each.decision_id, each.turn, each.before): each for each in self.events(Attempt)}
        return [(each.files, each.foreign_files) for each in latest.values()]

    # The runtime

    def send(self, happened):
        steps, result = self.session.handle(happened, self.now), None
        try:
            while True:
                result = self._run(steps.send(result))
        except StopIteration:
            return happened

    def record(self, event):
        self.ledger.append(event)
        self.router.observe(event)

    def assess(self, before, after, demand):
        self.runs += 1
        was_red, red = red_in(self.trees[before.tree]), red_in(self.trees[after.tree])
        required = required_by(demand).among(red, was_red)
        failing = tuple(sorted(red))
        if not self._diff(before, after) and not required_by(demand):
            return Assessment("none", "no_change")
        if red - was_red or required:
            return Assessment(
                "fail",
                "broke" if red - was_red else "still_failing",
                tuple(sorted(red - was_red | required)),
                (),
                failing,
            )
        if was_red - red:
            return Assessment("pass", "proved", (), tuple(sorted(was_red - red)), failing)
        return (
            Assessment("none", "already_red", failing=failing)
            if red
            else Assessment("pass", "no_regression", untested=self.untested)
        )

    def _end_call(self, ending, stop_reason):
        call = Call(
            session_id="s",
            at=self.now,
            decision_id=None,
            turn=0,
            kind="main",
            dialect="messages",
            provider="mock",
            model=self.placement.model.name,
            effort=self.placement.effort or self.effort,
            ending=ending,
            latency_ms=0,
            fingerprint=self.placement.model.name if ending == "completed" else None,
            status=200,
            stop_reason=stop_reason,
            usage=self.usage,
            subscription=self.subscription,
            cost_usd=self.cost_usd,
        )
        sent = SentRequest(self.request, self.placement.model, "", {}, b"")
        ended = CallEnded(self.request, call, self.now if stop_reason == "tool_use" else None, sent)
        assert self.send(ended) in self.answers

    def _refresh(self):
        first, model, self.refreshing = self.refreshing.call, self.refreshing.sent.model, None
        usage = self.refresh_usage or Usage(cache_read_tokens=first.usage.prompt_tokens - first.usage.input_tokens)
        call = replace(first, at=self.now, kind="refresh", usage=usage, prompt_digest=None, saved_usd=None)
        call = replace(call, cost_usd=cost_of(model, usage, self.now))
        self.record(call)
        self.session.setup.budget.count(call)
        self.refreshed_at.append(self.now - first.at)
        self.send(RefreshEnded(call))

    def _end_request(self):
        self.send(RequestEnded(self.request))
        self.request = None

    def _snapshot(self, files):
        tree = json.dumps(files, sort_keys=True)
        self.trees[tree] = dict(files)
        return Snapshot(tree, self.head)

    def _diff(self, before, after):
        old, new = self.trees[before.tree], self.trees[after.tree]
        return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))

    def _observe(self, last):
        snapshot, edits = self._snapshot(self.files), EditTimes()
        if last:
            times = {path: self.changed_at[path] for path in self._diff(last.snapshot, snapshot)}
            edits = EditTimes(times, self.between_heads if last.snapshot.head != snapshot.head else frozenset())
        return Observation(snapshot, self.now, edits, [])

    def _run(self, command):
        match command:
            case commands.Respond(to, answer):
                assert to not in self.answers, "It was answered twice."
                self.answers[to] = answer
            case commands.Record(event):
                self.record(event)
            case commands.SetTimer(timer, seconds):
                self.timers.pop(timer, None)
                self.timers |= {} if seconds is None else {timer: self.now + seconds}
            case commands.ReadHistory():
                return list(self.ledger)
            case commands.LookForReactions():
                was_reverted, self.was_reverted = self.was_reverted, False
                return was_reverted
            case commands.JudgeDepth(_, _, task):
                self.judged.append(task)
                return Allocation(self.depth or "baseline", judge_model="j", judge_failure=None if self.depth else "no")
            case commands.Refresh():
                self.refreshing = command
            case commands.Claim():
                return True
            case commands.Flag(good):
                return self.flag(good)
            case commands.Consult(question):
                return question(self.router)
            case commands.Decide(_, choose):
                if decision := choose(self.router, self.rng):
                    self.record(decision)
                return decision
            case commands.FindWorktree(folder):
                return folder if folder.startswith(ROOT) else None
            case commands.UseWorktree(root):
                return Checkout(root or ROOT, "main", None, self.baselines[root or ROOT])
            case commands.SnapshotHead():
                return self._snapshot(dict.fromkeys(self.files, ""))
            case commands.Observe(last):
                return self._observe(last) if self.git_works else None
            case commands.Diff(before, after):
                return self._diff(before, after)
            case commands.Mix(base, source, paths):
                kept = {path: text for path, text in self.trees[base.tree].items() if path not in paths}
                return self._snapshot(
                    kept | {path: text for path, text in self.trees[source.tree].items() if path in paths}
                )
            case commands.StartTests():
                assert self.running is None, "Two runs at once."
                self.running = command
            case commands.StopTests():
                self.stopped_runs += 1
            case commands.TryTests(snapshot, demand):
                return None if self.suite_is_slow else self.assess(snapshot, snapshot, demand)
        return None
