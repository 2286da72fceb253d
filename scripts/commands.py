"""Write the command reference from the commands' own help: commands.py > docs/commands.md"""

import click

from summonr_cli.main import COMMANDS, load
from summonr_cli.run import summonr

HEAD = """\
# Commands

This page is generated from `--help` by `scripts/commands.py`. [The command line](command-line.md)
explains runs, exit codes and scripting."""


def sections(command, name, parent=None):
    context = click.Context(
        command, parent, name, terminal_width=96, help_option_names=["-h", "--help"]
    )
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for inner, each in getattr(command, "commands", {}).items():
        yield from sections(each, inner, context)


def page():
    parts = [HEAD, *sections(summonr, "summonr")]
    for name in COMMANDS:
        parts += sections(load(name), f"summonr {name}")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
