"""`StateFile`: the latest value of each job, in a file that a crash cannot spoil."""

import contextlib
import os
from pathlib import Path
from typing import IO, Any, Generic, Self, TypeVar

import msgspec
from msgspec import Struct

from summonr.errors import ConfigError
from summonr.session.journal import encode, private
from summonr.session.lock import try_lock, unlock_and_close

T = TypeVar("T")
VERSION = 1
_HEADER_BYTES = 1 << 10


class _Header(Struct):
    type: str
    version: int


class _Line(Struct, Generic[T]):
    key: str
    value: T


class StateFile(Generic[T]):
    """Append-only JSON lines, of which a key's last holds. `with` makes this its one writer.

    Args:
        path: The file. It is created, with its folder, by the first `with`.
        shape: The type of the values; anything that msgspec can store.
        kind: Names the format in the first line and in errors, such as `fleet`.
    """

    def __init__(self, path: str | os.PathLike[str], shape: type[T], kind: str) -> None:
        self.path, self.kind = Path(path).expanduser(), kind
        self.values: dict[str, T] = {}
        self._decoder: Any = msgspec.json.Decoder(_Line[shape])  # type: ignore[valid-type]

    def read(self) -> dict[str, T]:
        try:
            with open(self.path, "rb") as file:
                return self._parse(file)
        except OSError as error:
            raise self._unusable(error) from None

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = open(self.path, "a+b", buffering=0, opener=private)
        except OSError as error:
            raise self._unusable(error) from None
        try:
            if not try_lock(self._file):
                raise ConfigError(f"Another {self.kind} is using {self.path}. Wait for it to end.")
            self.values = self.read()
            self._mend()
        except BaseException:
            self._file.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        unlock_and_close(self._file)

    def put(self, key: str, value: T) -> None:
        self._append(_Line(key, msgspec.to_builtins(value, enc_hook=str)))
        self.values[key] = value

    def _parse(self, file: IO[bytes]) -> dict[str, T]:
        values: dict[str, T] = {}
        if first := file.readline(_HEADER_BYTES):
            self._check(first)
        for text in file:
            with contextlib.suppress(ValueError, msgspec.DecodeError):  # Its job runs again.
                line = self._decoder.decode(text)
                values[line.key] = line.value
        return values

    def _check(self, first: bytes) -> None:
        try:
            header = msgspec.json.decode(first.decode("utf-8-sig"), type=_Header)
        except (ValueError, msgspec.DecodeError):
            header = None
        if not header or header.type != self.kind:
            raise ConfigError(f"{self.path} is not a {self.kind}'s state file. Name a new file.")
        if header.version > VERSION:
            raise ConfigError(
                f"{self.path} has state format {header.version}, and this summonr reads up to "
                f"{VERSION}. Upgrade summonr to resume it."
            )

    def _mend(self) -> None:
        """Give a new file its header, and end a line that a crash cut short."""
        if not (size := self._file.seek(0, os.SEEK_END)):
            self._append(_Header(self.kind, VERSION))
            return
        self._file.seek(size - 1)
        if self._file.read(1) != b"\n":
            self._write(b"\n")

    def _append(self, record: Any) -> None:
        self._write(encode([record]))

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> ConfigError:
        return ConfigError(
            f"Cannot keep the {self.kind}'s state in {self.path}: {error.strerror}. "
            "Check the path, its permissions and the free space."
        )
