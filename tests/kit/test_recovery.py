"""`DefaultOnError`, `SkipOnError` and `omit_defaults`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import pytest

import agentproto as ap
from agentproto.kit import DeclarationError, DefaultOnError, Length, Prefer, SkipOnError, model
from agentproto.kit.internal import MAX_DEPTH, MAX_VALUES

from .helpers import declare_model, format_issues, parse_with_round_trips

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")


@model
class Symbol:
    name: str


@model(defaults="fill")
class Update:
    kind: Annotated[Literal["read", "other"], DefaultOnError()] = "other"
    target: Annotated[Symbol | None, DefaultOnError()] = None
    symbols: Sequence[Annotated[Symbol, SkipOnError()]] = ()


@pytest.mark.parametrize("invalid_value", ["teleport", None, 5, {"name": 5}, [[]]])
def test_invalid_field_counts_as_absent(invalid_value):
    assert ap.parse(Update, {"kind": invalid_value, "target": invalid_value}) == Update()


def test_valid_field_is_kept():
    update = parse_with_round_trips(Update, {"kind": "read", "target": {"name": "a"}})
    assert update == Update(kind="read", target=Symbol(name="a"))


def test_invalid_item_is_dropped_but_an_invalid_array_is_rejected():
    symbols = [{"name": "a"}, {"name": 5}, None, {"name": "b"}]
    assert ap.parse(Update, {"symbols": symbols}).symbols == (Symbol(name="a"), Symbol(name="b"))
    assert format_issues(Update, {"symbols": 5}) == [
        "symbols: expected an array, got a number [invalid_type]"
    ]


@pytest.mark.parametrize("arguments", [{"kind": "teleport"}, {"target": 5}, {"symbols": [5]}])
def test_constructor_rejects_an_invalid_value(arguments):
    with pytest.raises(ap.AgentProtocolValidationError):
        Update(**arguments)


def test_minimum_length_applies_to_the_remaining_items():
    numbers = Annotated[Sequence[Annotated[int, SkipOnError()]], Length(2)]
    assert ap.parse(numbers, [1, "a", 2]) == (1, 2)
    assert not ap.safe_parse(numbers, [1, "a"])


def test_limits_on_the_whole_value_are_not_suppressed():
    nested_value = []
    for _ in range(MAX_DEPTH + 1):
        nested_value = [nested_value]
    field_type = Annotated[Sequence[ap.JsonValue] | None, DefaultOnError()]
    assert not ap.safe_parse(declare_model(data=(field_type, None)), {"data": nested_value})
    assert not ap.safe_parse(Sequence[Annotated[ap.JsonValue, SkipOnError()]], [nested_value])
    small_model = declare_model("Small", {"max_bytes": 20}, data=(field_type, None))
    assert not ap.safe_parse(small_model, {"data": ["x" * 20]})


@pytest.mark.parametrize("with_and_without_speedups", ["plain"], indirect=True)
def test_skipped_items_count_towards_the_value_limit():
    numbers = Annotated[Sequence[Annotated[int, SkipOnError()]], Length(0, 2)]
    assert format_issues(numbers, [None] * (MAX_VALUES + 1)) == [
        f"$: expected at most {MAX_VALUES} values in all [custom]"
    ]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (Annotated[int, DefaultOnError()], "needs a field that may be absent"),
        ((Annotated[int, DefaultOnError()], 1), "needs a field that may be absent"),
        (Annotated[int, SkipOnError()], "SkipOnError"),
        (Mapping[str, Annotated[int, SkipOnError()]], "SkipOnError"),
        (Sequence[Annotated[int, SkipOnError()] | None], "SkipOnError"),
        (Sequence[Annotated[int, DefaultOnError()]], "DefaultOnError"),
    ],
    ids=str,
)
def test_misplaced_marker_raises(field, message):
    with pytest.raises(DeclarationError, match=message):
        ap.parse(declare_model(count=field), {})


def test_member_that_discards_a_value_loses_to_one_that_accepts_it():
    tolerant_class = declare_model("Tolerant", code=(Annotated[int | None, DefaultOnError()], None))
    text_class = declare_model("Text", code=str, note=(str | None, None))
    union = Annotated[tolerant_class | text_class, Prefer(tolerant_class)]
    assert ap.parse(union, {"code": "a"}) == text_class(code="a")
    assert ap.parse(union, {"code": []}) == tolerant_class()
    arrays = Sequence[Annotated[int, SkipOnError()]] | Sequence[str]
    assert ap.parse(arrays, ["a"]) == ("a",)
    assert ap.parse(arrays, [1, "a"]) == (1,)
    assert ap.parse(Sequence[arrays] | Sequence[Sequence[int | str]], [[1, "a"]]) == ((1, "a"),)


def test_tolerant_member_that_discards_nothing_keeps_its_rank():
    integers = Sequence[Annotated[int, SkipOnError()]]
    [number] = ap.parse(Annotated[integers | Sequence[float], Prefer(integers)], [1])
    assert type(number) is int


def test_members_may_all_discard_the_same_object():
    first = Sequence[Annotated[int | bool, SkipOnError()]]
    second = Sequence[Annotated[int | str, SkipOnError()]]
    assert ap.parse(first | second, [1, {"name": "a"}]) == (1,)


def test_schema_describes_the_canonical_form():
    properties = ap.json_schema_of(Update)["properties"]
    assert properties["kind"]["enum"] == ["other", "read"]
    assert properties["symbols"]["items"] == {"$ref": "#/$defs/Symbol"}


@model(defaults="fill", omit_defaults=True)
class Options:
    type: Literal["options"] = "options"
    retry_count: int = 3
    level: int | bool = 0
    tags: Sequence[str] = ()
    labels: Mapping[str, str] = dataclasses.field(default_factory=frozendict)


@pytest.mark.parametrize(
    "wire",
    [{}, {"retryCount": 4}, {"level": False}, {"tags": ["a"]}, {"labels": {"a": "b"}}],
    ids=str,
)
def test_only_tags_and_changed_fields_are_written(wire):
    wire = {"type": "options", **wire}
    options = parse_with_round_trips(Options, {"retryCount": 3, "tags": []} | wire)
    assert repr(ap.to_dict(options)) == repr(wire)
    assert ap.to_json(options) == ap.to_json(wire)


def test_value_that_equals_the_default_but_has_another_type_is_written():
    options = {"defaults": "fill", "omit_defaults": True}
    scale_class = declare_model("Scale", options, ratio=(int | float, 1))
    assert ap.to_json(scale_class(ratio=1.0)) == '{"ratio":1}'


def test_value_from_a_factory_that_may_vary_is_written():
    counter = iter(range(1000))
    field = dataclasses.field(default_factory=lambda: next(counter))
    ticket_class = declare_model("T", {"defaults": "fill", "omit_defaults": True}, id=(int, field))
    ticket = ticket_class()
    assert ap.to_dict(ticket) == {"id": ticket.id}


def test_omit_defaults_needs_defaults_to_be_filled():
    with pytest.raises(DeclarationError, match='needs defaults="fill"'):
        declare_model("M", {"omit_defaults": True}, count=(int, 1))
