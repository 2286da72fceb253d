"""Whatever a server sends, and however it is split, there is one sound reply or one failure."""

import random
import re

import msgspec
import pytest

from summonr.messages import Message, ToolCall
from summonr.wire.anthropic import AnthropicReader
from summonr.wire.chat import ChatReader
from summonr.wire.faults import Failure
from summonr.wire.gemini import GeminiReader
from summonr.wire.responses import ResponsesReader
from summonr.wire.sse import Splitter
from tests.tools.mutations import bent, mutated, shuffled, split
from tests.wire.support import delta, piece, sse

MARKS = [b"\n", b"\r", b"\r\n", b"\n\n", b"data:", b"data: ", b":", b"event: e", b"id:", b"x", b" "]
MARKS += [b"\xff", b"\xe2\x80\xa8", b"\x0b", b"\0", b'"', b"{", b"\\ud83d", b"[DONE]", b"[" * 2000]
ERROR = {"error": {"message": "no", "code": 429, "type": "t", "metadata": {"raw": "r"}}}
CALL = {"type": "function_call", "id": "i", "call_id": "c", "name": "add", "arguments": "{}"}
SAID = {"type": "message", "phase": "p", "content": [{"text": "a"}, {"refusal": "b"}]}
THOUGHT = {"type": "reasoning", "id": "r", "encrypted_content": "e", "summary": [{"text": "s"}]}
STREAMS = {
    ChatReader: [
        delta(content=" "),
        *(delta(content=text) for text in ("<thi", "nk>a</th", "ink>\né")),
        delta(reasoning="r", reasoning_details=[{"type": "t", "index": 0, "text": "r"}]),
        delta(content=[{"thinking": [{"text": "t"}]}, {"text": "b"}]),
        piece('{"a":', "add", id="a", index=0, extra_content={"google": "s"}),
        piece("1}", index=0),
        piece({"a": "b"}, "add", id="b", index=1),
        delta("stop") | {"usage": {"prompt_tokens": 3, "completion_tokens": 2, "cached_tokens": 1}},
    ],
    AnthropicReader: [
        {"type": "message_start", "message": {"usage": {"input_tokens": 3}}},
        {"index": 0, "delta": {"thinking": "t", "signature": "s"}},
        {"index": 1, "content_block": {"type": "redacted_thinking", "data": "d"}},
        {"index": 2, "delta": {"text": "é"}},
        {"index": 3, "content_block": {"type": "tool_use", "id": "c", "name": "add", "input": {}}},
        {"index": 3, "delta": {"partial_json": "{}"}},
        {"delta": {"stop_reason": "end_turn", "stop_details": {"explanation": "e"}}},
        {"type": "message_stop", "usage": {"output_tokens": 2}},
    ],
    ResponsesReader: [
        {"type": "response.reasoning_text.delta", "output_index": 0, "delta": "t"},
        {"type": "response.output_item.done", "output_index": 0, "item": THOUGHT},
        {"type": "response.output_text.delta", "item_id": "m", "delta": "é"},
        {"type": "response.output_item.done", "item": SAID},
        {"type": "response.output_item.added", "output_index": 2, "item": CALL},
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": " "},
        {
            "type": "response.completed",
            "response": {
                "output": [SAID, CALL],
                "usage": {"input_tokens": 3, "output_tokens": 2},
                "incomplete_details": {"reason": "r"},
            },
        },
    ],
    GeminiReader: [
        *(
            {"candidates": [{"content": {"parts": [part]}}]}
            for part in (
                {"text": "t", "thought": True, "thoughtSignature": "s"},
                {"text": "é"},
                {"functionCall": {"id": "c", "name": "add", "args": {"a": "b"}}},
            )
        ),
        {"promptFeedback": {"blockReason": None}},
        {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"candidatesTokenCount": 2}},
    ],
}


def events_hold(rng):
    data = b"".join(rng.choice(MARKS[:-1]) for _ in range(rng.randint(0, 40)))
    expected, lines = [], []
    for line in re.split(rb"\r\n|\r|\n", data)[:-1]:
        if line.startswith(b"data:"):
            lines.append(line[5:])
        elif not line and lines:
            expected, lines = [*expected, b"\n".join(lines)], []
    splitter = Splitter()
    assert [e for chunk in split(rng, data) for e in splitter.feed(chunk)] == expected, data


def outcome(kind, chunks):
    emitted = []
    reader = kind(emitted.append)
    try:
        for chunk in chunks:
            reader.feed(chunk)
        parts = reader.parts()
    except Failure as failure:
        return emitted, failure.kind
    # What is stored goes to the server again, so it must be valid text of the declared types.
    msgspec.json.decode(msgspec.json.encode(Message("assistant", parts)), type=Message)
    assert all(event.text.encode() or not event.text for event in emitted)
    if usage := reader.usage:
        assert all(0 <= n < 2**63 for n in (usage.input, usage.cached, usage.output))
    plain = [msgspec.structs.replace(p, id="") if type(p) is ToolCall else p for p in parts]
    return emitted, plain, usage


def replies_hold(rng, kind):
    events = STREAMS[kind] + ([] if rng.randrange(8) else [ERROR])
    data = sse(*shuffled(rng, events, bent)).encode(errors="surrogatepass")
    data = mutated(rng, data.replace(b"\n", rng.choice(MARKS[:3])), MARKS, rng.choice([0, 0, 3]))
    assert outcome(kind, [data]) == outcome(kind, split(rng, data)), data


def test_events_are_the_same_however_the_bytes_are_split():
    for seed in range(3000):
        events_hold(random.Random(seed))


@pytest.mark.parametrize("kind", STREAMS)
def test_a_damaged_stream_gives_a_sound_reply_or_a_failure(kind):
    _, parts, usage = outcome(kind, [sse(*STREAMS[kind]).encode()])
    assert ToolCall in map(type, parts) and usage.output == 2
    for seed in range(600):
        replies_hold(random.Random(seed), kind)
