"""`modules` and `approve`."""

import click
import msgspec

from summonr import extend
from summonr_cli.output import json_option, listing, note, say
from summonr_cli.settings import load_config


@click.command()
@click.argument("name", required=False)
@click.argument("state", type=click.Choice(["on", "off"]), required=False)
@json_option
def modules(name: str | None, state: str | None, as_json: bool) -> None:
    """List the modules, or switch NAME on or off for new sessions."""
    if name and not state:
        raise click.UsageError(f"Say on or off, as in `summonr modules {name} off`.")
    if name:
        extend.set_module(load_config(), name, state == "on")
        note("Saved. It applies from the next session.")
    rows = [msgspec.structs.asdict(module) for module in extend.module_states(load_config())]
    if not as_json:
        rows = [row | {"on": "on" if row["on"] else "off"} for row in rows]
    listing(rows, as_json)


@click.command()
@click.argument("what", type=click.Choice(["bin", "setup"]))
def approve(what: str) -> None:
    """Let this project's .summonr/bin, or its setup command, run as it is now."""
    if what == "bin":
        say(f"Approved .summonr/bin: {', '.join(extend.approve_bin(load_config()))}")
    else:
        # Quoted, so that no control character in it can hide part of the command.
        say(f"Approved the setup command: {extend.approve_setup(load_config())!r}")
