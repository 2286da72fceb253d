"""The exception tree. Every message names the cause and the next step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from summonr.result import Result, Status

Fault = Literal[
    "unreachable",
    "overloaded",
    "rate_limited",
    "cut",
    "overflow",
    "signature",
    "media",
    "quota",
    "refusal",
    "rejected",
]


class SummonrError(Exception):
    """Misuse or an outage. `result` keeps what a run had done by then."""

    result: Result[Any] | None = None


class ConfigError(SummonrError):
    """A setting, an argument or a file that the user wrote is wrong."""


class AuthError(SummonrError):
    """A credential is missing, or the provider refused it."""


class ProviderError(SummonrError):
    """The model's server failed, and retries did not help."""

    def __init__(
        self,
        message: str,
        *,
        kind: Fault = "rejected",
        status: int | None = None,
        retry_after: float | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.window = window
        """The context size that an `overflow` error stated."""


class OutputError(SummonrError):
    """The model never gave an answer of the type that `output=` asked for."""


class SessionError(SummonrError):
    """A session is missing, in use, or cannot be read or written."""


class WorkspaceError(SummonrError):
    """An operation on the workspace, or git, failed."""


class ToolError(SummonrError):
    """Raise it in a tool to give the model this message, as it is, for an error result."""


class Stop(Exception):
    """Ends a run with an expected status. Callers never see it: it becomes the `Result`."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason
