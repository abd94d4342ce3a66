"""The team's repositories, and which of them a clone belongs to."""

from collections import Counter
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from shunt.errors import BadInput
from shunt.ledger.team.clones import Clone
from shunt.ledger.team.connection import Connection
from shunt.ledger.team.local import Mark, Share
from shunt.ledger.team.schema import check_schema


def names(team: Connection) -> dict[str, str]:
    """By id. The first member to share one names it. Where two have one name, each gets a part of its id."""
    sql = "SELECT DISTINCT ON (repository) repository, name FROM shunt.clones ORDER BY repository, added_at"
    given: dict[str, str] = dict(team.execute(sql))
    times = Counter(given.values())
    return {id_: name if times[name] == 1 else f"{name}-{id_[:4]}" for id_, name in given.items()}


def place(
    team: Connection, path: str, clone: Clone, project: str | None, asked: str | None, earlier: Share | None
) -> Share:
    """Writes nothing. `asked` names a repository to join, or else a new one. `project` is the remote's last part."""
    team_id, known = check_schema(team), names(team)
    # A remote can be renamed, and a history rewritten, but hardly both at once.
    if earlier and not set(earlier.projects) & set(clone.marks):
        earlier = None
    projects = tuple(dict.fromkeys([*(earlier.projects if earlier else ()), *clone.marks]))
    if earlier and earlier.team == team_id and asked in (None, earlier.name, known.get(earlier.repository)):
        sent = earlier.sent if projects == earlier.projects else Mark()
        return replace(earlier, clone=clone, projects=projects, sent=sent)
    matches = {id_ for id_, name in known.items() if name == asked} if asked else clone.best_matches(_clones(team))
    if len(matches) > 1:
        choices = " and ".join(sorted(known[id_] for id_ in matches))
        raise BadInput(f"This clone could be of {choices}. Say which with --as NAME.")
    repository = matches.pop() if matches else clone.new_repository_id(asked or project)
    # A folder's name is part of a path, so it is no default.
    name = known.get(repository) or asked or project or f"project-{repository[:6]}"
    return Share(path, team_id, repository, name, clone, projects)


def register(team: Connection, share: Share) -> None:
    sql = "INSERT INTO shunt.clones (repository, name, clone) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
    team.execute(sql, [share.repository, share.name, msgspec.json.encode(share.clone).decode()])


def _clones(team: Connection) -> list[tuple[str, Clone]]:
    found = []
    for repository, clone in team.execute("SELECT repository, clone FROM shunt.clones"):
        with suppress(msgspec.ValidationError):
            found.append((repository, msgspec.convert(clone, Clone)))
    return found
