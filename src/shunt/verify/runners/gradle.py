"""Gradle."""

from collections.abc import Sequence
from pathlib import Path

from shunt.verify.runners.base import Invocation, Report, Run
from shunt.verify.runners.jvm import JvmRunner, launcher, prefers_gradle, read_classes, selected_classes
from shunt.verify.runners.reporter import REPORTERS
from shunt.verify.runners.results import with_load_error

_BUILD_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
# A daemon would outlive a run that has to be stopped.
_OPTIONS = ("--no-daemon", "--continue", "--console=plain", "--init-script", str(REPORTERS / "init.gradle"))
_UNBUILT = (
    r"\.(?:java|groovy|scala):\d+: error|^e: |Compilation (?:failed|error)|Could not compile \w+ file"
    r"|Gradle Test Executor \d+' finished with non-zero"
)


class Gradle(JvmRunner):
    name = "gradle"

    def stands_alone(self, folder: Path) -> bool:
        return any(folder.glob("settings.gradle*"))

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        return any(name in files for name in _BUILD_FILES) and ("pom.xml" not in files or prefers_gradle(folder))

    def invocation(self, run: Run) -> Invocation:
        env = {"TEST_RESULTS_DIR": str(run.reports), "TEST_CLASSES": ",".join(selected_classes(run))}
        return Invocation((*launcher(run, "gradlew", ".bat", "gradle"), *_OPTIONS, "test"), env)

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        report = read_classes(sorted(run.reports.rglob("TEST-*.xml")))
        # Failing tests leave the exit code at 0, so what they print is never taken for a compiler's message.
        return with_load_error(report, output, _UNBUILT) if exit_code else report
