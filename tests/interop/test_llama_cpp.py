"""A real llama.cpp server on its three wires, and Google's own types for the fourth."""

import json
import subprocess

import pytest

from summonr import Agent, Endpoint, ProviderError
from summonr.messages import Message, Text, ToolCall
from tests.interop.counterparts import gguf, pip
from tests.wire.support import ask, multi_round_body, result

WINDOW = 2048
SERVE = f"""
import sys, xllamacpp
params = xllamacpp.CommonParams()
params.model.path, params.n_ctx, params.n_parallel = sys.argv[1], {WINDOW}, 1
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
server = xllamacpp.Server(params)
print(server.listening_address, flush=True)
sys.stdin.read()
"""
VALIDATE = """
import json, sys
from google.genai import types
body = json.load(sys.stdin)
assert body.keys() == {"systemInstruction", "contents", "tools", "generationConfig"}
for shape, values in [
    (types.Content, [body["systemInstruction"], *body["contents"]]),
    (types.Tool, body["tools"]),
    (types.GenerationConfig, [body["generationConfig"]]),
]:
    for value in values:
        shape.model_validate_json(json.dumps(value))
"""


@pytest.fixture(scope="module")
def url():
    command = [pip("xllamacpp"), "-c", SERVE, gguf()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("http")) + "/v1"
        finally:
            server.kill()


@pytest.fixture(params=["chat", "responses", "anthropic"])
def endpoint(request, url):
    return Endpoint(
        base_url=url, model="smol", wire=request.param, max_tokens=16, body={"temperature": 0}
    )


def test_an_agent_streams_two_turns(endpoint):
    agent = Agent(endpoint, builtin_tools=[])
    for prompt in ["What is the capital of France? One word.", "And of Italy? One word."]:
        events = list(agent.stream(prompt))
        outcome = events[-1].result
        assert outcome.text == "".join(event.text for event in events if event.type == "text") != ""
        assert outcome.usage.output and not outcome.usage.estimated
    assert outcome.usage.cached


def test_a_history_with_tools_is_accepted_and_the_output_limit_kept(endpoint):
    made = ToolCall("a", "add", json.dumps({"a": 1}))
    history = [Message.user("Add."), Message("assistant", (Text("On it."), made)), result(made)]
    got = ask(endpoint, [*history, Message.user("Now tell a long story.")], max_tokens=16)
    assert got.message.text and got.usage.output <= 16


def test_overflow_states_the_window(endpoint):
    with pytest.raises(ProviderError) as caught:
        ask(endpoint, [Message.user("word " * 2 * WINDOW)])
    assert (caught.value.kind, caught.value.window) == ("overflow", WINDOW)


@pytest.mark.parametrize("model", ["gemini-3.8-flash", "gemini-2.5-pro"])
def test_gemini_request_matches_googles_types(model):
    body = json.dumps(multi_round_body(wire="gemini", model=model))
    subprocess.run([pip("google-genai"), "-c", VALIDATE], input=body, text=True, check=True)
