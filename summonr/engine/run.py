"""`Run`: what the turns, checks and child agents of one call to `Agent.run` share."""

import asyncio
import contextlib
import functools
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from summonr import runtime
from summonr.endpoint import Endpoint
from summonr.engine.meter import Meter
from summonr.engine.streams import Feed
from summonr.events import Event, Notice, ReasoningDelta, Retrying, RoundFinished, TextDelta
from summonr.messages import Reply, Request, Role, add_cost
from summonr.ports import Answer, Approve, Question
from summonr.result import Approval, Check, Result, Status
from summonr.session import Session
from summonr.session.records import Spend, Spent
from summonr.tools.context import Site
from summonr.workspace.changes import TurnChanges


class Run:
    def __init__(
        self,
        *,
        session: Session,
        site: Site,
        seats: Mapping[Role, Endpoint],
        meter: Meter,
        feed: Feed,
        steering: deque[str],
        approve: Approve | None,
        answer: Answer | None,
    ) -> None:
        self.session = session
        self.site = site
        """Where the work happens. Isolated work moves it to a worktree."""
        self.began = time.monotonic()
        self.seats = seats
        """The roles that have an endpoint of their own. `implement` is always one."""
        self.meter = meter
        self.feed = feed
        self.emit = feed.emit
        self.steering = steering
        self._approve = approve
        self._answer = answer
        self._one_dialog = asyncio.Lock()

        # The evidence so far, which the work fills in.
        self.changes: list[TurnChanges] = []
        self.checks: list[Check] = []
        self.denied: list[Approval] = []
        self.text = ""
        self.output: Any = None
        self.reason = ""
        self.verified = False
        self.branch: str | None = None
        self.commit: str | None = None
        self.worktree: str | None = None

    def seat(self, role: Role) -> Endpoint:
        return self.seats.get(role) or self.seats["implement"]

    def halt(self) -> None:
        """End the background jobs that this run started."""
        self.site.shell.kill_jobs(since=self.began)

    def tell(self, text: str) -> None:
        self.emit(Notice(text))

    def warn(self, text: str) -> None:
        self.emit(Notice(text, "warning"))

    async def ask(
        self, role: Role, request: Request, endpoint: Endpoint | None = None, *, live: bool = False
    ) -> Reply:
        """One metered request. Only a `live` one, which the user is reading, streams its text."""
        await self.feed.drain()
        emit = self.emit if live else self._without_text
        endpoint = endpoint or self.seat(role)
        paid: list[Spend] = []
        try:
            reply = await self.meter.complete(role, endpoint, request, emit, paid)
        except BaseException:
            self.session.append(*map(Spent, paid))
            raise
        *lost, last = paid
        answered = Spent(last, None if live else reply.message, reply.cut)
        self.session.append(*map(Spent, lost), answered)
        cost = functools.reduce(add_cost, (spend.cost for spend in paid))
        self.emit(RoundFinished(role, last.model, last.usage, cost, sum(s.secs for s in paid)))
        return reply

    def _without_text(self, event: Event) -> None:
        if isinstance(event, Retrying):
            self.tell(f"Retrying: {event.reason}")
        elif not isinstance(event, TextDelta | ReasoningDelta):
            self.emit(event)

    async def approved(self, approval: Approval) -> bool:
        """Only a plain yes counts: with no callback, or one that raises, it is a no."""
        if self._approve:
            try:
                return await self._dialog(self._approve, approval) is True
            except Exception as error:
                self.warn(f"The approve callback failed, so the call is denied: {error!r}")
        return False

    async def question(self, question: Question) -> Any:
        """The user's answer, or `None`."""
        if self._answer:
            with contextlib.suppress(Exception):  # Its text could hold the password.
                return await self._dialog(self._answer, question)
        return None

    async def _dialog(self, callback: Any, subject: object) -> Any:
        async with self._one_dialog:
            await self.feed.drain()
            return await runtime.call_user(callback, subject)

    async def compare(self) -> tuple[list[str], str]:
        """The paths that the run has changed so far, and their diff."""
        if not any(turn.paths or turn.open for turn in self.changes):
            return [], ""
        changed, diff = await runtime.in_thread(self.site.checkpoints.compare, self.changes)
        return changed, self.site.redactor.redact(diff)

    async def result(self, status: Status) -> Result[Any]:
        changed, diff = await self.compare()
        return Result(
            status=status,
            reason=self.reason,
            verified=self.verified,
            text=self.text,
            output=self.output,
            checks=self.checks,
            changed=changed,
            diff=diff,
            denied=self.denied,
            branch=self.branch,
            commit=self.commit,
            worktree=self.worktree,
            usage=self.meter.usage,
            cost=self.meter.cost,
            session=self.session,
        )
