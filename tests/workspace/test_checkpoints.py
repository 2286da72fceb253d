import os
import shutil
import stat
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import Checkpoints, File, workspace_diff
from tests.support import git, write_files


def contents(root, skip=".git"):
    """Every file's bytes and mode, every link's target, and every folder."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != skip]
        for path in (Path(folder, name) for name in folders + files):
            found[str(path.relative_to(root))] = File.read(path)
    return found


class Turns:
    """Shell commands, each recorded as a turn."""

    def __init__(self, root, session="one", **limits):
        self.root = root
        self.checkpoints = Checkpoints(root, Config(limits=limits), session)
        self.told = []

    def run(self, command, keep=()):
        recording = self.checkpoints.begin(self.told.append)
        for path in keep:
            recording.keep(self.root / path)
        began = time.time()
        subprocess.run(command, shell=True, check=True, cwd=self.root, capture_output=True)
        recording.writing(began, time.time())
        self.last = recording.end(self.told.append)
        return self.last

    def undo(self):
        return self.checkpoints.restore(self.last)

    def redo(self):
        return self.checkpoints.restore(self.last, forward=True)

    def round_trip(self, command, look=contents):
        before = look(self.root)
        changes = self.run(command)
        after = look(self.root)
        assert before != after
        assert not self.undo().left and look(self.root) == before
        assert not self.redo().left and look(self.root) == after
        return changes.paths


def test_a_file_that_vanishes_as_undo_copies_it_stops_the_undo(workspace, monkeypatch):
    write_files(workspace, {"a": "old"})
    (turns := Turns(workspace)).run("echo new > a")
    copy = shutil.copy2
    monkeypatch.setattr(shutil, "copy2", lambda old, new, **_: (old.unlink(), copy(old, new)))
    assert turns.undo().restored == ["a"] and (workspace / "a").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "changed"),
    [
        ("chmod 600 a", ["a"]),
        ("chmod +x a; chmod 644 private", ["a", "private"]),
        ("cp -p a ../was; printf B > a; touch -r ../was a", ["a"]),
        ("rm private link", ["link", "private"]),
        ("ln -sfn d link", ["link"]),
        ("rm a; ln -s private a", ["a"]),
        ("rm a; mkdir -p a/b; echo 1 > a/b/c", ["a", "a/b/c"]),
        ("rm -r d; echo 1 > d", ["d", "d/e/f"]),
        ("mv d moved; ln -s moved d", ["d", "d/e/f", "moved/e/f"]),
        ("mv d x; mkdir x/y; mv x/e x/y; mv x d", ["d/e/f", "d/y/e/f"]),
        ("rmdir empty; mkdir -p new/inner", []),
        ("echo 1 > empty/new; rm d/e/f", ["d/e/f", "empty/new"]),
        ("mkdir ':(x)'; echo 1 > ':(x)/*\n é'; echo 1 > ./-n", ["-n", ":(x)/*\n é"]),
        ("git init -q d/e; echo 2 > d/e/f; git init -q d", ["d/e/f"]),
    ],
)
def test_exact_round_trip(workspace, command, changed):
    write_files(workspace, {"a": "A", "private": "p", "d/e/f": b"\0\r\n"})
    (workspace / "private").chmod(0o600)
    (workspace / "link").symlink_to("a")
    (workspace / "empty").mkdir()
    time.sleep(0.03)  # So that no file's time falls inside the turn by chance.
    assert list(Turns(workspace).round_trip(command)) == changed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8(workspace):
    turns = Turns(workspace)
    assert turns.round_trip(r"""echo 1 > "$(printf 'caf\351')" """) == ("caf\ufffd",)
    assert "+1" in turns.checkpoints.compare([turns.last])[1]


def test_a_private_folder_comes_back_private(workspace):
    write_files(workspace, {"keys/a": "1"})
    (workspace / "keys").chmod(0o700)
    turns = Turns(workspace)
    turns.run("rm -r keys")
    turns.undo()
    assert stat.S_IMODE((workspace / "keys").stat().st_mode) == 0o700


def test_the_users_git_settings_do_not_reach_the_store(repo, monkeypatch, tmp_path):
    spy = tmp_path / "spy"
    write_files(tmp_path, {"spy": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    spy.chmod(0o755)
    settings = (
        f"[core]\nautocrlf = true\nfsmonitor = {spy}\nfileMode = false\n"
        f'[filter "x"]\nclean = {spy}\n[diff]\nexternal = {spy}\nnoprefix = true\n'
    )
    write_files(Path.home(), {".gitconfig": settings})
    write_files(repo, {".gitattributes": "* text eol=lf ident filter=x\n", "a": "$Id: 1 $\r\n"})
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_EXTERNAL_DIFF"):
        monkeypatch.setenv(name, str(spy))
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'core.fsmonitor={spy}'")
    turns = Turns(repo)
    turns.round_trip(r"printf 'b\r\n' >> a; chmod +x a")
    assert "+++ b/a\n" in turns.checkpoints.compare([turns.last])[1]
    assert not (tmp_path / "ran").exists()


def test_ignored_files_are_restored_but_never_shown(repo):
    files = {"pkg/.env": "KEY=1", "pkg/build/kept": "1", "pkg/build/junk": "1", "pkg/a.bak": "1"}
    write_files(repo, files | {".gitignore": ".env\nbuild/\n", ".git/info/exclude": "*.bak\n"})
    git(repo, "add", "-f", "pkg/build/kept")
    turns = Turns(repo / "pkg")
    assert turns.round_trip("echo KEY=2 > .env; echo 2 > build/kept; rm a.bak") == ("build/kept",)
    assert "KEY" not in turns.checkpoints.compare([turns.last])[1]
    assert turns.run("echo 2 > build/junk").paths == ()
    assert turns.undo().restored == []


def test_caches_are_left_out(workspace):
    command = "mkdir -p a/__pycache__ node_modules; touch a/__pycache__/b.pyc node_modules/c a/b.py"
    assert Turns(workspace).run(command).paths == ("a/b.py",)


def test_a_workspace_inside_an_ignored_folder(repo):
    write_files(repo, {".gitignore": "scratch\n", "scratch/src/a": "1"})
    assert Turns(repo / "scratch").round_trip("rm -r src") == ("src/a",)


def test_a_linked_worktree_shares_the_store(repo, tmp_path):
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    turns = Turns(tmp_path / "linked")
    assert turns.round_trip("echo 1 > a; git add a; git commit -qm A", look=history) == ("a",)
    assert turns.last.store == Turns(repo).run("true").store
    assert "+++ b/a" in workspace_diff(tmp_path / "linked")
    git(repo, "worktree", "remove", tmp_path / "linked")
    assert "is gone" in turns.undo().notes[0]


def history(root):
    refs = git(root, "for-each-ref", "refs/heads"), git(root, "status", "--porcelain=2", "--branch")
    return contents(root), refs


@pytest.mark.parametrize(
    "command",
    [
        "git reset -q --hard HEAD~",
        "echo 1 > new; git add .; git commit -qm More",
        "git switch -qc topic; git commit -qam More",
        "git stash -q; git switch -q --detach HEAD~",
        "git branch -qD side",
    ],
)
def test_a_moved_branch_comes_back_after_gc(repo, command):
    git(repo, "switch", "-qc", "side")
    git(repo, "commit", "-qm", "Side", "--allow-empty")
    git(repo, "switch", "-q", "main")
    write_files(repo, {"b": "1"})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Second")
    write_files(repo, {"README.md": "uncommitted"})

    def after_gc(root):
        git(root, "reflog", "expire", "--expire=now", "--all")
        git(root, "prune", "--expire=now")
        return history(root)

    Turns(repo).round_trip(command, look=after_gc)
    git(repo, "gc", "-q", "--prune=now")
    git(repo, "fsck")


def test_a_first_commit_is_undone(repo):
    git(repo, "switch", "-q", "--orphan", "fresh")
    Turns(repo).round_trip("echo 1 > a; git add a; git commit -qm First", look=history)


def test_a_branch_that_the_user_moved_since_stays(repo):
    turns = Turns(repo)
    turns.run("git commit -qm Agent --allow-empty")
    git(repo, "commit", "-qm", "Mine", "--allow-empty")
    assert turns.undo().notes == ["Left main in git: it has moved since"]
    assert git(repo, "log", "-1", "--format=%s") == "Mine"


def test_checkpoint_damage(repo, tmp_path, monkeypatch):
    git(repo, "init", "-q", "nested")
    write_files(repo, {"nested/a": "1", "huge": "x" * 200})
    (repo / "link").symlink_to("huge")  # A link is left to git to save.
    before = contents(repo, skip=None)
    # This git kills the checkpoint once it has changed the index, and leaves a lock behind.
    real = shutil.which("git")
    killer = f'#!/bin/sh\n[ "$1" = write-tree ] || exec {real} "$@"\n'
    write_files(tmp_path, {"bin/git": killer + ': > "$GIT_INDEX_FILE.lock"; kill -9 $PPID\n'})
    (tmp_path / "bin/git").chmod(0o755)
    script = (
        "import pathlib, summonr.config as c, summonr.workspace.checkpoints as k\n"
        "k.Checkpoints(pathlib.Path(), c.Config(), 'one').begin(print)"
    )
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert subprocess.run([sys.executable, "-c", script], env=env).returncode == -9

    turns = Turns(repo, checkpoint_file_bytes=100)
    assert turns.round_trip("echo 2 > nested/a") == ("nested/a",)
    turns.undo()
    assert turns.told == ["Too large or unreadable, so undo cannot restore: huge"]
    assert contents(repo, skip=None) == before


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("echo small > huge", {"huge"}),
        ("mv huge moved", {"huge", "moved"}),
        ("cat huge >> small", {"small"}),
        ("mv data visible", {"data/", "visible/raw"}),
    ],
)
def test_what_was_not_saved_is_named_and_never_deleted(workspace, command, left):
    files = {"huge": "x" * 200, "small": "1", ".gitignore": "data\n", "data/raw": "only copy"}
    write_files(workspace, files)
    turns = Turns(workspace, checkpoint_file_bytes=100)
    turns.run(command)
    after = contents(workspace)
    assert turns.undo().left.keys() == left
    assert contents(workspace) == after and min(left) in turns.told[-1]


def test_a_workspace_as_wide_as_home_saves_only_what_file_tools_write():
    write_files(Path.home(), {"a": "old", "b": "old"})
    turns = Turns(Path.home())
    assert turns.run("echo 1 > a; echo 1 > b", keep=["a"]).paths == ("a",)
    assert len(turns.told) == 1 and "whole home folder" in turns.told[0]
    restored = turns.undo()
    assert restored.restored == ["a"] and "whole home folder" in restored.notes[0]


@pytest.mark.parametrize("broken", ["exit 1", "echo No space left on device >&2; exit 128", None])
def test_a_failed_checkpoint_is_announced_and_restores_nothing(repo, tmp_path, monkeypatch, broken):
    turns = Turns(repo)
    turns.run("echo 1 > a")
    write_files(repo, {"a": "the user's"})
    with monkeypatch.context() as patch:
        if broken:
            write_files(tmp_path, {"git": f"#!/bin/sh\n{broken}\n"})
            (tmp_path / "git").chmod(0o755)
        patch.setenv("PATH", str(tmp_path))
        turns.run("echo 2 > a")
    assert len(turns.told) == 1 and turns.told[0].startswith("No checkpoint")
    assert "git" in turns.checkpoints.failure([turns.last])
    assert turns.undo().restored == [] and (repo / "a").read_text() == "2\n"


def test_a_damaged_store_changes_no_file(repo, home):
    turns = Turns(repo)
    turns.run("echo 1 > README.md")
    blob = git(repo, "hash-object", "README.md")
    turns.run("echo 2 > README.md; echo 1 > new")
    next(home.glob(f"checkpoints/*/*/objects/{blob[:2]}/{blob[2:]}")).unlink()
    after = contents(repo)
    with pytest.raises(WorkspaceError, match="cannot be restored"):
        turns.undo()
    assert contents(repo) == after


def test_undo_writes_nothing_through_a_link(workspace, tmp_path):
    write_files(workspace, {"d/a": "1", "../outside/b": "1"})
    turns = Turns(workspace)
    turns.run("rm -r d")
    (workspace / "d").symlink_to(tmp_path / "outside")
    assert turns.undo().left == {"d/a": "its folder is now a link"}
    assert os.listdir(tmp_path / "outside") == ["b"]


def test_a_notebooks_autosave_is_the_users(workspace, monkeypatch):
    write_files(workspace, {"open.ipynb": "1", "edited.ipynb": "1"})
    monkeypatch.setenv("JPY_PARENT_PID", "1")
    command = "echo 2 | tee open.ipynb edited.ipynb new.ipynb"
    assert Turns(workspace).run(command, ["edited.ipynb"]).paths == ("edited.ipynb", "new.ipynb")


def test_only_the_first_checkpoint_of_a_folder_shows_progress(workspace):
    write_files(workspace, {f"d/{n}": str(n) for n in range(5)})
    first, second = (Turns(workspace, name, checkpoint_batch_files=2) for name in ("one", "two"))
    first.run("echo changed > d/1")
    second.run("rm d/1 d/2")
    assert first.told == [f"Saving a checkpoint: {n} of 5 files" for n in (0, 2, 4)]
    assert second.told == []
    first.checkpoints.discard()
    assert second.undo().restored == ["d/1", "d/2"]


def test_git_accepts_what_a_first_checkpoint_writes(workspace, home):
    sizes = (0, 15, 16, 2047, 2048, 1 << 18, *[1 << 20] * 9, (1 << 20) + 1)
    names = ("a.b", "a/b", "a0", "é/z", "z/é", *("n" * length for length in range(1, 12)))
    write_files(workspace, dict(zip(names, map(os.urandom, sizes), strict=True)))
    for name in names:
        os.utime(workspace / name, (1, 1))  # Too old for git to look at the content.
    (workspace / "a0").chmod(0o755)
    assert not Turns(workspace).run("true").paths
    (store,) = home.glob("checkpoints/v1/*/")
    (index,) = store.glob("sessions/one/*.index")
    assert len(list(store.glob("objects/pack/*.idx"))) == 2
    env = os.environ | {"GIT_DIR": store, "GIT_INDEX_FILE": index, "GIT_WORK_TREE": workspace}
    for command in ("fsck --strict", "diff-files --quiet"):
        subprocess.run(["git", *command.split()], env=env, check=True)


def test_a_new_worktree_saves_nothing_twice(repo, tmp_path, home):
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    Turns(repo).run("true")
    saved = set(home.glob("checkpoints/*/*/objects/**/*"))
    Turns(tmp_path / "linked", "two").run("true")
    assert set(home.glob("checkpoints/*/*/objects/**/*")) == saved


def test_many_new_files_in_a_later_turn(workspace):
    paths = Turns(workspace).round_trip("for n in $(seq 150); do echo $n > $n; done")
    assert len(paths) == 150


def test_discard_frees_only_what_nobody_needs(workspace, home):
    kept, dropped = Turns(workspace, "kept"), Turns(workspace, "dropped")
    kept.run("echo 1 > a")
    dropped.run("head -c 500000 /dev/urandom > b")
    dropped.checkpoints.discard()
    assert sum(path.stat().st_size for path in home.rglob("*") if path.is_file()) < 50_000
    assert kept.undo().restored == kept.redo().restored == ["a"]


def test_sessions_share_a_store_at_the_same_time(repo):
    def work(number):
        write_files(repo, {f"{number}/a": f"old {number}"})
        turns = Turns(repo / str(number), str(number))
        paths = turns.round_trip(f"echo {number} > a")
        turns.checkpoints.discard()
        return paths, turns.told

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(12))) == [(("a",), [])] * 12


def test_the_net_of_several_turns(workspace):
    write_files(workspace, {"same": "1\n", "test.sh": "1\n", ".gitignore": "conftest.py\n"})
    (workspace / "test.sh").chmod(0o750)
    turns = Turns(workspace)
    run = [
        turns.run("echo 2 | tee same test.sh temp conftest.py; git init -q"),
        turns.run("echo 1 > same; echo 3 > test.sh; rm temp"),
    ]
    changed, diff = turns.checkpoints.compare(run)
    assert changed == ["test.sh"] and diff.endswith("-1\n+3\n")


def test_a_huge_diff_is_cut(workspace):
    turns = Turns(workspace, diff_bytes=1000)
    changed, diff = turns.checkpoints.compare([turns.run("seq 100000 | tee a > b")])
    assert changed == ["a", "b"] and len(diff) < 1100 and "limits.diff_bytes" in diff


def test_restored_code_does_not_run_from_old_bytecode(workspace):
    write_files(workspace, {"a.py": "x = 1", "__pycache__/a.cpython-311.pyc": "stale"})
    turns = Turns(workspace)
    turns.run("printf 'x = 2' > a.py")
    turns.undo()
    assert os.listdir(workspace / "__pycache__") == []


def test_workspace_diff_shows_new_files_and_leaves_git_alone(repo):
    write_files(repo, {"README.md": "new\n", "d/new": "fresh\n", ".gitignore": ".env", ".env": "K"})
    git(repo, "init", "-q", "nested")
    before = contents(repo, skip=None)
    diff = workspace_diff()
    assert "+fresh" in diff and "-# Project" in diff and "b/.env" not in diff
    assert "README" not in workspace_diff(path="d")
    assert "+++ b/new" in workspace_diff(repo / "d")
    assert contents(repo, skip=None) == before
    with pytest.raises(WorkspaceError, match="--turn session"):
        workspace_diff(Path.home())


@pytest.mark.parametrize("source", ["data/raw", "../elsewhere"])
def test_undo_keeps_the_only_copy_of_a_file_that_was_moved_in(workspace, source):
    write_files(workspace, {".gitignore": "data\n", source: "only copy"})
    turns = Turns(workspace)
    turns.run(f"mv {source} moved")
    assert list(turns.undo().left) == ["moved"]
    assert (workspace / "moved").read_text() == "only copy"


def test_unpacked_and_linked_files_go_though_their_times_are_old(workspace):
    write_files(workspace, {"a": "1", "../packed/b": "2"})
    command = "ln a linked; cp -p a copied; tar c -C ../packed b | tar x"
    assert Turns(workspace).round_trip(command) == ("b", "copied", "linked")


def test_large_files_are_not_all_held_in_memory(workspace):
    size, names = 4 << 20, "abcdefghijkl"
    write_files(workspace, {name: name * size for name in names})
    turns = Turns(workspace)
    tracemalloc.start()
    try:
        turns.run("rm ?", keep=names)
        assert tracemalloc.get_traced_memory()[1] < size
        assert len(turns.undo().restored) == len(names)
        assert tracemalloc.get_traced_memory()[1] < size * len(names)
    finally:
        tracemalloc.stop()
    assert (workspace / "l").read_text() == "l" * size


def test_folders_that_are_not_listed_again_hide_no_change(workspace):
    files = {"a/b/c/f": "1", "a/g": "2", "[x]*/y/f": "3", "z/y/f": "4", "z/y/out/keep": "5"}
    write_files(workspace, files | {".gitignore": "out\n"})
    turns = Turns(workspace, checkpoint_listed_folders=0)
    for command, changed in [
        ("echo 1 > a/b/c/new", ["a/b/c/new"]),
        ("echo 1 > '[x]*/y/new'", ["[x]*/y/new"]),
        ("rm a/g a/b/c/*; mkdir a/b/c/empty", ["a/b/c/f", "a/b/c/new", "a/g"]),
        ("echo 1 > a/h", ["a/h"]),
        ("echo 1 > a/b/c/empty/f", ["a/b/c/empty/f"]),
        (": > .gitignore", [".gitignore"]),
        ("echo 6 > z/y/out/keep", ["z/y/out/keep"]),
        ("mv z w; ln -s w z", ["w/y/f", "w/y/out/keep", "z", "z/y/f", "z/y/out/keep"]),
    ]:
        time.sleep(0.03)  # Only a folder whose time has settled is passed over.
        turns.run("true")
        assert list(turns.run(command).paths) == changed


@pytest.mark.parametrize("pattern", ["*.index", "sharedindex.*"])
def test_a_damaged_index_does_not_end_checkpoints(workspace, home, pattern):
    write_files(workspace, {"d/a": "1"})
    turns = Turns(workspace, checkpoint_listed_folders=0)
    turns.run("echo 2 > d/a")
    assert [file.write_bytes(b"") for file in home.rglob(pattern)]
    assert turns.round_trip("echo 3 > d/a") == ("d/a",)


def test_undone_changes_that_a_commit_would_bring_back_are_named(repo):
    write_files(repo, {"mine": "staged"})
    git(repo, "add", "mine")
    turns = Turns(repo)
    turns.run("git mv README.md moved; echo more >> mine")
    _, note = turns.undo().notes
    assert note.startswith("Still staged as the turn left them: README.md, moved. ")


VERSION_1 = """{"root": "%s", "began": 1.5, "others": ["mine"], "removed": {"gone": 16877},
"changes": {"a": [["d00491fd7e5bb6fa28c517a0bb32b8b506539d4d", 33152],
                  ["0cfbf08886fca9a91cb753ec8734c84fcbe52c9f", 33188]]}}"""


def test_a_turn_stored_by_version_1_is_undone(workspace, home):
    write_files(workspace, {"a": "1\n"})
    turns = Turns(workspace)
    turns.run("echo 2 > a; chmod 644 a")
    next(home.glob("checkpoints/v1/*/sessions/one/*.turn")).write_text(VERSION_1 % workspace)
    assert turns.undo().notes == ["Changed meanwhile, but not by the turn: mine"]
    assert contents(workspace) == {"a": File(b"1\n", 0o100600), "gone": None}
