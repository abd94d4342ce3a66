"""What plain `cargo test` leaves out: optional features, and a workspace's other members."""

import tomllib
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any

import msgspec

from shunt.verify.runners.base import Run
from shunt.verify.runners.results import decoded, text_of


class _Fingerprint(msgspec.Struct):
    """What Cargo notes of a build that succeeded."""

    rustc: int
    features: str
    """A list, as JSON."""


def features_in_use(run: Run, with_members: bool) -> list[str]:
    """For each crate, those beyond the defaults in the user's fullest build of its tests, if this snapshot has them.

    A project's CI also names features that need nightly Rust, or crates that were never fetched. These work here.
    """
    target = run.live_folder / (run.environ.get("CARGO_TARGET_DIR") or "target")
    features = []
    for folder in sorted({run.files, *(_listed(run.files, "members") if with_members else ())}):
        manifest = _manifest(folder)
        with suppress(KeyError, TypeError, AttributeError):
            name, table = manifest["package"]["name"], manifest.get("features", {})
            extra = _fullest_build(target, name, "default" in table) - _implied("default", table)
            prefix = "" if folder == run.files else f"{name}/"
            features += [prefix + feature for feature in sorted(extra & _offered(manifest))]
    return features


def left_out_by_default(workspace: Path) -> set[Path]:
    defaults = _listed(workspace, "default-members")
    return _listed(workspace, "members") - defaults if defaults else set()


def _listed(folder: Path, key: str) -> set[Path]:
    with suppress(KeyError, TypeError, AttributeError):
        workspace = _manifest(folder)["workspace"]
        found = {folder / path for pattern in workspace[key] for path in glob(pattern, root_dir=folder)}  # noqa: PTH207 (Path's refuses ".")
        return found - {folder / name for name in workspace.get("exclude", ())}
    return set()


def _manifest(folder: Path) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text_of(folder / "Cargo.toml"))
    return {}


def _fullest_build(target: Path, crate: str, has_defaults: bool) -> set[str]:
    """By the compiler of the plainest build, since `cargo +nightly` uses the same folder."""
    paths = sorted(target.glob(f"debug/.fingerprint/{crate}-{'?' * 16}/test-*.json"))
    notes = (note for path in paths if (note := decoded(text_of(path), _Fingerprint)))
    found = ((decoded(note.features, set[str]) or set(), note.rustc) for note in notes)
    builds = sorted((build for build in found if "default" in build[0] or not has_defaults), key=lambda b: len(b[0]))
    return next((features for features, rustc in reversed(builds) if rustc == builds[0][1]), set())


def _implied(feature: str, table: dict[str, list[str]]) -> set[str]:
    found = [feature]
    for name in found:
        found += {other.partition("/")[0] for other in table.get(name, ())} - set(found)
    return set(found)


def _offered(manifest: dict[str, Any]) -> set[str]:
    """An optional dependency is a feature too, unless one names it as `dep:NAME`."""
    table = manifest.get("features", {})
    hidden = {name.removeprefix("dep:") for names in table.values() for name in names if name.startswith("dep:")}
    needs = manifest.get("dependencies", {}).items()
    return {
        *table,
        *(name for name, how in needs if isinstance(how, dict) and how.get("optional") and name not in hidden),
    }
