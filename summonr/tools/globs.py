"""Globs as `search` takes them: `*`, `?`, `[...]`, `**` and `{a,b}`."""

import re

from summonr.errors import ToolError

_MOST_OPTIONS = 256
_TOKEN = re.compile(r"\*\*/|\*\*|\[[!^]?[^]]+\]|.", re.S)
_WILD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def expand(glob: str) -> list[str]:
    """Each glob that the braces stand for."""
    globs = [glob.removeprefix("./")]
    for each in globs:
        if braces := re.search(r"\{([^{}]*)\}", each):
            globs += [each.replace(braces[0], option, 1) for option in braces[1].split(",")]
        if len(globs) > _MOST_OPTIONS:
            raise ToolError("The glob has too many alternatives. Use a simpler one.")
    return [each for each in globs if not re.search(r"\{[^{}]*\}", each)]


def matcher(globs: list[str], *, exclude: bool) -> re.Pattern[str]:
    """Its `fullmatch` takes a relative path. A glob with no slash matches a name at any depth."""
    options = (glob if "/" in glob else f"**/{glob}" for glob in globs)
    regex = "|".join("".join(map(_regex, _TOKEN.findall(option))) for option in options)
    try:
        return re.compile(rf"(?!(?:{regex})\Z).*" if exclude else regex, re.S)
    except re.error as error:
        raise ToolError(f"The glob is not valid: {error.msg}.") from None


def _regex(token: str) -> str:
    if len(token) > 2 and token[0] == "[":
        negated = token[1] in "!^"
        inside = re.escape(token[1 + negated : -1]).replace(r"\-", "-")
        return f"[{'^' * negated}{inside}]"
    return _WILD.get(token) or re.escape(token)
