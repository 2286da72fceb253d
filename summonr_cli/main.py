"""The entry point: picks the command, loads only that, and turns errors into exit codes.

Commands are built with `click`. It imports in a fifth of the time that Typer and its pydantic do.
"""

import gc
import importlib
import itertools
import os
import sys
from collections.abc import Sequence

import click

from summonr_cli.output import note

# Each subcommand's module under `commands/`, and its line in the help.
COMMANDS = {
    "login": ("login", "Store a key, sign in, or add your own server"),
    "logout": ("login", "Forget an endpoint's key and sign-in"),
    "endpoints": ("endpoints", "List the endpoints and their state"),
    "sessions": ("sessions", "List or search sessions"),
    "export": ("sessions", "Print a session's transcript"),
    "profile": ("sessions", "Show where a session's time and money went"),
    "diff": ("changes", "Show what changed"),
    "undo": ("changes", "Take back the last turn"),
    "redo": ("changes", "Bring back the turn that undo took"),
    "workflows": ("workflows", "List the saved workflows"),
    "worktrees": ("worktrees", "List or prune the worktrees that runs have left"),
    "team": ("team", "Build a plan with parallel agents, then merge it"),
    "fleet": ("fleet", "Run one goal over many folders"),
    "mcp": ("mcp", "Add, list and approve MCP servers"),
    "install": ("plugins", "Install a plugin, or list them"),
    "uninstall": ("plugins", "Remove a plugin"),
    "modules": ("modules", "List the modules, or switch one"),
    "approve": ("modules", "Let a project's bin folder or set-up command run"),
    "acp": ("acp", "Serve an editor over the Agent Client Protocol"),
    "classify": ("classify", "Ask a decision model about a text, or rank changes by risk"),
    "doctor": ("doctor", "Check the installation and report crashed runs"),
}


def main() -> None:
    gc.disable()  # Imports make many objects and no garbage. `settled` turns collection back on.
    sys.exit(invoke(_pick(sys.argv[1:]), sys.argv[1:], "summonr"))


def settled() -> None:
    """Start-up is over: collect garbage again, but never look at what was imported."""
    gc.freeze()
    gc.enable()


def _pick(args: Sequence[str]) -> click.Command:
    if "_SUMMONR_COMPLETE" in os.environ:  # The shell passes the words; the last is unfinished.
        line = os.environ.get("COMP_WORDS", "")
        args = line.split()[1:] if os.environ.get("COMP_CWORD") != "1" else []
    if not args or args[0] not in COMMANDS:
        from summonr_cli.run import summonr

        return summonr
    group = click.Group(commands={args[0]: load(args[0])})
    settled()
    return group


def load(name: str) -> click.Command:
    module = importlib.import_module(f"summonr_cli.commands.{COMMANDS[name][0]}")
    command: click.Command = getattr(module, name)
    return command


def invoke(command: click.Command, args: Sequence[str], name: str) -> int:
    """Run `command`, and return its exit code. No expected failure shows a traceback."""
    from summonr import SummonrError

    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    try:
        _refuse_dashed_values(command, args)
        code = command.main(args, name, standalone_mode=False, help_option_names=["-h", "--help"])
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else name
        split = isinstance(error, click.NoSuchOption) and "--check" in args
        advice = ' If it belongs to the check, quote that whole: --check "pytest -q".' * split
        note(f"error: {error.format_message()}{advice}\nSee `{path} --help`.")
    except (SummonrError, click.ClickException, OSError) as error:
        note(f"error: {error}")
    except click.Abort:
        return 130
    else:
        return code if isinstance(code, int) else 0
    return 1


def _refuse_dashed_values(command: click.Command, args: Sequence[str]) -> None:
    """`--name -x` is a forgotten value, not the name `-x`, which `--name=-x` gives."""
    options = [p for p in command.params if isinstance(p, click.Option) and not p.is_flag]
    takes_value = {name for p in options if p.name not in ("prompt", "goal") for name in p.opts}
    for word, following in itertools.pairwise(args):
        if word == "--":
            break
        word = "--print" if word == "-p" else word
        # These two may stand alone before a flag, and no flag has a space in it.
        is_text = word in ("--print", "--goal") and " " in following
        if (word in takes_value or is_text) and following.startswith("-") and following != "-":
            raise click.UsageError(
                f"{word} needs a value, and '{following}' looks like a flag. "
                f"If it is the value, write {word}={following}."
            )
    if isinstance(command, click.Group) and args and args[0] in command.commands:
        _refuse_dashed_values(command.commands[args[0]], args[1:])
