import errno
import os
import random
import resource
from pathlib import Path

import pytest

from summonr import Policy, events
from summonr.workspace.files import CHUNK
from tests.support import write_files

QUOTED = "# \u201chi\u201d  \nif a:\n\tif b: \n\t\tx = \u201c1\u201d\n\ty\n"
EDITS = {
    "line_endings": (b"a\r\nb\r\n", "a\nb", "a\nx\nc", b"a\r\nx\r\nc\r\n"),
    "line_endings_mixed": (b"a\r\nb\nc\r\n", "a\nb", "A\nB", b"A\r\nB\nc\r\n"),
    "line_endings_kept": (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nc\nd", b"a\r\nb\nc\r\nd\r\n"),
    "line_endings_of_one_line": (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
    "line_endings_leading": (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
    "encoding": (b"n=1\n# \xf1\n", "1", "2", b"n=2\n# \xf1\n"),
    "encoding_in_old": (b"# \xf1 1\n", "# \ufffd 1", "# \ufffd 2", b"# \xf1 2\n"),
    "bom": (b"\xef\xbb\xbfn=1\n", "n=1", "n=2", b"\xef\xbb\xbfn=2\n"),
    "bom_fuzzy": (b"\xef\xbb\xbfa \nb\n", "a\nb", "a\nc", b"\xef\xbb\xbfa \nc\n"),
    "fuzzy_match_tabs": (
        QUOTED.encode(),
        '    if b:\n        x = "1"\n',
        '    if b:\n        z = "1"\n        if c:\n            w\n',
        QUOTED.replace("x = \u201c1\u201d\n", "z = \u201c1\u201d\n\t\tif c:\n\t\t\tw\n").encode(),
    ),
    "fuzzy_match_dedented": (
        b"    if a:\n        b\n",
        "if a:\n    b",
        "if a:\n    b\nc",
        b"    if a:\n        b\n    c\n",
    ),
    "exact_beats_fuzzy": (b"\ta b\n  a b\n", "  a b", "  c", b"\ta b\n  c\n"),
    "regex_characters": (b"a.*[b]\n", ".*[", "\\1", b"a\\1b]\n"),
}


@pytest.mark.parametrize("name", EDITS)
def test_only_the_bytes_asked_for_change(use, workspace, name):
    before, old, new, after = EDITS[name]
    (workspace / "f").write_bytes(before)
    done = use("edit", path="f", old=old, new=new)
    assert (workspace / "f").read_bytes() == after, done.output


@pytest.mark.parametrize(
    ("before", "old", "new", "message"),
    [
        (b"x\ny\nx\n", "x", "z", "lines 1, 3"),
        (b"x\nx\nx\n", "x\nx\n", "z", "lines 1, 2"),
        (
            b"a\ndef total(items):\n  pass\n",
            "def total(item):\n  pass",
            "z",
            "2\tdef total(items):",
        ),
        (b"if a:\n  b\nc\n", "if a:\n b\n c", "z", "closest text"),
        (b"a\n", "zebra", "z", "Read the file"),
        (b"one\rtwo\r", "one\ntwo", "z", "carriage returns"),
        (b"a\n", "", "z", "old is empty"),
        (b"a\n", "a", "a", "the same"),
        (b"a \xf1\n", "a", "\xe9", "not UTF-8"),
    ],
)
def test_doubtful_edit_changes_nothing(use, workspace, before, old, new, message):
    (workspace / "f").write_bytes(before)
    done = use("edit", path="f", old=old, new=new)
    assert not done.ok and message in done.output
    assert (workspace / "f").read_bytes() == before


def test_all_replaces_each_place_across_chunks(use, workspace):
    rng, data = random.Random(1), bytearray(b".........\n" * (CHUNK // 4))
    for at in [CHUNK - 2, 2 * CHUNK, *rng.sample(range(0, len(data) - 9, 10), 50)]:
        data[at : at + 5] = b"aaaaa"
    (workspace / "f").write_bytes(data)
    use("edit", path="f", old="aa", new="b", all=True)
    assert (workspace / "f").read_bytes() == data.replace(b"aa", b"b")


def test_diff_is_for_the_screen(use, workspace):
    (workspace / "f").write_text("a\nb\n")
    done = use("edit", path="f", old="b", new="c")
    assert done.output == "Edited f at line 2."
    assert done.diff == "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"


def test_the_limit_on_an_edits_diff_cuts_the_runs_diff(use):
    use.plan("write", path="f", content="a line\n" * 50_000 + "last\n")
    assert use.agent.run("Go").diff.endswith("+last\n")
    assert use.seen(events.ToolFinished)[-1].diff == ""


def test_symlink_mode(use, workspace):
    write_files(workspace, dict.fromkeys(["AGENTS.md", "run.sh", "one", "locked"], "old"))
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    Path("two").hardlink_to("one")
    Path("run.sh").chmod(0o755)
    Path("locked").chmod(0o444)
    for name in ("CLAUDE.md", "run.sh", "one"):
        use("edit", path=name, old="old", new="newer")
    assert Path("CLAUDE.md").is_symlink() and Path("run.sh").stat().st_mode & 0o777 == 0o755
    assert {Path(name).read_text() for name in ("AGENTS.md", "run.sh", "two")} == {"newer"}
    use("edit", path="two", old="newer", new="n")
    assert Path("one").read_text() == "n"
    assert "read-only" in use("edit", path="locked", old="old", new="new").output


def test_policy_judges_a_link_by_its_target(hands, workspace):
    (outside := workspace.parent / "outside").write_text("a")
    Path("link").symlink_to(outside)
    assert not hands(policy=Policy(strict=True))("edit", path="link", old="a", new="b").ok
    assert outside.read_text() == "a"


def test_stale_read(use):
    (file := Path("f")).write_text("a b")
    assert "Read it first" in use("write", path="f", content="x").output
    use("edit", path="f", old="a", new="c")
    assert not use("write", path="f", content="x").ok, "an edit is no read"
    use("read", path="f")
    file.write_text("the user's")
    assert "has changed since" in use("write", path="f", content="x").output
    assert file.read_text() == "the user's"
    use("read", path="f")
    os.utime(file, (1, 1))
    use("edit", path="f", old="the", new="a")
    assert use("write", path="f", content="x").ok and use("write", path="f", content="y").ok
    assert file.read_text() == "y"


def test_stale_read_of_a_file_too_big_to_hash(hands):
    use = hands(limits={"hashed_file_bytes": 2})
    (file := Path("f")).write_text("a b")
    os.utime(file, (1, 1))
    use("read", path="f")
    file.write_text("a c")
    assert "has changed since" in use("write", path="f", content="x").output
    use("read", path="f")
    use("edit", path="f", old="c", new="d")
    assert use("write", path="f", content="x").ok


@pytest.mark.parametrize("ignored", [False, True])
def test_edit_of_a_big_file_is_undone(use, repo, ignored):
    write_files(repo, {"big": (text := "a" + "." * 2 * CHUNK), ".gitignore": "big" * ignored})
    assert use("edit", path="big", old="a", new="b").ok
    use.agent.undo()
    assert Path("big").read_text() == text


def test_write_makes_folders_and_keeps_a_files_style(use):
    assert use("write", path="a/b/c", content="x\n").diff.endswith("+x\n")
    Path("a/b/c").write_bytes(b"\xef\xbb\xbfx\r\n")
    use("read", path="a/b/c")
    use("write", path="a/b/c", content="y\nz\n")
    assert Path("a/b/c").read_bytes() == b"\xef\xbb\xbfy\r\nz\r\n"
    assert "Not a directory" in use("write", path="a/b/c/d", content="").output


def test_redaction_mark_never_replaces_a_secret(use, workspace):
    write_files(workspace, {"deep/.env": (text := "API_KEY=Zq8Xv3Kp7Lm2Wn9Rt4Yb\nA=1\n")})
    shown = use("read", path="deep/.env").output.split("\t")[1].split("\n")[0]
    assert not use("write", path="deep/.env", content=f"{shown}\nA=2\n").ok
    assert Path("deep/.env").read_text() == text


@pytest.mark.parametrize("linked", [False, True])
def test_full_disk_leaves_the_file_whole(use, workspace, linked):
    Path("f").write_text(text := "a" + "." * 1_000_000)
    if linked:
        Path("g").hardlink_to("f")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(text) + 10, limits[1]))
    try:
        done = use("edit", path="f", old="a", new="b" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.strerror(errno.EFBIG) in done.output
    assert Path("f").read_text() == text and not list(workspace.glob(".summonr-*"))


def test_a_rewrite_garbles_a_file_that_is_not_utf8(use, workspace):
    (workspace / "a").write_bytes(b"n=1\n# \xf1\n")
    assert "\ufffd" in use("read", path="a").output
    assert "not UTF-8" in use("write", path="a", content="n=2\n# \ufffd\n").output
    assert (workspace / "a").read_bytes() == b"n=1\n# \xf1\n"


def test_a_miss_on_the_mark_shows_the_same_text_again(use, workspace):
    (workspace / ".env").write_text("A_TOKEN=real-value-0001\n")
    output = use("edit", path=".env", old="A_TOKEN=[REDACTED]", new="B=1").output
    assert "stands for a secret" in output
