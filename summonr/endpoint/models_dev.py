"""Fetches the models.dev catalog, and trims it to what summonr uses."""

import contextlib
import os
import time
from typing import Any

import msgspec
from msgspec import Raw, Struct

from summonr.config import Config
from summonr.endpoint import stored
from summonr.endpoint.catalog import CACHE, Catalog, Model
from summonr.endpoint.fetch import get
from summonr.endpoint.presets import presets
from summonr.endpoint.price import Price
from summonr.errors import ProviderError
from summonr.runtime import in_thread

URL = "https://models.dev/api.json"
Models = dict[str, dict[str, Model]]


class _Provider(Struct):
    models: dict[str, Any] = {}


async def refresh_catalog(config: Config) -> str | None:
    """Fetch the catalog if that is allowed and due. Returns what went wrong, if anything did."""
    url = os.environ.get("SUMMONR_MODELS_URL", "").strip() or URL
    copy = stored.load(config, CACHE, Catalog)
    age = time.time() - copy.fetched
    is_fresh = copy.url == url and 0 <= age < config.limit.models_catalog_secs
    if is_fresh or not config.models_catalog:
        return None
    if copy.url != url:
        copy.url, copy.etag = url, ""
    problem = await _update(copy, config)
    copy.fetched = time.time()  # A failure waits too, or each picker would stall while offline.
    await in_thread(stored.save, config, CACHE, copy)
    return problem and f"The model catalog was not updated: {problem}"


def trim(catalog: bytes, providers: set[str]) -> Models:
    """The models of `providers` that can call tools. An entry of another shape is left out."""
    everyone = msgspec.json.decode(catalog, type=dict[str, Raw])
    kept: Models = {}
    for name in sorted(providers & everyone.keys()):
        kept[name] = {}
        for id, entry in msgspec.json.decode(everyone[name], type=_Provider).models.items():
            with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
                if entry.get("tool_call", True):
                    kept[name][id] = _model(entry)
    return kept


def preset_providers() -> set[str]:
    return {row.table["catalog"] for row in presets() if "catalog" in row.table}


async def _update(copy: Catalog, config: Config) -> str | None:
    own = {table["catalog"] for table in config.endpoint.values() if "catalog" in table}
    try:
        response = await get(copy.url, {"if-none-match": copy.etag} if copy.etag else {}, config)
        if response.status != 200:
            return None if response.status == 304 else f"its server answered {response.status}."
        models = await in_thread(trim, response.body, preset_providers() | own)
    except ProviderError as error:
        return str(error)
    except ValueError:
        models = {}
    if not models:
        return "the reply is not a models.dev catalog. Check SUMMONR_MODELS_URL."
    copy.providers = {name: Raw(msgspec.json.encode(rows)) for name, rows in models.items()}
    copy.etag = response.etag if response.etag.isascii() else ""
    return None


def _model(entry: dict[str, Any]) -> Model:
    limit, cost, modes = entry.get("limit", {}), entry.get("cost"), entry.get("modalities")
    facts = {
        "name": entry.get("name"),
        # Where a model keeps part of its window for output, a prompt has only the rest.
        "window": limit.get("input") or limit.get("context") or None,
        "output": limit.get("output") or None,
        "reasoning": entry.get("reasoning"),
        "vision": "image" in modes["input"] if modes else None,
        "price": _price(cost) if cost else None,
    }
    return msgspec.convert(facts, Model)


def _price(cost: dict[str, Any]) -> Price:
    rates = {
        "input": cost["input"],
        "output": cost["output"],
        "cached": cost.get("cache_read"),
        "cache_write": cost.get("cache_write") or None,
        "tiers": [_price(tier) for tier in cost.get("tiers", ())],
        "above": cost.get("tier", {}).get("size", 0),
    }
    return msgspec.convert(rates, Price)
