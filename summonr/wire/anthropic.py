"""Anthropic's Messages protocol."""

from typing import Any

from msgspec import Raw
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
from summonr.wire.codec import Codec, Json, Results, at_most, given, in_base64
from summonr.wire.reader import Reader, Shape, failed

_VERSION = "2023-06-01"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_LEAST_BUDGET = 1024  # The API refuses a smaller thinking budget.


class _Usage(Shape):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None


class _Start(Shape):
    usage: _Usage | None = None


class _Content(Shape):
    """A block as it opens, a delta to one, or a delta to the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None


class _Event(Shape):
    type: str = ""
    index: int = 0
    delta: _Content | None = None
    content_block: _Content | None = None
    message: _Start | str | None = None
    usage: _Usage | None = None
    error: Any = None


class AnthropicReader(Reader):
    decoder = Decoder(_Event)
    cut_reasons = ("max_tokens", "model_context_window_exceeded", "pause_turn")
    refusal_reasons = ("refusal",)
    retry_reasons = ("schema_enforcement_failed", "server_timeout")

    def take(self, event: _Event) -> None:
        if content := event.delta or event.content_block:
            if content.text:
                self.say(content.text, event.index)
            else:
                self._content(content, event.index)
        elif event.error or event.type == "error":
            raise failed(event.error or event.message)
        elif event.type == "message_stop":
            self.ended = True
        elif isinstance(event.message, _Start):
            event.usage = event.message.usage
        if event.usage:
            self._count(event.usage)

    def _content(self, content: _Content, index: int) -> None:
        if content.thinking:
            self.think(content.thinking, index)
        if content.signature:
            self.block(index, Reasoning).opaque = {"signature": content.signature}
        elif content.type == "redacted_thinking":
            self.block(index, Reasoning).opaque = {"data": content.data}
        elif content.type == "tool_use":
            call = self.block(index, ToolCall)
            call.name, call.wire_id = content.name or "", content.id or ""
            if content.input:  # A compatible server may send the call whole.
                call.pieces.append(encode(content.input).decode())
        elif content.partial_json and (ToolCall, index) in self.blocks:
            self.block(index, ToolCall).pieces.append(content.partial_json)
        elif content.stop_reason:
            self.finish = content.stop_reason
            self.explanation = (content.stop_details or {}).get("explanation") or ""

    def _count(self, new: _Usage) -> None:
        """Later counts replace earlier ones, where they are given."""
        old = self.usage or Usage()
        cached = new.cache_read_input_tokens or old.cached
        written = new.cache_creation_input_tokens or old.cache_write
        self.usage = Usage(
            new.input_tokens or old.input, cached, written, new.output_tokens or old.output
        )


class Anthropic(Codec):
    reader = AnthropicReader
    images_in_results = True

    def path(self) -> str:
        return "/messages"

    def headers(self, request: Request) -> dict[str, str]:
        beta = {"anthropic-beta": _BINDING_BETA} if self.thinking.binding else {}
        return super().headers(request) | {"anthropic-version": _VERSION} | beta

    def declare(self, tools: list[ToolSpec]) -> list[Json]:
        return [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]

    def user(self, message: Message) -> list[Json]:
        return [{"role": message.role, "content": _blocks(message)}]

    assistant = user

    def results(self, results: Results) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.wire_id, "content": _blocks(result)}
            | ({"is_error": True} if result.failed else {})
            for call, result in results
        ]
        return [{"role": "user", "content": blocks}]

    def body(self, request: Request) -> Json:
        system = {"content": [{"type": "text", "text": self.system}]}
        if self.worth_caching:
            self._mark(system)
        body = given(
            model=self.endpoint.model,
            stream=True,
            system=system["content"] if self.system else None,
            tools=self.tools,
            messages=self.marked_items(self._mark) if self.worth_caching else self.history.items,
            **self._effort(),
        )
        self.cap(body, self.max_tokens() or self.within_window(self.limit.default_output_tokens))
        return body

    def _mark(self, item: Json) -> None:
        hour = (self.endpoint.cache_ttl or self.limit.cache_ttl) == "1h"
        item["content"][-1]["cache_control"] = given(type="ephemeral", ttl="1h" if hour else None)

    def _effort(self) -> Json:
        thinking = self.thinking
        if thinking.off in ("disabled", "between_tools"):
            return {"thinking": {"type": thinking.off}}
        fields: Json = {}
        if thinking.level and thinking.style != "budget":
            fields["output_config"] = {"effort": thinking.level}
        if thinking.budget:
            fields["thinking"] = {"type": "enabled", "budget_tokens": thinking.budget}
        elif thinking.level or thinking.binding:
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if thinking.binding:  # After compaction, stale blocks are then dropped and not refused.
            fields["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        return fields

    def cap(self, body: Json, tokens: int) -> None:
        at_most(body, "max_tokens", tokens)
        if body.get("thinking", {}).get("budget_tokens", 0) >= body["max_tokens"]:
            body["thinking"]["budget_tokens"] = half = body["max_tokens"] // 2
            if half < _LEAST_BUDGET:
                del body["thinking"]


def _blocks(message: Message) -> list[Json]:
    return [block(part) for part in message.parts]


def block(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image):
        source = {"type": "base64", "media_type": part.media_type, "data": in_base64(part)}
        return {"type": "image", "source": source}
    if isinstance(part, ToolCall):
        return {
            "type": "tool_use",
            "id": part.wire_id,
            "name": part.name,
            "input": Raw(part.arguments),
        }
    opaque = part.opaque or {}
    if "data" in opaque:
        return {"type": "redacted_thinking"} | opaque
    return {"type": "thinking", "thinking": part.text} | opaque
