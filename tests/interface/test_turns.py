"""A turn as the user sees it, and the composer."""

import json
import signal
import threading

import psutil

from summonr import Usage
from summonr.testing import call, fail, reply
from tests.interface.terminal import CLEAR, ENTER, ESC, POINTER, READY, TAB, UP
from tests.support import SUMMONR, alive, eventually, summonr, write_files

PNG = b"\x89PNG\r\n\x1a\n" + b"\0" * 20
ANSWER = """\
# Findings
Use **bold** and `code`, as in List<String> or __init__.py.
- one
```python
def f():
    return "text"
```
| Name | Size |
| --- | --- |
| a.py | 12 |
"""


def test_a_turn_from_the_header_to_the_footer(start, model, repo, home):
    write_files(repo, {"a.py": "x = 1\n"})
    used = Usage(input=10_000, cached=30_000, output=1000)
    model.add(
        reply(reasoning="Private musing.", calls=[call("read", path="a.py")]),
        [call("edit", path="a.py", old="x = 1", new="x = 2"), call("read", path="none.py")],
        reply(list(ANSWER), usage=used),
    )
    t = start("Fix it", size=(50, 160), ready="1 file changed")
    t.see("local · scripted (first set up)", f"{POINTER} Fix it", "Thought for", READY)
    t.see("✓ read a.py", "✓ edit a.py  +1 -1", "✗ read none.py", "• one", "<String> or __init__.py")
    t.see("main", "context 4% of 1M", "cache 7", "$0.06")
    assert "Private musing" not in t.text and "**" not in t.text and "| ---" not in t.text
    assert (t.cell("-x = 1").fg, t.cell("+x = 2").fg) == ("red", "green")
    assert (t.cell("def f").fg, t.cell('"text"').fg) == ("magenta", "green")
    assert t.cell("bold").bold and t.find("Size")[1] == t.find("12")[1]
    assert "task" in model.requests[0].tools

    model.add(reply("Sure.", reasoning="Second thoughts."))
    t.do("Again", "Sure.")
    t.press("\x0f", "Second thoughts.")
    t.press("\x0f", "Private musing.")
    t.do("/context", "Tool definitions", "Results of read", "of 1M")
    assert "\a" not in t.raw
    t.child.send("\x04")
    assert t.ended() == 0 and "summonr --session" in t.text and READY not in t.text
    assert "done" in summonr("doctor", "--logs").stdout
    start().press("x", f"{POINTER} x", "(last used)")


def test_typing_steers_and_escape_interrupts(start, model, settings, workspace):
    settings(model.table, "bell_after_secs = 0.001")
    wait = "echo $$ > pid; echo live-$((6*7)); until [ -e {} ]; do sleep 0.02; done"
    model.add(call("run_command", command=wait.format("go")), "Steered.")
    t = start()
    t.enter("Start", "live-42", "Type to steer")
    t.enter("Use tabs", "queued: Use tabs")
    t.enter("/name later", "queued: /name later")
    t.enter("/skills", "No skills")
    (workspace / "go").touch()
    t.see("Steered.", "is named later", READY)
    assert model.requests[1].last == "Use tabs" and "\a" in t.raw

    model.add(call("run_command", command=wait.format("never").replace("6*7", "6*8")), "Fresh.")
    t.enter("Second", "live-48")
    t.enter("Unsent", "queued: Unsent")
    t.press(ESC, "Interrupted.", "stopped")
    t.until(lambda: t.draft == "Unsent")
    eventually(lambda: not alive(int((workspace / "pid").read_text())))
    t.press(CLEAR, READY)
    t.do("Third", "Fresh.")
    assert "Unsent" not in json.dumps(model.requests[-1].body)


def test_an_error_leaves_the_prompt_in_the_session_or_the_draft_but_not_both(start, model):
    model.add(fail(400, "No [/x] list[str] \x1b[2Jhere"), "Better.")
    t = start(size=(24, 120))
    t.enter("Try this", "No [/x] list[str] here", "Your prompt is kept", READY)
    t.do("Go on", "Better.")
    assert json.dumps(model.requests[-1].body).count("Try this") == 1
    t.refused("/udno", "Did you mean")
    t.refused("/redo", "no turn to redo")
    t.press(CLEAR, "Press ctrl+c again")
    t.child.send(CLEAR)
    assert t.ended() == 0 and "\x1b[2J" not in t.raw


def test_a_progress_bar_shows_only_its_latest_state(start, model):
    t = start()
    t.enter(r"!printf '\rat-%s' 10 20; sleep 100", "at-20")
    assert "at-10" not in t.text
    t.press(ESC, "Interrupted.")


def test_the_composer(start, model, repo, home, tmp_path):
    write_files(repo, {"src/deep/notes.txt": "Remember me", "shot one.png": PNG})
    write_files(tmp_path, {"editor": '#!/bin/sh\necho " and edited" >> "$1"\n'})
    (tmp_path / "editor").chmod(0o755)
    model.add("One.", "Two.", "Three.", "Four.")
    t = start(EDITOR=str(tmp_path / "editor"), OPENAI_API_KEY="sk-very-secret-0123456789")

    t.press("See @note", "@src/deep/notes.txt")
    t.press(TAB + "@sho", '@"shot one.png"')
    t.press(ENTER, 'notes.txt @"shot one.png"')
    t.press(ENTER, "One.", READY)
    assert "Remember me" in model.requests[0].last and "image/png" in str(model.requests[0].body)

    t.press("first\x1b\rsecond\\", "second\\")
    t.press(ENTER + "\x05third", "third")
    t.press("\x07", "third and edited")
    t.press(ENTER, "Two.", READY)
    assert model.requests[1].last == "first\nsecond\nthird and edited"

    t.do("!echo $((40 + 2))", "│ 42")
    t.enter("My key is sk-very-secret-0123456789", "Three.", READY)
    assert "42" in str(model.requests[2].body)
    assert "very-secret" not in (home / "history.jsonl").read_text()

    t = start()
    t.press(UP, "My key is [REDACTED]")
    t.press(CLEAR, READY)
    t.press("\x12", "Earlier prompts")
    t.enter("edited")
    t.until(lambda: t.draft == "third and edited")
    t.press(ENTER, "Four.")


def test_an_idle_interface_never_wakes_and_a_signal_ends_its_work(start, model, workspace):
    t = start()
    process, quiet = psutil.Process(t.child.pid), threading.Event()

    def sleeps():
        before = process.num_ctx_switches()
        t.see(READY)
        return not quiet.wait(0.7) and process.num_ctx_switches() == before

    eventually(sleeps)
    t.enter("!echo $$ > pid; echo up-$((1+1)); sleep 100", "up-2")
    t.child.kill(signal.SIGTERM)
    assert t.ended() == 128 + signal.SIGTERM
    eventually(lambda: not alive(int((workspace / "pid").read_text())))


def test_a_refused_aside_does_not_make_the_next_one_go_twice(start, model, settings, workspace):
    hook = "if grep -q forbidden; then echo Refused >&2; exit 2; fi"
    settings(f"{model.table}[hooks]\nuser_prompt = '{hook}'")
    model.add(call("run_command", command="until [ -e go ]; do sleep 0.02; done"), "Steered.")
    t = start()
    t.enter("Start", "Running")
    t.enter("forbidden", "queued: forbidden")
    t.press("\x1b[200~" + "pasted\n" * 50 + "\x1b[201~", "[paste 1")
    t.press(ENTER, "queued: [paste 1")
    (workspace / "go").touch()
    t.see("Refused", f"{POINTER} [paste 1: 50 lines]", "Steered.", READY)
    t.do("/context", "tokens")
    assert len(model.requests) == 2 and model.requests[1].last.count("pasted") == 50
    assert "pasted" not in t.text


def test_completion_without_git_and_suspending(start, model, workspace):
    write_files(workspace, {"src/deep/notes.txt": "", "node_modules/notes.js": ""})
    t = start("--norc", program="bash", ready="", PS1="shell> ")
    t.enter(SUMMONR, READY)
    t.press("@note", "@src/deep/notes.txt")
    assert "notes.js" not in t.visible
    t.press("\x1a", "Stopped")
    t.enter("echo back-$((6*7))", "back-42")
    t.enter("fg", f"{POINTER} @note")
    t.press(TAB)
    t.until(lambda: t.draft == "@src/deep/notes.txt")
