"""Keeps the stores of all worktrees within their age and their size."""

import logging
import os
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from shunt.errors import ShuntError
from shunt.verify.disk import load, locked, remove_tree, save
from shunt.verify.git import GitError
from shunt.verify.snapshots.repair import drop_incomplete_snapshots, remove_damaged_objects
from shunt.verify.snapshots.store import KEPT_SECONDS, PER_SNAPSHOT, Store

MEGABYTE = 1024 * 1024

_PACK_FROM_BYTES = 16 * MEGABYTE
_EVICT_DOWN_TO = 0.8  # Of the limit, so that the next snapshot need not evict again.
_ABANDONED_SECONDS = 3600

log = logging.getLogger(__name__)


class _Size(Struct):
    measured: int = 0
    added: int = 0
    """At least as much as was written since."""


def prune_stores(folder: Path, limit: int, now: float) -> None:
    for store in _stores(folder):
        with _contained(store):
            _expire(store, now)
    for copies in folder.glob("undone/*/*"):
        with suppress(OSError):
            if copies.stat().st_mtime < now - KEPT_SECONDS:
                remove_tree(copies)
                copies.parent.rmdir()
    _evict(folder, limit)


def check_room(store: Store, needed: int, limit: int) -> None:
    if needed > limit:
        raise ShuntError(
            f"A snapshot would copy {needed / MEGABYTE:,.0f} MB, and the limit is {limit // MEGABYTE:,} MB. "
            "Have git ignore what is large, or raise router.capture.max_snapshots_mb."
        )
    if needed > shutil.disk_usage(store.folder).free // 2:
        raise ShuntError(f"The disk of {store.folder} is too full for a snapshot. Free some space.")


def note_growth(store: Store, added: int) -> None:
    """Call it while writing."""
    size = load(store.folder / "size", _Size)
    save(store.folder / "size", _Size(size.measured, size.added + added) if size else _Size(_measure(store)))


def keep_small(store: Store, limit: int) -> None:
    """Call it after writing. Only a store over the limit keeps the caller waiting."""
    if _total(store.folder.parent) > limit:
        _evict(store.folder.parent, limit)
    elif _has_grown(store):
        threading.Thread(target=_pack, args=(store,), name="pack snapshots").start()


def _has_grown(store: Store) -> bool:
    """Packing rewrites it all, so it must stay rare."""
    size = _size(store)
    return size.added > max(_PACK_FROM_BYTES, size.measured // 2)


def _expire(store: Store, now: float) -> None:
    if _has_grown(store):
        _pack(store)
    with _packing(store), store.writing():
        for path in (*store.folder.glob("tmp*"), *store.folder.glob("objects/pack/.tmp-*")):  # Left by `kill -9`.
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < now - _ABANDONED_SECONDS:
                    remove_tree(path) if path.is_dir() else path.unlink()
        ages = store.ages()
        expired = [tree for tree, used_at in ages.items() if used_at < now - KEPT_SECONDS]
        if expired or not ages or store.drop_mark.exists():
            _remove(store, expired)
        store.in_use()


def _evict(folder: Path, limit: int) -> None:
    """The oldest go first, whichever worktree they are of. Those in use stay, even over the limit."""
    if _total(folder) <= limit:
        return
    for store in _stores(folder):
        _pack(store)
    while _total(folder) > limit * _EVICT_DOWN_TO and (spare := sorted(_spare_snapshots(folder))):
        # What a snapshot frees is known only afterwards, since they share most of their content.
        oldest = spare[: (len(spare) + 2) // 3]
        for store in {Store(path) for _, path, _ in oldest}:
            with _contained(store), _packing(store), store.writing():
                _remove(store, {tree for _, path, tree in oldest if path == store.folder} - store.in_use())
        if set(oldest) <= set(_spare_snapshots(folder)):
            return


def _spare_snapshots(folder: Path) -> Iterator[tuple[float, Path, str]]:
    for store in _stores(folder):
        in_use = store.in_use()
        yield from ((used_at, store.folder, tree) for tree, used_at in store.ages().items() if tree not in in_use)


def _remove(store: Store, trees: Collection[str]) -> None:
    store.drop(*trees)
    kept = store.ages()
    if not kept:
        remove_tree(store.folder)
        return
    for path in [path for name in PER_SNAPSHOT for path in store.folder.glob(f"{name}/*") if path.name not in kept]:
        remove_tree(path) if path.is_dir() else path.unlink()
    if store.latest() not in kept:
        (store.folder / "index").unlink(missing_ok=True)  # git keeps whatever the index names.
    try:
        _repack(store)
    except GitError:
        remove_damaged_objects(store)
        drop_incomplete_snapshots(store)
        _repack(store)
    store.git("prune", "--expire=now")
    store.drop_mark.unlink(missing_ok=True)
    save(store.folder / "size", _Size(_measure(store)))


def _pack(store: Store) -> None:
    """Stores each version of a file as its difference from another. Snapshots can be taken meanwhile."""
    with _contained(store), _packing(store):
        if added := _size(store).added:
            _repack(store, "--keep-unreachable")
            with store.writing():
                save(store.folder / "size", _Size(_measure(store), max(0, _size(store).added - added)))


def _repack(store: Store, *options: str) -> None:
    store.git("repack", "-a", "-d", "-q", "-n", "--window=4", "--window-memory=256m", "--threads=1", *options)


def _packing(store: Store) -> AbstractContextManager[int]:
    return locked(store.folder.with_suffix(".packing"))


@contextmanager
def _contained(store: Store) -> Iterator[None]:
    try:
        yield
    except (ShuntError, OSError):
        log.info("Could not tidy the snapshots in %s. Shunt will try again.", store.folder)


def _stores(folder: Path) -> list[Store]:
    return [Store(objects.parent) for objects in folder.glob("*/objects")]


def _size(store: Store) -> _Size:
    return load(store.folder / "size", _Size) or _Size(_measure(store))


def _total(folder: Path) -> int:
    return sum(size.measured + size.added for size in map(_size, _stores(folder)))


def _measure(store: Store) -> int:
    total = 0
    for parent, _, names in os.walk(store.folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_size
    return total
