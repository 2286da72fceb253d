"""`summonr fleet`: one goal over many folders."""

import contextlib
import importlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import click

from summonr import Budget, Config, Goal, Job, JobResult, Policy, require_extra, run_many
from summonr.endpoint import choose
from summonr_cli.flags import PARAMS
from summonr_cli.output import json_option, listing, note, say_json
from summonr_cli.settings import load_config
from summonr_cli.signals import on_signal

_SHARED = {"endpoint", "model", "effort", "workflow", "check", "allow_test_edits", "branch"}
_SHARED |= {"max_tokens", "max_secs", "max_usd", "trust", "strict", "sandbox"}
_REASON_CHARS = 200


@click.command(params=[param for param in PARAMS if param.name in _SHARED])
@click.argument("folders", nargs=-1, required=True, metavar="DIR...", type=click.Path())
@click.option("--goal", required=True, metavar="TEXT", help="What to reach in each folder.")
@click.option("-j", "--concurrency", metavar="N", type=int, help="Run this many jobs at once.")
@click.option("--state", metavar="FILE", type=click.Path(), help="Record the jobs, and resume.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")
@json_option
def fleet(folders: tuple[str, ...], scheduler: str | None, as_json: bool, **flags: Any) -> int:
    """Run one goal over many folders. --max-usd and --max-tokens cap their sum."""
    config = load_config(trust=flags["trust"])
    names = {os.path.realpath(folder): folder for folder in folders}  # Each folder once.
    jobs = _jobs(list(names), flags)
    budget = Budget(usd=flags["max_usd"], tokens=flags["max_tokens"], secs=flags["max_secs"])
    if not scheduler:  # One message now, rather than the same from every job.
        choose(flags["endpoint"], config, model=flags["model"], effort=flags["effort"])
    ended: dict[str, JobResult] = {}
    with (
        _cluster(scheduler, config) as (executor, threads),
        _progress(len(jobs)) as advance,
        on_signal() as signals,
        contextlib.suppress(KeyboardInterrupt),
    ):

        def record(job: Job, result: JobResult) -> None:
            ended[str(job.workspace)] = result
            advance(names[str(job.workspace)], result)

        run_many(
            jobs,
            concurrency=threads if flags["concurrency"] is None else flags["concurrency"],
            budget=budget,
            state=flags["state"],
            executor=executor,
            config=config,
            on_result=record,
        )
    _summarise({name: ended[path] for path, name in names.items() if path in ended}, as_json)
    if signals:
        again = " Run the same command to resume." if flags["state"] else ""
        note(f"Stopped with {len(jobs) - len(ended)} of {len(jobs)} unfinished.{again}")
        return 128 + signals[0]
    return min((result.exit_code for result in ended.values() if not result.ok), default=0)


def _jobs(folders: Sequence[str], flags: dict[str, Any]) -> list[Job]:
    goal = Goal(
        flags["goal"],
        check=flags["check"] or None,
        allow_test_edits=flags["allow_test_edits"],
        branch=flags["branch"],
    )
    policy = Policy(strict=flags["strict"], sandbox=flags["sandbox"])
    agent = {name: flags[name] for name in ("endpoint", "model", "effort", "workflow")}
    return [Job(goal, workspace=folder, policy=policy, **agent) for folder in folders]


@contextlib.contextmanager
def _cluster(address: str | None, config: Config) -> Iterator[tuple[Executor | None, int | None]]:
    """The scheduler's executor, and how many threads its workers have."""
    if not address:
        yield None, None
        return
    require_extra("dask", "--scheduler", "distributed")
    distributed: Any = importlib.import_module("distributed")
    try:
        client = distributed.Client(address, timeout=config.limit.scheduler_connect_secs)
    except (OSError, ValueError) as error:
        raise click.ClickException(
            f"Cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. "
            "Check the address, or start one with `dask scheduler`."
        ) from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            note("The scheduler has no workers yet, so the jobs wait. Start one: `dask worker`.")
        yield client.get_executor(pure=False), max(threads, config.limit.fleet_concurrency)


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[str, JobResult], None]]:
    """A bar on a terminal, and a line for each job in a log."""
    if not sys.stderr.isatty():
        numbers = iter(range(1, total + 1))
        yield lambda name, result: note(f"[{next(numbers)}/{total}] {name}: {result.status}")
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    screen, statuses = console.Console(stderr=True), Counter[str]()
    with progress.Progress(*columns, "{task.description}", console=screen) as bar:
        task = bar.add_task("", total=total)

        def advance(_: str, result: JobResult) -> None:
            statuses[result.status] += 1
            bar.update(task, advance=1, description=_tally(statuses))

        yield advance


def _summarise(results: dict[str, JobResult], as_json: bool) -> None:
    if as_json:
        say_json([{"workspace": name} | result.to_dict() for name, result in results.items()])
    elif results:
        listing([_row(name, result) for name, result in results.items()], False, header=True)
        costs = [result.cost for result in results.values()]
        cost = "" if None in costs else f", ${sum(filter(None, costs)):.2f}"
        tokens = sum(result.usage.total for result in results.values())
        note(f"{_tally(Counter(r.status for r in results.values()))}; {tokens:,} tokens{cost}")


def _row(name: str, result: JobResult) -> dict[str, Any]:
    return {
        "folder": name,
        "status": result.status,
        "verified": "yes" if result.verified else "no",
        "files": len(result.changed),
        "cost": None if result.cost is None else f"${result.cost:.2f}",
        "session": result.session.short_id if result.session.journal.exists() else None,
        "reason": None if result.ok else result.reason[:_REASON_CHARS],
    }


def _tally(statuses: Counter[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in statuses.most_common())
