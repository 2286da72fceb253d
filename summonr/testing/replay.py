"""Turns a stored session back into the replies that its models gave."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from summonr.config import Config
from summonr.errors import SessionError
from summonr.messages import Message, Reasoning
from summonr.session import Session
from summonr.session.journal import decode, read_header
from summonr.session.records import Said, Spent
from summonr.testing.script import Speech, call, reply


def replies(source: Session | str | Path) -> Iterator[Speech]:
    session, paid = _session(source), None
    for record in session.records():
        if isinstance(record, Spent):
            paid = record
            if record.reply:
                yield _speech(record.reply, record, session.workspace)
        elif isinstance(record, Said) and record.message.role == "assistant" and paid:
            yield _speech(record.message, paid, session.workspace)


def _speech(message: Message, paid: Spent, workspace: Path) -> Speech:
    return reply(
        message.text,
        calls=[call(c.name, _relative(c.arguments, workspace)) for c in message.calls],
        reasoning="".join(part.text for part in message.parts if isinstance(part, Reasoning)),
        usage=paid.spend.usage,
        cut=paid.cut,
    )


def _relative(arguments: str, workspace: Path) -> str:
    """An absolute path would send the replay's edits to the original folder."""
    plain = arguments
    with contextlib.suppress(ValueError):  # JSON has several spellings of "é" and of "/".
        plain = json.dumps(json.loads(arguments))
    root = re.escape(json.dumps(str(workspace))[1:-1]) + r"(?![\w.-]|\\u)"
    moved, count = re.subn(root, ".", plain)
    return moved if count else arguments


def _session(source: Session | str | Path) -> Session:
    if isinstance(source, Session):
        return source
    if isinstance(source, str) and not source.endswith(".jsonl"):
        return Session.load(source)
    try:
        with open(source, "rb") as file:
            session = Session.scratch(read_header(file).workspace, Config())
            records = [decode(line) for line in file if not line.isspace()]
    except OSError as error:
        raise SessionError(
            f"Cannot read {source}: {error.strerror}. Save one with `summonr export --json`."
        ) from None
    if None in records:
        raise SessionError(f"{source} has a damaged line. Export the session again.")
    session.append(*filter(None, records))
    return session
