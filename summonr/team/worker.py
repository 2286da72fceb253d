"""What a worker is given, and the built-in worker."""

import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from summonr import events
from summonr.agent import Unattended
from summonr.engine.conversation import Conversation
from summonr.errors import Stop, SummonrError
from summonr.ports import Call, Extension, Offer, Ruling
from summonr.team.plan import TRIAGE, Claim
from summonr.team.state import LaneResult
from summonr.workspace.worktrees import Worktree
from summonr.workspace.worktrees.fence import Fence

_ACTIVITY_CHARS = 160
_REMEMBERED = 64


class Shift:
    """One worker's spell in one worktree."""

    def __init__(
        self,
        lane: LaneResult,
        tree: Worktree,
        brief: str,
        env: Mapping[str, str],
        fence: Fence,
        redact: Callable[[str], str],
    ) -> None:
        self.lane, self.tree, self.fence, self.redact = lane, tree, fence, redact
        self.brief = redact(brief)
        self.env = env
        """What the tree adds to the environment."""
        self._recent: deque[int] = deque(maxlen=_REMEMBERED)

    def doing(self, text: str) -> None:
        """Show `text`. It counts as progress unless it repeats, as it does in a loop."""
        self.lane.activity = " ".join(self.redact(text).split())[:_ACTIVITY_CHARS]
        if hash(text) not in self._recent:
            self._recent.append(hash(text))
            self.lane.active = time.time()


Worker = Callable[[Shift], Awaitable[str]]
"""Does a shift and returns its final words, or raises `Stop` or a `SummonrError`."""


class BuiltIn:
    """An agent in this process. `options` are those of `Agent`."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    async def __call__(self, shift: Shift) -> str:
        lane = shift.lane
        async with Unattended(
            workspace=shift.tree.workspace,
            tools=[shift.fence, _InLane(shift)],
            builtin_tools=["read", "search"] if lane.slug == TRIAGE else None,
            on_event=lambda event: _show(shift, event),
            **self._options,
        ) as agent:
            lane.session = agent.session.id
            try:
                result = await agent.arun(shift.brief)
            finally:
                lane.usage += agent.session.usage
                if (cost := agent.session.cost) is not None:
                    lane.cost = (lane.cost or 0) + cost
        if result.status in ("budget", "stalled"):
            raise Stop(result.status, result.reason)
        if not result.ok:
            raise SummonrError(result.reason)
        return result.text


class _InLane(Extension):
    """Gives commands the tree's environment, and keeps the file tools inside the lane."""

    def __init__(self, shift: Shift) -> None:
        self._shift, self._claim = shift, Claim(shift.lane.files)

    async def offer(self, conversation: Conversation) -> Offer:
        return Offer(env=self._shift.env)

    async def before_tool(self, call: Call) -> Ruling | None:
        tree, files = self._shift.tree, ", ".join(self._shift.lane.files)
        for path in call.access.writes:
            name = os.path.relpath(path, tree.workspace).replace(os.sep, "/")
            if not path.is_relative_to(tree.path.resolve()) or name not in self._claim:
                return Ruling("deny", f"{name} is outside your lane, which is {files}")
        return None


def _show(shift: Shift, event: events.Event) -> None:
    if isinstance(event, events.ToolStarted):
        shift.doing(" ".join([event.tool, *map(str, event.arguments.values())]))
    elif isinstance(event, events.Retrying):
        shift.doing(f"retrying: {event.reason}")
    elif isinstance(event, events.TextDelta | events.ReasoningDelta):
        shift.lane.active = time.time()
