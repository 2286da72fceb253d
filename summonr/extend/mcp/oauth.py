"""Signing in to a remote server. The tokens are kept in the credential store."""

import functools
import os
import time

import httpx2
import jwt
import msgspec
from mcp.client import oauth

from summonr import runtime
from summonr.config import Config
from summonr.endpoint import http
from summonr.endpoint.auth import store
from summonr.errors import ConfigError
from summonr.extend.mcp.link import OpenUrl
from summonr.extend.mcp.table import OAuth, Table, credential_name


def authorizer(table: Table, config: Config, open_url: OpenUrl | None) -> httpx2.Auth:
    """With no `open_url`, stored tokens are used and renewed, but no sign-in starts."""
    if not (table.url.lower().startswith("https://") or http.is_loopback(table.url)):
        return httpx2.Auth()  # No token is sent in the clear.
    given, handler = table.oauth or OAuth(), None
    if open_url:
        handler = functools.partial(
            oauth.authorize_in_browser,
            open_url=functools.partial(runtime.call_user, open_url),
            timeout=config.limit.sign_in_secs,
        )
    app = oauth.OAuthApp(
        "summonr",
        store=_Store(table, config),
        authorization_handler=handler,
        client_metadata_url=given.client_metadata_url,
        server_settings={table.url: _settings(given, config)},
        http_client_factory=lambda: httpx2.AsyncClient(
            verify=http.tls_context("https://"), trust_env=not http.is_loopback(table.url)
        ),
    )
    return app.auth(table.url, user_id="local")


def explained(error: oauth.OAuthError, server: str) -> str:
    """The package's own advice is for programmers, so it gives way to the keys of the table."""
    cause, table = str(error), f"[mcp.{server}.oauth]"
    if isinstance(error, oauth.AuthorizationRequiredError):
        return f"it needs a sign-in. Run `summonr mcp login {server}`"
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not let clients register. Register one there, "
            f"then set issuer, client_id and redirect_uri under {table}"
        )
    if error.reason == "issuer_mismatch":
        return f"{cause}. If you trust the server, set check_issuer = false under {table}"
    return cause


def _settings(given: OAuth, config: Config) -> oauth.ServerSettings:
    unattended = given.grant == "client_credentials"
    return oauth.ServerSettings(
        client=_client(given, config),
        issuer=given.issuer,
        grant=oauth.client_credentials if unattended else None,
        scopes=(given.scopes or ()) if unattended else given.scopes,
        redirect_uri=given.redirect_uri,
        allow_fixed_redirect_uri=bool(
            given.issuer and (given.redirect_uri or given.client_metadata_url)
        ),
        skip_issuer_metadata_validation=not given.check_issuer,
    )


def _client(given: OAuth, config: Config) -> oauth.RegisteredClient | None:
    if not (given.client_id or given.client_secret or given.private_key_file):
        return None
    if not (given.client_id and given.issuer):
        raise ConfigError("its oauth table needs both client_id and issuer, which gave out that id")

    async def assertion(audience: str) -> str:
        return await runtime.in_thread(_signed, given, audience, config)

    if given.private_key_file:  # Tried now: the package would remember a later failure for a time.
        _signed(given, given.issuer, config)
    return oauth.RegisteredClient(
        issuer=given.issuer,
        client_id=given.client_id,
        client_secret=given.client_secret,
        assertion_provider=assertion if given.private_key_file else None,
    )


def _signed(given: OAuth, audience: str, config: Config) -> str:
    """A token that proves who the client is, in place of a secret (RFC 7523)."""
    file, now = config.home / os.path.expanduser(given.private_key_file or ""), int(time.time())
    claims = {
        "iss": given.client_id,
        "sub": given.client_id,
        "aud": audience,
        "iat": now,
        "exp": now + int(config.limit.mcp_assertion_secs),
        "jti": os.urandom(16).hex(),
    }
    try:
        return jwt.encode(claims, file.read_bytes(), given.algorithm)
    except (OSError, ValueError, TypeError, NotImplementedError, jwt.PyJWTError) as error:
        raise ConfigError(
            f"{file} cannot sign as {given.algorithm}: {str(error).rstrip('.')}. "
            "Check oauth.private_key_file and oauth.algorithm"
        ) from None


class _Store:
    """One entry of the credential store holds all of a server's records, as JSON."""

    def __init__(self, table: Table, config: Config) -> None:
        self._config, self._host = config, http.host_of(table.url)
        self._name = credential_name(table.url)
        self._pending = oauth.InMemoryOAuthStore()

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        if key.context is None:
            return await self._pending.get(key)
        entry = await runtime.in_thread(store.open_store(self._config).read, self._name)
        return _records(entry).get(str(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.context is None:
            return await self._pending.compare_and_set(key, expected, value, ttl)

        def edit(entry: store.Entry) -> store.Entry:
            records = _records(entry)
            if records.pop(str(key), None) != expected:
                return entry
            records |= {str(key): value} if value else {}
            token = self._token(value) if key.kind.endswith("tokens") else entry.token
            text = msgspec.json.encode(records).decode() if records else None
            return store.Entry(self._host, text, token)

        # A renewed token that is not saved is lost, since the old one may no longer work.
        change = runtime.in_thread(store.change, self._config, self._name, edit)
        return _records(await runtime.to_the_end(change)).get(str(key)) == expected

    def _token(self, record: str | None) -> store.Token | None:
        """The tokens by themselves, which is how redaction learns of them."""
        tokens = msgspec.json.decode(record or "{}").get("tokens")
        if not tokens:
            return None
        return store.Token(tokens["access_token"], self._host, tokens.get("refresh_token"))


def _records(entry: store.Entry) -> dict[str, str]:
    return msgspec.json.decode(entry.key or "{}", type=dict[str, str])
