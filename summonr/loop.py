"""One turn: request, reply, tools, repeat."""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import AsyncIterator

from summonr import compact
from summonr.conversation import Conversation
from summonr.errors import ProviderError, Stop, SummonrError
from summonr.events import Steered, TurnStarted
from summonr.messages import Message, Reply, Request
from summonr.recorder import Recorder
from summonr.session.records import Said, TurnBegun, TurnEnded
from summonr.tools.gate import run_calls

_CUT = "Your reply hit the output limit. Go on from where it stopped, in smaller pieces."
_REPEATING = "You keep making the same call and getting the same result. Try something else."


async def turn(conversation: Conversation, prompt: Message) -> str:
    """Run rounds from `prompt` to the model's final reply, and return that."""
    async with taking_turn(conversation, prompt) as recorder:
        return await _rounds(conversation, recorder)


@contextlib.asynccontextmanager
async def taking_turn(conversation: Conversation, prompt: Message) -> AsyncIterator[Recorder]:
    """Journal and checkpoint a turn, however it ends."""
    run, session, inherited = conversation.run, conversation.session, conversation.recorder
    recorder = conversation.recorder = inherited or Recorder(run)
    session.append(TurnBegun(time.time()), Said(prompt))
    run.emit(TurnStarted(conversation.role))
    status = "error"
    try:
        yield recorder
        status = "done"
    except Stop as stop:
        status = stop.status
        raise
    except asyncio.CancelledError:
        status = "cancelled"
        run.halt()  # Before the closing checkpoint, so that nothing writes after it.
        raise
    finally:
        conversation.recorder = inherited
        if not inherited:
            await recorder.end()
        session.append(TurnEnded(time.time(), status))


async def _rounds(conversation: Conversation, recorder: Recorder) -> str:
    session, limit = conversation.session, conversation.config.limit
    progress, text, cuts, continued = _Progress(conversation), "", 0, False
    while True:
        reply = await _request(conversation)
        message = reply.message
        session.append(Said(message))  # A call is on record before it runs.
        text = text + message.text if cuts else message.text
        if text and not conversation.is_child:
            conversation.run.text = text
        cuts = cuts + 1 if reply.cut else 0
        if cuts >= limit.cut_replies:
            raise Stop("stalled", "Replies keep hitting the output limit. Raise `max_tokens`.")
        if calls := message.calls:
            results = []
            async for result in run_calls(conversation, recorder, calls):
                session.append(result)
                results.append(result)
            note = progress.note(message, results)
        elif reply.cut:
            note = _CUT
        elif not (note := await _objection(conversation, text, continued)):
            if conversation.is_child or not conversation.run.steering:
                return text
        else:
            continued = True
        if note:
            session.append(Said(Message.user(note)))


async def _request(conversation: Conversation) -> Reply:
    run, session = conversation.run, conversation.session
    await run.feed.drain()
    while run.steering and not conversation.is_child:
        await _steer(conversation, run.steering.popleft())
    await compact.fit(conversation)
    while True:
        request = Request(conversation.prefix, session.context, session.id, workspace=run.site.root)
        expected, live = session.prompt_tokens, not conversation.is_child
        try:
            reply = await run.ask(conversation.role, request, conversation.endpoint, live=live)
        except ProviderError as error:
            if error.kind != "overflow":
                raise
            await compact.recover(conversation, error)
        else:
            compact.counted(conversation, expected, reply)
            return reply


async def _steer(conversation: Conversation, text: str) -> None:
    try:
        message = await conversation.rewritten(text)
    except SummonrError as error:  # A refused aside is no reason to end the work.
        conversation.run.warn(str(error))
    else:
        conversation.session.append(Said(message))
        conversation.run.emit(Steered(text))


async def _objection(conversation: Conversation, text: str, continued: bool) -> str | None:
    """Why the turn may not end yet, if an extension has a reason."""
    if not conversation.is_child:
        await conversation.run.feed.drain()
        for extension in conversation.extensions:
            if reason := await extension.before_stop(text, continued=continued):
                return reason
    return None


class _Progress:
    """Notices rounds that go in circles, whether of one call or of several."""

    def __init__(self, conversation: Conversation) -> None:
        self._limit, self._shell = conversation.config.limit, conversation.site.shell
        self._recent: deque[int] = deque(maxlen=self._limit.repeat_stall)
        self._repeats: Counter[int] = Counter()

    def note(self, reply: Message, results: list[Said]) -> str | None:
        calls = [(call.name, call.arguments) for call in reply.calls]
        mark = hash((*calls, *(result.message.parts for result in results)))
        waited = results[-1].secs >= self._limit.repeat_wait_secs and self._shell.jobs
        if waited or mark not in self._recent:
            self._repeats.clear()
        self._recent.append(mark)
        self._repeats[mark] += 1
        if self._repeats[mark] >= self._limit.repeat_stall:
            raise Stop("stalled", f"The model kept repeating the same {calls[0][0]} call.")
        return _REPEATING if self._repeats[mark] == self._limit.repeat_note else None
