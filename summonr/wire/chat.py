"""OpenAI's Chat Completions protocol, in the dialects that compatible servers speak."""

import functools
from typing import Any

from msgspec.json import Decoder, encode

from summonr.messages import (
    Image,
    Message,
    Part,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolSpec,
    Usage,
)
from summonr.ports import Emit
from summonr.wire.call_pieces import CallPieces
from summonr.wire.codec import Codec, Json, Results, at_most, data_url, given, words
from summonr.wire.reader import Block, Reader, Shape, counted, failed
from summonr.wire.think_tags import CLOSE, OPEN, ThinkTags


class _Function(Shape):
    name: str | None = None
    arguments: Any = None


class _Call(Shape):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(Shape):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_Call] | None = None


class _Cache(Shape):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Usage(Shape):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Cache | None = None
    prompt_cache_hit_tokens: int | None = None
    cached_tokens: int | None = None

    def counts(self) -> Usage:
        cache = self.prompt_tokens_details or _Cache()
        cached = cache.cached_tokens or self.prompt_cache_hit_tokens or self.cached_tokens
        written = cache.cache_write_tokens or cache.cache_creation_input_tokens
        # xAI and Gemini bill reasoning, but count it only in the total.
        output = (self.total_tokens or 0) - (self.prompt_tokens or 0)
        return counted(
            self.prompt_tokens, max(self.completion_tokens or 0, output), cached, written
        )


class _Choice(Shape):
    delta: _Delta | None = None
    finish_reason: str | None = None
    usage: _Usage | None = None
    error: Any = None


class _Chunk(Shape):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class ChatReader(Reader):
    decoder = Decoder(_Chunk)
    cut_reasons = ("length", "model_length", "model_context_window_exceeded")
    refusal_reasons = ("content_filter", "sensitive")
    retry_reasons = ("error", "abort", "network_error", "insufficient_system_resource")

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._pieces = CallPieces(self.blocks)
        self._details: list[tuple[Json, Block]] = []
        self._tags = ThinkTags(functools.partial(self._reason, OPEN), self.say)

    def take(self, event: _Chunk) -> None:
        usage = event.usage
        if event.error:
            raise failed(event.error)
        if event.choices:
            choice = event.choices[0]
            if choice.error:
                raise failed(choice.error)
            if choice.delta:
                self._delta(choice.delta)
            self.finish = choice.finish_reason or self.finish
            usage = usage or choice.usage
        if usage and (counts := usage.counts()).total:
            self.usage = counts

    def _delta(self, delta: _Delta) -> None:
        if delta.reasoning and not delta.reasoning_content:
            self._reason("reasoning", delta.reasoning)
        elif delta.reasoning_content is not None:
            self._reason("reasoning_content", delta.reasoning_content)
        for detail in delta.reasoning_details or ():
            self._detail(detail)
        if content := delta.content or delta.refusal:
            if isinstance(content, str):
                self._tags.feed(content)
            else:
                self._chunks(content)
        for call in delta.tool_calls or ():
            self._call(call)

    def _reason(self, key: str, text: str) -> None:
        block = self.block(None, Reasoning)
        if text or not block.opaque:
            block.opaque = {"key": key}
        if text:
            self.think(text)

    def _chunks(self, chunks: list[Json]) -> None:
        """Mistral's content is a list, in which thinking is one kind of chunk."""
        for chunk in chunks:
            for thought in chunk.get("thinking") or ():
                self._reason("content", thought.get("text", ""))
            if text := chunk.get("text"):
                self.say(text)

    def _detail(self, detail: Json) -> None:
        """OpenRouter signs reasoning in `reasoning_details`, and wants each entry back whole."""
        field = "summary" if "summary" in detail else "text"
        last = self._details[-1][0] if self._details else {}
        continues = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and continues) or "data" in detail:
            self._details.append(({}, Block(Reasoning)))
        entry, block = self._details[-1]
        entry |= {key: value for key, value in detail.items() if value or key not in entry}
        if isinstance(detail.get(field), str):
            block.name = field
            block.pieces.append(detail[field])

    def _call(self, piece: _Call) -> None:
        function = piece.function or _Function()
        name, text = function.name or "", function.arguments or ""
        text = text if isinstance(text, str) else encode(text).decode()
        call = self._pieces.add(piece.index, piece.id or None, name, text)
        if piece.extra_content:
            call.opaque = {"extra_content": piece.extra_content}

    def _end_tags(self) -> None:
        if self._tags.end(has_more=self.cut or bool(self._pieces.calls)):
            self.blocks.pop((Reasoning, None), None)
        del self._tags  # It points back here, and a cycle would keep the reply in memory.

    def parts(self) -> tuple[Part, ...]:
        if self.finish or self.ended:
            self._end_tags()
        if self._details:
            entries = [e | {w.name: w.text} if w.name else e for e, w in self._details]
            self.block(None, Reasoning).opaque = {"details": entries}
        # Whatever order they came in, the wire keeps reasoning apart and ahead.
        return tuple(sorted(super().parts(), key=lambda part: not isinstance(part, Reasoning)))


class Chat(Codec):
    reader = ChatReader

    def path(self) -> str:
        return "/chat/completions"

    def declare(self, tools: list[ToolSpec]) -> list[Json]:
        return [{"type": "function", "function": tool} for tool in tools]

    def user(self, message: Message) -> list[Json]:
        if not message.images:
            return [{"role": "user", "content": self._text(words(message))}]
        parts = [
            {"type": "text", "text": part.text}
            if isinstance(part, Text)
            else {"type": "image_url", "image_url": {"url": data_url(part)}}
            for part in message.parts
            if isinstance(part, Text | Image)
        ]
        return [{"role": "user", "content": parts}]

    def assistant(self, message: Message) -> list[Json]:
        item: Json = {"role": "assistant", "content": message.text or None}
        if calls := message.calls:
            item["tool_calls"] = [_call(call) for call in calls]
        keep = self.endpoint.keep_reasoning
        if keep or (keep is None and calls):
            reasoning = next((p for p in message.parts if isinstance(p, Reasoning)), None)
            # A server that needs reasoning beside a call wants the key even with nothing in it.
            if reasoning or (keep and calls):
                item |= _replay(reasoning or Reasoning(""), message.text)
        return [item]

    def results(self, results: Results) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": call.wire_id, "content": self._text(words(result))}
            for call, result in results
        ]

    def _text(self, text: str) -> str | list[Json]:
        """A cache mark needs a list, and a message must keep its shape when the mark moves on."""
        return [{"type": "text", "text": text}] if self.endpoint.cache_marks else text

    def body(self, request: Request) -> Json:
        endpoint = self.endpoint
        marks = endpoint.cache_marks and self.worth_caching
        system = [{"role": "system", "content": self._text(self.system)}] if self.system else []
        if marks and system:
            _mark(system[0])
        return given(
            model=endpoint.model,
            stream=True,
            stream_options={"include_usage": True},
            tools=self.tools,
            messages=[*system, *(self.marked_items(_mark) if marks else self.history.items)],
            prompt_cache_key=request.cache_key if endpoint.cache_key else None,
            **{endpoint.max_tokens_key: self.max_tokens()},
            **self._effort(),
        )

    def _effort(self) -> Json:
        off = self.thinking.off
        if off in ("disabled", "between_tools"):
            return {"thinking": {"type": off}}
        if off == "chat_template_kwargs":
            return {off: {"enable_thinking": False}}
        if off == "enable_thinking":
            return {off: False}
        if level := "none" if off == "none" else self.thinking.level:
            nested = self.thinking.style == "reasoning.effort"
            return {"reasoning": {"effort": level}} if nested else {"reasoning_effort": level}
        return {}

    def cap(self, body: Json, tokens: int) -> None:
        present = [key for key in ("max_tokens", "max_completion_tokens") if key in body]
        for key in present or [self.endpoint.max_tokens_key]:
            at_most(body, key, tokens)


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.wire_id, "type": "function", "function": function} | (call.opaque or {})


def _replay(reasoning: Reasoning, text: str) -> Json:
    """Reasoning, in the place where its server put it."""
    opaque = reasoning.opaque or {}
    if "details" in opaque:
        return {"reasoning_details": opaque["details"]}
    key = opaque.get("key", "reasoning_content")
    if key == OPEN:
        return {"content": f"{OPEN}{reasoning.text}{CLOSE}\n\n{text}"}
    if key != "content":
        return {key: reasoning.text}
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning.text}]}
    return {key: [thought, {"type": "text", "text": text}] if text else [thought]}


def _mark(item: Json) -> None:
    if isinstance(item["content"], list):
        item["content"][-1]["cache_control"] = {"type": "ephemeral"}
