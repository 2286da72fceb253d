"""One goal over several small projects, with one budget, and a state file to resume from.

A script plays the model, so this needs no key. Leave out `endpoint` and `config` to use your own.
"""

import tempfile
from pathlib import Path

from summonr import Budget, Config, Goal, Job, JobResult, run_many
from summonr.testing import Entry, ScriptedModel, ScriptedRequest, call

GOAL = Goal("Move to Python 3.13", check="grep -qx 3.13 .python-version")


def play(request: ScriptedRequest) -> Entry:
    if not request.tools:
        return "done"  # The judge's verdict.
    if request.messages[-1].role == "user":
        return call("run_command", command="echo 3.13 > .python-version")
    return "The project now asks for Python 3.13."


def make_project(folder: Path) -> Path:
    folder.mkdir()
    (folder / ".python-version").write_text("3.9\n")
    return folder


def show(job: Job, result: JobResult) -> None:
    print(f"{job.workspace}: {result.status}, changed {result.changed}")


def main(root: Path, model: ScriptedModel) -> int:
    projects = [make_project(root / name) for name in ("api", "billing", "site")]
    results = run_many(
        [Job(GOAL, workspace=project, endpoint=model.endpoint) for project in projects],
        concurrency=2,
        budget=Budget(tokens=200_000),
        state=root / "fleet.jsonl",
        config=Config(home=root / "home"),
        on_result=show,
    )
    print(f"{sum(result.verified for result in results)} of {len(results)} verified")
    return max(result.exit_code for result in results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(play) as model:
        raise SystemExit(main(Path(folder), model))
