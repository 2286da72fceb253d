"""A typed answer: asks for JSON, validates it, and sends a bad one back."""

import json
import re
from typing import Any

import msgspec

from summonr.engine.run import Run
from summonr.errors import OutputError
from summonr.messages import Message, Text
from summonr.ports import Extension
from summonr.tools.shape import Shape


class TypedAnswer(Extension):
    """It rides on the prompt, not the tool list, so it works on any wire and keeps the cache."""

    def __init__(self, shape: Shape[Any], run: Run) -> None:
        self._shape, self._run, self._failures = shape, run, 0

    async def prompt(self, message: Message) -> Message:
        schema = msgspec.json.encode(self._shape.schema).decode()
        ask = Text(f"\n\nYour final reply must be only a JSON value with this schema:\n{schema}")
        return Message("user", (*message.parts, ask))

    async def before_stop(self, text: str, *, continued: bool) -> str | None:
        try:
            self._run.output = self._shape.convert(self._value(text))
        except ValueError as error:
            self._failures += 1
            if self._failures >= self._run.site.config.limit.output_attempts:
                raise OutputError(
                    f"The model gave no valid answer in {self._failures} tries: {error}. "
                    "Simplify the `output` type, or use a stronger model."
                ) from None
            return f"That answer is not valid: {error}. Reply with the corrected JSON only."
        self._failures = 0
        return None

    def _value(self, text: str) -> object:
        """The JSON in a reply that may wrap it in a code fence or a sentence."""
        fenced = re.findall(r"^```(?:json)?[ \t]*\n(.*?)^```", text, re.S | re.M)
        bracketed = re.findall(r"[\[{].*[\]}]", text, re.S)
        for candidate in (text, *fenced[-1:], *bracketed):
            try:
                value = json.loads(candidate)
            except ValueError:
                continue
            if isinstance(value, str) or self._shape.hint is not str:
                return value
        if self._shape.schema.get("type") == "string" or "enum" in self._shape.schema:
            return text.strip()
        raise ValueError("it is not JSON")
