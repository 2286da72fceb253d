"""Renews a token once, however many tasks and processes find it stale together.

Refresh tokens are often good for one use, and a second use can end the whole sign-in.
"""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace

from summonr.config import Config
from summonr.endpoint.auth.oauth import Provider
from summonr.endpoint.auth.store import Entry, Token, lock
from summonr.runtime import in_thread

if TYPE_CHECKING:
    from summonr.endpoint.endpoint import Endpoint

_under_way: dict[object, asyncio.Task[Entry]] = {}


async def renewed(endpoint: Endpoint, config: Config, stale: Token) -> Entry:
    """The endpoint's entry once `stale` has been replaced, here or by another process."""
    key = asyncio.get_running_loop(), config.home, endpoint.name, stale

    def forget(task: asyncio.Task[Entry]) -> None:
        del _under_way[key]
        if not task.cancelled():
            task.exception()  # Every waiter may have been cancelled.

    if key not in _under_way:
        _under_way[key] = asyncio.create_task(in_thread(_renew, endpoint, config, stale))
        _under_way[key].add_done_callback(forget)
    return await asyncio.shield(_under_way[key])


def _renew(endpoint: Endpoint, config: Config, stale: Token) -> Entry:
    """On a thread, which no cancellation stops between spending a token and storing the next."""
    with lock(config) as store:
        entry = store.read(endpoint.name)
        if entry.token == stale:
            token = asyncio.run(Provider(endpoint, config, stale.client_id).renew(stale))
            entry = replace(entry, token=token)
            store.write(endpoint.name, entry)
        return entry
