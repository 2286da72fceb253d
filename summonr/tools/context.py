"""What a tool works with: the site, which lasts, and the call, which does not."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from summonr.events import ToolProgress

if TYPE_CHECKING:
    from summonr.config import Config
    from summonr.policy import Policy, Redactor
    from summonr.ports import Emit, Question
    from summonr.workspace.checkpoints import Checkpoints
    from summonr.workspace.shell import Shell


@dataclass(slots=True)
class Site:
    """A folder that an agent works in, with the rules and the state that go with it."""

    root: Path
    config: Config
    policy: Policy
    redactor: Redactor
    shell: Shell
    session_id: str
    seen: dict[Path, bytes] = field(default_factory=dict)
    """Each file's fingerprint when the model last read or wrote it."""

    @property
    def checkpoints(self) -> Checkpoints:
        from summonr.workspace.checkpoints import Checkpoints  # A run that only reads needs none.

        return Checkpoints(self.root, self.config, self.session_id)


@dataclass(slots=True)
class ToolContext:
    """Annotate a tool's parameter with this type to be told about the call."""

    site: Site
    call_id: str
    emit: Emit
    ask: Callable[[Question], Awaitable[Any]]
    """Puts a question to the user. The answer is `None` when there is nobody, or they decline."""

    @property
    def workspace(self) -> Path:
        return self.site.root

    def progress(self, text: str) -> None:
        """Show live output. The model does not read it."""
        self.emit(ToolProgress(self.call_id, self.site.redactor.redact(text)))
