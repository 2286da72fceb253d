import os
import sys
from pathlib import Path

import pytest

from tests.support import git

# What a test may inherit. Keys, proxies and the settings of other programs stay outside.
KEPT = ("PATH", "LANG", "TMPDIR", "SYSTEMROOT", "PYTEST_", "COVERAGE_", "INTEROP_")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scrubbed environment with an empty HOME. Returns the summonr home inside it."""
    for name in list(os.environ):
        if not name.startswith(KEPT):
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    (folder / ".summonr").mkdir(0o700)
    return folder / ".summonr"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """An empty folder, which is also the current one."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def repo(workspace):
    """The workspace as a git repository with one commit, on `main`."""
    git(workspace, "init", "-qb", "main")
    git(workspace, "config", "user.name", "Test")
    git(workspace, "config", "user.email", "test@example.com")
    (workspace / "README.md").write_text("# Project\n")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "Start")
    return workspace
