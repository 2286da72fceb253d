import json
import signal
import subprocess
import sys
import threading

import pexpect
import pytest

from summonr.testing import ScriptedModel
from summonr_cli.commands.fleet import fleet
from summonr_cli.main import invoke
from tests.fleet.support import GOAL, fixer, has_edited, make_repos
from tests.support import ROOT, SUMMONR

ARGS = ["fleet", "--goal", GOAL.objective, "--check", GOAL.check]


def use(model, home):
    (home / "config.toml").write_text(f'[endpoint.mine]\nbase_url = "{model.url}"\nmodel = "m"')


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_fleet_killed_halfway_resumes_without_repeating_a_job(home, tmp_path, capsys, number):
    repos, halfway, killed = make_repos(tmp_path, 3), threading.Event(), threading.Event()

    def script(request):
        if has_edited(request) and "repo1" in request.last and not killed.is_set():
            halfway.set()
            killed.wait(60)
        return "Fixed." if request.tools and len(request.messages) > 1 else fixer(request)

    args = [*ARGS, "--state", tmp_path / "state", "-j", "1", "--json", *repos]
    with ScriptedModel(script) as model:
        use(model, home)
        # A suite run in the background ignores SIGINT, and its children would too.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        with subprocess.Popen([SUMMONR, *args], stdout=-1, stderr=-1, text=True) as process:
            signal.signal(signal.SIGINT, before)
            assert halfway.wait(60)
            process.send_signal(number)
            output, errors = process.communicate()
        killed.set()
        model.requests.clear()
        invoke(fleet, list(map(str, args[1:])), "summonr")
    results = json.loads(capsys.readouterr().out)
    if number == signal.SIGINT:
        assert process.returncode == 130 and "2 of 3 unfinished" in errors
        assert json.loads(output) == results[:1]
    assert [(r["verified"], r["changed"]) for r in results] == [(True, ["value.txt"])] * 3
    assert [(r / "value.txt").read_text().count("new") for r in repos] == [1, 1, 1]
    assert not any(b"repo0" in request.data for request in model.requests)


def test_a_terminal_gets_a_bar_and_a_table(home, workspace):
    make_repos(workspace, 1)
    with ScriptedModel(fixer) as model:
        use(model, home)
        args = [*ARGS, "repo0", "./repo0", "[/missing"]
        child = pexpect.spawn(SUMMONR, args, encoding="utf-8")
        screen = child.read()
        child.close()
    assert child.exitstatus == 1 and "2/2" in screen and "FOLDER" in screen
    assert "repo0    done    yes" in screen and "missing is not a folder" in screen


def test_no_endpoint_is_one_message(capsys):
    assert invoke(fleet, [*ARGS[1:], "a", "b"], "summonr") == 1
    assert capsys.readouterr().err.count("No model is set up") == 1


def test_a_missing_extra_names_the_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert invoke(fleet, [*ARGS[1:], "--scheduler", "127.0.0.1:1", "."], "summonr") == 1
    assert 'pip install ".[dask]"' in capsys.readouterr().err


def test_the_example_runs_with_no_endpoint():
    done = subprocess.run([sys.executable, ROOT / "examples/fleet.py"], capture_output=True)
    assert done.returncode == 0 and b"3 of 3 verified" in done.stdout, done.stderr
