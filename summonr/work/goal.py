"""`Goal`: turns until the check passes and the judge agrees."""

from dataclasses import KW_ONLY, dataclass

from summonr.errors import ConfigError, SessionError
from summonr.result import Check
from summonr.session import Session
from summonr.work.checked import CheckedTask, Identity, Options, Unfinished
from summonr.work.driver import Aim, Driver


class GoalOptions(Options, total=False):
    """The keywords of `Goal`, which `run_goal` passes on."""

    allow_test_edits: bool


@dataclass(frozen=True)
class Goal(CheckedTask):
    """An objective, and the check that decides whether it is met."""

    objective: str
    _: KW_ONLY
    allow_test_edits: bool = False
    """Accept a pass that depends on changed tests, as `done` but not `verified`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.objective.strip():
            raise ConfigError("The goal is empty. Say what should be true when it is met.")

    @classmethod
    def unfinished(cls, session: Session) -> "Goal":
        """The session's last goal, if it did not end `done`. Run it to resume."""
        if not (state := Unfinished.read(session, "goal")):
            raise SessionError(
                f"Session {session.short_id} has no goal to resume. State a new one."
            )
        return cls(state.task, **state.options)

    def _identity(self) -> Identity:
        return Identity("goal", self.objective, self.objective)

    @property
    def _needs_original_tests(self) -> bool:
        return not self.allow_test_edits

    async def _work(self, driver: Driver, state: Unfinished, baseline: list[Check]) -> None:
        prompt = f"Objective: {driver.objective}"
        aim = Aim("", prompt, state.commands, accept_test_edits=self.allow_test_edits)
        await driver.drive(aim, baseline)
