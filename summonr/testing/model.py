"""`ScriptedModel`: hands out a script's entries, one a request, and checks the count."""

import itertools
import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from summonr.endpoint.endpoint import Endpoint
from summonr.session import Session
from summonr.testing.render import render
from summonr.testing.replay import replies
from summonr.testing.request import HttpWire, ScriptedRequest, wire_of
from summonr.testing.script import Entry, Response, as_speech, fail, settle
from summonr.testing.server import Server, Transport
from summonr.wire import in_process

_serial = itertools.count(1)


class ScriptedModel:
    """A model that gives the replies of `script`, in order; a function answers every request.

    Inside `with` it listens on loopback, where any program can reach it on any HTTP wire, and
    leaving the block calls `check`. Without `with` it answers in this process, with no socket.
    `settings` are `Endpoint` fields, such as `context_window` or `price`.
    """

    def __init__(
        self,
        script: Iterable[Entry] | Callable[[ScriptedRequest], Entry] = (),
        *,
        wire: HttpWire = "chat",
        **settings: Any,
    ) -> None:
        self.requests: list[ScriptedRequest] = []
        """What has arrived, oldest first."""
        self._settings: dict[str, Any] = {
            "name": "scripted",
            "model": "scripted",
            "wire": wire,
        } | settings
        self._entries: deque[Entry] = deque()
        self._always = script if callable(script) else None
        self._failures: list[BaseException] = []
        self._lock = threading.Lock()
        self._url = ""
        self._server: Server | None = None
        if not callable(script):
            self.add(*([script] if isinstance(script, str) else script))

    @classmethod
    def replay(cls, session: Session | str | Path, **settings: Any) -> Self:
        """The replies of a stored session, those of its judges and child agents included.

        `session` is a `Session`, a name or id, or a `.jsonl` file from `summonr export --json`.
        """
        return cls(replies(session), **settings)

    def add(self, *entries: Entry) -> None:
        """Put more entries at the end of the script."""
        for entry in entries:
            if not callable(entry) and not isinstance(entry, Response):
                as_speech(entry)  # A mistake is reported on the line that made it.
        self._entries += entries

    @property
    def url(self) -> str:
        """The base URL, which ends in `/v1`."""
        if not self._url:
            self._url = f"http://scripted.invalid/{next(_serial)}/v1"  # Reserved: no host has it.
            in_process[self._url] = Transport(self._answer)
        return self._url

    @property
    def endpoint(self) -> Endpoint:
        """What to give to an `Agent`, a `Workflow` or a `Team`."""
        keyless: dict[str, Any] = {} if self._server else {"api_key": ""}
        return Endpoint(base_url=self.url, **keyless | self._settings)

    def check(self) -> None:
        """Raise what a script function raised, or fail on an unexpected request or unused reply."""
        __tracebackhide__ = True
        if self._failures:
            raise self._failures[0]
        if self._entries:
            raise AssertionError(
                f"The script still has {len(self._entries)} unused after {len(self.requests)} "
                f"requests. The next is {self._entries[0]!r:.300}."
            )

    def __enter__(self) -> Self:
        self._server = Server(self._answer)
        self._url = f"{self._server.origin}/v1"
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        if self._server:
            self._server.close()
        # A failure of the script is the likely cause of the block's own error; unused replies
        # are only its effect.
        if error is None or (self._failures and isinstance(error, Exception)):
            self.check()

    def _answer(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        if method == "GET" and path.partition("?")[0].endswith("/models"):
            return _listing(self._settings["model"])
        if method != "POST" or not (wire := wire_of(path)):
            return fail(404, f"The scripted model has nothing at {method} {path}.")
        try:
            request = ScriptedRequest(wire, path, headers, body)
            answer = settle(self._take(request), request)
            return answer if isinstance(answer, Response) else render(answer, request)
        except BaseException as error:  # `pytest.fail` does not raise an `Exception`.
            self._failures.append(error)
            # Fixed words, as a client that found "overloaded" in the request's text would retry.
            return fail(400, "The script has no reply for this request. Its check() says why.")

    def _take(self, request: ScriptedRequest) -> Entry:
        with self._lock:
            self.requests.append(request)
            if self._entries:
                return self._entries.popleft()
            if self._always:
                return self._always
            raise AssertionError(
                f"Unexpected request {len(self.requests)}, after the script's end: {request!r}. "
                "Add a reply for it."
            )


def _listing(model: str) -> Response:
    """One document with the keys of every wire's list."""
    gemini = {"name": f"models/{model}", "supportedGenerationMethods": ["generateContent"]}
    listing = {"object": "list", "data": [{"id": model, "object": "model"}], "models": [gemini]}
    return Response(200, {"content-type": "application/json"}, [json.dumps(listing)])
