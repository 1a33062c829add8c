"""Usual values skip the slow ways. Each test breaks a slow way, and shows that it is not taken."""

import dataclasses
import enum
import json
import typing
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Literal

import pytest

import agentproto as ap
from agentproto.kit import (
    Length,
    Null,
    Screen,
    annotations,
    api,
    issues,
    json_decoding,
    json_encoding,
    markers,
    model,
    rule,
    screen,
    warmup,
)
from agentproto.kit.builder import build_validator, get_model_validator
from agentproto.kit.internal import MAX_VALUES
from agentproto.kit.validators import base, containers, models, scalars, union_selection, unions

from .helpers import declare_model, make_wrapper_model

pytestmark = [
    pytest.mark.usefixtures("with_and_without_speedups"),
    pytest.mark.parametrize("with_and_without_speedups", ["plain"], indirect=True),
]


@pytest.fixture
def forbid(monkeypatch):
    def forbid(owner, name):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was called"))

    return forbid


def test_clean_text_is_scanned_once(forbid):
    forbid(json_decoding, "_decode_with_diagnostics")
    assert json_decoding.decode_json("[1]") == json_decoding.decode_json("[1]\r\n") == [1]


class Untouchable(str):
    """A text that may be searched, but not copied."""

    def encode(self, *arguments):
        pytest.fail("it was encoded")


def test_text_with_few_brackets_and_commas_is_not_walked(forbid):
    forbid(json_decoding, "accumulate")
    forbid(json_decoding, "_mask_escapes")
    assert not json_decoding.exceeds_depth(Untouchable('[{"a":"long"}]'), 2)
    assert not json_decoding.exceeds_depth('["long",[]]', 2)
    assert json_decoding.check_value_count('["long enough",1]', 2) is None
    assert json_decoding.check_value_count(",,,,", 2) is None


def test_ascii_is_never_encoded(forbid):
    forbid(json_encoding, "utf_16_le_encode")
    forbid(api, "escape_surrogates")
    assert (json_encoding.count_utf16_units("ab"), json_encoding.has_surrogates("ab")) == (2, False)
    forbid(json_encoding, "has_surrogates")
    assert (json_encoding.count_utf8_bytes("ab"), json_encoding.join_surrogates("ab")) == (2, "ab")
    assert ap.to_json("ab") == '"ab"'


def test_what_needs_no_change_is_not_copied():
    text = "é" * 9
    members = {"a": 1}
    assert json_encoding.join_surrogates(text) is json_encoding.escape_surrogates(text) is text
    assert json_encoding.move_index_keys_first(members) is members


def test_a_string_far_from_its_bounds_is_not_measured(forbid):
    forbid(scalars, "count_utf16_units")
    forbid(screen, "count_utf16_units")
    target_type = Annotated[str, Length(1, 4)]
    assert ap.safe_parse(target_type, "é") and ap.safe_parse(target_type, "éé")
    assert not ap.safe_parse(target_type, "é" * 5)
    assert not ap.safe_parse(Annotated[ap.JsonObject, Screen(key_length=Length(0, 1))], {"éé": 1})


def test_plain_json_is_not_converted(forbid):
    forbid(base, "to_builtin")
    forbid(models.ModelValidator, "matches_type")
    assert ap.parse(make_wrapper_model(int), {"value": 1}).value == 1


def test_a_key_like_no_other_needs_no_search(forbid):
    forbid(issues, "get_close_matches")
    assert issues.format_suggestion("a", ["wxyz"]) == ""


def test_a_model_is_trusted(forbid):
    validated = make_wrapper_model(ap.JsonValue)(value=[1])
    forbid(api, "check_limits")
    forbid(api, "_convert_unvalidated")
    assert ap.parse(type(validated), validated) is validated and ap.to_dict(validated) == {
        "value": [1]
    }


def test_fields_that_are_known_to_be_valid_are_not_checked_again():
    assert (
        get_model_validator(make_wrapper_model(int))
        .validate_fields({"value": "a"}, [], {"value": 1}, None)
        .value
        == 1
    )


def test_only_a_type_that_could_pass_a_limit_is_screened():
    def array(item, max_length):
        return Annotated[Sequence[item], Length(0, max_length)]

    half = array(int, MAX_VALUES // 4 - 2)
    assert not build_validator(array(int, (MAX_VALUES - 2) // 2)).needs_limit_check
    assert not build_validator(tuple[half, half]).needs_limit_check
    assert not build_validator(tuple[int, array(int, MAX_VALUES // 2 - 2)]).needs_limit_check
    assert build_validator(array(int, MAX_VALUES // 2)).needs_limit_check
    assert build_validator(
        tuple[Annotated[Sequence[int], Screen()], Sequence[int]]
    ).needs_limit_check


def test_a_screen_does_not_stop_at_what_has_nothing_to_count(forbid):
    forbid(screen, "_find_key_issues")
    forbid(scalars.IntegerValidator, "get_contents")
    assert ap.parse(Mapping[str, int], {"a": 1}) == {"a": 1}
    target_type = Mapping[str, Annotated[Sequence[int], Length(0, 1)]]
    forbid(type(build_validator(Sequence[int])), "get_contents")
    assert ap.parse(target_type, {"a": []}) == {"a": ()}


def test_a_tag_spares_the_other_members(forbid):
    ping = declare_model(type=Literal["ping"])
    target_type = (
        ping | declare_model(type=Literal["data"], data=ap.JsonValue) | declare_model(type=str)
    )
    forbid(api, "check_limits")
    forbid(unions, "select_by_keys")
    assert type(ap.parse(target_type, {"type": "ping"})) is ping


def test_keys_alone_settle_most_other_unions(forbid):
    forbid(unions, "MemberTrial")
    short = declare_model(a=int)
    long = declare_model(a=int, b=int)
    assert [type(ap.parse(short | long, each)) for each in ({"a": 1}, {"a": 1, "b": 1})] == [
        short,
        long,
    ]


def test_candidates_are_cached_for_a_bounded_number_of_key_sets(monkeypatch, forbid):
    monkeypatch.setattr(unions, "_MAX_CACHED_KEY_SET_COUNT", 1)
    target_type = declare_model(a=int) | declare_model(b=int)
    ap.parse(target_type, {"a": 1})
    ap.parse(target_type, {"b": 1})
    forbid(unions, "select_by_keys")
    assert ap.parse(target_type, {"a": 2}).a == 2
    with pytest.raises(pytest.fail.Exception, match="select_by_keys was called"):
        ap.parse(target_type, {"b": 2})


def test_nested_distances_are_measured_only_for_a_tie_between_containers(forbid):
    forbid(union_selection, "_measure_nested_distance")
    assert ap.parse(Sequence[int] | Sequence[str], [1]) == (1,)
    assert ap.parse(str | Annotated[str, Length(1)], "a") == "a"


def test_members_are_not_compared_inside_a_shared_model_or_a_scalar(forbid):
    shared_class = declare_model(pair=tuple[int, int])
    first = declare_model(shared=shared_class, size=int, id=int)
    second = declare_model(shared=shared_class, size=int, id=str)
    forbid(containers.ArrayValidator, "get_contents")
    forbid(scalars.IntegerValidator, "get_contents")
    value = {"shared": {"pair": [1, 2]}, "size": 1, "id": 1}
    assert type(ap.parse(first | second, value)) is first


def test_scalar_items_are_not_traversed_to_break_a_tie(forbid):
    forbid(scalars.IntegerValidator, "get_contents")
    assert ap.parse(Sequence[int] | Sequence[float], [1]) == (1,)


@pytest.mark.parametrize("wire", [1, 1.5, None, "a", "2026-08-03", [1], {"value": 1}], ids=repr)
def test_the_type_of_a_result_identifies_the_member_that_writes_it(wire, forbid):
    letter_class = enum.Enum("Letter", {"A": "a"})
    union = int | float | Null | letter_class | date | Sequence[int] | make_wrapper_model(int)
    instance = ap.parse(make_wrapper_model(union), {"value": wire})
    forbid(scalars.LiteralValidator, "matches_type")  # A search would ask every member.
    assert ap.to_dict(instance) == {"value": wire}


def test_the_text_of_a_builtin_codec_is_not_validated_when_written(forbid):
    instance = make_wrapper_model(date)(value=date(2026, 8, 3))
    forbid(scalars.StringValidator, "validate")
    assert ap.to_dict(instance) == {"value": "2026-08-03"}


def test_a_type_is_planned_once(forbid):
    plain = dataclasses.make_dataclass("Plain", [], frozen=True)
    ap.to_json([ap.to_dict(plain()), ap.parse(Sequence[int], [])])
    forbid(api, "_TypeAdapter")
    assert ap.parse(Sequence[int], [1]) == (1,)
    forbid(api, "_get_adapter")
    strict = api.make_parser(plain)
    assert ap.parse(plain, {}) == ap.parse_json(plain, "{}") == strict({}) == plain()
    assert (ap.to_json(plain()), ap.to_json([1])) == ("{}", "[1]")


def test_only_so_many_plans_are_kept(monkeypatch):
    monkeypatch.setattr(api, "_MAX_CACHED_TYPE_COUNT", 2)
    for target_type in (int, str, bool):
        ap.safe_parse(target_type, 1)
    assert (len(api._ADAPTERS_BY_TYPE), len(api._ADAPTERS_BY_ID)) == (1, 1)


def test_only_a_long_text_gets_the_parser_for_large_values(monkeypatch, forbid):
    monkeypatch.setattr(api, "LONG_TEXT_LENGTH", 3)
    assert ap.parse_json(int, "1234") == 1234
    monkeypatch.setattr(api._get_adapter(int), "parse_decoded", lambda value: "large")
    assert [ap.parse_json(int, json.dumps(n)) for n in (123, 1234)] == [123, "large"]


def test_annotations_with_no_quotes_or_parameters_are_taken_as_they_are(forbid):
    forbid(typing, "get_type_hints")
    forbid(annotations, "_bind_base_classes")
    forbid(markers, "isgeneratorfunction")
    hint = Annotated[Sequence[Literal["a"]], rule(lambda value: (yield from ()))]
    assert make_wrapper_model(hint)(value=["a"]).value == ("a",)


def test_a_generic_with_no_arguments_has_one_shape():
    @model
    class Cell[T]:
        value: T

    validated = Cell(value=1)
    assert ap.parse(Cell, validated) is validated
    assert build_validator(Cell[int]).origin is build_validator(Cell)


def test_a_speed_up_takes_the_place_of_the_plain_job(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(warmup, "WARM_UP_VALUE_COUNT", 5)
    monkeypatch.setattr(warmup, "_compile_operation", lambda name, validator, plain: len)
    owner = type("Owner", (), {})()
    warmup.install_operation(owner, "job", build_validator(int), repr)
    assert (owner.job("a"), owner.job([0] * 9), owner.job) == ("'a'", 9, len)
    assert warmup._count_values([[0] * 99]) == 5
