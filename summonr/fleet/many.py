"""`run_many` and `arun_many`."""

import asyncio
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Annotated, Any, TypedDict, Unpack

from msgspec import Meta

from summonr import runtime
from summonr.budget import Budget
from summonr.config import Config, expect, instance
from summonr.errors import ConfigError
from summonr.fleet.job import Job, keys_of
from summonr.fleet.outcome import JobResult, Outcome
from summonr.fleet.perform import new_id, perform
from summonr.fleet.remote import Remote
from summonr.fleet.runner import run_jobs
from summonr.fleet.state import StateFile
from summonr.work.checked import CheckedTask

OnResult = Callable[[Job, JobResult], Any]


class Options(TypedDict, total=False):
    """The keywords of `arun_many`, which `run_many` passes on."""

    concurrency: int | None
    budget: Budget | None
    state: str | os.PathLike[str] | None
    executor: Executor | None
    config: Config | None
    on_result: OnResult | None


def run_many(jobs: Iterable[Job], **options: Unpack[Options]) -> list[JobResult]:
    """`arun_many`, as a plain call. It also works inside a running event loop."""
    return runtime.run_sync(arun_many(_listed(jobs), **options))


async def arun_many(
    jobs: Iterable[Job],
    *,
    concurrency: int | None = None,
    budget: Budget | None = None,
    state: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    config: Config | None = None,
    on_result: OnResult | None = None,
) -> list[JobResult]:
    """One result for each job, in order. A job that raises has the status `error`.

    Args:
        jobs: What to do. Each gets an agent and a session of its own.
        concurrency: How many run at once; `limits.fleet_concurrency` by default.
        budget: Its dollars and tokens cap the sum of the jobs; its seconds cap each.
        state: A file that records the jobs. Given again, it resumes the fleet.
        executor: Runs the jobs elsewhere, as Dask's `client.get_executor(pure=False)` does.
        config: The settings. By default the user's files are loaded.
        on_result: Is called with each job and its result, one at a time, as they end.
    """
    jobs, config = _listed(jobs), instance("config", config, Config) or Config.load()
    budget = instance("budget", budget, Budget) or Budget()
    instance("state", state, str, os.PathLike)
    instance("on_result", on_result, Callable)
    bound = config.limit.fleet_concurrency if concurrency is None else concurrency
    bound = expect("concurrency", bound, Annotated[int, Meta(ge=1)])
    if instance("executor", executor, Executor) is None:
        bound = min(bound, _room_for_jobs(config))
    with contextlib.nullcontext() if state is None else StateFile(state, Outcome, "fleet") as file:
        return await _Fleet(jobs, budget, config, file).run(bound, executor, on_result)


class _Fleet:
    def __init__(
        self, jobs: list[Job], budget: Budget, config: Config, state: StateFile[Outcome] | None
    ) -> None:
        keys = keys_of(jobs) if state else map(str, range(len(jobs)))
        self._jobs = dict(zip(keys, jobs, strict=True))
        self._budget, self._config, self._state = budget, config, state
        self._stored = state.values if state else {}
        self._sessions: dict[str, str] = {}
        self._lock_for: Callable[[object], asyncio.Lock] = functools.cache(lambda _: asyncio.Lock())
        self._perform = perform

    async def run(
        self, concurrency: int, executor: Executor | None, on_result: OnResult | None
    ) -> list[JobResult]:
        if executor:
            left = self._jobs.keys() - {key for key, old in self._stored.items() if old.finished}
            self._perform = Remote(executor, concurrency, len(left)).perform
        outcomes = await run_jobs(
            self._jobs,
            self._work,
            concurrency=concurrency,
            failed=lambda key, error: Outcome(session=self._sessions[key]).failed(error),
            state=self._state,
            finished=lambda outcome: outcome.finished,
            on_result=on_result and functools.partial(self._tell, on_result),
        )
        return [outcomes[key].result(job, self._config) for key, job in self._jobs.items()]

    async def _work(self, key: str) -> Outcome:
        job, earlier = self._jobs[key], self._stored.get(key)
        id = self._sessions[key] = earlier.session if earlier else new_id(self._config)
        if self._state and not earlier:
            self._state.put(key, Outcome(session=id))
        # Two goals in one folder would each check, and take the credit for, the other's edits.
        alone = job.workspace and isinstance(job.task, CheckedTask) and not job.isolated
        async with self._lock_for(job.workspace) if alone else contextlib.nullcontext():
            return await self._perform(job, id, self._budget, self._config)

    async def _tell(self, on_result: OnResult, key: str, outcome: Outcome) -> None:
        job = self._jobs[key]
        async with self._lock_for(None):
            await runtime.call_user(on_result, job, outcome.result(job, self._config))


def _listed(jobs: Iterable[Job]) -> list[Job]:
    found = list(jobs) if isinstance(jobs, Iterable) else None
    if found is None or not all(isinstance(job, Job) for job in found):
        raise ConfigError(
            '`jobs` must be a list of jobs, such as [Job("Fix it", workspace="app")].'
        )
    return found


def _room_for_jobs(config: Config) -> int:
    """How many jobs fit in the files that this process may still open."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    if (most := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) == resource.RLIM_INFINITY:
        return sys.maxsize
    with contextlib.suppress(OSError):
        most -= len(os.listdir("/dev/fd"))
    return max(1, most // max(1, int(config.limit.fleet_job_files)))
