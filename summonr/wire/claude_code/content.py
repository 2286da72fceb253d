"""Messages as the content that Claude Code takes."""

from collections.abc import Iterator, Sequence

from summonr.messages import Image, Message, Text, ToolCall
from summonr.wire.anthropic import block
from summonr.wire.claude_code.program import SERVER
from summonr.wire.codec import Json, in_base64

TOOL_PREFIX = f"mcp__{SERVER}__"

_OPENING = "This conversation began elsewhere. Here is its record so far."
_CLOSING = "That is the end of the record. Go on from there, and call tools in the ordinary way."


def prompt(messages: Sequence[Message], record: Sequence[Message] = ()) -> Json:
    """The line that sends the user's `messages`, after a `record` of what Claude Code missed."""
    parts = [*_record(record), *(part for message in messages for part in message.parts)]
    content = [
        block(p) for p in parts if isinstance(p, Image) or (isinstance(p, Text) and p.text.strip())
    ]
    message = {"role": "user", "content": content or [{"type": "text", "text": "(empty)"}]}
    # Without `client_composed`, a leading slash runs one of Claude Code's own commands.
    return {"type": "user", "message": message, "client_composed": True}


def tool_result(message: Message) -> Json:
    images = [
        {"type": "image", "mimeType": i.media_type, "data": in_base64(i)} for i in message.images
    ]
    text = {"type": "text", "text": message.text or "(empty)"}
    return {"content": [text, *images], "isError": message.failed}


def _record(messages: Sequence[Message]) -> Iterator[Text | Image]:
    if messages:
        yield Text(_OPENING)
        for message in messages:
            tag = "tool_result" if message.role == "tool" else message.role
            attributes = f' id="{message.call_id}"' if message.call_id else ""
            attributes += ' failed="true"' if message.failed else ""
            body = "\n".join(filter(None, [_inert(message.text), *map(_call, message.calls)]))
            yield Text(f"<past_{tag}{attributes}>\n{body}\n</past_{tag}>")
            yield from message.images
        yield Text(_CLOSING)


def _call(call: ToolCall) -> str:
    attributes = f'id="{call.id}" name="{TOOL_PREFIX}{_inert(call.name)}"'
    return f"<past_call {attributes}>{_inert(call.arguments)}</past_call>"


def _inert(text: str) -> str:
    """A file that a tool read must not be able to close its tag and speak as the user."""
    return text.replace("<past_", "&lt;past_").replace("</past_", "&lt;/past_")
