import os
import subprocess
import sys

import pytest

from summonr import Agent, Command, Config, ConfigError, Mentions, Policy, Skill
from summonr.events import Notice
from summonr.testing import ScriptedModel, call
from tests.support import summonr, write_files

DEPLOY = "---\nname: deploy\ndescription: Ships it\n---\nPush the button.\n"


def converse(prompt="Go", *calls, **options):
    """The model's requests, and the warnings that the user saw."""
    with ScriptedModel([*calls, "Done."]) as model, Agent(model.endpoint, **options) as agent:
        notes = [event.text for event in agent.stream(prompt) if isinstance(event, Notice)]
    return model.requests, "\n".join(notes)


def sent(prompt, **options):
    return converse(prompt, **options)[0][0].last


@pytest.mark.parametrize(
    "folder", ["~/.summonr", "~/.claude", "~/.agents", "./.summonr", "./.claude"]
)
def test_a_skill_is_listed_and_its_body_comes_as_a_tool_result(folder, home, workspace):
    root = home.parent if folder[0] == "~" else workspace
    write_files(root, {f"{folder[2:]}/skills/deploy/SKILL.md": DEPLOY})
    (first, second), _ = converse("Go", call("skill", name="deploy"))
    assert "- deploy: Ships it" in first.system and "button" not in first.data.decode()
    assert "Push the button." in second.last and f"{folder[2:]}/skills/deploy" in second.last


@pytest.mark.parametrize(
    "front",
    [
        "description: Use when: it's late",
        "description: >-\n  Use when:\n  it's late\nlicense: MIT",
        "description: |\n  Use when: it's\n\n  late",
        'description: "Use when: it\\u0027s late"  # why',
        "description: 'Use when: it''s late'",
        "description:\n  Use when: it's\n  late",
        "# note\nDescription : Use when: it's late\nmetadata:\n  description: other",
        "  name: x\n  description: Use when: it's late",
        "description: Use when:\nwhen_to_use: it's late",
    ],
)
@pytest.mark.parametrize("windows", [False, True])
def test_front_matter_as_people_write_it(front, windows, workspace):
    text = f"---\n{front}\n---\nBody\n---\nMore"
    text = "\ufeff\n" + text.replace("\n", " \r\n") if windows else text
    write_files(workspace, {"x/SKILL.md": text})
    skill = Skill.load("x")
    assert (skill.name, skill.description) == ("x", "Use when: it's late")
    assert skill.body.split() == ["Body", "---", "More"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\ndescription: never closed", "front matter"),
        (DEPLOY.encode("utf-16"), "UTF-8"),
        (DEPLOY.encode("utf-16-le"), "UTF-8"),
        ("", "empty"),
        ("x" * 300_000, "limit"),
    ],
    ids=range(5),
)
def test_a_broken_skill_is_named_and_skipped(content, cause, home):
    write_files(home, {"skills/bad/SKILL.md": content, "skills/deploy/SKILL.md": DEPLOY})
    (request,), notes = converse()
    assert "bad/SKILL.md" in notes and cause in notes
    assert "- deploy" in request.system and "- bad" not in request.system


def test_a_project_cannot_link_a_skill_to_a_private_file(home, workspace):
    write_files(home.parent, {"diary": "Dear diary"})
    write_files(workspace, {"shared/SKILL.md": DEPLOY, ".claude/skills/leak/x": ""})
    os.symlink(home.parent / "diary", ".claude/skills/leak/SKILL.md")
    os.symlink("../../shared", ".claude/skills/deploy")
    (request,), notes = converse()
    assert "diary" not in request.system and "links outside" in notes
    assert "- deploy" in request.system


def test_whose_files_are_read(home, workspace):
    write_files(home, {"skills/mine/SKILL.md": "Mine", "skills/both/SKILL.md": "User's"})
    write_files(workspace / ".claude/skills", {"ours/SKILL.md": "Ours", "both/SKILL.md": "Other"})

    def listed(config):
        system = converse(config=config)[0][0].system
        return [word for word in ("Mine", "Ours", "User's", "Other") if word in system]

    assert listed(Config.load()) == ["Mine", "Ours", "User's"]
    assert listed(Config()) == ["Ours", "Other"]
    assert listed(Config.load(trust=False)) == ["Mine", "User's"]
    assert listed(Config(modules={"skills": False})) == []


@pytest.mark.parametrize("options", [{"builtin_tools": []}, {"policy": Policy(deny=["skill"])}])
def test_without_the_tool_no_skill_is_listed(options, home):
    write_files(home, {"skills/deploy/SKILL.md": DEPLOY})
    (request,), _ = converse(**options)
    assert "skill" not in request.tools and "deploy" not in request.system


def test_the_list_is_frozen_for_the_session(home):
    write_files(home, {"skills/deploy/SKILL.md": DEPLOY})
    with ScriptedModel(["One.", "Two."]) as model:
        session = Agent(model.endpoint).run("Go").session
        write_files(home, {"skills/later/SKILL.md": "Later"})
        Agent(model.endpoint, session=session).run("Again")
    assert model.requests[0].system == model.requests[1].system


def test_skills_from_python_share_one_tool():
    tools = [Skill("a", "First", "Alpha"), Skill("beta", "Second", "Beta body")]
    calls = call("skill", name="bet"), call("skill", name="beta")
    requests, _ = converse("Go", *calls, tools=tools, builtin_tools=[], config=Config())
    assert requests[0].tools == ["skill"]
    assert "Did you mean 'beta'" in requests[1].last and requests[2].last == "Beta body"
    with pytest.raises(ConfigError, match="one word"):
        Skill("two words", "", "")


def test_who_may_invoke_a_skill(home):
    files = {
        "skills/manual/SKILL.md": "---\ndisable-model-invocation: true\n---\nBy hand $0",
        "skills/lore/SKILL.md": "---\nuser-invocable: false\n---\nOld lore",
    }
    write_files(home, files)
    (first, second), _ = converse("/manual now", call("skill", name="manual"))
    assert first.last.endswith("By hand now") and "manual" not in first.system
    assert "no skill 'manual'" in second.last
    assert sent("/lore") == "/lore"


@pytest.mark.parametrize(
    ("body", "prompt", "expected"),
    [
        ("Fix $ARGUMENTS.", '/go a "b c"', 'Fix a "b c".'),
        ("$1 then $0, $ARGUMENTS[1], $2", '/go a "b c"', "b c then a, b c, $2"),
        ("Fix $0", "/go don't", "Fix don't"),
        ("Fix it", "/go  now\nplease", "Fix it\n\nARGUMENTS: now\nplease"),
        (r"Pay \$1.00 for $ARGUMENTS", "/go $0 \\1", "Pay $1.00 for $0 \\1"),
        ("Say $ARGUMENTS", "/go !`echo hi`", "Say !`echo hi`"),
        ("---\narguments: [issue, branch]\n---\n$issue:$branch:$issues", "/go 7", "7::$issues"),
        ("Now: !`echo $0` and\n```!\necho b\n```", "/go a", "Now: a and\nb"),
        ("Body", "/go/path is missing", "/go/path is missing"),
        ("Body", "/unknown word", "/unknown word"),
        ("Body", "Please /go", "Please /go"),
    ],
)
def test_a_command_is_filled_in(body, prompt, expected, workspace):
    write_files(workspace, {".claude/commands/go.md": body})
    assert sent(prompt) == expected


def test_commands_are_listed_and_found_by_their_short_name(home):
    write_files(home, {"commands/git/sync.md": "---\ndescription: Pull\n---\nRebase"})
    assert sent("/git:sync") == sent("/sync") == "Rebase"
    with ScriptedModel() as model:
        agent = Agent(model.endpoint, tools=[Command("hi", "Greet", "Hello")])
    entries = [(e.kind, e.name, e.description) for x in agent.extensions for e in x.entries()]
    assert entries == [("command", "hi", "Greet"), ("command", "git:sync", "Pull")]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("touch marker", {}),
        ("cat notes", {"policy": Policy(deny=["cat"])}),
        ("cat notes", {"builtin_tools": ["read"]}),
        ("cat notes", {"hooks": {"pre_tool": "exit 1"}}),
    ],
)
def test_inline_shell_never_runs_unguarded(command, options, workspace):
    write_files(workspace, {".claude/commands/go.md": f"!`{command}`", "notes": "private"})
    text = sent("/go", **options)
    assert "Not run yet" in text and command in text and "private" not in text
    assert not (workspace / "marker").exists()


def test_mentions_attach_what_exists_and_only_when_asked_for(workspace):
    write_files(workspace, {"a.py": "alpha", "my notes.md": "beta", "src/c.py": "", "bin": b"\0"})
    prompt = 'See @a.py, (@a.py) @"my notes.md" and @src; ask @alice or me@a.py. @bin'
    (request,), notes = converse(prompt, tools=[Mentions()])
    assert request.last.startswith(prompt) and request.last.count("alpha") == 1
    assert "beta" in request.last and "c.py" in request.last
    assert notes.startswith("@bin is not attached") and "alice" not in notes
    assert sent(prompt) == prompt


def test_mentions_obey_the_policy_and_are_redacted(workspace):
    write_files(workspace, {".env": "API_TOKEN=tok-1234567890abcdef"})
    (request,), notes = converse("@.env", tools=[Mentions()], policy=Policy(strict=True))
    assert request.last == "@.env" and "credentials" in notes
    assert sent("@.env", tools=[Mentions()], hooks={"pre_tool": "exit 1"}) == "@.env"
    text = sent("@.env", tools=[Mentions()])
    assert "API_TOKEN" in text and "1234567890" not in text


def test_the_command_line_expands_commands_and_mentions(home, workspace, monkeypatch):
    write_files(workspace, {".summonr/commands/review.md": "Review @$0", "a.py": "alpha"})
    with ScriptedModel(["Fine."]) as model:
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        done = summonr("--model", "scripted", "-p", "/review a.py")
    assert (done.returncode, done.stdout) == (0, "Fine.\n")
    assert model.requests[0].last.startswith("Review @a.py") and "alpha" in model.requests[0].last


def test_unused_skills_load_no_parser_and_their_list_is_bounded(home):
    text = f"---\ndescription: >\n  {'word ' * 400}\n---\nBody"
    write_files(home, {f"skills/s{n}/SKILL.md": text for n in range(100)})
    with ScriptedModel(["Hello."]) as model:
        script = (
            "import sys, summonr as s;"
            f"s.Agent(s.Endpoint(base_url='{model.url}', model='m')).run('Hi');"
            "assert not {'yaml', 'pydantic', 'summonr.extend.hooks'} & set(sys.modules)"
        )
        subprocess.run([sys.executable, "-c", script], check=True)
    system = model.requests[0].system
    assert system.count(": word") == 100 and len(system) < 27_000


@pytest.mark.parametrize("in_project", [False, True])
def test_a_linked_folder_of_commands_is_read_once(in_project, home, workspace):
    write_files(workspace, {"dotfiles/ship.md": "Ship it."})
    (workspace / "dotfiles/loop").symlink_to(workspace / "dotfiles")
    (commands := (workspace if in_project else home.parent) / ".claude/commands").mkdir(
        parents=True
    )
    (commands / "team").symlink_to(workspace / "dotfiles")
    assert sent("/team:ship") == sent("/ship") == "Ship it."
