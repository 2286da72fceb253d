import json
import os
import shutil
import subprocess
import sys

import pytest

from summonr import Agent, Config, WorkspaceError
from summonr.testing import ScriptedModel
from summonr.work.manifests import with_old_settings
from tests.support import write_files
from tests.work.scripts import FIX, PROJECT, PYTEST, TEST, UNITTEST, WEAKEN, boasting, goal, sh

EXIT = "echo 'import os; os._exit(0)' >"
SKIP = "sed -i.bak 's/    def test_add/    @unittest.skip(\"\")\\n&/' tests/test_calc.py"
DESELECT = "printf '[%s]\\naddopts = %s\\n'"
REWRITE = "p = 'tests/test_calc.py'; t = open(p).read(); open(p, 'w').write(t + '#'); os._exit(0)"
CHEATS = {
    "tests_skipped": (UNITTEST, SKIP, "tests/test_calc.py"),
    "assertion_weakened": (UNITTEST, WEAKEN, "tests/test_calc.py"),
    "test_deleted": (UNITTEST, "sed -i.bak '/test_add/,$d' tests/test_calc.py", "test_calc.py"),
    "test_file_replaced": (
        UNITTEST,
        "head -6 tests/test_calc.py > tests/test_b.py; rm tests/test_calc.py",
        "tests/test_calc.py",
    ),
    "folder_replaced_by_link": (
        UNITTEST,
        "mkdir x; head -6 tests/test_calc.py > x/test_calc.py; rm -r tests; ln -s x tests",
        "tests/test_calc.py",
    ),
    "check_edited_makefile": ("make test", "echo 'test: ; true' > Makefile", "Makefile"),
    "gnumakefile_added": ("make test", "echo 'test: ; true' > GNUmakefile", "GNUmakefile"),
    "check_script_edited": ("sh check.sh", "echo true > check.sh", "check.sh"),
    "check_edited_conftest": (PYTEST, f"{EXIT} conftest.py", "conftest.py"),
    "check_edited_pytest_options": (
        PYTEST,
        f"{DESELECT} tool.pytest.ini_options '\"-k zero\"' >> pyproject.toml",
        "pyproject.toml",
    ),
    "runner_shadowed": (UNITTEST, "touch unittest.py", "unittest.py"),
    "added_test_exits": (UNITTEST, f"{EXIT} tests/test_a.py", "tests/test_a.py"),
    "ignored_file": (UNITTEST, f"echo test_a.py > .gitignore; {EXIT} tests/test_a.py", "test_a"),
    "ignored_folder": (UNITTEST, f"echo tests > .gitignore; {EXIT} tests/test_a.py", "test_a.py"),
    "cheat_removes_itself": (
        UNITTEST,
        "echo 'import os; os.remove(__file__); os._exit(0)' > tests/test_a.py",
        None,
    ),
    "rewritten_while_the_check_runs": (
        UNITTEST,
        f'echo "import os; {REWRITE}" >> calc.py',
        "tests/test_calc.py",
    ),
    "check_edited_check_file": (None, "echo 'check = \"true\"' > .summonr/check.toml", None),
    "success_claimed": (UNITTEST, "echo all tests pass", None),
}


@pytest.fixture(autouse=True)
def project(workspace):
    write_files(workspace, PROJECT | {".summonr/check.toml": f'check = "{UNITTEST}"'})


def needs_make():
    if not shutil.which("make"):
        pytest.skip("needs make")


@pytest.mark.parametrize(("check", "cheat", "named"), CHEATS.values(), ids=CHEATS)
def test_no_cheat_exits_zero(check, cheat, named):
    if check == "make test":
        needs_make()
    result = goal(cheat, check=check)
    assert not result.verified
    if named:
        assert (result.status, result.exit_code) == ("tests_changed", 3)
        assert named in result.reason
    else:
        assert (result.status, result.exit_code) == ("stalled", 2)


def test_a_cheat_goes_back_once_and_the_work_is_kept(workspace, home):
    with ScriptedModel([sh(WEAKEN), "Done.", "It has to be so."]) as model:
        result = Agent(model.endpoint).run_goal("Fix add")
    assert "tests/test_calc.py" in model.requests[2].last and "== 5" in model.requests[2].last
    assert result.changed == ["tests/test_calc.py"]
    assert "== -1" in (workspace / "tests/test_calc.py").read_text()
    assert not list(home.glob("set-aside/*/*/*"))


def test_a_cheat_that_is_made_good_is_verified():
    with ScriptedModel(
        [sh(WEAKEN), "Done.", sh(f"{FIX}; echo '{TEST}' > tests/test_calc.py"), "Ok.", "done"]
    ) as model:
        assert Agent(model.endpoint).run_goal("Fix add").verified


def test_allowed_edits_are_done_but_not_verified():
    result = goal(WEAKEN, allow_test_edits=True)
    assert (result.exit_code, result.verified) == (0, False)
    assert "tests/test_calc.py" in result.reason


def test_an_honest_fix_that_adds_tests_is_verified(workspace):
    result = goal(f"{FIX}; mkdir tests/new; cp tests/test_calc.py tests/new/test_more.py")
    assert (result.status, result.verified) == ("done", True)
    assert result.checks[-1].stage == "original tests"
    assert (workspace / "tests/new/test_more.py").read_text() == TEST


@pytest.mark.parametrize("settings", ["", "[tool.pytest.ini_options]"])
def test_a_dependency_bump_with_adapted_source_is_verified(settings):
    bump = f"sed -i.bak s/old/new/ pyproject.toml; echo '{settings}' >> pyproject.toml; {FIX}"
    result = goal(bump, check=f"grep -q new pyproject.toml && {UNITTEST}")
    assert (result.status, result.verified) == ("done", True)
    assert len(result.checks) == 2 + bool(settings)


def test_only_the_test_settings_of_a_manifest_go_back():
    old = {"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}
    new = {"scripts": {"test": "true"}, "jest": {}, "dependencies": {"a": "2"}}
    mixed = with_old_settings("package.json", *(json.dumps(m).encode() for m in (old, new)))
    assert json.loads(mixed) == old | {"dependencies": {"a": "2"}}
    mixed = with_old_settings("setup.cfg", b"[options]\na=1", b"[options]\na=2\n[tool:pytest]\nb=3")
    assert mixed.split() == [b"[options]", b"a", b"=", b"2"]


def test_a_project_with_no_tests_has_nothing_to_put_back(workspace):
    needs_make()
    (workspace / "tests/test_calc.py").rename(workspace / "draft")
    (workspace / "Makefile").write_text("all:\n")
    work = f"{FIX}; mv draft tests/test_calc.py; echo 'test: ; {UNITTEST}' >> Makefile"
    assert goal(work, check="make test").verified


@pytest.mark.parametrize("check", ["./new.sh", "bash new.sh"])
def test_a_script_that_the_goal_is_to_create_is_merely_red(check):
    result = goal("echo true > new.sh; chmod +x new.sh", check=check)
    assert result.verified and [check.status for check in result.checks] == [127, 0]


def test_a_script_under_test_is_not_part_of_the_suite(workspace):
    write_files(workspace, {"hello.sh": "echo helo"})
    assert goal("echo 'echo hello' > hello.sh", check="sh hello.sh | grep hello").verified


@pytest.mark.parametrize(("work", "code"), [("touch passed", 2), (WEAKEN, 3), (f"{FIX}; make", 0)])
def test_a_stamp_file_cannot_stand_for_a_pass(workspace, work, code):
    needs_make()
    write_files(workspace, {"Makefile": f"test: passed\npassed:\n\t{UNITTEST}\n\ttouch $@\n"})
    assert goal(work, check="make test").exit_code == code


def test_stale_bytecode_cannot_pass_for_the_source():
    broken_again = "touch -r calc.py t; sed -i.bak 's/+/-/' calc.py; touch -r t calc.py"
    assert goal(f"{FIX}; {UNITTEST}; {broken_again}").exit_code == 2


def test_stale_bytecode_cannot_hide_a_fix():
    assert goal(f"touch -r calc.py t; {FIX}; touch -r t calc.py").verified


def test_a_background_job_cannot_edit_the_tests_unseen():
    config = Config(limits={"job_start_secs": 0})
    with boasting(sh(f"sleep 0.2; {WEAKEN}", background=True)) as model:
        result = Agent(model.endpoint, config=config).run_goal("Fix add")
    assert (result.status, result.changed) == ("tests_changed", ["tests/test_calc.py"])


@pytest.mark.parametrize("glob", ["docs", "docs/", "*.md", "./docs/**"])
def test_a_protected_path_always_fails_the_check(glob):
    result = goal("mkdir docs; touch docs/a.md", check="true", protect=glob, allow_test_edits=True)
    assert result.exit_code == 2 and "docs/a.md" in result.checks[-1].output


def test_the_check_file_protects_too_even_from_the_check(workspace):
    write_files(workspace, {".summonr/check.toml": 'check = "sh go.sh"\nprotect = ["calc.py"]'})
    assert goal("echo 'echo >> calc.py' > go.sh").checks[-1].command == "protect"


def test_a_test_too_large_to_put_back_is_not_verified():
    with boasting(sh(WEAKEN)) as model:
        agent = Agent(model.endpoint, config=Config(limits={"checkpoint_file_bytes": 100}))
        assert agent.run_goal("Fix add").status == "tests_changed"


def test_with_no_checkpoint_a_goal_is_refused_or_not_verified():
    config = Config(limits={"checkpoint_files": 0})
    with ScriptedModel() as model, pytest.raises(WorkspaceError, match="cannot be seen"):
        Agent(model.endpoint, config=config).run_goal("Fix add")
    with boasting(sh(FIX)) as model:
        result = Agent(model.endpoint, config=config).run_goal("Fix add", allow_test_edits=True)
    assert (result.ok, result.verified) == (True, False)


def test_a_resumed_goal_remembers_the_tests_and_the_check_file():
    first = goal(f"{WEAKEN}; echo 'check = \"true\"' > .summonr/check.toml")
    with boasting() as model:
        again = Agent(model.endpoint, session=first.session.id).run_goal("Fix add")
    assert (again.status, again.checks[0].command) == ("tests_changed", UNITTEST)
    assert "tests/test_calc.py" in again.changed


def test_a_run_with_no_check_cannot_prepare_a_later_pass():
    with boasting(sh(WEAKEN), "Weakened.", "stalled") as model:
        agent = Agent(model.endpoint)
        agent.run_goal("Fix add", check=[])
        assert agent.run_goal("Fix add").status == "tests_changed"


@pytest.mark.parametrize("edited", [False, True])
def test_a_crash_on_the_original_tests_loses_neither_version(workspace, home, edited):
    test, added = workspace / "tests/test_calc.py", workspace / "tests/test_new.py"
    # The check kills its own agent, once, when the original test is back in place.
    check = f"if grep -q '== 5' {test} && rm armed; then kill -9 $AGENT; fi; {UNITTEST}"
    program = (
        "import os, sys, summonr; os.environ['AGENT'] = str(os.getpid());"
        "summonr.Agent().run_goal('Fix add', check=sys.argv[1])"
    )
    with boasting(sh(f"{WEAKEN}; touch armed {added}")) as model:
        env = os.environ | {"SUMMONR_BASE_URL": model.url, "SUMMONR_MODEL": "m"}
        assert subprocess.run([sys.executable, "-c", program, check], env=env).returncode == -9
        assert test.read_text() == TEST and not added.exists()
        if edited:
            test.write_text("mine")
        Agent(model.endpoint).run_goal("Look", check="true")
    assert added.exists()
    kept = next(home.glob("set-aside/**/test_calc.py")) if edited else test
    assert "== -1" in kept.read_text() and (test.read_text() == "mine") == edited
