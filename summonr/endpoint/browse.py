"""What lists and pickers show of endpoints and models, and the choices that they save."""

import asyncio
from typing import Literal

from msgspec import Struct, structs

from summonr.config import Config
from summonr.config.edit import edit_config
from summonr.endpoint import catalog, presets
from summonr.endpoint.catalog import Model
from summonr.endpoint.complete import complete, describe
from summonr.endpoint.credentials import NO_KEY_NEEDED, key_source
from summonr.endpoint.directory import Directory
from summonr.endpoint.endpoint import Endpoint
from summonr.endpoint.listing import Failure, Probe, listings, probe, save_listing
from summonr.endpoint.models_dev import refresh_catalog
from summonr.endpoint.presets import Access, Region
from summonr.endpoint.recent import follow_route, forget_seat, recent
from summonr.errors import ConfigError
from summonr.runtime import in_thread

__all__ = [
    "Model",
    "Probe",
    "Provider",
    "Status",
    "check",
    "models",
    "probe",
    "providers",
    "refresh_catalog",
    "refresh_models",
    "save_listing",
    "save_route",
    "set_default",
    "statuses",
]

Group = Literal["yours", "plan", "api", "local"]
_GROUPS: tuple[Group, ...] = ("yours", "plan", "api", "local")


class Status(Struct, frozen=True, kw_only=True):
    """One route, or one of the user's own endpoints."""

    name: str
    label: str
    group: Group
    provider: str
    region: Region | None
    access: Access | None
    url: str
    model: str
    key: str | None
    """Where its credential comes from, or `None` if it lacks one."""
    set_up: bool
    models: int | None
    """How many it offered when it was last asked."""
    stale: bool
    failure: Failure | None = None
    detail: str = ""

    @property
    def state(self) -> str:
        if self.failure:
            return self.failure
        if self.key == NO_KEY_NEEDED and not self.model:
            return "needs model"
        return self.key or "not set up"


class Provider(Struct, frozen=True):
    name: str
    route: Status
    """The one that the provider's name runs."""
    routes: tuple[Status, ...]


def statuses(config: Config) -> list[Status]:
    """Every endpoint, by group, with those that are set up first in each. Needs no network."""
    return _Survey(config).statuses()


def providers(config: Config) -> list[Provider]:
    """Each provider once, in the order of `statuses`."""
    survey = _Survey(config)
    directory, rows = survey.directory, {row.name: row for row in survey.statuses()}
    found = []
    for name in dict.fromkeys(map(directory.provider, directory.routes())):
        route = directory.route(name)
        routes = tuple(rows[each] for each in directory.routes() if rows[each].provider == name)
        found.append(Provider(name, rows[route.name if route else name], routes))
    return sorted(found, key=lambda provider: _place(provider.route))


async def check(rows: list[Status], config: Config) -> list[Status]:
    """`rows`, after asking each one that has a credential for its models."""
    directory = Directory(config)

    async def checked(row: Status) -> Status:
        endpoint = directory.endpoint(row.name)
        if row.key is None or endpoint.wire == "decisions":
            return row
        found = await probe(endpoint, config)
        if found.failure or endpoint.wire == "claude-code":
            return structs.replace(row, failure=found.failure, detail=found.detail)
        return structs.replace(row, models=len(found.models), stale=False)

    return list(await asyncio.gather(*map(checked, rows)))


def models(name: str, config: Config) -> list[Model]:
    """The endpoint's models, from its last listing or else the catalog. Needs no network."""
    endpoint = complete(Directory(config).endpoint(name), config)
    if listing := listings(config).of(endpoint):
        ids = listing.models
    else:
        ids = tuple(catalog.offered(endpoint.catalog, config)) if endpoint.catalog else ()
    return [_as_run(endpoint, id, config) for id in dict.fromkeys((endpoint.model, *ids)) if id]


async def refresh_models(name: str, config: Config) -> Probe:
    """Ask the endpoint for its models, unless its last listing is still fresh."""
    endpoint = await in_thread(lambda: Directory(config).endpoint(name))
    listing = listings(config).of(endpoint)
    if listing and not listing.stale(config):
        return Probe(listing.models)
    return await probe(endpoint, config)


def set_default(name: str | None, config: Config, *, model: str | None = None) -> None:
    """Save `default` and `default_model`; `None` clears both. Load the config again to see it."""
    if name is not None:
        Directory(config).endpoint(name)
    with edit_config(config) as document:
        for key, value in (("default", name), ("default_model", name and model)):
            if value:
                document[key] = value
            else:
                document.pop(key, None)
    if name is not None:
        forget_seat(config)  # It outranks the default, which would then seem to do nothing.


def save_route(name: str, config: Config) -> str:
    """Make this route the one that its provider's name runs, and return that name."""
    route = presets.route(name)
    if route is None or route.provider == name:
        known = ", ".join(row.name for row in presets.presets() if row.provider != row.name)
        raise ConfigError(f"'{name}' is not one of a provider's routes. They are: {known}.")
    with edit_config(config) as document:
        choice = document.setdefault("provider", {}).setdefault(route.provider, {})
        choice.update(region=route.region, access=route.access)
    follow_route(route.provider, name, config)
    return route.provider


class _Survey:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.directory = Directory(config)
        self.listings = listings(config)
        seat = recent(config).seat
        self.models = {self._route(config.default): config.default_model} if config.default else {}
        if seat and (seat.model or seat.route not in self.models):
            self.models[seat.route] = seat.model

    def statuses(self) -> list[Status]:
        return sorted(map(self._status, self.directory.routes()), key=_place)

    def _route(self, name: str) -> str:
        route = self.directory.route(name)
        return route.name if route else name

    def _status(self, name: str) -> Status:
        endpoint, preset = self.directory.endpoint(name), presets.route(name)
        key, listing = key_source(endpoint, self.config), self.listings.of(endpoint)
        provider = self.directory.provider(name)
        is_picked = provider in self.config.provider and self._route(provider) == name
        is_wanted = is_picked or name in self.config.endpoint or name in self.models
        return Status(
            name=name,
            label=preset.label if preset else endpoint.host,
            group="yours" if not preset else "local" if endpoint.local else preset.access,
            provider=provider,
            region=preset.region if preset else None,
            access=preset.access if preset else None,
            url=endpoint.public_url,
            model=endpoint.model or self.models.get(name) or "",
            key=key,
            set_up=is_wanted if key == NO_KEY_NEEDED else key is not None,
            models=len(listing.models) if listing else None,
            stale=bool(listing and listing.stale(self.config)),
        )


def _place(row: Status) -> tuple[int, bool]:
    return _GROUPS.index(row.group), not row.set_up


def _as_run(endpoint: Endpoint, id: str, config: Config) -> Model:
    """The catalog's entry, with the window and the price that a run would use."""
    run = complete(endpoint, config, id)
    entry = describe(run.catalog, id, config)
    return structs.replace(entry, window=run.context_window, price=run.price)
