"""RSpec, minitest and test-unit."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from shunt.verify.runners.base import Build, Invocation, Report, Run, Runner, SnapshotFiles
from shunt.verify.runners.reporter import REPORTERS, read_reporter, reporter_env
from shunt.verify.runners.results import selected_files, text_of, with_load_error
from shunt.verify.runners.ruby_extensions import extension_builds

_TEST_FILE = re.compile(
    r"(?:test|spec)/(?:.*/)?(?:(?:test|spec)[_-][^/]*|[^/]*_(?:test|spec|helper)|helper|tests?)\.rb"
)
_USES_MINITEST = re.compile(r"minitest/|Minitest::|rails/test_help")
_USES_TEST_UNIT = re.compile(r"Test::Unit::TestCase|require ['\"]test[/-]unit")
_BUNDLE_IF_INSTALLED = 'bundle check >/dev/null 2>&1 && exec bundle exec "$@"; exec "$@"'


class _RubyRunner(Runner):
    sources = ("*.rb", "*.erb", "*.rake", "*.gemspec", "Gemfile", "Gemfile.lock")
    tests = ("spec/*", "test/*")
    dependencies = ("vendor", ".bundle")
    covers_subfolders = False

    def builds_for(self, run: Run, root: Path, snapshot: SnapshotFiles) -> Iterable[Build]:
        return extension_builds(run, root, snapshot, _bundler(run))


class RSpec(_RubyRunner):
    name = "rspec"
    settings = (".rspec",)

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        specs = any(file.startswith("spec/") and file.endswith("_spec.rb") for file in files)
        return specs and (".rspec" in files or not _uses(_USES_MINITEST, folder, files, "spec/"))

    def invocation(self, run: Run) -> Invocation:
        rspec = ("ruby", "bin/rspec") if (run.files / "bin/rspec").is_file() else (*_bundler(run), "rspec")
        options = ("--require", str(REPORTERS / "rspec.rb"), "--format", "ShuntFormatter", "--no-fail-fast")
        return Invocation((*rspec, *options, *selected_files(run)), reporter_env(run))

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        report = read_reporter(run, output)
        return (
            report if report.cases else with_load_error(report, output, r"^(?:An error occurred while|While) loading")
        )


class Minitest(_RubyRunner):
    name = "minitest"

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        return _uses(_USES_MINITEST, folder, files, "test/") or (
            ".rspec" not in files and _uses(_USES_MINITEST, folder, files, "spec/")
        )

    def invocation(self, run: Run) -> Invocation:
        argv = (*_bundler(run), "ruby", "-Ilib", "-Itest", "-Ispec", str(REPORTERS / "minitest.rb"))
        return Invocation((*argv, *selected_files(run)), reporter_env(run))

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        return read_reporter(run, output)


class RubyTestUnit(_RubyRunner):
    name = "test-unit"

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        return _uses(_USES_TEST_UNIT, folder, files, "test/") and not _uses(_USES_MINITEST, folder, files, "test/")

    def invocation(self, run: Run) -> Invocation:
        argv = (*_bundler(run), "ruby", "-Ilib", "-Itest", "-Itest/lib", str(REPORTERS / "test_unit.rb"))
        return Invocation((*argv, *selected_files(run)), reporter_env(run))

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        return read_reporter(run, output)


def _bundler(run: Run) -> tuple[str, ...]:
    if not (run.files / "Gemfile").is_file():
        return ()
    # Installing a bundle leaves a lock file. With none, the gems may be the system's, which Bundler would refuse.
    return ("bundle", "exec") if (run.files / "Gemfile.lock").is_file() else ("sh", "-c", _BUNDLE_IF_INSTALLED, "sh")


def _uses(framework: re.Pattern[str], folder: Path, files: Sequence[str], under: str) -> bool:
    candidates = (file for file in files if file.startswith(under) and _TEST_FILE.fullmatch(file))
    return any(framework.search(text_of(folder / file)) for file in candidates)
