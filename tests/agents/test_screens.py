"""The interactive screens of real agents. Only the model is scripted."""

import json
import re
import shlex

import pytest

from shunt.events import Call, Decision, Fact
from tests.support.provider import Reply, ToolUse, shell
from tests.support.repos import calc_repo
from tests.support.sandbox import KEY
from tests.support.screen import OPTIONS, on_screen

pytestmark = pytest.mark.agents


class Talker:
    """Ends each turn by saying which model it is. It edits, or leaves plan mode, when the prompt says so."""

    def __init__(self):
        self.obeyed = set()

    def __call__(self, seen):
        task = next((text for text in reversed(seen.texts) if "task " in text and len(text) < 80), "")
        if not seen.tool_names:
            return Reply("A title")
        if task not in self.obeyed and ("edit" in task or "approve" in task):
            self.obeyed.add(task)
            return shell(seen, "echo 'PI = 3' >> calc.py") if "edit" in task else Reply(calls=[ToolUse("ExitPlanMode")])
        return Reply(f"{seen.model} did task {task.rpartition('task ')[2][:1]}.")


@pytest.fixture(autouse=True)
def repo(shunt, provider):
    provider.script = Talker()
    return calc_repo(shunt.cwd)


def claude_settings(shunt, **settings):
    (shunt.box.home / ".claude").mkdir()
    (shunt.box.home / ".claude/settings.json").write_text(json.dumps(settings))


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_user_steers_reverts_and_plans_and_sees_the_route(shunt, provider, repo, agent):
    claude_settings(shunt, statusLine={"type": "command", "command": "echo my own line"})

    with on_screen(shunt, agent) as screen:
        screen.say("task 1: edit", "small did task 1")
        screen.wait_for("shunt · small")
        screen.wait_for("nothing broke")
        assert agent == "codex" or "my own line" in screen.text
        repo.git("checkout", ".")
        screen.say("That is wrong. task 2", "middle did task 2")
        screen.wait_for("Type `shunt up`")
        screen.say("shunt top", "takes over")
        screen.say("task 3", "large did task 3")
        screen.say("shunt auto, task 4", "small did task 4")
        screen.press("BTab")
        screen.say("task 5", "large did task 5")

    assert provider.refusals == []
    assert [each.reason for each in shunt.events(Decision)] == ["ladder", "reverted", "asked", "ladder", "plan_mode"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_command_printed_at_exit_resumes_the_session_through_shunt(shunt, agent):
    with on_screen(shunt, agent) as screen:
        screen.say("task 1", "small did task 1")
        screen.type("/exit")
        screen.wait_for("To resume through Shunt:")
        command = re.search(r"To resume through Shunt: (.*)", screen.text)[1]
        screen.tmux("new-window", "-c", str(shunt.cwd), f"{command} {shlex.join(OPTIONS[agent])}")
        screen.wait_until(lambda: "To resume" not in screen.text and "small did task 1" in screen.text)
        screen.say("task 2", "small did task 2")

    first, *later = [call for call in shunt.events(Call) if call.kind == "main"]
    assert (later[-1].session_id, later[-1].turn) == (first.session_id, 2)


def test_opusplan_is_honoured_and_a_compaction_frees_the_choice(shunt, provider):
    shunt.write_models({})
    shunt.box.environment["ANTHROPIC_API_KEY"] = KEY
    claude_settings(shunt, model="opusplan")

    with on_screen(shunt, "claude") as screen:
        screen.say("task 1", "claude-haiku-5-5 did task 1")
        screen.press("BTab")
        screen.say("task 2", "claude-opus-5-6 did task 2")
        screen.say("task 3: approve", "Exit plan mode?")
        screen.confirm("Exit plan mode?")
        screen.wait_for("claude-sonnet-5-6 did task 3")
        screen.say("/compact", "Compacted")
        screen.say("task 4", "claude-haiku-5-5 did task 4")

    assert (provider.refusals, shunt.events(Fact)) == ([], [])


@pytest.mark.parametrize(("command", "model"), [("checkout .", "middle"), ("stash", "small")])
def test_interrupted_work_that_is_checked_out_is_a_revert(shunt, provider, repo, command, model):
    talk = provider.script
    provider.script = lambda seen: Reply(stall=True) if seen.tool_results and b"task 2" not in seen.raw else talk(seen)

    with on_screen(shunt, "claude") as screen:
        screen.type("task 1: edit")
        screen.wait_until(lambda: any(seen.tool_results for seen in provider.requests))
        screen.press("Escape")
        screen.wait_for("Interrupted")
        repo.git(*command.split())
        screen.say("task 2", f"{model} did task 2")
