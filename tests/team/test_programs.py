"""Workers that are other programs, played by shell scripts."""

import asyncio
import signal
import subprocess

import pexpect
import pytest

from summonr import Config, Team
from tests.support import alive, eventually, write_files
from tests.team.support import SUMMON_AGENTS, files_on, plan, split, stand_in, team, write


@pytest.mark.parametrize(
    ("vendor", "program", "flags"),
    [
        ("claude", "claude", "--strict-mcp-config -p --permission-mode bypassPermissions"),
        ("codex", "codex", "summon-agents.enabled=false exec --json -s workspace-write"),
        ("copilot", "copilot", "summon-agents --allow-all-tools --no-ask-user"),
        ("cursor", "cursor-agent", "-p --force --trust"),
    ],
)
def test_each_vendor_gets_its_flags_and_the_brief_as_text(
    repo, tmp_path, monkeypatch, vendor, program, flags
):
    script = f"""said="$* $(cat)"
case $said in *"Your lane"*) printf %s "$said" > main.txt ;; *) echo '{split("a")}' ;; esac"""
    stand_in(tmp_path, monkeypatch, program, script)
    monkeypatch.setenv("SUMMON_AGENT_VENDOR", vendor)
    result = team().run(text := "Print $(touch run) `touch run` 'é' \\n;")
    assert result.ok and not result.notes
    assert flags in (said := (repo / "main.txt").read_text()) and text in said
    assert files_on(repo, "main") == {"main.txt"}


@pytest.mark.parametrize(("keys", "seen"), [([], ":"), (["ANTHROPIC_API_KEY"], "key:url")])
def test_claude_spends_the_plan_unless_its_endpoint_names_the_key(
    repo, tmp_path, monkeypatch, keys, seen
):
    script = 'printf %s "$ANTHROPIC_API_KEY:$ANTHROPIC_BASE_URL" > a.txt'
    stand_in(tmp_path, monkeypatch, "claude", script)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "url")
    config = Config(endpoint={"claude": {"env_keys": keys}})
    assert Team(vendor="claude", config=config).run(plan("a")).ok
    assert (repo / "a.txt").read_text() == seen


def test_loops_stashes_crashes_and_escapes_of_programs_are_caught(repo, tmp_path, monkeypatch):
    script = f"""case $(cat) in
*"lane: loop"*) echo $$ > {tmp_path}/pid; while :; do echo again; sleep 0.1; done ;;
*"lane: busy"*) while :; do date +%s%N >> busy.txt; sleep 0.1; done ;;
*"lane: stash"*) touch stash.txt; git -C . stash -u ;;
*"lane: out"*) touch out.txt {repo}/out.txt ;;
esac"""
    stand_in(tmp_path, monkeypatch, "claude", script)
    limits = {"lane_idle_secs": 1, "lane_secs": 2}
    loop, busy, stash, out = (
        team(None, limits, vendor="claude").run(plan("loop", "busy", "stash", "out")).lanes
    )
    assert loop.state == busy.state == "hung"
    assert "lane_secs" in busy.reason and "lane_idle_secs" in loop.reason
    assert not alive(int((tmp_path / "pid").read_text()))
    assert "exited 1" in stash.reason and "share one stash" in stash.reason
    assert "out.txt changed in your own checkout" in out.reason
    assert team().open_command("loop")[-2:] == ["--resume", loop.session]


def test_an_attended_worker_is_steered_through_open_and_merged_when_it_exits(
    repo, tmp_path, monkeypatch, tmux
):
    stand_in(tmp_path, monkeypatch, "claude", 'echo "ready $KEY"; read word; echo $word > a.txt')
    monkeypatch.setenv("KEY", "inherited")
    monkeypatch.setenv("TERM", "xterm")
    setup = f'setup = "until [ -e {tmp_path}/go ]; do sleep 0.05; done"'
    write_files(repo, {".summonr/check.toml": setup})

    def attach():
        eventually(lambda: team().runs())
        with pexpect.spawn(SUMMON_AGENTS[0], [*SUMMON_AGENTS[1:], "open"], timeout=30) as terminal:
            terminal.expect("Waiting for the worker")
            (tmp_path / "go").touch()
            terminal.expect("ready inherited")
            terminal.sendline("steered")
            terminal.expect(pexpect.EOF)

    async def main():
        slow = team(None, {"lane_idle_secs": 0.01}, vendor="claude", approve=lambda _: True)
        run = slow.arun(plan("a"), attended=True)
        return await asyncio.gather(run, asyncio.to_thread(attach))

    assert asyncio.run(main())[0].ok
    assert (repo / "a.txt").read_text() == "steered\n"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_worker_in_tmux_does_not_outlive_its_team(
    repo, tmp_path, monkeypatch, tmux, model, number, status
):
    pid = tmp_path / "pid"
    stand_in(tmp_path, monkeypatch, "codex", f"echo $$ > {pid}; echo thinking; exec sleep 100")
    command = [*SUMMON_AGENTS, "run", "--plan", "-", "--vendor", "codex"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as run:
        run.stdin.write(b"Build it.")
        run.stdin.close()
        eventually(lambda: any(r.triage and r.triage.activity == "thinking" for r in team().runs()))
        assert team().status().triage.tmux
        run.send_signal(number)
    assert (run.returncode, team().status().status) == (status, "interrupted")
    eventually(lambda: not alive(int(pid.read_text())))


def test_a_workers_session_is_stored_as_it_starts(repo, model, cast):
    cast["a"] = [lambda _: eventually(lambda: team().status().lanes[0].session) and write("a.txt")]
    assert team(model, {"team_look_secs": 600}).run(plan("a")).ok
