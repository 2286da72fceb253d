"""The one way that a tool is called: validate, hooks, policy, approval, checkpoint, run, redact."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from summonr.config import suggest
from summonr.errors import Stop, SummonrError, ToolError
from summonr.events import ToolFinished, ToolStarted
from summonr.messages import Message, Part, Text, ToolCall, clean
from summonr.policy.decision import STRICTNESS
from summonr.ports import Access, Call, Ruling
from summonr.result import Approval
from summonr.session.records import Said
from summonr.tools.context import ToolContext
from summonr.tools.output import bounded, to_output
from summonr.tools.tool import Arguments, Tool, ToolOutput

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation
    from summonr.engine.recorder import Recorder
    from summonr.policy import Decision


async def run_calls(
    conversation: Conversation, recorder: Recorder, calls: Sequence[ToolCall]
) -> AsyncIterator[Said]:
    """Each call's result, in order. Neighbours that only read run together."""
    limit = conversation.config.limit
    room = min(limit.result_bytes, limit.round_bytes // len(calls))
    passages = [_Passage(conversation, recorder, call, room) for call in calls]
    for read_only, group in itertools.groupby(passages, lambda p: p.tool and p.tool.read_only):
        if len(batch := list(group)) > 1 and read_only:
            for result in await _together(batch):
                yield result
        else:
            for passage in batch:
                yield await passage.through()


async def _together(passages: list[_Passage]) -> list[Said]:
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(passage.through()) for passage in passages]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


class _Passage:
    """One call's way through the gate."""

    def __init__(
        self, conversation: Conversation, recorder: Recorder, call: ToolCall, room: int
    ) -> None:
        self.conversation, self.recorder = conversation, recorder
        self.id = call.id
        self.room = room
        """The bytes that its result may take."""
        self.run, self.site = conversation.run, conversation.site
        self.context = ToolContext(self.site, call.id, self.run.emit, self.run.question)
        self.tool: Tool | None = None
        self.arguments: Arguments = {}
        self.name, self.fault = call.name, ""
        try:
            self._resolve(call)
        except ToolError as error:
            self.fault = str(error)

    def _resolve(self, call: ToolCall) -> None:
        tools = self.conversation.tools
        if (tool := tools.get(call.name) or self.conversation.barred.get(call.name)) is None:
            raise ToolError(
                f"There is no tool '{call.name}'.{suggest(call.name, tools)} "
                f"The tools are: {', '.join(tools) or 'none'}."
            )
        try:
            self.arguments = msgspec.json.decode(call.arguments or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise ToolError(
                f"Nothing ran: the arguments were cut off or are not a JSON object ({error}). "
                "Send the call again, in smaller pieces if it was long."
            ) from None
        if tool.behind and (real := tool.behind(self.arguments)):
            tool, self.arguments = real
        self.tool, self.name = tool, tool.name

    async def through(self) -> Said:
        self.run.emit(ToolStarted(self.id, self.name, self._shown_arguments()))
        await self.run.feed.drain()
        began = time.monotonic()
        try:
            if self.tool is None:
                raise ToolError(self.fault)
            output = await self._perform(self.tool)
        except ToolError as error:
            output = ToolOutput(str(error), ok=False)
        output = self._for_the_model(output)
        self.run.emit(
            ToolFinished(self.id, self.name, output.ok, output.text, output.diff, output.images)
        )
        parts: tuple[Part, ...] = (Text(output.text), *output.images)
        message = Message("tool", parts, call_id=self.id, failed=not output.ok)
        return Said(message, round(time.monotonic() - began, 4))

    async def _perform(self, tool: Tool) -> ToolOutput:
        call, parsed, rulings = await self._before(tool)
        site = self.site
        env = site.shell.env if call.access.command else {}
        decision = site.policy.check_call(
            tool.name, tool.read_only, call.access, workspace=site.root, env=env
        )
        verdicts: list[Decision | Ruling] = [decision, *rulings]
        strictest = max(verdicts, key=lambda verdict: STRICTNESS.index(verdict.action))
        if strictest.action != "allow":
            await self._clear(strictest.action, strictest.reason)
        files = (*call.access.reads, *call.access.writes, *decision.dotenvs)
        site.redactor.watch(files)  # Before the call too: its live output is redacted.
        harmless = tool.read_only or decision.read_only
        # A hook that formats an edited file is part of the write, so that undo takes it back.
        async with (
            contextlib.nullcontext() if harmless else self.recorder.writing(call.access.writes)
        ):
            output = await self._invoke(tool, parsed)
            site.redactor.watch(files)
            if not tool.read_only:
                site.redactor.refresh()
            return await self._after(call, output)

    async def _before(self, tool: Tool) -> tuple[Call, Arguments, list[Ruling]]:
        call, parsed = self._validate(tool)
        rulings = []
        for extension in self.conversation.extensions:
            if ruling := await extension.before_tool(call):
                rulings.append(ruling)
                if ruling.action == "deny":
                    break
                if ruling.arguments is not None:
                    self.arguments = ruling.arguments
                    call, parsed = self._validate(tool)
        return call, parsed, rulings

    async def _after(self, call: Call, output: ToolOutput) -> ToolOutput:
        for extension in self.conversation.extensions:
            if more := await extension.after_tool(call, self._for_the_model(output)):
                added = to_output(more)
                text, images = f"{output.text}\n\n{added.text}", output.images + added.images
                output = ToolOutput(text, output.ok, images, output.diff)
        return output

    def _validate(self, tool: Tool) -> tuple[Call, Arguments]:
        with _as_tool_error():
            parsed = tool.parse(self.arguments)
            access = tool.access(self.context, parsed) if tool.access else Access()
        return Call(self.id, tool.name, self.arguments, access), parsed

    async def _clear(self, action: str, reason: str) -> None:
        """Get the user's approval, or refuse the call."""
        reason = self.site.redactor.redact(reason)
        approval = Approval(
            self.id, self.run.session.id, self.name, self._shown_arguments(), reason
        )
        if action == "deny" or not await self.run.approved(approval):
            self.run.denied.append(approval)
            verdict = "Denied" if action == "deny" else "Not approved"
            raise ToolError(f"{verdict}: {reason.rstrip('.')}. Do not try to get around this.")

    async def _invoke(self, tool: Tool, parsed: Arguments) -> ToolOutput:
        try:
            with _as_tool_error():
                return to_output(await tool.invoke(self.context, parsed))
        except ToolError as error:
            return ToolOutput(str(error), ok=False)

    def _shown_arguments(self) -> Arguments:
        return {k: self._redacted(v) for k, v in self.arguments.items()}

    def _redacted(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self._redacted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._redacted(item) for item in value]
        return self.site.redactor.redact(value) if isinstance(value, str) else value

    def _for_the_model(self, output: ToolOutput) -> ToolOutput:
        redact, text, images = self.site.redactor.redact, output.text, output.images
        if images:
            most = self.conversation.config.limit.image_bytes
            images = tuple(image for image in images if len(image.data) <= most)
            if len(images) < len(output.images):
                text += f"\n[An image over {most:,} bytes was left out.]"
        # Redacted first, so that the cut cannot leave half a secret.
        text = bounded(redact(clean(text)), self.room) or ("" if images else "(no output)")
        return ToolOutput(text, output.ok, images, output.diff and redact(clean(output.diff)))


@contextlib.contextmanager
def _as_tool_error() -> Iterator[None]:
    """Whatever a tool raises is news for the model, unless it ends the whole run."""
    try:
        yield
    except (Stop, ToolError):
        raise
    except SummonrError as error:
        raise ToolError(str(error)) from None
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise ToolError("Something that the tool waited for was cancelled.") from None
    except (Exception, SystemExit) as error:
        raise ToolError(f"{type(error).__name__}: {error}") from None
