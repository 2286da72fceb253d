"""The `[mcp.NAME]` table."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from summonr.config import validate
from summonr.errors import ConfigError
from summonr.extend.json_file import Json
from summonr.extend.variables import filled, project_variable, substituted
from summonr.policy.secrets import in_variable

_SHARED_KEYS = ("command", "args", "env", "cwd", "type", "url", "headers")


class OAuth(Struct, frozen=True, omit_defaults=True):
    """For a sign-in that does not work from the server's address alone."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    private_key_file: str | None = None
    algorithm: str = "RS256"
    """What the private key signs with."""
    client_metadata_url: str | None = None
    redirect_uri: str | None = None
    scopes: tuple[str, ...] | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    check_issuer: bool = True


class Table(Struct, frozen=True, omit_defaults=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    oauth: OAuth | None = None
    user_config: dict[str, str | bool | int | float] = {}
    """Values for the `${user_config.KEY}` of a plugin's server."""
    enabled: bool | None = None
    tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    idle_secs: Annotated[float, Meta(ge=1)] | None = None
    timeout_secs: Annotated[float, Meta(ge=1)] | None = None
    keep_alive: bool = False

    def __repr__(self) -> str:
        return f"Table(command={self.command!r})"  # The rest can hold secrets.

    def checked(self, place: str) -> "Table":
        if bool(self.command) == bool(self.url):
            raise ConfigError(f"{place} needs either a command or a url.")
        if self.url and not re.match(r"(?i)https?://[^/\s]|\$\{", self.url):
            raise ConfigError(f"{place} has a bad url: it must start with http:// or https://.")
        return self

    def offers(self, tool: str) -> bool:
        return (self.tools is None or tool in self.tools) and tool not in self.disabled_tools

    def under(self, other: "Table") -> "Table":
        """This table, with the keys that `other` sets laid over it."""
        changes = {key: getattr(other, key) for key in msgspec.to_builtins(other)}
        for key in ("env", "headers", "user_config"):
            changes[key] = getattr(self, key) | getattr(other, key)
        return msgspec.structs.replace(self, **changes)

    def expanded(self, root: Path) -> "Table":
        """With each `${NAME}` and `${NAME:-default}` filled in, for a start in `root`."""
        data = filled(msgspec.to_builtins(self), project_variable(root))
        return msgspec.convert(substituted(data, _required), Table)

    def secrets(self) -> Iterator[str]:
        """With the values that their variables now have."""
        named = {**self.env, **self.user_config, "url": self.url}
        for name, value in substituted(self.headers, _from_environment).items():
            is_login = name.lower() == "authorization"
            named["token" if is_login else name.replace("-", "_")] = value.rpartition(" ")[2]
        if self.oauth and self.oauth.client_secret:
            named["client_secret"] = self.oauth.client_secret
        for name, setting in substituted(named, _from_environment).items():
            yield from in_variable(name, str(setting))


def from_claude(entry: Json) -> Json:
    """A table's keys, from a server in Claude Code's format."""
    table = {key: entry[key] for key in _SHARED_KEYS if entry.get(key) is not None}
    if isinstance(env := table.get("env"), dict):
        table["env"] = {name: _as_text(value) for name, value in env.items()}
    return table


def _as_text(value: object) -> object:
    return msgspec.json.encode(value).decode() if isinstance(value, int | float) else value


def _from_environment(name: str, default: str | None) -> str | None:
    return os.environ.get(name) if default is None else os.environ.get(name) or default


def _required(name: str, default: str | None) -> str | None:
    if (value := _from_environment(name, default)) is None and name.isidentifier():
        raise ConfigError(f"it needs the variable {name}, which is not set")
    return value


def credential_name(url: str) -> str:
    """The entry of the credential store that holds a remote server's sign-in."""
    return f"mcp:{hashlib.sha256(url.encode()).hexdigest()[:16]}"


def make_table(name: str, command: Any, url: str, keys: Mapping[str, Any]) -> Table:
    """A table from the arguments of a Python call."""
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise ConfigError(f"{name!r} cannot name an MCP server. Use a word, such as 'github'.")
    words = command if isinstance(command, list | tuple) else [command]
    words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in words]
    data = {"command": words[0] if words else "", "args": words[1:], "url": url, **keys}
    place = f"The MCP server {name}"
    return validate(data, Table, place).checked(place)
