"""Approvals, passwords and forms, asked in the cell."""

import functools
import getpass
import json
import threading
from collections.abc import Callable
from typing import Any

from summonr.describe import plain, spelt_out
from summonr.notebook.interrupt import interruptible
from summonr.ports import Question
from summonr.result import Approval

_one_at_a_time = threading.RLock()  # A kernel has one input box, however many agents run.


async def approve(approval: Approval) -> bool:
    return await _ask(_approve, approval) is True


async def answer(question: Question) -> Any:
    return await _ask(_password if question.kind == "password" else _form, question)


async def _ask(dialog: Callable[[Any], Any], subject: object) -> Any:
    return await interruptible(functools.partial(_alone, dialog, subject))


def _alone(dialog: Callable[[Any], Any], subject: object) -> Any:
    try:
        with _one_at_a_time:
            return dialog(subject)
    except (EOFError, NotImplementedError):  # Nobody is there, as under nbconvert.
        return None


def _confirm(text: str) -> bool:
    return input(f"{text} [y/N] ").strip().lower() in ("y", "yes")


def _approve(approval: Approval) -> bool:
    return _confirm(f"{plain(approval.reason)}\n{spelt_out(approval)}\nAllow {approval.tool}?")


def _password(question: Question) -> str | None:
    return getpass.getpass(plain(f"{question.source} asks: {question.message} ")) or None


def _form(question: Question) -> dict[str, Any] | None:
    schema = question.schema or {}
    if not _confirm(plain(f"{question.source} asks: {question.message}\nAnswer?")):
        return None
    values = {}
    for name, field in schema.get("properties", {}).items():
        if (value := _field(name, field, name in schema.get("required", ()))) is not None:
            values[name] = value
    review = plain(f"Send {json.dumps(values, ensure_ascii=False)} to {question.source}?")
    return values if _confirm(review) else None


def _field(name: str, field: dict[str, Any], required: bool) -> Any:
    """Ask until the answer fits the field's schema. An empty one takes the default."""
    import jsonschema
    from referencing import Registry

    validator = jsonschema.Draft202012Validator(field, registry=Registry())
    choices = field.get("enum") or [option.get("const") for option in field.get("oneOf", ())]
    hints = [field.get("description"), " / ".join(map(str, choices)) or field.get("type")]
    hints += [f"default {field['default']}"] if "default" in field else []
    label, problem = f"{field.get('title', name)} ({'; '.join(map(str, filter(None, hints)))})", ""
    while True:
        text = input(plain(f"{problem}{label}: ")).strip()
        if not text and ("default" in field or not required):
            return field.get("default")
        value = _typed(text, field.get("type"))
        error = next(validator.iter_errors(value), None)
        if text and not error:
            return value
        problem = f"{error.message}\n" if text and error else "This one is required.\n"


def _typed(text: str, kind: object) -> Any:
    if kind == "array":
        return [item.strip() for item in text.split(",")]
    if kind == "boolean":
        yes, no = ("y", "yes", "true"), ("n", "no", "false")
        return text.lower() in yes if text.lower() in yes + no else text
    try:
        return json.loads(text) if kind in ("integer", "number") else text
    except ValueError:
        return text
