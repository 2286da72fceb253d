"""Moves keys out of `config.toml`, which people share and commit."""

from msgspec.structs import replace

from summonr.config import Config
from summonr.config.edit import edit_config
from summonr.endpoint import presets
from summonr.endpoint.auth.store import lock
from summonr.endpoint.credentials import clean_secret, plaintext_keys
from summonr.endpoint.directory import Directory
from summonr.endpoint.endpoint import Endpoint
from summonr.endpoint.http import host_of
from summonr.errors import AuthError, SummonrError


def move_plaintext_keys(config: Config) -> list[str]:
    """Move each `api_key` of `config.toml` to the store. Returns what to tell the user."""
    if not (keys := plaintext_keys(config)):
        return []
    directory, notes = Directory(config), []
    # A route's key outranks its provider's, so it is stored first.
    for name in sorted(keys, key=lambda name: bool(presets.routes(name))):
        try:
            with edit_config(config) as document:
                table = document.get("endpoint", {}).get(name, {})
                if table.get("api_key") != keys[name]:  # Another process has moved it.
                    continue
                place = _store(_taker(name, directory), config, clean_secret(keys[name], "api_key"))
                del table["api_key"]
            notes.append(f"Moved the api_key of {name} from {config.file} to {place}.")
        except SummonrError as error:
            notes.append(f"The api_key of {name} stays in {config.file}. {error}")
    return notes


def _taker(name: str, directory: Directory) -> Endpoint:
    """The route that `name` runs, or if Claude Code runs that, its sister that takes a key."""
    if (route := directory.route(name)) is None:
        return directory.build(name)
    for candidate in (route, *presets.routes(name)):
        if (endpoint := directory.build(candidate.name)).wire != "claude-code":
            return endpoint
    raise AuthError("Claude Code has its own sign-in, so delete that line.")


def _store(endpoint: Endpoint, config: Config, key: str) -> str:
    with lock(config) as store:
        entry = store.read(endpoint.name).at(host_of(endpoint.base_url))
        if entry.key not in (None, key):
            raise AuthError(
                "Another key is stored, and that one is used. "
                f"Delete the line, or run `summonr logout {endpoint.name}` to switch to it."
            )
        store.write(endpoint.name, replace(entry, key=key))
        return store.place
