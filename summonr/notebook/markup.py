"""The pieces of HTML that displays are made of. Outside text enters only as escaped text.

Styles are inline, because a saved notebook loses its style sheets when it is next opened. Text
keeps the theme's colour and tints are translucent, so that both light and dark themes work.
"""

import functools
import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markdown_it import MarkdownIt

from summonr.describe import diff_lines, plain

Bundle = dict[str, str]

GREEN, RED, AMBER, BLUE, GREY = "46,160,67", "248,81,73", "210,153,34", "56,139,253", "128,128,128"
_MONO = "font-family:var(--jp-code-font-family,monospace);font-size:12px"
_BLOCK = (
    f"{_MONO};line-height:1.45;margin:4px 0;padding:6px 8px;border-radius:4px;color:inherit;"
    f"background-color:rgba({GREY},.1);white-space:pre-wrap;overflow-wrap:anywhere"
)
_DIFF_STYLES = {
    "+": f"background-color:rgba({GREEN},.2)",
    "-": f"background-color:rgba({RED},.2)",
    "@": f"background-color:rgba({BLUE},.2)",
    "file": "font-weight:bold",
    "note": "opacity:.7",
}


class Html(str):
    """Markup that this module built. Any other `str` is text, and is escaped."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(plain(p)) for p in parts))


def tag(name: str, *children: str, style: str = "", attributes: str = "") -> Html:
    opening = " ".join(filter(None, [name, attributes, style and f'style="{style}"']))
    return Html(f"<{opening}>{join(children)}</{name}>")


def panel(tint: str, parts: Iterable[str], text: str) -> Bundle:
    """A whole display, with `text` for a front end that shows no HTML."""
    style = f"border-left:3px solid rgb({tint});padding:2px 0 2px 12px;overflow-wrap:anywhere"
    # Without these classes, text between two dollar signs would be run as TeX.
    page = tag("div", *parts, style=style, attributes='class="tex2jax_ignore mathjax_ignore"')
    return {"text/html": str.__str__(page), "text/plain": plain(text)}


def line(*children: str) -> Html:
    return tag("div", *children, style="margin:3px 0")


def faint(*children: str) -> Html:
    return tag("span", *children, style="opacity:.7")


def mono(text: str) -> Html:
    return tag("span", text, style=_MONO)


def badge(text: str, tint: str) -> Html:
    style = f"background-color:rgba({tint},.25);border-radius:9px;padding:1px 8px;margin-right:6px"
    return tag("span", text, style=f"{style};font-size:12px;white-space:nowrap")


def block(text: str, most: int) -> Html:
    return tag("pre", clipped(text, most).rstrip(), style=_BLOCK) if text.strip() else Html()


def fold(title: Sequence[str], body: Iterable[str], *, open: bool = False) -> Html:
    """`title`, which opens to show `body` if there is one."""
    if not (inside := join(body)):
        return line(*title)
    summary = tag("summary", *title, style="cursor:pointer;margin:3px 0")
    inside = tag("div", inside, style="margin-left:14px")
    return tag("details", summary, inside, attributes="open" * open)


def clipped(text: str, most: int) -> str:
    """`text`, or its head and its tail."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters not shown]\n{text[-half:]}"


def diff(text: str, most: int) -> Html:
    """A unified diff in colour."""
    lines = diff_lines(clipped(text, most))
    rows = (tag("div", line or " ", style=_DIFF_STYLES.get(kind, "")) for kind, line in lines)
    return tag("div", *rows, style=f"{_BLOCK};max-height:32em;overflow:auto") if text else Html()


def table(rows: Sequence[Mapping[str, Any]], *, left: Sequence[str] = ()) -> Html:
    """Columns are aligned right, as figures are, unless `left` names them."""

    def cells(name: str, row: Mapping[str, Any]) -> Html:
        sides = ("left" if key in left else "right" for key in row)
        texts = (value if isinstance(value, str) else str(value) for value in row.values())
        styles = (f"white-space:nowrap;text-align:{side}" for side in sides)
        made = (tag(name, text, style=style) for text, style in zip(texts, styles, strict=True))
        return tag("tr", *made)

    if not rows:
        return Html()
    head = tag("thead", cells("th", {key: key for key in rows[0]}))
    body = tag("tbody", *(cells("td", row) for row in rows))
    whole = tag("table", head, body, style="margin:6px 0;table-layout:auto")
    return tag("div", whole, style="overflow-x:auto")


def markdown(text: str, most: int) -> Html:
    rendered = Html(_parser().render(plain(clipped(text, most))))
    return tag("div", rendered, style="margin:8px 0") if text else Html()


@functools.cache
def _parser() -> MarkdownIt:
    # An image would be fetched unasked, and its address could carry a file's contents away.
    parser = MarkdownIt("js-default").disable("image")
    parser.validateLink = lambda url: url.startswith(("https://", "http://"))  # type: ignore[method-assign]
    for rule in ("fence", "code_block"):
        parser.add_render_rule(rule, _code)
    return parser


def _code(_: object, tokens: Sequence[Any], at: int, *__: object) -> str:
    return tag("pre", tokens[at].content.rstrip(), style=_BLOCK)
