import runpy
import subprocess
import sys

from summonr.testing import ScriptedModel
from tests.support import ROOT

EXAMPLE = ROOT / "examples/fix_tests.py"


def run_example():
    return subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True)


def test_with_no_endpoint_it_says_so_and_plays_a_script():
    output = run_example().stdout
    assert "No endpoint is set up" in output and "done; verified: True" in output


def test_it_names_and_uses_the_users_endpoint(home):
    with ScriptedModel(runpy.run_path(str(EXAMPLE))["SCRIPT"]) as model:
        (home / "config.toml").write_text(f'[endpoint.mine]\nbase_url = "{model.url}"\nmodel = "m"')
        assert "Using mine (m)" in run_example().stdout
