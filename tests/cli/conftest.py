import pytest

from summonr.testing import ScriptedModel


@pytest.fixture
def model(home):
    """A scripted model with an empty script, set up as the endpoint `local`."""
    with ScriptedModel() as model:
        table = f'[endpoint.local]\nbase_url = "{model.url}"\nmodel = "scripted"\n'
        (home / "config.toml").write_text(f"{table}[limits]\nstdin_wait_secs = 0.5\nretries = 0\n")
        yield model
