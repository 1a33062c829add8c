"""Answers to a form are validated against the agent's schema before they are sent."""

import json

import pytest

import agentproto as ap
from agentproto.adapters import ACP, ClaudeCode

from .acp_lines import make_rpc
from .claude_lines import make_control_request
from .support import make_elicitation_resolution

CHOICES = {"type": "array", "items": {"enum": ["a", "b", "c"]}}


@pytest.fixture(params=[ClaudeCode, ACP])
def adapter(request):
    return request.param()


def open_form(adapter, field_schema):
    schema = {"properties": {"field": field_schema}}
    if isinstance(adapter, ACP):
        adapter.feed(make_rpc("elicitation/create", 1, requestedSchema=schema))
    else:
        adapter.feed(make_control_request(subtype="elicitation", requested_schema=schema))


def answer_form(adapter, value):
    """Answer the open form's field with `value`, and return the value that the agent receives."""
    answer = {"fieldId": "field", "kind": "text", "value": str(value)}
    if isinstance(value, list):
        answer = {"fieldId": "field", "kind": "choice", "values": value}
    reply = json.loads(adapter.answer(make_elicitation_resolution(adapter.pending_request, answer)))
    result = reply["result"] if isinstance(adapter, ACP) else reply["response"]["response"]
    return result["content"]["field"]


@pytest.mark.parametrize(
    ("field_schema", "invalid_value", "valid_value", "message"),
    [
        ({"type": "integer"}, 1.5, 2, "a whole number"),
        ({"type": "integer", "minimum": 0}, -1, 0, "at least 0"),
        ({"type": "number", "maximum": 1.5}, 1.6, 1.5, "at most 1.5"),
        ({"minLength": 2}, "🎉", "🎉🎉", "at least 2 characters"),
        ({"maxLength": 2}, "abc", "ab", "at most 2 characters"),
        ({"pattern": r"\d{3}"}, "a12", "a123b", "the field's pattern"),
        ({"format": "date"}, "2027-02-30", "2027-02-28", "the format date"),
        ({"format": "date-time"}, "2027-02-28", "2027-02-28T10:00:00Z", "the format date-time"),
        ({"format": "email"}, "nobody", "a@example.com", "the format email"),
        ({"format": "uri"}, "no scheme", "https://example.com/", "the format uri"),
        (CHOICES | {"minItems": 2}, ["a"], ["a", "b"], "at least 2 items"),
        (CHOICES | {"maxItems": 1}, ["a", "b"], ["a"], "at most 1 items"),
    ],
)
def test_an_invalid_answer_leaves_the_form_open(
    adapter, field_schema, invalid_value, valid_value, message
):
    open_form(adapter, field_schema)
    with pytest.raises(ap.AgentProtocolValidationError, match=message) as raised:
        answer_form(adapter, invalid_value)
    [issue] = raised.value.issues
    assert issue.path == ("answers", 0, "values" if isinstance(invalid_value, list) else "value")
    assert adapter.flush() == []
    assert answer_form(adapter, valid_value) == valid_value


@pytest.mark.parametrize("field_schema", [{"pattern": "("}, {"format": "hostname"}])
def test_a_constraint_that_cannot_be_checked_is_left_to_the_agent(adapter, field_schema):
    open_form(adapter, field_schema)
    assert answer_form(adapter, "any text") == "any text"


@pytest.mark.parametrize("value", [True, {"size": 1}])
def test_numeric_bounds_apply_only_to_numbers(adapter, value):
    open_form(adapter, {"enum": [value], "minimum": 5})
    [option] = adapter.pending_request.fields[0].options
    assert answer_form(adapter, [option.value]) == value
