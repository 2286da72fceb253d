"""`Session`: the stored record of a conversation."""

from __future__ import annotations

import builtins
import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from summonr.config import Config, expect
from summonr.errors import SessionError
from summonr.messages import Message, Prefix, Text, Usage, clean
from summonr.session import catalog
from summonr.session import records as r
from summonr.session.context import Context
from summonr.session.journal import SHORT_ID, Journal, MemoryJournal, encode, in_use, read_header
from summonr.session.profile import Profile
from summonr.session.retention import remove
from summonr.session.state import State, Turn

_UNKNOWN_OUTCOME = (
    "The run was interrupted before this call's result was recorded, so its outcome is unknown. "
    "It was not run again. Check its effects before you repeat it."
)


class Session:
    """Get one from `load`, `open`, `list`, `last` or a result. It is read when first needed."""

    def __init__(self, journal: Journal) -> None:
        self.id, self.config, self._journal = journal.id, journal.config, journal
        if journal.unwritten:
            self._header = journal.unwritten
        self._names: Mapping[str, str] | None = None  # From `list`. It saves reading the journal.
        self._loaded: State | None = None
        self._damaged = 0
        self._writing = False
        self._mutex = threading.RLock()

    @classmethod
    def new(cls, workspace: str | Path, config: Config) -> Session:
        """A session that is stored with its first record."""
        return cls(Journal.new(workspace, config))

    @classmethod
    def scratch(cls, workspace: str | Path, config: Config) -> Session:
        """A session that is never stored."""
        session = cls(MemoryJournal.new(workspace, config))
        session._writing = True  # It has no other writer, and no crash to clear up after.
        return session

    @classmethod
    def load(cls, ref: str, config: Config | None = None) -> Session:
        """The session with this name, id or id prefix, archived or not."""
        config = config or Config.load()
        session = cls(Journal(config, catalog.resolve(config, expect("session", ref, str))))
        session._header  # noqa: B018  (a foreign or newer journal is refused now)
        return session

    @classmethod
    def open(
        cls, name: str, config: Config | None = None, *, workspace: str | Path = "."
    ) -> Session:
        """The session with exactly this name, created for `workspace` if there is none."""
        config = config or Config.load()
        name = _checked(name, config)
        if not (id := catalog.named(config, name)):
            session = cls.new(Path(workspace).resolve(), config)
            session.append(r.Named(name))
            if (id := catalog.claim(config, name, session.id)) == session.id:
                return session
            session.delete()  # Another process created it first.
        return cls(Journal(config, id))

    @classmethod
    def list(
        cls, config: Config | None = None, *, archived: bool = False
    ) -> builtins.list[Session]:
        """The stored sessions, latest first. Archived ones are left out unless asked for."""
        config = config or Config.load()
        sessions = [cls(Journal(config, id)) for id in catalog.latest(config, archived=archived)]
        names = catalog.names(config)
        for session in sessions:
            session._names = names
        return sessions

    @classmethod
    def last(cls, workspace: str | Path = ".", config: Config | None = None) -> Session:
        """The session that last worked in `workspace`."""
        config, folder = config or Config.load(), clean(str(Path(workspace).resolve()))
        for archived in (False, True):  # The archive is read only if it has to be.
            for id in catalog.latest(config, archived=archived):
                session = cls(Journal(config, id))
                with contextlib.suppress(SessionError):
                    if session._header.workspace == folder:
                        return session
        raise SessionError(
            f"No session has worked in {folder}. Start one, or pick one from `summonr sessions`."
        )

    def __repr__(self) -> str:
        return f"<Session {self.short_id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Session) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        # Only where it is stored: a config may hold keys.
        return _unpickle, (self.config.home, self.id, self._journal.unwritten)

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID]

    @property
    def name(self) -> str | None:
        if self._loaded or self._names is None:
            return self._state.name
        return self._names.get(self.id)

    @property
    def workspace(self) -> Path:
        """The folder that it began in."""
        return Path(self._header.workspace)

    @property
    def folder(self) -> Path:
        return self._journal.folder

    @property
    def journal(self) -> Path:
        return self._journal.path

    @property
    def archived(self) -> bool:
        return not self.journal.exists() and self._journal.archive.exists()

    @property
    def messages(self) -> builtins.list[Message]:
        """Every message of the live turns, whole, whatever compaction has done."""
        return [record.message for record in self.records() if isinstance(record, r.Said)]

    def records(self, *, undone: bool = False) -> Iterator[r.Record]:
        """The journal's records in order, without those of undone turns unless asked."""
        if undone:
            return self._journal.records()
        state = self._state if self._writing else self._catch_up()
        return state.live(self._journal.replay())

    @property
    def usage(self) -> Usage:
        return self._state.usage

    @property
    def cost(self) -> float | None:
        """Dollars, or `None` when a model had no price."""
        return self._state.cost

    @property
    def turns(self) -> builtins.list[Turn]:
        """The turns that are not undone, oldest first."""
        return self._state.turns

    @property
    def undone(self) -> builtins.list[Turn]:
        """The turns that can be redone. The last is next."""
        return self._state.undone

    @property
    def notes(self) -> Mapping[str, Any]:
        return self._state.notes

    @property
    def view(self) -> Context:
        """The context with its measurements, for compaction."""
        state = self._state
        if state.stale:
            with self._mutex:
                state.rebuild(self._journal.replay())
        return state.context

    @property
    def context(self) -> builtins.list[Message]:
        """What the model sees. The same list grows until compaction, undo or redo replaces it."""
        return self.view.messages

    @property
    def prefix(self) -> Prefix | None:
        return self.view.prefix

    @property
    def prompt_tokens(self) -> int:
        """An estimate of the next request."""
        return self.view.tokens

    def rename(self, name: str) -> None:
        name = _checked(name, self.config)
        with self._held():
            old = self.name
            if self._journal.unwritten and not catalog.named(self.config, name):
                self.append()  # Only a stored session can hold a name.
            if (owner := catalog.claim(self.config, name, self.id)) != self.id:
                raise SessionError(
                    f"Session {owner[:SHORT_ID]} is already named '{name}'. "
                    "Resume it with --session, or choose another name."
                )
            self.append(r.Named(name))
            if old and old != name:
                catalog.release(self.config, old, self.id)

    def fork(self, workspace: str | Path | None = None) -> Session:
        """An unnamed copy of the conversation, which goes its own way, in `workspace` if given."""
        folder = Path(workspace).resolve() if workspace else self.workspace
        copy = Session(Journal.new(folder, self.config, parent=self.id))
        copy.append(*(x for x in self.records() if not isinstance(x, _NOT_FORKED)))
        if any(turn.changes for turn in self.turns):
            from summonr.workspace.checkpoints import Checkpoints

            Checkpoints(self.workspace, self.config, self.id).copy_to(copy.id)
        return copy

    def delete(self) -> None:
        """Remove it for good, with its logs and checkpoints."""
        if self._writing:
            raise in_use(self.id)
        remove(self._journal)
        if name := catalog.names(self.config).get(self.id):
            catalog.release(self.config, name, self.id)

    def to_markdown(self) -> str:
        from summonr.session.export import markdown

        return markdown(self)

    def to_jsonl(self) -> str:
        """The journal, without damaged lines."""
        return encode([self._header, *self.records(undone=True)]).decode()

    def profile(self) -> Profile:
        """Where the time, the tokens and the money went, undone turns included."""
        return Profile.of(self._header, self.records(undone=True))

    @contextlib.contextmanager
    def writing(self, warn: Callable[[str], None] = lambda _: None) -> Iterator[None]:
        """Be the one writer, up to date with the journal, and with any crash cleared up."""
        with self._mutex:
            if self._writing:
                raise in_use(self.id)
            self._journal.lock()
            self._writing = True
        try:
            with self._mutex:
                self._mend(warn)
            yield
        finally:
            with self._mutex:
                self._writing = False
                self._journal.unlock()

    def append(self, *records: r.Record) -> None:
        """Store the records in one write. If that fails, the session is as it was."""
        with self._mutex, self._held():
            state = self._state
            self._journal.append(records)
            for record in records:
                state.apply(record)

    def _held(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._writing else self.writing()

    @cached_property
    def _header(self) -> r.Header:
        with self._journal.reading() as file:
            return read_header(file)

    @property
    def _state(self) -> State:
        return self._loaded or self._catch_up()

    def _catch_up(self) -> State:
        with self._mutex:
            state = self._loaded
            if not state or not (self._journal.offset or self._journal.unwritten):
                state = State(self.config.limit)
                self._journal.offset = self._damaged = 0
            for record in self._journal.catch_up():
                if record:
                    state.apply(record)
                else:
                    self._damaged += 1
            self._loaded = state
            return state

    def _mend(self, warn: Callable[[str], None]) -> None:
        self._catch_up()
        if self._journal.mend():
            warn(f"The last record of {self.journal} was cut short, and has been dropped.")
        if damaged := self._damaged:
            self._damaged = 0
            warn(f"Skipped {damaged} damaged line(s) of {self.journal}.")
        if calls := self.view.unanswered():
            tools = ", ".join(call.name for call in calls)
            warn(f"The last run ended during {tools}. The outcome is unknown; nothing is rerun.")
            unknown = (Text(_UNKNOWN_OUTCOME),)
            self.append(*(r.Said(Message("tool", unknown, "", c.id, failed=True)) for c in calls))
        if self.turns and self.turns[-1].status is None:
            self.append(r.TurnEnded(time.time(), "interrupted"))


_NOT_FORKED = (r.Named, r.TurnUndone, r.TurnRedone)


def _checked(name: str, config: Config) -> str:
    name, most = clean(expect("name", name, str)).strip(), config.limit.session_name_chars
    if not name or len(name) > most or not name.isprintable():
        raise SessionError(f"A session's name is one line of 1 to {most} characters. Shorten it.")
    return name


def _unpickle(home: Path, id: str, unwritten: r.Header | None) -> Session:
    return Session(Journal(Config(home=home), id, unwritten))
