"""The types and options for other people's JSON."""

import dataclasses
import decimal
import enum
import gc
import pickle
import re
import sys
import tracemalloc
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID

import jsonschema
import pytest

import agentproto as ap
from agentproto import kit
from agentproto.kit import Codec, DeclarationError, Format, Length, Range, Screen, Wire, model

from ..support import get_codes_and_paths, make_delta_event, run_python
from .helpers import format_issues, make_wrapper_model

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
T = TypeVar("T")
TIMESTAMP = datetime(2026, 8, 3, 9, 15, tzinfo=UTC)
Price = Annotated[decimal.Decimal, Codec(str, read=decimal.Decimal, write=str)]
BigId = Annotated[int, Codec(str, read=int, write=str)]


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize(
    ("hint", "wire", "validated", "bad"),
    [
        (Colour, "red", Colour.RED, ["RED", 0, None]),
        (enum.IntEnum("Level", ["LOW"]), 1, 1, [True, "LOW", 2]),
        (Literal[Colour.BLUE], "blue", Colour.BLUE, ["red", Colour.RED]),
        (Literal["a", None], None, None, ["b"]),
        (Literal[1, 2], 1, 1, [True, "1", 3]),
        (Annotated[str, Length(2, 3)], "ab", "ab", ["a", "abcd", "🎉🎉"]),
        (datetime, "2026-08-03T09:15:00Z", TIMESTAMP, ["2026-08-03T09:15:00", "2026-08-03", 0]),
        (
            datetime,
            "2026-08-03T11:15:00.120+02:00",
            TIMESTAMP + timedelta(milliseconds=120),
            ["2026-02-30T00:00:00Z", TIMESTAMP.replace(tzinfo=None)],
        ),
        (date, "2026-08-03", date(2026, 8, 3), ["20260803", "2026-W32-1", "2026-13-01", TIMESTAMP]),
        (UUID, str(UUID(int=10)), UUID(int=10), [UUID(int=10).hex, UUID(int=10).urn, 10]),
        (tuple[int, str], [1, "a"], (1, "a"), [[1], [1, "a", 2], ["a", 1]]),
        (Mapping[ap.AgentItemId, int], {"i": 1}, {"i": 1}, [{" i": 1}, {1: 1}]),
        (Mapping[Colour, date], {"red": "2026-08-03"}, {Colour.RED: TIMESTAMP.date()}, [{"x": 1}]),
        (Annotated[int, Range(0, 2**64 - 1)], 2**63 + 1, 2**63 + 1, [2**64, 2.0**63]),
        (Annotated[int, Range(0)], 2**70, 2**70, [-1, 2**1024]),
        (float, 1152921504606847000, 2.0**60, [True]),
        (Price, "1.10", decimal.Decimal("1.10"), ["x", 1.1]),
        (date | Colour | tuple[Price, ...] | None, ["1"], (decimal.Decimal(1),), ["x", [1]]),
        (date | datetime, "2026-08-03T09:15:00Z", TIMESTAMP, ["x"]),
        (Mapping[Price, int], {"1.0": 1}, {decimal.Decimal(1): 1}, [{"1.0": 1, "1.00": 2}]),
        (
            Annotated[int, Codec(Annotated[str, Length(1, 2)], read=len, write=lambda n: "x" * n)],
            "xx",
            2,
            [3],
        ),
        (ap.JsonObject | tuple[date, ...], ["2026-08-03"], (TIMESTAMP.date(),), [[1]]),
        (tuple[int, ...] | tuple[date, ...], ["2026-08-03"], (TIMESTAMP.date(),), [[None]]),
    ],
)
def test_one_wire_form_and_one_held_form(hint, wire, validated, bad):
    box = make_wrapper_model(hint)
    assert ap.parse(box, {"value": wire}).value == validated
    assert ap.to_json(ap.parse(box, {"value": wire})) == ap.to_json({"value": wire})
    assert ap.parse_json(box, ap.to_json(box(value=validated))) == dataclasses.replace(
        box(value=validated)
    )
    jsonschema.validate({"value": wire}, ap.json_schema_of(box))
    for value in bad:
        assert not ap.safe_parse(box, {"value": value}), value
        with pytest.raises(ap.AgentProtocolValidationError):
            box(value=value)


def test_a_codec_whose_held_form_is_also_json():
    box = make_wrapper_model(BigId | None)
    assert ap.parse(box, {"value": "5"}) == box(value=5)
    assert ap.to_json(box(value=2**70)) == f'{{"value":"{2**70}"}}'
    assert get_codes_and_paths(ap.safe_parse(box, {"value": 5})) == [("invalid_type", ("value",))]


def test_a_codec_for_any_object_does_not_accept_a_missing_key():
    box = make_wrapper_model(Annotated[object, Codec(str, read=str, write=str)])
    assert format_issues(box, {}) == ["value: missing; expected a string [invalid_type]"]


@pytest.mark.parametrize("hint", [Price, Annotated[str, Format("a date", date.fromisoformat)]])
def test_a_function_that_raises_gives_an_issue_without_the_value(hint):
    with pytest.raises(ap.AgentProtocolValidationError) as caught:
        ap.parse(hint, "sk-secret")
    assert get_codes_and_paths(caught.value) == [("invalid_string", ())]
    assert "secret" not in repr(caught.value) and caught.value.__context__ is None


@pytest.mark.parametrize("pattern", [re.compile("[a-f]+", re.I), "(?i)[a-f]+", "(?P<x>[A-F])+"])
def test_a_pattern_that_only_python_reads_stays_out_of_the_schema(pattern):
    hint = Annotated[str, Format("hex", pattern)]
    assert ap.safe_parse(hint, "AB") and not ap.safe_parse(hint, "ABx")
    assert "pattern" not in ap.json_schema_of(hint)


def test_a_compiled_or_broken_pattern():
    assert (
        "[a-f]" in ap.json_schema_of(Annotated[str, Format("hex", re.compile("[a-f]"))])["pattern"]
    )
    with pytest.raises(DeclarationError, match="invalid pattern"):
        ap.parse(Annotated[str, Format("hex", "[a")], "a")
    with pytest.raises(DeclarationError):
        Format("hex", re.compile(b"a"))


def test_enums_as_tags_and_on_their_own():
    red = make_wrapper_model(Literal[Colour.RED])
    blue = make_wrapper_model(Literal[Colour.BLUE])
    assert ap.parse(red | blue, {"value": "blue"}) == blue(value=Colour.BLUE)
    assert (
        ap.to_json({"at": [TIMESTAMP], "is": Colour.RED})
        == '{"at":["2026-08-03T09:15:00Z"],"is":"red"}'
    )


@pytest.mark.parametrize("with_and_without_speedups", ["plain"], indirect=True)
def test_their_modules_are_not_imported_for_those_who_do_not_use_them():
    parse_call = f"agentproto.parse_agent_event({make_delta_event()})"
    script = f"import sys, agentproto\nfor _ in range(99): {parse_call}\n"
    script += "print({'datetime', 'uuid', 'decimal', 'inspect'} & {*sys.modules})"
    assert run_python("-S", "-c", script).stdout == "set()\n"


@model(unknown_keys="drop", nulls="absent", defaults="fill")
class Search:
    """Search the repository."""

    tool: Literal["search"] = "search"
    query: Annotated[str, "What to look for"]
    limit: int = 10
    depth: int | None = 3
    colour: Colour = Colour.RED
    paths: tuple[str, ...] = dataclasses.field(default_factory=tuple)
    glob: Annotated[str, Wire("@glob"), "Which files"] | None = None
    cursor: Annotated[str, Wire("@cursor")] | kit.Null | None = None
    data: ap.JsonValue | None = None


def test_nulls_and_defaults():
    least = {"tool": "search", "query": "a"}
    nulls = dict.fromkeys(["limit", "colour", "paths", "@glob", "data", "unknown"])
    assert ap.parse(Search, least) == ap.parse(Search, least | nulls) == Search(query="a")
    kept = ap.parse(Search, least | {"depth": None, "@cursor": None})
    assert (kept.depth, kept.cursor) == (None, ap.NULL)
    assert ap.parse_json(Search, ap.to_json(kept)) == kept
    assert get_codes_and_paths(ap.safe_parse(Search, {"query": None})) == [
        ("invalid_literal", ("tool",)),
        ("invalid_type", ("query",)),
    ]


def test_a_default_that_is_filled_in_must_be_valid():
    @model(defaults="fill")
    class Named:
        name: Annotated[str, Length(1)] = ""

    with pytest.raises(DeclarationError, match=r"Named.name: the default is not valid"):
        ap.parse(Named, {"name": "a"})


def test_a_model_with_a_broken_bound_can_still_be_measured():
    rows = Annotated[tuple[Point, ...], Length(2)] | None
    box = model(max_bytes=9)(type("Box", (), {"__annotations__": {"a": rows}}))
    assert get_codes_and_paths(ap.safe_parse(box, {"a": [{"xAt": 1}]})) == [
        ("too_small", ("a",)),
        ("custom", ()),
    ]


def test_bounded_arrays_cannot_multiply_past_the_limit():
    hint = int
    value = 0
    for _ in range(3):
        hint = Annotated[tuple[hint, ...], Length(0, 1000)]
        value = [value] * 1000
    assert "values in all" in ap.safe_parse(hint, value).issues[0].message


def test_a_schema_for_a_tool():
    schema = ap.json_schema_of(Search)
    assert (schema["title"], schema["required"]) == ("Search", ["tool", "query"])
    assert sys.flags.optimize > 1 or schema["description"] == "Search the repository."
    fields = schema["properties"]
    assert (fields["query"]["description"], fields["@glob"]["description"]) == (
        "What to look for",
        "Which files",
    )
    assert [fields[name]["default"] for name in ("limit", "colour", "paths")] == [10, "red", []]
    jsonschema.validate({"tool": "search", "query": "a", "@glob": None}, schema)


def test_limits_apply_only_to_what_is_kept():
    endless = []
    endless.append(endless)
    assert ap.parse(Search, {"tool": "search", "query": "a", "junk": endless}) == Search(query="a")
    assert not ap.safe_parse(Search, {"tool": "search", "query": "a", "data": endless})
    assert ap.safe_parse_json(Search, f'{{"tool":"search","query":"a","x":{"[" * 300}{"]" * 300}}}')


def test_limits_count_the_nulls_of_a_model_instance():
    box = make_wrapper_model(int | None)
    assert format_issues(Annotated[box, kit.Screen(values=0)], box(value=None)) == [
        "$: expected at most 0 values in all [custom]"
    ]


def test_an_array_of_field_names_is_not_a_model():
    assert format_issues(tuple[Search, ...], [["query"]]) == [
        "[0]: expected an object, got an array [invalid_type]"
    ]


@model
class Page[T]:
    items: tuple[T, ...]
    next: Page[T] | None = None


@model
class Dates(Page[date]):
    pass


def test_generic_models_and_aliases():
    wire = {"items": ["2026-08-03"], "next": {"items": ["2026-08-04"]}}
    page = ap.parse(Page[date], wire)
    assert page == Page(items=[date(2026, 8, 3)], next=Page(items=[date(2026, 8, 4)]))
    assert ap.to_dict(pickle.loads(pickle.dumps(page))) == ap.to_dict(ap.parse(Dates, wire)) == wire
    assert get_codes_and_paths(ap.safe_parse(Page[int], page))[0] == ("invalid_type", ("items", 0))
    assert ap.to_json(Page(items=[Search(query="")])).startswith('{"items":[{"tool"')
    reply = Page[T] | tuple[T, T]
    assert ap.parse(reply[Colour], ["red", "red"]) == (Colour.RED, Colour.RED)
    assert not ap.safe_parse(Page, {"items": [object()]})
    with pytest.raises(DeclarationError, match="type argument"):
        ap.parse(Page[Price], {"items": []})


def test_the_bound_of_a_type_variable_holds():
    bounded = TypeVar("bounded", bound=str)

    @model
    class Named(Generic[bounded]):
        name: bounded

    with pytest.raises(ap.AgentProtocolValidationError):
        Named(name=5)


@pytest.mark.parametrize(
    ("bound", "value", "wire_value"),
    [(BigId, 5, "5"), (tuple[Price, ...], (decimal.Decimal("1.10"),), ["1.10"])],
)
def test_a_type_variable_has_the_codec_of_its_bound(bound, value, wire_value):
    @model
    class Record[N: bound]:
        id: N

    assert ap.parse(Record, {"id": wire_value}) == Record(id=value)
    assert ap.to_dict(Record(id=value)) == {"id": wire_value}


def test_a_type_argument_is_accepted_if_the_bound_is_recursive_or_undefined():
    @model
    class Nested[V: Nested[int] | int]:
        value: V

    @model
    class Imported[V: OnlyForTypeCheckers]:  # noqa: F821
        value: V

    assert ap.parse(Nested[int], {"value": 1}).value == 1
    assert ap.parse(Imported[int], {"value": 1}).value == 1


def test_a_type_variable_writes_the_null_of_its_bound():
    @model
    class Update[V: int | kit.Null]:
        value: V

    assert ap.to_json(ap.parse(Update, {"value": None})) == '{"value":null}'


def test_a_bound_converts_an_instance_of_a_subclass_that_has_no_wire_form():
    class Holiday(date):
        pass

    @model
    class Entry[D: date]:
        day: D

    assert ap.to_json(Entry(day=Holiday(2026, 12, 25))) == '{"day":"2026-12-25"}'


def test_markers_of_different_classes_are_not_equal():
    assert Length(1, 2) == Length(1, 2)
    assert Length(1, 2) != Range(1, 2)
    assert Length(1, 2) != "a description"


def test_a_type_variable_whose_bound_has_a_codec_takes_no_argument():
    @model
    class Record[N: BigId, T]:
        id: N
        label: T

    with pytest.raises(DeclarationError, match="N takes no argument"):
        ap.parse(Record[int, str], {"id": 5, "label": "a"})
    assert ap.parse(Record[Record.__type_params__[0], str], {"id": "5", "label": "a"}).id == 5


@dataclasses.dataclass(frozen=True)
class Point:
    x_at: Annotated[int, Range(0)]
    labels: tuple[str, ...] | None = None


def test_a_plain_dataclass_is_checked_wherever_it_goes():
    assert ap.parse(Point, {"xAt": 1}) == Point(1)
    assert ap.to_json([Point(1)]) == f"[{ap.to_json(Point(1))}]" == '[{"xAt":1}]'
    assert make_wrapper_model(Point)(value=Point(1, ["a"])).value == Point(1, ("a",))
    for use in (
        ap.to_json,
        ap.to_dict,
        lambda p: ap.parse(Point, p),
        lambda p: make_wrapper_model(Point)(value=p),
    ):
        with pytest.raises(ap.AgentProtocolValidationError, match="xAt"):
            use(Point(-1))


def test_a_plain_dataclass_may_refuse_or_change_its_fields():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Halved:
        n: Annotated[int, Range(1)]

        def __post_init__(self):
            if self.n == 13:
                raise ValueError(self.n)
            object.__setattr__(self, "n", self.n // 2)

    assert ap.parse(Halved, {"n": 4}).n == 2
    assert ap.to_json(Halved(8)) == '{"n":4}'
    assert get_codes_and_paths(ap.safe_parse(Halved, {"n": 1})) == [("too_small", ("n",))]
    assert "13" not in ap.safe_parse(Halved, {"n": 13}).issues[0].message


def test_no_instance_is_created_if_a_field_has_the_wrong_type():
    finalized_instances = []

    @dataclasses.dataclass(frozen=True)
    class Handle:
        descriptor: int

        def __del__(self):
            finalized_instances.append(self)

    assert not ap.safe_parse(Handle, {"descriptor": "a"})
    gc.collect(0)
    assert finalized_instances == []


@pytest.mark.parametrize(
    ("hint", "advice"),
    [
        (list[int], "tuple[T, ...]"),
        (dict[str, int], "Mapping[str, T]"),
        (Any, "JsonValue"),
        (decimal.Decimal, "Codec"),
        (Annotated[date, kit.AllowNaive()], "AllowNaive() does not apply"),
        (BigId | int, "two members are parsed to int"),
        (Annotated[BigId, Screen(characters=20)] | int, "two members are parsed to int"),
        (tuple[int, str, ...], "cannot validate"),
        (dataclasses.make_dataclass("Loose", []), "frozen=True"),
    ],
)
def test_what_is_refused_says_what_to_write(hint, advice):
    with pytest.raises(DeclarationError, match=re.escape(advice)):
        ap.parse(hint, None)


@pytest.mark.parametrize(
    ("number", "text"),
    [(2.0**60, "1152921504606847000"), (1e21, "1e+21"), (1.5e-7, "1.5e-7"), (1e-5, "0.00001")],
)
def test_a_float_keeps_its_value(number, text):
    assert ap.parse(float, number) == ap.parse_json(float, text) == number
    [free] = ap.parse(ap.JsonValue, [number])
    assert free == ap.parse_json(ap.JsonValue, text) and float(free) == number
    assert ap.to_json([number, "1e-07]"]) == f'[{text},"1e-07]"]'


@pytest.mark.parametrize("with_and_without_speedups", ["plain"], indirect=True)
def test_types_written_inline_do_not_pile_up():
    tracemalloc.start()
    for maximum in range(1, 3000):
        ap.json_schema_of(Annotated[str, Length(1, maximum)])
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 4_000_000


@pytest.mark.parametrize("limit", ["depth", "values", "characters", "entries"])
def test_a_screen_takes_a_value_at_its_limit_and_none_past_it(limit):
    value = {"a": [["b"]], "c": 0}
    size = {"depth": 3, "values": 4, "characters": 3, "entries": 2}[limit]
    assert ap.safe_parse(Annotated[ap.JsonValue, kit.Screen(**{limit: size})], value)
    assert not ap.safe_parse(Annotated[ap.JsonValue, kit.Screen(**{limit: size - 1})], value)


def test_unhashable_foreign_metadata_is_ignored_outside_a_model():
    assert ap.parse(Annotated[int, {"unit": "seconds"}], 1) == 1
    assert not ap.safe_parse(Annotated[int, {"unit": "seconds"}], "1")
