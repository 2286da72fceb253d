"""A server's request for a form, put to the user and checked against the server's schema."""

from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema
from mcp import types
from referencing.exceptions import Unresolvable

from summonr.extend.form_field import schema_problem
from summonr.ports import Question

Ask = Callable[[Question], Awaitable[Any]]


async def fill(ask: Ask, question: Question, attempts: int) -> types.ElicitResult:
    """An invalid answer is never sent: the question is put again, with what was wrong."""
    schema, asked = question.schema or {}, question
    for _ in range(attempts):
        answer = await ask(asked)
        if not isinstance(answer, dict):
            return types.ElicitResult(action="cancel" if answer == "cancel" else "decline")
        try:
            answer = _defaults(schema) | answer
            problem = schema_problem(answer, schema)
            if problem is None:
                return types.ElicitResult(action="accept", content=answer)
        except (Unresolvable, jsonschema.SchemaError, ValueError):
            break
        message = f"{question.message}\n\nThat answer was not valid: {problem}."
        asked = Question("form", question.source, message, schema)
    return types.ElicitResult(action="decline")


def _defaults(schema: dict[str, Any]) -> dict[str, Any]:
    jsonschema.Draft202012Validator.check_schema(schema)
    fields = schema.get("properties", {}).items()
    return {name: f["default"] for name, f in fields if isinstance(f, dict) and "default" in f}
