"""`Budget`: caps that hold, because each request reserves its worst case first."""

import asyncio
import math
import threading
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from summonr.config import expect
from summonr.errors import Stop
from summonr.runtime import Future


class Quote(Struct, frozen=True):
    """The most that a request could take."""

    prompt: int
    most_output: int
    least_output: int
    """The output can be clamped down to this."""
    input_usd: float = 0.0
    """For one token, as is `output_usd`."""
    output_usd: float = 0.0


class Hold(Struct, frozen=True, eq=False):
    """A part of a budget that is set aside until `Budget.settle`."""

    tokens: int
    usd: float
    output: int = 0


class Budget:
    """Dollars and tokens add up over every run that shares this object; `secs` bounds each run."""

    def __init__(
        self, *, usd: float | None = None, tokens: int | None = None, secs: float | None = None
    ) -> None:
        amount, count = Annotated[float, Meta(ge=0)], Annotated[int, Meta(ge=0)]
        self.usd: float | None = None if usd is None else expect("Budget.usd", usd, amount)
        self.secs: float | None = None if secs is None else expect("Budget.secs", secs, amount)
        self.tokens: int | None = None if tokens is None else expect("Budget.tokens", tokens, count)
        self.spent_usd = 0.0
        self.spent_tokens = 0
        self._holds: set[Hold] = set()
        self._lock = threading.Lock()  # Agents on several threads and loops may share a budget.
        self._waiters: list[Future[None]] = []

    def __repr__(self) -> str:
        return f"Budget(usd={self.usd}, tokens={self.tokens}, secs={self.secs})"

    def __reduce__(self) -> Any:
        raise TypeError("A copy of a Budget would not share its caps. Pass the same object.")

    @property
    def capped(self) -> bool:
        return self.usd is not None or self.tokens is not None

    async def reserve(self, quote: Quote) -> Hold:
        """Set aside a request's worst case. Waits while only others' holds are in the way."""

        def offer() -> Hold | None:
            output = self._affordable(quote)
            is_best = output == quote.most_output or not self._holds
            return self._hold(quote, output) if is_best else None

        return await self._take(offer)

    async def reserve_share(self, parts: int) -> Hold:
        """Set aside one of `parts` equal shares of what is unspent, or at least half of one."""

        def offer() -> Hold | None:
            tokens = max(0, (self.tokens or 0) - self.spent_tokens) // parts
            usd = max(0, (self.usd or 0) - self.spent_usd) / parts
            free_tokens, free_usd = (max(0, free) for free in self._left())
            if 2 * free_tokens < tokens or 2 * free_usd < usd:
                return None
            return Hold(int(min(free_tokens, tokens)), min(free_usd, usd))

        return await self._take(offer)

    async def _take(self, offer: Callable[[], Hold | None]) -> Hold:
        """Ask `offer` again each time that a hold is settled, until it gives one."""
        while True:
            with self._lock:
                if hold := offer():
                    self._holds.add(hold)
                    return hold
                waiter: Future[None] = Future()
                self._waiters.append(waiter)
            await asyncio.wrap_future(waiter)

    def settle(self, hold: Hold | None, tokens: int = 0, usd: float | None = None) -> None:
        """Release `hold`, and count what was really used."""
        with self._lock:
            self._holds -= {hold}
            self.spent_tokens += tokens
            self.spent_usd += usd or 0.0
            waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if waiter.set_running_or_notify_cancel():
                waiter.set_result(None)

    def _left(self) -> tuple[int, float]:
        """The tokens and dollars that are neither spent nor held."""
        tokens = (self.tokens or 0) - self.spent_tokens - sum(h.tokens for h in self._holds)
        return tokens, (self.usd or 0) - self.spent_usd - sum(h.usd for h in self._holds)

    def _affordable(self, quote: Quote) -> int:
        """How many output tokens the unspent and unreserved part pays for."""
        tokens, usd = self._left()
        room: list[float] = [quote.most_output]
        if self.tokens is not None:
            room.append(tokens - quote.prompt)
        if self.usd is not None:
            left = usd - quote.prompt * quote.input_usd
            if left < 0:
                return 0
            room.append(left / quote.output_usd if quote.output_usd else math.inf)
        return int(max(0, min(room)))

    def _hold(self, quote: Quote, output: int) -> Hold:
        if output < quote.least_output:
            spent = [f"${self.spent_usd:.4f} of ${self.usd:g}"] if self.usd is not None else []
            if self.tokens is not None:
                spent.append(f"{self.spent_tokens:,} of {self.tokens:,} tokens")
            raise Stop(
                "budget",
                "The budget cannot pay for another request, of up to "
                f"{quote.prompt + quote.least_output:,} tokens: {' and '.join(spent)} used.",
            )
        usd = quote.prompt * quote.input_usd + output * quote.output_usd
        return Hold(quote.prompt + output, usd, output)
