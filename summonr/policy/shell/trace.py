"""Follows a script without running it, and lists the commands that it might run."""

import os
import re
from collections.abc import Mapping
from itertools import product
from math import prod

from summonr.config import Limits
from summonr.policy.shell import syntax as sx
from summonr.policy.shell.command import UNKNOWN, Command, Script
from summonr.policy.shell.outputs import printed_by
from summonr.policy.shell.parse import Effort, TooComplex, parse
from summonr.policy.shell.scope import Scope, Values
from summonr.policy.shell.wrappers import script_of, started_by

_BREAK = "\uf8fe"  # Where an unquoted expansion splits into words.
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)=(.*)", re.DOTALL)
_HARMLESS_VARIABLE = re.compile(r"LANG|LC_\w+|TZ|TERM|COLUMNS|NO_COLOR|CI|IFS|_")


def trace(source: str, folder: str, env: Mapping[str, str], limit: Limits) -> Script:
    if len(source) > limit.guard_bytes:
        raise TooComplex
    try:
        return _Tracer(Scope(env, folder, limit.guard_values), limit).follow(source)
    except RecursionError:
        raise TooComplex from None


class _Tracer:
    """Each step takes what is piped in, and returns what it prints, as far as that is known."""

    def __init__(self, scope: Scope, limit: Limits) -> None:
        self._scope = scope
        self._limit = limit
        self._effort = Effort(limit)
        self._script = Script()
        self._functions: dict[str, sx.Function] = {}
        self._uncalled: dict[str, sx.Function] = {}
        self._calling: set[str] = set()
        self._traps: list[str] = []
        self._made: set[str] = set()
        self._errexit = False
        self._delegated = False

    def follow(self, source: str) -> Script:
        self._eval(source)
        followed = set()  # A handler may set itself again.
        while self._traps or self._uncalled:
            if not self._traps:
                self._call(self._uncalled.popitem()[1], [UNKNOWN])
            elif (handler := self._traps.pop()) not in followed:
                followed.add(handler)
                self._eval(handler)
        return self._script

    def _eval(self, source: str) -> str:
        self._script.unseen |= source.strip() == UNKNOWN
        return self._walk(parse(source, self._effort))

    def _walk(self, node: sx.Node, stdin: str | None = None) -> str:
        match node:
            case sx.Simple():
                return self._simple(node, stdin)
            case sx.Block():
                return self._block(node, stdin)
            case sx.Chain():
                return self._chain(node, stdin)
            case sx.Pipe(stages):
                for stage in stages:
                    with self._scope.subshell():
                        stdin = self._walk(stage, stdin)
                return stdin or ""
            case sx.Loop(variable, values, body):
                self._assign(variable, tuple(self._fields(values)))
                self._walk(body, stdin)
            case sx.Function(name, _, source):
                self._functions[name] = self._uncalled[name] = node
                forks = rf"(?<![^\s{{(;&|]){re.escape(name)}\s*+(?:\|(?!\|)|&(?![&>]))"
                self._script.fork_bomb |= bool(re.search(forks, source))
        return UNKNOWN

    def _block(self, block: sx.Block, stdin: str | None) -> str:
        self._script.garbled |= block.kind == "garbled"
        if block.kind in ("subshell", "conditional"):
            with self._scope.subshell() if block.kind == "subshell" else self._scope.perhaps():
                return self._block(sx.Block(block.statements), stdin)
        outputs = []
        for statement in block.statements:
            outputs.append(self._walk(statement, stdin))
            self._scope.settle()
        return "\n".join(outputs)

    def _chain(self, chain: sx.Chain, stdin: str | None) -> str:
        output = self._walk(chain.first, stdin)
        for operator, node in chain.rest:
            if operator == "||" and _leaves(node):
                with self._scope.subshell():
                    self._walk(node)
                self._scope.doubts.clear()
                continue
            if operator == "||":
                self._scope.settle()
            with self._scope.perhaps():
                latest = self._walk(node)
            output = UNKNOWN if output else latest
        return output

    def _simple(self, node: sx.Simple, stdin: str | None) -> str:
        words = self._fields(node.words)
        command = Command(words, self._scope["PWD"], stdin, self._delegated)
        if node.stdin is not None or node.reads:
            command.stdin = " ".join(self._values(node.stdin)) if node.stdin else UNKNOWN
        self._script.reads += command.paths(self._fields(node.reads))
        self._script.writes += command.paths(self._fields(node.writes))
        if words and node.assignments and words[0] not in sx.DECLARATIONS:
            with self._scope.subshell():  # They hold for this one command.
                for name, word in node.assignments:
                    self._assign(name, self._values(word), exported=True)
                return self._run(command)
        for name, word in node.assignments:
            self._assign(name, self._values(word), exported=bool(words) and words != ["local"])
        return self._run(command) if words else ""

    def _assign(self, name: str, values: Values, *, exported: bool = False) -> None:
        """A variable can change what a program does, so to export one counts as a command."""
        seen_by_programs = exported or name == "PATH" or self._scope.inherited(name)
        if seen_by_programs and not _HARMLESS_VARIABLE.fullmatch(name):
            self._script.commands.append(Command(["export", name], (), None, self._delegated))
        self._scope[name] = values

    def _run(self, command: Command) -> str:
        self._effort.spend(sum(len(word) + 1 for word in command.words) * len(command.folders))
        while command.words and (named := _ASSIGNMENT.match(command.words[0])):  # After `env`.
            self._assign(named[1], (named[2],), exported=True)
            del command.words[0]
        if not command.words:
            return UNKNOWN
        if function := self._functions.get(command.words[0]):
            self._call(function, command.arguments)
        # A function is listed too: its definition may not have run.
        self._script.commands.append(command)
        self._builtin(command)
        if script := script_of(command):
            return self._shell(command, script)
        for inner in started_by(command):
            self._run(inner)
        return printed_by(command)

    def _shell(self, command: Command, script: list[str]) -> str:
        outer = self._delegated, self._errexit
        self._delegated, self._errexit = command.delegated, False
        with self._scope.subshell():
            self._scope["PWD"] = command.folders
            self._bind(script[2:])
            output = self._eval(script[0])
        self._delegated, self._errexit = outer
        return output

    def _call(self, function: sx.Function, arguments: list[str]) -> None:
        self._uncalled.pop(function.name, None)
        if function.name not in self._calling:
            self._effort.spend(len(function.source))
            self._calling.add(function.name)
            outer = self._scope["@"]
            self._bind(arguments)
            self._walk(function.body)
            self._bind(list(outer))
            self._calling.remove(function.name)

    def _bind(self, arguments: list[str]) -> None:
        self._scope["@"] = self._scope["*"] = tuple(arguments)
        for index in range(9):
            self._scope[str(index + 1)] = tuple(arguments[index : index + 1])

    def _builtin(self, command: Command) -> None:
        """Apply what a command does to the shell's own state."""
        match command.words[0], command.operands:
            case "cd" | "pushd" | "popd", operands:
                self._change_folder(command, operands)
            case "eval", _:
                self._eval(" ".join(command.arguments))
            case "trap", [handler, _, *_]:
                self._traps.append(handler)
            case "read", [name] if command.stdin:
                self._assign(name, tuple(command.stdin.splitlines()))
            case "read" | "unset" | "mapfile" | "readarray", names:
                for name in names:
                    self._assign(name, (UNKNOWN,))
            case "shift", _:
                self._bind([UNKNOWN])
            case "set", _:
                self._errexit |= any(re.match(r"-[a-z]*e", word) for word in command.arguments)
            case "mkdir", names:
                self._made.update(map(os.path.normpath, command.paths(names)))

    def _change_folder(self, command: Command, operands: list[str]) -> None:
        before = self._scope["PWD"]
        if command.words[0] == "popd" or command.arguments == ["-"]:
            targets = self._scope["OLDPWD"]
        else:
            targets = tuple(operands) or self._scope["HOME"]
        paths = command.paths(list(targets) or [UNKNOWN])
        after = tuple({UNKNOWN if UNKNOWN in p else os.path.normpath(p): 0 for p in paths})
        self._scope["PWD"], self._scope["OLDPWD"] = after, before
        exists = (p in self._made or "XXXXXX" in p or os.path.isdir(p) for p in after)
        if not self._errexit and not all(exists):  # After `cd typo; rm -rf *` the project is gone.
            self._scope.doubts.append(("PWD", before))

    def _fields(self, words: list[sx.Word]) -> list[str]:
        """The arguments that the words give. A word with several possible values gives each."""
        values = (value for word in words for value in self._expand(word))
        return [field for value in values for field in value.split(_BREAK) if field]

    def _values(self, word: sx.Word) -> Values:
        return tuple(value.replace(_BREAK, " ") for value in self._expand(word))

    def _expand(self, word: sx.Word) -> list[str]:
        options = [self._part(part) for part in word]
        count = prod(map(len, options))
        if count > self._limit.guard_values:
            options, count = [each if len(each) == 1 else (UNKNOWN,) for each in options], 1
        self._effort.spend(count * sum(max(map(len, each)) + 1 for each in options))
        return ["".join(pieces) for pieces in product(*options)]

    def _part(self, part: sx.Part) -> Values:
        match part:
            case sx.Text(value):
                return (value,)
            case sx.Choice(options):
                return tuple(value for option in options for value in self._expand(option))
            case sx.Opaque(inner):
                self._expand(inner)
                return (UNKNOWN,)
            case sx.Output(script):
                with self._scope.subshell():
                    values: Values = (self._walk(script).rstrip("\n"),)
            case sx.Variable():
                values = self._variable(part)
        self._effort.spend(sum(len(value) + 1 for value in values))
        return values if part.quoted else tuple(re.sub(r"\s+", _BREAK, each) for each in values)

    def _variable(self, variable: sx.Variable) -> Values:
        values, fallback = self._scope[variable.name], self._values(variable.operand)
        if variable.operator.endswith(("-", "=")) and not any(values):
            return fallback
        if variable.name in ("$", "RANDOM"):
            return ("1",)
        return values or (UNKNOWN,)


def _leaves(node: sx.Node) -> bool:
    """Whether this is the `exit` of `cd x || exit`."""
    match node:
        case sx.Block([*_, last], "plain"):
            return _leaves(last)
        case sx.Simple([(sx.Text(name),), *_]):
            return name in ("exit", "return", "continue", "break")
    return False
