import os
import random
import threading
import time

import pytest

from shunt.config.settings import CaptureSettings
from shunt.errors import ShuntError
from shunt.verify.pruning import prune
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.snapshots.history import Step
from shunt.verify.snapshots.undo import Undo
from shunt.verify.snapshots.upkeep import MEGABYTE
from shunt.verify.workspace import find_workspace
from tests.support.repos import Repo
from tests.verify.conftest import SUITE, UNITTEST

DAY = 24 * 3600


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo", {"a.txt": "a\n", "dir/b.txt": "b\n", "data.bin": ""})


def snapshots_of(repo, data, **settings):
    return Snapshots(find_workspace(repo.root), data, CaptureSettings(**settings))


def noise(seed, megabytes=1):
    return random.Random(seed).randbytes(megabytes * MEGABYTE)


def megabytes_in(data):
    for thread in threading.enumerate():
        if thread.name == "pack snapshots":
            thread.join()
    return sum(path.stat().st_size for path in data.rglob("*") if path.is_file()) / MEGABYTE


def content(snapshots, tree, path):
    return snapshots.store.git("cat-file", "blob", f"{tree}:{path}")


def make_older(snapshots, days):
    for tree, used_at in snapshots.store.ages().items():
        snapshots.store.add_ref(tree, used_at - days * DAY)


def test_small_appends_to_a_large_file_stay_small(repo, data):
    snapshots, large, trees = snapshots_of(repo, data), noise(0, 9), []
    for turn in range(5):
        repo.write({"data.bin": large + b"xy" * turn})
        trees.append(snapshots.take().tree)
        size = megabytes_in(data)
    assert size < 10
    assert content(snapshots, trees[1], "data.bin") == large + b"xy"


def test_the_limit_holds_for_all_worktrees_together_and_spares_a_turn_in_progress(repo, data, tmp_path):
    other = Repo(tmp_path / "other", {"data.bin": noise("idle")})
    idle = snapshots_of(other, data).take().tree
    snapshots = snapshots_of(repo, data, max_snapshots_mb=6)
    repo.write({"data.bin": noise("start")})
    start = snapshots.take()
    derived = snapshots.store.edited(start.tree, {"a.txt": None})
    for turn in range(12):
        repo.write({"data.bin": noise(turn)})
        latest = snapshots.take().tree
        assert megabytes_in(data) <= 6
    assert content(snapshots, start.tree, "data.bin") == content(snapshots, derived, "data.bin") == noise("start")
    assert content(snapshots, latest, "data.bin") == noise(11)
    assert not snapshots_of(other, data).store.holds(idle)

    tree, start = start.tree, None
    prune(data, CaptureSettings(max_snapshots_mb=2), time.time())
    assert megabytes_in(data) <= 2 and not snapshots.store.holds(tree)


def test_a_tree_that_could_never_fit_is_refused_before_it_is_copied(repo, data):
    repo.write({"data.bin": noise(0, 2)})
    with pytest.raises(ShuntError, match="max_snapshots_mb"):
        snapshots_of(repo, data, max_snapshots_mb=1).take()
    assert megabytes_in(data) < 0.1


def test_a_deleted_key_is_gone_at_seven_days_wherever_it_was_copied(repo, data):
    snapshots = snapshots_of(repo, data)
    empty = snapshots.take().tree
    repo.write({"deploy.key": "hush-hush"})
    with_key = snapshots.take().tree
    change = snapshots.changes(empty, with_key)["deploy.key"]
    Undo(snapshots, "s").undo({"deploy.key": [Step(*change)]})
    (snapshots.store.folder / "tmpkilled").write_text("hush-hush")
    make_older(snapshots, 2)
    snapshots.patch(empty, with_key)
    latest = snapshots.take().tree
    prune(data, CaptureSettings(), time.time() + 4.9 * DAY)
    assert snapshots.store.read_all([change.new])
    prune(data, CaptureSettings(), time.time() + 5.1 * DAY)
    assert not snapshots.store.read_all([change.new]) and content(snapshots, latest, "a.txt") == b"a\n"
    prune(data, CaptureSettings(), time.time() + 7.1 * DAY)
    assert {path.name for path in data.rglob("*") if path.is_file() and path.stat().st_size} == {".gitignore"}


def empty_objects(folder):
    for path in folder.glob("objects/*/*"):
        path.unlink()
        path.touch()


def empty_everything(folder):
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        path.unlink()
        path.touch()


def delete_objects(folder):
    for path in folder.glob("objects/*/*"):
        path.unlink()


@pytest.mark.parametrize("damage", [empty_objects, empty_everything, delete_objects])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("restarted", [False, True])
def test_an_emptied_store_is_whole_again_at_the_next_snapshot(repo, data, tmp_path, damage, packed, restarted):
    snapshots = snapshots_of(repo, data)
    snapshots.take()
    repo.write({"a.txt": "edited\n"})
    first = snapshots.take()
    if packed:
        prune(data, CaptureSettings(), time.time())
    damage(snapshots.store.folder)
    snapshots = snapshots_of(repo, data) if restarted else snapshots
    assert snapshots.take() == first
    snapshots.store.export(first.tree, tmp_path / "out")
    assert (tmp_path / "out/dir/b.txt").read_text() == "b\n"
    assert list(snapshots.store.ages()) == [first.tree]


def test_a_garbled_object_costs_one_read_and_no_snapshot_that_can_be_made_whole(repo, data, tmp_path):
    snapshots = snapshots_of(repo, data)
    old = snapshots.take()
    repo.write({"a.txt": "edited\n"})
    blob = repo.git("rev-parse", "HEAD:dir/b.txt")
    path = snapshots.store.folder / "objects" / blob[:2] / blob[2:]
    path.unlink()
    path.write_bytes(os.urandom(20))
    with pytest.raises(ShuntError):
        snapshots.store.export(old.tree, tmp_path / "out")
    snapshots.take()
    assert [content(snapshots, old.tree, name) for name in ("a.txt", "dir/b.txt")] == [b"a\n", b"b\n"]


def test_a_damaged_store_is_no_error_in_another_repository_and_still_expires(repo, data, tmp_path):
    damaged, other = snapshots_of(repo, data), snapshots_of(Repo(tmp_path / "other", {"o": "o"}), data)
    damaged.take()
    make_older(damaged, 8)
    repo.write({"a.txt": "edited\n"})
    damaged.take()
    empty_objects(damaged.store.folder)
    kept = other.take()
    prune(data, CaptureSettings(), time.time())
    assert (content(other, kept.tree, "o"), damaged.store.ages()) == (b"o", {})


def test_snapshots_taken_while_the_store_is_pruned_are_whole(repo, data):
    snapshots, done, taken = snapshots_of(repo, data), threading.Event(), []

    def keep_pruning():
        while not done.is_set():
            prune(data, CaptureSettings(max_snapshots_mb=1), time.time())

    pruner = threading.Thread(target=keep_pruning)
    pruner.start()
    try:
        for turn in range(12):
            repo.write({"data.bin": noise(turn)[:200_000]})
            taken = [*taken[-1:], snapshots.take()]
            assert content(snapshots, taken[0].tree, "data.bin") == noise(max(turn - 1, 0))[:200_000]
    finally:
        done.set()
        pruner.join()


def test_trouble_while_pruning_is_no_error_and_spares_no_old_snapshot(repo, data):
    snapshots = snapshots_of(repo, data)
    snapshots.take()
    (data / "sandbox").write_text("in the way")
    prune(data, CaptureSettings(), time.time() + 8 * DAY)
    assert snapshots.store.ages() == {}


def test_pruning_spares_the_users_own_folders_in_the_data_folder(repo, data):
    own = [data / "scratch/notes", data / "sandbox/my-project/notes"]
    repo.write(dict.fromkeys(own, "mine"))
    (data / "locks").mkdir()
    prune(data, CaptureSettings(), time.time() + 8 * DAY)
    assert all(path.exists() for path in own)


def test_a_garbled_object_that_the_worktree_can_replace_costs_no_verdict(project):
    calc = project(UNITTEST | {"kept.txt": "kept\n"})
    blob = calc.snapshots.store.git("rev-parse", f"{calc.before.tree}:kept.txt").decode().strip()
    path = calc.snapshots.store.folder / "objects" / blob[:2] / blob[2:]
    path.unlink()
    path.write_bytes(b"garbled" * 9)
    assert calc.verdict({"tests/test_new.py": SUITE})[0] == "pass"
