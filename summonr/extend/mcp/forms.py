"""A server's request for a form, put to the user and checked against the server's schema."""

from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema
import referencing
from mcp import types
from referencing.exceptions import Unresolvable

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
            problem = _problem(answer, schema)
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


def _problem(answer: dict[str, Any], schema: dict[str, Any]) -> str | None:
    validator = jsonschema.Draft202012Validator(
        schema,
        registry=referencing.Registry(),  # Empty, so that no reference is fetched.
        format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER,
    )
    if error := jsonschema.exceptions.best_match(validator.iter_errors(answer)):
        return ": ".join([*map(str, error.path), error.message])
    return None
