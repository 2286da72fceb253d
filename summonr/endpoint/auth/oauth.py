"""Requests to a provider's sign-in server."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import secrets
import time
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from summonr.config import Config
from summonr.config.files import locked, replace_file
from summonr.endpoint.auth.store import Token
from summonr.endpoint.auth.table import Auth
from summonr.endpoint.http import client, host_of, is_loopback
from summonr.errors import AuthError, ConfigError, ProviderError

if TYPE_CHECKING:
    from summonr.endpoint.endpoint import Endpoint

T = TypeVar("T")
Params = dict[str, str]


class Refused(AuthError):
    """The sign-in server said no. `code` is its OAuth error."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Grant(Struct):
    access_token: str
    refresh_token: str | None = None
    expires_in: float | None = None
    scope: str | list[str] | None = None


class Exchanged(Struct):
    token: str
    expires_at: float | None = None
    refresh_in: float | None = None
    endpoints: dict[str, Any] = {}


class Provider:
    """One endpoint's sign-in server. `issued_id` is a client id that it handed out."""

    def __init__(self, endpoint: Endpoint, config: Config, issued_id: str | None = None) -> None:
        if endpoint.auth is None:
            raise ConfigError(f"{endpoint.name} has no sign-in. Give it an API key.")
        self.endpoint = endpoint
        self.auth: Auth = endpoint.auth
        self.config = config
        self.issued_id = issued_id

    @property
    def issuer(self) -> str:
        return host_of(self.url("exchange_url" if self.auth.exchange_url else "token_url"))

    def url(self, key: str) -> str:
        url: str = getattr(self.auth, key) or ""
        if not (url.startswith("https://") or (url.startswith("http://") and is_loopback(url))):
            raise ConfigError(f"Set {key} in [endpoint.{self.endpoint.name}.auth] to an https URL.")
        return url

    def refusal(self, code: object, detail: object = None) -> Refused:
        name, reason = self.endpoint.name, f"{code} ({detail})" if detail else str(code)
        return Refused(
            f"The sign-in to {name} was refused: {reason[:300]}. Run `summonr login {name}` again.",
            str(code),
        )

    def authorize_params(self) -> Params:
        scope = {"scope": self.auth.scope} if self.auth.scope else {}
        first_time = {} if self.issued_id else self.auth.register_params
        return scope | self._params(self.auth.authorize_params | first_time)

    async def post(self, key: str, params: Params, shape: type[T]) -> T:
        as_json = key == "token_url" and self.auth.token_style == "json"
        return await self._send("POST", key, shape, {}, **{"json" if as_json else "data": params})

    async def redeem(self, grant_type: str, params: Params) -> Token:
        """The token for a grant that the user has approved."""
        grant = await self._grant(grant_type, params)
        self._check_scope(grant)
        if self.auth.exchange_url:
            return await self._exchange(grant.access_token)
        return self._token(grant.access_token, grant.refresh_token, grant.expires_in)

    async def renew(self, token: Token) -> Token:
        if not token.refresh or token.issuer != self.issuer:
            raise self.refusal("it was made with another server", token.issuer)
        if self.auth.exchange_url:
            return await self._exchange(token.refresh)
        grant = await self._grant("refresh_token", {"refresh_token": token.refresh})
        refresh = grant.refresh_token or token.refresh
        return self._token(grant.access_token, refresh, grant.expires_in)

    def _params(self, given: Params) -> Params:
        params = {"client_id": self.issued_id or self.auth.client_id}
        for name, value in given.items():
            wants_id = "{host_id}" in value
            params[name] = value.replace("{host_id}", _host_id(self.config)) if wants_id else value
        return params

    async def _grant(self, grant_type: str, params: Params) -> Grant:
        params = self._params(self.auth.token_params) | {"grant_type": grant_type} | params
        return await self.post("token_url", params, Grant)

    def _check_scope(self, grant: Grant) -> None:
        # A server that names no scope granted what was asked (RFC 6749, 5.1).
        scope = self.auth.scope if grant.scope is None else grant.scope
        granted = scope.replace(",", " ").split() if isinstance(scope, str) else scope
        if lacking := [name for name in self.auth.required_scope.split() if name not in granted]:
            raise self.refusal(f"it did not grant {' '.join(lacking)}", "check the account's plan")

    async def _exchange(self, lasting: str) -> Token:
        """A short-lived token. The lasting one is kept in the place of a refresh token."""
        headers = self.endpoint.headers | {"authorization": f"Bearer {lasting}"}
        got = await self._send("GET", "exchange_url", Exchanged, headers)
        life = got.refresh_in or (got.expires_at and got.expires_at - time.time())
        api = got.endpoints.get("api")
        trusted = isinstance(api, str) and _same_domain(api, self.endpoint.base_url)
        return replace(self._token(got.token, lasting, life), base_url=api if trusted else None)

    def _token(self, access: str, refresh: str | None, life: float | None) -> Token:
        margin = self.config.limit.token_refresh_secs
        renew_at = None if life is None else time.time() + max(life - margin, life / 2)
        return Token(access, self.issuer, refresh, renew_at, self.issued_id)

    async def _send(self, method: str, key: str, shape: type[T], headers: Params, **body: Any) -> T:
        url, secs = self.url(key), self.config.limit.auth_request_secs
        headers = {"accept": "application/json"} | headers
        try:
            async with asyncio.timeout(secs), client(url, self.config) as http:
                response = await http.request(method, url, headers=headers, **body)
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise ProviderError(
                f"Cannot reach {host_of(url)}: {str(error) or 'no answer'}. Check the network.",
                kind="unreachable",
            ) from None
        return self._answer(response, key, shape)

    def _answer(self, response: httpx2.Response, key: str, shape: type[T]) -> T:
        status, host = response.status_code, host_of(self.url(key))
        try:
            data = msgspec.json.decode(response.content, type=dict)
        except (msgspec.DecodeError, UnicodeDecodeError):
            data = {}
        if (status >= 500 or status == 429) and data.get("error") != "slow_down":
            message = f"{host} answered {status}. Try again later."
            raise ProviderError(message, kind="overloaded", status=status)
        if data.get("error") or not response.is_success:  # GitHub's errors come with a 200.
            detail = data.get("error_description") or data.get("message")
            raise self.refusal(data.get("error") or f"{host} answered {status}", detail)
        try:
            return msgspec.convert(data, shape, strict=False)
        except msgspec.ValidationError as error:
            raise AuthError(f"{host} gave an unusable answer: {error}. Check auth.{key}.") from None


def pkce() -> tuple[Params, Params]:
    """The parameters that open a sign-in, and those that prove who opened it (RFC 7636)."""
    verifier = secrets.token_urlsafe(48)
    digest = hashlib.sha256(verifier.encode()).digest()
    challenge = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
    opening = {"code_challenge": challenge, "code_challenge_method": "S256"}
    return opening, {"code_verifier": verifier}


def _host_id(config: Config) -> str:
    import uuid

    file = config.folder() / "host-id"
    with locked(file, config.limit.lock_wait_secs):
        if not (known := file.read_text("utf-8-sig").strip() if file.exists() else ""):
            known = uuid.uuid4().urn
            replace_file(file, f"{known}\n".encode())
    return known


def _same_domain(url: str, other: str) -> bool:
    def domain(parts: Any) -> list[str]:
        labels: list[str] = (parts.hostname or "").split(".")
        return [parts.scheme, *(labels if labels[-1].isdigit() else labels[-2:])]

    return domain(urlsplit(url)) == domain(urlsplit(other))
