"""Mocha."""

import re

from shunt.verify.runners.base import Report, Run
from shunt.verify.runners.javascript import JavaScriptRunner, words
from shunt.verify.runners.package_script import Step, without
from shunt.verify.runners.reporter import REPORTERS, read_reporter, reporter_env
from shunt.verify.runners.results import SEPARATOR, any_of, selected, text_of

_FLAGS = ("--watch", "-w", "--bail", "-b")
_OWN_FILTER = re.compile(r"grep\b|\binvert\b|\s-[gfi]\s")


class Mocha(JavaScriptRunner):
    name = "mocha"
    settings = (".mocharc*",)

    def command(self, step: Step, run: Run, number: int) -> Step:
        # Each option is one word, since a project's config may read the command line and take any other for a file.
        options = ["--no-bail", "--no-watch", "--exit", f"--reporter={REPORTERS / 'mocha.cjs'}"]
        # By title, because files on the command line only add to the configured ones.
        titles = [test.partition(SEPARATOR)[2] for test in selected(run)]
        if titles and all(titles) and not _filters_already(run):
            options.append(f"--grep=^{any_of(titles)}")
        return without(step, _FLAGS, ("--reporter", "-R")) + words(*options)

    def env(self, run: Run) -> dict[str, str]:
        return reporter_env(run)

    def results(self, run: Run, output: str) -> Report:
        return read_reporter(run, output)


def _filters_already(run: Run) -> bool:
    settings = [run.files / "package.json", *run.files.glob(".mocharc*")]
    return any(_OWN_FILTER.search(text_of(path)) for path in settings)
