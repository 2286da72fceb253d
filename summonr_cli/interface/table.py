"""Markdown tables, laid out by rich."""

from rich.console import Console
from rich.markdown import Markdown
from rich.style import Style

from summonr_cli.interface.markdown import parser
from summonr_cli.interface.text import BOLD, CODE, DIM, Line


def table(source: list[str], width: int) -> list[Line]:
    """The rows of the table, or none if `source` is not one or cannot be shown whole."""
    document = Markdown("", hyperlinks=False)
    document.parsed = parser().parse("\n".join(source))
    if document.parsed[0].type != "table_open":
        return []
    drawn = Console(width=width, legacy_windows=False).render_lines(document, pad=False)
    rows = [[(_style(piece.style, piece.text), piece.text) for piece in row] for row in drawn]
    is_cut = any("…" in text for row in rows for _, text in row) and "…" not in "".join(source)
    return [] if is_cut else [row for row in rows if any(text.strip() for _, text in row)]


def _style(style: Style | None, text: str) -> str:
    if "─" in text:
        return DIM
    if style and style.bgcolor:
        return CODE
    return BOLD if style and (style.bold or style.color) else ""
