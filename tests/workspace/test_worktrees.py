import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from summonr import Config, ConfigError, WorkspaceError
from summonr.workspace.worktrees import Worktree, list_worktrees, prune_worktrees
from summonr.workspace.worktrees.checkout import Checkout
from tests.support import git, summonr, write_files


def make(folder, name="one", **options):
    return Worktree.create(folder, Config(), name, **options)


def work(tree, files):
    write_files(tree.workspace, files)
    return tree.commit(files, "Work")


def commit(folder, files):
    write_files(folder, files)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "More")
    return git(folder, "rev-parse", "HEAD")


def branches(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


def test_work_lands_with_no_git_identity_and_leaves_nothing_behind(repo):
    git(repo, "config", "--remove-section", "user")
    git(repo, "config", "user.useConfigOnly", "true")
    tree = make(repo)
    assert tree.path == repo.with_name("project-worktrees") / "one"
    (tree.path / "README.md").unlink()
    names = {":odd *[name]\n.txt": "a", "-dash/é.txt": "b"}
    write_files(tree.path, names)
    done = tree.commit([*names, "README.md", "never-made"], "# Work")
    tree.land()
    tree.remove()
    assert git(repo, "log", "-1", "--format=%H %an %s") == f"{done.commit} summonr # Work"
    assert all((repo / name).exists() for name in names) and not (repo / "README.md").exists()
    assert branches(repo) == ["main"] and os.listdir(repo.parent) == ["project"]


def test_large_and_untouched_files_are_left_even_when_staged(repo):
    tree = Worktree.create(repo, Config(limits={"commit_file_bytes": 10}), "one")
    write_files(tree.path, {"big": "x" * 11, "stray": "x", "mine": "x", "__pycache__/a.pyc": "x"})
    git(tree.path, "add", ".")
    done = tree.commit(["big", "mine"], "Work")
    assert done.left == {"big": "it is over 10 bytes", "stray": "the run did not change it"}
    assert git(repo, "show", "--name-only", "--format=%an", done.commit).split() == ["Test", "mine"]


def test_a_subfolder_and_a_detached_head(repo):
    commit(repo, {"app/a": "1"})
    git(repo, "checkout", "-q", "--detach")
    tree = make(repo / "app")
    assert tree.workspace == tree.path / "app"
    work(tree, {"a": "2"})
    tree.land()
    tree.remove()
    assert (repo / "app/a").read_text() == "2" and git(repo, "show", "main:app/a") == "1"


@pytest.mark.parametrize("kind", ["edited", "staged", "deleted", "untracked", "ignored"])
def test_landing_never_overwrites_the_users_uncommitted_work(repo, kind):
    git(repo, "config", "merge.autoStash", "true")
    tree, name = make(repo), "new" if kind in ("untracked", "ignored") else "README.md"
    work(tree, {name: "theirs"})
    (repo / name).write_text("mine")
    if kind == "staged":
        git(repo, "add", name)
    elif kind == "deleted":
        (repo / name).unlink()
    elif kind == "ignored":
        write_files(repo, {".git/info/exclude": name})
    with pytest.raises(WorkspaceError, match=name):
        tree.land()
    assert git(repo, "rev-parse", "HEAD") == tree.base and not git(repo, "stash", "list")
    assert not (repo / name).exists() if kind == "deleted" else (repo / name).read_text() == "mine"


def test_landing_keeps_unrelated_edits_and_follows_the_branch_it_started_on(repo):
    first = make(repo)
    work(first, {"a": "1"})
    write_files(repo, {"README.md": "mine", "staged": "mine"})
    git(repo, "add", "staged")
    first.land()
    assert git(repo, "status", "--short").split() == ["M", "README.md", "A", "staged"]
    second = make(repo, "two")
    done = work(second, {"b": "2"})
    git(repo, "switch", "-qc", "other")
    second.land()
    assert git(repo, "rev-parse", "main") == done.commit and not (repo / "b").exists()


@pytest.mark.parametrize("move", ["forward", "back"])
def test_a_branch_that_has_moved_is_left_alone(repo, move):
    commit(repo, {"dropped": "x"})
    tree = make(repo)
    work(tree, {"a": "1"})
    commit(repo, {"b": "2"}) if move == "forward" else git(repo, "reset", "-q", "--hard", "HEAD~")
    before = git(repo, "rev-parse", "HEAD")
    with pytest.raises(WorkspaceError, match="main has"):
        tree.land()
    assert git(repo, "rev-parse", "HEAD") == before


def test_a_side_branch_is_added_to_and_never_loses_a_commit(repo):
    for name in ("one", "two"):
        tree = make(repo, name, branch="summonr")
        work(tree, {name: "x"})
        tree.land()
        tree.remove()
    tree = make(repo, "three", branch="summonr")
    git(tree.path, "reset", "-q", "--hard", "main")
    work(tree, {"three": "x"})
    with pytest.raises(WorkspaceError, match="fast-forwarded"):
        tree.land()
    assert git(repo, "ls-tree", "--name-only", "summonr").split() == ["README.md", "one", "two"]
    assert git(repo, "rev-list", "--count", "main") == "1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../out"}, "cannot name a worktree"),
        ({"branch": "main"}, "checked out"),
        ({"branch": "main/sub"}, "beside main"),
        *(({"branch": bad}, "cannot name a branch") for bad in ("", "a b", "-f", "@{-1}", "HEAD")),
    ],
)
def test_bad_requests_are_refused_and_make_nothing(repo, options, message):
    with pytest.raises(ConfigError, match=message):
        make(repo, **options)
    assert os.listdir(repo.parent) == ["project"] and branches(repo) == ["main"]


def test_no_git_and_no_commit(workspace):
    with pytest.raises(ConfigError, match="git init"):
        make(workspace)
    git(workspace, "init", "-q")
    with pytest.raises(ConfigError, match="Commit first"):
        make(workspace)


def test_git_locks_eight_lanes_start_at_once_and_merge_on_a_side_branch(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
    git(tmp_path, "clone", "-q", "remote.git", "clone")
    clone = tmp_path / "clone"

    def lane(number):
        tree = make(clone, f"lane{number}")
        return tree, work(tree, {f"file{number}": "x"}).commit

    with ThreadPoolExecutor(8) as pool:
        lanes = list(pool.map(lane, range(8)))
    assert "summonr" not in (clone / ".git/config").read_text()
    merged = make(clone, "all", branch="team")
    for _, tip in lanes:
        merged.merge(tip, "Merge")
    merged.land()
    for tree in (*(tree for tree, _ in lanes), merged):
        tree.remove()
    assert branches(clone) == ["main", "team"]
    assert len(git(clone, "ls-tree", "team").splitlines()) == 9


def test_git_locks_a_failed_start_is_rolled_back(repo):
    commit(repo, {".gitattributes": "README.md filter=broken"})
    git(repo, "config", "filter.broken.smudge", "false")
    git(repo, "config", "filter.broken.required", "true")
    with pytest.raises(WorkspaceError, match="broken"):
        make(repo)
    assert branches(repo) == ["main"] and os.listdir(repo.parent) == ["project"]
    assert not list(repo.glob(".git/worktrees/*"))


def test_a_conflict_is_named_and_backed_out(repo):
    one, two = make(repo), make(repo, "two")
    work(one, {"a": "1"})
    with pytest.raises(WorkspaceError, match="conflicts in a"):
        one.merge(work(two, {"a": "2"}).commit, "Merge")
    assert (one.path / "a").read_text() == "1" and not one.uncommitted()


IGNORED = {".env": "A=1", "api/.env.local": "B=2", "deps/lib/x.js": "x", "deps/.env": "", "log": ""}


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        (None, {".env", "api/.env.local"}),
        ("", set()),
        ("\ufeffdeps/\r\n# Not this:\r\nnotes\r\n.venv\r\n", {"deps/lib/x.js", "deps/.env"}),
        ("deps/lib/*.js\n/.env\n.venv/bin/pip", {"deps/lib/x.js", ".env"}),
    ],
)
def test_missing_files_are_copied_and_never_committed(repo, listing, expected):
    commit(repo, {".gitignore": ".env*\ndeps/\nlog\n.venv\n"})
    others = {"notes": "", ".venv/pyvenv.cfg": "", ".venv/bin/pip": ""}
    write_files(repo, IGNORED | others | ({} if listing is None else {".worktreeinclude": listing}))
    tree = make(repo)
    assert {name for name in IGNORED | others if (tree.path / name).exists()} == expected
    write_files(tree.path, {".gitignore": ""})
    done = tree.commit([".gitignore", *IGNORED], "Work")
    assert git(repo, "show", "--name-only", "--format=", done.commit) == ".gitignore"
    assert not done.left


@pytest.mark.parametrize("listing", [".env\n".encode("utf-16"), b".env\rdeps\r"])
def test_a_copy_list_that_git_would_misread_is_refused(repo, listing):
    write_files(repo, {".worktreeinclude": listing})
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        make(repo)


def test_a_copied_file_that_a_command_committed_does_not_land(repo):
    write_files(repo, {".git/info/exclude": ".env", ".env": "A=1"})
    tree = make(repo, branch="side")
    git(tree.path, "add", "-f", ".env")
    git(tree.path, "commit", "-qm", "Oops")
    with pytest.raises(WorkspaceError, match=r"copied in: \.env"):
        tree.land()


def test_a_copied_link_leads_to_the_trees_own_code(repo):
    commit(repo, {".gitignore": "deps", ".worktreeinclude": "deps", "lib/a": "1"})
    (repo / "deps").mkdir()
    (repo / "deps/lib").symlink_to(repo / "lib")
    tree = make(repo)
    assert (tree.path / "deps/lib").resolve() == tree.path / "lib"


def test_worktree_clean_up_removes_only_what_is_clean_merged_and_idle(repo):
    write_files(repo, {".git/info/exclude": ".env", ".env": "A=1"})
    names = "clean deleted unmerged detached untracked env locked worker held".split()  # noqa: SIM905
    trees = {name: make(repo, name) for name in names}
    git(repo, "worktree", "add", "-q", "../users-own")
    shutil.rmtree(trees["deleted"].path)
    work(trees["unmerged"], {"a": "1"})
    git(trees["detached"].path, "checkout", "-q", "--detach")
    work(trees["detached"], {"b": "1"})
    write_files(trees["untracked"].path, {"c": "1"})
    write_files(trees["env"].path, {".env": "A=2"})
    git(repo, "worktree", "lock", trees["locked"].path)
    for name in names[:-1]:
        trees[name].close()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=trees["worker"].path):
        assert [info.name for info in list_worktrees() if not info.kept] == names[:2]
        rows = json.loads(summonr("worktrees", "prune", "--json").stdout)
    assert [row["state"] for row in rows] == ["removed"] * 2 + ["kept"] * 7
    reasons = ["commits", "commits", "files: c", ".env", "locked", "process", "a run"]
    assert all(word in row["reason"] for word, row in zip(reasons, rows[2:], strict=True))
    assert sorted(os.listdir(trees["held"].path.parent)) == sorted(names[2:])
    git(repo, "branch", "saved", trees["unmerged"].branch)
    assert [info.name for info in prune_worktrees() if not info.kept] == ["unmerged", "worker"]
    assert (repo.parent / "users-own").is_dir()


def test_a_kept_tree_reopens_for_one_run_at_a_time(repo):
    tree = make(repo, branch="side")
    again = Worktree.find(Checkout.holding(repo), Config(), "one")
    assert (again.path, again.base, again.target) == (tree.path, tree.base, "side")
    with pytest.raises(WorkspaceError, match="A run is using"):
        again.hold()
    with pytest.raises(WorkspaceError, match="exists already"):
        make(repo)
    assert tree.path.is_dir() and Worktree.find(Checkout.holding(repo), Config(), "other") is None
