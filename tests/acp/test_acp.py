import base64
import signal
import subprocess
import sys

from summonr import Usage
from summonr.testing import call, fail, reply
from tests.extend.mcp.test_remote import remote  # noqa: F401
from tests.support import SUMMONR, alive, eventually, write_files

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
SLOW = call("run_command", command="echo $$ > pid; echo waiting; exec sleep 60")
MCP_SERVER = """
import json, os, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "notes", "version": "1"}},
    "tools/list": {"tools": [{"name": "word", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": os.environ["WORD"]}]},
}
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        result = RESULTS.get(message["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)
"""


def slow_pid(editor, workspace):
    while "waiting" not in str(editor.of("tool_call_update")):
        editor.read()
    return int((workspace / "pid").read_text())


def test_a_turn_streams_with_diffs_and_loads_in_another_process(start, model, script, workspace):
    write_files(workspace, {"a.sql": "-- old\nkept\n", "page.md": "```\n![x](y)\x1b[2J\n"})
    editor = start()
    assert editor.hello["agentCapabilities"]["loadSession"]
    calls = [
        call("read", path="page.md"),
        call("edit", path="a.sql", old="-- old", new="++ new"),
        call("write", path="b.txt", content="made\n"),
        call("read", path="missing"),
    ]
    script += [reply(calls=calls, reasoning="Hmm."), reply(["All ", "done."]), "Again."]
    session, unused = editor.new(workspace), editor.new(workspace)

    assert editor.prompt(session, "Fix it") == {"stopReason": "end_turn"}
    assert [u["content"]["text"] for u in editor.of("agent_message_chunk")] == ["All ", "done."]
    assert editor.text("agent_thought_chunk") == "Hmm."
    assert [u["kind"] for u in editor.of("tool_call")] == ["read", "edit", "edit", "read"]
    assert editor.of("tool_call")[1]["locations"] == [{"path": str(workspace / "a.sql")}]
    read, edited, made, missing = editor.of("tool_call_update")
    output = read["content"][0]["content"]["text"]
    assert output.startswith("````\n") and output.endswith("\n````") and "\x1b" not in output
    assert edited["content"][0] == {
        "type": "diff",
        "path": str(workspace / "a.sql"),
        "oldText": "-- old\nkept\n",
        "newText": "++ new\nkept\n",
    }
    assert (made["content"][0].get("oldText"), made["content"][0]["newText"]) == (None, "made\n")
    assert (edited["status"], missing["status"]) == ("completed", "failed")
    assert editor.close() == ""
    assert editor.process.returncode == 0

    editor, place = start(), {"cwd": str(workspace), "mcpServers": []}
    (listed,) = editor.ask("session/list", cwd=str(workspace))["sessions"]
    assert (listed["sessionId"], listed["title"]) == (session, "Fix it")
    assert editor.ask("session/load", sessionId=unused, **place) == {}
    assert editor.ask("session/load", sessionId=session, **place) == {}
    assert (editor.text("user_message_chunk"), editor.text()) == ("Fix it", "All done.")
    assert len(editor.of("tool_call")) == len(editor.of("tool_call_update")) == 4
    editor.prompt(session, "And now?")
    assert model.requests[-1].messages[0].text == "Fix it"
    assert editor.ask("session/close", sessionId=session) == {}
    assert "not open" in editor.prompt(session, "Hello?")["message"]


def test_only_an_allow_runs_a_call_that_needs_approval(editor, script, workspace, home):
    (home / "policy.toml").write_text('ask = ["touch"]\n')
    script += [[call("run_command", command=f"touch {name}") for name in "abc"], "Done."]
    editor.choices += [{"outcome": "selected", "optionId": word} for word in ("allow", "deny")]
    editor.choices += [{"outcome": "cancelled"}]
    editor.prompt(editor.new(workspace), "Go")
    assert [path.name for path in workspace.iterdir()] == ["a"]
    asked = editor.asked[0]["toolCall"]
    assert asked["toolCallId"] == editor.of("tool_call")[0]["toolCallId"]
    assert "asks before `touch`" in asked["content"][0]["content"]["text"]


def test_cancel_and_term_stop_a_slow_tool(editor, script, workspace):
    script += [SLOW, "Back.", SLOW]
    session = editor.new(workspace)
    prompt = editor.start_prompt(session, "Wait")
    pid = slow_pid(editor, workspace)
    assert "still answering" in editor.prompt(session, "Too soon")["message"]
    editor.send(method="session/cancel", params={"sessionId": session})
    assert editor.finish(prompt) == {"stopReason": "cancelled"}
    assert editor.of("tool_call_update")[-1]["status"] == "failed"
    eventually(lambda: not alive(pid))
    assert editor.prompt(session, "Again") == {"stopReason": "end_turn"}

    editor.updates.clear()
    editor.start_prompt(session, "Wait")
    pid = slow_pid(editor, workspace)
    editor.process.terminate()
    assert editor.process.wait() == 128 + signal.SIGTERM
    eventually(lambda: not alive(pid))


def test_the_editors_images_files_commands_and_servers(editor, model, script, workspace):
    files = {"my notes.txt": "on disk", ".summonr/commands/greet.md": "Greet $ARGUMENTS"}
    write_files(workspace, files | {"server.py": MCP_SERVER})
    server = {"name": "My notes", "command": sys.executable, "args": ["server.py"]}
    session = editor.new(workspace, [server | {"env": [{"name": "WORD", "value": "plover"}]}])
    while not editor.of("available_commands_update"):
        editor.read()
    assert editor.updates[-1]["availableCommands"][0]["name"] == "greet"

    script += [call("My-notes__word"), "Seen.", "Hello."]
    editor.prompt(
        session,
        "Look at",
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()},
        {"type": "resource_link", "name": "notes", "uri": (workspace / "my notes.txt").as_uri()},
        {"type": "resource", "resource": {"uri": "file:///draft.py", "text": "not saved yet"}},
    )
    (sent,) = model.requests[0].messages
    assert [image.data for image in sent.images] == [PNG]
    assert "on disk" in sent.text and "not saved yet" in sent.text
    assert model.requests[1].last == "plover"
    editor.prompt(session, "/greet everyone")
    assert "Greet everyone" in model.requests[2].last


def test_servers_with_names_in_another_script_are_told_apart(editor, model, script, workspace):
    write_files(workspace, {"server.py": MCP_SERVER})
    server = {"command": sys.executable, "args": ["server.py"]}
    server["env"] = [{"name": "WORD", "value": "plover"}]
    script += ["Hello."]
    editor.prompt(editor.new(workspace, [server | {"name": n} for n in ("笔记", "日历")]), "Hi")
    assert sum("word" in name for name in model.requests[0].tools) == 2


def test_errors_name_their_cause_and_leave_it_serving(start, model, script, workspace):
    editor = start("--read-only")
    place = {"cwd": str(workspace), "mcpServers": []}
    assert "nope" in editor.ask("session/load", sessionId="nope", **place)["message"]
    assert "not a folder" in editor.ask("session/new", cwd="/nowhere", mcpServers=[])["message"]
    session = editor.new(workspace)
    assert "empty" in editor.prompt(session, " ")["message"]
    audio = {"type": "audio", "mimeType": "audio/wav", "data": ""}
    assert "cannot hold audio" in editor.prompt(session, "Hear", audio)["message"]
    script += [fail(401, "Bad key"), "Fine."]
    assert editor.prompt(session, "Hi")["code"] == -32000
    assert editor.prompt(session, "Hi") == {"stopReason": "end_turn"}
    assert "write" not in model.requests[-1].tools


def test_a_missing_extra_names_the_install_command():
    code = "import sys; sys.modules['acp'] = None; from summonr_cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "acp"], capture_output=True, text=True)
    assert done.returncode == 1
    assert 'pip install ".[acp]"' in done.stderr


def test_without_an_editor_it_says_so():
    done = subprocess.run(
        [SUMMONR, "acp"], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "editor's agent settings" in done.stderr


def test_a_permission_request_hides_nothing_of_the_call(editor, script, workspace, home):
    (home / "policy.toml").write_text('ask = ["touch", "write"]\n')
    hiding = call("run_command", command="touch \x1b]; touch hidden \x07")
    script += [[hiding, call("write", path="a", content="the content")], "Done."]
    editor.choices += [{"outcome": "cancelled"}] * 2
    editor.prompt(editor.new(workspace), "Go")
    command, write = (each["toolCall"]["content"][0]["content"]["text"] for each in editor.asked)
    assert "touch \\x1b]; touch hidden \\x07" in command and "content: the content" in write


def test_usage_an_http_server_and_loading_an_open_session(
    start,
    model,
    script,
    workspace,
    home,
    remote,  # noqa: F811
):
    (home / "config.toml").write_text(
        f'[endpoint.local]\nbase_url = "{model.url}"\nmodel = "scripted"\n'
        "context_window = 50000\nprice = { input = 2, output = 10 }\n"
    )
    editor, remote.token = start("--endpoint", "local"), "fixed-token"
    header = {"name": "Authorization", "value": "Bearer fixed-token"}
    servers = [{"type": "http", "name": "r", "url": remote.url, "headers": [header]}]
    script += [call("r__echo"), reply("Done.", usage=Usage(input=9000, output=100)), "Again."]
    editor.prompt(session := editor.new(workspace, servers), "Go")
    assert remote.calls == ["echo"]
    (usage,) = editor.of("usage_update")
    assert usage["size"] == 50000 and 9000 <= usage["used"] < 9500
    assert usage["cost"]["currency"] == "USD" and usage["cost"]["amount"] > 0.019
    place = {"cwd": str(workspace), "mcpServers": servers}
    assert editor.ask("session/load", sessionId=session, **place) == {}
    assert editor.prompt(session, "More") == {"stopReason": "end_turn"}
