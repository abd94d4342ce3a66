"""What an editor's launch changes. A stand-in plays the agent."""

import json
import subprocess

import pytest

from shunt.events import Decision, SessionOpened
from tests.support.editor import agree
from tests.support.launching import given_to, launched
from tests.support.repos import calc_repo

EDITOR = ["claude", "--input-format", "stream-json"]


def stand_in(shunt, name, script):
    path = shunt.box.home / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def said_at_launch(shunt, *args):
    return given_to(shunt, *args)["said"]


def test_an_editor_needs_an_earlier_yes_and_a_headless_run_does_not(shunt):
    calc_repo(shunt.cwd)
    assert said_at_launch(shunt, *EDITOR, "-p") == ""
    assert "not yet allowed" in said_at_launch(shunt, *EDITOR)
    agree(shunt, shunt.cwd, "n")
    assert "You declined" in said_at_launch(shunt, *EDITOR)
    agree(shunt, shunt.cwd)
    assert said_at_launch(shunt, *EDITOR) == ""


def test_a_yes_holds_in_the_repositorys_worktrees_but_not_in_a_copy_that_poses_as_one(shunt, tmp_path):
    repo = calc_repo(shunt.cwd)
    agree(shunt, repo.root)
    shunt.cwd = tmp_path / "linked"
    repo.git("worktree", "add", str(shunt.cwd))
    assert said_at_launch(shunt, *EDITOR) == ""
    shunt.cwd = shunt.cwd.rename(tmp_path / "copy")
    assert "cannot verify or rescue here" in said_at_launch(shunt, *EDITOR)


def test_the_model_that_an_editor_passes_is_no_pin(shunt):
    with launched(shunt, *EDITOR, "--model", "large") as server:
        assert server.ask(model="large").status == 200
    assert [decision.manual for decision in shunt.events(Decision)] == [False]


def test_a_request_cannot_name_a_repository_that_the_editor_has_not_opened(shunt, tmp_path):
    (tmp_path / "project").mkdir()
    repo = calc_repo(tmp_path / "project")
    agree(shunt, repo.root)
    with launched(shunt, "codex", "app-server") as server:
        server.ask(f"<cwd>{repo.root}</cwd>", dialect="responses", headers={"originator": "codex_vscode"})
        assert [opened.repository for opened in shunt.await_events(SessionOpened)] == [None]


def test_whatever_an_editor_writes_reaches_the_agent_unchanged(shunt):
    odd = [{"method": "thread/start", "params": {"cwd": cwd}} for cwd in ("/nowhere", "a\0b", 7, "x" * 300_000)]
    written = "".join(json.dumps(each) + "\r\n" for each in odd).encode() + b"\xff\n\nno end"
    environment = shunt.box.environment | {"SHUNT_CODEX": stand_in(shunt, "mine", "cat")}
    done = subprocess.run(
        ["shunt-codex", "app-server"], input=written, capture_output=True, cwd=shunt.cwd, env=environment, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, written, b"")


@pytest.mark.parametrize(
    ("wrapper", "args"),
    [("claude", ["--version"]), ("claude", ["plugin", "list", "--json"]), ("codex", ["-c", "a=b", "login", "status"])],
)
def test_a_command_that_calls_no_model_starts_no_proxy(shunt, wrapper, args):
    (shunt.config_dir / "router.yaml").write_text("[broken")
    real = stand_in(shunt, "real", 'echo "$*$SHUNT_LAUNCH_URL"; exit 3')
    argv = [f"shunt-{wrapper}", *([real] if wrapper == "claude" else []), *args]
    done = shunt.box.run(argv, shunt.cwd, {"SHUNT_CODEX": real})
    assert (done.returncode, done.stdout, done.stderr) == (3, " ".join(args) + "\n", "")


def test_an_adapter_starts_the_users_own_executable_with_shunts_options(shunt):
    adapter = stand_in(shunt, "npx", 'exec "$CODEX_PATH" app-server')
    own = stand_in(shunt, "my-codex", 'echo "$SHUNT_LAUNCH_URL"')
    assert shunt.run("run", "--as", "codex-acp", adapter, CODEX_PATH=own).stdout.startswith("http://127.0.0.1:")
    assert "nonsense" in shunt.run("run", "--strategy", "nonsense", "--as", "codex-acp", adapter, CODEX_PATH=own).stderr


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["vim"], "pass --as"),
        (["--as", "claude", "/no/claude"], "Correct the path"),
        ([*EDITOR, "--initialize-fields=settings"], "the first input must be"),
    ],
)
def test_what_cannot_be_started_is_explained_on_standard_error(shunt, args, said):
    stand_in(shunt, "claude", "echo started")
    done = shunt.run("run", *args, PATH=f"{shunt.box.home}:{shunt.box.environment['PATH']}")
    assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True)
