"""Finds tasks in a repository's history. What is found out about a commit is kept at once, and not found out again."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import islice

from msgspec.structs import replace

from shunt import __version__
from shunt.calibrate.commits import MAX_COMMITS, History
from shunt.calibrate.installed_copies import matching
from shunt.calibrate.proofs import prove
from shunt.calibrate.repository import Repository, Testing
from shunt.calibrate.statements import Change
from shunt.calibrate.task_list import TaskList
from shunt.calibrate.tasks import Commit, Finding, Proof, Skipped, Task, TaskFiles, Unusable, digest_of
from shunt.errors import BadInput
from shunt.verify.assessment import NoVerdict
from shunt.verify.disk import load, locked, save
from shunt.verify.git import answer, commit_of
from shunt.verify.runners.suites import Suite, find_suites
from shunt.verify.verifier import NO_SUITE
from shunt.verify.workspace import tracked_files, untracked_files

_LOOK_AHEAD = 2
"""The next commit to test is chosen among the newest few: this many for each task that is wanted."""
_NEWEST_AFTER = 2
_GIVE_UP_AFTER = 15
_LOCK_FILES = ("*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "requirements*.txt")
_INSTALLED = ("node_modules/*", "*/lib/*/site-packages/*.dist-info", ".[tn]ox/*/lib/*/site-packages/*.dist-info")


def find_tasks(repository: Repository, wanted: int = 30, progress: Callable[[str], None] = lambda _: None) -> TaskList:
    root, started = repository.workspace.root, time.monotonic()
    if not commit_of(root, "HEAD"):
        raise BadInput(f"{root} has no commits, and tasks are taken from its history. Calibrate once it has some.")
    suites = find_suites(
        root, [*tracked_files(root), *untracked_files(root)], repository.work_folder, repository.capture
    )
    if not suites:
        raise BadInput(f"Tasks are graded by the repository's tests. {NO_SUITE}")
    repository.folder.mkdir(exist_ok=True)
    with locked(repository.folder / "finding.lock", repository.raise_if_stopped):
        search = _Search(repository, suites, wanted, progress)
        search.take_stored()
        search.take_new()
    folder = str(search.files.folder)
    return TaskList(search.tasks, search.skipped, folder, search.note(), search.tested, time.monotonic() - started)


class _Search:
    def __init__(
        self, repository: Repository, suites: Sequence[Suite], wanted: int, progress: Callable[[str], None]
    ) -> None:
        self._repository, self._suites, self._wanted, self._progress = repository, suites, wanted, progress
        self._root = repository.workspace.root
        self._environment = _environment(repository, suites)
        self.files = TaskFiles(repository.folder)
        self._known = self.files.findings()
        if not self.files.folder.exists() and any(old.number for old in self._known.values()):
            self.files.forget()  # The user has deleted the tasks, to start afresh.
            self._known = {}
        self._has_worked = any(old.result and old.environment == self._environment for old in self._known.values())
        self.tasks: list[Task] = []
        self.skipped: list[Skipped] = []
        self.tested = self._misses = 0

    def take_stored(self) -> None:
        """These come first, since routes may already have been paid to solve them."""
        for finding in sorted(self._known.values(), key=lambda finding: finding.number):
            is_due = finding.number and len(self.tasks) < self._wanted
            if is_due and answer(self._root, "merge-base", "--is-ancestor", finding.commit.commit, "HEAD") is not None:
                self._take(finding.commit)
        self._misses = 0

    def take_new(self) -> None:
        fresh, state = self._fresh(), (self._environment, commit_of(self._root, "HEAD"))
        if self._has_worked and load(self.files.dead_end, tuple[str, str]) == state:
            self._misses = _GIVE_UP_AFTER
        waiting = list(islice(fresh, _LOOK_AHEAD * self._wanted))
        while waiting and len(self.tasks) < self._wanted and self._misses < _GIVE_UP_AFTER:
            alike = Counter(kind for task in self.tasks for kind in (task.size, f"/{task.area}"))
            rarest = min(waiting, key=lambda commit: alike[commit.size] + alike[f"/{commit.area}"])
            # Old commits look rare, as their code has moved since, and are the likeliest not to run.
            commit = rarest if self._misses < _NEWEST_AFTER else waiting[0]
            waiting.remove(commit)
            self._take(commit)
            waiting += islice(fresh, 1)
        if self._misses >= _GIVE_UP_AFTER:
            save(self.files.dead_end, state)

    def note(self) -> str | None:
        if len(self.tasks) >= self._wanted:
            return None
        reasons = Counter(skipped.reason for skipped in self.skipped)
        notes = [f"Only {len(self.tasks)} of {self._wanted} tasks were found." if self.tasks else "No task was found."]
        if answer(self._root, "rev-parse", "--is-shallow-repository") == "true":
            notes.append(f"This clone is shallow. To get more history, run: git fetch --deepen={MAX_COMMITS}")
        elif reasons["not_fetched"]:
            notes.append("This clone lacks old files. To get them, run: git fetch --refetch --no-filter")
        elif reasons["environment"] and not self.tasks:
            notes.append(
                "The tests do not pass here. Install what they need, and check with `shunt verify --until-green`."
            )
        elif self._misses >= _GIVE_UP_AFTER:
            notes.append(f"The search stopped after {_GIVE_UP_AFTER} unusable commits in a row.")
        else:
            notes.append(
                "A task is a commit that changes both code and tests, and whose tests fail without it. "
                f"The last {MAX_COMMITS:,} commits of this branch hold {'no more' if self.tasks else 'none'}."
            )
        return " ".join(notes)

    def _fresh(self) -> Iterator[Commit]:
        stored = {commit for commit, finding in self._known.items() if finding.number}
        for found in History(self._root, self._suites).candidates(stored):
            self._repository.raise_if_stopped()
            if isinstance(found, Skipped):
                self.skipped.append(found)
            elif (known := self._settled(found)) and known.skipped:
                self.skipped.append(known.skipped)
            else:
                yield found

    def _take(self, commit: Commit) -> None:
        try:
            if (stored := self._known.get(commit.commit)) and stored.number:
                self.files.read(stored)  # One that is switched off needs no test run.
            finding = self._settled(commit) or self._test(commit)
            if finding.skipped:
                raise Unusable(finding.skipped.reason, finding.skipped.detail)
            self.tasks.append(self.files.read(finding if finding.number else self._store(finding)))
            self._misses = 0
        except Unusable as why:
            self.skipped.append(why.of(commit))
            self._misses += why.reason in ("environment", "passes_before", "flaky")

    def _settled(self, commit: Commit) -> Finding | None:
        """Until one task has been found here, the user is likely to be fixing whatever keeps the tests from running."""
        known = self._known.get(commit.commit)
        if not known or known.environment != self._environment:
            return None
        return None if known.skipped and known.skipped.reason == "environment" and not self._has_worked else known

    def _test(self, commit: Commit) -> Finding:
        self._progress(
            f"{len(self.tasks)} of {self._wanted} tasks found. Testing {commit.commit[:12]} {commit.subject}"
        )
        old = self._known.get(commit.commit) or Finding(commit, "", None)
        try:
            finding = replace(old, environment=self._environment, result=self._proof(commit), skipped=None)
        except Unusable as why:
            if why.reason == "not_fetched":
                raise
            finding = replace(old, environment=self._environment, result=None, skipped=why.of(commit))
        self.tested += 1
        self._keep(finding)
        return finding

    def _proof(self, commit: Commit) -> Proof:
        try:
            testing = Testing(self._repository, commit)
        except BadInput as error:
            raise Unusable("not_fetched", str(error)) from None
        if not testing.suites:
            raise Unusable("environment", "No test suite was found in it.")
        change = Change(self._repository, commit, testing.suites)
        change.check_fairness()
        while True:
            try:
                return prove(testing, change.starts, [edit.path for edit in change.tests])
            except NoVerdict as ending:
                if ending.reason != "interrupted":  # If the machine slept, that says nothing about the commit.
                    raise Unusable("environment", str(ending)) from None

    def _store(self, finding: Finding) -> Finding:
        suites = Testing(self._repository, finding.commit).suites
        statement = Change(self._repository, finding.commit, suites).own_statement()
        if not self.files.path(finding.commit).exists():
            self.files.write(finding.commit, statement or "")
        number = 1 + max(known.number for known in self._known.values())
        finding = replace(finding, number=number, stated=("message", digest_of(statement)) if statement else None)
        self._keep(finding)
        return finding

    def _keep(self, finding: Finding) -> None:
        self._known[finding.commit.commit] = finding
        self.files.keep(finding)


def _environment(repository: Repository, suites: Sequence[Suite]) -> str:
    """Changes with the test commands, the sandbox's settings, the lock files and the packages in the worktree."""
    root = repository.workspace.root
    digest = sha256(
        ascii((__version__, repository.capture.sandbox, repository.capture.verify_timeout_seconds)).encode()
    )
    for suite in suites:
        digest.update(os.fsencode(suite.command(root, repository.environ)))
    for folder in sorted({root, *(root / suite.folder for suite in suites)}):
        for path in sorted(matching([folder], _INSTALLED)):
            digest.update(b"" if path.name.startswith(".") else os.fsencode(path.name))
        for path in sorted(matching([folder], _LOCK_FILES)):
            with suppress(OSError):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
