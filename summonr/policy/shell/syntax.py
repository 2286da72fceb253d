"""A shell script, in the few shapes that the guard needs."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!")
DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")


class Text(Struct):
    value: str


class Variable(Struct):
    name: str
    quoted: bool
    operator: str = ""
    operand: Word = ()
    """The `x` of `${name:-x}`."""


class Output(Struct):
    """A substitution: what a script prints."""

    script: Node
    quoted: bool


class Choice(Struct):
    """`{a,b}`."""

    options: list[Word]


class Opaque(Struct):
    """A value that is not worked out, such as arithmetic. It may still hold commands."""

    inner: Word = ()


Part = Text | Variable | Output | Choice | Opaque
Word = tuple[Part, ...]


class Simple(Struct):
    """One command, with its assignments and redirections."""

    words: list[Word] = []
    assignments: list[tuple[str, Word]] = []
    reads: list[Word] = []
    writes: list[Word] = []
    stdin: Word | None = None
    """A here-document or a here-string."""


class Chain(Struct):
    first: Node
    rest: list[tuple[str, Node]]
    """Each later command with the `&&` or `||` before it."""


class Pipe(Struct):
    stages: list[Node]


class Block(Struct):
    statements: list[Node]
    kind: Literal["plain", "subshell", "conditional", "garbled"] = "plain"


class Loop(Struct):
    variable: str
    values: list[Word]
    body: Node


class Function(Struct):
    name: str
    body: Node
    source: str


Node = Simple | Chain | Pipe | Block | Loop | Function
