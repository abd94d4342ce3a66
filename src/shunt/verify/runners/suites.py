"""Finds a repository's test suites."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from shunt.config.settings import CaptureSettings
from shunt.verify.runners import RUNNERS
from shunt.verify.runners.base import END_TO_END, Run, Runner
from shunt.verify.runners.command import Check, Command

_MAX_DEPTH = 4
_PROJECT_SIGN = re.compile(
    r"(?:^|/)(?:tests?/|spec/|(?:package\.json|composer\.json|go\.mod|pom\.xml|mix\.exs|Gemfile|Rakefile|setup\.py"
    r"|(?:GNU)?[Mm]akefile|\.?[Jj]ustfile|[Tt]askfile\.ya?ml|manage\.py|meson\.build|configure\.ac"
    r"|CMakeLists\.txt|requirements\.txt|[^/]*\.(?:toml|ini|cfg|gradle|kts|sln|slnx|[cf]sproj|vbproj|bats))$)"
)
_BUILDS_TESTS = re.compile(r"/(?:Makefile|CMakeLists\.txt)$")
"""Unlike the other signs, these also make a project of a folder named `tests`."""
_TEST_DATA = re.compile(r"(?:^|/)(?:_*fixtures_*|__snapshots__|_*test[-_]?data|_tests?|goldens?)/")
_NOT_A_SUITE = re.compile(
    r"\..*|_*(?:fixtures?|mocks)_*|testdata|examples?|samples?|templates?|vendor(?:ed)?|third[-_]?party|node_modules"
    r"|(?:example|sample|demo)[-_]?(?:project|app|site).*|_(?:bench|example).*"
)
_OWN_PACKAGE = re.compile(r"(?:packages|crates|libs)/(?:templates?|mocks|fixtures?)")


@dataclass(frozen=True)
class Suite:
    runner: Runner
    folder: str
    """From the repository's root, ending in a slash. The root itself is ""."""
    nested: tuple[str, ...] = ()

    @property
    def is_custom(self) -> bool:
        return isinstance(self.runner, Check)

    @property
    def is_check(self) -> bool:
        return type(self.runner) is Check

    @property
    def id_prefix(self) -> str:
        return "" if self.is_custom else self.folder

    @property
    def label(self) -> str:
        return f"{self.runner.name} in {self.folder}" if self.folder else self.runner.name

    def is_source(self, path: str) -> bool:
        return _matches(path.rpartition("/")[2], self.runner.sources)

    def is_test(self, path: str) -> bool:
        own = path.removeprefix(self.folder)
        is_data = bool(_TEST_DATA.search(own))
        is_all_tests = f"/{self.folder}".endswith(("/test/", "/tests/"))
        return path.startswith(self.folder) and (is_data or is_all_tests or _matches(own, self.runner.tests))

    def is_neighbours_test(self, path: str) -> bool:
        return not path.startswith(self.folder) and self.is_source(path) and _matches(path, self.runner.tests)

    def is_setting(self, path: str) -> bool:
        return path.startswith(self.folder) and _matches(path.removeprefix(self.folder), self.runner.settings)

    def command(self, root: Path, environ: Mapping[str, str]) -> str:
        """As shown to the user. It is the same from run to run."""
        command = self.runner.name
        if not self.is_custom:
            with TemporaryDirectory() as reports:
                run = Run(root / self.folder, root / self.folder, Path(reports), environ)
                command = shlex.join(self.runner.invocation(run).argv).replace(reports, "$REPORTS")
        return f"cd {shlex.quote(self.folder)} && {command}" if self.folder else command


def project_folders(files: Sequence[str], work_folder: str) -> list[str]:
    return sorted(_candidates(files, work_folder))


def folder_of(work_dir: Path, root: Path) -> str:
    return "".join(f"{part}/" for part in work_dir.relative_to(root).parts)


def find_suites(
    root: Path,
    files: Sequence[str],
    work_folder: str,
    capture: CaptureSettings,
    changed: Iterable[str] = (),
    live: Path | None = None,
) -> list[Suite]:
    """All of the repository's, wherever the work folder is. `root` is the user's tree, or a snapshot of `live`.

    A project that holds a `changed` file is found however deep it lies.
    """
    if capture.command:
        return [Suite(Command(capture.command, RUNNERS), work_folder)]
    return _declared(root, live or root, _candidates(files, work_folder, changed))


def may_remove_a_suite(path: str, deleted: bool) -> bool:
    is_manifest = _PROJECT_SIGN.search(path.rpartition("/")[2])
    return bool(is_manifest or (deleted and re.search("test|spec", path, re.IGNORECASE)))


def for_work_folder(suites: Sequence[Suite], work_folder: str) -> list[Suite]:
    """Those in it and below it. Where it has none of its own, also the nearest above."""
    above = (suite.folder for suite in suites if work_folder.startswith(suite.folder))
    nearest = max(above, key=len, default=None)
    return [suite for suite in suites if suite.folder.startswith(work_folder) or suite.folder == nearest]


def folders_above(path: str) -> list[str]:
    """From the root down. A folder's own path is the last of them."""
    return ["", *(path[: slash.end()] for slash in re.finditer("/", path))]


def _declared(root: Path, live: Path, folders: Mapping[str, list[str]]) -> list[Suite]:
    runners: dict[str, list[Runner]] = defaultdict(list)
    nested: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    candidates = sorted(folders.items())
    for folder, below in candidates:
        outer = folders_above(folder)[:-1]
        covered = {runner.sources for above in outer for runner in runners.get(above, ())}
        for runner in RUNNERS:
            is_free = runner.sources not in covered or runner.stands_alone(root / folder)
            is_replaced = any(runner.name in other.replaces for other in runners.get(folder, ()))
            is_open = is_free and not (is_replaced or runner.is_last_resort)
            if is_open and runner.declared_in(root / folder, below) and not runner.gives_way(live / folder, below):
                runners[folder].append(runner)
                for above in outer:
                    nested[above, runner.sources].append(folder.removeprefix(above)[:-1])
    _add_last_resorts(root, candidates, runners)
    return [
        Suite(runner, folder, tuple(nested[folder, runner.sources]))
        for folder in sorted(runners)
        for runner in runners[folder]
    ]


def _add_last_resorts(root: Path, candidates: list[tuple[str, list[str]]], runners: dict[str, list[Runner]]) -> None:
    """Where no suite lies in, above or below a folder, or the suites there leave some of its code out."""

    def around(path: str) -> list[Runner]:
        return [runner for above in folders_above(path) for runner in runners.get(above, ())]

    above_a_suite = {above for folder in runners for above in folders_above(folder)}
    for folder, below in candidates:
        resorts = (runner for runner in RUNNERS if runner.is_last_resort)
        if not (runner := next((runner for runner in resorts if runner.declared_in(root / folder, below)), None)):
            continue
        own = ((file, file.rpartition("/")[2]) for file in below)
        left_out = (
            _matches(name, runner.sources) and not any(_matches(name, other.sources) for other in around(folder + file))
            for file, name in own
        )
        is_alone = folder not in above_a_suite and not around(folder)
        if (
            is_alone
            or runner.has_tests_of_its_own(root / folder)
            or (not runner.repeats_another(root / folder) and any(left_out))
        ):
            runners[folder].append(runner)


def _candidates(files: Sequence[str], work_folder: str, changed: Iterable[str] = ()) -> dict[str, list[str]]:
    """The folders that may hold a project, each with the files below it."""
    folders = set(folders_above(work_folder))
    touched = {folder for path in changed for folder in folders_above(path)}
    for file in files:
        for sign in (*_PROJECT_SIGN.finditer(file), *_BUILDS_TESTS.finditer(file)):
            folder = file[: sign.start() + 1] if sign[0].startswith("/") else ""
            own = folder.removeprefix(work_folder)
            if folder not in folders and (own.count("/") <= _MAX_DEPTH or folder in touched) and _is_open(own):
                folders.add(folder)
    below: dict[str, list[str]] = defaultdict(list)
    for file in files:
        for folder in folders.intersection(folders_above(file)):
            below[folder].append(file.removeprefix(folder))
    return below


def _is_open(folder: str) -> bool:
    names = folder.split("/")[:-1]
    closed = any(
        re.fullmatch(END_TO_END, name)
        or (_NOT_A_SUITE.fullmatch(name) and not _OWN_PACKAGE.fullmatch(f"{above}/{name}"))
        for above, name in pairwise(["", *names])
    )
    return not closed and not {"test", "tests"}.intersection(names[:-1])


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
