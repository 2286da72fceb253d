"""What the model sees: the journal's messages, after compaction, and how large they are."""

import sys

import msgspec
from msgspec.structs import replace

from summonr.config import Limits
from summonr.messages import Message, Prefix, Reasoning, Text, ToolCall, size
from summonr.session.records import Cleared, PrefixSet, Record, Said, Spent, Summarised, TurnBegun

_CLEARED = "[Output cleared to save space. Repeat the call if you need it.]"
_CUT = "\n[... cut to fit the context window ...]\n"
_SUMMARY = "The earlier part of this conversation was replaced by this summary:\n\n"


def weight(message: Message) -> int:
    """`size` without reasoning, which most providers drop or do not count."""
    if message.role == "assistant":
        message = Message("assistant", tuple(p for p in message.parts if type(p) is not Reasoning))
    return size(message)


def clip(text: str, most: int) -> str:
    """The head and tail of `text`, about `most` bytes in all."""
    data = text.encode(errors="replace")
    if len(data) <= most + len(_CUT):
        return text
    head, tail = data[: most // 2], data[len(data) - most // 2 :]
    return head.decode(errors="ignore") + _CUT + tail.decode(errors="ignore")


def cleared(message: Message, keep_bytes: int = 0) -> Message:
    """A tool result cut to `keep_bytes`. Any other message, or a short one, comes back as it is."""
    if message.role != "tool":
        return message
    text = clip(message.text, keep_bytes) if keep_bytes else _CLEARED
    shorter = replace(message, parts=(Text(text),))
    return shorter if size(shorter) < size(message) else message


_CLEARED_SIZE = size(Message("tool", (Text(_CLEARED),)))


class Context:
    def __init__(self, limit: Limits) -> None:
        self.messages: list[Message] = []
        self.task: list[Message] = []
        """What the user has said in the latest turn."""
        self.prefix: Prefix | None = None
        self.clearable = 0
        """The bytes that clearing every tool result would free."""
        self.compactions = 0
        """How many since the last message."""
        self.rounds: int | None = None
        """Replies since this turn's last summary, if it has one."""
        self.fruitless = 0
        """Summaries in a row, in this turn, that were unusable or soon outgrown."""
        self._limit = limit
        self._bytes = self._prefix_bytes = 0
        self._correction = 0  # The server's last count, less our estimate of that request.
        self._counted = 0

    @property
    def tokens(self) -> int:
        """An estimate of the next request."""
        return self._estimate() + self._correction

    @property
    def bytes_per_token(self) -> float:
        """As the server has counted so far. Numbers and code are denser than prose."""
        return self._limit.bytes_per_token * (self._estimate() or 1) / (self.tokens or 1)

    def _estimate(self) -> int:
        return (self._bytes + self._prefix_bytes) // self._limit.bytes_per_token

    def apply(self, record: Record) -> None:
        match record:
            case Said(message):
                self._add(message)
            case Spent(spend):
                self._counted = 0 if spend.usage.estimated else spend.usage.prompt
            case TurnBegun():
                self.task, self.rounds, self.fruitless = [], None, 0
            case PrefixSet(prefix):
                self.prefix = prefix
                self._prefix_bytes = len(prefix.system.encode(errors="replace"))
                self._prefix_bytes += len(msgspec.json.encode(prefix.tools))
            case Cleared(spare, keep_bytes):
                old, recent = self.split(spare)
                self._replace([cleared(message, keep_bytes) for message in old] + recent)
            case Summarised(text, spare):
                old, recent = self.split(spare)
                self._replace([Message.user(_SUMMARY + text), *self.carried(old), *recent])
                self.rounds = 0

    def split(self, spare: int) -> tuple[list[Message], list[Message]]:
        cut = max(0, len(self.messages) - spare)
        return self.messages[:cut], self.messages[cut:]

    def carried(self, old: list[Message]) -> list[Message]:
        """The messages of `old` that outlive a summary. A repeated one is carried once."""
        task = set({(m.text, *m.images): id(m) for m in self.task}.values())
        return [message for message in old if id(message) in task]

    def unanswered(self) -> list[ToolCall]:
        """The calls of the last reply that have no result."""
        answered = set()
        for message in reversed(self.messages):
            if message.role != "tool":
                return [call for call in message.calls if call.id not in answered]
            answered.add(message.call_id)
        return []

    def _add(self, message: Message) -> None:
        if message.role == "assistant":
            self._calibrate()
        elif message.role == "user":
            self.task.append(message)
        self._counted = self.compactions = 0
        self.messages.append(message)
        self._weigh(message)

    def _calibrate(self) -> None:
        estimate = self._estimate()
        # A server that cuts the prompt counts only what it kept, and a broken one gives any number.
        believed = estimate * self._limit.truncated_share <= self._counted <= sys.maxsize
        self._correction = self._counted - estimate if believed else 0
        if self.rounds is not None:
            self.rounds += 1

    def _weigh(self, message: Message) -> None:
        added = weight(message)
        self._bytes += added
        if message.role == "tool" and added > _CLEARED_SIZE:
            self.clearable += added - _CLEARED_SIZE

    def _replace(self, messages: list[Message]) -> None:
        before = self._estimate()
        self.messages, self._bytes, self.clearable = messages, 0, 0
        for message in messages:
            self._weigh(message)
        self._correction = self._correction * self._estimate() // max(before, 1)
        self.compactions += 1
