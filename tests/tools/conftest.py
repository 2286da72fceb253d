import contextlib

import pytest

from summonr import Agent, Config, events
from summonr.testing import ScriptedModel, call


class Hands:
    """An agent whose model makes the calls that a test asks for, one run each."""

    def __init__(self, stack, limits=None, modules=None, **options):
        self.events, self._calls = [], []
        self.model = stack.enter_context(ScriptedModel(self._reply))
        config = Config(limits=limits or {}, modules=modules or {})
        agent = Agent(self.model.endpoint, config=config, on_event=self.events.append, **options)
        self.agent = stack.enter_context(agent)

    def _reply(self, request):
        return self._calls.pop() if self._calls else "Done."

    def plan(self, tool, **arguments):
        self._calls.append(call(tool, **arguments))

    def __call__(self, tool, **arguments):
        """The call's `ToolFinished` event."""
        self.plan(tool, **arguments)
        self.agent.run("Go")
        return self.seen(events.ToolFinished)[-1]

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


@pytest.fixture
def hands():
    with contextlib.ExitStack() as stack:
        yield lambda **options: Hands(stack, **options)


@pytest.fixture
def use(hands):
    return hands(builtin_tools=["read", "search", "edit", "write", "apply_patch", "run_command"])


@pytest.fixture
def secret(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", value := "Zq8Xv3Kp7Lm2Wn9Rt4Yb6Hc1Jd5Fg0Sa")
    return value
