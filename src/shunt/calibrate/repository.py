"""The repository that is being calibrated: its commits as snapshots, and test runs on them."""

import os
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from shunt.calibrate.tasks import Commit
from shunt.config.settings import CaptureSettings
from shunt.errors import ShuntError
from shunt.verify.assessment import NoVerdict
from shunt.verify.compare.observations import is_blank
from shunt.verify.disk import private_folder
from shunt.verify.git import fields
from shunt.verify.runners.affected_suites import is_prose, reached
from shunt.verify.runners.base import Report, Result
from shunt.verify.runners.results import text_of
from shunt.verify.runners.suites import Suite, find_suites, folder_of, folders_above
from shunt.verify.sandbox.process import environment_for_tests
from shunt.verify.snapshots.capture import Snapshot
from shunt.verify.suite_runs import SuiteRuns
from shunt.verify.verifier import Verifier
from shunt.verify.workspace import LITTER, MAX_UNTRACKED_BYTES, Workspace, key_of, untracked_files

_HUNG_AFTER_SECONDS = 120
_HUNG_AFTER_TIMES = 10


class Repository:
    def __init__(
        self,
        workspace: Workspace,
        capture: CaptureSettings,
        data_dir: Path,
        hidden_env: Collection[str] = (),
        stop: threading.Event | None = None,
    ) -> None:
        """Once `stop` is set, whatever is running tests raises KeyboardInterrupt."""
        self.workspace, self.capture, self.data_dir = workspace, capture, data_dir
        self.stop = stop or threading.Event()
        self.verifier = Verifier(workspace, capture, data_dir, hidden_env)
        self.snapshots = self.verifier.snapshots
        self.store = self.snapshots.store
        self.environ = environment_for_tests(hidden_env)
        self.work_folder = folder_of(workspace.work_dir, workspace.root)
        common = workspace.common_dir
        name = re.sub(r"[^\w.-]", "_", (common.parent if common.name == ".git" else common).name)[:40]
        self.folder = private_folder(data_dir, "calibrate") / f"{name}-{key_of(common)}"
        self._commits: dict[str, Snapshot] = {}

    def snapshot(self, commit: str) -> Snapshot:
        if commit not in self._commits:
            self._commits[commit] = self.snapshots.of_revision(commit)
        return self._commits[commit]

    def work_in(self, folder: Path, start: Snapshot) -> Snapshot:
        """What has become of a copy of `start`. The folder needs no `.git`, and one that it has is not read."""
        ignored = {path.rstrip("/") for path in untracked_files(self.workspace.root, "--ignored", "--directory")}

        def is_work(path: str) -> bool:
            is_ignored = path in ignored or any(above[:-1] in ignored for above in folders_above(path))
            return not (is_ignored or path.endswith("/")) and os.lstat(folder / path).st_size <= MAX_UNTRACKED_BYTES

        with self.store.writing(), self.store.index_of(start.tree) as index:
            self.store.git("add", "--update", tree=folder, index=index)
            options = ("-z", "--others", "--exclude-standard", *(f"--exclude={pattern}" for pattern in LITTER))
            added = filter(is_work, fields(self.store.git("ls-files", *options, tree=folder, index=index)))
            command = ("update-index", "--add", "--replace", "-z", "--stdin")
            self.store.git(*command, tree=folder, index=index, paths=added)
            tree = self.store.keep(index)
        return self.snapshots.with_files(Snapshot(tree, start.head), start, ())

    def raise_if_stopped(self) -> None:
        if self.stop.is_set():
            raise KeyboardInterrupt


class Testing:
    """Runs tests on a commit, and on trees like it. Other runs in the repository get their turn in between."""

    __test__ = False

    def __init__(self, repository: Repository, commit: Commit) -> None:
        self._repository = repository
        self.start, self.fix = repository.snapshot(commit.parent).tree, repository.snapshot(commit.commit).tree
        with self._runs() as runs:
            self.refusals = runs.refusals
            root = runs.sandbox.files_of(self.fix)
            live = repository.workspace.root
            self.suites = find_suites(root, runs.files, repository.work_folder, repository.capture, live=live)

    def reached_by(self, changed: Collection[str]) -> list[Suite]:
        with self._runs() as runs:
            code = [path for path in changed if not is_prose(path)]
            return reached(self.suites, code, runs.sandbox.files_of(self.fix), runs.files)

    def text_of(self, tree: str, pattern: str) -> str:
        """Of all the files whose names match."""
        with self._runs() as runs:
            return "\n".join(map(text_of, runs.sandbox.files_of(tree).rglob(pattern)))

    def on_the_fix(self, suite: Suite, only: Sequence[str]) -> Result:
        with self._runs() as runs:
            return _telling_of_a_crash(runs.run(suite, self.fix, only, ""))

    def all_on_the_fix(self, suite: Suite) -> Result:
        with self._runs() as runs:
            cached = runs.cached(suite, self.fix)
        return cached or self.on_the_fix(suite, ())

    def run(self, suite: Suite, tree: str, only: Sequence[str], usual_seconds: float) -> Report:
        """Code other than the real fix may hang. Its tests then count as not loading."""
        allowed = max(_HUNG_AFTER_SECONDS, _HUNG_AFTER_TIMES * usual_seconds)
        try:
            with self._runs(min(allowed, self._repository.capture.verify_timeout_seconds)) as runs:
                return _telling_of_a_crash(runs.run(suite, tree, only, "")).report
        except NoVerdict as ending:
            if ending.reason != "timeout":
                raise
            return Report(load_errors={"": "The tests did not end."})

    @contextmanager
    def _runs(self, timeout_seconds: float | None = None) -> Iterator[SuiteRuns]:
        own = self._repository
        try:
            with own.verifier.runs(self.start, self.fix, own.stop, timeout_seconds=timeout_seconds) as runs:
                yield runs
        except NoVerdict as ending:
            own.raise_if_stopped()
            if ending.reason == "not_armed":
                raise ShuntError(str(ending)) from None
            raise


def _telling_of_a_crash(result: Result) -> Result:
    if is_blank(result.report):
        return Result(Report(load_errors={"": result.crash or "No test ran."}), result.seconds)
    return result
