import json
import os
import pickle
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel

import summonr
from summonr import (
    Agent,
    AuthError,
    Config,
    ConfigError,
    Endpoint,
    OutputError,
    Policy,
    ProviderError,
    Session,
    events,
    tool,
)
from summonr.testing import ScriptedModel, call, fail, reply
from tests.support import PNG, git, write_files


def test_a_run_returns_the_reply_and_what_changed(workspace):
    (workspace / "a.txt").write_text("one\n")
    script = [
        call("edit", path="a.txt", old="one", new="two"),
        call("run_command", command="echo made > b.txt"),
        "Changed both.",
    ]
    with ScriptedModel(script, price={"input": 1, "output": 2}) as model:
        result = Agent(model.endpoint).run("Change them")
    assert (result.status, result.ok, result.exit_code) == ("done", True, 0)
    assert (result.text, result.verified) == ("Changed both.", False)
    assert result.changed == ["a.txt", "b.txt"]
    assert "-one\n+two\n" in result.diff and "+made\n" in result.diff
    assert result.cost == pytest.approx((result.usage.input + 2 * result.usage.output) / 1e6)


def test_an_unpriced_run_has_no_cost():
    assert Agent(ScriptedModel(["Hi."]).endpoint).run("Hi").cost is None


def test_the_default_tools_are_five():
    with ScriptedModel(["Hi."]) as model:
        Agent(model.endpoint).run("Hi")
    assert model.requests[0].tools == ["read", "search", "edit", "write", "run_command"]


@pytest.mark.parametrize("kept", [[], ["read"], ["read", "run_command"]])
def test_builtin_tools_keeps_only_those_named(kept):
    with ScriptedModel(["Hi."]) as model:
        Agent(model.endpoint, builtin_tools=kept).run("Hi")
    assert model.requests[0].tools == kept


def test_a_second_run_continues_the_conversation():
    with ScriptedModel(["First.", "Second."]) as model:
        agent = Agent(model.endpoint)
        agent.run("One")
        agent.run("Two")
    assert [m.text for m in model.requests[1].messages] == ["One", "First.", "Two"]


def test_cache_miss_after_resume(workspace):
    (workspace / "AGENTS.md").write_text("Use tabs.")
    with ScriptedModel([call("read", path="."), "First.", "Second."]) as model:
        first = Agent(model.endpoint).run("One")
        write_files(workspace, {"AGENTS.md": "Use spaces.", "new.py": ""})
        Agent(model.endpoint, session=first.session.id).run("Two")
    before, after = (request.body for request in model.requests[1:])
    assert after["tools"] == before["tools"]
    assert after["messages"][: len(before["messages"])] == before["messages"]


def test_changed_instructions_make_a_new_prefix():
    with ScriptedModel(["First.", "Second."]) as model:
        first = Agent(model.endpoint, instructions="Be brief.").run("One")
        Agent(model.endpoint, session=first.session, instructions="Be thorough.").run("Two")
    assert "Be thorough." in model.requests[1].system
    assert "Be brief." not in model.requests[1].system


def test_configure_switches_the_endpoint_and_keeps_the_conversation():
    with ScriptedModel(["First."]) as one, ScriptedModel(["Second.", "Third."]) as two:
        agent = Agent(one.endpoint)
        agent.run("One")
        agent.configure(endpoint=two.endpoint)
        agent.run("Two")
        agent.configure(model="other", policy=Policy(deny=["write"]))
        agent.run("Three")
    assert two.requests[0].messages[1].text == "First."
    assert two.requests[1].body["model"] == "other"
    assert "write" not in two.requests[1].tools


def system_prompt(**options):
    with ScriptedModel(["Hi."]) as model:
        Agent(model.endpoint, **options).run("Hi")
    return model.requests[0].system


def test_instruction_files_join_the_prompt_from_general_to_particular(repo, home):
    write_files(repo, {"AGENTS.md": "\ufeffroot rule\r\n", "web/CLAUDE.md": "web rule"})
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    (repo.parent / "AGENTS.md").write_text("outside rule")
    (home / "AGENTS.md").write_text("own rule")
    system = system_prompt(workspace=repo / "web")
    assert system.index("own rule") < system.index("\nroot rule\n") < system.index("web rule")
    assert system.count("root rule") == 1 and "outside rule" not in system


def test_an_untrusted_workspace_and_an_empty_config_add_no_instructions(workspace, home):
    (workspace / "AGENTS.md").write_text("project rule")
    (home / "AGENTS.md").write_text("own rule")
    assert "project rule" not in system_prompt(config=Config.load(trust=False))
    assert "own rule" not in system_prompt(config=Config())


def test_an_instruction_file_cannot_link_to_a_private_file(workspace):
    (workspace.parent / "private").write_text("private words")
    (workspace / "AGENTS.md").symlink_to(workspace.parent / "private")
    assert "private words" not in system_prompt()


def test_attachments_reach_the_model(workspace):
    write_files(workspace, {"notes.txt": "remember this", "shot.png": PNG})
    with ScriptedModel(["Seen."]) as model:
        Agent(model.endpoint).run("Look", attachments=["notes.txt", workspace / "shot.png", PNG])
    sent = model.requests[0].messages[0]
    assert "remember this" in sent.text
    assert [image.data for image in sent.images] == [PNG, PNG]


class Triage(BaseModel):
    tickets: list[int]


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (Triage, '{"tickets": [1, 2]}', Triage(tickets=[1, 2])),
        (Triage, 'Here:\n```json\n{"tickets": []}\n```\nBye {.', Triage(tickets=[])),
        (Point, 'It is {"x": 3}.', Point(3)),
        (list[int], "[1]", [1]),
        (bool, "false", False),
        (str, "see [1]", "see [1]"),
        (Literal["yes", "no"], "yes", "yes"),
    ],
)
def test_a_typed_answer(kind, text, expected):
    with ScriptedModel([text]) as model:
        assert Agent(model.endpoint).run("Answer", output=kind).output == expected


def test_a_bad_typed_answer_goes_back_with_its_fault():
    with ScriptedModel(['{"tickets": "none"}', '{"tickets": [7]}']) as model:
        assert Agent(model.endpoint).run("Answer", output=Triage).output.tickets == [7]
    assert '"tickets"' in model.requests[0].last
    assert "tickets: Input should be a valid list" in model.requests[1].last


def test_an_answer_that_is_never_valid_raises_with_the_partial_run():
    with ScriptedModel(["No."] * 3) as model, pytest.raises(OutputError) as caught:
        Agent(model.endpoint).run("Answer", output=Triage)
    assert caught.value.result.text == "No."


def test_output_cap_on_text_is_continued():
    with ScriptedModel([reply("Half", cut=True), " and half."]) as model:
        assert Agent(model.endpoint).run("Write").text == "Half and half."
    assert "output limit" in model.requests[1].last


def test_a_repeating_call_gets_a_note_and_then_stalls():
    with ScriptedModel(lambda request: call("read", path="missing")) as model:
        result = Agent(model.endpoint).run("Go")
    assert (result.status, result.exit_code, len(model.requests)) == ("stalled", 3, 6)
    assert "same result" in model.requests[3].last


def test_two_calls_that_alternate_stall_too():
    def alternate(request):
        return call("read", path="ab"[len(model.requests) % 2])

    with ScriptedModel(alternate) as model:
        assert Agent(model.endpoint).run("Go").status == "stalled"


def test_the_same_call_with_new_results_is_progress():
    numbers = iter(range(10))
    count = tool(lambda: next(numbers), name="count", read_only=True)
    with ScriptedModel([call("count")] * 10 + ["Counted."]) as model:
        assert Agent(model.endpoint, tools=[count]).run("Go").ok


def test_a_sync_call_runs_sync_tools_and_callbacks_on_the_callers_thread():
    database, seen = sqlite3.connect(":memory:"), []

    def query() -> int:
        """Ask the database."""
        return database.execute("select 42").fetchone()[0]

    with ScriptedModel([call("query"), "Done."]) as model:
        options = {"policy": Policy(ask=["query"]), "approve": lambda _: query() == 42}
        agent = Agent(
            model.endpoint, tools=[query], on_event=lambda _: seen.append(query()), **options
        )
        agent.run("Go")
    database.close()
    assert model.requests[1].last == "42" and set(seen) == {42}


def test_events_come_in_order_and_serialise():
    with ScriptedModel([call("read", path="."), reply(["Do", "ne."], reasoning="Hm")]) as model:
        seen = list(Agent(model.endpoint).stream("Go"))
    assert [json.loads(json.dumps(event.to_dict()))["type"] for event in seen] == [
        "started",
        "turn_started",
        "round_finished",
        "tool_started",
        "tool_finished",
        "reasoning",
        "text",
        "text",
        "round_finished",
        "finished",
    ]
    assert isinstance(seen[-1], events.Finished) and seen[-1].result.text == "Done."


def test_ci_result_of_a_401_is_typed_and_keeps_the_work(workspace):
    script = [call("write", path="a.txt", content="kept"), fail(401, "Bad key")]
    with ScriptedModel(script, api_key="dummy-key-0123456789") as model:
        agent = Agent(model.endpoint)
        with pytest.raises(AuthError) as caught:
            agent.run("Go")
        assert caught.value.result.changed == ["a.txt"] and not caught.value.result.ok
        assert Session.load(agent.session.id).messages[0].text == "Go"
        model.add("Back.")
        assert agent.run("Again").ok


def test_an_unreachable_server_is_named():
    with ScriptedModel() as model:
        endpoint = model.endpoint
    with pytest.raises(ProviderError, match=r"127\.0\.0\.1"):
        Agent(endpoint, config=Config(limits={"retries": 0})).run("Go")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workspace": "missing"}, "missing is not a folder"),
        ({"workspace": 3}, "`workspace` must be"),
        ({"budget": 2}, "`budget` must be Budget, not int"),
        ({"policy": {"deny": []}}, "`policy` must be Policy"),
        ({"tools": len}, "`tools` must be a list"),
        ({"tools": [3]}, "must be a function"),
        ({"builtin_tools": ["raed"]}, "Did you mean 'read'"),
        ({"builtin_tools": "read"}, "builtin_tools"),
        ({"approve": True}, "`approve` must be Callable"),
        ({"effort": "huge"}, "effort"),
        ({"workflow": "none"}, "no workflow 'none'"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        Agent(ScriptedModel().endpoint, **options)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (3, {}, "`task` must be"),
        (" ", {}, "prompt is empty"),
        ("Go", {"attachments": ["missing.png"]}, "no file"),
        ("Go", {"attachments": [b"\0\1"]}, "not UTF-8 text"),
        ("Go", {"output": 3}, "no JSON Schema"),
        ("Go", {"output": {"type": "object"}}, "Give a type"),
    ],
)
def test_a_wrong_task_is_refused_before_any_request(task, options, message):
    with ScriptedModel() as model, pytest.raises(ConfigError, match=message):
        Agent(model.endpoint).run(task, **options)


def test_a_key_is_in_no_repr_journal_or_pickle(home):
    key = "dummy-key-0123456789abcdef"
    with ScriptedModel([call("run_command", command=f"echo {key[:9]}''{key[9:]}"), "Hi."]) as model:
        endpoint = Endpoint(base_url=model.url, model="scripted", api_key=key)
        agent = Agent(endpoint)
        result = agent.run("Hi")
    assert model.requests[0].headers["authorization"] == f"Bearer {key}"
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert key.encode() not in stored + pickle.dumps(endpoint) + repr([agent, result]).encode()


def test_repo_config_runs_no_code(repo):
    files = {
        ".summonr/check.toml": 'check = "touch marker"\nsetup = "touch marker"',
        ".mcp.json": json.dumps({"mcpServers": {"x": {"command": "touch", "args": ["marker"]}}}),
    }
    write_files(repo, files)
    git(repo, "config", "core.fsmonitor", "touch marker; false")
    with ScriptedModel([call("write", path="a", content=""), "Hi."]) as model:
        Agent(model.endpoint).run("hi")
    assert not (repo / "marker").exists()


def test_the_library_leaves_the_process_alone_and_starts_light(home):
    code = """
import os, signal, sys
from summonr import Agent, Endpoint
assert not os.listdir(sys.argv[2])
before = dict(os.environ), os.getcwd(), signal.getsignal(2), signal.getsignal(15)
Agent(Endpoint(base_url=sys.argv[1], model="m")).run("Hi")
assert before == (dict(os.environ), os.getcwd(), signal.getsignal(2), signal.getsignal(15))
heavy = {"pydantic", "rich", "mcp", "keyring", "tomlkit", "tree_sitter", "psutil", "yaml", "click"}
heavy |= {"summonr.workspace.checkpoints", "summonr.team", "summonr.notebook"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    with ScriptedModel(["Hi."]) as model:
        done = subprocess.run([sys.executable, "-c", code, model.url, home], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert os.listdir(home) == ["sessions"]


def test_every_public_name_loads():
    assert {"Agent", "Budget", "Endpoint", "Goal", "Policy", "Session", "tool"} < {*summonr.__all__}
    assert all(getattr(summonr, name).__name__ == name for name in summonr.__all__)


def test_the_users_own_command_asks_no_model_is_seen_later_and_can_be_undone(workspace):
    with ScriptedModel(["Seen."]) as model:
        agent = Agent(model.endpoint)
        assert agent.run(summonr.ShellCommand("echo made | tee a.txt")).changed == ["a.txt"]
        agent.run("And?")
    assert "Its output:\nmade" in [message.text for message in model.requests[0].messages]
    agent.undo()
    agent.undo()
    assert not (workspace / "a.txt").exists()


def test_an_empty_reply_is_not_the_end_of_the_work():
    with ScriptedModel([reply("Looking.", calls=[call("read", path=".")]), "", "Found."]) as model:
        assert Agent(model.endpoint).run("Go").text == "Found."
    with ScriptedModel(lambda _: "") as model:
        assert Agent(model.endpoint).run("Go").status == "stalled"


def test_undo_says_when_earlier_turns_of_a_goal_remain():
    script = [call("write", path="a", content=""), "Made.", "continue", "More.", "done"]
    with ScriptedModel(script) as model:
        agent = Agent(model.endpoint)
        agent.run_goal("Make a", check="test -f a")
    last, first = agent.undo(), agent.undo()
    assert "still in place" in str(last) and not last.restored
    assert "still in place" not in str(first) and first.restored == ["a"]
