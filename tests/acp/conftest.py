import itertools
import json
import subprocess

import pytest

from summonr.testing import ScriptedModel
from tests.support import SUMMONR


class Editor:
    """The client's side of the protocol, as plain JSON lines to the real command."""

    def __init__(self, *flags):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [SUMMONR, "acp", *flags], stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )
        self.updates, self.asked, self.choices = [], [], []
        self._ids = itertools.count(1)

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def start(self, method, **params):
        self.send(id=(id := next(self._ids)), method=method, params=params)
        return id

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        message = json.loads(line)
        if message.get("method") == "session/update":
            self.updates.append(message["params"]["update"])
        elif message.get("method") == "session/request_permission":
            self.asked.append(message["params"])
            self.send(id=message["id"], result={"outcome": self.choices.pop(0)})
        return message

    def finish(self, id):
        while "method" in (message := self.read()) or message["id"] != id:
            pass
        return message.get("result", message.get("error"))

    def ask(self, method, **params):
        return self.finish(self.start(method, **params))

    def new(self, folder, servers=()):
        return self.ask("session/new", cwd=str(folder), mcpServers=servers)["sessionId"]

    def start_prompt(self, session, text, *blocks):
        blocks = [{"type": "text", "text": text}, *blocks]
        return self.start("session/prompt", sessionId=session, prompt=blocks)

    def prompt(self, session, text, *blocks):
        return self.finish(self.start_prompt(session, text, *blocks))

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.of(kind))

    def close(self):
        return self.process.communicate()[1]


@pytest.fixture
def script():
    """The replies that the model has yet to give."""
    return []


@pytest.fixture
def model(script, monkeypatch):
    with ScriptedModel(lambda _: script.pop(0)) as model:
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        monkeypatch.setenv("SUMMONR_MODEL", "scripted")
        yield model
    assert not script


@pytest.fixture
def start():
    """Starts `summonr acp`. Each must end with nothing on stderr once its input closes."""
    editors = []

    def start(*flags):
        editors.append(editor := Editor(*flags))
        editor.hello = editor.ask("initialize", protocolVersion=1)
        return editor

    yield start
    assert [editor.close() for editor in editors if not editor.process.stdout.closed] in ([], [""])


@pytest.fixture
def editor(model, start):
    return start()
