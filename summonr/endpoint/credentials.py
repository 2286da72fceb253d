"""Which secret an endpoint's requests carry, and in which header."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from summonr.config import Config
from summonr.endpoint.auth.store import Entry, FileStore, Token, open_store
from summonr.endpoint.auth.table import Auth, Scheme
from summonr.endpoint.http import host_of
from summonr.endpoint.presets import built_in
from summonr.endpoint.secrets import secrets_in
from summonr.errors import AuthError, ProviderError
from summonr.runtime import in_thread

if TYPE_CHECKING:
    from summonr.endpoint.endpoint import Endpoint

SIGNED_IN = "signed in"
NO_KEY_NEEDED = "no key needed"
_KEY_SCHEMES: dict[str, Scheme] = {"anthropic": "api_key", "gemini": "google_key"}
_CARRIERS = {"bearer": "authorization", "api_key": "x-api-key", "google_key": "x-goog-api-key"}


class Credential(Struct, frozen=True):
    headers: dict[str, str]
    source: str
    secret: str | None = None
    subscription: bool = False
    base_url: str | None = None
    """Where the provider says that this account's requests go."""

    def __repr__(self) -> str:
        return f"Credential(source={self.source!r})"


async def credential(
    endpoint: Endpoint, config: Config, *, rejected: Credential | None = None
) -> Credential:
    """The credential for the next request. `rejected` is one that the server just refused."""
    if found := _ahead_of_store(endpoint, config):
        return found
    store = open_store(config)
    stored = None if rejected else store.peek(endpoint.name)
    if stored is None:
        stored = await in_thread(store.read, endpoint.name)
    if (token := _token(endpoint, stored)) and _needs_renewal(token, rejected):
        from summonr.endpoint.auth.renewal import renewed

        try:
            stored = await renewed(endpoint, config, token)
        except ProviderError:  # Renewal starts early, so the token may outlast an outage.
            if rejected:
                raise
    if found := _resolve(endpoint, stored, store.kind):
        return found
    raise AuthError(_missing(endpoint, config, stored))


def key_source(endpoint: Endpoint, config: Config) -> str | None:
    """Where the endpoint's credential comes from, or `None` if it has none. Needs no network."""
    found = _ahead_of_store(endpoint, config)
    if found is None:
        store = open_store(config)
        stored = store.peek(endpoint.name)
        stored = store.read(endpoint.name) if stored is None else stored
        found = _resolve(endpoint, stored, store.kind)
    return found.source if found else None


def stored_secrets(config: Config) -> list[str]:
    """Every secret of the home's files, and those already read from the keychain."""
    from summonr.endpoint.auth.keychain import seen_entries

    entries = seen_entries()
    with contextlib.suppress(AuthError):  # Whatever needs a key from a broken file reports it.
        entries += FileStore(config).contents().endpoint.values()
    secrets = [*plaintext_keys(config).values(), *(entry.key for entry in entries)]
    for token in filter(None, (entry.token for entry in entries)):
        secrets += token.access, token.refresh
    for table in config.endpoint.values():
        with contextlib.suppress(ValueError):  # Whatever uses a bad table reports it.
            secrets += secrets_in(table)
    return [secret for secret in dict.fromkeys(secrets) if secret]


def plaintext_keys(config: Config) -> dict[str, str]:
    """The keys that are written in the `[endpoint.NAME]` tables."""
    keys = {name: table.get("api_key") for name, table in config.endpoint.items()}
    return {name: key for name, key in keys.items() if key and isinstance(key, str)}


def needs_no_key(endpoint: Endpoint) -> bool:
    """Whether it can run without a key from summonr. An empty `api_key` says so for any host."""
    if endpoint.wire == "claude-code" or endpoint.api_key == "":
        return True
    carriers = {*_CARRIERS.values(), "api-key"}
    has_own_header = any(name.lower() in carriers for name in endpoint.headers)
    return endpoint.auth is None and (endpoint.local or has_own_header)


def clean_secret(secret: str, source: str) -> str:
    """`secret` without the space that pasting adds. One that no header can hold is refused."""
    secret = secret.strip()
    if not (secret and secret.isascii() and secret.isprintable()):
        raise AuthError(
            f"The secret ({source}) is empty, or has a line break or a character outside ASCII. "
            "Copy it again."
        )
    return secret


def signed_in(auth: Auth, token: Token) -> Credential:
    headers = _carry(auth.scheme, clean_secret(token.access, SIGNED_IN))
    if auth.claim_headers:
        from summonr.endpoint.auth.claims import claim

        headers |= {name: claim(token.access, path) for name, path in auth.claim_headers.items()}
    return Credential(headers, SIGNED_IN, token.access, True, token.base_url)


def _ahead_of_store(endpoint: Endpoint, config: Config) -> Credential | None:
    """What wins whatever is stored, so that a locked or broken store is not in its way."""
    if endpoint.wire == "claude-code":
        return Credential({}, NO_KEY_NEEDED, subscription=True)
    key = endpoint.api_key
    if key and not (config.user_files and key in plaintext_keys(config).values()):
        return _keyed(endpoint, key, "api_key")
    return None if endpoint.auth else _from_environment(endpoint)


def _resolve(endpoint: Endpoint, stored: Entry, kind: str) -> Credential | None:
    if endpoint.auth and (token := _token(endpoint, stored)):
        return signed_in(endpoint.auth, token)
    if found := _from_environment(endpoint):
        return found
    if key := stored.at(host_of(endpoint.base_url)).key:
        return _keyed(endpoint, key, kind)
    if endpoint.api_key:
        return _keyed(endpoint, endpoint.api_key, "config.toml")
    return Credential({}, NO_KEY_NEEDED) if needs_no_key(endpoint) else None


def _token(endpoint: Endpoint, stored: Entry) -> Token | None:
    return stored.at(host_of(endpoint.base_url)).token if endpoint.auth else None


def _needs_renewal(token: Token, rejected: Credential | None) -> bool:
    due = token.renew_at is not None and time.time() >= token.renew_at
    refused = rejected is not None and rejected.secret == token.access
    return bool(token.refresh) and (due or refused)


def _from_environment(endpoint: Endpoint) -> Credential | None:
    for name in endpoint.env_keys:
        if key := os.environ.get(name, "").strip():
            return _keyed(endpoint, key, name)
    return None


def _keyed(endpoint: Endpoint, key: str, place: str) -> Credential:
    source = f"key: {place}"
    key = clean_secret(key, source)
    return Credential(_carry(_KEY_SCHEMES.get(endpoint.wire, "bearer"), key), source, key)


def _carry(scheme: Scheme, secret: str) -> dict[str, str]:
    return {_CARRIERS[scheme]: f"Bearer {secret}" if scheme == "bearer" else secret}


def _missing(endpoint: Endpoint, config: Config, stored: Entry) -> str:
    name, host = endpoint.name, host_of(endpoint.base_url)
    has_command = name in config.endpoint or built_in(name)
    steps = [f"Run `summonr login {name}`" if has_command else "Pass Endpoint(api_key=...)"]
    if endpoint.env_keys:
        steps.append(f"set {' or '.join(endpoint.env_keys)}")
    elif not endpoint.auth:
        steps.append('give it api_key = "" if the server takes none')
    problem = "is not signed in" if endpoint.auth and not endpoint.env_keys else "has no API key"
    if stored and stored.host != host:
        problem += f": what is stored is for {stored.host}, and is not sent to {host}"
    return f"{name or host} {problem}. {', or '.join(steps)}."
