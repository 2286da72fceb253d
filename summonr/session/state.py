"""A session as its records leave it: turns, totals, notes and the context."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from summonr.config import Limits
from summonr.messages import Usage, add_cost
from summonr.session import records as r
from summonr.session.context import Context
from summonr.workspace.changes import TurnChanges


class Turn(Struct):
    """The rounds from one prompt to its final reply."""

    at: float
    start: int
    """How many records came before it."""
    follows: bool = False
    """The turn before it belongs to the same run, as in a goal."""
    prompt: str = ""
    status: str | None = None
    """`None` while it runs, and after a crash until the session is next written to."""
    changes: TurnChanges | None = None


class State:
    def __init__(self, limit: Limits) -> None:
        self.name: str | None = None
        self.notes: dict[str, Any] = {}
        self.turns: list[Turn] = []
        self.undone: list[Turn] = []
        self.usage = Usage()
        self.cost: float | None = 0.0
        self.context = Context(limit)
        self.stale = False
        """An undo or a redo has put `context` out of date. `rebuild` mends it."""
        self._limit = limit
        self._count = 0
        self._dead: dict[int, int] = {}  # The start and end of each run of records taken back.

    def apply(self, record: r.Record) -> None:
        turn = self.turns[-1] if self.turns else None
        match record:
            case r.Said(message):
                if turn and not turn.prompt and message.role == "user":
                    turn.prompt = message.text
            case r.Spent(spend):
                self.usage += spend.usage
                self.cost = add_cost(self.cost, spend.cost)
            case r.TurnBegun(at, follows):
                self.turns.append(Turn(at, self._count, follows))
                self.undone.clear()
            case r.TurnEnded() if turn:
                turn.status = record.status
            case r.Checkpointed(changes) if turn:
                turn.changes = changes
            case r.TurnUndone() if turn:
                self.undone.append(self.turns.pop())
                self._dead[turn.start] = self._count
                self.stale = True
            case r.TurnRedone() if self.undone:
                self.turns.append(self.undone.pop())
                # What came after the undo, such as a compaction, was made without this turn.
                self._dead[self._dead.pop(self.turns[-1].start)] = self._count
                self.stale = True
            case r.Noted(key, None):
                self.notes.pop(key, None)
            case r.Noted(key, value):
                self.notes[key] = value
            case r.Named(name):
                self.name = name
        if not self.stale:
            self.context.apply(record)
        self._count += 1

    def live(self, records: Iterable[r.Record]) -> Iterator[r.Record]:
        """The whole journal's `records`, without those of undone turns."""
        dead_until = 0
        for index, record in enumerate(records):
            dead_until = max(dead_until, self._dead.get(index, 0))
            if index >= dead_until or type(record) is r.PrefixSet:
                yield record

    def rebuild(self, records: Iterable[r.Record]) -> None:
        context = Context(self._limit)
        for record in self.live(records):
            context.apply(record)
        self.context, self.stale = context, False
