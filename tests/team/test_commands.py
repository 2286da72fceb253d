import asyncio
import json
import subprocess
import threading
import tomllib

import pytest

from summonr_cli.commands.team import team as group
from summonr_cli.main import invoke
from tests.support import eventually, write_files
from tests.team.support import SUMMON_AGENTS, editor, files_on, shell, split, team, write


@pytest.fixture
def command(capsys):
    def run(*args):
        code = invoke(group, args, "summon-agents")
        return code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("host", "file", "old", "shortcut"),
    [
        ("claude", ".mcp.json", "mcpServers", ".claude/commands/summon-agents.md"),
        ("cursor", ".cursor/mcp.json", "mcpServers", ".cursor/commands/summon-agents.md"),
        ("copilot", ".vscode/mcp.json", "servers", ".github/prompts/summon-agents.prompt.md"),
        ("codex", ".codex/config.toml", "mcp_servers", ".codex/prompts/summon-agents.md"),
    ],
)
def test_init_merges_into_the_editors_file(command, workspace, home, host, file, old, shortcut):
    root, parse = (home.parent, tomllib.loads) if host == "codex" else (workspace, json.loads)
    toml = f'# Mine.\r\n[{old}.other]\r\ncommand = "é"\r\n'
    text = toml if host == "codex" else json.dumps({old: {"other": {"command": "é"}}})
    write_files(root, {file: f"\ufeff{text}"})

    assert command("init", "--host", host)[0] == 0
    first = (root / file).read_text()
    command("init", "--host", host)

    assert (root / file).read_text() == first
    assert (servers := parse(first)[old])["other"] == {"command": "é"}
    assert servers["summon-agents"]["env"] == {"SUMMON_AGENT_VENDOR": host}
    assert ("# Mine." in first) == (host == "codex")
    assert "summon_agents" in (root / shortcut).read_text()


@pytest.mark.parametrize("text", ["{ // mine\n}", "[]", '{"mcpServers": 1}', b"\xff\xfe{\0"])
def test_init_leaves_a_file_that_it_cannot_read(command, workspace, text):
    write_files(workspace, {".mcp.json": text})
    before = (workspace / ".mcp.json").read_bytes()
    code, said = command("init")
    assert code == 1 and ".mcp.json is left as it is" in said
    assert (workspace / ".mcp.json").read_bytes() == before


def test_the_window_shows_a_run_from_another_terminal(repo, model, cast, command, home):
    go, pipes = threading.Event(), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    cast["triage"] = [split("a", "b")]
    cast["b"] = [write("b.txt", "[red]\x1b[2J"), lambda _: go.wait(30) and shell("touch stray")]
    write_files(repo, {"plan.md": "Make a and b."})
    with (home / "config.toml").open("a") as config:
        config.write("team_heartbeat_secs = 0.1\n")

    def start(*args):
        return subprocess.Popen([*SUMMON_AGENTS, *args], text=True, **pipes)

    with start("run", "--plan", "plan.md") as run:
        eventually(lambda: any(r.lanes and r.lanes[1].changed for r in team().runs()))
        now = command("status")[1]
        with start("open", "b") as opened:
            assert any("> write" in line for line in opened.stdout)
            go.set()
            watched = command("watch")[1]
            assert "b: stray" in opened.stdout.read()
        report, progress = run.communicate()

    assert "running" in now and "write b.txt [red]" in now and "\x1b" not in now
    assert run.returncode == 3 and report in watched
    assert "b running (1 file changed)" in progress
    lane = json.loads(command("status", "--json")[1])["lanes"][1]
    assert f"-C {lane['path']} --session {lane['session']}" in command("open")[1]
    assert "Kept run" in command("gc")[1]
    assert "Unmerged work is kept on" in command("abort")[1]


def test_an_mcp_client_runs_a_plan_on_the_server_that_init_registers(repo, model, command):
    command("init", "--vendor", "summonr")
    heard = []

    async def main():
        async with editor(repo, heard) as ask:
            return await ask("agents", plan="Make it.")

    assert "Landed on main" in asyncio.run(main())
    assert "main: clean. main.txt" in heard
    assert files_on(repo, "main") == {"main.txt"}
