"""Copies of the project itself that lie among the installed packages. They may be of later code."""

import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from shunt.agents.launch import part, read_settings
from shunt.calibrate.dependencies import is_environment
from shunt.verify.runners.results import text_of

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_SHIPPED = {"test", "tests", "testing", "docs", "scripts", "examples", "setup", "conftest", "__init__", "noxfile"}
_SAMPLE = re.compile(r"(?:^|/)_*(?:tests?|testdata|fixtures?|examples?|vendor|node_modules|third_party)_*/")
"""A project in such a folder may well bear the name of a real dependency."""
_ENVIRONMENTS = (
    *(".local", ".local/pipx/venvs/*", ".local/share/pipx/venvs/*", ".local/share/uv/tools/*", ".virtualenvs/*"),
    *(".cache/pypoetry/virtualenvs/*", ".pyenv/versions/*", "*conda*/envs/*"),
)


def python_modules(files: Iterable[str]) -> dict[str, str]:
    """The project's top-level modules, each with the folder that it is imported from."""
    paths = [PurePosixPath(file) for file in files if file.endswith((".py", *_MANIFESTS)) and not _SAMPLE.search(file)]
    projects = {PurePosixPath(), *(path.parent for path in paths if path.name in _MANIFESTS)}
    roots = {project / name for project in projects for name in ("", "src", "lib", "python")}
    modules = (path.parent if path.name == "__init__.py" else path for path in paths if path.suffix == ".py")
    named = (each for each in modules if each.stem.isidentifier() and each.stem not in _NOT_SHIPPED)
    return {each.stem: str(each.parent) for each in named if each.parent in roots}


def python_installs(
    modules: Collection[str], dependencies: Sequence[Path], worktrees: Sequence[Path]
) -> Iterator[Path]:
    """Copies of the project in any environment within sight. An editable install holds none."""
    programs = [Path(folder, name) for folder in os.get_exec_path() for name in ("python3", "pytest")]
    prefixes = {place.parent.parent for path in programs if os.path.lexists(path) for place in (path, path.resolve())}
    prefixes |= {*dependencies, *filter(is_environment, matching(worktrees, ["*"]))}
    prefixes |= {Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)}
    for site in matching({*prefixes, *matching([Path.home()], _ENVIRONMENTS)}, ["lib/*/*-packages"]):
        for path in matching([site], ["*", "__pycache__/*"]):
            if path.name.partition(".")[0] in modules and not path.name.endswith(("-info", ".pth", ".egg-link")):
                yield path
        for origin in site.glob("*.dist-info/direct_url.json"):
            install = read_settings(origin)
            source = Path(unquote(str(install.get("url")).removeprefix("file://")))
            if not part(install, "dir_info").get("editable") and any(map(source.is_relative_to, worktrees)):
                listed = (line.partition(",")[0] for line in text_of(origin.with_name("RECORD")).splitlines())
                yield from ((site / name).parent for name in listed if name.endswith("/__init__.py"))


def published_copies(tree: Path, files: Iterable[str], dependencies: Sequence[Path]) -> Iterator[Path]:
    """Later releases of the project. An earlier one stays, since its own test runner may depend on it."""
    for manifest in (tree / file for file in files if not _SAMPLE.search(file)):
        with suppress(ValueError, KeyError, TypeError):
            if manifest.name == "package.json":
                yield from _node_copies(json.loads(text_of(manifest)), dependencies)
            elif manifest.name == "Cargo.toml":
                yield from _crates(tomllib.loads(text_of(manifest))["package"], tree)
            elif manifest.name == "go.mod":
                yield from _go_modules(text_of(manifest))
            elif manifest.name == "pom.xml":
                yield from _maven_artifacts(text_of(manifest))


def _node_copies(package: dict[str, Any], dependencies: Sequence[Path]) -> Iterator[Path]:
    name, own = package["name"], _version(package.get("version"))
    if not re.fullmatch(r"(?:@[\w.-]+/)?\w[\w.-]*", name) or package.get("private"):
        return
    above = ("", "*/node_modules/", "@*/*/node_modules/", f".pnpm/{name.replace('/', '+')}@*/node_modules/")
    for copy in matching((path for path in dependencies if path.name == "node_modules"), [a + name for a in above]):
        version = _version(read_settings(copy / "package.json").get("version"))
        # Only pnpm's layout shows that a copy of the same version came from a registry, and not from the worktree.
        if not copy.is_symlink() and (version > own or (version == own and ".pnpm" not in copy.parts)):
            yield copy


def _crates(package: dict[str, Any], tree: Path) -> Iterator[Path]:
    name, version = package["name"], package.get("version")
    if not isinstance(version, str):
        version = tomllib.loads(text_of(tree / "Cargo.toml"))["workspace"]["package"]["version"]
    registry = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "registry")
    copies = matching([registry], [f"{kind}/*/{name}-[0-9]*" for kind in ("src", "cache")])
    return (copy for copy in copies if _version(copy.name.removeprefix(name)) > _version(version))


def _go_modules(manifest: str) -> Iterator[Path]:
    gopath = os.environ.get("GOPATH", "").partition(os.pathsep)[0] or Path.home() / "go"
    cache = Path(os.environ.get("GOMODCACHE") or Path(gopath, "pkg/mod"))
    for module in re.findall(r"(?m)^module\s+\"?(\w[\w./-]*)", manifest):
        name = re.sub(r"[A-Z]", lambda capital: f"!{capital[0].lower()}", module)
        yield from matching([cache], [f"{name}@*", f"cache/download/{name}/@v/*.zip"])


def _maven_artifacts(manifest: str) -> Iterator[Path]:
    head = re.split(r"<(?:dependencies|dependencyManagement|build|profiles)>", manifest)[0]
    group, artifact = (re.findall(rf"<{tag}>(\w[\w.-]*)<", head)[-1:] for tag in ("groupId", "artifactId"))
    jars = [f"{group[0].replace('.', '/')}/{artifact[0]}/*/*.jar"] if group and artifact else []
    return matching([Path.home() / ".m2/repository"], jars)


def _version(text: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(text))[:3]]


def matching(folders: Iterable[Path], patterns: Sequence[str]) -> Iterator[Path]:
    for folder in folders:
        for pattern in patterns:
            with suppress(PermissionError):
                yield from folder.glob(pattern)
