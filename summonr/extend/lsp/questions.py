"""Answering a call of the `lsp` tool from every server that handles the file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from summonr import runtime
from summonr.errors import ToolError
from summonr.extend.lsp import report
from summonr.extend.lsp.protocol import Position, lines_of
from summonr.tools.context import Site
from summonr.tools.paths import explained, opened, resolve

if TYPE_CHECKING:
    from summonr.extend.lsp.server import LanguageServer


async def answer(
    servers: Sequence[LanguageServer],
    site: Site,
    action: str,
    path: str,
    symbol: str = "",
    line: int = 0,
) -> str:
    file = resolve(site, path)
    if not (servers := [server for server in servers if server.settings.language(file)]):
        raise ToolError(f"No language server handles {file.name}. Use search.")
    text = await runtime.in_thread(_read, site, file)
    at = None if action == "diagnostics" else _position(text, symbol, line)
    answers, failures = [], []
    for server in servers:
        try:
            if at is None:
                answers.append(await _diagnostics(server, site, file, text))
            elif (found := await _places(server, site, action, file, text, at)) is not None:
                answers.append(found)
        except ToolError as error:
            failures.append(str(error))
    if not answers:
        raise ToolError("\n".join(failures) or f"No server can find {action} here. Use search.")
    said = [each for each in dict.fromkeys(answers) if each] or [f"No {action} found."]
    return "\n".join(said + failures)


async def _diagnostics(server: LanguageServer, site: Site, file: Path, text: str) -> str:
    found = await server.use(site, lambda client: client.diagnose(file, text))
    if found is None:
        return f"{server.name} has said nothing about this text yet. It may still be loading."
    return report.problems(site, file, text, found)


async def _places(
    server: LanguageServer, site: Site, action: str, file: Path, text: str, at: Position
) -> str | None:
    found = await server.use(site, lambda client: client.locate(action, file, text, at))
    return None if found is None else await runtime.in_thread(report.places, site, found)


def _read(site: Site, file: Path) -> str:
    with explained(site, "read", file), opened(site, file, site.config.limit.lsp_file_bytes) as it:
        return it.read().decode("utf-8-sig", "replace")


def _position(text: str, symbol: str, line: int) -> Position:
    """Models miscount columns, so they name the symbol. In `a.b`, the last name is meant."""
    if not (names := list(re.finditer(r"\w+", symbol))):
        raise ToolError("Give symbol, a name as the file spells it, and its line.")
    name = symbol[names[0].start() : names[-1].end()]
    pattern = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    for index, row in enumerate(lines_of(text)):
        if line in (0, index + 1) and (found := pattern.search(row)):
            start = found.end() - len(names[-1][0])
            return Position(index, len(row[:start].encode("utf-16-le")) // 2)
    where = f"on line {line}" if line else "in the file"
    raise ToolError(f"'{name}' is not {where}. Read the file, then give the line that has it.")
