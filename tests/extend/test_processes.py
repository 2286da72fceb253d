"""What extensions cost when unused, and that none of their processes is left behind."""

import contextlib
import gc
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from summonr import Agent
from summonr.testing import ScriptedModel, call
from tests.extend.mcp.support import Local
from tests.support import SUMMONR, alive, eventually, summonr, write_files

LANGUAGE_SERVER = Path(__file__).parent / "lsp" / "language_standin.py"
LINGER = "sleep 60 & echo $! >> ~/pids; wait"


def pids():
    file = Path.home() / "pids"
    return [*Local().pids, *map(int, file.read_text().split() if file.exists() else [])]


def configure(home, model, servers, more=""):
    table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in Local().table.items())
    text = f"[endpoint.local]\nbase_url = '{model.url}'\nmodel = 'scripted'\n"
    text += "".join(f"[mcp.s{number}]\n{table}" for number in range(servers))
    (home / "config.toml").write_text(text + more)


def test_ten_servers_and_a_hundred_skills_start_nothing_while_unused(home, monkeypatch):
    write_files(home, {f"skills/s{number}/SKILL.md": "Help" for number in range(100)})
    with ScriptedModel(["Listed.", "Hello."]) as model:
        configure(home, model, 10)
        with Agent("local") as agent:
            agent.run("Cache the tool lists")
        started = pids()
        monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        done = summonr("local", "-p", "Hi")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "summonr.extend.mcp" in imported and not imported & {"mcp", "yaml", "pydantic"}
    assert pids() == started and {"skill", "s0__echo", "s9__echo"} <= set(model.requests[1].tools)


@contextlib.contextmanager
def busy_agent(home, workspace, last):
    """A script that starts an MCP server, a language server, a job and a hook, then does `last`."""
    write_files(workspace, {"a.toy": "text\n"})
    language = ["sh", "-c", 'echo $$ >> ~/pids; exec "$@"', "-", sys.executable, "-S"]
    language += [LANGUAGE_SERVER, "pull", home / "lsp.log"]
    more = (
        f"[lsp.toy]\ncommand = {json.dumps(language, default=str)}\nextensions = ['.toy']\n"
        f"[hooks]\nuser_prompt = {{ command = '{LINGER}', background = true }}\n"
        "[limits]\njob_start_secs = 0.05\n"
    )
    calls = [
        call("s0__echo"),
        call("lsp", action="diagnostics", path="a.toy"),
        call("run_command", command=LINGER, background=True),
    ]
    with ScriptedModel([calls, last]) as model:
        configure(home, model, 1, more)
        yield
    assert '["echo", {}]' in model.requests[1].messages[2].text
    eventually(lambda: not any(map(alive, pids())))


def running(count):
    eventually(lambda: sum(map(alive, pids())) == count)


@pytest.mark.parametrize("ending", ["closed", "dropped"])
def test_no_process_outlives_an_agent_that_is(ending, home, workspace):
    with busy_agent(home, workspace, "Done."):
        agent = Agent("local")
        agent.run("Go")
        running(4)
        if ending == "closed":
            agent.close()
        else:
            del agent
            gc.collect()


def test_no_process_outlives_a_cancelled_agent(home, workspace):
    last = call("run_command", command=LINGER)
    with busy_agent(home, workspace, last), ThreadPoolExecutor() as pool:
        agent = Agent("local")
        run = pool.submit(agent.run, "Go")
        running(5)
        agent.cancel()
        assert run.result().status == "cancelled"
        del agent, run
        gc.collect()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_no_process_outlives_an_interrupted_command(number, home, workspace):
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    # A shell starts its background jobs, such as a test run, with SIGINT ignored.
    quiet["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with (
        busy_agent(home, workspace, call("run_command", command=LINGER)),
        subprocess.Popen([SUMMONR, "local", "-p", "Go"], **quiet) as process,
    ):
        running(5)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait() == 128 + number
        eventually(lambda: not any(alive(child.pid) for child in family))
