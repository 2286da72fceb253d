"""`summonr workflows`."""

import click

from summonr import Workflow
from summonr_cli.output import json_option, listing
from summonr_cli.settings import load_config


@click.command()
@json_option
def workflows(as_json: bool) -> None:
    """List the saved workflows, with the endpoint of each role."""
    config = load_config()
    rows = []
    for name, workflow in Workflow.saved(config).items():
        default, roles = name == config.workflow, workflow.roles
        if as_json:
            rows.append({"name": name, "default": default, "roles": roles})
        else:
            seats = ", ".join(f"{role}: {seat}" for role, seat in roles.items())
            rows.append({"name": name + " (default)" * default, "roles": seats})
    listing(rows, as_json, f"No workflow is saved. Add a [workflows.NAME] table to {config.file}.")
