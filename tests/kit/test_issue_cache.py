"""A field reuses the issues of an invalid value, but only for values that have the same ones."""

from collections.abc import Mapping
from typing import Annotated, Literal

import pytest

import agentproto as ap
from agentproto.kit import Length, Screen

from .helpers import format_issues, make_wrapper_model

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
State = Literal["open", "closed"]


class Text(str):
    pass


@pytest.mark.parametrize(("hint", "values"), [(int, ["a", "b"]), (State, ["x", "y"])])
def test_values_with_the_same_error_share_one_issue(hint, values):
    box = make_wrapper_model(hint)
    first, second = (ap.safe_parse(box, {"value": value}).issues[0] for value in values)
    assert first is second


@pytest.mark.parametrize(
    ("hint", "invalid_value", "valid_value"),
    [(State, "opem", "open"), (Annotated[str, Length(1)], Text(""), Text("a"))],
    ids=["option", "subclass"],
)
def test_valid_value_is_accepted_after_a_similar_invalid_one(hint, invalid_value, valid_value):
    box = make_wrapper_model(hint)
    assert not ap.safe_parse(box, {"value": invalid_value})
    assert ap.parse(box, {"value": valid_value}).value == valid_value


def test_limit_issue_is_not_reused_for_another_value_of_the_same_wrong_type():
    box = make_wrapper_model(Annotated[Mapping[str, int], Screen(entries=2)])
    assert format_issues(box, {"value": [1, 2, 3]}) == [
        "value: expected at most 2 entries [custom]"
    ]
    assert format_issues(box, {"value": [1]}) == [
        "value: expected an object, got an array [invalid_type]"
    ]
