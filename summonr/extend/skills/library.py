"""The `skill` tool for the model, and `/name arguments` for the user."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from summonr.extend.base import Attached
from summonr.extend.skills import catalog
from summonr.extend.skills.definitions import Command, Definition, Skill
from summonr.extend.skills.front_matter import flag
from summonr.messages import Message, Text, clean
from summonr.ports import Entry, Offer
from summonr.tools.tool import tool

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation

_HEADING = "Skills. When one fits the task, load it with the skill tool before you start:"


class Library(Attached):
    def __init__(self, skills: Sequence[Skill], commands: Sequence[Command]) -> None:
        self._for_model = [
            s for s in skills if not flag(s.front.get("disable-model-invocation"), False)
        ]
        self._for_user = [
            each for each in (*skills, *commands) if flag(each.front.get("user-invocable"), True)
        ]
        self.identity = "".join(skill.identity for skill in skills)

    async def offer(self, conversation: Conversation) -> Offer:
        await super().offer(conversation)
        if not self._for_model:
            return Offer()

        async def skill(name: str) -> str:
            """Load a skill's instructions."""
            return await self._render(catalog.require("skill", name, self._for_model), "")

        text = catalog.listed(_HEADING, self._for_model, conversation.config.limit)
        return Offer([tool(skill, read_only=True)], conversation.site.redactor.redact(text))

    def entries(self) -> list[Entry]:
        return [
            Entry("skill" if isinstance(each, Skill) else "command", each.name, each.description)
            for each in self._for_user
        ]

    async def prompt(self, message: Message) -> Message:
        first, *rest = message.parts
        typed = re.match(r"\s*/(\S+)", first.text) if isinstance(first, Text) else None
        if not (typed and (found := catalog.find(typed[1], self._for_user))):
            return message
        text = await self._render(found, typed.string[typed.end() :].strip())
        return Message("user", (Text(clean(text)), *rest))

    async def _render(self, definition: Definition, arguments: str) -> str:
        from summonr.extend.skills.template import render

        return await render(definition, arguments, self.conversation)
