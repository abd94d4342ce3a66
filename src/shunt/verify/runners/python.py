"""What pytest and unittest share: finding the project and its interpreter, and talking to a probe."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from shunt.config.repositories import is_top_folder
from shunt.verify.runners import probes, recipes
from shunt.verify.runners.base import END_TO_END, Build, Case, Invocation, Report, Run, Runner, SnapshotFiles
from shunt.verify.runners.python_extensions import extension_builds, has_package, installs_of
from shunt.verify.runners.results import text_of

_PACKAGING = ("pyproject.toml", "setup.py")
_MARKERS = (*_PACKAGING, "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini", "requirements.txt")
_PYTEST_SIGNS = (*_MARKERS, ".pytest.ini", ".pytest.toml", "requirements-dev.txt", "requirements-test.txt")
_NO_SIGN = re.compile(r"#.*|flake8-pytest-style|\.pytest_cache")
_TEST_FILE = re.compile(r"(?:^|/)(?:test_[^/]*|tests?|[^/]*_test)\.py$")
_LONE_FILES = ("test.py", "tests.py")
_TEST_FOLDERS = {"test", "tests", "testing"}
_SAMPLED_FILES = 20
_NOT_FOR_TESTS = re.compile(r"^\.|lint|doc|mypy|typ|style|format|flake|ruff|black|isort|commit|build|release|bench")
_NO_PREPARATION = re.compile(
    r"^-|\0|install|download|lint|\b(?:pip3?|uv|poetry|pdm|npm|curl|wget|docker|git|coverage|flake8|ruff|black|isort|mypy)\b"
)
"""It fetches or only checks, or tox ignores its failure, or only tox can work out its words."""
_PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"


class PythonRunner(Runner):
    sources = ("*.py", "*.pyi", "*.pyx")
    tests = (
        *("tests/*", "test/*", "*/tests/*", "*/test/*"),
        *("test_*.py", "*/test_*.py", "*_test.py", "tests.py", "*/tests.py", "test.py"),
    )
    selects_files = True
    probe: str
    helpers: tuple[str, ...] = ()
    """Other probes that it imports."""
    package: str | None = None
    """What the environment must have installed."""

    def builds_for(self, run: Run, root: Path, snapshot: SnapshotFiles) -> Iterable[Build]:
        python = interpreter(run, self.package)
        yield from extension_builds(run, root, snapshot, python)
        for words, _, folder in _preparations(run, python):
            invocation = Invocation(tuple(words), _environment(run, python))
            yield Build(run.folder / folder, invocation, can_be_kept=False)

    def stands_alone(self, folder: Path) -> bool:
        """Among a package's tests or docs, mere settings make no project: the package's own say what runs there."""
        packages = (above for above in (folder, *folder.parents) if _has_any(above, _PACKAGING))
        inside = folder.relative_to(next(packages, folder)).parts
        is_material = folder.name in _TEST_FOLDERS or not {*_TEST_FOLDERS, "doc", "docs"}.isdisjoint(inside)
        return not is_material and _has_any(folder, _MARKERS)

    def prefix_of(self, unloadable: str) -> str:
        """The start of the ids that this file, module or class hides."""
        raise NotImplementedError

    def install_probe(self, run: Run, python: str, variables: Mapping[str, str] = {}) -> dict[str, str]:
        """Returns the command's variables. `variables` are those that the project sets for it."""
        for name in (self.probe, *self.helpers):
            shutil.copy(Path(probes.__file__).with_name(f"{name}.py"), run.reports)
        request = {
            "folder": str(run.folder),
            "root": str(_up_to_the_root(run.folder)[-1]),
            "only": list(run.only),
            "stop_at": list(run.stop_at),
            "nested": list(run.nested),
            "end_to_end": END_TO_END,
        }
        (run.reports / "request.json").write_text(json.dumps(request), encoding="utf-8")
        env = _environment(run, python, variables)
        return env | {"PYTHONPATH": os.pathsep.join(filter(None, [env["PYTHONPATH"], str(run.reports)]))}

    def read(self, run: Run, output: str, exit_code: int) -> Report:
        cases: dict[str, Case] = {}
        load_errors: dict[str, str] = {}
        crashed = Case("failed", f"The run ended during this test.\n{output[-2000:]}")
        finished = False
        for line in text_of(run.reports / "results.jsonl").split("\n")[:-1]:
            record = json.loads(line)
            event, test = record["event"], record["test"]
            if event == "finished":
                finished = True
            elif event == "unloadable":
                load_errors[self.prefix_of(test)] = record["output"]
            elif event == "started":
                cases.setdefault(test, crashed)
            elif cases.get(test, crashed) is crashed or cases[test].status != "failed":
                file = record.get("file") or test.partition("::")[0]
                cases[test] = Case(event, record["output"], file, record["seconds"])
        if not finished:
            load_errors[""] = output[-4000:]
        return Report(cases, load_errors)


def framework_in(folder: Path, files: Sequence[str]) -> str | None:
    """pytest, unless every sign points to unittest. The tests of a project further down do not count."""
    projects = tuple(
        f"{path.parent}/"
        for path in (PurePosixPath(file) for file in files if file.endswith(_MARKERS) and "/" in file)
        if path.name in _MARKERS and path.parent.name not in _TEST_FOLDERS
    )
    own = [file for file in files if file.endswith(".py") and not file.startswith(projects)]
    tests = [file for file in own if _TEST_FILE.search(file)]
    settings = _NO_SIGN.sub("", "\n".join(text_of(folder / name) for name in _PYTEST_SIGNS))
    if not tests:
        configured = re.search(r"^\[(?:tool[.:])?pytest\b", settings, re.MULTILINE)
        return "pytest" if configured and own and not projects else None
    if "pytest" in settings or (folder / "pytest.ini").exists() or any(file.endswith("conftest.py") for file in own):
        return "pytest"
    texts = [text_of(folder / file) for file in tests[:_SAMPLED_FILES]]
    if any(map(_needs_pytest, texts)):
        return "pytest"
    return "unittest" if any("unittest" in text or "TestCase" in text for text in texts) else None


def _has_any(folder: Path, names: Iterable[str]) -> bool:
    return any((folder / name).is_file() for name in names)


def _needs_pytest(text: str) -> bool:
    plain_classes = re.findall(r"^class (Test\w*):", text, re.MULTILINE)
    bases = re.findall(r"\w+", " ".join(re.findall(r"^class \w+\((.*)", text, re.MULTILINE)))
    are_mixins = "TestCase" in text and set(plain_classes) <= set(bases)
    has_functions = re.search(r"^(?:import pytest|from pytest|(?:async )?def test)", text, re.MULTILINE)
    return bool(has_functions or (plain_classes and not are_mixins))


def interpreter(run: Run, tool: str | None = None) -> str:
    """The project's own environment, else tox's or nox's, else the Python on PATH that has `tool`, else the first."""
    own = next((python for python in _own_interpreters(run) if python.is_file()), None)
    if own and (not tool or has_package(own, tool)):
        return str(own)
    found = (python for python in _on_the_path(run, tool) if python.is_file())
    return str(_managed_interpreter(run, tool) or own or next(found, "python"))


def recipes_for(run: Run, python: str) -> list[recipes.Recipe]:
    """What tox or nox would run with this interpreter, if it is theirs. Else what finds more tests than bare pytest."""
    if _is_managed(python):
        return recipes.of_environment(run.files, run.folder, Path(python).parents[1])
    return recipes.for_any_environment(run.files, run.folder) or _for_one_file(run.files)


def _for_one_file(folder: Path) -> list[recipes.Recipe]:
    """pytest does not look for `tests.py`, so a project that has nothing else names it on the command line."""
    has_one = any(any(folder.glob(f"{place}{name}")) for place in ("", "*/") for name in _LONE_FILES)
    if not has_one or any("python_files" in text_of(folder / name) for name in _PYTEST_SIGNS):
        return []
    for parent, folders, files in os.walk(folder):
        folders[:] = (name for name in folders if name[0] != "." and not Path(parent, name, "pyvenv.cfg").exists())
        if any(map(_TEST_FILE.search, set(files) - set(_LONE_FILES))):
            return []
    return [recipes.Recipe(["pytest", "-o", f"python_files={' '.join(_LONE_FILES)}"], {})]


def _preparations(run: Run, python: str) -> Iterator[recipes.Recipe]:
    """What tox runs before the tests and they may need, such as a script that generates code."""
    for recipe in recipes.preparations(run.files, run.folder, Path(python).parents[1]) if _is_managed(python) else ():
        if recipe.words and not _NO_PREPARATION.search(" ".join(recipe.words).replace(str(run.folder), "")):
            yield recipe


def _environment(run: Run, python: str, variables: Mapping[str, str] = {}) -> dict[str, str]:
    written = (recipes_for(run, python) if _is_managed(python) else []) or recipes.of_test_target(run.files)
    env = {name: text for recipe in written for name, text in recipe.env.items()} | {**variables}
    paths = [run.environ.get("PYTHONPATH"), env.get("PYTHONPATH")]
    if _is_managed(python):  # It holds a copy of the project, as that was when tox or nox last ran.
        sources = recipes.sources_of(run.files, run.folder)
        paths.insert(1, os.path.relpath(sources, run.folder) if os.pathsep in str(sources) else str(sources))
    if (Path(python).parent.parent / "pyvenv.cfg").is_file():  # Tests that start a program must get this one's.
        env["PATH"] = os.pathsep.join([str(Path(python).parent), run.environ.get("PATH", "")])
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _is_managed(python: str) -> bool:
    return Path(python).parts[-4:-3] in ((".tox",), (".nox",))


def _managed_interpreter(run: Run, tool: str | None) -> Path | None:
    """One that is for tests, by preference under a usual name and with the newest Python."""

    def rank(python: Path) -> tuple[bool, list[int], str]:
        name = python.parents[1].name
        return bool(re.match(r"py|test|unit", name)), [int(n) for n in re.findall(r"\d+", name)], name

    pythons = (python for name in (".tox", ".nox") for python in run.live_folder.glob(f"{name}/*/{_PYTHON}"))
    usable = (python for python in pythons if python.is_file() and (not tool or has_package(python, tool)))
    return max((p for p in usable if not _NOT_FOR_TESTS.search(p.parents[1].name)), key=rank, default=None)


def _own_interpreters(run: Run) -> Iterator[Path]:
    names = filter(None, (run.environ.get("UV_PROJECT_ENVIRONMENT"), ".venv", "venv", "env"))
    yield from [folder / name / _PYTHON for name in names for folder in _up_to_the_root(run.live_folder)]
    path = run.environ.get("PATH")
    if (run.live_folder / "poetry.lock").exists() and (poetry := shutil.which("poetry", path=path)):
        asked = subprocess.run(
            [poetry, "env", "info", "--executable"],
            cwd=run.live_folder,
            # With the import guard, Poetry's own packages could pass for stray copies of the project.
            env={name: value for name, value in run.environ.items() if name != "PYTHONPATH"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        yield Path(os.fsdecode(asked.stdout).strip())
    if active := run.environ.get("VIRTUAL_ENV"):
        yield Path(active, _PYTHON)
    yield from _kept_elsewhere(run)


def _kept_elsewhere(run: Run) -> list[Path]:
    """The environments that Hatch and Pipenv made for this folder, those with pytest first."""
    data = Path(run.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    hatch = Path(run.environ.get("HATCH_DATA_DIR") or data / "hatch")
    pipenv = Path(run.environ.get("WORKON_HOME") or data / "virtualenvs")
    pythons = [python for python in hatch.glob(f"env/virtual/*/*/*/{_PYTHON}") if installs_of(python, run.live_folder)]
    pythons += [mark.parent / _PYTHON for mark in pipenv.glob("*/.project") if text_of(mark) == str(run.live_folder)]
    return sorted(pythons, key=lambda python: (not has_package(python, "pytest"), python))


def _on_the_path(run: Run, tool: str | None) -> Iterator[Path]:
    path = run.environ.get("PATH")
    if program := tool and shutil.which(tool, path=path):
        yield from (Path(program).resolve().with_name(name) for name in ("python", "python3"))
    yield from map(Path, filter(None, (shutil.which(name, path=path) for name in ("python", "python3"))))


def _up_to_the_root(folder: Path) -> list[Path]:
    folders = [folder, *folder.parents]
    depth = next((depth for depth, above in enumerate(folders) if is_top_folder(above)), 0)
    return folders[: depth + 1]
