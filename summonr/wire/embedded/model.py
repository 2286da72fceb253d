"""The embedded endpoint as a `Model`."""

import functools
from dataclasses import replace

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.errors import ProviderError
from summonr.events import Event, Retrying
from summonr.messages import Reply, Request
from summonr.ports import Emit
from summonr.wire.embedded.server import Process, Server
from summonr.wire.model import HttpModel

_STOPPED = (
    "The embedded model's process has stopped. If memory ran out, lower the endpoint's "
    "context_window or use a smaller model. The next run loads it again."
)


class Embedded:
    def __init__(self, endpoint: Endpoint, config: Config) -> None:
        self._endpoint, self._config = endpoint, config
        self._server = Server.of(endpoint)
        self._release = self._server.hold()
        self._models: dict[Process, HttpModel] = {}

    async def complete(self, request: Request, emit: Emit) -> Reply:
        process = await self._server.ready(emit)
        if process not in self._models:
            url = f"{process.address.result()}/v1"
            served = replace(self._endpoint, base_url=url, api_key=process.key)
            self._models[process] = HttpModel(served, self._config)
        watched = functools.partial(_unless_stopped, process, emit)
        try:
            return await self._models[process].complete(request, watched)
        except ProviderError as error:
            if error.kind != "unreachable":
                raise
            process.stop()  # Its port can close before its end is seen.
            raise ProviderError(_STOPPED, kind="unreachable") from None

    async def aclose(self) -> None:
        self._release()
        for model in self._models.values():
            await model.aclose()


def _unless_stopped(process: Process, emit: Emit, event: Event) -> None:
    """No retry can reach a process that has ended."""
    if process.ended and isinstance(event, Retrying):
        raise ProviderError(_STOPPED, kind="unreachable")
    emit(event)
