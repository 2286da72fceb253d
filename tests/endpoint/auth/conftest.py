import threading

import keyring
import keyring.backend
import keyring.errors
import pytest
import tomlkit

from summonr.config import Config
from summonr.endpoint import Endpoint
from tests.endpoint.auth.provider import FakeProvider


@pytest.fixture
def provider():
    with FakeProvider() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def plan(provider, home):
    """Writes an endpoint `plan` that signs in to the provider. Returns it, with its config."""

    def write(grant="device_code", *, row=None, limits=None, **auth):
        urls = {
            f"{name}_url": f"{provider.url}/{name}" for name in ("token", "device", "authorize")
        }
        auth = {"grant": grant, "client_id": "app"} | urls | auth
        table = {"base_url": f"{provider.url}/v1", "model": "m", "auth": auth} | (row or {})
        limits = {"device_poll_secs": 0.001} | (limits or {})
        data = {"endpoint": {"plan": table}, "limits": limits}
        (home / "config.toml").write_text(tomlkit.dumps(data))
        config = Config.load()
        return Endpoint.named("plan", config), config

    return write


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 0
    locked = False

    def __init__(self):
        self.items = {}
        self.reads = 0

    def get_password(self, service, name):
        if self.locked:
            raise keyring.errors.KeyringLocked
        self.reads += 1
        return self.items.get((service, name))

    def set_password(self, service, name, secret):
        self.items[service, name] = secret

    def delete_password(self, service, name):
        del self.items[service, name]


@pytest.fixture
def keychain(monkeypatch):
    monkeypatch.setenv("SUMMONR_SECRETS", "keychain")
    monkeypatch.setattr("summonr.endpoint.auth.keychain._seen", {})
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend := MemoryKeyring())
    return backend
