"""CTest. A GoogleTest program that is registered as one test is read case by case: `program::Suite.Case`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shunt.verify.runners.automake import Automake
from shunt.verify.runners.base import Case, Invocation, Report, Run, Runner, Status
from shunt.verify.runners.junit import Entry, junit_entries
from shunt.verify.runners.reporter import REPORTERS
from shunt.verify.runners.results import SEPARATOR, any_of, ending, plain, report_of, selected, text_of, with_load_error
from shunt.verify.workspace import key_of

_ENABLES_TESTS = re.compile(r"^[ \t]*(?:enable_testing\s*\(|include\s*\(\s*CTest\s*\))", re.IGNORECASE | re.MULTILINE)
_PROJECT = re.compile(r"^[ \t]*project\s*\(", re.IGNORECASE | re.MULTILINE)
_ADDS_FOLDER = re.compile(r'^[ \t]*add_subdirectory\s*\(\s*"?(\w+)', re.IGNORECASE | re.MULTILINE)
_TEST_FOLDERS = ("test", "tests")
_STARTED = re.compile(r"^\[ RUN      \] (\S+)$", re.MULTILINE)
_ENDED = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ")
_STATUSES: dict[str, Status] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
_GTEST_ENV = {"GTEST_FAIL_FAST": "0", "GTEST_BRIEF": "0", "GTEST_COLOR": "no"}


class CTest(Runner):
    name = "ctest"
    sources = ("*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hh", "*.hpp", "*.cmake", "CMakeLists.txt")
    tests = ("test/*", "tests/*", "*/test/*", "*/tests/*", "*_test.c*", "*_tests.c*", "*_unittest.c*", "*Test.c*")

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        if "CMakeLists.txt" not in files:
            return False
        text = text_of(folder / "CMakeLists.txt")
        # Beside a makefile, CMake's tests take a plain declaration at the top to count as the project's own.
        if folder.name in _TEST_FOLDERS and ((folder.parent / "Makefile").exists() or not _PROJECT.search(text)):
            return False
        added = () if "Makefile" in files else set(_ADDS_FOLDER.findall(text)).intersection(_TEST_FOLDERS)
        return any(map(_ENABLES_TESTS.search, [text, *(text_of(folder / name / "CMakeLists.txt") for name in added)]))

    def gives_way(self, live_folder: Path, files: Sequence[str]) -> bool:
        """What `./configure` wrote into the tree can break CMake's build."""
        is_configured = (live_folder / "config.status").is_file() and Automake().declared_in(live_folder, files)
        return is_configured and not _own_build(live_folder)

    def invocation(self, run: Run) -> Invocation:
        tests = sorted({test.partition(SEPARATOR)[0] for test in selected(run)})
        settings = {
            "BUILD": (run.cache or run.reports) / f"cmake-{key_of(run.live_folder)}",
            "OPTIONS_FROM": _own_build(run.live_folder),
            "REPORT": run.reports / "junit.xml",
            "ONLY": f"^{any_of(tests)}" if tests else "",
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items() if value]
        return Invocation(("cmake", *definitions, "-P", str(REPORTERS / "ctest.cmake")), _GTEST_ENV)

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        cases = []
        load_errors = {}
        for entry in junit_entries([run.reports / "junit.xml"]):
            name = entry.name.partition("  # GetParam() =")[0]  # The value may be printed as raw bytes.
            inner = [(name + SEPARATOR + test, case) for test, case in _google_tests(entry)]
            printed = entry.printed if entry.case.status == "failed" else ""
            cases += inner or [(name, Case(entry.case.status, printed, seconds=entry.case.seconds))]
            ended_well = "[  PASSED  ] " in entry.printed and any(case.status == "failed" for _, case in inner)
            if inner and entry.case.status == "failed" and not ended_well:
                load_errors[name + SEPARATOR] = ending(entry.printed)
        report = report_of(cases, load_errors)
        unbuilt = "The project does not build." in output
        return with_load_error(report, output, r"\berror\b|undefined reference|Error") if unbuilt else report


def _own_build(folder: Path) -> Path | None:
    """The build folder that the user configured last."""
    caches = [cache for depth in ("*", "build/*", "out/build/*") for cache in folder.glob(f"{depth}/CMakeCache.txt")]
    home = f"\nCMAKE_HOME_DIRECTORY:INTERNAL={folder.as_posix()}\n"
    own = [cache for cache in caches if home in text_of(cache)]
    return max(own, key=lambda cache: cache.stat().st_mtime).parent if own else None


def _google_tests(entry: Entry) -> Iterator[tuple[str, Case]]:
    _, *parts = _STARTED.split(plain(entry.printed))
    if len(parts) == 2 and "Note: Google Test filter = " in entry.printed:
        return  # gtest_discover_tests has made it a test of its own.
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        end = _ENDED.search(text)
        status = _STATUSES[end[1]] if end else "failed"
        yield name, Case(status, text[: end.start() if end else None].strip() if status == "failed" else "")
