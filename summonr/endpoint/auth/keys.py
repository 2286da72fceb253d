"""Storing and forgetting an endpoint's secrets."""

from dataclasses import replace
from typing import Literal

from summonr.config import Config
from summonr.endpoint.auth.store import Entry, change, open_store
from summonr.endpoint.credentials import NO_KEY_NEEDED, clean_secret, key_source
from summonr.endpoint.endpoint import Endpoint
from summonr.endpoint.http import host_of
from summonr.endpoint.listing import probe
from summonr.errors import AuthError, ConfigError
from summonr.runtime import run_sync

Method = Literal["sign_in", "key"]


def login_methods(endpoint: Endpoint) -> tuple[Method, ...]:
    """What the endpoint accepts. Claude Code keeps its own sign-in, so it accepts neither."""
    if endpoint.wire == "claude-code":
        return ()
    if endpoint.auth is None:
        return ("key",)
    return ("sign_in", "key") if endpoint.env_keys or endpoint.api_key else ("sign_in",)


def save_key(endpoint: Endpoint, config: Config, key: str, *, check: bool = True) -> list[str]:
    """Store `key` in place of any key or sign-in, and return what to tell the user.

    With `check`, the endpoint is asked for its models first, and a key it rejects is not stored.
    """
    name = endpoint.name
    if "key" not in login_methods(endpoint):
        raise ConfigError(f"{name} takes no API key. Run `summonr login {name}`.")
    key = clean_secret(key, "the key")
    doubts = _check(replace(endpoint, api_key=key), config) if check else []
    old = change(config, name, lambda _: Entry(host_of(endpoint.base_url), key))
    store = open_store(config)
    notes = [f"Stored the key for {name} in {store.place}.", *doubts]
    if old.token:
        notes.append(f"Signed out of {name}.")
    if (source := key_source(endpoint, config)) != f"key: {store.kind}":
        notes.append(f"Another key comes first ({source}). Unset it to use this one.")
    return notes


def log_out(endpoint: Endpoint, config: Config) -> list[str]:
    """Forget the stored key and sign-in. Returns what was removed, and what applies next."""
    name, notes = endpoint.name, forget(endpoint.name, config)
    notes = notes or [f"Nothing was stored for {name}."]
    if (source := key_source(endpoint, config)) is None:
        return [*notes, f"{name} has no key now. Run `summonr login {name}` to set it up."]
    return notes if source == NO_KEY_NEEDED else [*notes, f"{name} now uses {source}."]


def forget(name: str, config: Config) -> list[str]:
    old = change(config, name, lambda _: Entry())
    said = {f"Signed out of {name}.": old.token, f"Removed the stored key for {name}.": old.key}
    return [note for note, removed in said.items() if removed]


def rejection(endpoint: Endpoint) -> AuthError:
    return AuthError(
        f"{endpoint.host} rejected the key, so nothing was changed. Check the key and its region; "
        "if it may not list models, pass --no-check or check=False."
    )


def _check(endpoint: Endpoint, config: Config) -> list[str]:
    found = run_sync(probe(endpoint, config))
    if found.failure == "key rejected":
        raise rejection(endpoint)
    return [f"It could not be checked ({found.failure}). {found.detail}"] if found.failure else []
