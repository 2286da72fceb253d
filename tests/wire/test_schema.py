"""Tool schemas that servers refuse."""

import json

import pytest

from summonr.messages import Prefix, ToolSpec
from summonr.testing import ScriptedModel
from tests.wire.support import ADD, ask

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
DOUBLING = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": TEXT}


def thing(required=None, **properties):
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


@pytest.mark.parametrize(
    "schema, lowered",
    [
        ({}, thing()),
        ({"$schema": "x", "properties": {"a": TEXT}}, thing(a=TEXT)),
        (thing(a={"type": "array"}), thing(a={"type": "array", "items": {}})),
        (
            thing(a={"$ref": "#/$defs/A~1B", "description": "d"}) | {"$defs": {"A/B": TEXT}},
            thing(a=TEXT | {"description": "d"}),
        ),
        (thing(child={"$ref": "#"}), thing(child={"type": "object"})),
        (
            {
                "$ref": "#/definitions/N",
                "definitions": {"N": thing(next={"$ref": "#/definitions/N"})},
            },
            thing(next={"type": "object"}),
        ),
        (
            {
                "anyOf": [
                    thing(["a", "b"], a=TEXT, b=TEXT),
                    thing(["a"], a=NUMBER),
                    {"type": "null"},
                ]
            },
            thing(["a"], a={"anyOf": [TEXT, NUMBER]}, b=TEXT),
        ),
        (
            {"allOf": [thing(["a"], a=TEXT), thing(["b"], b=TEXT)]},
            thing(["a", "b"], a=TEXT, b=TEXT),
        ),
        (
            thing(definitions={"default": {"$ref": "x"}}),
            thing(definitions={"default": {"$ref": "x"}}),
        ),
    ],
)
def test_schema_subset(schema, lowered):
    before = json.dumps(schema)
    with ScriptedModel(["Hi"]) as model:
        ask(model.endpoint, prefix=Prefix("", (ToolSpec("t", "T.", schema),)))
    assert model.requests[0].body["tools"][0]["function"]["parameters"] == lowered
    assert json.dumps(schema) == before


def test_schema_subset_drops_and_names_what_cannot_be_lowered(wire):
    bad = {
        "remote": thing(a={"$ref": "other.json#/A"}),
        "dangling": thing(a={"$ref": "#/$defs/Gone"}),
        "scalar": TEXT,
        "malformed": {"properties": ["a"]},
        "huge": thing(a={"$ref": "#/$defs/0"}) | {"$defs": DOUBLING},
    }
    events, tools = [], [ToolSpec(name, "T.", schema) for name, schema in bad.items()]
    with ScriptedModel(["Hi"], wire=wire) as model:
        ask(model.endpoint, prefix=Prefix("", (*tools, ADD)), events=events)
    assert model.requests[0].tools == ["add"]
    assert [event.text.split()[2] for event in events if event.type == "notice"] == list(bad)
