"""Cuts a long list of names short, and says how many were left out."""

from collections.abc import Sequence


def first_few(names: Sequence[str], shown: int) -> list[str]:
    """With a last item that counts the rest, if there are any."""
    rest = len(names) - shown
    return [*names[:shown], f"and {rest} more"] if rest > 0 else list(names)


def in_a_sentence(names: Sequence[str], shown: int) -> str:
    few = first_few(names, shown)
    return " ".join([", ".join(few[:shown]), *few[shown:]])
