"""The terminal interface."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from summonr import Agent, Config
from summonr_cli.interface.app import Interface
from summonr_cli.interface.seat import Seat
from summonr_cli.main import settled

__all__ = ["run_interface"]


def run_interface(
    make_agent: Callable[..., Agent],
    config: Config,
    prompt: str = "",
    *,
    workspace: Path,
    attachments: Sequence[str] = (),
    named: bool = False,
) -> int:
    """Talk with the user until they leave, and return the exit code.

    `make_agent(**keywords)` builds an agent, with these keywords of `Agent` over its own. If no
    endpoint is set up the interface opens anyway, unless one was `named`.
    """

    async def talk() -> int:
        interface = Interface(seat, attachments)
        settled()
        return await interface.main(prompt)

    seat = Seat(make_agent, config, workspace, required=named)
    try:
        return asyncio.run(talk())
    finally:
        seat.close()
