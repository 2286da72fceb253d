"""What arrived at the scripted model, read in the same way on every wire."""

import base64
import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

from summonr.messages import Image, Message, Part, Reasoning, Text, ToolCall

HttpWire = Literal["chat", "responses", "anthropic", "gemini"]
Json = dict[str, Any]

_SYSTEM_ROLES = ("system", "developer")
_PATH_ENDS: dict[str, HttpWire] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    ":streamGenerateContent": "gemini",
    ":generateContent": "gemini",
}


def wire_of(path: str) -> HttpWire | None:
    route = path.partition("?")[0]
    return next((wire for end, wire in _PATH_ENDS.items() if route.endswith(end)), None)


class ScriptedRequest:
    """One request to the model."""

    def __init__(self, wire: HttpWire, path: str, headers: Mapping[str, str], data: bytes) -> None:
        self.wire = wire
        self.path = path
        self.headers = headers
        """Names match in any case."""
        self.data = data
        """The exact bytes of the body."""
        self.body: Json = json.loads(data)
        """The body, in the wire's own form."""

    def __repr__(self) -> str:
        return f"<request to {self.path} ending {self.last[:200]!r}>"

    @property
    def system(self) -> str:
        """The system prompt."""
        body = self.body
        given = [body.get(key) for key in ("system", "instructions", "systemInstruction")]
        given += [item for item in self._items if item.get("role") in _SYSTEM_ROLES]
        return "".join(Message("user", _parts(content)).text for content in given)

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return list(_tool_names(self.body.get("tools") or []))

    @cached_property
    def messages(self) -> list[Message]:
        """The conversation. Each has a `role` (user, assistant or tool), `text` and `calls`."""
        found: list[Message] = []
        for item in self._items:
            for message in _messages(item):
                # The Responses wire spreads one reply over several items.
                if found and found[-1].role == message.role == "assistant":
                    message = Message("assistant", found.pop().parts + message.parts)
                found.append(message)
        return found

    @property
    def last(self) -> str:
        """The text of the last message: the prompt, or a tool's result."""
        return self.messages[-1].text if self.messages else ""

    @property
    def _items(self) -> list[Json]:
        items = self.body.get("messages") or self.body.get("contents") or self.body.get("input")
        return [{"role": "user", "content": items}] if isinstance(items, str) else items or []


def _tool_names(tools: list[Json]) -> Iterator[str]:
    for tool in tools:
        if group := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _tool_names(group)
        else:
            yield tool.get("function", tool).get("name") or tool.get("type", "")


def _messages(item: Json) -> Iterator[Message]:
    role = item.get("role")
    if role in ("assistant", "model") or item.get("type") in ("function_call", "reasoning"):
        yield Message("assistant", _parts(item))
    elif result := _result(item):
        yield result
    elif role == "user":
        content = item.get("content") or item.get("parts")
        if isinstance(content, list):
            yield from filter(None, map(_result, content))
            content = [block for block in content if not _result(block)]
        if parts := _parts(content):
            yield Message("user", parts)


def _result(block: Json) -> Message | None:
    match block:
        case {"tool_call_id": id, "content": content} | {"call_id": id, "output": content}:
            return Message("tool", _parts(content), call_id=id)
        case {"tool_use_id": id}:
            failed = block.get("is_error", False)
            return Message("tool", _parts(block.get("content")), call_id=id, failed=failed)
        case {"functionResponse": {"response": response} as result}:
            parts = _parts([*map(str, response.values()), result.get("parts")])
            return Message("tool", parts, call_id=result.get("id", ""), failed="error" in response)
    return None


def _parts(content: Any) -> tuple[Part, ...]:
    """The wires' blocks differ enough in shape that one reader serves them all."""
    match content:
        case str():
            return (Text(content),) if content else ()
        case list():
            return tuple(part for block in content for part in _parts(block))
        case {"thinking": text} | {"thought": True, "text": text}:
            return (Reasoning(text),)
        case {"type": "reasoning"}:
            return tuple(Reasoning(part["text"]) for part in content.get("summary", ()))
        case {"text": text}:
            return _parts(text)
        case {"role": _} | {"parts": _}:
            thought = content.get("reasoning_content")
            rest = _parts([content.get(key) for key in ("content", "parts", "tool_calls")])
            return (Reasoning(thought), *rest) if thought else rest
        case dict():
            return tuple(filter(None, [_call(content) or _image(content)]))
    return ()


def _call(block: Json) -> ToolCall | None:
    match block:
        case {"id": id, "function": {"name": name, "arguments": arguments}}:
            return ToolCall(id, name, arguments)
        case {"call_id": id, "name": name, "arguments": arguments}:
            return ToolCall(id, name, arguments)
        case {"type": "tool_use", "id": id, "name": name, "input": arguments}:
            return ToolCall(id, name, json.dumps(arguments))
        case {"functionCall": call}:
            return ToolCall(call.get("id", ""), call["name"], json.dumps(call.get("args", {})))
    return None


def _image(block: Json) -> Image | None:
    match block:
        case {"image_url": {"url": url} | str(url)} if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return Image(base64.b64decode(data), kind)
        case {"source": {"media_type": kind, "data": data}, "type": "image"}:
            return Image(base64.b64decode(data), kind)
        case {"inlineData": {"mimeType": kind, "data": data}}:
            return Image(base64.b64decode(data), kind)
    return None
