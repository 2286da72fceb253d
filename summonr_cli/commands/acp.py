"""`summonr acp`: the Agent Client Protocol on stdio."""

import asyncio
import os
import stat
import sys
from typing import Any

import click

from summonr import Agent, Extension, Mentions, Policy, require_extra
from summonr_cli.flags import PARAMS
from summonr_cli.settings import load_config

_SEAT = ("endpoint", "model", "effort", "workflow")
_POLICY = ("strict", "read_only", "sandbox")


@click.command(params=[p for p in PARAMS if p.name in (*_SEAT, *_POLICY, "trust")])
def acp(**flags: Any) -> int:
    """Serve an editor over the Agent Client Protocol. The editor starts this command."""
    require_extra("acp", "`summonr acp`", "acp")
    if not all(map(_is_pipe, (sys.stdin, sys.stdout))):
        raise click.ClickException(
            "`summonr acp` talks to an editor over pipes. Add it to your editor's agent settings."
        )
    from summonr_cli.acp.server import serve

    def make_agent(folder: str, servers: list[Extension], session: str | None) -> Agent:
        return Agent(
            **{name: flags[name] for name in _SEAT},
            workspace=folder,
            tools=[Mentions(), *servers],
            policy=Policy(**{name: flags[name] for name in _POLICY}),
            session=session,
            config=load_config(trust=flags["trust"]),  # Anew, for a sign-in made since the start.
        )

    return asyncio.run(serve(make_agent))


def _is_pipe(stream: Any) -> bool:
    mode = os.fstat(stream.fileno()).st_mode if stream else 0
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
