"""Runs an agent's hooks at each event, and acts on what they say."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from msgspec import structs

from summonr import runtime
from summonr.errors import Stop, SummonrError
from summonr.extend.base import Attached
from summonr.extend.hooks.calling import Caller, seconds
from summonr.extend.hooks.matching import misses
from summonr.extend.hooks.table import Hook
from summonr.extend.hooks.transcript import Transcript
from summonr.extend.hooks.verdict import Verdict
from summonr.messages import Message, Text, clean
from summonr.ports import Call, Offer, Ruling
from summonr.tools import builtin
from summonr.tools.output import bounded

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation
    from summonr.tools.context import Site
    from summonr.tools.tool import ToolOutput


class HookRunner(Attached):
    def __init__(self, hooks: Mapping[str, Sequence[Hook]]) -> None:
        self._hooks, self._caller = hooks, Caller()
        self._source: str | None = None
        """Why `session_start` is due."""
        self._ending: tuple[dict[str, Any], Site] | None = None
        """What `session_end` needs, while the session is open."""
        self._opening: list[str] = []
        self._for_results: dict[str, list[str]] = {}
        self._continuations = 0

    async def offer(self, conversation: Conversation) -> Offer:
        await super().offer(conversation)
        if not self._ending:
            self._source = "resume" if conversation.session.turns else "startup"
            self._caller.transcript = Transcript(conversation.session)
        self._ending = self._event("session_end", reason="other"), conversation.site
        self._for_results.clear()
        return Offer()

    async def prompt(self, message: Message) -> Message:
        if self._source:
            if self._source != "compact":
                self._check_matchers()
            self._opening += _contexts(await self._fire("session_start", source=self._source))
            self._source = None
        first = message.parts[0]
        verdicts = await self._fire("user_prompt", prompt=getattr(first, "text", ""))
        if reasons := _refusals(verdicts):
            raise SummonrError(f"The prompt was not sent. {reasons[0]}")
        texts, self._opening = [*self._opening, *_contexts(verdicts)], []
        return Message("user", (*message.parts, *(Text(f"\n\n{text}") for text in texts)))

    async def before_tool(self, call: Call) -> Ruling | None:
        verdicts = await self._fire("pre_tool", **_about(call))
        if reasons := _refusals(verdicts):
            return Ruling("deny", reasons[0])
        if contexts := _contexts(verdicts):
            self._for_results[call.id] = contexts
        asks = [verdict.reason for verdict in verdicts if verdict.action == "ask"]
        changes = [verdict.arguments for verdict in verdicts if verdict.arguments is not None]
        return Ruling("ask" if asks else "allow", " ".join(asks), changes[-1] if changes else None)

    async def after_tool(self, call: Call, output: ToolOutput) -> str | None:
        fields = _about(call) | {"success": output.ok, "output": output.text}
        verdicts = await self._fire("post_tool", **fields)
        texts = (*self._for_results.pop(call.id, ()), *_refusals(verdicts), *_contexts(verdicts))
        return "\n\n".join(texts)

    async def before_compact(self, trigger: Literal["auto", "manual"]) -> None:
        await self._fire("compact", trigger=trigger)
        self._source = "compact"

    async def before_stop(self, text: str, *, continued: bool) -> str | None:
        self._continuations = self._continuations if continued else 0
        verdicts = await self._fire("stop", text=text, stop_hook_active=self._continuations > 0)
        reason = "\n\n".join((*_refusals(verdicts), *_contexts(verdicts)))
        if not reason or any(verdict.halt for verdict in verdicts):
            return None
        if self._continuations >= (most := self.conversation.config.limit.stop_hook_max):
            self.conversation.run.warn(f"A stop hook continued the turn {most} times, so it ends.")
            return None
        self._continuations += 1
        return reason

    def close(self) -> None:
        ending, self._ending = self._ending, None
        self._caller.close()
        if not (ending and (hooks := self._hooks["session_end"])):
            return
        loop = runtime.background_loop()
        done = asyncio.run_coroutine_threadsafe(self._end(*ending), loop)
        # The one bounded wait in a close: the program may exit next, and that would kill them.
        if asyncio._get_running_loop() is not loop:
            with contextlib.suppress(TimeoutError):
                done.result(sum(seconds(hook, "session_end", ending[1]) for hook in hooks))

    def _check_matchers(self) -> None:
        """Or a guard with a misspelt matcher would guard nothing, and never say so."""
        conversation = self.conversation
        tools = {*builtin.NAMES, *conversation.tools, *conversation.barred}
        tools.update(*(tool.fronted for tool in conversation.tools.values()))
        for event in ("pre_tool", "post_tool"):
            for hook in self._hooks[event]:
                for miss in misses(hook, event, tools):
                    conversation.run.warn(self._shown(f"The {event} hook `{hook.label}`: {miss}"))

    async def _end(self, event: dict[str, Any], site: Site) -> None:
        for hook in self._hooks["session_end"]:
            await self._caller.verdicts(structs.replace(hook, background=False), event, site)

    async def _fire(self, name: str, **fields: Any) -> list[Verdict]:
        """Run an event's hooks in order. A refused call or prompt goes to no later hook."""
        verdicts: list[Verdict] = []
        for hook in self._hooks[name]:
            event, site = self._event(name, **fields), self.conversation.site
            for verdict in await self._caller.verdicts(hook, event, site):
                verdicts.append(self._heard(name, hook, verdict))
                if verdict.arguments is not None:
                    fields["arguments"] = verdict.arguments
            if name in ("pre_tool", "user_prompt") and _refusals(verdicts):
                break
        return verdicts

    def _heard(self, name: str, hook: Hook, verdict: Verdict) -> Verdict:
        """Pass on what is for the user, and make the rest fit to show."""
        who = f"The {name} hook `{hook.label}`"
        if verdict.note:
            self.conversation.run.warn(self._shown(f"{who} {verdict.note}"))
        if verdict.halt and name not in ("stop", "compact"):
            raise Stop("cancelled", self._shown(verdict.halt))
        if verdict.action == "deny" and name in ("compact", "session_start"):
            self.conversation.run.warn(self._shown(f"{who} cannot block. {verdict.reason}"))
        reason = verdict.reason or f"{who} {'asks' if verdict.action == 'ask' else 'said no'}."
        context = self._shown(verdict.context)
        return structs.replace(verdict, reason=self._shown(reason), context=context)

    def _shown(self, text: str) -> str:
        site = self.conversation.site
        return bounded(site.redactor.redact(clean(text)), site.config.limit.hook_text_bytes)

    def _event(self, name: str, **fields: Any) -> dict[str, Any]:
        run = self.conversation.run
        places = {"workspace": str(run.site.root), "transcript": str(run.session.journal)}
        return {"event": name, "session": run.session.id, **places, **fields}


def _about(call: Call) -> dict[str, Any]:
    return {"id": call.id, "tool": call.tool, "arguments": call.arguments}


def _refusals(verdicts: Iterable[Verdict]) -> list[str]:
    return [verdict.reason for verdict in verdicts if verdict.action == "deny"]


def _contexts(verdicts: Iterable[Verdict]) -> list[str]:
    return [verdict.context for verdict in verdicts if verdict.context]
