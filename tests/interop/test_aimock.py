"""Tool calls on every wire, from a mock server that others wrote."""

import json
import re
import subprocess

import pytest

from summonr import Agent, Endpoint
from tests.interop.counterparts import node, npm
from tests.wire.support import WIRES

CONTENT = 'naïve "quotes" and 🙂\n'
CALLS = [
    {"name": "write", "arguments": {"path": "a.txt", "content": CONTENT}},
    {"name": "stock", "arguments": {"item": "bolt"}},
]
FIXTURES = [
    {"match": {"toolResultContains": "12 of bolt"}, "response": {"content": "Twelve bolts."}},
    {
        "match": {"userMessage": "Count", "hasToolResult": False, "toolName": "stock"},
        "response": {"content": "On it.", "reasoning": "Two steps.", "toolCalls": CALLS},
    },
]


def stock(item: str) -> str:
    """Count an item."""
    return f"12 of {item}"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    fixtures = tmp_path_factory.mktemp("aimock") / "fixtures.json"
    fixtures.write_text(json.dumps({"fixtures": FIXTURES}))
    program = [node() / "node", npm("@copilotkit/aimock") / "llmock"]
    command = [*program, "--strict", "--port=0", "--chunk-size=1", f"--fixtures={fixtures}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            yield next(filter(None, found))[0]
        finally:
            server.kill()


@pytest.mark.parametrize("wire", WIRES)
def test_parallel_calls_run_and_their_results_go_back(url, wire, workspace):
    version = "v1beta" if wire == "gemini" else "v1"
    endpoint = Endpoint(base_url=f"{url}/{version}", model="mock", wire=wire)
    events = list(Agent(endpoint, tools=[stock]).stream("Count the bolts"))

    assert events[-1].result.text == "Twelve bolts."
    assert (workspace / "a.txt").read_text("utf-8") == CONTENT
    assert "".join(event.text for event in events if event.type == "reasoning") == "Two steps."
    assert not [event for event in events if event.type == "retrying"]
