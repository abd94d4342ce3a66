"""What the verifier needs from a test runner's module."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct

Status: TypeAlias = Literal["passed", "failed", "skipped"]

END_TO_END = r"(?i)(?:tests?[-_.])?(?:e2e|end[-_]?to[-_]?end|integration)(?:[-_.]?tests?)?(?:\.py)?"
"""Matches the whole name of a folder, file or marker whose tests are left out."""
STOPPED = "stopped"


class Printed(Struct, frozen=True):
    """What a command that is read as one test said about the tests within it."""

    exit_code: int = 0
    passed: int = 0
    failed: int | None = None
    """None if it printed no count of them."""
    signs: tuple[int, ...] = ()
    """A checksum of each line that reads like a failure, without the numbers and paths in it."""


class Case(Struct, frozen=True):
    """One test's result."""

    status: Status
    output: str = ""
    file: str | None = None
    """Relative to the suite's folder, where the report says."""
    seconds: float = 0.0
    printed: Printed | None = None


class Report(Struct, frozen=True):
    """One run of a suite. An empty report means that nothing ran, as when the runner is missing."""

    cases: dict[str, Case] = {}
    """By test id. An id is the same on every run and in every copy of the tree, so it holds no absolute path."""
    load_errors: dict[str, str] = {}
    """What did not import or compile, with the message: by the prefix of the ids it hides, or "" for all."""
    opaque: bool = False
    """The one case stands for a whole command, and comes from its exit code and what it printed."""


class Result(Struct, frozen=True):
    report: Report
    """Its ids and files start from the repository's root."""
    seconds: float
    crash: str | None = None
    """The end of the output, if the command reported nothing."""
    unrun: dict[str, list[int]] | None = None
    """The changed lines that are known not to have run, by path. None if coverage was not measured."""
    stopped: bool = False
    """It ended at a failure of `Run.stop_at`, so its report lacks the later tests."""


class Invocation(Struct, frozen=True):
    argv: tuple[str, ...]
    env: dict[str, str] = {}
    """Added to the verifier's environment."""


class Build(Struct, frozen=True):
    """A command that has to run before the tests. Paths are as commands see them."""

    folder: Path
    invocation: Invocation
    outputs: tuple[Path, ...] = ()
    """What the user's own build left. It is removed first."""
    inputs: frozenset[str] | None = None
    """The snapshot's files that the result depends on. None for all."""
    stale: str = ""
    """Names output of other code that the tests would use without this build."""
    error: str = ""
    """If set, a build fails by the code's fault only where this matches its output. It may then even exit with 0."""
    can_be_kept: bool = True
    """Whether all that it writes lies in the tree."""


SnapshotFiles: TypeAlias = Callable[[], Collection[str]]


class Run(Struct, frozen=True):
    """Where one run of a suite happens."""

    folder: Path
    """The suite's folder as the command sees it. The command starts here."""
    live_folder: Path
    """The same folder in the user's own tree. It is `folder` too, unless the sandbox has to use a copy."""
    reports: Path
    """An empty folder outside the tree, for this run alone."""
    environ: Mapping[str, str]
    """The environment that the command will get."""
    only: Sequence[str] = ()
    """Ids to run instead of the whole suite. A runner that cannot select them exactly may run more."""
    nested: Sequence[str] = ()
    """Subfolders that are run as suites of their own."""
    cache: Path | None = None
    """A folder outside the tree that is kept for this worktree's next runs."""
    prefix: str = ""
    stop_at: Sequence[str] = ()
    """Ids whose failure may end the run. A runner that does so makes the file `STOPPED` in `reports`."""

    @property
    def files(self) -> Path:
        """Where Shunt reads `folder`. Outside the sandbox, that path holds the user's tree."""
        return self.seen(self.folder)

    def seen(self, path: Path) -> Path:
        return Path(self.prefix + str(path))


class Runner:
    name: str
    sources: tuple[str, ...] = ()
    """Patterns for the names of files in this runner's languages, such as `*.py`."""
    tests: tuple[str, ...] = ()
    """fnmatch patterns for the paths, relative to the suite's folder, that hold test code."""
    dependencies: tuple[str, ...] = ()
    """Names of ignored folders of installed packages, such as `node_modules`, which are never copied."""
    builds: tuple[str, ...] = ()
    """Folders of build output that the sandbox keeps from run to run, in place of the user's."""
    covers_subfolders: bool = True
    """Whether a run also takes in the projects of the same kind below its folder."""
    settings: tuple[str, ...] = ()
    """Like `tests`, for files that can deselect tests. They go with the tests when old tests run on new code."""
    selects_files: bool = False
    """Whether `Run.only` may also hold the paths of test files."""
    replaces: tuple[str, ...] = ()
    """Names of later runners that would run the same tests."""
    goes_by_seconds: bool = False
    """Whether it keeps a cache that trusts a file's size and its time in whole seconds."""
    is_last_resort: bool = False
    """Whether it is only for code that no other runner covers."""

    def repeats_another(self, folder: Path) -> bool:
        """Whether a last resort would only start a framework that has a runner of its own."""
        return False

    def has_tests_of_its_own(self, folder: Path) -> bool:
        """Whether a last resort starts a script of tests besides such a framework."""
        return False

    def stands_alone(self, folder: Path) -> bool:
        """Whether a suite declared here needs its own run although a folder above declares one too."""
        return not self.covers_subfolders

    def declared_in(self, folder: Path, files: Sequence[str]) -> bool:
        """Whether this folder declares a suite. `files` are the unignored paths below it. Executes nothing."""
        raise NotImplementedError

    def gives_way(self, live_folder: Path, files: Sequence[str]) -> bool:
        """Whether the user has set this project up with another of its build systems."""
        return False

    def builds_for(self, run: Run, root: Path, snapshot: SnapshotFiles) -> Iterable[Build]:
        """The builds that the command needs and does not run. `root` is the snapshot's, as commands see it."""
        return ()

    def invocation(self, run: Run) -> Invocation:
        """The command, on the project's own toolchain. It downloads no tool and does not stop at a failure."""
        raise NotImplementedError

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        """The results, from `run.reports` or from the command's merged output. Never raises on a broken report."""
        raise NotImplementedError
