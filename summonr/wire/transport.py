"""HTTP for every wire: one request out, and the bytes of its reply in, under three time limits."""

import asyncio
import base64
import contextlib
import functools
from collections.abc import AsyncGenerator
from typing import Protocol, cast

import httpx2

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.http import pool
from summonr.errors import ConfigError
from summonr.runtime import breathe
from summonr.wire.faults import Failure, classify

in_process: dict[str, httpx2.AsyncBaseTransport] = {}
"""Servers that live in this process, by base URL. `summonr.testing` adds to it."""

_parse = functools.lru_cache(maxsize=64)(httpx2.URL)


class Sink(Protocol):
    """Takes a reply's bytes. Once it has `ended` or a `finish`, a broken connection is no loss."""

    ended: bool
    finish: str

    def feed(self, chunk: bytes) -> None: ...


class Transport:
    """One run's connections to an endpoint. A pool shared between runs costs quadratic time.

    It uses httpx's transport without a client, so nothing follows a redirect or keeps a cookie.
    """

    def __init__(self, endpoint: Endpoint, config: Config) -> None:
        self._endpoint, self._config = endpoint, config
        self._limit = limit = config.limit
        self._local = endpoint.local
        usual = (limit.first_byte_secs, limit.idle_stream_secs)
        if self._local:  # Slow by default, unless the user has set a limit of their own.
            keys = ("first_byte_secs", "idle_stream_secs")
            usual = tuple(config.limits.get(key, limit.local_wait_secs) for key in keys)
        self._first_byte_secs = endpoint.first_byte_timeout_secs or usual[0]
        self._idle_secs = endpoint.idle_timeout_secs or usual[1]
        self._pool = in_process.get(endpoint.base_url)
        self._has_answered = False

    async def post(self, url: str, headers: dict[str, str], body: bytes, reader: Sink) -> None:
        """Send `body` and feed the reply to `reader`, or raise a `Failure`."""
        wait = self._first_byte_secs
        timeout = {"connect": self._limit.connect_secs, "write": wait, "read": wait}
        response = await self._send(url, headers, body, timeout)
        self._has_answered = True
        timeout["read"] = self._idle_secs  # The pool looks again when the body starts.
        try:
            async with contextlib.aclosing(_chunks(response)) as chunks:
                if response.status_code != 200:
                    raise classify(
                        await self._start_of(chunks), response.status_code, response.headers
                    )
                await self._read(chunks, reader)
        finally:
            await response.aclose()

    async def _send(
        self, url: str, headers: dict[str, str], body: bytes, timeout: dict[str, float]
    ) -> httpx2.Response:
        try:
            target = _parse(url)
            if target.userinfo:
                login = base64.b64encode(f"{target.username}:{target.password}".encode())
                headers = headers | {"authorization": f"Basic {login.decode()}"}
            request = httpx2.Request(
                "POST", target, headers=headers, content=body, extensions={"timeout": timeout}
            )
            self._pool = self._pool or pool(url, self._config)
            return await self._pool.handle_async_request(request)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
            raise ConfigError("base_url is not an http:// or https:// URL. Correct it.") from None
        except (httpx2.LocalProtocolError, UnicodeEncodeError):  # Their text quotes the value.
            raise ConfigError(
                "The key, or one of the endpoint's headers, holds a character that HTTP does not "
                "allow, such as a line break. Set it again."
            ) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise self._unreachable(error) from None
        except httpx2.TimeoutException:
            raise _silence(self._first_byte_secs, "first_byte_timeout_secs") from None
        except httpx2.TransportError as error:
            raise _broken(error) from None

    async def _read(self, chunks: AsyncGenerator[bytes], reader: Sink) -> None:
        room = self._limit.reply_bytes
        try:
            # Only a reply that is read to its end leaves the connection fit for the next round.
            async with asyncio.timeout(None) as drain:
                async for chunk in chunks:
                    if (room := room - len(chunk)) < 0:
                        raise Failure("rejected", "the reply passed limits.reply_bytes")
                    reader.feed(chunk)
                    if reader.ended and drain.when() is None:
                        drain.reschedule(asyncio.get_running_loop().time() + self._limit.drain_secs)
                    await breathe()
            reader.feed(b"\n\n")  # Some servers leave their last event open.
        except (TimeoutError, httpx2.RequestError) as error:
            if reader.ended or reader.finish:
                return
            if isinstance(error, httpx2.TimeoutException):
                raise _silence(self._idle_secs, "idle_timeout_secs") from None
            raise _broken(error) from None

    async def _start_of(self, chunks: AsyncGenerator[bytes]) -> bytes:
        body = b""
        with contextlib.suppress(httpx2.RequestError):
            async for chunk in chunks:
                body += chunk
                if len(body) >= self._limit.error_bytes:
                    break
        return body[: self._limit.error_bytes]

    def _unreachable(self, error: Exception) -> Failure:
        failure = Failure("unreachable", str(error) or "the connection timed out")
        if "CERTIFICATE_VERIFY_FAILED" in failure.said:
            failure.advice = "If a proxy signs your traffic, name its certificate in SSL_CERT_FILE."
            failure.passing = False
        elif self._local:
            start = self._endpoint.start_command
            how = f"Start it with `{start}`." if start else "Start it, or correct base_url."
            failure.advice = f"The server is not running. {how}"
            failure.passing = self._has_answered  # It may be restarting.
        return failure

    async def aclose(self) -> None:
        if self._pool:
            await self._pool.aclose()


def _chunks(response: httpx2.Response) -> AsyncGenerator[bytes]:
    # Each layer of httpx's decoding costs time on every delta, and few streams are compressed.
    source = response.aiter_bytes() if "content-encoding" in response.headers else response.stream
    return cast("AsyncGenerator[bytes]", aiter(cast("httpx2.AsyncByteStream", source)))


def _silence(secs: float, key: str) -> Failure:
    advice = f"If the model is only slow, raise {key} on the endpoint."
    return Failure("cut", f"nothing arrived for {secs:g} s", advice=advice)


def _broken(error: Exception) -> Failure:
    return Failure("cut", str(error) or "the connection was lost")
