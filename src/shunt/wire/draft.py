"""The upstream request while it is being fitted to a model. What is not edited keeps its bytes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from shunt.wire import wording
from shunt.wire.body import Body, Json, holding, objects, read
from shunt.wire.target import Target

SAMPLING = ("temperature", "top_p", "top_k")


class Draft:
    def __init__(self, source: Body | Json, headers: Mapping[str, str], target: Target) -> None:
        self._body = source if isinstance(source, Body) else None
        self._original: Json = source.fields if isinstance(source, Body) else source
        self.fields = dict(self._original)
        self.headers = {name: value for name, value in headers.items() if name != "content-length"}
        self.target = target
        self.effort: str | None = None
        """The effort that the reply will be written at."""

    def get(self, name: str, shape: Any = Any) -> Any:
        value = self.fields.get(name)
        return read(value, shape | None, f"`{name}`") if isinstance(value, Raw) else value

    def set(self, name: str, value: object) -> None:
        """None removes the field."""
        if self.get(name) == value:
            return
        if value is None:
            self.drop(name)
        else:
            self.fields[name] = value

    def set_within(self, name: str, key: str, value: object) -> None:
        """Sets one key of an object. None removes the key, and then the object if it is empty."""
        old = self.get(name, Json) or {}
        if old.get(key) != value:
            self.set(name, {k: v for k, v in {**old, key: value}.items() if k != key or v is not None} or None)

    def drop(self, *names: str) -> None:
        for name in names:
            self.fields.pop(name, None)

    def has_dropped(self, name: str) -> bool:
        return name in self._original and name not in self.fields

    def items(self, name: str) -> list[Any]:
        """The items of a list, each still undecoded unless it has been edited."""
        value = self.fields.get(name)
        if isinstance(value, list):
            return value
        return self._body.items(name) if self._body and isinstance(value, Raw) else []

    def mentions(self, text: bytes) -> bool:
        return self._body is not None and self._body.data.find(text) >= 0

    def edit_items(self, name: str, clue: bytes, edit: Callable[[Json], Json | None]) -> None:
        """Replaces each item whose JSON holds `clue` with what `edit` returns. None removes the item."""
        if encode(self.fields.get(name)).find(clue) < 0:
            return
        items, edited = self.items(name), {}
        for at in holding(items, clue):
            old = read(encode(items[at]), object, f"`{name}`")
            if isinstance(old, dict) and (new := edit(old)) != old:
                edited[at] = new
        if edited:
            self.fields[name] = [new for at, item in enumerate(items) if (new := edited.get(at, item)) is not None]

    def fit_model(self) -> None:
        """What is the same in every dialect."""
        self.set("model", self.target.model.model_id)
        if not self.target.model.sampling:
            self.drop(*SAMPLING)

    def hide_images(self, name: str, image_type: str, text_type: str) -> None:
        def hide(holder: Json) -> Json:
            if holder.get("type") == image_type:
                return {"type": text_type, "text": wording.IMAGE_OMITTED} | pick(holder, "cache_control")
            lists = [key for key in ("content", "output") if objects(holder.get(key))]
            return holder | {key: [hide(part) for part in objects(holder[key])] for key in lists}

        if not self.target.model.vision:
            self.edit_items(name, encode(image_type), hide)

    def encode(self) -> bytes:
        self.drop(*self.target.quirks.refused_fields)
        return self._body.data if self._body and self.fields == self._original else encode(self.fields)


def pick(value: Json, *keys: str) -> Json:
    return {key: value[key] for key in keys if key in value}


def without(value: Json, *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys}


def present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def effort_in(settings: object) -> str | None:
    effort = settings.get("effort") if isinstance(settings, dict) else None
    return effort if isinstance(effort, str) else None


def as_parts(content: object, text_type: str) -> Sequence[Json]:
    """Content is a string or a list of parts, and agents switch between the two as a conversation grows."""
    return [{"type": text_type, "text": content}] if isinstance(content, str) and content else objects(content)


def as_reminder(content: object, text_type: str) -> list[Json]:
    """A system message's content, fit to stand in a user message."""
    parts = as_parts(content, text_type)
    return [part | {"text": wording.reminder(part["text"])} if "text" in part else part for part in parts]
