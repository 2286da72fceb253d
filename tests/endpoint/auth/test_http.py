import asyncio

import pytest

from summonr.config import Config
from summonr.endpoint.http import client, is_loopback
from summonr.errors import ConfigError


def test_loopback_needs_neither_the_proxy_nor_certificates(provider, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "unknown://proxy")
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")

    async def get():
        async with client(provider.url, Config()) as http:
            return await http.get(f"{provider.url}/models")

    assert asyncio.run(get()).status_code == 200


def test_a_bad_proxy_is_named(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "unknown://proxy")
    with pytest.raises(ConfigError, match="proxy"):
        client("http://own.example", Config())


@pytest.mark.parametrize("host", ["127.example1", "localhost.example", "localhost@own.example"])
def test_a_name_that_resembles_loopback_is_remote(host):
    assert not is_loopback(f"http://{host}/v1")
