import asyncio

import pytest

from summonr import Agent, Budget, Config, ConfigError, Endpoint, Session, Usage, tool
from summonr.testing import ScriptedModel, call, raw, reply

PRICE = {"input": 3, "output": 15}


def greedy(request):
    """Use every output token that the request allows, and never finish."""
    usage = Usage(input=len(request.data) // 4, output=request.body["max_tokens"])
    return reply(calls=[call("step", n=len(request.messages))], usage=usage)


@tool(read_only=True)
async def step(n: int) -> int:
    return n


def test_fifty_agents_never_spend_more_than_their_shared_dollar():
    budget = Budget(usd=1)

    async def main():
        agents = [Agent(model.endpoint, tools=[step], budget=budget) for _ in range(50)]
        return await asyncio.gather(*(agent.arun("Go") for agent in agents))

    with ScriptedModel(greedy, price=PRICE, max_tokens=1000) as model:
        results = asyncio.run(main())
    assert {(result.status, result.exit_code) for result in results} == {("budget", 3)}
    assert 0.95 < budget.spent_usd <= 1
    assert sum(result.cost for result in results) == pytest.approx(budget.spent_usd)


def test_an_agent_held_back_only_by_reservations_waits_and_finishes():
    budget = Budget(usd=0.2)  # Room for one worst case at a time.

    async def main():
        agents = [Agent(model.endpoint, budget=budget) for _ in range(10)]
        return await asyncio.gather(*(agent.arun("Go") for agent in agents))

    with ScriptedModel(lambda _: reply("Hi.", delay=0.01), price=PRICE) as model:
        assert all(result.ok for result in asyncio.run(main()))


def test_tokens_add_up_over_runs():
    budget = Budget(tokens=30_000)
    with ScriptedModel(greedy) as model:
        agent = Agent(model.endpoint, tools=[step], budget=budget)
        first, asked = agent.run("Go"), len(model.requests)
        assert agent.run("More").status == first.status == "budget"
    assert len(model.requests) == asked
    assert 25_000 < first.usage.total == budget.spent_tokens <= 30_000


def test_a_route_that_cannot_be_clamped_reserves_its_maximum():
    plan = Endpoint(wire="claude-code", base_url="false", model="m", max_tokens=100_000)
    assert Agent(plan, budget=Budget(tokens=50_000)).run("Go").status == "budget"


def test_a_dollar_cap_on_an_unpriced_model_is_refused():
    with ScriptedModel() as model, pytest.raises(ConfigError, match="needs the price"):
        Agent(model.endpoint, budget=Budget(usd=1)).run("Go")


@pytest.mark.parametrize("caps", [{"usd": -1}, {"tokens": "many"}, {"secs": float("nan")}])
def test_a_bad_cap_is_refused(caps):
    with pytest.raises(ConfigError, match="Budget"):
        Budget(**caps)


IMPATIENT = {"retry_first_secs": 0}


def test_a_discarded_reply_is_still_paid_for():
    start = 'data: {"type": "message_start", "message": {"usage": {"input_tokens": 1000}}}\n\n'
    script = [raw(start), reply("Hi", usage=Usage(1000, output=1))]
    with ScriptedModel(script, wire="anthropic", price={"input": 1, "output": 0}) as model:
        result = Agent(model.endpoint, config=Config(limits=IMPATIENT)).run("Go")
    assert result.cost == result.session.cost == pytest.approx(0.002)
    assert result.usage == result.session.usage == Usage(2000, output=1)


def test_replies_that_keep_breaking_off_cannot_pass_the_cap():
    def break_off(request):
        text = "word" * request.body["max_tokens"]
        return raw(f'data: {{"choices": [{{"delta": {{"content": "{text}"}}}}]}}\n\n', drop=True)

    budget = Budget(usd=0.3)
    with ScriptedModel(break_off, price=PRICE) as model:
        agent = Agent(model.endpoint, budget=budget, config=Config(limits=IMPATIENT))
        assert agent.run("Go").status == "budget"
    assert sum(request.body["max_tokens"] for request in model.requests) * 15e-6 < 0.3
    assert 0.25 < budget.spent_usd <= 0.3
    assert Session.load(agent.session.id).cost == pytest.approx(budget.spent_usd)
