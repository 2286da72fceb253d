"""`summonr [ENDPOINT] [PROMPT]`: turns flags into an agent and a task."""

from __future__ import annotations

import contextlib
import functools
import os
import select
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from summonr_cli.flags import PARAMS, Flags, RunCommand
from summonr_cli.main import COMMANDS, settled
from summonr_cli.output import is_terminal, note, say_json

if TYPE_CHECKING:
    from summonr import Agent, Config, Goal, Session, Steps


@click.command(cls=RunCommand, params=PARAMS)
def summonr(**given: Any) -> int:
    """A coding agent that works until the project's own check passes."""
    from summonr import SummonrError

    flags = Flags(**given)
    try:
        return _run(flags)
    except SummonrError as error:
        if flags.as_json:
            partial = error.result and error.result.to_dict()
            say_json({"type": "error", "message": str(error), "result": partial})
        raise


def _run(flags: Flags) -> int:
    from summonr_cli.settings import load_config

    config = load_config(trust=flags.trust)
    flags.attach = tuple(map(os.path.abspath, flags.attach))  # As typed here, whatever -C says.
    prompt = _split_words(flags, config)
    _refuse_conflicts(flags, prompt)
    with _opened(flags, config) as session:
        if not _is_interactive(flags):
            return _run_once(flags, prompt, session, config)
        from summonr_cli.interface import run_interface

        return run_interface(
            functools.partial(_agent, flags, session=session),
            config,
            prompt,
            workspace=Path(flags.folder).resolve(),
            attachments=flags.attach,
            named=bool(flags.endpoint),
        )


def _is_interactive(flags: Flags) -> bool:
    wants_one_run = flags.prompt is not None or flags.as_json or flags.report or _is_checked(flags)
    return is_terminal(sys.stdin) and is_terminal(sys.stdout) and not wants_one_run


def _run_once(flags: Flags, prompt: str, session: Session, config: Config) -> int:
    from summonr_cli.headless import run_headless

    for path in flags.report:
        from summonr import report_format

        report_format(path)  # A bad name is refused before any model is paid.
    agent = _agent(flags, session=session, config=config)
    settled()
    with agent:
        return run_headless(agent, _task(flags, prompt, agent), flags)


def _split_words(flags: Flags, config: Config) -> str:
    """Take the endpoint's name from the bare words, if it is there, and return the prompt."""
    from summonr.config import suggest
    from summonr.endpoint import endpoint_names, is_endpoint

    words, has_task = list(flags.words), bool(flags.prompt) or _is_checked(flags)
    if words and words[0] in COMMANDS and flags.prompt is None:
        raise click.UsageError(
            f"Put '{words[0]}' first, with its own options after it. To send a prompt, use -p."
        )
    if words and not flags.endpoint and (has_task or is_endpoint(words[0], config)):
        flags.endpoint = words.pop(0)
    if words and has_task:
        raise click.UsageError(f"Unexpected word '{words[0]}'. Put the whole text in quotes.")
    if len(flags.words) == len(words) == 1 and flags.prompt is None and " " not in words[0]:
        known = [*COMMANDS, *endpoint_names(config), "--help", "--version"]
        if near := suggest(words[0], known, cutoff=0.75):
            raise click.UsageError(
                f"There is no command or endpoint '{words[0]}'.{near} "
                "To send it as a prompt, use -p."
            )
    return flags.prompt or " ".join(words)


def _is_checked(flags: Flags) -> bool:
    return flags.goal is not None or flags.steps is not None


def _refuse_conflicts(flags: Flags, prompt: str) -> None:
    checking = flags.check or flags.no_verify or flags.allow_test_edits
    conflicts = {
        "Give a prompt, --goal or --steps, but only one.": (prompt and _is_checked(flags))
        or (flags.goal is not None and flags.steps is not None),
        "--check, --no-verify and --allow-test-edits need --goal or --steps.": checking
        and not _is_checked(flags),
        "--worktree and --branch need --goal or --steps.": (flags.worktree or flags.branch)
        and not _is_checked(flags),
        "--goal is empty. Give its text, or add -c to resume.": flags.goal == ""
        and not (flags.resume or flags.session),
        "--allow-test-edits needs --goal.": flags.allow_test_edits and flags.steps is not None,
        "Give --here or --branch, not both.": flags.worktree is False and flags.branch,
        "Give --check or --no-verify, not both.": flags.check and flags.no_verify,
        "Give --continue or --session, not both.": flags.resume and flags.session,
        "--fork needs --continue or --session.": flags.fork and not (flags.resume or flags.session),
    }
    for message, found in conflicts.items():
        if found:
            raise click.UsageError(message)


def _agent(flags: Flags, **overrides: Any) -> Agent:
    """The agent that the flags ask for. `overrides` are `Agent`'s keywords, `config` among them."""
    from summonr import Agent, Budget, Mentions, Policy

    extra = [Path(folder).resolve() for folder in flags.add_dir]
    options: dict[str, Any] = {
        "endpoint": flags.endpoint,
        "model": flags.model,
        "effort": flags.effort,
        "workspace": flags.folder,
        "workflow": flags.workflow,
        "tools": [Mentions()],
        "policy": Policy(
            strict=flags.strict, read_only=flags.read_only, sandbox=flags.sandbox, write_roots=extra
        ),
        "budget": Budget(usd=flags.max_usd, tokens=flags.max_tokens, secs=flags.max_secs),
    }
    if flags.trace:
        from summonr import Tracer

        options["tracer"] = Tracer.otlp()
    return Agent(**options | overrides)


@contextlib.contextmanager
def _opened(flags: Flags, config: Config) -> Iterator[Session]:
    """The session that the flags ask for.

    A fork or a name is stored before the first turn. If the run is refused before that, the new
    session goes again, or it would hold on to the name and be the one that `-c` continues.
    """
    from summonr import Session, SummonrError

    folder = Path(flags.folder).resolve()
    if flags.resume:
        session = Session.last(folder, config)
    elif flags.session:
        session = Session.load(flags.session, config)
    else:
        session = Session.new(folder, config)
    if flags.fork:
        session = session.fork(folder)
    is_stored_early = flags.fork or (flags.name and not (flags.resume or flags.session))
    last_turn = session.turns[-1:]
    try:
        if flags.name:
            session.rename(flags.name)
        yield session
    except BaseException:
        if is_stored_early and session.turns[-1:] == last_turn and not session.undone:
            with contextlib.suppress(SummonrError):
                session.delete()
        raise


def _checked_task(flags: Flags, session: Session) -> Goal | Steps:
    import dataclasses

    from summonr import Goal, Steps

    given = {
        "check": () if flags.no_verify else flags.check or None,
        "worktree": flags.worktree,
        "branch": flags.branch,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if flags.steps is not None:
        return Steps(Path(flags.steps), **options)
    if flags.allow_test_edits:
        options["allow_test_edits"] = True
    goal = Goal(flags.goal) if flags.goal else Goal.unfinished(session)
    return dataclasses.replace(goal, **options)


def _task(flags: Flags, prompt: str, agent: Agent) -> str | Goal | Steps:
    config = agent.config
    if _is_checked(flags):
        return _checked_task(flags, agent.session)
    if prompt in ("", "-"):
        return read_stdin(config)
    if sys.stdin is None or sys.stdin.isatty():
        return prompt
    secs = config.limit.stdin_wait_secs
    if sys.platform != "win32" and not select.select([sys.stdin], [], [], secs)[0]:
        note(f"note: nothing came on stdin in {secs:g} s, so it was skipped.")
        return prompt
    return f"{prompt}\n\n{read_stdin(config)}".rstrip()


def read_stdin(config: Config) -> str:
    data = sys.stdin.buffer.read((most := config.limit.stdin_bytes) + 1) if sys.stdin else b""
    if len(data) > most:
        raise click.ClickException(
            f"The input is over {most:,} bytes. Name a file to read instead."
        )
    return data.decode("utf-8-sig", "replace")
