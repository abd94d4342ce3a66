"""Checks on the addresses and key names that a user configures."""

import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from shunt.config.schema import Place
from shunt.redact import redact


def checked_url(url: str, place: Place) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.username or parts.password or parts.query or parts.fragment:
            raise place.error("must not hold a login, a query or a fragment. Name a key with api_key_env_var.")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in parts.netloc:
            return parts.geturl().rstrip("/")
    raise place.expected("an address that starts with http:// or https://", url)


def is_private_in_transit(url: str) -> bool:
    """Whether the address is https or on this machine."""
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(url)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def check_key_name(name: str | None, place: Place) -> None:
    # The value is left out of the message: it is most likely the key itself.
    if name is not None and (not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or redact(name) != name):
        raise place.error("must be a variable's bare name, such as MY_KEY. Keep the key in the environment or .env.")
