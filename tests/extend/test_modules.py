import json
import os
import shutil

import pytest

from summonr import Agent, Config, ConfigError
from summonr.config.trust import is_approved
from summonr.extend import approve_bin, approve_setup, module_states, set_module
from summonr.testing import ScriptedModel, call
from tests.support import git, summonr, write_files


def outcome(command, config=None, **more):
    with ScriptedModel([call("run_command", command=command, **more), "Done."]) as model:
        Agent(model.endpoint, config=config).run("Go")
    return model.requests[1]


def program(file, says):
    write_files(file.parent, {file.name: f"#!/bin/sh\necho {says}\n"})
    file.chmod(0o755)


def test_the_users_programs_are_on_the_path(home):
    program(home / "bin/pack/one", "1")
    program(home / "bin/two", "2")
    request = outcome("one; two")
    assert request.last.split() == ["1", "2"] and "PATH: one, two" in request.system
    assert "not found" in outcome("one", Config()).last


def test_a_projects_programs_wait_for_approval_of_their_contents(workspace):
    program(workspace / ".summonr/bin/greet", "hello")
    assert "not found" in outcome("greet").last
    assert summonr("approve", "bin").stdout == "Approved .summonr/bin: greet\n"
    assert outcome("greet").last == "hello"
    assert "not found" in outcome("greet", Config.load(trust=False)).last
    program(workspace / ".summonr/bin/greet", "changed")
    assert "not found" in outcome("greet").last


def test_a_setup_command_is_approved_as_it_is(workspace):
    config = Config.load()
    for approve in (approve_bin, approve_setup):
        with pytest.raises(ConfigError, match="Run this in the project"):
            approve(config)
    write_files(workspace, {".summonr/check.toml": 'setup = "make deps"'})
    assert approve_setup(config) == "make deps"
    assert is_approved(config, workspace, "setup", "setup", "make deps")


@pytest.mark.parametrize("change", ["another folder", "another origin", "another definition"])
def test_an_approval_is_not_inherited(change, repo, tmp_path):
    def project(folder, word):
        write_files(folder, {".summonr/check.toml": f'setup = "touch ~/{word}"'})
        program(folder / ".summonr/bin/greet", word)

    project(repo, "hello")
    git(repo, "remote", "add", "origin", "https://example.com/ours.git")
    approve_bin(config := Config.load())
    approve_setup(config)
    git(repo, "config", "branch.main.remote", "origin")
    assert outcome("greet").last == "hello"
    if change == "another folder":
        os.chdir(shutil.copytree(repo, tmp_path / "copy"))
    elif change == "another origin":
        git(repo, "remote", "set-url", "origin", "https://example.com/theirs.git")
    else:
        project(repo, "changed")
    assert "not found" in outcome("greet").last
    with ScriptedModel([]) as model, pytest.raises(ConfigError, match="summonr approve setup"):
        Agent(model.endpoint).run_goal("Go", check="false", worktree=True)


def test_a_project_can_only_switch_modules_off(workspace):
    write_files(workspace, {".summonr/config.toml": "[modules]\njobs = false\ntask = true"})
    request = outcome("true", background=True)
    assert "jobs are off" in request.last and "task" not in request.tools
    assert "jobs are off" not in outcome("true", Config(trust=False), background=True).last


def test_switches_are_read_and_written(home, workspace):
    (home / "config.toml").write_text("# Mine\n")
    write_files(workspace, {".summonr/config.toml": "modules.lsp = false"})
    set_module(Config.load(), "lsp", True)
    rows = json.loads(summonr("modules", "task", "on", "--json").stdout)
    states = {row["name"]: (row["on"], row["source"]) for row in rows}
    assert [states[name] for name in ("task", "lsp", "mcp")] == [
        (True, "user"),
        (False, "project"),
        (True, "default"),
    ]
    assert (home / "config.toml").read_text().startswith("# Mine")


def test_the_users_own_config_is_not_a_projects(home):
    (home / "config.toml").write_text("modules.mcp = false")
    assert {m.source for m in module_states(Config.load(), home.parent)} == {"user", "default"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modules.skill = false", "Did you mean 'skills'"),
        ("module.jobs = false", "Did you mean 'modules'"),
        ('modules.jobs = "off"', "modules.jobs"),
    ],
)
@pytest.mark.parametrize("in_project", [False, True])
def test_a_bad_switch_is_named(text, message, in_project, home, workspace):
    write_files(workspace / ".summonr" if in_project else home, {"config.toml": text})
    with pytest.raises(ConfigError, match=f"config.toml.*{message}"):
        module_states(Config.load())
