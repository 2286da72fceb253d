"""Slow runs of the real command: an editor that gives up, kills at random, and the interface."""

import asyncio
import random
import shutil
import signal
import subprocess
import threading

import pexpect
import pytest

from summonr.testing import reply
from tests.support import eventually, git
from tests.team.conftest import cast, model, no_tmux, tmux  # noqa: F401
from tests.team.support import (
    SUMMON_AGENTS,
    briefs,
    editor,
    files_on,
    leftovers,
    plan,
    shell,
    split,
    stand_in,
    team,
    write,
)

# ruff: noqa: F811


def test_a_run_outlives_its_mcp_call_and_its_server(repo, model, cast):
    go, heard = threading.Event(), []
    cast["triage"] = [split("a", "b")]
    cast["b"] = [lambda _: go.wait(30) and shell("touch b.txt stray")]
    subprocess.run([*SUMMON_AGENTS, "init", "--vendor", "summonr"], check=True)

    async def until(status):
        await asyncio.to_thread(eventually, lambda: team().status().status == status)

    async def main():
        async with editor(repo, heard) as ask:
            assert "plan is empty" in await ask("agents", plan=" ")
            summoned = asyncio.ensure_future(ask("agents", plan="Make a and b.", review=True))
            await asyncio.to_thread(eventually, lambda: "a: clean. a.txt" in heard)
            summoned.cancel()
            go.set()
            await until("blocked")
            assert "outside its lane" in await ask("status")
            go.clear()
            cast["b"] = [lambda _: go.wait(30) and "Done."]
            resolved = asyncio.ensure_future(ask("resolve", slug="b", correction="-Stay in."))
            await until("running")
            resolved.cancel()
        go.set()
        await until("review")
        async with editor(repo, heard) as ask:
            assert "Landed on main" in await ask("merge")
            assert "none is left" in await ask("abort")
            assert "Nothing to remove" in await ask("gc")

    asyncio.run(main())
    assert files_on(repo, "main") == {"a.txt", "b.txt"}


def test_kill_9_at_each_stage_loses_nothing_and_redoes_no_finished_lane(
    repo, model, cast, tmp_path, monkeypatch
):
    base, fuse = git(repo, "rev-parse", "main"), tmp_path / "fuse"
    (file := tmp_path / "plan.md").write_text("Make a and b.")
    fuse.write_text("never")
    # It lets the chosen git command finish, and kills the team before that hears of it.
    killer = f'{shutil.which("git")} "$@"; s=$?; read f < {fuse}'
    killer += '\ncase "$*" in *"$f"*) kill -9 $PPID;; esac; exit $s'
    stand_in(tmp_path, monkeypatch, "git", killer)
    check = f"grep -qv verdict {fuse} || kill -9 $PPID; test -f integration.txt"

    def killed(at="never", when=None):
        fuse.write_text(f"{at}\n")
        with subprocess.Popen([*SUMMON_AGENTS, "run", "--plan", file, "--check", check]) as run:
            if when:
                eventually(when)
                run.kill()
        fuse.write_text("never")
        assert run.returncode == -signal.SIGKILL
        (state,) = team().runs()
        assert state.status == "interrupted"
        assert at == "--ff-only" or git(repo, "rev-parse", "main") == base
        return state.stage

    cast["triage"] = cast["b"] = cast["integration"] = [reply("Late.", delay=60)]
    assert killed(when=lambda: model.requests) == "triage"
    cast["triage"] = [split("a", "b", integration="Join.")]
    assert killed("worktree add -q --no-checkout --no-track -b summonr-team-") == "triage"
    cast["b"] = [write("b.txt"), reply("Late.", delay=60)]
    ready = lambda: [(x.ok, x.changed) for x in team().status().lanes]  # noqa: E731
    assert killed(when=lambda: ready() == [(True, ["a.txt"]), (False, ["b.txt"])]) == "lanes"
    cast["b"] = []
    assert killed("Merge lane b") == "merge"
    assert killed(when=lambda: briefs(model, "integration")) == "lanes"
    del cast["integration"]
    assert killed("verdict") == "check"
    assert killed("--ff-only") == "land"

    result = team(model).resume()
    assert result.status == "done" and result.verified
    assert files_on(repo, "main") == {"a.txt", "b.txt", "integration.txt"}
    assert [len(briefs(model, slug)) for slug in ("a", "b", "integration")] == [1, 2, 2]
    assert not leftovers(repo) and not git(repo, "status", "--porcelain")


@pytest.mark.parametrize("seed", range(4))
def test_kills_at_random_git_commands_lose_nothing(repo, model, cast, tmp_path, monkeypatch, seed):
    chance, fuse, count = random.Random(seed), tmp_path / "fuse", tmp_path / "count"
    cast["triage"] = [split("a", "b", integration="Join.")]
    cast["a"], cast["b"] = [shell("touch a.txt")], [shell("touch b.txt")]
    cast["integration"], cast["repair"] = [shell("touch joined")], [shell("touch mended")]
    base, real = git(repo, "rev-parse", "main"), shutil.which("git")
    killer = f'echo >> {count}; [ $(wc -l < {count}) = "$(cat {fuse})" ] && kill -9 $PPID'
    stand_in(tmp_path, monkeypatch, "git", f'{killer}\nexec {real} "$@"')
    command = [*SUMMON_AGENTS, "run", "--plan", "-", "--check", "test -f mended"]
    wanted, workers = {"a.txt", "b.txt", "joined", "mended"}, {}

    while not (runs := team().runs()) or not runs[0].over:
        assert git(repo, "rev-parse", "main") == base or files_on(repo, "main") == wanted
        for lane in (x for run in runs for x in run.lanes if x.ok):
            workers.setdefault(lane.slug, len(briefs(model, lane.slug)))
        count.write_text("")
        fuse.write_text(str(chance.randint(5, 160)))
        done = subprocess.run(command, input=b"Make them.", capture_output=True)
        fuse.write_text("")
        assert done.returncode in (0, -9), done.stdout + done.stderr

    team().gc()
    assert len(runs) == 1 and files_on(repo, "main") == wanted
    assert {slug: len(briefs(model, slug)) for slug in workers} == workers
    assert not leftovers(repo) and not git(repo, "status", "--porcelain")


def test_a_built_in_worker_is_attended_in_the_interface_and_resumed(repo, model, tmux, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")

    def open_and_leave(expected):
        with pexpect.spawn(SUMMON_AGENTS[0], [*SUMMON_AGENTS[1:], "open"], timeout=30) as terminal:
            terminal.expect(expected)
            while terminal.expect([pexpect.EOF, pexpect.TIMEOUT], timeout=2):
                terminal.sendeof()

    def attend():
        eventually(lambda: any(x.tmux and x.changed for r in team().runs() for x in r.lanes))
        open_and_leave("Done.")

    async def main():
        run = team().arun(plan("a"), attended=True, review=True)
        return await asyncio.gather(run, asyncio.to_thread(attend))

    assert asyncio.run(main())[0].status == "review"
    open_and_leave("Done.")
    assert team().merge().ok and files_on(repo, "main") == {"a.txt"}
