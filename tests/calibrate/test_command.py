"""`shunt calibrate` as a user runs it, with a tiny agent in place of a real one."""

import json
import os
import pty
import shutil
import signal
import subprocess
import threading
from contextlib import chdir, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil
import pytest
from click.testing import CliRunner

from shunt.cli.app import app
from shunt.events import CALIBRATION_PREFIX, Call, Decision, Grade, SessionClosed, SessionOpened, Verdict
from shunt.ledger.store import Ledger
from shunt.pool import Route, Usage
from shunt.verify.workspace import key_of
from tests.runtime.test_accounts import lacking
from tests.support.provider import Reply
from tests.support.repos import calc_repo
from tests.support.shunt import Shunt, eventually
from tests.support.trials import ANSWER, Skills, history, install_tiny_agent, remove_agents, scores, statement


@pytest.fixture(autouse=True)
def agent(shunt, provider):
    provider.script = Skills(small=2, middle=9, large=9)
    return install_tiny_agent(shunt)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    with Shunt(tmp_path_factory.mktemp("searched"), SimpleNamespace(url="http://127.0.0.1:1/v1")) as shunt:
        history(shunt.cwd, 1)
        return shunt.cwd, Path(json.loads(command(shunt, "--list", "--json").stdout)["folder"]).parent


@pytest.fixture
def task_file(shunt, searched):
    """A history of one task that has already been found, since finding it takes seven test runs."""
    repository, found = searched
    shutil.copytree(repository, shunt.cwd, dirs_exist_ok=True)
    copy = shutil.copytree(found, shunt.data_dir / f"calibrate/{shunt.cwd.name}-{key_of(shunt.cwd / '.git')}")
    return next(copy.glob("tasks/*.md"))


def command(shunt, *options):
    """In this process, since starting another costs more than most calibrations here do."""
    environment = patch.dict(os.environ, shunt.box.environment, clear=True)
    with environment, chdir(shunt.cwd), patch("shunt.cli.calibrate.log_to"):
        return CliRunner().invoke(app, ["calibrate", *options], catch_exceptions=False)


def calibrate(shunt, routes, *options, status=0):
    done = command(shunt, "--yes", "--json", "--routes", routes, *options)
    assert done.exit_code == status, done.stderr
    return json.loads(done.stdout), done.stderr


def in_the_background(shunt, routes, *options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return shunt.spawn("calibrate", "--yes", "--json", "--routes", routes, *options, **streams)


def session_events(shunt, session):
    with Ledger(shunt.ledger_path) as ledger:
        return ledger.session_events(session)


def all_sessions_are_closed(shunt):
    return sorted(each.session_id for each in shunt.events(SessionOpened)) == sorted(
        each.session_id for each in shunt.events(SessionClosed)
    )


def test_each_run_is_one_session_and_a_second_calibration_does_only_what_is_new(shunt, provider, tmp_path):
    repo = history(shunt.cwd, 2)
    shunt.set_router(budget={"max_daily_usd": 0})

    report, said = calibrate(shunt, "small,large", "--out", str(tmp_path / "matrix"))

    assert scores(report) == {"small": (1, 2), "large": (2, 2)} and "Estimate" in said and "[4/4, $0.048]" in said
    decisions = shunt.events(Decision)
    assert {(each.reason, each.reference) for each in decisions} == {("calibration", Route("large"))}
    for session in (each.session_id for each in decisions):
        kinds = [type(event) for event in session_events(shunt, session)]
        assert kinds == [SessionOpened, Decision, Call, Call, Grade, SessionClosed]
        assert session.startswith(CALIBRATION_PREFIX)
    assert {each.repository for each in shunt.events(SessionOpened)} == {str(repo.root / ".git")}
    assert shunt.events(Verdict) == [] and shunt.run("replay", str(tmp_path / "matrix")).returncode == 0

    repo.git("worktree", "add", "-q", str(tmp_path / "other"))
    shunt.cwd = tmp_path / "other/docs"
    shunt.cwd.mkdir()
    again = command(shunt, "--routes", "small,large")
    assert (again.exit_code, len(provider.requests)) == (0, 8) and "nothing new" in again.stderr

    edited = next(shunt.data_dir.glob(f"calibrate/*/tasks/{repo.git('rev-parse', 'HEAD')[:12]}.md"))
    edited.write_text(edited.read_text() + "Take care.\n")
    report, _ = calibrate(shunt, "large,middle", "--tasks", "1", "--out", str(tmp_path / "matrix"))
    assert sorted(seen.model for seen in provider.requests[8:]) == ["large"] * 2 + ["middle"] * 2
    assert (scores(report)["middle"], scores(report)["large"]) == ((1, 1), (2, 2))
    assert json.loads((tmp_path / "matrix/tasks.jsonl").read_text())["text"].endswith("Take care.")


def test_the_reference_writes_a_missing_statement_once_and_the_routes_get_only_that(shunt, provider, tmp_path):
    shunt.cwd, shunt.ledger_path = tmp_path / "my: code", tmp_path / "my: data/ledger.db"
    shunt.box.environment["SHUNT_DATA_DIR"] = str(shunt.ledger_path.parent)
    history(shunt.cwd, 1, message=lambda factor: "More")

    report, _ = calibrate(shunt, "small")

    writer, first, _ = provider.requests
    assert (scores(report), writer.model, len(shunt.events(Grade))) == ({"small": (1, 1)}, "large", 1)
    assert statement(2) in first.texts[-1] and ANSWER not in first.texts[-1] and all_sessions_are_closed(shunt)


class Terminal:
    def __init__(self, shunt, *options):
        self.keyboard, screen = pty.openpty()
        options = ("calibrate", "--work-dir", ".", *options)
        self.process = shunt.spawn(*options, stdin=screen, stdout=subprocess.DEVNULL, stderr=screen)
        os.close(screen)

    def read_until(self, words):
        shown = b""
        while words.encode() not in shown:
            shown += os.read(self.keyboard, 1000)
        return shown.decode()

    def status(self):
        with suppress(OSError):
            while os.read(self.keyboard, 1000):
                pass
        os.close(self.keyboard)
        return self.process.wait(60)


def test_at_a_terminal_it_shows_an_estimate_and_asks_again_if_a_task_is_edited_meanwhile(shunt, provider, task_file):
    terminal = Terminal(shunt, "--routes", "small", "--max-usd", "0.01")
    shown = terminal.read_until("Go on?")
    assert "Estimate: $" in shown and "It stops before $0.010, which may pay for" in shown
    task_file.write_text("")
    os.write(terminal.keyboard, b"y\n")
    assert "1 statement" in terminal.read_until("Go on?")
    os.write(terminal.keyboard, b"\n")
    assert (terminal.status(), provider.requests) == (1, [])


@pytest.mark.parametrize(("presses", "grades"), [(1, 1), (2, 0)])
def test_at_a_terminal_the_first_ctrl_c_lets_the_runs_under_way_finish(shunt, provider, task_file, presses, grades):
    skills, may_answer = provider.script, threading.Event()
    provider.script = lambda seen: (may_answer.wait(30), skills(seen))[1]
    terminal = Terminal(shunt, "--routes", "small,large", "--jobs", "1")
    terminal.read_until("Go on?")
    os.write(terminal.keyboard, b"y\n")
    eventually(lambda: provider.requests)

    terminal.process.send_signal(signal.SIGINT)
    terminal.read_until("Finishing 1 run")
    if presses == 2:
        terminal.process.send_signal(signal.SIGINT)
        terminal.read_until("Stopped.")
    may_answer.set()

    assert (terminal.status(), len(shunt.events(Grade))) == (130, grades)
    assert {seen.model for seen in provider.requests} == {"small"} and all_sessions_are_closed(shunt)


def test_it_refuses_before_it_spends(shunt, provider, task_file):
    shunt.set_pool(middle={"pricing": None})
    for options, words in {
        "": "no terminal to ask at. Pass --yes",
        "-y --routes tiny": "no model named 'tiny'. Choose among",
        "-y --routes large:hard": "no effort 'hard'",
        "-y --routes large,": "MODEL or MODEL:EFFORT",
        "-y --routes middle --max-usd 1": "middle, which has no price",
        "-y --max-usd nan": "not a number",
        "-y --out calc.py": "Cannot write a matrix",
        "--list --out matrix": "--out would have no results to save",
        "-y --agent codex": "`codex` is not on PATH",
    }.items():
        done = command(shunt, *options.split())
        assert (done.exit_code, provider.requests) == (2, []) and words in done.stderr


def test_with_no_agent_it_says_so_and_can_still_list_the_tasks(shunt, task_file):
    remove_agents(shunt)
    shunt.write_models({})
    done = command(shunt, "--yes")
    assert done.exit_code == 2 and "no `claude` or `codex` is on PATH" in done.stderr
    assert [task["commit"][:12] for task in shunt.json("calibrate", "--list")["tasks"]] == [task_file.stem]


def test_a_shallow_clone_is_told_how_to_get_more_history(shunt, tmp_path):
    origin = history(tmp_path / "origin", 2)
    origin.git("clone", "-q", "--depth=1", origin.root.as_uri(), str(shunt.cwd))
    done = command(shunt, "--yes")
    assert done.exit_code == 2 and "This clone is shallow" in done.stderr and "git fetch" in done.stderr


def test_a_history_with_no_usable_commit_is_told_what_a_task_is(shunt):
    repo = calc_repo(shunt.cwd)
    repo.write({"README.md": "Words."})
    repo.commit()
    done = command(shunt, "--yes")
    assert done.exit_code == 2 and "No task was found. A task is a commit that" in done.stderr


def test_an_agent_that_cannot_start_is_quoted(shunt, agent, task_file):
    agent.write_text("#!/bin/sh\necho Please log in; exit 3\n")
    done = command(shunt, "--yes")
    assert done.exit_code == 2 and "claude called no model. It exited with 3, and said: Please log in" in done.stderr


def test_a_reply_is_held_to_what_the_limit_leaves_and_one_that_needed_more_is_no_unsolved_task(
    shunt, provider, task_file
):
    provider.script = lambda seen: Reply("And so on", stop="length", usage=Usage(50, seen.body["max_tokens"]))

    report, said = calibrate(shunt, "large", "--max-usd", "0.45")

    assert 0.44 < report["cost_usd"] <= 0.45 and "--max-usd leaves too little" in said
    assert shunt.events(Grade) == [] and all_sessions_are_closed(shunt)


def test_a_call_under_way_at_a_kill_reaches_the_ledger_and_counts_toward_the_same_limit(shunt, provider, task_file):
    killed = threading.Event()
    provider.script = lambda seen: (killed.wait(30), Reply("Too late."))[1]
    process = in_the_background(shunt, "large", "--max-usd", "0.6")
    eventually(lambda: provider.requests)
    process.kill()
    process.wait()
    killed.set()

    report, said = calibrate(shunt, "large", "--max-usd", "0.6")

    (call,) = shunt.events(Call)
    assert (call.model, call.cost_usd, report["cost_usd"], len(provider.requests)) == ("large", None, None, 1)
    assert "still counts: $0.50" in said and "The next call may cost $0.10, and $0.09" in said
    assert (
        call.assumed_usd > 0 and all_sessions_are_closed(shunt) and not list(shunt.data_dir.glob("calibrate/*/spent"))
    )


def test_a_providers_trouble_is_no_unsolved_task_and_the_run_is_repeated(shunt, provider, task_file):
    skills = provider.script
    for trouble, status, words in [
        (Reply("Overloaded", status=529), 1, "was down. Overloaded"),
        (Reply("Slow down", status=429), 1, "rate-limited a call"),
        (Reply("Expired", status=401), 2, "start claude once so that it renews it"),
    ]:
        provider.script = lambda seen, trouble=trouble: trouble if seen.tool_results else skills(seen)
        done = command(shunt, "--yes", "--routes", "small")
        assert (done.exit_code, shunt.events(Grade)) == (status, []) and words in done.stderr
    assert all_sessions_are_closed(shunt) and {seen.model for seen in provider.requests} == {"small"}

    provider.script = skills
    assert scores(calibrate(shunt, "small")[0]) == {"small": (1, 1)}


def test_a_model_that_the_account_lacks_stops_no_other_and_is_left_out_next_time(shunt, provider, task_file):
    skills = provider.script
    provider.script = lambda seen: lacking("middle")(seen) if seen.model == "middle" else skills(seen)

    first = command(shunt, "--yes", "--json", "--jobs", "1")

    assert first.exit_code == 1 and "Your account cannot use this model now. model: middle" in first.stderr
    assert scores(json.loads(first.stdout)) == {"large": (1, 1), "small": (1, 1)}
    assert "nothing new" in command(shunt, "--yes").stderr


def test_a_run_that_is_out_of_time_is_ended_and_graded_as_it_stands(shunt, provider, task_file):
    provider.script = Skills("sleep 600", small=9)
    report, said = calibrate(shunt, "small", "--max-minutes", "0.03")
    assert scores(report) == {"small": (0, 1)} and "out of time, not solved" in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_agent_running_and_loses_no_finished_work(shunt, provider, task_file, number):
    (shunt.cwd / ".env").write_text("PASSWORD=of-my-database\n")
    skills, may_grade = provider.script, shunt.cwd.parent / "may-grade"
    # The small model's work holds the tests up until it is told otherwise. The large one never finishes.
    waits = f'import os, time\\nwhile not os.path.exists("{may_grade}"): time.sleep(0.05)\\n'
    scripts = {"small": Skills(f"printf '{waits}' >> calc.py", small=9), "large": Skills("sleep 600", large=9)}
    provider.script = lambda seen: scripts[seen.model](seen)
    process = in_the_background(shunt, "small,large")
    family = psutil.Process(process.pid)
    eventually(lambda: len(provider.requests) == 3 and len(list(shunt.data_dir.glob("calibrate/*/runs/*/agent"))) == 1)
    eventually(lambda: list(shunt.data_dir.glob("sandbox/*/run")))
    children = family.children(recursive=True)

    process.send_signal(number)

    assert process.wait(60) == (130 if number == signal.SIGINT else -9) and len(children) > 4
    eventually(lambda: not [each for each in children if each.is_running() and each.status() != "zombie"])
    kept = b"".join(path.read_bytes() for path in shunt.data_dir.glob("calibrate/**/*") if path.is_file())
    assert shunt.events(Grade) == [] and b"of-my-database" not in kept and b"Nobody can answer" not in kept
    may_grade.touch()
    provider.script = skills
    report, said = calibrate(shunt, "small,large")
    assert scores(report) == {"small": (1, 1), "large": (1, 1)} and "From last time" in said
    assert [seen.model for seen in provider.requests[3:]] == ["large"] * 2
    assert report["cost_usd"] == pytest.approx(0.004 + 0.03) and all_sessions_are_closed(shunt)
    assert list(shunt.data_dir.glob("calibrate/*/runs/*")) == []


def test_work_is_whole_once_the_model_says_so_even_if_shunt_is_killed_before_the_agent_ends(
    shunt, provider, agent, task_file
):
    agent.write_text(agent.read_text() + "subprocess.run(['sleep', '600'])\n")
    process = in_the_background(shunt, "small")
    shunt.await_events(Call, 2)
    process.kill()

    assert (scores(calibrate(shunt, "small")[0]), len(provider.requests)) == ({"small": (1, 1)}, 2)


def test_routes_run_at_once_and_two_calibrations_do_not_pay_twice(shunt, provider, task_file):
    skills, both = provider.script, threading.Barrier(2, timeout=30)
    provider.script = lambda seen: (both.wait(), skills(seen))[1]

    processes = [in_the_background(shunt, "small,large") for _ in range(2)]

    reports = [json.loads(process.communicate(timeout=60)[0]) for process in processes]
    assert [scores(report) for report in reports] == [{"small": (1, 1), "large": (1, 1)}] * 2
    assert len(provider.requests) == 4
