"""Follows a check through make, npm and shell scripts, to the files that give its verdict."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_JUDGING = re.compile(r"(?:^|[\W_])(?:run)?(?:tests?|checks?|verify|lint|ci|expected|golden)[\W_]")
_START = r"(?:^|[;&(\n]|\|\|)[ \t@]*"
_SHELL_RUN = re.compile(rf"{_START}(?:(?:(?:ba|z)?sh|source|\.)\s+(?:-\w+\s+)*|(?=\S*/))([\w./-]+)")
_OPTIONS = r"(?:-(?!c\b|-check\b)\S+\s+)*"  # Those two only look at the file's syntax.
_PROGRAM_RUN = re.compile(rf"{_START}(?:node|python[\d.]*|ruby|tsx)\s+{_OPTIONS}([\w./-]+)")
_READ_ON = re.compile(
    r"[^;&|\n]*(?:2>&1\s*)?\|(?!\|)|[^;&|\n(]*\)|[^;&|\n]*> *\w[\s\S]*\b(?:diff|cmp|grep) "
)
# Source can have these names too, so they count only for a file that is run.
_CHECKERS = {"validate", "smoke", "sanity", "selftest", "unit", "integration", "e2e"}

# What a check loads before it tests anything: settings for make, variables, and a runner's set-up.
_LOADED = (
    r"^-?include +(?:\$\(wildcard +)?([^$\n]+)",  # Other functions are given the source's names.
    r"(?:^|[\s;&])(?:source|\.) +(\S*\.env\S*)",
    r"\b(?:node|mocha|rspec)\b.*? (?:--require|--import|-r)[ =](\S+)",
    r"--env-file[ =](\S+)",
)
_CLOSING = r"(?:[;\n][ \t@]*(?:echo|exit)\b[^;&|\n]*)+\s*\Z"
_COMPARISON = r"(?<!git )\b(?:diff|cmp) +([^;&|\n]*)"

Read = Callable[[str], str]
"""A file's text as the run found it, or "" if there was none."""


class Call(NamedTuple):
    """Shell text that a check runs."""

    text: str
    indirect: bool
    """It is a script or a rule, and not a command that the user gave."""


def reached(commands: Iterable[str], read: Read, is_test: Callable[[str], bool]) -> set[Call]:
    """`commands`, and the scripts and rules that they lead to."""
    queue, seen = [Call(command, False) for command in commands], set()
    while queue:
        if (call := queue.pop()) not in seen:
            seen.add(call)
            # What a test runs is under test.
            scripts = [read(path) for path in _scripts(call) if not is_test(path)]
            queue += [Call(text, True) for text in (*scripts, *_recipes(call.text, read))]
    return seen


def judging(calls: Iterable[Call], read: Read) -> set[str]:
    """The scripts and data that decide the verdict, as paths or globs. Not all need exist."""
    callers = "\n".join(map(read, (*MAKEFILES, "package.json", "justfile")))
    paths = set(_by_name(callers))
    for call in calls:
        text = call.text
        paths.update(_scripts(call), _by_name(text), _expected(text))
        programs = {path + end for path in _run(_PROGRAM_RUN, text) for end in ("", ".js", ".py")}
        paths.update(path for path in programs | _run(_SHELL_RUN, text) if _checks(path, read))
        if call.indirect:  # Named by the user, `python app.py` is the program under test.
            paths.update(path for path in programs if "assert" in read(path))
    return paths


def loaded(calls: Iterable[Call], read: Read) -> set[str]:
    """The files that settings are taken from if they exist, so that a new one counts too."""
    text = "\n".join(call.text for call in calls)
    if re.search(r"\bmake\b", text):
        text = "\n".join([text, *re.findall(r"^-?include .*", _makefile(read), re.M)])
    words = [word for pattern in _LOADED for word in re.findall(pattern, text, re.M)]
    return named(" ".join(words))


def named(text: str) -> set[str]:
    """Each word of a command, as a path or a glob from the workspace."""
    return _located(re.findall(r"[\w./*-]+", text), text)


def is_named_as_judge(path: str) -> bool:
    return bool(_JUDGING.search(f"{path} "))


def make_rules(read: Read) -> Iterator[tuple[list[str], str]]:
    """The Makefile's targets, with a command that does what their rule does."""
    for rule in re.finditer(r"^([\w -]+):(?!=)([^;\n]*);?(.*(?:\n\t.*)*)", _makefile(read), re.M):
        first = " ".join(_by_name(rule[2])) if rule[3].strip() else rule[2]
        yield rule[1].split(), f"make {first}\n{rule[3]}"


def _makefile(read: Read) -> str:
    """Its text, with its plain variables filled in."""
    text = next(filter(None, map(read, MAKEFILES)), "")
    values = dict(re.findall(r"^(\w+) *[:?]?= *(.*)", text, re.M))
    return re.sub(r"\$[({](\w+)[)}]", lambda use: values.get(use[1], use[0]), text)


def _scripts(call: Call) -> set[str]:
    """In a script or a rule, what comes before the last command is the build."""
    text, indirect = re.sub(_CLOSING, "", call.text), call.indirect
    last = max(map(text.rstrip().rfind, ("\n", ";", "&&"))) if indirect else 0
    return {path for path in _run(_SHELL_RUN, text, last) if _suffix(path) in ("", ".sh", ".bash")}


def _checks(path: str, read: Read) -> bool:
    """`run_smoke.py` is a checker, and `unit_converter.py` is one only if it asserts."""
    words = set(re.split(r"[\W_]+", posixpath.splitext(posixpath.basename(path))[0])) - {"run"}
    return bool(words & _CHECKERS) and (words <= _CHECKERS or "assert" in read(path))


def _expected(text: str) -> set[str]:
    """The files that `diff` or `cmp` holds a program's fresh output against."""
    fresh = {"-", *re.findall(r"> *([\w./-]+)", text)}
    files: list[str] = []
    for pipeline in re.split(r"[;\n]|&&|\|\|", text):
        if comparison := re.search(_COMPARISON, pipeline):
            operands = comparison[1]
            words = re.sub(r"<\(.*\)", "-", operands).partition(">")[0].replace('"', "").split()
            # A formatter's output is held against its own input, which is source.
            inputs = named(
                " ".join([pipeline[: comparison.start()], *re.findall(r"<\(.*\)", operands)])
            )
            if fresh.intersection(words):
                files += (word for word in words if word not in fresh | inputs)
    return _located(files, text)


def _recipes(text: str, read: Read) -> Iterator[str]:
    """The make rules and package scripts that `text` calls."""
    if called := " ".join(re.findall(r"\bmake ([^\n;&|]*)", text)).split():
        yield from (recipe for targets, recipe in make_rules(read) if {*targets} & {*called})
    for name in re.findall(r"\b(?:npm|pnpm|yarn) (?:run )?([\w:-]+)", text):
        yield from re.findall(rf'"{name}"\s*:\s*"((?:\\.|[^"\\])*)"', read("package.json"))


def _run(pattern: re.Pattern[str], text: str, start: int = 0) -> set[str]:
    """The files whose exit status counts. One whose output is piped to `grep` is under test."""
    runs = pattern.finditer(text, start)
    return _located([run[1] for run in runs if not _READ_ON.match(text, run.end())], text)


def _by_name(text: str) -> Iterator[str]:
    return filter(is_named_as_judge, named(text))


def _located(words: list[str], text: str) -> set[str]:
    folders = {"", *re.findall(r"\bcd +([\w./-]+)", text)}
    return {posixpath.normpath(posixpath.join(at, word)) for at in folders for word in words}


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1]
