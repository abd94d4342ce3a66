"""A folder of Shunt's own that holds one snapshot at a time. Tests never write to it."""

import os
import time
from contextlib import suppress
from pathlib import Path

from shunt.verify.disk import load, remove_tree, save
from shunt.verify.git import fields
from shunt.verify.snapshots.store import Store


class Checkout:
    def __init__(self, store: Store, live: Path, folder: Path) -> None:
        self._store, self._live, self._folder = store, live, folder
        self.root = folder / "files"

    def hold(self, tree: str) -> Path:
        """Writes only the files that differ, so they alone look new to a build tool."""
        marker = self._folder / "tree"
        if (held := load(marker, str)) != tree:
            self._wait_for_a_new_second()
            marker.unlink(missing_ok=True)
            if not (held and self._store.holds(held)):  # It was left half written, or the store has moved on.
                remove_tree(self._folder)
            self.root.mkdir(parents=True, exist_ok=True)
            self._store.git("read-tree", "--reset", "-u", tree, tree=self.root, index=self._folder / "index")
            save(marker, tree)
        return self.root

    def reserve_the_second(self) -> None:
        """No other snapshot's file will get a time in the same second as one that is held now."""
        (self._folder / "reserved").touch()

    def outdate_builds(self, tree: str, everything: bool) -> None:
        """Makes each file newer than whatever the user's tree may have built from another version of it.

        Those are the files that differ from the user's, and those that the user's tree has changed since the last call.
        """
        stamp = self._folder / "dated"
        since = stamp.stat().st_mtime_ns if stamp.exists() and not everything else 0
        stamp.touch()
        doubtful = set(fields(self._store.git("diff-index", "-z", "--name-only", tree, tree=self._live)))
        for path in self._store.files(tree):
            if path in doubtful or _changed_at(f"{self._live}/{path}") >= since:
                with suppress(OSError, NotImplementedError):
                    os.utime(f"{self.root}/{path}", follow_symlinks=False)

    def _wait_for_a_new_second(self) -> None:
        with suppress(FileNotFoundError):
            time.sleep(min(1.1, max(0, int((self._folder / "reserved").stat().st_mtime) + 1.02 - time.time())))


def _changed_at(path: str) -> float:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return float("inf")
