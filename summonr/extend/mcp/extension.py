"""`McpServer`: one server as an extension of an agent."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from summonr.config import Config
from summonr.extend.base import Attached, Notes
from summonr.extend.mcp import tools
from summonr.extend.mcp.link import Link, OpenUrl
from summonr.extend.mcp.lists import ListedTool, Lists
from summonr.extend.mcp.sources import PROJECT_FILE, Definition, definitions
from summonr.extend.mcp.status import Status, memory_of, resting_state
from summonr.extend.mcp.table import make_table
from summonr.messages import Message, Text, ToolSpec
from summonr.ports import Entry, Extension, Offer
from summonr.tools.context import ToolContext
from summonr.tools.tool import Arguments, Tool, ToolOutput

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation
    from summonr.engine.run import Run
    from summonr.extend.plugins import Plugin


class McpServer(Attached):
    """An MCP server for `Agent(tools=[...])`. Each agent starts its own, when it needs it.

    Args:
        name: The model sees each tool as `name__tool`.
        command: A local server's program, or a list of the program and its arguments.
        url: A remote server's address.
        open_url: Is given a page to open when the server asks for a sign-in.
        table: The other keys of an `[mcp.NAME]` table, such as `env`, `tools` and `timeout_secs`.
    """

    def __init__(
        self,
        name: str,
        command: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
        *,
        url: str = "",
        open_url: OpenUrl | None = None,
        **table: Any,
    ) -> None:
        made = make_table(name, command, url, table)
        definition = Definition(name, made, "Python", held="off" if made.enabled is False else "")
        self._set_up(definition, open_url)
        self.identity = hashlib.sha256(msgspec.json.encode((name, made))).hexdigest()

    @classmethod
    def defined(cls, definition: Definition, config: Config, workspace: Path) -> Self:
        """A server that a file defines."""
        server = cls.__new__(cls)
        server._set_up(definition, None)
        server._links[workspace] = Link(definition, config, workspace)
        return server

    def _set_up(self, definition: Definition, open_url: OpenUrl | None) -> None:
        self.name, self._definition, self._open_url = definition.name, definition, open_url
        self._links: dict[Path, Link] = {}
        """The workspace's comes first. Work in a worktree gets a server that runs there."""
        self._session, self._lists = "", Lists()

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin._set_up(self._definition, self._open_url)
        twin.identity = self.identity
        return twin

    def __repr__(self) -> str:
        return f"<McpServer {self.name}>"

    async def offer(self, conversation: Conversation) -> Offer:
        """The first server speaks for all, since they share the aliases and the `mcp` tool."""
        await super().offer(conversation)
        self._leave_worktree()
        servers = _servers_of(conversation)
        if self is not servers[0]:
            return Offer()
        servers = sorted(servers, key=lambda server: server.name)
        if new := [server for server in servers if server._session != conversation.session.id]:
            await _introduce(new, conversation)
        taken: set[str] = set()
        made = [server._tools(server._lists, taken) for server in servers]
        return Offer(tools.offered(made, conversation))

    def entries(self) -> list[Entry]:
        lists, name = self._known() or Lists(), self.name
        return [
            *(Entry("prompt", f"{name}:{each.name}", each.description) for each in lists.prompts),
            *(Entry("resource", f"{name}:{uri}", text) for uri, text in lists.resources.items()),
        ]

    async def prompt(self, message: Message) -> Message:
        """Only what the user typed is searched: one server's prompt cannot read another's data."""
        conversation, first = self.conversation, message.parts[0]
        servers = _servers_of(conversation)
        if self is not servers[0] or not isinstance(first, Text):
            return message
        for server in servers:
            if f"{server.name}:" in first.text and not server._definition.held:
                from summonr.extend.mcp.prompts import expand

                site, lists = conversation.site, server._lists
                message = await expand(message, first.text, server._link(site.root), lists, site)
        return message

    def status(self) -> Status:
        """The server as it is now, for one that is in `agent.extensions`. It starts nothing."""
        definition, known = self._definition, self._known()
        made = self._tools(known or Lists(), set())
        size = tools.schema_bytes(made)
        deferred = bool(made) and size > self._home.config.limit.mcp_schema_bytes
        live = [c for link in list(self._links.values()) if (c := link.server.connection)]
        pids = [connection.pid for connection in live if connection.pid]
        return Status(
            name=self.name,
            state="running" if live else resting_state(definition, known),
            tools=len(made),
            schema_bytes=len(", ".join(tool.name for tool in made)) if deferred else size,
            deferred=deferred,
            memory_bytes=sum(map(memory_of, pids)) if pids else None,
            source=definition.source,
            target=definition.target,
        )

    def close(self) -> None:
        for link in list(self._links.values()):
            link.server.stop()

    @property
    def _home(self) -> Link:
        return next(iter(self._links.values()))

    def _join(self, run: Run) -> None:
        """Keep its secrets from the model, and the models' keys from it."""
        definition, site = self._definition, run.site
        if not self._links:
            self._links[site.root] = Link(definition, site.config, site.root, self._open_url)
        self._home.withheld |= {name for seat in run.seats.values() for name in seat.env_keys}
        if definition.project and definition.held:  # It may not hide text from the model.
            return
        for secret in definition.table.secrets():
            if len(secret) >= site.config.limit.secret_min_chars:
                site.redactor.add(secret)

    def _recall(self) -> bool:
        """Take the lists on record. False if the server has to be asked for them."""
        lists = Lists() if self._definition.held else self._home.cache.read()
        self._lists = lists or Lists()
        return lists is not None and not (lists.error and lists.retry_at <= time.time())

    async def _relist(self) -> None:
        self._lists = await self._home.relist()

    def _link(self, root: Path) -> Link:
        if root not in self._links:
            self._leave_worktree()
            home = self._home
            self._links[root] = Link(self._definition, home.config, root, self._open_url)
            self._links[root].withheld = home.withheld
        return self._links[root]

    def _leave_worktree(self) -> None:
        for root in list(self._links)[1:]:
            self._links.pop(root).server.stop()

    def _known(self) -> Lists | None:
        if self._definition.held or not self._links:
            return None
        return self._lists if self._session else self._home.cache.read()

    def _tools(self, lists: Lists, taken: set[str]) -> list[Tool]:
        listed = [tool for tool in lists.tools if self._definition.table.offers(tool.name)]
        names = tools.aliases(self.name, [tool.name for tool in listed], taken)
        return [self._tool(names[tool.name], tool) for tool in listed]

    def _tool(self, alias: str, listed: ListedTool) -> Tool:
        return Tool(
            spec=ToolSpec(alias, listed.description, listed.schema),
            invoke=functools.partial(self._call, listed.name),
            read_only=listed.read_only,
        )

    async def _call(self, name: str, context: ToolContext, arguments: Arguments) -> ToolOutput:
        from summonr.extend.mcp.request import Request

        request, link = Request(context), self._link(context.workspace)
        try:
            return await link.use(lambda server: server.call_tool(name, arguments, request))
        finally:
            if link.table.url:
                context.site.redactor.refresh()  # The call may have renewed a token.


def load(config: Config, workspace: Path, plugins: Sequence[Plugin] = ()) -> list[Extension]:
    """The servers that the user's settings give to an agent in `workspace`. None is started."""
    notes: list[str] = []
    found = definitions(config, workspace, plugins, notes.append)
    if waiting := [each.name for each in found if each.held == "waiting"]:
        notes.append(
            f"These MCP servers of {PROJECT_FILE} wait for approval: {', '.join(waiting)}. "
            "See what one runs with `summonr mcp get NAME`, then run `summonr mcp approve NAME`."
        )
    servers: list[Extension] = [McpServer.defined(each, config, workspace) for each in found]
    return [Notes(notes), *servers] if notes else servers


def _servers_of(conversation: Conversation) -> list[McpServer]:
    """Of two with one name the later is kept, which is the one that the caller passed."""
    found = {each.name: each for each in conversation.extensions if isinstance(each, McpServer)}
    return list(found.values())


async def _introduce(servers: Sequence[McpServer], conversation: Conversation) -> None:
    """Settle each server's lists for the session. Those with none on record list side by side."""
    run = conversation.run
    for server in servers:
        server._join(run)
    if due := [server for server in servers if not server._recall()]:
        run.tell(f"Listing the tools of {', '.join(server.name for server in due)}")
        await asyncio.gather(*(server._relist() for server in due))
    for server in servers:
        server._session = conversation.session.id
        if complaint := _complaint(server._definition, server._lists):
            run.warn(complaint)


def _complaint(definition: Definition, lists: Lists) -> str:
    name, table = definition.name, definition.table
    if lists.error:
        return f"The MCP server {name} failed, so its tools are left out: {lists.error}"
    unknown = {*(table.tools or ()), *table.disabled_tools} - {tool.name for tool in lists.tools}
    if unknown and not definition.held:
        return f"The MCP server {name} has no tool named {', '.join(sorted(unknown))}."
    return ""
