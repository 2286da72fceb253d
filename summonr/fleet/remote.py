"""Both ends of a job on an executor: what is sent, what comes back, and its slice of the budget."""

import asyncio
import contextlib
import dataclasses
import os
import pickle
from concurrent.futures import Executor
from typing import Any

from msgspec import Struct, structs

from summonr import runtime
from summonr.budget import Budget
from summonr.config import Config
from summonr.config.files import replace_file
from summonr.errors import ConfigError, SummonrError, WorkspaceError
from summonr.fleet import dask
from summonr.fleet.job import Job
from summonr.fleet.outcome import Outcome, session_for
from summonr.fleet.perform import new_id, perform


class _Order(Struct):
    job: Job
    session: str
    caps: dict[str, Any]
    ticket: str | None
    """Names this slice of a capped budget, which only one attempt may spend."""
    edited: bool
    """The fleet knows that an earlier attempt changed the job's folder."""
    config: Config | dict[str, Any]

    def __reduce__(self) -> Any:
        """A config may hold keys, so another process gets only its trust and its limits."""
        config = self.config
        if isinstance(config, Config):
            config = {"trust": config.trust, "limits": config.limits}
        return _Order, (self.job, self.session, self.caps, self.ticket, self.edited, config)


class _Report(Struct):
    outcome: Outcome
    journal: bytes
    tokens: int
    usd: float


class Remote:
    """Sends `count` jobs to an executor, `concurrency` at a time."""

    def __init__(self, executor: Executor, concurrency: int, count: int) -> None:
        self._executor = executor
        self._concurrency, self._unfinished = concurrency, count

    async def perform(self, job: Job, id: str, budget: Budget, config: Config) -> Outcome:
        try:
            while not (report := await self._attempt(job, id, budget, config)):
                pass
        finally:
            self._unfinished -= 1
        try:
            _keep(report, config)
        except OSError as error:
            return report.outcome.failed(error)
        return report.outcome

    async def _attempt(self, job: Job, id: str, budget: Budget, config: Config) -> _Report | None:
        hold = await budget.reserve_share(min(self._concurrency, self._unfinished))
        caps = {
            "tokens": budget.tokens and hold.tokens,
            "usd": budget.usd and hold.usd,
            "secs": budget.secs,
        }
        ticket, spent = os.urandom(16).hex() if budget.capped else None, (0, 0.0)
        try:
            order = _Order(job, id, caps, ticket, _has_edits(id, config), config)
            future = self._executor.submit(summonr_job, order)
            spent = hold.tokens, hold.usd  # Unless the worker reports, all of it may be gone.
            if report := await asyncio.wrap_future(future):
                spent = report.tokens, report.usd
            return report
        except Exception as error:
            if cause := _why_unpicklable(job, error):
                spent = 0, 0.0
                raise ConfigError(
                    f"The job cannot be pickled for a worker: {cause}. Define its tools at the "
                    "top level of a module that the workers can import."
                ) from None
            raise SummonrError(
                f"The executor lost the job: {type(error).__name__}: {error}. Check that it runs, "
                "and that its workers have this version of summonr."
            ) from error
        finally:
            budget.settle(hold, *spent)


def summonr_job(order: _Order) -> _Report | None:
    """Runs on the worker. `None` asks for a new slice: a lost attempt had this one."""
    dask.make_profiler_safe()
    if order.ticket and dask.seen_before(f"slice-{order.ticket}"):
        return None
    budget, outcome, journal = Budget(**order.caps), Outcome(session=order.session), b""
    try:
        config = _settings(order.config)
        outcome = _perform(order, budget, config)
        session = session_for(outcome.session, "", config)
        with contextlib.suppress(FileNotFoundError):  # It stopped before its first record.
            journal = session.journal.read_bytes()
        if order.job.url:
            session.delete()
    except Exception as error:
        outcome = outcome.failed(error)
    return _Report(_portable(outcome), journal, budget.spent_tokens, budget.spent_usd)


def _perform(order: _Order, budget: Budget, config: Config) -> Outcome:
    """Only its session knows a folder's tests as they were, and which edits are the job's own."""
    folder, id = order.job.workspace, order.session
    begun = folder and (dask.seen_before(f"job-{id}") or order.edited)
    if begun and not session_for(id, "", config).journal.exists():
        problem = WorkspaceError(
            f"An earlier attempt may have left half-done work in {folder}, and its session is on "
            "another worker. Put the folder as you want it, then run the job again. Workers that "
            "share SUMMONR_HOME take up each other's work."
        )
        return Outcome(session=new_id(config)).failed(problem)  # The next attempt starts afresh.
    outcome = runtime.run_sync(perform(order.job, id, budget, config))
    if folder and not _has_edits(id, config) and (mark := dask.mark(f"job-{id}")):
        mark.clear()
    return outcome


def _has_edits(id: str, config: Config) -> bool:
    changes = (turn.changes for turn in session_for(id, "", config).turns if turn.changes)
    return any(each.paths or each.open for each in changes)


def _settings(sent: Config | dict[str, Any]) -> Config:
    if isinstance(sent, Config):
        return sent
    own = Config.load(trust=sent["trust"])
    return dataclasses.replace(own, limits=own.limits | sent["limits"])


def _portable(outcome: Outcome) -> Outcome:
    """Only summonr's own errors are sure to unpickle, and to hold no key."""
    if isinstance(outcome.error, SummonrError):
        error = outcome.error.with_traceback(None)
        error.result = error.__cause__ = error.__context__ = None
    else:
        error = outcome.error and SummonrError(outcome.reason)
    return structs.replace(outcome, error=error)


def _keep(report: _Report, config: Config) -> None:
    """Store the worker's journal in this home, unless the worker shares it."""
    path = session_for(report.outcome.session, "", config).journal
    if report.journal and not (path.exists() and path.stat().st_size == len(report.journal)):
        config.folder("sessions", report.outcome.session)
        replace_file(path, report.journal)


def _why_unpicklable(job: Job, failure: Exception) -> str | None:
    """Asked only after a failure to send, since Dask can send more than `pickle` can."""
    try:
        if isinstance(failure, pickle.PicklingError | AttributeError | TypeError):
            pickle.dumps(job)
    except Exception as error:
        return str(error)
    return None
