"""The real claude, codex and copilot programs, each as a lane's worker, on a scripted model."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from summonr.testing import ScriptedModel, call
from tests.interop import counterparts
from tests.support import write_files

COMMAND = "echo made > made.txt"
CODEX = """\
model = "scripted"
model_provider = "local"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, apps = false }}
[model_providers.local]
name = "local"
base_url = "{url}"
env_key = "DUMMY_KEY"
wire_api = "responses"
"""
VENDORS = {
    "claude": ("@anthropic-ai/claude-code", call("Bash", command=COMMAND)),
    "codex": ("@openai/codex", call("exec_command", cmd=COMMAND)),
    "copilot": ("@github/copilot", call("bash", command=COMMAND, description="Make it")),
}
# Claude Code does not work unattended for root, so root runs it as an ordinary user.
UNPRIVILEGED = """\
#!/bin/sh
chown -R 65534 "$HOME"
setpriv --reuid=65534 --regid=65534 --clear-groups claude "$@"; status=$?
chown -R 0 "$HOME"; exit $status
"""


@pytest.mark.parametrize("tmux", [False, True])
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_real_program_does_the_triage_and_completes_a_lane(vendor, tmux):
    package, action = VENDORS[vendor]
    if tmux and not shutil.which("tmux"):
        pytest.skip("needs tmux")

    def answer(request):
        said = "\n".join(message.text for message in request.messages)
        if "# Your lane" not in said:
            lanes = [{"slug": "made", "instructions": "Make it.", "files": ["made.txt"]}]
            return json.dumps({"lanes": lanes, "how_to_run": "cat made.txt"})
        acted = any(message.role == "tool" for message in request.messages)
        return action if request.tools and not acted else "All made."

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as name,
        tempfile.TemporaryDirectory(dir="/tmp") as sockets,  # tmux refuses one that changes hands.
        ScriptedModel(answer) as model,
    ):
        home, project = Path(name), Path(name, "project")
        files = {".codex/config.toml": CODEX.format(url=model.url), "project/plan.md": "Make it."}
        files[".summonr/config.toml"] = 'endpoint.claude.env_keys = ["ANTHROPIC_API_KEY"]'
        write_files(home, files)
        folders = counterparts.npm(package), counterparts.node(), os.environ["PATH"]
        env = {
            "HOME": name,
            "TMUX_TMPDIR": sockets,
            "LANG": "C.UTF-8",
            "PATH": os.pathsep.join(map(str, folders)),
            "SUMMON_DISABLE_TMUX": str(int(not tmux)),
            "DUMMY_KEY": "dummy",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": model.url,
            "COPILOT_MODEL": "scripted",
        }
        if vendor == "claude" and os.getuid() == 0:
            (wrapper := home / "worker").write_text(UNPRIVILEGED)
            wrapper.chmod(0o755)
            env["SUMMON_AGENT_BIN"] = str(wrapper)

        def run(*args):
            done = subprocess.run(args, cwd=project, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        team = sys.executable, "-m", "summonr_cli.team"
        run("git", "init", "-qb", "main")
        run(*team, "init", "--host", vendor)  # The worker must not start this server.
        run("git", "add", ".")
        run("git", "-c", "user.name=Test", "-c", "user.email=t@example.com", "commit", "-qmStart")
        flags = "--plan", "plan.md", "--vendor", vendor, "--check", "test -f made.txt", "--json"
        result = json.loads(run(*team, "run", *flags))

        assert result["verified"] and result["how_to_run"] == "cat made.txt"
        assert "All made." in result["lanes"][0]["text"]
        assert run("git", "show", "main:made.txt") == "made\n"
        assert not any("summon_" in tool for request in model.requests for tool in request.tools)
        stored = "".join(str(path) for path in home.glob(f".{vendor}/**/*"))
        assert result["lanes"][0]["session"] in stored  # So `open` can resume it.
