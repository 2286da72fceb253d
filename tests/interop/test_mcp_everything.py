"""The reference server of the MCP project, over each transport."""

import os
import socket
import subprocess

import pytest

from summonr import Config, McpServer
from summonr.events import ToolProgress
from summonr.testing import call
from tests.extend.mcp.support import Seen
from tests.interop.counterparts import node, npm
from tests.support import eventually


@pytest.fixture(scope="module")
def command():
    return [
        node() / "node",
        npm("@modelcontextprotocol/server-everything") / "mcp-server-everything",
    ]


def use(tool, **arguments):
    return call("mcp", tool=f"e__{tool}", arguments=arguments)


def test_tools_progress_images_roots_and_forms(command, workspace):
    asked = []
    seen = Seen(
        call("mcp", query="get-sum"),
        use("get-sum", a=2, b=3),
        use("trigger-long-running-operation", duration=1, steps=2),
        use("get-tiny-image"),
        use("get-roots-list"),
        use("trigger-elicitation-request"),
        tools=[McpServer("e", command)],
        config=Config(limits={"mcp_schema_bytes": 1000}),
        answer=lambda question: asked.append(question) or {"name": "A name"},
    )
    assert seen.tools == ["mcp"] and all(event.ok for event in seen.finished), seen.outputs
    schema, total, _, _, roots, form = seen.outputs
    assert '"e__get-sum"' in schema and "is 5" in total and workspace.as_uri() in roots
    assert "1/2\n" in [event.text for event in seen.events if isinstance(event, ToolProgress)]
    assert seen.finished[3].images[0].media_type == "image/png"
    assert "A name" in form and [question.source for question in asked] == ["e"]


def test_prompts_and_resources(command):
    prompt = "/e:args-prompt Oslo @e:demo://resource/static/document/features.md"
    sent = Seen(prompt=prompt, tools=[McpServer("e", command)]).requests[0].last
    assert sent.startswith("What's weather in Oslo") and "# Everything Server" in sent


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
def test_remote_transports(command, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*command, transport], env=os.environ | {"PORT": str(port)}) as process:
        try:
            eventually(is_up)
            server = McpServer("e", url=f"http://127.0.0.1:{port}/{path}", tools=["echo"])
            assert Seen(call("e__echo", message="hi"), tools=[server]).outputs == ["Echo: hi"]
        finally:
            process.kill()
