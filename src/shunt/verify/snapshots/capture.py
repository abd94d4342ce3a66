"""Snapshots of a worktree. Taking one only reads the user's repository."""

import os
import stat
import time
import weakref
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from shunt.config.settings import CaptureSettings
from shunt.errors import BadInput, NotFound
from shunt.verify.disk import private_folder
from shunt.verify.git import GitError, answer, commit_of, fields, git
from shunt.verify.snapshots import repair, upkeep
from shunt.verify.snapshots.ignoring import crossed_the_line
from shunt.verify.snapshots.notes import Notes, add_notes, next_notes, notes_on
from shunt.verify.snapshots.revisions import check_out_differences
from shunt.verify.snapshots.store import Change, Store
from shunt.verify.workspace import MAX_UNTRACKED_BYTES, Workspace, key_of, tracked_files, untracked_files

GONE = "Those snapshots are gone. Shunt keeps them for seven days, or until they fill max_snapshots_mb."

_PACK_FROM_FILES = 500
_BYTES_PER_PATH = 256  # What a changed file adds beside its content, roughly.


class Snapshot(Struct, frozen=True, weakref=True):
    """While the object that `Snapshots` returned is alive, the size limit spares its tree."""

    tree: str
    head: str | None


class Snapshots:
    def __init__(self, workspace: Workspace, data_dir: Path, capture: CaptureSettings | None = None) -> None:
        self.root = workspace.root
        self.store = Store(private_folder(data_dir, "snapshots") / key_of(self.root))
        self._limit = (capture or CaptureSettings()).max_snapshots_mb * upkeep.MEGABYTE
        self._last_tree: str | None = None
        self._indexed: tuple[bytes, set[str]] = (b"", set())
        """The index's checksum when this object last wrote it, and its paths."""

    def take(self) -> Snapshot:
        with self.store.writing():
            # git trusts any object whose file exists. After a power cut, all are looked at, as this is a new process.
            damaged = repair.looks_damaged(self.store, self._last_tree)
            try:
                tree = self._rebuild() if damaged else self._capture()
            except GitError:
                # A file changed kind under git's hands, or a crash damaged the index.
                (self.store.folder / "index").unlink(missing_ok=True)
                tree = self._rebuild() if self.store.damage_mark.exists() else self._capture()
            self._last_tree = tree
            snapshot = self._pinned(tree, commit_of(self.root, "HEAD"))
        upkeep.keep_small(self.store, self._limit)
        return snapshot

    def of_revision(self, revision: str) -> Snapshot:
        """The commit as it would be checked out. Before the first commit, HEAD is the empty tree."""
        return self.revision_and_worktree(revision)[0]

    def revision_and_worktree(self, revision: str) -> tuple[Snapshot, Snapshot]:
        commit = commit_of(self.root, revision)
        if not commit and revision != "HEAD":
            is_shallow = answer(self.root, "rev-parse", "--is-shallow-repository") == "true"
            fetch = " This clone is shallow, so `git fetch --unshallow` may bring it." if is_shallow else ""
            raise BadInput(f"{revision!r} is not a commit in {self.root}. Name a branch, a tag or a commit id.{fetch}")
        # Starting from the live files keeps what filters made of them, without running a filter.
        live = self.take()
        with self.store.writing(), self.store.index_of(live.tree) as index:
            folder = index.with_name("files")
            committed, differing = check_out_differences(self.root, commit, folder) if commit else ([], [])
            folder.mkdir(exist_ok=True)
            self._update(set(self.store.files(live.tree)).difference(committed), differing, folder, index)
            upkeep.note_growth(self.store, sum((folder / path).lstat().st_size for path in differing))
            return self._pinned(self.store.keep(index), commit), live

    def with_files(self, base: Snapshot, source: Snapshot, paths: Iterable[str]) -> Snapshot:
        """`base`, with these files as they are in `source`. One that `source` lacks is deleted."""
        changes = self.store.changes(base.tree, source.tree)
        entries = {path: changes[path].new for path in paths if path in changes}
        tree = self.store.edited(base.tree, entries)
        taken, theirs = set(map(os.fsencode, entries)), notes_on(self.store, source.tree)
        brought = Notes(
            moved_in={path: inode for path, inode in theirs.moved_in.items() if path in taken},
            private={path: mode for path, mode in theirs.private.items() if path in taken},
        )
        with self.store.writing():
            add_notes(self.store, tree, notes_on(self.store, base.tree).add(brought))
            return self._pinned(tree, base.head)

    def changes(self, before: str, after: str) -> dict[str, Change]:
        """Leaves out files that only began or ceased to be ignored."""
        if not (self.store.holds(before) and self.store.holds(after)):
            raise NotFound(GONE)
        changes = self.store.changes(before, after)
        crossed = crossed_the_line(self.store, self.root, before, after, changes)
        return {path: c for path, c in changes.items() if path not in crossed}

    def no_longer_ignored(self, before: str, after: str) -> set[str]:
        """The old code needs these too, although its snapshot lacks them: one may be `.env`."""
        added = {path: change for path, change in self.store.changes(before, after).items() if not change.old}
        return crossed_the_line(self.store, self.root, before, after, added)

    def changed(self, before: str, after: str) -> list[str]:
        return list(self.changes(before, after))

    def patch(self, before: str, after: str, leave_out: Collection[str] = ()) -> bytes:
        changes = self.changes(before, after)
        wanted = self.store.edited(before, {path: changes[path].new for path in changes.keys() - set(leave_out)})
        return self.store.git("diff-tree", "-p", "--binary", "--no-renames", before, wanted)

    def _pinned(self, tree: str, head: str | None) -> Snapshot:
        snapshot = Snapshot(tree, head)
        weakref.finalize(snapshot, _unpin, self.store.pin(tree, f"{os.getpid()}-{os.urandom(6).hex()}"))
        return snapshot

    def _rebuild(self) -> str:
        repair.remove_damaged_objects(self.store)
        tree = self._capture()
        repair.drop_incomplete_snapshots(self.store)
        return tree

    def _capture(self) -> str:
        """git compares the files with the store's index, so Python looks only at those that changed."""
        now = time.time()
        with ThreadPoolExecutor(1) as pool:
            ignored = pool.submit(_ignored, self.root)
            known = self._known()
            stale = set(fields(self.store.git("diff-files", "-z", "--name-only", tree=self.root)))
            wanted, prefixes = _listing(self.root, "", known, stale)
        differing = wanted ^ known
        candidates = (differing | stale) & wanted
        added = _storable(self.root, candidates, prefixes)
        removed = (differing - wanted) | stale.difference(added)
        growth = sum(status.st_size for status in added.values())
        upkeep.check_room(self.store, growth, self._limit)
        left_out = [*ignored.result(), *candidates.difference(added)]
        notes = next_notes(self.store, self.root, added=added, removed=removed, known=known, left_out=left_out, now=now)
        self._update(removed, added, self.root, None)
        tree = self.store.keep()
        add_notes(self.store, tree, notes)
        self.store.set_latest(tree, now)
        if added or removed:
            upkeep.note_growth(self.store, growth + _BYTES_PER_PATH * (len(added) + len(removed)))
        known -= removed
        known.update(added)
        self._indexed = self._index_summary()[1], known
        return tree

    def _known(self) -> set[str]:
        """The paths in the index. The count differs when a file vanished just as git was to read it."""
        checksum, paths = self._indexed
        if self._index_summary() == (len(paths), checksum):
            return paths
        return set(fields(self.store.git("ls-files", "-z", tree=self.root)))

    def _index_summary(self) -> tuple[int, bytes]:
        """Its number of entries and its checksum, from the places that gitformat-index(5) gives."""
        with suppress(OSError), (self.store.folder / "index").open("rb") as index:
            count = int.from_bytes(index.read(12)[8:])
            index.seek(-20, os.SEEK_END)
            return count, index.read()
        return -1, b""

    def _update(self, removed: Collection[str], added: Collection[str], tree: Path, index: Path | None) -> None:
        if removed:
            self.store.git("update-index", "--force-remove", "-z", "--stdin", tree=tree, index=index, paths=removed)
        if added:
            # One pack is much quicker to write than thousands of loose objects.
            packed = ("-c", "core.bigFileThreshold=1") if len(added) >= _PACK_FROM_FILES else ()
            command = (*packed, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self.store.git(*command, tree=tree, index=index, paths=sorted(added))


def _unpin(pin: Path) -> None:
    with suppress(OSError):
        pin.unlink()


def _ignored(root: Path) -> list[str]:
    return fields(git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))


def _listing(root: Path, prefix: str, known: set[str], stale: set[str]) -> tuple[set[str], list[str]]:
    """All the paths that belong in a snapshot, and each repository's prefix. A submodule counts as its files."""
    listed = untracked_files(root / prefix, "--cached")
    wanted, prefixes = {prefix + path for path in listed} if prefix else set(listed), [prefix]
    for path in (wanted - known) | (wanted & stale):
        # An untracked folder whose .git is a file is another worktree, with sessions of its own.
        is_repository = os.path.isdir if path.endswith("/") else os.path.exists
        if is_repository(f"{root}/{path}/.git") and not (root / path).is_symlink():
            inner, inner_prefixes = _listing(root, f"{path.rstrip('/')}/", known, stale)
            wanted |= inner
            prefixes += inner_prefixes
    return wanted, prefixes


def _storable(root: Path, paths: set[str], prefixes: list[str]) -> dict[str, os.stat_result]:
    @cache
    def tracked() -> set[str]:
        return {prefix + path for prefix in prefixes for path in tracked_files(root / prefix)}

    @cache
    def behind_a_link(folder: str) -> bool:
        return bool(folder) and ((root / folder).is_symlink() or behind_a_link(folder.rpartition("/")[0]))

    storable = {}
    for path in paths:
        try:
            status = os.lstat(f"{root}/{path}")
        except OSError:
            continue
        small = status.st_size <= MAX_UNTRACKED_BYTES or path in tracked()
        readable = stat.S_ISREG(status.st_mode) and small and os.access(f"{root}/{path}", os.R_OK)
        if (readable or stat.S_ISLNK(status.st_mode)) and not behind_a_link(path.rpartition("/")[0]):
            storable[path] = status
    return storable
