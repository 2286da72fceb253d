"""The `python` tool, which also works outside a kernel."""

import asyncio
import subprocess
import sys
import threading

import pytest

from summonr import Agent, ConfigError, Policy
from summonr.testing import call
from tests.support import eventually


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("rows[-1]", "2"),
        ("import sys; print('a'); print('b', file=sys.stderr); 'c'", "a\nb\n'c'"),
        ("def f(): return [n * len(rows) for n in rows]\nf()", "[2, 4]"),
        ("x = 1", "(no output)"),
        ("print('so far')\nrows[9]", "so far\nLine 2, in <module>\nIndexError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("def (", "SyntaxError"),
        ("for n in range(100_000): print(n)", "characters cut; print a smaller part]\n9"),
    ],
)
def test_what_the_model_reads(code, output, model, script, capsys):
    script += [call("python", code=code), "Done."]
    Agent(model.endpoint, variables={"rows": [1, 2]}).run("Go")
    assert "rows (list)" in model.requests[0].system
    assert output in model.requests[1].last
    assert capsys.readouterr() == ("", "")


def test_objects_are_live_names_last_and_files_can_be_undone(model, script, workspace):
    script += [call("python", code="rows.append(3); kept = 7; n = 2"), "Done."]
    script += [
        call("python", code="import pathlib; pathlib.Path('a').write_text(str(kept))"),
        "Ok.",
    ]
    agent = Agent(model.endpoint, variables={"rows": (rows := []), "n": 1})
    agent.run("Go")
    assert rows == [3] and agent.variables == {"rows": [3], "n": 2}
    assert "+7" in agent.run("Save").diff
    agent.undo()
    assert not (workspace / "a").exists()


@pytest.mark.parametrize(
    "policy",
    [
        Policy(strict=True, allow=["python"]),
        Policy(read_only=True),
        Policy(sandbox=True),
        Policy(read_roots=["."]),
        Policy(deny=["python"]),
        Policy(ask=["python"]),
    ],
)
def test_a_policy_refuses_it(policy, model, script):
    script += [call("python", code="rows.append(1)"), "Refused."]
    result = Agent(model.endpoint, variables={"rows": (rows := [])}, policy=policy).run("Go")
    assert rows == [] and [denied.tool for denied in result.denied] == ["python"]


@pytest.mark.parametrize("run", [Agent.run, lambda *args: asyncio.run(Agent.arun(*args))])
def test_cancel_ends_an_endless_loop(run, model, script):
    code = "try:\n    stop()\n    while True: pass\nfinally:\n    ended.set()"
    script += [call("python", code=code)]
    stdout, ended = sys.stdout, threading.Event()
    agent = Agent(model.endpoint, variables={"ended": ended})
    agent.variables["stop"] = agent.cancel
    assert run(agent, "Spin").status == "cancelled"
    assert ended.wait(30)
    eventually(lambda: sys.stdout is stdout)


def test_a_name_that_is_no_identifier_is_refused(model):
    with pytest.raises(ConfigError, match="'my df' cannot name a variable"):
        Agent(model.endpoint, variables={"my df": 1})


def test_a_plain_run_imports_nothing_for_notebooks(model, script):
    script += ["Hi."]
    code = f"""
import sys, summonr
summonr.Agent(summonr.Endpoint(base_url={model.url!r}, model="m")).run("Hi")
print([name for name in sys.modules if name.startswith(("summonr.notebook", "IPython"))])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
