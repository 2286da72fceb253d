"""What a run asks the user: an approval, the sudo password, or a server's form."""

import json
from collections.abc import Mapping
from typing import Any

from summonr import Approval, Question
from summonr.describe import spelt_out, visible
from summonr_cli.interface.dialogs import Buttons, Field, Picker
from summonr_cli.interface.screen import Screen
from summonr_cli.interface.text import BOLD, DIM, WARN, columns

Schema = Mapping[str, Any]
_SKIP = "(leave empty)"


async def approve(screen: Screen, approval: Approval) -> bool:
    screen.say(approval.reason, WARN)
    _show_whole(screen, spelt_out(approval))
    screen.gap()
    return await screen.ask(Buttons("Run this?", {"y": "allow", "n": "deny"})) == "allow"


async def answer(screen: Screen, question: Question, rows: int) -> Any:
    if question.kind == "password":
        screen.gap()
        _show_whole(screen, visible(question.message))
        return await screen.ask(Field(f"{question.source} asks for your password", secret=True))
    screen.say(f"{question.source} asks: {question.message}", WARN)
    return await _form(screen, question.source, question.schema or {}, rows)


def _show_whole(screen: Screen, text: str) -> None:
    screen.print([[(BOLD, f"  {line}")] for line in text.split("\n")])


async def _form(screen: Screen, source: str, schema: Schema, rows: int) -> object:
    """The answers, or `None` to decline, or `"cancel"`."""
    fields, values = schema.get("properties", {}), {}
    for number, (name, field) in enumerate(fields.items(), 1):
        is_required = name in schema.get("required", ())
        label = f"{field.get('title', name)}{'' if is_required else ' (optional)'}"
        title = f"{source}, {number} of {len(fields)}: {label}\n{field.get('description', '')}"
        if (text := await _ask(screen, title, field, is_required, rows)) is None:
            return "cancel"
        if text:
            values[name] = _parsed(text, field)
    screen.show(columns(((f"{name}:", str(value)) for name, value in values.items()), DIM, ""))
    review = Buttons(f"Send this to {source}?", {"y": "send", "n": "decline"})
    return {"send": values, "decline": None}.get(await screen.ask(review) or "", "cancel")


async def _ask(screen: Screen, title: str, field: Schema, required: bool, rows: int) -> str | None:
    default = _typed(field.get("default", ""))
    if field.get("type") == "array":
        title += f"\nAny of these, with commas between: {', '.join(_options(field['items']))}"
    elif options := _options(field):
        choices = [(value, [label]) for value, label in options.items()]
        choices += [] if required else [("", [_SKIP])]
        return await screen.ask(Picker(title, choices, rows, start=default or None))
    return await screen.ask(Field(title, text=default, check=lambda t: _fault(t, field, required)))


def _options(field: Schema) -> dict[str, str]:
    """Each value that the field allows, as typed, with its label."""
    if field.get("type") == "boolean":
        return {"true": "yes", "false": "no"}
    titled = field.get("oneOf") or field.get("anyOf") or ()
    values = [*map(_typed, field.get("enum", ()))]
    plain = dict(zip(values, field.get("enumNames") or values, strict=False))
    return plain | {_typed(each["const"]): each.get("title", each["const"]) for each in titled}


def _typed(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_typed, value))
    return value if isinstance(value, str) else json.dumps(value)


def _parsed(text: str, field: Schema) -> Any:
    if field.get("type") == "array":
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return text if field.get("type", "string") == "string" else json.loads(text)
    except ValueError:
        return text


def _fault(text: str, field: Schema, required: bool) -> str | None:
    from jsonschema import Draft202012Validator as Validator
    from referencing import Registry

    if not text:
        return "This field is required." if required else None
    # An empty registry, so that a `$ref` fetches nothing.
    validator = Validator(field, registry=Registry(), format_checker=Validator.FORMAT_CHECKER)
    return next((error.message for error in validator.iter_errors(_parsed(text, field))), None)
