"""The type checkers that a repository configures, and the compilers' own checks. No linter is among them."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from shunt.config.repositories import is_top_folder
from shunt.config.settings import CaptureSettings
from shunt.verify.disk import remove_tree
from shunt.verify.runners.base import Invocation, Report, Run, Runner
from shunt.verify.runners.command import Check
from shunt.verify.runners.diagnostics import report_from
from shunt.verify.runners.python import interpreter
from shunt.verify.runners.results import text_of
from shunt.verify.runners.suites import Suite, folder_of, project_folders
from shunt.verify.workspace import Workspace

_JAVASCRIPT = re.compile(r"\.[mc]?jsx?$")
_NOT_SHIPPED = r"(^|/)(tests?|docs?|examples?|scripts|benchmarks?|build|v?env)/|(^|/)(setup|noxfile|conftest)\.py$"


class Checker(Runner):
    configured_by: Mapping[str, str]
    """File names, each with a pattern that its text has to match."""
    style: str | None = None
    """Matches the messages that are about tidiness, not about whether the code works."""
    is_part_of_a_test_run = False
    scope: str | None = None
    """Its group matches the paths to which the settings confine the checker."""

    def declared_in(self, folder: Path, files: Sequence[str] = ()) -> bool:
        return bool(self.settings_in(folder))

    def settings_in(self, folder: Path) -> str:
        texts = ((text_of(folder / name), sign) for name, sign in self.configured_by.items())
        return next((text for text, sign in texts if re.search(sign, text, re.MULTILINE)), "")

    def covers(self, folder: Path, inner: str) -> bool:
        """Whether a run in `folder` also checks this project below it."""
        return False

    def is_affected_by(self, folder: Path, path: str) -> bool:
        """Asked of a file in its language."""
        return True

    def reads(self, folder: Path, path: str) -> bool:
        """Whether the settings take this file in, going by its first folder."""
        listed = self.scope and re.search(self.scope, self.settings_in(folder), re.MULTILINE)
        if not listed:
            return True
        tops = (entry.removeprefix("./").partition("/")[0] for entry in re.findall(r"[^\s,\"'\[\]]+", listed[1]))
        return any(top in ("", ".") or fnmatchcase(path.partition("/")[0], top) for top in tops)

    def program(self, run: Run) -> str | None:
        """None if the project's environment lacks it."""
        return shutil.which(self.name.split()[0], path=run.environ.get("PATH"))

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        report = report_from(run, output, exit_code, self.name)
        return Report() if exit_code and len(report.cases) == 1 else report


class Mypy(Checker):
    name = "mypy"
    sources = ("*.py", "*.pyi")
    configured_by = {
        **dict.fromkeys(("mypy.ini", ".mypy.ini"), r"^\[mypy"),
        "pyproject.toml": r"^\[+tool\.mypy\b",
        "setup.cfg": r"^\[mypy\]",
    }
    goes_by_seconds = True
    style = r"\[(?:unused-ignore|redundant-cast|ignore-without-code)\]$"
    scope: str = r"^(?:files|packages|modules) *[=:] *(\[[^\]]*\]|.*(?:\n[ \t]+\S.*)*)"

    def settings_in(self, folder: Path) -> str:
        """Other tools' sections have a `files` or `packages` too."""
        sections = re.split(r"^(?=\[)", super().settings_in(folder), flags=re.MULTILINE)
        return "".join(section for section in sections if re.match(r"\[+(?:tool\.)?mypy\b", section))

    def reads(self, folder: Path, path: str) -> bool:
        targets = self._targets(folder)
        if not targets:
            return super().reads(folder, path)
        return path.startswith("src/") if targets == ["src"] else not re.search(_NOT_SHIPPED, path)

    def program(self, run: Run) -> str | None:
        return _beside_python(run, self.name)

    def invocation(self, run: Run) -> Invocation:
        argv = (self.program(run) or self.name, "--no-pretty", "--no-color-output", *self._targets(run.files))
        cache = _cache(run, self.name)
        if run.cache and not cache.exists():
            with suppress(OSError):
                shutil.copytree(run.files / ".mypy_cache", cache, symlinks=True)
        return Invocation(argv, {"MYPY_CACHE_DIR": str(cache)})

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        if not (report := super().read(run, output, exit_code)).cases:  # The user's cache may have been half written.
            remove_tree(_cache(run, self.name))
            _cache(run, self.name).mkdir()
        return report

    def _targets(self, folder: Path) -> list[str]:
        if re.search(self.scope, self.settings_in(folder), re.MULTILINE):
            return []
        return ["src"] if next((folder / "src").rglob("*.py"), None) else ["--exclude", _NOT_SHIPPED, "."]


class Pyright(Checker):
    name = "pyright"
    sources = Mypy.sources
    configured_by = {"pyrightconfig.json": r"\{", "pyproject.toml": r"^\[+tool\.pyright\b"}
    style = r"is not accessed|is never accessed|^error: Unnecessary "
    scope = r'(?:^include *=|"include"\s*:)\s*(\[[^\]]*\])'

    def program(self, run: Run) -> str | None:
        return _beside_python(run, self.name) or _in_node_modules(run, self.name)

    def invocation(self, run: Run) -> Invocation:
        argv = (self.program(run) or self.name, "--pythonpath", interpreter(run, "pytest"))
        return Invocation(argv, {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"})  # Or its wrapper asks PyPI for a newer one.


class Tsc(Checker):
    name = "tsc"
    sources = ("*.ts", "*.tsx", "*.mts", "*.cts", "*.js", "*.jsx", "*.mjs", "*.cjs")
    configured_by = {"tsconfig.json": r"\{"}
    style = r"^error TS(?:6133|6138|6192|6196|6198|6199|6205|7028):"
    scope = r'"include"\s*:\s*(\[[^\]]*\])'

    def declared_in(self, folder: Path, files: Sequence[str] = ()) -> bool:
        """These frameworks have checkers of their own, and tsc cannot read their components."""
        has_its_own = re.search(r'"(?:vue-tsc|svelte-check|astro|nuxt)"', text_of(folder / "package.json"))
        return super().declared_in(folder) and not has_its_own

    def covers(self, folder: Path, inner: str) -> bool:
        top = re.escape(inner.partition("/")[0])
        return bool(re.search(rf'"(?:include|references)"\s*:\s*\[[^\]]*"(?:\./)?{top}\b', self.settings_in(folder)))

    def reads(self, folder: Path, path: str) -> bool:
        is_checked = not _JAVASCRIPT.search(path) or re.search(r'"checkJs"\s*:\s*true', self.settings_in(folder))
        return bool(is_checked) and super().reads(folder, path)

    def is_affected_by(self, folder: Path, path: str) -> bool:
        return not _JAVASCRIPT.search(path) or bool(
            re.search('"(?:checkJs|allowJs|extends)"', self.settings_in(folder))
        )

    def program(self, run: Run) -> str | None:
        return _in_node_modules(run, self.name)

    def invocation(self, run: Run) -> Invocation:
        argv = (self.program(run) or self.name,)
        if re.search(r'"references"\s*:\s*\[\s*\{', self.settings_in(run.files)):
            return Invocation((*argv, "--build", "--pretty", "false"))
        state = str(_cache(run, "tsbuildinfo"))
        return Invocation((*argv, "--noEmit", "--pretty", "false", "--incremental", "--tsBuildInfoFile", state))


class GoVet(Checker):
    name = "go vet"
    sources = ("*.go",)
    configured_by = {"go.mod": r"^module\b"}
    style = r"literal uses unkeyed fields|^unreachable code"

    def invocation(self, run: Run) -> Invocation:
        return Invocation(("go", "vet", "./..."))


class CargoCheck(Checker):
    name = "cargo check"
    sources = ("*.rs", "Cargo.toml")
    configured_by = {"Cargo.toml": r"^\[(?:package|workspace)\b"}
    is_part_of_a_test_run = True

    def covers(self, folder: Path, inner: str) -> bool:
        return "[workspace" in self.settings_in(folder)

    def invocation(self, run: Run) -> Invocation:
        target = str(_cache(run, "cargo-check"))
        argv = ("cargo", "check", "--workspace", "--message-format=short", "--color=never")
        return Invocation(argv, {"CARGO_TARGET_DIR": target, "CARGO_BUILD_BUILD_DIR": target})


CHECKERS = (Mypy(), Pyright(), Tsc(), GoVet(), CargoCheck())


def find_checks(
    workspace: Workspace, root: Path, files: Sequence[str], capture: CaptureSettings, environ: Mapping[str, str]
) -> list[Suite]:
    """The user's own, then those that are installed, and configured in `root`: the worktree or a checkout."""
    live, work_folder = workspace.root, folder_of(workspace.work_dir, workspace.root)
    checks = [Suite(Check(command), work_folder) for command in capture.checks]
    if capture.command:
        return checks
    folders = project_folders(files, work_folder)
    for checker in CHECKERS:
        if not any(re.search(rf"\b{checker.name}\b", command) for command in capture.checks):
            for suite in _declared(checker, root, folders):
                if checker.program(Run(root / suite.folder, live / suite.folder, Path(), environ)):
                    checks.append(suite)
    return checks


def _declared(checker: Checker, root: Path, folders: Sequence[str]) -> Iterator[Suite]:
    nested: dict[str, list[str]] = {}
    for folder in (folder for folder in folders if checker.declared_in(root / folder)):
        outer = {above: folder.removeprefix(above)[:-1] for above in nested if folder.startswith(above)}
        if not any(checker.covers(root / above, inner) for above, inner in outer.items()):
            nested[folder] = []
            for above, inner in outer.items():
                nested[above].append(inner)
    return (Suite(checker, folder, tuple(inner)) for folder, inner in nested.items())


def _beside_python(run: Run, name: str) -> str | None:
    """In the environment that runs the tests. A checker from another would not find the project's dependencies."""
    return shutil.which(name, path=os.path.dirname(interpreter(run, "pytest")))  # noqa: PTH120 (none is "", not ".")


def _in_node_modules(run: Run, name: str) -> str | None:
    for folder in (run.live_folder, *run.live_folder.parents):
        if (program := shutil.which(name, path=folder / "node_modules/.bin")) or is_top_folder(folder):
            return program and os.path.relpath(program, run.live_folder)
    return None


def _cache(run: Run, name: str) -> Path:
    project = re.sub(r"\W", "-", str(run.live_folder))[-100:]
    return run.cache / f"{name}{project}" if run.cache else run.reports / name
