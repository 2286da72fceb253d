"""`/team`."""

import asyncio
import contextlib

from summonr import ConfigError, SummonrError, Team
from summonr.describe import counted
from summonr.endpoint import is_endpoint
from summonr_cli.interface.app import Interface
from summonr_cli.interface.commands.work import plan_of
from summonr_cli.interface.text import ACCENT, BOLD, DIM, columns


async def team(ui: Interface, text: str) -> None:
    if text in ("", "status", "abort"):  # These may come during a run, which keeps the spinner.
        crew = Team(workspace=ui.seat.workspace, config=ui.seat.config)
        ui.screen.say(str(await asyncio.to_thread(crew.abort if text == "abort" else crew.status)))
    else:
        await _build(ui, text)


async def _build(ui: Interface, text: str) -> None:
    crew = _team(ui)
    match text.split(maxsplit=2):
        case ["merge"]:
            work = crew.amerge()
        case ["resume"]:
            work = crew.aresume()
        case ["fix", slug, correction]:
            work = crew.afix(slug, correction)
        case ["fix", *_]:
            raise ConfigError("Name the lane and the change: /team fix LANE TEXT.")
        case _:
            review, plan = text.endswith(" --review"), text.removesuffix(" --review")
            work = crew.arun(plan_of(ui, plan, "/team"), review=review)
    with ui.working("The team is at work"):
        watching = ui.spawn(_watch(ui, crew))
        try:
            result = await work
        finally:
            watching.cancel()
    # `abort` gives the report, with the branches that it kept.
    ui.screen.say("The team has stopped." if result.status == "aborted" else str(result))


def _team(ui: Interface) -> Team:
    agent = ui.seat.ready()
    if agent.policy.read_only:
        raise ConfigError("A team changes files, and this session is read-only. See /plan.")
    endpoint = agent.endpoint
    return Team(
        # By name if it has one, so that another process can take the run up.
        endpoint.name if is_endpoint(endpoint.name, ui.seat.config) else endpoint,
        model=endpoint.model,
        effort=endpoint.effort,
        workspace=agent.workspace,
        policy=agent.policy,
        budget=agent.budget,
        config=ui.seat.config,
        approve=ui.approve,
        on_event=ui.transcript.show,
    )


async def _watch(ui: Interface, crew: Team) -> None:
    while True:
        await asyncio.sleep(ui.limit.lanes_refresh_secs)
        with contextlib.suppress(SummonrError):  # The run may not be on record yet.
            lanes = (await asyncio.to_thread(crew.status)).lanes
            rows = [(x.slug, x.state, counted(len(x.changed), "file"), x.activity) for x in lanes]
            ui.transcript.board = columns(rows, BOLD, ACCENT, DIM, DIM)
