"""`diff`, `undo` and `redo`."""

import sys
from typing import Any

import click

import summonr.undo as turns
from summonr_cli.commands.sessions import chosen_session
from summonr_cli.output import json_option, note, say, say_json
from summonr_cli.settings import load_config

session_option = click.option(
    "--session", "ref", metavar="REF", help="A session other than the last one in this folder."
)


@click.command()
@click.argument("path", type=click.Path(), required=False)
@click.option("--stat", is_flag=True, help="Count each file's changed lines.")
@click.option("--turn", metavar="N|last|session", help="Show what a turn, or every turn, changed.")
@session_option
def diff(path: str | None, stat: bool, turn: str | None, ref: str | None) -> None:
    """Show what changed since HEAD, or since a worktree's base."""
    config = load_config()
    if turn is None and ref is None:
        text = turns.workspace_diff(path=path, stat=stat, config=config)
    else:
        which: Any = int(turn) if turn and turn.isdecimal() else turn or "session"
        text = turns.turn_diff(chosen_session(ref, config), which, path=path, stat=stat)
    if not text:
        note("No changes.")
    elif sys.stdout.isatty():
        say(text.removesuffix("\n"))
    else:  # A patch applies only with its carriage returns.
        sys.stdout.buffer.write(text.encode())


@click.command()
@session_option
@json_option
def undo(ref: str | None, as_json: bool) -> None:
    """Take back the last turn: its changes to files, and its part of the conversation."""
    _report(turns.undo(chosen_session(ref, load_config())), as_json)


@click.command()
@session_option
@json_option
def redo(ref: str | None, as_json: bool) -> None:
    """Bring back the turn that undo last took."""
    _report(turns.redo(chosen_session(ref, load_config())), as_json)


def _report(undone: turns.Undone, as_json: bool) -> None:
    if as_json:
        say_json(undone)
    else:
        say(str(undone))
