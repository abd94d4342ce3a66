"""What Codex asks of OpenAI besides a model's reply: search, images, notes and its catalog. None of it is routed."""

import asyncio
from collections.abc import Mapping

import aiohttp

from shunt.config.load import Config
from shunt.pool import Provider
from shunt.upstream import client
from shunt.upstream.credentials import Access

SEARCH, COMPACTION = "/alpha/search", "/responses/compact"
BILLED_PATHS = (SEARCH, COMPACTION, "/images/generations", "/images/edits")
STORAGE_PATH = r"/alpha/{store:history|notes}/v2/{action:\w+}"
"""A route's pattern. These call no model."""
SECONDS = 600


def provider_for(headers: Mapping[str, str], config: Config) -> Provider | None:
    """None for another client, and when the user has not put OpenAI in the pool."""
    if not headers.get("originator", "").lower().startswith("codex"):
        return None
    providers = (model.provider for model in config.pool("openai").models)
    return next((each for each in providers if each.vendor == "openai" and "responses" in each.base_urls), None)


async def relay(
    upstream: client.Upstream, access: Access, provider: Provider, path: str, headers: Mapping[str, str], body: bytes
) -> tuple[int, dict[str, str], bytes]:
    """The reply's status, headers and body. A request with no body is a GET."""
    url, sent = access.base_url + path, client.for_provider(headers) | access.headers
    try:
        async with (
            asyncio.timeout(SECONDS),
            await (upstream.post(url, sent, body) if body else upstream.get(url, sent)) as response,
        ):
            reply = await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise client.unreachable(provider, url, error) from None
    if response.status != 200:
        reply = access.masked(reply)
    return response.status, client.for_agent(response.headers) | {"content-type": response.content_type}, reply
