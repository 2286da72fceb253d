import asyncio

import pytest

from summonr import Agent, Budget, ChildAgent, Config, Plugin, Policy, Usage, tool
from summonr.testing import ScriptedModel, call, reply
from tests.extend.mcp.support import Local
from tests.support import write_files

WRITE = call("write", path="a.txt", content="x")


def agent(model, **options):
    return Agent(model.endpoint, config=Config(modules={"task": True}), **options)


def test_the_tool_is_absent_by_default():
    with ScriptedModel(["Done."]) as model:
        Agent(model.endpoint).run("Go")
    assert "task" not in model.requests[0].tools


def test_a_child_has_a_fresh_context_and_its_parents_checkpoint(workspace):
    script = [call("task", prompt="Write it"), WRITE, "Written.", "All done."]
    with ScriptedModel(script) as model:
        parent = agent(model)
        result = parent.run("A private plan")
    _, child, _, last = model.requests
    assert [m.text for m in child.messages] == ["Write it"] and "task" not in child.tools
    assert (last.last, len(last.messages)) == ("Written.", 3)
    assert (result.text, result.changed) == ("All done.", ["a.txt"])
    parent.undo()
    assert not (workspace / "a.txt").exists()


def test_read_only_children_run_together():
    barrier = asyncio.Barrier(3)

    @tool(read_only=True)
    async def meet() -> str:
        async with asyncio.timeout(20):
            await barrier.wait()
        return "met"

    def answer(request):
        if request.last == "Go":
            return [call("task", prompt="Look", read_only=True)] * 3
        return call("meet") if request.last == "Look" else request.last

    with ScriptedModel(answer) as model:
        agent(model, tools=[meet]).run("Go")
    assert [m.text for m in model.requests[-1].messages[2:]] == ["met"] * 3


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({"read_only": True}, {}),
        ({}, {"policy": Policy(read_only=True)}),
        ({}, {"policy": Policy(deny=["write", "touch"])}),
        ({}, {"hooks": {"pre_tool": lambda e: e["tool"] == "task" or "echo" in str(e)}}),
        ({"agent": "critic"}, {"tools": [ChildAgent("critic", "", "", read_only=True)]}),
    ],
)
def test_a_child_cannot_do_what_it_or_its_parent_may_not(arguments, options, workspace):
    tries = [WRITE, call("run_command", command="touch a.txt"), call("task", prompt="Deeper")]
    script = [
        call("task", prompt="Try", **arguments),
        tries,
        call("run_command", command="echo ok"),
    ]
    with ScriptedModel([*script, "No.", "Done."]) as model:
        result = agent(model, **options).run("Go")
    assert not (workspace / "a.txt").exists() and result.denied
    assert "no tool 'task'" in model.requests[2].last and model.requests[3].last == "ok"


@pytest.mark.parametrize(
    ("front", "arguments", "ran"),
    [
        ("", {}, ["echo", "save"]),
        ("", {"read_only": True}, ["echo"]),
        ("tools: mcp__s__save", {}, ["save"]),
        ("tools: mcp__s\ndisallowedTools: mcp__s__save", {}, ["echo"]),
        ("tools: Read", {}, []),
    ],
)
def test_the_mcp_tool_is_no_way_round_a_childs_limits(front, arguments, ran, workspace):
    write_files(workspace, {"c.md": f"---\n{front}\n---\nWork."})
    local = Local("echo", "save", pad=9000)
    tries = [call("mcp", tool="s__echo"), call("mcp", tool="save"), call("s__save")]
    script = [call("task", prompt="Try", agent="c", **arguments), tries, "No.", "OK"]
    tools = [ChildAgent.load("c.md"), local.server()]
    with ScriptedModel(script) as model, Agent(model.endpoint, tools=tools) as parent:
        parent.run("Go")
    assert [each["params"]["name"] for each in local.received("tools/call")] == ran


def test_a_child_spends_its_parents_budget():
    spend = reply(calls=[WRITE], usage=Usage(input=50_000))
    with ScriptedModel([call("task", prompt="Work"), spend]) as model:
        result = agent(model, budget=Budget(tokens=40_000)).run("Go")
    assert result.status == "budget" and result.usage.input >= 50_000


def test_a_stalled_child_does_not_end_the_run():
    script = [call("task", prompt="Loop"), *[call("read", path="none")] * 6, "Moving on."]
    with ScriptedModel(script) as model:
        assert agent(model).run("Go").ok
    assert "stalled" in model.requests[-1].last


def test_a_defined_agent_gets_its_prompt_and_its_tools(workspace):
    front = "name: critic\ndescription: Finds faults\ntools: Read, Grep\nmodel: sonnet"
    write_files(workspace, {"c.md": f"---\n{front}\n---\nBe harsh in ${{CLAUDE_PROJECT_DIR}}."})
    script = [
        call("task", prompt="Look"),
        call("task", prompt="Look", agent="critic"),
        "Bad.",
        "OK",
    ]
    with ScriptedModel(script) as model:
        Agent(model.endpoint, tools=[ChildAgent.load("c.md")]).run("Go")
    first, second, child, _ = model.requests
    assert "- critic: Finds faults" in first.system and "harsh" not in first.system
    assert "Name the agent: critic" in second.last
    assert f"Be harsh in {workspace}." in child.system and child.tools == ["read", "search"]


@pytest.mark.parametrize("barred", ["edit", "Write", "MultiEdit"])
def test_an_agent_barred_from_editing_gets_no_patch_tool_either(barred, workspace):
    write_files(workspace, {"c.md": f"---\ndisallowedTools: {barred}\n---\nLook."})
    with ScriptedModel([call("task", prompt="Look", agent="c"), "Seen.", "OK"]) as model:
        kept = ["read", "apply_patch"]
        Agent(model.endpoint, tools=[ChildAgent.load("c.md")], builtin_tools=kept).run("Go")
    assert model.requests[1].tools == ["read"]


def test_a_plugins_parts_carry_its_name(home):
    files = {
        "agents/critic.md": "---\ndescription: Finds faults\n---\nBe harsh.",
        "skills/lint/SKILL.md": "Lint it",
        "commands/go.md": "Use ${CLAUDE_PLUGIN_ROOT}/x",
    }
    write_files(home / "plugins/kit", files)
    with ScriptedModel(["One.", "Two."]) as model:
        Agent(model.endpoint).run("/kit:go")
        (home / "config.toml").write_text("modules.task = false")
        Agent(model.endpoint).run("Go")
    on, off = model.requests
    assert on.last == f"Use {home}/plugins/kit/x" and "- kit:lint" in on.system
    assert "- kit:critic" in on.system and "task" in on.tools and "task" not in off.tools


def test_a_plugin_given_from_python_needs_no_config(workspace):
    write_files(workspace, {"kit/agents/critic.md": "Be harsh."})
    with ScriptedModel(["Done."]) as model:
        Agent(model.endpoint, config=Config(), tools=[Plugin("kit")]).run("Go")
    assert "- kit:critic" in model.requests[0].system
