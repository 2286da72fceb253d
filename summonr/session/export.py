"""A session as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from summonr.messages import Message
from summonr.session.records import Said, Summarised, TurnEnded

if TYPE_CHECKING:
    from summonr.session.session import Session


def markdown(session: Session) -> str:
    blocks = [f"# Session {session.short_id}"]
    facts = {"Name": session.name, "Workspace": session.workspace}
    blocks.append(_fenced("\n".join(f"{key}: {value}" for key, value in facts.items() if value)))
    speaker = ""
    for record in session.records():
        match record:
            case Said(message):
                if message.role not in ("tool", speaker):
                    speaker = message.role
                    blocks.append(f"## {speaker.title()}")
                blocks += _blocks(message)
            case Summarised(text):
                blocks += ["From here the model saw this summary of the above:", _fenced(text)]
            case TurnEnded(status=status) if status != "done":
                blocks.append(f"*The turn ended as {status}.*")
    return "\n\n".join(blocks) + "\n"


def _blocks(message: Message) -> Iterator[str]:
    if message.role == "tool":
        yield "Error:" if message.failed else "Result:"
        yield _fenced(message.text)
    elif text := message.text:
        # A reply is Markdown, but HTML or an open fence in it must not take over the page.
        is_safe = not re.search(r"<[A-Za-z/!?]", _prose(text)) and "```" not in _prose(text)
        yield text if is_safe else _fenced(text)
    for image in message.images:
        yield f"*An image of {len(image.data):,} bytes.*"
    for call in message.calls:
        yield "Call:"
        yield _fenced(f"{call.name} {call.arguments}")


def _prose(text: str) -> str:
    """`text` without its closed code blocks and code spans."""
    return re.sub(r"(?ms)^```[^`\n]*$.*?^```$|(?<!`)`[^`\n]+`(?!`)", "", text)


def _fenced(text: str) -> str:
    fence = "`" * max(map(len, re.findall("```+", text)), default=2) + "`"
    return f"{fence}text\n{text.rstrip()}\n{fence}"
