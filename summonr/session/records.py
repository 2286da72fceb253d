"""The records of a journal, one JSON object a line. Stored sessions depend on these names."""

from typing import Any

from msgspec import Struct

from summonr.messages import Message, Prefix, Role, Usage


class _Record(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Spend(Struct, frozen=True, omit_defaults=True):
    """What one model request took."""

    role: Role
    model: str
    usage: Usage
    cost: float | None
    secs: float


class PrefixSet(_Record, frozen=True, tag="prefix"):
    prefix: Prefix


class TurnBegun(_Record, frozen=True, tag="turn"):
    at: float


class TurnEnded(_Record, frozen=True, tag="turn_end"):
    at: float
    status: str
    """A result's status, or `error`."""


class Said(_Record, frozen=True, tag="message"):
    message: Message
    secs: float = 0.0
    """For a tool result, how long the call ran."""


class Spent(_Record, frozen=True, tag="spend"):
    """Precedes the reply that it paid for. A judge's or a child agent's stands alone."""

    spend: Spend


class Noted(_Record, frozen=True, tag="note"):
    """State that a resumed session needs. The last value of a key holds; `None` clears it."""

    key: str
    value: Any
