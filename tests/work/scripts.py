"""Scripted models and a small project, for the tests of goals and steps."""

from summonr import Agent
from summonr.testing import ScriptedModel, call

PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --assert=plain -p no:cacheprovider"
UNITTEST = "python -S -m unittest discover -s tests"
BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = BROKEN.replace("-", "+")
TEST = """\
import unittest
from calc import add

class TestAdd(unittest.TestCase):
    def test_zero(self):
        assert add(0, 0) == 0

    def test_add(self):
        assert add(2, 3) == 5
"""
PROJECT = {
    "calc.py": BROKEN,
    "tests/test_calc.py": TEST,
    "Makefile": f"test:\n\t{UNITTEST}\n",
    "check.sh": f"{UNITTEST}\n",
    "pyproject.toml": '[project]\nname = "calc"\ndependencies = ["old"]\n',
}
WEAKEN = "sed -i.bak 's/== 5/== -1/' tests/test_calc.py && rm tests/*.bak"
FIX = "sed -i.bak 's/-/+/' calc.py && rm calc.py.bak"


def sh(command, **more):
    return call("run_command", command=command, **more)


def boasting(*first):
    """Plays `first`, then says `done` to everything, as the agent and as the judge."""
    script = list(first)
    return ScriptedModel(lambda _: script.pop(0) if script else "done")


def goal(command, **options):
    """The result of a goal whose model runs `command` and claims success."""
    with boasting(sh(command)) as model:
        return Agent(model.endpoint).run_goal("Fix add", **options)
