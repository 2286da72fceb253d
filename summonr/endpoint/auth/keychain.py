"""The system's keychain as a store. A failure is reported; no file stands in for it."""

import sys
import time
from pathlib import Path

import msgspec

from summonr.config import Config
from summonr.endpoint.auth.store import Contents, Entry
from summonr.errors import AuthError, ConfigError

# macOS asks the user's permission for each item, so there one item holds everything.
ONE_ITEM = sys.platform == "darwin"

_seen: dict[tuple[str, str], tuple[float, Contents]] = {}


class Keychain:
    kind = "keychain"
    place = "the keychain"

    def __init__(self, config: Config) -> None:
        usual = config.home == Path.home() / ".summonr"
        self._service = "summonr" if usual else f"summonr:{config.home}"
        self._cache_secs = config.limit.keychain_cache_secs

    def peek(self, name: str) -> Entry | None:
        seen = _seen.get(self._item(name))
        if seen is None or time.monotonic() - seen[0] >= self._cache_secs:
            return None
        return seen[1].endpoint.get(name, Entry())

    def read(self, name: str) -> Entry:
        return self._load(name).endpoint.get(name, Entry())

    def write(self, name: str, entry: Entry) -> None:
        old = self._load(name)
        new = old.with_entry(name, entry)
        if new.endpoint:
            _call("set_password", *self._item(name), msgspec.json.encode(new).decode())
        elif old.endpoint:
            _call("delete_password", *self._item(name))
        if self._load(name) != new:  # keyring's null backend drops what it is given.
            raise AuthError("The keychain did not keep the secret. See `keyring diagnose`.")

    def _item(self, name: str) -> tuple[str, str]:
        return self._service, "credentials" if ONE_ITEM else name

    def _load(self, name: str) -> Contents:
        item = self._item(name)
        text = _call("get_password", *item)
        try:
            contents = Contents.parse(msgspec.json.decode(text or "{}", type=dict), "It")
        except (msgspec.DecodeError, ConfigError) as error:
            raise AuthError(
                f"Cannot use the keychain item '{item[1]}' of '{item[0]}'. {error} "
                "It was left as it is; to start afresh, delete it."
            ) from None
        _seen[item] = time.monotonic(), contents
        return contents


def seen_entries() -> list[Entry]:
    """What this process has read from the keychain."""
    return [entry for _, contents in list(_seen.values()) for entry in contents.endpoint.values()]


def _call(function: str, *args: str) -> str | None:
    import keyring.errors

    try:
        value: str | None = getattr(keyring, function)(*args)
    except keyring.errors.KeyringLocked:
        raise AuthError("The keychain is locked. Unlock it and try again.") from None
    except Exception as error:  # Each backend raises the errors of its own platform.
        missing = isinstance(error, keyring.errors.NoKeyringError)
        raise AuthError(
            f"Cannot use the keychain: {'none is running' if missing else error}. "
            'Start and unlock it, or set secrets = "file" and log in again.'
        ) from None
    return value
