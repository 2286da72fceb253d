"""`team open`: gets a person to one worker."""

import os
import shlex
import subprocess
import sys
import time

from summonr import ConfigError, Message, Session, SessionError
from summonr.team import LaneResult, Team, TeamResult
from summonr_cli.output import note, say

_REFRESH_SECS = 0.3
_RESULT_LINES = 8


def open_lane(team: Team, slug: str | None, id: str | None) -> int:
    run = team.status(id)
    if _is_starting(run, slug := slug or _only_choice(run)):
        note(f"Waiting for the worker of {slug} to start.")
    while _is_starting(run, slug):
        time.sleep(_REFRESH_SECS)
        run = team.status(run.id)
    command = team.open_command(slug, run.id)
    lane = run.lane(slug)
    assert lane
    folder = lane.path or run.workspace
    say(f"{slug} is {lane.state}. Its folder is {folder}")
    if command is None:
        _follow(team, run.id, lane)
        return 0
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        say(f"To open it from a terminal: cd {shlex.quote(folder)} && {shlex.join(command)}")
        return 0
    if lane.tmux:
        say("Ctrl-b d detaches.")
    env = {name: value for name, value in os.environ.items() if not (lane.tmux and name == "TMUX")}
    status = subprocess.call(command, cwd=folder, env=env)
    if not (run.over or lane.tmux):
        say(f"To go on, with any changes that you made there: summonr team merge {run.id}")
    return status


def _is_starting(run: TeamResult, slug: str) -> bool:
    if run.status != "running" or not (lane := run.lane(slug)):
        return False
    return lane.state == "waiting" or (lane.state == "running" and not lane.session)


def _only_choice(run: TeamResult) -> str:
    if len(lanes := [lane for lane in run.lanes if not lane.settled] or run.lanes) != 1:
        names = ", ".join(f"{lane.slug} ({lane.state})" for lane in run.lanes)
        raise ConfigError(f"Name the lane to open. Run {run.id} has {names or 'none yet'}.")
    return lanes[0].slug


def _follow(team: Team, id: str, lane: LaneResult) -> None:
    """Print a worker's session as it grows; for another program's, what it is doing."""
    shown, activity = 0, ""
    while True:
        try:
            messages = Session.load(lane.session, team.config).messages if lane.session else []
        except SessionError:
            messages = []
        for message in messages[shown:]:
            say(_render(message))
        if not messages and lane.activity != activity:
            say(activity := lane.activity)
        shown = max(shown, len(messages))
        if lane.state != "running":
            say(f"{lane.slug}: {lane.state}. {lane.reason}".rstrip())
            return
        time.sleep(_REFRESH_SECS)
        lane = team.status(id).lane(lane.slug) or lane


def _render(message: Message) -> str:
    if message.role == "tool":
        return "\n".join(f"  {line}" for line in message.text.splitlines()[:_RESULT_LINES])
    calls = (f"> {call.name} {call.arguments:.200}" for call in message.calls)
    return "\n".join(filter(None, [message.text, *calls]))
