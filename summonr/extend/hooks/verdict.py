"""What a hook decided, whatever it is written in."""

from typing import Any, Literal

from msgspec import Struct

from summonr.ports import Ruling

OPENING = ("session_start", "user_prompt")
"""The events whose plain output goes to the model."""


class Exit(Struct, frozen=True):
    status: int
    stdout: str
    stderr: str

    @property
    def failure(self) -> str:
        return f"exited {self.status}. {self.stderr}".strip()


class Verdict(Struct, frozen=True):
    action: Literal["allow", "ask", "deny"] = "allow"
    """At `stop`, to deny is to keep the turn going."""
    reason: str = ""
    context: str = ""
    """For the model."""
    note: str = ""
    """For the user."""
    arguments: dict[str, Any] | None = None
    halt: str = ""
    """Why the whole run must end."""


def of_exit(event: str, done: Exit) -> Verdict:
    """summonr's dialect."""
    if done.status == 0:
        return Verdict(context=done.stdout if event in OPENING else "")
    if event == "pre_tool" or (done.status == 2 and event in ("stop", "user_prompt")):
        return Verdict("deny", done.stderr or done.stdout)
    return Verdict(note=done.failure)


def of_value(event: str, value: object) -> Verdict:
    """What a function returned."""
    if isinstance(value, Ruling):
        return Verdict(value.action, value.reason, arguments=value.arguments)
    if value is False and event in ("pre_tool", "user_prompt"):
        return Verdict("deny")
    if value and isinstance(value, str):
        return Verdict("deny", value) if event in ("pre_tool", "stop") else Verdict(context=value)
    if event == "pre_tool" and value not in (None, True, ""):
        raise TypeError(f"it returned {type(value).__name__}, not None, a bool, a str or a Ruling")
    return Verdict()
