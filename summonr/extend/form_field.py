"""One field of a server's form, for a terminal or a notebook that asks for it as typed text."""

import json
from collections.abc import Mapping
from typing import Any

__all__ = ["FormField"]

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


class FormField:
    def __init__(self, name: str, schema: Mapping[str, Any], *, required: bool) -> None:
        self.name, self._schema, self.required = name, schema, required
        self.title = str(schema.get("title", name))
        self.description = str(schema.get("description", ""))
        self.kind = schema.get("type", "string")
        self.default = _as_typed(schema.get("default", ""))

    @classmethod
    def each(cls, form: Mapping[str, Any]) -> list["FormField"]:
        """The fields of a form's schema, in order."""
        required, fields = form.get("required", ()), form.get("properties", {})
        return [cls(name, field, required=name in required) for name, field in fields.items()]

    @property
    def options(self) -> dict[str, str]:
        """Each value that the field allows, or an array's items do, as typed, with its label."""
        if self.kind == "boolean":
            return {"true": "yes", "false": "no"}
        schema = self._schema.get("items", {}) if self.kind == "array" else self._schema
        values = [*map(_as_typed, schema.get("enum", ()))]
        options = dict(zip(values, schema.get("enumNames") or values, strict=False))
        for choice in schema.get("oneOf") or schema.get("anyOf") or ():
            if "const" in choice:
                value = _as_typed(choice["const"])
                options[value] = choice.get("title", value)
        return options

    def value(self, text: str) -> Any:
        """What `text` stands for. If it is not of the field's type, it stays text."""
        if self.kind == "array":
            return [item.strip() for item in text.split(",") if item.strip()]
        if self.kind == "boolean":
            return _BOOLEANS.get(text.lower(), text)
        try:
            return text if self.kind == "string" else json.loads(text)
        except ValueError:
            return text

    def problem(self, text: str) -> str | None:
        """What is wrong with `text` as the answer, if anything is."""
        if not text:
            return "This field is required." if self.required else None
        return schema_problem(self.value(text), self._schema)


def schema_problem(value: Any, schema: Mapping[str, Any]) -> str | None:
    from jsonschema import Draft202012Validator as Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # An empty registry, so that a `$ref` fetches nothing.
    validator = Validator(schema, registry=Registry(), format_checker=Validator.FORMAT_CHECKER)
    error = best_match(validator.iter_errors(value))
    return ": ".join([*map(str, error.path), error.message]) if error else None


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_typed, value))
    return value if isinstance(value, str) else json.dumps(value)
