"""Reads a Responses reply."""

from msgspec.json import encode

from shunt.wire import sse
from shunt.wire.body import Json, objects
from shunt.wire.draft import present
from shunt.wire.reply import Block, Reader, Reply
from shunt.wire.responses import shapes
from shunt.wire.stream import decode_reply

_BLOCK_DELTAS = (
    "response.function_call_arguments.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
)


class ResponsesReader(Reader):
    """Servers differ in which events they send, so an item is completed from whichever arrives: deltas or the whole."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._open: dict[object, Block] = {}
        self._has_text = False
        """Some text of the current message has come as deltas."""
        self._has_items = False
        self._refused = False

    def read(self, data: bytes) -> None:
        if data == sse.DONE:
            return
        event = decode_reply(shapes.decode_event, data)
        kind, delta = event.type, event.delta
        if not isinstance(delta, str):
            self._read_structure(event)
        elif delta and kind in ("response.output_text.delta", "response.refusal.delta"):
            self._has_text = True
            self.reply.text(delta)
        elif kind in _BLOCK_DELTAS and (block := self._find(event.item_id, event.output_index)):
            self.reply.add(block, delta)

    def read_whole(self, data: bytes) -> None:
        self._settle(shapes.read_whole(data, self.report))

    def _read_structure(self, event: shapes.Event) -> None:
        kind = event.type
        event.note(self.report)
        if kind == "response.output_item.added" and event.item:
            self._start(event.item, event.output_index)
        elif kind == "response.output_item.done" and event.item:
            self._has_items = True
            self._complete(event.item, event.output_index)
        elif kind == "response.reasoning_summary_part.added":
            if (block := self._find(event.item_id, event.output_index)) and block.pieces:
                self.reply.add(block, "\n\n")
        elif kind in shapes.ENDINGS and event.response and not self.report.failure:
            self._settle(event.response)
            self.reply.finish()
        elif kind in ("keepalive", "ping"):
            self.reply.ping()

    def _find(self, *keys: object) -> Block | None:
        return next((self._open[key] for key in keys if key in self._open), None)

    def _start(self, item: shapes.Item, index: int | None) -> Block | None:
        if item.type not in ("function_call", "reasoning"):
            return None
        block = self.reply.thought() if item.type == "reasoning" else self.reply.call(item.call_id, item.name or "")
        self._open.update({key: block for key in (item.id, item.call_id, index) if key is not None})
        return block

    def _complete(self, item: shapes.Item, index: int | None) -> None:
        if item.type == "message":
            self._refused = self._refused or any(part.get("refusal") for part in objects(item.content))
            if not self._has_text and (text := _text_of(item.content, "")):
                self.reply.text(text)
            self._has_text = False
        elif block := self._find(item.id, item.call_id, index) or self._start(item, index):
            if block.kind == "thought":
                self._complete_thought(block, item)
            else:
                arguments = encode(item.arguments).decode() if isinstance(item.arguments, dict) else item.arguments
                if arguments and arguments.startswith(block.content):
                    self.reply.add(block, arguments[len(block.content) :])
                self.reply.end(block)
            for key in (item.id, item.call_id, index):
                self._open.pop(key, None)

    def _complete_thought(self, block: Block, item: shapes.Item) -> None:
        if not block.pieces:
            self.reply.add(block, _text_of(item.summary, "\n\n") or _text_of(item.content, "\n\n"))
        state = present(encrypted_content=item.encrypted_content or None, content=item.content or None)
        native = {"type": "reasoning", "summary": item.summary or []} | state
        self.reply.end_thought(block, native if state else None)

    def _settle(self, response: shapes.Response) -> None:
        if not self._has_items:
            for index, item in enumerate(response.output or ()):
                self._complete(item, index)
        if self._refused:
            self.report.stop_reason = "refusal"


def _text_of(content: list[Json] | str | None, separator: str) -> str:
    if isinstance(content, str):
        return content
    return separator.join(str(part.get("text") or part.get("refusal") or "") for part in content or ())
