"""A gem's compiled extensions. Tests must never load one that was built from other code."""

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from shunt.verify.assessment import NoVerdict
from shunt.verify.runners.base import Build, Invocation, Run, SnapshotFiles
from shunt.verify.runners.ccache import through_ccache
from shunt.verify.runners.native_code import COMPILE_ERROR, NATIVE, are_current, own_files
from shunt.verify.runners.results import text_of

_SCRIPT = re.compile(r"ext/(?:.*/)?extconf\.rb")
_TARGET = re.compile(r"""create_(?:rust_)?makefile[ (]+["']([\w/.-]+)["']""")
_SUFFIX = ".bundle" if sys.platform == "darwin" else ".so"


def extension_builds(run: Run, root: Path, snapshot: SnapshotFiles, bundler: Sequence[str]) -> Iterator[Build]:
    files = own_files(run, root, snapshot)
    if not (scripts := sorted(filter(_SCRIPT.fullmatch, files))):
        return
    found = (path for top in ("lib", "ext") for path in (run.files / top).rglob(f"*{_SUFFIX}"))
    binaries = sorted({path.relative_to(run.files).as_posix() for path in found} - files.keys())
    sources = list(filter(NATIVE.search, files))
    if are_current([run.live_folder / name for name in binaries], sources, run):
        return
    inputs = frozenset(files[name] for name in files if name in sources or name.startswith("ext/"))
    for number, script in enumerate(scripts):
        if not (target := _TARGET.search(text_of(run.files / script))):
            if binaries:
                detail = (
                    f"{binaries[0]} may have been built from other code, and {script} does not name what it builds."
                )
                raise NoVerdict("environment", f"{detail} Put the build in router.capture.command.")
            continue
        name = PurePosixPath(target[1]).name + _SUFFIX
        stale = [path for path in binaries if PurePosixPath(path).name == name]
        # Where the user has built none, Ruby could load an installed gem's.
        places = [run.folder / path for path in stale or [f"lib/{target[1]}{_SUFFIX}"]]
        folder = str(run.reports.with_name(f"extension-{number}"))
        steps: list[tuple[str, ...]] = [("mkdir", folder), ("cd", folder)]
        steps += [("ruby", str(run.folder / script)), ("make", "-B")]
        steps += [step for place in places for step in (("mkdir", "-p", str(place.parent)), ("cp", name, str(place)))]
        argv = (*bundler, "sh", "-c", " && ".join(map(shlex.join, steps)))
        outputs = tuple(run.folder / path for path in stale)
        invocation = Invocation(argv, {"MAKEFLAGS": "", **through_ccache(run)})
        yield Build(run.folder, invocation, outputs, inputs, min(stale, default=""), COMPILE_ERROR)
