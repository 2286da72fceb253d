"""Terminals and text that break other interfaces."""

import os
import re
import threading

import psutil
import pytest

from summonr.testing import call, reply
from summonr_cli.interface.markdown import MarkdownStream
from tests.interface.terminal import ENTER, ESC, READY
from tests.support import eventually


def test_a_long_reply_is_printed_once_and_scrollback_is_never_cleared(start, model, workspace):
    halves = [[f"row {n} ends\n" for n in range(first, first + 150)] for first in (0, 150)]
    wait = call("run_command", command="until [ -e go ]; do sleep 0.02; done")
    model.add(
        reply(halves[0], calls=[wait]), reply(halves[1], calls=[call("read", path=".")]), "Over"
    )
    t = start()
    t.enter("Go", "row 149 ends", "Running")
    t.resize(24, 60)
    (workspace / "go").touch()
    t.see("Over", READY)
    assert re.findall(r"row (\d+) ends", t.text) == [str(n) for n in range(300)]
    assert not re.search(r"\x1b\[[23]J|\x1bc|\?1049h", t.raw)
    printed = len(t.raw)
    t.press("x", "\u203a x")
    assert "row" not in t.raw[printed:] and len(t.raw) - printed < 500


def test_a_paste_is_one_insertion_and_only_a_real_enter_submits(start, model):
    model.add("First.", "Second.", "Third.")
    t = start()
    t.press("\x1b[200~one\r\ntwo\rthree\r\x1b[201~", "three")
    assert not model.requests
    t.press(ENTER, "First.", READY)
    t.press("four\r\tfive\rsix\r", "six")
    assert len(model.requests) == 1
    t.press(ENTER, "Second.", READY)
    huge = "\n".join(f"{n:099}" for n in range(10_000))
    sender = threading.Thread(target=t.child.send, args=(f"\x1b[200~{huge}\x1b[201~",))
    sender.start()
    t.see("[paste 1: 10,000 lines]")
    sender.join()
    t.press(ENTER, "Third.", READY)
    t.press("pasted raw\r" * 100, "[paste 2: 100 lines]")
    assert [r.last for r in model.requests] == ["one\ntwo\nthree", "four\n\tfive\nsix", huge]


def test_wide_characters_are_measured_in_cells_and_never_raise(start, model):
    wide = "한" * 60 + "🙂"
    model.add(
        wide, reply(f"| a | b |\n|-|-|\n| {wide} | c |", calls=[call("read", path=wide)]), "End"
    )
    t = start()
    t.enter(wide, READY, "context")
    t.until(lambda: t.text.count("🙂") == 2 and t.text.count("한") == 120)
    assert "한" * 39 in t.rows
    t.resize(24, 5)
    t.enter(wide, "End")
    t.enter("/model", "Pick")
    t.child.send(ESC)
    t.until(lambda: "Pick" not in t.visible)
    t.resize(24, 80)
    t.do("/help", "/exit")
    assert "error" not in t.text


def test_outside_text_is_never_markup_or_an_escape_sequence(start, model, workspace):
    text = "[/x] list[str] <b>&</b> \x1b[2J\x1b]0;title\x07\x9b2Jend"
    (workspace / "out").write_text(text)
    model.add(call("run_command", command="cat out"), reply([*text, "\n&#27;[2J *and* more"]))
    t = start(NO_COLOR="1")
    assert t.do("Go", "more").count("[/x] list[str] <b>&</b>") == 2
    assert not re.search(r"\x1b\[2J|\x1b\]|\x9b|\x07", t.raw)
    assert not re.search(r"\x1b\[[\d;]*\b(3\d|4\d|9\d)\b[\d;]*m", t.raw)


def test_a_dumb_terminal_gets_no_escape_sequence(start, model):
    model.add(call("run_command", command="echo hi"), "**Plain** text.")
    t = start(TERM="dumb", ready=">")
    t.enter("Go", "│ hi", "Plain text.")
    t.enter("/effort", "Reasoning effort")
    t.enter("low", "is now low")
    t.enter("/exit")
    assert t.ended() == 0 and "\x1b" not in t.raw


def test_a_closed_terminal_ends_the_process(start, model):
    t = start()
    process = psutil.Process(t.child.pid)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), t.child.child_fd)
    eventually(lambda: process.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize("opening", ["", "```python\n"])
@pytest.mark.parametrize("piece", ["word ", "한글", "    x = 1\n", "| a | b |\n"])
def test_what_is_held_back_and_redrawn_stays_small(opening, piece):
    stream, rows = MarkdownStream(), []
    stream.feed(opening)
    for _ in range(40):
        stream.feed(piece * 100)
        rows += stream.take(79)
        assert len(stream.unfinished(79, 10**6)) <= 200
    shown = "".join(text for row in rows + stream.take(79, end=True) for _, text in row)
    assert "".join(shown.split()) == "".join((opening + piece * 4000).split())


@pytest.mark.parametrize(
    ("source", "width", "shown"),
    [
        (
            "| a | b |\n|---|--:|\n| `x\\|y` | 100 |\n| 한글 |",
            40,
            "a       b\n────  ───\nx|y   100\n한글",
        ),
        (
            "|n|text|\n|-|-|\n|1|one two three|",
            13,
            "n   text\n──  ─────────\n1   one two\n    three",
        ),
        ("|a|\n|-|\n|1|extra|", 40, "|a|\n|-|\n|1|extra|"),
        ("|a|b|\n|-|-|", 5, "|a|b|\n|-|-|"),
        ("| alone", 40, "| alone"),
    ],
)
def test_a_table_loses_no_cell(source, width, shown):
    (stream := MarkdownStream()).feed(source)
    rows = stream.take(width, end=True)
    assert "\n".join("".join(text for _, text in row).rstrip() for row in rows) == shown
