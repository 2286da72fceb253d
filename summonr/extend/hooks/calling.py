"""Runs one hook for one event."""

import asyncio
import copy

from msgspec import json, structs

from summonr import runtime
from summonr.errors import WorkspaceError
from summonr.extend.hooks import claude
from summonr.extend.hooks.matching import selected
from summonr.extend.hooks.table import Hook
from summonr.extend.hooks.transcript import Transcript
from summonr.extend.hooks.verdict import Exit, Verdict, of_exit, of_value
from summonr.extend.json_file import Json
from summonr.extend.variables import project_variable
from summonr.tools.context import Site
from summonr.workspace.capture import Capture
from summonr.workspace.process import Process
from summonr.workspace.shell import shell_argv


class Caller:
    """Hooks are the user's own code, so they run outside the policy and the sandbox."""

    transcript: Transcript
    """The open session's."""

    def __init__(self) -> None:
        self._unattended: list[Process] = []

    async def verdicts(self, hook: Hook, event: Json, site: Site) -> list[Verdict]:
        """Empty if the hook is not for this event; one for each file if it takes a patch apart."""
        secs = seconds(hook, event["event"], site)
        try:
            verdicts = []
            for part in selected(hook, event, site):
                verdict = await self._call(hook, part, site, secs)
                is_whole = part.get("tool") == event.get("tool")
                verdicts.append(verdict if is_whole else _on_patch(verdict, part))
            return verdicts
        except TimeoutError:
            return [_failed(hook, event, f"timed out after {secs:g} s. Raise its `timeout`.")]
        except WorkspaceError as error:
            return [_failed(hook, event, f"did not start. {error}")]
        except (Exception, SystemExit) as error:
            return [_failed(hook, event, f"failed: {error!r}.")]

    def close(self) -> None:
        for process in self._unattended:
            process.stop()

    async def _call(self, hook: Hook, event: Json, site: Site, secs: float) -> Verdict:
        if callable(hook.command):
            async with asyncio.timeout(secs):
                value = await runtime.call_user(hook.command, copy.deepcopy(event))
            return of_value(event["event"], value)
        sent = event
        if hook.dialect == "claude":
            path = str(self.transcript.updated(site))
            sent = claude.stdin(event | {"transcript": path}, site)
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
            return claude.verdict(event["event"], sent, done)
        return of_exit(event["event"], done)


def seconds(hook: Hook, event: str, site: Site) -> float:
    limit = site.config.limit
    usual = limit.session_end_hook_secs if event == "session_end" else limit.hook_secs
    return hook.timeout or usual


def _on_patch(verdict: Verdict, part: Json) -> Verdict:
    """New arguments for one file cannot be put into a patch, so the model is told of them."""
    if verdict.arguments not in (None, part["arguments"]):
        reason = f"A hook wants this {part['tool']} in its place: {verdict.arguments}"
        verdict = structs.replace(verdict, action="deny", reason=reason)
    return structs.replace(verdict, arguments=None)


def _start(hook: Hook, sent: Json, site: Site, stdout: Capture, stderr: Capture) -> Process:
    known = {"SUMMONR_HOME": str(site.config.home), **project_variable(site.root)}
    return Process(
        shell_argv(hook.command),
        site.config,
        cwd=site.root,
        env=site.shell.env | hook.env | known,
        stdout=stdout.add,
        stderr=stderr.add,
        stdin=json.encode(sent) + b"\n",
    )


def _failed(hook: Hook, event: Json, how: str) -> Verdict:
    """A guard that gave no answer has not said yes."""
    if event["event"] == "pre_tool":
        return Verdict("deny", f"The pre_tool hook `{hook.label}` {how}", note=how)
    return Verdict(note=how)
