"""The flags of a run."""

import itertools
import os
from typing import Any

import click
from click import Option
from msgspec import Struct

from summonr import __version__
from summonr_cli import completion
from summonr_cli.main import COMMANDS

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Flags(Struct, kw_only=True):
    words: tuple[str, ...]
    endpoint: str | None
    model: str | None
    effort: Any
    workflow: str | None
    prompt: str | None
    """The value of `-p`, which is empty when it has none."""
    attach: tuple[str, ...]
    goal: str | None
    """The value of `--goal`, which is empty when it has none."""
    steps: str | None
    check: tuple[str, ...]
    no_verify: bool
    allow_test_edits: bool
    worktree: bool | None
    branch: str | None
    report: tuple[str, ...]
    resume: bool
    session: str | None
    fork: bool
    name: str | None
    max_tokens: int | None
    max_secs: float | None
    max_usd: float | None
    folder: str
    add_dir: tuple[str, ...]
    trust: bool
    strict: bool
    read_only: bool
    sandbox: bool
    as_json: bool
    trace: bool


def _filled(_: click.Context, __: object, value: str | None) -> str | None:
    """An unset shell variable must not pick another folder, session or model without a word."""
    if value == "":
        raise click.BadParameter("it is empty. Give a value, or leave the flag out.")
    return value


def _show_completion(context: click.Context, _: object, shell: str | None) -> None:
    if shell:
        from click.shell_completion import shell_complete

        code = shell_complete(
            context.command, {}, "summonr", "_SUMMONR_COMPLETE", f"{shell}_source"
        )
        context.exit(code)


def _show_version(context: click.Context, _: object, asked: bool) -> None:
    if asked:
        click.echo(f"summonr {__version__}")
        context.exit()


def _value(names: str, metavar: str, text: str, **more: Any) -> Option:
    return Option(names.split(), metavar=metavar, help=text, **more)


def _switch(names: str, text: str, **more: Any) -> Option:
    return Option(names.split(), is_flag=True, help=text, **more)


_FOLDER = click.Path(file_okay=False)
_EXISTING = click.Path(exists=True, file_okay=False)
_FILE = click.Path(dir_okay=False)
_AT_ONCE: dict[str, Any] = {"is_eager": True, "expose_value": False}
PARAMS = [
    click.Argument(
        ["words"], nargs=-1, metavar="[ENDPOINT] [PROMPT]", shell_complete=completion.first_words
    ),
    _value(
        "-e --endpoint",
        "NAME",
        "The endpoint that answers.",
        callback=_filled,
        shell_complete=completion.endpoints,
    ),
    _value("--model", "ID", "Its model.", callback=_filled),
    _value("--effort", "LEVEL", f"One of {', '.join(EFFORTS)}.", type=click.Choice(EFFORTS)),
    _value("-w --workflow", "NAME", "A saved workflow: an endpoint for each role."),
    _value("-p --print prompt", "[PROMPT]", "Run one turn and print the reply."),
    _value(
        "--attach", "FILE", "Send a file or an image. Repeats.", multiple=True, type=click.Path()
    ),
    _value(
        "--goal",
        "[TEXT]",
        "Work until the check passes and the judge agrees. With -c alone, resume.",
    ),
    _value("--steps", "PLAN.md", "Work through a plan's numbered steps.", type=_FILE),
    _value("--check", "CMD", "Replace the project's check. Repeats.", multiple=True),
    _switch("--no-verify", "Skip the project's check."),
    _switch("--allow-test-edits", "Accept a pass that depends on changed tests."),
    _switch("--worktree/--here", "Work in a git worktree, or in this folder.", default=None),
    _value("--branch", "NAME", "Work in a worktree, and commit to this branch."),
    _value(
        "--report", "PATH", "Write a .json, .md or .xml report. Repeats.", multiple=True, type=_FILE
    ),
    _switch("-c --continue resume", "Continue the last session in this folder."),
    _value(
        "--session",
        "REF",
        "Continue the session with this name, id or prefix.",
        callback=_filled,
        shell_complete=completion.sessions,
    ),
    _switch("--fork", "Continue in a copy of that session."),
    _value("--name", "TEXT", "Name the session.", callback=_filled),
    _value("--max-tokens", "N", "Stop at this many tokens.", type=int),
    _value("--max-secs", "N", "Stop after this many seconds.", type=float),
    _value("--max-usd", "N", "Spend no more than this many dollars.", type=float),
    _value(
        "-C folder",
        "DIR",
        "Work in this folder.",
        default=os.curdir,
        type=_FOLDER,
        callback=_filled,
    ),
    _value(
        "--add-dir", "DIR", "Allow work in this folder too. Repeats.", multiple=True, type=_EXISTING
    ),
    _switch(
        "--trust/--no-trust", "Read the project's instructions, skills and check.", default=True
    ),
    _switch("--strict", "Run only allowed commands, and write only in the workspace."),
    _switch("--read-only", "Change nothing."),
    _switch("--sandbox", "Run commands in a sandbox."),
    _switch("--trace", "Send OpenTelemetry spans to the OTLP collector."),
    _switch("--json as_json", "Print events, one a line."),
    _value(
        "--show-completion",
        "SHELL",
        "Print the completion script for bash, zsh or fish.",
        type=click.Choice(["bash", "zsh", "fish"]),
        callback=_show_completion,
        **_AT_ONCE,
    ),
    _switch("-V --version", "Print the version.", callback=_show_version, **_AT_ONCE),
]


class RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Give `-p` and `--goal` an empty value where they have none.

        click's own optional values cannot start with a dash, even in `--print=-x`.
        """
        filled = []
        for word, following in itertools.pairwise([*args, "--"]):
            filled.append(word)
            is_bare = following.startswith("-") and following != "-"
            if word in ("-p", "-cp", "--print", "--goal") and is_bare:
                filled.append("")
        return super().parse_args(ctx, filled)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, text) for name, (_, text) in COMMANDS.items()])
