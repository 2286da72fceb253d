import asyncio
import dataclasses
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from summonr import (
    Budget,
    ConfigError,
    Endpoint,
    Goal,
    Job,
    Policy,
    ProviderError,
    Result,
    Steps,
    Usage,
    WorkspaceError,
    arun_many,
    run_many,
)
from summonr.fleet.job import keys_of
from summonr.fleet.outcome import Outcome
from summonr.fleet.state import StateFile
from summonr.testing import ScriptedModel, call, fail, reply
from tests.fleet.support import GOAL, apply, commit, fixer, make_repos
from tests.support import git, write_files


def echo(request):
    return fail(400, "No.") if request.last == "bad" else request.last.upper()


def prompts(model, *texts):
    return [Job(text, endpoint=model.endpoint) for text in texts]


def test_each_job_has_a_result_in_order_and_failures_carry_their_error():
    seen = []
    with ScriptedModel(echo) as model:
        jobs = [*prompts(model, "a", "bad", "c"), Job("d", workspace="no", endpoint=model.endpoint)]
        results = run_many(jobs, on_result=lambda *_: seen.append(threading.current_thread()))
    assert [(r.ok, r.text) for r in results] == [(True, "A"), (False, ""), (True, "C"), (False, "")]
    assert isinstance(results[1].error, ProviderError) and results[1].exit_code == 1
    assert "is not a folder" in results[3].reason and results[3].status == "error"
    assert isinstance(results[0], Result) and results[0].session.messages[-1].text == "A"
    assert json.loads(json.dumps(results[1].to_dict()))["error"] == "ProviderError"
    assert seen == [threading.current_thread()] * 4
    assert run_many([]) == []


def test_resuming_skips_finished_jobs_and_runs_failed_changed_and_new_ones(tmp_path):
    state = tmp_path / "deep/fleet.jsonl"
    with ScriptedModel(echo) as model:
        first = run_many(prompts(model, "a", "a", "bad", "b"), state=state)
        model.requests.clear()
        second = run_many(prompts(model, "b!", "bad", "a", "a", "a"), state=state)
    assert sorted(request.last for request in model.requests) == ["a", "b!", "bad"]
    assert second[2:4] == first[:2] and second[1].session == first[2].session


def test_a_job_is_known_by_what_it_asks(workspace):
    endpoint = Endpoint(base_url="http://127.0.0.1:9/v1", model="m", api_key="one")
    job = Job(GOAL, endpoint=endpoint)
    changes = [
        {"task": dataclasses.replace(GOAL, check="true")},
        {"task": dataclasses.replace(GOAL, objective="Other")},
        {"workspace": "other"},
        {"endpoint": dataclasses.replace(endpoint, model="n")},
        {"policy": Policy(deny=["git"])},
        {"tools": [echo]},
    ]
    jobs = [job, *(dataclasses.replace(job, **change) for change in changes)]
    for text in ("1. One\n", "1. Two\n"):
        (workspace / "plan.md").write_text(text)
        jobs.append(Job(Steps("plan.md")))
    assert len({keys_of([each])[0] for each in jobs}) == len(jobs)
    same = Job(GOAL, workspace=workspace, endpoint=dataclasses.replace(endpoint, api_key="two"))
    assert keys_of([same]) == keys_of([job])


def test_version_1_state_opens_and_knows_its_jobs(tmp_path):
    state = shutil.copy(Path(__file__).with_name("version_1.jsonl"), tmp_path)
    jobs = [
        Job(Goal("Fix it", check="make"), url="https://example.com/a.git", endpoint="kimi"),
        Job("Say hi", workspace="/project", endpoint="kimi", policy=Policy(deny=["git"])),
    ]
    (result,) = run_many(jobs[:1], state=state)
    assert (result.verified, result.text, result.changed) == (True, "Fixed.", ["value.txt"])
    assert [check.ok for check in result.checks] == [False, True] and result.usage.total
    assert result.patch.endswith(b"+new\n") and result.diff.endswith("+new\n")
    stored = StateFile(state, Outcome, "fleet").read()
    assert [stored[key].finished for key in keys_of(jobs)] == [True, False]


def test_a_notebook_asks_nobody_to_approve_a_jobs_call(notebook, workspace):
    with ScriptedModel([call("run_command", command="touch made"), "Done."]) as model:
        (result,) = run_many([Job("Go", endpoint=model.endpoint, policy=Policy(ask=["touch"]))])
    assert result.denied and not notebook and not (workspace / "made").exists()


def test_an_interrupted_prompt_reports_what_both_attempts_changed(tmp_path):
    first, second = (call("write", path=name, content="x") for name in "ab")
    with ScriptedModel([first, fail(400, "No."), second, "Done."]) as model:
        results = [run_many(prompts(model, "Go"), state=tmp_path / "state")[0] for _ in "12"]
    assert [(r.status, r.changed) for r in results] == [("error", ["a"]), ("done", ["a", "b"])]


def test_one_budget_caps_the_sum_and_a_larger_one_finishes_the_rest(tmp_path):
    with ScriptedModel(lambda _: reply("Done.", usage=Usage(input=1000, output=100))) as model:
        jobs, budget = prompts(model, *"abcdefgh"), Budget(tokens=6000)
        results = run_many(jobs, budget=budget, state=tmp_path / "state")
        assert {result.status for result in results} == {"done", "budget"}
        assert sum(result.usage.total for result in results) == budget.spent_tokens <= 6000
        assert all(result.ok for result in run_many(jobs, state=tmp_path / "state"))
    assert len(model.requests) == 8


def test_goals_in_one_folder_take_turns(tmp_path):
    (folder,) = make_repos(tmp_path, 1)
    with ScriptedModel(fixer) as model:
        results = run_many([Job(GOAL, workspace=folder, endpoint=model.endpoint)] * 2)
    assert [result.diff.count("\n+new") for result in results] == [1, 1]
    assert [result.checks[0].ok for result in results] == [False, True]


def test_more_jobs_at_once_than_open_files_allow():
    program = """
import resource, sys
from summonr import Endpoint, Job, run_many
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
jobs = [Job("Hi", endpoint=Endpoint(base_url=sys.argv[1], model="m"))] * 70
print({result.reason or result.status for result in run_many(jobs, concurrency=70)})
"""
    with ScriptedModel(echo) as model:
        done = subprocess.run([sys.executable, "-c", program, model.url], capture_output=True)
    assert done.stdout == b"{'done'}\n", done.stderr


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_url_job_returns_an_exact_patch_and_touches_nothing(tmp_path, scratch):
    (repo,) = make_repos(tmp_path, 1)
    write_files(repo, {"gone": "x", ".gitignore": ".venv\nout\n", "node_modules/kept": "1\n"})
    old = commit(repo)
    write_files(repo, {"later": "x"})
    commit(repo)
    command = (
        "test ! -e later && rm gone && printf '\\0\\377' > new.bin && echo 2 > node_modules/kept"
        " && mkdir .venv __pycache__ && touch .venv/a __pycache__/a.pyc out"
    )
    with ScriptedModel([call("run_command", command=command), "Done."] * 2) as model:
        jobs = [Job("Go", url=repo, commit=c, endpoint=model.endpoint) for c in (old, old[:8])]
        results = run_many(jobs, concurrency=1)
    assert results[0].patch == results[1].patch and not git(repo, "status", "--porcelain")
    assert not list(scratch.iterdir()) and results[0].session.messages[-1].text == "Done."
    apply(repo, results[0].patch)
    assert git(repo, "status", "--porcelain", "--ignored").split() == [
        *("D", "gone", "M", "node_modules/kept", "??", "new.bin")
    ]
    assert (repo / "new.bin").read_bytes() == b"\0\377"


def test_a_bad_repository_is_that_jobs_error(tmp_path, scratch):
    (repo,) = make_repos(tmp_path, 1)
    with ScriptedModel(["Done."]) as model:
        places = [(tmp_path / "none", None), ("--version", None), (repo, "no"), (repo, "abcd12")]
        jobs = [Job("Go", url=u, commit=c, endpoint=model.endpoint) for u, c in places]
        *bad, good = run_many([*jobs, Job("Go", url=repo, commit="main", endpoint=model.endpoint)])
    assert good.ok and good.patch == b"" and not list(scratch.iterdir())
    for result in bad:
        assert isinstance(result.error, WorkspaceError) and "Cannot check out" in result.reason


def test_cancelling_ends_a_fetch_that_hangs(scratch):
    async def main(server):
        job = Job("Go", url=f"http://127.0.0.1:{server.getsockname()[1]}/a.git")
        task = asyncio.ensure_future(arun_many([job]))
        with (await asyncio.to_thread(server.accept))[0] as connection:
            task.cancel()
            assert (await asyncio.wait([task], timeout=30))[0]
            connection.settimeout(30)
            while connection.recv(4096):  # Its end shows that git's helper has gone too.
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        asyncio.run(main(server))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Job(3), "text, a Goal or Steps"),
        (lambda: Job("a", workspace=3), "Job.workspace"),
        (lambda: Job("a", url="u", workspace="."), "not both"),
        (lambda: Job("a", url=""), "is empty"),
        (lambda: Job("a", commit="main"), "needs a `url`"),
        (lambda: Job("a", url="u", commit="--all"), "a hash, a branch or a tag"),
        (lambda: Job("a", url="https://me:secret@example.com/a"), "no credential travels"),
        (lambda: Job("a", url="https://secret@example.com/a"), "no credential travels"),
        (lambda: Job(Goal("a", branch="b"), url="u"), "returns a patch"),
        (lambda: run_many(["a"]), "list of jobs"),
        (lambda: run_many(Job("a")), "list of jobs"),
        (lambda: run_many([], concurrency=0), "concurrency"),
        (lambda: run_many([], budget=3), "must be Budget"),
        (lambda: run_many([], state="."), "Cannot keep the fleet's state"),
        (lambda: asyncio.run(arun_many([], executor="tcp://a")), "must be Executor"),
    ],
)
def test_bad_input_is_refused_at_once(make, message):
    with pytest.raises(ConfigError, match=message) as caught:
        make()
    assert "secret" not in str(caught.value)
