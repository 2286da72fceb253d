import ensurepip
import os
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from summonr import Agent, Budget, Config, ConfigError, events
from summonr.config import trust
from summonr.testing import ScriptedModel, call, reply
from summonr.workspace.worktrees import list_worktrees
from tests.support import git, write_files

CHECK = "grep fixed state"
FIX = call("write", path="state", content="fixed\n")
END = ["Fixed.", "done"]


def shell(command):
    return call("run_command", command=command)


def commit(repo, files):
    write_files(repo, files)
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "More")


def goal(script, check=CHECK, agent=None, **options):
    with ScriptedModel(script) as model:
        agent = Agent(model.endpoint, **agent or {})
        return agent.run_goal("Fix it", check=check, worktree=True, **options), model


def test_a_goal_lands_beside_the_users_edits_and_can_be_undone(repo):
    seen, start = [], git(repo, "rev-parse", "HEAD")
    write_files(repo, {"README.md": "mine"})
    with ScriptedModel([FIX, shell("echo made > by-shell"), *END]) as model:
        agent = Agent(model.endpoint, on_event=seen.append)
        result = agent.run_goal("Fix it", check=CHECK, worktree=True)
    assert (result.exit_code, result.verified, result.branch) == (0, True, "main")
    assert result.changed == ["by-shell", "state"] and "+fixed" in result.diff
    assert git(repo, "log", "-1", "--format=%H %s") == f"{result.commit} summonr: Fix it"
    assert os.listdir(repo.parent) == ["project"]
    assert any("README.md" in e.text for e in seen if isinstance(e, events.Notice))
    assert agent.undo().restored == ["by-shell", "state"]
    assert git(repo, "rev-parse", "HEAD") == start
    assert git(repo, "status", "--short") == "M README.md"
    agent.redo()
    assert git(repo, "rev-parse", "HEAD") == result.commit and (repo / "state").exists()


def test_a_branch_gets_the_work_and_the_users_is_left_alone(repo):
    result, _ = goal([FIX, *END], branch="fix/it")
    assert (result.ok, result.branch) == (True, "fix/it")
    assert git(repo, "rev-parse", "fix/it") == result.commit
    assert git(repo, "rev-list", "--count", "main") == "1" and not (repo / "state").exists()


def test_a_goal_that_changes_nothing_makes_no_commit(repo):
    result, _ = goal(END, check="true", branch="side")
    assert (result.ok, result.branch, result.commit) == (True, None, None)
    assert git(repo, "branch") == "* main"


def test_the_plans_own_file_is_no_unseen_change(repo):
    seen = []
    write_files(repo, {"PLAN.md": "1. Look.", "draft.txt": ""})
    with ScriptedModel(["Looked."]) as model:
        assert Agent(model.endpoint, on_event=seen.append).run_steps("PLAN.md", worktree=True).ok
    notices = [event.text for event in seen if isinstance(event, events.Notice)]
    assert "The worktree does not have your uncommitted changes to draft.txt." in notices


def test_a_tree_that_cannot_land_is_kept_and_named(repo):
    result, _ = goal([FIX, lambda _: commit(repo, {"other": "x"}) or "Fixed.", "done"])
    (kept,) = list_worktrees()
    assert (result.status, result.exit_code, result.branch) == ("not_landed", 1, kept.branch)
    assert str(kept.path) in result.reason and git(repo, "show", f"{kept.branch}:state") == "fixed"


def test_a_file_that_the_run_did_not_touch_keeps_the_tree(repo):
    result, _ = goal([FIX, *END], check=f"touch by-check; {CHECK}")
    assert (result.status, result.exit_code) == ("not_landed", 1) and "by-check" in result.reason
    assert git(repo, "ls-files").split() == ["README.md", "state"]
    assert (list_worktrees()[0].path / "by-check").exists()


def test_coverage_data_is_not_committed_and_keeps_no_tree(repo):
    result, _ = goal([FIX, shell("date > .coverage"), *END], check=f"echo >> .coverage; {CHECK}")
    assert (result.exit_code, result.verified, result.worktree) == (0, True, None)
    assert git(repo, "show", "--format=", "--name-only") == "state" and not list_worktrees()


def test_a_run_that_stops_before_it_writes_leaves_no_tree(repo):
    agent = {"budget": Budget(tokens=0)}
    result, _ = goal([], check=f"touch .coverage; {CHECK}", agent=agent, branch="fix")
    assert (result.status, result.worktree, result.branch) == ("budget", None, None)
    assert os.listdir(repo.parent) == ["project"] and git(repo, "branch") == "* main"


def test_an_absolute_protected_path_holds_in_a_worktree(repo):
    result, _ = goal([FIX, "Fixed.", "stalled"], protect=f"{repo}/state")
    assert result.checks[-1].command == "protect"


@pytest.mark.parametrize("path", ["lib/state.txt", "local.txt"])
def test_a_pass_that_needs_an_ignored_file_does_not_land_without_it(repo, path):
    commit(repo, {".gitignore": "lib/\nlocal.*\n"})
    script = [call("write", path=path, content="fixed"), *END, shell("rm .gitignore"), *END]
    result, model = goal(script, check=f"grep fixed {path}")
    assert f"change .gitignore: {path}" in model.requests[3].last
    assert result.verified and (repo / path).read_text() == "fixed"


@pytest.mark.parametrize("check", [CHECK, []])
def test_ignored_work_is_not_lost_with_the_tree(repo, home, check):
    commit(repo, {".gitignore": "lib/"})
    result, _ = goal([FIX, call("write", path="lib/new.js", content="work"), *END], check=check)
    (copy,) = home.glob("rescued/*/lib/new.js")
    assert result.ok and copy.read_text() == "work" and str(copy.parents[1]) in result.reason


def test_an_ignored_file_that_the_check_makes_is_no_obstacle(repo):
    commit(repo, {".gitignore": "out.txt"})
    result, _ = goal([FIX, *END], check="cp state out.txt && grep fixed out.txt")
    assert (result.exit_code, result.verified, result.worktree) == (0, True, None)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_was_told_to_overlook_lands(repo, flag):
    commit(repo, {"state": "broken"})
    assert goal([shell(f"echo fixed > state; git update-index {flag} state"), *END])[0].ok
    assert (repo / "state").read_text() == "fixed\n"


def test_a_cancelled_run_gives_its_kept_tree_in_the_result(repo):
    with ScriptedModel([FIX, lambda _: agent.cancel() or reply("Late.", delay=5)]) as model:
        agent = Agent(model.endpoint)
        result = agent.run_goal("Fix it", check=CHECK, worktree=True)
    assert (result.status, result.worktree) == ("cancelled", str(list_worktrees()[0].path))
    result.write_report("report.md")
    assert f"worktree: {result.worktree}" in (repo / "report.md").read_text()


def test_unfinished_work_is_kept_and_a_resumed_run_lands_all_of_it(repo):
    stopped, _ = goal([call("write", path="first", content="1"), "Stuck.", "stalled: no idea"])
    assert stopped.status == "stalled" and str(list_worktrees()[0].path) in stopped.reason
    assert not (repo / "first").exists()
    result, _ = goal([FIX, *END], agent={"session": stopped.session})
    assert result.ok and git(repo, "ls-files").split() == ["README.md", "first", "state"]
    assert not list_worktrees()


def test_a_run_cancelled_while_its_tree_is_made_leaves_none(repo, tmp_path):
    commit(repo, {".gitattributes": "README.md filter=slow"})
    os.mkfifo(gate := tmp_path / "gate")
    git(repo, "config", "filter.slow.smudge", f"cat {gate} -")
    with ScriptedModel() as model, ThreadPoolExecutor() as pool:
        agent = Agent(model.endpoint)
        running = pool.submit(agent.run_goal, "Fix it", check=CHECK, worktree=True)
        with gate.open("w"):
            agent.cancel()
    assert running.result().status == "cancelled" and not list_worktrees()


def test_outside_git_is_refused_before_any_request():
    with pytest.raises(ConfigError, match="git init"):
        goal([])


SETUP = {".gitignore": ".env\ndeps\n", ".summonr/check.toml": 'setup = "mkdir deps"'}


def test_missing_files_come_from_the_copy_list_and_an_approved_setup(repo):
    commit(repo, SETUP)
    write_files(repo, {".env": "A=1"})
    with pytest.raises(ConfigError, match="summonr approve setup"):
        goal([])
    trust.approve(Config(), repo, "setup", "setup", "mkdir deps")
    result, _ = goal([FIX, *END], check=f"test -f .env -a -d deps && {CHECK}")
    assert result.ok and result.verified and not (repo / "deps").exists()
    commit(repo, {".summonr/check.toml": 'setup = "mkdir other"'})
    with pytest.raises(ConfigError, match="mkdir other"):
        goal([])


def test_a_callback_approves_setup_and_a_failed_one_leaves_no_tree(repo):
    asked = []
    commit(repo, {".summonr/check.toml": 'setup = "echo no luck; false"'})
    with pytest.raises(ConfigError, match=r"exited 1[\s\S]*no luck"):
        goal([], agent={"approve": lambda approval: not asked.append(approval.arguments)})
    assert asked == [{"command": "echo no luck; false"}] and not list_worktrees()


def test_escape_by_tool_or_shell_is_refused_with_the_right_path(repo):
    (repo.parent / "link").symlink_to(repo)
    tries = [
        call("write", path=f"{repo}/state", content="x"),
        call("write", path="../../link/state", content="x"),
        shell(f"echo x > {repo}/state"),
        shell("cp README.md ../../project/state"),
        shell(f"cd {repo} && ./generate"),
    ]
    result, model = goal([*tries, shell(f"cat {repo}/README.md"), FIX, *END])
    assert result.ok and len(result.denied) == len(tries)
    assert all(f"{repo}-worktrees/" in request.last for request in model.requests[1:6])
    assert "# Project" in model.requests[6].last


def test_escape_that_cannot_be_foreseen_stops_the_landing(repo):
    sneak = shell(f"""{sys.executable} -c 'open("{repo}/stray", "w")'""")
    result, model = goal([sneak, FIX, *END])
    assert "stray in the user's checkout" in model.requests[1].last
    assert result.status == "not_landed" and "stray" in result.reason
    assert not (repo / "state").exists()


def test_the_user_can_go_on_editing_meanwhile(repo):
    result, _ = goal([FIX, lambda _: write_files(repo, {"notes": "mine"}) or "Fixed.", "done"])
    assert result.ok and (repo / "notes").read_text() == "mine"


def test_shared_stash_is_refused_and_a_commit_offered(repo):
    write_files(repo, {"README.md": "mine"})
    git(repo, "stash")
    tries = ["git stash", "git -C . stash pop", "sh -c 'git stash clear'", "git stash list"]
    result, model = goal([FIX, *map(shell, tries), shell("git add . && git commit -m Own"), *END])
    assert len(result.denied) == 3 and "Make a commit" in model.requests[2].last
    assert (
        result.ok and git(repo, "stash", "list") and git(repo, "log", "-1", "--format=%s") == "Own"
    )


# What setuptools writes for a project whose packages it cannot reach with a path.
FINDER = """\
import sys
from importlib.util import spec_from_file_location
MAPPING = {{"pkg": "{0}/src/pkg"}}
class Finder:
    def find_spec(name, path=None, target=None):
        top, _, rest = name.partition(".")
        if top in MAPPING:
            return spec_from_file_location(name, f"{{MAPPING[top]}}/{{rest or '__init__'}}.py")
sys.meta_path.append(Finder)
"""
BACKEND = """\
import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{wheel_directory}/pkg-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pkg.pth", os.path.abspath("src"))
        wheel.writestr("pkg-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: pkg\\nVersion: 1")
        wheel.writestr("pkg-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("pkg-1.dist-info/RECORD", "")
    return "pkg-1-py3-none-any.whl"
"""


@pytest.fixture
def site(repo, monkeypatch):
    """The packages of an active environment in the checkout, with the project editable there."""
    files = {"src/pkg/__init__.py": "", "src/pkg/core.py": "", "src/lone.py": ""}
    commit(repo, files | {".gitignore": ".venv\n"})
    venv.create(folder := repo / ".venv", symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    write_files(site, {"pkg.pth": f"{repo}/src", "dependency.py": ""})
    pip = "import runpy; runpy.run_module('pip', run_name='__main__')"
    for name, main in {"check": "import dependency, pkg.core", "pip": pip}.items():
        write_files(folder, {f"bin/{name}": f"#!{folder}/bin/python\n{main}\n"})
        (folder / "bin" / name).chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(folder))
    monkeypatch.setenv("PATH", f"{folder}/bin{os.pathsep}{os.environ['PATH']}")
    return site


@pytest.mark.parametrize(
    ("install", "check", "harm"),
    [
        ("path", "check", "echo 'raise SystemExit(1)' > src/pkg/core.py"),
        ("path", "{repo}/.venv/bin/check", "echo 'raise SystemExit(1)' > src/pkg/core.py"),
        ("path", "python -c 'import lone'", "rm src/lone.py"),
        ("finder", ".venv/bin/check", "rm src/pkg/core.py"),
    ],
)
def test_editable_install_a_check_tests_the_worktrees_code(repo, site, install, check, harm):
    if install == "finder":
        name = "__editable___pkg_finder"
        write_files(site, {"pkg.pth": f"import {name}", f"{name}.py": FINDER.format(repo)})
    result, _ = goal(
        [shell(harm), "Changed.", "stalled: it is broken"], check=check.format(repo=repo)
    )
    assert [check.ok for check in result.checks] == [True, False]


def test_an_installed_copy_of_the_project_is_not_what_gets_tested(repo, site):
    commit(repo, {"flat/__init__.py": "raise SystemExit(7)", "tests/run.py": "import flat"})
    write_files(site, {"flat/__init__.py": ""})
    result, _ = goal(["Stuck.", "stalled: it is broken"], check="python tests/run.py")
    assert result.checks[0].status == 7


def test_editable_install_that_cannot_be_turned_is_refused_and_names_setup(repo, site):
    finder = FINDER.format(repo).replace(".append(", ".insert(0, ")
    write_files(site, {"pkg.pth": "import stubborn", "stubborn.py": finder})
    with pytest.raises(ConfigError, match=r"import pkg.*`setup`"):
        goal([], check="check")


def test_shared_venv_an_install_in_the_worktree_leaves_the_users_alone(repo, site):
    table = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    commit(repo, {"pyproject.toml": table, "backend.py": BACKEND})
    (wheel,) = Path(ensurepip.__file__).with_name("_bundled").glob("pip-*.whl")
    metadata = "Metadata-Version: 2.1\nName: pkg\nVersion: 1"
    installed = {"pkg-1.dist-info/METADATA": metadata, "pkg-1.dist-info/RECORD": "pkg.pth,,\n"}
    write_files(site, installed | {"pip.pth": str(wheel)})
    before = {file: file.read_bytes() for file in site.rglob("*") if file.is_file()}
    install = "pip install --no-index --no-build-isolation --disable-pip-version-check -e ."
    result, model = goal([shell(install), *END], check="check")
    assert "Successfully installed pkg" in model.requests[1].last and result.ok
    assert {file: file.read_bytes() for file in before} == before
