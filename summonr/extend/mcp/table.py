"""The `[mcp.NAME]` table."""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from summonr.errors import ConfigError
from summonr.policy.redact import MARK
from summonr.policy.secrets import in_variable

_VARIABLE = r"\$\{(\w+)(?::-([^}]*))?\}"


class OAuth(Struct, frozen=True, omit_defaults=True):
    """Settings for a sign-in server that does not let clients register themselves."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    client_metadata_url: str | None = None
    redirect_uri: str | None = None
    scopes: tuple[str, ...] | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"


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
    idle_secs: Annotated[float, Meta(ge=1)] | None = None
    timeout_secs: Annotated[float, Meta(ge=1)] | None = None
    keep_alive: bool = False

    def __repr__(self) -> str:
        return f"Table(command={self.command!r})"  # The rest can hold secrets.

    @property
    def target(self) -> str:
        """The command line or the URL, to show."""
        import shlex

        return self._masked(self.url or shlex.join([self.command, *self.args]))

    def checked(self, place: str) -> "Table":
        if bool(self.command) == bool(self.url):
            raise ConfigError(f"{place} needs either a command or a url.")
        if self.url and not re.match(r"(?i)https?://[^/\s]|\$\{", self.url):
            raise ConfigError(f"The url of {place} must start with http:// or https://.")
        return self

    def under(self, other: "Table") -> "Table":
        """This table, with the keys that `other` sets laid over it."""
        changes = {key: getattr(other, key) for key in msgspec.to_builtins(other)}
        for key in ("env", "headers", "user_config"):
            changes[key] = getattr(self, key) | getattr(other, key)
        return msgspec.structs.replace(self, **changes)

    def expanded(self) -> "Table":
        """With each `${NAME}` and `${NAME:-default}` filled in."""
        fill = functools.partial(re.sub, _VARIABLE, self._variable)
        return msgspec.convert(self._changed(fill), Table)

    def secrets(self) -> Iterator[str]:
        named = {**self.env, **self.user_config, "url": self.url}
        for name, value in self.headers.items():
            is_login = name.lower() == "authorization"
            named["token" if is_login else name.replace("-", "_")] = value.rpartition(" ")[2]
        if self.oauth and self.oauth.client_secret:
            named["client_secret"] = self.oauth.client_secret
        for name, setting in named.items():
            yield from in_variable(name, str(setting))

    def _masked(self, text: str) -> str:
        """`text` with this table's secrets hidden."""
        for secret in sorted(self.secrets(), key=len, reverse=True):
            text = text.replace(secret, MARK)
        return text

    def shown(self) -> dict[str, Any]:
        """The keys that are set, with the secrets hidden."""
        return self._changed(self._masked)

    def _changed(self, change: Callable[[str], str]) -> dict[str, Any]:
        def walk(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: walk(item) for key, item in value.items()}
            if isinstance(value, tuple):
                return [walk(item) for item in value]
            return change(value) if isinstance(value, str) else value

        return dict(walk(msgspec.to_builtins(self)))

    def _variable(self, match: re.Match[str]) -> str:
        name, default = match.groups()
        value = os.environ.get(name) if default is None else os.environ.get(name) or default
        if value is None:
            raise ConfigError(f"it needs the variable {name}, which is not set")
        return value


def credential_name(url: str) -> str:
    """The entry of the credential store that holds a remote server's sign-in."""
    return f"mcp:{hashlib.sha256(url.encode()).hexdigest()[:16]}"
