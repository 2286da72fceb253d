"""The `task` tool: work handed to a fresh context, inside the parent's run."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from summonr.engine.loop import turn
from summonr.errors import Stop, ToolError
from summonr.extend.claude_names import claude_names, covers, with_own_servers
from summonr.extend.skills import catalog
from summonr.extend.skills.definitions import ChildAgent
from summonr.extend.skills.front_matter import names
from summonr.extend.variables import filled
from summonr.messages import Message
from summonr.policy.entries import known_as
from summonr.ports import Call, Extension, Offer, Ruling
from summonr.tools.tool import Arguments, Tool, tool

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation

_HEADING = "Agents that the task tool can run:"
_ROLE = (
    "Another agent gave you this task and sees only your final reply. "
    "Put in it all that they need, with paths."
)


class Children(Extension):
    def __init__(self, agents: Sequence[ChildAgent], *, ad_hoc: bool) -> None:
        self._agents, self._ad_hoc = agents, ad_hoc
        self.identity = "".join(agent.identity for agent in agents)

    async def offer(self, conversation: Conversation) -> Offer:
        text = catalog.listed(_HEADING, self._agents, conversation.config.limit)
        task = _Dispatch(conversation, self._agents, self._ad_hoc).tool()
        return Offer([task], conversation.site.redactor.redact(text))


class _Dispatch:
    """The children of one run."""

    def __init__(self, parent: Conversation, agents: Sequence[ChildAgent], ad_hoc: bool) -> None:
        self._parent, self._agents, self._ad_hoc = parent, agents, ad_hoc
        self._slots = asyncio.Semaphore(max(parent.config.limit.child_agents, 1))

    def tool(self) -> Tool:
        """One name for two tools, since the gate runs only read-only ones together."""
        writing = tool(self.task)
        reading = dataclasses.replace(writing, read_only=True)

        def behind(arguments: Arguments) -> tuple[Tool, Arguments]:
            given = writing.parse(arguments)
            agent = self._agent(given.get("agent", ""))
            if given.get("read_only") or self._cannot_write(agent):
                return reading, arguments | {"read_only": True}
            return writing, arguments

        front = reading if self._parent.site.policy.read_only else writing
        return dataclasses.replace(front, behind=behind)

    async def task(self, prompt: str, agent: str = "", read_only: bool = False) -> str:
        """Give a self-contained task to an agent with a fresh context, and get its report.
        read_only tasks of one reply run in parallel."""
        if not prompt.strip():
            raise ToolError("The prompt is empty. Say what the agent should do.")
        child = self._child(self._agent(agent), read_only)
        try:
            async with self._slots:
                return await turn(child, Message.user(prompt))
        except Stop as stop:
            if stop.status != "stalled":
                raise
            raise ToolError(f"The agent stalled. {stop.reason}") from None

    def _agent(self, name: str) -> ChildAgent | None:
        if self._ad_hoc and not (name and self._agents):
            return None
        if not name:
            raise ToolError(f"Name the agent: {', '.join(each.name for each in self._agents)}.")
        return catalog.require("agent", name, self._agents)

    def _cannot_write(self, agent: ChildAgent | None) -> bool:
        if self._parent.site.policy.read_only or (agent and agent.read_only):
            return True
        return all(each.read_only and not each.behind for each in self._tools(agent, False))

    def _child(self, agent: ChildAgent | None, read_only: bool) -> Conversation:
        from summonr.extend.skills.template import variables

        parent = self._parent
        body = filled(agent.body, variables(agent, parent)) if agent else ""
        system = [parent.prefix.system, parent.site.redactor.redact(body), _ROLE]
        child = parent.child(
            "\n\n".join(filter(None, system)),
            self._tools(agent, read_only),
            "scout" if read_only and not agent else "implement",
        )
        if read_only:
            child.extensions = [*parent.extensions, _ReadingCommands(parent)]
        return child

    def _tools(self, agent: ChildAgent | None, read_only: bool) -> list[Tool]:
        def keeps(each: Tool) -> bool:
            harmless = each.read_only or each.name == "run_command"
            return (harmless or not read_only) and (not agent or _lists(agent, each.name))

        tools = [each for each in self._parent.tools.values() if each.name != "task"]
        wants_servers = not agent or agent.tools is None or any("__" in n for n in agent.tools)
        return [
            _screened(each, keeps) if each.behind else each
            for each in tools
            if keeps(each) or (each.behind and wants_servers)
        ]


def _lists(agent: ChildAgent, name: str) -> bool:
    """Whether the agent's definition gives it a tool, under either program's name for it."""
    spellings, plugin = (*known_as(name), *claude_names(name)), agent.name.partition(":")[0]

    def among(written: Sequence[str]) -> bool:
        # `edit` does the work of `MultiEdit` too.
        patterns = [with_own_servers(p, plugin).replace("MultiEdit", "Edit") for p in written]
        return any(covers(p, spelling) for p in patterns for spelling in spellings)

    barred = agent.front.get("disallowedtools") or agent.front.get("disallowed-tools", "")
    return (agent.tools is None or among(agent.tools)) and not among(names(barred))


def _screened(front: Tool, keeps: Callable[[Tool], bool]) -> Tool:
    """A tool that fronts others, with those held to the child's limits."""

    def behind(arguments: Arguments) -> tuple[Tool, Arguments] | None:
        real = front.behind and front.behind(arguments)
        if real and not keeps(real[0]):
            raise ToolError(f"This agent may not use {real[0].name}.")
        return real

    return dataclasses.replace(front, behind=behind)


class _ReadingCommands(Extension):
    """Holds a read-only child to the commands that certainly write nothing."""

    def __init__(self, parent: Conversation) -> None:
        self._site = parent.site

    async def before_tool(self, call: Call) -> Ruling | None:
        site, command = self._site, call.access.command
        if call.tool != "run_command":
            return None
        if command and site.policy.check(command, site.root, site.shell.env).read_only:
            return None
        return Ruling("deny", "This agent is read-only, and that command may write")
