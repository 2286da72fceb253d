"""OpenAI's Responses protocol, with no state kept on the server."""

import re
from collections.abc import Hashable
from typing import Any

from msgspec import convert
from msgspec.json import Decoder
from msgspec.structs import asdict

from summonr.messages import Image, Message, Reasoning, Request, Text, ToolCall, ToolSpec
from summonr.ports import Emit
from summonr.wire.codec import Codec, Json, Results, at_most, data_url, given, words
from summonr.wire.reader import Block, Reader, Shape, counted, failed

_NAMESPACE = "summonr"
_LEAST_OUTPUT = 16  # The API refuses a smaller limit.


class _Item(Shape):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    phase: str | None = None
    content: list[Json] | None = None
    summary: list[Json] | None = None
    encrypted_content: str | None = None


class _Cache(Shape):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Shape):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Cache | None = None


class _Response(Shape):
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: Json | None = None
    error: Any = None


class _Event(Shape):
    type: str = ""
    output_index: int | None = None
    item_id: str | None = None
    summary_index: int = 0
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None

    def key(self) -> Hashable:
        """Copilot changes an item's id in every event, and llama.cpp sends no index."""
        if self.output_index is not None:
            return self.output_index
        return (self.item.id or self.item.call_id) if self.item else self.item_id


class ResponsesReader(Reader):
    decoder = Decoder(_Event)
    cut_reasons = ("incomplete",)
    refusal_reasons = ("content_filter",)

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._calls: dict[str | None, Block] = {}  # By call id.

    def take(self, event: _Event) -> None:
        match event.type.removeprefix("response."):
            case "output_text.delta" | "refusal.delta" if event.delta:
                self.say(event.delta, event.key())
            case "reasoning_summary_text.delta" | "reasoning_text.delta" if event.delta:
                self.think(event.delta, event.key())
            case "reasoning_summary_part.added" if event.summary_index:
                self.think("\n\n", event.key())
            case "function_call_arguments.delta" if event.delta:
                if call := self.blocks.get((ToolCall, event.key())):
                    call.pieces.append(convert(event.delta, str))
            case "output_item.added" if event.item and event.item.type == "function_call":
                self._item(event.item, event.key())
            case "output_item.done" if event.item:
                self._item(event.item, event.key())
            case "completed" | "incomplete" | "failed" as status:
                self._end(status, event.response or _Response())
            case "error" | "" if event.error or event.message:
                raise failed(event.error or {"code": event.code, "message": event.message})

    def _item(self, item: _Item, key: Hashable) -> None:
        if item.type == "function_call":
            # llama.cpp gives a call an item id only when it is done.
            known = self._calls.get(item.call_id) if isinstance(key, str) else None
            call = known or self.block(key, ToolCall)
            if item.call_id:
                self._calls[item.call_id] = call
            call.name, call.wire_id = item.name or call.name, item.call_id or call.wire_id
            call.pieces = [item.arguments] if item.arguments else call.pieces
        elif item.type == "reasoning" and item.encrypted_content:
            # Without its encrypted content, a server that stores nothing cannot find the item.
            self.block(key, Reasoning).opaque = given(
                id=item.id, summary=item.summary or [], encrypted_content=item.encrypted_content
            )
        elif item.type == "message":
            block = self.block(key, Text)
            block.opaque = {"phase": item.phase} if item.phase else None
            texts = (part.get("text") or part.get("refusal") or "" for part in item.content or ())
            if not block.pieces and (text := "".join(texts)):
                self.say(text, key)

    def _end(self, status: str, response: _Response) -> None:
        if usage := response.usage:
            cache = usage.input_tokens_details or _Cache()
            self.usage = counted(
                usage.input_tokens,
                usage.output_tokens,
                cache.cached_tokens,
                cache.cache_write_tokens,
            )
        if status == "failed":
            raise failed(response.error or "the response failed")
        if not self.blocks:
            for index, item in enumerate(response.output or ()):
                self._item(item, index)
        reason = (response.incomplete_details or {}).get("reason", "")
        self.finish = reason if reason in self.refusal_reasons else status
        self.ended = True


class Responses(Codec):
    """A ChatGPT subscription takes no output limit, and wants its tools in one namespace."""

    reader = ResponsesReader
    images_in_results = True
    _summaries = True

    def give_up(self, said: str) -> bool:
        """OpenAI refuses reasoning summaries to an organization that it has not verified."""
        refused = self._summaries and bool(re.search(r"reasoning.summar", said))
        self._summaries &= not refused
        return refused

    def path(self) -> str:
        return "/responses"

    def headers(self, request: Request) -> dict[str, str]:
        affinity = {"session-id": request.cache_key} if self.subscription else {}
        return super().headers(request) | affinity

    def declare(self, tools: list[ToolSpec]) -> list[Json]:
        # Strict mode is the default here, and it would make every optional argument required.
        functions = [{"type": "function", **asdict(tool), "strict": False} for tool in tools]
        if not self.subscription:
            return functions
        about = "Tools for working in the user's project."
        return [{"type": "namespace", "name": _NAMESPACE, "description": about, "tools": functions}]

    def user(self, message: Message) -> list[Json]:
        return [{"role": "user", "content": _content(message)}]

    def assistant(self, message: Message) -> list[Json]:
        return [self._item(part) for part in message.parts if not isinstance(part, Image)]

    def _item(self, part: Text | Reasoning | ToolCall) -> Json:
        if isinstance(part, Reasoning):
            return {"type": "reasoning"} | (part.opaque or {})
        if isinstance(part, Text):
            message = {"type": "message", "role": "assistant", "content": part.text}
            return message | (part.opaque or {})
        return given(
            type="function_call",
            call_id=part.wire_id,
            namespace=_NAMESPACE if self.subscription else None,
            name=part.name,
            arguments=part.arguments,
        )

    def results(self, results: Results) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": call.wire_id, "output": _content(result)}
            for call, result in results
        ]

    def body(self, request: Request) -> Json:
        level = "none" if self.thinking.off == "none" else self.thinking.level
        summary = "auto" if self._summaries and level != "none" else None
        takes_cache_key = self.endpoint.cache_key or self.subscription
        return given(
            model=self.endpoint.model,
            stream=True,
            store=False,
            include=["reasoning.encrypted_content"],
            instructions=self.system or None,
            tools=self.tools,
            input=self.history.items,
            reasoning=given(effort=level, summary=summary) if level else None,
            max_output_tokens=None if self.subscription else self.max_tokens(),
            prompt_cache_key=request.cache_key if takes_cache_key else None,
        )

    def cap(self, body: Json, tokens: int) -> None:
        if not self.subscription:
            at_most(body, "max_output_tokens", max(tokens, _LEAST_OUTPUT))


def _content(message: Message) -> str | list[Json]:
    if not message.images:
        return words(message)
    return [
        {"type": "input_text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
        for part in message.parts
        if isinstance(part, Text | Image)
    ]
