"""What is known of a model from its id alone."""

import functools

from msgspec import Struct

from summonr.endpoint.endpoint import Endpoint, Level, ThinkingOff

Levels = tuple[Level, ...]
_LMH: Levels = ("low", "medium", "high")
_LMHX: Levels = (*_LMH, "xhigh")
_TO_MAX: Levels = (*_LMHX, "max")
_LOWEST: ThinkingOff = "unsupported"
_VENDORS = {"claude": "anthropic", "gpt": "openai", "o3": "openai", "gemini": "google"}
_VENDORS |= {"grok": "xai", "glm": "zai"}


class Family(Struct, frozen=True):
    ids: str
    """How its ids start, apart by spaces. `gpt-5*-pro` also needs `-pro` later in the id."""
    levels: Levels
    off: ThinkingOff
    style: str | None = None
    """How its vendor's own wire takes a level."""
    binding: bool = False


# The first match wins.
_FAMILIES = (
    Family("claude-opus-5-5 claude-fable-5-1", _TO_MAX, _LOWEST, "adaptive", binding=True),
    Family("claude-sonnet-5-5", _TO_MAX, "between_tools", "adaptive", binding=True),
    Family("claude-haiku-5-5", _TO_MAX, "disabled", "adaptive", binding=True),
    Family("claude-fable-5 claude-mythos-5", _TO_MAX, _LOWEST, "adaptive"),
    Family("claude-opus-5-6 claude-sonnet-5-6", _TO_MAX, _LOWEST, "adaptive"),
    Family("claude-mythos-preview", (*_LMH, "max"), _LOWEST, "adaptive"),
    Family("claude-opus-5 claude-sonnet-5", _TO_MAX, "disabled", "adaptive"),
    Family("claude-opus-4-7 claude-opus-4-8", _TO_MAX, "omit", "adaptive"),
    Family("claude-opus-4-6 claude-sonnet-4-6", (*_LMH, "max"), "omit", "adaptive"),
    Family("claude-opus-4-5", _LMH, "omit", "effort"),
    Family("claude-opus-4 claude-sonnet-4 claude-haiku-4 claude-3-7", _LMH, "omit", "budget"),
    Family("claude-3", (), "omit"),
    Family("claude-", _LMH, "omit", "adaptive"),  # One that is newer than this table.
    Family("gpt-5*-chat gpt-4 gpt-3", (), "omit"),
    Family("gpt-5.2-codex gpt-5.3-codex", _LMHX, _LOWEST),
    Family("gpt-*codex codex o3", _LMH, _LOWEST),
    Family("gpt-5-pro", ("high",), _LOWEST),
    Family("gpt-5*-pro", ("medium", "high", "xhigh"), _LOWEST),
    Family("gpt-6*-astra", _TO_MAX, _LOWEST),
    Family("gpt-6 gpt-5.6", _TO_MAX, "none"),
    Family("gpt-5.2 gpt-5.4 gpt-5.5", _LMHX, "none"),
    Family("gpt-5.1", _LMH, "none"),
    Family("gpt-5", ("minimal", *_LMH), _LOWEST),
    Family("gemini-2.5-pro", _LMH, _LOWEST, "budget"),
    Family("gemini-2.5", _LMH, "none", "budget"),
    Family("gemini-3-pro", ("low", "high"), _LOWEST),
    Family("gemini-3*-pro gemini-3.7 gemini-3.8", _LMH, _LOWEST),
    Family("gemini-3", ("minimal", *_LMH), _LOWEST),
    Family("grok*-non-reasoning", (), "omit"),
    Family("grok-4.6 grok-4.7", _LMHX, _LOWEST),
    Family("grok", _LMH, _LOWEST),
    Family("k3 kimi-k3", ("low", "high", "max"), _LOWEST),
    Family("kimi-for-coding", ("low", "high", "max"), "disabled"),
    Family("kimi-k2", (), "omit"),
)


def bare(model: str) -> str:
    """The id as its vendor spells it, without a reseller's prefix."""
    name = model.lower().rpartition("/")[2]
    _, claude, version = name.partition("claude-")
    return claude + version.replace(".", "-") if claude else name


@functools.lru_cache(maxsize=256)
def family(model: str) -> Family | None:
    name = bare(model)
    return next((row for row in _FAMILIES if _matches(name, row.ids)), None)


def vendor(model: str) -> str | None:
    """The catalog's id for the maker of `model`."""
    return _VENDORS.get(bare(model).partition("-")[0])


def claude_max_tokens(model: str) -> int | None:
    if _matches(bare(model), "claude-*-4-5"):
        return 64_000
    fifth = "claude-opus-5 claude-sonnet-5 claude-haiku-5 claude-fable-5 claude-mythos-5"
    return 128_000 if _matches(bare(model), fifth) else None


def uses_apply_patch(endpoint: Endpoint) -> bool:
    """Whether the model was trained to edit with `apply_patch`."""
    return _matches(bare(endpoint.model), "gpt-5 gpt-6 *codex")


def _matches(name: str, ids: str) -> bool:
    patterns = (pattern.partition("*") for pattern in ids.split())
    return any(name.startswith(start) and later in name for start, _, later in patterns)
