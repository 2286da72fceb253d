"""`Tool`, and `tool`, which makes one from a function's signature and docstring."""

from __future__ import annotations

import functools
import inspect
import re
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from msgspec import Struct

from summonr import runtime
from summonr.config import suggest
from summonr.errors import ConfigError, ToolError
from summonr.messages import Image, ToolSpec
from summonr.ports import Access
from summonr.tools.context import ToolContext
from summonr.tools.shape import Shape

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Arguments = dict[str, Any]
_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n)*)", re.M)


class ToolOutput(Struct, frozen=True):
    """A call's result. A tool returns one itself only to set `ok` or `diff`."""

    text: str
    ok: bool = True
    images: tuple[Image, ...] = ()
    diff: str = ""
    """For the user's screen; the model does not read it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool:
    """Something that the model can call. `tool` builds one from a function."""

    spec: ToolSpec
    invoke: Callable[[ToolContext, Arguments], Awaitable[Any]]
    read_only: bool = False
    """It changes nothing, so it runs beside other such calls and needs no checkpoint."""
    parse: Callable[[Arguments], Arguments] = dict
    """Validates the model's arguments, or raises a `ToolError`."""
    access: Callable[[ToolContext, Arguments], Access] | None = None
    """Tells the policy what a call would touch."""
    behind: Callable[[Arguments], tuple[Tool, Arguments] | None] | None = None
    """For a tool that fronts others: the one that a call is really for."""
    fronted: tuple[str, ...] = ()
    """The names of those others."""
    function: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        return self.spec.name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """A decorated function can still be called as it was."""
        if self.function is None:
            raise TypeError(f"The tool {self.name} was not made from a function.")
        return self.function(*args, **kwargs)


if TYPE_CHECKING:

    class FunctionTool(Tool, Generic[R_co]):
        """Keeps the return type. With the parameters too, mypy could not type a list of tools."""

        def __call__(self, *args: Any, **kwargs: Any) -> R_co: ...


@overload
def tool(
    function: Callable[..., R], /, *, read_only: bool = ..., name: str = ...
) -> FunctionTool[R]: ...
@overload
def tool(
    *,
    read_only: bool = ...,
    name: str = ...,
    access: Callable[[ToolContext, Arguments], Access] | None = ...,
) -> Callable[[Callable[..., R]], FunctionTool[R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    read_only: bool = False,
    name: str = "",
    access: Callable[[ToolContext, Arguments], Access] | None = None,
) -> Any:
    """Make a tool from a function, sync or async.

    The docstring describes the tool, and its `Args:` section the parameters. A parameter
    annotated `ToolContext` is filled in by summonr and hidden from the model.
    """
    if function is None:
        return functools.partial(tool, read_only=read_only, name=name, access=access)
    if not callable(function):
        raise ConfigError(f"A tool must be a function or a Tool, not {function!r}.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"{function!r} is a generator. A tool returns its result at once.")
    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
        raise ConfigError(f"'{name}' cannot name a tool. Use tool(function, name='plain_name').")
    signature = _Signature(function)

    async def invoke(context: ToolContext, arguments: Arguments) -> Any:
        given = dict.fromkeys(signature.contexts, context)
        return await runtime.call_user(function, **arguments, **given)

    return Tool(
        spec=ToolSpec(name, signature.description, signature.schema),
        invoke=invoke,
        read_only=read_only,
        parse=signature.parse,
        access=access,
        function=function,
    )


class _Signature:
    """A function's parameters, as a schema for the model and a check on its arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        doc = inspect.getdoc(function) or ""
        self.description = _ARGS_SECTION.sub("", doc).strip()
        self.contexts: list[str] = []
        self.required: list[str] = []
        self.shapes: dict[str, Shape[Any]] = {}
        try:
            parameters = inspect.signature(function, eval_str=True).parameters
        except (NameError, ValueError) as error:
            raise ConfigError(f"Cannot read the signature of {function!r}: {error}.") from None
        for name, parameter in parameters.items():
            self._add(name, parameter)
        self.schema = self._schema(_described(doc))

    def _add(self, name: str, parameter: inspect.Parameter) -> None:
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise ConfigError(f"A tool takes its arguments by name, and '{name}' is positional.")
        if parameter.annotation is ToolContext:
            self.contexts.append(name)
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            hint = Any if parameter.annotation is parameter.empty else parameter.annotation
            if parameter.default is parameter.empty:
                self.required.append(name)
            elif parameter.default is None:
                hint = _without_none(hint)
            self.shapes[name] = Shape(hint)

    def _schema(self, descriptions: dict[str, str]) -> dict[str, Any]:
        properties = {name: dict(shape.schema) for name, shape in self.shapes.items()}
        definitions = {k: v for p in properties.values() for k, v in p.pop("$defs", {}).items()}
        for name in descriptions.keys() & properties.keys():
            properties[name]["description"] = descriptions[name]
        schema = {"type": "object", "properties": properties, "required": self.required}
        return schema | {"$defs": definitions} if definitions else schema

    def parse(self, arguments: Arguments) -> Arguments:
        parsed = {}
        for name, value in arguments.items():
            if name not in self.shapes:
                known = ", ".join(self.shapes) or "none"
                near = suggest(name, self.shapes)
                raise ToolError(f"Unknown argument '{name}'; the arguments are: {known}.{near}")
            try:
                parsed[name] = self.shapes[name].convert(value)
            except ValueError as error:
                # Many models send null for an optional argument that they mean to leave out.
                if value is not None or name in self.required:
                    raise ToolError(f"Bad argument '{name}': {error}.") from None
        if missing := [name for name in self.required if name not in parsed]:
            raise ToolError(f"Missing argument: {', '.join(missing)}.")
        return parsed


def _without_none(hint: Any) -> Any:
    """`X` for `X | None`: leaving the argument out says the same in fewer tokens."""
    options = typing.get_args(hint)
    if len(options) == 2 and type(None) in options and typing.get_origin(hint) is not dict:
        return next(option for option in options if option is not type(None))
    return hint


def _described(doc: str) -> dict[str, str]:
    """Each parameter's description, from a docstring's `Args:` section."""
    section = _ARGS_SECTION.search(doc)
    text = inspect.cleandoc("\n" + section[1]) if section else ""
    entries = re.findall(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t]+.*)*)", text, re.M)
    return {name: " ".join(description.split()) for name, description in entries}
