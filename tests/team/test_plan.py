import json
from pathlib import Path

import pytest

from summonr import Budget, ConfigError, WorkspaceError
from summonr.team import Lane, Plan, Team
from tests.support import git
from tests.team.support import commit, leftovers, plan, team


def lane(slug="a", files=("a",)):
    return Lane(slug=slug, instructions="Do it.", files=files)


@pytest.mark.parametrize("slug", ["", "../x", "a/b", "-rf", "a b", "$(id)", "A", "a\n", "repair"])
def test_a_slug_cannot_leave_its_folder_or_reach_a_shell(slug):
    with pytest.raises(ConfigError, match="lane"):
        lane(slug)


@pytest.mark.parametrize(
    "glob", ["", "/etc/x", "../x", "a/../../x", "{a,..}/x", "~/x", "C:\\x", ".git/*", "*a" * 9]
)
def test_a_glob_cannot_leave_the_workspace(glob):
    with pytest.raises(ConfigError, match="cannot name a lane's files"):
        lane(files=[glob])


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        ("src", "src/a.py", True),
        ("./src/", "src\\b\\**", True),
        ("src/*.py", "src/old*", True),
        ("*.{js,ts}", "a.ts", True),
        ("a.py", "src/a.py", False),
        ("src/a", "src/ab", False),
        ("app/[id]/**", "app/[id]/page.tsx", True),
        ("app/[id]/**", "app/d/page.tsx", False),
        ("package.json", "package.json", False),
    ],
)
def test_lanes_that_claim_one_file_are_found(one, other, shared):
    lanes = Plan(lanes=[lane("a", [one]), lane("b", [other])])
    assert bool(lanes.overlap(["src/old.py"])) == shared


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: team().run(" \n"), "plan is empty"),
        (lambda: Plan(lanes=[]), "plan is empty"),
        (lambda: team().run("x " * 40000), "Split it up"),
        (lambda: team().run("x", reveiw=True), "review"),
        (lambda: plan("a", "a"), "Two lanes are named"),
        (lambda: team().run(Plan(lanes=[lane("a"), lane("b")])), "a and b both claim a"),
        (lambda: Team(vendor="clod"), "Use one of"),
        (lambda: Team("openai", vendor="codex"), "no endpoint"),
        (lambda: team(vendor="codex", budget=Budget(usd=1)).run("x"), "built-in workers"),
        (lambda: team().run("x", attended=True), "need tmux"),
        (lambda: team().status(), "No team has run"),
        (lambda: team().abort("../x"), "There is no run"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(repo, attempt, words):
    with pytest.raises(ConfigError, match=words):
        attempt()
    assert not leftovers(repo) and not team().runs()


def test_no_git_no_commit_no_vendor_and_a_nested_team_are_explained(workspace, monkeypatch):
    def refusal():
        with pytest.raises(ConfigError) as error:
            team().run("Build it.")
        return str(error.value)

    assert "git init" in refusal()
    git(workspace, "init", "-q")
    assert "has none" in refusal()
    git(workspace, "config", "user.name", "Test")
    git(workspace, "config", "user.email", "test@example.com")
    commit(workspace, {"a": ""})
    monkeypatch.setenv("SUMMON_AGENT_VENDOR", "cursor")
    monkeypatch.setenv("SUMMON_AGENT_BIN", "no-such-agent")
    assert 'agent CLI "no-such-agent" (vendor: cursor) not found on PATH' in refusal()
    monkeypatch.setenv("SUMMONR_TEAM_WORKER", "1")
    assert "cannot start a team" in refusal()


def test_version_1_state_opens_and_a_newer_one_is_refused(repo):
    stored = json.loads(Path(__file__).with_name("version_1.json").read_bytes())
    (file := repo / f".git/summonr-teams/{stored['id']}/run.json").parent.mkdir(parents=True)
    file.write_text(json.dumps(stored))
    run = team().status()
    assert holds(json.loads(json.dumps(run.to_dict())), stored)
    assert run.exit_code == 2 and "team fix repair" in str(run)
    stored["status"] = stored["lanes"][0]["state"] = "running"
    file.write_text(json.dumps(stored))
    assert (team().status().status, team().status().lanes[0].state) == ("interrupted", "waiting")
    file.write_text(json.dumps(stored | {"version": 2}))
    with pytest.raises(WorkspaceError, match="newer summonr"):
        team().status()


def holds(new, old):
    """Whether `new` has all of `old`. A later release may add fields."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old
