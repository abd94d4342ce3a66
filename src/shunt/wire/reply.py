"""A reply in no dialect: a sequence of blocks. Each dialect has a reader into it and a writer out of it."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Literal

from msgspec import Struct

from shunt.errors import UpstreamDown
from shunt.wire.body import Json, parse
from shunt.wire.failures import Failure
from shunt.wire.history import History
from shunt.wire.names import mint_call_id
from shunt.wire.report import Report
from shunt.wire.request import Request, Tool, named_tool
from shunt.wire.seals import Seals


class Block(Struct, eq=False):
    kind: Literal["text", "thought", "call"]
    pieces: list[str] = []
    """Text, reasoning or a call's arguments, as they arrived."""
    call_id: str = ""
    tool: Tool = named_tool("")
    """As the agent declared it."""
    signature: str = ""
    ended: bool = False
    """The provider has said all of it."""

    @property
    def content(self) -> str:
        return "".join(self.pieces)


class Head(Struct, frozen=True):
    """What a writer knows before the reply begins."""

    request: Request
    report: Report
    model: str
    created_at: int
    key: str
    """Sets this reply's ids apart from those of any other."""


class Writer(ABC):
    """Turns blocks into events for the agent. One block is closed before the next is opened."""

    id_prefix: str
    carries_reasoning = True
    """Whether the agent will send a thought's signature back."""
    shows_reasoning = True

    def __init__(self, head: Head) -> None:
        self.head = head
        self.id = head.report.message_id = self.id_prefix + head.key

    @abstractmethod
    def begin(self) -> bytes:
        """Opens the reply, unless it is open. This waits for content, so that an early failure can go elsewhere."""

    @abstractmethod
    def open(self, block: Block) -> bytes: ...

    @abstractmethod
    def delta(self, piece: str) -> bytes: ...

    @abstractmethod
    def close(self, block: Block) -> bytes: ...

    @abstractmethod
    def finish(self) -> bytes: ...

    @abstractmethod
    def fail(self, failure: Failure) -> bytes: ...

    @abstractmethod
    def ping(self) -> bytes: ...

    @abstractmethod
    def whole(self, blocks: list[Block]) -> Json: ...


class Reply:
    """Takes blocks as a provider sends them, perhaps interleaved, and hands them to the writer one at a time."""

    def __init__(self, writer: Writer, history: History, seals: Seals) -> None:
        self.report = writer.head.report
        self.blocks: list[Block] = []
        self.events: list[bytes] = []
        """Written, and not yet taken for the agent."""
        self._writer = writer
        self._history = history
        self._seals = seals
        self._open: Block | None = None
        self._waiting: deque[Block] = deque()
        self._unsent_thoughts: list[Json] = []

    def ping(self) -> None:
        """Until there is content nothing is written, so that a failure can still go to another model."""
        if self.blocks:
            self.events.append(self._writer.ping())

    def text(self, piece: str) -> None:
        block = self._open
        if block is not None and block.kind == "text" and not self._waiting:
            block.pieces.append(piece)
            self.events.append(self._writer.delta(piece))
        elif piece:
            last = self._waiting[-1] if self._waiting else None
            self.add(last if last and last.kind == "text" else self._start(Block("text")), piece)

    def thought(self) -> Block:
        return self._start(Block("thought")) if self._writer.shows_reasoning else Block("thought")

    def call(self, call_id: str | None, name: str, extra_content: Json | None = None) -> Block:
        known = self._history.call_ids
        if not call_id or call_id in known:
            call_id = mint_call_id(self._writer.id, len(self.blocks))
        known[call_id] = 1
        block = Block("call", call_id=call_id, tool=self._history.tools.get(name) or named_tool(name))
        if self._unsent_thoughts or extra_content:
            self.keep(block, thoughts=self._unsent_thoughts, extra_content=extra_content)
            self._unsent_thoughts = []
        return self._start(block)

    def keep(self, call: Block, **state: object) -> None:
        """Holds what the provider wants back with this call, and what the agent will not return."""
        self._seals.remember(call.call_id, self._seals.recall(call.call_id) | state)

    def add(self, block: Block, piece: str | None) -> None:
        if not piece or (not block.pieces and block.kind == "call" and piece.strip() in ("", "null")):
            return
        if block.ended:
            if piece.strip():
                raise UpstreamDown("The provider added to a part of its reply that it had finished. Try again.")
            return
        block.pieces.append(piece)
        if block is self._open:
            self.events.append(self._writer.delta(piece))

    def end_thought(self, block: Block, native: Json | None) -> None:
        block.signature = self._seals.pack(native)
        if native and not self._writer.carries_reasoning:
            self._unsent_thoughts.append(native)
        self.end(block)

    def end(self, block: Block) -> None:
        if block.kind == "call" and not block.pieces and self.report.stop_reason != "length":
            self.add(block, "{}")
        # Whether broken arguments were cut short is known only once the provider says why it stopped.
        if block.kind != "call" or self.report.stop_reason or parse(block.content) is not None:
            block.ended = True
            self._advance()

    def finish(self) -> None:
        report = self.report
        if report.stop_reason not in ("length", "refusal"):
            has_call = any(block.kind == "call" for block in self.blocks)
            report.stop_reason = "tool_use" if has_call else "end_turn"
        for block in self.blocks:
            if not block.ended:
                self.end(block)
        self.events += (self._writer.begin(), self._writer.finish())
        report.finished = True

    def has_broken_call(self) -> bool:
        return any(block.kind == "call" and parse(block.content) is None for block in self.blocks)

    def _start(self, block: Block) -> Block:
        last = self.blocks[-1] if self.blocks else None
        if last and (last.kind == "text" or (last.kind == "call" and isinstance(parse(last.content), dict))):
            last.ended = True  # Chat never says that a block has ended.
        self.blocks.append(block)
        self._waiting.append(block)
        self._advance()
        return block

    def _advance(self) -> None:
        while True:
            if self._open is not None:
                if not self._open.ended:
                    return
                self.events.append(self._writer.close(self._open))
                self._open = None
            if not self._waiting:
                return
            self._open = block = self._waiting.popleft()
            self.events += (self._writer.begin(), self._writer.open(block))
            self.events += [self._writer.delta(piece) for piece in block.pieces]


class Reader(ABC):
    """Turns a provider's events into blocks. It reports an error by setting `report.failure`."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.report = reply.report

    @abstractmethod
    def read(self, data: bytes) -> None: ...

    @abstractmethod
    def read_whole(self, data: bytes) -> None: ...

    def conclude(self) -> None:  # noqa: B027
        """Finishes the reply if its dialect lets the stream close here, without a last event."""
