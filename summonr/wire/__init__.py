"""Talks to models: one transport, and a codec for each protocol."""

from collections.abc import Callable, Iterable

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.errors import ConfigError
from summonr.ports import Model
from summonr.wire.fallback import WithFallback
from summonr.wire.model import HttpModel
from summonr.wire.transport import in_process

__all__ = ["connect", "in_process", "keep_loaded"]


def connect(endpoint: Endpoint, config: Config) -> Model:
    """`endpoint` as a model, for one run. Nothing is opened before the first request."""
    if endpoint.fallback:
        return WithFallback(endpoint, config, _open)
    return _open(endpoint, config)


def keep_loaded(endpoints: Iterable[Endpoint]) -> Callable[[], None]:
    """Keep any embedded models among these loaded between runs, until the result is called."""
    releases = []
    for endpoint in endpoints:
        if endpoint.embedded:
            from summonr.wire.embedded.server import Server

            releases.append(Server.of(endpoint).hold())

    def release() -> None:
        for each in releases:
            each()

    return release


def _open(endpoint: Endpoint, config: Config) -> Model:
    if endpoint.embedded:
        from summonr.wire.embedded.model import Embedded

        return Embedded(endpoint, config)
    if endpoint.wire == "claude-code":
        from summonr.wire.claude_code import ClaudeCode

        return ClaudeCode(endpoint, config)
    if endpoint.wire == "decisions":
        raise ConfigError(
            f"{endpoint.name} speaks the decisions wire, which only `summonr classify` can use. "
            "Pick another endpoint."
        )
    return HttpModel(endpoint, config)
