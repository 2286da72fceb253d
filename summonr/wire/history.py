"""The one pass that makes any history valid for any wire. It visits each message once."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.json import Decoder, encode

from summonr.messages import Image, Message, Part, Reasoning, Text, ToolCall, clean, size
from summonr.wire.reader import UNNAMED

if TYPE_CHECKING:
    from summonr.wire.codec import Codec, Json

_INTERRUPTED = Message(
    "tool", (Text("The call was interrupted, and its outcome is unknown."),), failed=True
)
_NO_IMAGE = Text("[An image was left out: this model cannot take it.]")
_ID_CHARS = 9  # The strictest server wants exactly nine letters and digits, and the rest take them.
_object = Decoder(dict[str, Raw])


class History:
    """A growing list of messages as a wire's encoded items.

    The codec sees only what a server accepts: each call has a usable id, name and arguments, and
    is followed at once by its result; nothing is empty; opaque data is the endpoint's own.
    """

    def __init__(
        self, codec: "Codec", messages: Sequence[Message], *, unsigned: int = 0, imageless: int = 0
    ) -> None:
        """The first `unsigned` messages lose their opaque data, and `imageless` their images."""
        self.messages = messages
        self.unsigned = unsigned
        self.imageless = imageless
        self.items: list[Raw] = []
        self.before_reply = 0
        """How many items the request for the latest reply held."""
        self.bytes = 0
        self.has_images = False
        self._codec = codec
        self._origin = codec.endpoint.origin
        self._seen = 0
        self._ids: set[str] = set()
        self._after_results = False

    def catch_up(self) -> None:
        """Encode the messages that were appended since the last time."""
        calls: dict[str, ToolCall] = {}
        results: dict[str, Message] = {}
        prompts: list[Message] = []
        for at in range(self._seen, len(self.messages)):
            message = self.messages[at]
            parts = self._content(message, at)
            self.bytes += size(Message(message.role, (*parts,)))
            if message.role == "assistant":
                self._answer(calls, results, prompts)
                calls, results, prompts = self._reply(parts), {}, []
                continue
            usable = Message(message.role, (*parts,) or (Text("(empty)"),), failed=message.failed)
            if message.role == "user":
                prompts.append(usable)
            else:
                results.setdefault(message.call_id, usable)
        self._answer(calls, results, prompts)
        self._seen = len(self.messages)

    def _content(self, message: Message, at: int) -> list[Part]:
        own = message.origin == self._origin and at >= self.unsigned
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, Text):
                if part.text and not part.text.isspace():
                    parts.append(Text(clean(part.text), part.opaque if own else None))
            elif isinstance(part, Image):
                shown = self._codec.endpoint.vision is not False and at >= self.imageless
                parts.append((shown and Image.sniff(part.data)) or _NO_IMAGE)
                self.has_images |= parts[-1] is not _NO_IMAGE
            elif isinstance(part, ToolCall):
                parts.append(self._call(part, issued=message.origin == self._origin, signed=own))
            elif own and part.opaque:
                parts.append(part)
        return parts

    def _call(self, call: ToolCall, *, issued: bool, signed: bool) -> ToolCall:
        """`call` with the id to send as its `wire_id`."""
        sent, seed = call.wire_id.strip() if issued else "", call.id
        while not sent or sent in self._ids:
            sent = seed = hashlib.sha256(seed.encode()).hexdigest()[:_ID_CHARS]
        self._ids.add(sent)
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name[:64]) or UNNAMED
        arguments = call.arguments if _is_object(call.arguments) else "{}"
        return ToolCall(call.id, name, arguments, sent, call.opaque if signed else None)

    def _reply(self, parts: list[Part]) -> dict[str, ToolCall]:
        while parts and isinstance(parts[-1], Reasoning):  # It led to nothing: the reply was cut.
            parts.pop()
        if not parts:
            return {}
        if not self.items:
            self._add(self._codec.user(Message.user("Continue.")))
        self.before_reply = len(self.items)
        message = Message("assistant", tuple(parts))
        self._add(self._codec.assistant(message))
        self._after_results = False
        return {call.id: call for call in message.calls}

    def _answer(
        self, calls: dict[str, ToolCall], results: dict[str, Message], prompts: list[Message]
    ) -> None:
        """What came between two replies: first a result for each call, then the user's words."""
        if calls:
            pairs = [(call, results.get(key, _INTERRUPTED)) for key, call in calls.items()]
            self._add(self._codec.results(pairs))
            self._after_results = True
            if not self._codec.images_in_results:
                images = [image for _, result in pairs for image in result.images]
                if images:
                    prompts = [Message.user("The images from those results:", *images), *prompts]
        for prompt in prompts:
            if self._after_results and not self._codec.endpoint.user_after_tool:
                self._add(self._codec.assistant(Message("assistant", (Text("Noted."),))))
            self._after_results = False
            self._add(self._codec.user(prompt))

    def _add(self, items: Iterable["Json"]) -> None:
        self.items += [Raw(encode(item)) for item in items]


def _is_object(arguments: str) -> bool:
    try:
        _object.decode(arguments)
    except (ValueError, RecursionError):
        return False
    return True
