"""`meson test`. Ids are Meson's own names."""

import configparser
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from shunt.verify.runners.base import Case, Invocation, Report, Run, Runner, Status
from shunt.verify.runners.results import decoded, ending, report_of, text_of, with_load_error
from shunt.verify.runners.targets import Target
from shunt.verify.workspace import key_of

_PROJECT = re.compile(r"^\s*project\s*\(", re.MULTILINE)
_TEST = re.compile(r"^\s*test\s*\(", re.MULTILINE)
_STATUSES: dict[str, Status] = {"OK": "passed", "SKIP": "skipped", "EXPECTEDFAIL": "skipped", "IGNORED": "skipped"}
_LOG = "testlog.json"


class _Test(msgspec.Struct):
    name: str
    result: str
    stdout: str = ""
    stderr: str = ""
    duration: float = 0.0


class Meson(Runner):
    name = "meson test"
    sources = (*Target.sources, "meson.build", "meson.options", "meson_options.txt")
    tests = Target.tests
    is_last_resort = True  # Many projects keep it for packagers, beside the build that they test with.

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        scripts = (file for file in files if file.endswith("meson.build") and not file.startswith("subprojects/"))
        is_top = "meson.build" in files and _PROJECT.search(text_of(folder / "meson.build"))
        return bool(is_top) and any(_TEST.search(text_of(folder / file)) for file in scripts)

    def repeats_another(self, folder: Path) -> bool:
        return "mesonpy" in text_of(folder / "pyproject.toml")

    def invocation(self, run: Run) -> Invocation:
        build = (run.cache or run.reports) / f"meson-{key_of(run.live_folder)}"
        # Options kept from another snapshot would override this one's defaults, so each run is configured anew.
        afresh = ("rm", "-rf", str(build / "meson-private"), str(build / "meson-logs"))
        setup = ("meson", "setup", "--wrap-mode=nodownload", *_own_options(run.live_folder), str(build))
        test = ("meson", "test", "-C", str(build))
        keep = ("cp", str(build / "meson-logs" / _LOG), str(run.reports))
        script = " && ".join(map(shlex.join, (afresh, setup, test)))
        return Invocation(("sh", "-c", f"{script}; {shlex.join(keep)}"))

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        tests = [test for line in text_of(run.reports / _LOG).split("\n") if (test := decoded(line, _Test))]
        if not tests:
            return with_load_error(Report(), output, r"^FAILED: |meson\.build:[\d:]+ ERROR: (?!.*not found)")
        return report_of((test.name, _case(test)) for test in tests)


def _case(test: _Test) -> Case:
    status = _STATUSES.get(test.result, "failed")
    output = ending(f"{test.result}\n{test.stdout}{test.stderr}") if status == "failed" else ""
    return Case(status, output, seconds=test.duration)


def _own_options(folder: Path) -> list[str]:
    """Those of the build folder that the user configured last."""
    found = (path for depth in ("*", "build/*") for path in folder.glob(f"{depth}/meson-private/cmd_line.txt"))
    parser = configparser.ConfigParser(interpolation=None, delimiters=("=",))
    parser.optionxform = str  # type: ignore[method-assign, assignment]
    with suppress(ValueError, KeyError, configparser.Error):
        parser.read_string(text_of(max(found, key=lambda path: path.stat().st_mtime)))
        return [f"-D{name}={value}" for name, value in parser["options"].items() if name != "wrap_mode"]
    return []
