"""Talks to models: one transport, and a codec for each protocol."""

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.errors import ConfigError
from summonr.ports import Model
from summonr.wire.fallback import WithFallback
from summonr.wire.model import HttpModel
from summonr.wire.transport import in_process

__all__ = ["connect", "in_process"]


def connect(endpoint: Endpoint, config: Config) -> Model:
    """`endpoint` as a model, for one run. Nothing is opened before the first request."""
    if endpoint.fallback:
        return WithFallback(endpoint, config, _open)
    return _open(endpoint, config)


def _open(endpoint: Endpoint, config: Config) -> Model:
    if endpoint.wire == "claude-code":
        from summonr.wire.claude_code import ClaudeCode

        return ClaudeCode(endpoint, config)
    if endpoint.wire == "decisions":
        raise ConfigError(
            f"{endpoint.name} speaks the decisions wire, which only `summonr classify` can use. "
            "Pick another endpoint."
        )
    return HttpModel(endpoint, config)
