import os
import tracemalloc

import pytest

from summonr import Policy
from tests.support import write_files

PNG = b"\x89PNG\r\n\x1a\n" + bytes(100)


@pytest.mark.parametrize(
    ("content", "arguments", "expected"),
    [
        (b"a\nb\n", {}, "1\ta\n2\tb"),
        (b"\xef\xbb\xbfa\r\nb", {}, "1\ta\n2\tb"),
        ("a\u2028b\x0cc\n".encode(), {}, "1\ta\u2028b\x0cc"),
        (b"# \xf1\n", {}, "1\t# \ufffd"),
        (b"", {}, "[empty file]"),
        (b"a\nb\nc\n", {"offset": 2, "limit": 1}, "2\tb\n[2-2 of 3; continue with offset=3]"),
        (b"a\nb\nc\n", {"offset": -1}, "3\tc"),
        (b"a\n", {"offset": 5}, "offset 5 is past the end: there are 1 lines."),
        (b"\0\1", {}, "f is a binary file, not UTF-8. Use run_command on it."),
        ("a".encode("utf-16"), {}, "f is UTF-16 text, not UTF-8. Use run_command on it."),
    ],
)
def test_read_numbers_lines(use, workspace, content, arguments, expected):
    (workspace / "f").write_bytes(content)
    assert use("read", path="f", **arguments).output == expected


def test_read_folder_and_mistyped_name(use, workspace):
    write_files(workspace, {"src/a.py": "", "setup.py": "", ".hidden": ""})
    (workspace / "loop").symlink_to("loop")
    assert use("read", path=".").output == ".hidden\nloop\nsetup.py\nsrc/"
    assert "setup.py" in use("read", path="setpu.py").output
    assert "not a valid path" in use("read", path="a\0b").output


def test_poison_content_is_judged_by_its_bytes(hands, workspace):
    write_files(workspace, {"x.png": "<html>", "real": PNG, "big.png": PNG * 200})
    use = hands(limits={"image_bytes": 1000})
    page = use("read", path="x.png")
    assert (page.output, page.images) == ("1\t<html>", ())
    assert use("read", path="real").images[0].data == PNG
    assert "over 1,000 bytes" in use("read", path="big.png").output


def test_fifo_and_device_never_hang(use, workspace):
    os.mkfifo(workspace / "pipe")
    for done in (
        use("read", path="pipe"),
        use("read", path="/dev/zero"),
        use("search", pattern="a", path="pipe"),
        use("edit", path="pipe", old="a", new="b"),
        use("write", path="pipe", content="a"),
    ):
        assert "not a regular file" in done.output


def test_huge_line(use, workspace):
    (workspace / "min.js").write_text("x" * 2_500_000 + "needle" + "y" * 2_500_000 + "\nend\n")
    read, found = use("read", path="min.js").output, use("search", pattern="needle").output
    assert len(read) < 2200 and "5,000,007 bytes" in read and read.endswith("2\tend")
    assert len(found) < 400 and "xneedley" in found and "line cut" in found


def test_cut_line_shows_no_part_of_a_secret(secret, use, workspace):
    (workspace / "f").write_text("x" * 1985 + secret + "x" * 100)
    assert secret[:4] not in use("read", path="f").output


def test_search_window_inside_a_long_secret_shows_none_of_it(hands, workspace, monkeypatch):
    monkeypatch.setenv("LONG_TOKEN", token := "".join(f"Zq{n}" for n in range(300)))
    (workspace / "f").write_text(token)
    assert "Zq" not in hands()("search", pattern="Zq150").output


def test_big_file_is_read_and_edited_in_bounded_memory(hands, workspace):
    big = workspace / "big.txt"
    big.write_bytes(b"".join(b"%07d %s\n" % (n, b"." * 91) for n in range(1, 300_001)))
    use = hands(limits={"checkpoint_file_bytes": 1000})  # Only the tools are measured.
    use("read", path=".")
    tracemalloc.start()
    try:
        line = use("read", path="big.txt", offset=250_000, limit=1).output
        edit = use("edit", path="big.txt", old="0250000 ", new="changed ")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert line.startswith("250000\t0250000 ") and "@@ -249997,7 +249997,7 @@" in edit.diff
    assert peak < big.stat().st_size / 2


def test_file_over_the_limit_is_refused(hands, workspace):
    (workspace / "f").write_text("x" * 11)
    assert "over the limit of 10" in hands(limits={"file_bytes": 10})("read", path="f").output


def test_listing_leaves_out_what_the_policy_hides(hands, workspace):
    write_files(workspace, {".env": "A=1", "a": ""})
    assert hands(policy=Policy(strict=True))("read", path=".").output == "a"
