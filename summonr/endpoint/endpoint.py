"""`Endpoint`: a wire, a URL, a model and a credential, as frozen data."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from summonr.config import coerce
from summonr.messages import Usage

Wire = Literal["chat", "responses", "anthropic", "gemini", "claude-code", "decisions"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ThinkingOff = Literal[
    "omit", "none", "disabled", "between_tools", "chat_template_kwargs", "unsupported"
]


class Price(Struct, frozen=True):
    """Dollars per million tokens. Cache reads and writes cost `input` unless they are given."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def of(self, usage: Usage) -> float:
        cached = self.input if self.cached is None else self.cached
        written = self.input if self.cache_write is None else self.cache_write
        prompt = usage.input * self.input + usage.cached * cached + usage.cache_write * written
        return (prompt + usage.output * self.output) / 1e6


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """Where a model is and how to speak to it. The fields are an `[endpoint.NAME]` table's keys."""

    name: str = ""
    base_url: str = ""
    model: str = ""
    wire: Wire = "chat"
    api_key: str | None = field(default=None, repr=False)
    env_keys: tuple[str, ...] = ()
    headers: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    body: dict[str, Any] = field(default_factory=dict, hash=False)
    """Merged into every request, last."""
    max_tokens: int | None = None
    context_window: int | None = None
    vision: bool = True
    effort: Effort | None = None
    reasoning_levels: tuple[Effort, ...] | None = None
    thinking_off: ThinkingOff | None = None
    keep_reasoning: bool | None = None
    """Send reasoning back on the chat wire. By default, when the server sent some with a call."""
    price: Price | None = None
    cache_ttl: Literal["5m", "1h"] | None = None
    first_byte_timeout_secs: float | None = None
    idle_timeout_secs: float | None = None
    fallback: tuple[str, ...] = ()

    # What sets one provider apart from the next.
    cache_key: bool = False
    """Send the session's id as `prompt_cache_key`."""
    session_header: str | None = None
    """Send the session's id in this header."""
    cache_marks: bool = False
    """Mark `cache_control` breakpoints on the chat wire."""
    short_call_ids: bool = False
    """Call ids must be nine letters and digits."""
    user_after_tool: bool = True
    """Whether a user message may follow a tool result directly."""
    max_tokens_key: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    start_command: str | None = None
    """What starts this local server."""

    def __post_init__(self) -> None:
        coerce(self)

    def __getstate__(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"api_key": None}

    def __deepcopy__(self, memo: object) -> "Endpoint":
        return self

    def __copy__(self) -> "Endpoint":
        return self

    @property
    def origin(self) -> str:
        """Who can read the opaque parts of this endpoint's replies."""
        return f"{self.wire} {urlsplit(self.base_url).netloc.rpartition('@')[2]} {self.model}"

    @property
    def local(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        return host in ("localhost", "::1") or (host.startswith("127.") and host[-1].isdigit())
