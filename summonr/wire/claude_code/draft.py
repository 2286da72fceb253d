"""Gathers one reply from the lines that Claude Code prints."""

import json

from summonr.events import ReasoningDelta, Retrying, TextDelta
from summonr.messages import Part, Reasoning, Text, ToolCall, Usage, clean
from summonr.ports import Emit
from summonr.wire.claude_code.content import TOOL_PREFIX
from summonr.wire.claude_code.control import Control
from summonr.wire.codec import Json
from summonr.wire.reader import new_call_id


class Draft:
    """It may span several requests: Claude Code itself follows up a cut reply or a bad call."""

    def __init__(self, control: Control, emit: Emit) -> None:
        self._control = control
        self._emit = emit
        self._counts: dict[str, Json] = {}
        self._streamed = ""
        self.parts: list[Part] = []
        self.answered: set[str] = set()
        """The ids of the model's messages that have had content."""
        self._streaming = False

    @property
    def awaited(self) -> bool:
        """Whether Claude Code waits for a call. It may ask early, but only a whole reply runs."""
        waiting = self._control.waiting
        if self._streaming or not waiting:
            return False
        return any(_id(part) in waiting for part in self.parts)

    @property
    def usage(self) -> Usage:
        def total(kind: str) -> int:
            return sum(counts.get(f"{kind}_tokens") or 0 for counts in self._counts.values())

        cached, written = total("cache_read_input"), total("cache_creation_input")
        return Usage(total("input"), cached, written, total("output"))

    def take(self, line: Json) -> None:
        match line:
            case {"type": "stream_event", "event": event}:
                self._event(event)
            case {"type": "assistant", "message": message} if not line.get("error"):
                self._message(message)
            case {"type": "user", "message": {"content": [*blocks]}}:
                # Claude Code has answered these itself, so they must not run here as well.
                gone = {block.get("tool_use_id", "") for block in blocks}
                self.parts = [part for part in self.parts if _id(part) not in gone]
            case {"type": "result"}:
                self._drop_calls()
            case {"type": "system", "subtype": "api_retry"}:
                reason = f"Claude Code's request failed: {line.get('error')}."
                self._emit(Retrying(reason, line.get("retry_delay_ms", 0) / 1000))
                self._show(self.parts)

    def _event(self, event: Json) -> None:
        match event:
            case {"delta": {"type": "text_delta", "text": text}}:
                self._emit(TextDelta(clean(text)))
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                self._emit(ReasoningDelta(clean(text)))
            case {"type": "message_start", "message": message}:
                self._drop_calls()
                self._streamed, self._streaming = message["id"], True
                self._counts[self._streamed] = message["usage"]
            case {"type": "message_delta", "usage": usage}:
                self._counts[self._streamed] |= {key: n for key, n in usage.items() if n}
            case {"type": "message_stop"}:
                self._streaming = False

    def _message(self, message: Json) -> None:
        parts = list(filter(None, map(self._part, message["content"])))
        if message["id"] != self._streamed:  # After a broken stream it may ask without streaming.
            self._counts[message["id"]] = message["usage"]
            self._streaming = False
            self._show(parts)
        self.answered.add(message["id"])
        self.parts += parts

    def _part(self, block: Json) -> Part | None:
        match block:
            case {"type": "text", "text": text}:
                return Text(clean(text))
            case {"type": "thinking", "thinking": text} if text:
                return Reasoning(clean(text))
            case {"input": {"__unparsedToolInput": _}}:  # Claude Code will report the bad JSON.
                return None
            case {"type": "tool_use", "name": name} if self._control.offers(name):
                name, arguments = name.removeprefix(TOOL_PREFIX), json.dumps(block["input"])
                return ToolCall(new_call_id(), name, arguments, block["id"])
        return None

    def _drop_calls(self) -> None:
        """Claude Code has moved on without their results."""
        self.parts = [part for part in self.parts if not isinstance(part, ToolCall)]

    def _show(self, parts: list[Part]) -> None:
        if text := "".join(part.text for part in parts if isinstance(part, Text)):
            self._emit(TextDelta(text))


def _id(part: Part) -> str | None:
    return part.wire_id if isinstance(part, ToolCall) else None
