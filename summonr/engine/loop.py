"""One turn: request, reply, tools, repeat."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from summonr.engine import compact
from summonr.engine.conversation import Conversation
from summonr.engine.progress import Progress
from summonr.engine.recorder import Recorder
from summonr.errors import ProviderError, Stop, SummonrError
from summonr.events import Steered, TurnStarted
from summonr.messages import Message, Reply, Request
from summonr.session.records import Said, TurnBegun, TurnEnded
from summonr.tools.gate import run_calls


async def turn(conversation: Conversation, prompt: Message) -> str:
    """Run rounds from `prompt` to the model's final reply, and return that."""
    async with taking_turn(conversation, prompt) as recorder:
        return await _rounds(conversation, recorder)


@contextlib.asynccontextmanager
async def taking_turn(conversation: Conversation, prompt: Message) -> AsyncIterator[Recorder]:
    """Journal and checkpoint a turn, however it ends."""
    run, session, inherited = conversation.run, conversation.session, conversation.recorder
    recorder = conversation.recorder = inherited or Recorder(run)
    session.append(TurnBegun(time.time(), conversation.has_spoken), Said(prompt))
    conversation.has_spoken = True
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
    run, session = conversation.run, conversation.session
    progress, text, continued = Progress(conversation), "", False
    while True:
        reply = await _request(conversation)
        message = reply.message
        session.append(Said(message))  # A call is on record before it runs.
        text = text + message.text if progress.unfinished else message.text
        if text and not conversation.is_child:
            run.text = conversation.site.redactor.redact(text)
        note = progress.after_reply(reply)
        if calls := message.calls:
            results = []
            async for result in run_calls(conversation, recorder, calls):
                session.append(result)
                results.append(result)
            note = progress.after_calls(calls, results)
        elif not note:
            note = await _objection(conversation, text, continued)
            continued = continued or bool(note)
            if not note and (conversation.is_child or not run.steering):
                return text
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
