"""Reads a Chat reply."""

from shunt.errors import UpstreamDown
from shunt.wire import sse
from shunt.wire.body import Json, objects
from shunt.wire.chat import shapes
from shunt.wire.reply import Block, Reader, Reply
from shunt.wire.stream import BROKE_OFF, decode_reply


class ChatReader(Reader):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._order = shapes.CallOrder()
        self._calls: dict[int, Block] = {}
        self._nameless: dict[int, list[shapes.CallDelta]] = {}
        self._thought: Block | None = None
        self._thought_field = "reasoning_content"
        self._details: list[Json] = []
        self._refused = False

    def read(self, data: bytes) -> None:
        if data == sse.DONE:
            self._finish()
            return
        chunk = decode_reply(shapes.decode_chunk, data)
        choice = chunk.choices[0] if chunk.choices else None
        if choice is None or choice.finish_reason or chunk.usage or chunk.error or not self.report.fingerprint:
            chunk.note(self.report)
        if choice and choice.delta and not self.report.failure:
            self._read_delta(choice.delta)

    def read_whole(self, data: bytes) -> None:
        choices = shapes.read_whole(data, self.report).choices
        if choices and (message := choices[0].message):
            for index, call in enumerate(message.tool_calls or ()):
                call.index = index
            self._read_delta(message)
            self._settle()

    def conclude(self) -> None:
        if self.report.stop_reason and not self._nameless:
            self._finish()

    def _read_delta(self, delta: shapes.Delta) -> None:
        if delta.reasoning_content or delta.reasoning or delta.reasoning_details:
            self._think(delta)
        if text := delta.content or delta.refusal:
            if self._thought:
                self._end_thought()
            self.reply.text(text if isinstance(text, str) else _text_of(text))
            if delta.refusal:
                self._refused = True
        if delta.tool_calls:
            self._end_thought()
            for call in delta.tool_calls:
                self._read_call(call)

    def _think(self, delta: shapes.Delta) -> None:
        self._thought = self._thought or self.reply.thought()
        if delta.reasoning_content or delta.reasoning:
            self._thought_field = "reasoning_content" if delta.reasoning_content else "reasoning"
            self.reply.add(self._thought, delta.reasoning_content or delta.reasoning)
        self._details += delta.reasoning_details or ()

    def _end_thought(self) -> None:
        if (thought := self._thought) is None:
            return
        native: Json = {self._thought_field: thought.content} if thought.pieces else {}
        if self._details:
            native["reasoning_details"] = _joined(self._details)
        self._thought, self._details = None, []
        self.reply.end_thought(thought, native)

    def _read_call(self, call: shapes.CallDelta) -> None:
        place = self._order.place(call)
        pieces = [call]
        if place not in self._calls:
            self._nameless.setdefault(place, []).append(call)
            if not call.name:
                return
            pieces = self._nameless.pop(place)
            self._calls[place] = self.reply.call(pieces[0].id or call.id, call.name)
        for piece in pieces:
            if piece.extra_content:
                self.reply.keep(self._calls[place], extra_content=piece.extra_content)
            self.reply.add(self._calls[place], piece.arguments)

    def _settle(self) -> None:
        self._end_thought()
        if self._nameless and self.report.stop_reason != "length":
            raise UpstreamDown("The provider sent a tool call that has no name. Send the request again.")
        if self._refused:
            self.report.stop_reason = "refusal"

    def _finish(self) -> None:
        if self.report.stop_reason is None and (not self.reply.blocks or self.reply.has_broken_call()):
            raise UpstreamDown(BROKE_OFF)
        self._settle()
        self.reply.finish()


def _text_of(parts: list[Json]) -> str:
    return "".join(str(part.get("text") or "") for part in objects(parts))


def _joined(pieces: list[Json]) -> list[Json]:
    """OpenRouter streams each of its reasoning details in pieces, and wants it back whole."""
    runs: list[list[Json]] = []
    for piece in pieces:
        last = runs[-1][-1] if runs else {}
        continues = "data" not in piece and all(piece.get(key) == last.get(key) for key in ("type", "index"))
        if runs and continues:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    details = []
    for run in runs:
        detail = {key: value for piece in run for key, value in piece.items() if value not in (None, "")}
        texts = [key for key in ("text", "summary") if key in detail]
        details.append(detail | {key: "".join(str(piece.get(key) or "") for piece in run) for key in texts})
    return details
