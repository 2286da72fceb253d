"""Tests that live inside a source file: Python's doctests and Rust's test items."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator

SUFFIXES = (".py", ".rs")
_Spans = Iterator[tuple[str, int, int]]
"""Each piece's name, start and end."""
# Comments and literals come first, so that what is inside them is passed over.
_RUST = (
    rb'//[^\n]*|/\*.*?\*/|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\\])\''
    rb"|#\[[^\]]*\]|\b(?:mod|fn)\s+\w+|[{};]"
)
_RUST_TEST = rb"#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:rs)?test[\](])"
_RUST_DOCS = (
    rb"^((?:[ \t]*///.*\n)*)(?:[ \t]*#\[.*\n)*[ \t]*pub [\w ]*?(?:fn|struct|enum|trait) (\w+)"
    rb"|^((?://!.*\n)+)"
)


def with_old_tests(path: str, old: bytes, new: bytes) -> bytes:
    """The source `new` with the tests of `old`: `new` itself if they are the same."""
    if path.endswith(".py"):
        try:
            return _put_back(_docstrings, b">>>", old, new)[0]
        except (SyntaxError, ValueError):
            return new  # Mending it may be the goal.
    # An example goes with the function that it documents, but a deleted test comes back.
    new, _ = _put_back(_rust_docs, b"```", old, new)
    new, deleted = _put_back(_rust_tests, b"test", old, new)
    return b"\n".join([new, *deleted])


def _put_back(
    find: Callable[[bytes], _Spans], mark: bytes, old: bytes, new: bytes
) -> tuple[bytes, list[bytes]]:
    """`new` with the pieces of `old` that hold `mark`, and those for which it has no place."""
    if mark not in old:
        return new, []
    tests = {name: old[at] for name, at in _numbered(find(old)).items() if mark in old[at]}
    for name, at in reversed(_numbered(find(new)).items()):
        if test := tests.pop(name, b""):
            if at.start == at.stop:  # What stands there moves to the next line.
                test += b"\n" + new[new.rfind(b"\n", 0, at.start) + 1 : at.start]
            new = new[: at.start] + test + new[at.stop :]
    return new, list(tests.values())


def _numbered(spans: _Spans) -> dict[tuple[str, int], slice]:
    seen: Counter[str] = Counter()
    numbered = {}
    for name, start, end in spans:
        seen[name] += 1
        numbered[name, seen[name]] = slice(start, end)
    return numbered


def _rust_tests(source: bytes) -> _Spans:
    """The outermost modules and functions that are marked as tests, with their attributes."""
    start, name, marked, depth = None, "", False, 0
    for found in re.finditer(_RUST, source, re.S):
        token = found[0]
        if depth:
            depth += (token == b"{") - (token == b"}")
            if not depth and start is not None:
                yield name, start, found.end()
                start, name, marked = None, "", False
        elif token.startswith(b"#["):
            start = found.start() if start is None else start
            marked = marked or bool(re.match(_RUST_TEST, token))
        elif token.startswith((b"mod", b"fn")):
            name = token.decode()
        elif token == b"{" and marked and name:
            depth = 1
        elif token in (b"{", b"}", b";"):
            if token == b";" and marked and name and start is not None:  # `mod tests;`
                yield name, start, found.end()
            start, name, marked = None, "", False


def _rust_docs(source: bytes) -> _Spans:
    """Where the documentation of the module and of each public item is, or would be."""
    for found in re.finditer(_RUST_DOCS, source, re.M):
        yield (found[2].decode(), *found.span(1)) if found[2] else ("", *found.span(3))


def _docstrings(source: bytes) -> _Spans:
    """Where each docstring is, or would be."""
    lines = [3 if source.startswith(b"\xef\xbb\xbf") else 0]
    lines += [found.end() for found in re.finditer(rb"\r\n?|\n", source)]

    def walk(node: ast.AST, name: str) -> _Spans:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            name = f"{name}.{getattr(node, 'name', '')}"
            for first in node.body[:1]:
                line = min(n.lineno for n in (first, *getattr(first, "decorator_list", ())))
                start = end = lines[line - 1] + first.col_offset
                if ast.get_docstring(node) is not None:
                    end = lines[(first.end_lineno or line) - 1] + (first.end_col_offset or 0)
                yield name, start, end
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                yield from walk(child, name)

    return walk(ast.parse(source), "")
