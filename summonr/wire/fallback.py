"""Moves a run to the next endpoint when retries cannot help."""

from collections.abc import Callable

from summonr.config import Config
from summonr.endpoint import Endpoint, choose_role
from summonr.errors import AuthError, ConfigError, ProviderError
from summonr.events import Notice, Retrying
from summonr.messages import Reply, Request
from summonr.ports import Emit, Model


class WithFallback:
    """An endpoint, then each that its `fallback` names. The run stays on the one that answers."""

    def __init__(
        self, endpoint: Endpoint, config: Config, connect: Callable[[Endpoint, Config], Model]
    ) -> None:
        self._config = config
        self._connect = connect
        self._names = iter(endpoint.fallback)
        self._models = [connect(endpoint, config)]

    async def complete(self, request: Request, emit: Emit) -> Reply:
        while True:
            model = self._models[-1]
            try:
                return await model.complete(request, emit)
            except (AuthError, ProviderError) as error:
                if isinstance(error, ProviderError) and error.kind == "overflow":
                    raise
                # A request beside this one may have moved on already.
                if model is self._models[-1] and not self._move_on(error, emit):
                    raise
                emit(Retrying(str(error)))

    def _move_on(self, cause: Exception, emit: Emit) -> bool:
        for name in self._names:
            try:
                endpoint = choose_role(name, self._config)
                self._models.append(self._connect(endpoint, self._config))
            except (AuthError, ConfigError) as error:
                emit(Notice(f"Skipped the fallback {name}: {error}", "warning"))
            else:
                emit(Notice(f"Falling back to {name} ({endpoint.model}). {cause}", "warning"))
                return True
        return False

    async def aclose(self) -> None:
        for model in self._models:
            await model.aclose()
