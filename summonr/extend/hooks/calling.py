"""Runs one hook for one event."""

import asyncio
import copy
from collections.abc import Iterator

import msgspec

from summonr import runtime
from summonr.errors import WorkspaceError
from summonr.extend.hooks import claude
from summonr.extend.hooks.table import Hook
from summonr.extend.hooks.transcript import Transcript
from summonr.extend.hooks.verdict import Exit, Verdict, of_exit, of_value
from summonr.extend.json_file import Json
from summonr.extend.variables import project_variable
from summonr.tools.context import Site
from summonr.workspace.capture import Capture
from summonr.workspace.process import Process
from summonr.workspace.shell import shell_argv

_MATCHED = ("tool", "trigger", "source", "reason")


class Caller:
    """Hooks are the user's own code, so they run outside the policy and the sandbox."""

    def __init__(self) -> None:
        self.transcript: Transcript | None = None
        self._unattended: list[Process] = []

    async def verdicts(self, hook: Hook, event: Json, site: Site) -> list[Verdict]:
        """Empty if the hook is not for this event; one a file for a patch in Claude's dialect."""
        secs = seconds(hook, event["event"], site)
        try:
            sent = _inputs(hook, event, site)
            return [await self._call(hook, event, each, site, secs) for each in sent]
        except TimeoutError:
            return [_failed(hook, event, f"timed out after {secs:g} s. Raise its `timeout`.")]
        except WorkspaceError as error:
            return [_failed(hook, event, f"did not start. {error}")]
        except (Exception, SystemExit) as error:
            return [_failed(hook, event, f"failed: {error!r}.")]

    def close(self) -> None:
        for process in self._unattended:
            process.stop()

    async def _call(self, hook: Hook, event: Json, sent: Json, site: Site, secs: float) -> Verdict:
        if callable(hook.command):
            async with asyncio.timeout(secs):
                value = await runtime.call_user(hook.command, copy.deepcopy(sent))
            return of_value(event["event"], value)
        if hook.dialect == "claude" and self.transcript:
            sent = sent | {"transcript_path": str(self.transcript.updated(site))}
        stdout, stderr = (Capture(site.config.limit.hook_output_bytes) for _ in range(2))
        process = _start(hook, sent, site, stdout, stderr)
        if hook.background:
            process.stop(after=secs)
            self._unattended = [*(old for old in self._unattended if not old.ended), process]
            return Verdict()
        if not await process.finish(secs) or process.status is None:
            raise TimeoutError
        done = Exit(process.status, stdout.text(str).strip(), stderr.text(str).strip())
        if hook.dialect == "claude":
            return claude.verdict(event, sent, done)
        return of_exit(event["event"], done)


def seconds(hook: Hook, event: str, site: Site) -> float:
    limit = site.config.limit
    usual = limit.session_end_hook_secs if event == "session_end" else limit.hook_secs
    return hook.timeout or usual


def _inputs(hook: Hook, event: Json, site: Site) -> Iterator[Json]:
    subjects = [event[key] for key in _MATCHED if key in event]
    if hook.dialect == "summonr":
        calls = claude.inputs(event, site) if hook.when else []
        fits = not hook.when or any(claude.fits(hook.when, call) for call in calls)
        if fits and hook.matches(*subjects):
            yield event
    elif event.get("success", True):  # PostToolUse is for calls that succeeded.
        for sent in claude.inputs(event, site):
            names = claude.subjects(sent["tool_name"]) if "tool" in event else subjects
            if hook.matches(*names) and (not hook.when or claude.fits(hook.when, sent)):
                yield sent


def _start(hook: Hook, sent: Json, site: Site, stdout: Capture, stderr: Capture) -> Process:
    known = {"SUMMONR_HOME": str(site.config.home), **project_variable(site.root)}
    return Process(
        shell_argv(hook.command),
        site.config,
        cwd=site.root,
        env=site.shell.env | hook.env | known,
        stdout=stdout.add,
        stderr=stderr.add,
        stdin=msgspec.json.encode(sent) + b"\n",
    )


def _failed(hook: Hook, event: Json, how: str) -> Verdict:
    """A guard that gave no answer has not said yes."""
    if event["event"] == "pre_tool":
        return Verdict("deny", f"The pre_tool hook `{hook.label}` {how}", note=how)
    return Verdict(note=how)
