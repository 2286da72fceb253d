import shutil
import signal
import subprocess

from summonr.testing import reply
from tests.support import eventually, git
from tests.team.support import (
    SUMMON_AGENTS,
    briefs,
    files_on,
    leftovers,
    split,
    stand_in,
    team,
    write,
)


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
