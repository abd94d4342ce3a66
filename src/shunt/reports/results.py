"""Outcomes counted for a person. "Fixed" and "nothing broke" are never added together."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import astuple

from shunt.reports import words


class Results(Struct, frozen=True):
    fixed: int = 0
    nothing_broke: int = 0
    failed: int = 0
    unchecked: int = 0
    no_change: int = 0
    """They changed no code, so there was nothing to check."""

    @classmethod
    def of(cls, counts: Mapping[str, float]) -> "Results":
        return cls(*(int(counts.get(name, 0)) for name in cls.__struct_fields__))

    @property
    def total(self) -> int:
        return sum(astuple(self))

    @property
    def checked(self) -> int:
        return self.fixed + self.nothing_broke + self.failed

    @property
    def counts(self) -> dict[str, int]:
        """By the words for each."""
        counts = {"fixed": self.fixed, "nothing broke": self.nothing_broke, "failed": self.failed}
        return counts | {"unchecked": self.unchecked} | ({"changed no code": self.no_change} if self.no_change else {})

    @property
    def words(self) -> str:
        return words.tally(self.counts)
