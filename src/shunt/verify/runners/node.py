"""`node --test`."""

import re

from shunt.verify.runners.base import Report, Run
from shunt.verify.runners.javascript import JavaScriptRunner, words
from shunt.verify.runners.package_script import Step, program, without
from shunt.verify.runners.reporter import REPORTERS, read_reporter, reporter_env
from shunt.verify.runners.results import selected_files

_FLAGS = ("--watch", "--test-update-snapshots")
_REPORTING = ("--test-reporter", "--test-reporter-destination")
_TAKES_A_VALUE = re.compile(
    r"-[rC]|--(?:import|require|(?:experimental-)?loader|conditions|env-file.*|disable-warning|tsconfig"
    r"|test-(?:concurrency|timeout|shard|isolation|global-setup|.*-pattern|coverage-.*))"
)
_TEST_FILE = re.compile(r"[._-](?:test|spec)\.\w+$")


class NodeTest(JavaScriptRunner):
    name = "node --test"
    selects_after_other_steps = False  # After a build, results can name the source instead of the file that ran.

    def is_run_by(self, step: Step) -> bool:
        return "--test" in step and any(program(word) in ("node", "tsx") for word in step)

    def command(self, step: Step, run: Run, number: int) -> Step:
        own = without(step, _FLAGS, _REPORTING)
        start = own.index("--test") + 1
        rest = own[start:]
        files = selected_files(run)
        # A result names the file that called `test`, which may be a helper.
        if files and all(_TEST_FILE.search(file) for file in files):
            rest = _options(rest) + words(*(f"./{file}" for file in files))
        return own[:start] + words(f"--test-reporter={(REPORTERS / 'node.mjs').as_uri()}") + rest

    def env(self, run: Run) -> dict[str, str]:
        return reporter_env(run)

    def results(self, run: Run, output: str) -> Report:
        return read_reporter(run, output)


def _options(arguments: Step) -> Step:
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for previous, word in pairs if word.startswith("-") or _TAKES_A_VALUE.fullmatch(previous)]
