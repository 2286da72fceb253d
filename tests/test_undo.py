import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from summonr import Agent, Config, Session
from summonr.errors import SessionError, WorkspaceError
from summonr.testing import ScriptedModel, call
from summonr.undo import redo, undo
from tests.support import SUMMONR, eventually, git, summonr, write_files
from tests.workspace.test_checkpoints import contents


def sh(command):
    return call("run_command", command=command)


def write(path, content):
    return call("write", path=str(path), content=content)


def turn(*script, prompt="Go", **options):
    with ScriptedModel([*script, "Done."]) as model, Agent(model.endpoint, **options) as agent:
        return agent.run(prompt)


def user(action):
    """A script entry: the user acts while the model thinks, and then it reads a file."""

    def act(request):
        time.sleep(0.03)
        action()
        time.sleep(0.03)
        return call("read", path=".")

    return act


def test_files_and_conversation_go_back_together(repo):
    script = ["Hello.", write("a.py", "x = 1\n"), sh("rm README.md"), "Done.", "Again."]
    with ScriptedModel(script) as model, Agent(model.endpoint) as agent:
        agent.run("First")
        before = contents(repo)
        result = agent.run("Second")
        after = contents(repo)
        assert result.changed == ["README.md", "a.py"]
        assert "-# Project" in result.diff and "+x = 1" in result.diff

        lines = str(agent.undo()).split("\n  ")
        assert lines[:-1] == ['Undid "Second"', "Restored README.md", "Restored a.py"]
        assert contents(repo) == before
        agent.redo()
        assert contents(repo) == after and agent.session.messages[-1].text == "Done."
        agent.undo()
        agent.run("Third")
        assert "First" in str(model.requests[-1].body)
        assert "Second" not in str(model.requests[-1].body)
        with pytest.raises(SessionError, match="no turn to redo"):
            agent.redo()


def test_a_turn_that_only_reads_takes_no_checkpoint(repo, home):
    session = turn(call("read", path="README.md"), sh("ls")).session
    assert not (home / "checkpoints").exists()
    assert undo(session).restored == []
    with pytest.raises(SessionError, match="no turn to undo"):
        undo(session)


def test_stale_snapshot(repo):
    session = turn(write("a.txt", "first")).session
    write_files(repo, {"a.txt": "the user's", "sub/b.txt": "inner"})
    git(repo, "init", "-q", "sub")
    before = contents(repo)
    result = turn(sh("echo agent > a.txt; echo agent > sub/b.txt"), session=session)
    assert result.changed == ["a.txt", "sub/b.txt"]
    undo(session)
    assert contents(repo) == before


def test_undo_deletes(repo):
    write_files(repo, {".gitignore": "*.log\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Ignore")
    write_files(repo, {".gitignore": "data/\n", "out.csv": "1", "data/raw.csv": "2"})
    before = contents(repo)
    result = turn(sh("git reset -q --hard; echo 1 > new.txt; echo 1 > edited.txt"))
    assert result.changed == [".gitignore", "edited.txt", "new.txt"]
    write_files(repo, {"later.txt": "mine", "edited.txt": "mine"})
    mine = {name: contents(repo)[name] for name in ("later.txt", "edited.txt")}

    undone = undo(result.session)
    assert contents(repo) == before | mine
    assert undone.left == {"edited.txt": "it has been changed since"}
    redo(result.session)
    assert (repo / "new.txt").exists() and (repo / "edited.txt").read_text() == "mine"


def test_undo_scope(repo):
    write_files(repo, {"web/a": "old", "api/a": "old"})
    web = turn(sh("echo web > a"), workspace=repo / "web")
    api = turn(sh("echo api > a"), workspace=repo / "api")
    assert web.changed == api.changed == ["a"]
    undo(web.session)
    assert [(repo / name).read_text() for name in ("web/a", "api/a")] == ["old", "api\n"]
    redo(web.session)
    assert [(repo / name).read_text() for name in ("web/a", "api/a")] == ["web\n", "api\n"]


def test_a_change_between_tools_is_the_users(repo):
    write_files(repo, {"early": "old", "late": "old"})
    result = turn(
        sh("echo 1 > agent"),
        user(lambda: write_files(repo, {"mine": "mine", "early": "mine"})),
        call("edit", path="early", old="mine", new="agent"),
        call("edit", path="late", old="old", new="agent"),
        user(lambda: write_files(repo, {"late": "mine"})),
    )
    assert result.changed == ["agent", "early", "late"]
    undone = undo(result.session)
    assert undone.restored == ["agent", "early"] and list(undone.left) == ["late"]
    assert {(repo / name).read_text() for name in ("mine", "early", "late")} == {"mine"}
    assert "not by the turn: mine" in str(undone)


def test_a_deletion_is_the_users_when_no_command_ran(repo):
    result = turn(write("a", "1"), user((repo / "README.md").unlink))
    assert result.changed == undo(result.session).restored == ["a"]


def test_a_file_that_a_command_deleted_returns_though_a_tool_took_its_place(repo):
    before = contents(repo)
    result = turn(sh("rm README.md"), user(lambda: None), write("README.md/a", "1"))
    undo(result.session)
    assert contents(repo) == before


def test_a_background_job_writes_for_the_turn(repo):
    job = call(
        "run_command", command="until [ -e ../go ]; do sleep 0.01; done; : > made", background=True
    )

    def release():
        (repo.parent / "go").touch()
        eventually((repo / "made").exists)

    assert turn(job, user(release)).changed == ["made"]


def test_file_tools_are_undone_outside_the_snapshot(repo, tmp_path, home):
    write_files(repo, {".gitignore": "build/\ndist/\n", "build/a": "old", "../extra/b": "old"})
    before = contents(tmp_path)
    result = turn(
        *(call("edit", path=p, old="old", new="new") for p in ("build/a", "../extra/b")),
        write("dist/c", "new"),
        config=Config(write_roots=(tmp_path / "extra",)),
    )
    assert (result.changed, result.diff) == ([], "")
    assert len(undo(result.session).restored) == 3
    assert contents(tmp_path) == before


def test_a_fork_undoes_after_its_parent_is_deleted(repo, home):
    before = contents(repo)
    parent = turn(sh("rm README.md")).session
    fork = parent.fork()
    parent.delete()
    undo(fork)
    assert contents(repo) == before
    fork.delete()
    assert not list(home.glob("checkpoints/*/*/objects"))


def test_a_turn_whose_checkpoint_is_gone_is_not_half_undone(repo, home):
    session = turn(sh("rm README.md")).session
    next(home.glob("checkpoints/*/*/sessions/*/*.turn")).unlink()
    with pytest.raises(WorkspaceError, match="cannot be restored"):
        undo(session)
    assert len(session.turns) == 1


def test_a_killed_turn_is_undone(repo, home):
    before = contents(repo)
    script = [write("a", "1"), sh("rm README.md; kill -9 $(cat ../pid)")]
    with ScriptedModel(script) as model:
        (home / "config.toml").write_text(
            f'[endpoint.m]\nbase_url = "{model.url}"\nmodel = "m"\n'
            "[limits]\ncheckpoint_beat_secs = 0.1\n"
        )
        command = ["sh", "-c", 'echo $$ > ../pid; exec "$0" m -p Go', SUMMONR]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    time.sleep(0.25)
    write_files(repo, {"mine": "after the crash"})
    after = contents(repo)
    assert undo(Session.last()).restored == ["README.md", "a"]
    assert contents(repo) == before | {"mine": after["mine"]}
    redo(Session.last())
    assert contents(repo) == after


def test_commands_need_no_endpoint(repo):
    session = turn(write("a.txt", "one\n")).session
    turn(sh(r"printf 'two\r\n' > b.txt"), session=session)
    assert "2 files changed" in summonr("diff", "--stat").stdout
    patch = subprocess.run([SUMMONR, "diff", "--turn", "2"], capture_output=True).stdout
    assert b"+two\r\n" in patch and b"a.txt" not in patch
    refused = summonr("diff", "--turn", "9")
    assert refused.returncode == 1 and "no turn 9" in refused.stderr
    assert summonr("undo").stdout.startswith('Undid "Go"\n  Restored b.txt\n  If you edited')
    assert sorted(os.listdir(repo)) == [".git", "README.md", "a.txt"]
    assert '"restored":["b.txt"]' in summonr("redo", "--session", session.id, "--json").stdout


@pytest.mark.parametrize(
    "again", [call("edit", path="a", old="agent", new="again"), sh("echo again >> a")]
)
def test_a_users_edit_between_two_of_the_turns_is_not_lost(repo, again):
    edit = user(lambda: write_files(repo, {"a": "agent\nmine\n"}))
    result = turn(write("a", "agent\n"), edit, again)
    assert result.changed == ["a"]
    assert undo(result.session).left == {"a": "you changed it while the turn ran"}
    assert "mine" in (repo / "a").read_text()


def test_a_users_edit_that_a_command_built_on_is_not_lost_for_good(repo):
    edit = user(lambda: write_files(repo, {"README.md": "mine\n"}))
    session = turn(sh("touch a"), edit, sh("echo agent >> README.md")).session
    (note,) = undo(session).notes
    assert (repo / "README.md").read_text() == "# Project\n"
    turn(write("b", "1"), session=session)
    assert undo(session).notes == []
    session.delete()
    assert Path(note.partition(" is in ")[2], "README.md").read_text() == "mine\nagent\n"
