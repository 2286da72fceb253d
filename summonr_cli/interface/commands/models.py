"""`/model` and `/effort`."""

import asyncio
import contextlib
from typing import cast, get_args

from summonr import Config, ConfigError, Endpoint, SummonrError
from summonr.endpoint import Effort, browse, effort_levels, is_endpoint
from summonr_cli.interface.app import Interface
from summonr_cli.interface.dialogs import Picker
from summonr_cli.interface.seat import NOT_SET_UP
from summonr_cli.interface.text import DIM, amount

Pick = tuple[str, str]
"""An endpoint's name and a model's id."""


class ModelPicker(Picker[Pick]):
    """The cached models of the endpoints that are set up, at once; `refresh` brings the rest."""

    def __init__(self, ui: Interface, title: str, only: str | None) -> None:
        super().__init__(title, [], ui.limit.menu_rows, hint="alt+d sets the default")
        self._seat, agent = ui.seat, ui.seat.current
        self._now = (agent.endpoint.name, agent.endpoint.model) if agent else None
        rows = browse.statuses(ui.seat.config)
        names = [only] if only else [row.name for row in rows if row.set_up]
        if not names:
            raise ConfigError(NOT_SET_UP)
        self._models = {name: browse.models(name, ui.seat.config) for name in names}
        self._redraw = ui.screen.redraw
        self.offer(self._choices(), self._now)

    async def refresh(self) -> None:
        async def update(name: str | None) -> None:
            config = self._seat.config
            with contextlib.suppress(SummonrError):
                if name is None:
                    await browse.refresh_catalog(config)
                elif (found := await browse.refresh_models(name, config)).failure:
                    self.problem = f"{name}: {found.detail or found.failure}"
                for each in [name] if name else self._models:
                    self._models[each] = await asyncio.to_thread(browse.models, each, config)
                self.offer(self._choices())
                self._redraw()

        await asyncio.gather(*map(update, [*self._models, None]))

    def press(self, key: str, data: str = "") -> None:
        super().press(key, data)
        if key == "escape d" and self.current:
            name, model = self.current
            try:
                is_default = self.current == _default(self._seat.config)
                browse.set_default(None if is_default else name, self._seat.config, model=model)
                self._seat.reload()
            except SummonrError as error:
                self.problem = str(error)
            self.offer(self._choices())

    def _choices(self) -> list[tuple[Pick, list[str]]]:
        marks = {"current": self._now, "default": _default(self._seat.config)}
        return [
            ((name, model.id), _row(name, model, marks))
            for name, models in self._models.items()
            for model in models
        ]


def _row(name: str, model: browse.Model, marks: dict[str, Pick | None]) -> list[str]:
    mark = ", ".join(word for word, pick in marks.items() if pick == (name, model.id))
    price = f"${model.price.input:g} / ${model.price.output:g}" if model.price else ""
    window = amount(model.window) if model.window else ""
    return [f"{model.id} ({mark})" if mark else model.id, name, price, window]


def _default(config: Config) -> Pick | None:
    if not (config.default and is_endpoint(config.default, config)):
        return None
    endpoint = Endpoint.named(config.default, config)
    return endpoint.name, config.default_model or endpoint.model


async def pick_model(ui: Interface, title: str, only: str | None = None) -> Pick | None:
    picker = ModelPicker(ui, title, only)
    refreshing = ui.spawn(picker.refresh())
    try:
        return await ui.screen.ask(picker)
    finally:
        refreshing.cancel()


async def use(ui: Interface, name: str, model: str | None = None) -> None:
    """Switch to an endpoint, after asking for a model if it has none."""
    if not (model or Endpoint.named(name, ui.seat.config).model):
        if not (pick := await pick_model(ui, f"Pick a model of {name}", name)):
            return
        model = pick[1]
    ui.seat.switch(name, model)
    endpoint = ui.seat.agent.endpoint
    ui.screen.say(f"Now on {endpoint.name} · {endpoint.model}", DIM)


async def model(ui: Interface, text: str) -> None:
    ui.seat.reload()
    match text.split():
        case []:
            title = "Pick a model (dollars per million tokens in / out, and the window)"
            if pick := await pick_model(ui, title):
                await use(ui, *pick)
        case [name] if not is_endpoint(name, ui.seat.config):
            await use(ui, ui.seat.agent.endpoint.name, name)
        case ([_] | [_, _]) as words:
            await use(ui, *words)
        case _:
            raise ConfigError("Give an endpoint, a model or both: /model [ENDPOINT] [MODEL].")


async def effort(ui: Interface, text: str) -> None:
    endpoint = ui.seat.agent.endpoint
    if text and text not in get_args(Effort):
        raise ConfigError(f"There is no effort '{text}'. Use: {', '.join(get_args(Effort))}.")
    if not (levels := effort_levels(endpoint)):
        raise ConfigError(f"{endpoint.model} has no effort setting. /model picks another model.")
    choices = [(level, [level]) for level in levels]
    picker = Picker("Reasoning effort", choices, ui.limit.menu_rows, start=ui.seat.effort)
    if level := cast(Effort, text) or await ui.screen.ask(picker):
        ui.seat.set_effort(level)
        ui.screen.say(f"The effort on {endpoint.name or endpoint.host} is now {level}.", DIM)
