"""Which built-in tools a model gets."""

from collections.abc import Iterable

from summonr.config import expect, suggest
from summonr.endpoint import Endpoint, uses_apply_patch
from summonr.errors import ConfigError
from summonr.tools.command import run_command
from summonr.tools.files import edit, read, write
from summonr.tools.search import search
from summonr.tools.tool import Tool

# Extensions bring the last four, when there is something for them to work on.
_DEFAULT = frozenset(
    ["read", "search", "edit", "write", "run_command", "skill", "mcp", "lsp", "task"]
)
NAMES = _DEFAULT | {"apply_patch"}


def chosen(names: Iterable[str] | None) -> frozenset[str]:
    """The names that `Agent(builtin_tools=)` keeps."""
    if names is None:
        return _DEFAULT
    kept: frozenset[str] = expect("builtin_tools", names, frozenset[str])
    for name in kept - NAMES:
        known = ", ".join(sorted(NAMES))
        raise ConfigError(
            f"There is no built-in tool '{name}'.{suggest(name, NAMES)} They are: {known}."
        )
    return kept


def tools(endpoint: Endpoint, names: frozenset[str]) -> list[Tool]:
    """The tools in `names`. A model trained on patches gets one in place of `edit` and `write`."""
    known = [read, search, edit, write, run_command]
    if names >= {"edit", "write"} and uses_apply_patch(endpoint):
        names = names - {"edit", "write"} | {"apply_patch"}
    if "apply_patch" in names:
        from summonr.tools.patch import apply_patch

        known.append(apply_patch)
    return [tool for tool in known if tool.name in names]
