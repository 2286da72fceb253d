"""`summonr mcp`."""

import os
import sys
from typing import Any

import click
import msgspec

from summonr import Config
from summonr.describe import counted
from summonr.extend import mcp as servers
from summonr.extend import module_states
from summonr_cli.commands.login import show_page
from summonr_cli.output import json_option, listing, note, say, say_json
from summonr_cli.settings import load_config


@click.group()
def mcp() -> None:
    """Add, list and approve MCP servers."""


@mcp.command()
@click.argument("name")
@click.argument("command", nargs=-1)
@click.option("--url", default="", help="A remote server's address.")
@click.option("--env", multiple=True, metavar="K=V", help="A variable for a local server.")
@click.option("--header", multiple=True, metavar="K=V", help="A header for a remote server.")
def add(
    name: str, command: tuple[str, ...], url: str, env: tuple[str, ...], header: tuple[str, ...]
) -> int:
    """Add a server: NAME -- COMMAND [ARGS...], or NAME --url URL."""
    if bool(command) == bool(url):
        raise click.UsageError("Give either a command after --, or --url.")
    if env if url else header:
        raise click.UsageError("--env goes with a command, and --header with --url.")
    config = load_config()
    attended = sys.stderr.isatty() or "BROWSER" in os.environ
    status = servers.add(
        name,
        command,
        url=url,
        config=config,
        open_url=show_page if attended and url else None,
        env=_pairs("--env", env),
        headers=_pairs("--header", header),
    )
    return _report(status, config)


@mcp.command("list")
@click.option("--refresh", is_flag=True, help="Ask every server for its tools again.")
@json_option
def list_(refresh: bool, as_json: bool) -> None:
    """Show each server's state, its tools and what they add to a request."""
    config = load_config()
    found = servers.statuses(config, refresh=refresh, warn=note)
    rows = [msgspec.structs.asdict(each) if as_json else _line(each) for each in found]
    listing(rows, as_json, "No MCP servers. Add one with `summonr mcp add`.")
    _note_if_off(config)


@mcp.command()
@click.argument("name")
@json_option
def get(name: str, as_json: bool) -> None:
    """Show a server's definition and what it offers."""
    details = servers.get(name, load_config())
    if as_json:
        say_json(details)
        return
    table = details.pop("table")
    for key, value in (details | table).items():
        if value not in (None, []) and key not in ("target", "deferred"):
            say(f"{key}: {_shown(value)}")


@mcp.command()
@click.argument("name")
def approve(name: str) -> int:
    """Let a server of this project's .mcp.json run, as it is now defined."""
    config = load_config()
    status = servers.approve(name, config)
    say(f"Approved {name}: {status.target}")
    return _report(status, config)


@mcp.command()
@click.argument("name")
def login(name: str) -> int:
    """Sign in to a remote server."""
    config = load_config()
    return _report(servers.sign_in(name, show_page, config), config)


@mcp.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete a server's table and its sign-in."""
    servers.remove(name, load_config())
    say(f"Removed {name}.")


def _pairs(flag: str, words: tuple[str, ...]) -> dict[str, str]:
    pairs = [word.partition("=") for word in words]
    if not all(key and sign and not {" ", ":"} & set(key) for key, sign, _ in pairs):
        raise click.UsageError(f"{flag} takes NAME=VALUE.")
    return {key: value for key, _, value in pairs}


def _report(status: servers.Status, config: Config) -> int:
    if status.state == "ready":
        say(f"{status.name}: {counted(status.tools, 'tool')}")
        _note_if_off(config)
        return 0
    note(f"error: {status.name} {status.state}\nSee [mcp.{status.name}] in {config.file}.")
    return 1


def _note_if_off(config: Config) -> None:
    """Or a server would show as ready, and no session would load it."""
    for module in module_states(config):
        if module.name == "mcp" and not module.on:
            note(f"No session loads these: the {module.source} config turns the mcp module off.")


def _line(status: servers.Status) -> dict[str, str]:
    behind = ", behind the mcp tool" if status.deferred else ""
    return {
        "name": status.name,
        "tools": counted(status.tools, "tool"),
        "schemas": f"{status.schema_bytes:,} bytes{behind}",
        "state": status.state,
    }


def _shown(value: Any) -> str:
    """JSON for all but plain text, so that a line break in a definition cannot hide its rest."""
    is_plain = isinstance(value, str) and value.isprintable()
    return value if is_plain else msgspec.json.encode(value).decode()
