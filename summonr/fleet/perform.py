"""Does one job in this process, which may be a worker's."""

import os
import tempfile
from pathlib import Path

from summonr.agent import Unattended
from summonr.budget import Budget
from summonr.config import Config
from summonr.engine.conversation import Conversation
from summonr.errors import SummonrError
from summonr.fleet.checkout import check_out, patch_since
from summonr.fleet.job import Job
from summonr.fleet.outcome import Outcome, session_for
from summonr.runtime import in_thread, to_the_end
from summonr.session import Session
from summonr.work.task import Parts, Prompt, Task
from summonr.workspace.checkpoints import Checkpoints


async def perform(job: Job, id: str, budget: Budget, config: Config) -> Outcome:
    """In a folder, it continues the session `id`. On a checkout, it starts afresh."""
    if job.workspace:
        return await _run(job, job.workspace, id, budget, config)
    id = new_id(config)
    scratch = tempfile.TemporaryDirectory(prefix="summonr-job-", ignore_cleanup_errors=True)
    folder = Path(scratch.name).resolve()

    def clear() -> None:
        Checkpoints(folder, config, id).discard()
        scratch.cleanup()

    try:
        base = await check_out(folder, str(job.url), job.commit or "HEAD", config)
        outcome = await _run(job, folder, id, budget, config)
        try:
            outcome.patch = await to_the_end(in_thread(patch_since, folder, base))
        except SummonrError as error:
            return outcome.failed(error)
        return outcome
    finally:
        await to_the_end(in_thread(clear))


def new_id(config: Config) -> str:
    return Session.new("", config).id


async def _run(
    job: Job, folder: str | os.PathLike[str], id: str, budget: Budget, config: Config
) -> Outcome:
    try:
        with Unattended(
            job.endpoint,
            model=job.model,
            effort=job.effort,
            workspace=folder,
            tools=job.tools,
            instructions=job.instructions,
            policy=job.policy,
            workflow=job.workflow,
            budget=budget,
            session=session_for(id, folder, config),
            config=config,
        ) as agent:
            return Outcome.of(await agent.arun(_Whole(job.task)))
    except SummonrError as error:
        return (Outcome.of(error.result) if error.result else Outcome(session=id)).failed(error)


class _Whole(Task):
    """A job's task. Its result covers what earlier, interrupted attempts changed as well."""

    def __init__(self, task: str | Task) -> None:
        self._task = Prompt(task) if isinstance(task, str) else task

    async def perform(self, conversation: Conversation, attachments: Parts) -> None:
        run = conversation.run
        earlier = [turn.changes for turn in run.session.turns if turn.changes]
        try:
            await self._task.perform(conversation, attachments)
        finally:
            run.changes[:0] = [changes for changes in earlier if changes not in run.changes]
