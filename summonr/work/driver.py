"""Turn, check, repair: the loop that goals, steps and reviews all go through."""

from collections.abc import Sequence

from msgspec import Struct

from summonr.engine.conversation import Conversation
from summonr.engine.loop import turn
from summonr.errors import Stop
from summonr.events import Ledger
from summonr.messages import Message, Text
from summonr.result import Check
from summonr.runtime import in_thread
from summonr.work import roles
from summonr.work.checks import describe, passed
from summonr.work.task import Parts
from summonr.work.verify import Outcome, Verifier
from summonr.work.watch import CommandWatch


class Aim(Struct, frozen=True):
    """One thing to get done, and what decides that it is."""

    name: str
    """Goes into each check's `stage`, such as `step 2`. A goal has none."""
    prompt: str
    """Opens every turn, so that no compaction can lose it."""
    commands: Sequence[str]
    attempts: int | None = None
    """Red turns that end it as `check_failed`. With no bound, the judge decides."""
    final: bool = True
    """Its pass ends the work, so it is tried on the original tests, and reviewed."""
    accept_test_edits: bool = True
    ledger: str = ""
    """Shown to the user before every turn."""


class Driver:
    """Drives one conversation towards `objective`. `parts` go with the next prompt."""

    def __init__(
        self, conversation: Conversation, verifier: Verifier, objective: str, parts: Parts = ()
    ) -> None:
        self.conversation, self.run = conversation, conversation.run
        self.verifier, self.objective, self.parts = verifier, objective, parts
        self._limit = conversation.config.limit
        self._watch = CommandWatch(self.run)
        conversation.extensions.insert(0, self._watch)
        self._reviews = self._limit.review_turns
        self._warned = False

    async def scout(self) -> None:
        if brief := await roles.scout(self.conversation, self.objective):
            self.parts = (*self.parts, Text(f"\n\nA scout's brief on the repository:\n{brief}"))

    async def drive(self, aim: Aim, checks: Sequence[Check] = ()) -> None:
        """Work until `aim` is met, or raise `Stop`. `checks` is how things stand at the start."""
        feedback: str | None = describe(checks)
        number = red = idle = 0
        while feedback is not None:
            number += 1
            if aim.ledger:
                self.run.emit(Ledger(aim.ledger))
            wrote = await self._turn(f"{aim.prompt}\n\n{feedback}".rstrip())
            stage = f"{aim.name} turn {number}".lstrip()
            outcome = await self.verifier.verify(aim.commands, stage, final=aim.final)
            idle = 0 if wrote or _statuses(outcome.checks) != _statuses(checks) else idle + 1
            checks = outcome.checks
            red += not passed(checks)
            if aim.attempts is None and idle >= self._limit.idle_turns:
                raise Stop("stalled", f"{idle} turns in a row changed no file and no check result.")
            if aim.attempts is not None and red >= max(aim.attempts, 1):
                reason = f"`{checks[-1].command}` still fails after {red} tries at {aim.name}."
                raise Stop("check_failed", reason)
            feedback = await self._objection(aim, outcome)
        if outcome.edits:
            self.run.warn(note := _only_with(outcome.edits))
            self.run.reason = f"{self.run.reason} {note}".lstrip()

    async def _turn(self, text: str) -> bool:
        """One turn, on a prompt that no hook sees. Returns whether it may have changed a file."""
        run, known = self.run, len(self.run.changes)
        message, self.parts = Message.user(run.site.redactor.redact(text), *self.parts), ()
        await turn(self.conversation, message)
        turns = run.changes[known:]
        return any(t.paths for t in turns) or bool(
            turns and await in_thread(run.site.checkpoints.failure, turns)
        )

    async def _objection(self, aim: Aim, outcome: Outcome) -> str | None:
        """What the next turn must deal with, or `None` when `aim` is met."""
        evidence, green = describe(outcome.checks), passed(outcome.checks)
        if outcome.edits and not aim.accept_test_edits:
            return self._refuse_edits(outcome)
        shown = evidence or self._watch.evidence
        if green and aim.final and (findings := await self._review(shown)):
            return f"{evidence}\n\nA reviewer asks for these changes:\n{findings}".lstrip()
        if aim.attempts is not None:
            return None if green else evidence
        judged = await roles.judge(self.run, self.objective, shown)
        if judged.verdict in ("stalled", "impossible"):
            raise Stop(judged.verdict, judged.reason or f"The judge said {judged.verdict}.")
        if judged.verdict == "continue":
            return f"{evidence}\n\nNot finished yet: {judged.reason}".lstrip()
        if not green:
            return evidence
        self.run.reason = judged.reason
        return None

    def _refuse_edits(self, outcome: Outcome) -> str:
        problem = _only_with(outcome.edits)
        if self._warned:
            raise Stop("tests_changed", f"{problem} If they are right, allow test edits.")
        self._warned = True
        return (
            f"{problem} On the tests as you found them:\n{describe(outcome.original)}\n\n"
            "Make the original tests pass. If the objective needs those changes, say why."
        )

    async def _review(self, evidence: str) -> str:
        if self._reviews <= 0:
            return ""
        findings = await roles.review(self.conversation, self.objective, evidence)
        self._reviews -= bool(findings)
        if findings:
            self.run.tell(f"The review asks for changes: {findings}")
        return findings


def _statuses(checks: Sequence[Check]) -> list[int]:
    return [check.status for check in checks]


def _only_with(edits: str) -> str:
    return f"The check passes only with the run's changes to the tests or their settings: {edits}."
