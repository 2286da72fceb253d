"""Reading replies."""

import gzip
import json
import random

import pytest

from summonr import ProviderError
from summonr.endpoint import Price
from summonr.messages import Usage
from summonr.testing import ScriptedModel, call, raw, reply
from summonr.wire.reader import Block
from tests.support import SHARED
from tests.wire.support import ask, chat, converse, delta, of_type, piece, quick, sse

EXPECTED = SHARED / "streams/expected.json"
RECORDED = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {}


def answer(*script, events=None, **settings):
    with ScriptedModel(script, **settings) as model:
        return ask(model.endpoint, events=events)


def calls_of(got):
    return [(c.name, c.arguments) for c in got.message.calls]


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_recorded_stream_however_it_is_split(name, ending):
    wire, expected, data = name.partition("/")[0], RECORDED[name], b""
    for line in (SHARED / "streams" / name).read_bytes().splitlines():
        if wire in ("anthropic", "responses"):
            data += b"event: " + json.loads(line)["type"].encode() + ending
        data += b"data: " + line + ending * 2
    data += b"data: [DONE]" + ending * 2 if wire == "chat" else b""
    cuts = sorted(random.Random(name.encode() + ending).sample(range(1, len(data)), 60))
    script = raw([data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])
    if "error" in expected:
        with pytest.raises(ProviderError, match=expected["error"]):
            answer(script, wire=wire)
        return
    got = answer(script, wire=wire)
    assert got.message.text == expected["text"]
    calls = [{"name": name, "arguments": json.loads(text)} for name, text in calls_of(got)]
    assert calls == expected["tool_calls"]
    assert got.usage.output and not got.usage.estimated


def test_text_reasoning_calls_usage_and_cost(wire):
    usage, events = Usage(100, 50, 0, 10), []
    script = reply(
        ["a", "b"], calls=[call("add", a=1), call("add", a=2)], reasoning="hm", usage=usage
    )
    got = answer(script, events=events, wire=wire, price=Price(2, 10, 1))
    assert [(e.type, e.text) for e in events] == [("reasoning", "hm"), ("text", "a"), ("text", "b")]
    assert [json.loads(text) for _, text in calls_of(got)] == [{"a": 1}, {"a": 2}]
    assert (got.message.text, got.usage, got.cut) == ("ab", usage, False)
    assert got.cost == pytest.approx(350e-6)


def test_output_cap_is_reported(wire):
    assert answer(reply("Half a", cut=True), wire=wire).cut


@pytest.mark.parametrize(
    "first, second",
    [
        ({"id": "a"}, {"id": "b"}),
        ({"id": "a", "index": 0}, {"id": "b", "index": 0}),
        ({"id": "a", "index": 0}, {"id": "a", "index": 1}),
        ({"id": "", "index": 0}, {"id": "", "index": 0}),
        ({}, {}),
    ],
)
def test_delta_index_two_whole_calls(first, second):
    got = answer(chat(piece('{"a":1}', "add", **first), piece('{"a":2}', "add", **second)))
    assert calls_of(got) == [("add", '{"a":1}'), ("add", '{"a":2}')]
    assert len({c.id for c in got.message.calls}) == 2


@pytest.mark.parametrize(
    "first, second",
    [({"index": 0}, {"index": 1}), ({"id": "a"}, {"id": "b"}), ({"index": 0, "name": "add"}, {})],
)
def test_delta_index_interleaved_pieces(first, second):
    opening = piece('{"a":', "add", id="a", index=0), piece('{"a":', "add", id="b", index=1)
    got = answer(chat(*opening, piece("2}", **second), piece("1}", **first)))
    assert calls_of(got) == [("add", '{"a":1}'), ("add", '{"a":2}')]


@pytest.mark.parametrize("whole", [r'{"a":"}{\"}{\\","b":{}}', '{"a":[{} {}]}', '{"a":{"b":{}} }'])
def test_a_name_on_every_delta_opens_a_call_only_after_a_whole_one(whole):
    got = answer(chat(*(piece(character, "add", index=0) for character in whole * 2)))
    assert calls_of(got) == [("add", whole)] * 2


def test_a_name_on_every_delta_does_not_reread_the_arguments(monkeypatch):
    reads, text = [], Block.text.fget
    monkeypatch.setattr(Block, "text", property(lambda block: reads.append(1) or text(block)))
    pieces = [piece(part, "add", index=0) for part in ('{"a":"', *["{}"] * 500, '"}')]
    assert calls_of(answer(chat(*pieces))) == [("add", '{"a":"' + "{}" * 500 + '"}')]
    assert len(reads) == 1


def test_thousands_of_responses_calls_with_no_index_are_matched_by_call_id():
    items = [{"type": "function_call", "call_id": f"c{n}", "name": "add"} for n in range(3000)]
    added = [{"type": "response.output_item.added", "item": item} for item in items]
    done = [
        {"type": "response.output_item.done", "item": item | {"id": f"i{n}", "arguments": str(n)}}
        for n, item in enumerate(items)
    ]
    got = answer(raw(sse(*added, *done, {"type": "response.completed"})), wire="responses")
    assert calls_of(got) == [("add", str(n)) for n in range(3000)]


def test_a_megabyte_of_arguments_arrives_whole():
    pieces = [piece("x" * 500, index=0)] * 2000
    got = answer(chat(piece('{"a":"', "add", id="a", index=0), *pieces, piece('"}', index=0)))
    assert json.loads(got.message.calls[0].arguments) == {"a": "x" * 1_000_000}


COUNTS = {
    "prompt_tokens": 10,
    "completion_tokens": 3,
    "prompt_tokens_details": {"cached_tokens": 4},
}


@pytest.mark.parametrize(
    "tail",
    [
        [delta("stop") | {"usage": COUNTS}],
        [delta("stop"), {"choices": [], "usage": COUNTS}],
        [delta("stop") | {"usage": COUNTS}, {"choices": [], "usage": COUNTS}],
    ],
)
def test_usage_is_taken_from_any_chunk_once(tail):
    assert answer(raw(sse(delta(content="Hi"), *tail, "[DONE]"))).usage == Usage(6, 4, 0, 3)


def test_usage_that_is_absent_is_estimated():
    got = answer(chat(delta(content="word " * 80)), price=Price(1, 1))
    assert got.usage.estimated and got.usage.input and got.usage.output >= 100
    assert got.cost > 0


def test_reasoning_counted_only_in_the_total_is_output():
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 50}
    assert answer(chat(delta(content="Hi") | {"usage": usage})).usage == Usage(10, output=40)


def test_sse_framing_a_byte_at_a_time():
    text = "a\u2028b\x85c\x0b😀"
    event = json.dumps(delta("stop", content=text), ensure_ascii=False).replace(" [", "\r\ndata:[")
    data = f"\ufeffdata:{event}\r\n\r\n: comment\r\n\r\ndata: [DONE]".encode()
    assert answer(raw([bytes([byte]) for byte in data])).message.text == text


def test_compressed_stream():
    data = gzip.compress(sse(delta("stop", content="Hi")).encode())
    assert answer(raw(data, headers={"content-encoding": "gzip"})).message.text == "Hi"


def test_poison_content_from_the_server():
    events = []
    halves = delta(content="\ud83d"), delta(content="\ude00"), delta(content=" \ud83d")
    assert answer(chat(*halves), events=events).message.text == "😀 \ufffd"
    assert all(event.text.encode() for event in events)


PARTIAL = {
    "chat": delta(content="Bad"),
    "responses": {"type": "response.output_text.delta", "output_index": 0, "delta": "Bad"},
    "anthropic": {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Bad"}},
    "gemini": {"candidates": [{"content": {"parts": [{"text": "Bad"}]}}]},
}
ERRORS = {
    "chat": {"error": {"message": "Upstream fell over", "code": 502}},
    "responses": {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    "gemini": {"error": {"code": 503, "status": "UNAVAILABLE"}},
}


@pytest.mark.parametrize(
    "how", ["error in a 200", "clean end", "broken connection", "half an event"]
)
def test_unfinished_reply_is_discarded_and_retried(wire, how):
    tail = {"error in a 200": sse(ERRORS[wire]), "half an event": 'data: {"a'}.get(how, "")
    events = []
    bad = raw(sse(PARTIAL[wire]) + tail, drop=how == "broken connection")
    assert answer(bad, "Good", events=events, wire=wire).message.text == "Good"
    assert [event.type for event in events] == ["text", "retrying", "text"]


@pytest.mark.parametrize("content", [5, [{"thinking": "words"}], [{"text": 5}]])
def test_event_of_an_unknown_shape_is_retried(content):
    assert answer(chat(delta(content=content)), "Good").message.text == "Good"


def test_cut_stream_gives_none_of_its_calls():
    got = answer(raw(sse(delta(content="Hm"), piece('{"a":1}', "add", id="a"))), "Good")
    assert not got.message.calls


@pytest.mark.parametrize("end, drop", [("[DONE]", False), ("[DONE]", True), (delta("stop"), True)])
def test_cut_stream_that_is_whole_is_accepted(end, drop):
    assert answer(raw(sse(delta(content="Hi"), end), drop=drop)).message.text == "Hi"


@pytest.mark.parametrize(
    "wire, event",
    [
        ("chat", delta("content_filter")),
        ("anthropic", {"type": "message_delta", "delta": {"stop_reason": "refusal"}}),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "bio_policy"}}}),
        ("responses", {"type": "error", "code": "misalignment_policy_violation", "message": "No"}),
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}),
        (
            "responses",
            {
                "type": "response.incomplete",
                "response": {"incomplete_details": {"reason": "content_filter"}},
            },
        ),
    ],
)
def test_refusal_is_one_message(wire, event):
    with pytest.raises(ProviderError, match=r"declined.*Reword") as caught:
        answer(raw(sse(event)), wire=wire)
    assert caught.value.kind == "refusal"


@pytest.mark.parametrize(
    "body, words",
    [
        ("<html>Sign in</html>", "not an event stream.*base_url"),
        ('{"error": "Insufficient balance"}', "no credit"),
    ],
)
def test_a_200_that_is_no_stream_is_not_retried(body, words):
    with pytest.raises(ProviderError, match=words):
        answer(raw(body))


@pytest.mark.parametrize(
    "wire, event",
    [
        ("anthropic", {"type": "message_delta", "delta": {"stop_reason": "server_timeout"}}),
        ("gemini", {"candidates": [{"finishReason": "TOO_MANY_TOOL_CALLS"}]}),
        ("gemini", {"candidates": [{"finishReason": "FINISH_REASON_UNSPECIFIED"}]}),
    ],
)
def test_a_reply_that_the_server_gave_up_on_is_not_the_answer(wire, event):
    assert answer(raw(sse(event)), "Whole", wire=wire).message.text == "Whole"


def test_a_signature_that_comes_twice_is_kept_once():
    block = {"content_block": {"type": "thinking", "signature": "abc"}}
    again = {"delta": {"type": "signature_delta", "signature": "abc"}}
    got = answer(raw(sse(block, again, {"delta": {"stop_reason": "end_turn"}})), wire="anthropic")
    assert got.message.parts[0].opaque == {"signature": "abc"}


def test_endless_reply_is_refused():
    with (
        ScriptedModel([reply("x" * 5000)]) as model,
        pytest.raises(ProviderError, match="reply_bytes"),
    ):
        ask(model.endpoint, config=quick({"reply_bytes": 1000}))


@pytest.mark.parametrize(
    "text, warned",
    [
        ('{"name": "add", "arguments": {"a": 1}}', True),
        ('I will now call {"name": "add", "arguments": {"a": 1}} for you.', True),
        ("<tool_call><function=add><parameter=a>1</parameter></function></tool_call>", True),
        ('{"name": "Ada"}', False),
        ('Your package.json has {"name": "add", "version": "1"}.', False),
    ],
)
def test_call_as_text_never_runs(text, warned):
    events = []
    with ScriptedModel([text]) as model:
        (got,) = converse(model.endpoint, events=events)
    assert not got.message.calls
    assert ["tool parser" in notice.text for notice in of_type(events, "notice")] == [True] * warned
