"""The values that a script's variables might have. The current folder is `PWD`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from summonr.policy.shell.command import UNKNOWN

Values = tuple[str, ...]


class Scope:
    def __init__(self, env: Mapping[str, str], folder: str, max_values: int) -> None:
        self._env = env
        self._max_values = max_values
        self._own: dict[str, Values] = {"PWD": (folder,)}
        self._replaced: list[tuple[str, Values]] = []
        self.doubts: list[tuple[str, Values]] = []
        """Earlier values that still hold if the statement under way is cut short."""

    def __getitem__(self, name: str) -> Values:
        """Its possible values, or none when it is unset."""
        if name in self._own:
            return self._own[name]
        return (self._env[name],) if name in self._env else ()

    def __setitem__(self, name: str, values: Values) -> None:
        self._replaced.append((name, self[name]))
        self._own[name] = values if len(values) <= self._max_values else (UNKNOWN,)

    def inherited(self, name: str) -> bool:
        return name in self._env

    def settle(self) -> None:
        """End a statement: the next one runs whether or not this one succeeded."""
        for name, earlier in self.doubts:
            self[name] = tuple(dict.fromkeys(self[name] + earlier))
        self.doubts = []

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """Around code that may not run."""
        outer, self.doubts, mark = self.doubts, [], len(self._replaced)
        yield
        outer += self.doubts
        outer += dict(reversed(self._replaced[mark:])).items()
        self.doubts = outer

    @contextmanager
    def subshell(self) -> Iterator[None]:
        """Around code whose assignments do not last."""
        outer, self.doubts, mark = self.doubts, [], len(self._replaced)
        yield
        self._own.update(reversed(self._replaced[mark:]))
        del self._replaced[mark:]
        self.doubts = outer
