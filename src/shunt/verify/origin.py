"""Which project a repository is a clone of."""

from pathlib import Path
from urllib.parse import unquote

from shunt.ledger.team.clones import Clone, Remote
from shunt.verify.git import answer

_MOST_HOPS = 4
_projects: dict[tuple[Path, int], str] = {}


def clone_at(common_dir: Path) -> tuple[Clone, Remote | None]:
    folders, remote = _trace(common_dir)
    return Clone.of(_first_commit(folders), remote), remote


def project_at(common_dir: Path) -> str:
    """One of its clone's marks, or nothing if it has none yet. With a remote, a long history is not walked."""
    try:
        state = (common_dir, (common_dir / "config").stat().st_mtime_ns)
    except OSError:
        return ""
    if not _projects.get(state):
        folders, remote = _trace(common_dir)
        _projects[state] = Clone.of(None, remote).address or _first_commit(folders) or ""
    return _projects[state]


def _trace(folder: Path) -> tuple[list[Path], Remote | None]:
    """A clone of another folder takes from that one what it lacks itself."""
    folders = [folder]
    while len(folders) < _MOST_HOPS and (url := _remote_url(folders[-1])):
        if remote := Remote.parse(url):
            return folders, remote
        top = folders[-1].parent if folders[-1].name == ".git" else folders[-1]
        folders.append(top / (unquote(url.removeprefix("file://")) if url.startswith("file://") else url))
    return folders, None


def _first_commit(folders: list[Path]) -> str | None:
    for folder in folders:
        if answer(folder, "rev-parse", "--is-shallow-repository") == "false":
            return answer(folder, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
    return None


def _remote_url(folder: Path) -> str | None:
    remotes = (answer(folder, "remote") or "").splitlines()
    if not remotes:
        return None
    return answer(folder, "remote", "get-url", "--", "origin" if "origin" in remotes else remotes[0])
