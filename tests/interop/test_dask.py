"""Fleets at full size: on a real Dask scheduler with worker processes, and 1,000 jobs here."""

import contextlib
import json
import socket
import subprocess
import sys
import threading

import distributed
import pytest

from summonr import Budget, Job, run_many
from summonr.testing import ScriptedModel
from tests.fleet.support import GOAL, fixer, has_edited, make_repos
from tests.support import eventually, git, summonr

pytestmark = pytest.mark.timeout(900)
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.file = folder, stack, folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0")
        eventually(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, timeout=5))
        self.executor = self.client.get_executor(pure=False)

    def start(self, *args, home=None):
        command = [sys.executable, "-m", "dask", *args, *LOOPBACK, "--scheduler-file", self.file]
        settings = [f"TMPDIR={self.folder}", *([f"SUMMONR_HOME={home}"] if home else [])]
        process = self.stack.enter_context(subprocess.Popen(["env", *settings, *command]))
        self.stack.callback(process.kill)
        return process

    def worker(self, home=None):
        count = len(self.client.nthreads())
        process = self.start("worker", "--no-nanny", "--nthreads", "4", home=home)
        self.client.wait_for_workers(count + 1, timeout=60)
        return process


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def killing(victim, when):
    """A model that ends `victim` once, after a job has edited its file."""
    once = threading.Lock()

    def script(request):
        if has_edited(request) and when(request) and once.acquire(blocking=False):
            victim()
        return "Fixed." if request.tools and len(request.messages) > 1 else fixer(request)

    return ScriptedModel(script)


def test_200_goals_survive_a_killed_worker_with_the_patches_of_a_local_run(cluster, tmp_path):
    repos = make_repos(tmp_path, 200)
    first, _ = (cluster.worker(home=tmp_path / name) for name in ("one", "two"))

    def on_the_first(request):
        """Its journal is there, so this very job is cut off with its file already edited."""
        journals = (tmp_path / "one/sessions").glob("*/journal.jsonl")
        for journal in journals if len(model.requests) > 300 else ():
            with contextlib.suppress(OSError):
                if request.last.splitlines()[0] + "\\n" in journal.read_text():
                    return True
        return False

    with killing(first.kill, on_the_first) as model:
        jobs = [Job(GOAL, url=repo, endpoint=model.endpoint) for repo in repos]
        budget = Budget(tokens=5_000_000)
        remote = run_many(jobs, executor=cluster.executor, budget=budget)
        assert sum(result.usage.total for result in remote) < budget.spent_tokens <= 5_000_000
        assert first.poll() == -9 and len(model.requests) > 600
        local = run_many(jobs)
    assert [(r.status, r.verified) for r in remote] == [("done", True)] * 200
    assert [r.patch for r in remote] == [r.patch for r in local]
    for repo, result in zip(repos, remote, strict=True):
        assert result.patch.endswith(f" old {repo.name}\n+new\n".encode())
        assert result.session.messages[-1].text == "Fixed."


def replacing(cluster):
    """A model that kills the only worker in the middle of a job, and starts another."""
    first = cluster.worker()

    def replace():
        first.kill()
        first.wait()
        cluster.start("worker", "--no-nanny", "--nthreads", "4")

    return killing(replace, lambda _: True)


def test_a_rerun_cannot_spend_a_dead_attempts_slice_again(cluster, tmp_path):
    repos, budget = make_repos(tmp_path, 2), Budget(tokens=100_000)
    with replacing(cluster) as model:
        jobs = [Job(GOAL, url=repo, endpoint=model.endpoint) for repo in repos]
        results = run_many(jobs, executor=cluster.executor, budget=budget, concurrency=1)
    assert [result.status for result in results] == ["budget"] * 2
    assert len(model.requests) == 2 and budget.spent_tokens == 100_000


def test_the_command_resumes_a_folders_goal_after_its_worker_dies(cluster, tmp_path, home):
    (repo,) = make_repos(tmp_path, 1)
    with replacing(cluster) as model:
        (home / "config.toml").write_text(f'[endpoint.mine]\nbase_url = "{model.url}"\nmodel = "m"')
        args = ["--goal", GOAL.objective, "--check", GOAL.check, "--scheduler", cluster.address]
        done = summonr("fleet", *args, "--json", repo)
    (result,) = json.loads(done.stdout)
    assert result["verified"] and result["diff"].endswith(" old repo0\n+new\n"), done.stderr


def test_a_folders_half_done_work_is_not_taken_for_its_start_by_another_worker(cluster, tmp_path):
    (repo,), state = make_repos(tmp_path, 1), tmp_path / "state"
    first = cluster.worker(home=tmp_path / "one")

    def replace():
        first.kill()
        first.wait()
        cluster.start("worker", "--no-nanny", home=tmp_path / "two")

    with killing(replace, lambda _: True) as model:
        jobs = [Job(GOAL, workspace=repo, endpoint=model.endpoint)]
        (result,) = run_many(jobs, executor=cluster.executor, state=state)
        assert result.status == "error" and "half-done work" in result.reason
        git(repo, "restore", ".")
        (result,) = run_many(jobs, executor=cluster.executor, state=state)
    assert result.verified and result.diff.endswith(" old repo0\n+new\n")


def test_an_unreachable_scheduler_is_a_clear_error(home):
    (home / "config.toml").write_text("[limits]\nscheduler_connect_secs = 0.2")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = summonr(
            "fleet", "--goal", "Go", "--scheduler", f"127.0.0.1:{unused.getsockname()[1]}", "."
        )
    assert done.returncode == 1 and done.stderr.startswith("error: Cannot reach a Dask scheduler")


def test_a_job_that_dask_cannot_pickle_is_a_clear_error(cluster):
    lock = threading.Lock()

    def locked() -> bool:
        """Holds a lock."""
        return lock.locked()

    (result,) = run_many([Job("Hi", tools=[locked])], executor=cluster.executor)
    assert "cannot be pickled" in result.reason


def test_a_scheduler_that_dies_leaves_the_finished_results(cluster, tmp_path):
    repos = make_repos(tmp_path, 3)
    cluster.worker()
    with killing(cluster.scheduler.kill, lambda request: "repo1" in request.last) as model:
        jobs = [Job(GOAL, url=repo, endpoint=model.endpoint) for repo in repos]
        results = run_many(jobs, executor=cluster.executor, concurrency=1)
    assert [result.status for result in results] == ["done", "error", "error"]


def python(program, *args):
    done = subprocess.run([sys.executable, "-c", program, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_1000_goals_run_under_a_limit_of_1024_open_files(tmp_path):
    program = """
import resource, sys
from summonr import Endpoint, Goal, Job, run_many
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
endpoint = Endpoint(base_url=sys.argv[1], model="m")
goal = Goal("Fix it", check="grep -q new value.txt")
jobs = [Job(goal, workspace=folder, endpoint=endpoint) for folder in sys.argv[2:]]
results = run_many(jobs, concurrency=1000)
print(len(results), {(r.verified, r.reason, *r.changed) for r in results})
"""
    with ScriptedModel(fixer) as model:
        output = python(program, model.url, *make_repos(tmp_path, 1000))
    assert output == "1000 {(True, '', 'value.txt')}\n"
