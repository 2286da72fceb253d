"""`/settings`."""

from summonr.config import edit_config
from summonr.extend import module_states, set_module
from summonr_cli.interface.app import Interface
from summonr_cli.interface.dialogs import Picker
from summonr_cli.interface.text import DIM
from summonr_cli.interface.theme import THEMES, palette

_SWITCHES = {
    "notify": "Ring the bell after a long turn, and for a question",
    "models_catalog": "Fetch model names and prices from models.dev",
}


async def settings(ui: Interface, _: str) -> None:
    seat, key = ui.seat, None
    seat.reload()
    while key := await ui.screen.ask(_picker(ui, key)):
        config = seat.config
        if key in (modules := _modules(ui)):
            set_module(config, key, modules[key][0] == "off")
        else:
            following = THEMES[(THEMES.index(config.theme) + 1) % len(THEMES)]
            with edit_config(config) as document:
                document[key] = following if key == "theme" else not getattr(config, key)
        seat.reload()
        ui.screen.style = palette(seat.config.theme)
    ui.screen.say(f"Settings are in {seat.config.file}.", DIM)


def _modules(ui: Interface) -> dict[str, tuple[str, str]]:
    rows = {}
    for each in module_states(ui.seat.config, ui.seat.workspace):
        is_on = each.on or (each.name, each.source) == ("task", "default")
        about = each.description.split(";")[0]
        if each.source == "project":
            about = "This project keeps it off"
        rows[each.name] = ("on" if is_on else "off", about)
    return rows


def _picker(ui: Interface, start: str | None) -> Picker[str]:
    config = ui.seat.config
    rows: dict[str, tuple[str, str]] = {"theme": (config.theme, "Colours: auto, dark or light")}
    rows |= {k: ("on" if getattr(config, k) else "off", about) for k, about in _SWITCHES.items()}
    choices = [(key, [key, *row]) for key, row in rows.items()]
    choices += [(key, [f"module {key}", *row]) for key, row in _modules(ui).items()]
    title = "Settings (a module's switch applies from the next start)"
    return Picker(title, choices, len(choices), start=start)
