"""Windows, prices and abilities of models, from models.dev: a fetched copy over a built-in one."""

import functools
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from summonr.config import Config
from summonr.endpoint.endpoint import Tokens
from summonr.endpoint.price import Price

SNAPSHOT = Path(__file__).with_name("catalog.json")
CACHE = "models-dev.json"


class Model(Struct, frozen=True, omit_defaults=True):
    """What the catalog says of a model. Whatever it does not say is `None`."""

    id: str = ""
    name: str | None = None
    window: Tokens | None = None
    output: Tokens | None = None
    reasoning: bool | None = None
    vision: bool | None = None
    price: Price | None = None


class Catalog(Struct):
    version: int = 1
    url: str = ""
    etag: str = ""
    fetched: float = 0
    providers: dict[str, Raw] = {}
    """Each provider's `Model`s by id. They stay unparsed until one is needed."""


def find(provider: str, model: str, config: Config) -> Model | None:
    found = (_model(rows, model) for rows in _sources(provider, config))
    return next(filter(None, found), None)


def offered(provider: str, config: Config) -> list[str]:
    """The ids of the provider's models."""
    return list(next(filter(None, _sources(provider, config)), {}))


def _sources(provider: str, config: Config) -> Iterator[dict[str, Raw]]:
    cache = config.home / CACHE
    try:
        stat = cache.stat()
    except OSError:
        pass
    else:
        yield _rows(cache, (stat.st_mtime_ns, stat.st_ino), provider)
    yield _rows(SNAPSHOT, None, provider)


@functools.lru_cache(maxsize=64)
def _rows(file: Path, stamp: object, provider: str) -> dict[str, Raw]:
    try:
        rows = msgspec.json.decode(file.read_bytes(), type=Catalog).providers[provider]
        return msgspec.json.decode(rows.copy(), type=dict[str, Raw])
    except (OSError, ValueError, KeyError):
        return {}


def _model(rows: dict[str, Raw], id: str) -> Model | None:
    try:
        return msgspec.structs.replace(msgspec.json.decode(rows[id], type=Model), id=id)
    except (KeyError, ValueError):
        return None
