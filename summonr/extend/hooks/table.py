"""Which hooks there are: from Python, from `[hooks]` and from plugins."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, Unpack

from msgspec import Meta, Struct, structs

from summonr.config import Config, suggest, validate
from summonr.errors import ConfigError
from summonr.extend.claude_names import with_own_servers

if TYPE_CHECKING:
    from summonr.extend.plugins import Plugin

Function = Callable[[dict[str, Any]], Any]


class Hook(Struct, frozen=True):
    """One hook, with the keys of its table in `config.toml`."""

    command: Any
    """A shell command, or from Python a function of the event."""
    dialect: Literal["summonr", "claude"] = "summonr"
    matcher: str = ""
    """Names separated by `|`, or a regular expression."""
    timeout: Annotated[float, Meta(gt=0)] | None = None
    when: str = ""
    """A Claude Code rule, such as `Bash(git push *)`, that the call must fit."""
    background: bool = False
    """Nothing waits for it, and it has no say."""
    env: dict[str, str] = {}

    @property
    def label(self) -> str:
        return str(getattr(self.command, "__name__", self.command))


_One = str | Function | Hook | Mapping[str, Any]
_Value = _One | Sequence[_One] | None


class _Events(TypedDict, total=False):
    pre_tool: _Value
    post_tool: _Value
    compact: _Value
    stop: _Value
    session_start: _Value
    user_prompt: _Value
    session_end: _Value


class Hooks:
    """Hooks for `Agent(hooks=)`: for each event a function, a command, a `Hook` or a list of them.

    A function, sync or async, gets as a dict what a command reads on stdin.
    """

    def __init__(self, **events: Unpack[_Events]) -> None:
        self._hooks = list(_parse(events, "Hooks"))

    def __iter__(self) -> Iterator[tuple[str, Hook]]:
        return iter(self._hooks)


def gather(
    config: Config, plugins: Sequence[Plugin], given: Hooks | Mapping[str, Any] | None
) -> dict[str, list[Hook]]:
    """Each event's hooks, in the order that they run."""
    if not isinstance(given, Hooks | Mapping | None):
        raise ConfigError(f"`hooks` must be Hooks or a dict, not {type(given).__name__}.")
    found = list(given if isinstance(given, Hooks) else _parse(given or {}, "Agent"))
    found += _parse(config.hooks, config.file)
    for plugin in plugins:
        for event, hook in _parse(plugin.hooks, plugin.root):
            matcher, when = (with_own_servers(x, plugin.name) for x in (hook.matcher, hook.when))
            env = plugin.env | hook.env
            found.append((event, structs.replace(hook, matcher=matcher, when=when, env=env)))
    return {name: [hook for at, hook in found if at == name] for name in _Events.__annotations__}


def _parse(table: Mapping[str, Any], source: object) -> Iterator[tuple[str, Hook]]:
    for event, value in table.items():
        if event not in _Events.__annotations__:
            near = suggest(event, _Events.__annotations__, cutoff=0)
            raise ConfigError(f"{source}: unknown key 'hooks.{event}'.{near}")
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None:
                yield event, _hook(item, source, f"hooks.{event}")


def _hook(item: object, source: object, key: str) -> Hook:
    if isinstance(item, Hook):
        item = structs.asdict(item)
    table = dict(item) if isinstance(item, Mapping) else {"command": item}
    hook = validate(table, Hook, source, key)
    if not (callable(hook.command) or (isinstance(hook.command, str) and hook.command.strip())):
        raise ConfigError(f"{source}: {key} must be a command, a table or a list of them.")
    if callable(hook.command) and (hook.dialect != "summonr" or hook.background):
        raise ConfigError(f"{source}: {key}: `dialect` and `background` are for commands only.")
    try:
        if hook.matcher != "*":
            re.compile(hook.matcher)
    except re.error as error:
        raise ConfigError(f"{source}: {key}.matcher is not a valid regex: {error}.") from None
    return hook
