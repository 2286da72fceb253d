"""What a run asks the user: an approval, the sudo password, or a server's form."""

from typing import Any

from summonr import Approval, Question
from summonr.describe import spelt_out, visible
from summonr.extend.form_field import FormField
from summonr_cli.interface.dialogs import Buttons, Field, Picker
from summonr_cli.interface.screen import Screen
from summonr_cli.interface.text import BOLD, DIM, WARN, columns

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
    return await _form(screen, question.source, FormField.each(question.schema or {}), rows)


def _show_whole(screen: Screen, text: str) -> None:
    screen.print([[(BOLD, f"  {line}")] for line in text.split("\n")])


async def _form(screen: Screen, source: str, fields: list[FormField], rows: int) -> object:
    """The answers, or `None` to decline, or `"cancel"`."""
    values = {}
    for number, field in enumerate(fields, 1):
        label = field.title if field.required else f"{field.title} (optional)"
        title = f"{source}, {number} of {len(fields)}: {label}\n{field.description}"
        if (text := await _ask(screen, title, field, rows)) is None:
            return "cancel"
        if text:
            values[field.name] = field.value(text)
    screen.show(columns(((f"{name}:", str(value)) for name, value in values.items()), DIM, ""))
    review = Buttons(f"Send this to {source}?", {"y": "send", "n": "decline"})
    return {"send": values, "decline": None}.get(await screen.ask(review) or "", "cancel")


async def _ask(screen: Screen, title: str, field: FormField, rows: int) -> str | None:
    if field.kind == "array":
        title += f"\nAny of these, with commas between: {', '.join(field.options)}"
    elif field.options:
        choices = [(value, [label]) for value, label in field.options.items()]
        choices += [] if field.required else [("", [_SKIP])]
        return await screen.ask(Picker(title, choices, rows, start=field.default or None))
    return await screen.ask(Field(title, text=field.default, check=field.problem))
