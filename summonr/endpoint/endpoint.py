"""`Endpoint`: a wire, a URL, a model and a credential, as frozen data."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from summonr.config import Config, coerce
from summonr.endpoint.auth.table import Auth
from summonr.endpoint.http import is_loopback
from summonr.endpoint.price import Price as Price
from summonr.endpoint.secrets import is_open, secrets_in, without_keys
from summonr.errors import ConfigError

Wire = Literal["chat", "responses", "anthropic", "gemini", "claude-code", "decisions"]
Level = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
Effort = Literal["none", Level]
ThinkingOff = Literal[
    "omit",
    "none",
    "disabled",
    "between_tools",
    "chat_template_kwargs",
    "enable_thinking",
    "unsupported",
]
Tokens = Annotated[int, Meta(gt=0)]
Secs = Annotated[float, Meta(gt=0)]

# Vendors' docs show the whole URL of a request, and people paste that.
_REQUEST_PATHS = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}


class ModelRow(Struct, frozen=True):
    """`[endpoint.NAME.models.ID]`: what replaces the endpoint's settings for one model."""

    wire: Wire | None = None
    max_tokens: Tokens | None = None
    context_window: Tokens | None = None
    vision: bool | None = None
    reasoning_levels: tuple[Level, ...] | None = None
    thinking_off: ThinkingOff | None = None
    keep_reasoning: bool | None = None
    price: Price | None = None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Endpoint:
    """Where a model is and how to speak to it. The fields are an `[endpoint.NAME]` table's keys."""

    name: str = ""
    base_url: str = ""
    """On the `claude-code` wire, the program. `embedded` is llama.cpp, started by summonr."""
    model: str = ""
    wire: Wire = "chat"
    api_key: str | None = None
    env_keys: tuple[str, ...] = ()
    """Variables that may hold the key, the first one first."""
    auth: Auth | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)
    """Merged into every request, last."""
    models_url: str | None = None
    max_tokens: Tokens | None = None
    """The output limit that requests carry."""
    max_output: Tokens | None = None
    """The highest `max_tokens` that the model takes."""
    context_window: Tokens | None = None
    vision: bool | None = None
    """Whether the model takes images. Unless the catalog says not, it is taken to."""
    effort: Effort | None = None
    reasoning_levels: tuple[Level, ...] | None = None
    thinking_off: ThinkingOff | None = None
    keep_reasoning: bool | None = None
    """Send reasoning back on the chat wire. By default, when the server sent some with a call."""
    price: Price | None = None
    cache_ttl: Literal["5m", "1h"] | None = None
    first_byte_timeout_secs: Secs | None = None
    idle_timeout_secs: Secs | None = None
    fallback: tuple[str, ...] = ()
    """Endpoints to try, by name, when retries cannot help."""
    models: dict[str, ModelRow] = field(default_factory=dict)
    """Settings by model id. A `*` in an id stands for any text."""

    # What sets one provider apart from the next.
    catalog: str | None = None
    """The provider's id in the models.dev catalog."""
    plan: bool = False
    """A subscription pays for it, so the catalog's prices do not apply."""
    cache_key: bool = False
    """Send the session's id as `prompt_cache_key`."""
    session_header: str | None = None
    """Send the session's id in this header."""
    initiator_header: str | None = None
    """Send `agent` in this header after a tool result, and else `user`."""
    vision_header: str | None = None
    """Send `true` in this header when the request has an image."""
    cache_marks: bool = False
    """Mark `cache_control` breakpoints on the chat wire."""
    user_after_tool: bool = True
    """Whether a user message may follow a tool result directly."""
    max_tokens_key: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    effort_key: Literal["reasoning_effort", "reasoning.effort"] = "reasoning_effort"
    """Where the chat wire puts the level."""
    match_models: bool = True
    """Whether a known model's id decides its levels. Off where the host translates them."""
    host_levels: tuple[Level, ...] = ("low", "medium", "high")
    """`reasoning_levels` for a model that summonr does not know."""
    host_thinking_off: ThinkingOff = "omit"
    """`thinking_off` for such a model."""
    start_command: str | None = None
    """What starts this local server."""

    # Each value that was worked out for this model, after the one it replaced. `replace` carries
    # this along, so that a copy with another model does not keep the first one's price.
    _filled: Any = ()

    def __post_init__(self) -> None:
        coerce(self)
        url = self.base_url.strip().rstrip("/").removesuffix(_REQUEST_PATHS.get(self.wire, ""))
        vars(self).update(base_url=url, model=self.model.strip())
        if problem := self._problem():
            owner = f"Endpoint '{self.name}'" if self.name else "The endpoint"
            raise ConfigError(f"{owner} {problem}")

    @classmethod
    def named(cls, name: str, config: Config | None = None) -> "Endpoint":
        """A provider, a route or an `[endpoint.NAME]` table, with the user's settings."""
        from summonr.endpoint.complete import complete
        from summonr.endpoint.directory import Directory

        config = config or Config.load()
        return complete(Directory(config).endpoint(name), config)

    @property
    def host(self) -> str:
        """The host and port, or the program."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2] or self.base_url

    @property
    def origin(self) -> str:
        """Who can read the opaque parts of this endpoint's replies."""
        return f"{self.wire} {self.host} {self.model}"

    @property
    def embedded(self) -> bool:
        """Whether summonr serves the model itself. `model` then names a GGUF file."""
        return self.base_url == "embedded"

    @property
    def local(self) -> bool:
        return self.embedded or is_loopback(self.base_url)

    @property
    def public_url(self) -> str:
        """`base_url` without anything that may be a key, for showing and storing."""
        return without_keys(self.base_url)

    @property
    def secrets(self) -> list[str]:
        """Each value written into this endpoint that may be a key."""
        return secrets_in(self)

    def __repr__(self) -> str:
        shown = {"name": self.name, "base_url": self.public_url, "model": self.model}
        shown |= {"wire": self.wire, "effort": self.effort or ""}
        return f"Endpoint({', '.join(f'{key}={v!r}' for key, v in shown.items() if v)})"

    # The generated versions of these two take a millisecond to compile, at every start.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Endpoint) and self._settings() == other._settings()

    def __hash__(self) -> int:
        return hash((self.base_url, self.model))

    def __getstate__(self) -> dict[str, Any]:
        return self._settings() | {
            "_filled": self._filled,
            "api_key": None if self.api_key else self.api_key,
            "auth": self.auth and self.auth.without_secret(),
            "base_url": self.public_url,
            "models_url": self.models_url and without_keys(self.models_url),
            "headers": {name: value for name, value in self.headers.items() if is_open(name)},
            "body": {key: value for key, value in self.body.items() if key != "api_key"},
        }

    def __deepcopy__(self, memo: object) -> "Endpoint":
        return self

    def __copy__(self) -> "Endpoint":
        return self

    def _settings(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "_filled"}

    def _problem(self) -> str | None:
        """What is wrong, without the value: that may hold a key."""
        example = "such as http://127.0.0.1:8080/v1"
        if not self.base_url:
            return f"has no base_url. Give one, {example}, or use a built-in endpoint by name."
        if self.wire != "claude-code" and not (self.embedded or _is_url(self.base_url)):
            return f"has a base_url that is not an http or https URL. Give one {example}."
        if self.models_url and not _is_url(self.models_url):
            return f"has a models_url that is not an http or https URL. Give one {example}/models."
        for name, value in self.headers.items():
            is_name = name.isascii() and name.replace("-", "").replace("_", "").isalnum()
            if not (is_name and value.isascii() and value.isprintable() and value == value.strip()):
                return f"has a header, {name!r}, that HTTP cannot carry. Use one line of ASCII."
        if not all(name.isidentifier() for name in self.env_keys):
            return "has env_keys that are not variable names. Give names, with no $ and no key."
        return None


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        host, _ = url.hostname, url.port  # Reading the port checks it.
    except ValueError:
        return False
    return bool(host) and url.scheme in ("http", "https") and text.isprintable() and " " not in text
