"""Vitest."""

from shunt.verify.runners.base import Report, Run
from shunt.verify.runners.javascript import JavaScriptRunner, words
from shunt.verify.runners.jest import output_file, read_jest_json
from shunt.verify.runners.package_script import Step, without
from shunt.verify.runners.results import selected_files, with_load_error

NO_COVERAGE = "--coverage.enabled=false"
_FLAGS = (
    *("watch", "dev", "--run", "--watch", "-w", "--no-watch", "--ui", "--open", "--bail", "--allowOnly"),
    *("--coverage", "--coverage.enabled", "--update", "-u", "--changed"),
)


class Vitest(JavaScriptRunner):
    name = "vitest"
    settings = ("vitest.config.*", "vitest.workspace.*")
    finds_all_tests = True

    def command(self, step: Step, run: Run, number: int) -> Step:
        own = without(step, _FLAGS, ("--reporter", "--outputFile", "--outputFile.json", "--outputFile.junit"))
        options = ("--run", "--bail=0", "--allowOnly", NO_COVERAGE, "--reporter=json", "--reporter=dot")
        return own + words(*options, output_file(run, number), *selected_files(run))

    def env(self, run: Run) -> dict[str, str]:
        return {"CI": "true"}  # Its only switch against writing snapshots that are missing.

    def results(self, run: Run, output: str) -> Report:
        # These fail the run, but the JSON leaves them out.
        return with_load_error(read_jest_json(run), output, r"^Vitest caught \d+ unhandled error")
