import copy
import json
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from shunt.cli.app import app
from shunt.config.paths import data_dir, ledger_path
from shunt.events import Attempt, SessionOpened
from shunt.ledger.store import Ledger
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.workspace import find_workspace
from tests.support.agent import Chat, one_tool_call_a_prompt
from tests.support.provider import Reply, ToolUse
from tests.support.repos import CALC, Repo
from tests.support.unittest_repos import unittest_repo

LINES = "".join(f"line {number}\n" for number in range(20))
MEGABYTE = 1024 * 1024


class Session:
    """A session as the proxy records it: snapshots around each turn, and an event that names them."""

    def __init__(self, repo, name="s"):
        self.repo, self.root, self.turns, self.name = repo, repo.root, 0, name
        self.snapshots = Snapshots(find_workspace(repo.root), data_dir())

    def turn(self, work, foreign=()):
        if not self.turns:
            time.sleep(0.01)
            self.record(SessionOpened(session_id=self.name, at=time.time(), agent="claude", worktree=str(self.root)))
        self.turns += 1
        before = self.snapshots.take().tree
        for step in work if isinstance(work, list) else [work]:
            if isinstance(step, dict):
                self.repo.write(step)
            else:
                subprocess.run(step, shell=True, cwd=self.root, check=True)
            after = self.snapshots.take().tree
            files = tuple(set(self.snapshots.changed(before, after)) - set(foreign))
            same = {"session_id": self.name, "decision_id": "d", "turn": self.turns, "before": before}
            self.record(Attempt(**same, at=time.time(), after=after, files=files, foreign_files=tuple(foreign)))

    def in_worktree(self, folder, name="s"):
        self.repo.git("worktree", "add", "-q", folder)
        repo = copy.copy(self.repo)
        repo.root = (self.root / folder).resolve()
        return Session(repo, name)

    def record(self, event):
        with Ledger(ledger_path()) as ledger:
            ledger.append(event)

    def run(self, *args):
        return CliRunner().invoke(app, args, catch_exceptions=False)

    def undo(self, *options):
        done = self.run("undo", "s", "--json", *options)
        assert done.exit_code == 0, done.output
        report = json.loads(done.stdout)
        return report | {"left_alone": {row["path"]: row["reason"] for row in report["left_alone"]}}

    def state(self):
        paths = (path for path in self.root.rglob("*") if ".git" not in path.relative_to(self.root).parts)
        return {
            str(path.relative_to(self.root)): str(path.readlink())
            if path.is_symlink()
            else (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
            for path in paths
            if path.is_symlink() or path.is_file()
        }

    def text(self, name):
        return (self.root / name).read_text()


@pytest.fixture
def session(tmp_path):
    return Session(Repo(tmp_path / "repo", {"a.txt": LINES, "dir/b.txt": "b\n", ".gitignore": ".env\nprivate/\n"}))


def test_every_kind_of_change_is_undone_from_a_subfolder_and_redone(session, tmp_path, monkeypatch):
    library = Repo(tmp_path / "library", {"lib.txt": "1\n"})
    session.repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    session.repo.write({"key": "k", "run.sh": "", "folder/inner": "i", "file": "f", "crlf.txt": "a\r\nb\n"})
    session.repo.write({".gitattributes": "crlf.txt text eol=lf\n"})
    (session.root / "key").chmod(0o600)
    (session.root / "link").symlink_to("a.txt")
    session.repo.commit()
    start, index = session.state(), (session.root / ".git/index").read_bytes()
    odd = os.fsdecode(b'-caf\xe9 "*"\n')
    session.turn({"a.txt": "new\n", "lib/lib.txt": "2\n", "key": None, odd: bytes(range(256)), "crlf.txt": "c\r\n"})
    session.turn("chmod +x run.sh; ln -sfn dir link; rm -r folder file; echo >folder; mkdir -p file/x; echo >file/x/y")
    end = session.state()
    monkeypatch.chdir(session.root / "dir")
    assert "`git apply` skips these files" in session.run("diff", "last").stderr

    said = session.run("undo", "last").stdout
    assert "To take this back: shunt undo s --redo" in said and "Left alone" not in said
    assert (session.state(), (session.root / ".git/index").read_bytes()) == (start, index)
    assert session.undo()["reverse_with"] is None
    session.undo("--redo")
    assert session.state() == end
    assert "no undo of this session" in session.run("undo", "s", "--redo").stderr
    session.undo()
    assert session.state() == start


@pytest.mark.parametrize("tool", ["lfs", "rot13"])
def test_a_filtered_file_comes_back_byte_for_byte(session, tool):
    if tool == "lfs":
        if not shutil.which("git-lfs"):
            pytest.skip("needs git-lfs")
        session.repo.git("lfs", "install", "--local")
    else:
        session.repo.git("config", "filter.rot13.clean", "tr a-z n-za-m")
    session.repo.write({".gitattributes": f"*.bin filter={tool} -text\n", "model.bin": b"committed\0"})
    session.repo.commit()
    session.repo.write({"model.bin": b"never committed\0" * 400_000})
    start = session.state()
    session.turn({"model.bin": b"agent\0", "a.txt": "agent\n"})
    assert "model.bin" in session.run("diff", "s").stderr
    assert session.undo()["restored"] == ["a.txt", "model.bin"]
    assert session.state() == start


@pytest.mark.parametrize(
    ("command", "survivor"),
    [
        ("mv .env settings.cfg", "settings.cfg"),
        ("mv .env settings.cfg; echo MORE=1 >> settings.cfg", "settings.cfg"),
        (["mv .env one", "echo MORE=1 >> one; mv one two"], "two"),
        ("cp .env settings.cfg; rm .env", "settings.cfg"),
        ("sed s/1/22/ .env > dev.env; rm .env", "dev.env"),
        ("mv .env dir/b.txt", "dir/b.txt"),
        ("mv private/key.pem key.pem", "key.pem"),
        ("mv ../download.csv input", "input"),
        ("git add -f .env", ".env"),
        ("echo > .git/info/exclude", "excluded"),
        ("truncate -s 4M big.csv", "big.csv"),
        ("head -c 4M big.csv > part; mv part big.csv", "big.csv"),
        ("gzip big.csv", "big.csv.gz"),
    ],
)
def test_the_only_copy_of_a_file_is_left_and_named(session, command, survivor):
    if "big" in survivor:
        session.repo.write({"big.csv": bytes(6 * MEGABYTE)})
    session.repo.write({".env": "SECRET=1\n", "private/key.pem": "key", "../download.csv": "rows"})
    session.repo.write({"excluded": "mine", ".git/info/exclude": "excluded\n"})
    session.turn([{"a.txt": "agent\n", "new.py": "agent\n"}, *(command if isinstance(command, list) else [command])])
    content = session.state()[survivor]
    assert session.undo()["left_alone"][survivor] in ("only_copy", "no_snapshot")
    undone = session.state()
    assert (undone[survivor], session.text("a.txt"), "new.py" in undone) == (content, LINES, False)
    session.undo("--redo")
    diff = session.run("diff", "s")
    session.repo.git("apply", "-R", stdin=diff.stdout_bytes)
    assert (session.state(), survivor in diff.stderr) == (undone, True)


def test_a_rename_is_undone_even_of_a_file_that_the_user_once_moved_in(session):
    session.repo.write({"../download.csv": "rows"})
    session.snapshots.take()
    (session.root.parent / "download.csv").rename(session.root / "download.csv")
    start = session.state()
    session.turn("mv download.csv data.csv; git mv a.txt moved.txt; echo rewritten > moved.txt; mv dir core")
    assert (session.undo()["left_alone"], session.state()) == ({}, start)


def test_ignored_and_large_files_that_changed_are_named(session):
    session.repo.write({".env": "1", "private/key": "k", "grows": "small", "same": bytes(6 * MEGABYTE)})
    session.turn(["rm -r private", {".env": "2", "grows": bytes(6 * MEGABYTE), "a.txt": ""}])
    assert session.undo()["left_alone"] == dict.fromkeys([".env", "private/", "grows"], "no_snapshot")


def test_a_file_that_the_user_saved_during_a_tool_call_is_recoverable_without_the_store(session):
    session.turn({"a.txt": "agent\n", "my notes.md": "an hour's work"})
    report = session.undo()
    assert report["removed"] == ["my notes.md"]
    assert Path(report["saved_in"], "my notes.md").read_text() == "an hour's work"
    shutil.rmtree(session.snapshots.store.folder)
    session.undo("--redo")
    assert session.text("my notes.md") == "an hour's work"


def test_other_peoples_edits_survive_whether_before_during_between_or_after(session):
    def edit(old, new):
        return {"a.txt": session.text("a.txt").replace(f"line {old}\n", f"{new}\n")}

    session.turn(edit(1, "agent") | {"dir/b.txt": "agent\n", "theirs": "t", "new": "agent\n"}, foreign=["theirs"])
    session.repo.write(edit(6, "mine"))
    session.turn(edit(12, "agent again"))
    session.repo.write(edit(18, "mine too") | {"dir/b.txt": "agent, and me\n", "new": "agent\nme\n"})
    session.repo.commit()
    end, head = session.state(), session.repo.git("rev-parse", "HEAD")
    report = session.undo()
    assert report["merged"] == ["a.txt"]
    assert report["left_alone"] == {"dir/b.txt": "changed_since", "new": "changed_since", "theirs": "somebody_else"}
    assert session.text("a.txt") == LINES.replace("line 6\n", "mine\n").replace("line 18\n", "mine too\n")
    assert (session.repo.git("status", "--porcelain"), session.repo.git("rev-parse", "HEAD")) == ("M a.txt", head)
    assert session.undo()["reverse_with"] is None
    session.undo("--redo")
    assert session.state() == end


def test_a_session_that_goes_on_after_an_undo_is_undone_again(session):
    start = session.state()
    session.turn({"a.txt": "first try\n"})
    session.undo()
    session.turn({"a.txt": "second try\n"})
    session.undo()
    assert session.state() == start
    session.undo("--redo")
    assert session.text("a.txt") == "second try\n"


@pytest.mark.parametrize("routes", [("small", "middle", "large"), ("small", "middle", "small")])
def test_a_turn_in_which_one_route_reverted_anothers_work_is_undone(session, routes):
    start, trees = session.state(), []
    session.turn({})
    for text in (LINES, "small\n", LINES, "large\n"):
        session.repo.write({"a.txt": text})
        trees.append(session.snapshots.take().tree)
    for route, before, after in zip(routes, trees, trees[1:], strict=False):
        session.record(Attempt(session_id="s", at=time.time(), decision_id=route, turn=2, before=before, after=after))
    session.undo()
    assert session.state() == start


def test_nothing_is_written_through_a_link_or_over_a_folder(session, tmp_path):
    session.turn("rm -r dir a.txt")
    session.repo.write({"../elsewhere/other": "o", "a.txt/mine": "m"})
    (session.root / "dir").symlink_to(tmp_path / "elsewhere")
    end = session.state()
    assert session.undo()["left_alone"] == {"a.txt": "changed_since", "dir/b.txt": "changed_since"}
    assert (session.state(), os.listdir(tmp_path / "elsewhere")) == (end, ["other"])  # noqa: PTH208


def test_with_the_worktree_gone_undo_says_so_and_the_patch_remains(session):
    session.turn({"a.txt": "agent\n"})
    shutil.rmtree(session.root)
    done = session.run("undo", "s")
    assert (done.exit_code, "is gone" in done.stderr, session.root.exists()) == (2, True, False)
    assert "+agent" in session.run("diff", "s").stdout


def test_a_session_that_moved_is_undone_in_each_of_its_worktrees(session, monkeypatch):
    moved = session.in_worktree("../beside")
    start = session.state(), moved.state()
    session.turn({"a.txt": "here\n"})
    moved.turn({"a.txt": "there\n", "new": "n"})
    end = session.state(), moved.state()
    for own, other, text in ((session, moved, "+here"), (moved, session, "+there")):
        monkeypatch.chdir(own.root / "dir")
        diff = session.run("diff", "s")
        assert (text in diff.stdout, diff.stdout.count("+++ b/a.txt"), f"  {other.root}" in diff.stderr) == (1, 1, 1)

    report = session.undo()
    assert (report["removed"], report["other_worktrees"][0]["restored"]) == (["new"], ["a.txt"])
    assert (session.state(), moved.state()) == start
    session.undo("--redo")
    assert (session.state(), moved.state()) == end

    monkeypatch.chdir(session.root)
    shutil.rmtree(moved.root)
    said = session.run("undo", "s").stdout
    assert ("is gone" in said, f"moved to {moved.root}" in said, session.state()) == (True, True, start[0])


@pytest.mark.parametrize(
    ("folder", "began_here", "refused"),
    [(".claude/worktrees/feature", False, True), ("../beside", True, True), ("../beside", False, False)],
)
def test_last_never_undoes_an_older_session_in_place_of_one_that_left(
    session, monkeypatch, folder, began_here, refused
):
    session.turn({"a.txt": "wanted\n"})
    if began_here:
        Session(session.repo, "newer").turn({})
    session.in_worktree(folder, "newer").turn({"a.txt": "unwanted\n"})
    monkeypatch.chdir(session.root)
    done = session.run("undo", "last")
    assert ("newer" in done.stderr, session.text("a.txt")) == (refused, "wanted\n" if refused else LINES)


@pytest.mark.parametrize("command", ["undo", "diff"])
def test_a_garbled_object_that_the_worktree_can_replace_fails_nothing(session, command):
    session.turn({"a.txt": "agent\n", "copy.txt": LINES})
    blob = session.repo.git("rev-parse", "HEAD:a.txt")
    path = session.snapshots.store.folder / "objects" / blob[:2] / blob[2:]
    path.unlink()
    path.write_bytes(b"garbled" * 9)
    done = session.run(command, "s")
    assert done.exit_code == 0, done.output
    assert session.text("a.txt") == LINES if command == "undo" else "-line 19" in done.stdout


KILLED_AT_A_RENAME = """
import os, signal, sys
from shunt.cli.app import app
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
left = int(sys.argv[1])
def count(event, args):
    global left
    if event == "os.rename" and str(args[0]).endswith(".shunt-undo") and not (left := left - 1):
        os.kill(os.getpid(), int(sys.argv[2]))
sys.addaudithook(count)
app(["undo", "s"])
"""


@pytest.mark.parametrize(("number", "finish"), [(signal.SIGKILL, False), (signal.SIGINT, True)])
def test_an_undo_that_is_stopped_half_way_can_be_finished_or_taken_back(session, number, finish):
    start = session.state()
    session.turn({"a.txt": "agent\n", "dir/b.txt": "agent\n", "new": "n"})
    end = session.state()
    assert subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, "2", str(number.value)]).returncode
    assert (session.text("a.txt"), session.text("dir/b.txt")) == (LINES, "agent\n")
    if finish:
        session.undo()
        assert session.state() == start
    session.undo("--redo")
    assert session.state() == end


@pytest.mark.parametrize("seed", range(4))
def test_whatever_was_done_undo_can_be_repeated_and_redo_loses_nothing(session, seed):
    rng = random.Random(seed)

    def some_edits():
        edits = {}
        for name in rng.sample(["a.txt", "dir/b.txt", "c", "d/e/f"], 2):
            lines = session.text(name).splitlines(True) if (session.root / name).exists() else [LINES]
            lines.insert(rng.randrange(len(lines) + 1), f"{rng.random()}\n")
            edits[name] = None if (session.root / name).exists() and rng.random() < 0.2 else "".join(lines)
        return edits

    start, alone = session.state(), seed % 2
    for _ in range(3):
        session.turn(some_edits())
        session.repo.write({} if alone else some_edits())
    end, report = session.state(), session.undo()
    undone = session.state()
    assert undone == start or not alone
    session.undo()
    assert session.state() == undone
    if report["reverse_with"]:
        session.undo("--redo")
    assert session.state() == end


def test_a_live_session_of_the_proxy_is_undone_from_outside_its_repository(shunt, provider):
    provider.script = one_tool_call_a_prompt
    repo = unittest_repo(shunt.cwd)
    Chat(shunt.serve(), repo, "live").turn({"calc.py": CALC + "PI = 3\n", "new.py": ""})
    shunt.await_events(Attempt)
    shunt.cwd = shunt.box.home
    report = shunt.invoke_json("undo", "live")
    assert (report["restored"], report["removed"], report["live"]) == (["calc.py"], ["new.py"], True)
    assert repo.git("status", "--porcelain") == ""


def test_a_turn_that_was_stopped_and_one_that_failed_over_are_undone(shunt, provider):
    provider.script = one_tool_call_a_prompt
    repo = unittest_repo(shunt.cwd)
    chat = Chat(shunt.serve(), repo, "s")
    chat.say("Change it.")
    repo.write({"stopped.py": ""})
    chat.messages.pop()
    chat.messages.append({"role": "assistant", "content": "Stopped."})
    chat.say("No, do this.")
    repo.write({"calc.py": CALC + "PI = 3\n"})
    provider.script = lambda seen: Reply(status=529) if seen.model == "small" else Reply(calls=[ToolUse("Edit")])
    chat.finish_tool()
    repo.write({"calc.py": CALC + "PI = 4\n", "second.py": ""})
    provider.script = one_tool_call_a_prompt
    chat.finish_tool()
    attempts = shunt.await_events(Attempt, 3)
    assert len({attempt.decision_id for attempt in attempts}) == 2
    report = shunt.invoke_json("undo", "s")
    assert (report["removed"], repo.git("status", "--porcelain")) == (["second.py", "stopped.py"], "")
