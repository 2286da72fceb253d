"""The embedded endpoint on real llama.cpp, with SmolLM2-135M."""

import json
import subprocess

import httpx2
import psutil
import pytest

from summonr import Agent, ConfigError
from tests.interop.counterparts import gguf, pip
from tests.support import SUMMONR, alive, eventually

QUESTION = "What is the capital of France?"


@pytest.fixture(autouse=True)
def llama(home, monkeypatch):
    (packages,) = pip("xllamacpp").parents[1].glob("lib/*/site-packages")
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    (home / "config.toml").write_text(
        "[endpoint.embedded]\ncontext_window = 4096\nmax_tokens = 64\nbody.temperature = 0"
    )


def server_of(pid=None):
    (child,) = (c for c in psutil.Process(pid).children() if "embedded" in str(c.cmdline()))
    return child


@pytest.mark.parametrize("killed", [False, True])
def test_the_command_streams_an_answer_and_leaves_no_process(killed):
    command = [SUMMONR, "embedded", "--model", gguf(), "--json", "-p", QUESTION]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        events = map(json.loads, process.stdout)
        first = next(event for event in events if event["type"] == "text")
        server = server_of(process.pid)
        if killed:
            process.kill()
        else:
            rest = list(events)
            deltas = [first["text"], *(event["text"] for event in rest if event["type"] == "text")]
            assert len(deltas) > 1 and "Paris" in "".join(deltas)
    assert process.returncode == (-9 if killed else 0)
    eventually(lambda: not alive(server.pid))


def test_the_server_is_on_loopback_behind_its_key_and_stays_between_runs():
    with Agent("embedded", model=str(gguf()), builtin_tools=[]) as agent:
        assert "Paris" in agent.run(QUESTION).text
        server = server_of()
        (socket,) = (c for c in server.net_connections() if c.status == psutil.CONN_LISTEN)
        assert socket.laddr.ip == "127.0.0.1"
        url = f"http://127.0.0.1:{socket.laddr.port}/v1/chat/completions"
        assert httpx2.post(url, json={"messages": []}).status_code == 401
        assert agent.run("And of Italy?").usage.cached
        assert server_of() == server
    eventually(lambda: not alive(server.pid))


def test_a_cut_file_is_reported_in_llama_cpps_words(workspace):
    with gguf().open("rb") as whole:
        (workspace / "cut.gguf").write_bytes(whole.read(4_000_000))
    with pytest.raises(ConfigError, match=r"could not load .*cut\.gguf.*corrupted or incomplete"):
        Agent("embedded", model="cut.gguf").run(QUESTION)
