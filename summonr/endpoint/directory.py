"""From a name to an endpoint: the presets, under the user's tables and route choices."""

from dataclasses import replace
from typing import Any

from msgspec import Struct

from summonr.config import Config, suggest, validate
from summonr.endpoint import presets
from summonr.endpoint.credentials import NO_KEY_NEEDED, SIGNED_IN, key_source
from summonr.endpoint.endpoint import Endpoint
from summonr.endpoint.http import host_of
from summonr.endpoint.presets import Access, Preset, Region
from summonr.errors import ConfigError

Table = dict[str, Any]
_OF_ONE_HOST = ("api_key", "env_keys", "auth", "headers", "models_url")


class RouteChoice(Struct, frozen=True):
    """`[provider.NAME]`."""

    region: Region | None = None
    access: Access | None = None

    def allows(self, route: Preset) -> bool:
        return self.region in (None, route.region) and self.access in (None, route.access)


class Directory:
    """Every endpoint that `config` can name. Building it checks the user's tables."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._built: dict[str, Endpoint] = {}
        self._choices = config.table("provider", dict[str, RouteChoice]) if config.provider else {}
        for name in self._choices:
            self._check_choice(name)
        # A provider's table comes first, as its routes are built on it.
        for name in sorted(config.endpoint, key=lambda name: not presets.routes(name)):
            self._check_table(name)

    def endpoint(self, name: str) -> Endpoint:
        """What `name` runs, before the catalog and the model's own settings are applied."""
        if not is_endpoint(name, self.config):
            advice = suggest(name, self.names()) or " `summonr endpoints --all` lists them."
            raise ConfigError(
                f"There is no endpoint '{name}'.{advice} "
                f"A model goes in model= or --model. "
                f"To add a server, run `summonr login {name} --url URL`."
            )
        preset = self.route(name)
        if preset and preset.off and not self._has_url(name):
            raise ConfigError(f"{name} is off: {preset.off}. Pick another endpoint.")
        endpoint = self.build(preset.name if preset else name)
        has_own_model = "model" in self.config.endpoint.get(endpoint.name, ())
        model = preset.signin_model if preset and not has_own_model else None
        if model and is_signed_in(endpoint, self.config):
            return replace(endpoint, model=model)
        return endpoint

    def route(self, name: str) -> Preset | None:
        """The preset that `name` runs: for a provider, the saved choice, else one with a key."""
        routes = [] if self._has_url(name) else presets.routes(name)
        if not routes:
            return presets.route(name)
        allowed = list(filter(self._choices.get(name, RouteChoice()).allows, routes))
        return next((route for route in allowed if self._has_key(route.name)), allowed[0])

    def provider(self, name: str) -> str:
        """The name that follows the choice between `name` and its sister routes."""
        route = presets.route(name)
        return route.provider if route and not self._has_url(route.provider) else name

    def build(self, name: str) -> Endpoint:
        """The route, or the user's own endpoint, called `name`."""
        if name not in self._built:
            table = self._table(name) | {"name": name}
            source = self.config.file if name in self.config.endpoint else presets.FILE
            self._built[name] = validate(table, Endpoint, source, f"endpoint.{name}")
        return self._built[name]

    def own(self) -> list[str]:
        """The servers that the user added, or moved to another URL."""
        return [name for name in self.config.endpoint if self._has_url(name)]

    def providers(self) -> list[str]:
        """The user's own endpoints, then each built-in provider once."""
        built_in = (self.provider(route.name) for route in presets.presets() if not route.off)
        return list(dict.fromkeys((*self.own(), *built_in)))

    def routes(self) -> list[str]:
        """The user's own endpoints, then every built-in route."""
        built_in = (route.name for route in presets.presets() if not route.off)
        return list(dict.fromkeys((*self.own(), *built_in)))

    def names(self) -> list[str]:
        return list(dict.fromkeys((*self.providers(), *self.routes())))

    def _has_url(self, name: str) -> bool:
        return "base_url" in self.config.endpoint.get(name, ())

    def _has_key(self, name: str) -> bool:
        return key_source(self.build(name), self.config) not in (None, NO_KEY_NEEDED)

    def _table(self, name: str) -> Table:
        own = self.config.endpoint.get(name, {})
        if (preset := presets.route(name)) is None:
            return own
        provider = self.provider(name)
        shared = self.config.endpoint.get(provider, {}) if provider != name else {}
        table = _overlay(preset.table, shared)
        if _moves(own, preset):
            table = {k: v for k, v in table.items() if not (v and k in _OF_ONE_HOST)}
        return _overlay(table, own)

    def _check_table(self, name: str) -> None:
        table, key = self.config.endpoint[name], f"endpoint.{name}"
        if self._has_url(name) or presets.route(name):
            endpoint = self.build(name)
        elif routes := presets.routes(name):
            table = _overlay(routes[0].table, table)
            endpoint = validate(table | {"name": name}, Endpoint, self.config.file, key)
        else:
            validate(table | {"base_url": "http://unset"}, Endpoint, self.config.file, key)
            raise ConfigError(
                f"{self.config.file}: [{key}] needs a base_url, or a built-in endpoint's name."
                + suggest(name, self.names())
            )
        for other in endpoint.fallback:
            if not is_endpoint(other, self.config):
                raise ConfigError(
                    f"{self.config.file}: {key}.fallback names '{other}', which is not an "
                    f"endpoint.{suggest(other, self.names(), cutoff=0)}"
                )

    def _check_choice(self, name: str) -> None:
        place = f"{self.config.file}: [provider.{name}]"
        if not (routes := presets.routes(name)):
            known = {row.provider for row in presets.presets() if row.provider != row.name}
            raise ConfigError(f"{place} must name one of: {', '.join(sorted(known))}.")
        if not any(map(self._choices[name].allows, routes)):
            offered = ", ".join(f"{route.region} {route.access}" for route in routes)
            raise ConfigError(f"{place} matches no route. Pick a region and access of: {offered}.")


def is_endpoint(name: str, config: Config) -> bool:
    """Whether `name` is a provider, a route or one of the user's endpoints."""
    return name in config.endpoint or presets.built_in(name)


def is_signed_in(endpoint: Endpoint, config: Config) -> bool:
    return bool(endpoint.auth) and key_source(endpoint, config) == SIGNED_IN


def endpoint_names(config: Config) -> list[str]:
    """Every name that runs an endpoint, for completion and suggestions."""
    return Directory(config).names()


def provider_keys(config: Config) -> frozenset[str]:
    """Every environment variable that may hold a provider's key."""
    lists = (table.get("env_keys") for table in config.endpoint.values())
    own = (str(name) for names in lists if isinstance(names, list | tuple) for name in names)
    return presets.env_keys().union(own, ["SUMMONR_API_KEY"])


def _moves(table: Table, preset: Preset) -> bool:
    """Whether `table` points the route at another host, which must not get its credentials."""
    try:
        return host_of(str(table["base_url"]).strip()) != host_of(preset.table["base_url"])
    except (KeyError, ValueError):  # It stays, or its URL is about to be refused.
        return False


def _overlay(under: Table, over: Table) -> Table:
    """`over` on `under`. A key that `over` sets also beats the model rows of `under`."""
    if rows := under.get("models"):
        kept = {id: {k: v for k, v in row.items() if k not in over} for id, row in rows.items()}
        under = under | {"models": kept}
    return _merge(under, over)


def _merge(under: Table, over: Table) -> Table:
    def merged(key: str, value: Any) -> Any:
        both_tables = isinstance(value, dict) and isinstance(under.get(key), dict)
        return _merge(under[key], value) if both_tables and key != "price" else value

    return under | {key: merged(key, value) for key, value in over.items()}
