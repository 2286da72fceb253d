"""Builds one reply from a stream. Each wire says what its own events mean."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, ClassVar

import msgspec

from summonr.events import ReasoningDelta, TextDelta
from summonr.messages import Part, Reasoning, Text, ToolCall, Usage, clean
from summonr.ports import Emit
from summonr.wire.faults import Failure, classify
from summonr.wire.sse import Splitter

UNNAMED = "unnamed_tool"


class Shape(msgspec.Struct, gc=False):
    """The fields that a wire reads from an event. Decoding skips the rest."""


class Block(msgspec.Struct):
    """A part of the reply that is still arriving."""

    kind: type[Text | Reasoning | ToolCall]
    pieces: list[str] = []
    name: str = ""
    wire_id: str = ""
    opaque: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        text = "".join(self.pieces)
        if text.isascii():
            return text
        # Some servers put the two halves of an emoji in two deltas.
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

    def part(self, cut: bool) -> Part:
        # Half a surrogate pair in what goes back to the server would fail every later request.
        opaque = self.opaque and json.loads(clean(json.dumps(self.opaque, ensure_ascii=False)))
        if not issubclass(self.kind, ToolCall):
            return self.kind(self.text, opaque)
        arguments = self.text.strip() or ("" if cut else "{}")
        name = clean(self.name.strip()) or UNNAMED
        return ToolCall(new_call_id(), name, arguments, clean(self.wire_id), opaque)


class Reader(ABC):
    """Takes the bytes of one reply, emits its deltas, and keeps its parts in order."""

    decoder: ClassVar[msgspec.json.Decoder[Any]]
    cut_reasons: ClassVar[tuple[str, ...]]
    refusal_reasons: ClassVar[tuple[str, ...]]
    retry_reasons: ClassVar[tuple[str, ...]] = ()

    def __init__(self, emit: Emit) -> None:
        self.emit = emit
        self.blocks: dict[Hashable, Block] = {}
        self._usage: Usage | None = None
        self.finish = ""
        """The server's reason for stopping."""
        self.explanation = ""
        self.ended = False
        """Whether the stream's last event has come."""
        self._splitter = Splitter()

    @abstractmethod
    def take(self, event: Any) -> None:
        """Act on one event, decoded by `decoder`."""

    @property
    def usage(self) -> Usage | None:
        return self._usage

    @usage.setter
    def usage(self, usage: Usage) -> None:
        """Counts that cannot be true are left to be estimated: a negative one would be a refund."""
        least = min(usage.input, usage.cached, usage.cache_write, usage.output)
        self._usage = usage if least >= 0 and usage.total <= sys.maxsize else None

    def feed(self, chunk: bytes) -> None:
        try:
            for data in self._splitter.feed(chunk):
                try:
                    event = self.decoder.decode(data)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    self._take_odd(data.strip())
                else:
                    self.take(event)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise Failure("cut", f"an event could not be read ({error})") from None

    def _take_odd(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.ended = True
        elif data.startswith(b"{"):  # Unlike msgspec, `json` takes half a surrogate pair.
            self.take(msgspec.convert(json.loads(data.decode(errors="replace")), self.decoder.type))
        else:
            self._splitter.stray += data

    def block(self, key: Hashable, kind: type[Text | Reasoning | ToolCall]) -> Block:
        return self.blocks.get((kind, key)) or self.blocks.setdefault((kind, key), Block(kind))

    def say(self, text: str, key: Hashable = None) -> None:
        self.block(key, Text).pieces.append(text)
        self.emit(TextDelta(clean(text)))

    def think(self, text: str, key: Hashable = None) -> None:
        self.block(key, Reasoning).pieces.append(text)
        self.emit(ReasoningDelta(clean(text)))

    @property
    def cut(self) -> bool:
        return self.finish in self.cut_reasons

    def parts(self) -> tuple[Part, ...]:
        """The reply, once the stream is over, or a `Failure` if it is not a whole one."""
        if self.finish in self.refusal_reasons:
            raise Failure("refusal", f"{self.finish}. {self.explanation}")
        if self.finish in self.retry_reasons:
            raise Failure("cut", f"{self.finish}. {self.explanation}")
        if not self.finish and not (self.ended and self.blocks):
            raise self._unfinished()
        blocks = self.blocks.values()
        return tuple(b.part(self.cut) for b in blocks if b.pieces or b.opaque or b.kind is ToolCall)

    def _unfinished(self) -> Failure:
        stray = bytes(self._splitter.stray[:4096])
        if b'"error"' in stray or stray.startswith(b"error:"):
            return classify(stray.removeprefix(b"error:"))
        if stray and not self.blocks:
            start = stray[:120].decode(errors="replace")
            return Failure("rejected", f"its answer is not an event stream: {start}")
        return Failure("cut", "the stream ended early")


def new_call_id() -> str:
    """A server's own ids may be blank, or repeat."""
    return f"call_{os.urandom(8).hex()}"


def failed(error: Any) -> Failure:
    """The failure that an error object inside a 200 stands for."""
    return classify(json.dumps({"error": error}, ensure_ascii=False).encode(errors="replace"))


def counted(
    prompt: int | None, output: int | None, cached: int | None, written: int | None
) -> Usage:
    """Usage from a server whose prompt count includes what it read from and wrote to its cache."""
    cached, written = cached or 0, written or 0
    return Usage(max(0, (prompt or 0) - cached - written), cached, written, output or 0)
