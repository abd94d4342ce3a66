"""Compiled extension modules. Tests must never import one that was built from other code."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from shunt.verify.assessment import NoVerdict
from shunt.verify.runners.base import Build, Invocation, Run, SnapshotFiles
from shunt.verify.runners.ccache import through_ccache
from shunt.verify.runners.native_code import COMPILE_ERROR, NATIVE, are_current, own_files
from shunt.verify.runners.results import text_of

_SETUPTOOLS = re.compile(r"ext[-_]modules|rust_extensions|cffi_modules|setuptools-rust")
_BACKEND = re.compile(r"""^build-backend\s*=\s*["'](?!setuptools)(\w+)""", re.MULTILINE)
_ALWAYS_COMPILE = ("mesonpy", "scikit_build_core", "maturin")
"""Other backends may too, through a plugin or a script of the project's. A binary in the tree shows that."""
_BINARY = (".so", ".pyd")


def extension_builds(run: Run, root: Path, snapshot: SnapshotFiles, python: str) -> Iterator[Build]:
    pyproject, setup = (text_of(run.files / name) for name in ("pyproject.toml", "setup.py"))
    backend = found[1] if (found := _BACKEND.search(pyproject)) else None
    if not (backend or _SETUPTOOLS.search(setup + pyproject)):
        return
    if backend == "mesonpy" and run.folder == run.live_folder:
        return  # Its editable install rebuilds on import.
    files = own_files(run, root, snapshot)
    in_place = _in_place(run, files)
    if backend and backend not in _ALWAYS_COMPILE:
        if _SETUPTOOLS.search(setup):
            backend = None
        elif files.keys() >= set(in_place):  # A tracked binary is test data.
            return
    compiled = {re.sub(r"\.[^/]*$", ".py", name) for name in in_place}  # Cython and mypyc also compile plain modules.
    sources = {name for name in files if NATIVE.search(name) or name in compiled}
    binaries = [run.live_folder / name for name in in_place]
    if backend:
        binaries += [*_installed(python, run.live_folder), *run.live_folder.glob("build/cp*/**/*.so")]
    if are_current(binaries, sources, run):
        return
    if not (backend or binaries or sources - {"setup.py", "MANIFEST.in"}):
        return  # At most it can compile plain modules, and the user runs those uncompiled.
    outputs = tuple(run.folder / name for name in in_place)
    stale = binaries[0].name if binaries else ""
    has_backend = "backend-path" in pyproject or has_package(Path(python), backend or "")
    if not backend:
        script = ("setup.py",) if setup else ("-c", "import setuptools; setuptools.setup()")
        # An installer that isolates its builds leaves setuptools out of the environment.
        builder = python if has_package(Path(python), "setuptools") else os.path.realpath(python)
        # In the user's build folder it would overlook headers, and fall back on an old binary if this one fails.
        fresh = (f"--build-{part}={run.reports.with_name(f'build-{part}')}" for part in ("lib", "temp"))
        invocation = Invocation((builder, *script, "build_ext", "--inplace", "--force", *fresh), through_ccache(run))
        inputs = frozenset(files[name] for name in (*sources, "pyproject.toml", "setup.cfg") if name in files)
        yield Build(run.folder, invocation, outputs, inputs, stale, COMPILE_ERROR)
    elif run.folder == run.live_folder and has_package(Path(python), "pip") and has_backend:
        options = ("--no-build-isolation", "--no-deps", "--no-index", "--disable-pip-version-check")
        path = os.pathsep.join([str(Path(python).parent), run.environ.get("PATH", "")])
        invocation = Invocation((python, "-m", "pip", "install", *options, "-e", "."), {"PATH": path})
        # A plugin may go by file times, or carry on without the extension.
        outputs = () if backend in _ALWAYS_COMPILE else outputs
        yield Build(run.folder, invocation, outputs, stale=stale, error=COMPILE_ERROR, can_be_kept=False)
    elif stale:
        raise NoVerdict(
            "environment",
            f"{stale} was built from other code, and Shunt cannot rebuild it. That takes pip and "
            f"{backend} in the project's environment, and a sandbox with namespaces.",
        )


def site_packages(python: Path) -> list[Path]:
    return [*python.parent.parent.glob("lib/*/site-packages"), *python.parent.parent.glob("Lib/site-packages")]


def has_package(python: Path, name: str) -> bool:
    return any((folder / name).is_dir() for folder in site_packages(python))


def installs_of(python: Path, project: Path) -> list[Path]:
    """The `.dist-info` folders of what was installed from this folder."""
    origins = (path for folder in site_packages(python) for path in folder.glob("*.dist-info/direct_url.json"))
    return [origin.parent for origin in origins if f'"{project.as_uri()}"' in text_of(origin)]


def _in_place(run: Run, files: Collection[str]) -> list[str]:
    folders = {PurePosixPath(name).parent for name in files if name.endswith(".py") or NATIVE.search(name)}
    beside = (path for folder in folders for path in (run.files / folder).glob("*") if path.suffix in _BINARY)
    names = (path.relative_to(run.files).as_posix() for path in beside if not path.name.startswith("lib"))
    return sorted(name for name in names if name not in files or re.search(r"\.(?:cp|pypy|abi3)[^/]*$", name))


def _installed(python: str, project: Path) -> Iterator[Path]:
    for info in installs_of(Path(python), project):
        names = (line.partition(",")[0] for line in text_of(info / "RECORD").splitlines())
        yield from (info.parent / name for name in names if name.endswith(_BINARY))
