import pytest

from summonr.extend.form_field import FormField


@pytest.mark.parametrize(
    ("schema", "options", "default", "value", "wrong"),
    [
        (
            {"type": "boolean", "default": False},
            {"true": "yes", "false": "no"},
            "false",
            False,
            "x",
        ),
        ({"type": "number", "default": 0}, {}, "0", 0, "some"),
        ({"enum": ["1"], "enumNames": ["One"], "default": "1"}, {"1": "One"}, "1", "1", "One"),
        ({"oneOf": [{"const": "a", "title": "A"}], "default": "a"}, {"a": "A"}, "a", "a", "b"),
        (
            {"type": "array", "items": {"enum": ["a", "b"]}, "default": ["a", "b"]},
            {"a": "a", "b": "b"},
            "a, b",
            ["a", "b"],
            "a, c",
        ),
    ],
)
def test_a_field_reads_its_default_back_and_refuses_the_rest(
    schema, options, default, value, wrong
):
    (field,) = FormField.each({"properties": {"x": schema}, "required": ["x"]})
    assert (field.options, field.default, field.value(default)) == (options, default, value)
    assert field.problem(default) is None and field.problem(wrong) and field.problem("")
