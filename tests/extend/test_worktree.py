"""Isolated work takes its hooks, servers and programs along, and leaves the checkout alone."""

import json
import sys
from pathlib import Path

from summonr import Agent, Plugin
from summonr.testing import ScriptedModel, call
from tests.extend.lsp.test_lsp import STANDIN
from tests.extend.mcp.support import Local
from tests.support import alive, eventually, write_files

PROJECT = "${CLAUDE_PROJECT_DIR}"


def test_a_plugin_in_a_worktree_is_not_pointed_at_the_users_checkout(repo, tmp_path):
    local, log = Local("about", "roots"), tmp_path / "log"
    note = ["-c", f'echo "$0 $CLAUDE_PROJECT_DIR $PWD" >> {log}; exec "$@"', PROJECT]
    hook = {"type": "command", "command": "sh", "args": [*note, "true"]}
    toy = {
        "command": "sh",
        "args": [*note, sys.executable, "-S", STANDIN, "pull", str(tmp_path / "lsp.log")],
        "extensionToLanguage": {".toy": "toy"},
    }
    manifest = {
        "hooks": {"PreToolUse": [{"matcher": "Write", "hooks": [hook]}]},
        "mcpServers": {"s": {"command": "sh", "args": [*note, *local.command]}},
        "lspServers": {"toy": toy},
    }
    files = {".claude-plugin/plugin.json": json.dumps(manifest), "bin/where": "#!/bin/sh\npwd"}
    write_files(kit := tmp_path / "kit", files)
    (kit / "bin/where").chmod(0o755)
    calls = [
        call("run_command", command="where"),
        call("kit-s__roots"),
        call("write", path="a.toy", content="BAD\n"),
    ]
    with (
        ScriptedModel([*calls, "Written.", "done", "Back."]) as model,
        Agent(model.endpoint, tools=[Plugin(kit)]) as agent,
    ):
        assert agent.run_goal("Write it", check="test -f a.toy", worktree=True).ok
        agent.run("And here?")
        eventually(lambda: not any(map(alive, local.pids)))
    tree, roots, written = (request.last for request in model.requests[1:4])
    assert tree != str(repo) and Path(tree).as_uri() in roots and "BAD is here" in written
    listing, *used = log.read_text().splitlines()
    assert listing == f"{repo} {repo} {repo}" and used == [f"{tree} {tree} {tree}"] * 3
