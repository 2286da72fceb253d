"""`summonr endpoints`."""

import asyncio
from typing import Any

import click
import msgspec

from summonr import Config
from summonr.describe import counted
from summonr.endpoint import browse
from summonr_cli.output import json_option, listing, note
from summonr_cli.settings import load_config


@click.command()
@click.option("--all", "everything", is_flag=True, help="Add those that are not set up.")
@click.option("--check", is_flag=True, help="Ask each one for its models.")
@json_option
def endpoints(everything: bool, check: bool, as_json: bool) -> None:
    """List the endpoints that are set up, or all of them when none is."""
    config = load_config()
    rows = browse.statuses(config)
    ready = [row for row in rows if row.set_up]
    rows = asyncio.run(_ask(rows if everything or not ready else ready, check, config))
    listing([_record(row) if as_json else _line(row) for row in rows], as_json)
    if not ready:
        note("None is set up yet. Run `summonr login NAME`.")


async def _ask(rows: list[browse.Status], check: bool, config: Config) -> list[browse.Status]:
    due = [row for row in rows if check or (row.group == "yours" and row.models is None)]
    checking = asyncio.ensure_future(browse.check(due, config))
    if check and (problem := await browse.refresh_catalog(config)):
        note(problem)
    checked = {row.name: row for row in await checking}
    return [checked.get(row.name, row) for row in rows]


def _record(row: browse.Status) -> dict[str, Any]:
    return msgspec.structs.asdict(row) | {"state": row.state}


def _line(row: browse.Status) -> dict[str, str]:
    count = "" if row.models is None else counted(row.models, "model")
    return {
        "name": row.name,
        "state": f"{row.failure} ({row.key})" if row.failure else row.state,
        "models": f"{count} (stale)" if row.stale else count,
        "endpoint": f"{row.model} @ {row.url}" if row.model else row.url,
        "note": row.detail,
    }
