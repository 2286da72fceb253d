"""Runs keyed jobs, a bounded number at a time, and skips those that an earlier run finished."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from summonr import runtime
from summonr.errors import SummonrError
from summonr.fleet.state import StateFile

T = TypeVar("T")


async def run_jobs(
    keys: Iterable[str],
    work: Callable[[str], Awaitable[T]],
    *,
    concurrency: int,
    failed: Callable[[str, Exception], T],
    state: StateFile[T] | None = None,
    finished: Callable[[T], bool] = lambda _: True,
    on_result: Callable[[str, T], Awaitable[None]] | None = None,
) -> dict[str, T]:
    """One value for each key, in order. Cancelling this waits for the running jobs to clean up.

    Args:
        keys: The jobs, in the order in which they start.
        work: Does one job. It may `state.put` a value that is not `finished`, to resume from.
        concurrency: How many run at once.
        failed: Makes the value of a job that raised.
        state: An entered state file. Each value is stored in it as its job ends.
        finished: Whether a stored value stands. If not, its job runs again.
        on_result: Hears of each value, the stored ones first. An error in it stops the run.
    """
    keys, stored = list(keys), state.values if state else {}
    values = {key: stored[key] for key in keys if key in stored and finished(stored[key])}
    waiting = iter(todo := [key for key in keys if key not in values])

    async def take_jobs() -> None:
        for key in waiting:
            values[key] = await _attempt(key, work, failed)
            if state:
                state.put(key, values[key])
            if on_result:
                await on_result(key, values[key])
            if _cancelling():  # The job caught the cancellation, to return a value.
                return

    if on_result:
        for key, value in values.items():
            await on_result(key, value)
    await _together([take_jobs() for _ in todo[:concurrency]])
    return {key: values[key] for key in keys}


async def _attempt(
    key: str, work: Callable[[str], Awaitable[T]], failed: Callable[[str, Exception], T]
) -> T:
    try:
        return await work(key)
    except asyncio.CancelledError:
        if _cancelling():
            raise
        return failed(key, SummonrError("The job was cancelled by what ran it. Run it again."))
    except Exception as error:
        if _cancelling():  # Its clean-up failed, which does not make it a finished job.
            raise asyncio.CancelledError from error
        return failed(key, error)


def _cancelling() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def _together(work: list[Coroutine[Any, Any, None]]) -> None:
    """As a task group, but the first error is raised as it is."""
    if not (tasks := [asyncio.create_task(each) for each in work]):
        return
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            task.result()
    finally:
        await runtime.to_the_end(_cancel(tasks))


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
