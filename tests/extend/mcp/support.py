import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path

from summonr import Agent, McpServer
from summonr.events import Notice, ToolFinished
from summonr.testing import ScriptedModel
from summonr_cli import main
from tests.support import alive, eventually

STANDIN = str(Path(__file__).with_name("standin.py"))


def command(name, *args):
    """A subcommand, run in this process. A new one would spend a second importing `mcp`."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main.invoke(main.load(name), [*map(str, args)], name)
    texts = (stream.buffer.getvalue().decode() for stream in (out, err))
    return subprocess.CompletedProcess(args, status, *texts)


class Local:
    """A stand-in server's definition, and the record of what its processes received."""

    def __init__(self, *tools, name="s", **options):
        self.name, self.record = name, Path.home() / f"{name}.jsonl"
        options |= {"tools": tools or ["echo"], "record": str(self.record)}
        self.command = [sys.executable, "-SI", STANDIN, json.dumps(options)]
        self.table = {"command": self.command[0], "args": self.command[1:]}

    def server(self, **table):
        return McpServer(self.name, self.command, **table)

    def received(self, method):
        lines = self.record.read_text().split("\n")[:-1] if self.record.exists() else []
        return [entry for entry in map(json.loads, lines) if entry.get("method") == method]

    @property
    def pids(self):
        return [entry["pid"] for entry in self.received("started")]

    @property
    def running(self):
        return any(map(alive, self.pids))

    def ends(self):
        return eventually(lambda: not self.running)


class Seen:
    """One run of a new agent, whose model makes `calls` in turn."""

    def __init__(self, *calls, prompt="Go", **options):
        self.events = []
        options = {"builtin_tools": [], "on_event": self.events.append} | options
        with ScriptedModel([*calls, "Done."]) as model, Agent(model.endpoint, **options) as agent:
            self.result = agent.run(prompt)
        self.requests, self.tools = model.requests, model.requests[0].tools
        self.finished = [event for event in self.events if isinstance(event, ToolFinished)]
        self.outputs = [event.output for event in self.finished]
        notices = [event for event in self.events if isinstance(event, Notice)]
        self.warnings = "\n".join(each.text for each in notices if each.level == "warning")
