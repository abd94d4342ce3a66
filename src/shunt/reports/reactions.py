"""What became of attempts' edits, counted for a person. A reaction is evidence, and is never added to the results."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from shunt.attempts import Attempts
from shunt.ledger import queries
from shunt.ledger.rollups import reaction_key
from shunt.ledger.store import Ledger
from shunt.reports import words


class Reactions(Struct, frozen=True):
    kept: int = 0
    reverted: int = 0
    outranked: int = 0
    """A person flagged these attempts, so they are in neither other count."""

    @classmethod
    def of(cls, counts: Mapping[str, float]) -> "Reactions":
        return cls(*(int(counts.get(name, 0)) for name in cls.__struct_fields__))

    @property
    def words(self) -> str:
        """Empty when there are none."""
        counts = {"kept": self.kept, "reverted": self.reverted, "overridden by a flag": self.outranked}
        return words.tally({name: number for name, number in counts.items() if number})


def reactions_to(attempts: Attempts) -> Reactions:
    return Reactions.of(Counter(map(reaction_key, attempts.reacted)))


def reactions_since(ledger: Ledger, since: str | None) -> Reactions:
    """Each counts on the day that its turn began."""
    return Reactions.of(queries.counters(ledger, ["reactions"], since)["reactions"])
