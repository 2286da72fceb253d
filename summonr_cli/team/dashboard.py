"""The window on a run: `status` and `watch`. It only reads."""

import time

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from summonr.team import LaneResult, Team, TeamResult
from summonr_cli.output import plain, say, when

_RECENT_RUNS = 5
_FILES_SHOWN = 3
_REFRESH_SECS = 0.5
_COLOURS = {"waiting": "dim", "dropped": "dim", "running": "cyan", "clean": "green"}


def show(team: Team, id: str | None) -> None:
    run = team.status(id)
    Console().print(_view(team, run))
    if run.status != "running":
        say(str(run))


def follow(team: Team, id: str | None) -> None:
    run = team.status(id)
    with Live(_view(team, run), auto_refresh=False) as live:
        while run.status == "running":
            time.sleep(_REFRESH_SECS)
            live.update(_view(team, run := team.status(run.id)), refresh=True)
    say(f"\n{run}")


def _view(team: Team, run: TeamResult) -> Group:
    recent = (f"{r.id} {r.status} {when(r.started)}" for r in team.runs()[:_RECENT_RUNS])
    table = Table("lane", "state", "time", "quiet", "doing", "files", box=None, pad_edge=False)
    for lane in run.lanes or filter(None, [run.triage]):
        table.add_row(*_row(lane))
    took = _clock((run.ended or time.time()) - run.started)
    state = run.stage if run.status == "running" else run.status
    cost = f" | ${run.cost:.4f}" if run.cost else ""
    return Group(
        _text(f"Recent: {' | '.join(recent)}", "dim"),
        _text(f"Run {run.id} | {state} | {took} | {run.settings['vendor']} workers{cost}", "bold"),
        table,
    )


def _row(lane: LaneResult) -> list[Text]:
    running, more = lane.state == "running", len(lane.changed) - _FILES_SHOWN
    return [
        _text(lane.slug),
        _text(lane.state, _COLOURS.get(lane.state, "red")),
        _text(_clock(lane.secs)),
        _text(_clock(lane.quiet_secs) if running else ""),
        _text(lane.activity if running else "", one_line=True),
        _text(" ".join(lane.changed[:_FILES_SHOWN]) + (f" +{more}" if more > 0 else "")),
    ]


def _text(words: str, style: str = "", *, one_line: bool = False) -> Text:
    """A `Text`, since rich would read a plain string as markup."""
    return Text(plain(words), style, no_wrap=one_line, overflow="ellipsis" if one_line else "fold")


def _clock(secs: float) -> str:
    return "{}:{:02}".format(*divmod(int(secs), 60))
