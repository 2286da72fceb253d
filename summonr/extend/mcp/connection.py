"""A running server, through the `mcp` package. All of it happens on the background loop."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any, Self, TypeVar

from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

import summonr
from summonr import runtime
from summonr.endpoint.credentials import stored_secrets
from summonr.extend.mcp import content, forms
from summonr.extend.mcp.link import Expired, Failure, Link
from summonr.extend.mcp.listing import read_lists
from summonr.extend.mcp.lists import Lists
from summonr.extend.mcp.log import Log
from summonr.extend.mcp.oauth import explained
from summonr.extend.mcp.remote import Remote
from summonr.extend.mcp.request import Request
from summonr.extend.mcp.stdio import Stdio
from summonr.extend.mcp.table import Table
from summonr.policy import Redactor
from summonr.ports import Question
from summonr.tools.tool import ToolOutput

T = TypeVar("T")
_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)

for _logger in ("mcp", "client"):  # Or Python prints the package's warnings on the user's screen.
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, link: Link) -> None:
        self.fault = ""
        """Why the server is of no more use."""
        self._link, self._limit = link, link.config.limit
        self._transport: Stdio | Remote | None = None
        self._requests: list[Request] = []
        self._stale = False
        self._listed: Lists | None = None
        self._listing: asyncio.Task[Lists | Failure] | None = None
        self._client: Client
        redactor = Redactor(link.root, link.config, self._secrets)
        self._log = Log(link.name, link.config, redactor.redact)

    @property
    def pid(self) -> int | None:
        process = self._transport.process if isinstance(self._transport, Stdio) else None
        return process.pid if process else None

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._log.flush)
            with self._failures(self._link.start_secs):
                async with asyncio.timeout(self._patience(self._link.start_secs)):
                    self._client = await self._open(stack)
            stack.callback(lambda: self._listing and self._listing.cancel())
            if self._client.session.initialize_result is None:
                stack.callback(asyncio.create_task(self._listen()).cancel)
            self._relist()  # What the cache holds may be from an older release of the server.
            yield self

    async def lists(self) -> Lists:
        """The lists as they are now."""
        is_first = self._listed is None  # Then the listing that began with the connection will do.
        listing = self._listing if self._listing and is_first else self._relist()
        outcome = await asyncio.shield(listing)
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    async def call_tool(self, name: str, arguments: dict[str, Any], request: Request) -> ToolOutput:
        reply = self._client.call_tool(name, arguments, progress_callback=request.progress)
        result = await self._answer(reply, request)
        await asyncio.sleep(0)  # A notice of new tools may be right behind the result.
        if self._listing:  # The run may end next, and the new list would be lost.
            await asyncio.wait([self._listing], timeout=self._limit.mcp_relist_secs)
        return content.from_call(result)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> ToolOutput:
        result = await self._answer(self._client.get_prompt(name, arguments), Request())
        return content.from_blocks(message.content for message in result.messages)

    async def read_resource(self, uri: str) -> ToolOutput:
        result = await self._answer(self._client.read_resource(uri), Request())
        return content.from_blocks(result.contents)

    # Opening

    async def _open(self, stack: contextlib.AsyncExitStack) -> Client:
        table, refusals = self._link.table.expanded(self._link.root), []
        for mode, sse in self._ways(table):
            if table.url:
                self._transport = Remote(self._link, table)
                streams = self._transport.streams(sse=sse)
            else:
                self._transport = Stdio(self._link, table, self._log, self._fail)
                streams = self._transport.streams()
            try:
                return await stack.enter_async_context(self._new_client(streams, mode))
            except Exception as error:
                cause = _innermost(error)
                refusals.append(self._failure(cause, self._link.start_secs))
                if type(cause) is not MCPError:  # Only a refusal leaves hope for another way.
                    break
        raise refusals[0]

    def _ways(self, table: Table) -> Iterator[tuple[str, bool]]:
        """Each mode of the package to try, with whether it goes over the older SSE transport.

        `initialize` goes first: asking for newer versions stalls a server that ignores that.
        """
        if table.type != "sse":
            cached = self._link.cache.read()
            if cached is None or cached.handshake:
                yield "legacy", False
            yield "auto", False
        if table.url and table.type in (None, "sse"):
            yield "legacy", True

    def _new_client(self, streams: Any, mode: str) -> Client:
        is_local = isinstance(self._transport, Stdio)
        return Client(
            streams,
            mode=mode,
            client_info=types.Implementation(name="summonr", version=summonr.__version__),
            list_roots_callback=self._on_roots if is_local else None,
            elicitation_callback=self._on_form if is_local else None,
            elicitation_capabilities=types.ElicitationCapability(
                form=types.FormElicitationCapability()
            ),
            logging_callback=self._on_log,
            log_level="info",
            message_handler=self._on_message,
            validate_tool_results=False,  # The tool has run, so the model needs what it said.
            cache=None,
        )

    def _patience(self, secs: float) -> float:
        """A request that may open a sign-in page also waits for the user."""
        return secs + (self._limit.sign_in_secs if self._link.open_url else 0)

    def _secrets(self) -> list[str]:
        return [*self._link.table.secrets(), *stored_secrets(self._link.config)]

    # Lists

    def _relist(self) -> asyncio.Task[Lists | Failure]:
        self._stale = True
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._read_lists())
        return self._listing

    async def _read_lists(self) -> Lists | Failure:
        """Until they are no longer changing."""
        secs = self._link.start_secs
        try:
            with self._failures(secs):
                async with asyncio.timeout(self._patience(secs)):
                    while True:
                        self._stale = False
                        lists = await read_lists(self._client, self._limit)
                        is_same, self._listed = lists == self._listed, lists
                        if not is_same and lists != self._link.cache.read():
                            await runtime.in_thread(self._link.cache.write, lists)
                        if is_same or not self._stale:
                            return lists
        except Failure as failure:
            return failure

    async def _listen(self) -> None:
        """From 2026-07-28 on, a server tells of changes only to a client that asks."""
        with contextlib.suppress(Exception):
            async with self._client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            ) as changes:
                async for _ in changes:
                    self._relist()

    # What the server asks and tells

    async def _on_roots(self, context: object) -> types.ListRootsResult:
        root = self._link.root
        listed = types.Root.model_validate({"uri": root.as_uri(), "name": root.name})
        return types.ListRootsResult(roots=[listed])

    async def _on_form(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        if not (self._requests and isinstance(params, types.ElicitRequestFormParams)):
            return types.ElicitResult(action="decline")
        question = Question("form", self._link.name, params.message, params.requested_schema)
        return await forms.fill(self._requests[-1].ask, question, self._limit.mcp_form_attempts)

    async def _on_log(self, params: types.LoggingMessageNotificationParams) -> None:
        self._log.write(f"[{params.level}] {params.data}")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, _CHANGES) and self._listing:
            self._relist()

    # Failures

    async def _answer(self, reply: Awaitable[T], request: Request) -> T:
        secs = self._patience(self._link.call_secs)
        self._requests.append(request)
        try:
            with self._failures(secs):
                return await request.timed(reply, secs, secs * self._limit.mcp_progress_calls)
        finally:
            self._requests.remove(request)

    def _fail(self, reason: str) -> None:
        self.fault = self.fault or reason

    @contextlib.contextmanager
    def _failures(self, secs: float) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._failure(_innermost(error), secs) from None

    def _failure(self, error: BaseException, secs: float) -> Failure:
        if isinstance(error, Failure):
            return error
        name = self._link.name
        if isinstance(error, SessionNotFoundError):
            self._fail("it keeps forgetting its session")
            return Expired(name, self.fault)
        if isinstance(error, ConnectionClosedError):
            self._fail(_words(error.__cause__) if error.__cause__ else "it closed the connection")
        reason = self.fault or self._reason(error, secs)
        is_silent = isinstance(error, TimeoutError | ConnectionClosedError)
        if is_silent and (tail := self._log.tail):
            reason += f". Its last output:\n{tail}"
        return Failure(name, reason)

    def _reason(self, error: BaseException, secs: float) -> str:
        if isinstance(error, TimeoutError):
            return f"it did not answer within its time limit of {secs:g} s"
        if isinstance(error, OAuthError):
            return _words(explained(error, self._link.name))
        status = self._transport.refusal if isinstance(self._transport, Remote) else 0
        return f"{_words(error)} (HTTP {status})" if status else _words(error)


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _words(error: object) -> str:
    return (str(error) or type(error).__name__)[:2000].rstrip(".")
