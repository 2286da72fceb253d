import re
import subprocess
import sys

import pytest

from tests.support import ROOT

EXAMPLES = ROOT / "examples"


def no_key(name, answer=""):
    command = [sys.executable, EXAMPLES / "no_key.py", name]
    return subprocess.run(command, input=answer, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "answer", "printed"),
    [
        ("prompt.py", "", r"^It computes means and medians.\nStart with stats.py.\n$"),
        ("stream.py", "", r"^\[read .*stats.py.*\]\nFor a list .* middle values.\ndone, "),
        ("triage.py", "y\n", r"\[y/N\] Posted on ticket 7: .*\nSeverity high, in stats.py\n$"),
        ("triage.py", "n\n", r"\[y/N\] Severity high, in stats.py\n$"),
        ("team.py", "y\n", r"(?s): review\..*Land it\? .*: done\."),
    ],
)
def test_it_runs_with_no_key_and_leaves_nothing_behind(name, answer, printed, home, workspace):
    done = no_key(name, answer)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(printed, done.stdout), done.stdout
    assert not [*home.iterdir(), *workspace.iterdir()]


def test_a_name_with_no_script_lists_those_with_one():
    done = no_key("service.py")
    assert done.returncode == 1 and "prompt.py|stream.py" in done.stderr


def test_the_readme_lists_every_program_and_its_links_lead_somewhere():
    links = set(re.findall(r"\]\(([^)#]+)", (EXAMPLES / "README.md").read_text("utf-8")))
    assert {path.name for path in EXAMPLES.glob("*.py")} <= links
    assert [link for link in links if not (EXAMPLES / link).exists()] == []
