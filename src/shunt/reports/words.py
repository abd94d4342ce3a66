"""How reports put numbers, times and names into words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby

from shunt.attempts import Result
from shunt.ledger.summary import Breakage
from shunt.listing import in_a_sentence
from shunt.pool import Route
from shunt.reports.reasons import LABELS, UNBLAMED

_MOST_FOLDERS = 3


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    size = abs(amount)
    if 0 < size < 0.00005:
        return "<$0.0001"
    digits = 2 if size >= 0.1 or size == 0 else 3 if size >= 0.01 else 4
    return f"{'-' if amount < 0 else ''}${size:,.{digits}f}"


def cost(known_usd: float, unknown_calls: int, subscription_usd: float) -> str:
    """Never passes a part off as the whole, nor a subscription's usage as money paid."""
    if unknown_calls and not known_usd:
        return "unknown"
    text = dollars(known_usd)
    if subscription_usd:
        paid_usd = round(known_usd - subscription_usd, 9)
        text = (f"{dollars(paid_usd)} paid + " if paid_usd else "") + f"{dollars(subscription_usd)} at list price"
    return f"{text} + {unknown_calls} unknown" if unknown_calls else text


def percent(share: float | None) -> str:
    """Only none is 0% and only all is 100%."""
    if share is None:
        return "unknown"
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def ratio(value: float) -> str:
    return f"{value:.2f}" if value >= 0.095 else f"{value:.3f}"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def brief(number: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size * 0.99995:
            return f"{number / size:,.1f}{unit}"
    return f"{number:.0f}"


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items())


def some(names: Sequence[str], shown: int, *, more: bool = False) -> str:
    """`more` says that the names are themselves only the first of many."""
    return ", ".join(names[:shown]) + " and more" if more else in_a_sentence(names, shown)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def moment(at: float) -> str:
    return datetime.fromtimestamp(at).strftime("%Y-%m-%d %H:%M")


def ago(at: float, now: float) -> str:
    seconds = now - at
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{int(seconds // length)} {unit} ago"
    return "just now"


def route(chosen: Route) -> str:
    return f"{chosen.model} ({chosen.effort} effort)" if chosen.effort else chosen.model


def route_name(chosen: Route) -> str:
    """As it is typed, and as it is a key in JSON."""
    return f"{chosen.model}:{chosen.effort}" if chosen.effort else chosen.model


def routes(chain: Sequence[Route]) -> str:
    """A session's, without the decisions that kept the route, and of many moves only the first and the last two."""
    names = [route(each) for each, _ in groupby(chain)]
    return " → ".join(names if len(names) <= 4 else [names[0], f"{len(names) - 3} more", *names[-2:]])


def result(value: Result, reason: str | None = None) -> str:
    """The reason is left out where it says no more than the result."""
    text = value.replace("_", " ")
    label = reason_label(reason)
    return f"{text} ({label})" if label and value != "nothing_broke" else text


def reason_label(reason: str | None) -> str | None:
    return None if reason in (None, "proved") else LABELS.get(reason or "", reason)


def reason_tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{LABELS.get(reason, reason)} ({number:,})" for reason, number in counts.items())


def breakage(broken: Breakage, shown: int = 3) -> str:
    named = broken.tests[:shown]
    others = f" and {broken.count - len(named):,} more" if broken.count > len(named) else ""
    return f"now failing, {UNBLAMED}: {', '.join(named)}{others}"


def repository_name(repository: str | None, folders: int = 1) -> str:
    """The folder that a git common directory belongs to, or the last few of its path."""
    parts = [part for part in re.split(r"[/\\]", repository or "") if part not in ("", ".git")]
    return "/".join(parts[-folders:]).removesuffix(".git") if parts else "no repository"


def repository_names(repositories: Iterable[str]) -> dict[str, str]:
    """Each one's shortest name that no other has."""
    names: dict[str, str] = {}
    alike = list(repositories)
    for folders in range(1, _MOST_FOLDERS + 1):
        tried = {each: repository_name(each, folders) for each in alike}
        uses = Counter(tried.values())
        names |= tried
        alike = [each for each in alike if uses[tried[each]] > 1]
    return names | {each: each for each in alike}
