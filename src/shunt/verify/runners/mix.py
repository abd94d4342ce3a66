"""`mix test`."""

from collections.abc import Sequence
from pathlib import Path

from shunt.verify.runners.base import Invocation, Report, Run, Runner
from shunt.verify.runners.reporter import REPORTERS, read_reporter, reporter_env
from shunt.verify.runners.results import selected_files, with_load_error

# --force, because Mix notices an edit by its size and its time in whole seconds.
_OPTIONS = ("--formatter", "Shunt.Formatter", "--max-failures", "1000000", "--force")


class MixTest(Runner):
    name = "mix test"
    sources = ("*.ex", "*.exs", "*.eex", "*.heex", "*.erl", "mix.lock")
    tests = ("test/*", "apps/*/test/*")
    dependencies = ("deps", "_build")

    def stands_alone(self, folder: Path) -> bool:
        return folder.parent.name != "apps"

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        return "mix.exs" in files and any(file.endswith("_test.exs") for file in files)

    def invocation(self, run: Run) -> Invocation:
        argv = ("elixir", "-r", str(REPORTERS / "ex_unit.exs"), "-S", "mix", "test", *_OPTIONS)
        return Invocation((*argv, *selected_files(run)), reporter_env(run) | {"MIX_ENV": "test"})

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        report = read_reporter(run, output)
        sign = r"^== Compilation error|^\*\* \((?:Compile|Syntax|TokenMissing)Error\)|Could not start application"
        # Failing tests exit with 2.
        return with_load_error(report, output, sign) if exit_code == 1 else report
