"""`Team`: the sync and async ways in."""

import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import msgspec

from summonr.budget import Budget
from summonr.config import Config, expect, instance
from summonr.endpoint import Effort, Endpoint
from summonr.engine.streams import AsyncStream, Feed, OnEvent, Stream
from summonr.errors import ConfigError
from summonr.policy import Policy
from summonr.ports import Approve
from summonr.team import cleanup, orders, staffing
from summonr.team.crew import Crew, blocking
from summonr.team.orders import MergeOptions, Order, PlanLike, RunOptions
from summonr.team.pipeline import proceed
from summonr.team.state import TeamResult
from summonr.team.store import Store
from summonr.team.trees import Trees
from summonr.team.vendors import BUILT_IN, SERVER, WORKER_MARK
from summonr.work.checks import listed
from summonr.workspace.worktrees.checkout import Checkout


class Team:
    """Builds a plan in parallel worktrees, then merges, checks and lands it.

    A run's state is in the repository, so any `Team` there can follow it or take it up. Where a
    method takes `run`, that is a run's id, and the default is the latest run.

    Args:
        endpoint: For built-in workers, as for `Agent`. So are `model`, `effort` and `policy`.
        workspace: A folder in a git repository; the current one by default.
        vendor: `claude`, `codex`, `copilot` or `cursor`, to use that program for the workers.
        check: Replaces the project's own check. An empty list runs none.
        budget: Shared by all built-in workers. Its `secs` bounds the whole run.
        config: The settings. By default the user's files are loaded.
        approve: Decides the workers' calls that need approval, and a project's setup command.
        on_event: Sees the team's notices and checks.
    """

    def __init__(
        self,
        endpoint: Endpoint | str | None = None,
        *,
        workspace: str | os.PathLike[str] | None = None,
        vendor: str | None = None,
        model: str | None = None,
        effort: Effort | None = None,
        check: str | Sequence[str] | None = None,
        policy: Policy | None = None,
        budget: Budget | None = None,
        config: Config | None = None,
        approve: Approve | None = None,
        on_event: OnEvent | None = None,
    ) -> None:
        self.workspace = Path(workspace or ".").expanduser().resolve()
        if not self.workspace.is_dir():
            raise ConfigError(f"The workspace {self.workspace} is not a folder. Name another.")
        self.config, self.budget = config or Config.load(), budget or Budget()
        self.approve, self.on_event = approve, on_event
        self._endpoint = endpoint
        self._vendor = staffing.chosen_vendor(vendor, has_endpoint=endpoint is not None)
        check = expect("check", check, str | tuple[str, ...] | None)
        self._settings: dict[str, Any] = {
            "vendor": self._vendor if vendor or endpoint else None,
            "endpoint": endpoint if isinstance(endpoint, str) else None,
            "model": model,
            "effort": effort,
            "check": None if check is None else listed(check, "`check`"),
            "policy": _stored(instance("policy", policy, Policy)),
            "untrusted": not self.config.trust or None,
        }

    def run(self, plan: PlanLike, **options: Unpack[RunOptions]) -> TeamResult:
        """Build `plan`: a `Plan`, a file or text. An interrupted run of the same plan goes on."""
        return self._wait(self._starting(plan, options))

    async def arun(self, plan: PlanLike, **options: Unpack[RunOptions]) -> TeamResult:
        """`run`, on the caller's event loop."""
        return await self._await(self._starting(plan, options))

    def fix(
        self, slug: str, correction: str, *, allow: Sequence[str] = (), run: str | None = None
    ) -> TeamResult:
        """Run one lane again, then go on. `allow` adds to its files; other strays are undone."""
        return self._wait(orders.fix(slug, correction, allow, run, self.config))

    async def afix(
        self, slug: str, correction: str, *, allow: Sequence[str] = (), run: str | None = None
    ) -> TeamResult:
        return await self._await(orders.fix(slug, correction, allow, run, self.config))

    def merge(self, run: str | None = None, **options: Unpack[MergeOptions]) -> TeamResult:
        """Land a run, by default the latest in review. What has changed is checked first."""
        return self._wait(orders.merge(run, options))

    async def amerge(self, run: str | None = None, **options: Unpack[MergeOptions]) -> TeamResult:
        return await self._await(orders.merge(run, options))

    def resume(self, run: str | None = None) -> TeamResult:
        """Go on with a run: its unfinished, failed and hung lanes, and then the rest."""
        return self._wait(orders.resume(run))

    async def aresume(self, run: str | None = None) -> TeamResult:
        return await self._await(orders.resume(run))

    def status(self, run: str | None = None) -> TeamResult:
        """Where a run stands. Looking never disturbs it."""
        return self._store()[0].find(run)

    def runs(self) -> list[TeamResult]:
        """The repository's runs, newest first."""
        return self._store()[0].runs()

    def open_command(self, slug: str, run: str | None = None) -> list[str] | None:
        """What to run, in the lane's folder, to attach to its worker or resume its session.

        It is `None` for a worker that is running outside tmux.
        """
        return staffing.way_in(found := self.status(run), orders.lane_of(found, slug))

    def abort(self, run: str | None = None) -> TeamResult:
        """End a run, from any thread or process. Unmerged work stays on named branches."""
        store, user = self._store()
        found = store.find(run, unfinished=True)
        store.abort_flag(found).touch()
        with store.alone(self.config.limit.lock_wait_secs if found.status == "running" else 1):
            if not (found := store.find(found.id)).over:
                found.status, found.reason, found.ended = "aborted", "", time.time()
                store.save(found)
                cleanup.clear_away(found, Trees(found, user, self.config))
                store.save(found)
        return found

    def gc(self) -> list[str]:
        """Remove the worktrees, merged branches and old records of ended runs, and name them."""
        store, user = self._store()
        with store.alone():
            return cleanup.collect(store, user, self.config)

    def _starting(self, plan: PlanLike, options: RunOptions) -> Order:
        settings = self._settings | {"vendor": self._vendor or BUILT_IN}
        return orders.start(plan, options, self.workspace, settings, self.config)

    def _wait(self, order: Order) -> TeamResult:
        done: list[TeamResult] = []
        stream = Stream(lambda feed: self._execute(order, feed, done), self.on_event)
        with self._watcher(done), stream as events:
            for _ in events:
                pass
        return done[0]

    async def _await(self, order: Order) -> TeamResult:
        done: list[TeamResult] = []
        stream = AsyncStream(lambda feed: self._execute(order, feed, done), self.on_event)
        with self._watcher(done):
            async with stream as events:
                async for _ in events:
                    pass
        return done[0]

    def _watcher(self, runs: list[TeamResult]) -> contextlib.AbstractContextManager[None]:
        """In a notebook the calling cell draws the run, unless `on_event` has the events."""
        if "ipykernel" in sys.modules and not self.on_event:
            from summonr import notebook

            if notebook.in_kernel():
                from summonr.notebook.team import watching

                return watching(runs, self.config.limit)
        return contextlib.nullcontext()

    async def _execute(self, order: Order, feed: Feed, done: list[TeamResult]) -> None:
        if os.environ.get(WORKER_MARK):
            raise ConfigError("A team's worker cannot start a team. Do the work yourself.")
        store, user = await blocking(self._store)
        with contextlib.ExitStack() as held:
            await blocking(held.enter_context, store.alone())
            done.append(run := await blocking(order, store, user))
            await proceed(self._crew(run, store, user, feed))

    def _crew(self, run: TeamResult, store: Store, user: Checkout, feed: Feed) -> Crew:
        if self._settings["vendor"] not in (None, run.settings["vendor"]):
            run.settings |= dict.fromkeys(["endpoint", "model", "effort"])
        if self._settings["check"] is not None:
            run.validated = ""
        run.settings |= {key: given for key, given in self._settings.items() if given is not None}
        config = dataclasses.replace(self.config, trust=not run.settings.get("untrusted"))
        servers = self.config.mcp | {SERVER: {"enabled": False}}
        own_policy = run.settings.get("policy")
        # The user's policy files count even where they are not committed.
        policy = Policy(**own_policy or {}).merged(self.config, Path(run.workspace))
        options = {
            "endpoint": self._endpoint or run.settings["endpoint"],
            "model": run.settings["model"],
            "effort": run.settings["effort"],
            "policy": policy,
            "budget": self.budget,
            "config": dataclasses.replace(config, mcp=servers),
            "approve": self.approve,
        }
        restricted = self.budget.capped or own_policy is not None
        worker, attended = staffing.hire(run, store.folder(run), options, restricted=restricted)
        return Crew(
            run=run,
            store=store,
            trees=Trees(run, user, config),
            config=config,
            policy=policy,
            budget=self.budget,
            approve=self.approve,
            feed=feed,
            worker=worker,
            attended_worker=attended,
        )

    def _store(self) -> tuple[Store, Checkout]:
        return Store(user := Checkout.holding(self.workspace)), user


def _stored(policy: Policy | None) -> dict[str, Any] | None:
    """Its keywords, so that another process that goes on with the run is held to it too."""
    if policy is None:
        return None
    return dict(msgspec.to_builtins(dataclasses.asdict(policy), enc_hook=os.fspath))
