"""The content and the number of issues, and when rules still run."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Literal

import pytest

import agentproto as ap
from agentproto.kit import Codec, Extra, Format, Length, Range, Screen, Strip, fault, rule
from agentproto.kit.internal import (
    MAX_DEPTH,
    format_path,
    format_suggestion,
    quote_name,
    require_any_field,
)

from ..support import get_codes_and_paths
from .helpers import accepts_only_first, declare_model, format_issues, make_wrapper_model

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
Positive = Annotated[int, Range(1)]
Short = Annotated[str, Length(0, 1)]


@rule
def reject_always(value):
    yield fault("never")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("a", "unknown key 'a'"),
        (["a", 1], "unknown keys 'a', a number"),
        ("abcde", "unknown keys 'a', 'b', 'c', 'd', 'e'"),
        ("abcdef", "unknown keys 'a', 'b', 'c', 'd', 'e', ..."),
    ],
)
def test_unknown_keys(keys, message):
    assert format_issues(declare_model(), dict.fromkeys(keys)) == [
        f"$: {message} [unrecognized_keys]"
    ]


def test_a_path_shows_only_short_ascii_words_bare():
    word = "k" * 40
    assert format_path([word, 0, "é", "a b", word + "k"]) == f"{word}[0]['é']['a b']['{word}'...]"
    assert quote_name(word) == f"'{word}'"


def test_only_a_near_miss_is_suggested():
    word = "k" * 40
    assert format_suggestion(word, [word + "x"]) == f" (did you mean '{word}x'?)"
    assert (
        format_suggestion(word + "x", [word])
        == format_suggestion("abcdefghijkl", ["abcdefghijklxyz"])
        == ""
    )


@pytest.mark.parametrize(("value", "name"), [("names", "nam"), ("nam", "names")])
def test_name_at_the_similarity_cutoff_is_suggested(value, name):
    assert format_suggestion(value, [name]) == f" (did you mean '{name}'?)"


def test_issue_names_the_violated_bound_where_bounds_contradict_each_other():
    assert format_issues(Annotated[Positive, Range(max=0)], 1) == [
        "$: expected at most 0 [too_big]"
    ]


def test_errors_are_equal_if_their_issues_are():
    one, same, other = (ap.AgentProtocolValidationError([fault(text)]) for text in "aab")
    assert one == same != other and one != one.issues
    assert repr(fault("a", 1)) == "ValidationIssue(code='custom', path=(1,), message='a')"


def test_a_missing_enum_is_a_wrong_type():
    assert get_codes_and_paths(ap.safe_parse(make_wrapper_model(Literal[1, 2]), {})) == [
        ("invalid_type", ("value",))
    ]


def test_a_codec_that_refuses_what_is_no_string():
    inverse = Annotated[Decimal, Codec(int, read=lambda n: 1 / Decimal(n), write=lambda d: 1)]
    assert format_issues(inverse, 0) == ["$: expected a valid Decimal [custom]"]


@pytest.mark.parametrize(
    ("hint", "value", "runs"),
    [
        (Sequence[Positive], [0], True),
        (Sequence[Positive], ["a"], False),
        (Annotated[Sequence[int], Length(2)], [1], True),
        (tuple[Positive], [0], True),
        (tuple[int, int], [1], False),
        (Mapping[str, Positive], {"a": 0}, True),
        (Mapping[str, Positive], {"a": "b"}, False),
        (Mapping[Short, int], {"ab": 1}, False),
        (int, "a", False),
    ],
    ids=str,
)
def test_a_rule_runs_only_on_a_value_of_the_right_type(hint, value, runs):
    assert ("$: never [custom]" in format_issues(Annotated[hint, reject_always], value)) == runs


def test_a_dataclasss_hook_runs_only_on_valid_fields():
    seen = []

    @dataclasses.dataclass(frozen=True)
    class Square:
        side: Positive

        def __post_init__(self):
            seen.append(self.side)
            object.__setattr__(self, "area", self.side**2)

    assert not ap.safe_parse(Square, {"side": 0}) and not seen
    assert ap.parse(Square, Square(2.0)).area == 4


def test_a_field_that_is_too_long_is_not_also_too_many_bytes():
    note = declare_model("Note", {"max_bytes": 20}, text=Short)
    assert get_codes_and_paths(ap.safe_parse(note, {"text": "a" * 99})) == [("too_big", ("text",))]


def test_at_least_one():
    kind = Annotated[
        declare_model(a_b=(int | None, None), c=(int | None, None)), require_any_field("a_b", "c")
    ]
    assert format_issues(kind, {}) == ["$: expected at least one of aB, c [custom]"]
    assert format_issues(kind, {"c": 0}) == []


@pytest.mark.parametrize(
    ("wrap", "is_valid", "expected_count"),
    [
        (lambda item: Sequence[item], False, 100),
        (lambda item: Mapping[item, int], False, 100),
        (lambda item: Annotated[Sequence[item], Length(0, 200)], True, 300),
    ],
)
def test_the_checker_stops_once_it_has_enough_to_say(wrap, is_valid, expected_count):
    seen = set()
    item = Annotated[str, Format("fine", lambda text: seen.add(text) or is_valid)]
    keys = [f"k{number}" for number in range(1000)]
    is_mapping = getattr(wrap(item), "__origin__", None) is Mapping
    assert not ap.safe_parse(wrap(item), dict.fromkeys(keys, 0) if is_mapping else keys)
    assert len(seen) == expected_count


def test_two_keys_with_one_wire_form():
    codec = Codec(str, read=lambda text: Decimal(len(text)), write=lambda size: "a")
    for key in (Annotated[Decimal, codec], Annotated[str, Strip(" ")]):
        assert get_codes_and_paths(ap.safe_parse(Mapping[key, int], {"a": 1, " a": 2})) == [
            ("invalid_key", (" a",))
        ]


def test_a_screen_says_where():
    def add_screen(**limits):
        return Annotated[ap.JsonValue, Screen(**limits)]

    assert get_codes_and_paths(ap.safe_parse(add_screen(depth=2), {"a": [0, [1]]})) == [
        ("custom", ("a", 1))
    ]
    assert get_codes_and_paths(ap.safe_parse(add_screen(depth=1), {b"a": [1]})) == [
        ("custom", ("?",))
    ]
    assert format_issues(add_screen(entries=1), [1, 2]) == [
        "$: expected at most 1 entries [custom]"
    ]
    assert format_issues(add_screen(depth=0), [1])[0].startswith("$: nested more than 0 levels")
    assert accepts_only_first(add_screen(rejected_keys=["a"]), ["a"], [{"a": 1}], {1: 2})
    assert accepts_only_first(
        add_screen(key_length=Length(1, 2)), {"ab": ["abc"]}, {"abc": 1}, {"a🎉": 1}
    )


def test_a_screen_goes_no_deeper_than_its_hundredth_fault():
    kind = Annotated[ap.JsonValue, Screen(rejected_keys=["a"], values=300)]
    value = [{"a": 0} for _ in range(99)] + [{"a": [0] * 300}]
    assert get_codes_and_paths(ap.safe_parse(kind, value)) == [
        ("custom", (at, "a")) for at in range(100)
    ]


def test_only_a_screen_on_keys_reads_those_that_are_dropped():
    lenient = declare_model("M", {"unknown_keys": "drop"})
    assert ap.safe_parse(Annotated[lenient, Screen(depth=1)], {"junk": [[1]]})
    assert not ap.safe_parse(Annotated[lenient, Screen(rejected_keys=["a"])], {"junk": {"a": 1}})


def test_limits_count_extra_keys_and_what_a_model_in_free_form_json_keeps():
    deep = 0
    for _ in range(MAX_DEPTH - 1):
        deep = [deep]
    keeping = declare_model(rest=Annotated[ap.JsonObject, Extra()])
    assert accepts_only_first(keeping, {"a": deep}, {"a": [deep]})
    with pytest.raises(ap.AgentProtocolValidationError, match="levels deep"):
        keeping(rest={"a": [deep]})
    plain = dataclasses.make_dataclass("Plain", [("value", ap.JsonValue)], frozen=True)
    assert accepts_only_first(ap.JsonValue, plain(deep), plain([deep]))


def test_free_form_json_takes_a_model_but_no_other_python_object():
    colour = enum.Enum("Colour", {"RED": "red"})
    assert ap.parse(ap.JsonValue, [make_wrapper_model(colour)(value=colour.RED)]) == (
        {"value": "red"},
    )
    assert not ap.safe_parse(ap.JsonValue, [colour.RED])
    copied = ap.to_dict(make_wrapper_model(ap.JsonValue)(value={"a": {"b": [1]}}))
    assert repr(copied) == "{'value': {'a': {'b': [1]}}}"


def test_a_screen_takes_no_empty_object_or_odd_key_on_trust():
    kind = Annotated[ap.JsonValue, Screen(rejected_keys=["a"])]
    unruly = type("Unruly", (), {"__bool__": lambda self: 1 / 0})()
    assert not ap.safe_parse(kind, [unruly])
    assert not ap.safe_parse(kind, {declare_model()(): 1})


def test_repeated_rejections_have_the_issues_of_their_own_values():
    row_class = declare_model(count=Annotated[int, Range(0, 9)], kind=Literal["a", "b"])
    values = ["a", "c", 1, 10, -1, 1.5, None, True, [], {}]
    wires = [{"count": count, "kind": kind} for count in values for kind in values]
    expected = [format_issues(declare_model(**row_class.__annotations__), wire) for wire in wires]
    for _ in range(3):
        assert [format_issues(row_class, wire) for wire in wires] == expected
