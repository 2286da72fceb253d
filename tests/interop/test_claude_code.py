"""The real Claude Code, with a dummy key, in front of a scripted model."""

import os
import time

import psutil
import pytest

from summonr import Agent, AuthError, Endpoint
from summonr.events import Retrying, TextDelta
from summonr.messages import Usage
from summonr.testing import ScriptedModel, call, fail, raw, reply
from summonr.testing.render import render
from summonr.testing.script import settle
from tests.interop.counterparts import node, npm
from tests.support import summonr

QUIET = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")


def use(name, /, *given, **arguments):
    return call(f"mcp__summonr__{name}", *given, **arguments)


@pytest.fixture
def model(monkeypatch):
    path = [npm("@anthropic-ai/claude-code"), node(), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    for name in QUIET:
        monkeypatch.setenv(name, "1")
    with ScriptedModel() as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        yield model
    assert not [child for child in psutil.Process().children() if "claude" in child.name()]


def claude(env_keys=("ANTHROPIC_API_KEY",), **options):
    endpoint = Endpoint(wire="claude-code", base_url="claude", model="default", env_keys=env_keys)
    return Agent(endpoint, **options)


def test_it_calls_summonrs_tools_and_resumes(model, tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    calls = [use("write", path="a.txt", content="one"), use("run_command", command="cat a.txt")]
    usage = Usage(10, 200, 30, 4)
    model.add(reply(reasoning="Hm.", calls=calls, usage=usage), reply("Written.", usage=usage))
    first = claude(workspace=folder).run("Write a.txt")
    assert (first.text, first.changed, first.usage) == ("Written.", ["a.txt"], usage + usage)
    assert "one" in model.requests[1].last
    assert all(name.startswith("mcp__summonr__") for name in model.requests[0].tools)
    assert str(tmp_path / "project") not in model.requests[0].system

    model.add("Resumed.")
    agent = claude(workspace=folder, session=first.session.id, instructions="Speak like a sailor.")
    assert agent.run("And now?").text == "Resumed."
    resumed = model.requests[2]
    assert "Speak like a sailor." in resumed.system
    assert [c.name for m in resumed.messages for c in m.calls] == [c.name for c in calls]


def test_a_new_process_sends_the_earlier_turns_as_text(model, home):
    (home / "config.toml").write_text('[endpoint.claude]\nenv_keys = ["ANTHROPIC_API_KEY"]')
    model.add("The word is quince.", "Still quince.")
    assert summonr("claude", "-p", "Pick a word").stdout.strip() == "The word is quince."
    assert summonr("claude", "-c", "-p", "Which?").stdout.strip() == "Still quince."
    [message] = model.requests[1].messages
    assert "The word is quince." in message.text


def test_a_goal_is_checked_and_judged(model, repo):
    model.add(use("write", path="ok", content=""), "Made it.", "done: it exists")
    assert claude().run_goal("Make ok", check="test -f ok").verified
    assert model.requests[2].tools == []


@pytest.mark.parametrize("prompt", ["Look at @secret.txt", "/context"])
def test_a_prompt_stays_text(model, workspace, prompt):
    (workspace / "secret.txt").write_text("swordfish")
    (workspace / "CLAUDE.md").write_text("A project rule.")
    model.add("Seen.")
    claude().run(prompt)
    assert model.requests[0].last.endswith(prompt)
    assert b"swordfish" not in model.requests[0].data
    assert model.requests[0].data.count(b"A project rule.") == 1


def test_a_long_slow_result_and_steering_reach_the_model(model, monkeypatch):
    def dump() -> str:
        """Dump it all."""
        agent.steer("Answer in French.")
        time.sleep(1.5)
        return "0123456789\n" * 5500

    monkeypatch.setenv("MCP_TOOL_TIMEOUT", "1000")
    model.add(use("dump"), "Voilà.")
    agent = claude(tools=[dump])
    assert agent.run("Dump").text == "Voilà."
    assert model.requests[1].data.count(b"0123456789") == 5500
    assert b"Answer in French." in model.requests[1].data


def test_calls_that_claude_code_rejects_do_not_run(model, workspace):
    bad = [use("write", '{"path": "cut", "content": "'), call("Bash", command="touch shell")]
    model.add(bad, [use("write", path="good", content=""), *bad], "Done.")
    assert [len(message.calls) for message in claude().run("Go").session.messages] == [0, 1, 0, 0]
    assert [path.name for path in workspace.iterdir()] == ["good"]


def test_a_cut_reply_is_joined(model):
    model.add(reply("Half ", cut=True), "and half.")
    assert claude().run("Go").text == "Half and half."


def broken(entry, before):
    def answer(request):
        [stream] = render(settle(entry, request), request).chunks
        return raw([stream.partition(f"event: {before}")[0], 0.3], drop=True)

    return answer


def test_a_broken_stream_is_retried(model):
    model.add(broken("Lost", "content_block_stop"), "Whole.")
    events = list(claude().stream("Go"))
    kinds = [type(event) for event in events if isinstance(event, TextDelta | Retrying)]
    assert kinds == [TextDelta, Retrying, TextDelta]
    assert events[-1].result.text == "Whole."


def test_a_stream_that_breaks_after_a_call_does_not_hang(model):
    model.add(broken(use("run_command", command="echo once >> log"), "message_delta"), "Done.")
    assert claude().run("Go").diff.count("+once") == 1


def test_an_overflow_is_compacted(model):
    model.add("word " * 4000, fail(400, "prompt is too long: 9000 tokens > 4000 maximum"))
    agent = claude()
    agent.run("Talk")
    model.add("They talked.", "Short.")
    assert agent.run("More").text == "Short."
    assert "They talked." in model.requests[-1].last


def test_no_sign_in_says_how_to_sign_in(model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(AuthError, match="claude auth login"):
        claude(env_keys=()).run("Go")
