import gc
import io
import subprocess
import sys
import threading

import pytest

from summonr import Agent, Config, McpServer
from summonr.testing import ScriptedModel, call
from tests.extend.mcp.support import Local, Seen
from tests.support import alive, eventually


def test_cached_servers_cost_no_process_and_no_import():
    locals_ = [Local(name=f"s{n}") for n in range(3)]
    tables = {local.name: local.table for local in locals_}
    Seen(config=Config(mcp=tables))
    program = f"""
import sys
from summonr import Agent, Config, Endpoint
Agent(Endpoint(base_url=sys.argv[1], model="m"), config=Config(mcp={tables})).run("Hi")
print(sorted({{"mcp", "pydantic", "jsonschema", "psutil", "filelock"}} & set(sys.modules)))
"""
    with ScriptedModel(["Hello."]) as model:
        assert subprocess.check_output([sys.executable, "-c", program, model.url]) == b"[]\n"
    assert "s2__echo" in model.requests[0].tools
    assert all(len(local.pids) == 1 and local.ends() for local in locals_)


def test_cache_miss_the_order_of_answers_does_not_change_the_tools():
    def tools(a_delay, b_delay, *names):
        servers = [Local(*names, name="b", delay=b_delay), Local(*names, name="a", delay=a_delay)]
        return Seen(tools=[local.server() for local in servers]).requests[0].body["tools"]

    assert tools(0.05, 0, "x", "y") == tools(0, 0.05, "y", "x")


def test_cache_miss_a_changed_list_applies_from_the_next_session(home):
    tools = [Local("grow").server()]
    with ScriptedModel([call("s__grow"), "Done.", "Again.", "Resumed.", "New."]) as model:
        with Agent(model.endpoint, tools=tools, builtin_tools=[]) as agent:
            agent.run("Grow")
            agent.run("Again")
        for session in (agent.session.id, None):
            Agent(model.endpoint, tools=tools, builtin_tools=[], session=session).run("Hi")
    assert [request.tools for request in model.requests] == [["s__grow"]] * 4 + [
        ["s__added", "s__grow"]
    ]
    assert "s: [warning] grew a tool" in (home / "logs/mcp.log").read_text()


def test_an_edited_script_is_listed_again(workspace):
    script = workspace / "server.py"
    server = McpServer("s", [sys.executable, script])
    script.write_text("raise SystemExit('not yet')")
    assert "not yet" in Seen(tools=[server]).warnings
    script.write_text(f"import runpy; runpy.run_path({Local().command[2]!r}, run_name='__main__')")
    assert Seen(tools=[server]).tools == ["s__echo"]


def test_stderr_is_drained_and_its_tail_is_shown(home, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    server = Local("crash", "echo").server(env={"A_TOKEN": "tok-9f8e7d6c5b4a"})
    config = Config(limits={"mcp_log_bytes": 5000})
    seen = Seen(call("s__crash"), call("s__crash"), call("s__echo"), tools=[server], config=config)
    assert "server s failed: it exited with status 3" in seen.outputs[0]
    assert "out of cheese" in seen.outputs[0] and len(seen.outputs[0]) < 1200
    assert "tok-9f" not in seen.outputs[0] and seen.finished[2].ok
    assert sum(file.stat().st_size for file in home.glob("logs/mcp.log*")) < 16_000
    assert sys.stderr.getvalue() == ""


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"start": "crash"}, "out of cheese"),
        ({"start": "hang"}, "did not answer within its time limit"),
        ({"start": "flood"}, "flooded"),
        ({"start": "flood", "junk": "y\n"}, "flooded"),
        ({"endless": True}, "more than 5 pages"),
        ({"version": "1999-01-01"}, "1999-01-01"),
    ],
)
def test_a_bad_server_is_named_once_tried_and_the_run_goes_on(options, reason):
    bad, good = Local(name="bad", **options), Local()
    limits = {"mcp_message_bytes": 300_000, "mcp_pages": 5, "mcp_retry_factor": 100_000}
    Seen(tools=[good.server()])
    table = {"timeout_secs": 1} if "hang" in options.values() else {}
    for _ in range(2):
        seen = Seen(tools=[bad.server(**table), good.server()], config=Config(limits=limits))
        assert "server bad failed" in seen.warnings and reason in seen.warnings
        assert seen.tools == ["s__echo"] and seen.result.ok
    assert len(bad.pids) == 1 and bad.ends()


@pytest.mark.parametrize(
    ("table", "reason"),
    [({"command": "no-such-program"}, "no-such-program"), ({"command": "${NOPE}"}, "NOPE")],
)
def test_a_server_that_cannot_start_is_named(table, reason):
    assert reason in Seen(config=Config(mcp={"s": table})).warnings


def test_idle_servers_stop_and_the_least_recently_used_makes_room():
    a, b, c, kept = (Local(name=name) for name in ("a", "b", "c", "kept"))
    tools = [
        a.server(),
        b.server(),
        c.server(idle_secs=1),
        kept.server(keep_alive=True, idle_secs=1),
    ]
    calls = [call(f"{name}__echo") for name in ("kept", "a", "b", "a", "c")]
    config = Config(limits={"servers_max": 3})
    with ScriptedModel([*calls, "Done."]) as model:
        agent = Agent(model.endpoint, tools=tools, config=config)
        agent.run("Go")
    assert b.ends() and c.ends() and a.running and kept.running
    found = {each.name: each.status() for each in agent.extensions}
    assert (found["a"].state, found["b"].state) == ("running", "ready")
    assert found["a"].memory_bytes > 0 and found["b"].memory_bytes is None
    agent.close()
    assert a.ends() and kept.ends()


def test_agents_that_share_a_definition_do_not_share_its_process():
    local = Local()
    tools = [local.server()]
    script = [call("s__echo"), "Done."] * 2
    with ScriptedModel(script) as model, Agent(model.endpoint, tools=tools) as first:
        first.run("Go")
        with Agent(model.endpoint, tools=tools) as second:
            second.run("Go")
        eventually(lambda: not alive(local.pids[2]))
        assert alive(local.pids[1])


def test_cancelling_a_run_cancels_its_call():
    local = Local("hang")
    with ScriptedModel([call("s__hang")]) as model:
        agent = Agent(model.endpoint, tools=[local.server()])
        stop = threading.Thread(
            target=lambda: eventually(lambda: local.received("tools/call")) and agent.cancel()
        )
        stop.start()
        assert agent.run("Go").status == "cancelled"
    stop.join()
    (cancelled,) = eventually(lambda: local.received("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == local.received("tools/call")[0]["id"]
    agent.close()
    assert local.ends()


def test_no_process_outlives_a_dropped_agent():
    local = Local("spawn", "crash")
    with ScriptedModel([call("s__crash"), call("s__spawn"), "Done."]) as model:
        Agent(model.endpoint, tools=[local.server(keep_alive=True)]).run("Go")
    gc.collect()
    assert local.ends() and eventually(lambda: not alive(int(model.requests[2].last)))


@pytest.mark.parametrize("interrupted", [False, True])
def test_no_process_outlives_the_interpreter(interrupted):
    local = Local("spawn", "hang")
    program = f"""
import signal, sys
from summonr import Agent, Endpoint, McpServer
signal.signal(signal.SIGINT, signal.default_int_handler)
agent = Agent(Endpoint(base_url=sys.argv[1], model="m"), tools=[McpServer("s", {local.command})])
try:
    agent.run("Go")
except KeyboardInterrupt:
    pass
"""
    with ScriptedModel([call("s__spawn"), call("s__hang") if interrupted else "Done."]) as model:
        command = [sys.executable, "-W", "error", "-c", program, model.url]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            if interrupted:
                eventually(lambda: len(local.received("tools/call")) == 2)
                process.send_signal(2)
            assert process.communicate()[1] == b""
    assert not local.running and not alive(int(model.requests[1].last))
