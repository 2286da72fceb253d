"""The entries of a script."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from summonr.messages import ToolCall, Usage
from summonr.testing.request import ScriptedRequest

_serial = itertools.count(1)  # Shared, so that a resumed session never sees an id twice.


class Speech(Struct, frozen=True):
    """A reply, before a wire gives it a form."""

    deltas: tuple[str, ...]
    calls: tuple[ToolCall, ...]
    reasoning: str
    usage: Usage | None
    cut: bool
    delay: float

    @property
    def text(self) -> str:
        return "".join(self.deltas)


class Response(Struct, frozen=True):
    """An HTTP response. A number among the chunks is a pause, in seconds."""

    status: int
    headers: Mapping[str, str]
    chunks: Iterable[bytes | str | float]
    drop: bool = False
    delay: float = 0


Entry = (
    str | ToolCall | Sequence[ToolCall] | Speech | Response | Callable[[ScriptedRequest], "Entry"]
)
"""What answers one request."""


def call(tool: str, given: Mapping[str, Any] | str | None = None, /, **arguments: Any) -> ToolCall:
    """A tool call: `call("read", path="a.py")`. A `str` is sent as the JSON, valid or not."""
    if not isinstance(given, str):
        given = json.dumps({**(given or {}), **arguments}, default=str)
    return ToolCall("", tool, given)


def reply(
    text: str | Iterable[str] = "",
    *,
    calls: Sequence[ToolCall] = (),
    reasoning: str = "",
    usage: Usage | None = None,
    cut: bool = False,
    delay: float = 0,
) -> Speech:
    """A reply in full. A list for `text` is streamed one delta an item.

    `usage` follows the sizes of the request and the reply unless it is given. `cut` says that
    the output limit ended the reply, and `delay` holds it back for that many seconds.
    """
    deltas = (text,) if isinstance(text, str) else tuple(text)
    return Speech(tuple(filter(None, deltas)), tuple(calls), reasoning, usage, cut, delay)


def fail(
    status: int, body: str | bytes | Mapping[str, Any] = "", *, headers: Mapping[str, str] = {}
) -> Response:
    """An HTTP error. A `str` becomes the message of a JSON error; a dict or bytes is the body."""
    if isinstance(body, str):
        body = {"error": {"message": body or f"Scripted failure {status}."}}
    data = body if isinstance(body, bytes) else json.dumps(body)
    return Response(status, {"content-type": "application/json", **headers}, [data])


def raw(
    chunks: bytes | str | Iterable[bytes | str | float],
    *,
    status: int = 200,
    headers: Mapping[str, str] = {},
    drop: bool = False,
) -> Response:
    """Exact bytes, one write a chunk. A number pauses; `drop` breaks the connection at the end."""
    chunks = [chunks] if isinstance(chunks, bytes | str) else chunks
    return Response(status, {"content-type": "text/event-stream", **headers}, chunks, drop)


def settle(entry: Entry, request: ScriptedRequest) -> Speech | Response:
    """What `entry` answers to `request`, with an id on each call."""
    while callable(entry):
        entry = entry(request)
    if isinstance(entry, Response):
        return entry
    speech = as_speech(entry)
    calls = [structs.replace(c, id=c.id or f"call{next(_serial):05}") for c in speech.calls]
    return structs.replace(speech, calls=tuple(calls))


def as_speech(entry: object) -> Speech:
    if isinstance(entry, Speech):
        return entry
    if isinstance(entry, str):
        return reply(entry)
    calls: Sequence[Any] = entry if isinstance(entry, list | tuple) else [entry]
    if not all(isinstance(item, ToolCall) for item in calls):
        raise TypeError(
            f"{entry!r} is not a script entry. Use text, call(...), a list of calls, reply(...), "
            "fail(...), raw(...) or a function that returns one."
        )
    return reply(calls=calls)
