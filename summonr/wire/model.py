"""An HTTP endpoint as a `Model`: credentials, retries, and what a reply cost."""

import asyncio
import functools
import importlib
import re
import time
from typing import TYPE_CHECKING

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.credentials import Credential, credential
from summonr.events import Notice, Retrying
from summonr.messages import Message, Reply, Request, Usage, size
from summonr.ports import Emit
from summonr.wire.codec import Codec
from summonr.wire.faults import Failure
from summonr.wire.transport import Transport

if TYPE_CHECKING:
    from tenacity import RetryCallState

_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream",
    "user-agent": "summonr",
}
_CALL_AS_TEXT = (
    r'"(?:name|tool)":\s*"([\w-]+)"\s*(?:}|,\s*"(?:arg|param|input))'
    r'|<(?:function=|invoke name=")([\w-]+)'
)
_SHORTEST_KEY = 8  # A shorter one is a placeholder, and may be an ordinary word.
_USAGE_PAGE = "See this app's weekly cap in ChatGPT settings → Usage."

# When each rate-limited account and model may be asked again, for every agent in the process.
_paused_until: dict[int, float] = {}


@functools.cache
def _codec_class(wire: str) -> type[Codec]:
    codec: type[Codec] = getattr(importlib.import_module(f"summonr.wire.{wire}"), wire.title())
    return codec


class HttpModel:
    """One endpoint, for one run."""

    def __init__(self, endpoint: Endpoint, config: Config) -> None:
        self.endpoint = endpoint
        self.config = config
        self.origin = endpoint.origin
        self.transport = Transport(endpoint, config)
        self._codecs: dict[tuple[str, bool], Codec] = {}

    def codec(self, request: Request, key: Credential) -> Codec:
        """One for each conversation, so that a child agent does not evict its parent's history."""
        slot = request.cache_key, key.subscription
        if slot not in self._codecs:
            build = _codec_class(self.endpoint.wire)
            self._codecs[slot] = build(self.endpoint, self.config, subscription=key.subscription)
        return self._codecs[slot]

    async def complete(self, request: Request, emit: Emit) -> Reply:
        key = await credential(self.endpoint, self.config)
        try:
            return await _Exchange(self, request, emit, key).run()
        except Failure as failure:
            raise failure.error(self.endpoint) from None

    async def aclose(self) -> None:
        self._codecs.clear()
        await self.transport.aclose()


class _Exchange:
    """The attempts at one reply."""

    def __init__(self, model: HttpModel, request: Request, emit: Emit, key: Credential) -> None:
        self._model = model
        self._endpoint = model.endpoint
        self._limit = model.config.limit
        self._request = request
        self._emit = emit
        self._key = key
        self._mended: set[str] = set()
        self._billed: list[Usage] = []

    async def run(self) -> Reply:
        try:
            return await self._attempt()
        except Failure as failure:
            if not failure.passing:
                raise
            return await self._retry(failure)

    async def _retry(self, first: Failure) -> Reply:
        import tenacity  # Slow to import and to set up, so only after a failure.

        attempts = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, Failure) and e.passing),
            stop=tenacity.stop_after_attempt(1 + self._limit.retries),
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
            return min(asked, self._limit.retry_after_max_secs)
        first = self._limit.retry_first_secs
        backoff = wait_exponential(multiplier=first) + wait_random(0, first / 4)
        return min(backoff(state), self._limit.retry_max_secs)

    def _announce(self, state: "RetryCallState") -> None:
        failure, secs = _failure(state), state.upcoming_sleep
        if failure.kind == "rate_limited":
            account = self._account()
            _paused_until[account] = max(_paused_until.get(account, 0), time.monotonic() + secs)
        self._emit(Retrying(failure.cause(self._endpoint), secs))

    def _account(self) -> int:
        return hash((self._model.origin, self._key.secret))

    async def _attempt(self) -> Reply:
        """Send the request, and again at once for each fault that a change to it may cure."""
        while True:
            if _paused_until:
                await self._sit_out_pause()
            try:
                return await self._send()
            except Failure as failure:
                self._reword(failure)
                if failure.kind in self._mended or not await self._mend(failure):
                    raise
                self._mended.add(failure.kind)
                self._emit(Retrying(failure.cause(self._endpoint)))

    async def _sit_out_pause(self) -> None:
        account = self._account()
        while (secs := _paused_until.get(account, 0) - time.monotonic()) > 0:
            await asyncio.sleep(secs)
        _paused_until.pop(account, None)

    def _reword(self, failure: Failure) -> None:
        for secret in (self._key.secret or "", *self._endpoint.secrets):
            if len(secret) >= _SHORTEST_KEY:  # Servers quote a bad key back.
                failure.said = failure.said.replace(secret, "[key]")
        capped = failure.kind in ("rate_limited", "quota") and self._key.subscription
        if capped and self._endpoint.wire == "responses":
            failure.advice = _USAGE_PAGE

    async def _mend(self, failure: Failure) -> bool:
        if failure.kind == "auth":
            old = self._key
            self._key = await credential(self._endpoint, self._model.config, rejected=old)
            return self._key != old
        if failure.kind not in ("media", "signature"):
            return False
        codec = self._model.codec(self._request, self._key)
        changed = codec.leave_out(self._request, images=failure.kind == "media")
        if not changed:  # The wording misled: judge by the status alone.
            failure.passing = (failure.status or 0) >= 500
            failure.kind = "overloaded" if failure.passing else "rejected"
        elif failure.kind == "media":
            self._emit(Notice(f"Images are left out. {failure.cause(self._endpoint)}", "warning"))
        return changed

    async def _send(self) -> Reply:
        codec = self._model.codec(self._request, self._key)
        body = codec.encode(self._request, self._emit)
        prompt_bytes = codec.prompt_bytes
        reader = codec.reader(self._emit)
        try:
            await self._model.transport.post(self._url(codec), self._headers(codec), body, reader)
            message = Message("assistant", reader.parts(), self._model.origin)
        except Failure:
            self._billed.append(reader.usage or Usage())  # A discarded reply is still paid for.
            raise
        usage = reader.usage
        if not (usage and usage.total):
            each = self._limit.bytes_per_token
            usage = Usage(prompt_bytes // each, output=size(message) // each, estimated=True)
        self._notice_call_as_text(message)
        price = self._endpoint.price
        cost = sum(map(price.of, (usage, *self._billed))) if price else None
        return Reply(message, usage, reader.cut, cost)

    def _url(self, codec: Codec) -> str:
        base, _, query = (self._key.base_url or self._endpoint.base_url).partition("?")
        url = base.rstrip("/") + codec.path()
        return f"{url}{'&' if '?' in url else '?'}{query}" if query else url

    def _headers(self, codec: Codec) -> dict[str, str]:
        headers = _HEADERS.copy()
        for more in (codec.headers(self._request), self._key.headers, self._endpoint.headers):
            for name, value in more.items():
                name = name.lower()
                adds_up = name == "anthropic-beta" and name in headers
                headers[name] = f"{headers[name]},{value}" if adds_up else value
        return headers

    def _notice_call_as_text(self, message: Message) -> None:
        if message.calls or not ('"' in (text := message.text) or "<" in text):
            return
        written = {"".join(groups) for groups in re.findall(_CALL_AS_TEXT, text)}
        for tool in self._request.prefix.tools:
            if tool.name in written:
                advice = (
                    f"The model wrote a call to {tool.name} as text, which never runs. The "
                    "server's tool parser looks wrong for this model: check its chat template "
                    "(llama.cpp: --jinja; vLLM: --tool-call-parser)."
                )
                self._emit(Notice(advice, "warning"))
                return


def _failure(state: "RetryCallState") -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure
