"""A package's compiled addon. Tests must never load one that was built from other code."""

from collections.abc import Iterator
from pathlib import Path

from shunt.verify.runners.base import Build, Invocation, Run, SnapshotFiles
from shunt.verify.runners.native_code import COMPILE_ERROR, NATIVE, are_current, own_files
from shunt.verify.runners.package_script import in_shell

_PLACES = ("*.node", "build/*/*.node", "prebuilds/*/*.node")


def addon_builds(run: Run, root: Path, snapshot: SnapshotFiles, shell: Invocation) -> Iterator[Build]:
    """`shell` runs its last argument as a package's script would run."""
    files = own_files(run, root, snapshot)
    found = {path.relative_to(run.files).as_posix() for place in _PLACES for path in run.files.glob(place)}
    binaries, sources = sorted(found - files.keys()), list(filter(NATIVE.search, files))
    if not binaries or are_current([run.live_folder / name for name in binaries], sources, run):
        return
    command = "node-gyp rebuild" if "binding.gyp" in files else f"{shell.argv[0]} run build"
    # Loaders prefer build/ to prebuilds/, which only a release writes.
    outputs = tuple(run.folder / name for name in binaries if name.startswith("build/Release/") or "/" not in name)
    inputs = frozenset(files[name] for name in (*sources, "package.json") if name in files)
    yield Build(run.folder, in_shell(shell, command), outputs, inputs, binaries[0], COMPILE_ERROR)
