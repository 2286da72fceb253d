"""`summonr install` and `summonr uninstall`."""

from typing import Any

import click

from summonr import Config
from summonr.describe import counted
from summonr.extend import plugins
from summonr_cli.output import json_option, listing, note, say
from summonr_cli.settings import load_config


@click.command()
@click.argument("path", required=False, type=click.Path(readable=False))
@click.option("--list", "show", is_flag=True, help="List the plugins and what each adds.")
@json_option
def install(path: str | None, show: bool, as_json: bool) -> int:
    """Install the plugin in the folder PATH, in place of any of the same name."""
    if show == bool(path) or (as_json and not show):
        raise click.UsageError("Give either the folder of a plugin, or --list.")
    config = load_config()
    if not path:
        rows = [(_record if as_json else _line)(row) for row in plugins.list_plugins(config)]
        listing(rows, as_json, "No plugin is installed. Run `summonr install PATH`.")
        return 0
    plugin = plugins.install(path, config)
    say(f"Installed {plugin.name} in {plugin.root}")
    for kind, names in plugin.adds().items():
        say(f"  {kind}: {', '.join(dict.fromkeys(names))}")
    if plugin.skipped:
        say(f"  skipped: {', '.join(plugin.skipped)}")
    for table, keys in plugin.user_keys.items():
        for key in keys:
            say(f"  ${{user_config.{key}}} is empty unless you set {key} under [{table}]")
    if plugin.name in config.plugins.get("off", ()):
        note(f"It is off. To load it, take it out of [plugins] off in {config.file}.")
        return 0
    if failed := [name for name in plugin.mcp if not _connects(name, config)]:
        note(
            f"error: {', '.join(failed)} did not answer, and the plugin stays installed. Adjust "
            f"[mcp.{failed[0]}] in {config.file}, or set enabled = false there."
        )
        return 1
    note("It loads when summonr next starts.")
    return 0


@click.command()
@click.argument("name")
def uninstall(name: str) -> None:
    """Delete the plugin NAME and its data."""
    plugins.uninstall(name, load_config())
    say(f"Uninstalled {name}")


def _connects(name: str, config: Config) -> bool:
    from summonr.extend.mcp import connect

    status = connect(name, config)
    say(f"{name}: {counted(status.tools, 'tool') if status.state == 'ready' else status.state}")
    return not status.failed


def _record(row: plugins.Listed) -> dict[str, Any]:
    plugin = row.plugin
    state = "on" if plugin else "broken"
    return {
        "name": row.name,
        "version": plugin.version if plugin else "",
        "state": "off" if row.off else state,
        "adds": plugin.adds() if plugin else {},
        "skipped": plugin.skipped if plugin else (),
        "problem": row.problem,
    }


def _line(row: plugins.Listed) -> dict[str, Any]:
    record = _record(row)
    adds = ", ".join(f"{kind}: {len(names)}" for kind, names in record["adds"].items())
    line = {key: record[key] for key in ("name", "version", "state")}
    return line | {"adds": row.problem or adds}
