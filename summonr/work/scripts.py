"""Follows a check through make, npm and shell scripts, to the files that give its verdict."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_JUDGING = re.compile(r"(?:^|[\W_])(?:run)?(?:tests?|checks?|verify|lint|ci|expected|golden)[\W_]")
_START = r"(?:^|[;&(\n]|\|\|)[ \t@]*"
_SHELL_RUN = re.compile(rf"{_START}(?:(?:(?:ba|z)?sh|source|\.)\s+(?:-\w+\s+)*|(?=\S*/))([\w./-]+)")
_PROGRAM_RUN = re.compile(rf"{_START}(?:node|python[\d.]*|ruby|tsx)\s+([\w./-]+)")
_READ_ON = re.compile(r"[^;&|\n]*(?:2>&1\s*)?\|(?!\|)|[^;&|\n(]*\)")

Read = Callable[[str], str]
"""A file's text as the run found it, or "" if there was none."""


def judging(commands: Iterable[str], read: Read, is_test: Callable[[str], bool]) -> set[str]:
    """The scripts and data that decide whether `commands` pass. Not all of them need exist."""
    callers = "\n".join(map(read, (*MAKEFILES, "package.json", "justfile")))
    paths = set(_by_name(callers))
    queue, seen = [(command, False) for command in commands], set()
    while queue:
        if (entry := queue.pop()) in seen:
            continue
        seen.add(entry)
        text, indirect = entry
        # In a script or a rule, what comes before the last command is the build.
        last = max(map(text.rstrip().rfind, ("\n", ";", "&&"))) if indirect else 0
        scripts = {p for p in _run(_SHELL_RUN, text, last) if _suffix(p) in ("", ".sh", ".bash")}
        paths.update(scripts, _by_name(text))
        if indirect:  # Named by the user, `python app.py` is the program under test.
            paths.update(path for path in _run(_PROGRAM_RUN, text) if "assert" in read(path))
        # What a test runs is under test.
        further = [*(read(path) for path in scripts if not is_test(path)), *_recipes(text, read)]
        queue += [(each, True) for each in further]
    return paths


def named(text: str) -> set[str]:
    """Each word of a command, as a path from the workspace."""
    return _located(re.findall(r"[\w./-]+", text), text)


def make_rules(read: Read) -> Iterator[tuple[list[str], str]]:
    """The Makefile's targets, with a command that does what their rule does."""
    text = next(filter(None, map(read, MAKEFILES)), "")
    for rule in re.finditer(r"^([\w -]+):(?!=)([^;\n]*);?(.*(?:\n\t.*)*)", text, re.M):
        first = " ".join(_by_name(rule[2])) if rule[3].strip() else rule[2]
        yield rule[1].split(), f"make {first}\n{rule[3]}"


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
    return (path for path in named(text) if _JUDGING.search(f"{path} "))


def _located(words: list[str], text: str) -> set[str]:
    folders = {"", *re.findall(r"\bcd +([\w./-]+)", text)}
    return {posixpath.normpath(posixpath.join(at, word)) for at in folders for word in words}


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1]
