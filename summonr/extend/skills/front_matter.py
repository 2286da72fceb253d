"""A Markdown file's front matter, read as people write it.

Real skills say `description: Use when: x`, which no YAML parser accepts, and importing one costs
more than reading a hundred skills. So each top-level key is read here as one line of text.
"""

import contextlib
import re

import msgspec

_FENCED = re.compile(r"---+[ \t]*\n(.*?)^(?:---+|\.\.\.)[ \t]*$", re.S | re.M)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*)["']?[ \t]*:(?!//)""", re.M)
_BLOCK = re.compile(r"[|>][-+\d]*[ \t]*(?:#.*)?(?:\n|$)")
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+')(?: #.*)?""")


def split(text: str) -> tuple[dict[str, str], str]:
    """The keys, in lower case with hyphens, and the body. `ValueError` says what is wrong."""
    text = text.strip()
    if not text.startswith("---"):
        return {}, text
    if not (fenced := _FENCED.match(text)):
        raise ValueError("its front matter does not start and end with a --- line")
    lines = fenced[1].split("\n")
    margin = next((line.removesuffix(line.lstrip()) for line in lines if line.strip()), "")
    kept = (line.removeprefix(margin) for line in lines if not line.startswith("#"))
    _, *pieces = _KEY.split("\n".join(kept))
    keys = (key.lower().replace("_", "-") for key in pieces[::2])
    return dict(zip(keys, map(_value, pieces[1::2]), strict=True)), text[fenced.end() :].strip()


def flag(value: str | None, default: bool) -> bool:
    words = (value or "").lower().split()
    return words[0] in ("true", "yes", "on", "1") if words else default


def names(value: str) -> list[str]:
    """The items of a list in any spelling, without a rule such as the `(git *)` after `Bash`."""
    return re.findall(r"[\w*][\w*:.-]*", re.sub(r"\([^()]*\)| #.*", "", value))


def _value(raw: str) -> str:
    raw = raw.strip()
    if block := _BLOCK.match(raw):
        return " ".join(raw[block.end() :].split())
    text = " ".join(raw.split())
    if not (quoted := _QUOTED.fullmatch(text)):
        return text
    if text[0] == "'":
        return quoted[1][1:-1].replace("''", "'")
    with contextlib.suppress(msgspec.DecodeError):
        return " ".join(msgspec.json.decode(quoted[1], type=str).split())
    return quoted[1][1:-1]
