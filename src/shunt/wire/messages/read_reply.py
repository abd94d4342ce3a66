"""Reads a Messages reply."""

from shunt.errors import UpstreamDown
from shunt.wire.body import Json
from shunt.wire.messages import shapes
from shunt.wire.reply import Block, Reader, Reply
from shunt.wire.stream import decode_reply


class MessagesReader(Reader):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._open: dict[int, tuple[Block, shapes.Block]] = {}

    def read(self, data: bytes) -> None:
        if data == b"[DONE]":
            return
        event = decode_reply(shapes.decode_event, data)
        kind, index = event.type, event.index or 0
        if kind == "content_block_delta" and (delta := event.delta):
            if delta.text:
                self.reply.text(delta.text)
            else:
                self._add(index, delta)
        elif kind == "content_block_start" and event.content_block:
            self._start(index, event.content_block)
        elif kind == "content_block_stop":
            self._stop(index)
        elif kind == "message_stop":
            self._finish()
        elif kind == "ping":
            self.reply.ping()
        else:
            event.note(self.report)

    def read_whole(self, data: bytes) -> None:
        for index, block in enumerate(shapes.read_whole(data, self.report).content or ()):
            self._start(index, block)
            self._stop(index)

    def _start(self, index: int, start: shapes.Block) -> None:
        self._stop(index)
        if start.type == "tool_use":
            self._open[index] = self.reply.call(start.id, start.name or ""), start
        elif start.type in ("thinking", "redacted_thinking"):
            self._open[index] = self.reply.thought(), start
            self.reply.add(self._open[index][0], start.thinking)
        elif start.text:
            self.reply.text(start.text)

    def _add(self, index: int, delta: shapes.Block) -> None:
        if index in self._open:
            block, start = self._open[index]
            self.reply.add(block, delta.partial_json or delta.thinking)
            start.signature = (start.signature or "") + (delta.signature or "")

    def _stop(self, index: int) -> None:
        if index not in self._open:
            return
        block, start = self._open.pop(index)
        if block.kind == "thought":
            self.reply.end_thought(block, _native(block, start))
            return
        if not block.pieces and start.input:
            self.reply.add(block, str(start.input, "utf-8", "replace"))
        self.reply.end(block)

    def _finish(self) -> None:
        if self.report.stop_reason is None and (self._open or not self.reply.blocks):
            raise UpstreamDown("The provider ended its reply without saying why. Send the request again.")
        for index in list(self._open):
            self._stop(index)
        self.reply.finish()


def _native(block: Block, start: shapes.Block) -> Json:
    if start.type == "redacted_thinking":
        return {"type": start.type, "data": start.data}
    return {"type": "thinking", "thinking": block.content, "signature": start.signature or ""}
