"""What an agent can be asked to do."""

import abc
from collections.abc import Sequence

from summonr.conversation import Conversation
from summonr.errors import ConfigError
from summonr.loop import turn
from summonr.messages import Image, Message, Text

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
        await turn(conversation, await rewritten(conversation, self.text, attachments))


async def rewritten(conversation: Conversation, text: str, attachments: Parts = ()) -> Message:
    """What the user sent, after each extension has had its chance to rewrite or refuse it."""
    message = Message.user(conversation.site.redactor.redact(text), *attachments)
    for extension in conversation.extensions:
        message = await extension.prompt(message)
    return message
