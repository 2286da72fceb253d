"""`Steps`: a plan, one numbered item at a time, each behind its checks."""

import contextlib
import functools
import itertools
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from summonr.engine.conversation import Conversation
from summonr.errors import ConfigError, Stop
from summonr.events import Ledger
from summonr.result import Check
from summonr.work.checked import CheckedTask, Identity, Unfinished
from summonr.work.driver import Aim, Driver
from summonr.work.plan import StepList, TooLong, headline, parse, plan_file, plan_text, within
from summonr.work.task import Parts

_HEADLINE_CHARS = 100
_NUMERALS = {100: "C", 90: "XC", 50: "L", 40: "XL", 10: "X", 9: "IX", 5: "V", 4: "IV", 1: "I"}


@dataclass(frozen=True)
class Steps(CheckedTask):
    """A Markdown plan: a `Path`, a `str` that names a file, or the text itself."""

    plan: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.plan, str | os.PathLike):
            raise ConfigError(f"`plan` must be text or a path, not {type(self.plan).__name__}.")
        with contextlib.suppress(TooLong):  # The limit is the agent's, which is not known yet.
            self._parsed  # noqa: B018  (a bad plan is refused now, and a file is read once)

    async def perform(self, conversation: Conversation, attachments: Parts) -> None:
        most = conversation.config.limit.attachment_bytes
        vars(self)["_text"] = within(vars(self).get("_text") or plan_text(self.plan, most), most)
        await super().perform(conversation, attachments)

    @functools.cached_property
    def _text(self) -> str:
        return plan_text(self.plan)

    @functools.cached_property
    def _parsed(self) -> StepList:
        return parse(self._text)

    def _identity(self) -> Identity:
        return Identity("steps", self._text, self._parsed.title)

    @property
    def _file(self) -> str:
        return plan_file(self.plan)

    @property
    def _own_commands(self) -> Sequence[str]:
        return [command for step in self._parsed.steps for command in step.checks]

    async def _work(self, driver: Driver, state: Unfinished, baseline: list[Check]) -> None:
        run, count = driver.run, len(self._parsed.steps)
        # If every step passed and the run still failed, as when it could not land, redo the last.
        del state.steps[count - 1 :]
        for index in range(len(state.steps), count):
            aim = self._aim(index, state, run.site.config.limit.step_attempts)
            try:
                await driver.drive(aim, baseline)
            except Stop as stop:
                if stop.status in ("check_failed", "stalled"):
                    run.emit(Ledger(self.ledger(index, blocked=True)))
                raise
            baseline = []
            state.steps.append(len(run.session.turns))
            state.write(run.session, "steps")
        run.emit(Ledger(self.ledger(count)))

    def ledger(self, done: int = 0, *, blocked: bool = False) -> str:
        """The plan with its first `done` steps ticked, and the next in hand or `blocked`."""
        lines, phases = [], itertools.count(1)
        numbered = enumerate(self._parsed.steps)
        for phase, steps in itertools.groupby(numbered, lambda pair: pair[1].phase):
            if phase:
                lines.append(f"{_roman(next(phases))}. {phase}")
            for index, step in steps:
                mark = "x" if index < done else " " if index > done else "!" if blocked else "/"
                text = textwrap.shorten(headline(step), _HEADLINE_CHARS, placeholder="...")
                lines.append(f"{'  ' * bool(phase)}[{mark}] {index + 1}. {text}")
        return "\n".join(lines)

    def _aim(self, index: int, state: Unfinished, attempts: int) -> Aim:
        steps, number = self._parsed.steps, index + 1
        final = number == len(steps)
        own = self._own_commands if final else steps[index].checks
        ledger = self.ledger(index)
        texts = (
            self._parsed.context,
            f"Where the plan stands:\n{ledger}",
            f"Do step {number} now, and no later step:\n{steps[index].text}",
        )
        commands = list(dict.fromkeys([*state.commands, *own]))
        prompt = "\n\n".join(filter(None, texts))
        return Aim(f"step {number}", prompt, commands, attempts, final, ledger=ledger)


def _roman(number: int) -> str:
    text = ""
    for value, letters in _NUMERALS.items():
        times, number = divmod(number, value)
        text += letters * times
    return text
