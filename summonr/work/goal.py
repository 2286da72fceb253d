"""`Goal`: turns until the check passes and the judge agrees."""

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from summonr.config import coerce
from summonr.conversation import Conversation
from summonr.errors import ConfigError, Stop
from summonr.work.checks import CheckFile, describe, run_checks
from summonr.work.judge import judge
from summonr.work.task import Parts, Task, say


class GoalOptions(TypedDict, total=False):
    """The keywords of `Goal`, which `run_goal` passes on."""

    check: str | Sequence[str] | None


@dataclass(frozen=True)
class Goal(Task):
    """An objective, and the check that decides whether it is met."""

    objective: str
    _: KW_ONLY
    check: str | Sequence[str] | None = None
    """Replaces the project's own check. An empty list runs none."""

    def __post_init__(self) -> None:
        coerce(self)
        if not self.objective.strip():
            raise ConfigError("The goal is empty. Say what should be true when it is met.")

    async def perform(self, conversation: Conversation, attachments: Parts) -> None:
        run = conversation.run
        given = CheckFile.read(run.site).check if self.check is None else self.check
        commands = [given] if isinstance(given, str) else given
        checks = await run_checks(run, commands, "baseline")
        feedback, idle = describe(checks), 0
        for number in itertools.count(1):
            before = len(run.changes), [check.status for check in checks]
            await say(conversation, f"Objective: {self.objective}\n\n{feedback}", attachments)
            checks, attachments = await run_checks(run, commands, f"turn {number}"), ()
            feedback, green = describe(checks), all(check.ok for check in checks)
            run.verified = green and bool(checks)
            wrote = any(turn.paths for turn in run.changes[before[0] :])
            idle = 0 if wrote or before[1] != [check.status for check in checks] else idle + 1
            if idle >= conversation.config.limit.idle_turns:
                raise Stop("stalled", f"{idle} turns in a row changed no file and no check result.")
            judged = await judge(run, self.objective, feedback or "No check is set.")
            if judged.verdict in ("stalled", "impossible"):
                raise Stop(judged.verdict, judged.reason)
            if judged.verdict == "continue":
                feedback += f"\n\nNot finished yet: {judged.reason}"
            elif green:
                run.reason = judged.reason
                return
