"""`sessions`, `export` and `profile`."""

from collections.abc import Sequence
from typing import Any

import click

from summonr import Config, Session, SessionError
from summonr.session import Listed, Profile, find
from summonr_cli import completion
from summonr_cli.output import json_option, listing, note, say, say_encoded, say_json, when
from summonr_cli.settings import load_config

_FORMATS = {"secs": "{:.2f}", "tool_secs": "{:.2f}", "cache_hit": "{:.0%}", "cost": "${:.4f}"}


@click.command()
@click.argument("text", nargs=-1)
@click.option("--all", "archived", is_flag=True, help="List every session, archived ones too.")
@json_option
def sessions(text: Sequence[str], archived: bool, as_json: bool) -> None:
    """List sessions, latest first, or those whose name or messages contain TEXT."""
    found = find(load_config(), " ".join(text), archived=archived)
    if as_json:
        say_json(found)
        return
    empty = "No session matches." if text else "No sessions yet."
    advice = "" if archived else " `--all` looks in the archive too."
    listing([_row(session) for session in found], False, empty + advice)


def _row(session: Listed) -> dict[str, Any]:
    return {
        "id": session.short_id,
        "name": session.name,
        "updated": when(session.updated),
        "workspace": session.workspace,
        "prompt": ("[archived] " if session.archived else "") + session.title,
    }


@click.command()
@click.argument("ref", required=False, shell_complete=completion.sessions)
@click.option("--json", "as_json", is_flag=True, help="Print the journal, one record a line.")
def export(ref: str | None, as_json: bool) -> None:
    """Print the session REF (a name, an id or a prefix), or the last one here, as Markdown."""
    session = chosen_session(ref, load_config())
    if as_json:
        say_encoded(session.to_jsonl().rstrip())
    else:
        say(session.to_markdown().rstrip())


@click.command()
@click.argument("ref", required=False, shell_complete=completion.sessions)
@click.option("--all", "everything", is_flag=True, help="Add up every session.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Add up the last N sessions.")
@json_option
def profile(ref: str | None, everything: bool, last: int | None, as_json: bool) -> None:
    """Show the time, tokens, cache hits and cost of the session REF, or the last one here."""
    config = load_config()
    if everything or last:
        if ref:
            raise click.UsageError("Give a session, or --all or --last, but not both.")
        spent, rounds = _added_up(Session.list(config, archived=True)[:last]), []
    else:
        spent = chosen_session(ref, config).profile()
        rounds = spent.by_round()
    tables = {"rounds": rounds, "tools": spent.by_tool(), "roles": spent.by_role()}
    if as_json:
        say_json(tables | {"total": spent.total()})
        return
    for rows in filter(None, tables.values()):
        _table(rows)
        say("")
    _table([spent.total()])


def chosen_session(ref: str | None, config: Config) -> Session:
    """The session `ref`, or the last one in this folder."""
    return Session.last(".", config) if ref is None else Session.load(ref, config)


def _added_up(remaining: list[Session]) -> Profile:
    total = Profile()
    while remaining:  # Each is let go once it is counted.
        try:
            total += remaining.pop().profile()
        except SessionError as error:
            note(f"Skipped: {error}")
    return total


def _table(rows: Sequence[dict[str, Any]]) -> None:
    shown = [{key: _shown(key, value) for key, value in row.items()} for row in rows]
    listing(shown, False, header=True)


def _shown(key: str, value: object) -> str:
    return "-" if value is None else _FORMATS.get(key, "{}").format(value)
