"""Where keys and tokens are kept: `credentials.toml`, or the system's keychain."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec import Struct

from summonr.config import Config, read_toml, validate
from summonr.config.files import locked, replace_file
from summonr.errors import AuthError, ConfigError

VERSION = 1


class Token(Struct, frozen=True, omit_defaults=True):
    access: str
    issuer: str
    """The only host that `refresh` may be sent to."""
    refresh: str | None = None
    renew_at: float | None = None
    client_id: str | None = None
    """The id that the provider issued during the sign-in."""
    base_url: str | None = None

    def __repr__(self) -> str:
        return f"Token(issuer={self.issuer!r})"


class Entry(Struct, frozen=True, omit_defaults=True):
    """One endpoint's secrets, and the only host that they may be sent to."""

    host: str = ""
    key: str | None = None
    token: Token | None = None

    def __repr__(self) -> str:
        return f"Entry(host={self.host!r})"

    def __bool__(self) -> bool:
        return bool(self.key or self.token)

    def at(self, host: str) -> "Entry":
        """This entry if it was stored for `host`, else an empty one for that host."""
        return self if self.host == host else Entry(host)


class Contents(Struct):
    version: int = VERSION
    endpoint: dict[str, Entry] = {}

    @classmethod
    def parse(cls, data: dict[str, object], source: object) -> "Contents":
        if isinstance(version := data.get("version"), int) and version > VERSION:
            raise ConfigError(f"{source} was written by a later summonr. Upgrade summonr.")
        return validate(data, cls, source)

    def with_entry(self, name: str, entry: Entry) -> "Contents":
        entries = self.endpoint | {name: entry}
        return Contents(endpoint={name: kept for name, kept in entries.items() if kept})


class Store(Protocol):
    kind: str
    place: str

    def peek(self, name: str) -> Entry | None:
        """The entry, if it can be had without waiting."""

    def read(self, name: str) -> Entry:
        """The entry as it is stored now."""

    def write(self, name: str, entry: Entry) -> None:
        """Store `entry`, or delete an empty one. The caller holds `lock`."""


_parsed: dict[str, tuple[object, Contents]] = {}


class FileStore:
    kind = "file"

    def __init__(self, config: Config) -> None:
        self.place = f"{config.home}{os.sep}credentials.toml"

    def peek(self, name: str) -> Entry:
        return self.contents().endpoint.get(name, Entry())

    def read(self, name: str) -> Entry:
        _parsed.pop(self.place, None)
        return self.peek(name)

    def write(self, name: str, entry: Entry) -> None:
        import tomlkit

        data = msgspec.to_builtins(self.contents().with_entry(name, entry))
        replace_file(Path(self.place), tomlkit.dumps(data).encode())
        _parsed.pop(self.place, None)

    def contents(self) -> Contents:
        """Parsed once for each state of the file, since every request asks."""
        try:
            status = os.stat(self.place)
        except OSError:
            return Contents()
        stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
        known = _parsed.get(self.place)
        if known is None or known[0] != stamp:
            known = _parsed[self.place] = stamp, self._parse()
        return known[1]

    def _parse(self) -> Contents:
        try:
            return Contents.parse(read_toml(Path(self.place)), self.place)
        except ConfigError as error:
            raise AuthError(
                f"{error} The file was left as it is; to start afresh, move it away."
            ) from None


def open_store(config: Config) -> Store:
    kind = os.environ.get("SUMMONR_SECRETS") or config.secrets
    if kind == "file":
        return FileStore(config)
    if kind != "keychain":
        raise ConfigError(f"SUMMONR_SECRETS is '{kind}'. Set it to file or keychain.")
    from summonr.endpoint.auth.keychain import Keychain

    return Keychain(config)


@contextlib.contextmanager
def lock(config: Config) -> Iterator[Store]:
    """The store, for a read and a write that no other thread or process comes between."""
    with locked(config.folder() / "credentials.toml", config.limit.lock_wait_secs):
        yield open_store(config)


def change(config: Config, name: str, edit: Callable[[Entry], Entry]) -> Entry:
    """Replace an endpoint's entry with `edit(entry)`, and return the one that was there."""
    with lock(config) as store:
        old = store.read(name)
        if (new := edit(old)) != old:
            store.write(name, new)
        return old
