"""Signing in to a subscription."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from summonr.config import Config
from summonr.endpoint.auth.browser import browser_sign_in
from summonr.endpoint.auth.device import device_sign_in
from summonr.endpoint.auth.oauth import Provider
from summonr.endpoint.auth.store import change, open_store
from summonr.endpoint.credentials import signed_in
from summonr.endpoint.endpoint import Endpoint
from summonr.endpoint.http import host_of
from summonr.runtime import in_thread, run_sync


def sign_in(
    endpoint: Endpoint,
    config: Config,
    *,
    show: Callable[[str, str | None], object],
    paste: Callable[[], object] | None = None,
) -> None:
    """Run the endpoint's sign-in and store its token. A failure leaves the stored one alone.

    `show(url, code)` tells the user which page to open, and the code to enter there, if any.
    `paste()` returns the code that the page shows, for providers that cannot redirect to this
    machine. Either may be async.
    """
    run_sync(asign_in(endpoint, config, show=show, paste=paste))


async def asign_in(
    endpoint: Endpoint,
    config: Config,
    *,
    show: Callable[[str, str | None], object],
    paste: Callable[[], object] | None = None,
) -> None:
    """`sign_in`, for async code. Cancelling it closes the port that it listens on."""
    provider, host = Provider(endpoint, config), host_of(endpoint.base_url)
    # Read first, so that a locked or broken store is reported before the user does any work.
    last = (await in_thread(open_store(config).read, endpoint.name)).at(host).token
    if last and last.issuer == provider.issuer:
        provider.issued_id = last.client_id
    try:
        async with asyncio.timeout(config.limit.sign_in_secs):
            if provider.auth.grant == "device_code":
                token = await device_sign_in(provider, show)
            else:
                token = await browser_sign_in(provider, show, paste)
    except TimeoutError:
        raise provider.refusal("it was not finished in time") from None
    signed_in(provider.auth, token)  # A token that no request could carry replaces nothing.
    await in_thread(change, config, endpoint.name, lambda old: replace(old.at(host), token=token))
