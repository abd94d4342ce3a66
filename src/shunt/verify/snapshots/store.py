"""A git directory of Shunt's own that holds one worktree's snapshots, byte for byte.

It borrows nothing from the user's object store: git touches the objects that it borrows, and `git gc` may drop them.
"""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from shunt.verify.disk import load, locked, save
from shunt.verify.git import GitError, fields, git, line

KEPT_SECONDS = 7 * 24 * 3600
PER_SNAPSHOT = ("results", "notes")
"""The folders whose entries are named after a tree, and go with it."""

_POSIX = sys.platform != "win32"
_SIGNS_OF_DAMAGE = re.compile(
    r"corrupt|is empty|too small|inflate|bad (?:object|tree|file)|unable to (?:read|unpack)|failed to unpack"
    r"|not a (?:tree|git repository|valid object)|invalid object|missing|does not match index|could not get object",
    re.IGNORECASE,
)
SKELETON = {
    "config": f"[core]\nrepositoryformatversion=0\nfilemode={_POSIX}\nsymlinks={_POSIX}\ncompression=1\n"
    f"longpaths=true\nprotectNTFS={not _POSIX}\n",
    "info/attributes": "* -text -filter -ident !eol !working-tree-encoding !diff\n",
    "HEAD": "ref: refs/heads/unused\n",
}


class Entry(NamedTuple):
    mode: str
    blob: str


class Change(NamedTuple):
    old: Entry | None
    new: Entry | None


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def damage_mark(self) -> Path:
        """Exists from when git complains of damage until the store is repaired."""
        return self.folder / "damaged"

    @property
    def drop_mark(self) -> Path:
        """Exists while the objects of dropped snapshots remain."""
        return self.folder / "dropped"

    def lay_out(self) -> None:
        for name in ("objects", "refs/snapshots", "info"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        for name, text in SKELETON.items():
            (self.folder / name).write_text(text)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with locked(self.folder.with_suffix(".lock")):
            if not (self.folder / "HEAD").exists():
                self.lay_out()
            (self.folder / "index.lock").unlink(missing_ok=True)  # Left by a process that was killed.
            yield

    def git(
        self,
        *args: str,
        tree: Path | None = None,
        index: Path | None = None,
        paths: Iterable[str] = (),
        stdin: bytes = b"",
    ) -> bytes:
        env = {
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(tree or self.folder),
            "GIT_INDEX_FILE": str(index or self.folder / "index"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "0",
            "LC_ALL": "C",
        }
        try:
            return git(tree or self.folder, *args, env=env, paths=paths, stdin=stdin)
        except GitError as error:
            if _SIGNS_OF_DAMAGE.search(str(error)):
                with suppress(OSError):
                    self.damage_mark.touch()
            raise

    def keep(self, index: Path | None = None) -> str:
        """Writes the index as a tree."""
        tree = line(self.git("write-tree", index=index))
        self.add_ref(tree)
        return tree

    def holds(self, tree: str) -> bool:
        return tree.isalnum() and self._ref(tree).exists()

    def files(self, tree: str) -> list[str]:
        return fields(self.git("ls-tree", "-r", "-z", "--name-only", tree))

    def changes(self, before: str, after: str) -> dict[str, Change]:
        parts = fields(self.git("diff-tree", "-r", "-z", "--no-renames", before, after))
        return {path: _change(header) for header, path in zip(parts[::2], parts[1::2], strict=True)}

    def read(self, entry: Entry | None) -> bytes:
        return self.git("cat-file", "blob", entry.blob) if entry else b""

    def read_all(self, entries: Collection[Entry]) -> dict[Entry, bytes]:
        """With one start of git. What is missing is left out."""
        names = "".join(f"{entry.blob}\n" for entry in entries).encode()
        answer, contents = BytesIO(self.git("cat-file", "--batch", stdin=names) if entries else b""), {}
        for entry in entries:
            if (size := answer.readline().split()[-1]).isdigit():
                contents[entry] = answer.read(int(size) + 1)[:-1]
        return contents

    def write(self, content: bytes) -> str:
        with self.writing():
            blob = line(self.git("hash-object", "-w", "--stdin", stdin=content))
            self.add_ref(blob)
        return blob

    @contextmanager
    def index_of(self, tree: str) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.folder) as folder:
            index = Path(folder, "index")
            self.git("read-tree", tree, index=index)
            yield index

    def edited(self, tree: str, entries: Mapping[str, Entry | None]) -> str:
        """The tree with these paths replaced, or removed where the entry is None."""
        if not entries:
            return tree
        removals = [f"0 {'0' * 40}\t{path}" for path, entry in entries.items() if not entry]
        additions = [f"{entry.mode} {entry.blob}\t{path}" for path, entry in entries.items() if entry]
        with self.writing(), self.index_of(tree) as index:
            self.git("update-index", "-z", "--index-info", index=index, paths=removals + additions)
            result = line(self.git("write-tree", index=index))
            # It is as old as what it was made from, or looking at a patch would keep a deleted file for another week.
            ages = [ref.stat().st_mtime for ref in map(self._ref, (tree, result)) if ref.exists()]
            self.add_ref(result, max(ages, default=None))
            self.pin(result, tree)
            return result

    def export(self, tree: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self.index_of(tree) as index:
            self.git("checkout-index", "--all", "--force", tree=folder, index=index)

    def add_ref(self, name: str, used_at: float | None = None) -> None:
        """Keeps a tree or a blob. The ref's age is that of its last use."""
        pending = self.folder / "ref"
        pending.write_bytes(f"{name}\n".encode())
        if used_at:
            os.utime(pending, (used_at, used_at))
        pending.replace(self._ref(name))

    def ages(self) -> dict[str, float]:
        ages = {}
        for ref in self.folder.glob("refs/snapshots/*"):
            with suppress(FileNotFoundError):
                ages[ref.name] = ref.stat().st_mtime
        return ages

    def drop(self, *trees: str) -> None:
        """Their objects stay until the store is pruned."""
        self.drop_mark.touch()
        for tree in trees:
            self._ref(tree).unlink(missing_ok=True)

    def latest(self) -> str | None:
        """The tree that the index holds."""
        return (load(self.folder / "latest", tuple[str, float]) or (None,))[0]

    def latest_at(self) -> float | None:
        latest = load(self.folder / "latest", tuple[str, float])
        return latest[1] if latest and (self.folder / "index").exists() else None

    def set_latest(self, tree: str, at: float) -> None:
        save(self.folder / "latest", (tree, at))

    def pin(self, tree: str, user: str) -> Path:
        """The size limit spares the tree while this file exists. `user` is `PID-anything`, or another pinned tree."""
        path = self.folder / "pins" / f"{tree}.{user}"
        path.parent.mkdir(exist_ok=True)
        path.touch()
        return path

    def in_use(self) -> set[str]:
        """Also clears away the pins of processes that have ended."""
        pins = {path: path.name.partition(".")[::2] for path in self.folder.glob("pins/*")}
        users = {user for _, user in pins.values() if "-" in user and _is_running(int(user.partition("-")[0]))}
        while more := {tree for tree, user in pins.values() if user in users} - users:
            users |= more
        for path, (_, user) in pins.items():
            if user not in users:
                path.unlink(missing_ok=True)
        return {tree for tree, user in pins.values() if user in users}

    def _ref(self, tree: str) -> Path:
        return self.folder / "refs" / "snapshots" / tree


def _is_running(pid: int) -> bool:
    import psutil

    return psutil.pid_exists(pid)


def _change(header: str) -> Change:
    old_mode, new_mode, old_blob, new_blob, status = header.removeprefix(":").split()
    return Change(
        None if status == "A" else Entry(old_mode, old_blob), None if status == "D" else Entry(new_mode, new_blob)
    )
