import signal
import subprocess

from summonr.testing import reply
from tests.support import eventually, git
from tests.team.support import SUMMON_AGENTS, briefs, files_on, leftovers, split, team, write


def test_kill_9_in_a_lane_and_in_the_check_redoes_no_finished_lane(repo, model, cast, tmp_path):
    (file := tmp_path / "plan.md").write_text("Make a and b.")
    command = [*SUMMON_AGENTS, "run", "--plan", file, "--check", "kill -9 $PPID"]
    cast["triage"], cast["b"] = [split("a", "b")], [write("b.txt"), reply("Late.", delay=60)]

    def lanes():
        return [(lane.ok, lane.changed) for run in team().runs() for lane in run.lanes]

    with subprocess.Popen(command) as run:
        eventually(lambda: lanes() == [(True, ["a.txt"]), (False, ["b.txt"])])
        run.kill()
    cast["b"] = []
    assert subprocess.run(command).returncode == -signal.SIGKILL
    (state,) = team().runs()
    assert (state.status, state.stage, files_on(repo, "main")) == ("interrupted", "check", set())

    assert team(model, check="test -f b.txt").resume().verified
    assert files_on(repo, "main") == {"a.txt", "b.txt"}
    assert [len(briefs(model, slug)) for slug in ("triage", "a", "b")] == [1, 1, 2]
    assert not leftovers(repo) and not git(repo, "status", "--porcelain")
