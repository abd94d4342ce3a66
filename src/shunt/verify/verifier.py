"""Verifies the change between two snapshots with the repository's own tests."""

import errno
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from shunt.config.settings import CaptureSettings
from shunt.errors import ShuntError
from shunt.listing import in_a_sentence
from shunt.verify.assessment import Assessment, Demand, NoVerdict
from shunt.verify.changed_tests import TestEdits
from shunt.verify.checks import Checks
from shunt.verify.compare import rules
from shunt.verify.compare.required import required_by
from shunt.verify.comparison import Comparison, EarlyBreak, Finding, Question
from shunt.verify.history import QUICK_SUITE_SECONDS, History
from shunt.verify.runners.affected_suites import is_prose, reached
from shunt.verify.runners.checkers import find_checks
from shunt.verify.runners.likely_tests import likeliest, named_after
from shunt.verify.runners.native_code import NATIVE
from shunt.verify.runners.suites import Suite, find_suites, folder_of, for_work_folder, may_remove_a_suite
from shunt.verify.sandbox.cache import folder_for
from shunt.verify.sandbox.process import Limits, environment_for_tests, raise_if_stopped
from shunt.verify.sandbox.protection import protection_for
from shunt.verify.sandbox.refusals import Refusals
from shunt.verify.sandbox.view import Sandbox
from shunt.verify.snapshots.capture import Snapshot, Snapshots
from shunt.verify.snapshots.repair import despite_damage
from shunt.verify.snapshots.store import Change
from shunt.verify.suite_runs import PartialRuns, SuiteRuns
from shunt.verify.summary import assessment_of
from shunt.verify.workspace import Workspace

NO_SUITE = "No test suite was found. Name the test command in router.capture.command."
_SLOW_SUITE_SECONDS = 30
"""Somebody who asked for a thorough answer would rather wait that long, and hear of all that broke."""


class Verifier:
    def __init__(
        self, workspace: Workspace, capture: CaptureSettings, data_dir: Path, hidden_env: Collection[str] = ()
    ) -> None:
        self.workspace = workspace
        self.snapshots = Snapshots(workspace, data_dir, capture)
        self._capture, self._data_dir, self._hidden_env = capture, data_dir, hidden_env
        self._partial = PartialRuns()

    def verify(
        self,
        before: Snapshot,
        after: Snapshot,
        demand: Demand = Demand(),  # noqa: B008 (frozen)
        *,
        stop: threading.Event | None = None,
        progress: Callable[[str], None] | None = None,
        hurry: bool = False,
    ) -> Assessment:
        """Trouble with the repository or a runner is an answer, not an exception. A full disk is one if `thorough`.

        In a `hurry`, the first confirmed break in a slow suite is the answer.
        """
        started = time.monotonic()
        question = Question(
            before.tree, after.tree, required_by(demand), demand.thorough, self._capture.rerun_confirmations
        )

        def assess() -> Assessment:
            changes = {p: c for p, c in self.snapshots.changes(before.tree, after.tree).items() if not is_prose(p)}
            if not changes and not question.required:
                raise NoVerdict("no_change", _nothing_changed(question))
            with self.runs(before.tree, after.tree, stop, progress) as runs:
                files = runs.sandbox.files_of(after.tree)
                checks = find_checks(self.workspace, files, runs.files, self._capture, runs.environ)
                tests = partial(self._verify, runs, question, changes, hurry)
                return Checks(checks, runs, question, changes).beside(tests)

        try:
            assessment = despite_damage(self.snapshots.store, assess, self.snapshots.take)
        except EarlyBreak as first:
            assessment = assessment_of(first.args, {})
            rest = " Pass --all to run the rest." if demand.thorough else ""
            detail = f"{assessment.detail} Not all tests ran, so more may have broken.{rest}"
            assessment = replace(assessment, detail=detail)
        except NoVerdict as ending:
            assessment = Assessment("none", ending.reason, detail=str(ending))
        except (ShuntError, OSError) as error:
            if demand.thorough and getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            assessment = Assessment("none", "environment", detail=f"The tests could not be run. {error}")
        return replace(assessment, seconds=time.monotonic() - started)

    @contextmanager
    def runs(
        self,
        before: str,
        after: str,
        stop: threading.Event | None = None,
        progress: Callable[[str], None] | None = None,
        timeout_seconds: float | None = None,
    ) -> Iterator[SuiteRuns]:
        """Holds the repository's lock. Raises NoVerdict if the sandbox is not accepted, or once `stop` is set."""
        stop, progress = stop or threading.Event(), progress or (lambda _: None)
        announce_once = cache(partial(progress, "Waiting for another test run in this repository"))

        def waiting() -> None:
            raise_if_stopped(stop)
            announce_once()

        settings = self._capture.sandbox
        if not (protection := protection_for(settings)).is_accepted(self._data_dir):
            raise NoVerdict("not_armed", protection.refusal())
        with folder_for(self.workspace, self._data_dir, waiting) as (folder, lock):
            limits = Limits(timeout_seconds or self._capture.verify_timeout_seconds, stop, lock)
            also = self.snapshots.no_longer_ignored(before, after)
            sandbox = Sandbox(self.snapshots, settings, self._data_dir, folder, limits, also)
            environ, refusals = environment_for_tests(self._hidden_env), Refusals(settings, self.workspace)
            yield SuiteRuns(self.snapshots, sandbox, refusals, before, after, environ, progress, self._partial)

    def _verify(self, runs: SuiteRuns, question: Question, changes: Mapping[str, Change], hurry: bool) -> Assessment:
        suites = {suite: TestEdits(suite, changes, runs.store) for suite in self._suites(runs, question, changes)}
        for suite, edits in suites.items() if hurry else ():
            if first := _to_run_first(runs, suite, question, changes):
                Comparison(runs, suite, edits, question).try_first(first)
        findings: list[Finding] = []
        trouble = None
        for suite, edits in suites.items():
            cut_short = hurry and _is_slow(runs.history(suite), question)
            if cut_short and any(finding.ruling.row is rules.BROKE for finding in findings):
                raise EarlyBreak(*findings)
            try:
                findings.append(Comparison(runs, suite, edits, question).finding(cut_short))
            except NoVerdict as ending:
                if ending.reason != "environment":
                    raise
                trouble = ending
        if trouble and not any(finding.ruling.row.verdict == "fail" for finding in findings):
            raise trouble
        left_out = [] if question.required else _beside_the_point(findings, changes)
        findings = [finding for finding in findings if finding.suite not in left_out]
        assessment = assessment_of(findings, runs.changed_lines)
        if left_out:
            labels = in_a_sentence([suite.label for suite in left_out], 3)
            assessment = replace(assessment, detail=f"{assessment.detail} No test of {labels} could run.")
        if not changes and assessment.reason != "environment" and not any(f.observed.required for f in findings):
            raise NoVerdict("no_change", _nothing_changed(question))
        return assessment

    def _suites(self, runs: SuiteRuns, question: Question, changes: Mapping[str, Change]) -> list[Suite]:
        work_folder = folder_of(self.workspace.work_dir, self.workspace.root)
        suites = self._found(runs.sandbox.files_of(question.after), runs.files, changes)
        suites += self._removed_suites(runs, question.before, changes, suites)
        if not suites:
            raise NoVerdict("not_armed", NO_SUITE)
        within_reach = reached(suites, list(changes), runs.sandbox.files_of(question.after), runs.files)
        if question.required:
            within_reach = list(dict.fromkeys([*(for_work_folder(suites, work_folder) or suites), *within_reach]))
        if within_reach:
            return within_reach
        raise NoVerdict("no_change", "No test suite covers the changed files.")

    def _found(self, snapshot: Path, files: Sequence[str], changes: Mapping[str, Change]) -> list[Suite]:
        root = self.workspace.root
        return find_suites(snapshot, files, folder_of(self.workspace.work_dir, root), self._capture, changes, root)

    def _removed_suites(
        self, runs: SuiteRuns, before: str, changes: Mapping[str, Change], kept: list[Suite]
    ) -> list[Suite]:
        """Deleting a suite's last test, or its line in a manifest, must not look like having none."""
        altered = {path: change for path, change in changes.items() if change.old}
        suspects = [path for path, change in altered.items() if may_remove_a_suite(path, deleted=not change.new)]
        if self._capture.command or not (suspects or (altered and not kept)):
            return []
        old = self._found(runs.sandbox.files_of(before), runs.store.files(before), changes)
        return [
            suite
            for suite in old
            if not any(other.folder == suite.folder and other.runner.sources == suite.runner.sources for other in kept)
        ]


def _to_run_first(runs: SuiteRuns, suite: Suite, question: Question, changes: Mapping[str, Change]) -> list[str]:
    if suite.is_custom or (not question.thorough and runs.cached(suite, question.after)):
        return []
    history, reported = runs.history(suite), question.required.reported
    if not history:
        return [] if question.thorough else named_after(suite, changes, runs.files, reported)
    if not _is_slow(history, question):
        return []
    hunks = {path: runs.hunks.get(path, []) for path in changes}
    return likeliest(suite, history, hunks, runs.sandbox.files_of(question.after), reported)


def _is_slow(history: History | None, question: Question) -> bool:
    return bool(history and history.seconds >= (_SLOW_SUITE_SECONDS if question.thorough else QUICK_SUITE_SECONDS))


def _beside_the_point(findings: list[Finding], changes: Mapping[str, Change]) -> list[Suite]:
    """A suite that cannot run here does not silence the others, where the change is theirs alone to judge."""
    ran = [finding.suite for finding in findings if finding.ruling.row is not rules.NOTHING_RAN]
    idle = [finding.suite for finding in findings if finding.ruling.row is rules.NOTHING_RAN]
    covered = tuple(suite.folder for suite in ran)
    # The tests of any language may load native code.
    unsettled = [path for path in changes if NATIVE.search(path) or not path.startswith(covered)]

    def is_needed(suite: Suite) -> bool:
        holds_one = any(path.startswith(suite.folder) for path in unsettled)
        return suite.is_custom or holds_one or any(map(suite.is_source, changes))

    return [suite for suite in idle if ran and not is_needed(suite)]


def _nothing_changed(question: Question) -> str:
    return "Nothing changed." if question.before == question.after else "Only documentation changed."
