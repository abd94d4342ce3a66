"""Takes changes back in the user's worktree. Whatever is overwritten is first copied to the data folder."""

import os
import shutil
import stat
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from shunt.errors import NotFound
from shunt.verify.disk import load, locked, save
from shunt.verify.git import GitError, fields
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.snapshots.history import Step, WhyLeft
from shunt.verify.snapshots.store import Entry
from shunt.verify.snapshots.upkeep import note_growth

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_LINK, _PROGRAM = "120000", "100755"
_PENDING = ".shunt-undo"  # Always the same, so that one left by `kill -9` is cleared by the next run.


@dataclass
class Outcome:
    restored: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    """Changed again since. Those later edits are kept."""
    removed: list[str] = field(default_factory=list)
    left_alone: dict[str, WhyLeft] = field(default_factory=dict)
    saved_in: Path | None = None

    @property
    def wrote(self) -> bool:
        return bool(self.restored or self.merged or self.removed)


class _Record(Struct):
    """One run's writes, recorded before the first of them. The old versions lie beside it, in `files`."""

    written: dict[bytes, Entry | None]
    can_redo: bool
    finished: bool = False


class Undo:
    def __init__(self, snapshots: Snapshots, session_id: str) -> None:
        self._root, self._store = snapshots.root, snapshots.store
        key = sha256(f"{self._store.folder.name} {session_id}".encode()).hexdigest()[:16]
        self._records = self._store.folder.parent / "undone" / key
        self._lock = self._store.folder.with_suffix(".undoing")

    def undo(self, steps: Mapping[str, list[Step]]) -> Outcome:
        with locked(self._lock):
            return self._take_back(steps, can_redo=True)

    def redo(self) -> Outcome:
        """Takes back the latest undo, with the runs before it that were cut short."""
        with locked(self._lock):
            records = self._latest_undo()
            if not records:
                raise NotFound("There is no undo of this session to take back. Shunt keeps them for seven days.")
            steps: dict[str, list[Step]] = {}
            for folder, record in records.items():
                written = {os.fsdecode(path): entry for path, entry in record.written.items()}
                saved = _files_in(folder / "files", written)
                entries = self._entries(folder / "files", saved)
                for path, entry in written.items():
                    permissions = stat.S_IMODE(saved[path].st_mode) if path in saved else None
                    steps[path] = [Step(entries.get(path), entry, permissions)]
            outcome = self._take_back(steps, can_redo=False)
            if outcome.left_alone:
                outcome.saved_in = list(records)[-1] / "files"
                return outcome
            for folder, record in records.items():
                save(folder / "record", _Record(record.written, can_redo=False))
            return outcome

    def _latest_undo(self) -> dict[Path, _Record]:
        found: dict[Path, _Record] = {}
        for folder in sorted(self._records.glob("[0-9]*"), key=_number, reverse=True):
            if (record := load(folder / "record", _Record)) and record.can_redo:
                if found and record.finished:
                    break
                found = {folder: record} | found
        return found

    def _take_back(self, steps: Mapping[str, list[Step]], *, can_redo: bool) -> Outcome:
        for path in _files_in(self._root, {str(Path(path).with_name(_PENDING)) for path in steps}):
            (self._root / path).unlink()
        outcome, live = Outcome(), _files_in(self._root, steps)
        for path in [path for path in live if not _can_read(self._root / path)]:
            outcome.left_alone[path] = "unwritable"
            del live[path]
        current, wanted = self._entries(self._root, live), dict[str, Step]()
        for path in sorted(steps.keys() - outcome.left_alone.keys()):
            try:
                target = self._without(steps[path], current.get(path))
            except _Conflict:
                outcome.left_alone[path] = "changed_since"
                continue
            if target != current.get(path):
                wanted[path] = steps[path][0]._replace(old=target)
        if not wanted:
            return outcome
        record = _Record({os.fsencode(path): step.old for path, step in wanted.items()}, can_redo)
        with TemporaryDirectory(dir=self._store.folder) as staged:
            self._store.export(self._store.edited(_EMPTY_TREE, {p: s.old for p, s in wanted.items()}), Path(staged))
            folder = self._save_copies(live.keys() & wanted.keys(), record)
            outcome.saved_in = folder / "files" if live.keys() & wanted.keys() else None
            # Removals go first, since a file may take the place of a folder.
            for path in sorted(wanted, key=lambda path: wanted[path].old is not None):
                if problem := self._write(path, wanted[path], live.get(path), Path(staged, path)):
                    outcome.left_alone[path] = problem
                elif not wanted[path].old:
                    outcome.removed.append(path)
                else:
                    is_original = any(wanted[path].old == step.old for step in steps[path])
                    (outcome.restored if is_original else outcome.merged).append(path)
        written = {path: entry for path, entry in record.written.items() if os.fsdecode(path) not in outcome.left_alone}
        save(folder / "record", _Record(written, can_redo and bool(written), finished=True))
        return outcome

    def _entries(self, folder: Path, paths: Iterable[str]) -> dict[str, Entry]:
        """Puts the files in the store as they are, whether or not git ignores or filters them."""
        with self._store.writing(), self._store.index_of(_EMPTY_TREE) as index:
            if paths := sorted(paths):
                self._store.git("update-index", "--add", "-z", "--stdin", tree=folder, index=index, paths=paths)
                note_growth(self._store, sum((folder / path).lstat().st_size for path in paths))
            rows = fields(self._store.git("ls-tree", "-r", "-z", self._store.keep(index)))
        return {path: Entry(*head.split()[::2]) for head, _, path in (row.partition("\t") for row in rows)}

    def _without(self, steps: list[Step], current: Entry | None) -> Entry | None:
        if current == steps[0].old:
            return current
        for old, new, _ in reversed(steps):
            if current == new:
                current = old
            elif old not in (current, new):
                current = self._merged(current, new, old)
        return current

    def _merged(self, current: Entry | None, base: Entry | None, other: Entry | None) -> Entry:
        if not (current and base and other) or _LINK in (current.mode, base.mode, other.mode):
            raise _Conflict
        mode = other.mode if current.mode == base.mode else current.mode
        if current.blob in (base.blob, other.blob) or base.blob == other.blob:
            return Entry(mode, other.blob if current.blob == base.blob else current.blob)
        contents = self._store.read_all({current, base, other})
        with TemporaryDirectory(dir=self._store.folder) as folder:
            files = [Path(folder, name) for name in ("current", "base", "other")]
            for file, entry in zip(files, (current, base, other), strict=True):
                if entry not in contents:
                    raise _Conflict
                file.write_bytes(contents[entry])
            try:
                content = self._store.git("merge-file", "-p", "-q", *map(str, files))
            except GitError:  # The edits touch, or the file is binary.
                raise _Conflict from None
        return Entry(mode, self._store.write(content))

    def _save_copies(self, paths: set[str], record: _Record) -> Path:
        """As plain files, which outlast any damage to the store and need no tool to read."""
        number = max(map(_number, self._records.glob("[0-9]*")), default=0) + 1
        folder = self._records / f"{number}-{time.strftime('%Y%m%d-%H%M%S')}"
        (folder / "files").mkdir(parents=True)
        for path in paths:
            copy = folder / "files" / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._root / path, copy, follow_symlinks=False)
        with ThreadPoolExecutor(16) as pool:  # Together they wait for the disk far less often.
            list(pool.map(_flush, (folder / "files" / path for path in paths)))
        save(folder / "record", record)
        return folder

    def _write(self, path: str, step: Step, seen: os.stat_result | None, staged: Path) -> WhyLeft | None:
        file = self._root / path
        pending = file.with_name(_PENDING)
        if any(_is_no_folder(self._root / parent) for parent in Path(path).parents):
            return "changed_since"
        try:
            if step.old:
                file.parent.mkdir(parents=True, exist_ok=True)
                if step.old.mode != _LINK:
                    staged.chmod(_permissions(step, seen, staged.stat()))
                    pending.touch(mode=0o600, exist_ok=False)
                shutil.copy(staged, pending, follow_symlinks=False)
                if not seen and not file.is_symlink() and file.is_dir():
                    _remove_empty_folders(file)
            if _stamp(file.lstat() if os.path.lexists(file) else None) != _stamp(seen):
                return "changed_since"
            if step.old:
                if seen:
                    _keep_owner(pending, seen)
                pending.replace(file)
            else:
                file.unlink()
                self._remove_emptied_parents(path)
        except OSError:
            return "unwritable"
        finally:
            with suppress(OSError):
                pending.unlink()
        return None

    def _remove_emptied_parents(self, path: str) -> None:
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                if self._root / parent == Path.cwd():  # The user's shell would be left in a deleted folder.
                    return
                (self._root / parent).rmdir()


class _Conflict(Exception):
    pass


def _number(record_folder: Path) -> int:
    return int(record_folder.name.partition("-")[0])


def _files_in(root: Path, paths: Iterable[str]) -> dict[str, os.stat_result]:
    """Files and links, under exactly these names even where letter case is ignored, and never behind a link."""

    @cache
    def names_in(folder: Path) -> set[str]:
        with suppress(OSError):
            if folder == root or (folder.name in names_in(folder.parent) and not folder.is_symlink()):
                return {entry.name for entry in folder.iterdir()}
        return set()

    found = {path: (root / path).lstat() for path in paths if (root / path).name in names_in((root / path).parent)}
    return {path: each for path, each in found.items() if stat.S_ISREG(each.st_mode) or stat.S_ISLNK(each.st_mode)}


def _can_read(file: Path) -> bool:
    return file.is_symlink() or os.access(file, os.R_OK)


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _remove_empty_folders(folder: Path) -> None:
    for parent, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(parent).rmdir()


def _stamp(status: os.stat_result | None) -> tuple[int, ...] | None:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)


def _permissions(step: Step, seen: os.stat_result | None, default: os.stat_result) -> int:
    """git keeps only whether a file is a program, so a private file would otherwise come back readable by all."""
    present = seen if seen and stat.S_ISREG(seen.st_mode) else default
    permissions = step.old_permissions or stat.S_IMODE(present.st_mode)
    if step.old and step.old.mode == _PROGRAM:
        return permissions if permissions & stat.S_IXUSR else permissions | (permissions & 0o444) >> 2
    return permissions & ~0o111


def _keep_owner(file: Path, seen: os.stat_result) -> None:
    if hasattr(os, "lchown"):
        with suppress(OSError):
            os.lchown(file, seen.st_uid, seen.st_gid)


def _flush(file: Path) -> None:
    if not file.is_symlink():
        with suppress(PermissionError), file.open("rb" if os.name == "posix" else "ab") as opened:
            os.fsync(opened.fileno())
