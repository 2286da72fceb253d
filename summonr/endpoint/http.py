"""How summonr connects to a host: its certificates and its proxy."""

from __future__ import annotations

import contextlib
import functools
import ssl
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from summonr.config import Config
from summonr.errors import ConfigError

if TYPE_CHECKING:
    import httpx2


def client(url: str, config: Config) -> httpx2.AsyncClient:
    """A client for `url`'s host. It follows no redirect, so a key stays with that host."""
    import httpx2

    with _usable_proxy():
        return httpx2.AsyncClient(
            verify=tls_context(url),
            trust_env=not is_loopback(url),
            timeout=config.limit.connect_secs,
            follow_redirects=False,
        )


def pool(url: str, config: Config) -> httpx2.AsyncHTTPTransport:
    """Connections to `url`'s host, without the time that a client spends on each request."""
    import httpx2

    with _usable_proxy():
        return httpx2.AsyncHTTPTransport(
            verify=tls_context(url),
            proxy=None if is_loopback(url) else _proxy(url),
            limits=httpx2.Limits(keepalive_expiry=config.limit.keep_alive_secs),
        )


def _proxy(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    scheme, host = host_of(url).split("://")
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@contextlib.contextmanager
def _usable_proxy() -> Iterator[None]:
    import httpx2

    try:
        yield
    except (ImportError, ValueError, httpx2.InvalidURL):  # Their text may quote a password.
        raise ConfigError(
            "Cannot use the proxy. Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY: give an "
            "http:// URL, or install socksio for a socks5:// one."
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
