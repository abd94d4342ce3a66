"""Call ids and tool names that every provider accepts. Each mapping depends on its input alone."""

import base64
import re

from shunt.pool import Dialect
from shunt.wire.target import digest

_ENCODED = "shunt-"
_MAX_NAME = 64
_MAX_CALL_ID = {"chat": 40, "responses": 64}
_is_plain = re.compile(r"[A-Za-z0-9_-]+").fullmatch


def fit_call_id(call_id: str, dialect: Dialect) -> str:
    """Messages limits the alphabet, and the others the length."""
    if dialect != "messages":
        return call_id if 0 < len(call_id) <= _MAX_CALL_ID[dialect] else mint_call_id(call_id)
    if _is_plain(call_id) and not call_id.startswith(_ENCODED):
        return call_id
    return _ENCODED + base64.urlsafe_b64encode(call_id.encode()).decode().rstrip("=")


def original_call_id(call_id: str) -> str:
    """Undoes the mapping into Messages, because some models imitate the ids they see in their history."""
    if not call_id.startswith(_ENCODED):
        return call_id
    try:
        original = base64.urlsafe_b64decode(call_id[len(_ENCODED) :] + "==").decode()
    except ValueError:
        return call_id
    return original if fit_call_id(original, "messages") == call_id else call_id


def mint_call_id(*seed: object) -> str:
    return "call_" + digest(*seed, size=24)


def fit_tool_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME and _is_plain(name) else hashed_tool_name(name)


def hashed_tool_name(name: str, *seed: object) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name[: _MAX_NAME - 11])}_{digest(name, *seed, size=10)}"
