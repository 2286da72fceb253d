"""Definitions of one kind, as the model is told of them and as a name finds them."""

from collections.abc import Sequence
from typing import TypeVar

from summonr.config import Limits, suggest
from summonr.errors import ToolError
from summonr.extend.skills.definitions import Definition

D = TypeVar("D", bound=Definition)


def listed(heading: str, definitions: Sequence[Definition], limit: Limits) -> str:
    if not definitions:
        return ""
    room = limit.skill_description_chars
    if sum(min(len(each.description), room) for each in definitions) > limit.skill_catalog_chars:
        room = limit.skill_catalog_chars // len(definitions)
    return "\n".join([heading, *(f"- {d.name}: {d.description[:room]}" for d in definitions)])


def find(name: str, definitions: Sequence[D]) -> D | None:
    """By its full name, or else by a short or declared name that no other shares."""
    for each in definitions:
        if each.name == name:
            return each
    near = [d for d in definitions if name in (d.name.rpartition(":")[2], d.front.get("name"))]
    return near[0] if len(near) == 1 else None


def require(kind: str, name: str, definitions: Sequence[D]) -> D:
    if found := find(name, definitions):
        return found
    near = suggest(name, [each.name for each in definitions], cutoff=0)
    raise ToolError(f"There is no {kind} '{name}'.{near}")
