"""What a model's tokens cost."""

from typing import Annotated

from msgspec import Meta, Struct

from summonr.messages import Usage

Rate = Annotated[float, Meta(ge=0)]


class Price(Struct, frozen=True, omit_defaults=True):
    """Dollars per million tokens. Cache reads and writes cost `input` unless they are given."""

    input: Rate
    output: Rate
    cached: Rate | None = None
    cache_write: Rate | None = None
    tiers: tuple["Price", ...] = ()
    """Prices for long prompts. Each applies to a whole request whose prompt is `above` its size."""
    above: int = 0

    def at(self, prompt_tokens: int) -> "Price":
        """The rates for one request with a prompt of this size."""
        reached = (tier for tier in self.tiers if prompt_tokens > tier.above)
        return max(reached, key=lambda tier: tier.above, default=self)

    def of(self, usage: Usage) -> float:
        """The cost of one request."""
        rates = self.at(usage.prompt) if self.tiers else self
        cached = rates.input if rates.cached is None else rates.cached
        written = rates.input if rates.cache_write is None else rates.cache_write
        prompt = usage.input * rates.input + usage.cached * cached + usage.cache_write * written
        return (prompt + usage.output * rates.output) / 1e6
