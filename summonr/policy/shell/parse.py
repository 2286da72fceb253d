"""Turns a script into `syntax` nodes, within limits."""

import re

from summonr.config import Limits
from summonr.policy.shell.syntax import KEYWORDS, Node, Simple, Text

_PLAIN = re.compile(r"[\w./:=@%+,*? -]+", re.ASCII)


class TooComplex(Exception):
    """The script is past the guard's limits."""


class Effort:
    """What is left for one script. Nested scripts and expansions can outgrow their source."""

    def __init__(self, limit: Limits) -> None:
        self._bytes = limit.guard_work_bytes
        self.parse_secs: float = limit.guard_parse_secs

    def spend(self, size: int = 0, *, parse_secs: float = 0) -> None:
        self._bytes -= size + 1
        self.parse_secs -= parse_secs
        if self._bytes < 0 or self.parse_secs < 0:
            raise TooComplex


def parse(source: str, effort: Effort) -> Node:
    effort.spend(len(source))
    words = source.split()
    if words and _PLAIN.fullmatch(source) and "=" not in words[0] and words[0] not in KEYWORDS:
        return Simple([(Text(word),) for word in words])  # Without loading tree-sitter.
    from summonr.policy.shell.tree import Tree

    return Tree(source, effort).read()
