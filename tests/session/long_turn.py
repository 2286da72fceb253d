"""A model with a context window, and a turn of many rounds against it."""

import json

from summonr import Agent, Config, Usage, tool
from summonr.testing import ScriptedModel, call, fail, reply

TASK = "Walk every page.\n  Keep `this` wording, exactly."
OVERFLOW = "This model's maximum context length is {window} tokens."


@tool(read_only=True)
async def page(number: int, size: int, note: str = "") -> str:
    """One page."""
    return f"page {number} ".ljust(size, "x") + " end"


class LongTurn:
    """Asks for `rounds` pages of `size` bytes, and refuses any request past its window."""

    def __init__(self, rounds, size, window, *, note=0, summary="Pages were read.", **options):
        self.rounds, self.size, self.window, self.note = rounds, size, window, note
        self.summary = summary
        self.overflow = options.pop("overflow", fail(400, OVERFLOW.format(window=window)))
        self.on_round = options.pop("on_round", lambda number: None)
        self.answered = self.extended = self.refused = self.summaries = 0
        self.previous, self.notices = [], []
        self.model = ScriptedModel(self.answer, **options)

    def answer(self, request):
        self.model.requests.clear()
        if (tokens := len(request.data) // 4) > self.window:
            self.refused += 1
            return self.overflow
        if not request.tools:
            self.summaries += 1
            return self.summary
        messages = request.body["messages"]
        self.extended += messages[: len(self.previous)] == self.previous
        self.previous, self.request = messages, request
        assert json.dumps(TASK)[1:-1].encode() in request.data, "the task was lost"
        self.answered += 1
        self.on_round(self.answered)
        if self.answered > self.rounds:
            return "Done."
        wanted = call("page", number=self.answered, size=self.size, note="n" * self.note)
        return reply(calls=[wanted], usage=Usage(tokens))  # It refuses by the count that it gives.

    def run(self, *extensions, limits=(), **options):
        self.agent = Agent(
            self.model.endpoint,
            tools=[page, *extensions],
            builtin_tools=[],
            config=Config(limits=dict(limits)),
            on_event=lambda event: event.type == "notice" and self.notices.append(event.text),
            **options,
        )
        try:
            return self.agent.run(TASK)
        finally:
            self.model.check()

    @property
    def share_extended(self):
        return self.extended / (self.answered + self.summaries + self.refused)
