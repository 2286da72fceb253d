"""The conversation in Claude Code's transcript format, which its hooks parse."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from summonr.config.files import replace_file
from summonr.errors import SummonrError
from summonr.extend.hooks import claude
from summonr.extend.hooks.patches import per_file
from summonr.extend.json_file import Json
from summonr.messages import Message, ToolCall
from summonr.session import Session
from summonr.tools.context import Site


class Transcript:
    """A file beside the journal, brought up to date only when such a hook is about to run."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._context: list[Message] | None = None
        self._written = 0

    def updated(self, site: Site) -> Path:
        session = self.session
        path, known = session.folder / "claude-transcript.jsonl", self._context
        self._context = None  # After a failed write, the next one starts afresh.
        with contextlib.suppress(OSError, SummonrError):  # A guard must run even without it.
            context = session.context
            if context is known and os.path.exists(path):
                with path.open("ab") as file:
                    file.write(self._lines(context[self._written :], site))
            elif os.path.exists(session.journal):
                session.folder.mkdir(0o700, exist_ok=True)
                replace_file(path, self._lines(session.messages, site))
            self._context, self._written = context, len(context)
        return path

    def _lines(self, messages: Iterable[Message], site: Site) -> bytes:
        lines = []
        for message in messages:
            role = "assistant" if message.role == "assistant" else "user"
            said = {"role": role, "content": _content(message, site)}
            lines.append({"type": role, "sessionId": self.session.id, "message": said})
        return msgspec.json.Encoder().encode_lines(lines)


def _content(message: Message, site: Site) -> str | list[Json]:
    if message.role == "user":
        return message.text
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": message.text}
        return [{"type": "tool_result", **result, "is_error": message.failed}]
    texts = [{"type": "text", "text": message.text}] if message.text else []
    return texts + [use for call in message.calls for use in _uses(call, site)]


def _uses(call: ToolCall, site: Site) -> list[Json]:
    try:
        arguments = msgspec.json.decode(call.arguments or "{}", type=Json)
        parts = per_file({"tool": call.name, "arguments": arguments})
        calls = [claude.tool_call(part, site) for part in parts]
    except Exception:  # The arguments are as the model wrote them, so anything may be wrong.
        calls = [{"tool_name": call.name, "tool_input": {}}]
    return [
        {"type": "tool_use", "id": call.id, "name": each["tool_name"], "input": each["tool_input"]}
        for each in calls
    ]
