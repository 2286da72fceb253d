"""`team` and its subcommands."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from summonr import Budget, ConfigError, events
from summonr.team import VENDORS, Team, TeamResult
from summonr_cli.flags import EFFORTS
from summonr_cli.output import json_option, note, say, say_json
from summonr_cli.progress import line_for
from summonr_cli.settings import load_config
from summonr_cli.signals import on_signal
from summonr_cli.team import editors

_Command = Callable[..., Any]
_run_id = click.argument("run", required=False)
_run_option = click.option("--run", metavar="ID", help="A run other than the latest.")
_local = click.option("--local", is_flag=True, help="Land here even if there is a remote.")
_vendor = click.option(
    "--vendor", type=click.Choice(["summonr", *VENDORS]), help="Whose program the workers are."
)


def _working(command: _Command) -> _Command:
    """The options of each command that may start workers."""
    options = (
        _vendor,
        click.option("-e", "--endpoint", metavar="NAME", help="The built-in workers' endpoint."),
        click.option("--model", metavar="ID", help="The workers' model."),
        click.option("--effort", type=click.Choice(EFFORTS), help="Built-in workers' effort."),
        click.option("--check", metavar="CMD", multiple=True, help="Replace the project's check."),
        click.option("--max-tokens", type=int, metavar="N", help="Stop at this many tokens."),
        click.option("--max-secs", type=float, metavar="N", help="Stop after this many seconds."),
        click.option("--max-usd", type=float, metavar="N", help="Spend at most this many dollars."),
        json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def team() -> None:
    """Build a plan with parallel agents, each in its own worktree, then merge and check it."""


@team.command()
@click.option("--host", type=click.Choice(list(editors.HOSTS)), default="claude", show_default=True)
@_vendor
def init(host: str, vendor: str | None) -> None:
    """Register the team's MCP server and the /summon-agents shortcut with an editor."""
    for line in editors.install(host, vendor or host, Path.cwd()):
        say(line)


@team.command()
@click.option(
    "--plan",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The plan's file, or - for stdin.",
)
@click.option("--review", is_flag=True, help="Hold the merged work until `merge`.")
@click.option("--attended", is_flag=True, help="Run the workers interactively, in tmux.")
@_local
@_working
def run(plan: Path, review: bool, attended: bool, local: bool, **flags: Any) -> int:
    """Build a plan. If a run of the same plan was interrupted, it goes on."""
    given = sys.stdin.buffer.read().decode(errors="replace") if plan == Path("-") else plan
    return _work(lambda t: t.run(given, review=review, local=local, attended=attended), **flags)


@team.command()
@click.argument("slug")
@click.argument("correction")
@click.option("--allow", metavar="GLOB", multiple=True, help="Add to the lane's files. Repeats.")
@_run_option
@_working
def fix(slug: str, correction: str, allow: tuple[str, ...], run: str | None, **flags: Any) -> int:
    """Run one lane again with a correction, and land the work once every lane is clean."""
    return _work(lambda t: t.fix(slug, correction, allow=allow, run=run), **flags)


@team.command()
@_run_id
@_local
@click.option("--allow-test-edits", is_flag=True, help="Accept a repair that changed tests.")
@click.option("--without", metavar="SLUG", multiple=True, help="Leave out a stuck lane. Repeats.")
@_working
def merge(
    run: str | None, local: bool, allow_test_edits: bool, without: tuple[str, ...], **flags: Any
) -> int:
    """Land a run that waits for review, or that could not land."""
    return _work(
        lambda t: t.merge(run, local=local, allow_test_edits=allow_test_edits, without=without),
        **flags,
    )


@team.command()
@_run_id
@_working
def resume(run: str | None, **flags: Any) -> int:
    """Go on with a run's unfinished, failed and hung lanes."""
    return _work(lambda t: t.resume(run), **flags)


@team.command()
@_run_id
@json_option
def status(run: str | None, as_json: bool) -> None:
    """Show where a run stands."""
    from summonr_cli.team.dashboard import show

    if as_json:
        say_json(_looking().status(run).to_dict())
    else:
        show(_looking(), run)


@team.command()
@_run_id
def watch(run: str | None) -> None:
    """Show a live dashboard until the run stops."""
    from summonr_cli.team.dashboard import follow

    follow(_looking(), run)


@team.command("open")
@click.argument("slug", required=False)
@_run_option
def open_(slug: str | None, run: str | None) -> int:
    """Follow or attach to a running worker, or resume the session of one that has ended."""
    from summonr_cli.team.opening import open_lane

    return open_lane(_looking(), slug, run)


@team.command()
@_run_id
@json_option
def abort(run: str | None, as_json: bool) -> None:
    """End a run and remove its worktrees. Unmerged work is kept on branches."""
    _report(_looking().abort(run), as_json)


@team.command()
@json_option
def gc(as_json: bool) -> None:
    """Remove what ended runs have left: worktrees, merged branches and old records."""
    removed = (looking := _looking()).gc()
    if as_json:
        say_json(removed)
        return
    say("\n".join(f"Removed the {each}" for each in removed) or "Nothing to remove.")
    for kept in looking.runs():
        if not kept.over:
            say(f"Kept run {kept.id} ({kept.status}). To end it: summonr team abort {kept.id}")


@team.command()
def mcp() -> None:
    """Serve the team's tools to an editor, over MCP on stdio."""
    from summonr.team import WORKER_MARK

    if os.environ.get(WORKER_MARK):
        raise ConfigError("A team's worker cannot start the team's server.")
    from summonr_cli.team.server import server

    server.run()


def _looking() -> Team:
    return Team(config=load_config())


def _work(
    action: Callable[[Team], TeamResult],
    *,
    check: tuple[str, ...],
    max_tokens: int | None,
    max_secs: float | None,
    max_usd: float | None,
    as_json: bool,
    **workers: Any,
) -> int:
    budget = Budget(usd=max_usd, tokens=max_tokens, secs=max_secs)
    made = Team(check=check or None, budget=budget, config=load_config(), on_event=_show, **workers)
    with on_signal() as signals:
        try:
            result = action(made)
        except KeyboardInterrupt:
            note("Interrupted. To go on: summonr team resume")
            return 128 + signals[0]
    _report(result, as_json)
    return result.exit_code


def _show(event: events.Event) -> None:
    if isinstance(event, events.Notice) and event.level == "info":  # A team's own progress.
        note(event.text)
    elif line := line_for(event):
        note(line)


def _report(result: TeamResult, as_json: bool) -> None:
    if as_json:
        say_json(result.to_dict())
    else:
        say(str(result))
