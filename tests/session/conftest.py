import pytest

from summonr import Agent, Config
from summonr.testing import ScriptedModel


@pytest.fixture
def talk():
    """Runs one turn in a new agent. Returns its session, its last request and its notices."""

    def talk(prompt, *script, **options):
        model, events = ScriptedModel(script or [f"Reply to {prompt}"]), []
        agent = Agent(model.endpoint, on_event=events.append, **{"config": Config()} | options)
        agent.run(prompt)
        model.check()
        return agent.session, model.requests[-1], [e.text for e in events if e.type == "notice"]

    return talk
