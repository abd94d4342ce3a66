"""Runs suites on snapshots, in the sandbox, and remembers whole runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from shunt.redact import redact
from shunt.verify.assessment import NoVerdict
from shunt.verify.builds import Builder
from shunt.verify.changed_lines import changed_lines
from shunt.verify.compare.observations import is_blank
from shunt.verify.coverage import METERS
from shunt.verify.coverage.base import Meter
from shunt.verify.disk import load, save
from shunt.verify.history import QUICK_SUITE_SECONDS, History, Reach, ask_for_reach, reach_in, updated
from shunt.verify.runners.base import STOPPED, Report, Result, Run
from shunt.verify.runners.python_imports import ImportGuard
from shunt.verify.runners.results import plain
from shunt.verify.runners.suites import Suite
from shunt.verify.sandbox.refusals import Refusals
from shunt.verify.sandbox.view import Sandbox
from shunt.verify.snapshots.capture import Snapshots

_MEASURED_FILES = 200


class PartialRuns:
    """Runs of a few tests. They show how things stand now, so they are kept only until the next snapshot is taken."""

    def __init__(self) -> None:
        self._taken_at: float | None = None
        self._runs: dict[Path, list[tuple[set[str], Result]]] = {}

    def of(self, key: Path, taken_at: float | None) -> list[tuple[set[str], Result]]:
        if taken_at is None or taken_at != self._taken_at:
            self._taken_at, self._runs = taken_at, {}
        return self._runs.setdefault(key, [])


class SuiteRuns:
    def __init__(
        self,
        snapshots: Snapshots,
        sandbox: Sandbox,
        refusals: Refusals,
        before: str,
        after: str,
        environ: Mapping[str, str],
        progress: Callable[[str], None],
        partial: PartialRuns,
    ) -> None:
        self.store, self.sandbox, self.refusals = snapshots.store, sandbox, refusals
        self._before, self._after = before, after
        self.files = self.store.files(after)
        self._live, self.environ, self._progress = snapshots.root, environ, progress
        self._partial, self._taken_at = partial, self.store.latest_at()
        self._guard = ImportGuard(self._live, self.files)
        self._command = cache(lambda suite: suite.command(self._live, environ))

    @cached_property
    def hunks(self) -> dict[str, list[range]]:
        return changed_lines(self.store, self._before, self._after)

    @cached_property
    def changed_lines(self) -> dict[str, list[int]]:
        return {path: [line for hunk in hunks for line in hunk] for path, hunks in self.hunks.items()}

    def run(
        self,
        suite: Suite,
        tree: str,
        only: Sequence[str],
        doing: str,
        measure: bool = False,
        stop_at: Sequence[str] = (),
    ) -> Result:
        """With `measure`, it also finds out which changed lines run. A failure in `stop_at` may end the run."""
        if not (self.sandbox.files_of(tree) / suite.folder).is_dir():
            return Result(Report(), 0)
        self._progress(f"{suite.label}: {doing}")
        result, learned = self._run(suite, tree, only, measure, stop_at=stop_at)
        if result.stopped or (only and not measure):
            self._partial_runs(suite, tree).append((set(only), result))
        elif not only and result.report.cases:
            save(self._cache_path(suite, tree), result)
            save(self._history_path(suite), updated(self.history(suite), result, learned))
        return result

    def is_measured_apart(self, suite: Suite) -> bool:
        """Then a failure never pays for the measuring build, and a pass runs a quick suite twice."""
        kind, history = _meter_for(suite), self.history(suite)
        return bool(kind and kind.compiles and history and history.seconds < QUICK_SUITE_SECONDS)

    def measure(self, suite: Suite, result: Result) -> dict[str, list[int]]:
        """Runs the new code again, to add to `result` which changed lines did not run."""
        if not self._measurable(suite):
            return {}
        self._progress(f"{suite.label}: finding the changed lines that no test runs")
        again, _ = self._run(suite, self._after, (), measure=True, decides=False)
        was, now = ({test: case.status for test, case in each.report.cases.items()} for each in (result, again))
        unrun = again.unrun if again.unrun and was == now else {}
        save(self._cache_path(suite, self._after), replace(result, unrun=unrun))
        return unrun

    def just_made(self, suite: Suite, tree: str, only: Sequence[str], or_more: bool) -> list[Result]:
        made, wanted = self._partial_runs(suite, tree) if only else [], set(only)
        return [result for ran, result in made if wanted == ran or (or_more and wanted < ran)]

    def just_stopped(self, suite: Suite, tree: str) -> Result | None:
        return next((result for _, result in self._partial_runs(suite, tree) if result.stopped), None)

    def cached(self, suite: Suite, tree: str) -> Result | None:
        return load(self._cache_path(suite, tree), Result)

    def history(self, suite: Suite) -> History | None:
        return load(self._history_path(suite), History)

    def forget(self, suite: Suite, tree: str) -> None:
        self._cache_path(suite, tree).unlink(missing_ok=True)

    def _partial_runs(self, suite: Suite, tree: str) -> list[tuple[set[str], Result]]:
        return self._partial.of(self._cache_path(suite, tree), self._taken_at)

    def _cache_path(self, suite: Suite, tree: str) -> Path:
        key = ascii((self._command(suite), suite.nested, self.sandbox.settings))
        return self.store.folder / "results" / tree / sha256(key.encode()).hexdigest()[:16]

    def _history_path(self, suite: Suite) -> Path:
        return self.sandbox.history / sha256(ascii(suite.label).encode()).hexdigest()[:16]

    def _measurable(self, suite: Suite) -> dict[str, list[int]]:
        kind = _meter_for(suite)
        own = (path for path in self.hunks if kind and path.endswith(kind.suffixes) and suite.is_source(path))
        code = [path for path in own if not (suite.is_test(path) or suite.is_setting(path))]
        return {path: self.changed_lines[path] for path in code[:_MEASURED_FILES]}

    def _meter(self, suite: Suite, run: Run, root: Path, folder: Path) -> Meter | None:
        if not (kind := _meter_for(suite)):
            return None
        folder.mkdir()
        meter = kind(run, root, folder, self._measurable(suite))
        return meter if meter.lines else None

    def _run(
        self,
        suite: Suite,
        tree: str,
        only: Sequence[str],
        measure: bool,
        decides: bool = True,
        stop_at: Sequence[str] = (),
    ) -> tuple[Result, list[Reach]]:
        only, stop_at = ([test.removeprefix(suite.id_prefix) for test in tests] for tests in (only, stop_at))
        kept = [suite.folder + name for name in suite.runner.builds]
        with self.sandbox.open(tree, kept, suite.runner.goes_by_seconds) as view:
            guard, reports = view.exchange / "guard", view.exchange / "reports"
            environ = view.environ(self.environ)
            environ |= self._guard.install(guard, view.root, view.cache, suite.folder, environ)
            reports.mkdir()
            folder, live_folder = view.root / suite.folder, self._live / suite.folder
            run = Run(folder, live_folder, reports, environ, only, suite.nested, view.cache, view.prefix, stop_at)
            before_the_guard = replace(run, environ=view.environ(self.environ))
            if failure := Builder(self.store, tree, view, suite, before_the_guard).build(self._progress):
                return Result(_fit_to_keep(Report(load_errors={"": failure}), suite, view.root), 0), []
            invocation = suite.runner.invocation(run)
            if meter := self._meter(suite, run, view.root, view.exchange / "coverage") if measure else None:
                invocation = meter.measuring(invocation) if decides else meter.only_measuring(invocation)
            if guard.exists() and not only:
                ask_for_reach(guard, view.root, self.history(suite), suite.id_prefix)
            argv = [view.moved(part) for part in invocation.argv] if suite.is_custom else invocation.argv
            done = view.run(argv, folder, environ | invocation.env)
            if not suite.is_check:
                self._guard.inspect(guard)
            has_report_file, stopped = any(reports.iterdir()), (reports / STOPPED).exists()
            report = suite.runner.read(run, done.output, done.exit_code)
            is_complete = report.cases and not (report.load_errors or stopped)
            unrun = (meter.unrun() if is_complete else {}) if meter else None
            learned = reach_in(guard, suite.id_prefix)
        if done.cut and not has_report_file and not report.opaque:
            raise NoVerdict("environment", f"{suite.label} printed too much to be read. Make the tests quieter.")
        crash = redact(plain(done.output[-4000:]))[-2000:].strip() if is_blank(report) else None
        return Result(_fit_to_keep(report, suite, view.root), done.seconds, crash, unrun, stopped), learned


def _meter_for(suite: Suite) -> type[Meter] | None:
    return next((kind for kind in METERS if kind.suits(suite.runner)), None)


def _fit_to_keep(report: Report, suite: Suite, root: Path) -> Report:
    """With paths from the repository's root, and with secrets masked."""

    def tidy(text: str) -> str:
        return text.replace(f"{root}{os.sep}", "").encode(errors="replace").decode()

    cases = {
        tidy(suite.id_prefix + test): replace(
            case, output=case.output and redact(tidy(case.output)), file=case.file and tidy(suite.folder + case.file)
        )
        for test, case in report.cases.items()
    }
    errors = {tidy(suite.id_prefix + prefix): redact(tidy(error)) for prefix, error in report.load_errors.items()}
    return Report(cases, errors, report.opaque)
