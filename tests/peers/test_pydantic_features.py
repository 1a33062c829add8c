"""Aliases, markers and serialization modes inside pydantic."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated

import pytest

import agentproto as ap
from agentproto.kit import AllowNaive, Checked, Length, Prefer, SkipOnError, model

from ..kit.test_overlapping_unions import BOTH_KEYS, Filter, LanguageFilter, SchemeFilter, Symbol
from ..kit.test_recovery import Options, Update
from ..kit.test_toml import DOCUMENT, Lock, Tree

pydantic = pytest.importorskip("pydantic")


@model(unknown_keys="drop")
class Success:
    id: int


@model(unknown_keys="drop")
class Failure:
    id: int
    error: str


type SuccessAlias = Success


@pytest.mark.parametrize("is_union_first", [False, True])
def test_alias_that_is_used_twice_drops_no_key(is_union_first):
    fields = [("first", (SuccessAlias, ...)), ("reply", (SuccessAlias | Failure, ...))]
    exchange_class = pydantic.create_model("E", **dict(fields[:: -1 if is_union_first else 1]))
    wire = {"first": {"id": 1}, "reply": {"id": 2, "error": "timeout"}}
    assert exchange_class.model_validate(wire).reply == Failure(id=2, error="timeout")


def test_serialize_as_any_writes_wire_names():
    job_class = pydantic.create_model("Job", resume=ap.AgentSessionBinding, extra=object)
    binding = {"conversationId": "c1"}
    job = job_class(resume=binding, extra=[ap.parse(ap.AgentSessionBinding, binding)])
    expected = {"resume": binding, "extra": [binding]}
    assert job.model_dump(serialize_as_any=True) == expected
    assert job.model_dump_json() == ap.to_json(expected)


@pytest.mark.parametrize(
    ("target_type", "wire"),
    [
        (Annotated[Filter, Prefer(SchemeFilter)], BOTH_KEYS),
        (Annotated[Filter, Prefer(LanguageFilter)], BOTH_KEYS),
        (Annotated[Filter, Prefer(SchemeFilter)] | None, BOTH_KEYS),
        (Annotated[Filter, Prefer(SchemeFilter)] | Symbol, BOTH_KEYS),
        (Update, {"kind": "teleport", "symbols": [{"name": "a"}, 5]}),
        (Options, {"type": "options", "retryCount": 3}),
        (Lock, DOCUMENT),
        (Annotated[Tree, Checked()], [1, [2]]),
        (Annotated[Mapping[str, int], Length(1)], {"a": 1}),
        (Annotated[datetime, AllowNaive()], "2026-03-02T08:30:00"),
        (Annotated[Sequence[Annotated[Symbol, SkipOnError()]], Checked()], [{"name": "a"}, 5]),
    ],
)
def test_result_and_text_are_those_of_the_kit(target_type, wire):
    adapter = pydantic.TypeAdapter(target_type)
    expected = ap.parse(target_type, wire)
    validated = adapter.validate_python(wire)
    assert validated == expected
    assert adapter.dump_python(validated, mode="json") == ap.to_dict(expected, target_type)
    assert adapter.json_schema()


@pytest.mark.parametrize(
    ("hint", "valid_value", "invalid_value"),
    [
        (Annotated[str, Length(2)], "ab", "a"),
        (ap.AgentJsonValue, 1, {"constructor": 1}),
        (Annotated[datetime, AllowNaive()], "2026-03-02T08:30:00", "2026-03-02"),
        (Annotated[int, pydantic.Field(gt=0)], 1, 0),
    ],
)
def test_checked_keeps_the_annotations_before_it(hint, valid_value, invalid_value):
    job_class = pydantic.create_model("Job", value=(Annotated[hint, Checked()], ...))
    assert job_class(value=valid_value).model_dump(mode="json") == {"value": valid_value}
    with pytest.raises(pydantic.ValidationError):
        job_class(value=invalid_value)


def test_marker_that_pydantic_cannot_honor_raises():
    with pytest.raises(ap.kit.DeclarationError, match="SkipOnError"):
        pydantic.TypeAdapter(Sequence[Annotated[Symbol, SkipOnError()]]).validate_python([])


def test_ambiguous_value_is_not_written():
    selector_class = model(type("Selector", (), {"__annotations__": {"filter": Filter}}))
    selector = selector_class(filter=LanguageFilter(**BOTH_KEYS))
    with pytest.raises(ValueError, match="cannot be written"):
        pydantic.TypeAdapter(selector_class).dump_json(selector)
