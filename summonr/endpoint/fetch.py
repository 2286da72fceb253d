"""One bounded GET, for model lists and the catalog."""

import asyncio

from msgspec import Struct

from summonr.config import Config
from summonr.endpoint.http import client, host_of
from summonr.errors import ProviderError


class Fetched(Struct, frozen=True):
    status: int
    body: bytes
    etag: str


async def get(url: str, headers: dict[str, str], config: Config) -> Fetched:
    """The response, whatever its status. With none, a `ProviderError`."""
    import httpx2

    limit, body = config.limit, bytearray()
    try:
        async with (
            asyncio.timeout(limit.listing_secs),
            client(url, config) as http,
            http.stream("GET", url, headers=headers, timeout=None) as response,
        ):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > limit.listing_bytes:
                    raise ProviderError(f"{host_of(url)} sent more than limits.listing_bytes.")
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError):
        raise ProviderError(f"{host_of(url)} does not answer.", kind="unreachable") from None
    return Fetched(response.status_code, bytes(body), response.headers.get("etag", ""))
