"""What goes back to the model."""

import json
import re

import msgspec
import pytest

from summonr.messages import Image, Message, Reasoning, Text, ToolCall, Usage
from summonr.testing import ScriptedModel, call, fail, raw, reply
from tests.wire.support import PNG, ask, chat, converse, delta, of_type, piece, result, sse

HI = Message.user("Hi")


def said(*parts, origin="elsewhere"):
    return Message("assistant", parts, origin)


def sent(messages, **settings):
    with ScriptedModel(["Done"], **settings) as model:
        ask(model.endpoint, list(messages))
    return model.requests[0]


def replayed(first, **settings):
    """The request that follows the reply `first`, made from a history that was saved and loaded."""
    with ScriptedModel([first, reply("Done", usage=Usage(1))], **settings) as model:
        ask(model.endpoint, messages := [HI])
        ask(model.endpoint, msgspec.json.decode(msgspec.json.encode(messages), type=list[Message]))
    return model.requests[1].body


def call_ids(request):
    """The ids on the calls, which must be those on the results."""
    messages = request.body["messages"]
    ids = [c["id"] for message in messages for c in message.get("tool_calls", ())]
    assert ids == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    return ids


def test_missing_or_repeated_id():
    script = [
        chat(piece("{}", name, id=id))
        for name, id in [("add", ""), ("", "call_0"), ("a.b c", "call_0")]
    ]
    with ScriptedModel([*script, "Done"]) as model:
        replies = converse(model.endpoint, rounds=4)
    stored = [c for got in replies for c in got.message.calls]
    assert len({c.id for c in stored}) == 3 and all(c.name for c in stored)
    ids = call_ids(model.requests[-1])
    assert len(set(ids)) == 3 and all(ids) and ids[1] == "call_0"
    names = [c.name for message in model.requests[-1].messages for c in message.calls]
    assert names == ["add", "unnamed_tool", "a_b_c"]


def test_id_format_for_another_server():
    with ScriptedModel([chat(piece("{}", "add", id="call_abc_123456")), "Done"]) as issuer:
        converse(issuer.endpoint, messages := [HI], rounds=2)
    assert call_ids(issuer.requests[1]) == ["call_abc_123456"]
    (mapped,) = call_ids(sent(messages))
    assert re.fullmatch("[a-zA-Z0-9]{9}", mapped)
    assert call_ids(sent(messages)) == [mapped]


@pytest.mark.parametrize("finish", ["length", "tool_calls"])
def test_output_cap_never_closes_cut_arguments(finish, wire):
    with ScriptedModel([chat(piece('{"a": "unfini', "add", id="a"), finish=finish)]) as model:
        got = ask(model.endpoint, messages := [HI])
    assert (got.message.calls[0].arguments, got.cut) == ('{"a": "unfini', finish == "length")
    assert json.loads(sent(messages, wire=wire).messages[1].calls[0].arguments) == {}


def test_orphan_call(wire):
    first, second, lost = (ToolCall(id, "add", "{}") for id in "abc")
    history = [HI, said(first, second), Message.user("Wait"), result(first), result(lost, "stray")]
    _, _, *rest = sent(history, wire=wire).messages
    assert [message.role for message in rest] == ["tool", "tool", "user"]
    assert "3" in rest[0].text and "interrupted" in rest[1].text and "unknown" in rest[1].text


def test_nothing_empty_is_sent_and_the_user_speaks_first(wire):
    made = ToolCall("a", "add", "{}")
    history = [
        said(Text("\n"), made),
        result(made, ""),
        said(),
        said(Reasoning("hm")),
        Message.user(""),
    ]
    messages = sent(history, wire=wire).messages
    assert [message.role for message in messages] == ["user", "assistant", "tool", "user"]
    assert all(message.text.strip() or message.calls for message in messages)


def test_no_user_message_straight_after_a_result():
    made = ToolCall("a", "add", "{}")
    messages = sent([HI, said(made), result(made, "3", PNG)], user_after_tool=False).messages
    assert [m.role for m in messages] == ["user", "assistant", "tool", "assistant", "user"]


def test_each_request_extends_the_last_also_after_a_resume(wire):
    step = reply("On it", calls=[call("add", a=1)], reasoning="hm")
    with ScriptedModel([step, "Done", step, step], wire=wire) as model:
        converse(model.endpoint, messages := [HI], rounds=3)
        ask(model.endpoint, messages)
    key = {"responses": "input", "gemini": "contents"}.get(wire, "messages")
    unmarked = (re.sub(rb',"cache_control":\{.*?\}', b"", r.data) for r in model.requests)
    *earlier, last = map(json.loads, unmarked)
    for body in earlier:
        assert body == last | {key: last[key][: len(body[key])]}


@pytest.mark.parametrize(
    "key, text", [("reasoning_content", "hm"), ("reasoning_content", ""), ("reasoning", "hm")]
)
def test_reasoning_replay(key, text):
    body = replayed(chat(delta(**{key: text}), piece("{}", "add", id="a")))
    assert {k: v for k, v in body["messages"][2].items() if "reasoning" in k} == {key: text}


@pytest.mark.parametrize("keep, kept", [(None, False), (False, False), (True, True)])
def test_reasoning_without_a_call_goes_back_only_on_request(keep, kept):
    body = replayed(chat(delta(reasoning_content="hm"), delta(content="Hi")), keep_reasoning=keep)
    assert ("reasoning_content" in body["messages"][2]) == kept


def test_a_server_that_needs_reasoning_gets_the_key_on_foreign_calls():
    history = [HI, said(Reasoning("hm", {"key": "reasoning"}), ToolCall("a", "add", "{}"))]
    assert sent(history, keep_reasoning=True).body["messages"][2]["reasoning_content"] == ""


def test_reasoning_details_are_joined_and_replayed():
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "x"}
    pieces = [
        text | {"text": "a", "signature": ""},
        text | {"text": "b"},
        text | {"signature": "s"},
    ]
    events = [delta(reasoning_details=[entry]) for entry in [*pieces, sealed]]
    body = replayed(chat(*events, piece("{}", "add", id="a")))
    assert body["messages"][2]["reasoning_details"] == [
        text | {"text": "ab", "signature": "s"},
        sealed,
    ]


def test_thinking_chunks_are_replayed_as_chunks():
    content = [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]
    body = replayed(chat(delta(content=content), piece("{}", "add", id="a")))
    assert body["messages"][2]["content"] == content


def test_gemini_signature():
    part = {"functionCall": {"name": "add", "args": {"a": 1}}, "thoughtSignature": "s1"}
    event = {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}
    assert replayed(raw(sse(event)), wire="gemini")["contents"][1]["parts"] == [part]


def test_gemini_signature_on_the_chat_wire():
    extra = {"google": {"thought_signature": "s1"}}
    body = replayed(chat(piece("{}", "add", id="a", extra_content=extra)))
    assert body["messages"][2]["tool_calls"][0]["extra_content"] == extra


def test_gemini_takes_another_models_call():
    body = sent([HI, said(ToolCall("a", "add", "{}"))], wire="gemini").body
    assert body["contents"][1]["parts"][0]["thoughtSignature"] == "skip_thought_signature_validator"


def anthropic_blocks(*blocks):
    starts = [
        {"type": "content_block_start", "index": i, "content_block": b}
        for i, b in enumerate(blocks)
    ]
    return raw(sse(*starts, {"type": "message_stop"}))


SIGNED = {"type": "thinking", "thinking": "", "signature": "sig-A1"}
HELLO = {"type": "text", "text": "Hello"}


def test_signed_thinking_is_replayed_in_order_and_unsigned_dropped():
    redacted, unsigned = (
        {"type": "redacted_thinking", "data": "x"},
        {"type": "thinking", "thinking": "hm"},
    )
    body = replayed(anthropic_blocks(SIGNED, unsigned, redacted, HELLO), wire="anthropic")
    assert body["messages"][1]["content"] == [SIGNED, redacted, HELLO]


def test_foreign_signature(wire):
    with ScriptedModel([anthropic_blocks(SIGNED, HELLO)], wire="anthropic") as model:
        ask(model.endpoint, messages := [HI])
    request = sent(messages, wire=wire)
    assert b"sig-A1" not in request.data and request.messages[1].text == "Hello"


def test_refused_signature_is_stripped_once():
    refusal = fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    script = [anthropic_blocks(SIGNED, HELLO), refusal, "A", "B"]
    with ScriptedModel(script, wire="anthropic") as model:
        converse(model.endpoint, rounds=3)
    assert [b"sig-A1" in request.data for request in model.requests] == [False, True, False, False]


def test_responses_state():
    kept = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e1"}
    made = {"type": "function_call", "call_id": "c1", "name": "add", "arguments": "{}"}
    words = {"type": "message", "role": "assistant", "phase": "commentary"}
    items = [kept, {"type": "reasoning", "id": "rs_2"}, words | {"content": [{"text": "Hm"}]}, made]
    done = [
        {"type": "response.output_item.done", "output_index": i, "item": x}
        for i, x in enumerate(items)
    ]
    body = replayed(raw(sse(*done, {"type": "response.completed"})), wire="responses")
    assert body["input"][1:4] == [kept, words | {"content": "Hm"}, made]
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])


@pytest.mark.parametrize("vision", [True, False])
def test_images_in_prompts_and_results(wire, vision):
    made = ToolCall("a", "add", "{}")
    history = [Message.user("Look", PNG), said(made), result(made, "A picture", PNG)]
    data = sent(history, wire=wire, vision=vision).data
    assert (data.count(b"iVBOR"), data.count(b"left out")) == ((2, 0) if vision else (0, 2))


def test_poison_content_is_not_sent(wire):
    made = ToolCall("a", "add", "{}")
    poison = result(made, "half \ud83d", Image(b"<html>", "image/png"))
    request = sent([HI, said(made), poison], wire=wire)
    assert "half ?" in request.last and "left out" in request.last


def test_a_gateways_error_page_costs_no_image():
    with ScriptedModel([fail(502, b"<html><img src='/images/sad.png'>"), "A"]) as model:
        ask(model.endpoint, [Message.user("Look", PNG)])
    assert model.requests[0].data == model.requests[1].data


def test_poison_content_refused_media_becomes_a_note(wire):
    events = []
    with ScriptedModel([fail(400, "Could not process image"), "A", "B"], wire=wire) as model:
        converse(model.endpoint, [Message.user("Look", PNG)], rounds=2, events=events)
    assert [b"iVBOR" in request.data for request in model.requests] == [True, False, False]
    assert len(of_type(events, "notice")) == 1
