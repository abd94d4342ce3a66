"""Shunt's log. It holds no keys and no conversation text."""

import logging
import traceback
from types import TracebackType
from typing import IO

from shunt.cli.output import plain
from shunt.redact import redact


class PrivateFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(redact(super().format(record)))

    def formatException(
        self, ei: tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]
    ) -> str:
        """An exception's message can quote the request, so only its kind and its place are told."""
        return "".join(traceback.format_tb(ei[2])) + (ei[0].__name__ if ei[0] else "")


def log_to(stream: IO[str], level: str) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(PrivateFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("shunt").setLevel(level.upper())
    logging.captureWarnings(True)
