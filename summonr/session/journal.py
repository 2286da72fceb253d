"""A session's file: reading it, appending to it, and moving it to and from the archive."""

import contextlib
import functools
import os
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Self, cast

import msgspec

from summonr.config import Config
from summonr.config.files import replace_file
from summonr.errors import SessionError
from summonr.messages import clean
from summonr.session.lock import try_lock, unlock_and_close
from summonr.session.records import VERSION, Header, Record

FILE = "journal.jsonl"
ARCHIVED = ".jsonl.gz"
SHORT_ID = 12
_HEADER_BYTES = 1 << 16
_BOM = b"\xef\xbb\xbf"
_UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)
_encoder = msgspec.json.Encoder()


class _Stamp(msgspec.Struct):
    """The part of a header that no later version may change."""

    type: str
    version: int


@functools.cache
def _decoder() -> msgspec.json.Decoder[Record]:
    return msgspec.json.Decoder(Record)


def decode(line: bytes) -> Record | None:
    try:
        return _decoder().decode(line)
    except _UNREADABLE:
        return None


def encode(records: Sequence[Record | Header]) -> bytes:
    try:
        return _encoder.encode_lines(records)
    except UnicodeEncodeError:  # A lone surrogate, as in a file name that is not UTF-8.
        import json

        lines = (json.dumps(msgspec.to_builtins(r), ensure_ascii=False) + "\n" for r in records)
        return clean("".join(lines)).encode()


def read_header(file: IO[bytes]) -> Header:
    line = file.readline(_HEADER_BYTES).removeprefix(_BOM)
    try:
        stamp = msgspec.json.decode(line, type=_Stamp)
        if stamp.type == "session" and stamp.version > VERSION:
            raise SessionError(
                f"{file.name} has journal format {stamp.version}, and this summonr reads up to "
                f"{VERSION}. Upgrade summonr to open it."
            )
        return msgspec.json.decode(line, type=Header)
    except _UNREADABLE:
        raise SessionError(
            f"{file.name} is not a summonr journal: its first line is no session header. "
            "Restore it from a backup, or start a new session."
        ) from None


class Journal:
    """Knows how far this process has read. A file is open only between `lock` and `unlock`."""

    def __init__(self, config: Config, id: str, header: Header | None = None) -> None:
        self.config = config
        self.id = id
        self.unwritten = header
        """A new session's header, which goes out with the first append."""
        self.offset = 0
        self._file: IO[bytes] | None = None

    @classmethod
    def new(cls, workspace: str | Path, config: Config, parent: str | None = None) -> Self:
        # Random from its first character, so a short prefix is enough, with no leading zero.
        id = os.urandom(24).hex().lstrip("0")[:32]
        return cls(config, id, Header(VERSION, id, str(workspace), time.time(), parent))

    @property
    def folder(self) -> Path:
        return self.config.home / "sessions" / self.id

    @property
    def path(self) -> Path:
        return self.folder / FILE

    @property
    def archive(self) -> Path:
        return self.config.home / "archive" / (self.id + ARCHIVED)

    @property
    def _name(self) -> str:
        """`path`, several times faster, for starting thousands of agents."""
        return f"{self.config.home}/sessions/{self.id}/{FILE}"

    @contextlib.contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        try:
            with self._open_to_read() as file:
                yield file
        except FileNotFoundError:
            raise self._gone() from None
        except (OSError, EOFError, zlib.error) as error:
            raise SessionError(
                f"Cannot read session {self.id} in {self.config.home}: {error}. "
                "Check the file's permissions, or restore it from a backup."
            ) from None

    def _open_to_read(self) -> IO[bytes]:
        try:
            return open(self._name, "rb")
        except FileNotFoundError:
            import gzip

            return cast(IO[bytes], gzip.open(self.archive))

    def _gone(self) -> SessionError:
        return SessionError(f"Session {self.id} has been deleted. Start a new one.")

    def catch_up(self) -> Iterator[Record | None]:
        """The records not yet read. `None` stands for a damaged line."""
        for end, record in self._read(self.offset):
            self.offset = end
            yield record

    def replay(self) -> Iterator[Record]:
        """Again, the records read so far."""
        for end, record in self._read(0):
            if end > self.offset:
                return
            if record:
                yield record

    def records(self) -> Iterator[Record]:
        """All that are stored, read or not."""
        return (record for _, record in self._read(0) if record)

    def _read(self, offset: int) -> Iterator[tuple[int, Record | None]]:
        if self.unwritten:
            return
        with self.reading() as file:
            read_header(file)
            offset = file.seek(max(offset, file.tell()))
            for line in file:
                offset += len(line)
                record = decode(line)
                # A last line that is cut short may still be on its way from a writer.
                if record or (line.endswith(b"\n") and not line.isspace()):
                    yield offset, record

    def lock(self, *, restore: bool = True) -> None:
        """Become the one writer, bringing the journal back from the archive if it is there."""
        if self.unwritten:
            return
        try:
            try:
                file = open(self._name, "r+b", buffering=0)  # noqa: SIM115
            except FileNotFoundError:
                if not restore:
                    return
                self._restore()
                file = open(self._name, "r+b", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._cannot_write(error) from None
        if not try_lock(file):
            file.close()
            raise in_use(self.id)
        self._file = file
        status = os.fstat(file.fileno())
        if status.st_nlink == 0:  # Archived or deleted since it was opened.
            self.unlock()
            self.lock(restore=restore)
        elif status.st_size < self.offset:  # Edited by hand, so what was read no longer holds.
            self.offset = 0

    @property
    def locked(self) -> bool:
        return self._file is not None

    def unlock(self) -> None:
        if file := self._file:
            self._file = None
            unlock_and_close(file)

    def mend(self) -> int:
        """After `catch_up`: end the file on a whole line. Returns how many bytes that cost."""
        if not (file := self._file):
            return 0
        try:
            if not self.offset:
                read_header(file)
                self.offset = file.tell()
            file.seek(self.offset - 1)
            last, rest = file.read(1), file.read()
            if rest:
                file.truncate(self.offset)
            file.seek(self.offset)
        except OSError as error:
            raise self._cannot_write(error) from None
        if last != b"\n":
            self._write(b"\n")
        return len(rest.strip())

    def append(self, records: Sequence[Record]) -> None:
        if self.unwritten:
            self._create(encode([self.unwritten, *records]))
        else:
            self._write(encode(records))

    def _write(self, data: bytes) -> None:
        """All of `data`, or none of it."""
        file = self._file
        assert file
        try:
            written = file.write(data)
            while written < len(data):
                written += file.write(data[written:])
        except OSError as error:
            with contextlib.suppress(OSError):
                file.truncate(file.seek(self.offset))
            raise self._cannot_write(error) from None
        self.offset += written

    def _create(self, data: bytes) -> None:
        name = self._name
        try:
            try:
                os.mkdir(os.path.dirname(name), 0o700)
            except (FileNotFoundError, FileExistsError, NotADirectoryError):
                self.config.folder("sessions", self.id)
            self._file = open(name, "x+b", buffering=0, opener=private)  # noqa: SIM115
        except OSError as error:
            raise self._cannot_write(error) from None
        try:
            if not try_lock(self._file):
                raise in_use(self.id)
            self._write(data)
        except SessionError:
            self.unlock()
            os.unlink(name)
            raise
        self.unwritten = None

    def _cannot_write(self, error: OSError) -> SessionError:
        return SessionError(
            f"Cannot write {self.path}: {error.strerror}. Earlier records are intact. "
            "Check the free space and the permissions, then resume the session."
        )

    def store(self) -> None:
        """Under the lock: put a compressed copy in the archive, dated as the journal is."""
        import gzip

        self.config.folder("archive")
        changed = self.path.stat().st_mtime
        replace_file(self.archive, gzip.compress(self.path.read_bytes(), compresslevel=6))
        os.utime(self.archive, (changed, changed))

    def _restore(self) -> None:
        with self.reading() as file:
            data = file.read()
        draft = self.config.folder("sessions", self.id) / f"{os.urandom(6).hex()}.tmp"
        replace_file(draft, data)
        try:
            with contextlib.suppress(FileExistsError):  # Another process was first, and writes.
                os.link(draft, self.path)
        finally:
            draft.unlink()
        self.archive.unlink(missing_ok=True)


class MemoryJournal(Journal):
    """For a conversation that is not kept."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._records: list[Record] = []

    def replay(self) -> Iterator[Record]:
        return iter(self._records)

    records = replay

    def append(self, records: Iterable[Record]) -> None:
        self._records += records


def private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def in_use(id: str) -> SessionError:
    return SessionError(
        f"Session {id[:SHORT_ID]} is in use by another run. Wait for that to end, "
        "or work on a copy with --fork or Session.fork()."
    )
