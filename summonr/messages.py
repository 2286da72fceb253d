"""What is said to and by a model, in no provider's format. Journals store these as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

__all__ = ["Image", "Message", "Usage", "size"]

Role = Literal["scout", "implement", "review", "judge", "summary"]
_FRAMING_BYTES = 32
_IMAGE_BYTES = 6400  # Providers scale an image down to about 1,600 tokens, whatever its file size.


class _Part(Struct, frozen=True, omit_defaults=True, tag_field="type", gc=False):
    """A piece of a message. An `opaque` field is provider data for the message's origin only."""


class Text(_Part, frozen=True, tag="text"):
    text: str
    opaque: dict[str, Any] | None = None


class Image(_Part, frozen=True, tag="image"):
    data: bytes
    media_type: str

    @classmethod
    def sniff(cls, data: bytes) -> "Image | None":
        """`data` as an image if its bytes are PNG, JPEG, GIF or WebP, which every wire takes."""
        if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
            return cls(data, "image/webp")
        starts = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}
        starts |= {b"GIF87a": "gif", b"GIF89a": "gif"}
        return next(
            (cls(data, f"image/{k}") for s, k in starts.items() if data.startswith(s)), None
        )


class Reasoning(_Part, frozen=True, tag="reasoning"):
    text: str
    opaque: dict[str, Any] | None = None


class ToolCall(_Part, frozen=True, tag="call"):
    id: str
    """Ours, and unique in the session."""
    name: str
    arguments: str
    """JSON as the model wrote it, which may be cut or invalid."""
    wire_id: str = ""
    """The provider's id, which may be blank or repeated."""
    opaque: dict[str, Any] | None = None


Part = Text | Image | Reasoning | ToolCall


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    origin: str = ""
    """For a reply, the `Endpoint.origin` that wrote it."""
    call_id: str = ""
    """For a tool result, the `ToolCall.id` that it answers."""
    failed: bool = False

    @classmethod
    def user(cls, text: str, *more: Text | Image) -> "Message":
        return cls("user", (Text(clean(text)), *more))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Prefix(Struct, frozen=True):
    """What every request of a session starts with."""

    system: str
    tools: tuple[ToolSpec, ...] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts that do not overlap. `estimated` is set when a server reported none."""

    input: int = 0
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    estimated: bool = False

    @property
    def prompt(self) -> int:
        return self.input + self.cached + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.cached + other.cached,
            self.cache_write + other.cache_write,
            self.output + other.output,
            self.estimated or other.estimated,
        )


class Tab(Protocol):
    """The account of one request, for a model that may take several attempts at it."""

    async def reserve(self) -> int | None:
        """Before each attempt: the most output that the budget allows, if it sets a limit."""

    def charge(self, usage: Usage, cost: float | None) -> None:
        """Count an attempt. One that broke off is billed too."""


class Request(Struct, frozen=True):
    prefix: Prefix
    messages: Sequence[Message]
    """The same list object as in the last request means that it has only been appended to."""
    cache_key: str
    """Routes a session's requests to one warm cache."""
    max_tokens: int | None = None
    """A budget's clamp on the output, when that is below the endpoint's own limit."""
    workspace: Path | None = None
    """Where the tools work. A model that is a program is started there."""
    tab: Tab | None = None


class Reply(Struct, frozen=True):
    message: Message
    usage: Usage
    cut: bool = False
    """The output limit ended it."""
    cost: float | None = None
    """Dollars, at the price of the endpoint that answered."""


def add_cost(total: float | None, cost: float | None) -> float | None:
    """A sum of dollars, which is unknown once any part of it has no price."""
    return None if total is None or cost is None else total + cost


def size(message: Message) -> int:
    """About how many bytes of prompt `message` is worth."""
    return _FRAMING_BYTES + sum(map(_part_size, message.parts))


def _part_size(part: Part) -> int:
    if isinstance(part, Image):
        return _IMAGE_BYTES
    text = part.name + part.arguments if isinstance(part, ToolCall) else part.text
    return len(text) if text.isascii() else len(text.encode())


def clean(text: str) -> str:
    """`text` without lone surrogates, which no JSON encoder or provider accepts."""
    return text if text.isascii() else text.encode(errors="replace").decode()
