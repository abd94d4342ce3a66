"""Jest, and the JSON report that Vitest shares with it."""

import re
from collections.abc import Iterator

import msgspec

from shunt.verify.runners.base import Case, Report, Run, Status
from shunt.verify.runners.javascript import JavaScriptRunner, words
from shunt.verify.runners.package_script import Step, program, without
from shunt.verify.runners.reporter import REPORTERS
from shunt.verify.runners.results import (
    SEPARATOR,
    any_of,
    decoded,
    plain,
    relative,
    report_of,
    selected_files,
    text_of,
    with_load_error,
)

NO_COVERAGE = "--coverage=false"
_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}
_NO_TESTS = re.compile(r"must contain at least one test|No test (?:suite )?found in")
_WRAPPERS = ("react-scripts", "craco", "react-app-rewired", "tsdx", "dts", "kcd-scripts")
_FLAGS = (
    *("--watch", "--watchAll", "--bail", "-b", "--ci", "--json", "--coverage", "--collectCoverage"),
    *("--updateSnapshot", "-u", "--onlyChanged", "-o", "--onlyFailures", "-f", "--lastCommit"),
)


class _Test(msgspec.Struct, rename="camel"):
    title: str
    status: str
    ancestor_titles: list[str] = []
    duration: float | None = None
    failure_messages: list[str] | None = None


class _File(msgspec.Struct, rename="camel"):
    name: str
    status: str
    message: str = ""
    assertion_results: list[_Test] = []


class _Results(msgspec.Struct, rename="camel"):
    test_results: list[_File]


class Jest(JavaScriptRunner):
    name = "jest"
    settings = ("jest.config.*",)
    finds_all_tests = True

    def is_run_by(self, step: Step) -> bool:
        return super().is_run_by(step) or ("test" in step and any(program(word) in _WRAPPERS for word in step))

    def command(self, step: Step, run: Run, number: int) -> Step:
        own = without(step, _FLAGS, ("--outputFile", "--changedSince"))
        reporters = (f"--reporters={REPORTERS / 'jest.cjs'}", "--reporters=default")
        options = ("--ci", *reporters, "--watch=false", "--watchAll=false", "--bail=0", NO_COVERAGE, "--json")
        files = selected_files(run)
        return own + words(*options, output_file(run, number), *([any_of(files) + "$"] if files else []))

    def results(self, run: Run, output: str) -> Report:
        report = read_jest_json(run)
        return report if report.cases else with_load_error(report, output, "process.exit called with")


def output_file(run: Run, number: int) -> str:
    return f"--outputFile={run.reports / f'report-{number}.json'}"


def read_jest_json(run: Run) -> Report:
    cases = []
    load_errors = {}
    for file in _files(run):
        path = relative(file.name, run.folder)
        tests = [(path + SEPARATOR + _title(test), _case(test, path)) for test in file.assertion_results]
        failed_outside = file.status == "failed" and all(case.status != "failed" for _, case in tests)
        if failed_outside and not _NO_TESTS.search(file.message):
            # Vitest calls the tests behind a failed `beforeAll` skipped.
            load_errors[path + SEPARATOR] = plain(file.message) or "A hook failed."
        else:
            cases += tests
    return report_of(cases, load_errors)


def _files(run: Run) -> Iterator[_File]:
    for path in sorted(run.reports.glob("report-*.json")):
        if results := decoded(text_of(path), _Results):
            yield from results.test_results


def _title(test: _Test) -> str:
    return " > ".join([*filter(None, test.ancestor_titles), test.title])


def _case(test: _Test, path: str) -> Case:
    output = plain("\n".join(test.failure_messages or ()))
    return Case(_STATUSES.get(test.status, "skipped"), output, path, (test.duration or 0) / 1000)
