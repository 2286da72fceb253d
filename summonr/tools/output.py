"""Turns whatever a tool returned into bounded text and images."""

import sys

import msgspec

from summonr.messages import Image, clean
from summonr.tools.tool import ToolOutput


def to_output(value: object) -> ToolOutput:
    if isinstance(value, ToolOutput):
        return value
    if image := _as_image(value):
        return ToolOutput("", images=(image,))
    if isinstance(value, list | tuple) and any(map(_as_image, value)):
        outputs = [to_output(item) for item in value]
        text = "\n".join(output.text for output in outputs if output.text)
        return ToolOutput(text, images=tuple(i for output in outputs for i in output.images))
    if isinstance(value, str | None):
        return ToolOutput(value or "")
    try:
        data = msgspec.to_builtins(value, enc_hook=_as_data, str_keys=True)
        return ToolOutput(data if isinstance(data, str) else msgspec.json.encode(data).decode())
    except (TypeError, ValueError, RecursionError):
        return ToolOutput(str(value))


def _as_image(value: object) -> Image | None:
    if isinstance(value, Image):
        value = value.data
    elif callable(to_png := getattr(value, "_repr_png_", None)):  # Pillow, and others
        value = to_png()
    return Image.sniff(value) if isinstance(value, bytes) else None


def _as_data(value: object) -> object:
    pydantic = sys.modules.get("pydantic")
    if pydantic and isinstance(value, pydantic.BaseModel):
        return value.model_dump(mode="json")
    return clean(str(value))


def bounded(text: str, most_bytes: int) -> str:
    """`text`, or its head and tail with a note of what was cut."""
    if len(text) * 4 <= most_bytes or len(data := text.encode()) <= most_bytes:
        return text
    half = most_bytes // 2
    head, tail = (part.decode(errors="ignore") for part in (data[:half], data[len(data) - half :]))
    return f"{head}\n[{len(data) - 2 * half:,} bytes cut; ask for a smaller part]\n{tail}"
