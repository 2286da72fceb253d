"""How an entry of an allow, deny or ask list matches a tool's name or a command's words."""

import functools
import shlex
from collections.abc import Iterable, Sequence

from summonr.errors import ConfigError

SHELL_TOOL = "run_command"
# Which of these a run gets depends on its model, and a policy must hold for every model.
_STANDS_FOR = {"apply_patch": ("edit", "write")}
_TYPESET = "\u2010\u2011\u2013\u2014\u2212\u2018\u201c"


@functools.lru_cache(maxsize=1024)
def split(entry: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(entry))
    except ValueError:
        raise ConfigError(f"The policy entry {entry!r} has an open quote. Close it.") from None
    is_list = any(word.endswith(",") for word in words)
    if (
        not words
        or is_list
        or "*" in " ".join(words)[:-1]
        or any(mark in words[0] for mark in "(,")
    ):
        raise ConfigError(
            f"The policy entry {entry!r} can match nothing. Write one tool's name or one "
            "command's first words, such as 'git push', with a * only at the end."
        )
    # Pasted from a web page, a rule would look right and never apply.
    for word in words:
        for char in word:
            if not char.isprintable() or (char == word[0] and char in _TYPESET):
                raise ConfigError(
                    f"The policy entry {entry!r} has the character U+{ord(char):04X}, so it would "
                    "match nothing. Type it again with plain spaces, hyphens and quotes."
                )
    return words[:-1] if len(words) > 1 and words[-1] == "*" else words


def _fits(pattern: str, word: str) -> bool:
    return word.startswith(pattern[:-1]) if pattern.endswith("*") else word == pattern


def leads(entry: str, words: Sequence[str]) -> bool:
    """Whether `words` start with the entry, word for word. This is the test for `allow`."""
    wanted = split(entry)
    return len(wanted) <= len(words) and all(map(_fits, wanted, words))


def describes(entry: str, program: str, arguments: Sequence[str]) -> bool:
    """The wider test for `deny` and `ask`: `git push -f` also finds `git -C x push origin -uf`."""
    bare = entry.removesuffix(":*")  # Claude Code's `git push:*` is for `git push` too.
    if bare != entry and bare[-1:].isalnum() and describes(bare, program, arguments):
        return True
    name, *wanted = split(entry)
    if not _fits(name.rpartition("/")[2], program):
        return False
    flags = [word for word in wanted if word.startswith("-")]
    rest = [word for word in wanted if not word.startswith("-")]
    return _follow(rest, arguments) and all(has_flag(arguments, flag) for flag in flags)


def _follow(wanted: list[str], arguments: Sequence[str]) -> bool:
    """Whether the wanted words come first, apart from options and what may be their values."""
    after_option = False
    for word in arguments:
        if not wanted:
            break
        if _fits(wanted[0], word):
            wanted = wanted[1:]
        elif not after_option and not word.startswith("-"):
            return False
        after_option = word.startswith("-") and "=" not in word
    return not wanted


def has_flag(arguments: Sequence[str], *flags: str) -> bool:
    """Whether any of the flags is given: alone, with `=value`, or in a bundle such as `-rf`."""
    options = [word.partition("=")[0] for word in arguments if word.startswith("-")]
    letters = {letter for option in options if not option.startswith("--") for letter in option}
    return any(
        any(_fits(flag, option) for option in options)
        or (len(flag) <= len("-rf") and flag[1:].isalpha() and letters.issuperset(flag))
        for flag in flags
    )


def known_as(tool: str) -> tuple[str, ...]:
    """A tool's name, and those of the tools that it stands for."""
    return (tool, *_STANDS_FOR.get(tool, ()))


def names(entries: Iterable[str], tool: str) -> str | None:
    """The first entry that matches a name that the tool is known as."""
    return next(
        (entry for entry in entries for name in known_as(tool) if leads(entry, [name])), None
    )


def intersect(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    """The entries that both allow lists permit: the narrower of each pair that overlaps."""

    def within(entry: str, others: Sequence[str]) -> bool:
        return any(leads(other, split(entry)) for other in others)

    kept = [e for e in first if within(e, second)] + [e for e in second if within(e, first)]
    return tuple(dict.fromkeys(kept))
