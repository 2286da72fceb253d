"""The embedded endpoint, with a stand-in for llama.cpp and a hub of our own."""

import gc
import http.server
import json
import os
import subprocess
import sys
import threading
import types

import psutil
import pytest

from summonr import Agent, AuthError, Config, ConfigError, ProviderError
from summonr.endpoint import choose, remember
from summonr.testing import ScriptedModel
from tests.support import alive, eventually, summonr, write_files

# Answers with its process id and its key.
LLAMA = """
import os, types
from summonr.testing import ScriptedModel

def CommonParams():
    return types.SimpleNamespace(model=types.SimpleNamespace())

def Server(params):
    if b"broken" in open(params.model.path, "rb").read():
        raise SystemExit("tensor data is not within the file")
    def answer(request):
        assert request.headers["authorization"] == "Bearer " + params.api_keys[0]
        if request.last == "Crash":
            os._exit(1)
        return f"{os.getpid()} {params.api_keys[0]}"
    model = ScriptedModel(answer).__enter__()
    return types.SimpleNamespace(listening_address=model.url.removesuffix("/v1"))
"""
FILES = ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-Q8_0.gguf", "README.md"]
WEIGHTS = b"GGUF".ljust(21_000_000)  # The hub's client reads ten megabytes at a time.


@pytest.fixture(autouse=True)
def llama(tmp_path, workspace, monkeypatch, hub):
    write_files(tmp_path, {"site/xllamacpp.py": LLAMA, "project/m.gguf": "GGUF"})
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))


@pytest.fixture
def hub(home, monkeypatch):
    """Has the repository `a/b`. With `stalls` set, a download stops halfway."""
    hub = types.SimpleNamespace(seen=[], stalls=False, over=threading.Event(), cache=home / "hub")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            hub.seen.append(self.path)
            listing = [{"type": "file", "path": name, "size": 1, "oid": "1"} for name in FILES]
            body = WEIGHTS if "/resolve/" in self.path else json.dumps(listing).encode()
            status, body = (200, body) if "/a/b/" in self.path else (404, b"{}")
            self.send_response(status)
            headers = {"content-length": len(body), "etag": "e" * 64, "x-repo-commit": "c" * 40}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET" and body is WEIGHTS and hub.stalls:
                self.wfile.write(body[:11_000_000])
                hub.over.wait()
            elif self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.005], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{httpd.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(hub.cache))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub.cache))
        yield hub
        hub.over.set()
        httpd.shutdown()


def pid(agent):
    return int(agent.run("Hi").text.split()[0])


def test_agents_share_one_process_across_runs_and_the_last_ends_it():
    first, second = Agent("embedded", model="m.gguf"), Agent("embedded", model="./m.gguf")
    served, key = first.run("Hi").text.split()
    process = psutil.Process(int(served))
    assert len(key) >= 32 and key not in str((process.cmdline(), process.environ()))
    first.configure(effort="low")
    assert pid(first) == process.pid
    first.close()
    assert pid(second) == process.pid
    del second
    gc.collect()
    eventually(lambda: not alive(process.pid))


def test_a_change_of_endpoint_unloads_the_model():
    agent = Agent("embedded", model="m.gguf")
    served = pid(agent)
    agent.configure(endpoint=ScriptedModel().endpoint)
    eventually(lambda: not alive(served))


def test_kill_9_ends_the_model_even_after_a_fork():
    script = """if True:
        import os, sys, summonr
        agent = summonr.Agent("embedded", model="m.gguf")
        served = agent.run("Hi").text.split()[0]
        if not os.fork():
            print(served, flush=True)
        sys.stdin.read()
        os._exit(0)"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as user:
        served = int(user.stdout.readline())
        assert alive(served)
        user.kill()
        eventually(lambda: not alive(served))


def test_a_crashed_model_is_reported_and_loaded_again():
    config = Config(limits={"retry_first_secs": 0.05})
    with Agent("embedded", model="m.gguf", config=config) as agent:
        with pytest.raises(ProviderError, match="process has stopped"):
            agent.run("Crash")
        assert alive(pid(agent))


def test_a_name_downloads_once_with_progress_and_then_starts_as_the_last_used(hub):
    done = summonr("embedded", "--model", "a/b", "-p", "Hi")
    assert done.returncode == 0, done.stderr
    assert "m-Q4_K_M.gguf from a/b" in done.stderr and "[##########] 21 of 21 MB" in done.stderr
    eventually(lambda: not alive(int(done.stdout.split()[0])))
    hub.seen.clear()
    with Agent() as agent:
        assert agent.choice.rule == "last used" and pid(agent)
    assert hub.seen == []


def test_a_cancelled_download_stops_and_leaves_no_partial_file(hub):
    hub.stalls = True
    agent = Agent("embedded", model="a/b:q8_0")
    for event in agent.stream("Hi"):
        if event.type == "notice" and event.text.startswith("[#"):
            assert list(hub.cache.rglob("*.incomplete"))
            break
    eventually(lambda: not list(hub.cache.rglob("*.incomplete")))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("a/missing", "Cannot download a/missing: .*404.*Check the name"),
        ("a/b:Q2", r"Name one file as a/b:FILE. It has: m-Q4_K_M.gguf, m-Q8_0.gguf\.$"),
        ("a/typo.gguf", "Cannot read the model .*typo.gguf: No such file"),
        ("page.gguf", "not in the GGUF format"),
        ("broken.gguf", "could not load .*broken.gguf: tensor data is not within the file"),
    ],
)
def test_a_model_that_cannot_be_had_names_the_cause(workspace, model, message):
    write_files(workspace, {"page.gguf": "<html>", "broken.gguf": "GGUF broken"})
    with pytest.raises(ConfigError, match=message), Agent("embedded", model=model) as agent:
        agent.run("Hi")


@pytest.mark.parametrize("text", ['default = "embedded"', "endpoint.embedded.max_tokens = 9", ""])
def test_the_start_rule_never_falls_into_a_download(home, text):
    (home / "config.toml").write_text(text)
    if not text:
        remember(choose("embedded", Config.load()).endpoint, Config.load())
    with pytest.raises(AuthError, match="No model is set up yet"):
        Agent()


def test_a_project_cannot_stand_in_for_the_server_or_the_model(workspace):
    write_files(workspace, {"xllamacpp.py": "raise SystemExit('the project ran')", "a/b": "GGUF"})
    assert Agent("embedded", model="a/b").endpoint.model == "a/b"
    with Agent("embedded", model="./a/b") as agent:
        assert agent.endpoint.model == os.path.abspath("a/b") and pid(agent)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[embedded\]"'):
        Agent("embedded")
