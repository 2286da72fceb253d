"""Think tags on the chat wire, and Copilot's headers."""

from dataclasses import replace

import pytest

from summonr import Endpoint
from summonr.messages import Message, Reasoning
from summonr.testing import ScriptedModel, call, reply
from tests.wire.support import PNG, ask, converse, of_type


@pytest.mark.parametrize("step", [1, 3, 99])
@pytest.mark.parametrize(
    ("content", "cut", "thought", "said"),
    [
        ("<think>a < b</think>\n\nYes", False, "a < b", "Yes"),
        ("\n<think></think>\n  x</think>", False, "", "  x</think>"),
        ("<think>so far</th", True, "so far</th", ""),
        ("<think> is a tag <", False, "", "<think> is a tag <"),
        (" \n ", False, "", " \n "),
        ("Use <think>x</think>", False, "", "Use <think>x</think>"),
        (" <thing>", False, "", " <thing>"),
        ("<thi", False, "", "<thi"),
    ],
)
def test_only_leading_think_tags_become_reasoning(step, content, cut, thought, said):
    deltas, events = [content[at : at + step] for at in range(0, len(content), step)], []
    message = ask(ScriptedModel([reply(deltas, cut=cut)]).endpoint, events=events).message
    assert "".join(p.text for p in message.parts if isinstance(p, Reasoning)) == thought
    assert message.text == "".join(event.text for event in of_type(events, "text")) == said


def test_tagged_reasoning_goes_back_in_its_tags_only_beside_a_call():
    calling = reply("<think>add</think>On it", calls=[call("add", a=1)])
    model = ScriptedModel([calling, "<think>three</think>3", "Bye"])
    converse(model.endpoint, rounds=3)
    sent = [m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "assistant"]
    assert sent == ["<think>add</think>\n\nOn it", "3"]


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_copilot_is_told_who_began_a_request_and_whether_it_has_images(wire):
    model = ScriptedModel([call("add", a=1), "3", "Bye", "A dot", "Unseen"], wire=wire)
    copilot = replace(Endpoint.named("copilot"), base_url=model.url, api_key="k", wire=wire)
    converse(copilot, rounds=3)
    ask(copilot, [Message.user("Look", PNG)])
    ask(replace(copilot, vision=False), [Message.user("Look", PNG)])
    headers = [request.headers for request in model.requests]
    assert [h["x-initiator"] for h in headers] == ["user", "agent", "user", "user", "user"]
    assert [h.get("copilot-vision-request") for h in headers] == [None, None, None, "true", None]
