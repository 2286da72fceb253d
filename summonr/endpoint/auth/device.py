"""The device sign-in (RFC 8628): show a code, and poll until the user has entered it."""

import asyncio
from collections.abc import Callable

from msgspec import Struct

from summonr.endpoint.auth.oauth import Params, Provider, Refused, pkce
from summonr.endpoint.auth.store import Token
from summonr.errors import ProviderError
from summonr.runtime import call_user

_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:device_code"


class Challenge(Struct):
    device_code: str
    user_code: str
    verification_uri: str = ""
    verification_url: str = ""  # Google's spelling.
    verification_uri_complete: str | None = None
    interval: float | None = None
    expires_in: float | None = None


async def device_sign_in(provider: Provider, show: Callable[[str, str | None], object]) -> Token:
    opening, proof = pkce() if provider.auth.pkce else ({}, {})
    got = await provider.post("device_url", provider.authorize_params() | opening, Challenge)
    url = got.verification_uri_complete or got.verification_uri or got.verification_url
    if not url.startswith(("https://", "http://")):  # Callers hand it to the system to open.
        raise provider.refusal("its server named no web page to open")
    await call_user(show, url, got.user_code)
    async with asyncio.timeout(got.expires_in):
        return await _poll(provider, {"device_code": got.device_code} | proof, got.interval)


async def _poll(provider: Provider, params: Params, interval: float | None) -> Token:
    step = provider.config.limit.device_poll_secs
    interval, outages = interval or step, 0
    while True:
        await asyncio.sleep(interval)
        try:
            return await provider.redeem(_GRANT_TYPE, params)
        except Refused as refusal:
            if refusal.code == "slow_down":
                interval += step
            elif refusal.code != "authorization_pending":
                raise
            outages = 0
        except ProviderError:
            outages += 1
            if outages > provider.config.limit.retries:
                raise
