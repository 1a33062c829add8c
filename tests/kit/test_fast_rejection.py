"""A hot parser interprets only the invalid parts of a value, and reports the same issues."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Literal

import pytest

import agentproto as ap
from agentproto.kit import model, warmup
from agentproto.kit.internal import MAX_DEPTH, parse_decoded
from agentproto.kit.validators.models import ModelValidator

pytest.importorskip("agentproto.kit.speedups")


@model
class Row:
    id: int
    state: Literal["open", "closed"]


@model
class Page:
    rows: Sequence[Row]


@model
class Tree:
    children: Sequence[Tree]


@pytest.fixture
def interpreted_keys(monkeypatch):
    """Return the list of the keys that the validators interpret from now on."""
    keys = []
    validate_fields = ModelValidator.validate_fields

    def record_keys(self, data, fields, values, union_cache):
        keys.extend(field.key for field in fields)
        return validate_fields(self, data, fields, values, union_cache)

    monkeypatch.setattr(ModelValidator, "validate_fields", record_keys)
    monkeypatch.setattr(warmup, "WARM_UP_VALUE_COUNT", 0)
    return keys


@pytest.mark.parametrize("parse", [ap.parse, parse_decoded])
def test_only_the_invalid_items_are_interpreted(parse, interpreted_keys):
    @model
    class Item:
        id: int
        day: datetime.date

    @model
    class Items:
        array: Sequence[Item]
        mapping: Mapping[str, Item]

    valid = {"id": 1, "day": datetime.date(2026, 8, 3)}
    invalid = valid | {"id": "1"}
    value = {"array": [valid] * 50 + [invalid], "mapping": {"a": valid, "b": invalid}}
    with pytest.raises(ap.AgentProtocolValidationError) as raised:
        parse(Items, value)
    paths = [issue.path for issue in raised.value.issues]
    assert paths == [("array", 50, "id"), ("mapping", "b", "id")]
    assert interpreted_keys == ["array", "mapping", "id", "id"]


def test_cached_issues_have_the_suggestion_for_each_value():
    def get_message(state):
        [issue] = ap.safe_parse(Page, {"rows": [{"id": 1, "state": state}]}).issues
        assert issue.path == ("rows", 0, "state")
        return issue.message.removeprefix('expected one of "open", "closed", got ')

    for _ in range(2):
        assert get_message("x") == "another string"
        assert get_message("opem") == "another string (did you mean 'open'?)"
        assert get_message("close") == "another string (did you mean 'closed'?)"
        assert get_message(1) == "a number"
        assert ap.safe_parse(Row, {"id": "1", "state": "open"}).issues[0].path == ("id",)


@pytest.mark.parametrize("depth", [MAX_DEPTH // 2, MAX_DEPTH // 2 + 1])
def test_limits_are_checked_before_an_invalid_value_is_interpreted(depth, interpreted_keys):
    tree = {"children": None}
    for _ in range(depth - 1):
        tree = {"children": [tree]}
    [issue] = ap.safe_parse(Tree, tree).issues
    assert issue.code == ("custom" if depth > MAX_DEPTH // 2 else "invalid_type")
