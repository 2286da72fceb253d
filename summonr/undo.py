"""Undo, redo and diffs of a session's turns. None of them needs a model."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from summonr.errors import ConfigError, SessionError
from summonr.session import Session, Turn
from summonr.session.records import TurnRedone, TurnUndone
from summonr.workspace.checkpoints import Checkpoints, Restored, workspace_diff

__all__ = ["Undone", "redo", "turn_diff", "undo", "workspace_diff"]

_PROMPT_CHARS = 60
_FILES_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Undone:
    """What an undo or a redo did."""

    action: Literal["undo", "redo"]
    prompt: str
    """The turn's prompt."""
    restored: list[str]
    """The files that were written or removed."""
    left: dict[str, str]
    """The turn's paths that were not touched, each with the reason."""
    notes: list[str]
    """Branches that moved, and whatever else the user should know."""

    def __str__(self) -> str:
        prompt = " ".join(self.prompt.partition("\n\n")[0].split())
        prompt = prompt if len(prompt) <= _PROMPT_CHARS else f"{prompt[:_PROMPT_CHARS]}..."
        lines = [f"Restored {path}" for path in self.restored[:_FILES_SHOWN]]
        if len(self.restored) > _FILES_SHOWN:
            lines.append(f"Restored {len(self.restored) - _FILES_SHOWN:,} more files")
        lines += [f"Left {path}: {reason}" for path, reason in sorted(self.left.items())]
        verb = "Undid" if self.action == "undo" else "Redid"
        return "\n  ".join([f'{verb} "{prompt}"', *lines, *self.notes])


def undo(session: Session) -> Undone:
    """Take back the session's last turn: its changes to files, and its part of the conversation."""
    with session.writing():
        if not session.turns:
            raise SessionError(f"Session {session.short_id} has no turn to undo.")
        return _rewind(session, session.turns[-1], "undo")


def redo(session: Session) -> Undone:
    """Bring back the turn that `undo` last took."""
    with session.writing():
        if not session.undone:
            raise SessionError(
                f"Session {session.short_id} has no turn to redo. "
                "An undone turn can come back only until the next one starts."
            )
        return _rewind(session, session.undone[-1], "redo")


def turn_diff(
    session: Session,
    turn: int | Literal["last", "session"] = "last",
    *,
    path: str | Path | None = None,
    stat: bool = False,
) -> str:
    """The diff of one turn, counted from 1, or of all. `path` is taken from the workspace."""
    turns = session.turns
    if turn == "last":
        turns = turns[-1:]
    elif isinstance(turn, int) and 1 <= turn <= len(turns):
        turns = [turns[turn - 1]]
    elif turn != "session":
        raise ConfigError(
            f"Session {session.short_id} has {len(turns)} turn(s), and no turn {turn!r}. "
            "Give a number from 1, 'last' or 'session'."
        )
    inner = Path(os.path.relpath(session.workspace / (path or ""), session.workspace)).as_posix()
    changes = [each.changes for each in turns if each.changes]
    return _checkpoints(session).compare(changes, path=inner, stat=stat)[1]


def _rewind(session: Session, turn: Turn, action: Literal["undo", "redo"]) -> Undone:
    # Files come first: if this is cut short, the same call finishes it.
    files = Restored()
    if turn.changes:
        files = _checkpoints(session).restore(turn.changes, forward=action == "redo")
    session.append((TurnUndone if action == "undo" else TurnRedone)(time.time()))
    earlier = ["Earlier turns of the same run are still in place. Undo again for each."]
    notes = files.notes + (earlier if turn.follows and action == "undo" else [])
    return Undone(action, turn.prompt, files.restored, files.left, notes)


def _checkpoints(session: Session) -> Checkpoints:
    return Checkpoints(session.workspace, session.config, session.id)
