"""Commands about the session itself."""

import asyncio

from summonr import ConfigError, Session, SessionError
from summonr.session import find
from summonr_cli.interface.app import Interface
from summonr_cli.interface.commands.work import path_of
from summonr_cli.interface.dialogs import Picker
from summonr_cli.interface.text import DIM
from summonr_cli.output import when


async def new(ui: Interface, _: str) -> None:
    ui.seat.open(None)
    ui.greet()
    ui.screen.say("This is a new session. /resume goes back to an earlier one.", DIM)


async def resume(ui: Interface, text: str) -> None:
    if ref := text or await _pick(ui):
        ui.seat.open(Session.load(ref, ui.seat.config))
        ui.greet()


async def _pick(ui: Interface) -> str | None:
    agent = ui.seat.agent
    choices = [
        (each.id, [each.name or each.short_id, when(each.updated), each.title])
        for each in await asyncio.to_thread(find, agent.config)
        if each.workspace == str(agent.workspace) and each.id != agent.session.id
    ]
    if not choices:
        raise SessionError("This folder has no other session. `summonr sessions` lists them all.")
    return await ui.screen.ask(Picker("Resume a session", choices, ui.limit.menu_rows))


async def fork(ui: Interface, _: str) -> None:
    old = ui.seat.agent.session
    ui.seat.open(copy := await asyncio.to_thread(old.fork, ui.seat.workspace))
    ui.screen.say(f"Now in {copy.short_id}, a copy of {old.name or old.short_id}.", DIM)


async def name(ui: Interface, text: str) -> None:
    if not text:
        raise ConfigError("Give the name: /name TEXT.")
    (session := ui.seat.agent.session).rename(text)
    ui.screen.say(f"Session {session.short_id} is named {session.name}.", DIM)


async def export(ui: Interface, text: str) -> None:
    session = ui.seat.agent.session
    path, markdown = path_of(ui, text or f"summonr-{session.short_id}.md"), session.to_markdown()
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(markdown)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Name another file: /export FILE.") from None
    ui.screen.say(f"Wrote {path}", DIM)
