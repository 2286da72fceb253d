"""The attempts at one HTTP request: its credential, its retries and the shared back-off."""

import asyncio
import time
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Generic, TypeVar

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.credentials import Credential, credential
from summonr.events import Retrying
from summonr.ports import Emit
from summonr.wire.faults import Failure

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")
_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream",
    "user-agent": "summonr",
}
_SHORTEST_KEY = 8  # A shorter one is a placeholder, and may be an ordinary word.
_USAGE_PAGE = "See this app's weekly cap in ChatGPT settings → Usage."

# When each rate-limited account and model may be asked again, for every agent in the process.
_paused_until: dict[int, float] = {}


class Exchange(ABC, Generic[T]):
    key: Credential

    def __init__(self, endpoint: Endpoint, config: Config, emit: Emit) -> None:
        self.endpoint = endpoint
        self.config = config
        self.limit = config.limit
        self.emit = emit
        self._mended: set[str] = set()

    @abstractmethod
    async def send(self) -> T:
        """One attempt, which raises a `Failure` if it goes wrong."""

    async def mend(self, failure: Failure) -> bool:
        """Change the request so that `failure` may not recur. False if nothing would help."""
        if failure.kind != "auth":
            return False
        old = self.key
        self.key = await credential(self.endpoint, self.config, rejected=old)
        return self.key != old

    def headers(self, own: dict[str, str]) -> dict[str, str]:
        headers = _HEADERS.copy()
        for more in (own, self.key.headers, self.endpoint.headers):
            for name, value in more.items():
                name = name.lower()
                adds_up = name == "anthropic-beta" and name in headers
                headers[name] = f"{headers[name]},{value}" if adds_up else value
        return headers

    async def run(self) -> T:
        self.key = await credential(self.endpoint, self.config)
        try:
            try:
                return await self._attempt()
            except Failure as first:
                if not first.passing:
                    raise
                return await self._retry(first)
        except Failure as last:
            raise last.error(self.endpoint) from None

    async def _retry(self, first: Failure) -> T:
        import tenacity  # Slow to import and to set up, so only after a failure.

        attempts = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, Failure) and e.passing),
            stop=tenacity.stop_after_attempt(1 + self.limit.retries),
            wait=self._wait,
            before_sleep=self._announce,
            reraise=True,
        )
        async for attempt in attempts:
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first
                reply = await self._attempt()
        return reply

    def _wait(self, state: "RetryCallState") -> float:
        from tenacity import wait_exponential, wait_random

        if (asked := _failure(state).retry_after) is not None:
            return min(asked, self.limit.retry_after_max_secs)
        first = self.limit.retry_first_secs
        backoff = wait_exponential(multiplier=first) + wait_random(0, first / 4)
        return min(backoff(state), self.limit.retry_max_secs)

    def _announce(self, state: "RetryCallState") -> None:
        failure, secs = _failure(state), state.upcoming_sleep
        if failure.kind == "rate_limited":
            account = self._account()
            _paused_until[account] = max(_paused_until.get(account, 0), time.monotonic() + secs)
        self.emit(Retrying(failure.cause(self.endpoint), secs))

    def _account(self) -> int:
        return hash((self.endpoint.origin, self.key.secret))

    async def _attempt(self) -> T:
        """Send the request, and again at once for each fault that a change to it may cure."""
        while True:
            if _paused_until:
                await self._sit_out_pause()
            try:
                return await self.send()
            except Failure as failure:
                self._reword(failure)
                if failure.kind in self._mended or not await self.mend(failure):
                    raise
                self._mended.add(failure.kind)
                self.emit(Retrying(failure.cause(self.endpoint)))

    async def _sit_out_pause(self) -> None:
        account = self._account()
        while (secs := _paused_until.get(account, 0) - time.monotonic()) > 0:
            await asyncio.sleep(secs)
        _paused_until.pop(account, None)

    def _reword(self, failure: Failure) -> None:
        for secret in (self.key.secret or "", *self.endpoint.secrets):
            if len(secret) >= _SHORTEST_KEY:  # Servers quote a bad key back.
                failure.said = failure.said.replace(secret, "[key]")
        capped = failure.kind in ("rate_limited", "quota") and self.key.subscription
        if capped and self.endpoint.wire == "responses":
            failure.advice = _USAGE_PAGE


def _failure(state: "RetryCallState") -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure
