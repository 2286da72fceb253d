import json

import pytest

from summonr import Agent, SessionError
from summonr.testing import ScriptedModel, call, reply


@pytest.fixture
def copy(tmp_path):
    (folder := tmp_path / "copy").mkdir()
    return folder


def fix(model, folder):
    with model:
        return Agent(model.endpoint, workspace=folder).run_goal("Make ok", check="test -f ok")


@pytest.mark.parametrize("form", ["object", "id", "file"])
def test_a_goal_replays_with_its_judge_and_leaves_the_original_alone(workspace, copy, form):
    write = call("write", path=f"{workspace}/ok", content="yes")
    script = ["Thinking.", "continue: no file", write, reply("Ma", cut=True), "de.", "done: there"]
    first = fix(ScriptedModel(script), workspace)
    (workspace / "ok").unlink()
    (file := workspace / "run.jsonl").write_text(first.session.to_jsonl())

    source = {"object": first.session, "id": first.session.id, "file": file}[form]
    again = fix(ScriptedModel.replay(source), copy)
    assert again.verified
    assert (again.text, again.diff, again.usage) == (first.text, first.diff, first.usage)
    assert not (workspace / "ok").exists()


@pytest.mark.parametrize(("escaped", "slash"), [(False, "/"), (True, "/"), (False, r"\/")])
def test_an_escaped_path_does_not_edit_the_original(tmp_path, copy, escaped, slash):
    (original := tmp_path / "café").mkdir()
    arguments = json.dumps({"path": f"{original}/ok", "content": ""}, ensure_ascii=escaped)
    write = call("write", arguments.replace("/", slash))
    first = fix(ScriptedModel([write, "Made.", "done"]), original)
    (original / "ok").unlink()
    assert fix(ScriptedModel.replay(first.session), copy).changed == ["ok"]
    assert not (original / "ok").exists()


def test_a_replay_fails_when_the_run_takes_another_course(workspace, copy):
    first = fix(ScriptedModel([call("write", path="ok", content=""), "Made.", "done"]), workspace)
    with (
        pytest.raises(AssertionError, match="Unexpected"),
        ScriptedModel.replay(first.session) as m,
    ):
        Agent(m.endpoint, workspace=copy).run_goal("Make ok", check="test -s ok")


def test_undone_turns_are_left_out(workspace):
    with ScriptedModel(["Regretted.", "Kept."]) as model:
        agent = Agent(model.endpoint)
        agent.run("One")
        agent.undo()
        agent.run("Two")
    (workspace / "run.jsonl").write_text(agent.session.to_jsonl())
    with ScriptedModel.replay("run.jsonl") as model:
        assert Agent(model.endpoint).run("Two").text == "Kept."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "Cannot read"),
        ("# Notes\n", "not a summonr journal"),
        ('{"type":"session","version":1,"id":"a","workspace":"/w","at":0}\n{"ty', "damaged"),
    ],
)
def test_a_bad_file_is_named(workspace, text, words):
    if text:
        (workspace / "run.jsonl").write_text(text)
    with pytest.raises(SessionError, match=words):
        ScriptedModel.replay("run.jsonl")
