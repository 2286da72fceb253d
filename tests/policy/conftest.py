import pytest


@pytest.fixture
def project(workspace, monkeypatch):
    """A workspace with a folder and a link out of it, and two variables to expand."""
    (workspace / "src").mkdir()
    (workspace / ".git").mkdir()
    (workspace / "outward").symlink_to("/usr")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("BUILD", "build")
    monkeypatch.delenv("TMPDIR", raising=False)
    return workspace
