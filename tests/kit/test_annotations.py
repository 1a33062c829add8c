"""When annotations are read, and what aliases and type parameters in them stand for."""

import dataclasses
import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from typing import (
    Annotated,
    ClassVar,
    Final,
    Generic,
    Literal,
    NewType,
    Protocol,
    Self,
    TypeVar,
    Union,
    Unpack,
)

import pytest

import agentproto as ap
from agentproto.kit import (
    NULL,
    AllowNaive,
    Checked,
    Codec,
    DeclarationError,
    Extra,
    Format,
    Length,
    Null,
    Range,
    Screen,
    Wire,
    fault,
    model,
    rule,
)

from ..support import get_codes_and_paths
from .helpers import (
    accepts_only_first,
    declare_model,
    format_issues,
    make_wrapper_model,
    parse_with_round_trips,
)

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
DAY = date(2026, 1, 1)


def test_later_names_work_everywhere():
    @model
    class Order:
        known: ClassVar[tuple[Later, ...]] = ()
        kind: Literal[kind_name]
        slug: Annotated[str, Format("a slug", lambda text: is_slug(text))]
        size: Annotated[int, Wire(key), Range(0, maximum)]
        price: Annotated[money, Codec(str, read=lambda text: money(text), write=str)]
        count: Annotated[int, rule(is_even)]
        then: Later | None = None

    kind_name = "order"
    is_slug = str.islower
    key = "content-length"
    maximum = 3
    money = Decimal

    def is_even(number):
        if number % 2:
            yield fault("is odd")

    @model
    class Later:
        pass

    good = {"kind": "order", "slug": "a", key: 3, "price": "1.0", "count": 2, "then": {}}
    assert ap.to_dict(parse_with_round_trips(Order, good)) == good
    bad = {"kind": "x", "slug": "A", key: 4, "price": "x", "count": 1, "then": 1}
    assert [path for _, path in get_codes_and_paths(ap.safe_parse(Order, bad))] == [
        (key,) for key in bad
    ]


def test_a_class_that_is_defined_again_refers_to_itself():
    made = []
    for _ in range(2):

        @model
        class Tree:
            kids: Sequence[Tree]

        @dataclass(frozen=True)
        class Chain:
            next: Chain | None

        made.append((Tree, Chain))
    for tree, chain in made:
        assert type(ap.parse(tree, {"kids": [{"kids": []}]}).kids[0]) is tree
        assert type(ap.parse(chain, {"next": {"next": None}}).next) is chain


def test_a_class_that_names_itself_sees_the_newest_of_its_other_names():
    for _ in range(2):

        @model
        class Directory:
            parent: Directory | None = None
            file: File | None = None

        @model
        class File:
            pass

        assert type(ap.parse(Directory, {"file": {}}).file) is File


def test_names_that_exist_are_read_when_the_class_is_made():
    made = []
    for maximum in (1, 5):
        limits = SimpleNamespace(size=maximum)

        @model
        class Plain:
            size: Annotated[int, Range(0, maximum)]

        @model
        class NamesItsField:
            size: Annotated[int, Range(0, limits.size)]

        made += [Plain, NamesItsField]
    assert [bool(ap.safe_parse(cls, {"size": 3})) for cls in made] == [False, False, True, True]


def test_a_field_or_a_property_hides_no_type():
    @model
    class Booking:
        start: date
        date: date | None = None
        str: tuple[str, ...] = ()

    @model
    class Stay:
        start: date

        @property
        def date(self):
            return self.start

    wire = {"start": "2026-01-01", "date": "2026-01-01", "str": ["a"]}
    assert parse_with_round_trips(Booking, wire) == Booking(start=DAY, date=DAY, str=["a"])
    assert not ap.safe_parse(Booking, wire | {"start": None})
    assert ap.parse(Stay, {"start": "2026-01-01"}).date == DAY


def test_a_class_variable_can_be_named():
    @model
    class Basket:
        MAXIMUM: ClassVar[int] = 3
        _: KW_ONLY
        pears: Annotated[int, Range(0, MAXIMUM)]
        plums: "Final[Annotated[int, Range(0, MAXIMUM)]]"  # noqa: UP037
        inner: Basket | None = None

    full = {"pears": 3, "plums": 3}
    assert accepts_only_first(Basket, full, full | {"pears": 4}, full | {"plums": 4})


def test_a_lambda_in_a_quoted_annotation_sees_locals():
    is_slug = str.islower

    @model
    class Directory:
        name: "Annotated[str, Format('a slug', lambda text: is_slug(text))]"  # noqa: UP037

    assert accepts_only_first(Directory, {"name": "a"}, {"name": "A"})


type Name = Annotated[str, Length(1)]
type Maybe[T] = T | None
type Table[K, V = int] = Mapping[K, V]
type Pair[A, B = A] = tuple[A, B]
type Swapped[A, B] = Pair[B, A]
type Many[T = int] = Sequence[T]
type Positive[T] = Annotated[T, Range(1)]
type Letter = Literal["a"] | Literal["b"]
type Quoted = Sequence["Name"]
type Nothing = None
Id = NewType("Id", Name)
QuotedId = NewType("QuotedId", "Name")


@pytest.mark.parametrize(
    ("hint", "good", "bad"),
    [
        (Id, "a", ""),
        (QuotedId, "a", ""),
        (Quoted, ["a"], [""]),
        (Table[Id], {"a": 1}, {"": 1}),
        (Table[Id], {"a": 1}, {"a": "b"}),
        (Table[Letter, Name], {"a": "b"}, {"c": "b"}),
        (Pair[int], [1, 2], [1, "a"]),
        (Swapped[int, str], ["a", 1], [1, "a"]),
        (Many, [1], ["a"]),
        (Sequence[Many], [[1]], [["a"]]),
        (Many[Many[Id]], [["a"]], [[""]]),
        (Maybe[Maybe[int]], None, "a"),
        (Positive[float], 1.5, 0.5),
        (Annotated[Maybe[Maybe[str]], Length(2)], None, "a"),
        (Annotated[str | Nothing | Null, Length(2)], "ab", "a"),
        (Annotated[str | Literal[None], Length(2)], None, "a"),  # noqa: PYI061, RUF100
        (Annotated[Name, Length(0, 2)], "ab", ""),
        (Annotated[Name, Length(0, 2)], "ab", "abc"),
        (Literal[Letter, "c"], "b", "d"),
        (Final[Id], "a", ""),
        (Annotated[Name, Checked(), "A name"], "a", ""),
        (frozendict[str, Id], {"a": "b"}, {"a": ""}),
        (tuple[()], [], [1]),
    ],
    ids=str,
)
def test_an_alias_is_what_it_stands_for(hint, good, bad):
    assert accepts_only_first(hint, good, bad)
    assert accepts_only_first(make_wrapper_model(hint), {"value": good}, {"value": bad})


def test_an_alias_carries_what_it_says_of_a_field():
    type Size = Annotated[int, Wire("content-length"), "In bytes"]
    type Rest = Annotated[Mapping[str, int], Extra()]

    @model
    class Head:
        size: Maybe[Maybe[Size]] = None
        cursor: Maybe[str | Null] = None
        mode: Literal["a", None] = None
        rest: Rest

    parsed = parse_with_round_trips(Head, {"content-length": 1, "cursor": None, "z": 2})
    assert parsed == Head(size=1, cursor=NULL, rest={"z": 2})
    assert ap.json_schema_of(Head)["properties"]["content-length"]["description"] == "In bytes"
    assert accepts_only_first(Head, {"mode": "a"}, {"content-length": None}, {"mode": None})


@model
class Page[T = Item, Rest = Sequence[T]]:
    first: T
    rest: Rest


@model
class Item:
    size: int


@model
class Cell[T]:
    value: T


def test_a_type_parameter_that_is_left_out_takes_its_default():
    @model
    class Bare(Page):
        pass

    item = {"size": 1}
    for kind in (Page, Bare):
        assert parse_with_round_trips(kind, {"first": item, "rest": [item]}).rest == (Item(size=1),)
        assert not ap.safe_parse(kind, {"first": item, "rest": [1]})
    assert accepts_only_first(Page[int], {"first": 1, "rest": [2]}, {"first": 1, "rest": [item]})
    assert not ap.safe_parse(Page, Page(first=1, rest=[]))
    assert ap.to_json(Page(first=1, rest=[])) == '{"first":1,"rest":[]}'


def test_a_generic_dataclass_is_written_whatever_its_default():
    @dataclass(frozen=True)
    class Plain[T = int]:
        value: T

    assert ap.to_json(Plain("a")) == '{"value":"a"}'
    assert accepts_only_first(Plain, {"value": 1}, {"value": "a"})


def test_arguments_pass_through_bases_quoted_or_not():
    @model
    class Local:
        pass

    @model
    class Row[U](Cell[Sequence[U]]):
        last: "U"  # noqa: UP037

    @model
    class Locals(Row["Local"]):
        pass

    @model
    class Chain(Cell["Chain | None"]):
        pass

    assert ap.parse(Locals, {"value": [{}], "last": {}}) == Locals(value=[Local()], last=Local())
    assert not ap.safe_parse(Row[int], {"value": ["a"], "last": 1})
    assert parse_with_round_trips(Chain, {"value": {"value": None}}) == Chain(
        value=Chain(value=None)
    )


Colour = enum.StrEnum("Colour", "red blue")


@pytest.mark.parametrize(
    ("argument", "wire", "expected"),
    [
        (date, "2026-01-01", DAY),
        (float, 1, 1.0),
        (int, 2**64 + 1, 2**64 + 1),
        (Colour, "red", Colour.red),
        (Item, {"size": 1}, Item(size=1)),
        (Null, None, NULL),
        (Sequence[Colour], ["red"], (Colour.red,)),
        (Mapping[str, float], {"2": 1, "1": 2}, frozendict({"2": 1.0, "1": 2.0})),
        (Mapping[date, Colour], {"2026-01-01": "red"}, frozendict({DAY: Colour.red})),
    ],
    ids=str,
)
def test_a_generic_holds_what_its_argument_does(argument, wire, expected):
    @model
    class Reply[T]:
        data: T | None
        more: T | None = None

    assert repr(parse_with_round_trips(Cell[argument], {"value": wire}).value) == repr(expected)
    assert ap.to_json(Cell(value=expected)) == ap.to_json(
        make_wrapper_model(argument)(value=expected)
    )
    if expected is not NULL:
        reply = parse_with_round_trips(Reply[argument], {"data": wire, "more": wire})
        assert repr(reply.data) == repr(reply.more) == repr(expected)
        assert parse_with_round_trips(Reply[argument], {"data": None}) == Reply(data=None)


def test_a_type_parameter_for_keys():
    @model
    class Index[K]:
        sizes: Mapping[K, int]

    assert parse_with_round_trips(Index[date], {"sizes": {"2026-01-01": 1}}).sizes == {DAY: 1}
    for key, got in [(1, "a number"), (Item(size=1), "an object")]:
        assert format_issues(Index, {"sizes": {key: 1}}) == [
            f"sizes: expected strings as keys, got {got} [invalid_key]"
        ]


def test_a_bound_is_checked_and_changes_no_narrower_value():
    @model
    class Large(Item):
        label: str

    @model
    class Bounded[N: float, S: Name, D: date, M: "Item", C: (bool, Sequence[float])]:
        n: N
        s: S
        d: D
        m: M
        c: C

    wire = {"n": 2**60 + 1, "s": "red", "d": "2026-01-01", "m": {"size": 1}, "c": [1]}
    instance = parse_with_round_trips(Bounded, wire)
    assert repr((instance.n, instance.d, instance.m, instance.c)) == repr(
        (2**60 + 1, DAY, Item(size=1), (1.0,))
    )
    assert accepts_only_first(Bounded, wire, *(wire | {key: ""} for key in wire), wire | {"s": DAY})
    timestamp = datetime(2026, 1, 1, tzinfo=UTC)
    large = Large(size=1, label="a")
    narrow = dataclasses.replace(instance, s=Colour.red, d=timestamp, m=large)
    assert narrow.s is Colour.red and (narrow.d, narrow.m) == (timestamp, large)
    assert ap.to_dict(narrow) == wire | {"d": "2026-01-01T00:00:00Z", "m": ap.to_dict(large)}


def test_a_bound_with_a_codec_or_with_no_wire_form():
    class Sized(Protocol):
        size: int

    @model
    class Priced[P: Annotated[Decimal, Codec(str, read=Decimal, write=str)], S: Sized]:
        price: P
        sized: S

    instance = Priced(price=Decimal("1.0"), sized=Item(size=1))
    assert ap.to_json(instance) == '{"price":"1.0","sized":{"size":1}}'


@model
class Row[*Ts]:
    cells: tuple[*Ts]


@model
class Hidden:
    start: date

    def date(self):
        return self.start


@dataclass(frozen=True)
class Dose:
    limit: "InitVar[int]" = 10  # noqa: UP037


type Broken = OnlyForTypeCheckers | int  # noqa: F821
type Endless = Endless | int
Menu = Union[str, Mapping[str, "Menu"]]  # noqa: UP007
Map = Mapping[str, int]


@model
class Site:
    menu: Menu


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (tuple[int, *tuple[str, ...]], "unpacking with *"),
        (tuple[int, Unpack[tuple[str, ...]]], "unpacking with *"),  # noqa: UP044
        (Row[int], "unpacking with *"),
        (Hidden, "function Hidden.date"),
        (Dose, "Dose.limit: InitVar"),
        (
            dataclasses.make_dataclass("Bare", [("seed", InitVar)], frozen=True),
            "Bare.seed: InitVar",
        ),
        (Broken, "OnlyForTypeCheckers"),
        (make_wrapper_model(Broken), "Box.value: name 'OnlyForTypeCheckers'"),
        (Endless, "only inside a container"),
        (Site, "an alias contains itself"),
        (Cell["Item"], "quoted outside a model"),
        (make_wrapper_model(Final), "use Final[T]"),
        (make_wrapper_model(Self), "the class's own name"),
        (Annotated[float, Range(0, None)], "Range(0, None): min and max must be int or float"),
        (Annotated[float, Range(None, 1)], "Range(None, 1): min and max must be int or float"),
        (Annotated[str, Length(2, 1)], "must be <= max"),
        (Annotated[tuple[int, int], Length(1)], "Length(1, inf) does not apply"),
        (Annotated[date, AllowNaive()], "AllowNaive() does not apply"),
        (Annotated[str, AllowNaive()], "AllowNaive() does not apply"),
        (Annotated[int, Format("digits", "1")], "Format('digits') does not apply"),
        (Annotated[str, Wire("a")], "Wire('a') does not apply"),
        (Annotated[str, Format("a slug", lambda text: missing(text))], "'missing'"),  # noqa: F821
        (Annotated[Decimal, Codec(str, read=lambda text: gone, write=str)], "'gone'"),  # noqa: F821
        (enum.Enum("Empty", []), "has no values"),
        (Literal[1.5], "must list strings"),
        (Literal[Name], "must list strings"),
        (Union, "cannot validate"),
        (declare_model(a=(Literal[None], None)), "None means absent here"),
        (tuple, "use tuple[T, ...]"),
        (list[int, ...], "cannot validate"),
        (make_wrapper_model(Sequence[Annotated[int, Wire("a")]]), "Wire('a') does not apply"),
        (type("Hooked", (), {"_missing_": None}), "cannot validate"),
        (Annotated, "cannot validate"),
        (Sequence, "use tuple[T, ...]"),
        (Sequence[int, str], "cannot validate"),
        (Sequence[int, ...], "cannot validate"),
        (Mapping[str], "use Mapping[str, T]"),
        ({"a": 1}, "the first argument must be the type"),
        (declare_model(_a=int), "must be public"),
        (declare_model(a=(int, field(init=False))), "taken by the constructor"),
        (declare_model(a_b=int, c=Annotated[int, Wire("aB")]), "M.c: another field has the same"),
        (make_wrapper_model(Annotated[int, Wire("a"), Wire("b")]), "one Wire name"),
        (make_wrapper_model(Annotated[int, Wire(1)]), "which is a string"),
        (make_wrapper_model(Annotated[int, Extra()]), "a plain Mapping"),
        (make_wrapper_model(Annotated[Mapping[date, int], Extra()]), "a plain Mapping"),
        (make_wrapper_model(Annotated[Map, Extra(), Screen()]), "a plain Mapping"),
        (declare_model(a=(Annotated[Map, Extra()] | None, None)), "a plain Mapping"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_error_names_the_cause(kind, cause):
    with pytest.raises(DeclarationError, match=re.escape(cause)):
        ap.parse(kind, "a")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"nulls": "drop"}, "; expected one of ('refuse', 'absent')"),
        ({"nulls": None}, "invalid option nulls"),
        ({"omit_defaults": 0}, "invalid option omit_defaults=0; expected one of"),
        ({"max_bytes": 0}, "invalid option max_bytes="),
        ({"max_bytes": True}, "expected a positive int"),
        ({"extra": 1}, "invalid option extra; expected one of ('unknown_keys'"),
    ],
)
def test_a_bad_option(options, advice):
    with pytest.raises(DeclarationError, match=re.escape(advice)):
        declare_model("M", options)


def test_a_bare_generic_within_a_generic_keeps_its_own_defaults():
    @model
    class Outer[T]:
        rows: Sequence[Many] | T
        cell: Cell

    wire = {"rows": [[1]], "cell": {"value": 1}}
    assert accepts_only_first(Outer[str], wire, wire | {"rows": [["a"]]})


def test_quoted_limits_of_a_type_variable():
    Old = TypeVar("Old", bound="Item")

    @model
    class Either[T: ("Item", bool)]:
        value: T

    for kind in (Either, make_wrapper_model(Old)):
        assert accepts_only_first(kind, {"value": {"size": 1}}, {"value": 1})
    assert (
        ap.to_json(make_wrapper_model(TypeVar("Day", bound=date | int))(value=1)) == '{"value":1}'
    )


def test_the_markers_of_an_item_are_not_its_fields():
    schema = ap.json_schema_of(make_wrapper_model(Sequence[Annotated[int, "One size"]]))
    assert "description" not in schema["properties"]["value"]


def test_a_bare_generic_class_shares_no_parameter_with_its_user():
    T = TypeVar("T")

    @model
    class Inner(Generic[T]):
        value: T

    @model
    class Outer(Generic[T]):
        inner: Inner

    assert ap.safe_parse(Outer[int], {"inner": {"value": "a"}})


def test_class_whose_name_contains_init_var_is_a_valid_field_type():
    variables_class = declare_model("InitVariables", size=int)
    assert ap.parse(make_wrapper_model(variables_class), {"value": {"size": 1}}).value.size == 1


def test_quoted_type_with_a_codec_needs_no_evaluation():
    assert ap.parse(Annotated["Decimal", Codec(str, read=Decimal, write=str)], "1.5") == 1.5


@pytest.mark.parametrize("hint", [ClassVar, ClassVar[int], "ClassVar[int]", "typing.ClassVar"])
def test_class_variable_is_not_a_field(hint):
    counter_class = declare_model(total=(hint, 0))
    assert dataclasses.fields(counter_class) == ()
    assert counter_class.total == 0
