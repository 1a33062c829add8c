"""Helpers that declare a model, or report the result of parsing a value."""

import copy
import dataclasses

import agentproto as ap
from agentproto.kit import model


def declare_model(name="M", options=None, /, **fields):
    """Declare a model. Each of `fields` is a type, or a (type, default) pair."""
    hints = {key: each[0] if type(each) is tuple else each for key, each in fields.items()}
    defaults = {key: each[1] for key, each in fields.items() if type(each) is tuple}
    return model(**options or {})(type(name, (), {"__annotations__": hints, **defaults}))


def make_wrapper_model(hint):
    return declare_model("Box", value=hint)


def format_issues(target_type, value):
    """Return the issues of `value` as strings."""
    result = ap.safe_parse(target_type, value)
    return [] if result else [str(issue) for issue in result.issues]


def accepts_only_first(target_type, valid_value, *invalid_values):
    """Return whether `target_type` accepts `valid_value` and rejects all `invalid_values`."""
    return bool(ap.safe_parse(target_type, valid_value)) and not any(
        ap.safe_parse(target_type, each) for each in invalid_values
    )


def parse_with_round_trips(target_type, value):
    """Parse `value`, and assert that copying and serializing the result preserve it."""
    validated = ap.parse(target_type, value)
    copies = [
        copy.copy(validated),
        copy.deepcopy(validated),
        dataclasses.replace(validated),
        ap.parse(target_type, validated),
    ]
    copies += [ap.parse(target_type, ap.to_dict(validated))]
    assert {repr(each) for each in copies} == {repr(validated)}
    assert ap.parse_json(target_type, ap.to_json(validated)) == validated
    return validated
