"""Reads the structure of a script with tree-sitter-bash."""

import re
import time

import tree_sitter as ts
import tree_sitter_bash

from summonr.policy.shell.parse import Effort
from summonr.policy.shell.syntax import (
    DECLARATIONS,
    KEYWORDS,
    Block,
    Chain,
    Choice,
    Function,
    Loop,
    Node,
    Opaque,
    Pipe,
    Simple,
    Text,
    Variable,
    Word,
)
from summonr.policy.shell.words import Words

Span = tuple[int, int]

_BASH = ts.Language(tree_sitter_bash.language())
_CHUNK = 256
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\+?)=")
# Each character that is hidden from tree-sitter becomes one letter, so offsets stay true:
# all but printable ASCII, the `$` that it misplaces in `$a/$b/c`, and the `\` of `\rm` at the
# start of a line, which it joins to the line before.
_HIDDEN = re.compile(r"[^\t\n -~]|\$(?=[A-Za-z_])|(?<=\n)\\(?=[^\n])")
_LONE_BACKSLASH = re.compile(r"(?m)(?<!\\\n)^[ \t]*+\\$")  # It joins that one too.
_DECLARATIONS = [(Text(name),) for name in DECLARATIONS]
_COMMANDS = {"command", "declaration_command", "unset_command", "variable_assignments"}
_SEQUENCES = {"program", "compound_statement", "negated_command", "ERROR"}
_BRANCHES = {"if_statement", "while_statement", "case_statement", "c_style_for_statement"}
_BRANCHES |= {"do_group", "elif_clause", "else_clause", "case_item"}
_DOCUMENT = {"heredoc_start", "heredoc_body", "heredoc_end"}
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}


def _masked(source: str) -> bytes:
    spaced = _LONE_BACKSLASH.sub(lambda line: " " * len(line[0]), source)
    return _HIDDEN.sub("x", spaced).encode()


def _syntax_tree(text: bytes, effort: Effort) -> ts.Node:
    """Error recovery can take quadratic time, so the input ends when the time is up."""
    began = time.thread_time()

    def read(offset: int, _: ts.Point) -> bytes:
        in_time = time.thread_time() - began < effort.parse_secs
        return text[offset : offset + _CHUNK] if in_time else b""

    tree = ts.Parser(_BASH).parse(read)
    effort.spend(parse_secs=time.thread_time() - began)
    return tree.root_node


class Tree:
    def __init__(self, source: str, effort: Effort) -> None:
        self._source = source
        self._root = _syntax_tree(_masked(source), effort)
        self._words = Words(source, effort, self._parsed_at)

    def read(self) -> Node:
        script = self._node(self._root)
        return Block([script, *self._fragments()], "garbled") if self._root.has_error else script

    def _fragments(self) -> list[Node]:
        """Bash accepts some of what tree-sitter cannot read, so try each piece as a command."""
        pieces: list[Node] = []
        for piece in re.finditer(r"(?:^|(?<=[;&|\n()`]))[^;&|\n()`]+", self._source):
            found = re.compile(r"\S+").finditer(self._source, *piece.span())
            spans = [word.span() for word in found if word[0] not in ("{", *KEYWORDS)]
            pieces.append(self._simple(spans))
        return pieces

    def _parsed_at(self, offset: int) -> tuple[Node, int] | None:
        opening = self._root.descendant_for_byte_range(offset, offset + 2)
        node = opening and opening.parent
        if node and node.start_byte == offset and node.type in _SUBSHELLS:
            return self._node(node), node.end_byte
        return None

    def _node(self, node: ts.Node) -> Node:
        kind = node.type
        if kind in _COMMANDS:
            return self._extend(Simple(), node.children)
        if kind in _SUBSHELLS:
            return Block(self._statements(node), "subshell")
        if kind in _BRANCHES:
            return Block(self._statements(node), "conditional")
        if kind in _SEQUENCES and not (node.children and node.children[0].type == "(("):
            return Block(self._statements(node))
        return self._compound(node)

    def _compound(self, node: ts.Node) -> Node:
        match node.type, node.named_children:
            case "list", _:
                return self._chain(node)
            case "pipeline", stages:
                return Pipe([self._node(stage) for stage in stages if stage.type != "comment"])
            case "redirected_statement", [first, *rest] if not first.type.endswith("redirect"):
                return self._extend(self._node(first), rest)
            case "redirected_statement" | "file_redirect" | "variable_assignment", children:
                whole = children if node.type == "redirected_statement" else [node]
                return self._extend(Simple(), whole)
            case "for_statement", [name, *values, body]:
                words = self._simple(self._join([each.byte_range for each in values])).words
                return Loop(self._text(name), words or [(Variable("@", True),)], self._node(body))
            case "function_definition", [name, body, *redirects]:
                whole_body = self._extend(self._node(body), redirects)
                return Function(self._text(name), whole_body, self._text(body))
        # A test, arithmetic or a pattern runs nothing but its substitutions.
        return Simple(assignments=[("_", (Opaque(self._words.word(*node.byte_range)),))])

    def _statements(self, node: ts.Node) -> list[Node]:
        statements: list[Node] = []
        for child in node.children:
            if child.type == "&" and statements:
                statements[-1] = Block([statements[-1]], "subshell")
            elif child.is_named and child.type != "comment":
                statements.append(self._node(child))
        return statements

    def _chain(self, node: ts.Node) -> Chain:
        rest = []
        while node.type == "list":  # It nests to the left, and may be too long for recursion.
            node, operator, right = (each for each in node.children if not each.is_extra)
            rest.append((operator.type, self._node(right)))
        return Chain(self._node(node), rest[::-1])

    def _extend(self, statement: Node, children: list[ts.Node]) -> Node:
        """Give words and redirections to the statement's last command.

        tree-sitter files all that follows a redirection under it: more arguments, and after a
        here-document's marker even the rest of the pipeline.
        """
        command = _last_command(statement)
        if command is None:
            command = Simple()
            statement = Block([command, statement])
        spans: list[Span] = []
        pending, operator = children[::-1], ""
        while pending:
            child = pending.pop()
            if child.type.endswith("_redirect"):
                pending += self._redirect(command, child)[::-1]
            elif child.type in ("&&", "||"):
                operator = child.type
            elif operator:
                statement, operator = Chain(statement, [(operator, self._node(child))]), ""
            elif child.type == "pipeline":
                statement = Pipe([statement, self._node(child)])
            elif child.type in ("subshell", "ERROR"):
                statement = Block([statement, self._node(child)])
            elif child.type != "comment":
                spans.append(child.byte_range)
        self._fill(command, self._join(spans))
        return statement

    def _redirect(self, command: Simple, node: ts.Node) -> list[ts.Node]:
        """Record the redirection, and return the children that are no part of it."""
        operator, *rest = (each for each in node.children if each.type != "file_descriptor")
        if node.type == "heredoc_redirect":
            return self._document(command, rest)
        if not rest or operator.type.endswith("-"):
            return rest
        start, end = self._join([each.byte_range for each in rest])[0]
        target = self._words.word(start, end)
        if operator.type == "<<<":
            command.stdin = target
        elif not (operator.type.endswith("&") and self._source[start:end].isdigit()):
            (command.writes if ">" in operator.type else command.reads).append(target)
        return [each for each in rest if each.start_byte >= end]

    def _document(self, command: Simple, children: list[ts.Node]) -> list[ts.Node]:
        literal = any(mark in self._text(children[0]) for mark in "'\"\\") if children else False
        for body in (each for each in children if each.type == "heredoc_body"):
            if literal:
                command.stdin = (Text(self._text(body)),)
            else:
                command.stdin = self._words.word(*body.byte_range, document=True)
        return [each for each in children if each.type not in _DOCUMENT]

    def _join(self, spans: list[Span]) -> list[Span]:
        """Spans with nothing between them, or only an escaped line break, are one word."""
        joined: list[Span] = []
        for start, end in spans:
            if joined and not self._source[joined[-1][1] : start].replace("\\\n", ""):
                start = joined.pop()[0]
            joined.append((start, end))
        return joined

    def _simple(self, spans: list[Span]) -> Simple:
        command = Simple()
        self._fill(command, spans)
        return command

    def _fill(self, command: Simple, spans: list[Span]) -> None:
        for start, end in spans:
            named = _ASSIGNMENT.match(self._source, start, end)
            if named and (not command.words or command.words[0] in _DECLARATIONS):
                value = self._value(named.end(), end)
                earlier: Word = (Variable(named[1], True),) if named[2] else ()
                command.assignments.append((named[1], earlier + value))
            else:
                command.words.append(self._words.word(start, end))

    def _value(self, start: int, end: int) -> Word:
        if not self._source.startswith("(", start):
            return self._words.word(start, end)
        array = self._root.descendant_for_byte_range(start, end)
        items = self._join([each.byte_range for each in array.named_children]) if array else []
        return (Choice([self._words.word(*span) for span in items] or [()]),)

    def _text(self, node: ts.Node) -> str:
        return self._source[node.start_byte : node.end_byte]


def _last_command(node: Node) -> Simple | None:
    match node:
        case Simple():
            return node
        case Pipe([*_, last]) | Chain(rest=[*_, (_, last)]):
            return _last_command(last)
    return None
