"""From the effort that was asked for to what this model accepts."""

from typing import get_args

from msgspec import Struct

from summonr.endpoint.endpoint import Effort, Endpoint, Level, ThinkingOff
from summonr.endpoint.families import Family, Levels, family

_ORDER: Levels = get_args(Level)
_BUDGETS = {
    "anthropic": dict(zip(_ORDER, (1024, 4096, 12_000, 24_000, 28_000, 31_000), strict=True)),
    "gemini": dict(zip(_ORDER, (512, 1024, 8192, 24_576, 24_576, 24_576), strict=True)),
}


class Thinking(Struct, frozen=True):
    """What a request says about reasoning. With no `level` and no `off`, it says nothing."""

    style: str
    """Chat and Responses: `reasoning_effort` or `reasoning.effort`. Anthropic: `adaptive`,
    `budget`, or `effort` for a budget together with the level. Gemini: `level` or `budget`."""
    level: Level | None = None
    off: ThinkingOff | None = None
    """How to turn thinking off. Never `omit` or `unsupported`, which are settled here."""
    budget: int | None = None
    binding: bool = False
    """The model ties thinking blocks to the history before them, and can drop stale ones."""


def thinking(endpoint: Endpoint) -> Thinking:
    """The endpoint's effort as the nearest thing that its model accepts."""
    levels, off = _accepted(endpoint)
    style, binding = _style(endpoint), _row(endpoint).binding
    if endpoint.effort == "none" and off not in ("omit", "unsupported"):
        is_zero = endpoint.wire == "gemini" and style == "budget"
        return Thinking(style, off=off, budget=0 if is_zero else None, binding=binding)
    if not (endpoint.effort and levels) or (endpoint.effort, off) == ("none", "omit"):
        return Thinking(style, binding=binding)
    wanted = 0 if endpoint.effort == "none" else _ORDER.index(endpoint.effort)
    level = min(levels, key=lambda level: abs(_ORDER.index(level) - wanted))
    budget = _BUDGETS[endpoint.wire][level] if style in ("budget", "effort") else None
    return Thinking(style, level, budget=budget, binding=binding)


def effort_levels(endpoint: Endpoint) -> tuple[Effort, ...]:
    """The efforts that make a difference to the endpoint's model, lowest first."""
    levels, off = _accepted(endpoint)
    can_stop = bool(levels) if off == "omit" else off != "unsupported"
    return ("none", *levels) if can_stop else levels


def _row(endpoint: Endpoint) -> Family:
    known = family(endpoint.model) if endpoint.match_models else None
    return known or Family("", endpoint.host_levels, endpoint.host_thinking_off)


def _accepted(endpoint: Endpoint) -> tuple[Levels, ThinkingOff]:
    row = _row(endpoint)
    levels = row.levels if endpoint.reasoning_levels is None else endpoint.reasoning_levels
    off = endpoint.thinking_off or row.off
    if not levels and (off == "none" or not endpoint.thinking_off):
        off = "omit"
    return tuple(sorted(levels, key=_ORDER.index)), off


def _style(endpoint: Endpoint) -> str:
    row = _row(endpoint)
    match endpoint.wire:
        case "anthropic":
            return row.style or "budget"
        case "gemini":
            return "budget" if row.style == "budget" else "level"
        case "responses":
            return "reasoning.effort"
    return endpoint.effort_key
