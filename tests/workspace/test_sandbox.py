import asyncio
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from summonr import Agent, Config, Policy
from summonr.errors import WorkspaceError
from summonr.testing import ScriptedModel, call
from summonr.workspace.sandbox import seatbelt
from summonr.workspace.shell import Shell
from tests.support import alive, git, write_files


def sandboxed(workspace, **rules):
    config = Config(limits={"kill_grace_secs": 0.1})
    policy = Policy(sandbox=True, **rules).merged(config, workspace)
    return Shell(workspace, config, policy, session_id="s", withheld=tuple)


@pytest.fixture
def box(workspace):
    """Makes a function that tells whether a command succeeds under the given rules."""

    def make(**rules):
        shell = sandboxed(workspace, **rules)
        return lambda command: asyncio.run(shell.run(command, timeout=30)).status == 0

    try:
        assert make()("true")
    except WorkspaceError as error:
        pytest.skip(str(error))
    return make


@pytest.fixture
def outside(tmp_path):
    write_files(tmp_path, {"outside/file": "theirs"})
    return tmp_path / "outside"


def test_writes_stay_in_the_workspace_roots_and_private_temp(box, outside, tmp_path):
    (extra := tmp_path / "extra").mkdir()
    works = box(write_roots=[extra], read_roots=[outside])
    assert works(f"touch mine {extra}/too $TMPDIR/kept") and works("test -e $TMPDIR/kept")
    assert Path("mine").exists() and (extra / "too").exists()
    assert not box()("test -e $TMPDIR/kept")
    assert works(f"cat {outside}/file") and not works(f"touch {outside}/new")
    assert not works(f"ln -s {outside}/file link && echo x > link")
    assert not box()("test -w /etc") and (outside / "file").read_text() == "theirs"


def test_read_roots_are_enforced(box, outside, workspace, monkeypatch):
    Path("bin").symlink_to(outside)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{workspace / 'bin'}")
    Path("docs").mkdir()
    works = box(read_roots=["docs"])
    assert works("touch docs/page")
    assert not works(f"cat {outside}/file") and not works(f"cat {__file__}")
    assert works("python -c 'import json, pytest'")


def test_read_only_holds_for_checks_too(box):
    assert not box(read_only=True)("touch file") and not Path("file").exists()


def test_credentials_are_out_of_reach(box, home):
    write_files(home.parent, {".summonr/credentials.toml": "key", ".ssh/id": "key"})
    Path(".env").write_text("key")
    roots = {"write_roots": [home.parent]}
    assert box(**roots)("grep key .env && grep key ~/.ssh/id")
    assert not box(**roots)(f"grep key {home}/credentials.toml")
    assert not box(strict=True, **roots)("grep key .env || grep key ~/.ssh/id")


def test_git_works_but_its_hooks_and_config_stay(box, repo):
    works = box()
    assert works("touch a && git add a && git commit -qm Inside")
    assert git(repo, "log", "-1", "--format=%s") == "Inside"
    assert not works("touch .git/hooks/pre-commit || git config a.b c || mv .git moved")


@pytest.mark.parametrize("network", [None, True])
def test_network_is_off_unless_allowed(box, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert box(network=network)(connect) == bool(network)


def test_job_in_the_sandbox_is_tracked_and_killed(box):
    import psutil

    def sleepers(request):
        found.extend(
            p.pid for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())
        )
        return call("run_command", job=1, kill=True)

    found, mark = [], f"60.{os.getpid()}"
    with ScriptedModel(
        [call("run_command", command=f"sleep {mark} &"), sleepers, "Done."]
    ) as model:
        Agent(model.endpoint, policy=Policy(sandbox=True)).run("Go")
    assert "was killed" in model.requests[2].last and found and not any(map(alive, found))


@pytest.mark.skipif(sys.platform == "darwin", reason="Seatbelt is always there")
@pytest.mark.parametrize("stand_in", [None, "#!/bin/sh\necho not permitted >&2; exit 1"])
def test_nothing_runs_without_a_working_sandbox(workspace, tmp_path, monkeypatch, stand_in):
    if stand_in:
        (tmp_path / "bwrap").write_text(stand_in)
        (tmp_path / "bwrap").chmod(0o755)
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WorkspaceError, match="not permitted" if stand_in else "install bubblewrap"):
        asyncio.run(sandboxed(workspace).run(": > ran", timeout=30))
    assert not Path("ran").exists()


def test_seatbelt_takes_paths_as_parameters():
    odd = Path('/a") (allow default)')
    _, profile, *parameters = seatbelt({odd: "write", Path("/"): "read"}, None)
    assert parameters == ["-DP0=/", f"-DP1={odd}"]
    assert "(allow default)" not in profile and "network" not in profile
