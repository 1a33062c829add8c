"""Unions whose members accept the same values: `Prefer`, and what may be written."""

import functools
import operator
import random
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

import pytest

import agentproto as ap
from agentproto.kit import Codec, DeclarationError, Extra, Prefer, Strip, model

from .helpers import declare_model, format_issues, make_wrapper_model

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")


@model
class LanguageFilter:
    language: str
    scheme: str | None = None


@model
class SchemeFilter:
    language: str | None = None
    scheme: str


@model
class Symbol:
    name: str


@model
class DetailedSymbol:
    name: str
    detail: str | None = None


Empty = declare_model("Empty")
Filter = LanguageFilter | SchemeFilter
BOTH_KEYS = {"language": "python", "scheme": "file"}


def test_tie_names_the_members_and_prefer():
    assert format_issues(Filter, BOTH_KEYS) == [
        "$: ambiguous: it fits LanguageFilter and SchemeFilter equally well; "
        "rank them with Prefer(...) [invalid_union]"
    ]


@pytest.mark.parametrize(
    ("union", "value", "names"),
    [
        (
            Annotated[Decimal, Codec(int, read=Decimal, write=int)]
            | Annotated[Fraction, Codec(int, read=Fraction, write=int)],
            1,
            "Decimal and Fraction",
        ),
        (
            declare_model("Brief", symbol=Symbol) | declare_model("Full", symbol=DetailedSymbol),
            {"symbol": {"name": "a"}},
            "Brief and Full",
        ),
        (str | Annotated[str, Strip(" ")], " a", "two members"),
        (Sequence[Sequence[date]] | Sequence[Sequence[str]], [[], ["2026-01-01"]], "two members"),
        (
            tuple[Empty, Mapping[str, int]] | tuple[Mapping[str, int], Empty],
            [{}, {}],
            "Sequence[Empty] and Sequence[frozendict]",
        ),
    ],
    ids=["equal results", "nested models", "same class", "empty array", "empty object"],
)
def test_members_that_fit_equally_well_are_ambiguous(union, value, names):
    assert format_issues(union, value) == [
        f"$: ambiguous: it fits {names} equally well; rank them with Prefer(...) [invalid_union]"
    ]


@pytest.mark.parametrize("preferred", [LanguageFilter, SchemeFilter])
def test_first_listed_member_that_accepts_the_value_wins(preferred):
    target_type = Annotated[Filter, Prefer(preferred)]
    assert type(ap.parse(target_type, BOTH_KEYS)) is preferred
    assert type(ap.parse(target_type, {"scheme": "file"})) is SchemeFilter
    assert type(ap.parse(target_type, {"language": "python"})) is LanguageFilter


def test_preferred_member_beats_a_closer_fit_but_drops_no_declared_key():
    target_type = Annotated[Symbol | DetailedSymbol, Prefer(DetailedSymbol)]
    assert type(ap.parse(target_type, {"name": "a"})) is DetailedSymbol
    lenient_class = declare_model("Lenient", {"unknown_keys": "drop"}, name=str)
    target_type = Annotated[lenient_class | DetailedSymbol, Prefer(lenient_class)]
    assert ap.parse(target_type, {"name": "a", "detail": "b"}).detail == "b"


def test_preferred_member_beats_one_with_more_literals():
    tagged_class = declare_model(name=Literal["main"])
    target_type = Annotated[tagged_class | Symbol, Prefer(Symbol)]
    assert ap.parse(target_type, {"name": "main"}) == Symbol(name="main")


def test_preferred_member_whose_literal_does_not_match_is_no_candidate():
    leveled_class = declare_model(level=Literal["low", "high"])
    mode_class = declare_model("Mode", {"unknown_keys": "drop"}, mode=Literal["fast", "slow"])
    target_type = Annotated[leveled_class | mode_class, Prefer(leveled_class)]
    assert ap.parse(target_type, {"level": "other", "mode": "fast"}) == mode_class(mode="fast")


def test_prefer_does_not_rank_the_members_of_an_enclosing_union():
    target_type = Annotated[DetailedSymbol | LanguageFilter, Prefer(DetailedSymbol)] | Symbol
    assert ap.parse(target_type, {"name": "a"}) == Symbol(name="a")


def test_alias_stands_for_its_members():
    type Preferred = SchemeFilter | Symbol
    target_type = Annotated[LanguageFilter | Preferred, Prefer(Preferred)]
    assert type(ap.parse(target_type, BOTH_KEYS)) is SchemeFilter


@pytest.mark.parametrize("hint", [Filter, Symbol])
def test_prefer_takes_only_members_of_a_union(hint):
    with pytest.raises(DeclarationError, match="Prefer"):
        ap.parse(Annotated[hint, Prefer(DetailedSymbol)], {})


def test_closest_fit_applies_to_arrays_of_models():
    target_type = Sequence[Symbol] | Sequence[DetailedSymbol]
    assert ap.parse(target_type, [{"name": "a"}]) == (Symbol(name="a"),)
    assert ap.parse(target_type, [{"name": "a"}, {"name": "b", "detail": ""}])[0] == (
        DetailedSymbol(name="a")
    )
    assert ap.safe_parse(target_type, [{"name": "a"}, {"name": 5}]).issues[0].path == (1, "name")


def test_closest_fit_applies_to_mappings_and_nested_arrays_of_models():
    mappings = Mapping[str, Symbol] | Mapping[str, DetailedSymbol]
    assert ap.parse(mappings, {"key": {"name": "a"}}) == {"key": Symbol(name="a")}
    arrays = Sequence[Sequence[Symbol]] | Sequence[Sequence[DetailedSymbol]]
    assert ap.parse(arrays, [[{"name": "a"}]]) == ((Symbol(name="a"),),)


def test_free_form_json_fits_closer_than_a_nested_model_that_drops_a_key():
    lenient_class = declare_model("Lenient", {"unknown_keys": "drop"}, name=str)
    target_type = Sequence[Sequence[lenient_class]] | Sequence[ap.JsonValue]
    item = {"name": "a", "detail": "b"}
    assert ap.parse(target_type, [[item]]) == ((item,),)


@pytest.mark.parametrize("write", [ap.to_json, ap.to_dict])
def test_value_that_the_parser_would_reject_is_not_written(write):
    selector_class = declare_model(filters=Sequence[Filter])
    valid_filter = LanguageFilter(language="python")
    assert write(selector_class(filters=[valid_filter]))
    with pytest.raises(ap.AgentProtocolValidationError, match="cannot be written") as caught:
        write(selector_class(filters=[valid_filter, LanguageFilter(**BOTH_KEYS)]))
    assert caught.value.issues[0].path == ("filters", 1)


def test_union_in_a_type_argument_is_checked_too():
    @model
    class Cell[T]:
        value: T

    cell = Cell(value=LanguageFilter(**BOTH_KEYS))
    for write in (ap.to_json, ap.to_dict):
        for arguments in [(cell, Cell[Filter]), (make_wrapper_model(Cell[Filter])(value=cell),)]:
            with pytest.raises(ap.AgentProtocolValidationError, match="cannot be written"):
                write(*arguments)


def declare_model_with_default(**fields):
    """Declare a model that writes a key that its input lacks."""
    return declare_model("Filled", {"defaults": "fill"}, **fields, retry_count=(int, 3))


Extras = Annotated[Mapping[str, str], Extra()]


@pytest.mark.parametrize(
    ("instance", "other_class"),
    [
        (Symbol(name="a"), declare_model_with_default(name=str)),
        (declare_model(name=Literal["a", "b"])(name="a"), declare_model_with_default(name=str)),
        (declare_model(rest=Extras)(rest={"name": "a"}), declare_model_with_default(name=str)),
        (Symbol(name="a"), declare_model_with_default(rest=Extras)),
    ],
    ids=["same keys", "more literals", "own extras", "extras of the other member"],
)
def test_value_that_a_preferred_member_would_change_is_not_written(instance, other_class):
    target_type = Annotated[type(instance) | other_class, Prefer(other_class)]
    with pytest.raises(ap.AgentProtocolValidationError) as caught:
        ap.to_json(instance, target_type)
    assert [str(issue) for issue in caught.value.issues] == [
        "$: cannot be written: it would be parsed as another member, with other text "
        "[invalid_union]"
    ]


def test_member_with_the_same_literals_as_another_is_not_written():
    first, second = (declare_model(name, level=Literal["low", "high"]) for name in "AB")
    with pytest.raises(ap.AgentProtocolValidationError, match="it fits A and B equally well"):
        ap.to_json(first(level="low"), first | second)


def test_catch_all_is_not_written_with_the_tag_of_members_that_have_a_second_tag():
    start_class = declare_model(kind=Literal["system"], subtype=Literal["start"])
    system_class = declare_model(kind=Literal["system"])
    catch_all_class = declare_model(kind=str, text=str)
    union = start_class | system_class | catch_all_class
    with pytest.raises(ap.AgentProtocolValidationError, match="unknown key 'text'"):
        ap.to_json(catch_all_class(kind="system", text="a"), union)


FIELD_VALUES = {
    str: ["x", "y"],
    int: [1, 2],
    Literal["x"]: ["x"],
    Literal["x", "y"]: ["x", "y"],
    Sequence[int]: [(), (1,)],
}


def generate_member(rng, name):
    """Return a random model, and a function that constructs a random instance of it."""
    hints = {key: rng.choice(list(FIELD_VALUES)) for key in rng.sample("abc", rng.randint(0, 3))}
    fields = {
        key: rng.choice([hint, (hint | None, None), (hint, FIELD_VALUES[hint][0])])
        for key, hint in hints.items()
    }
    fills_defaults = rng.random() < 0.5
    options = {
        "unknown_keys": rng.choice(["refuse", "drop"]),
        "defaults": "fill" if fills_defaults else "refuse",
        "omit_defaults": fills_defaults and rng.random() < 0.5,
    }
    cls = declare_model(name, options, **fields)

    def construct():
        keys = [key for key in hints if fields[key] is hints[key] or rng.random() < 0.5]
        return cls(**{key: rng.choice(FIELD_VALUES[hints[key]]) for key in keys})

    return cls, construct


def generate_union(rng):
    """Return a union of overlapping members, and a function that creates one of its values."""
    members = [generate_member(rng, name) for name in "ABC"[: rng.randint(2, 3)]]
    if rng.random() < 0.2:
        members.append((Mapping[str, int], lambda: {rng.choice("abc"): 1}))
    if rng.random() < 0.3:
        members = [
            (Sequence[hint], lambda construct=construct: [construct(), construct()])
            for hint, construct in members
        ]
    hints = [hint for hint, _ in members]
    union = functools.reduce(operator.or_, hints)
    if rng.random() < 0.4:
        union = Annotated[union, Prefer(*rng.sample(hints, rng.randint(1, 2)))]
    return union, lambda: rng.choice(members)[1]()


def test_what_is_written_can_be_parsed():
    written_count = 0
    rejected_count = 0
    for seed in range(250):
        union, create_value = generate_union(random.Random(seed))
        wrapper_class = make_wrapper_model(union)
        for _ in range(8):
            try:
                text = ap.to_json(wrapper_class(value=create_value()))
            except ap.AgentProtocolValidationError:
                rejected_count += 1
                continue
            written_count += 1
            parsed = ap.parse_json(wrapper_class, text)
            assert ap.parse_json(ap.JsonValue, text) == ap.parse(ap.JsonValue, ap.to_dict(parsed))
    assert 50 < rejected_count < written_count


def test_prefer_needs_a_member():
    with pytest.raises(DeclarationError, match="Prefer needs at least one member"):
        Prefer()


def test_ambiguous_mappings_are_named_by_their_values():
    first = declare_model("First", size=int)
    second = declare_model("Second", size=int)
    [issue] = format_issues(Mapping[str, first] | Mapping[str, second], {"a": {"size": 1}})
    assert "Mapping[str, First]" in issue
    assert "Mapping[str, Second]" in issue
