"""What the builds of Python's, Ruby's and Node's compiled extensions share."""

import filecmp
import re
from collections.abc import Collection
from pathlib import Path

from shunt.verify.runners.base import Run, SnapshotFiles

NATIVE = re.compile(
    r"\.(?:[ch](?:c|h|pp|xx)?|inc|inl|cuh?|mm?|[sS]|f\d*|pyx|pxd|pxi|pyf|i|rs|in|tp|cmake|gypi?)$"
    r"|(?:^|/)(?:setup\.py|meson\.build|CMakeLists\.txt|Cargo\.toml|Cargo\.lock|\w*(?:ffi_build|build_\w*ffi)\.py"
    r"|extconf\.rb)$"
)
"""Matches the sources and build scripts of an extension."""
# The other snapshot may run on the user's own binary, so any other failure could be the machine's fault.
COMPILE_ERROR = (
    r"(?m)[\d)]: (?:fatal )?error\b(?!.*(?:No such file|file not found|Cannot open include))|undefined reference"
    r"|Error compiling Cython file|^\s*error(?:\[E\d+\]|: could not compile)|^SyntaxError"
)


def own_files(run: Run, root: Path, snapshot: SnapshotFiles) -> dict[str, str]:
    """The snapshot's files below the suite's folder: from their path there to their path from the root."""
    prefix = "".join(f"{part}/" for part in run.folder.relative_to(root).parts)
    return {path.removeprefix(prefix): path for path in snapshot() if path.startswith(prefix)}


def are_current(binaries: Collection[Path], sources: Collection[str], run: Run) -> bool:
    """Whether the user built these after last changing a source, and the snapshot has the same sources."""
    try:
        built = min((path.stat().st_mtime_ns for path in binaries), default=0)
        return bool(binaries) and all(
            (run.live_folder / name).stat().st_ctime_ns < built
            and filecmp.cmp(run.live_folder / name, run.files / name, shallow=False)
            for name in sources
        )
    except OSError:
        return False
