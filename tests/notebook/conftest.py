import os
import queue
import sys

import pytest
from jupyter_client.manager import KernelManager

from summonr.testing import ScriptedModel

# Each test starts with a clean namespace, in its own folder and home, and with its own model.
FRESH = """
%reset -f
import os
os.chdir({folder!r})
os.environ.update(HOME={home!r}, SUMMONR_BASE_URL={url!r}, SUMMONR_MODEL="scripted")
from summonr import *
"""


class Cell:
    """What a front end would show for one cell."""

    def __init__(self):
        self.outputs, self.frames, self.prompts, self.error = {}, [], [], None

    def take(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "error":
            self.error = content
        elif kind == "stream":
            self.outputs[len(self.outputs)] = {"text/plain": content["text"]}
        elif "data" in content:
            id = content.get("transient", {}).get("display_id", len(self.outputs))
            self.outputs[id] = content["data"]
            self.frames.append(content["data"].get("text/html", ""))

    def all(self, kind):
        return [data[kind] for data in self.outputs.values() if kind in data]

    @property
    def html(self):
        (page,) = self.all("text/html")
        return page

    @property
    def text(self):
        return "".join(self.all("text/plain"))


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def run(self, code, *, answers=None, stop_when=None, fails=False):
        """`answers` are typed in turn. The stop button is pressed once `stop_when(cell)`."""
        cell, client = Cell(), self.client
        id = client.execute(code, allow_stdin=answers is not None, stop_on_error=False)
        while True:
            if client.stdin_channel.msg_ready():
                cell.prompts.append(client.get_stdin_msg()["content"])
                if answers:
                    client.input(answers.pop(0))
            if stop_when and stop_when(cell):
                stop_when = self.manager.interrupt_kernel()
            try:
                message = client.get_iopub_msg(timeout=0.01)
            except queue.Empty:
                continue
            if message["parent_header"].get("msg_id") == id:
                cell.take(message)
                if message["content"].get("execution_state") == "idle":
                    assert bool(cell.error) == fails, "\n".join(
                        (cell.error or {}).get("traceback", ())
                    )
                    return cell


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(transport="ipc", ip=str(folder / "k"))
    manager.connection_file = str(folder / "connection.json")
    manager.kernel_spec.argv[0] = sys.executable
    # As in most installations, the kernel's own Python is not on its PATH.
    env = {"HOME": str(folder), "PATH": os.defpath, "LANG": "C.UTF-8"}
    manager.start_kernel(env=env | {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"})
    kernel = Kernel(manager)
    yield kernel
    kernel.client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def script():
    """The replies that the model has yet to give."""
    return []


@pytest.fixture
def model(script):
    with ScriptedModel(lambda _: script.pop(0)) as model:
        yield model
    assert not script


@pytest.fixture
def kernel(shared_kernel, model, workspace, home):
    shared_kernel.run(FRESH.format(folder=str(workspace), home=str(home.parent), url=model.url))
    return shared_kernel
