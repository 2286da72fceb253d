"""Asks an endpoint for its models, and keeps the answers in `models.json`."""

import contextlib
import shutil
import threading
import time
from collections.abc import Iterable
from os.path import expanduser
from typing import Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from summonr.config import Config
from summonr.endpoint import stored, weights
from summonr.endpoint.credentials import Credential, credential
from summonr.endpoint.endpoint import Endpoint
from summonr.endpoint.fetch import Fetched, get
from summonr.endpoint.http import host_of
from summonr.errors import ConfigError, ProviderError, SummonrError
from summonr.runtime import in_thread, run_sync

Failure = Literal["key rejected", "rate limited", "offline", "error"]
_FILE = "models.json"
_FAILURES: dict[int, Failure] = {401: "key rejected", 403: "key rejected", 429: "rate limited"}
_WHOLE_LIST = {"anthropic": "limit=1000", "gemini": "pageSize=1000"}
_NAMED_MODELS = 20
_saving = threading.Lock()


class Listing(Struct, frozen=True):
    url: str
    time: float
    models: tuple[str, ...]

    def stale(self, config: Config) -> bool:
        return not 0 <= time.time() - self.time < config.limit.models_listing_secs


class Listings(Struct):
    version: int = 1
    endpoints: dict[str, Listing] = {}

    def of(self, endpoint: Endpoint) -> Listing | None:
        listing = self.endpoints.get(endpoint.name)
        return listing if listing and listing.url == endpoint.public_url else None


class Probe(Struct, frozen=True):
    """What asking an endpoint showed: its models, or a failure and what to do about it."""

    models: tuple[str, ...] = ()
    failure: Failure | None = None
    detail: str = ""

    def names(self) -> str:
        """The models, as many as a message can hold."""
        shown, more = ", ".join(self.models[:_NAMED_MODELS]), len(self.models) - _NAMED_MODELS
        return f"{shown} and {more} more" if more > 0 else shown


class _Entry(Struct):
    id: str = ""
    name: str | None = None
    methods: list[str] = msgspec.field(
        name="supportedGenerationMethods", default_factory=lambda: ["generateContent"]
    )


class _Page(Struct):
    data: list[_Entry] | msgspec.UnsetType | None = msgspec.UNSET
    """Ollama sends `null` when it has no models."""
    models: list[_Entry] | None = None

    def entries(self) -> list[_Entry]:
        if self.data is msgspec.UNSET and self.models is None:
            raise ValueError("not a list of models")
        return self.data or self.models or []


def listings(config: Config) -> Listings:
    return stored.load(config, _FILE, Listings)


def save_listing(endpoint: Endpoint, models: Iterable[str], config: Config) -> None:
    """Record the models that `endpoint` offers now."""
    with _saving:
        state = listings(config)
        state.endpoints[endpoint.name] = Listing(endpoint.public_url, time.time(), tuple(models))
        stored.save(config, _FILE, state)


async def probe(endpoint: Endpoint, config: Config) -> Probe:
    """Ask `endpoint` for its models, and record them. No program is started."""
    if endpoint.embedded:
        return await in_thread(_embedded, endpoint)
    if endpoint.wire == "claude-code":
        return _claude_code(endpoint.base_url)
    try:
        found = _read(await _ask(endpoint, config), endpoint)
    except SummonrError as error:
        if isinstance(error, ProviderError) and error.kind == "unreachable":
            return Probe((), "offline", _offline(endpoint, error))
        return Probe((), "error", str(error))
    if not found.failure:
        await in_thread(save_listing, endpoint, found.models, config)
    return found


def model_hint(endpoint: Endpoint, config: Config) -> str:
    """For the error about a missing model. Only a server on this machine is asked."""
    listing = listings(config).of(endpoint)
    found = Probe(listing.models if listing else ())
    if endpoint.local:
        with contextlib.suppress(ConfigError):  # No sync call can be made from an async tool.
            found = run_sync(probe(endpoint, config))
    return f" It has: {found.names()}." if found.models else f" {found.detail}".rstrip()


def _claude_code(program: str) -> Probe:
    if shutil.which(expanduser(program)):
        return Probe()
    return Probe((), "error", f"{program} is missing. Install Claude Code, or name it in base_url.")


def _embedded(endpoint: Endpoint) -> Probe:
    try:
        return Probe((weights.checked(endpoint.model),))
    except ConfigError as error:
        return Probe((), "error", str(error))


async def _ask(endpoint: Endpoint, config: Config) -> Fetched:
    key = await credential(endpoint, config)
    response = await _get(endpoint, key, config)
    if response.status == 401 and (new := await credential(endpoint, config, rejected=key)) != key:
        return await _get(endpoint, new, config)
    return response


async def _get(endpoint: Endpoint, key: Credential, config: Config) -> Fetched:
    base = urlsplit(key.base_url or endpoint.base_url)
    query = "&".join(filter(None, (base.query, _WHOLE_LIST.get(endpoint.wire))))
    beside = base._replace(path=f"{base.path.rstrip('/')}/models", query=query).geturl()
    url = endpoint.models_url or beside
    headers = {"anthropic-version": "2023-06-01"} if endpoint.wire == "anthropic" else {}
    if host_of(url) == host_of(beside):
        headers |= key.headers | {name.lower(): value for name, value in endpoint.headers.items()}
    return await get(url, headers, config)


def _read(response: Fetched, endpoint: Endpoint) -> Probe:
    status = response.status
    is_bad_key = status == 400 and b"api key" in response.body.lower()  # Google's and xAI's way.
    if failure := _FAILURES.get(401 if is_bad_key else status):
        advice = "Try again later." if status == 429 else f"Run `summonr login {endpoint.name}`."
        return Probe((), failure, advice)
    if status == 200:
        with contextlib.suppress(ValueError):
            return Probe(_ids(response.body))
    answer = "no list of models" if status == 200 else f"status {status}"
    return Probe((), "error", f"It answered with {answer}. Check base_url, or set models_url.")


def _ids(body: bytes) -> tuple[str, ...]:
    page = msgspec.json.decode(body, type=_Page | list[_Entry])
    entries = page.entries() if isinstance(page, _Page) else page
    chats = (entry for entry in entries if "generateContent" in entry.methods)
    ids = (entry.id or (entry.name or "").removeprefix("models/") for entry in chats)
    return tuple(dict.fromkeys(id for id in ids if id and id.isprintable()))


def _offline(endpoint: Endpoint, error: ProviderError) -> str:
    if endpoint.start_command:
        return f"{endpoint.name} is not running. Start it with `{endpoint.start_command}`."
    return f"{error} Check that it is up, and base_url."
