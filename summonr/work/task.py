"""What an agent can be asked to do."""

import abc
from collections.abc import Sequence

from summonr.engine.conversation import Conversation
from summonr.engine.loop import turn
from summonr.errors import ConfigError
from summonr.messages import Image, Text

Parts = Sequence[Text | Image]


class Task(abc.ABC):
    @abc.abstractmethod
    async def perform(self, conversation: Conversation, attachments: Parts) -> None:
        """Do the work and leave the evidence on the run. Any end but `done` is a `Stop`."""


class Prompt(Task):
    def __init__(self, text: str) -> None:
        if not (text and text.strip()):
            raise ConfigError("The prompt is empty. Say what to do.")
        self.text = text

    async def perform(self, conversation: Conversation, attachments: Parts) -> None:
        await turn(conversation, await conversation.rewritten(self.text, attachments))
