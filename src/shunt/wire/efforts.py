"""The effort along a conversation. A change at the top level loses the cache, so changes travel as markers."""

from typing import NamedTuple

from msgspec.json import encode
from msgspec.structs import replace

from shunt.wire.api import Api
from shunt.wire.body import Body, Json, parse
from shunt.wire.target import Target


class Efforts(NamedTuple):
    opening: str | None
    changes: dict[int, str]
    """By the index of the agent's message that is a marker, or that a marker is to follow. In order."""


def efforts_along(body: Body, agent: Api, target: Target, *, marked: bool) -> Efforts:
    """The route's efforts where it names them, and the agent's elsewhere. `marked` allows markers of Shunt's."""
    asked, markers = agent.opening_effort(body), agent.markers(body)
    # A conversation that is shorter than an index has been compacted, and has no cache to keep.
    length = len(body.items(agent.history_field))
    earlier = [(end, effort) for end, effort in target.earlier_efforts if marked and 0 < end <= length]
    routed, *later = [*(effort for _, effort in earlier), target.effort]
    # OpenAI refuses two markers in a row, so one of the agent's on either side of the place is used for Shunt's.
    starts = {end if end in markers else end - 1: effort for (end, _), effort in zip(earlier, later, strict=True)}

    def level() -> str | None:
        return (routed and replace(target, effort=routed).fit_effort(None)) or asked

    opening, changes = level(), {}
    for at in sorted(markers.keys() | starts.keys()):
        before = level()
        asked, routed = markers.get(at, asked), starts.get(at, routed)
        if at in markers or level() != before:
            if (effort := level() or target.model.default_effort) is None:
                # No marker can say "your default", so this change costs the cache.
                return efforts_along(body, agent, target, marked=False)
            changes[at] = effort
    return Efforts(opening, changes)


def leaving_asked_efforts(body: Body, api: Api, target: Target) -> Target:
    """A route that names the effort which the agent asked for has no say, even over the agent's earlier ones."""
    opening, markers, length = api.opening_effort(body), api.markers(body), len(body.items(api.history_field))

    def unless_asked(effort: str | None, end: int) -> str | None:
        asked = [opening, *(each for at, each in markers.items() if at < end)][-1]
        return None if effort == asked else effort

    def last_reply(end: int) -> int:
        """The last request at an earlier effort ended where the model began to answer it."""
        return next((at for at in reversed(range(min(end, length))) if api.entry_at(body, at).speaker == "model"), 0)

    earlier = tuple((end, unless_asked(effort, last_reply(end))) for end, effort in target.earlier_efforts)
    return replace(target, effort=unless_asked(target.effort, length), earlier_efforts=earlier)


def with_efforts(body: Body, api: Api, efforts: Efforts) -> Body:
    """The request that the agent would have sent had it asked for these efforts itself."""

    def naming(settings: Json | None, effort: str | None) -> Json:
        return (settings or {}) | {"effort": effort}

    fields: Json = {}
    if efforts.opening != api.opening_effort(body):
        fields[api.effort_field] = naming(body.get(api.effort_field, Json), efforts.opening)
    markers = api.markers(body)
    items: list[object] = list(body.items(api.history_field))
    for at, effort in reversed(efforts.changes.items()):
        if at not in markers:
            items.insert(at + 1, api.effort_marker(effort))
        elif markers[at] != effort:
            marker = parse(encode(items[at]))
            items[at] = marker | {api.effort_field: naming(marker[api.effort_field], effort)}
    if efforts.changes != markers:
        fields[api.history_field] = items
    return body.replacing(fields) if fields else body
