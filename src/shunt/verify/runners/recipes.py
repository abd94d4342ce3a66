"""The commands that a project writes down for running its tests: for tox, nox, make, just, Task or CI."""

import ast
import configparser
import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shunt.verify.runners.results import text_of

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
JUSTFILES = ("justfile", "Justfile", ".justfile")
TASKFILES = ("Taskfile.yml", "taskfile.yml", "Taskfile.yaml", "taskfile.yaml", "Taskfile.dist.yml")

_CONDITION = re.compile(r"([\w!{},.-]+):\s+(.*)")
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_TEST_TARGET = re.compile(r"^tests?(?: [^:\n]*)?:(?!=).*((?:\n[ \t].*)+)", re.MULTILINE)
_PYTEST = re.compile(r"(?:.*/)?py\.?test")
_NARROWS = re.compile(r"-[mkpWc]|--(?:deselect|ignore|benchmark|asyncio|d[sc]\b)|(?:.*/)?test(?:s|ing)?/.")
"""It leaves tests out, or may need a plugin that another environment lacks."""
_ASSIGNMENT = re.compile(r"(\w+)=(.*)")


class Recipe(NamedTuple):
    words: list[str]
    env: dict[str, str]
    folder: str = ""
    """Where it starts, if that is not the project's folder."""


class _Section(NamedTuple):
    """The settings of one tox environment, before its placeholders are filled."""

    commands: list[list[str]] = []
    commands_pre: list[list[str]] = []
    variables: dict[str, str] = {}
    changedir: str = ""


def of_environment(folder: Path, project: Path, environment: Path) -> list[Recipe]:
    """What tox or nox runs in this environment. `folder` is where Shunt reads the files of `project`."""
    return list(_nox(folder, environment.name) if ".nox" in environment.parts else _tox(folder, project, environment))


def for_any_environment(folder: Path, project: Path) -> list[Recipe]:
    """The project's one pytest command, if it only says where its tests and doctests are."""
    tox = _tox(folder, project, project / ".tox" / "py")
    for written in (of_test_target(folder), tox, _nox(folder, "test")):
        calls = [(recipe, at) for recipe in written for at, word in enumerate(recipe.words) if _PYTEST.fullmatch(word)]
        if calls:
            (words, _, start), at = calls[0]
            own = [word.removeprefix(f"{project}/").rstrip("/") for word in words[at + 1 :]]
            return [Recipe(words, {})] if len(calls) == 1 and not start and _takes_all_tests(own, folder) else []
    return []


def _takes_all_tests(arguments: list[str], folder: Path) -> bool:
    if any("\0" in word or _NARROWS.match(word) for word in arguments):
        return False
    paths = {word for word in arguments if word and os.path.exists(folder / word)}  # noqa: PTH110 (never raises)
    return not paths or "." in paths or all(name in paths for name in ("test", "tests") if (folder / name).is_dir())


def sources_of(folder: Path, project: Path) -> Path:
    return project / "src" if (folder / "src").is_dir() else project


def preparations(folder: Path, project: Path, environment: Path) -> list[Recipe]:
    """tox's `commands_pre`."""
    return [] if ".nox" in environment.parts else list(_tox(folder, project, environment, preparing=True))


def all_in(folder: Path, project: Path) -> Iterator[Recipe]:
    yield from _tox(folder, project, project / ".tox" / "py")
    yield from _nox(folder, "")
    for path in (*(folder / name for name in (*MAKEFILES, *JUSTFILES, *TASKFILES)), *folder.glob(".github/*/*.y*ml")):
        yield from _test_commands(text_of(path))


def of_test_target(folder: Path) -> list[Recipe]:
    texts = (text_of(folder / name) for name in (*MAKEFILES, *JUSTFILES))
    return [recipe for text in texts if (rule := _TEST_TARGET.search(text)) for recipe in _test_commands(rule[1])]


def _test_commands(text: str) -> Iterator[Recipe]:
    for line in text.replace("\\\n", " ").splitlines():
        if "test" in line.lower() and not line.lstrip().startswith("#"):
            yield from (_recipe(re.sub(r"^\s*(?:- )?(?:run: )?@?", "", part), {}) for part in line.split("&&"))


def _recipe(line: str, env: Mapping[str, str]) -> Recipe:
    words: list[str] = []
    with suppress(ValueError):
        words = shlex.split(line, comments=True)
    env = dict(env)
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        env |= {} if re.search(r"[$`]|\{\{", words.pop(0)) else {assignment[1]: assignment[2]}
    return Recipe(words, env)


def _tox(folder: Path, project: Path, environment: Path, preparing: bool = False) -> Iterator[Recipe]:
    places = {"toxinidir": str(project), "toxroot": str(project), "envdir": str(environment), "/": "/", ":": ":"}
    places |= {"envpython": "python", "envname": environment.name, "envbindir": str(environment / "bin")}
    places["envsitepackagesdir"] = str(sources_of(folder, project))  # The tree stands in for the installed copy.

    def value(found: re.Match[str]) -> str:
        name, _, rest = found[1].partition(":")
        default = rest.partition(":")[2] if name == "env" else rest if name == "posargs" else "\0"
        return places.get(found[1].replace("_", ""), default)

    def filled(text: str) -> str:
        """What only tox could work out is marked with a NUL, and left out."""
        return _PLACEHOLDER.sub(value, _PLACEHOLDER.sub(value, text))

    section = _tox_ini(folder, environment.name) or _tox_toml(folder, environment.name)
    env = {name: text for name, raw in section.variables.items() if (text := filled(raw)) and "\0" not in text}
    # A folder outside the sources only serves to keep them off the import path.
    start = posixpath.normpath(filled(section.changedir).replace(str(project), ".", 1))
    start = "" if start.startswith((".", "/")) or "\0" in start or not (folder / start).is_dir() else start
    for command in section.commands_pre if preparing else section.commands:
        yield Recipe([filled(word) for word in command], env, start)


def _tox_ini(folder: Path, name: str) -> _Section | None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text_of(folder / "tox.ini") or text_of(folder / "setup.cfg"))

    def lines(*keys: str) -> list[str]:
        sections = (f"testenv:{name}", "testenv")
        text = next((parser[s][key] for s in sections for key in keys if parser.has_option(s, key)), "")
        parts = [(line, _CONDITION.fullmatch(line)) for line in text.splitlines()]
        kept = (found[2] if found else line for line, found in parts if not found or _applies(found[1], name))
        return "\n".join(kept).replace("\\\n", " ").replace("[]", "").splitlines()

    if not any(section.startswith("testenv") for section in parser):
        return None
    pairs = (line.partition("=") for line in lines("setenv", "set_env") if "=" in line)
    commands, commands_pre = (
        [_recipe(re.sub(r"\{posargs:?([^{}]*)\}", r"\1", line), {}).words for line in lines(key)]
        for key in ("commands", "commands_pre")
    )
    variables = {key.strip(): text.strip() for key, _, text in pairs}
    return _Section(commands, commands_pre, variables, "".join(lines("changedir", "change_dir")).strip())


def _applies(condition: str, name: str) -> bool:
    factors = name.split("-")
    options = (option.split("-") for option in re.sub("[{}]", "", condition).split(","))
    return any(all((part.lstrip("!") in factors) != part.startswith("!") for part in option) for option in options)


def _tox_toml(folder: Path, name: str) -> _Section:
    def words(command: list[Any]) -> list[str]:
        parts = ([word] if isinstance(word, str) else word.get("default", []) for word in command)
        return [word for part in parts for word in part if isinstance(word, str)]

    with suppress(tomllib.TOMLDecodeError, KeyError, AttributeError, TypeError):
        tox = tomllib.loads(text_of(folder / "tox.toml"))
        tox = tox or tomllib.loads(text_of(folder / "pyproject.toml"))["tool"]["tox"]
        settings = tox.get("env_run_base", {}) | tox.get("env", {}).get(name, {})
        commands, commands_pre = (
            [words(command) for command in settings.get(key, []) if isinstance(command, list)]
            for key in ("commands", "commands_pre")
        )
        variables = {key: text for key, text in settings.get("set_env", {}).items() if isinstance(text, str)}
        return _Section(commands, commands_pre, variables, str(settings.get("change_dir", "")))
    return _Section()


def _nox(folder: Path, name: str) -> Iterator[Recipe]:
    """The literal parts of each `session.run`. A noxfile is never executed."""
    try:
        module = ast.parse(text_of(folder / "noxfile.py"))
    except (SyntaxError, ValueError):
        return
    for session in module.body:
        if isinstance(session, ast.FunctionDef) and session.name.startswith(name.partition("-")[0]):
            for call in ast.walk(session):
                if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "run":
                    tables = (k.value for k in call.keywords if k.arg == "env" and isinstance(k.value, ast.Dict))
                    env = {
                        _text(k): _text(v) for table in tables for k, v in zip(table.keys, table.values, strict=True)
                    }
                    words = [_text(word) for word in call.args if not isinstance(word, ast.Starred)]
                    yield Recipe(words, {key: text for key, text in env.items() if "\0" not in key + text})


def _text(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else "\0"
