"""What lists show of a server."""

import contextlib

from msgspec import Struct

from summonr.extend.mcp.lists import Lists
from summonr.extend.mcp.sources import Definition


class Status(Struct, frozen=True):
    name: str
    state: str
    """`ready`, `running`, `off`, `waiting for approval`, `not listed` or `failed: ...`."""
    tools: int
    schema_bytes: int
    """What the server adds to every request."""
    deferred: bool
    """Its tools are behind the `mcp` tool."""
    memory_bytes: int | None
    source: str
    target: str
    """The command line or the URL."""

    @property
    def failed(self) -> bool:
        return self.state.startswith("failed")


def resting_state(definition: Definition, lists: Lists | None) -> str:
    if definition.held:
        return "off" if definition.held == "off" else "waiting for approval"
    if lists is None:
        return "not listed"
    return f"failed: {lists.error}" if lists.error else "ready"


def memory_of(pid: int) -> int:
    import psutil

    with contextlib.suppress(psutil.Error):
        leader = psutil.Process(pid)
        return sum(each.memory_info().rss for each in [leader, *leader.children(recursive=True)])
    return 0
