"""`LanguageServer`: the extension. The protocol's machinery loads on first use."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import ValidationError

from summonr import runtime
from summonr.config import Config, expect, validate
from summonr.errors import SummonrError, ToolError
from summonr.extend.base import Attached
from summonr.extend.lsp.settings import Settings
from summonr.extend.lsp.tool import lsp_tool
from summonr.ports import Call, Extension, Offer

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation
    from summonr.extend.lsp.client import Client
    from summonr.extend.plugins import Plugin
    from summonr.extend.servers import Server
    from summonr.tools.context import Site
    from summonr.tools.tool import ToolOutput

T = TypeVar("T")


def load(config: Config, plugins: Sequence[Plugin]) -> list[Extension]:
    """The servers of the user's config and plugins. A project cannot name one."""
    shipped = {name: table for plugin in plugins for name, table in plugin.lsp.items()}
    servers: list[Extension] = []
    for name in config.lsp | shipped:
        base, own = shipped.get(name, {}), config.lsp.get(name, {})
        mine = validate(own, Settings, config.file, f"lsp.{name}")
        # A table that only adjusts a plugin's server stays behind when the plugin is off.
        adjusts = not base and not (mine.command or mine.extensions or mine.args)
        if mine.enabled and not adjusts:
            table = base | own | {"env": base.get("env", {}) | mine.env}
            expect(name, table, Settings).check(f"{config.file}: [lsp.{name}]")
            servers.append(server := LanguageServer(name=name, **table))
            server.identity = ""  # Only what the caller passes may change a session's prefix.
    return servers


class LanguageServer(Attached):
    """A language server, for `Agent(tools=[...])`. It starts on first use and stops when idle.

    Args:
        command: The program and its arguments, as a list or as one string.
        extensions: The file extensions that it handles, or a dict from each to its language.
        name: What messages call it; the program's name by default.
        **more: The other keys of an `[lsp.NAME]` table.
    """

    def __init__(
        self,
        command: str | Sequence[str],
        extensions: Sequence[str] | Mapping[str, str],
        *,
        name: str = "",
        **more: Any,
    ) -> None:
        table = {"command": command, "extensions": extensions, **more}
        self.settings = validate(table, Settings, "LanguageServer")
        self.settings.check("LanguageServer")
        self.name = name or os.path.basename(self.settings.argv()[0])
        self.identity = f"lsp {self.name} {sorted(self.settings.extensions)}"
        self._server: Server[Client] | None = None
        self._serves: object = None
        self._failures = 0
        self._before: dict[Path, str | None] = {}

    async def offer(self, conversation: Conversation) -> Offer:
        await super().offer(conversation)
        team = [each for each in conversation.extensions if isinstance(each, LanguageServer)]
        return Offer(tools=[lsp_tool(team)] if team[0] is self else [])

    async def before_tool(self, call: Call) -> None:
        if call.access.writes and self.settings.after_edit:
            self._before = await self._texts(call)

    async def after_tool(self, call: Call, output: ToolOutput) -> str | None:
        if not (call.access.writes and output.ok and self._before):
            return None
        before, self._before, found = self._before, {}, []
        try:
            for path, new in (await self._texts(call)).items():
                if new is not None and path in before and new != before[path]:
                    found.append(await self._new_problems(path, before[path], new))
        except ToolError as error:
            self._report(error)
        listed = "\n".join(filter(None, found))
        return f"New problems, from {self.name}:\n{listed}" if listed else None

    def close(self) -> None:
        if self._server:
            self._server.stop()

    async def use(self, site: Site, work: Callable[[Client], Awaitable[T]]) -> T:
        """Run `work` with the live server. Any failure is a `ToolError` that names it."""
        from summonr.extend.lsp.rpc import Refused

        server = self._server_at(site)
        secs = self.settings.timeout_secs or site.config.limit.lsp_wait_secs
        try:
            async with asyncio.timeout(secs):
                answer = await server.use(work)
        except (TimeoutError, ValidationError, SummonrError) as error:
            self._failures += 1
            if not isinstance(error, Refused):
                server.stop()
            cause = str(error).rstrip(".") or f"it did not answer within timeout_secs ({secs:g})"
            raise ToolError(f"The language server {self.name} failed: {cause}.") from None
        self._failures = 0
        return answer

    def _server_at(self, site: Site) -> Server[Client]:
        """Work that moves to a worktree, or comes under another policy, gets a new process."""
        from summonr.extend.lsp.client import connect
        from summonr.extend.servers import Server

        if self._server is None or self._serves != (site.root, site.policy):
            self.close()
            where = site.root, site.config, site.policy, site.shell.env, site.shell.session_id
            self._serves = site.root, site.policy
            self._server = Server(
                self.name,
                functools.partial(connect, self.settings, *where),
                site.config,
                idle_secs=self.settings.idle_secs or site.config.limit.lsp_idle_secs,
                usable=lambda client: not client.rpc.fault,
            )
        return self._server

    async def _texts(self, call: Call) -> dict[Path, str | None]:
        site = self.conversation.site
        paths = [path for path in call.access.writes if self.settings.language(path)]
        paths = [path for path in paths if site.policy.may_read(path, site.root)]
        if not paths or self._failures >= site.config.limit.lsp_failures:
            return {}
        from summonr.extend.lsp.protocol import read_text

        most = site.config.limit.lsp_file_bytes
        return await runtime.in_thread(lambda: {path: read_text(path, most) for path in paths})

    async def _new_problems(self, path: Path, old: str | None, new: str) -> str:
        from summonr.extend.lsp import report

        site = self.conversation.site
        before, after = await self.use(site, lambda client: client.compare(path, old, new))
        return report.problems(site, path, new, report.brought(before, old or "", after, new))

    def _report(self, error: ToolError) -> None:
        run = self.conversation.run
        given_up = self._failures >= run.site.config.limit.lsp_failures
        outcome = "Later edits will not be checked" if given_up else "This edit was not checked"
        run.warn(f"{run.site.redactor.redact(str(error))} {outcome}.")
