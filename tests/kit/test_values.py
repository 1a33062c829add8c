"""A user's model holds Python's values, and drops nothing that was declared."""

import enum
import json
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import field, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import pytest

import agentproto as ap
from agentproto.kit import (
    Codec,
    DeclarationError,
    Extra,
    Length,
    Null,
    Range,
    Screen,
    Strip,
    Wire,
    model,
)
from agentproto.kit.internal import JavaScript, JsonNumber, SafeInteger

from ..support import get_codes_and_paths
from .helpers import (
    accepts_only_first,
    declare_model,
    format_issues,
    make_wrapper_model,
    parse_with_round_trips,
)

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
SAFE = 2**53 - 1
LARGEST = 2**1024 - 2**970 - 1
UUID_TEXT = "e621e1f8-c36c-495a-93fc-0c247a3e6e5f"
Access = enum.Flag("Access", "READ WRITE RUN")
Bits = enum.IntFlag("Bits", "LOW")
Ejecting = enum.Flag("Ejecting", "LOW", boundary=enum.EJECT)


class Lamp(enum.Enum):
    ON = "on"
    OTHER = "other"

    @classmethod
    def _missing_(cls, value):
        return cls.OTHER if value else None


@pytest.mark.parametrize(
    ("hint", "wire", "validated", "text"),
    [
        (float, 1, 1.0, "1"),
        (float, SAFE + 2, float(SAFE + 1), str(SAFE + 1)),
        (float | None, 1, 1.0, "1"),
        (float | str, 1, 1.0, "1"),
        (Sequence[float], [1], (1.0,), "[1]"),
        (Mapping[str, float], {"a": 1}, frozendict(a=1.0), '{"a":1}'),
        (int | float, 1, 1, "1"),
        (int | float, 1.0, 1.0, "1"),
        (int | float, 2**64 + 1, 2**64 + 1, str(2**64 + 1)),
        (Sequence[float] | Sequence[int], [1], (1,), "[1]"),
        (int, 6.0, 6, "6"),
        (int, float(SAFE), SAFE, str(SAFE)),
        pytest.param(int, -LARGEST, -LARGEST, str(-LARGEST), id="the least int"),
        (JsonNumber, 1.0, 1, "1"),
        (JsonNumber, 1.5, 1.5, "1.5"),
        (JsonNumber, 1e16 - 2, 10**16 - 2, str(10**16 - 2)),
        (JsonNumber, 10**16, 1e16, str(10**16)),
        (JsonNumber, 2**60 + 1, 2**60 + 1, str(2**60 + 1)),
        (ap.JsonValue, [1.0, 0.5, 1e20, 1e21], (1, 0.5, 10**20, 1e21), f"[1,0.5,{10**20},1e+21]"),
        (Access, 5, Access.READ | Access.RUN, "5"),
        (Access, 0, Access(0), "0"),
        (Bits, 8, Bits(8), "8"),
        (Bits | int, -1, -1, "-1"),
        (Lamp, "on", Lamp.ON, '"on"'),
        (Lamp | None, "dimmed", Lamp.OTHER, '"other"'),
        (UUID, UUID_TEXT.upper(), UUID(UUID_TEXT), f'"{UUID_TEXT}"'),
        (date | str, "2026-01-01", date(2026, 1, 1), '"2026-01-01"'),
        (Literal[1] | float, 1.0, 1, "1"),
        (int | Null, None, ap.NULL, "null"),
        (Annotated[str, Strip(" "), Strip("-"), Length(1, 1)], " -a ", "a", '"a"'),
    ],
    ids=str,
)
def test_what_is_held_and_written(hint, wire, validated, text):
    box = make_wrapper_model(hint)
    parsed = parse_with_round_trips(box, {"value": wire})
    assert repr(parsed) == repr(box(value=wire)) == f"Box(value={validated!r})"
    assert ap.to_json(parsed) == f'{{"value":{text}}}'


@pytest.mark.parametrize(
    ("kind", "value", "issue"),
    [
        pytest.param(int, LARGEST + 1, "expected a finite number [not_finite]", id="too large"),
        (int, SAFE + 1.0, "expected a whole number this large in plain digits [invalid_type]"),
        (int, 0.5, "expected a whole number, got a fraction [invalid_type]"),
        (float, float("nan"), "expected a number, got NaN [invalid_type]"),
        (SafeInteger, SAFE + 1, f"expected at most {SAFE} [too_big]"),
        (Annotated[float, Range(1, 1)], 0.5, "expected at least 1 [too_small]"),
        (Annotated[str, Length(2)], "a", "expected at least 2 characters [too_small]"),
        (Annotated[str, Length(0, 1)], "🎉", "expected at most 1 character [too_big]"),
        (Access, 8, "expected a valid Access [invalid_enum_value]"),
        (Access, True, "expected a whole number, got a boolean [invalid_type]"),
        (Ejecting, 2, "expected a valid Ejecting [invalid_enum_value]"),
        (Bits, -1, "expected at least 0 [too_small]"),
        (Lamp, "", "expected a valid Lamp [invalid_enum_value]"),
        (Lamp, 3, 'expected a string or one of "on", "other", got a number [invalid_type]'),
        (date, "2026-02-30", "expected a valid date [invalid_string]"),
        (Literal["a"], 1, 'expected "a", got a number [invalid_literal]'),
        (Literal[1, 2], 3, "expected one of 1, 2, got another number [invalid_enum_value]"),
        (None, 0, "expected null, got a number [invalid_type]"),
        (bool, b"", "expected true or false, got a Python bytes [invalid_type]"),
    ],
    ids=str,
)
def test_what_is_refused(kind, value, issue):
    assert format_issues(kind, value) == [f"$: {issue}"]


@pytest.mark.parametrize(
    ("sent", "written"),
    [
        ("2023-11-04T14:56:49.277302595-07:00", "2023-11-04T14:56:49.277302-07:00"),
        ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00Z"),
        ("9999-12-31T23:59:59.9999999+00:00", "9999-12-31T23:59:59.999999Z"),
        ("2026-08-03t09:15:00.5z", "2026-08-03T09:15:00.500Z"),
        ("2026-08-03 09:15:00.0000001-00:00", "2026-08-03T09:15:00Z"),
        ("2016-12-31T15:59:60.5-08:00", "2016-12-31T15:59:59.999999-08:00"),
    ],
)
def test_the_times_that_services_send(sent, written):
    assert ap.to_dict(parse_with_round_trips(make_wrapper_model(datetime), {"value": sent})) == {
        "value": written
    }


def test_what_is_no_time():
    bad = [
        "2016-12-31T12:00:60Z",
        "2026-01-01T24:00:00Z",
        "2026-01-01T00:00Z",
        "2026-01-01T00:00:00",
    ]
    assert accepts_only_first(datetime, "2016-12-31T23:59:60Z", *bad)


@model
class Poll:
    weight: float
    choices: Mapping[str, int]
    rest: Annotated[Mapping[str, int], Extra()]


def test_a_mapping_keeps_its_order():
    text = f'{{"weight":1,"choices":{{"5":{2**64},"a":0,"1":0}},"9":0,"2":0}}'
    poll = parse_with_round_trips(Poll, json.loads(text))
    assert ap.to_json(poll) == text
    assert repr(pickle.loads(pickle.dumps(poll))) == repr(poll)
    assert type(poll.choices) is frozendict and json.dumps(poll.rest) == '{"9": 0, "2": 0}'


@pytest.mark.parametrize(
    "hint", [ap.JsonObject, ap.JsonValue, Annotated[Mapping[str, int], JavaScript()]]
)
def test_free_form_json_has_javascripts_order(hint):
    keys = ["a", "01", "4294967295", "٣", "1" * 5000, "4294967294", "10", "9"]
    validated = ap.parse(hint, dict.fromkeys(keys, 0))
    assert list(validated) == ["9", "10", "4294967294", *keys[:5]]


def test_so_has_what_is_written_with_no_type():
    assert ap.to_json({"2": Lamp.ON, "1": 1.0}) == '{"1":1,"2":"on"}'
    assert repr(ap.to_dict([Access.RUN, 1.0, ap.NULL])) == "[4, 1, None]"


def test_an_extra_key_cannot_stand_in_for_a_field():
    account = declare_model(
        role=str, rest=Annotated[Mapping[Annotated[str, Strip(" ")], str], Extra()]
    )
    assert ap.parse(account, {"role": "user", " a": "b"}).rest == {"a": "b"}
    assert format_issues(account, {"role": "user", " role": "admin"}) == [
        "role: is a field, not an extra [invalid_key]"
    ]
    assert get_codes_and_paths(ap.safe_parse(account, {"role": "user", "a": 1})) == [
        ("invalid_type", ("a",))
    ]


@pytest.mark.parametrize(
    ("style", "right", "other_style", "other"),
    [
        ("camelCase", "nextCursor", "snake_case", "next_cursor"),
        ("snake_case", "next_cursor", "camelCase", "nextCursor"),
    ],
)
def test_a_key_in_the_other_style_is_not_dropped(style, right, other_style, other):
    def page(unknown_keys="drop", **more):
        options = {"unknown_keys": unknown_keys, "wire_names": style}
        return declare_model("Page", options, next_cursor=(str | None, None), **more)

    advice = f"write '{right}', or give Page wire_names=\"{other_style}\""
    assert format_issues(page(), {other: "a"}) == [
        f"$: unknown key '{other}'; {advice} [unrecognized_keys]"
    ]
    assert ap.parse(page(), {other: "a", right: "b"}).next_cursor == "b"
    assert ap.to_dict(ap.parse(page("drop_any"), {other: "a"})) == {}
    assert ap.parse(page(old=Annotated[str, Wire(other)]), {other: "a"}).old == "a"
    assert ap.parse(page(rest=Annotated[ap.JsonObject, Extra()]), {other: "a"}).rest == {other: "a"}


def test_a_field_with_a_name_of_its_own_has_no_other_style():
    page = declare_model(
        "Page", {"unknown_keys": "drop"}, a_b=(Annotated[int, Wire("c")] | None, None)
    )
    assert ap.parse(page, {"a_b": 1, "aB": 1, None: 1}).a_b is None


def test_wire_name_of_one_word_has_no_lowercase_spelling():
    link_class = declare_model(
        "Link", {"unknown_keys": "drop"}, target=(Annotated[str, Wire("URL")] | None, None)
    )
    assert ap.parse(link_class, {"url": "a"}).target is None


def test_a_subclass_with_other_wire_names_is_not_taken_for_its_base():
    @model
    class Camel:
        full_name: str

    @model(wire_names="snake_case")
    class Snake(Camel):
        pass

    for kind in (Camel, Camel | int):
        assert format_issues(kind, Snake(full_name="a")) == [
            "$: expected Camel, got the model Snake [invalid_type]"
        ]
    either = make_wrapper_model(Camel | Snake)(value=Snake(full_name="a"))
    assert ap.to_json(either) == '{"value":{"full_name":"a"}}'


@pytest.mark.parametrize("hint", [ap.JsonValue, Sequence[Sequence[Sequence[str]]]])
def test_a_screen_counts_the_characters_in_nested_arrays(hint):
    shared = ["ab"]
    for value in ([[["ab"], ["c"]], [["def"]]], [[shared, shared], [shared]]):
        assert ap.safe_parse(Annotated[hint, Screen(characters=6)], value)
        assert format_issues(Annotated[hint, Screen(characters=5)], value) == [
            "$: expected at most 5 characters in all [custom]"
        ]


def test_what_a_codec_writes_is_checked():
    codec = Codec(Annotated[str, Length(1, 3)], read=Decimal, write=lambda price: f"{price:f}")
    box = make_wrapper_model(Annotated[Decimal, codec])
    assert ap.to_json(ap.parse(box, {"value": "1e2"})) == '{"value":"100"}'
    assert get_codes_and_paths(ap.safe_parse(box, {"value": "1e3"})) == [("too_big", ("value",))]
    with pytest.raises(ap.AgentProtocolValidationError, match="at most 3"):
        box(value=Decimal(1000))


def test_serializer_with_a_target_type_takes_the_result_of_a_codec():
    percent = Annotated[float, Codec(int, read=lambda n: n / 100, write=lambda x: round(x * 100))]
    assert ap.to_json([1], Sequence[percent]) == "[100]"
    assert ap.to_dict([1], Sequence[percent]) == [100]


def test_a_codec_for_a_float_takes_an_int_in_a_constructor():
    seconds = Annotated[float, Codec(int, read=lambda ms: ms / 1000, write=lambda s: s * 1000)]
    box = make_wrapper_model(seconds | str)
    assert ap.to_json(box(value=2)) == ap.to_json(box(value=2.0)) == '{"value":2000}'
    assert repr(ap.parse(box, {"value": 2000}).value) == "2.0"
    assert ap.to_json(box(value="never")) == '{"value":"never"}'


def test_a_default_is_held_as_a_given_value_is():
    options = declare_model(
        "Options",
        {"defaults": "fill"},
        heat=(float, 1),
        access=(Access, Access.RUN),
        days=(Sequence[date], field(default_factory=lambda: [date.min])),
    )
    expected = f"Options(heat=1.0, access={Access.RUN!r}, days=({date.min!r},))"
    assert repr(options()) == repr(ap.parse(options, {})) == expected


def test_a_plain_dataclass_is_written_with_pythons_values():
    plain = make_dataclass("Plain", [("scores", Mapping[str, float])], frozen=True)
    assert repr(ap.to_dict(plain({"2": 1, "1": 2}))) == "{'scores': {'2': 1.0, '1': 2.0}}"


def test_a_codec_whose_held_form_is_an_array_reads_the_wire_form_on_the_wire():
    words = Annotated[tuple[str, ...], Codec(str, read=lambda t: (*t.split(),), write=" ".join)]
    assert accepts_only_first(words, "a b", ("a", "b"))
    assert ap.to_json(make_wrapper_model(words)(value=("a", "b"))) == '{"value":"a b"}'


def test_two_codecs_for_one_class_cannot_be_told_apart():
    text, number = (
        Annotated[Decimal, Codec(kind, read=Decimal, write=kind)] for kind in (str, int)
    )
    with pytest.raises(DeclarationError, match="two members are parsed to Decimal"):
        ap.parse(text | number, 1)


def test_a_str_enum_stands_for_its_value_in_a_literal():
    assert ap.parse(Literal["a"], type("Text", (str,), {})("a")) == "a"


def test_a_key_in_no_style_is_dropped_when_a_field_is_absent():
    assert (
        ap.parse(declare_model("M", {"unknown_keys": "drop"}, a_b=(int, None)), {"c": 1}).a_b
        is None
    )
