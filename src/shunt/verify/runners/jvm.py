"""What Maven and Gradle share. Ids are `class::method`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from shunt.verify.runners.base import Report, Run, Runner
from shunt.verify.runners.junit import junit_entries
from shunt.verify.runners.results import SEPARATOR, report_of, selected_groups, text_of

_WHOLE_CLASS = ("", "classMethod", "initializationError", "executionError")
_OBJECT_ADDRESS = re.compile(r"(?<=[\w;\[])@[0-9a-f]{5,8}\b")


class JvmRunner(Runner):
    sources = ("*.java", "*.kt", "*.kts", "*.groovy", "*.scala", "*.gradle", "pom.xml")
    tests = ("src/test/*", "*/src/test/*")


def prefers_gradle(folder: Path) -> bool:
    """Where both can build a project they run the same tests, and its contributors have set up only one."""
    if not any(folder.glob("*.gradle*")):
        return False
    workflows = "\n".join(map(text_of, folder.glob(".github/*/*.y*ml")))
    if "mvn" in workflows or "gradle" in workflows:
        return "mvn" not in workflows
    return (folder / "gradlew").exists() and not (folder / "mvnw").exists()


def launcher(run: Run, wrapper: str, windows_suffix: str, fallback: str) -> tuple[str, ...]:
    """The project's wrapper script if it has one."""
    if os.name == "nt":
        script = run.folder / (wrapper + windows_suffix)
        return (str(script),) if script.is_file() else (fallback,)
    if not (run.files / wrapper).is_file():
        return (fallback,)
    # A wrapper committed on Windows often lacks its executable bit.
    return (f"./{wrapper}",) if os.access(run.files / wrapper, os.X_OK) else ("sh", wrapper)


def selected_classes(run: Run) -> list[str]:
    """A report may give a class's display name, which selects nothing; then the whole suite runs."""
    classes = selected_groups(run)
    return classes if all(re.fullmatch(r"[\w$]+(?:\.[\w$]+)+", name) for name in classes) else []


def read_classes(paths: Iterable[Path]) -> Report:
    cases = []
    load_errors = {}
    for entry in junit_entries(paths):
        if entry.case.status == "failed" and entry.name in (*_WHOLE_CLASS, entry.group):
            load_errors[entry.group + SEPARATOR] = entry.case.output
        else:
            cases.append((_OBJECT_ADDRESS.sub("", entry.id), entry.case))
    return report_of(cases, load_errors)
