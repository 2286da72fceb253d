"""Errors, retries, time limits and fallbacks."""

import asyncio
import email.utils
import socket
import threading
import time
from dataclasses import replace

import pytest

from summonr import Agent, AuthError, ConfigError, Endpoint, ProviderError
from summonr.endpoint import Price
from summonr.messages import Message, Request, Usage
from summonr.testing import ScriptedModel, fail, raw, reply
from summonr.wire import connect
from tests.wire.support import PREFIX, ask, converse, delta, of_type, quick, sse

NO_RETRIES = {"retries": 0}


def alibaba(message):
    return {"error": {"code": "insufficient_quota", "message": message}}


@pytest.mark.parametrize(("keys", "place"), [((), "api_key="), (("MY_KEY",), "in MY_KEY")])
def test_a_refused_key_points_to_a_login_that_cannot_work(keys, place):
    with ScriptedModel([fail(401, "bad key")]) as model, pytest.raises(AuthError, match=place):
        Agent(Endpoint(base_url=model.url, model="m", env_keys=keys, api_key="")).run("Hi")


@pytest.fixture
def closed_url():
    """The address of a port that is ours, and that nothing listens on."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}/v1"


@pytest.mark.parametrize(
    "status, body, window",
    [
        (400, "This model's maximum context length is 8192 tokens. You sent 9000.", 8192),
        (400, {"error": {"type": "exceed_context_size_error", "n_ctx": 512}}, 512),
        (400, "request (900 tokens) exceeds the available context size (512 tokens)", 512),
        (500, b"the request exceeds the available context size, try increasing it", None),
        (400, "prompt is too long: 213462 tokens > 200000 maximum", 200000),
        (400, "input length and `max_tokens` exceed context limit: 9 + 8 > 16, decrease", 16),
        (400, "Your input exceeds the context window of this model.", None),
        (
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed (1048576).",
            1048576,
        ),
        (400, "This model's maximum prompt length is 131072 but the request has 537812", 131072),
        (400, "prompt token count of 140000 exceeds the limit of 128000", 128000),
        (400, {"error": {"code": "model_max_prompt_tokens_exceeded"}}, None),
        (400, "Your request exceeded model token limit: 262144", 262144),
        (400, "Range of input length should be [1, 129024]", 129024),
        (400, "The model is loaded with context length of only 4,096 tokens", 4096),
        (400, "Please reduce the length of the messages or completion.", None),
        (413, b"<html><title>413 Request Entity Too Large</title></html>", None),
    ],
)
def test_overflow_wording(status, body, window):
    with ScriptedModel([fail(status, body)]) as model, pytest.raises(ProviderError) as caught:
        ask(model.endpoint)
    assert (caught.value.kind, caught.value.window) == ("overflow", window)


@pytest.mark.parametrize(
    "status, body, kind, attempts",
    [
        (429, "Too many tokens, please wait", "rate_limited", 3),
        (
            429,
            {"error": {"status": "RESOURCE_EXHAUSTED", "message": "Check your billing"}},
            "rate_limited",
            3,
        ),
        (400, "Rate limit reached: tokens per min", "rate_limited", 3),
        (429, {"error": {"code": "insufficient_quota"}}, "quota", 1),
        (400, "Your credit balance is too low", "quota", 1),
        (429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, "quota", 1),
        (429, {"error": {"code": "organization_usage_limit_exceeded"}}, "quota", 1),
        (400, "You have reached your specified API usage limits.", "quota", 1),
        (403, "You have run out of credits.", "quota", 1),
        (429, {"error": "[WKE=personal-team-blocked:spending-limit]"}, "quota", 1),
        (403, "You've reached your usage limit for this billing cycle.", "quota", 1),
        (400, {"error": {"code": "Arrearage", "message": "Access denied"}}, "quota", 1),
        (429, {"error": {"type": "usage_not_included"}}, "quota", 1),
        (429, alibaba("Free allocated quota exceeded."), "quota", 1),
        (429, alibaba("Allocated quota exceeded, please increase it."), "rate_limited", 3),
        (429, alibaba("You exceeded your quota. See error-code#token-limit"), "rate_limited", 3),
        (400, {"error": {"code": "DataInspectionFailed"}}, "refusal", 1),
        (402, "Pay up", "quota", 1),
        (529, "Overloaded", "overloaded", 3),
        (502, b"<html><title>Bad gateway</title><img src='images/x'>", "overloaded", 3),
        (408, "", "overloaded", 3),
        (400, "Unknown parameter", "rejected", 1),
        (400, "Invalid signature in thinking block", "rejected", 1),
        (404, "No such model", "rejected", 1),
        (400, "Blocked by the content management policy", "refusal", 1),
    ],
)
def test_errors_are_classified_by_body(status, body, kind, attempts):
    script = [fail(status, body)] * attempts
    with ScriptedModel(script) as model, pytest.raises(ProviderError) as caught:
        ask(model.endpoint)
    assert (caught.value.kind, caught.value.status) == (kind, status)
    assert f"HTTP {status}" in str(caught.value) and "<html>" not in str(caught.value)


@pytest.mark.parametrize("status, words", [(401, "No"), (403, "No"), (400, "API key not valid")])
def test_refused_key_names_the_next_step_and_not_the_key(status, words):
    key = "sk-dummy-0123456789"
    with (
        ScriptedModel([fail(status, f"{words}: {key}")], api_key=key) as model,
        pytest.raises(AuthError, match="summonr login") as caught,
    ):
        ask(model.endpoint)
    assert key not in str(caught.value)


def test_a_401_is_sent_again_once_with_a_new_credential(monkeypatch):
    keys = iter(["dummy-second", "dummy-third"])

    def refuse(request):
        monkeypatch.setenv("ROTATING_KEY", next(keys))
        return fail(401)

    monkeypatch.setenv("ROTATING_KEY", "dummy-first")
    with ScriptedModel(refuse, env_keys=("ROTATING_KEY",)) as model, pytest.raises(AuthError):
        ask(model.endpoint)
    sent = [request.headers["authorization"] for request in model.requests]
    assert sent == ["Bearer dummy-first", "Bearer dummy-second"]


@pytest.mark.parametrize(
    "headers, body, wait",
    [
        ({"retry-after": "0.02"}, "", 0.02),
        ({"retry-after-ms": "30", "retry-after": "1"}, "", 0.03),
        ({"retry-after": "3600"}, "", 0.05),
        ({"retry-after": email.utils.formatdate(time.time() + 86400, usegmt=True)}, "", 0.05),
        ({"retry-after": "soon"}, "", 0),
        ({}, {"error": {"details": [{"retryDelay": "0.04s"}]}}, 0.04),
        ({}, "Please retry in 0.03s.", 0.03),
        ({}, "Please try again in 10ms.", 0.01),
    ],
)
def test_retry_after_is_honoured_up_to_the_limit(headers, body, wait):
    events = []
    with ScriptedModel([fail(429, body, headers=headers), "Hi"]) as model:
        ask(model.endpoint, events=events, config=quick({"retry_after_max_secs": 0.05}))
    assert of_type(events, "retrying")[0].wait_secs == pytest.approx(wait)


def test_a_server_that_says_not_to_retry_is_obeyed():
    script = [fail(500, headers={"x-should-retry": "false"})]
    with ScriptedModel(script) as model, pytest.raises(ProviderError, match="HTTP 500"):
        ask(model.endpoint)


def test_an_unverified_organization_runs_without_reasoning_summaries():
    refusal = fail(400, "Your organization must be verified to generate reasoning summaries.")
    with ScriptedModel([refusal, "A", "B"], wire="responses", effort="high") as model:
        converse(model.endpoint, rounds=2)
    asked = [request.body["reasoning"] for request in model.requests]
    assert asked == [{"effort": "high", "summary": "auto"}, *[{"effort": "high"}] * 2]


def test_waits_double_up_to_the_limit():
    events, limits = [], {"retries": 4, "retry_first_secs": 0.004, "retry_max_secs": 0.02}
    with ScriptedModel([*[fail(503)] * 4, "Hi"]) as model:
        ask(model.endpoint, events=events, config=quick(limits))
    waits = [event.wait_secs for event in of_type(events, "retrying")]
    assert waits == pytest.approx([0.0045, 0.0085, 0.0165, 0.02], abs=0.00051)


def test_a_429_pauses_every_agent_on_that_endpoint():
    arrivals = []

    def limited_at_first(request):
        arrivals.append(time.monotonic())
        return "Hi" if arrivals[1:] else fail(429, headers={"retry-after": "0.2"})

    async def two_agents(endpoint):
        request, limited = Request(PREFIX, [Message.user("Hi")], "s"), asyncio.Event()
        models = [connect(endpoint, quick()) for _ in range(2)]
        first = asyncio.create_task(models[0].complete(request, lambda event: limited.set()))
        await limited.wait()
        await asyncio.gather(first, models[1].complete(request, [].append))
        await asyncio.gather(*(model.aclose() for model in models))

    with ScriptedModel(limited_at_first) as model:
        asyncio.run(two_agents(model.endpoint))
    assert min(arrivals[1:]) >= arrivals[0] + 0.2


def test_timeouts_silence_after_the_headers():
    script = [raw([sse(delta(content="Hm")), 5])]
    with (
        ScriptedModel(script, idle_timeout_secs=0.05) as model,
        pytest.raises(ProviderError, match="idle_timeout_secs"),
    ):
        ask(model.endpoint, config=quick(NO_RETRIES))


def test_timeouts_first_byte_after_the_idle_limit():
    with ScriptedModel([reply("Hi", delay=0.6)], idle_timeout_secs=0.4) as model:
        assert ask(model.endpoint).message.text == "Hi"


def test_timeouts_no_first_byte():
    with (
        ScriptedModel(lambda _: reply("Hi", delay=5)) as model,
        pytest.raises(ProviderError, match="first_byte_timeout_secs"),
    ):
        ask(model.endpoint, config=quick(NO_RETRIES | {"first_byte_secs": 0.05}))


def test_a_finished_stream_that_stays_open_is_left():
    script = [raw([sse(delta(content="Hi"), "[DONE]"), 600])]
    with ScriptedModel(script) as model:
        assert ask(model.endpoint, config=quick({"drain_secs": 0.02})).message.text == "Hi"


def test_rounds_share_one_connection():
    body = sse(delta("stop", content="Hi"), "[DONE]").encode()

    def serve_one_connection(listener):
        with listener.accept()[0] as peer, peer.makefile("rb") as incoming:
            listener.close()
            for line in incoming:
                if line.lower().startswith(b"content-length"):
                    length = int(line.split()[1])
                elif line == b"\r\n":
                    incoming.read(length)
                    peer.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
                    peer.sendall(b"%x\r\n%s\r\n" % (len(body), body))
                    peer.sendall(b"0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        endpoint = Endpoint(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", model="m")
        server = threading.Thread(target=serve_one_connection, args=[listener])
        server.start()
        assert [got.message.text for got in converse(endpoint, rounds=3)] == ["Hi"] * 3
        server.join()


def test_stopped_local_server_names_its_start_command_at_once(closed_url):
    events = []
    with pytest.raises(ProviderError, match=r"not running.*`serve-it`") as caught:
        ask(Endpoint(base_url=closed_url, model="m", start_command="serve-it"), events=events)
    assert (caught.value.kind, events) == ("unreachable", [])


def test_redirect_is_never_followed():
    with ScriptedModel() as elsewhere:
        moved = fail(307, headers={"location": f"{elsewhere.url}/chat/completions"})
        with ScriptedModel([moved]) as model, pytest.raises(ProviderError, match="redirects"):
            ask(replace(model.endpoint, api_key="dummy-key"))
    assert not elsewhere.requests


def test_loopback_needs_no_proxy_and_no_certificates(monkeypatch, closed_url):
    monkeypatch.setenv("HTTP_PROXY", closed_url)
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with ScriptedModel(["Hi"]) as model:
        assert ask(model.endpoint).message.text == "Hi"


def test_other_hosts_go_through_the_proxy(monkeypatch):
    with ScriptedModel(["Hi"]) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        ask(Endpoint(base_url="http://model.invalid/v1", model="m", api_key="dummy-key"))
    assert proxy.requests[0].headers["host"] == "model.invalid"


@pytest.mark.parametrize("value", ["secret\r\nx-more: 1", "secret—"])
def test_header_that_http_forbids_is_refused_unquoted(value):
    with ScriptedModel(headers={"x-team": value}) as model, pytest.raises(ConfigError) as caught:
        ask(model.endpoint)
    assert "secret" not in str(caught.value)


def test_fallback_takes_over_and_stays():
    events, usage = [], Usage(1000, output=0)
    with (
        ScriptedModel([fail(503)] * 3, fallback=("missing", "spare"), price=Price(1, 1)) as main,
        ScriptedModel([reply("A", usage=usage), "B"], wire="anthropic") as spare,
    ):
        table = {"base_url": spare.url, "model": "m", "wire": "anthropic"}
        config = quick(endpoint={"spare": table | {"price": {"input": 5, "output": 5}}})
        replies = converse(main.endpoint, rounds=2, events=events, config=config)
    assert [got.message.text for got in replies] == ["A", "B"]
    assert replies[0].cost == pytest.approx(0.005)
    skipped, moved = of_type(events, "notice")
    assert "missing" in skipped.text and "Falling back to spare" in moved.text


def test_overflow_does_not_fall_back():
    with (
        ScriptedModel() as spare,
        ScriptedModel([fail(400, "prompt is too long")], fallback=("spare",)) as main,
        pytest.raises(ProviderError, match="no room"),
    ):
        ask(main.endpoint, config=quick(endpoint={"spare": {"base_url": spare.url, "model": "m"}}))
