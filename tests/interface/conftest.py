import pytest

from summonr.testing import ScriptedModel
from tests.interface.terminal import READY, Terminal


@pytest.fixture
def settings(home):
    """Writes `config.toml`: these top-level keys and tables, and no fetch of the catalog."""

    def write(text="", limits=""):
        limits = f"[limits]\nretries = 0\nprogress_secs = 0.01\ndevice_poll_secs = 0.01\n{limits}"
        (home / "config.toml").write_text(f"models_catalog = false\n{text}\n{limits}\n")

    write()
    return write


@pytest.fixture
def model(settings):
    """A scripted model with an empty script, set up as the endpoint `local`."""
    with ScriptedModel() as model:
        model.table = (
            f'[endpoint.local]\nbase_url = "{model.url}"\nmodel = "scripted"\n'
            "context_window = 1000000\nprice = { input = 2, output = 10, cached = 1 }\n"
        )
        settings(model.table)
        yield model


@pytest.fixture
def start():
    """Starts the interface, and waits for its prompt."""
    terminals = []

    def start(*args, ready=READY, **options):
        terminals.append(terminal := Terminal(*args, **options))
        terminal.see(ready)
        return terminal

    yield start
    for terminal in terminals:
        terminal.child.close(force=True)
        assert "Traceback" not in terminal.raw
