"""What this package's extensions share."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING

from summonr.ports import Call, Extension, Offer, Ruling

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation


class Attached(Extension):
    """Belongs to one agent, and knows its current run without keeping that alive."""

    async def offer(self, conversation: Conversation) -> Offer:
        self._conversation = weakref.ref(conversation)
        return Offer()

    @property
    def conversation(self) -> Conversation:
        conversation = self._conversation()
        assert conversation
        return conversation


class Notes(Extension):
    """Tells the user, once, what was not loaded."""

    def __init__(self, notes: Iterable[str]) -> None:
        self._notes = list(notes)

    async def offer(self, conversation: Conversation) -> Offer:
        while self._notes:
            conversation.run.warn(self._notes.pop(0))
        return Offer()


async def unopposed(call: Call, conversation: Conversation) -> bool:
    """Whether every hook lets a call through as it is. For one that a prompt implies."""
    for extension in conversation.extensions:
        ruling = await extension.before_tool(call) or Ruling()
        if ruling.action != "allow" or ruling.arguments is not None:
            return False
    return True
