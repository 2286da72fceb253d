import pytest

from summonr.describe import diff_lines

HUNK = "@@ -1 +1 @@\n-old\n+new\n"


@pytest.mark.parametrize(
    ("header", "shown"),
    [
        ("--- a/x y.py\n+++ b/x y.py\n", ["x y.py"]),
        ("--- x.py\n+++ x.py\n", ["x.py"]),
        ("--- a/gone\n+++ /dev/null\n", ["gone"]),
        ("diff --git a/plan b/x b/plan b/x\nindex 1..2\n", ["plan b/x"]),
        ("diff --git a/x b/y\n--- a/x\n+++ b/y\n", ["y"]),
        ('diff --git "a/x\\t" "b/x\\t"\nnew mode 100755\n', ["x\\t", "new mode 100755"]),
    ],
)
def test_a_header_becomes_the_name_of_its_file(header, shown):
    lines = [line for _, line in diff_lines((header + HUNK) * 2)]
    assert lines == [*shown, *HUNK.splitlines()] * 2


def test_a_changed_sql_comment_is_not_taken_for_a_header_and_hidden():
    lines = list(diff_lines("@@ -1,2 +1,2 @@\n--- old\n+++ new\n same"))
    assert lines[1:] == [("-", "--- old"), ("+", "+++ new"), (" ", " same")]
