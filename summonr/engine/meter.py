"""Sends a run's model requests, within its budget, and adds up what they take."""

import functools
import time
from collections.abc import Callable

import msgspec

from summonr import wire
from summonr.budget import Budget, Hold, Quote
from summonr.config import Config
from summonr.endpoint import Endpoint, choose_role
from summonr.endpoint.credentials import key_source
from summonr.errors import ConfigError
from summonr.messages import Reply, Request, Role, Usage, add_cost, size
from summonr.ports import Emit, Model
from summonr.session.records import Spend


class Meter:
    def __init__(self, config: Config, budget: Budget) -> None:
        self.config = config
        self.budget = budget
        self.usage = Usage()
        self.cost: float | None = 0.0
        self._models: dict[Endpoint, Model] = {}
        self._prices: dict[Endpoint, tuple[float, float]] = {}
        self._counted: dict[str, tuple[Request, int, int]] = {}

    async def complete(
        self, role: Role, endpoint: Endpoint, request: Request, emit: Emit, paid: list[Spend]
    ) -> Reply:
        """Each attempt that is billed joins `paid`, even if the request fails in the end."""
        if (model := self._models.get(endpoint)) is None:
            model = self._models[endpoint] = wire.connect(endpoint, self.config)
        quote = self._quote(endpoint, request) if self.budget.capped else None
        tab = _Tab(self, quote, functools.partial(Spend, role, endpoint.model), paid)
        try:
            request = msgspec.structs.replace(
                request, max_tokens=await tab.reserve() or request.max_tokens, tab=tab
            )
            reply = await model.complete(request, emit)
            tab.charge(reply.usage, reply.cost)
        finally:
            tab.close()
        if self.budget.capped and not reply.usage.estimated:
            self._counted[request.cache_key] = request, len(request.messages), reply.usage.prompt
        return reply

    def token_prices(self, endpoint: Endpoint) -> tuple[float, float]:
        """The most that a prompt token and an output token can cost under a dollar cap."""
        if self.budget.usd is None:
            return 0.0, 0.0
        if endpoint not in self._prices:
            self._prices[endpoint] = self._highest_prices(endpoint)
        return self._prices[endpoint]

    async def aclose(self) -> None:
        while self._models:
            await self._models.popitem()[1].aclose()

    def _highest_prices(self, endpoint: Endpoint) -> tuple[float, float]:
        prompt = output = 0.0
        for each in (endpoint, *(choose_role(name, self.config) for name in endpoint.fallback)):
            if (price := each.price) is None:
                raise ConfigError(
                    f"A dollar budget needs the price of {each.model}. Set `price` on its "
                    "endpoint, or cap tokens instead."
                )
            for rates in (price, *price.tiers):
                prompt = max(prompt, rates.input, rates.cache_write or 0)
                output = max(output, rates.output)
        return prompt / 1e6, output / 1e6

    def _quote(self, endpoint: Endpoint, request: Request) -> Quote:
        limit = self.config.limit
        known = endpoint.max_tokens or endpoint.max_output
        most = least = known or limit.budget_output_tokens
        if self._takes_clamp(endpoint):
            most = known or limit.default_output_tokens
            most = min(most, limit.budget_output_tokens, request.max_tokens or most)
            least = min(most, limit.budget_min_output_tokens)
        return Quote(self._prompt_ceiling(request), most, least, *self.token_prices(endpoint))

    def _takes_clamp(self, endpoint: Endpoint) -> bool:
        on_plan = endpoint.wire == "responses" and key_source(endpoint, self.config) == "signed in"
        return not on_plan and endpoint.wire != "claude-code"

    def _prompt_ceiling(self, request: Request) -> int:
        """What the server last counted, and a token for each byte since: none is shorter."""
        last, length, counted = self._counted.get(request.cache_key, (None, 0, 0))
        if not (last and last.messages is request.messages and last.prefix is request.prefix):
            length, counted = 0, len(msgspec.json.encode(request.prefix))
        return counted + sum(map(size, request.messages[length:]))


class _Tab:
    """One request's hold on the budget, taken anew after each attempt that was billed."""

    def __init__(
        self, meter: Meter, quote: Quote | None, spend: Callable[..., Spend], paid: list[Spend]
    ) -> None:
        self._meter, self._quote, self._spend, self._paid = meter, quote, spend, paid
        self._hold: Hold | None = None
        self._since = time.monotonic()

    async def reserve(self) -> int | None:
        if self._quote and not self._hold:
            self._hold = await self._meter.budget.reserve(self._quote)
            self._since = time.monotonic()
        return self._hold.output if self._hold else None

    def charge(self, usage: Usage, cost: float | None) -> None:
        meter, hold, self._hold = self._meter, self._hold, None
        meter.budget.settle(hold, usage.total, cost)
        meter.usage += usage
        meter.cost = add_cost(meter.cost, cost)
        began, self._since = self._since, time.monotonic()
        self._paid.append(self._spend(usage, cost, round(self._since - began, 4)))

    def close(self) -> None:
        if self._hold:
            self._meter.budget.settle(self._hold)
