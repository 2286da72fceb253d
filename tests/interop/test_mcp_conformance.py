"""The client scenarios of the MCP conformance suite. As a program, this file is the client."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import httpx2
import pytest

from summonr import Agent, McpServer
from summonr.testing import ScriptedModel, call
from tests.interop.counterparts import node, npm
from tests.support import ROOT

PASSING = """
initialize tools_call sse-retry auth/metadata-default auth/metadata-var1 auth/metadata-var2
auth/metadata-var3 auth/basic-cimd auth/scope-from-www-authenticate auth/scope-from-scopes-supported
auth/scope-omitted-when-undefined auth/scope-step-up auth/scope-retry-limit
auth/token-endpoint-auth-basic auth/token-endpoint-auth-post auth/token-endpoint-auth-none
auth/pre-registration auth/2025-03-26-oauth-metadata-backcompat
auth/2025-03-26-oauth-endpoint-fallback auth/resource-mismatch auth/offline-access-scope
auth/offline-access-not-supported auth/client-credentials-jwt auth/client-credentials-basic
"""


def conformance(*args):
    program = [node() / "node", npm("@modelcontextprotocol/conformance") / "conformance"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([*program, *args], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("scenario", PASSING.split())
def test_scenario(scenario):
    client = shlex.join([sys.executable, __file__])
    done = conformance("client", "--command", client, "--scenario", scenario)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_docs_list_every_other_scenario():
    listed = re.findall(r"^  - (\S+)", conformance("list", "--client").stdout, re.M)
    docs = (ROOT / "docs/mcp.md").read_text()
    assert [name for name in listed if f"`{name}`" not in docs] == PASSING.split()


def settings(url, scenario, context):
    """The `oauth` table that a user of this scenario's server would write."""
    if scenario.endswith("metadata-backcompat"):
        return {"check_issuer": False}
    if scenario != "auth/basic-cimd" and "client_id" not in context:
        return {}
    metadata = httpx2.get(urljoin(url, "/.well-known/oauth-protected-resource/mcp")).json()
    oauth = {"issuer": metadata["authorization_servers"][0]}
    oauth |= {key: context[key] for key in ("client_id", "client_secret") if key in context}
    if "private_key_pem" in context:
        Path("key.pem").write_text(context["private_key_pem"])
        oauth["private_key_file"] = os.path.abspath("key.pem")
        oauth["algorithm"] = context["signing_algorithm"]
    if scenario == "auth/basic-cimd":
        oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return oauth | ({"grant": "client_credentials"} if "credentials" in scenario else {})


def client(url):
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    server = McpServer(
        "c",
        url=url,
        oauth=settings(url, os.environ["MCP_CONFORMANCE_SCENARIO"], context),
        open_url=lambda page: httpx2.get(page, follow_redirects=True),
    )

    def call_each_tool(request):
        is_first = request.last == "Go" and request.tools
        return [call(name, a=2, b=3) for name in request.tools] if is_first else "Done."

    with ScriptedModel(call_each_tool) as model:
        Agent(model.endpoint, tools=[server], builtin_tools=[], on_event=print).run("Go")


if __name__ == "__main__":
    client(sys.argv[-1])
