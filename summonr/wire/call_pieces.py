"""Sorts the chat wire's pieces of tool calls into calls. Neither ids nor indexes can be trusted."""

import re
from collections.abc import Hashable

from summonr.messages import ToolCall
from summonr.wire.reader import Block


class _Call(Block):
    """A call that is still arriving, and how far into its JSON it is."""

    scanned: int = 0
    depth: int = 0
    in_string: bool = False

    def is_whole(self) -> bool:
        """Whether the arguments' braces have closed. Asking again reads only the new pieces."""
        if not (self.pieces and self.pieces[-1].rstrip().endswith("}")):
            return False
        for mark in re.findall(r'\\.|["{}]', "".join(self.pieces[self.scanned :])):
            if mark == '"':
                self.in_string = not self.in_string
            elif not self.in_string:
                self.depth += (mark == "{") - (mark == "}")
        self.scanned = len(self.pieces)
        return self.depth == 0 and not self.in_string


class CallPieces:
    """Adds each call that opens to a reader's `blocks`."""

    def __init__(self, blocks: dict[Hashable, Block]) -> None:
        self._blocks = blocks
        self.calls: dict[Hashable, _Call] = {}
        """By id, by index, and the latest under `None`."""

    def add(self, index: int | None, id: str | None, name: str, text: str) -> Block:
        """Give a piece to its call, and return that call."""
        if not (call := self._continued(index, id, name, text)):
            call = self._blocks[ToolCall, len(self._blocks)] = _Call(ToolCall)
        self.calls[None] = self.calls[index] = self.calls[id] = call
        call.wire_id = call.wire_id or id or ""
        call.name = call.name or name
        if text:
            call.pieces.append(text)
        return call

    def _continued(self, index: int | None, id: str | None, name: str, text: str) -> _Call | None:
        call = self.calls.get(index)
        if call is None:
            return None if name else self.calls.get(id)
        if id and id != call.wire_id:
            call = self.calls.get(id)
        if not (call and name and call.name):
            return call
        starts_another = name != call.name or (text.startswith("{") and call.is_whole())
        return None if starts_another else call
