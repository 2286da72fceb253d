"""Asks a model directly, and writes streams by hand."""

import asyncio
import base64
import json

from summonr import Config
from summonr.messages import Image, Message, Prefix, Request, Text, ToolSpec
from summonr.testing import ScriptedModel, call, raw, reply
from summonr.wire import connect

WIRES = ["chat", "responses", "anthropic", "gemini"]
ADD = ToolSpec("add", "Add.", {"type": "object", "properties": {"a": {"type": "integer"}}})
PREFIX = Prefix("Be brief.", (ADD,))
PNG = Image.sniff(
    base64.b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
    )
)


def quick(limits=None, **settings):
    return Config(limits={"retry_first_secs": 0, "retries": 2} | (limits or {}), **settings)


def result(made, text="3", *images):
    return Message("tool", (Text(text), *images), call_id=made.id)


def converse(endpoint, messages=None, *, rounds=1, events=None, config=None, **request):
    """The replies of `rounds` rounds on one connection. `messages` grows as a session's does."""
    messages = [Message.user("Hi")] if messages is None else messages
    request = Request(**{"prefix": PREFIX, "cache_key": "s1", "messages": messages} | request)
    emit = [].append if events is None else events.append

    async def run():
        model, replies = connect(endpoint, config or quick()), []
        try:
            for _ in range(rounds):
                replies.append(await model.complete(request, emit))
                said = replies[-1].message
                messages.extend(
                    [said, *(map(result, said.calls) if said.calls else [Message.user("More")])]
                )
            return replies
        finally:
            await model.aclose()

    return asyncio.run(run())


def ask(endpoint, messages=None, **options):
    return converse(endpoint, messages, **options)[0]


def multi_round_body(**settings):
    """A late request of a session with reasoning, parallel calls and images."""
    step = reply("On it", calls=[call("add", a=1), call("add", a=2)], reasoning="hm")
    with ScriptedModel([step, "Done", step, "Done"], effort="high", **settings) as model:
        converse(model.endpoint, messages := [Message.user("Look", PNG)], rounds=3)
        messages[-1] = result(messages[-3].calls[1], "A picture", PNG)
        ask(model.endpoint, messages, max_tokens=4000)
    return model.requests[-1].body


def sse(*events):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def chat(*events, finish="stop"):
    return raw(sse(*events, delta(finish), "[DONE]"))


def of_type(events, kind):
    return [event for event in events if event.type == kind]
