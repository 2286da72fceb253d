"""`worktrees`."""

import click

from summonr.workspace.worktrees import list_worktrees, prune_worktrees
from summonr_cli.output import json_option, listing


@click.command()
@click.argument("action", type=click.Choice(["prune"]), required=False, metavar="[prune]")
@json_option
def worktrees(action: str | None, as_json: bool) -> None:
    """List the worktrees that runs have left. `prune` removes the clean, merged and idle ones."""
    spare = "removed" if action else "removable"
    rows = [
        {
            "name": tree.name,
            "path": tree.path,
            "branch": tree.branch,
            "state": "kept" if tree.kept else spare,
            "reason": tree.kept,
        }
        for tree in (prune_worktrees if action else list_worktrees)()
    ]
    listing(rows, as_json, "This repository has no worktrees of summonr's.")
