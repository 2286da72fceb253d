"""Run an example in a temporary repository, with a script playing the model over HTTP."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from summonr.testing import Entry, ScriptedModel, ScriptedRequest, call, reply

HERE = Path(__file__).resolve().parent
READ = call("read", path="stats.py")
BUG = ["For a list of even length, ", "median() returns the upper ", "of the two middle values."]
TEST = """\
import unittest
from prices import total

class Prices(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total([2, 3]), 5)
"""
# The files that each lane of team.py writes.
WORK = {
    "integration": {"checkout.py": "from prices import total\nfrom stock import reserve\n"},
    "prices": {"prices.py": "total = sum\n", "test_prices.py": TEST},
    "stock": {"stock.py": "def reserve(item, count):\n    return item, count\n"},
}


def team(request: ScriptedRequest) -> Entry:
    """Workers run side by side, so each reply is picked by what was asked."""
    if request.messages[-1].role == "tool":
        return "Written."
    files = next(files for lane, files in WORK.items() if f"Your lane: {lane}" in request.last)
    return [call("write", path=path, content=text) for path, text in files.items()]


SCRIPTS: dict[str, list[Entry]] = {
    "prompt.py": [READ, "It computes means and medians.", "Start with stats.py."],
    "stream.py": [READ, reply(BUG)],
    "triage.py": [
        [call("read_ticket", number=7), READ],
        call("comment", number=7, text="".join(BUG)),
        '{"severity": "high", "files": ["stats.py"]}',
    ],
    "team.py": [team] * 6,
}


def make_repository(folder: Path) -> Path:
    folder.mkdir()
    shutil.copy(HERE / "broken_project/stats.py", folder)
    identity = ["-c", "user.name=Example", "-c", "user.email=example@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start", "--no-gpg-sign"]):
        subprocess.run(["git", *identity, *command], cwd=folder, check=True)
    return folder


def main(name: str) -> int:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(SCRIPTS[name]) as model:
        env = os.environ | {
            "SUMMONR_BASE_URL": model.url,
            "SUMMONR_MODEL": "scripted",
            "SUMMONR_HOME": str(Path(folder, "home")),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        project = make_repository(Path(folder, "project"))
        return subprocess.run([sys.executable, HERE / name], cwd=project, env=env).returncode


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).name not in SCRIPTS:
        sys.exit(f"Usage: python no_key.py {'|'.join(SCRIPTS)}")
    sys.exit(main(Path(sys.argv[1]).name))
