"""What a run reports as it goes. Streams, `--json`, the terminal and editors all read these."""

from typing import Any, Literal

from msgspec import Struct, to_builtins

from summonr.messages import Image, Role, Usage
from summonr.result import Check, Result


class Event(Struct, frozen=True, tag_field="type"):
    """The base of every event."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def to_dict(self) -> dict[str, Any]:
        """The event as JSON-able data, with its `type`."""
        return dict(to_builtins(self))


class Started(Event, frozen=True, tag="started"):
    session: str
    endpoint: str
    model: str


class TurnStarted(Event, frozen=True, tag="turn_started"):
    role: Role


class Steered(Event, frozen=True, tag="steered"):
    """A message from `Agent.steer` has joined the conversation."""

    text: str


class TextDelta(Event, frozen=True, tag="text"):
    text: str


class ReasoningDelta(Event, frozen=True, tag="reasoning"):
    text: str


class Retrying(Event, frozen=True, tag="retrying"):
    """The request will be sent again: discard the deltas since the last `RoundFinished`."""

    reason: str
    wait_secs: float = 0.0


class RoundFinished(Event, frozen=True, tag="round_finished"):
    """A model request was answered. Its tool calls, if any, come next."""

    role: Role
    model: str
    usage: Usage
    cost: float | None
    secs: float


class ToolStarted(Event, frozen=True, tag="tool_started"):
    id: str
    tool: str
    arguments: dict[str, Any]


class ToolProgress(Event, frozen=True, tag="tool_progress"):
    """Live output of a running call."""

    id: str
    text: str


class ToolFinished(Event, frozen=True, tag="tool_finished"):
    id: str
    tool: str
    ok: bool
    output: str
    diff: str = ""
    images: tuple[Image, ...] = ()


class CheckStarted(Event, frozen=True, tag="check_started"):
    command: str


class CheckFinished(Event, frozen=True, tag="check_finished"):
    check: Check


class Judged(Event, frozen=True, tag="judged"):
    verdict: Literal["done", "continue", "stalled", "impossible"]
    reason: str


class Ledger(Event, frozen=True, tag="ledger"):
    """Where a plan of steps stands."""

    text: str


class Notice(Event, frozen=True, tag="notice"):
    """Something the user should know that does not stop the run."""

    text: str
    level: Literal["info", "warning"] = "info"


class Finished(Event, frozen=True, tag="finished"):
    """The last event of a run that did not raise."""

    result: Result[Any]

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.type, "result": self.result.to_dict()}
