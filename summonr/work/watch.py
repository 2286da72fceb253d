"""Watches the commands that the model runs while it works towards a check."""

import asyncio
import contextlib
import time
from collections import deque

from summonr.engine.run import Run
from summonr.errors import Stop
from summonr.ports import Call, Extension
from summonr.tools.output import bounded
from summonr.tools.tool import ToolOutput
from summonr.workspace.job import Job

_SHOWN_BYTES = 400


class CommandWatch(Extension):
    """Holds a turn open while its jobs run, and remembers how its commands ended."""

    def __init__(self, run: Run) -> None:
        self._run, self._limit = run, run.site.config.limit
        self._commands: deque[str] = deque(maxlen=self._limit.judge_commands)
        self._waited = 0.0

    @property
    def evidence(self) -> str:
        """What stands in for a check when there is none."""
        ran = "\n".join(self._commands) or "None."
        return f"No check is set. The commands run since the last edit, in order:\n{ran}"

    async def after_tool(self, call: Call, output: ToolOutput) -> None:
        if call.access.writes and output.ok:
            self._commands.clear()
        elif call.tool == "run_command":
            unfinished = "still running" in output.text.rpartition("\n")[2]
            ending = "went on as a job" if unfinished else "exit 0" if output.ok else "failed"
            if command := call.access.command:
                self._note(command, f"{ending}\n{bounded(output.text, _SHOWN_BYTES)}")
            elif not unfinished:
                self._note(f"job {call.arguments.get('job')}", output.text.rpartition("\n")[2])

    async def before_stop(self, text: str, *, continued: bool) -> str | None:
        """The wait is inside the turn, so that the turn's checkpoint has what a job wrote."""
        if jobs := self._jobs():
            await self._wait(jobs)
        if not (jobs := self._jobs()):
            self._waited = 0
            return None
        names = ", ".join(f"job {job.id} (`{job.command}`)" for job in jobs)
        if self._waited >= self._limit.deferred_max_secs:
            self._run.halt()
            raise Stop("stalled", f"After {self._waited:.0f} s, {names} had not ended.")
        return f"Your work cannot be checked while this runs: {names}. Wait for it, or kill it."

    async def _wait(self, jobs: list[Job]) -> None:
        self._run.tell(f"The check waits for {', '.join(f'job {job.id}' for job in jobs)}.")
        began, left = time.monotonic(), self._limit.deferred_max_secs - self._waited
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(self._waited + self._limit.deferred_first_secs, left)):
                for job in jobs:
                    await job.wait()
                    self._note(job.command, f"exit {job.process.status}")
        self._waited += time.monotonic() - began

    def _jobs(self) -> list[Job]:
        return [job for job in self._run.site.shell.jobs if job.started >= self._run.began]

    def _note(self, command: str, ending: str) -> None:
        line = f"$ {bounded(self._run.site.redactor.redact(command), _SHOWN_BYTES)} -> {ending}"
        self._commands.append(line)
