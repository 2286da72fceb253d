"""What a wire must say about itself, and the part of building a request that all wires share."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from msgspec import Raw
from msgspec.json import decode, encode

from summonr.config import Config
from summonr.endpoint import Endpoint, thinking
from summonr.events import Notice
from summonr.messages import Image, Message, Prefix, Request, Text, ToolCall, ToolSpec, clean
from summonr.ports import Emit
from summonr.wire.history import History
from summonr.wire.reader import Reader
from summonr.wire.schema import Unusable, lower

Json = dict[str, Any]
Results = Sequence[tuple[ToolCall, Message]]
_DENSE_BYTES_PER_TOKEN = 3  # Errs towards a longer prompt: too large an output limit is refused.
_LEAST_OUTPUT_SHARE = 8  # An eighth of the window, which compaction always leaves free.


class Codec(ABC):
    """Turns requests into one protocol's bytes, and names the reader of its replies. No I/O."""

    reader: ClassVar[type[Reader]]
    images_in_results: ClassVar[bool] = False
    """If not, a user message after the results carries their images."""

    def __init__(self, endpoint: Endpoint, config: Config, *, subscription: bool) -> None:
        self.endpoint = endpoint
        self.limit = config.limit
        self.subscription = subscription
        self.thinking = thinking(endpoint)
        self.history = History(self, ())
        self.system = ""
        self.tools: Raw | None = None
        self._prefix: Prefix | None = None

    @abstractmethod
    def path(self) -> str:
        """What follows the base URL."""

    @abstractmethod
    def declare(self, tools: list[ToolSpec]) -> list[Json]: ...

    @abstractmethod
    def user(self, message: Message) -> list[Json]: ...

    @abstractmethod
    def assistant(self, message: Message) -> list[Json]: ...

    @abstractmethod
    def results(self, results: Results) -> list[Json]: ...

    @abstractmethod
    def body(self, request: Request) -> Json:
        """The request, from `system`, `tools` and `history`, which are up to date."""

    @abstractmethod
    def cap(self, body: Json, tokens: int) -> None:
        """Let the reply to `body`, thinking included, take no more than `tokens`."""

    def headers(self, request: Request) -> dict[str, str]:
        """For the request that was encoded last."""
        endpoint, headers = self.endpoint, {}
        if endpoint.session_header:
            headers[endpoint.session_header] = request.cache_key
        if endpoint.initiator_header:
            after_tool = request.messages and request.messages[-1].role == "tool"
            headers[endpoint.initiator_header] = "agent" if after_tool else "user"
        if endpoint.vision_header and self.history.has_images:
            headers[endpoint.vision_header] = "true"
        return headers

    def encode(self, request: Request, emit: Emit) -> bytes:
        if request.prefix is not self._prefix:
            self._set_prefix(request.prefix, emit)
        if request.messages is not self.history.messages:
            self.history = History(self, request.messages)
        self.history.catch_up()
        body = _merged(self.body(request), self.endpoint.body)
        if request.max_tokens:  # A budget outranks even the endpoint's `body`.
            self.cap(body, self.within_window(request.max_tokens))
        return encode(body)

    def give_up(self, said: str) -> bool:
        """Stop asking for an extra that the server refused in these words. False if it is none."""
        return False

    def leave_out(self, request: Request, *, images: bool) -> bool:
        """Drop the images, or else the opaque data, sent so far. False if there were none."""
        old, count = self.history, len(request.messages)
        unsigned, imageless = (old.unsigned, count) if images else (count, old.imageless)
        self.history = History(self, request.messages, unsigned=unsigned, imageless=imageless)
        self.history.catch_up()
        return self.history.items != old.items

    def _set_prefix(self, prefix: Prefix, emit: Emit) -> None:
        tools = []
        for tool in prefix.tools:
            try:
                parameters = lower(tool.parameters, self.limit.schema_nodes)
            except Unusable as why:
                text = f"The tool {tool.name} is left out because of its schema: {why}."
                emit(Notice(text, "warning"))
            else:
                tools.append(ToolSpec(tool.name, clean(tool.description), parameters))
        self._prefix, self.system = prefix, clean(prefix.system)
        self.tools = Raw(encode(self.declare(tools))) if tools else None

    @property
    def prompt_bytes(self) -> int:
        return len(self.system) + len(self.tools or "") + self.history.bytes

    def max_tokens(self) -> int | None:
        return self.endpoint.max_tokens and self.within_window(self.endpoint.max_tokens)

    def within_window(self, tokens: int) -> int:
        """An output limit, less what the model cannot write or fit beside the prompt."""
        tokens = min(tokens, self.endpoint.max_output or tokens)
        if not (window := self.endpoint.context_window):
            return tokens
        room = window - self.prompt_bytes // _DENSE_BYTES_PER_TOKEN
        return min(tokens, max(room, window // _LEAST_OUTPUT_SHARE))

    @property
    def worth_caching(self) -> bool:
        """A lone question, such as a judge's, is not: a cache write costs more than plain input."""
        return self.tools is not None or len(self.history.items) > 1

    def marked_items(self, mark: Callable[[Json], None]) -> list[Any]:
        """The history with cache marks where this request ends and where the last one did."""
        items: list[Any] = self.history.items.copy()
        for end in {self.history.before_reply, len(items)} - {0}:
            items[end - 1] = decode(items[end - 1])
            mark(items[end - 1])
        return items


def given(**fields: Any) -> Json:
    """The fields that have a value: servers refuse a null where they expect nothing."""
    return {key: value for key, value in fields.items() if value is not None}


def at_most(table: Json, key: str, tokens: int) -> None:
    table[key] = min(tokens, table.get(key) or tokens)


def words(message: Message) -> str:
    """The text of a prompt or a result, for a wire that takes it as one string."""
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    return "\n\n".join(texts) or "(an image)"


def in_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{in_base64(image)}"


def _merged(body: Json, overrides: Json) -> Json:
    """Tables merge key by key, and `None` removes a key. Those of `overrides` are copied."""
    for key, value in overrides.items():
        if value is None:
            body.pop(key, None)
        elif isinstance(value, dict):
            old = body.get(key)
            body[key] = _merged(dict(old) if isinstance(old, dict) else {}, value)
        else:
            body[key] = value
    return body
