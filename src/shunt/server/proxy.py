"""A running proxy, from binding its port to verifying what is left at the end."""

import asyncio
import ctypes
import errno
import gc
import signal
import socket
import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from aiohttp import web

from shunt.config.addresses import is_loopback
from shunt.errors import BadInput
from shunt.loop.core import Loop
from shunt.loop.sessions import CloseReason
from shunt.server.app import build_app

T = TypeVar("T")

STREAMS_FINISH_SECONDS = 600
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Proxy:
    def __init__(self, loop: Loop, listener: socket.socket, token: str | None) -> None:
        self.loop = loop
        self._listener = listener
        self._runner = web.AppRunner(
            build_app(loop, token),
            handler_cancellation=True,
            access_log=None,
            shutdown_timeout=STREAMS_FINISH_SECONDS,
            max_field_size=64 * 1024,
        )

    async def start(self) -> None:
        await self.loop.start()
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener, backlog=1024).start()
        # What was loaded at start-up lives for good, so the collector need not walk it again and again.
        gc.freeze()
        _keep_freed_memory()

    def hang_up(self) -> None:
        for connection in self._runner.server.connections if self._runner.server else ():
            if connection.transport:
                connection.transport.abort()

    async def stop(self, reason: CloseReason, progress: Callable[[str], None]) -> None:
        """Lets the streams finish, then verifies what is unverified. Ctrl-C skips both."""

        def hurry(number: int) -> None:
            self.loop.sessions.skip_verification()
            self.hang_up()

        with handling([signal.SIGINT, signal.SIGTERM], hurry):
            await self._runner.cleanup()
            await self.loop.stop(reason, progress)


def _keep_freed_memory() -> None:
    """glibc hands each large request's buffers back to the kernel, and the next one pays a fault for every page."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)
        mallopt(_M_TRIM_THRESHOLD, 24 << 20)


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token is None and not is_loopback(url_of(host, port)):
        raise BadInput(f"Serving on {host} would let other machines spend your keys. Set SHUNT_TOKEN first.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise BadInput(f"Port {port} is in use. Stop what listens there, or choose another with --port.") from None
        raise BadInput(f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port.") from None


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def handling(signals: Iterable[signal.Signals], handler: Callable[[int], None]) -> Iterator[None]:
    """Runs the handler on the event loop. Unlike `add_signal_handler`, this also works on Windows."""
    event_loop = asyncio.get_running_loop()
    earlier = {
        number: signal.signal(number, lambda number, frame: event_loop.call_soon_threadsafe(handler, number))
        for number in signals
    }
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)
