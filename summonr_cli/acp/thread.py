"""One session in an editor: its prompts, their events and their approvals."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

import acp
from acp import schema as s

from summonr import Agent, Approval, Result, SessionError, events
from summonr.describe import spelt_out
from summonr.session import RunLog
from summonr_cli.acp import updates

_CHOICES = [
    s.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    s.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
]


class Thread:
    def __init__(self, id: str, agent: Agent, client: acp.Client) -> None:
        self.id, self.agent, self._client = id, agent, client
        agent.approve = self._approve
        self._commands = [
            s.AvailableCommand(name=entry.name, description=entry.description)
            for extension in agent.extensions
            for entry in extension.entries()
            if entry.kind != "resource"
        ]
        self._running: dict[str, str] = {}  # The latest output of each unfinished call.
        self._busy = self._cancelled = False

    def announce_commands(self) -> None:
        """Later, since an editor drops updates for a session until it has the response."""

        async def announce() -> None:
            await asyncio.sleep(self.agent.config.limit.acp_announce_secs)
            commands = s.AvailableCommandsUpdate(
                session_update="available_commands_update", available_commands=self._commands
            )
            await self._send(commands)

        if self._commands:
            self._announcing = asyncio.create_task(announce())

    async def replay(self) -> None:
        for update in updates.history(self.agent.session.messages, self.agent.workspace):
            await self._send(update)

    async def prompt(self, text: str, attachments: list[bytes]) -> s.PromptResponse:
        if self._busy:
            raise SessionError("This session is still answering. Wait, or cancel that prompt.")
        self._busy, self._cancelled = True, False
        try:
            result = await self._run(text, attachments)
        finally:
            self._busy = False
            while self._running:
                await self._send(updates.progressed(self._running.popitem()[0], status="failed"))
        if self._cancelled or result.status == "cancelled":
            return s.PromptResponse(stop_reason="cancelled")
        if not result.ok:
            await self._send(updates.said(f"\n\nStopped: {result.reason}"))
        return s.PromptResponse(stop_reason="end_turn")

    def cancel(self) -> None:
        self._cancelled = True
        self.agent.cancel()

    async def _run(self, text: str, attachments: list[bytes]) -> Result[Any]:
        with RunLog(self.agent.config) as log:

            async def relay(event: events.Event) -> None:
                log.record(event)
                if self._cancelled and isinstance(event, events.Started):
                    self.agent.cancel()  # It came before there was a run to cancel.
                for update in self._updates(event):
                    await self._send(update)

            self.agent.on_event = relay
            return await self.agent.arun(text, attachments=attachments)

    def _updates(self, event: events.Event) -> Iterator[Any]:
        root = self.agent.workspace
        match event:
            case events.TextDelta():
                yield updates.said(event.text)
            case events.ReasoningDelta():
                yield updates.thought(event.text)
            case events.ToolStarted():
                self._running[event.id] = ""
                yield updates.started(event, root)
            case events.ToolProgress() if event.id in self._running:
                most = self.agent.config.limit.acp_output_chars
                self._running[event.id] = tail = (self._running[event.id] + event.text)[-most:]
                yield updates.progressed(event.id, content=[updates.verbatim(tail)])
            case events.ToolFinished():
                self._running.pop(event.id, None)
                yield updates.finished(event, root)
            case events.Retrying():  # The protocol cannot take back the text that was sent.
                yield updates.said(f"\n\nRetrying: {event.reason}\n\n")
            case events.Notice(level="warning"):
                yield updates.said(f"\n\nWarning: {event.text}\n\n")
            case events.Notice():
                yield updates.thought(f"{event.text}\n")
            case events.Finished():
                yield from self._usage()

    def _usage(self) -> Iterator[s.UsageUpdate]:
        session = self.agent.session
        if window := self.agent.endpoint.context_window:
            cost = s.Cost(amount=session.cost, currency="USD") if session.cost else None
            yield s.UsageUpdate(
                session_update="usage_update", used=session.prompt_tokens, size=window, cost=cost
            )

    async def _approve(self, approval: Approval) -> bool:
        root = self.agent.workspace
        fields = updates.call_fields(approval.id, approval.tool, approval.arguments, root)
        # The title is cut short, and the user must be able to read all of the call.
        detail = updates.verbatim(f"{approval.reason}\n\n{spelt_out(approval)}")
        response = await self._client.request_permission(
            session_id=self.id,
            tool_call=s.ToolCallUpdate(**fields, content=[detail]),
            options=_CHOICES,
        )
        outcome = response.outcome
        return isinstance(outcome, s.AllowedOutcome) and outcome.option_id == "allow"

    async def _send(self, update: Any) -> None:
        with contextlib.suppress(ConnectionError):  # The editor has gone, which ends the server.
            await self._client.session_update(session_id=self.id, update=update)
