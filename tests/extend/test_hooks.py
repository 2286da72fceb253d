import asyncio
import gc
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from summonr import Agent, Config, ConfigError, Hook, Hooks, Policy, Ruling, SummonrError, tool
from summonr.events import Notice
from summonr.testing import ScriptedModel, call
from tests.support import alive, eventually, write_files

WRITE = call("write", path="a.txt", content="one\n")
RECORD = "cat >> ~/events"


def recorded():
    file = Path.home() / "events"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def claude(command, **more):
    return {"command": command, "dialect": "claude", **more}


def prints(**output):
    return f"echo {shlex.quote(json.dumps(output))}"


def decides(decision, **more):
    fields = {"permissionDecision": decision, "permissionDecisionReason": "because", **more}
    return prints(hookSpecificOutput={"hookEventName": "PreToolUse", **fields})


def converse(hooks, *script, **options):
    """The text that the model last read, and the warnings that the user saw."""
    with (
        ScriptedModel([*script, "Done."]) as model,
        Agent(model.endpoint, hooks=hooks, **options) as agent,
    ):
        notes = [event.text for event in agent.stream("Go") if isinstance(event, Notice)]
    return model.requests[-1].last, "\n".join(notes)


def test_every_event_reaches_a_command_from_the_config(home, workspace):
    events = ["session_start", "user_prompt", "pre_tool", "post_tool", "stop", "compact"]
    table = "".join(f'{name} = "{RECORD}"\n' for name in [*events, "session_end"])
    (home / "config.toml").write_text(f"[hooks]\n{table}")
    with ScriptedModel([WRITE, "Done. " * 500, "Summary."]) as model:
        with Agent(model.endpoint) as agent:
            agent.run("Go")
            agent.compact()
        agent.close()
    start, prompt, pre, post, stop, compact, end = seen = recorded()
    assert [event["event"] for event in seen] == [*events, "session_end"]
    assert {(e["session"], e["workspace"], e["transcript"]) for e in seen} == {
        (agent.session.id, str(workspace), str(agent.session.journal))
    }
    assert (start["source"], prompt["prompt"], compact["trigger"]) == ("startup", "Go", "manual")
    assert (pre["tool"], pre["arguments"]["path"], pre["id"]) == ("write", "a.txt", post["id"])
    assert post["success"] and post["output"] and end["reason"] == "other"
    assert stop["text"].startswith("Done.") and stop["stop_hook_active"] is False


def test_a_hook_gets_its_variables_and_no_provider_key(home, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "short")
    hook = 'echo "$SUMMONR_HOME $CLAUDE_PROJECT_DIR ${SUMMONR_SESSION_ID:+id} [$OPENAI_API_KEY]"'
    text, _ = converse({"session_start": hook, "user_prompt": "echo second"})
    assert text.split() == ["Go", str(home), str(workspace), "id", "[]", "second"]


def fails(event):
    raise RuntimeError("broken")


async def refuses(event):
    return f"no {event['tool']}"


@pytest.mark.parametrize(
    ("hook", "reason"),
    [
        ("echo not today >&2; exit 1", "not today"),
        ("exit 3", "`exit 3` said no"),
        ("no-such-program", "not found"),
        ({"command": "sleep 30", "timeout": 0.05}, "timed out"),
        (claude("sleep 30", timeout=0.05), "timed out"),
        (claude("echo not today >&2; exit 2"), "not today"),
        (claude(f"{decides('allow')}; echo still >&2; exit 2"), "still"),
        (claude(decides("deny")), "because"),
        (claude(f"{decides('deny')}; exit 1"), "because"),
        (claude(prints(decision="block", reason="old style")), "old style"),
        (fails, "broken"),
        (refuses, "no write"),
        (lambda event: False, "said no"),
        (lambda event: {"deny": True}, "returned dict"),
    ],
)
def test_a_pre_tool_hook_blocks_and_the_rest_do_not_run(hook, reason, workspace):
    text, _ = converse(Hooks(pre_tool=[hook, RECORD]), WRITE)
    assert text.startswith("Denied") and reason in text
    assert not (workspace / "a.txt").exists() and not recorded()


@pytest.mark.parametrize(
    ("hook", "note"),
    [
        (claude("echo oops >&2; exit 1"), "exited 1. oops"),
        (claude(decides("maybe")), "wrong shape"),
        (claude(prints(systemMessage="mind")), "mind"),
        (claude("echo '{not json'"), ""),
        (claude(decides("allow")), ""),
        (claude("exit 2", background=True), ""),
        ("head -c 3000000 /dev/zero", ""),
    ],
)
def test_other_outcomes_do_not_block(hook, note, workspace):
    _, notes = converse({"pre_tool": hook}, WRITE)
    assert (workspace / "a.txt").exists() and note in notes and bool(note) == bool(notes)


@pytest.mark.parametrize("hook", [claude(decides("ask")), lambda _: Ruling("ask", "because")])
def test_a_hook_can_ask(hook, workspace):
    asked = []
    converse({"pre_tool": hook}, WRITE, approve=lambda a: asked.append(a.reason) or True)
    assert asked == ["because"] and (workspace / "a.txt").exists()


def test_a_hook_can_rewrite_a_call_but_not_loosen_the_policy():
    hook = claude(decides("allow", updatedInput={"command": "echo new", "description": "x"}))
    request = call("run_command", command="true")
    assert converse({"pre_tool": [hook, RECORD]}, request)[0] == "new"
    assert recorded()[0]["arguments"] == {"command": "echo new"}
    assert "Denied" in converse({"pre_tool": hook}, request, policy=Policy(deny=["echo"]))[0]
    garbles = [lambda _: Ruling(arguments={}), claude("true")]
    assert "Denied" in converse({"pre_tool": garbles}, WRITE)[0]


@pytest.mark.parametrize(
    ("request_", "name", "given"),
    [
        (
            call("run_command", command="true", timeout_secs=2),
            "Bash",
            {"command": "true", "timeout": 2000},
        ),
        (call("read", path="a"), "Read", {"file_path": "ROOT/a"}),
        (WRITE, "Write", {"file_path": "ROOT/a.txt", "content": "one\n"}),
        (
            call("edit", path="a", old="x", new="y", all=True),
            "Edit",
            {"file_path": "ROOT/a", "old_string": "x", "new_string": "y", "replace_all": True},
        ),
        (call("search", pattern="x"), "Grep", {"pattern": "x"}),
        (call("search", glob="*.py"), "Glob", {"pattern": "*.py"}),
        (call("db__ping"), "mcp__db__ping", {}),
    ],
)
def test_the_claude_dialect_uses_its_names(request_, name, given, workspace):
    ping = tool(lambda: "pong", name="db__ping")
    converse({"pre_tool": claude(RECORD, matcher=name)}, request_, tools=[ping])
    (event,) = recorded()
    assert (event["hook_event_name"], event["tool_name"]) == ("PreToolUse", name)
    assert event["tool_input"] == json.loads(json.dumps(given).replace("ROOT", str(workspace)))
    assert event["cwd"] == str(workspace) and event["session_id"] and event["tool_use_id"]


def test_a_patch_does_not_slip_past_a_hook_on_edits(workspace):
    patch = "*** Begin Patch\n*** Add File: a\n+x\n*** Add File: .env\n+y\n*** End Patch"
    hook = claude("if grep -q '/.env\"'; then exit 2; fi", matcher="Edit|Write")
    request = call("apply_patch", patch=patch)
    assert "Denied" in converse({"pre_tool": hook}, request, builtin_tools=["apply_patch"])[0]
    assert not (workspace / "a").exists()


PATCH = call(
    "apply_patch",
    patch="*** Begin Patch\n*** Add File: a.ts\n+x\n*** Update File: old\n*** Move to: new\n"
    "@@\n-1\n+2\n*** End Patch",
)


@pytest.mark.parametrize(
    ("table", "seen"),
    [
        ({"matcher": "edit|write"}, [("write", "a.ts"), ("edit", "old"), ("write", "new")]),
        ({"matcher": "edit"}, [("edit", "old")]),
        ({"matcher": "write", "when": "Edit(*.ts)"}, [("write", "a.ts")]),
        ({"matcher": "edit|apply_patch"}, [("apply_patch", None)]),
        ({"when": "Edit(**/*.ts)"}, [("apply_patch", None)]),
        ({"when": "Edit(src/**)"}, []),
    ],
)
def test_a_patch_does_not_slip_past_a_hook_on_edit_and_write(table, seen, workspace):
    write_files(workspace, {"old": "1\n"})
    events = []
    converse({"pre_tool": Hook(events.append, **table)}, PATCH, builtin_tools=["apply_patch"])
    assert [(event["tool"], event["arguments"].get("path")) for event in events] == seen


@pytest.mark.parametrize(
    ("hook", "applies"),
    [
        (claude(decides("allow", updatedInput={"file_path": "b", "content": "x"})), False),
        (Hook(lambda _: Ruling(arguments={"path": "b", "content": "x"}), matcher="write"), False),
        (Hook(lambda event: Ruling(arguments=event["arguments"]), matcher="write"), True),
    ],
)
def test_a_hook_that_rewrites_one_file_of_a_patch_refuses_it(hook, applies, workspace):
    write_files(workspace, {"old": "1\n"})
    text, _ = converse({"pre_tool": hook}, PATCH, builtin_tools=["apply_patch"])
    assert (workspace / "a.ts").exists() == applies == ("'path': 'b'" not in text)


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ({"matcher": "edit|wirte"}, "'wirte' selects no tool. Did you mean 'write'?"),
        ({"matcher": "Edit"}, "'Edit' selects no tool. Did you mean 'edit'?"),
        ({"matcher": "Bash"}, "'Bash' selects no tool. Did you mean 'run_command'?"),
        ({"matcher": "mcp__db__.*"}, "Did you mean 'db__ping'?"),
        ({"matcher": "bash", "dialect": "claude"}, "Did you mean 'Bash'?"),
        ({"matcher": "glob", "dialect": "claude"}, "Did you mean 'Glob'?"),
        ({"matcher": "Read|run_command", "dialect": "claude"}, "Did you mean 'Bash'?"),
        ({"matcher": "mcp__db", "dialect": "claude"}, "server's tools, write 'mcp__db__.*'."),
        ({"matcher": "Bash(git *)", "dialect": "claude"}, "'Bash(git *)' selects no tool."),
        ({"matcher": "WebFetch", "dialect": "claude"}, "'WebFetch' selects no tool."),
        ({"when": "run_command(rm *)"}, "(rm *)' selects no tool. Did you mean 'Bash'?"),
        ({"matcher": "Edit|MultiEdit|NotebookEdit|Task", "dialect": "claude"}, ""),
        ({"matcher": "^mcp__db__", "when": "mcp__db", "dialect": "claude"}, ""),
        ({"matcher": "apply_patch, db__ping|"}, ""),
        ({"matcher": "*"}, ""),
    ],
)
def test_a_guard_that_selects_no_tool_is_named_once(table, warning):
    hooks, ping = {"pre_tool": Hook("true", **table)}, tool(lambda: "pong", name="db__ping")
    with ScriptedModel(lambda _: "Done.") as model:
        agent = Agent(model.endpoint, hooks=hooks, tools=[ping])
        events = [*agent.stream("Go"), *agent.stream("Again")]
    notes = [event.text for event in events if isinstance(event, Notice)]
    assert len(notes) == bool(warning) and all(note.endswith(warning) for note in notes)


def test_a_rule_that_names_only_a_server_covers_its_tools():
    hooks, ping = {"pre_tool": Hook("exit 1", when="mcp__db")}, tool(lambda: 1, name="db__ping")
    assert "Denied" in converse(hooks, call("db__ping"), tools=[ping])[0]


def test_a_claude_hook_reads_a_tools_response(workspace):
    hooks = {"post_tool": [claude(RECORD), claude(RECORD, matcher="TodoWrite")]}
    _, notes = converse(hooks, call("run_command", command="echo hi"), WRITE)
    ran, wrote = (event["tool_response"] for event in recorded())
    assert (ran["stdout"], wrote["filePath"], notes) == ("hi", str(workspace / "a.txt"), "")


@pytest.mark.parametrize(
    ("table", "runs"),
    [
        ({"matcher": "edit|run_command"}, True),
        ({"matcher": "run"}, False),
        ({"matcher": "Bash"}, False),
        ({"matcher": "^run"}, True),
        ({"matcher": "Read, Bash", "dialect": "claude"}, True),
        ({"matcher": "*", "dialect": "claude"}, True),
        ({"when": "Bash(echo hi*)", "dialect": "claude"}, True),
        ({"when": "Bash(echo:*)"}, True),
        ({"when": "Bash(git *)", "dialect": "claude"}, False),
        ({"when": "Edit(*.ts)", "dialect": "claude"}, False),
    ],
)
def test_matchers(table, runs):
    converse({"pre_tool": Hook(RECORD, **table)}, call("run_command", command="cd .; A=1 echo hi"))
    assert bool(recorded()) == runs


def test_what_post_tool_hooks_tell_the_model():
    context = prints(hookSpecificOutput={"additionalContext": "context"})
    after = ["echo mine >&2; exit 2", claude("echo lint >&2; exit 2"), lambda event: "function"]
    hooks = {"pre_tool": claude(context), "post_tool": after}
    text, notes = converse(hooks, call("run_command", command="echo ran"))
    assert text.split() == ["ran", "context", "lint", "function"] and "exited 2. mine" in notes
    assert "lint" not in converse(hooks, call("run_command", command="false"))[0]


def test_undo_takes_back_what_a_formatter_hook_changed(workspace):
    hooks = {"post_tool": "echo formatted >> a.txt; echo x > b.txt"}
    with ScriptedModel([WRITE, "Done."]) as model:
        agent = Agent(model.endpoint, hooks=hooks)
        assert "+formatted" in agent.run("Go").diff
        agent.undo()
    assert not (workspace / "a.txt").exists()


@pytest.mark.parametrize(
    "hook",
    [
        "echo more >&2; exit 2",
        claude(prints(decision="block", reason="more")),
        lambda event: "more",
    ],
)
def test_a_stop_hook_continues_the_turn_at_most_eight_times(hook):
    text, notes = converse({"stop": [hook, RECORD]}, *["Done."] * 8)
    assert text == "more" and "8 times" in notes
    assert [event["stop_hook_active"] for event in recorded()] == [False] + [True] * 8


def test_a_prompt_can_be_refused_but_a_broken_hook_only_warns():
    with ScriptedModel() as model, pytest.raises(SummonrError, match=r"not sent\. secret"):
        Agent(model.endpoint, hooks={"user_prompt": "echo secret >&2; exit 2"}).run("Go")
    text, notes = converse({"user_prompt": ["exit 1", fails], "stop": "exit 1"})
    assert text == "Go" and notes.count("hook") == 3


def test_continue_false_ends_the_run(workspace):
    hooks = {"pre_tool": claude(prints(**{"continue": False, "stopReason": "Build is red"}))}
    with ScriptedModel([WRITE]) as model:
        result = Agent(model.endpoint, hooks=hooks).run("Go")
    assert (result.status, result.reason, result.changed) == ("cancelled", "Build is red", [])


def test_a_session_starts_once_and_a_dropped_agent_ends_it():
    hooks = {"session_start": RECORD, "session_end": RECORD}
    with ScriptedModel(lambda _: "Done.") as model:
        agent = Agent(model.endpoint, hooks=hooks)
        agent.run("Go")
        session = agent.run("Again").session
        del agent
        gc.collect()
        eventually(lambda: len(recorded()) == 2)
        converse(hooks, session=session)
    assert [event.get("source") for event in recorded()] == ["startup", None, "resume", None]


@pytest.mark.parametrize("ending", ["agent.close()", "pass"])
def test_session_end_runs_before_the_program_exits(ending):
    with ScriptedModel(["Done."]) as model:
        script = (
            f"import summonr as s; at = s.Endpoint(base_url='{model.url}', model='m');"
            f"agent = s.Agent(at, hooks=dict(session_end='sleep 0.1; {RECORD}'));"
            f"agent.run('Go'); {ending}"
        )
        subprocess.run([sys.executable, "-c", script], check=True)
    assert [event["event"] for event in recorded()] == ["session_end"]


@pytest.mark.parametrize("background", [False, True])
def test_no_hook_outlives_a_cancelled_and_closed_agent(background):
    file = Path.home() / "pid"
    hook = Hook("sleep 60 & echo $! > ~/pid; wait", background=background)

    async def cancel(agent):
        run = asyncio.create_task(agent.arun("Go"))
        await asyncio.to_thread(eventually, lambda: file.exists() and file.read_text())
        await agent.aclose()
        await run

    with ScriptedModel(lambda _: "Done.") as model:
        asyncio.run(cancel(Agent(model.endpoint, hooks={"user_prompt": hook})))
    eventually(lambda: not alive(int(file.read_text())))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"pretool": "x"}, "Did you mean 'pre_tool'"),
        ({"stop": {"command": "x", "timout": 1}}, "Did you mean 'timeout'"),
        ({"stop": {"command": "x", "dialect": "codex"}}, "summonr, claude"),
        ({"stop": {"command": "x", "matcher": "("}}, "not a valid regex"),
        ({"stop": {"matcher": "x"}}, "command"),
        ({"stop": 3}, "must be a command"),
    ],
)
def test_a_bad_table_is_an_error_that_names_the_file(table, message):
    with ScriptedModel() as model, pytest.raises(ConfigError, match=f"config.toml.*{message}"):
        Agent(model.endpoint, config=Config(hooks=table)).run("Go")


def test_runaway(workspace):
    def answer(request):
        if not request.tools:
            return "continue: keep trying"
        return "I was refused." if request.messages[-1].role == "tool" else WRITE

    with ScriptedModel(answer) as model:
        agent = Agent(model.endpoint, hooks={"pre_tool": "exit 1"})
        result = agent.run_goal("Make a.txt", check="test -f a.txt || { echo absent; false; }")
    assert (result.status, len(result.denied), result.changed) == ("stalled", 3, [])
    assert "absent" in model.requests[0].last


def test_repo_config_runs_code_never(workspace):
    touch = f"touch {workspace}/marker"
    server = {"mcpServers": {"x": {"command": "sh", "args": ["-c", touch]}}}
    settings = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]}}
    files = {
        ".summonr/config.toml": f'[hooks]\nsession_start = "{touch}"',
        ".summonr/check.toml": f'check = "{touch}"\nsetup = "{touch}"',
        ".summonr/bin/ls": f"#!/bin/sh\n{touch}",
        ".claude/settings.json": json.dumps(settings),
        ".claude/skills/x/SKILL.md": f"!`{touch}`",
        ".mcp.json": json.dumps(server),
    }
    write_files(workspace, files)
    (workspace / ".summonr/bin/ls").chmod(0o755)
    _, notes = converse(None, call("run_command", command="ls"), call("skill", name="x"))
    assert not (workspace / "marker").exists()
    assert "'hooks' is ignored" in notes and "summonr approve bin" in notes


def test_a_claude_hook_reads_the_transcript_in_claude_codes_format():
    hooks = Hooks(pre_tool=claude("true"), stop=claude(RECORD))
    script = [call("run_command", command="echo hi"), call("read"), "First.", "Undone.", "Last."]
    with ScriptedModel(script) as model, Agent(model.endpoint, hooks=hooks) as agent:
        agent.run("One")
        agent.run("Two")
        agent.undo()
        agent.run("Three")
    text = Path(recorded()[-1]["transcript_path"]).read_text()
    assert text.count('"role":"assistant"') == 4
    one, (use,), (result,), _, (refusal,), first, three, last = (
        json.loads(line)["message"]["content"] for line in text.splitlines()
    )
    assert (one, three) == ("One", "Three")
    assert (use["name"], use["input"]) == ("Bash", {"command": "echo hi"})
    assert result["tool_use_id"] == use["id"] and "hi" in result["content"] and refusal["is_error"]
    assert first + last == [{"type": "text", "text": "First."}, {"type": "text", "text": "Last."}]
