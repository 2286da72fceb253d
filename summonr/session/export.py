"""A session as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from summonr.describe import plain
from summonr.messages import Message
from summonr.session.records import Said, Summarised, TurnEnded

if TYPE_CHECKING:
    from summonr.session.session import Session


def markdown(session: Session) -> str:
    blocks = [f"# Session {session.short_id}"]
    facts = {"Name": session.name, "Workspace": session.workspace}
    blocks.append(fenced("\n".join(f"{key}: {value}" for key, value in facts.items() if value)))
    speaker = ""
    for record in session.records():
        match record:
            case Said(message):
                if message.role not in ("tool", speaker):
                    speaker = message.role
                    blocks.append(f"## {speaker.title()}")
                blocks += _blocks(message)
            case Summarised(text):
                blocks += ["From here the model saw this summary of the above:", fenced(text)]
            case TurnEnded(status=status) if status != "done":
                blocks.append(f"*The turn ended as {status}.*")
    return "\n\n".join(blocks) + "\n"


def _blocks(message: Message) -> Iterator[str]:
    if message.role == "tool":
        yield "Error:" if message.failed else "Result:"
        yield fenced(message.text)
    elif text := plain(message.text):
        yield text if _is_contained(text) else fenced(text)
    for image in message.images:
        yield f"*An image of {len(image.data):,} bytes.*"
    for call in message.calls:
        yield "Call:"
        yield fenced(f"{call.name} {call.arguments}")


def _is_contained(text: str) -> bool:
    """Whether `text` has no HTML, no open fence, and no image for a viewer to fetch unasked."""
    in_code = False
    for line in text.splitlines():
        if re.fullmatch("``` *" if in_code else "```[^`]*", line):
            in_code = not in_code
            continue
        prose = "" if in_code else re.sub("`[^`]+`", "", line)
        if re.match(r"\s*(```|~~~)", line) or re.search(r"<[A-Za-z/!?]|!\[", prose):
            return False
    return not in_code


def fenced(text: str, language: str = "text") -> str:
    text = plain(text)  # First, as a control character could split a run of backticks.
    fence = "`" * max(map(len, re.findall("```+", text)), default=2) + "`"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
