"""Sync and async callers, cancellation, and what is left afterwards."""

import asyncio
import contextvars
import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from summonr import Agent, Budget, SessionError, events
from summonr.testing import ScriptedModel, call, reply
from tests.support import SLOW, alive, eventually, pid_of_slow


def test_jupyter_sync_call_inside_a_running_loop():
    async def cell():
        return Agent(model.endpoint).run("Hi").text

    with ScriptedModel(["Hello."]) as model:
        assert asyncio.run(cell()) == "Hello."


def test_closed_loop():
    with ScriptedModel(["1", "2", "3", "4"]) as model, ThreadPoolExecutor() as pool:
        agent = Agent(model.endpoint)
        results = [asyncio.run(agent.arun("a")), asyncio.run(agent.arun("b")), agent.run("c")]
        results.append(pool.submit(agent.run, "d").result())
    assert [result.text for result in results] == ["1", "2", "3", "4"]


def test_early_exit_from_ten_streams_leaves_no_task():
    async def peek():
        async for event in Agent(model.endpoint).astream("Go"):
            if isinstance(event, events.ToolStarted):
                break

    async def main():
        await asyncio.gather(*(peek() for _ in range(10)))
        async with asyncio.timeout(30):
            while len(asyncio.all_tasks()) > 1:
                await asyncio.sleep(0.01)

    with ScriptedModel(lambda _: SLOW) as model:
        asyncio.run(main())
    assert len(model.requests) == 10
    assert not [child for child in psutil.Process().children() if child.name() == "sleep"]


@pytest.mark.parametrize("held", [False, True])
def test_a_run_straight_after_a_break_works(workspace, held):
    async def main():
        streams = [agent.astream("Go")]
        async for event in streams[0] if held else streams.pop():
            if isinstance(event, events.ToolStarted):
                break
        return await agent.arun("Again")

    write = call("write", path="never", content="")
    with ScriptedModel([write, "Fine.", write, "Fine."]) as model:
        agent = Agent(model.endpoint)
        assert asyncio.run(main()).text == "Fine."
        streams = [agent.stream("Go")]
        for event in streams[0] if held else streams.pop():
            if isinstance(event, events.ToolStarted):
                break
        assert agent.run("Again").text == "Fine."
    assert not (workspace / "never").exists()


def test_an_overlapping_run_raises_and_the_first_goes_on():
    with ScriptedModel(["Only."]) as model:
        agent = Agent(model.endpoint)
        stream = agent.stream("Go")
        next(stream)
        with pytest.raises(SessionError, match="already running"):
            agent.run("Me too")
        assert list(stream)[-1].result.text == "Only."


def test_cancel_stops_the_tool_and_keeps_history_and_usage(workspace):
    with ScriptedModel([[call("read", path="."), SLOW], "Back."]) as model:
        agent = Agent(model.endpoint)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(agent.run, "Go")
            pid = pid_of_slow(workspace)
            agent.cancel()
            result = running.result()
        assert (result.status, result.exit_code, result.changed) == ("cancelled", 3, ["pid"])
        assert result.usage.total > 0
        eventually(lambda: not alive(pid))
        assert agent.run("Again").ok
    roles = [message.role for message in model.requests[1].messages]
    assert roles == ["user", "assistant", "tool", "tool", "user"]
    assert "unknown" in model.requests[1].messages[3].text


def test_cancelling_the_task_raises_and_leaves_the_agent_usable(workspace):
    async def main():
        task = asyncio.create_task(agent.arun("Go"))
        pid = await asyncio.to_thread(pid_of_slow, workspace)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        eventually(lambda: not alive(pid))
        return await agent.arun("Again")

    with ScriptedModel([SLOW, "Back."]) as model:
        agent = Agent(model.endpoint)
        assert asyncio.run(main()).text == "Back."


@pytest.mark.parametrize(
    "run", ["agent.run('Go')", "asyncio.run(cell())", "asyncio.run(agent.arun('Go'))"]
)
def test_ctrl_c_ends_the_command_and_leaves_the_agent_usable(workspace, run):
    code = f"""
import asyncio, signal, sys
from summonr import Agent, Endpoint
signal.signal(signal.SIGINT, signal.default_int_handler)
agent = Agent(Endpoint(base_url=sys.argv[1], model="m"))
async def cell():
    agent.run("Go")
try:
    {run}
except KeyboardInterrupt:
    print(agent.run("Again").text)
"""
    with ScriptedModel([SLOW, "Back."]) as model:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", code, model.url], **pipes) as child:
            pid = pid_of_slow(workspace)
            child.send_signal(signal.SIGINT)
            assert child.communicate() == (b"Back.\n", b"")
    assert not alive(pid)


def test_the_time_budget_ends_a_silent_request():
    with ScriptedModel(lambda _: reply("Late.", delay=60)) as model:
        result = Agent(model.endpoint, budget=Budget(secs=0.2)).run("Go")
    assert (result.status, result.exit_code) == ("budget", 3)


def test_steering_reaches_the_next_request_and_keeps_the_turn_going():
    def on_event(event):
        if isinstance(event, events.ToolFinished):
            agent.steer("Use tabs.")
        elif event == events.TextDelta("Finished."):
            agent.steer("And the docs.")

    with ScriptedModel([call("read", path="."), "Finished.", "Docs too."]) as model:
        agent = Agent(model.endpoint, on_event=on_event)
        assert agent.run("Go").text == "Docs too."
    assert [request.last for request in model.requests[1:]] == ["Use tabs.", "And the docs."]


def test_an_async_call_runs_sync_tools_on_a_worker_with_the_callers_context():
    user, seen = contextvars.ContextVar("user"), []

    def whoami() -> str:
        """Name the user."""
        assert threading.current_thread() is not threading.main_thread()
        return user.get()

    async def on_event(event):
        seen.append(event.type)

    async def main():
        user.set("first")
        await Agent(model.endpoint, tools=[whoami], on_event=on_event).arun("Go")

    with ScriptedModel([call("whoami"), "Done."]) as model:
        asyncio.run(main())
    assert model.requests[1].last == "first" and seen[-1] == "finished"


def test_an_error_in_on_event_cancels_the_run_and_is_raised(workspace):
    def on_event(event):
        if isinstance(event, events.ToolStarted):
            raise KeyError("mine")

    with ScriptedModel([call("write", path="never", content="")]) as model, pytest.raises(KeyError):
        Agent(model.endpoint, on_event=on_event).run("Go")
    assert not (workspace / "never").exists()


def test_a_dropped_agent_leaks_no_job_socket_or_file(workspace):
    job = call(
        "run_command", command="echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 60", background=True
    )
    with ScriptedModel([job, "Started."]) as model:
        agent = Agent(model.endpoint)
        agent.run("Go")
        pid = pid_of_slow(workspace)
        assert alive(pid)
        del agent
        gc.collect()
        eventually(lambda: not alive(pid))
        me = psutil.Process()
        assert not [file for file in me.open_files() if ".summonr" in file.path]
        eventually(lambda: not [c for c in me.net_connections() if c.raddr])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_an_agent():
    with ScriptedModel(["Parent.", "Child."]) as model:
        Agent(model.endpoint).run("Go")
        child = multiprocessing.get_context("fork").Process(
            target=Agent(model.endpoint).run, args=["Go"]
        )
        child.start()
        child.join()
    assert child.exitcode == 0


def test_exit_in_an_async_callback_does_not_kill_the_background_loop():
    async def on_event(event):
        sys.exit(2)

    with ScriptedModel(["Alive."]) as model:
        with pytest.raises(SystemExit):
            Agent(model.endpoint, on_event=on_event).run("Go")
        assert Agent(model.endpoint).run("Go").text == "Alive."


def test_stop_iteration_in_a_sync_tool_does_not_hang_an_async_run():
    def first() -> int:
        return next(iter([]))

    with ScriptedModel([call("first"), "Done."]) as model:
        asyncio.run(Agent(model.endpoint, tools=[first]).arun("Go"))
    assert "StopIteration" in model.requests[1].last


def test_what_a_cancelled_sync_tool_goes_on_to_write_can_be_undone(workspace):
    def late():
        agent.cancel()
        threading.Event().wait(0.2)
        (workspace / "late").touch()

    with ScriptedModel([call("late")]) as model:
        agent = Agent(model.endpoint, tools=[late])
        assert agent.run("Go").changed == ["late"]


def test_a_cancelled_request_counts_against_the_budget():
    def cancel_and_dawdle(request):
        agent.cancel()
        return reply("Late.", delay=60)

    with ScriptedModel(cancel_and_dawdle) as model:
        agent = Agent(model.endpoint, budget=Budget(tokens=100_000))
        usage = agent.run("Go").usage
    assert usage.estimated and agent.budget.spent_tokens == usage.total > 100
