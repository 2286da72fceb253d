"""Approvals, passwords and forms, asked in the cell."""

import functools
import getpass
import json
import threading
from collections.abc import Callable
from typing import Any

from summonr.describe import plain, spelt_out
from summonr.extend.form_field import FormField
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
    if not _confirm(plain(f"{question.source} asks: {question.message}\nAnswer?")):
        return None
    fields = FormField.each(question.schema or {})
    values = {field.name: field.value(text) for field in fields if (text := _field(field))}
    review = plain(f"Send {json.dumps(values, ensure_ascii=False)} to {question.source}?")
    return values if _confirm(review) else None


def _field(field: FormField) -> str:
    """Ask until the answer fits. An empty one takes the default."""
    choices = " / ".join(field.options) or str(field.kind)
    hints = [field.description, choices, field.default and f"default {field.default}"]
    prompt = label = f"{field.title} ({'; '.join(filter(None, hints))}): "
    while True:
        text = input(plain(prompt)).strip() or field.default
        if not (problem := field.problem(text)):
            return text
        prompt = f"{problem}\n{label}"
