import asyncio
import gc
import json
import shutil
import sys
from pathlib import Path

import pytest

from summonr import Agent, Config, ConfigError, Policy
from summonr.events import Notice
from summonr.extend.lsp import LanguageServer
from summonr.extend.plugins import Plugin
from summonr.testing import ScriptedModel, call
from summonr.tools.patch import apply_patch
from tests.support import alive, eventually, write_files

STANDIN = str(Path(__file__).with_name("language_standin.py"))
QUICK = {"lsp_settle_secs": 0.05}


class Toy:
    """An agent's view of the stand-in server, and the stand-in's log."""

    def __init__(self, log):
        self.log, self.notices, self.agents = log, [], []

    def command(self, mode="pull"):
        return [sys.executable, "-S", STANDIN, mode, str(self.log)]

    def server(self, mode="pull", extensions=(".toy",), **more):
        return LanguageServer(self.command(mode), extensions, **{"name": "toy"} | more)

    def run(self, *calls, limits=(), **options):
        """What the model reads back from each call."""
        options.setdefault("tools", [self.server()])
        options.setdefault("config", Config(limits=QUICK | dict(limits)))
        with ScriptedModel([*calls, "Done."]) as model:
            self.agents.append(Agent(model.endpoint, on_event=self._note, **options))
            assert self.agents[-1].run("Work").ok
        self.first = model.requests[0]
        return [request.last for request in model.requests[1:]]

    def logged(self, key):
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [entry for entry in map(json.loads, lines) if key in entry]

    def running(self):
        return [entry["pid"] for entry in self.logged("pid") if alive(entry["pid"])]

    def _note(self, event):
        if isinstance(event, Notice):
            self.notices.append(event.text)


@pytest.fixture
def toy(tmp_path):
    yield (made := Toy(tmp_path / "log"))
    for agent in made.agents:
        agent.close()


def diagnose(path="a.toy"):
    return call("lsp", action="diagnostics", path=path)


def edit(old, new):
    return call("edit", path="a.toy", old=old, new=new)


@pytest.mark.parametrize("mode", ["pull", "push"])
def test_diagnostics_come_worst_first_with_columns_in_characters(toy, workspace, mode):
    write_files(workspace, {"é b.toy": "\ufeffMEH\r\n😀 BAD\r\n", "clean.toy": "fine\n"})
    found, clean = toy.run(diagnose("é b.toy"), diagnose("clean.toy"), tools=[toy.server(mode)])
    assert found == "é b.toy:2:3: error X1: BAD is here\né b.toy:1:1: hint X1: MEH is here"
    assert clean == "No diagnostics found."


@pytest.mark.parametrize("mode", ["pull", "push"])
def test_an_edit_reports_only_the_problems_that_it_brings(toy, workspace, mode):
    write_files(workspace, {"a.toy": "one\nold BAD\n"})
    _, moved, added, fixed, created = toy.run(
        call("read", path="a.toy"),
        edit("one", "zero MEH\none"),
        edit("one", "new BAD"),
        edit("new BAD", "one"),
        call("write", path="b.toy", content="IFFY\n"),
        tools=[toy.server(mode)],
    )
    assert "New problems" not in moved + fixed
    assert added.endswith("\n\nNew problems, from toy:\na.toy:2:5: error X1: BAD is here")
    assert created.endswith("b.toy:1:1: warning X1: IFFY is here")


def test_a_patch_reports_the_problems_of_each_file(toy):
    patch = "*** Begin Patch\n*** Add File: a.toy\n+BAD\n*** Add File: b.toy\n+IFFY\n*** End Patch"
    (answer,) = toy.run(call("apply_patch", patch=patch), tools=[toy.server(), apply_patch])
    assert answer.endswith("error X1: BAD is here\nb.toy:1:1: warning X1: IFFY is here")


def test_definition_and_references_see_what_a_command_changed(toy, workspace):
    write_files(workspace, {"a.toy": "😀 lib.area\n", "lib.toy": "def area\n"})
    ask = {"path": "a.toy", "symbol": "lib.area()", "line": 1}
    *_, definition, references = toy.run(
        diagnose("lib.toy"),
        call("run_command", command="printf '\\ndef area\\n' > lib.toy"),
        call("lsp", action="definition", **ask),
        call("lsp", action="references", **ask),
    )
    assert definition == "lib.toy:2:5: def area"
    assert references == "a.toy:1:7: 😀 lib.area\nlib.toy:2:5: def area"


def test_the_policy_bounds_what_the_tool_reads(toy, workspace):
    write_files(workspace, {"a.toy": "area\n", "../outside.toy": "area hidden\n"})
    ask = call("lsp", action="references", path="a.toy", symbol="area")
    found, refused = toy.run(ask, diagnose("../outside.toy"), policy=Policy(read_roots=[workspace]))
    assert found == "a.toy:1:1: area"
    assert "Do not try to get around this" in refused


def test_bad_questions_are_explained_and_start_nothing(toy, workspace):
    write_files(workspace, {"a.toy": "area\n", "big.toy": "x" * 100})
    answers = toy.run(
        diagnose("a.py"),
        diagnose("gone.toy"),
        diagnose("big.toy"),
        call("lsp", action="definition", path="a.toy"),
        call("lsp", action="definition", path="a.toy", symbol="area", line=2),
        call("write", path="notes.md", content="BAD"),
        limits={"lsp_file_bytes": 50},
    )
    causes = ["No language server", "does not exist", "over the limit", "Give symbol", "on line 2"]
    assert all(cause in answer for cause, answer in zip(causes, answers, strict=False))
    assert not toy.logged("pid")


def test_a_silent_server_is_not_taken_for_a_clean_file(toy, workspace):
    write_files(workspace, {"a.toy": "BAD\n"})
    silent, unable = toy.run(
        diagnose(),
        call("lsp", action="definition", path="a.toy", symbol="BAD"),
        tools=[toy.server("silent")],
        limits={"lsp_push_secs": 0.05},
    )
    assert "toy has said nothing" in silent
    assert "No server can find definition" in unable


def test_long_lists_are_cut_and_old_files_are_closed(toy, workspace):
    write_files(workspace, {"a.toy": "BAD\n" * 5, "b.toy": ""})
    limits = {"lsp_results": 2, "lsp_open_files": 1}
    assert toy.run(diagnose(), diagnose("b.toy"), limits=limits)[0].endswith("here\n[3 more]")
    assert "textDocument/didClose" in [entry["method"] for entry in toy.logged("method")]


@pytest.mark.parametrize("mode", ["pull", "push"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("CRASH", "exited with status 1: the parser fell over"),
        ("NOISE", "no Content-Length"),
        ("HUGE", "over limits.lsp_message_bytes"),
    ],
)
def test_a_server_that_breaks_is_named_and_started_again(toy, workspace, mode, text, cause):
    write_files(workspace, {"a.toy": text, "b.toy": "BAD"})
    failed, recovered = toy.run(diagnose(), diagnose("b.toy"), tools=[toy.server(mode)])
    assert "The language server toy failed" in failed and cause in failed
    assert recovered == "b.toy:1:1: error X1: BAD is here"


def test_a_server_that_hangs_is_named_and_ended(toy, workspace):
    write_files(workspace, {"a.toy": "HANG"})
    (answer,) = toy.run(diagnose(), tools=[toy.server(timeout_secs=0.5)])
    assert "toy failed: it did not answer within timeout_secs (0.5)" in answer
    eventually(lambda: not toy.running())


def test_edits_go_on_without_a_server_that_cannot_start(toy, workspace):
    writes = [call("write", path=f"{n}.toy", content="x") for n in range(3)]
    toy.run(*writes, tools=[LanguageServer("no-such-server --stdio", ["toy"])])
    assert len(list(workspace.glob("*.toy"))) == 3
    first, second = toy.notices
    assert "no-such-server failed: Cannot start" in first
    assert "Later edits will not be checked" in second


def test_one_tool_asks_every_server_of_a_file(toy, workspace):
    write_files(workspace, {"a.toy": "BAD"})
    tools = [LanguageServer("absent", [".toy", ".x"]), toy.server()]
    (answer,) = toy.run(diagnose(), tools=tools)
    assert answer.startswith("a.toy:1:1: error X1: BAD is here\nThe language server absent failed")
    assert toy.first.tools.count("lsp") == 1


def test_an_idle_server_stops(toy, workspace):
    write_files(workspace, {"a.toy": ""})
    toy.run(diagnose(), tools=[toy.server(idle_secs=0.05)])
    eventually(lambda: not toy.running())
    assert [entry["method"] for entry in toy.logged("method")][-2:] == ["shutdown", "exit"]


def test_servers_max_stops_the_least_recently_used(toy, workspace):
    write_files(workspace, {"a.toy": "", "a.two": ""})
    tools = [toy.server(), toy.server(extensions=[".two"])]
    toy.run(diagnose(), diagnose("a.two"), tools=tools, limits={"servers_max": 1})
    eventually(lambda: toy.running() == [toy.logged("pid")[1]["pid"]])


@pytest.mark.parametrize("ending", ["closed", "dropped"])
def test_no_server_outlives_its_agent_or_ends_with_another(toy, workspace, ending):
    write_files(workspace, {"a.toy": ""})
    shared = toy.server()
    toy.run(diagnose(), tools=[shared])
    toy.run(diagnose(), tools=[shared])
    _, second = toy.running()
    if ending == "closed":
        toy.agents[0].close()
    else:
        del toy.agents[0]
    eventually(lambda: gc.collect() is not None and toy.running() == [second])


def test_a_cancelled_run_returns_and_closing_ends_a_stuck_server(toy, workspace):
    write_files(workspace, {"a.toy": "HANG"})

    async def cancelled(agent):
        running = asyncio.create_task(agent.arun("Work"))
        await asyncio.to_thread(
            eventually, lambda: toy.log.exists() and "HANG" in toy.log.read_text()
        )
        agent.cancel()
        return await running

    with (
        ScriptedModel([diagnose()]) as model,
        Agent(model.endpoint, tools=[toy.server()], config=Config()) as agent,
    ):
        assert asyncio.run(cancelled(agent)).status == "cancelled"
    eventually(lambda: not toy.running())


def test_a_plugins_server_gets_its_settings_and_no_provider_key(toy, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key-for-a-test")
    program, *args = toy.command()
    server = {
        "command": program,
        "args": args,
        "extensionToLanguage": {".toy": "toylang"},
        "env": {"WHERE": "${CLAUDE_PLUGIN_ROOT}/x", "LEVEL": "${user_config.level}"},
        "initializationOptions": {"fast": True},
        "settings": {"toy": {"style": "terse"}},
        "diagnostics": False,
        "maxRestarts": 3,
    }
    root = workspace.parent / "kit"
    write_files(root, {".lsp.json": json.dumps({"toy": server})})
    own = {"kit-toy": {"env": {"MORE": "1"}, "user_config": {"level": 2}}}
    written, found = toy.run(
        call("write", path="a.toy", content="BAD"),
        diagnose(),
        tools=[Plugin(root)],
        config=Config(lsp=own, limits=QUICK),
    )
    assert "BAD is here" in found and "New problems" not in written
    env = toy.logged("env")[0]["env"]
    assert (env["WHERE"], env["LEVEL"], env["MORE"]) == (f"{root}/x", "2", "1")
    assert "OPENAI_API_KEY" not in env
    sent = {entry["method"]: entry["params"] for entry in toy.logged("params")}
    assert sent["initialize"]["initializationOptions"] == {"fast": True}
    assert sent["textDocument/didOpen"]["textDocument"]["languageId"] == "toylang"
    assert toy.logged("result")[0]["result"] == ["terse", None]
    assert toy.logged("error")[0]["error"]["code"] == -32601


@pytest.mark.parametrize(
    ("more", "modules", "offered"),
    [({}, {}, True), ({"enabled": False}, {}, False), ({}, {"lsp": False}, False)],
)
def test_the_config_names_servers_and_none_starts_unasked(toy, more, modules, offered):
    table = {"command": toy.command(), "extensions": ["toy"]} | more
    toy.run(tools=[], config=Config(lsp={"toy": table}, modules=modules))
    assert ("lsp" in toy.first.tools) == offered
    assert not toy.logged("pid")


def test_a_cloned_project_cannot_name_a_server(toy, workspace):
    program, *args = toy.command()
    server = {"command": program, "args": args, "extensionToLanguage": {".toy": "toy"}}
    table = f'[lsp.toy]\ncommand = {json.dumps(toy.command())}\nextensions = [".toy"]\n'
    files = {".lsp.json": json.dumps({"toy": server}), ".summonr/config.toml": table}
    write_files(workspace, files)
    toy.run(call("write", path="a.toy", content="BAD"), tools=[], config=Config.load())
    assert "lsp" not in toy.first.tools and not toy.logged("pid")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"command": "x", "extension": [".py"]}, "unknown key 'lsp.py.extension'.*'extensions'"),
        ({"command": "x"}, r"\[lsp.py\] needs a command and extensions"),
        ({"command": "x 'y", "extensions": [".py"]}, "cannot split the command"),
        ({"command": "x", "extensions": ".py"}, "Wrong value for lsp.py.extensions"),
    ],
)
def test_a_wrong_table_is_named(table, message):
    with ScriptedModel([]) as model, pytest.raises(ConfigError, match=message):
        Agent(model.endpoint, config=Config(lsp={"py": table})).run("Work")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_sandbox_confines_the_server(toy, workspace, home):
    shutil.copy(STANDIN, workspace)
    write_files(workspace, {"a.toy": "BAD"})
    script = f"touch {home.parent}/out; exec {sys.executable} language_standin.py pull log"
    tools = [LanguageServer(["sh", "-c", script], [".toy"])]
    assert "BAD is here" in toy.run(diagnose(), tools=tools, policy=Policy(sandbox=True))[0]
    assert not (home.parent / "out").exists()
