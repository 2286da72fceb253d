"""`run_command`: a shell command, in the foreground or as a background job."""

import asyncio
import contextlib
import errno
import re
from collections.abc import AsyncIterator

from summonr import runtime
from summonr.errors import ConfigError, ToolError, WorkspaceError
from summonr.ports import Access, Question
from summonr.tools.context import Site, ToolContext
from summonr.tools.tool import Arguments, ToolOutput, tool
from summonr.workspace.job import Job


def _access(context: ToolContext, arguments: Arguments) -> Access:
    return Access(command=arguments.get("command") or None)


@tool(access=_access)
async def run_command(
    context: ToolContext,
    command: str = "",
    timeout_secs: float = 0,
    background: bool = False,
    job: int = 0,
    kill: bool = False,
) -> ToolOutput:
    """Run bash in the workspace. No stdin; cd and variables do not persist. A background or slow
    command becomes a job: pass job alone to wait for its output, or with kill."""
    if bool(command.strip()) == bool(job):
        raise ToolError("Give either command, or job to poll or kill a background job.")
    if not timeout_secs >= 0:
        raise ToolError("timeout_secs must be a positive number.")
    timeout = min(timeout_secs, context.site.config.limit.command_max_secs)
    if job:
        return await _poll(context, job, timeout, kill)
    if background and (reason := _no_room(context.site)):
        raise ToolError(f"Cannot start a background job: {reason}.")
    return await _run(context, command, timeout, background)


async def _run(context: ToolContext, command: str, timeout: float, background: bool) -> ToolOutput:
    site, limit = context.site, context.site.config.limit
    wait = limit.job_start_secs if background else timeout or limit.job_after_secs
    asking = asyncio.Lock()
    async with _sudo(context, command, asking) as env:
        job = _start(site, command, env)
        try:
            with _showing(context, job):
                exited = await job.process.exit(wait)
                async with asking:  # The user may still be typing a password.
                    pass
        except BaseException:
            await job.process.aclose()
            raise
    if job.process.ended:
        return await _report(site, job, _exit_note(job), ok=job.process.status == 0)
    if timeout and not (exited or background):
        await job.process.aclose()
        return await _report(site, job, f"timed out after {timeout:g} s, and was killed", ok=False)
    if timeout and background:
        job.process.stop(after=timeout - job.secs)
    return await _leave(site, job, exited)


async def _leave(site: Site, job: Job, exited: bool) -> ToolOutput:
    """Keep what still runs as a job, if there is room for one."""
    status = job.process.status if exited else None
    what = f"exit {status}; what it started" if exited else "the command"
    if reason := _no_room(site):
        await job.process.aclose()
        hint = "" if exited else "; timeout_secs gives it longer"
        note = f"{what} was still running and was killed, as {reason}{hint}"
        return await _report(site, job, note, ok=status == 0)
    site.shell.keep(job)
    return await _report(site, job, f"{what} is still running as job {job.id}", ok=not status)


async def _poll(context: ToolContext, id: int, timeout: float, kill: bool) -> ToolOutput:
    site = context.site
    if not (job := site.shell.find(id)):
        running = ", ".join(str(other.id) for other in site.shell.jobs) or "none"
        raise ToolError(f"There is no job {id}. Running jobs: {running}.")
    if kill and not job.process.ended:
        await job.process.aclose()
        note, ok = "was killed", True
    else:
        with _showing(context, job):
            if not await job.process.end(timeout or site.config.limit.job_wait_secs):
                return await _report(site, job, f"job {id} is still running", ok=True)
        note, ok = f"ended: exit {job.process.status}", job.process.status == 0
    site.shell.forget(job)
    return await _report(site, job, f"job {id} {note}", ok=ok)


def _showing(context: ToolContext, job: Job) -> contextlib.AbstractContextManager[None]:
    redactor = context.site.redactor
    return job.showing(context.progress, redactor.redact, redactor.may_begin_secret)


def _start(site: Site, command: str, env: dict[str, str]) -> Job:
    try:
        return site.shell.start(command, env=env)
    except WorkspaceError as error:
        if getattr(error.__cause__, "errno", None) == errno.E2BIG:
            raise ToolError("The command is too long. Write it to a file and run that.") from None
        raise ToolError(str(error)) from None


def _no_room(site: Site) -> str | None:
    if not site.config.modules.get("jobs", True):
        return "background jobs are off"
    if len(site.shell.jobs) >= (most := site.config.limit.jobs_max):
        return f"{most} jobs are running already"
    return None


def _exit_note(job: Job) -> str:
    return f"exit {job.process.status}" if job.process.status else ""


async def _report(site: Site, job: Job, note: str, *, ok: bool) -> ToolOutput:
    """The output that the model has not read, and `note` on how things stand."""
    if job.unread.total > site.config.limit.command_output_bytes or job.id:
        site.redactor.refresh()  # The command may have written a secret, and cuts come first.
    unfinished = not job.process.ended and site.redactor.may_begin_secret(job.unread.last)
    text, cut = job.unread.take(site.redactor.redact, unfinished=unfinished)
    lines = [text.removesuffix("\n")] if text else []
    if cut:
        lines.append(f"[{await _more(site, job)}]")
    if note or not lines:
        lines.append(f"[{note or 'exit 0, no output'}]")
    return ToolOutput("\n".join(lines), ok=ok)


async def _more(site: Site, job: Job) -> str:
    with contextlib.suppress(OSError, ConfigError):  # A full disk must not lose the result.
        log = await runtime.in_thread(site.shell.save_log, job)
        if site.policy.may_read(log, site.root):
            return f"more of the output is in {log}"
    return "to see what was cut, filter the output or send it to a file"


@contextlib.asynccontextmanager
async def _sudo(
    context: ToolContext, command: str, asking: asyncio.Lock
) -> AsyncIterator[dict[str, str]]:
    """The variables that let a `sudo` in `command` ask the user for a password."""
    if not re.search(r"\bsudo\b", command):
        yield {}
        return
    from summonr.workspace.askpass import askpass

    async def ask() -> str | None:
        # The user sees the whole command, since all of it could reach the password.
        message = context.site.redactor.redact(f"Password to run: {command}")
        async with asking:
            password = await context.ask(Question("password", "sudo", message))
        if not isinstance(password, str) or not password:
            return None
        context.site.redactor.add(password)
        return password

    async with askpass(context.site.shell.env.get("PATH", ""), ask) as env:
        yield env
