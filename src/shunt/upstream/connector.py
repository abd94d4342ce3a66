"""aiohttp's connector, spared one piece of idle work on every event of a stream."""

from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler


class _Handler(ResponseHandler):
    """aiohttp resumes reading after each HTTP chunk, paused or not, and resuming runs its parser on no input.

    A provider sends a chunk for every token, so that would be a quarter of the CPU of a streamed turn.
    """

    _was_paused = False

    def pause_reading(self) -> None:
        self._was_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        if self._was_paused:
            self._was_paused = False
            super().resume_reading(resume_parser)


class Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        handler: type[ResponseHandler] = _Handler
        self._factory = partial(handler, loop=self._loop)
