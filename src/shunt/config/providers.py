"""The `providers:` of `models.yaml`, merged over the presets."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from shunt.config import clouds
from shunt.config.addresses import check_key_name, checked_url
from shunt.config.presets import LOCAL, PRESETS
from shunt.config.schema import Place, fields_of, read_choice, read_fields, read_mapping
from shunt.pool import Dialect, Provider, Quirks

_ENDPOINTS = ("/messages", "/chat/completions", "/responses")


class ProviderEntry(Struct):
    base_url: str
    """The address before `/messages`, `/chat/completions` or `/responses`. Required unless the entry is a preset."""
    dialects: tuple[Dialect, ...]
    """The API formats that it speaks, preferred first. The agent's own is used if listed. If unset, the vendor's
    formats, or else `chat`."""
    api_key_env_var: str | None
    """The name of the variable that holds its key, or `null` for no key."""
    vendor: str | None
    """The preset whose service this is. An agent's own key or login goes only to the vendor that issued it."""
    quirks: Quirks
    """How it departs from the standard API formats."""


def read_providers(section: object, place: Place, variables: Mapping[str, str] = {}) -> dict[str, Provider]:
    """Names are folded to lower case, so that `OpenAI:` overrides the preset and does not stand beside it."""
    own: dict[str, Provider] = {}
    for key, value in read_mapping(section, place).items():
        name = key.lower()
        if name in own:
            raise place.at(key).error("is given twice, in different letter case. Keep one.")
        if clouds.is_cloud_entry(name, value):
            own[name] = clouds.cloud(name, clouds.read_entry(name, value, place.at(key)), variables)
        else:
            own[name] = _provider(name, read_fields(value, fields_of(ProviderEntry), place.at(key)), place.at(key))
    return PRESETS | {str(kind): clouds.cloud(kind, clouds.Entry(kind), variables) for kind in clouds.KINDS} | own


def _provider(name: str, entry: dict[str, Any], place: Place) -> Provider:
    check_key_name(entry.get("api_key_env_var"), place.at("api_key_env_var"))
    if entry.get("vendor") is not None:
        entry["vendor"] = read_choice(entry["vendor"], PRESETS, place.at("vendor"))
    if entry.get("dialects") == ():
        raise place.at("dialects").error("is empty. List messages, chat or responses.")
    if "base_url" in entry:
        url = _with_version(name, _base_url(entry["base_url"], place.at("base_url")))
        provider = _moved(_starting_point(name, url, entry.get("vendor")), url, entry.get("dialects"))
    elif name in PRESETS:
        provider = _narrowed(PRESETS[name], entry.get("dialects"))
    else:
        raise place.error(f"needs a base_url, or the name of a preset: {', '.join([*PRESETS, *clouds.KINDS])}.")
    given = {key: entry[key] for key in ("api_key_env_var", "vendor") if key in entry}
    quirks = entry.get("quirks", {})
    is_plain = provider.vendor is None and not quirks
    return replace(provider, name=name, quirks=replace(provider.quirks, **quirks), is_plain=is_plain, **given)


def _base_url(text: str, place: Place) -> str:
    url = checked_url(text, place)
    for endpoint in _ENDPOINTS:
        if url.endswith(endpoint):
            raise place.error(f"must stop before {endpoint}. Use {url.removesuffix(endpoint)}.")
    return url


def _with_version(name: str, url: str) -> str:
    """Vendors publish some addresses without `/v1`, because Anthropic's SDK and Ollama's own clients add it."""
    versioned = urlsplit(f"{url}/v1")
    for preset in PRESETS.values():
        for known in map(urlsplit, preset.base_urls.values()):
            is_same_server = versioned.netloc == known.netloc and preset.name not in LOCAL
            is_moved_server = preset.name == name and name in LOCAL and versioned.port == known.port
            if versioned.path == known.path and (is_same_server or is_moved_server):
                return versioned.geturl()
    return url


def _starting_point(name: str, url: str, vendor: str | None) -> Provider:
    if name in PRESETS:
        return PRESETS[name]
    for preset in PRESETS.values():
        if _is_hosted_by(preset, url):
            return preset
    if vendor:
        # A gateway in front of the vendor. The vendor's key in the environment is not sent there unasked.
        return replace(PRESETS[vendor], api_key_env_var=None)
    return Provider(name, {"chat": url})


def _is_hosted_by(preset: Provider, url: str) -> bool:
    """A local preset's address says nothing about what listens there."""
    return preset.name not in LOCAL and any(_origin(url) == _origin(known) for known in preset.base_urls.values())


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or 443


def _moved(provider: Provider, url: str, dialects: tuple[Dialect, ...] | None) -> Provider:
    """Every address becomes `url`, the subscription's too, so that nothing goes to the old ones."""
    spoken = dialects or _dialects_at(provider, url)
    keeps_subscription = provider.subscription_url is None or url in provider.base_urls.values()
    subscription_url = provider.subscription_url if keeps_subscription else url
    return replace(provider, base_urls=dict.fromkeys(spoken, url), subscription_url=subscription_url)


def _dialects_at(provider: Provider, url: str) -> tuple[Dialect, ...]:
    """On its own host, a vendor may keep each dialect under another path."""
    if not _is_hosted_by(provider, url):
        return tuple(provider.base_urls)
    known = list(provider.base_urls.values())
    path = url if url in known else known[0]
    return tuple(dialect for dialect, base_url in provider.base_urls.items() if base_url == path)


def _narrowed(preset: Provider, dialects: tuple[Dialect, ...] | None) -> Provider:
    main_url = next(iter(preset.base_urls.values()))
    urls = {dialect: preset.base_urls.get(dialect, main_url) for dialect in dialects or preset.base_urls}
    return replace(preset, base_urls=urls)
