"""`summonr acp` under acpx, a client that is built on the protocol's TypeScript library."""

import json
import os
import subprocess

import pytest

from summonr.testing import ScriptedModel, call
from tests.interop import counterparts
from tests.support import SUMMONR


@pytest.mark.parametrize(("flag", "ran"), [("--approve-all", True), ("--deny-all", False)])
def test_acpx_completes_a_turn_with_tool_calls(flag, ran, workspace, home, monkeypatch):
    acpx = counterparts.npm("acpx") / "acpx"
    monkeypatch.setenv("PATH", f"{counterparts.node()}{os.pathsep}{os.environ['PATH']}")
    (home / "policy.toml").write_text('ask = ["touch"]\n')
    calls = [call("write", path="a.txt", content="hello\n"), call("run_command", command="touch b")]
    with ScriptedModel([calls, "Finished."]) as model:
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        monkeypatch.setenv("SUMMONR_MODEL", "scripted")
        command = [acpx, "--agent", f"{SUMMONR} acp", flag, "--format", "json", "exec", "Write it"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    messages = [json.loads(line) for line in done.stdout.splitlines()]
    assert {"stopReason": "end_turn"} in [message.get("result") for message in messages], (
        done.stderr
    )
    assert '"type":"diff"' in done.stdout and "Finished." in done.stdout
    assert (workspace / "a.txt").read_text() == "hello\n"
    assert (workspace / "b").exists() == ran
    assert (done.returncode == 0) == ran
