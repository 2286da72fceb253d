"""`ClaudeCode`: decides whether a request goes on with a turn, resumes a session or starts one."""

import hashlib
from collections.abc import Sequence

import msgspec

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.errors import ProviderError
from summonr.messages import Message, Reply, Request
from summonr.ports import Emit
from summonr.wire.claude_code.turn import Turn

# Claude Code's sessions, by a digest of exactly what each one holds. A history that was undone,
# compacted or continued elsewhere has another digest. A turn takes its entry out until it has
# succeeded, so two turns never share a session, and a failed one is never resumed.
_sessions: dict[bytes, str] = {}


class ClaudeCode:
    """Hands back each MCP call as an ordinary tool call, and answers it from the next request."""

    def __init__(self, endpoint: Endpoint, config: Config) -> None:
        self._endpoint = endpoint
        self._config = config
        self._open: set[Turn] = set()
        self._waiting: dict[str, Turn] = {}

    async def complete(self, request: Request, emit: Emit) -> Reply:
        if turn := self._waiting.pop(request.cache_key, None):
            if turn.answer(request):
                return await self._round(turn, request, emit)
            await self._close(turn)
        known = len(request.messages)
        while known and request.messages[known - 1].role == "user":
            known -= 1
        if session := _sessions.pop(self._digest(request, request.messages[:known]), None):
            turn = self._begin(request, known, session)
            try:
                return await self._round(turn, request, emit)
            except ProviderError:
                if turn.session:  # Otherwise Claude Code has lost it, and a new one will do.
                    raise
        return await self._round(self._begin(request, known, None), request, emit)

    async def aclose(self) -> None:
        for turn in self._open:
            turn.program.stop()
        self._waiting.clear()
        for turn in list(self._open):
            await self._close(turn)

    def _begin(self, request: Request, known: int, resume: str | None) -> Turn:
        self._open.add(turn := Turn(self._endpoint, self._config, request, known, resume))
        return turn

    async def _round(self, turn: Turn, request: Request, emit: Emit) -> Reply:
        try:
            reply = await turn.next_reply(emit)
            if reply.message.calls:
                self._waiting[request.cache_key] = turn
            else:
                await turn.program.finish()
                _sessions[self._digest(request, [*request.messages, reply.message])] = turn.session
            return reply
        finally:
            if self._waiting.get(request.cache_key) is not turn:
                await self._close(turn)

    async def _close(self, turn: Turn) -> None:
        await turn.program.aclose()
        self._open.discard(turn)

    def _digest(self, request: Request, messages: Sequence[Message]) -> bytes:
        identity = self._endpoint.base_url, str(request.workspace), request.cache_key, messages
        return hashlib.sha256(msgspec.json.encode(identity)).digest()
