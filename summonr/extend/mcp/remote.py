"""The transports to a remote server: streamable HTTP, and the older HTTP with SSE."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from summonr.endpoint import http
from summonr.extend.mcp.link import Link
from summonr.extend.mcp.oauth import authorizer
from summonr.extend.mcp.table import Table


class Remote:
    def __init__(self, link: Link, table: Table) -> None:
        self._link, self._table = link, table
        self._most = link.config.limit.mcp_message_bytes
        self.refusal = 0
        """The HTTP status of the last message sent, if that was an error."""

    @contextlib.asynccontextmanager
    async def streams(self, *, sse: bool) -> AsyncIterator[Any]:
        url, most = self._table.url, self._most
        async with contextlib.AsyncExitStack() as stack:
            if sse:
                transport = sse_client(
                    url,
                    httpx_client_factory=lambda *_, **__: self._client(),
                    max_sse_event_size=most,
                )
            else:
                transport = streamable_http_client(
                    url,
                    http_client=await stack.enter_async_context(self._client()),
                    max_sse_event_size=most,
                    keep_open_on_network_error=True,
                )
            yield await stack.enter_async_context(transport)

    def _client(self) -> httpx2.AsyncClient:
        config = self._link.config
        client = http.client(self._table.url, config)
        client.headers.update(self._table.headers)
        client.timeout = httpx2.Timeout(config.limit.connect_secs, read=None)
        client.event_hooks = {"response": [self._watch]}
        if "authorization" not in client.headers and not httpx2.URL(self._table.url).userinfo:
            client.auth = authorizer(self._table, config, self._link.open_url)
        return client

    async def _watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.refusal = response.status_code if response.is_error else 0
        if "event-stream" not in response.headers.get("content-type", ""):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream, self._most)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, most: int) -> None:
        self._stream, self._most = stream, most

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > self._most:
                raise httpx2.ReadError(f"it sent a reply of over {self._most:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
