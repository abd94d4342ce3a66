"""Decides which repository Shunt may run tests in. A request never has a say."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from shunt.config.load import Config
from shunt.config.settings import CaptureSettings
from shunt.errors import BadInput
from shunt.verify.disk import load, private_folder, save
from shunt.verify.runners.checkers import find_checks
from shunt.verify.runners.suites import find_suites, folder_of
from shunt.verify.sandbox.process import environment_for_tests
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.workspace import Workspace, find_workspace, git_refusal, key_of, tracked_files, untracked_files

LAUNCH_DIR = "launch directory"


@dataclass(frozen=True)
class Arming:
    workspace: Workspace | None
    armed: bool
    layer: str
    summary: str
    """One line: which tests will run and where, or why none will and what to do."""
    capture: CaptureSettings
    """The settings in effect for this workspace."""
    commands: list[str] = field(default_factory=list)


def place_words(workspace: Workspace, layer: str) -> str:
    return f"{workspace.root}, {'the current repository' if layer == LAUNCH_DIR else f'named by {layer}'}"


def arm(
    config: Config,
    *,
    agent: str | None,
    launch_dir: Path,
    ask: Callable[[str], bool] | None,
    work_dir: Path | None = None,
    needs_a_yes: bool = False,
    asks_again: bool = False,
) -> Arming:
    """`ask` puts a question to the user, and is None where there is no terminal. `work_dir` overrides the setting.

    `needs_a_yes` is for an editor, which starts Shunt in whatever folder it opens. `asks_again` lets a refusal be
    taken back.
    """
    general = config.settings.capture
    by_agent = {name.lower(): path for name, path in general.work_dirs.items()}
    named: str | None
    if agent and agent.lower() in by_agent:
        named, layer = by_agent[agent.lower()], f"work_dirs.{agent}"
    elif work_dir:
        named, layer = str(work_dir), "work_dir (flag)"
    elif general.work_dir:
        named, layer = general.work_dir, f"work_dir ({config.sources['router.capture.work_dir']})"
    else:
        named, layer = None, LAUNCH_DIR
    workspace = named_workspace(named, layer, launch_dir) if named else find_workspace(launch_dir)
    capture = config.for_repository(workspace.root, workspace.common_dir).capture if workspace else general
    commands: list[str] = []

    def unarmed(why: str) -> Arming:
        return Arming(workspace, False, layer, why, capture, commands)

    if not workspace:
        return unarmed(
            git_refusal(launch_dir) or f"{launch_dir} is not in a git repository. Start in one, or pass --work-dir."
        )
    if not (named or capture.trust_launch_dir):
        return unarmed("router.capture.trust_launch_dir is off. Pass --work-dir to name a repository.")
    if not (commands := _commands(workspace, capture)):
        no_suite = f"No tests were found in {workspace.work_dir}. Set the test command in router.capture.command."
        if named:
            raise BadInput(f"Cannot use {layer}. {no_suite}")
        return unarmed(no_suite)
    answer = True if named else _answer(workspace, commands, config.data_dir, ask, asks_again)
    if answer is None:
        answer = _answer_for_repository(workspace, config.data_dir)
    if answer is None and needs_a_yes:
        return unarmed(f"You have not yet allowed tests in {workspace.root}. Run `shunt doctor` there.")
    if answer is False:
        return unarmed(f"You declined to run the tests in {workspace.root}. Run `shunt doctor` there to allow them.")
    if not (protection := protection_for(capture.sandbox)).is_accepted(config.data_dir, ask):
        return unarmed(protection.refusal())
    summary = f"will run in {place_words(workspace, layer)}: {'; '.join(commands)}"
    return Arming(workspace, True, layer, summary, capture, commands)


def named_workspace(path: str, layer: str, launch_dir: Path) -> Workspace:
    folder = launch_dir / os.path.expanduser(path)  # noqa: PTH111 (Path's raises on an unknown user)
    if not folder.is_dir():
        raise BadInput(f"{layer} names {folder}, which is not a folder. Correct the path.")
    if not (workspace := find_workspace(folder)):
        raise BadInput(
            git_refusal(folder)
            or f"{layer} names {folder}, which is not in a git repository. Correct it, or run `git init` there."
        )
    return workspace


def _commands(workspace: Workspace, capture: CaptureSettings) -> list[str]:
    root = workspace.root
    files = [*tracked_files(root), *untracked_files(root)]
    suites = find_suites(root, files, folder_of(workspace.work_dir, root), capture)
    suites += find_checks(workspace, root, files, capture, environment_for_tests())
    return [suite.command(root, environment_for_tests()) for suite in suites]


def _answer(
    workspace: Workspace, commands: list[str], data_dir: Path, ask: Callable[[str], bool] | None, asks_again: bool
) -> bool | None:
    """An answer holds until the commands change. A refusal also holds where there is no terminal."""
    path = _consent_file(workspace.work_dir, data_dir)
    asked_about, answer = load(path, tuple[str, bool]) or (None, None)
    if ask and (asked_about != ascii(commands) or (asks_again and not answer)):
        listed = "".join(f"  {command}\n" for command in commands)
        answer = ask(
            f"To check the agent's work, Shunt will run this in {workspace.root}:\n{listed}"
            "That executes the repository's code, the agent's edits included. Allow it?"
        )
        save(path, (ascii(commands), answer))
    return answer


def _answer_for_repository(workspace: Workspace, data_dir: Path) -> bool | None:
    """The one given at the top of this worktree, or of the main one if that one owns it."""
    main = find_workspace(workspace.common_dir.parent)
    roots = [workspace.root, *([main.root] if main and workspace.root in main.worktrees() else [])]
    saved = (load(_consent_file(root, data_dir), tuple[str, bool]) for root in roots)
    return next((answer for _, answer in filter(None, saved)), None)


def _consent_file(folder: Path, data_dir: Path) -> Path:
    return private_folder(data_dir, "consent") / key_of(folder)
