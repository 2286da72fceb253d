"""One turn of Claude Code, taken a round at a time."""

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.endpoint.listing import save_listing
from summonr.errors import AuthError, ProviderError, SummonrError
from summonr.messages import Message, Reply, Request, ToolCall
from summonr.ports import Emit
from summonr.runtime import breathe, in_thread
from summonr.wire.claude_code.content import prompt
from summonr.wire.claude_code.control import Control
from summonr.wire.claude_code.draft import Draft
from summonr.wire.claude_code.program import Program
from summonr.wire.codec import Json
from summonr.wire.faults import classify


class Turn:
    """Sends the prompts from `known` on. The rest is in the `resume` session, or goes as text."""

    def __init__(
        self, endpoint: Endpoint, config: Config, request: Request, known: int, resume: str | None
    ) -> None:
        self._endpoint = endpoint
        self._config = config
        self._request = request
        self.program = Program(endpoint, config, request, resume)
        self._control = Control(self.program.send, request.prefix.tools)
        self._calls: list[ToolCall] = []
        self._seen = 0
        self.session = ""
        """Claude Code's id for its session, once it has one open."""
        hello, messages = {"subtype": "initialize"}, request.messages
        self.program.send({"type": "control_request", "request_id": "hello", "request": hello})
        self.program.send(prompt(messages[known:], [] if resume else messages[:known]))

    def answer(self, request: Request) -> bool:
        """Pass on the results in `request`, if it is the next step of this turn."""
        if request.messages is not self._request.messages or request.prefix != self._request.prefix:
            return False
        news = request.messages[self._seen :]
        results = {message.call_id: message for message in news if message.role == "tool"}
        if results.keys() != {call.id for call in self._calls}:
            return False
        # Queued ahead of the results, these join the model's very next request.
        if prompts := [message for message in news if message.role == "user"]:
            self.program.send(prompt(prompts))
        self._control.deliver({call.wire_id: results[call.id] for call in self._calls})
        return True

    async def next_reply(self, emit: Emit) -> Reply:
        """Read on until Claude Code waits for a tool, or has finished."""
        draft = Draft(self._control, emit)
        try:
            ended = False
            while not (ended or draft.awaited):
                ended = await self._take(await self.program.receive(), draft)
            message = Message("assistant", tuple(draft.parts), self._endpoint.origin)
        except (KeyError, TypeError, ValueError) as error:
            raise ProviderError(
                f"Claude Code sent something that summonr cannot read ({error!r}). Update both."
            ) from None
        self._calls, self._seen = message.calls, len(self._request.messages)
        price = self._endpoint.price
        return Reply(message, draft.usage, cost=price.of(draft.usage) if price else None)

    async def _take(self, line: Json, draft: Draft) -> bool:
        """Act on one line, and say whether it ended the turn."""
        draft.take(line)
        await breathe()
        match line:
            case {"type": "result", "is_error": True}:
                raise _error(line)
            case {"type": "result"}:
                return not line.get("queued_turn_count")
            case {"type": "control_request"}:
                self._control.take(line)
            case {"type": "control_response", "response": {"response": {"models": models}}}:
                names = [model["value"] for model in models]
                await in_thread(save_listing, self._endpoint, names, self._config)
            case {"type": "system", "subtype": "init"}:
                self.session = line["session_id"]
        # These rounds pass unseen by the budget and by the loop's own watch for circles.
        if len(draft.answered) > self._config.limit.repeat_stall:
            raise ProviderError(
                "Claude Code keeps asking the model again, and gets no answer or call that it can "
                "use. Try again, or use another model."
            )
        return False


def _error(result: Json) -> SummonrError:
    said = result.get("result") or " ".join(result.get("errors", [])) or result["subtype"]
    status = result.get("api_error_status")
    failure = classify(said.encode(errors="replace"), status or 400)
    cause = f"Claude Code failed: {said.rstrip('.')}."
    if failure.kind == "auth" or "/login" in said:
        return AuthError(f"{cause} Run `claude auth login`.")
    message = f"{cause} Try again, or use another endpoint."
    return ProviderError(message, kind=failure.kind, status=status, window=failure.window)
