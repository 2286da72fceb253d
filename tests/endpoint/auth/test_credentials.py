import asyncio
import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import keyring.backends.null
import pytest

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.auth import log_out, move_plaintext_keys, save_key, sign_in
from summonr.endpoint.credentials import credential, key_source, stored_secrets
from summonr.errors import AuthError, ConfigError
from summonr.testing import ScriptedModel
from tests.support import summonr

REMOTE = Endpoint(name="own", base_url="https://own.example/v1", env_keys=("ONE", "TWO"))


def current(endpoint, config=None):
    return asyncio.run(credential(endpoint, config or Config.load()))


def store(endpoint, key, config=None):
    save_key(endpoint, config or Config.load(), key, check=False)


def test_resolution_order(plan, provider, monkeypatch):
    seat = endpoint, config = plan(row={"api_key": "in-config", "env_keys": ["ONE", "TWO"]})

    def found():
        assert key_source(*seat) == current(*seat).source
        return current(*seat).secret, key_source(*seat)

    assert found() == ("in-config", "key: config.toml")
    store(endpoint, "stored")
    assert found() == ("stored", "key: file")
    monkeypatch.setenv("ONE", " ")
    monkeypatch.setenv("TWO", "second\n")
    assert found() == ("second", "key: TWO")
    monkeypatch.setenv("ONE", "first")
    assert found() == ("first", "key: ONE")
    sign_in(*seat, show=provider.approve)
    assert found() == ("access-1", "signed in")
    assert current(replace(endpoint, api_key="explicit"), config).secret == "explicit"


@pytest.mark.parametrize(
    ("wire", "header"),
    [
        ("chat", {"authorization": "Bearer k"}),
        ("responses", {"authorization": "Bearer k"}),
        ("decisions", {"authorization": "Bearer k"}),
        ("anthropic", {"x-api-key": "k"}),
        ("gemini", {"x-goog-api-key": "k"}),
    ],
)
def test_each_wire_has_its_carrier(wire, header):
    assert current(replace(REMOTE, wire=wire, api_key="k")).headers == header


@pytest.mark.parametrize(
    "change",
    [{"base_url": "http://localhost:8080"}, {"api_key": ""}, {"headers": {"Api-Key": "own"}}],
)
def test_local_and_keyless_endpoints_run_without_a_key(change):
    found = current(replace(REMOTE, **change))
    assert (found.headers, found.source) == ({}, "no key needed")


def test_a_missing_key_names_the_next_step():
    assert key_source(REMOTE, Config()) is None
    with pytest.raises(AuthError, match=r"Endpoint\(api_key=...\), or set ONE or TWO"):
        current(REMOTE)
    with pytest.raises(AuthError, match="`summonr login groq`, or set GROQ_API_KEY"):
        current(Endpoint.named("groq"))


@pytest.mark.parametrize("key", ["sk-secret\nmore", "sk-secret\u200b"])
def test_a_key_that_no_header_can_hold_is_refused_unseen(monkeypatch, key):
    monkeypatch.setenv("ONE", key)
    with pytest.raises(AuthError, match="ONE") as error:
        current(REMOTE)
    assert "sk-secret" not in str(error.value)


@pytest.mark.parametrize(
    "url", ["https://other.example/v1", "http://own.example/v1", "https://own.example:8443/v1"]
)
def test_a_stored_key_goes_only_to_its_host(url):
    store(REMOTE, "stored")
    assert current(replace(REMOTE, base_url="https://OWN.example:443/v2")).secret == "stored"
    with pytest.raises(AuthError, match=r"is for https://own\.example, and is not sent"):
        current(replace(REMOTE, base_url=url))


def test_a_sign_in_goes_only_to_its_host(plan, provider):
    sign_in(*plan(), show=provider.approve)
    assert key_source(*plan(row={"base_url": "https://other.example"})) is None


def test_the_file_is_private_versioned_and_replaced_whole(home):
    file, mask = home / "credentials.toml", os.umask(0)
    try:
        store(REMOTE, "first")
        with file.open() as reader:
            store(REMOTE, "second")
            assert "first" in reader.read()
    finally:
        os.umask(mask)
    assert file.stat().st_mode & 0o777 == 0o600
    entry = {"host": "https://own.example", "key": "second"}
    assert tomllib.loads(file.read_text()) == {"version": 1, "endpoint": {"own": entry}}
    assert "second" not in repr(current(REMOTE))


def test_concurrent_writers_lose_no_key():
    names = [f"own.{number}" for number in range(6)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: store(replace(REMOTE, name=name), name), names))
    assert sorted(stored_secrets(Config())) == names


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'[endpoint.own]\nkey = "sk-secret', "not valid TOML"),
        (b"\x00\xffsealed", "not UTF-8"),
        (b'own = "sk-secret"', "unknown key 'own'"),
        (b"version = 2", "later summonr"),
    ],
)
def test_a_file_that_does_not_parse_is_reported_and_never_overwritten(home, content, said):
    (file := home / "credentials.toml").write_bytes(content)
    for use in (current, lambda e: store(e, "new"), lambda e: log_out(e, Config())):
        with pytest.raises(AuthError, match=f"credentials.toml.*{said}") as error:
            use(REMOTE)
        assert "sk-secret" not in str(error.value)
    assert file.read_bytes() == content
    assert current(replace(REMOTE, api_key="explicit")).secret == "explicit"
    assert stored_secrets(Config()) == []


def test_redaction_learns_every_stored_secret(plan, provider):
    endpoint, config = plan(row={"api_key": "in-config", "env_keys": ["ONE"]})
    store(endpoint, "stored")
    sign_in(endpoint, config, show=provider.approve)
    assert set(stored_secrets(config)) == {"in-config", "stored", "access-1", "refresh-1"}


@pytest.mark.parametrize(("one_item", "items"), [(False, 2), (True, 1)])
def test_the_keychain_holds_keys_and_no_file_does(keychain, home, monkeypatch, one_item, items):
    monkeypatch.setattr("summonr.endpoint.auth.keychain.ONE_ITEM", one_item)
    store(REMOTE, "one")
    store(other := replace(REMOTE, name="other"), "two")
    reads = keychain.reads
    assert (current(REMOTE).secret, current(other).source) == ("one", "key: keychain")
    assert set(stored_secrets(Config())) == {"one", "two"}
    assert (keychain.reads, len(keychain.items)) == (reads, items)
    assert not (home / "credentials.toml").exists()
    assert key_source(REMOTE, Config(home=home / "someone-else")) is None
    for endpoint in (REMOTE, other):
        log_out(endpoint, Config())
    assert keychain.items == {}


def test_the_two_stores_never_stand_in_for_each_other(keychain, monkeypatch):
    monkeypatch.delenv("SUMMONR_SECRETS")
    store(REMOTE, "in-file")
    store(other := replace(REMOTE, name="other"), "in-keychain", Config(secrets="keychain"))
    assert key_source(REMOTE, Config(secrets="keychain")) is None
    assert key_source(other, Config()) is None


def test_a_locked_keychain_is_reported(keychain, home):
    keychain.locked = True
    for use in (current, lambda endpoint: store(endpoint, "new")):
        with pytest.raises(AuthError, match="keychain is locked"):
            use(REMOTE)
    assert not (home / "credentials.toml").exists()


def test_a_keychain_that_drops_secrets_is_reported(keychain):
    keyring.set_keyring(keyring.backends.null.Keyring())
    with pytest.raises(AuthError, match="did not keep"):
        store(REMOTE, "new")


def test_a_mistyped_store_is_refused(monkeypatch):
    monkeypatch.setenv("SUMMONR_SECRETS", "keyring")
    with pytest.raises(ConfigError, match="file or keychain"):
        current(REMOTE)


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_plaintext_key_is_moved_once_and_comments_stay(home, tmp_path, start, newline):
    lines = ["# Mine", "[endpoint.zai] # plan", 'api_key = "sk-secret"', 'model = "m"  # é', ""]
    (real := tmp_path / "dotfile.toml").write_bytes((start + newline.join(lines)).encode())
    real.chmod(0o640)
    (home / "config.toml").symlink_to(real)
    config = Config.load()
    assert "Moved the api_key of zai" in move_plaintext_keys(config)[0]
    assert move_plaintext_keys(config) == move_plaintext_keys(Config.load()) == []
    assert real.read_bytes() == newline.join(lines[:2] + lines[3:]).encode()
    assert real.stat().st_mode & 0o777 == 0o640
    found = current(Endpoint.named("zai"))
    assert (found.secret, found.source) == ("sk-secret", "key: file")


def test_a_providers_key_is_moved_to_the_route_that_takes_one(home):
    text = 'provider.anthropic.access = "plan"\nendpoint.anthropic.api_key = "sk-secret"\n'
    (home / "config.toml").write_text(text)
    move_plaintext_keys(Config.load())
    assert current(Endpoint.named("anthropic-api")).source == "key: file"


def test_moving_a_key_never_loses_one(home):
    text = '[endpoint.zai]\napi_key = "shared"\n[endpoint.zai-intl]\napi_key = "own"\n'
    (home / "config.toml").write_text(text)
    assert "summonr logout zai-intl" in move_plaintext_keys(Config.load())[1]
    assert current(Endpoint.named("zai-intl")).secret == "own"
    assert "shared" in (home / "config.toml").read_text()


def test_a_key_stays_in_the_config_when_the_store_fails(keychain, home):
    keychain.locked = True
    (home / "config.toml").write_text(text := '[endpoint.groq]\napi_key = "sk-secret"\n')
    assert "locked" in move_plaintext_keys(Config.load())[0]
    assert (home / "config.toml").read_text() == text


def test_the_command_says_once_that_it_moved_a_key(home):
    with ScriptedModel(["One.", "Two."]) as model:
        text = f'[endpoint.own]\nbase_url = "{model.url}"\nmodel = "m"\napi_key = "sk-secret"\n'
        (home / "config.toml").write_text(text)
        told = ["Moved the api_key" in summonr("own", "-p", "Hi").stderr for _ in range(2)]
    assert told == [True, False]
    assert {request.headers["authorization"] for request in model.requests} == {"Bearer sk-secret"}


@pytest.mark.parametrize("command", ["sessions", "undo", "doctor"])
def test_a_command_that_needs_no_key_moves_it_too(home, command):
    (home / "config.toml").write_text('[endpoint.deepseek]\napi_key = "sk-secret"\n')
    assert "Moved the api_key" in summonr(command).stderr
    assert "sk-secret" not in (home / "config.toml").read_text()


def test_a_start_with_nothing_to_move_loads_nothing_heavy(home):
    code = """
import sys
from summonr.config import Config
from summonr.endpoint.auth import move_plaintext_keys
assert move_plaintext_keys(Config.load()) == []
print(*{"tomlkit", "filelock", "keyring", "httpx2"} & sys.modules.keys(), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b""
    assert list(home.iterdir()) == []
