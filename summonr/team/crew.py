"""`Crew`: what the stages of one run share."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from summonr.budget import Budget
from summonr.config import Config
from summonr.engine.conversation import open_site
from summonr.engine.meter import Meter
from summonr.engine.run import Run
from summonr.engine.streams import Feed
from summonr.events import Notice
from summonr.policy import Policy
from summonr.ports import Approve
from summonr.runtime import in_thread, to_the_end
from summonr.session import Session
from summonr.team.state import TeamResult
from summonr.team.store import Store
from summonr.team.trees import Trees
from summonr.team.worker import Worker
from summonr.work.checks import CheckFile

T = TypeVar("T")


class Crew(Struct, kw_only=True):
    run: TeamResult
    store: Store
    trees: Trees
    config: Config
    policy: Policy
    budget: Budget
    approve: Approve | None
    feed: Feed
    worker: Worker
    """Works unattended."""
    attended_worker: Worker | None
    check_file: CheckFile = CheckFile()

    def tell(self, text: str) -> None:
        self.feed.emit(Notice(text))

    def note(self, text: str) -> None:
        """Warn now, and again in the report."""
        if self.run.note(text):
            self.feed.emit(Notice(text, "warning"))

    async def save(self) -> None:
        await blocking(self.store.save, self.run)

    async def begin(self, stage: str) -> None:
        self.run.stage = stage
        await self.save()

    @contextlib.contextmanager
    def harness(self, root: Path) -> Iterator[Run]:
        """A run with no model, for the commands that the team itself runs in `root`."""
        session = Session.scratch(root, self.config)
        site = open_site(root, self.config, self.policy, session.id, ())
        try:
            yield Run(
                session=session,
                site=site,
                seats={},
                meter=Meter(self.config, self.budget),
                feed=self.feed,
                steering=deque(),
                approve=self.approve,
                answer=None,
            )
        finally:
            site.shell.close()


async def blocking(function: Callable[..., T], *args: Any) -> T:
    """Git and disk work, on a thread. A cancellation waits for it."""
    return await to_the_end(in_thread(function, *args))
