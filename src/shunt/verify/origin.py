"""Which project a repository is a clone of."""

from pathlib import Path
from urllib.parse import unquote

from shunt.ledger.team.clones import Clone, Remote
from shunt.verify.git import answer, commit_of

_MOST_HOPS = 4


def clone_at(folder: Path, known_first_commit: str | None = None) -> tuple[Clone, Remote | None]:
    """A clone of another folder takes from that one what it lacks itself."""
    first_commit = known_first_commit and commit_of(folder, known_first_commit)
    remote = None
    for _ in range(_MOST_HOPS):
        first_commit = first_commit or _first_commit(folder)
        url = _remote_url(folder)
        if not url or (remote := Remote.parse(url)):
            break
        top = folder.parent if folder.name == ".git" else folder
        folder = top / (unquote(url.removeprefix("file://")) if url.startswith("file://") else url)
    return Clone.of(first_commit, remote), remote


def _first_commit(folder: Path) -> str | None:
    if answer(folder, "rev-parse", "--is-shallow-repository") != "false":
        return None
    return answer(folder, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")


def _remote_url(folder: Path) -> str | None:
    remotes = (answer(folder, "remote") or "").splitlines()
    return (
        answer(folder, "remote", "get-url", "--", "origin" if "origin" in remotes else remotes[0]) if remotes else None
    )
