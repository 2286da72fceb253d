"""The lists, the modes and the policy files."""

import os

import pytest

from summonr import Agent, Config, ConfigError, Policy, tool
from summonr.testing import ScriptedModel, call
from tests.support import write_files


def actions(policy, *commands):
    return [policy.check(command).action for command in commands]


def merged(policy=None):
    return (policy or Policy()).merged(Config.load(), ".")


def play(*calls, **options):
    """Have an agent make the calls. Returns the result and what the model was last sent."""
    with ScriptedModel([*calls, "Done."]) as model:
        return Agent(model.endpoint, **options).run("Go"), model.requests[-1]


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git push origin main",
        "make && git push",
        "git -C sub --no-pager push",
        "/usr/bin/git push",
        "A=1 timeout 5 git push",
        "bash -c 'git \"push\"'",
        "echo $(git push)",
        "G=git; $G push",
    ],
)
def test_an_entry_finds_its_command_anywhere_in_a_script(command):
    assert Policy(deny=["git push"], ask=["git"]).check(command).action == "deny"
    assert Policy(ask=["git push"]).check(command).action == "ask"


def test_an_entry_matches_whole_words_unless_it_ends_in_a_star():
    policy = Policy(deny=["git push", "npm run deploy*", "rm -rf", "curl *"])
    assert set(actions(policy, "git pushy", "echo git push", "git log push", "rm -r a")) == {
        "allow"
    }
    assert set(actions(policy, "npm run deploy:prod", "rm -f -r a", "curl")) == {"deny"}


def test_strict_runs_only_listed_commands(workspace):
    policy = Policy(strict=True, allow=["pytest", "git status", "tail", "uv run ruff", "find"])
    listed = ["pytest -q 2>&1 | tail -3", "git status > out", "uv run ruff check", "CI=1 pytest"]
    others = [
        *("git push", "pytest; curl x", "pytest $(curl x)", "./pytest", "uv run python", "$X"),
        *("PATH=. pytest", "git -c a=b status", "find . -exec curl {} +", "pytest 'open"),
        *("pytest > ../out", "pytest > $OUT", "tail .env", "tail .e*", "tail < .env"),
    ]
    write_files(workspace, {".env": "A=1"})
    assert set(actions(policy, *listed)) == {"allow"}
    assert [command for command in others if policy.check(command).action != "deny"] == []
    assert actions(Policy(strict=True), "ls") == ["deny"]
    assert actions(Policy(strict=True, allow=["run_command"]), "ls") == ["allow"]


def test_strict_keeps_file_tools_in_the_roots_and_away_from_credentials(workspace, home, tmp_path):
    write_files(workspace, {".env": "A=hidden"})
    write_files(home.parent, {".ssh/id": "hidden", ".summonr/note": "hidden"})
    (workspace / "link").symlink_to(tmp_path)
    result, request = play(
        call("write", path="in.txt", content="x"),
        call("write", path=str(tmp_path / "extra/in.txt"), content="x"),
        call("write", path="link/out.txt", content="x"),
        *(call("read", path=path) for path in (".env", "~/.ssh/id", str(home / "note"))),
        call("search", pattern="hid+en"),
        policy=Policy(strict=True),
        config=Config(write_roots=[tmp_path / "extra"]),
    )
    assert [denied.tool for denied in result.denied] == ["write", "read", "read", "read"]
    assert (workspace / "in.txt").exists() and (tmp_path / "extra/in.txt").exists()
    assert not (tmp_path / "out.txt").exists() and "hidden" not in str(request.body)


def test_strict_needs_an_entry_for_a_tool_that_may_write():
    ran = []

    def deploy():
        """Deploy."""
        ran.append("deploy")

    def status():
        """Report."""
        ran.append("status")

    tools = [deploy, tool(status, read_only=True)]
    for allow in ([], ["dep*"]):
        play(call("deploy"), call("status"), tools=tools, policy=Policy(strict=True, allow=allow))
    assert ran == ["status", "deploy", "status"]


def test_a_denied_tool_is_not_offered_and_does_not_run(workspace):
    result, request = play(call("write", path="a", content="x"), policy=Policy(deny=["wri*"]))
    assert "write" not in request.tools and "edit" in request.tools
    assert not (workspace / "a").exists() and [each.tool for each in result.denied] == ["write"]


@pytest.mark.parametrize("policy", [Policy(deny=["edit"]), Policy(ask=["write"])])
def test_a_model_that_patches_escapes_a_rule_on_edit_or_write(policy, workspace):
    patch = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"
    result, request = play(call("apply_patch", patch=patch), model="gpt-5", policy=policy)
    assert ("apply_patch" in request.tools) == bool(policy.ask)
    assert not (workspace / "a").exists() and result.denied[0].tool == "apply_patch"


def test_read_only_mode(workspace, home):
    (home / "policy.toml").write_text('allow = ["run_command", "echo", "write"]')
    result, request = play(
        call("run_command", command="echo x > f"),
        call("write", path="f", content="x"),
        call("run_command", command="echo still reads"),
        policy=Policy(read_only=True),
        approve=lambda _: True,
    )
    assert list(workspace.iterdir()) == [] and "still reads" in request.last
    assert [denied.tool for denied in result.denied] == ["run_command", "write"]


@pytest.mark.parametrize("approve", [None, lambda _: False, lambda _: True])
def test_a_dangerous_command_runs_only_when_approved(approve, tmp_path, monkeypatch):
    stand_in = tmp_path / "bin/terraform"
    write_files(tmp_path, {"bin/terraform": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stand_in.parent}{os.pathsep}{os.environ['PATH']}")
    result, _ = play(call("run_command", command=f"{stand_in} destroy"), approve=approve)
    approved = bool(approve and approve(None))
    assert (tmp_path / "ran").exists() == approved
    assert ["infrastructure" in each.reason for each in result.denied] == [True] * (not approved)


def test_a_file_tool_may_write_outside_but_asks_for_the_agents_own_files(repo, home, tmp_path):
    (repo / "alias").symlink_to(".git")
    guarded = [home / "config.toml", ".summonr/policy.toml", ".git/hooks/pre-push", "alias/x"]
    free = [tmp_path / "outside.txt", ".github/ci.yml", ".gitignore"]
    result, _ = play(*(call("write", path=str(path), content="#") for path in guarded + free))
    assert len(result.denied) == len(guarded)
    assert [path for path in guarded + free if (repo / path).exists()] == free


def test_a_workspace_under_the_home_is_an_ordinary_one(home):
    worktree = home / "worktrees/a"
    worktree.mkdir(parents=True)
    result, _ = play(
        call("write", path="a", content="x"), workspace=worktree, policy=Policy(strict=True)
    )
    assert result.denied == [] and (worktree / "a").exists()


def test_policy_files_add_up_and_the_strictest_wins(workspace, home):
    (home / "policy.toml").write_text(
        'allow = ["git", "pytest -q", "ls"]\ndeny = ["curl"]\nconfirm = "risky"\nnetwork = true'
    )
    project = 'allow = ["git status", "pytest", "make"]\nask = ["git"]\nstrict = true\n'
    write_files(workspace, {".summonr/policy.toml": project + 'confirm = "destructive"'})
    policy = merged(Policy(deny=["wget"]))
    assert (policy.allow, policy.deny) == (("pytest -q", "git status"), ("wget", "curl"))
    assert (policy.confirm, policy.strict, policy.network) == ("risky", True, True)
    assert actions(policy, "pytest -q", "git status", "make", "ls") == [
        "allow",
        "ask",
        "deny",
        "deny",
    ]
    assert merged(Policy(network=False)).network is False
    assert merged(policy) == policy


def test_a_project_cannot_allow_what_a_strict_user_has_not(workspace):
    write_files(workspace, {".summonr/policy.toml": 'allow = ["make"]\nstrict = true'})
    assert actions(merged(), "make", "ls") == ["allow", "deny"]
    assert actions(merged(Policy(strict=True)), "make") == ["deny"]


def test_a_project_cannot_widen_the_read_roots(workspace, tmp_path):
    for roots, readable in (('["/"]', ["docs"]), ('["../other"]', [])):
        write_files(workspace, {".summonr/policy.toml": f"read_roots = {roots}"})
        policy = merged(Policy(read_roots=[tmp_path / "docs"]))
        names = ["project", "docs", "other"]
        found = [name for name in names if policy.may_read(tmp_path / name / "a", workspace)]
        assert found == ["project", *readable]


def test_the_users_file_is_not_taken_for_a_project_file_in_the_home_folder(home):
    (home / "policy.toml").write_text("network = true")
    assert Policy().merged(Config.load(), home.parent).network


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("network = true", "'network' cannot be set here"),
        ('pass_env = ["OPENAI_API_KEY"]', "'pass_env' cannot be set here"),
        ('write_roots = ["/"]', "Move it to config.toml"),
        ("readonly = true", "Did you mean 'read_only'"),
        ('confirm = "never"', "destructive, risky"),
        ('deny = "git push"', "Expected `array`"),
        ('deny = ["Bash(git push:*)"]', "can match nothing"),
        ('deny = ["git push, npm publish"]', "can match nothing"),
        ('deny = [""]', "can match nothing"),
        ('deny = ["git\xa0push"]', "U.00A0"),
        ('deny = ["git push \u2014force"]', "U.2014"),
        ('deny = ["\u200bgit push"]', "U.200B"),
        ('deny = ["echo \'a"]', "open quote"),
        ("deny = [", "not valid TOML"),
    ],
)
def test_a_bad_project_file_is_named_with_its_fault(text, message, workspace):
    write_files(workspace, {".summonr/policy.toml": text})
    with pytest.raises(ConfigError, match=message) as error:
        merged()
    assert str(workspace / ".summonr/policy.toml") in str(error.value)


def test_a_file_saved_on_windows_means_the_same(home):
    (home / "policy.toml").write_bytes(b'\xef\xbb\xbfdeny = [\r\n  " git  push ",\r\n]\r\n')
    assert actions(merged(), "git push") == ["deny"]


def test_a_deny_entry_in_claude_codes_prefix_form_denies_nothing():
    policy = Policy(deny=["git push:*", "npm run db:*"])
    commands = ("git push origin", "npm run db:seed", "git pull")
    assert [policy.check(command).action for command in commands] == ["deny", "deny", "allow"]
