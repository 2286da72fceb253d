"""The dialogs that a run opens."""

import json
import sys
from pathlib import Path

from summonr.testing import call
from tests.interface.terminal import ENTER, ESC, READY, TAB
from tests.support import write_files


def test_allow_and_deny(start, model, settings, home, workspace):
    settings(model.table, "typing_pause_secs = 0.01")
    (home / "policy.toml").write_text('ask = ["touch"]\n')
    t = start()
    answers = {
        "y": "y",
        "n": "n",
        "enter": ENTER,
        "esc": ESC,
        "tab": TAB + "\x05" + ENTER,
        "click": "",
    }
    for name, keys in answers.items():
        model.add(
            call("run_command", command=f"touch {name} # \x1b]0;hidden\x07"), f"After {name}."
        )
        t.enter("Go", "[ allow ] [ deny ]", f"touch {name} # \\x1b]0;hidden\\x07")
        t.press(keys) if keys else t.click("[ allow ]")
        t.see(f"After {name}.", READY)
    assert sorted(path.name for path in workspace.iterdir()) == ["click", "tab", "y"]


def test_a_key_meant_for_the_composer_answers_no_approval(start, model, settings, home, workspace):
    settings(model.table, "typing_pause_secs = 600")
    (home / "policy.toml").write_text('ask = ["touch"]\n')
    wait = call("run_command", command="until [ -e go ]; do sleep 0.02; done")
    model.add([wait, call("run_command", command="touch made")])
    t = start()
    t.enter("Go", "Running")
    t.press("and tr", "and tr")
    (workspace / "go").touch()
    t.until(lambda: "\a" in t.raw)
    t.press("y", "and try")
    t.press(ESC, "Interrupted.")
    assert not (workspace / "made").exists()


def test_the_sudo_password_is_never_shown(start, model, tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/sudo": '#!/bin/sh\np=$("$SUDO_ASKPASS") && echo "got $p ${#p}"\n'})
    (tmp_path / "bin/sudo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    model.add(call("run_command", command="sudo true"), "Done.")
    t = start()
    t.enter("Go", "Password to run: sudo true", "sudo asks")
    t.press("open sesame", "•" * 11)
    t.press(ENTER, "got [REDACTED] 11", "Done.")
    assert "sesame" not in t.raw + str(model.requests[-1].body)


def test_an_mcp_server_its_form_and_its_completions(start, model, settings):
    server = json.dumps([str(Path(__file__).with_name("form_server.py"))])
    settings(f"{model.table}[mcp.cafe]\ncommand = {json.dumps(sys.executable)}\nargs = {server}\n")
    t = start(size=(50, 100))
    for key, action in (("y", "accept"), ("n", "decline"), (ESC, "cancel")):
        model.add(call("cafe__book"), f"After {action}.")
        t.enter("Book", "cafe asks: Book a table", "1 of 3: Seats")
        t.enter("0", "less than the minimum")
        t.press("\x7f2" + ENTER, "2 of 3: area")
        t.enter("terr", "note (optional)")
        t.press(ENTER, "Send this to cafe?", "terrace")
        t.press(key, f"After {action}.", READY)
        assert json.loads(model.requests[-1].last)["action"] == action
    assert json.loads(model.requests[1].last)["content"] == {"seats": 2, "area": "terrace"}
    t.do("/mcp", "cafe  running  1 tool", "bytes a request", "MiB")

    model.add("Ordered.", "Read.")
    t.press("/cafe", "Order lunch")
    t.press(ENTER, "Ordered.", READY)
    t.press("See @menu", "@cafe:menu://today")
    t.press(TAB, "See @cafe:menu://today")
    t.press(ENTER, "Read.")
    assert "Soup" in model.requests[-2].last and "Lentils" in model.requests[-1].last
