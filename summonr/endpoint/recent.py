"""`recent.json`: the endpoint that was used last, and the effort picked for each."""

from msgspec import Struct

from summonr.config import Config, expect
from summonr.endpoint import stored
from summonr.endpoint.directory import Directory, is_endpoint
from summonr.endpoint.endpoint import Effort, Endpoint

_FILE = "recent.json"


class Seat(Struct, frozen=True):
    endpoint: str
    """The provider, so that a later choice of route holds."""
    route: str
    provider_route: str
    """The route that the provider's name ran then. While it still does, `route` is used."""
    model: str | None = None
    """`None` for the endpoint's own, which follows the config."""

    def now(self, directory: Directory) -> tuple[str, str | None]:
        """The name and the model to start on."""
        chosen = directory.route(self.endpoint)
        if chosen and chosen.name not in (self.route, self.provider_route):
            return self.endpoint, None
        return self.route, self.model


class Recent(Struct):
    version: int = 1
    seat: Seat | None = None
    efforts: dict[str, Effort] = {}


def recent(config: Config) -> Recent:
    return stored.load(config, _FILE, Recent)


def remember(endpoint: Endpoint, config: Config) -> None:
    """Start on this endpoint and model next time. One that no name runs is not recorded."""
    if not is_endpoint(name := endpoint.name, config):
        return
    directory = Directory(config)
    provider = directory.provider(name)
    chosen = directory.route(provider)
    model = None if endpoint.model == directory.endpoint(name).model else endpoint.model
    seat = Seat(provider, name, chosen.name if chosen else name, model)
    if (state := recent(config)).seat != seat:
        state.seat = seat
        stored.save(config, _FILE, state)


def remember_effort(endpoint: Endpoint, effort: Effort | None, config: Config) -> None:
    """Use `effort` whenever this endpoint is named. `None` goes back to its own."""
    state = recent(config)
    state.efforts.pop(endpoint.name, None)
    if effort:
        state.efforts[endpoint.name] = expect("effort", effort, Effort)
    stored.save(config, _FILE, state)


def follow_route(provider: str, route: str, config: Config) -> None:
    """If the provider was used last, start on this route of it."""
    state = recent(config)
    if state.seat and state.seat.endpoint == provider and state.seat.route != route:
        state.seat = Seat(provider, route, route)
        stored.save(config, _FILE, state)


def forget_seat(config: Config) -> None:
    """Let the default decide the next start."""
    if (state := recent(config)).seat:
        state.seat = None
        stored.save(config, _FILE, state)
