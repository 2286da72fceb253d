"""The records of a journal, one JSON object a line. Stored sessions depend on these names."""

from typing import Any

from msgspec import Struct

from summonr.messages import Message, Prefix, Role, Usage
from summonr.workspace.changes import TurnChanges

VERSION = 1


class _Record(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Header(_Record, frozen=True, tag="session"):
    """The first line."""

    version: int
    id: str
    workspace: str
    at: float
    parent: str | None = None
    """The session that this one was forked from."""


class Named(_Record, frozen=True, tag="name"):
    name: str | None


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
    follows: bool = False
    """The turn before it belongs to the same run."""


class TurnEnded(_Record, frozen=True, tag="turn_end"):
    at: float
    status: str
    """A result's status, `error`, or `interrupted` when its process died."""


class Said(_Record, frozen=True, tag="message"):
    message: Message
    secs: float = 0.0
    """For a tool result, how long the call ran."""


class Spent(_Record, frozen=True, tag="spend"):
    """Precedes the reply that it paid for. A judge's or a child agent's stands alone."""

    spend: Spend
    reply: Message | None = None
    """The reply to a request that stands alone, so that the session can be replayed."""
    cut: bool = False
    """The output limit ended the reply."""


class Noted(_Record, frozen=True, tag="note"):
    """State that a resumed session needs. The last value of a key holds; `None` clears it."""

    key: str
    value: Any


class Checkpointed(_Record, frozen=True, tag="checkpoint"):
    """What the latest turn did to files. A later one in the same turn replaces it."""

    changes: TurnChanges


class TurnUndone(_Record, frozen=True, tag="undo"):
    """Takes back the latest live turn."""

    at: float


class TurnRedone(_Record, frozen=True, tag="redo"):
    """Brings back the turn that was undone last."""

    at: float


class Cleared(_Record, frozen=True, tag="clear"):
    """Cuts each tool result to `keep_bytes`, except in the last `spare` messages."""

    spare: int
    keep_bytes: int = 0


class Summarised(_Record, frozen=True, tag="summary"):
    """`text` replaces all but the turn's prompts and the last `spare` messages."""

    text: str
    spare: int


Record = (
    Named
    | PrefixSet
    | TurnBegun
    | TurnEnded
    | Said
    | Spent
    | Noted
    | Checkpointed
    | TurnUndone
    | TurnRedone
    | Cleared
    | Summarised
)
