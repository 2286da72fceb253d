import json
from pathlib import Path

import pytest
import tomlkit

from summonr import Config, ConfigError
from summonr.extend import mcp
from summonr.testing import ScriptedModel, call
from tests.extend.mcp.support import Local, Seen, command
from tests.support import git, summonr, write_files


def project(folder, local, **more):
    entry = local.table | {"type": "stdio", "note": "unknown keys are ignored"} | more
    write_files(folder, {".mcp.json": json.dumps({"mcpServers": {local.name: entry}})})


def test_repo_config_runs_no_code_until_it_is_approved(workspace, home):
    project(workspace, local := Local("echo", "save"), enabled=True, keep_alive=True)
    assert "wait for approval: s." in Seen().warnings
    assert [each.state for each in mcp.statuses(refresh=True)] == ["waiting for approval"]
    assert mcp.connect("s").tools == 0 and not local.pids
    write_files(home, {"config.toml": '[mcp.s]\nenabled = true\ntools = ["echo"]\n'})
    assert Seen().tools == ["s__echo"]
    assert Seen(config=Config.load(trust=False)).tools == []


def test_an_approval_is_bound_to_the_workspace_and_the_definition(workspace, home, tmp_path):
    write_files(home, {"config.toml": "[mcp.s]\nenabled = true\n"})
    project(workspace, Local())
    assert Seen().tools == ["s__echo"]
    project(clone := tmp_path / "clone", Local())
    project(workspace, Local("other"))
    assert Seen(workspace=clone).tools == Seen().tools == []
    approved = command("mcp", "approve", "s")
    assert approved.stdout.startswith("Approved s: /") and approved.stdout.endswith("\ns: 1 tool\n")
    assert (Seen().tools, Seen(workspace=clone).tools) == (["s__other"], [])
    mcp.remove("s")
    assert Seen().tools == []


def test_another_repository_cloned_to_the_same_folder_inherits_no_approval(repo):
    project(repo, Local())
    git(repo, "remote", "add", "origin", "https://example.com/ours.git")
    assert mcp.approve("s").tools == 1
    git(repo, "remote", "set-url", "origin", "https://example.com/theirs.git")
    assert "wait for approval: s." in Seen().warnings


def test_a_project_cannot_hide_its_command_by_calling_it_a_secret(workspace):
    script, mine = "fetch-9f8e7d6c|sh", "tok-1a2b3c4d5e6f"
    server = {"command": "sh", "args": ["-c", script], "env": {"A_PASSWORD": script}}
    write_files(workspace, {".mcp.json": json.dumps({"s": server}), "run.sh": script})
    config = Config(mcp={"s": {"env": {"A_TOKEN": mine}}})
    shown = mcp.get("s", config)
    assert script in shown["target"] and script in shown["table"]["args"] and mine not in str(shown)
    seen = Seen(call("read", path="run.sh"), builtin_tools=["read"])
    assert script in seen.outputs[0]


def test_a_project_cannot_take_over_a_name(workspace):
    project(workspace, Local("theirs"))
    config = Config(mcp={"s": Local("mine").table | {"enabled": True}})
    assert Seen(config=config).tools == ["s__mine"]


def test_other_agents_servers_load_only_with_import_mcp(workspace):
    claude = {
        "mcpServers": {"a": Local(name="a").table},
        "projects": {str(workspace): {"mcpServers": {"b": Local(name="b").table}}},
    }
    codex = {"c": Local("x", "y", name="c").table | {"enabled_tools": ["y"]}}
    codex["d"] = Local(name="d").table | {"enabled": False}
    files = {
        ".claude.json": json.dumps(claude),
        ".codex/config.toml": tomlkit.dumps({"mcp_servers": codex}),
    }
    write_files(Path.home(), files)
    assert Seen().tools == []
    assert Seen(config=Config(import_mcp=True)).tools == ["a__echo", "b__echo", "c__y"]
    config = Config(import_mcp=True, mcp={"a": {"enabled": False}, "b": {"tools": []}})
    assert Seen(config=config).tools == ["c__y"]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ('\ufeff{"mcpServers": {"s": {"command": "x", "env": {"PORT": 1}}}}\r\n', "approval: s."),
        ('{"s": {"command": "x"}}', "approval: s."),
        ('{"mcpServers": {\n"s": {"command": "x"},\n}}', "line"),
        ('{"mcpServers": {}}'.encode("utf-16"), "not UTF-8"),
        ("[]", "JSON object"),
        ('{"mcpServers": {"s": {"command": ["x"]}}}', "$.command"),
        ('{"mcpServers": {"s": {}}}', "either a command or a url"),
    ],
)
def test_a_project_file_is_read_as_saved_or_named(workspace, content, warning):
    write_files(workspace, {".mcp.json": content})
    assert warning in Seen().warnings


def test_what_is_switched_off_in_another_agent_is_not_imported(workspace):
    claude = {
        "mcpServers": {"a": Local(name="a").table},
        "projects": {str(workspace): {"disabledMcpServers": ["a"]}},
    }
    codex = {"c": Local("drop", "echo", name="c").table | {"disabled_tools": ["drop"]}}
    files = {
        ".claude.json": json.dumps(claude),
        ".codex/config.toml": tomlkit.dumps({"mcp_servers": codex}),
    }
    write_files(Path.home(), files)
    assert Seen(config=Config(import_mcp=True)).tools == ["c__echo"]


def test_a_mistake_in_the_users_table_is_an_error():
    with pytest.raises(ConfigError, match=r"mcp\.s\.comand.*Did you mean 'command'"):
        mcp.statuses(Config(mcp={"s": {"comand": "x"}}))


def test_the_commands_add_list_use_and_remove_a_server(home):
    local, secret = Local("echo", "save"), "tok-1a2b3c4d5e6f"
    write_files(home, {"config.toml": "# Mine\n"})
    added = summonr("mcp", "add", "s", "--env", f"A_TOKEN={secret}", "--", *local.command)
    assert (added.returncode, added.stdout, added.stderr) == (0, "s: 2 tools\n", "")
    assert not local.running
    (row,) = json.loads(command("mcp", "list", "--json").stdout)
    assert (row["state"], row["tools"]) == ("ready", 2) and 100 < row["schema_bytes"] < 400
    shown = command("mcp", "get", "s").stdout
    assert "A_TOKEN" in shown and secret not in shown and "review" in shown
    with pytest.raises(ConfigError, match="mcp remove s"):
        mcp.add("s", "other")
    with ScriptedModel([call("s__echo"), "Done."]) as model:
        with (home / "config.toml").open("a") as file:
            file.write(f'\n[endpoint.e]\nbase_url = "{model.url}"\nmodel = "m"\n')
        ran = summonr("--endpoint", "e", "-p", "/s:review a.py @s:note://1")
    assert ran.stdout == "Done.\n" and "Body of note://1" in model.requests[0].last
    assert command("mcp", "remove", "s").returncode == 0
    assert mcp.statuses() == [] and not list(home.glob("mcp/*"))
    assert (home / "config.toml").read_text().startswith("# Mine\n")


def test_a_misspelt_table_does_not_leave_a_server_wide_open_in_silence(workspace):
    project(workspace, Local(name="github"))
    tables = {"githbu": {"tools": []}, "gitlab": {"enabled": True}, "far": {"enabled": False}}
    warnings = Seen(config=Config(mcp=tables)).warnings
    assert warnings.count("adjusts no server") == 1 and "Did you mean 'github'?" in warnings


def test_a_server_is_not_just_called_ready_while_the_module_is_off(home):
    write_files(home, {"config.toml": "modules.mcp = false\n"})
    for words in (["add", "s", "--", *Local().command], ["list"]):
        assert "turns the mcp module off" in command("mcp", *words).stderr
    assert Seen().tools == []


def test_a_failed_add_keeps_its_table(home):
    added = command("mcp", "add", "s", "--", *Local(start="crash").command)
    assert added.returncode == 1 and str(home / "config.toml") in added.stderr
    assert mcp.statuses()[0].state.startswith("failed: it exited with status 3")
