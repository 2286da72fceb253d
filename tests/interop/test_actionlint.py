"""The example workflow: linted by actionlint, and its steps run against a local remote."""

import os
import subprocess
import sys
from importlib.metadata import version

import yaml

from summonr.testing import ScriptedModel, call
from tests.interop.counterparts import conda
from tests.support import ROOT, git, write_files

WORKFLOW = ROOT / "examples/ci/bump.yml"


def lint(file):
    actionlint, shellcheck = (conda(name) / name for name in ("actionlint", "shellcheck"))
    command = [actionlint, "-shellcheck", shellcheck, file]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_workflow_passes_actionlint(workspace):
    done = lint(WORKFLOW)
    assert (done.returncode, done.stdout) == (0, "")
    (workspace / "broken.yml").write_text(WORKFLOW.read_text().replace("needs: bump", "needs: x"))
    assert lint("broken.yml").returncode == 1


def run_step(job, name, folder, env):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"][job]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == name)
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | env, check=True)


def test_the_steps_push_a_verified_branch_and_open_a_pull_request(repo, tmp_path):
    wanted = version("click")  # An installed version needs no download.
    files = {
        "requirements.txt": "click==1.0\n",
        "test_app.py": "def test_it():\n    import click\n",
    }
    write_files(repo, files | {".github/bump.py": WORKFLOW.with_suffix(".py").read_text()})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Pin")
    git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
    for job in ("first", "second"):
        git(tmp_path, "clone", "-q", "--depth=1", (tmp_path / "remote.git").as_uri(), job)
    stand_ins = {
        "summonr/bin/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n',
        "bin/gh": f'#!/bin/sh\necho "$@" > "{tmp_path}/gh.txt"\n',
    }
    write_files(tmp_path, stand_ins)
    for name in stand_ins:
        (tmp_path / name).chmod(0o755)
    script = [call("edit", path="requirements.txt", old="1.0", new=wanted), "Done.", "done"]
    with ScriptedModel(script) as model:
        env = {
            "PACKAGE": "click",
            "VERSION": wanted,
            "BRANCH": "bump/click",
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
            "GITHUB_REF_NAME": "main",
            "SUMMONR_BASE_URL": model.url,
            "SUMMONR_MODEL": "scripted",
            "PIP_NO_INDEX": "1",
            "PATH": f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}",
        }
        run_step("bump", "Upgrade and verify", tmp_path / "first", env)
    run_step("propose", "Open a pull request", tmp_path / "second", env)
    assert git(tmp_path / "remote.git", "show", "bump/click:requirements.txt") == f"click=={wanted}"
    assert "pr create --head bump/click --base main" in (tmp_path / "gh.txt").read_text()
    assert "done, verified" in (tmp_path / "summary").read_text()
