import errno
from pathlib import Path

import pytest

from tests.support import write_files


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


def tree(folder):
    return {
        p.relative_to(folder).as_posix(): p.is_dir() or p.read_text() for p in folder.rglob("*")
    }


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        (b"a\nb\nc\n", "@@\n a\n-b\n+B", b"a\nB\nc\n"),
        (b"a\r\nb\r\n", " a\n+x\n b", b"a\r\nx\r\nb\r\n"),
        (b"ab\nb\n", "-b\n+c", b"ab\nc\n"),
        (b"def f():\n x\ndef g():\n x\n", "@@ def g():\n- x\n+ y", b"def f():\n x\ndef g():\n y\n"),
        (b"f\n x\ng\n x\n", "@@ g\n g\n- x", b"f\n x\ng\n"),
        (b"x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", b"1\n2\n"),
        (b"x\ny\nx\n", "-x\n+z\n*** End of File", b"x\ny\nz\n"),
        (b"a\nb", "-b\n+c", b"a\nc"),
        (b"a\nb", "@@\n+c", b"a\nb\nc"),
        (b"a\nb\n", "@@ a\n+c", b"a\nc\nb\n"),
        (b"", "@@\n+c", b"c\n"),
        ("é123456\nb\n".encode(), "-é123456\n+a\n@@\n-b\n+ü", "a\nü\n".encode()),
        (b"a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c", b"a\n\nc\n"),
        (b"\xef\xbb\xbfa\n\tb \n", " a\n     b\n+    c", b"\xef\xbb\xbfa\n\tb \n\tc\n"),
    ],
)
def test_update(use, before, hunks, after):
    Path("f").write_bytes(before)
    done = use("apply_patch", patch=patch(f"*** Update File: f\n{hunks}"))
    assert Path("f").read_bytes() == after, done.output


def test_add_move_delete_and_replace(use, workspace):
    write_files(workspace, {"a": "1\n", "b": "2\n", "c": "3\n", "kept": "4\n"})
    Path("a").chmod(0o755)
    Path("link").symlink_to("kept")
    body = (
        "*** Update File: a\n*** Move to: d/a\n-1\n+one\n*** Delete File: b\n"
        "*** Delete File: link\n"
        "*** Delete File: c\n*** Add File: c\n+three\n*** Add File: e\n+five"
    )
    assert use("apply_patch", patch=patch(body).replace("\n", "\r\n")).ok
    expected = {"d": True, "d/a": "one\n", "c": "three\n", "e": "five\n", "kept": "4\n"}
    assert tree(workspace) == expected and Path("d/a").stat().st_mode & 0o111


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("*** Update File: missing\n-x\n+y", "missing does not exist"),
        ("*** Add File: b\n+y", "b exists already"),
        ("*** Update File: b\n-xylophone\n+y", "was not found"),
        ("*** Update File: b\n-x\n+y", "lines 1, 2"),
        ("*** Update File: b\n@@ nowhere\n-x", "nowhere"),
        ("*** Update File: b\n*** Move to: a", "twice"),
        ("*** Update File: b\nx", "Line 6"),
        ("*** Update File: b\n x", "changes nothing"),
        ("*** Add File: b/under\n+x", "Not a directory"),
    ],
)
def test_apply_patch_is_all_or_nothing(use, workspace, rest, message):
    write_files(workspace, before := {"a": "1\n", "b": "x\nx\n"})
    body = f"*** Update File: a\n-1\n+2\n{rest}\n*** Add File: new/c\n+3"
    assert message in use("apply_patch", patch=patch(body)).output
    assert tree(workspace) == before


def test_cut_patch_is_refused(use, workspace):
    assert "*** End Patch" in use("apply_patch", patch="*** Begin Patch\n*** Add File: a\n+").output
    assert tree(workspace) == {}


def test_failure_after_the_first_file_is_rolled_back(use, workspace, monkeypatch):
    write_files(workspace, before := {"a": "1\n", "b": "2\n", "last": "3\n"})
    rename = Path.replace

    def failing(self, target):
        if Path(target).name == "last":
            raise OSError(errno.EIO, "Input/output error")
        return rename(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    body = "*** Update File: a\n-1\n*** Delete File: b\n*** Add File: d/c\n+x\n"
    assert not use("apply_patch", patch=patch(f"{body}*** Update File: last\n-3")).ok
    assert tree(workspace) == before
