"""The protocol's methods. Each of an editor's sessions is one `Agent`."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, cast

import acp
from acp import RequestError
from acp import schema as s

from summonr import Agent, AuthError, Config, Extension, SummonrError, __version__
from summonr.session import find
from summonr_cli.acp import inputs
from summonr_cli.acp.thread import Thread
from summonr_cli.signals import on_signal

MakeAgent = Callable[[str, list[Extension], str | None], Agent]
_AUTH_REQUIRED, _NOT_FOUND, _FAILED = -32000, -32002, -32603


async def serve(make_agent: MakeAgent) -> int:
    """Answer until the editor closes the pipe or sends a signal, and return the exit code."""
    server, loop = Server(make_agent), asyncio.get_running_loop()
    task = asyncio.create_task(acp.run_agent(cast(acp.Agent, server), use_unstable_protocol=True))

    def stop() -> None:
        loop.call_soon_threadsafe(task.cancel)

    try:
        with on_signal(stop) as signals, contextlib.suppress(asyncio.CancelledError):
            await task
    finally:
        for thread in server.threads.values():
            thread.agent.close()
    return 128 + signals[0] if signals else 0


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    """An editor shows an error's message, and often nothing else of it."""
    try:
        yield
    except SummonrError as error:
        code = _AUTH_REQUIRED if isinstance(error, AuthError) else _FAILED
        raise RequestError(code, str(error)) from None


class Server:
    def __init__(self, make_agent: MakeAgent) -> None:
        self._make_agent = make_agent
        self.threads: dict[str, Thread] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(self, protocol_version: int, **_: Any) -> s.InitializeResponse:
        return s.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=s.Implementation(name="summonr", version=__version__),
            auth_methods=[],
            agent_capabilities=s.AgentCapabilities(
                load_session=True,
                prompt_capabilities=s.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=s.McpCapabilities(http=True),
                session_capabilities=s.SessionCapabilities(
                    list=s.SessionListCapabilities(), close=s.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> s.NewSessionResponse:
        thread = self._open(cwd, mcp_servers, None)
        # Stored now: an editor may keep the id and load it again before any prompt.
        with _reported():
            thread.agent.session.append()
        thread.announce_commands()
        return s.NewSessionResponse(session_id=thread.id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> s.LoadSessionResponse:
        thread = self._open(cwd, mcp_servers, session_id)
        with _reported():
            await thread.replay()
        thread.announce_commands()
        return s.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> s.ListSessionsResponse:
        with _reported():
            found = await asyncio.to_thread(find, Config.load())
        folder = cwd and os.path.realpath(cwd)
        sessions = [
            s.SessionInfo(
                session_id=row.id,
                cwd=row.workspace,
                title=row.name or row.title,
                updated_at=datetime.fromtimestamp(row.updated, UTC).isoformat(),
            )
            for row in found
            if row.workspace and row.title and folder in (None, row.workspace)
        ]
        return s.ListSessionsResponse(sessions=sessions)

    async def close_session(self, session_id: str, **_: Any) -> s.CloseSessionResponse:
        self._thread(session_id).agent.close()
        del self.threads[session_id]
        return s.CloseSessionResponse()

    async def prompt(self, session_id: str, prompt: Sequence[Any], **_: Any) -> s.PromptResponse:
        with _reported():
            return await self._thread(session_id).prompt(*inputs.prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self.threads.get(session_id):
            thread.cancel()

    def _open(self, cwd: str, servers: Sequence[Any] | None, session_id: str | None) -> Thread:
        with _reported():
            agent = self._make_agent(cwd, [inputs.server(x) for x in servers or ()], session_id)
            thread = Thread(session_id or agent.session.id, agent, self._client)
        if earlier := self.threads.get(thread.id):
            earlier.agent.close()
        self.threads[thread.id] = thread
        return thread

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self.threads:
            raise RequestError(_NOT_FOUND, f"Session {session_id} is not open. Load it first.")
        return self.threads[session_id]
