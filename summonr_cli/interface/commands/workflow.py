"""`/workflow`: a card, and a verb for each thing that the card does."""

import dataclasses

from summonr import ConfigError, Workflow
from summonr_cli.interface.app import Interface
from summonr_cli.interface.commands.models import pick_model
from summonr_cli.interface.dialogs import Field, Picker
from summonr_cli.interface.text import BOLD, DIM, columns

_ROLES = [field.name for field in dataclasses.fields(Workflow)]
_OPTIONAL = ("scout", "review")
_USAGE = (
    "Use /workflow with NAME, off, list, show, set ROLE ENDPOINT [MODEL], clear ROLE, "
    "save NAME or default NAME."
)


async def workflow(ui: Interface, text: str) -> None:
    ui.seat.reload()
    if text:
        _do(ui, text.split())
        return
    verb = None
    while verb := await ui.screen.ask(_card(ui, verb)):
        if words := await _completed(ui, verb):
            _do(ui, words, is_quiet=True)
    _do(ui, ["show"])


def _do(ui: Interface, words: list[str], *, is_quiet: bool = False) -> None:
    agent, config = ui.seat.agent, ui.seat.config
    live = agent.workflow or Workflow()
    match words:
        case ["list"]:
            rows = [(n, "default" * (n == config.workflow), s) for n, s in _saved(ui).items()]
            ui.screen.show(columns(rows, BOLD, DIM, "") or [[(DIM, "No workflow is saved.")]])
            return
        case ["save", name]:
            live.save(name, config)
            ui.screen.say(f"Saved as [workflows.{name}].", DIM)
        case ["default", name]:
            Workflow.set_default(None if name == "off" else name, config)
            ui.screen.say(f"New sessions start with the workflow {name}.", DIM)
        case ["off"]:
            ui.seat.set_workflow(None)
        case ["set", role, endpoint, *model] if len(model) < 2:
            ui.seat.set_workflow(live.with_role(role, endpoint, *model))
        case ["clear", role]:
            ui.seat.set_workflow(live.with_role(role, None))
        case ["show"]:
            pass
        case [name] if name not in ("set", "clear", "save", "default"):
            ui.seat.set_workflow(Workflow.named(name, config))
        case _:
            raise ConfigError(_USAGE)
    ui.seat.reload()
    if not is_quiet and words[0] not in ("save", "default"):
        ui.screen.show(columns(_seats(ui).items(), BOLD, ""))


def _seats(ui: Interface) -> dict[str, str]:
    agent = ui.seat.agent
    own = f"{agent.endpoint.name} {agent.endpoint.model} (from /model)"
    seats = {role: "off" if role in _OPTIONAL else own for role in _ROLES}
    given = agent.workflow.roles if agent.workflow else {}
    return seats | {str(role): str(seat) for role, seat in given.items()}


def _saved(ui: Interface) -> dict[str, str]:
    return {
        name: ", ".join(f"{role}: {seat}" for role, seat in each.roles.items())
        for name, each in Workflow.saved(ui.seat.config).items()
    }


def _card(ui: Interface, start: list[str] | None) -> Picker[list[str]]:
    """Each row's value is the start of a verb."""
    live, saved = ui.seat.agent.workflow or Workflow(), _saved(ui)
    choices = [(["set", role], [role, seat]) for role, seat in _seats(ui).items()]
    choices += [([name], [f"apply {name}", seats]) for name, seats in saved.items()]
    if live.roles:
        choices += [
            (["clear"], ["clear", "Take a role's own model away"]),
            (["save"], ["save", "Keep these seats under a name"]),
            (["off"], ["off", "Use no workflow"]),
        ]
    if saved:
        choices.append((["default"], ["default", ui.seat.config.workflow or "none"]))
    return Picker("Workflow", choices, len(choices), start=start)


async def _completed(ui: Interface, verb: list[str]) -> list[str] | None:
    """The verb with the words that it lacks, or `None` if the user backs out."""
    ask, live = ui.screen.ask, ui.seat.agent.workflow or Workflow()
    word: str | None
    match verb:
        case ["set", role]:
            pick = await pick_model(ui, f"The model for the {role} role")
            return pick and [*verb, *pick]
        case ["save"]:
            word = await ask(Field("A name for the workflow"))
        case ["clear" | "default" as name]:
            words = [*live.roles] if name == "clear" else [*_saved(ui), "off"]
            word = await ask(Picker(name.title(), [(w, [w]) for w in words], ui.limit.menu_rows))
        case _:
            return verb
    return [*verb, word] if word else None
