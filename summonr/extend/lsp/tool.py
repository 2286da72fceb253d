"""The `lsp` tool, one for all of an agent's language servers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from summonr.tools.context import ToolContext
from summonr.tools.files import reads_path
from summonr.tools.tool import Arguments, Tool, tool

if TYPE_CHECKING:
    from summonr.extend.lsp.server import LanguageServer


def lsp_tool(servers: Sequence[LanguageServer]) -> Tool:
    async def invoke(context: ToolContext, arguments: Arguments) -> str:
        from summonr.extend.lsp.questions import answer

        return await answer(servers, context.site, **arguments)

    blank = _blank()
    handled = dict.fromkeys(name for server in servers for name in server.settings.extensions)
    description = f"{blank.spec.description} For files: {' '.join(handled)}"
    spec = structs.replace(blank.spec, description=description)
    return dataclasses.replace(blank, spec=spec, invoke=invoke)


@functools.cache
def _blank() -> Tool:
    def lsp(
        action: Literal["diagnostics", "definition", "references"],
        path: str,
        symbol: str = "",
        line: int = 0,
    ) -> None:
        """List a file's problems, or find the definition or uses of symbol, named on line."""

    return dataclasses.replace(tool(read_only=True, access=reads_path)(lsp), function=None)
