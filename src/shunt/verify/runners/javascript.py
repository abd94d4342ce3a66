"""What the JavaScript runners share: package.json, workspaces and package managers."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from shunt.config.repositories import is_top_folder
from shunt.verify.runners.base import Build, Invocation, Report, Run, Runner, SnapshotFiles
from shunt.verify.runners.node_addons import addon_builds
from shunt.verify.runners.package_builds import PackageBuilds
from shunt.verify.runners.package_script import Step, in_shell, is_build, program, quoted, steps_of, unpiped
from shunt.verify.runners.results import decoded, text_of, with_load_error

_NO_DOWNLOADS = {
    "npm_config_yes": "false",
    "npm_config_update_notifier": "false",
    "COREPACK_ENABLE_NETWORK": "0",
    "COREPACK_ENABLE_AUTO_PIN": "0",
}
_PNPM_NO_DOWNLOADS = {
    case(f"{prefix}_config_{setting}"): "false"
    for case in (str.lower, str.upper)  # pnpm blanks the lower-case one for the scripts that it runs.
    for prefix in ("npm", "pnpm")  # Before and from pnpm 11.
    for setting in ("verify_deps_before_run", "manage_package_manager_versions")
}
_SCRIPTS = ("test", "test:unit")
_TOOLKIT = re.compile(r"[\w-]+-scripts test\b")
"""A tool such as ts-scripts, which lints and builds as well as starting a runner that the package installs."""
_EXTENSIONS = ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts")


class _Package(msgspec.Struct, rename="camel"):
    scripts: dict[str, object] = {}
    dev_dependencies: dict[str, object] = {}

    def steps(self, script: str) -> list[Step]:
        return steps_of({name: text for name, text in self.scripts.items() if isinstance(text, str)}, script)


class JavaScriptRunner(Runner):
    sources = (*(f"*.{extension}" for extension in _EXTENSIONS), "*.vue", "*.svelte")
    tests = (
        *(f"*{mark}.{extension}" for mark in (".test", ".spec", "-test", "_test") for extension in _EXTENSIONS),
        *(f"{parent}{name}/*" for name in ("test", "tests", "__tests__", "__mocks__") for parent in ("", "*/")),
        *(f"test.{extension}" for extension in _EXTENSIONS),
        "*.snap",
    )
    dependencies = ("node_modules", ".yarn")
    # In a workspace each package has its own script and options, whatever the root runs.
    covers_subfolders = False
    selects_after_other_steps = True
    finds_all_tests = False
    """Whether it does so with no arguments or settings."""
    reports_to_shunt = True
    """If not, the exit code of each step matters."""

    def is_run_by(self, step: Step) -> bool:
        return self.name in map(program, step)

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        if "package.json" not in files:
            return False
        package = _package(folder)
        if self._script(package):
            return True
        script = str(package.scripts.get("test", "no test specified"))
        configured = any(file.startswith((f"{self.name}.config.", f".{self.name}rc")) for file in files)
        is_installed = self.finds_all_tests and self.name in package.dev_dependencies
        return (configured or is_installed) if _TOOLKIT.match(script) else "no test specified" in script and configured

    def invocation(self, run: Run) -> Invocation:
        steps = self._script(_package(run.files)) or [self.name.split()]
        if len(steps) > 1 and not self.selects_after_other_steps:
            run = msgspec.structs.replace(run, only=())
        commands = []
        for number, step in enumerate(steps, 1):
            if not self.is_run_by(step):
                commands.append(" ".join(step))
                continue
            start = next(end for end in range(len(step) + 1) if self.is_run_by(step[:end]))
            command = " ".join(self.command(step[:start] + unpiped(step[start:]), run, number))
            # `cd .` succeeds in every shell, so failing tests do not stop the next step.
            commands.append(command if number == len(steps) or not self.reports_to_shunt else f"({command} || cd .)")
        script = in_shell(_shell(run), " && ".join(commands))
        return Invocation(script.argv, script.env | self.env(run))

    def builds_for(self, run: Run, root: Path, snapshot: SnapshotFiles) -> Iterable[Build]:
        yield from addon_builds(run, root, snapshot, _shell(run))
        yield from PackageBuilds(run, root, snapshot, _shell(run)).builds()

    def command(self, step: Step, run: Run, number: int) -> Step:
        """The script's own command, made to report to Shunt. A script can start its runner more than once."""
        raise NotImplementedError

    def env(self, run: Run) -> dict[str, str]:
        return {}

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        report = self.results(run, output)
        if report.cases or report.load_errors or not exit_code:
            return report
        return with_load_error(report, output, r"^(?!npm ).*\b(?:\w*Error\b|error TS\d)")

    def results(self, run: Run, output: str) -> Report:
        raise NotImplementedError

    def _script(self, package: _Package) -> list[Step]:
        """The steps of the test script that build or start this runner, up to the last that starts it."""
        for name in _SCRIPTS:
            steps = [step for step in package.steps(name) if self.is_run_by(step) or is_build(step)]
            while steps and not self.is_run_by(steps[-1]):
                steps.pop()
            if steps:
                return steps
        return []


def words(*arguments: str) -> Step:
    return [quoted(argument, windows=os.name == "nt") for argument in arguments]


def steps_in(folder: Path, script: str) -> list[Step]:
    return _package(folder).steps(script)


def _package(folder: Path) -> _Package:
    return decoded(text_of(folder / "package.json"), _Package) or _Package()


def _shell(run: Run) -> Invocation:
    manager = _package_manager(run)
    return Invocation(manager, _NO_DOWNLOADS | (_PNPM_NO_DOWNLOADS if manager[0] == "pnpm" else {}))


def _package_manager(run: Run) -> tuple[str, ...]:
    """What runs a shell command as a script would run, by the nearest lockfile. npm can run any node_modules."""
    for folder in (run.live_folder, *run.live_folder.parents):
        if (folder / "pnpm-lock.yaml").exists() and shutil.which("pnpm", path=run.environ.get("PATH")):
            return ("pnpm", "--shell-mode", "exec")
        if "__metadata:" in text_of(folder / "yarn.lock"):  # Yarn 1's `exec` has no shell.
            return ("yarn", "exec")
        if is_top_folder(folder) or any((folder / name).exists() for name in ("package-lock.json", "yarn.lock")):
            break
    return ("npm", "exec", "--call")
