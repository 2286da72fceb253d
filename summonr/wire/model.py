"""An HTTP endpoint as a `Model`: its codec, its transport, and what a reply cost."""

import asyncio
import functools
import importlib
import re

import msgspec

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.credentials import Credential
from summonr.events import Notice
from summonr.messages import Message, Reply, Request, Usage, size
from summonr.ports import Emit
from summonr.wire.codec import Codec
from summonr.wire.exchange import Exchange
from summonr.wire.faults import Failure
from summonr.wire.transport import Transport

_CALL_AS_TEXT = (
    r'"(?:name|tool)":\s*"([\w-]+)"\s*(?:}|,\s*"(?:arg|param|input))'
    r'|<(?:function=|invoke name=")([\w-]+)'
)


@functools.cache
def _codec_class(wire: str) -> type[Codec]:
    """Each wire's module has a class of its name. A run imports only the one that it speaks."""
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
        return await _ReplyExchange(self, request, emit).run()

    async def aclose(self) -> None:
        self._codecs.clear()
        await self.transport.aclose()


class _ReplyExchange(Exchange[Reply]):
    """The attempts at one reply."""

    def __init__(self, model: HttpModel, request: Request, emit: Emit) -> None:
        super().__init__(model.endpoint, model.config, emit)
        self._model = model
        self._request = request

    async def mend(self, failure: Failure) -> bool:
        codec = self._model.codec(self._request, self.key)
        if codec.give_up(failure.said):
            return True
        if failure.kind not in ("media", "signature"):
            return await super().mend(failure)
        changed = codec.leave_out(self._request, images=failure.kind == "media")
        if not changed:  # The wording misled: judge by the status alone.
            failure.passing = (failure.status or 0) >= 500
            failure.kind = "overloaded" if failure.passing else "rejected"
        elif failure.kind == "media":
            self.emit(Notice(f"Images are left out. {failure.cause(self.endpoint)}", "warning"))
        return changed

    async def send(self) -> Reply:
        if (tab := self._request.tab) and (most := await tab.reserve()):
            self._request = msgspec.structs.replace(self._request, max_tokens=most)
        codec = self._model.codec(self._request, self.key)
        body = codec.encode(self._request, self.emit)
        prompt_bytes = codec.prompt_bytes
        reader = codec.reader(self.emit)
        headers = self.headers(codec.headers(self._request))
        try:
            await self._model.transport.post(self._url(codec), headers, body, reader)
            message = Message("assistant", reader.parts(), self._model.origin)
        except (Failure, asyncio.CancelledError) as error:
            # A provider bills for a reply that broke off, and for one that was left.
            if tab and (reader.blocks or reader.usage or not isinstance(error, Failure)):
                streamed = sum(len(block.text) for block in reader.blocks.values())
                tab.charge(*self._bill(reader.usage, prompt_bytes, streamed, whole=False))
            raise
        self._notice_call_as_text(message)
        usage, cost = self._bill(reader.usage, prompt_bytes, size(message), whole=True)
        return Reply(message, usage, reader.cut, cost)

    def _bill(
        self, usage: Usage | None, prompt_bytes: int, reply_bytes: int, *, whole: bool
    ) -> tuple[Usage, float | None]:
        """What an attempt took: the server's count, as far as it gave one."""
        each, price = self.limit.bytes_per_token, self.endpoint.price
        if not (usage and usage.total):
            usage = Usage(prompt_bytes // each, output=reply_bytes // each, estimated=True)
        elif not whole and (uncounted := reply_bytes // each - usage.output) > 0:
            usage += Usage(output=uncounted, estimated=True)
        return usage, price.of(usage) if price else None

    def _url(self, codec: Codec) -> str:
        base, _, query = (self.key.base_url or self.endpoint.base_url).partition("?")
        url = base.rstrip("/") + codec.path()
        return f"{url}{'&' if '?' in url else '?'}{query}" if query else url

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
                self.emit(Notice(advice, "warning"))
                return
