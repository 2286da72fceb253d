import asyncio
import enum
import json
from datetime import date
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from summonr import Agent, Config, ConfigError, Policy, ToolContext, ToolError, tool
from summonr.testing import ScriptedModel, call, reply
from tests.support import PNG


def outcome(function, request, **options):
    """What the model is told when it makes `request`."""
    with ScriptedModel([request, "Done."]) as model:
        Agent(model.endpoint, tools=[function], **options).run("Go")
    return next(m.text for m in model.requests[1].messages if m.role == "tool")


def add(a: int, b: int = 1) -> int:
    """Add two integers.

    Args:
        a: The first,
            which is needed.
        b: The second.
    """
    return a + b


class Colour(enum.Enum):
    RED = "red"


class Ticket(BaseModel):
    number: int
    due: date | None = None


def test_a_schema_comes_from_the_signature_and_docstring():
    spec = tool(add).spec
    assert (spec.name, spec.description) == ("add", "Add two integers.")
    assert spec.parameters == {
        "type": "object",
        "properties": {
            "a": {"type": "integer", "description": "The first, which is needed."},
            "b": {"type": "integer", "description": "The second."},
        },
        "required": ["a"],
    }
    assert tool(add)(1, 2) == 3


def test_rich_arguments_are_converted():
    def file(
        tickets: list[Ticket], colour: Colour, at: Path, n: Annotated[int, Field(gt=0)]
    ) -> str:
        return f"{tickets[0].due.year} {colour.name} {at.suffix} {n}"

    arguments = {"tickets": [{"number": 1, "due": "2030-01-02"}], "colour": "red", "at": "a.py"}
    assert outcome(file, call("file", arguments, n=2)) == "2030 RED .py 2"
    assert "greater than 0" in outcome(file, call("file", arguments, n=0))


def test_a_type_with_no_schema_is_refused_at_once():
    def use(lock: asyncio.Lock): ...

    with pytest.raises(ConfigError, match="no JSON Schema"):
        tool(use)


@pytest.mark.parametrize(
    ("request_", "told"),
    [
        (call("add", a="2", b=None), "3"),
        (call("add", a="two"), "Bad argument 'a'"),
        (call("add"), "Missing argument: a"),
        (call("add", a=1, c=2), "Unknown argument 'c'"),
        (call("add", "[1]"), "not a JSON object"),
        (call("ad", a=1), "Did you mean 'add'"),
        (reply(calls=[call("add", '{"a": 1')], cut=True), "cut off"),
    ],
)
def test_bad_arguments_go_back_to_the_model(request_, told):
    assert told in outcome(add, request_)


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ("text", "text"),
        (None, "(no output)"),
        ({"a": [1, date(2030, 1, 2)]}, '{"a":[1,"2030-01-02"]}'),
        ([Ticket(number=1)], '[{"number":1,"due":null}]'),
        (range(3), "range(0, 3)"),
        ("poison \ud83d", "poison ?"),
        ({"poison": "\ud83d"}, "poison"),
    ],
)
def test_whatever_a_tool_returns_becomes_text(value, told):
    assert told in outcome(tool(lambda: value, name="get"), call("get"))


def test_a_tool_can_return_an_image():
    with ScriptedModel([call("shot"), "Seen."]) as model:
        Agent(model.endpoint, tools=[tool(lambda: ["A chart", PNG], name="shot")]).run("Go")
    assert [i.data for m in model.requests[1].messages for i in m.images] == [PNG]


@pytest.mark.parametrize(
    ("error", "told"),
    [(KeyError("x"), "KeyError: 'x'"), (ToolError("No."), "No."), (SystemExit(2), "SystemExit: 2")],
)
def test_an_exception_becomes_an_error_result(error, told):
    async def broken():
        raise error

    assert outcome(broken, call("broken")) == told


def test_a_huge_result_keeps_its_head_and_tail():
    told = outcome(tool(lambda: f"head{'é' * 5_000_000}tail", name="get"), call("get"))
    assert told.startswith("head") and told.endswith("tail") and "bytes cut" in told
    assert len(told.encode()) < Config().limit.result_bytes + 100


def test_a_round_of_many_results_is_bounded_as_a_whole():
    with ScriptedModel([[call("get")] * 20, "Done."]) as model:
        Agent(model.endpoint, tools=[tool(lambda: "x" * 60_000, name="get")]).run("Go")
    assert len(model.requests[1].data) < Config().limit.round_bytes + 20_000


def test_reads_run_together_and_writes_in_order():
    barrier, order = asyncio.Barrier(2), []

    @tool(read_only=True)
    async def look(name: str):
        await barrier.wait()
        order.append(name)

    async def change(name: str, pause: float):
        await asyncio.sleep(pause)
        order.append(name)

    calls = [call("change", name="a", pause=0.02), call("change", name="b", pause=0)]
    calls += [call("look", name="c"), call("look", name="c")]
    with ScriptedModel([calls, "Done."]) as model:
        Agent(model.endpoint, tools=[look, change]).run("Go")
    assert order == ["a", "b", "c", "c"]


def test_a_tool_can_ask_for_its_context(workspace):
    def where(context: ToolContext) -> str:
        return str(context.workspace)

    assert tool(where).spec.parameters["properties"] == {}
    assert outcome(where, call("where")) == str(workspace)


async def yes(approval):
    return True


@pytest.mark.parametrize(
    ("approve", "runs"),
    [
        (None, False),
        (lambda _: False, False),
        (lambda _: 1 / 0, False),
        (lambda _: "no", False),
        (yes, True),
    ],
)
def test_ci_result_lists_calls_that_were_not_approved(approve, runs):
    with ScriptedModel([call("add", a=1), "Done."]) as model:
        agent = Agent(model.endpoint, tools=[add], policy=Policy(ask=["add"]), approve=approve)
        result = agent.run("Go")
    assert (model.requests[1].last == "2") is runs
    denied = [json.loads(json.dumps(approval.to_dict())) for approval in result.denied]
    assert [(d["tool"], d["arguments"], d["session"]) for d in denied] == (
        [] if runs else [("add", {"a": 1}, agent.session.id)]
    )


def test_a_secret_in_nested_arguments_is_in_no_event(monkeypatch):
    monkeypatch.setenv("A_TOKEN", secret := "Zq8Xv3Kp7Lm2Wn9Rt4Yb")

    def fetch(headers: dict): ...

    seen = []
    outcome(fetch, call("fetch", headers={"auth": [secret]}), on_event=seen.append)
    assert "auth" in repr(seen) and secret not in repr(seen)


def test_a_tool_that_awaits_a_cancelled_task_fails_alone():
    async def wait():
        (task := asyncio.create_task(asyncio.sleep(9))).cancel()
        await task

    assert "cancelled" in outcome(wait, call("wait"))


def test_a_generator_cannot_be_a_tool():
    def lines():
        yield "one"

    with pytest.raises(ConfigError, match="generator"):
        tool(lines)
