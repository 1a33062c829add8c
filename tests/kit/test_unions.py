"""Which member of a union gets a value."""

import enum
import functools
import itertools
import operator
import random
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

import pytest

import agentproto as ap
from agentproto.kit import (
    Codec,
    Extra,
    JsonObject,
    Length,
    Null,
    Prefer,
    Screen,
    fault,
    model,
    rule,
)
from agentproto.kit.builder import build_validator

from ..support import get_codes_and_paths
from .helpers import accepts_only_first, declare_model, format_issues, make_wrapper_model

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
DROP = {"unknown_keys": "drop"}
Price = Annotated[Decimal, Codec(str, read=Decimal, write=str)]
Words = Annotated[Sequence[str], Codec(str, read=lambda text: tuple(text.split()), write=" ".join)]
Color = enum.Enum("Color", {"RED": "red", "BLUE": "blue"})
MIDNIGHT = datetime(2026, 1, 1, tzinfo=UTC)


@model(unknown_keys="drop")
class Ok:
    result: str | None = None
    note: str | None = None


@model(unknown_keys="drop")
class Err:
    error: str


@model
class Ping:
    method: Literal["ping"] = "ping"


@model
class Call:
    method: Literal["call"] = "call"
    name: str
    mode: Literal["fast", "slow"] | None = None


@model(unknown_keys="drop")
class AnyRequest:
    method: str
    params: JsonObject | None = None


@model
class Batch:
    method: Literal["batch"] = "batch"
    calls: tuple[Batch | Ping | AnyRequest, ...]


def parse_in_every_order(members, value):
    """The class or the faults, which must be the same in every order of the members."""
    found = set()
    for first, *others in itertools.permutations(members):
        for other in others:
            first |= other
        # In a model of its own, because to a cache A | B is the same type as B | A.
        result = ap.safe_parse(declare_model(value=first), {"value": value})
        faults = (
            () if result else tuple((code, path[1:]) for code, path in get_codes_and_paths(result))
        )
        found.add(faults or type(result.data.value))
    [only] = found
    return list(only) if isinstance(only, tuple) else only


def test_no_member_wins_by_dropping_a_key():
    assert parse_in_every_order([Ok, Err], {"error": "disk full"}) is Err
    assert parse_in_every_order([Ok, Err], {"error": 5}) == [("invalid_type", ("error",))]
    assert parse_in_every_order([Ok, Err], {"other": 5}) is Ok


def test_the_fewest_fields_win_and_a_tie_is_refused():
    @model
    class Update:
        id: int
        name: str | None = None

    delete = declare_model("Delete", id=int)
    restore = declare_model("Restore", id=int)
    assert parse_in_every_order([Update, delete], {"id": 1}) is delete
    assert parse_in_every_order([Update, delete, restore], {"id": 1}) == [("invalid_union", ())]
    assert "Delete and Restore" in ap.safe_parse(delete | restore, {"id": 1}).issues[0].message
    assert ap.parse(delete | restore, restore(id=1)) == restore(id=1)


def test_members_with_the_same_keys_are_told_apart_by_type():
    number = declare_model(id=int)
    text = declare_model(id=str)
    assert [parse_in_every_order([number, text], {"id": id}) for id in (1, "a")] == [number, text]


@pytest.mark.parametrize("catch_all", [AnyRequest, JsonObject, declare_model("M", DROP)])
def test_a_tag_beats_a_catch_all_and_is_final(catch_all):
    known = declare_model(method=Literal["set"], level=Literal["low", "high"])
    members = [Call, Ping, known, catch_all]
    assert parse_in_every_order(members, {"method": "ping"}) is Ping
    assert parse_in_every_order(members, {"method": "new"}) in (catch_all, ap.FrozenDict)
    assert parse_in_every_order(members, {"method": "call", "name": 7}) == [
        ("invalid_type", ("name",))
    ]
    assert parse_in_every_order(members, {"method": "call"}) == [("invalid_type", ("name",))]
    assert parse_in_every_order(members, {"method": "set", "level": "x"}) == [
        ("invalid_enum_value", ("level",))
    ]


def test_a_union_of_literals_is_a_tag():
    known = declare_model(method=Literal["a"] | Literal["b"], x=int)
    assert parse_in_every_order([known, AnyRequest], {"method": "a"}) == [("invalid_type", ("x",))]


def test_a_second_tag():
    start = declare_model(type=Literal["system"], subtype=Literal["start"], cwd=str)
    system = declare_model("M", DROP, type=Literal["system"])
    anything = declare_model("M", DROP, type=str)
    members = [start, system, anything]
    assert (
        parse_in_every_order(members, {"type": "system", "subtype": "start", "cwd": "/"}) is start
    )
    assert parse_in_every_order(members, {"type": "system", "subtype": "start"}) == [
        ("invalid_type", ("cwd",))
    ]
    assert parse_in_every_order(members, {"type": "system", "subtype": "new"}) is system
    assert parse_in_every_order([start, anything], {"type": "system", "subtype": "new"}) is anything


def test_an_open_union_may_contain_itself():
    batch = ap.parse(Batch, {"method": "batch", "calls": [{"method": m} for m in ("ping", "new")]})
    assert batch.calls == (Ping(), AnyRequest(method="new"))
    broken = {"method": "batch", "calls": [{"method": "batch"}]}
    assert get_codes_and_paths(ap.safe_parse(Batch, broken)) == [
        ("invalid_type", ("calls", 0, "calls"))
    ]


def test_true_and_one_are_different_tags():
    members = [declare_model(k=Literal[tag]) for tag in (1, True, 2)]
    assert [parse_in_every_order(members, {"k": tag}) for tag in (1.0, True, 2)] == members
    assert parse_in_every_order(members, {"k": False}) == [("invalid_union_discriminator", ("k",))]


def test_a_member_with_a_rule_keeps_its_tag():
    @rule
    def check_name(call):
        if not call.name:
            yield fault("is empty", "name")

    members = [Annotated[Call, check_name], Annotated[Ping | AnyRequest, Screen(depth=3)]]
    assert parse_in_every_order(members, {"method": "call", "name": ""}) == [("custom", ("name",))]
    assert parse_in_every_order(members, {"method": "ping"}) is Ping


def test_a_mapping_takes_what_no_model_does():
    point = declare_model(x=int)
    numbers = Mapping[str, float]
    assert parse_in_every_order([point, numbers], {"x": 1}) is point
    assert parse_in_every_order([point, numbers], {"x": 1.5}) is ap.FrozenDict
    assert parse_in_every_order([point, numbers], {"x": 1, "y": 2}) is ap.FrozenDict


def test_null_goes_to_the_member_that_names_it():
    assert ap.parse(ap.JsonValue | Null, None) is ap.NULL


def test_tied_members_are_tried_once_at_each_level():
    calls = []

    @rule
    def record_call(number):
        calls.append(number)
        yield from ()

    kind = Annotated[int, record_call]
    value = 1
    for _ in range(12):
        kind = declare_model(v=kind, k=int) | declare_model(v=kind, k=str)
        value = {"v": value, "k": "a"}
    parsed = ap.parse(kind, value)
    assert len(calls) <= 4
    assert ap.to_dict(parsed) == value
    assert len(calls) <= 8  # What is written is parsed once.


def test_a_broken_error_is_not_a_success():
    done = declare_model("Done", DROP, id=int)
    failed = declare_model("Failed", DROP, id=int, code=int, why=str)
    assert parse_in_every_order([done, failed], {"id": 1, "code": 500}) == [
        ("invalid_type", ("why",))
    ]
    assert parse_in_every_order([done, failed], {"id": 1, "other": 500}) is done


def test_a_value_with_the_keys_of_two_members_is_refused():
    assert format_issues(Ok | Err, {"result": "a", "error": "b"}) == [
        "$: each form would drop a key that another has [invalid_union]"
    ]
    assert parse_in_every_order([Ok, Err], {"result": "a", "error": 5}) == [
        ("invalid_type", ("error",))
    ]


@pytest.mark.parametrize(
    ("around", "wrap"),
    [
        (lambda hint: Sequence[hint], lambda value: [{"error": "a"}, value]),
        (lambda hint: tuple[int, hint], lambda value: [1, value]),
        (lambda hint: Mapping[str, hint | None], lambda value: {"a": value}),
        (lambda hint: declare_model(reply=hint), lambda value: {"reply": value}),
    ],
)
def test_no_key_is_dropped_further_down(around, wrap):
    for first, second in itertools.permutations([around(Ok), around(Err)]):
        kind = make_wrapper_model(first | second)
        value = {"value": wrap({"error": "full"})}
        assert ap.to_dict(ap.parse(kind, value)) == value
        assert not ap.safe_parse(kind, {"value": wrap({"error": 5})})


def test_a_member_that_keeps_a_key_beats_one_that_drops_it():
    loose = declare_model("Loose", DROP, id=int)
    rest = Annotated[JsonObject, Extra()]
    keeping = declare_model(id=int, rest=rest)
    with_name = declare_model(id=int, name=str, rest=rest)
    assert parse_in_every_order([loose, keeping], {"id": 1, "other": 2}) is keeping
    assert parse_in_every_order([loose, JsonObject], {"id": 1, "other": 2}) is frozendict
    assert parse_in_every_order([keeping, with_name], {"id": 1, "name": "a"}) is with_name
    assert parse_in_every_order([keeping, with_name], {"id": 1, "name": 2}) is keeping


def test_an_enum_in_some_members_is_no_tag():
    levelled = declare_model(level=Literal["low", "high"], size=int)
    assert parse_in_every_order(
        [levelled, declare_model("M", DROP, size=int)], {"level": "x", "size": 1}
    ) == [("invalid_enum_value", ("level",))]


def test_a_literal_that_every_member_has_is_no_tag():
    members = [declare_model(version=Literal[2], **{key: int}) for key in "ab"]
    assert parse_in_every_order(members, {"version": 1, "a": 1}) == [
        ("invalid_literal", ("version",))
    ]


def test_the_most_literals_win_without_a_tag():
    both = declare_model(a=Literal[1, 2], b=Literal[1, 2], size=int)
    one = declare_model("M", DROP, c=Literal[1, 2])
    assert parse_in_every_order([both, one], {"a": 1, "b": 1, "c": 1}) == [
        ("invalid_type", ("size",)),
        ("unrecognized_keys", ()),
    ]
    assert parse_in_every_order([both, one], {"a": 3, "c": 1}) is one


def test_values_with_the_same_keys_may_select_different_members():
    first = declare_model("First", DROP, a=Literal[1, 2])
    second = declare_model("Second", DROP, b=Literal[1, 2])
    values = [{"a": 1, "b": 3}, {"a": 3, "b": 1}]
    assert ap.parse(Sequence[first | second], values) == (first(a=1), second(b=1))


def test_the_issues_are_those_of_the_member_with_the_fewest():
    members = [declare_model(a=int, b=int), declare_model(a=int, b=str)]
    assert parse_in_every_order(members, {"a": None, "b": "x"}) == [("invalid_type", ("a",))]
    wider = declare_model(a=bool, b=bool, c=(int | None, None))
    assert parse_in_every_order([members[0], wider], {"a": True, "b": 1}) == [
        ("invalid_type", ("a",))
    ]


def test_values_that_are_no_objects():
    short = Annotated[str, Length(1, 1)]
    long = Annotated[str, Length(3)]
    assert format_issues(short | long, "ab") == [
        "$: a string that fits none of the allowed forms [invalid_union]"
    ]
    assert format_issues(Sequence[date] | Sequence[str], ["2026-01-01"]) == [
        "$: ambiguous: it fits Sequence[date] and Sequence[str] equally well; "
        "rank them with Prefer(...) [invalid_union]"
    ]
    assert format_issues(short | int, "ab") == ["$: expected at most 1 character [too_big]"]


def test_a_value_of_two_enums_goes_to_the_same_one_in_any_order():
    state = enum.StrEnum("State", "unknown on")
    mood = enum.StrEnum("Mood", "unknown glad")
    assert parse_in_every_order([state, mood], "on") is state
    assert parse_in_every_order([state, mood], "unknown") is mood
    assert parse_in_every_order([state, mood], mood.unknown) is mood


@pytest.mark.parametrize(
    ("hint", "validated", "wire"),
    [
        (date | datetime, MIDNIGHT, "2026-01-01T00:00:00Z"),
        (date | datetime | Price, MIDNIGHT, "2026-01-01T00:00:00Z"),
        (Annotated[date, Screen()] | datetime | Price, MIDNIGHT, "2026-01-01T00:00:00Z"),
        (Price | int, 5, 5),
        (Words | Sequence[int], ("a", "b"), "a b"),
        (Mapping[Color, int] | Mapping[date, int], {date.min: 1}, {"0001-01-01": 1}),
        (tuple[date] | tuple[date, date], (date.min, date.min), ["0001-01-01"] * 2),
        (tuple[int, int] | tuple[int, date], (1, date.min), [1, "0001-01-01"]),
        (Mapping[uuid.UUID, int] | Mapping[date, int], {date.min: 1}, {"0001-01-01": 1}),
        (Mapping[str, int] | Mapping[str, date], {"a": date.min}, {"a": "0001-01-01"}),
        (Sequence[Ping | int] | Sequence[date | int], [1, date.min], [1, "0001-01-01"]),
        (Sequence[Null] | Sequence[date], [date.min], ["0001-01-01"]),
        (Mapping[str, int] | Sequence[int] | Ping, Ping(), {"method": "ping"}),
    ],
    ids=str,
)
def test_a_value_is_written_by_the_member_that_holds_it(hint, validated, wire):
    for kind in (hint, functools.reduce(operator.or_, reversed(hint.__args__))):
        assert ap.to_dict(make_wrapper_model(kind)(value=validated)) == {"value": wire}


def test_a_type_variable_writes_an_enum_member_that_the_literal_does_not_list():
    @model
    class Cell[T]:
        value: T | Literal[Color.RED]

    assert ap.to_json(Cell(value=Color.BLUE)) == '{"value":"blue"}'


def test_limits_apply_only_to_what_some_member_keeps():
    endless = []
    endless.append(endless)
    fields = {"items": Sequence[ap.JsonValue]}
    number, text = (declare_model("M", DROP, id=kind, **fields) for kind in (int, str))
    good = {"id": 1, "items": [], "junk": endless}
    assert accepts_only_first(Sequence[number | text], [good], [good | {"items": endless}])
    assert "contains itself" in format_issues(Sequence[number | JsonObject], [good])[0]


def generate_member(rng, name):
    hints = [int, str, int | str, Literal["x"], Literal["y"], Literal["x", "y"]]
    fields = {key: rng.choice(hints) for key in rng.sample("abcd", rng.randint(0, 3))}
    for key in fields:
        if rng.random() < 0.3:
            fields[key] = fields[key] | None, None
    return declare_model(name, rng.choice([DROP, DROP, None]), **fields)


def find_candidates(members, value):
    """Those that match the most literals. One with a literal that does not match is left out."""
    counts = {}
    for member in members:
        literals = member._kit_validator.literals_by_key.items()
        found = [value.get(key) in literal.wire_values for key, literal in literals]
        counts[member] = found.count(True) if all(found) else -1
    return [member for member in members if counts[member] == max(0, *counts.values())]


@pytest.mark.parametrize("seed", range(4))
def test_order_never_matters_and_no_named_key_is_lost(seed):
    rng = random.Random(seed)
    accepted = 0
    for _ in range(25):
        members = [generate_member(rng, name) for name in "ABC"]
        orders = [make_wrapper_model(a | b | c) for a, b, c in itertools.permutations(members)]
        for _ in range(12):
            keys = rng.sample("abcde", rng.randint(0, 4))
            value = {key: rng.choice([1, "x", "y", "z"]) for key in keys}
            results = [ap.safe_parse(kind, {"value": value}) for kind in orders]
            assert len({each.data.value if each else each.issues for each in results}) == 1
            if results[0]:
                validated = results[0].data.value
                candidates = find_candidates(members, value)
                declared_keys = {
                    key for candidate in candidates for key in candidate.__dataclass_fields__
                }
                assert type(validated) in candidates
                assert ap.to_dict(validated) == {
                    key: value[key] for key in value.keys() & declared_keys
                }
                accepted += 1
    assert accepted > 30


def test_a_union_behind_markers_or_an_alias_competes_member_by_member():
    type Either = Err | Ping
    passes = rule(lambda value: (yield from ()))
    for inner in (Either, Annotated[Either, passes], Annotated[Either, Screen()]):
        assert parse_in_every_order([inner, Ok], {"error": 5}) == [("invalid_type", ("error",))]
        assert parse_in_every_order([inner, Ok], {"result": "a"}) is Ok


def test_a_shared_enum_is_a_tag():
    members = [declare_model(kind=Literal["a", "b"]), declare_model(kind=Literal["c"])]
    assert parse_in_every_order(members, {"kind": "d"}) == [
        ("invalid_union_discriminator", ("kind",))
    ]


def test_a_value_of_a_kind_that_no_member_takes():
    assert format_issues(int | str, {}) == [
        "$: expected a string or a whole number, got an object [invalid_type]"
    ]


def test_an_enum_member_goes_only_to_a_member_that_lists_it():
    state = enum.StrEnum("State", "on off")
    assert [parse_in_every_order([Literal[state.on], str], each) for each in state] == [state, str]
    assert parse_in_every_order([Literal["on"], Annotated[str, Length(3)]], "off") is str
    assert ap.parse(Literal["on"] | date, "on") == "on"


def test_free_form_json_is_written_only_by_its_own_member():
    union = Sequence[ap.JsonValue] | Sequence[Sequence[date]] | Sequence[Mapping[str, date]]
    box = make_wrapper_model(Annotated[union, Prefer(Sequence[ap.JsonValue])])
    for validated, wire in [([date.min], ["0001-01-01"]), ({"a": date.min}, {"a": "0001-01-01"})]:
        assert ap.to_dict(box(value=[validated])) == {"value": [wire]}


def test_a_choice_further_down_drops_no_key_of_a_rival_either():
    hopeful = declare_model(reply=Ok | Ping)
    failed = declare_model(reply=Err | None)
    assert parse_in_every_order([hopeful, failed], {"reply": {"error": "full"}}) is failed
    assert parse_in_every_order([hopeful, failed], {"reply": {"error": 5}}) == [
        ("invalid_type", ("reply", "error"))
    ]
    number = declare_model("M", DROP, id=int)
    text = declare_model("M", DROP, id=str, note=(str, None))
    either = declare_model(reply=number | text)
    assert (
        parse_in_every_order([either, declare_model(reply=Ping | Call)], {"reply": {"id": "a"}})
        is either
    )


def test_a_choice_further_down_is_left_to_its_own_union():
    wide = declare_model(reply=Ok | Err, id=int)
    narrow = declare_model(reply=Ok, id=int, note=(str | None, None))
    assert parse_in_every_order([wide, narrow], {"reply": {"error": "a"}, "id": 1}) is wide
    text = declare_model(reply=str)
    assert parse_in_every_order([text, declare_model(reply=Sequence[Err])], {"reply": "a"}) is text


def test_a_nested_union_drops_no_key_if_its_winner_keeps_it():
    partial = declare_model(detail=declare_model("M", DROP, id=int))
    complete = declare_model(detail=declare_model(id=int, note=str))
    either = declare_model(reply=partial | complete)
    wider = declare_model(reply=complete, id=(int | None, None))
    value = {"reply": {"detail": {"id": 1, "note": "a"}}}
    assert parse_in_every_order([either, wider], value) is either


def test_limits_follow_the_one_member_that_has_the_value():
    endless = []
    endless.append(endless)
    assert ap.safe_parse(Sequence[declare_model(reply=Ok) | int], [{"reply": {"junk": endless}}])


def test_limits_apply_to_an_array_that_several_members_could_have():
    assert ap.parse(Sequence[Sequence[int] | Sequence[str]], [[1]]) == ((1,),)
    assert ap.parse(Sequence[Sequence[int] | Sequence[str] | Ping | Call], [["a"]]) == (("a",),)


def test_limits_apply_to_a_named_tuple_that_several_codecs_accept():
    class Label(NamedTuple):
        name: str

    codec = Codec(declare_model(name=str), read=lambda wire: Label(wire.name), write=Label._asdict)
    union = Annotated[Label, codec] | Annotated[Label, codec, Screen(depth=1)]
    assert ap.parse(Sequence[union], [Label("name")]) == (Label("name"),)


def test_free_form_json_holds_only_json():
    json = build_validator(ap.JsonValue)
    assert json.matches_type((1, frozendict(a=(None,))))
    assert not any(map(json.matches_type, [(date.min,), frozendict(a=date.min)]))


@pytest.mark.parametrize("value", ["a", type("Text", (str,), {})("a")], ids=["str", "subclass"])
def test_a_plain_value_is_offered_to_every_member(value):
    never = rule(lambda value: (yield fault("never")))
    assert parse_in_every_order([Annotated[Literal["a"], never], str], value) is str
