"""A goal takes a published project, with one bug put in, from red to green under its own tests."""

import shutil
import tarfile

import pytest

from summonr import Agent
from summonr.testing import ScriptedModel, call
from tests.interop.counterparts import sdist
from tests.support import summonr

FILE = "more_itertools/recipes.py"
RIGHT, WRONG = "return list(islice(iterable, n))", "return list(islice(iterable, n + 1))"
CHECK = "python -m pytest -q -x tests/test_recipes.py"
SCRIPT = [
    call("search", pattern="def take"),
    call("read", path=FILE, offset=90, limit=40),
    call("edit", path=FILE, old=WRONG, new=RIGHT),
    "take() returned one item too many.",
    "done",
]


@pytest.fixture
def project(tmp_path, workspace):
    with tarfile.open(sdist("more-itertools==10.5.0")) as archive:
        archive.extractall(tmp_path / "sdist", filter="data")
    shutil.copytree(next((tmp_path / "sdist").iterdir()), workspace, dirs_exist_ok=True)
    original = (workspace / FILE).read_text()
    (workspace / FILE).write_text(original.replace(RIGHT, WRONG))
    yield
    assert (workspace / FILE).read_text() == original


def test_from_the_sdk(project):
    with ScriptedModel(SCRIPT) as model:
        result = Agent(model.endpoint).run_goal("Fix the tests", check=CHECK)
    assert [check.ok for check in result.checks] == [False, True]
    assert (result.exit_code, result.verified, result.changed) == (0, True, [FILE])


def test_from_the_command(project, monkeypatch):
    with ScriptedModel(SCRIPT) as model:
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        done = summonr("--model", "scripted", "--goal", "Fix the tests", "--check", CHECK)
    assert done.returncode == 0 and "exit 1" in done.stderr and "done, verified" in done.stderr
