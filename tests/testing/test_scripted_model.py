import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import httpx2
import pytest

from summonr import Agent, Config, ProviderError
from summonr.events import ReasoningDelta, Retrying, TextDelta
from summonr.messages import Usage
from summonr.testing import ScriptedModel, call, fail, raw, reply

WIRES = ["chat", "responses", "anthropic", "gemini"]
PNG = b"\x89PNG\r\n\x1a\n"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
both_ways = pytest.mark.parametrize("serve", [lambda m: m, nullcontext], ids=["http", "in process"])


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def agent(model):
    config = Config(limits={"retry_first_secs": 0.001})
    options = {"tools": [add], "builtin_tools": [], "instructions": "Be exact."}
    return Agent(model.endpoint, config=config, **options)


@both_ways
@pytest.mark.parametrize("wire", WIRES)
def test_every_wire_carries_the_same_conversation(serve, wire):
    usage = Usage(input=5, cached=70, output=3)
    calls = [call("add", a=1, b=2), call("add", {"a": 3}, b=4)]
    first = reply("Adding.", calls=calls, reasoning="Two sums.", usage=usage)
    with serve(ScriptedModel([first, reply(["3 ", "and 7"], usage=usage)], wire=wire)) as model:
        events = list(agent(model).stream("Add them", attachments=[PNG]))
    model.check()

    assert [e.text for e in events if isinstance(e, TextDelta)] == ["Adding.", "3 ", "and 7"]
    assert [e.text for e in events if isinstance(e, ReasoningDelta)] == ["Two sums."]
    assert events[-1].result.usage == usage + usage
    request = model.requests[1]
    prompt, answer, *results = request.messages
    assert (request.wire, request.tools, request.last) == (wire, ["add"], "7")
    assert "Be exact." in request.system
    assert (prompt.text, prompt.images[0].data) == ("Add them", PNG)
    assert answer.text == "Adding."
    assert [json.loads(c.arguments) for c in answer.calls] == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert [(m.role, m.text) for m in results] == [("tool", "3"), ("tool", "7")]
    assert [m.call_id for m in results] == [c.id for c in answer.calls]


@pytest.mark.parametrize("wire", WIRES)
def test_a_cut_reply_is_reported_as_cut(wire):
    with ScriptedModel([reply("Half ", cut=True), "and half."], wire=wire) as model:
        assert agent(model).run("Go").text == "Half and half."


def test_usage_follows_the_size_of_the_request():
    with ScriptedModel(lambda request: "Fine.") as model:
        short, long = (agent(model).run("word " * n).usage for n in (1, 801))
    assert long.input - short.input == 1000
    assert not long.estimated


@both_ways
def test_failures_and_dropped_streams_are_retried(serve):
    piece = 'data: {"choices": [{"delta": {"content": "Lo"}}]}\n\n'
    script = [fail(429, headers={"retry-after": "0"}), raw([piece, 0.001], drop=True), "Whole."]
    with serve(ScriptedModel(script)) as model:
        events = list(agent(model).stream("Go"))
    assert sum(isinstance(event, Retrying) for event in events) == 2
    assert events[-1].result.text == "Whole."


def test_in_process_opens_no_socket(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It connected."))
    assert agent(ScriptedModel(["Hello."])).run("Hi").text == "Hello."


def test_an_unexpected_request_fails_at_once():
    expected = pytest.raises(AssertionError, match=r"Unexpected request 1.*overloaded")
    with expected, ScriptedModel([]) as model:
        agent(model).run("The server is overloaded")
    assert len(model.requests) == 1


def test_an_unused_reply_fails():
    with (
        pytest.raises(AssertionError, match=r"1 unused.*Spare"),
        ScriptedModel(["A", "Spare"]) as m,
    ):
        agent(m).run("Go")


def test_unused_replies_do_not_hide_the_tests_own_error():
    with pytest.raises(KeyError), ScriptedModel(["Spare"]):
        raise KeyError


def test_an_assertion_in_a_script_function_reaches_the_test():
    def strict(request):
        assert request.last == "Please", "Manners"

    model = ScriptedModel([strict])
    with pytest.raises(ProviderError):
        agent(model).run("Now")
    with pytest.raises(AssertionError, match="Manners"):
        model.check()


@pytest.mark.parametrize("entry", [None, 3, {"text": "Hi"}, ["Hi", call("add")]])
def test_a_bad_entry_is_refused_where_it_is_written(entry):
    with pytest.raises(TypeError, match="not a script entry"):
        ScriptedModel([entry])


def test_requests_are_served_side_by_side():
    together = threading.Barrier(8, timeout=30)
    with (
        ScriptedModel(lambda request: str(together.wait())) as model,
        httpx2.Client(verify=False) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        url = f"{model.url}/chat/completions"
        answers = list(pool.map(lambda _: client.post(url, json=HELLO).json(), range(8)))
    assert sorted(a["choices"][0]["message"]["content"] for a in answers) == list("01234567")


def test_other_clients_get_a_listing_whole_replies_and_one_connection():
    with ScriptedModel(["Hi."], model="tiny") as model, httpx2.Client(verify=False) as client:
        answers = [
            client.get(f"{model.url}/models"),
            client.head(f"{model.url}/hello"),
            client.post(
                f"{model.url}/messages?beta=true", content=iter([json.dumps(HELLO).encode()])
            ),
        ]
    assert answers[0].json()["data"][0]["id"] == "tiny"
    assert answers[1].status_code == 404
    assert answers[2].json()["content"] == [{"type": "text", "text": "Hi."}]
    assert len({id(answer.extensions["network_stream"]) for answer in answers}) == 1


def test_a_client_that_leaves_makes_no_noise_and_holds_nothing_up(capfd):
    def leave(request):
        runner.cancel()
        return reply("Late.", delay=3600)

    with ScriptedModel([leave]) as model:
        runner = agent(model)
        assert runner.run("Go").status == "cancelled"
    assert capfd.readouterr() == ("", "")
