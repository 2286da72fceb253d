"""The `python` tool: the model's code, run in this process over the caller's live objects."""

from __future__ import annotations

import ast
import functools
import os
import traceback
from typing import TYPE_CHECKING, Any

from summonr.errors import ConfigError
from summonr.extend.base import Attached
from summonr.notebook.capture import Capture
from summonr.notebook.interrupt import interruptible
from summonr.ports import Call, Offer, Ruling
from summonr.tools.context import ToolContext
from summonr.tools.tool import ToolOutput, tool

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation

_SOURCE = "<python>"
_UNCONFINED = (
    "A strict, read-only or sandboxed policy, or one with read roots, refuses the `python` tool: "
    "its code runs inside this process, where nothing confines it."
)


class Python(Attached):
    """Offers the tool while there are variables. It reads them anew for each call."""

    def __init__(self, variables: dict[str, object]) -> None:
        for name in variables:
            if not (isinstance(name, str) and name.isidentifier()):
                raise ConfigError(f"{name!r} cannot name a variable. Use a Python identifier.")
        self._variables = variables
        self._own: dict[str, Any] = {}  # What the model's code defined.

    async def offer(self, conversation: Conversation) -> Offer:
        await super().offer(conversation)
        self.identity = ", ".join(
            f"{name} ({type(value).__name__})" for name, value in self._variables.items()
        )
        if not self._variables:
            return Offer()
        if self._refused():
            conversation.run.warn(_UNCONFINED)
        text = f"The `python` tool holds the user's live objects: {self.identity}."
        if os.getcwd() != str(root := conversation.site.root):
            text += f" Its working folder is not the project's, which is {root}."
        return Offer(tools=[tool(self.python)], instructions=text)

    async def before_tool(self, call: Call) -> Ruling | None:
        refused = call.tool == "python" and self._variables and self._refused()
        return Ruling("deny", _UNCONFINED) if refused else None

    def _refused(self) -> bool:
        policy = self.conversation.site.policy
        return policy.strict or policy.read_only or policy.sandbox or bool(policy.read_roots)

    async def python(self, code: str, context: ToolContext) -> Any:
        """Run Python in the user's process. Names last between calls. Returns what it prints, the
        last expression and new matplotlib figures."""
        return await interruptible(functools.partial(self._run, code, Capture(context)))

    def _run(self, code: str, capture: Capture) -> ToolOutput:
        names, given, ok = self._own, dict(self._variables), True
        names |= given
        with capture:
            try:
                capture.show(_evaluate(code, names))
            except (Exception, SystemExit) as error:
                ok = False
                capture.write(_trace(error))
            finally:
                # `df = df.dropna()` reaches the caller, and a withdrawn object is not kept.
                self._variables |= {name: names.pop(name) for name in given if name in names}
        return ToolOutput(capture.text, ok, capture.images)


def _evaluate(code: str, names: dict[str, Any]) -> object:
    """Run `code` as a cell is run: the value is its last statement's, if that is an expression."""
    tree = ast.parse(code, _SOURCE)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, _SOURCE, "exec", dont_inherit=True), names)
    if isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), _SOURCE, "eval", dont_inherit=True), names)
    return None


def _trace(error: BaseException) -> str:
    """The error, with the lines of the model's code that led to it and no library's frames."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [
        f"Line {frame.lineno}, in {frame.name}\n" for frame in frames if frame.filename == _SOURCE
    ]
    return "".join([*lines, *traceback.format_exception_only(error)])
