import asyncio
import json
import re
import threading

import pytest

from summonr import Agent, Config, ConfigError, Endpoint, Hook, McpServer, Policy
from summonr.events import ToolProgress
from summonr.testing import ScriptedModel, call
from tests.extend.mcp.standin import FORM, PNG
from tests.extend.mcp.support import Local, Seen


@pytest.mark.parametrize("version", ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"])
def test_each_handshake_version_works_and_no_newer_one_is_probed_for(version):
    local = Local("echo", "refuse", version=version)
    seen = Seen([call("s__echo", query="é"), call("s__refuse")], tools=[local.server()])
    assert seen.tools == ["s__echo", "s__refuse"]
    results = {event.tool: (event.ok, event.output) for event in seen.finished}
    assert json.loads(results["s__echo"][1]) == ["echo", {"query": "é"}]
    assert results["s__refuse"] == (False, "No such row")
    assert not local.received("server/discover")


def test_a_server_that_refuses_the_handshake_is_spoken_to_in_2026_07_28():
    local = Local(modern=True)
    assert Seen(call("s__echo"), tools=[local.server()]).finished[0].ok
    (sent,) = local.received("tools/call")
    assert sent["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28"
    assert len(local.received("initialize")) == 1


def test_tool_names_are_cleaned_shortened_and_mapped_back():
    names = ["t" * 60 + "1", "t" * 60 + "2", "a.b", "a_b"]
    local = Local(*names, name="a.b-" + "s" * 40)
    aliases = Seen(tools=[local.server()]).tools
    assert len(set(aliases)) == 4
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", alias) for alias in aliases)
    seen = Seen([call(alias) for alias in aliases], tools=[local.server()])
    assert sorted(json.loads(output)[0] for output in seen.outputs) == sorted(names)


def test_a_server_gets_the_root_and_no_provider_key_unless_named(workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-model")
    monkeypatch.setenv("GROQ_API_KEY", "gsk-for-the-server")
    monkeypatch.setenv("PLAIN", "kept")
    env = {"GROQ_API_KEY": "${GROQ_API_KEY}", "MODE": "${UNSET:-fast}"}
    env["AT"] = "${CLAUDE_PROJECT_DIR}"
    server = Local("about", "roots").server(env=env)
    seen = Seen(call("s__about"), call("s__roots"), tools=[server])
    about, roots = map(json.loads, seen.outputs)
    assert "OPENAI_API_KEY" not in about["env"] and "GROQ_API_KEY" in about["env"]
    assert (about["env"]["PLAIN"], about["env"]["MODE"]) == ("kept", "fast")
    assert about["env"]["AT"] == about["env"]["CLAUDE_PROJECT_DIR"] == str(workspace)
    assert [root["uri"] for root in roots["roots"]] == [workspace.as_uri()]


def test_a_reply_with_half_an_emoji_or_of_the_wrong_shape_does_not_hang_its_call():
    server = Local("halved", "garbled").server(timeout_secs=5)
    halved, garbled = Seen(call("s__halved"), call("s__garbled"), tools=[server]).outputs
    assert halved.startswith("Cut inside ") and "breaks the protocol" in garbled


def test_only_images_that_models_take_are_passed_on():
    (finished,) = Seen(call("s__picture"), tools=[Local("picture").server()]).finished
    assert [image.media_type for image in finished.images] == ["image/png"]
    assert "Left out: 6 bytes of image/svg+xml" in finished.output


@pytest.mark.parametrize("vision", [True, False])
def test_an_image_reaches_only_a_model_that_takes_images(vision):
    with ScriptedModel([call("s__picture"), "Done."]) as model:
        endpoint = Endpoint(base_url=model.url, model="m", vision=vision)
        with Agent(endpoint, tools=[Local("picture").server()]) as agent:
            agent.run("Go")
    assert (PNG.encode() in model.requests[1].data) == vision


def test_progress_keeps_a_call_alive_but_not_for_ever():
    local = Local("slow")
    Seen(tools=[local.server()])
    config = Config(limits={"mcp_call_secs": 0.7, "mcp_progress_calls": 2})
    calls = call("s__slow", steps=8), call("s__slow", steps=600)
    seen = Seen(*calls, tools=[local.server()], config=config)
    assert seen.outputs[0] == "finished" and "time limit" in seen.outputs[1]
    assert "1 working\n" in [e.text for e in seen.events if isinstance(e, ToolProgress)]


def test_policy_and_the_tools_key_narrow_what_is_offered():
    local = Local("echo", "save", "drop", "other")
    server = local.server(tools=["echo", "save", "drop", "ech0"])
    policy = Policy(deny=["s__dr*"], strict=True)
    seen = Seen(call("s__echo"), call("s__save"), call("s__drop"), tools=[server], policy=policy)
    assert seen.tools == ["s__echo", "s__save"]
    assert [each["params"]["name"] for each in local.received("tools/call")] == ["echo"]
    assert "no tool named ech0" in seen.warnings


def test_large_servers_share_one_mcp_tool():
    servers = [Local("echo", "drop", pad=9000), Local("find", name="t", pad=9000), Local(name="u")]
    seen = Seen(
        call("mcp", query="echo"),
        call("mcp", tool="s__echo", arguments={"a": 1}),
        call("mcp", tool="s__echo", arguments='{"a": 2}'),
        call("mcp", tool="find", a=3, query="q"),
        call("mcp", tool="s__drop"),
        call("mcp", tool="s__ech"),
        call("mcp", tool="s__echo", arguments="[1]"),
        tools=[local.server() for local in servers],
        policy=Policy(deny=["s__drop"]),
    )
    assert seen.tools == ["mcp", "u__echo"]
    assert "The tools: s__echo, t__find" in json.dumps(seen.requests[0].body)
    schema, *called, denied, unknown, bad = seen.outputs
    assert json.loads(schema)["parameters"]["properties"] == {"query": {"type": "string"}}
    assert [json.loads(each)[1] for each in called] == [{"a": 1}, {"a": 2}, {"a": 3, "query": "q"}]
    assert [event.tool for event in seen.finished[1:4]] == ["s__echo", "s__echo", "t__find"]
    assert "Denied" in denied and "Did you mean 's__echo'" in unknown and "JSON object" in bad


def test_hooks_see_the_tool_behind_mcp():
    hooks = {"pre_tool": Hook(lambda event: f"No {event['arguments']}", matcher="s__echo")}
    tools = [Local(pad=9000).server()]
    seen = Seen(call("mcp", tool="echo", arguments={"a": 1}), tools=tools, hooks=hooks)
    assert "Denied: No {'a': 1}" in seen.outputs[0] and not seen.warnings


def test_prompts_and_resources_are_expanded():
    tools = [Local().server()]
    sent = Seen(prompt='/s:review "a b.py" speed and size', tools=tools).requests[0].last
    assert sent == "Review {'file': 'a b.py', 'focus': 'speed and size'} @s:note://1"
    sent = Seen(prompt="Read (@s:note://2), not me@s:x", tools=tools).requests[0].last
    assert sent.endswith('\n<resource uri="s:note://2">\nBody of note://2\n</resource>')
    assert sent.count("<resource") == 1
    with ScriptedModel([]) as model, Agent(model.endpoint, tools=tools) as agent:
        with pytest.raises(ConfigError, match=r"/s:review <file> \[focus\]"):
            agent.run("/s:review")
        with pytest.raises(ConfigError, match="Its prompts are: review"):
            agent.run("/s:revue")
        names = [entry.name for each in agent.extensions for entry in each.entries()]
    assert names == ["s:review", "s:note://1"]


@pytest.mark.parametrize(
    ("answers", "sent"),
    [
        ([{"age": -1}, {"age": 7}], {"action": "accept", "content": {"age": 7, "town": "Oslo"}}),
        ([{}, {}, {}], {"action": "decline"}),
        ([None], {"action": "decline"}),
        (["cancel"], {"action": "cancel"}),
    ],
)
def test_form_answers_are_checked_on_the_callers_thread(answers, sent):
    asked = []

    def answer(question):
        asked.append((question, threading.current_thread()))
        return answers[len(asked) - 1]

    seen = Seen(call("s__form"), tools=[Local("form").server()], answer=answer)
    assert json.loads(seen.outputs[0]) == sent
    assert {(q.kind, q.source, t) for q, t in asked} == {("form", "s", threading.current_thread())}
    assert asked[0][0].schema == FORM and len(asked) == len(answers)
    assert all("not valid" in question.message for question, _ in asked[1:])


def test_a_form_with_nobody_to_ask_is_declined():
    assert "decline" in Seen(call("s__form"), tools=[Local("form").server()]).outputs[0]


def test_a_forms_reference_is_not_fetched():
    with ScriptedModel([]) as host:
        schema = FORM | {"properties": {"age": {"type": "integer", "$ref": f"{host.url}/age"}}}
        tools = [Local("form").server()]
        seen = Seen(call("s__form", schema=schema), tools=tools, answer=lambda _: {"age": 1})
    assert "decline" in seen.outputs[0] and not host.requests


def test_a_form_stops_the_clock_and_is_asked_on_the_callers_loop():
    server = Local("form").server()
    Seen(tools=[server])

    async def main():
        loop = asyncio.get_running_loop()

        async def answer(question):
            await asyncio.sleep(0.9)
            return {"age": int(asyncio.get_running_loop() is loop)}

        config = Config(limits={"mcp_call_secs": 0.7, "mcp_progress_calls": 1})
        async with Agent(model.endpoint, tools=[server], answer=answer, config=config) as agent:
            await agent.arun("Go")

    with ScriptedModel([call("s__form"), "Done."]) as model:
        asyncio.run(main())
    assert json.loads(model.requests[1].last)["content"]["age"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a command or a url"),
        ({"command": "x", "url": "http://127.0.0.1"}, "either a command or a url"),
        ({"url": "localhost:3"}, "must start with http"),
        ({"command": "x", "idle_secs": 0}, "idle_secs"),
        ({"command": "x", "timeout_secs": 0.5}, "timeout_secs"),
        ({"command": "x", "keepalive": True}, "Did you mean 'keep_alive'"),
    ],
)
def test_a_bad_definition_is_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        McpServer("s", **arguments)
