"""The slash commands that work on the session and the workspace."""

import re
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from summonr import Lane, Plan, Team
from summonr.testing import call
from summonr_cli.interface.commands import COMMANDS
from tests.interface.terminal import CLEAR, ENTER, ESC, READY
from tests.support import eventually, git, write_files


def test_help_diff_undo_redo_and_compact(start, model, repo):
    model.add(call("write", path="new.txt", content="hello\n"), "Written. " * 200, "A summary.")
    t = start()
    helped = t.do("/help", "ctrl+d")
    assert all(f"/{name} " in helped for name in COMMANDS)
    t.do("/context", "empty")
    t.do("Write it", "1 file changed")
    t.do("/diff", "new.txt\n", "+hello")
    t.do("/diff git", "+hello")
    t.do("/undo", "Restored new.txt")
    assert not (repo / "new.txt").exists()
    t.do("/diff", "No changes.")
    t.press("/red", "Bring back")
    t.press(ENTER, "Redid")
    assert (repo / "new.txt").exists()
    t.do("/compact", "Summarised")
    t.enter("/exit")
    assert t.ended() == 0


def test_name_export_fork_new_and_resume(start, model, workspace):
    model.add("Apples.", "Pears.", "Plums.", "Figs.")
    t = start()
    t.do("First fruit", "Apples.")
    t.do("/name orchard", "is named orchard")
    t.do("/export out.md", "Wrote")
    assert "Apples." in (workspace / "out.md").read_text()
    t.refused("/export out.md", "exists")
    t.refused("/export no/out.md", "directory.")
    t.do("/fork", "a copy of orchard")
    t.do("In the copy", "Pears.")
    t.do("/new", "new session")
    t.do("Afresh", "Plums.")
    t.enter("/resume", "Resume a session", "orchard")
    t.click("orchard", "has 1 turn", READY)
    t.do("Back", "Figs.")
    seen = [re.findall(r"Apples|Pears|Plums", str(each.body)) for each in model.requests]
    assert seen == [[], ["Apples"], [], ["Apples"]]
    start("-c").see("orchard", "has 2 turns", "Figs.")


def test_goal_steps_and_plan(start, model, repo, tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/cargo": "#!/bin/sh\ncat fixed\n"})
    (tmp_path / "bin/cargo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    plan = "## Steps\n### Only\n1. Make one. Run `test -e one`.\n2. Make two.\n"
    write_files(repo, {"Cargo.toml": "", "PLAN.md": plan})
    t = start(size=(50, 160))

    model.add(call("write", path="fixed", content="y"), "Fixed.", "done: it is there")
    shown = t.do("/goal Fix it", "Detected the check `cargo test`", "Done, and verified.")
    assert re.search(
        r"(?s)check.toml.*✗ check cargo test.*No such file.*✓ check.*judge done", shown
    )

    model.add(call("write", path="one", content="1"), "One.", "Two.")
    t.do("/steps PLAN.md", "I. Only", "[/] 1. Make one", "[ ] 2.", "[x] 2. Make two", "Done")

    model.add(call("write", path="no", content="1"), "A plan.")
    t.do("/plan Look around", "A plan.", "read-only")
    assert not (repo / "no").exists()
    assert "read-only" not in t.do("/plan", "can change files again")
    start("--read-only").refused("/plan", "keeps this session read-only")


def test_team(start, model, repo):
    write_files(repo, {"PLAN.md": "Add a greeting.\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Plan")
    go = repo.parent / "go"
    split = '{"lanes": [{"slug": "main", "instructions": "All", "files": ["**"]}]}'
    wait = call("run_command", command=f"echo hi > hi.txt; until [ -e {go} ]; do sleep 0.02; done")
    model.add(split, wait, "Added.")
    t = start(size=(50, 160))
    t.enter("/team PLAN.md --review", "main  running")
    go.touch()
    t.until(lambda: "team merge" in t.text and "esc interrupts" not in t.visible)
    t.do("/team", "team merge")
    assert not (repo / "hi.txt").exists()
    lane = start("team", "open", "main")
    lane.see("has 1 turn", "Added.")
    lane.enter("/exit")
    assert lane.ended() == 0
    t.do("/team merge", "done")
    assert (repo / "hi.txt").read_text() == "hi\n"


def test_team_abort_does_not_wait_for_the_run_to_land(start, model, settings, repo):
    settings(model.table, "lanes_refresh_secs = 0.05")
    write_files(repo, {"PLAN.md": "Add a greeting.\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Plan")
    split = '{"lanes": [{"slug": "main", "instructions": "All", "files": ["**"]}]}'

    def wait(mark):
        return call("run_command", command=f"touch {mark} {repo.parent / mark}; sleep 600")

    model.add(split, wait("first"), call("write", path="hi.txt", content="hi"), "Added.")
    t = start(size=(50, 160))
    t.enter("/team PLAN.md --review", "main  running")
    t.until((repo.parent / "first").exists)
    t.enter("Not now", "queued: Not now")
    t.press(ESC, "Interrupted.")
    t.until(lambda: t.draft == "Not now" and "esc interrupts" not in t.visible)
    t.press(CLEAR, READY)
    t.do("/team resume", "team merge")
    model.add(wait("second"))
    t.refused("/team fix main", "Name the lane and the change")
    t.enter("/team fix main Say hello instead")
    t.until((repo.parent / "second").exists)
    assert "Say hello instead" in model.requests[-1].last
    t.enter("/team abort", "The team has stopped.", ": aborted.")
    assert Team().status().status == "aborted" and not (repo / "hi.txt").exists()


def test_skills_and_settings(start, model, workspace, home):
    skill = "---\nname: tidy\ndescription: Tidy the code\n---\nRemove dead code."
    command = "---\ndescription: Greet someone\n---\nSay hello to $ARGUMENTS"
    files = {".summonr/skills/tidy/SKILL.md": skill, ".summonr/commands/greet.md": command}
    write_files(workspace, files)
    model.add("Hello.")
    t = start()
    t.do("/skills", "Tidy the code", "Greet someone")
    t.do("/mcp", "No MCP servers")
    t.enter("/settings", "theme", "module skills")
    t.press(ENTER)
    t.until(lambda: re.search(r"theme +dark", t.visible))
    t.click("module skills")
    t.until(lambda: re.search(r"module skills +off", t.visible))
    t.press(ESC, "Settings are in")
    saved = tomllib.loads((home / "config.toml").read_text())
    assert (saved["theme"], saved["modules"]) == ("dark", {"skills": False})
    t.do("/new", "new session")
    t.do("/greet Ada", "Hello.")
    assert "Say hello to Ada" in model.requests[0].last and "skill" in model.requests[0].tools


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_an_attended_worker_runs_in_the_interface(start, model, repo):
    model.add(call("write", path="hi.txt", content="hi\n"), "Added.", "Steered.")
    team = Team("local", check=[])
    plan = Plan(lanes=[Lane(slug="main", instructions="Greet", files=["hi.txt"])])
    with ThreadPoolExecutor() as pool:
        run = pool.submit(team.run, plan, attended=True)
        try:
            eventually(lambda: len(model.requests) == 2 and team.status().lanes[0].tmux)
            # On an xterm, tmux may scroll several rows with a sequence that pyte lacks.
            t = start("team", "open", "main", TERM="vt100")
            t.see("Added.", READY)
            t.enter("One more thing", "Steered.", READY)
            t.enter("/exit")
            assert run.result(60).ok and (repo / "hi.txt").exists()
        finally:
            if not run.done():
                team.abort()
