"""The features that TOML data needs, in both directions."""

import enum
import tomllib
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pytest

import agentproto as ap
from agentproto.kit import AllowNaive, Codec, Length, Prefer, Screen, Wire, model
from agentproto.kit.internal import MAX_DEPTH

from .helpers import declare_model, format_issues, parse_with_round_trips

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")

type Scalar = str | bool | int | float | Annotated[datetime, AllowNaive()] | date | time
type TomlValue = Annotated[Scalar | Sequence[TomlValue] | Mapping[str, TomlValue], Prefer(str)]
type Tree = int | Sequence[Tree]


@model(wire_names="kebab-case")
class Lock:
    lock_version: str
    upload_time: datetime
    hashes: Annotated[Mapping[str, str], Length(1)]
    tool: Mapping[str, TomlValue]


DOCUMENT = tomllib.loads("""
    lock-version = "1.0"
    upload-time = 2026-03-01T10:00:00Z
    hashes = {sha256 = "ab"}
    [tool.builder]
    runs = [{at = 2026-03-02T08:30:00, label = "2026-03-02T08:30:00Z", ratio = 1.0, 10 = 1, 2 = 2}]
    window = [2026-03-02, 08:30:00.5, true]
""")


def test_document_round_trips_with_its_types_and_key_order():
    written = ap.to_dict(ap.parse(Lock, DOCUMENT), native_types=(datetime, date, time))
    assert repr(written) == repr(DOCUMENT)


def test_only_the_listed_types_stay_native():
    written = ap.to_dict(ap.parse(Lock, DOCUMENT), native_types=(time,))
    assert written["upload-time"] == "2026-03-01T10:00:00Z"
    assert written["tool"]["builder"]["window"] == ["2026-03-02", time(8, 30, 0, 500000), True]


def test_native_types_apply_to_models_in_plain_containers():
    release = declare_model(day=date)(day=date(2026, 3, 2))
    assert ap.to_dict({"a": [release]}, native_types=(date,)) == {"a": [{"day": release.day}]}


def test_enum_may_stay_native_unless_its_value_would_be_ambiguous():
    level = enum.Enum("Level", {"LOW": "low", "HIGH": "high"})
    enum_class = declare_model(level=level)
    instance = enum_class(level=level.LOW)
    assert ap.to_dict(instance, native_types=(level,)) == {"level": level.LOW}
    union = enum_class | declare_model(level=Literal["low", "high"])
    with pytest.raises(ap.AgentProtocolValidationError, match="ambiguous"):
        ap.to_dict(instance, union, native_types=(level,))


def test_native_types_apply_inside_a_union_of_overlapping_members():
    days = [date(2026, 3, 2)]
    assert ap.to_dict(days, Sequence[date] | Sequence[int], native_types=(date,)) == days


def test_schema_accepts_the_written_document():
    jsonschema.validate(ap.to_dict(ap.parse(Lock, DOCUMENT)), ap.json_schema_of(Lock))


def test_length_bounds_the_entries_of_a_mapping():
    mapping_type = Annotated[Mapping[str, int], Length(1, 2)]
    assert ap.safe_parse(mapping_type, {}).issues[0].code == "too_small"
    assert ap.safe_parse(mapping_type, {"a": 1, "b": 2, "c": 3}).issues[0].code == "too_big"
    assert ap.parse(mapping_type, {"a": 1}) == {"a": 1}
    schema = ap.json_schema_of(mapping_type)
    assert (schema["minProperties"], schema["maxProperties"]) == (1, 2)


def test_recursive_alias_reports_paths_and_limits_depth():
    assert ap.parse(Tree, [1, [2, []]]) == (1, (2, ()))
    assert ap.safe_parse(Tree, [1, [2, ["a"]]]).issues[0].path == (1, 1, 0)
    nested_value = 1
    for _ in range(MAX_DEPTH):
        nested_value = [nested_value]
    assert ap.to_json(ap.parse(Tree, nested_value), Tree).count("[") == MAX_DEPTH
    assert not ap.safe_parse(Tree, [nested_value])
    cyclic_value = []
    cyclic_value.append(cyclic_value)
    assert not ap.safe_parse(Tree, cyclic_value)


@pytest.mark.parametrize("value", ["2026-03-02T08:30:00", datetime(2026, 3, 2, 8, 30)])
def test_datetime_without_an_offset_needs_allow_naive(value):
    assert not ap.safe_parse(datetime, value)
    run_class = declare_model(at=Annotated[datetime, AllowNaive()])
    assert ap.to_dict(parse_with_round_trips(run_class, {"at": value})) == {
        "at": "2026-03-02T08:30:00"
    }


def test_time_may_have_an_offset():
    assert ap.parse(time, "08:30:00") == time(8, 30)
    assert ap.parse(time, "08:30:00Z") == time(8, 30, tzinfo=UTC)
    for value in ("24:00:00", "0830", "08:30"):
        assert not ap.safe_parse(time, value)


KEYS = {
    "camelCase": "requiresPython",
    "snake_case": "requires_python",
    "kebab-case": "requires-python",
}


@pytest.mark.parametrize("style", KEYS)
@pytest.mark.parametrize("has_wire_name", [False, True])
def test_drop_rejects_the_key_of_a_field_in_another_style(style, has_wire_name):
    hint = Annotated[str | None, Wire(KEYS[style])] if has_wire_name else str | None
    options = {"unknown_keys": "drop", "wire_names": "camelCase" if has_wire_name else style}
    project_class = declare_model("Project", options, requires_python=(hint, None))
    for key in KEYS.values():
        issues = format_issues(project_class, {key: "3.15", "unrelated-key": 1})
        assert bool(issues) == (key != KEYS[style]), key


def test_wire_name_that_starts_with_a_symbol_has_no_other_style():
    field = (Annotated[int | None, Wire("_meta")], None)
    project_class = declare_model("Project", {"unknown_keys": "drop"}, meta=field)
    assert ap.parse(project_class, {"Meta": 1, "-meta": 1}) == project_class()


UNIX_TIME = Codec(
    int,
    read=lambda seconds: datetime.fromtimestamp(seconds, UTC),
    write=lambda timestamp: int(timestamp.timestamp()),
)


def test_target_type_applies_a_codec_outside_any_model():
    target_type = Mapping[str, Annotated[datetime, UNIX_TIME]]
    parsed = ap.parse(target_type, {"created": 5})
    assert ap.to_json(parsed, target_type) == '{"created":5}'
    assert ap.to_dict(parsed, target_type) == {"created": 5}
    assert ap.to_dict(parsed, target_type, native_types=(datetime,)) == dict(parsed)


def test_value_is_validated_as_the_target_type():
    for write in (ap.to_json, ap.to_dict):
        with pytest.raises(ap.AgentProtocolValidationError, match=r"\[1\]: expected"):
            write([1, "a"], Sequence[int])


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        (datetime(2026, 3, 2, tzinfo=UTC), "2026-03-02 00:00:00+00:00"),
        (datetime(2026, 3, 2, tzinfo=UTC, fold=1), "2026-03-02 00:00:00+00:00"),
        (datetime(2026, 3, 2, fold=1), "2026-03-02 00:00:00"),
        (datetime(2026, 3, 2, tzinfo=timezone(timedelta(), "GMT")), "2026-03-02 00:00:00+00:00"),
    ],
)
def test_an_instance_is_parsed_as_its_text_would_be(timestamp, expected):
    parsed = ap.parse(Annotated[datetime, AllowNaive()] | date, timestamp)
    assert repr(parsed) == repr(datetime.fromisoformat(expected))
    if timestamp.tzinfo:
        assert repr(ap.parse(datetime, timestamp)) == repr(parsed)


@pytest.mark.parametrize("value", [date(2026, 3, 2), time(8, 30), time(8, 30, tzinfo=UTC)], ids=str)
def test_a_normalized_instance_is_not_copied(value):
    assert ap.parse(type(value), value) is value


@pytest.mark.parametrize("member", [time, Annotated[time, Screen()]])
def test_a_native_value_is_written_even_if_its_text_would_be_ambiguous(member):
    target_type = member | Annotated[Path, Codec(str, read=Path, write=str)]
    assert ap.to_dict(time(8, 30), target_type, native_types=(time,)) == time(8, 30)
    with pytest.raises(ap.AgentProtocolValidationError, match="ambiguous"):
        ap.to_dict(time(8, 30), target_type)
