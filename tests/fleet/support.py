"""Small repositories, and a model that fixes any of them."""

import subprocess

from summonr import Goal
from summonr.testing import call
from tests.support import git, write_files

GOAL = Goal("Write 'new' in value.txt", check="grep -q new value.txt")


def make_repos(parent, count):
    folders = [parent / f"repo{number}" for number in range(count)]
    for folder in folders:
        write_files(folder, {"value.txt": f"old {folder.name}\n"})
        git(folder, "init", "-qb", "main", "--template=")
        commit(folder)
    return folders


def commit(folder):
    git(folder, "add", ".")
    git(folder, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Go")
    return git(folder, "rev-parse", "HEAD")


def apply(folder, patch):
    subprocess.run(["git", "apply"], cwd=folder, input=patch, check=True)


def fixer(request):
    """Appends, so that an attempt which did not start clean shows in the file."""
    if not request.tools:
        return "done"
    if request.messages[-1].role == "user":
        return call("run_command", command="echo new >> value.txt; cat value.txt")
    return "Fixed."


def has_edited(request):
    return bool(request.tools) and request.messages[-1].role == "tool"
