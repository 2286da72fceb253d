"""The slash commands. Each module here loads when one of its commands is first used."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
from typing import TYPE_CHECKING, NamedTuple

from summonr import ConfigError, SummonrError
from summonr.config import suggest
from summonr_cli.interface.composer import Suggestion
from summonr_cli.interface.seat import Seat

if TYPE_CHECKING:
    from summonr_cli.interface.app import Interface


class Slash(NamedTuple):
    handler: str
    """`module.function`: an `async def` of the interface and the text after the name."""
    usage: str
    help: str


COMMANDS = {
    "help": Slash("about.help_", "", "List the commands and keys"),
    "model": Slash("models.model", "[ENDPOINT] [MODEL]", "Pick the endpoint and model"),
    "effort": Slash("models.effort", "[LEVEL]", "Set the reasoning effort"),
    "login": Slash("login.login", "[NAME]", "Store a key, sign in or add your own server"),
    "workflow": Slash("workflow.workflow", "[NAME|VERB]", "Give each role its own model"),
    "goal": Slash("work.goal", "[TEXT]", "Work until the check passes, or resume"),
    "steps": Slash("work.steps", "PLAN.md", "Work through a plan's numbered steps"),
    "team": Slash("team.team", "[PLAN.md|VERB]", "Build a plan with parallel agents"),
    "plan": Slash("work.plan", "[PROMPT]", "Turn read-only mode on or off"),
    "diff": Slash("work.diff", "[N|last|git]", "Show what this session changed"),
    "undo": Slash("work.undo", "", "Take back the last turn"),
    "redo": Slash("work.redo", "", "Bring back the turn that /undo took"),
    "context": Slash("about.context", "", "Show what fills the context window"),
    "compact": Slash("work.compact", "", "Replace the conversation with a summary"),
    "new": Slash("sessions.new", "", "Start a new session"),
    "resume": Slash("sessions.resume", "[SESSION]", "Go on with an earlier session"),
    "fork": Slash("sessions.fork", "", "Go on in a copy of this session"),
    "name": Slash("sessions.name", "TEXT", "Name this session"),
    "export": Slash("sessions.export", "[FILE]", "Write the transcript as Markdown"),
    "skills": Slash("about.skills", "", "List the skills and your own commands"),
    "mcp": Slash("about.mcp", "", "Show the MCP servers"),
    "settings": Slash("settings.settings", "", "Change the theme, the bell and the modules"),
    "exit": Slash("about.exit_", "", "Leave"),
}
_ALIASES = {"quit": "exit", "clear": "new"}
_IMMEDIATE = r"/(help|diff|context|skills|mcp|exit|quit)(\s.*)?|/team(\s+(status|abort))?"
_TYPED = r"/([\w:.-]+)(?:\s+|$)"


def is_immediate(text: str) -> bool:
    """Whether `text` is a command that does not wait for the work at hand to end."""
    return bool(re.fullmatch(_IMMEDIATE, text))


def names(seat: Seat) -> list[Suggestion]:
    """All that a prompt can name, with its `/` or `@`."""
    found = [(f"/{name}", command.help) for name, command in COMMANDS.items()]
    with contextlib.suppress(SummonrError):  # A broken extension is reported by the next run.
        for entry in (entry for each in seat.agent.extensions for entry in each.entries()):
            sign = "@" if entry.kind == "resource" else "/"
            found.append((sign + entry.name, entry.description))
    return found


async def perform(ui: Interface, text: str) -> bool:
    """Run `text` if it is one of these commands. A mistyped one is not sent to the model."""
    if not (typed := re.match(_TYPED, text)):
        return False
    if command := COMMANDS.get(_ALIASES.get(typed[1], typed[1])):
        module, function = command.handler.split(".")
        handler = getattr(importlib.import_module(f"{__name__}.{module}"), function)
        await handler(ui, text[typed.end() :].strip())
        return True
    known, word = [name for name, _ in names(ui.seat)], f"/{typed[1]}"
    is_known = ":" in word or any(word in (name, f"/{name.rpartition(':')[2]}") for name in known)
    if is_known or os.path.exists(word):
        return False
    raise ConfigError(f"There is no command {word}.{suggest(word, known)} /help lists them.")
