"""The Harbor agent under Harbor's real `harbor run`, on a task and an environment of our own."""

import json
import os
import shutil
import subprocess

import pytest

from summonr import Usage
from summonr.testing import ScriptedModel, call, reply
from tests.interop.counterparts import _INSTALL_ENV, _once, pip
from tests.support import ROOT, write_files

INSTRUCTION = "- Write 'hi' to \"out.txt\"; $(echo not run) `or this`\nThat is all."
# The installer's own settings, which a task's container would get from its image.
INDEX = ("UV_", "PIP_", "SSL_CERT", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


@pytest.mark.timeout(600)
def test_harbor_installs_runs_and_scores_the_agent(tmp_path):
    if not (shutil.which("curl") and shutil.which("git")):
        pytest.skip("needs curl and git, which Harbor would otherwise install on this machine")
    uv = pip("uv").with_name("uv")
    create = [uv, "venv", "-q", "--python", ">=3.12", "env"]
    harbor = _once("harbor", create, [uv, "pip", "install", "-q", "--python", "env", "harbor"])
    root, task = tmp_path / "container", tmp_path / "task"
    verify = f"#!/bin/bash\ngrep -c hi out.txt > {root}/logs/verifier/reward.txt\n"
    files = {"instruction.md": INSTRUCTION, "task.toml": "", "tests/test.sh": verify}
    write_files(task, files | {"environment/Dockerfile": "FROM scratch\n"})
    env = os.environ | {k: v for k, v in _INSTALL_ENV.items() if k.upper().startswith(INDEX)}
    env |= {
        "PATH": f"{env['PATH']}{os.pathsep}{uv.parent}",
        "PYTHONPATH": f"{ROOT / 'examples'}{os.pathsep}{ROOT / 'tests/interop'}",
        "TRIAL_ROOT": str(root),
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    usage = Usage(input=10, cached=5, output=2)
    write = reply(calls=[call("write", path="out.txt", content="hi\n")], usage=usage)
    with ScriptedModel([write, reply("Done.", usage=usage)]) as model:
        command = [harbor / "env/bin/harbor", "run", "--path", task, "--jobs-dir", "jobs"]
        command += ["--agent", "harbor_agent:Summonr", "--model", "scripted"]
        command += ["--agent-env", f"SUMMONR_BASE_URL={model.url}", "--env", "harbor_trial:Folder"]
        subprocess.run(command, env=env, check=True, stdin=subprocess.DEVNULL)
        (trial,) = (json.loads(p.read_text()) for p in tmp_path.glob("*/jobs/*/*/result.json"))
        assert trial["exception_info"] is None
    assert model.requests[0].last == INSTRUCTION
    assert trial["verifier_result"]["rewards"] == {"reward": 1}
    assert trial["agent_info"]["version"][0].isdigit()
    counts = [trial["agent_result"][f"n_{kind}_tokens"] for kind in ("input", "cache", "output")]
    assert counts == [30, 10, 4]
