import shutil
import tempfile

import pytest

from summonr.testing import ScriptedModel
from tests.fleet.conftest import notebook  # noqa: F401
from tests.team.support import QUICK, Cast


@pytest.fixture
def cast():
    return Cast()


@pytest.fixture
def model(cast, home, monkeypatch):
    """Serves `cast`, to this process and to the command."""
    limits = "".join(f"{key} = {value}\n" for key, value in QUICK.items())
    (home / "config.toml").write_text(f"models_catalog = false\n[limits]\n{limits}")
    with ScriptedModel(cast.__call__) as served:
        monkeypatch.setenv("SUMMONR_BASE_URL", served.url)
        monkeypatch.setenv("SUMMONR_MODEL", "scripted")
        yield served


@pytest.fixture(autouse=True)
def no_tmux(home, monkeypatch):
    monkeypatch.setenv("SUMMON_DISABLE_TMUX", "1")


@pytest.fixture
def tmux(no_tmux, monkeypatch):
    """Switches tmux on, with its sockets in a private folder. A socket's path must be short."""
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    monkeypatch.delenv("SUMMON_DISABLE_TMUX")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("TMUX_TMPDIR", folder)
        yield
