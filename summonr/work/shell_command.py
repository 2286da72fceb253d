"""`ShellCommand`: the user's own command, as a turn that the model later sees."""

import os
from dataclasses import dataclass

import msgspec

from summonr.engine.conversation import Conversation
from summonr.engine.loop import taking_turn
from summonr.errors import ConfigError
from summonr.messages import Message, ToolCall
from summonr.session.records import Said
from summonr.tools.gate import run_calls
from summonr.work.task import Parts, Task


@dataclass(frozen=True)
class ShellCommand(Task):
    """Runs `command` as the model's calls are run, so it can be undone, but asks no model."""

    command: str

    async def perform(self, conversation: Conversation, attachments: Parts) -> None:
        if "run_command" not in conversation.tools | conversation.barred:
            raise ConfigError("This agent has no run_command tool. Add it to builtin_tools.")
        arguments = msgspec.json.encode({"command": self.command}).decode()
        call = ToolCall(os.urandom(6).hex(), "run_command", arguments)
        prompt = Message.user(conversation.site.redactor.redact(f"I ran: {self.command}"))
        async with taking_turn(conversation, prompt) as recorder:
            async for result in run_calls(conversation, recorder, [call]):
                conversation.run.text = output = result.message.text
                conversation.session.append(Said(Message.user(f"Its output:\n{output}")))
