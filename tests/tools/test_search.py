import shutil

import pytest

from summonr import Policy
from tests.support import git, write_files

FILES = {
    ".gitignore": "out/\nignored.py\n",
    ".hidden/a.py": "needle 1\n",
    "src/b.py": "x\nneedle 22\n",
    "src/deep/c d.ts": "-needle:\r\n",
    "src/empty.py": "",
    "out/e.py": "needle\n",
    "ignored.py": "needle\n",
    "binary": b"\0needle",
}
HIDDEN, B, C = ".hidden/a.py:1:needle 1", "src/b.py:2:needle 22", "src/deep/c d.ts:1:-needle:"
CASES = [
    ({"pattern": "needle"}, [HIDDEN, B, C]),
    ({"pattern": r"(?i)NEEDLE \d{2}"}, [B]),
    ({"pattern": "-needle"}, [C]),
    ({"pattern": "needle", "glob": "*.py"}, [HIDDEN, B]),
    ({"pattern": "needle", "glob": "!*.py"}, [C]),
    ({"pattern": "needle", "path": "src/deep"}, [C]),
    ({"pattern": "needle", "path": "ignored.py"}, ["ignored.py:1:needle"]),
    ({"glob": "src/*.py"}, ["src/b.py", "src/empty.py"]),
    ({"glob": "src/[!e]*.py", "path": "src"}, ["src/b.py"]),
    ({"glob": "**/*.{ts,tsx}"}, ["src/deep/c d.ts"]),
    ({"glob": "HEAD"}, ["No matches. Ignored and binary files are not searched."]),
]


@pytest.fixture(autouse=True, params=["rg", "git"])
def program(request, tmp_path, monkeypatch):
    """Only git is on PATH, or git and ripgrep."""
    (folder := tmp_path / "bin").mkdir()
    for name in {"git", request.param}:
        (folder / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.parametrize("in_repository", [True, False])
def test_contents_and_names(use, workspace, in_repository):
    write_files(workspace, FILES)
    if in_repository:
        git(workspace, "init", "-q")
    for arguments, expected in CASES:
        assert use("search", **arguments).output.split("\n") == expected, arguments


def test_bad_search_says_why(use, workspace):
    write_files(workspace, FILES)
    assert "The search failed" in use("search", pattern="(").output
    assert "does not exist" in use("search", pattern="a", path="nowhere").output
    assert "Put the folder in path" in use("search", glob="../*").output
    assert "binary file" in use("search", pattern="needle", path="binary").output
    assert "one line at a time" in use("search", pattern="a\nb").output
    assert "Give pattern" in use("search").output


def test_file_that_turns_binary_does_not_break_the_search(use, workspace):
    write_files(workspace, {"a": "hit\n" + "." * 300_000 + "\0hit\n", "b": "hit\n"})
    assert use("search", pattern="hit").output.endswith("b:1:hit")
    assert use("search", pattern="hit", path="a").ok


def test_flood_of_hits_is_capped(use, workspace):
    (workspace / "f").write_text("hit\n" * 500_000)
    rows = use("search", pattern="hit").output.split("\n")
    assert len(rows) == 201 and rows[199] == "f:200:hit" and "narrow" in rows[200]


def test_hits_are_filtered_by_the_policy(hands, workspace):
    write_files(workspace, {".env": "needle", "a": "needle"})
    assert hands(policy=Policy(strict=True))("search", pattern="needle").output == "a:1:needle"
