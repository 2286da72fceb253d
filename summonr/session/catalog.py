"""Finding stored sessions by id, prefix and name, without reading their journals."""

import contextlib
import os
from pathlib import Path

import msgspec

from summonr.config import Config, suggest
from summonr.errors import SessionError
from summonr.session.journal import ARCHIVED, FILE, SHORT_ID

_MOST_SHOWN = 5


class _Entry(msgspec.Struct):
    """A file under `names/`. The journal has the name too; this finds it and keeps it unique."""

    name: str
    id: str
    version: int = 1


def entries(folder: str | Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise SessionError(f"Cannot read {folder}: {error.strerror}. Check its owner.") from None


def stored(config: Config, *, archived: bool = False, prefix: str = "") -> dict[str, float]:
    """The id of each live session, or each archived one, and when its journal last changed."""
    folder = str(config.home / ("archive" if archived else "sessions"))
    found = {}
    for name in entries(folder):
        if name.startswith(prefix) and name.endswith(ARCHIVED) == archived:
            try:
                status = os.stat(f"{folder}/{name}" if archived else f"{folder}/{name}/{FILE}")
            except OSError:
                continue
            if status.st_size:  # An empty one was killed before its first write.
                found[name.removesuffix(ARCHIVED)] = status.st_mtime
    return found


def latest(config: Config, *, archived: bool) -> dict[str, float]:
    """The live sessions, with the archived ones if asked, latest first."""
    found = (stored(config, archived=True) if archived else {}) | stored(config)
    return dict(sorted(found.items(), key=lambda item: item[1], reverse=True))


def resolve(config: Config, ref: str) -> str:
    """The id that a name, an id or a prefix stands for."""
    if id := named(config, ref):
        return id
    prefix = ref.strip().lower()
    ids = sorted(_matching(config, prefix)) if prefix else []
    if len(ids) == 1:
        return ids[0]
    if ids:
        shown = ", ".join(id[:SHORT_ID] for id in ids[:_MOST_SHOWN])
        raise SessionError(f"'{ref}' starts {len(ids)} session ids ({shown}). Give more of it.")
    raise SessionError(
        f"No session has the name or id '{ref}'.{suggest(ref, names(config).values())} "
        "`summonr sessions --all` lists them."
    )


def _matching(config: Config, prefix: str) -> set[str]:
    return {*stored(config, prefix=prefix), *stored(config, archived=True, prefix=prefix)}


def names(config: Config) -> dict[str, str]:
    """The name of each session that has one, by id."""
    folder = config.home / "names"
    found = (_read(f"{folder}/{file}") for file in entries(folder) if "." not in file)
    return {entry.id: entry.name for entry in found if entry}


def named(config: Config, name: str) -> str | None:
    entry = _read(_file(config, name))
    return entry.id if entry and _exists(config, entry.id) else None


def claim(config: Config, name: str, id: str) -> str:
    """Give `name` to the stored session `id` unless another has it. Returns who has it."""
    file = _file(config, name)
    draft = config.folder("names") / f"{id}.tmp"
    try:
        if file.exists() and not named(config, name):  # Its session was removed by hand.
            file.unlink(missing_ok=True)
        draft.write_bytes(msgspec.json.encode(_Entry(name, id)))
        with contextlib.suppress(FileExistsError):
            os.link(draft, file)
    except OSError as error:
        raise SessionError(f"Cannot write {file}: {error.strerror}. Free some space.") from None
    finally:
        draft.unlink(missing_ok=True)
    return named(config, name) or id


def release(config: Config, name: str, id: str) -> None:
    file = _file(config, name)
    if (entry := _read(file)) and entry.id == id:
        file.unlink(missing_ok=True)


def _exists(config: Config, id: str) -> bool:
    home = config.home
    return (home / "sessions" / id / FILE).exists() or (home / "archive" / (id + ARCHIVED)).exists()


def _file(config: Config, name: str) -> Path:
    import hashlib

    # A digest is a valid file name for any text, also where file names ignore case.
    digest = hashlib.sha256(name.strip().encode(errors="replace")).hexdigest()
    return config.home / "names" / digest[:32]


def _read(file: str | Path) -> _Entry | None:
    try:
        with open(file, "rb", buffering=0) as opened:
            return msgspec.json.decode(opened.read(), type=_Entry)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
