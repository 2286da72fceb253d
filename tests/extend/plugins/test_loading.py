import json
import sys
from pathlib import Path

import pytest

from summonr import Agent, Config, ConfigError
from summonr.events import Notice
from summonr.extend.plugins import Plugin, install
from summonr.testing import ScriptedModel, call
from tests.extend.mcp.support import STANDIN, Local, command

SKILL = "---\nname: tidy\ndescription: Tidy things up\n---\nRun ${CLAUDE_PLUGIN_ROOT}/tidy.sh."
AGENT = "---\nname: critic\ndescription: Finds fault\n---\nYou find fault."


def run(*script, prompt="Work", **options):
    """The requests that the model got, and the notices that the user did."""
    events = []
    with (
        ScriptedModel([*script, "Done."]) as model,
        Agent(model.endpoint, on_event=events.append, **options) as agent,
    ):
        agent.run(prompt)
    return model.requests, "\n".join(e.text for e in events if isinstance(e, Notice))


def pre_tool(matcher="Bash", **handler):
    group = {"matcher": matcher, "hooks": [{"type": "command", **handler}]}
    return {"hooks/hooks.json": {"description": "A guard", "hooks": {"PreToolUse": [group]}}}


@pytest.mark.parametrize("way", ["installed", "given"])
def test_skills_commands_agents_and_programs_load(folder, home, way):
    files = {"skills/tidy/SKILL.md": SKILL, "commands/greet.md": "Greet $ARGUMENTS."}
    root = folder(files | {"agents/critic.md": AGENT, "bin/hello": "#!/bin/sh\necho from bin"})
    (root / "bin/hello").chmod(0o755)
    plugin = install(root) if way == "installed" else Plugin(root)
    options = {"tools": [plugin], "config": Config()} if way == "given" else {}
    calls = call("skill", name="kit:tidy"), call("run_command", command="hello")
    (first, skill, program), _ = run(*calls, prompt="/kit:greet Ada", **options)
    assert "Greet Ada." in first.last
    assert "Tidy things up" in json.dumps(first.body) and "Finds fault" in json.dumps(first.body)
    assert f"Run {plugin.root}/tidy.sh." in skill.last
    assert "from bin" in program.last
    assert (home / "plugins").exists() == (way == "installed")


def test_an_empty_config_and_the_off_list_keep_a_plugin_out(folder, home):
    install(folder({"skills/tidy/SKILL.md": SKILL}))
    assert "skill" in run()[0][0].tools
    assert "skill" not in run(config=Config())[0][0].tools
    (home / "config.toml").write_text('[plugins]\noff = ["kit"]\n')
    assert "skill" not in run()[0][0].tools


@pytest.mark.parametrize(
    ("table", "message"),
    [('off = ["kit"]', "'kit', which is not installed"), ("of = []", "unknown key 'plugins.of'")],
)
def test_a_wrong_plugins_table_is_an_error_at_the_start(home, table, message):
    (home / "config.toml").write_text(f"[plugins]\n{table}\n")
    with ScriptedModel([]) as model, pytest.raises(ConfigError, match=message):
        Agent(model.endpoint).run("Work")


def test_a_plugin_broken_since_its_install_is_named_and_the_rest_load(folder):
    install(folder({"skills/tidy/SKILL.md": SKILL}))
    (install(folder({"agents/critic.md": AGENT}, "torn")).root / ".mcp.json").write_text("{")
    (request,), notices = run()
    assert "skill" in request.tools and "task" not in request.tools
    assert "The plugin torn was not loaded" in notices and ".mcp.json" in notices


def test_the_manifest_adds_to_skills_and_replaces_commands(folder):
    files = ["skills/a/SKILL.md", "more/b/SKILL.md", "c/SKILL.md", "commands/d.md", "x/e.md"]
    named = {"skills": ["./more/", "./c", "./skills"], "commands": ["./x/e.md", "./gone"]}
    plugin = Plugin(folder(dict.fromkeys(files, "Text"), **named))
    assert plugin.adds() == {"skills": ["a", "b", "c"], "commands": ["e"]}
    assert plugin.skipped == ("gone (it does not exist)",)
    assert Plugin(folder({"SKILL.md": SKILL}, "single")).adds() == {"skills": ["single"]}


def test_hooks_come_from_every_source_once(folder):
    inline = {"PreToolUse": [{"hooks": [{"type": "command", "command": "two"}]}]}
    files = pre_tool(command="one") | {"hooks.toml": "[hooks]\npre_tool = 'three'"}
    first, second, third = Plugin(folder(files, hooks=["./hooks/hooks.json", inline])).hooks[
        "pre_tool"
    ]
    assert (first["command"], second["command"], third) == ("one", "two", "three")


DENY = {"hookEventName": "PreToolUse", "permissionDecision": "deny"}


@pytest.mark.parametrize(
    ("handler", "blocked"),
    [
        ({"command": "exit 2"}, True),
        ({"command": f"echo '{json.dumps({'hookSpecificOutput': DENY})}'"}, True),
        ({"command": "exit 1"}, False),
        ({"command": "exit 2", "matcher": "Edit|Write"}, False),
        ({"command": "exit 2", "type": "http"}, False),
        ({"command": "exit 2", "async": True}, False),
        ({"command": "exit 2", "if": "Bash(git push *)"}, False),
        ({"command": "exit 2", "if": "Bash(touch *)"}, True),
    ],
)
def test_a_hook_gives_claude_codes_verdict(folder, workspace, handler, blocked):
    run(call("run_command", command="touch made"), tools=[Plugin(folder(pre_tool(**handler)))])
    assert (workspace / "made").exists() != blocked


@pytest.mark.parametrize(
    ("name", "handler"),
    [
        ("it's $(here)", {"command": 'sh "${CLAUDE_PLUGIN_ROOT}/hook.sh"'}),
        ("it's $(here)", {"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/hook.sh"]}),
        ("plain", {"command": "sh '${CLAUDE_PLUGIN_ROOT}/hook.sh'"}),
    ],
)
def test_a_hook_finds_its_script_and_the_variables(folder, home, workspace, name, handler):
    script = 'echo "$SUMMONR_PLUGIN_ROOT $CLAUDE_PROJECT_DIR" > "$CLAUDE_PLUGIN_DATA/seen"'
    root = folder(pre_tool(**handler) | {"hook.sh": script}, name)
    run(call("run_command", command="true"), tools=[Plugin(root, name="kit")])
    assert (home / "plugin-data/kit/seen").read_text() == f"{root} {workspace}\n"


def test_servers_come_from_both_files_and_an_unusable_one_is_named(folder):
    servers = {"a": {"command": "x", "env": {"PORT": 1}}, "b": {"type": "ws", "url": "ws://x"}}
    toml = '[mcp.c]\nurl = "http://127.0.0.1/${user_config.at}"\nuser_config = { at = "v1" }'
    plugin = Plugin(folder({".mcp.json": servers, "mcp.toml": toml}))
    assert list(plugin.mcp) == ["kit-a", "kit-c"]
    assert plugin.mcp["kit-a"]["env"]["PORT"] == "1"
    assert plugin.mcp["kit-c"]["url"] == "http://127.0.0.1/v1"
    assert plugin.skipped[0].startswith("the MCP server b (")


def test_a_server_gets_the_variables_and_the_users_values(folder, home, tmp_path):
    words = ["CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR", "user_config.size", "user_config.unset"]
    script = ["-S", "${SUMMONR_PLUGIN_ROOT}/server.py", '{"tools": ["about"]}']
    server = {
        "command": sys.executable,
        "args": [*script, *(f"${{{word}}}" for word in words)],
        "env": {"ROOT": "${CLAUDE_PLUGIN_ROOT}", "MODE": "shipped"},
    }
    table = '[mcp.kit-db]\nenv = { MODE = "mine" }\nuser_config = { size = 3 }\n'
    (home / "config.toml").write_text(table)
    files = {".mcp.json": {"mcpServers": {"db": server}}, "server.py": Path(STANDIN).read_text()}
    root = folder(files)
    done = command("install", root)
    assert done.returncode == 0 and "kit-db: 1 tool\n" in done.stdout

    (elsewhere := tmp_path / "elsewhere").mkdir()
    (_, answer), notices = run(call("kit-db__about"), workspace=elsewhere)
    assert not notices  # The list that the install cached holds in every workspace.
    args, env = map(json.loads(answer.last).get, ["args", "env"])
    assert args == [str(home / "plugin-data/kit"), str(elsewhere), "3", ""]
    assert (env["ROOT"], env["MODE"]) == (str(home / "plugins/kit"), "mine")

    assert command("uninstall", "kit").returncode == 0
    assert "kit-db__about" not in run()[0][0].tools


def test_a_plugin_may_name_its_servers_tools_as_claude_code_does(folder):
    local, prefix = Local("echo", "save", "drop"), "mcp__plugin_kit_db"
    agent = f"---\ntools: {prefix}\ndisallowedTools: {prefix}__drop\n---\nWork."
    files = pre_tool(f"{prefix}__sa.*", command="exit 2") | {"agents/clerk.md": agent}
    plugin = Plugin(folder(files | {".mcp.json": {"db": local.table}}))
    tries = [call(f"kit-db__{name}") for name in ("echo", "save", "drop")]
    run(call("task", prompt="Try", agent="clerk"), tries, "Tried.", tools=[plugin])
    assert [each["params"]["name"] for each in local.received("tools/call")] == ["echo"]
