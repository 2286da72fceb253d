"""Adding and removing the user's own endpoints in `config.toml`."""

import re
from dataclasses import replace

from summonr.config import Config
from summonr.config.edit import edit_config
from summonr.endpoint.auth.keys import forget, rejection, save_key
from summonr.endpoint.credentials import clean_secret, key_source
from summonr.endpoint.directory import Directory
from summonr.endpoint.endpoint import Endpoint
from summonr.endpoint.listing import Probe, probe
from summonr.endpoint.presets import built_in
from summonr.endpoint.recent import forget_seat, recent
from summonr.errors import AuthError, ConfigError
from summonr.runtime import run_sync


def draft_endpoint(name: str, config: Config, url: str | None = None) -> Endpoint:
    """What `add_endpoint` would make of `name` and `url`, to see whether it needs a key."""
    directory = Directory(config)
    if built_in(name) and name not in directory.own():
        advice = "Pick another name for your server." if url else "Its --model needs --default."
        raise ConfigError(f"{name} is a built-in endpoint. {advice}")
    if url is None:
        return directory.endpoint(name)
    if name not in config.endpoint and not re.fullmatch(r"\w[\w.-]*", name):
        raise ConfigError(f"'{name}' cannot name an endpoint. Use letters, digits, - and _.")
    Endpoint(name=name, base_url=url)  # Refuses a bad URL without blaming the file.
    table = config.endpoint.get(name, {}) | {"base_url": url}
    return Directory(replace(config, endpoint=config.endpoint | {name: table})).endpoint(name)


def add_endpoint(
    name: str,
    config: Config,
    *,
    url: str | None = None,
    model: str | None = None,
    key: str | None = None,
    check: bool = True,
) -> list[str]:
    """Add an OpenAI-compatible server, or update one. Returns what to tell the user.

    Without `model`, the server must list exactly one, or still list the one that is set. An empty
    `key` records that the server takes none. Load the config again to see the result.
    """
    endpoint = draft_endpoint(name, config, url)
    key = key and clean_secret(key, "the key")
    found = _ask(endpoint, config, key) if check and (url or key) else Probe()
    model = (model or "").strip() or _pick(endpoint, found)
    with edit_config(config) as document:
        values = {"base_url": endpoint.base_url, "model": model}
        values |= {"api_key": ""} if key == "" and key_source(endpoint, config) is None else {}
        table = document.setdefault("endpoint", {name: values}).setdefault(name, values)
        table.update({field: new for field, new in values.items() if table.get(field) != new})
        if document.get("default") == name and "default_model" in document:
            document["default_model"] = model
    stored = save_key(endpoint, config, key, check=False) if key else []
    verb = "Updated" if name in config.endpoint else "Added"
    doubts = [found.detail] if found.failure else []
    return [f"{verb} {name}: {model} at {endpoint.public_url}.", *stored, *doubts]


def remove_endpoint(name: str, config: Config) -> list[str]:
    """Delete one of the user's endpoints, with its key. Returns what to tell the user."""
    directory = Directory(config)
    if name not in directory.own():
        directory.endpoint(name)
        raise ConfigError(f"{name} is built in, so it cannot be removed. Leave out --remove.")
    with edit_config(config) as document:
        notes = [*forget(name, config), f"Removed the endpoint {name}."]
        tables = document.get("endpoint", {})
        tables.pop(name, None)
        for table in tables.values():  # A fallback that names nothing would stop every start.
            while name in table.get("fallback", ()):
                table["fallback"].remove(name)
        if document.get("default") == name:
            del document["default"]
            document.pop("default_model", None)
            notes.append("It was the default, which is now cleared.")
    if (seat := recent(config).seat) and seat.route == name:
        forget_seat(config)
    return notes


def _ask(endpoint: Endpoint, config: Config, key: str | None) -> Probe:
    if key is not None:
        endpoint = replace(endpoint, api_key=key)
    found = run_sync(probe(endpoint, config))
    if found.failure != "key rejected":
        return found
    if key:
        raise rejection(endpoint)
    raise AuthError(f"{endpoint.host} wants an API key. Add --key, and give one.")


def _pick(endpoint: Endpoint, found: Probe) -> str:
    if endpoint.model and (endpoint.model in found.models or not found.models):
        return endpoint.model
    if len(found.models) == 1:
        return found.models[0]
    reason = found.detail or f"The server lists {found.names() or 'none'}."
    raise ConfigError(f"Pass --model NAME to pick the model of {endpoint.name}. {reason}")
