"""What a request says besides the history."""

import functools
import json
from dataclasses import replace

import jsonschema
import pytest

import summonr
from summonr import ConfigError, Endpoint, ProviderError
from summonr.endpoint.auth.store import Entry, Token, change
from summonr.endpoint.auth.table import Auth
from summonr.messages import Message, Prefix
from summonr.testing import ScriptedModel, call, fail, reply
from summonr.wire import connect
from tests.support import SHARED
from tests.wire.support import PNG, ask, converse, multi_round_body, quick

ADAPTIVE = {"type": "adaptive", "display": "summarized"}
BOUND = ADAPTIVE | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def sent(request=None, **settings):
    with ScriptedModel(["Hi"], **settings) as model:
        ask(model.endpoint, **request or {})
    return model.requests[0]


def budget(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


def output_limit(body):
    found = [
        body[key]
        for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")
        if key in body
    ]
    return found or [body["generationConfig"]["maxOutputTokens"]]


@pytest.mark.parametrize(
    "wire, model, effort, settings, fields",
    [
        ("chat", "m", None, {}, {}),
        ("chat", "m", "max", {}, {"reasoning_effort": "high"}),
        ("chat", "m", "low", {"effort_key": "reasoning.effort"}, {"reasoning": {"effort": "low"}}),
        ("chat", "m", "none", {}, {}),
        ("chat", "m", "none", {"thinking_off": "none"}, {"reasoning_effort": "none"}),
        ("chat", "m", "none", {"thinking_off": "disabled"}, {"thinking": {"type": "disabled"}}),
        ("chat", "m", "none", {"thinking_off": "enable_thinking"}, {"enable_thinking": False}),
        (
            "chat",
            "m",
            "none",
            {"thinking_off": "chat_template_kwargs"},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        (
            "responses",
            "gpt-5.2",
            "xhigh",
            {},
            {"reasoning": {"effort": "xhigh", "summary": "auto"}},
        ),
        ("responses", "gpt-5.2", "none", {}, {"reasoning": {"effort": "none"}}),
        ("responses", "gpt-4o", "high", {}, {}),
        (
            "anthropic",
            "claude-opus-5-5",
            "max",
            {},
            {"thinking": BOUND, "output_config": {"effort": "max"}},
        ),
        (
            "anthropic",
            "claude-opus-4-7",
            "low",
            {},
            {"thinking": ADAPTIVE, "output_config": {"effort": "low"}},
        ),
        ("anthropic", "claude-opus-4-7", "none", {}, {}),
        (
            "anthropic",
            "claude-opus-4-5",
            "low",
            {},
            {"thinking": budget(4096), "output_config": {"effort": "low"}},
        ),
        ("anthropic", "claude-haiku-4-5", "low", {}, {"thinking": budget(4096)}),
        ("anthropic", "claude-sonnet-5-5", "none", {}, {"thinking": {"type": "between_tools"}}),
        ("gemini", "gemini-3-pro", "medium", {}, {"includeThoughts": True, "thinkingLevel": "LOW"}),
        ("gemini", "gemini-2.5-pro", "low", {}, {"includeThoughts": True, "thinkingBudget": 1024}),
        ("gemini", "gemini-2.5-flash", "none", {}, {"thinkingBudget": 0}),
    ],
)
def test_effort(wire, model, effort, settings, fields):
    request = sent(wire=wire, model=model, effort=effort, **settings)
    body = request.body["generationConfig"]["thinkingConfig"] if wire == "gemini" else request.body
    words = ("think", "reason", "output_config", "template", "Thoughts")
    assert {key: v for key, v in body.items() if any(word in key for word in words)} == fields
    if fields.get("thinking") == BOUND:
        assert request.headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01"


@pytest.mark.parametrize(
    "own, clamp, limit", [(5000, None, 5000), (None, 300, 300), (200, 300, 200)]
)
def test_output_limit(wire, own, clamp, limit):
    assert output_limit(sent({"max_tokens": clamp}, wire=wire, max_tokens=own).body) == [limit]


def test_output_limit_leaves_room_for_the_prompt(wire):
    request = {"messages": [Message.user("word " * 2400)]}
    (limit,) = output_limit(sent(request, wire=wire, max_tokens=8000, context_window=8000).body)
    assert 3000 < limit <= 5000


@pytest.mark.parametrize(
    "wire, body",
    [
        ("chat", {"max_completion_tokens": 9000}),
        ("responses", {"max_output_tokens": 9000}),
        ("anthropic", {"max_tokens": 9000, "thinking": budget(8000)}),
        ("gemini", {"generationConfig": {"maxOutputTokens": 9000}}),
    ],
)
def test_a_budget_outranks_the_body_and_leaves_it_unchanged(wire, body):
    before = json.dumps(body)
    assert output_limit(sent({"max_tokens": 3000}, wire=wire, body=body).body) == [3000]
    assert json.dumps(body) == before


@pytest.mark.parametrize("clamp, thinking", [(4000, budget(2000)), (1000, None)])
def test_thinking_budget_stays_below_the_output_limit(clamp, thinking):
    request = {"max_tokens": clamp}
    body = sent(request, wire="anthropic", model="claude-haiku-4-5", effort="high").body
    assert body.get("thinking") == thinking
    body = sent(request, wire="gemini", model="gemini-2.5-pro", effort="high").body
    assert body["generationConfig"]["thinkingConfig"]["thinkingBudget"] == clamp // 2


def test_body_is_merged_last():
    body = {"reasoning": {"summary": "concise"}, "temperature": 0, "store": True, "include": None}
    got = sent(wire="responses", effort="low", body=body).body
    assert got["reasoning"] == {"effort": "low", "summary": "concise"}
    assert (got["temperature"], got["store"], "include" in got) == (0, True, False)


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_session_hints_are_sent_only_where_they_are_known(wire):
    request = sent(wire=wire, cache_key=True, session_header="x-session-id")
    assert request.body["prompt_cache_key"] == request.headers["x-session-id"] == "s1"
    assert "prompt_cache_key" not in sent(wire=wire).body


@pytest.mark.parametrize(
    "settings, mark",
    [
        ({"wire": "anthropic"}, b'{"type":"ephemeral","ttl":"1h"}'),
        ({"wire": "anthropic", "cache_ttl": "5m"}, b'{"type":"ephemeral"}'),
        ({"cache_marks": True}, b'{"type":"ephemeral"}'),
    ],
)
def test_cache_marks_sit_on_the_system_prompt_and_the_last_two_requests_ends(settings, mark):
    with ScriptedModel([call("add")] * 4, **settings) as model:
        converse(model.endpoint, rounds=4)
    assert [request.data.count(mark) for request in model.requests] == [2, 3, 3, 3]
    marked = ["cache_control" in str(message) for message in model.requests[-1].body["messages"]]
    assert marked[-4:] == [False, True, False, True]


def test_a_lone_question_pays_for_no_cache_write():
    assert b"cache_control" not in sent({"prefix": Prefix("Judge.")}, wire="anthropic").data


def test_query_and_headers_of_the_endpoint_are_kept(wire):
    with ScriptedModel(["Hi"], wire=wire, headers={"User-Agent": "mine"}) as model:
        ask(replace(model.endpoint, base_url=f"{model.url}/?api-version=1"))
    (request,) = model.requests
    assert request.path.endswith("api-version=1") and request.path.count("?") == 1
    assert request.headers["user-agent"] == "mine"


def test_the_decisions_wire_cannot_drive_an_agent():
    with pytest.raises(ConfigError, match="classify"):
        connect(Endpoint(base_url="http://127.0.0.1/x", model="m", wire="decisions"), quick())


@functools.cache
def vendor_schemas(file):
    if not (SHARED / "schemas").exists():
        pytest.skip("the vendors' request schemas are not here")
    return json.loads((SHARED / "schemas" / file).read_text())


def check(body, file, name):
    schema = vendor_schemas(file) | {"$ref": f"#/components/schemas/{name}"}
    jsonschema.Draft202012Validator(schema).validate(body)


@pytest.mark.parametrize(
    "wire, model, file, name",
    [
        ("chat", "gpt-5.2", "openai.json", "CreateChatCompletionRequest"),
        ("responses", "gpt-5.2", "openai.json", "CreateResponse"),
        ("anthropic", "claude-opus-4-7", "anthropic.json", "CreateMessageParams"),
        ("anthropic", "claude-haiku-4-5", "anthropic.json", "CreateMessageParams"),
    ],
)
def test_request_matches_the_vendors_schema(wire, model, file, name):
    check(multi_round_body(wire=wire, model=model), file, name)


def test_chatgpt_subscription():
    cap = fail(429, {"error": {"code": "subscription_sharing_usage_limit_exceeded"}})
    with ScriptedModel([call("add"), cap, cap, cap], wire="responses", max_tokens=9) as model:
        auth = Auth(grant="device_code", client_id="c", token_url=model.url, device_url=model.url)
        host = model.url.removesuffix("/v1")
        change(quick(), "scripted", lambda _: Entry(host, token=Token("dummy-token", host)))
        with pytest.raises(ProviderError, match="ChatGPT settings → Usage"):
            converse(replace(model.endpoint, auth=auth), rounds=2, max_tokens=500)
    request = model.requests[1]
    assert request.headers["session-id"] == request.body["prompt_cache_key"] == "s1"
    assert "max_output_tokens" not in request.body
    (namespace,) = request.body["tools"]
    assert (namespace["type"], request.tools) == ("namespace", ["add"])
    assert request.body["input"][1]["namespace"] == namespace["name"]
    check(request.body, "openai.json", "CreateResponse")


def test_an_agent_changes_wire_in_the_middle_of_a_session(wire, workspace):
    (workspace / "dot.png").write_bytes(PNG.data)
    step = reply("Looking", calls=[call("read", path="dot.png")], reasoning="hm")
    with (
        ScriptedModel([step, "A dot."], wire="anthropic") as first,
        ScriptedModel([step, "Still a dot."], wire=wire) as second,
    ):
        agent = summonr.Agent(first.endpoint)
        agent.run("What is in dot.png?")
        agent.configure(endpoint=second.endpoint)
        assert agent.run("And now?").text == "Still a dot."
    assert second.requests[-1].data.count(b"iVBOR") == 2
