"""summonr's calls and messages as the updates that an editor draws."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from acp import schema as s

from summonr import Image, Message, events
from summonr.describe import plain, subject

_TITLE_CHARS = 160
_KINDS: dict[str, Literal["read", "edit", "search", "execute"]] = {
    "read": "read",
    "search": "search",
    "edit": "edit",
    "write": "edit",
    "apply_patch": "edit",
    "run_command": "execute",
}
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


def said(text: str) -> s.AgentMessageChunk:
    return s.AgentMessageChunk(session_update="agent_message_chunk", content=_text(text))


def thought(text: str) -> s.AgentThoughtChunk:
    return s.AgentThoughtChunk(session_update="agent_thought_chunk", content=_text(text))


def call_fields(id: str, tool: str, arguments: dict[str, Any], root: Path) -> dict[str, Any]:
    """What both a call and the request to allow it say."""
    path = arguments.get("path")
    return {
        "tool_call_id": id,
        "title": " ".join(plain(f"{tool} {subject(arguments)}").split())[:_TITLE_CHARS],
        "kind": _KINDS.get(tool, "other"),
        "raw_input": arguments,
        "locations": [s.ToolCallLocation(path=str(root / path))] if isinstance(path, str) else [],
    }


def started(call: events.ToolStarted, root: Path) -> s.ToolCallStart:
    fields = call_fields(call.id, call.tool, call.arguments, root)
    return s.ToolCallStart(session_update="tool_call", status="in_progress", **fields)


def progressed(id: str, **fields: Any) -> s.ToolCallProgress:
    return s.ToolCallProgress(session_update="tool_call_update", tool_call_id=id, **fields)


def finished(end: events.ToolFinished, root: Path) -> s.ToolCallProgress:
    content: list[Any] = list(_diffs(end.diff, root))
    content += [verbatim(end.output)] if end.output else []
    content += [s.ContentToolCallContent(type="content", content=_image(i)) for i in end.images]
    return progressed(end.id, status="completed" if end.ok else "failed", content=content)


def verbatim(text: str) -> s.ContentToolCallContent:
    """Editors render text as Markdown, which a tool's output is not."""
    text = plain(text).rstrip()
    fence = "`" * max(map(len, re.findall("```+", text)), default=2) + "`"
    return s.ContentToolCallContent(type="content", content=_text(f"{fence}\n{text}\n{fence}"))


def history(messages: Sequence[Message], root: Path) -> Iterator[Any]:
    """A stored conversation, as if it were happening."""
    for message in messages:
        if message.role == "user":
            contents: list[Any] = [_text(message.text), *map(_image, message.images)]
            for content in contents:
                yield s.UserMessageChunk(session_update="user_message_chunk", content=content)
        elif message.role == "tool":
            ok, images = not message.failed, tuple(message.images)
            end = events.ToolFinished(message.call_id, "", ok, message.text, "", images)
            yield finished(end, root)
        elif message.text:
            yield said(message.text)
        for call in message.calls:
            yield started(events.ToolStarted(call.id, call.name, _arguments(call.arguments)), root)


def _arguments(text: str) -> dict[str, Any]:
    """A model's JSON may be cut or invalid."""
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        return {}


def _diffs(unified: str, root: Path) -> Iterator[s.FileEditToolCallContent]:
    """Each hunk as its old and new text, which is the form that editors take."""
    rows, source, target = iter(unified.split("\n")), "", ""
    for row in rows:
        if row.startswith("--- "):
            source, target = row[4:], next(rows)[4:]
        elif header := _HUNK.match(row):
            old, new = _hunk(rows, *(int(count or 1) for count in header.groups()))
            yield s.FileEditToolCallContent(
                type="diff",
                path=str(root / (source if target == "/dev/null" else target)[2:]),
                old_text=None if source == "/dev/null" else old,
                new_text=new,
            )


def _hunk(rows: Iterator[str], old_lines: int, new_lines: int) -> tuple[str, str]:
    old: list[str] = []
    new: list[str] = []
    # By count, since a removed line can look like the next file's header.
    while (len(old) < old_lines or len(new) < new_lines) and (row := next(rows, "")):
        if row[0] in " -":
            old.append(f"{row[1:]}\n")
        if row[0] in " +":
            new.append(f"{row[1:]}\n")
    return "".join(old), "".join(new)


def _text(text: str) -> s.TextContentBlock:
    return s.TextContentBlock(type="text", text=plain(text))


def _image(image: Image) -> s.ImageContentBlock:
    data = base64.b64encode(image.data).decode()
    return s.ImageContentBlock(type="image", data=data, mime_type=image.media_type)
