"""Commands that start work, or look at it, or take it back."""

import asyncio
from pathlib import Path
from typing import Any

from summonr import ConfigError, Goal, Steps
from summonr.undo import turn_diff, workspace_diff
from summonr_cli.interface import cards
from summonr_cli.interface.app import Interface
from summonr_cli.interface.text import DIM


async def goal(ui: Interface, text: str) -> None:
    await ui.run(Goal(text) if text else Goal.unfinished(ui.seat.agent.session))


async def steps(ui: Interface, text: str) -> None:
    await ui.run(Steps(plan_of(ui, text, "/steps")))


def plan_of(ui: Interface, text: str, command: str) -> Path | str:
    """A plan's file, or the plan itself if it has several lines."""
    if not text:
        raise ConfigError(f"Name the plan: {command} PLAN.md.")
    return text if "\n" in text else path_of(ui, text)


def path_of(ui: Interface, text: str) -> Path:
    return ui.seat.workspace / Path(text.removeprefix("@").strip("\"'")).expanduser()


async def plan(ui: Interface, text: str) -> None:
    seat = ui.seat
    if not seat.agent.policy.read_only:
        seat.plan(True)
        ui.screen.say("Read-only: the model can look but not change. /plan again ends it.", DIM)
    elif not (text or seat.is_planning):
        raise ConfigError("--read-only or a policy file keeps this session read-only.")
    elif not text:
        seat.plan(False)
        ui.screen.say("The model can change files again.", DIM)
    if text:
        await ui.run(text)


async def diff(ui: Interface, text: str) -> None:
    agent = ui.seat.agent
    if text == "git":
        found = await asyncio.to_thread(workspace_diff, agent.workspace, config=agent.config)
    else:
        turn: Any = int(text) if text.isdecimal() else text or "session"
        found = await asyncio.to_thread(turn_diff, agent.session, turn)
    ui.screen.gap()
    ui.screen.print(cards.diff(agent.redact(found)) if found else [[(DIM, "No changes.")]])


async def undo(ui: Interface, _: str) -> None:
    ui.screen.say(str(await ui.seat.agent.aundo()))


async def redo(ui: Interface, _: str) -> None:
    ui.screen.say(str(await ui.seat.agent.aredo()))


async def compact(ui: Interface, _: str) -> None:
    await ui.run()
