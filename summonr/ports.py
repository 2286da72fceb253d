"""What lower layers need from higher ones."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from summonr.events import Event
from summonr.messages import Message, Reply, Request
from summonr.result import Approval

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation
    from summonr.tools.tool import Tool, ToolOutput

Emit = Callable[[Event], None]
"""Reports an event. It never blocks, and any thread may call it."""


class Model(Protocol):
    """An endpoint, for the length of one run."""

    async def complete(self, request: Request, emit: Emit) -> Reply:
        """Stream deltas to `emit` and return the whole reply, or raise a `SummonrError`."""

    async def aclose(self) -> None: ...


class Question(Struct, frozen=True):
    """What the `answer` callback is asked.

    It returns a password as a `str`, a form as a `dict`, or `None` to decline. For a form it may
    also return `"cancel"`.
    """

    kind: Literal["password", "form"]
    source: str
    """Who asks: `sudo`, or an MCP server's name."""
    message: str
    schema: dict[str, Any] | None = None
    """A form's JSON Schema."""


Approve = Callable[[Approval], bool | Awaitable[bool]]
Answer = Callable[[Question], Any]


class Access(Struct, frozen=True):
    """What a tool call would touch, for the policy to judge. Paths are absolute and resolved."""

    command: str | None = None
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()


class Call(Struct, frozen=True):
    """A tool call with valid arguments, on its way through the gate."""

    id: str
    tool: str
    arguments: dict[str, Any]
    access: Access


class Ruling(Struct, frozen=True):
    """An extension's word on a call. It can only be stricter than the policy, never looser."""

    action: Literal["allow", "ask", "deny"] = "allow"
    reason: str = ""
    arguments: dict[str, Any] | None = None
    """Replaces the call's arguments."""


class Offer(Struct, frozen=True):
    """What an extension adds to a run."""

    tools: Sequence[Tool] = ()
    instructions: str = ""
    path: Sequence[Path] = ()
    """Folders to put on the command path."""
    env: Mapping[str, str] = {}


class Entry(Struct, frozen=True):
    """Something that an extension lets the user name in a prompt."""

    kind: Literal["command", "skill", "prompt", "resource"]
    name: str
    """As typed, after the `/` or the `@`."""
    description: str = ""


class Extension:
    """Joins in an agent's work at fixed points. Override the ones that you need."""

    identity = ""
    """Set on one that the caller passes with tools: a session's prefix is rebuilt if it changes."""

    async def offer(self, conversation: Conversation) -> Offer:
        """Called at the start of each run."""
        return Offer()

    def entries(self) -> list[Entry]:
        """For completion and listings. It starts no server."""
        return []

    async def prompt(self, message: Message) -> Message:
        """Rewrite what the user sent, or raise a `SummonrError` to refuse it."""
        return message

    async def before_tool(self, call: Call) -> Ruling | None:
        return None

    async def after_tool(self, call: Call, output: ToolOutput) -> str | ToolOutput | None:
        """Text, or text and images, to add to the result that the model reads."""
        return None

    async def before_compact(self, trigger: Literal["auto", "manual"]) -> None:
        return None

    async def before_stop(self, text: str, *, continued: bool) -> str | None:
        """A message that keeps the turn going."""
        return None

    def close(self) -> None:
        """Release everything. A finalizer may call it, on any thread, so it must not block."""
