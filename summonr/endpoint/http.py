"""The one way that summonr makes an HTTP client."""

from __future__ import annotations

import functools
import ssl
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from summonr.config import Config
from summonr.errors import ConfigError

if TYPE_CHECKING:
    import httpx2


def client(url: str, config: Config) -> httpx2.AsyncClient:
    """A client for `url`'s host. It follows no redirect, so a key stays with that host."""
    import httpx2

    try:
        return httpx2.AsyncClient(
            verify=tls_context(url),
            trust_env=not is_loopback(url),
            timeout=config.limit.connect_secs,
            follow_redirects=False,
        )
    except (ValueError, ImportError, httpx2.InvalidURL) as error:
        raise ConfigError(
            f"Cannot use the proxy: {error}. Check HTTPS_PROXY, ALL_PROXY and NO_PROXY."
        ) from None


def tls_context(url: str) -> ssl.SSLContext:
    try:
        return _trusting() if urlsplit(url).scheme == "https" else _unused()
    except OSError as error:
        raise ConfigError(
            f"Cannot load the CA certificates: {error}. Check SSL_CERT_FILE and SSL_CERT_DIR."
        ) from None


@functools.lru_cache(maxsize=256)
def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    is_ipv4 = host.replace(".", "").isdigit()
    return host in ("localhost", "::1") or (is_ipv4 and host.startswith("127."))


@functools.lru_cache(maxsize=256)
def host_of(url: str) -> str:
    """The scheme, host and port: who receives what is sent to `url`."""
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower().removesuffix(usual_port)}"


@functools.cache
def _trusting() -> ssl.SSLContext:
    """Shared, because loading the certificates takes tens of milliseconds."""
    import httpx2

    return httpx2.create_ssl_context()


@functools.cache
def _unused() -> ssl.SSLContext:
    """For plain HTTP. It loads no certificate, so it would trust no server."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
