import multiprocessing
import pickle
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from summonr import Budget, Config, Endpoint, Job, ProviderError, Session, Usage, run_many
from summonr.testing import ScriptedModel, call, fail, reply
from tests.fleet.support import GOAL, fixer, make_repos


def test_processes_return_patches_journals_and_errors_with_their_own_keys(tmp_path, monkeypatch):
    (repo,) = make_repos(tmp_path, 1)
    monkeypatch.setenv("WORKER_KEY", "the-workers-key")
    config, lock = Config(home=tmp_path / "origin"), threading.Lock()

    def local_tool() -> bool:
        """Cannot be pickled."""
        return lock.locked()

    spawn = multiprocessing.get_context("spawn")
    with (
        ScriptedModel(lambda r: fail(400, "No.") if r.last == "bad" else fixer(r)) as model,
        ProcessPoolExecutor(1, spawn) as pool,
    ):
        endpoint = Endpoint(base_url=model.url, model="m", api_key="mine", env_keys=["WORKER_KEY"])
        jobs = [
            Job(GOAL, url=repo, endpoint=endpoint),
            Job("bad", endpoint=endpoint),
            Job("Hi", endpoint=endpoint, tools=[local_tool]),
        ]
        good, bad, stuck = run_many(jobs, executor=pool, config=config)
    assert good.verified and good.patch.endswith(b" old repo0\n+new\n")
    assert Session.load(good.session.id, config).messages[-1].text == "Fixed."
    assert isinstance(bad.error, ProviderError) and "cannot be pickled" in stuck.reason
    assert {r.headers["authorization"] for r in model.requests} == {"Bearer the-workers-key"}
    assert Session.list() == [bad.session]  # The worker keeps nothing of a checkout.


class Losing(Executor):
    """Keeps what would be sent, and loses every job."""

    def __init__(self):
        self.sent = b""

    def submit(self, function, *args):
        self.sent += pickle.dumps((function, args))
        future = Future()
        future.set_exception(ConnectionError("The worker is gone"))
        return future


class Elsewhere(ThreadPoolExecutor):
    """Its jobs are pickled, so they use the default home and not their fleet's."""

    def submit(self, function, *args):
        return super().submit(function, *pickle.loads(pickle.dumps(args)))


def test_half_done_work_in_a_folder_is_not_built_on_without_its_session(tmp_path):
    options = {"state": tmp_path / "state", "config": Config(home=tmp_path / "origin")}
    script = [call("write", path="half", content="x"), fail(400, "No."), "Done."]
    with ScriptedModel(script) as model, Elsewhere() as pool:
        jobs = [Job("Go", endpoint=model.endpoint)]
        assert run_many(jobs, **options)[0].changed == ["half"]
        assert "half-done work" in run_many(jobs, executor=pool, **options)[0].reason
        assert len(model.requests) == 2
        assert run_many(jobs, executor=pool, **options)[0].ok


def test_no_credential_travels():
    endpoint = Endpoint(
        base_url="http://127.0.0.1:9/v1?key=secret",
        model="the-model",
        api_key="secret",
        headers={"x-key": "secret"},
    )
    config = Config(endpoint={"mine": {"base_url": "http://127.0.0.1:9", "api_key": "secret"}})
    run_many([Job("Hi", endpoint=endpoint)], executor=(executor := Losing()), config=config)
    assert b"the-model" in executor.sent and b"secret" not in executor.sent


def test_a_lost_jobs_slice_counts_as_spent():
    budget = Budget(tokens=1000)
    (result,) = run_many([Job("Hi")], executor=Losing(), budget=budget)
    assert "The executor lost the job" in result.reason and budget.spent_tokens == 1000


@pytest.mark.parametrize(("tokens", "statuses"), [(12_000, {"done", "budget"}), (90_000, {"done"})])
def test_slices_cap_the_sum_and_what_is_unused_goes_back(tokens, statuses):
    budget = Budget(tokens=tokens)
    with ScriptedModel(lambda _: reply("Hi.", usage=Usage(input=1000, output=100))) as model:
        with ThreadPoolExecutor() as pool:
            jobs = [Job("Hi", endpoint=model.endpoint)] * 12
            results = run_many(jobs, executor=pool, budget=budget, concurrency=2)
        assert {result.status for result in results} == statuses
        assert 1100 * len(model.requests) == budget.spent_tokens <= tokens


def test_a_job_waits_for_a_slice_while_another_holds_what_is_left():
    costly_ended = threading.Event()

    def script(request):
        if request.last == "slow":
            costly_ended.wait(30)
        return reply("Hi.", usage=Usage(input=19_000 if request.last == "costly" else 100))

    with ScriptedModel(script) as model, ThreadPoolExecutor() as pool:
        jobs = [Job(text, endpoint=model.endpoint) for text in ("slow", "costly", "a", "b")]
        results = run_many(
            jobs,
            executor=pool,
            budget=Budget(tokens=40_000),
            concurrency=2,
            on_result=lambda *_: costly_ended.set(),
        )
    assert [result.status for result in results] == ["done"] * 4


def test_a_closed_executor_keeps_finished_results(tmp_path):
    with ScriptedModel(["Hi."]) as model, ThreadPoolExecutor() as pool:
        jobs = [Job(text, endpoint=model.endpoint) for text in "ab"]
        run_many(jobs[:1], executor=pool, state=tmp_path / "state")
        pool.shutdown()
        results = run_many(jobs, executor=pool, state=tmp_path / "state")
    assert [result.status for result in results] == ["done", "error"]
