"""Which of an endpoint's settings may be keys. One can sit in any header or query parameter."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import msgspec
from msgspec import Struct

_OPEN_NAMES = ("version", "beta", "title", "referer", "user-agent", "integration-id")
_KEY_NAMES = r"(?i)key|token|secret|auth|pass|cookie|cred|sig|code"
_PLAIN_WORDS = r"[A-Za-z][a-z]{1,13}(?:[-_./](?:[a-z]{1,14}|\d{1,4}))*"


class _SignIn(Struct):
    token_params: dict[str, str] = {}


class _Places(Struct):
    """Where an `Endpoint`, or a table that has yet to become one, can hold a key."""

    api_key: str | None = None
    base_url: str = ""
    models_url: str | None = None
    headers: dict[str, str] = {}
    body: dict[str, Any] = {}
    auth: _SignIn | None = None


def secrets_in(settings: object) -> list[str]:
    """The values to redact. Settings that do not make an endpoint raise a `ValueError`."""
    places = msgspec.convert(settings, _Places, from_attributes=True)
    found = [places.api_key, places.body.get("api_key")]
    found.append(places.auth and places.auth.token_params.get("client_secret"))
    pairs = list(places.headers.items())
    for url in (urlsplit(places.base_url), urlsplit(places.models_url or "")):
        found.append(unquote(url.password or url.username or ""))
        pairs += parse_qsl(url.query)
    found += [value.rpartition(" ")[2] for name, value in pairs if _may_be_key(name, value)]
    return [secret for secret in dict.fromkeys(found) if secret and isinstance(secret, str)]


def is_open(name: str) -> bool:
    """Whether a header or a parameter of this name is known never to hold a key."""
    return name.lower().endswith(_OPEN_NAMES)


def without_keys(address: str) -> str:
    url = urlsplit(address)
    if not url.netloc:
        return address
    query = urlencode([pair for pair in parse_qsl(url.query) if is_open(pair[0])])
    return url._replace(netloc=url.netloc.rpartition("@")[2], query=query, fragment="").geturl()


def _may_be_key(name: str, value: str) -> bool:
    """To redact the `platform` of `x-team: platform` would garble every file with that word."""
    if is_open(name):
        return False
    return bool(re.search(_KEY_NAMES, name)) or not re.fullmatch(_PLAIN_WORDS, value)
