"""Lowers a tool's JSON Schema to what every wire takes: one plain object, with no references."""

from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_COMBINERS = ("allOf", "anyOf", "oneOf")
_SUBSCHEMAS = {*_COMBINERS, "items", "prefixItems", "additionalProperties", "not", "contains"}
_SUBSCHEMAS |= {"propertyNames", "if", "then", "else"}
_NAMED_SUBSCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
# A discriminator's mapping holds references too.
_DROPPED = {"$ref", "$defs", "definitions", "$schema", "$id", "$comment", "discriminator"}
_NOT_AT_ROOT = {*_COMBINERS, "enum", "const", "not", "if", "then", "else"}


class Unusable(Exception):
    """The schema has no form that a server would take."""


def lower(schema: Schema, most_nodes: int) -> Schema:
    """A schema that allows at least what `schema` does. The gate still checks the original."""
    try:
        return _as_object(_Inliner(schema, most_nodes).inline(schema, ("#",)))
    except (AttributeError, TypeError, RecursionError):
        raise Unusable("it is not valid JSON Schema") from None


class _Inliner:
    def __init__(self, root: Schema, most_nodes: int) -> None:
        self._root = root
        self._room = most_nodes

    def inline(self, node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [self.inline(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        self._room -= 1
        if self._room < 0:
            raise Unusable("it is larger than limits.schema_nodes")
        lowered = self._follow(node["$ref"], within) if "$ref" in node else {}
        for key, value in node.items():
            if key in _SUBSCHEMAS:
                lowered[key] = self.inline(value, within)
            elif key in _NAMED_SUBSCHEMAS:
                named = {name: self.inline(sub, within) for name, sub in value.items()}
                lowered[key] = lowered.get(key, {}) | named
            elif key not in _DROPPED:
                lowered[key] = value
        if lowered.get("type") == "array":
            lowered.setdefault("items", {})
        return lowered

    def _follow(self, ref: str, within: tuple[str, ...]) -> Schema:
        start, *steps = unquote(ref).split("/")
        target: Any = self._root if start == "#" else None
        try:
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            target = None
        if target is None:
            raise Unusable(f"it refers to {ref}, which is not part of it")
        if not isinstance(target, dict):
            return {}
        if ref in within:  # Recursion stops at its first repeat, with only the type.
            target = {key: target[key] for key in ("type", "description") if key in target}
        return dict(self.inline(target, (*within, ref)))


def _as_object(schema: Schema) -> Schema:
    if not _may_be_object(schema):
        raise Unusable("its arguments are not an object")
    root = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    root |= {"type": "object", "properties": dict(schema.get("properties", {}))}
    for combiner in _COMBINERS:
        if combiner in schema:
            branches = [_as_object(b) for b in schema[combiner] if _may_be_object(b)]
            if not branches:
                raise Unusable("its arguments are not an object")
            _absorb(root, branches, every=combiner == "allOf")
    return root


def _may_be_object(schema: Schema) -> bool:
    return "object" in schema.get("type", "object")


def _absorb(root: Schema, branches: list[Schema], *, every: bool) -> None:
    """Give `root` the properties of all `branches`, and require what is sure to be required."""
    forms: dict[str, list[Any]] = {}
    for branch in branches:
        for name, form in branch["properties"].items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    for name, found in forms.items():
        root["properties"].setdefault(name, found[0] if len(found) == 1 else {"anyOf": found})
    needs = [set(branch.get("required", ())) for branch in branches]
    needed = set.union(*needs) if every else set.intersection(*needs)
    if needed := needed.union(root.get("required", ())):
        root["required"] = sorted(needed)
