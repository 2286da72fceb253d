"""Fills in what an endpoint's host and model imply, wherever the user has not said otherwise."""

from dataclasses import fields, replace
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from summonr.config import Config
from summonr.endpoint import catalog, presets
from summonr.endpoint.catalog import Model
from summonr.endpoint.directory import is_signed_in
from summonr.endpoint.endpoint import Effort, Endpoint
from summonr.endpoint.families import bare, claude_max_tokens, vendor
from summonr.endpoint.price import Price

Values = dict[str, Any]
_DEFAULTS = {field.name: field.default for field in fields(Endpoint)}
_HOST_HABITS = (
    *("catalog", "plan", "cache_key", "session_header", "cache_marks"),
    *("user_after_tool", "max_tokens_key", "effort_key", "match_models", "host_levels"),
    *("host_thinking_off", "keep_reasoning", "cache_ttl", "start_command"),
    *("initiator_header", "vision_header"),
)


def complete(
    endpoint: Endpoint, config: Config, model: str | None = None, effort: Effort | None = None
) -> Endpoint:
    """`endpoint`, with this model and effort if given, ready for a wire."""
    given = {key: getattr(endpoint, key) for key in _DEFAULTS} | _unfilled(endpoint)
    given |= {key: value for key, value in (("model", model), ("effort", effort)) if value}
    values = _beneath(given, {"name": endpoint.host} | _habits(endpoint))
    values |= _model_rows(endpoint, values["model"])
    known = describe(values["catalog"], values["model"], config)
    is_metered = not values["plan"] and not is_signed_in(endpoint, config)
    values = _beneath(values, _facts(known, values, config, is_metered))
    filled = tuple((key, given[key], new) for key, new in values.items() if new != given[key])
    values["_filled"] = filled
    return replace(endpoint, **values)


def own_effort(endpoint: Endpoint) -> Effort | None:
    """The effort that the user gave `endpoint`, as opposed to its model's default."""
    effort: Effort | None = _unfilled(endpoint).get("effort", endpoint.effort)
    return effort


def describe(provider: str | None, model: str, config: Config) -> Model:
    """The provider's entry for `model`, else its maker's without the price, which may differ."""
    if provider and (found := catalog.find(provider, model, config)):
        return found
    maker = vendor(model)
    found = catalog.find(maker, bare(model), config) if maker else None
    return msgspec.structs.replace(found or Model(), id=model, price=None)


def _unfilled(endpoint: Endpoint) -> Values:
    return {key: old for key, old, new in endpoint._filled if getattr(endpoint, key) == new}


def _beneath(values: Values, more: Values) -> Values:
    unset = (key for key, value in more.items() if value is not None)
    return values | {key: more[key] for key in unset if values[key] == _DEFAULTS[key]}


def _habits(endpoint: Endpoint) -> Values:
    """A built-in host behaves the same under any name. Its keys are not among its habits."""
    preset = presets.serving(endpoint.base_url)
    if preset is None:
        return {}
    if (endpoint.name, endpoint.catalog) == (preset.name, preset.table.get("catalog")):
        return {}  # It was built from this preset, and its table may have switched a habit off.
    return {key: preset.table.get(key) for key in _HOST_HABITS}


def _model_rows(endpoint: Endpoint, model: str) -> Values:
    patterns = [id for id in endpoint.models if "*" in id and fnmatchcase(model, id)]
    rows = [endpoint.models[id] for id in (*patterns, model) if id in endpoint.models]
    items = (item for row in rows for item in msgspec.structs.asdict(row).items())
    return {key: value for key, value in items if value is not None}


def _facts(known: Model, values: Values, config: Config, is_metered: bool) -> Values:
    facts: Values = {"context_window": known.window, "max_output": known.output}
    facts["vision"] = known.vision is not False
    if known.reasoning:
        facts["effort"] = "high"
    elif known.reasoning is False and values["match_models"]:
        facts["reasoning_levels"] = ()
    price = known.price if is_metered else None
    if values["wire"] == "anthropic":  # The only wire on which a request must state a limit.
        facts["max_tokens"] = claude_max_tokens(known.id) or known.output
        if price and (values["cache_ttl"] or config.limit.cache_ttl) == "1h":
            price = _hourly(price)
    return facts | {"price": price}


def _hourly(price: Price) -> Price:
    """The catalog prices five-minute cache writes. One for an hour costs twice the input."""
    tiers = tuple(map(_hourly, price.tiers))
    return msgspec.structs.replace(price, cache_write=2 * price.input, tiers=tiers)
