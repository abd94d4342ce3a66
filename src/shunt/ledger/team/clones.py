"""Tells whether two clones are of one project, without telling the team where either lies."""

import re
from collections.abc import Iterable
from hashlib import sha256
from urllib.parse import unquote

from msgspec import Struct

_WITH_A_SCHEME = re.compile(r"(?!file:)[\w+.-]+://(?:[^/]*@)?(?P<host>\[[^\]]+\]|[^/:]+)(?::\d*)?/(?P<path>[^?#]+).*")
_AS_FOR_SCP = re.compile(r"(?:[^/]*@)?(?P<host>\[[^\]]+\]|[^/\\:]{2,}):(?!//)(?P<path>.+)")


class Remote(Struct, frozen=True):
    host: str
    path: str

    @classmethod
    def parse(cls, url: str) -> "Remote | None":
        """Drops what differs between spellings: scheme, login, port, case and `.git`. None for a folder."""
        found = _WITH_A_SCHEME.fullmatch(url) or _AS_FOR_SCP.fullmatch(url)
        if not found:
            return None
        path = unquote(found["path"]).lower().strip("/").removesuffix(".git").strip("/")
        return cls(found["host"].lower().removeprefix("www."), path) if path else None

    @property
    def project(self) -> str:
        return self.path.rpartition("/")[2]


class Clone(Struct, frozen=True, omit_defaults=True):
    first_commit: str | None = None
    """None in a shallow clone."""
    address: str | None = None
    path: str | None = None
    project: str | None = None
    """These three are digests of the remote: whole, without its host, and its last part."""

    @classmethod
    def of(cls, first_commit: str | None, remote: Remote | None) -> "Clone":
        if remote is None:
            return cls(first_commit)
        return cls(first_commit, *map(_digest, (f"{remote.host}/{remote.path}", remote.path, remote.project)))

    @property
    def marks(self) -> tuple[str, ...]:
        """A session in this clone records one of them as its project."""
        return tuple(filter(None, (self.address, self.first_commit)))

    def new_repository_id(self, name: str | None) -> str:
        """Two members who each share a project first, as after a restore, come to the same id."""
        return _digest(f"{self.first_commit or self.address} {name}")

    def likeness(self, other: "Clone") -> int:
        """0 for another project. Projects made from one template share a history, so that alone says least."""
        same_history = self.first_commit is not None and self.first_commit == other.first_commit
        if self.address is None or other.address is None:
            return int(same_history)
        if self.address == other.address:
            return 3
        is_shallow = self.first_commit is None or other.first_commit is None
        return 2 * ((same_history and self.project == other.project) or (is_shallow and self.path == other.path))

    def best_matches(self, known: Iterable[tuple[str, "Clone"]]) -> set[str]:
        """Of repositories, each given with one of its clones."""
        scored = [(self.likeness(clone), repository) for repository, clone in known]
        best = max((score for score, _ in scored), default=0)
        return {repository for score, repository in scored if score == best > 0}


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]
