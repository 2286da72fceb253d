"""Gives a scripted reply the form of the wire that it was asked for on."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from summonr.messages import Message, Text, ToolCall, Usage, size
from summonr.testing.request import Json, ScriptedRequest
from summonr.testing.script import Response, Speech

Forms = tuple[Json, list[Json]]
"""A reply as one document, and as the events of a stream."""

_BYTES_PER_TOKEN = 4
_SIGNATURE = "c2NyaXB0ZWQ="
_serial = itertools.count(1)  # Some clients merge replies that share an id.


def render(speech: Speech, request: ScriptedRequest) -> Response:
    usage = speech.usage or _usage(speech, request)
    head = {"id": f"scripted_{next(_serial)}", "model": request.body.get("model", "scripted")}
    whole, events = _WIRES[request.wire](speech, usage, head)
    if request.body.get("stream") or ":streamGenerateContent" in request.path:
        kind, text = "text/event-stream", "".join(map(_frame, events))
        text += "data: [DONE]\n\n" if request.wire == "chat" else ""
    else:
        kind, text = "application/json", json.dumps(whole)
    return Response(200, {"content-type": kind}, [text], delay=speech.delay)


def _usage(speech: Speech, request: ScriptedRequest) -> Usage:
    prefix = len(request.system) + len(json.dumps(request.body.get("tools", [])))
    prompt = prefix + sum(map(size, request.messages))
    output = size(Message("assistant", (Text(speech.reasoning + speech.text), *speech.calls)))
    return Usage(input=prompt // _BYTES_PER_TOKEN, output=output // _BYTES_PER_TOKEN)


def _frame(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _arguments(call: ToolCall) -> Any:
    """For the places where a wire has an object, which cannot hold broken JSON."""
    try:
        return json.loads(call.arguments)
    except ValueError:
        return {}


def _chat(speech: Speech, usage: Usage, head: Json) -> Forms:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in speech.calls
    ]
    finish = "length" if speech.cut else "tool_calls" if calls else "stop"
    counts = {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.total,
        "prompt_tokens_details": {
            "cached_tokens": usage.cached,
            "cache_write_tokens": usage.cache_write,
        },
    }

    def document(kind: str, finish: str | None, **choice: Json) -> Json:
        choices = [{"index": 0, **choice, "finish_reason": finish}]
        counted = {"usage": counts} if finish else {}
        return {**head, "object": kind, "created": 1, "choices": choices, **counted}

    start = {"role": "assistant"} | ({"reasoning_content": r} if (r := speech.reasoning) else {})
    message = {**start, "content": speech.text or None, **({"tool_calls": calls} if calls else {})}
    deltas: list[Json] = [start, *({"content": text} for text in speech.deltas)]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    events = [document("chat.completion.chunk", None, delta=delta) for delta in deltas]
    events.append(document("chat.completion.chunk", finish, delta={}))
    return document("chat.completion", finish, message=message), events


def _responses(speech: Speech, usage: Usage, head: Json) -> Forms:
    head = {**head, "object": "response", "created_at": 1}
    begun = {**head, "status": "in_progress", "output": []}
    events: list[Json] = [{"type": "response.created", "response": begun}]
    output = []
    for index, (item, empty, middle) in enumerate(_response_items(speech)):
        item["id"] = f"{head['id']}_{index}"
        steps = [("output_item.added", {"item": item | empty}), *middle]
        steps.append(("output_item.done", {"item": item}))
        where = {"output_index": index, "item_id": item["id"]}
        events += [{"type": f"response.{kind}", **where, **fields} for kind, fields in steps]
        output.append(item)
    counts = {
        "input_tokens": usage.prompt,
        "output_tokens": usage.output,
        "total_tokens": usage.total,
        "input_tokens_details": {
            "cached_tokens": usage.cached,
            "cache_write_tokens": usage.cache_write,
        },
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    status = "incomplete" if speech.cut else "completed"
    whole = {**head, "status": status, "output": output, "usage": counts}
    whole["incomplete_details"] = {"reason": "max_output_tokens"} if speech.cut else None
    events.append({"type": f"response.{status}", "response": whole})
    return whole, [{**event, "sequence_number": n} for n, event in enumerate(events)]


def _response_items(speech: Speech) -> Iterator[tuple[Json, Json, list[tuple[str, Json]]]]:
    """Each output item, what is empty when it opens, and the events that fill it."""
    if text := speech.reasoning:
        summary = [{"type": "summary_text", "text": text}]
        item = {"type": "reasoning", "summary": summary, "encrypted_content": _SIGNATURE}
        delta = {"summary_index": 0, "delta": text}
        yield item, {"summary": []}, [("reasoning_summary_text.delta", delta)]
    if speech.deltas:
        part = {"type": "output_text", "text": speech.text, "annotations": []}
        item = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
        steps = [("content_part.added", {"content_index": 0, "part": {**part, "text": ""}})]
        steps += [("output_text.delta", {"content_index": 0, "delta": d}) for d in speech.deltas]
        yield item, {"content": []}, steps
    for c in speech.calls:
        item = {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        yield item, {"arguments": ""}, [("function_call_arguments.delta", {"delta": c.arguments})]


def _anthropic(speech: Speech, usage: Usage, head: Json) -> Forms:
    counts = {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    head = {**head, "type": "message", "role": "assistant", "usage": counts}
    begun: Json = {**head, "content": [], "stop_reason": None}
    events: list[Json] = [{"type": "message_start", "message": begun}]
    content = []
    for index, (block, empty, deltas) in enumerate(_anthropic_blocks(speech)):
        steps = [("start", {"content_block": block | empty})]
        steps += [*(("delta", {"delta": delta}) for delta in deltas), ("stop", {})]
        events += [{"type": f"content_block_{s}", "index": index, **fields} for s, fields in steps]
        content.append(block)
    reason = "max_tokens" if speech.cut else "tool_use" if speech.calls else "end_turn"
    stop = {"stop_reason": reason, "stop_sequence": None}
    events += [{"type": "message_delta", "delta": stop, "usage": counts}, {"type": "message_stop"}]
    return {**head, "content": content, **stop}, events


def _anthropic_blocks(speech: Speech) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each content block, what is empty when it opens, and the deltas that fill it."""
    if text := speech.reasoning:
        block: Json = {"type": "thinking", "thinking": text, "signature": _SIGNATURE}
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        yield block, {"thinking": "", "signature": ""}, deltas
    if speech.deltas:
        deltas = [{"type": "text_delta", "text": text} for text in speech.deltas]
        yield {"type": "text", "text": speech.text}, {"text": ""}, deltas
    for c in speech.calls:
        block = {"type": "tool_use", "id": c.id, "name": c.name, "input": _arguments(c)}
        yield block, {"input": {}}, [{"type": "input_json_delta", "partial_json": c.arguments}]


def _gemini(speech: Speech, usage: Usage, head: Json) -> Forms:
    parts: list[Json] = [{"text": speech.reasoning, "thought": True}] if speech.reasoning else []
    parts += [{"text": text} for text in speech.deltas]
    for index, c in enumerate(speech.calls):
        signed = {} if index else {"thoughtSignature": _SIGNATURE}
        parts.append({"functionCall": {"id": c.id, "name": c.name, "args": _arguments(c)}} | signed)
    counts = {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cached,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.total,
    }

    def document(parts: list[Json], **end: str) -> Json:
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **end}
        return {"responseId": head["id"], "candidates": [candidate], "usageMetadata": counts}

    finish = "MAX_TOKENS" if speech.cut else "STOP"
    events = [document([part]) for part in parts[:-1]]
    events.append(document(parts[-1:], finishReason=finish))
    return document(parts, finishReason=finish), events


_WIRES = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}
