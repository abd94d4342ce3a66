"""What a stream's events show without being decoded. Quotes inside text are escaped, so text never matches."""

import re

from shunt.pool import Dialect

TOOL_CALL_MARKS: dict[Dialect, bytes] = {"messages": b'"tool_use"', "chat": b'"tool_calls"', "responses": b'_call"'}

_CONTENT: dict[Dialect, re.Pattern[bytes]] = {
    "messages": re.compile(rb'"content_block_delta"|"tool_use"'),
    "chat": re.compile(rb'"(?:content|reasoning\w*|refusal)": ?"[^"]|"tool_calls": ?\['),
    "responses": re.compile(rb'\.delta"|output_item\.done"'),
}


def has_content(events: bytes, dialect: Dialect) -> bool:
    return _CONTENT[dialect].search(events) is not None
