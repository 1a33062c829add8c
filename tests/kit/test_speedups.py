"""The speed-ups return just what the checker does, for declarations and values made at random."""

import dataclasses
import datetime
import decimal
import enum
import functools
import inspect
import json
import operator
import random
import re
import sys
import textwrap
import traceback
import types
import typing
import uuid
from collections import OrderedDict
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

import pytest

import agentproto as ap
from agentproto import kit
from agentproto.kit import Length, Range, Screen, api, fault, model, rule, warmup
from agentproto.kit.builder import build_validator
from agentproto.kit.internal import JS_WHITESPACE, MAX_DEPTH
from agentproto.kit.json_encoding import encode_json
from agentproto.kit.validators.base import WireOptions, find_reachable
from agentproto.kit.validators.codecs import CodecValidator
from agentproto.kit.validators.scalars import StringValidator

from ..strategies import SPECIAL_CHARACTERS
from ..support import EXAMPLES
from .helpers import declare_model

speedups = pytest.importorskip("agentproto.kit.speedups")


@pytest.fixture(autouse=True)
def check_generated_globals(monkeypatch):
    """Fail if generated code uses an undefined name, which would only make it fall back."""
    builder_class = speedups.function_builder.FunctionBuilder
    compile_function = builder_class.compile
    undefined_names = set()

    def compile_and_check(builder, parameters, fallback):
        function = compile_function(builder, parameters, fallback)
        # Of the names that start with one underscore, only `_kit_*` are attributes.
        names = {name for name in function.__code__.co_names if re.match("_(?!_|kit_)", name)}
        undefined_names.update(names - function.__globals__.keys())
        return function

    monkeypatch.setattr(builder_class, "compile", compile_and_check)
    yield
    assert not undefined_names


T = TypeVar("T")
SAFE = 2**53 - 1
ARBITRARY_VALUES = [
    None,
    True,
    False,
    0,
    1,
    1.0,
    1.5,
    -SAFE - 1,
    1e300,
    "",
    "a",
    [],
    (),
    {},
    {1: 2},
    b"",
    kit.NULL,
]


class Colour(enum.Enum):
    RED = "red"
    ONE = 1


class Word(enum.StrEnum):
    A = "a"


class Declared(NamedTuple):
    hint: object
    value: Callable[[], object]  # Mostly valid, and often right at a bound or just past it.


@rule
def reject_some_lengths(value):
    if len(str(value)) % 7 == 3:
        yield fault("is unlucky")


def pad_number(number):
    return f"{int(number):0100}"


class Declarations:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def pick(self, *options):
        return self.rng.choice(options)

    def pick_near_bound(self, low, high):
        return self.pick(*[low, high] * 6, low - 1, high + 1)

    def declare_any(self, depth):
        leaves = [
            self.declare_string,
            self.declare_string,
            self.declare_number,
            self.declare_literal,
            self.declare_free_form,
            self.declare_codec,
        ]
        nested = [
            self.declare_array,
            self.declare_fixed_tuple,
            self.declare_mapping,
            self.declare_union,
            self.declare_constrained,
            self.declare_recursive_alias,
            *[self.declare_model] * 3,
        ]
        hint, value = (
            self.pick(*nested)(depth - 1) if depth and self.pick(0, 1, 1) else self.pick(*leaves)()
        )
        return Declared(
            hint, lambda: self.pick(*ARBITRARY_VALUES) if self.rng.random() < 0.02 else value()
        )

    def generate_string(self, length):
        alphabet = self.pick("a", "ab", "a\x01", '"a\\', "é", "a🎉", SPECIAL_CHARACTERS)
        return "".join(self.rng.choices(alphabet, k=max(length, 0)))

    def declare_string(self):
        low, high = self.pick((0, 3), (1, 6), (2, 5), (3, 300), (0, 40))
        forms = [
            kit.PLAIN_LINE,
            kit.TRIMMED,
            kit.NOT_BLANK,
            kit.Strip("a"),
            kit.Format("odd", "[^b]*"),
        ]
        markers = self.rng.sample([Length(low, high)] * 3 + forms, self.pick(0, 1, 2, 2))
        hint = Annotated[(str, *markers)] if markers else str
        return Declared(
            hint,
            lambda: self.pick(
                *[self.generate_string(self.pick_near_bound(low, high))] * 20, Word.A
            ),
        )

    def declare_number(self):
        low, high = self.pick((0, 9), (-SAFE, SAFE), (0, 2**64), (-1.5, 1.5), (-1e300, 1e300))
        kind = self.pick(int, float)
        hint = self.pick(kind, bool, *[Annotated[kind, Range(low, high)]] * 4)
        odd = [1.0, 1e-7, -1.2345678901234567e-6, 2.0**60, 10**300, float("nan"), float("inf")]
        if hint is bool:
            return Declared(bool, lambda: self.pick(True, False))
        return Declared(
            hint, lambda: self.pick(*[self.pick_near_bound(low, high)] * 3, 1, self.pick(*odd))
        )

    def declare_literal(self):
        pool = ["a", '"\x01' * 9, 1, 2, 10**15, True, None, Colour.RED, Colour.ONE]
        options = tuple(self.rng.sample(pool, self.pick(1, 2, 3)))
        wire = [getattr(option, "value", option) for option in options]
        return Declared(Literal[options], lambda: self.pick(*wire * 9, *options, True, 1.0, "b"))

    def generate_json(self, depth):
        if depth and self.pick(0, 1, 1):
            members = [self.generate_json(depth - 1) for _ in range(self.pick(0, 1, 2, 3))]
            keys = self.rng.sample(["a", "10", "2", "", "bad", "🎉🎉", "\x01" * 30], len(members))
            pairs = dict(zip(keys, members, strict=True))
            return self.pick(members, tuple(members), pairs, pairs, frozendict(pairs))
        return self.pick(
            self.generate_string(self.pick(1, 30)), self.declare_number().value(), None, True
        )

    def declare_free_form(self):
        if self.pick(True, False):
            return Declared(ap.JsonObject, lambda: {"k": self.generate_json(2)})
        return Declared(ap.JsonValue, lambda: self.generate_json(3))

    def declare_codec(self):
        timestamp = datetime.datetime(2026, 8, 3, tzinfo=datetime.UTC)
        hint, values = self.pick(
            (
                datetime.datetime,
                ["2026-08-03T09:15:00.120+02:00", "2026-02-30T00:00:00Z", timestamp],
            ),
            (
                Annotated[datetime.datetime, kit.AllowNaive()],
                ["2026-08-03T09:15:00", "2026-08-03T09:15:00Z", timestamp.replace(tzinfo=None)],
            ),
            (datetime.time, ["09:15:00.5", "24:00:00", datetime.time(9, 15)]),
            (uuid.UUID, [str(uuid.UUID(int=7)), uuid.UUID(int=7)]),
            (
                Annotated[Fraction, kit.Codec(str, read=Fraction, write=pad_number)],
                ["1", Fraction(3)],
            ),
            (tuple[Annotated[int, kit.Codec(str, read=int, write=str)]], [["1"], (3,)]),
            (Annotated[decimal.Decimal, kit.Codec(int, read=decimal.Decimal, write=int)], [1, 2.0]),
        )
        return Declared(hint, lambda: self.pick(*values[:1] * 4, *values))

    def declare_array(self, depth):
        item = self.declare_any(depth)
        (low, high) = self.pick((0, 2), (1, 3), (2, 2))
        item_hint = self.pick(*[item.hint] * 3, Annotated[item.hint, kit.SkipOnError()])
        hint = self.pick(tuple[item_hint, ...], Annotated[tuple[item_hint, ...], Length(low, high)])
        kind = self.pick(list, list, tuple)
        return Declared(
            hint, lambda: kind(item.value() for _ in range(self.pick_near_bound(low, high)))
        )

    def declare_fixed_tuple(self, depth):
        items = [self.declare_any(depth) for _ in range(self.pick(1, 2))]
        hint = tuple[tuple(item.hint for item in items)]
        return Declared(hint, lambda: [item.value() for item in items] * self.pick(*[1] * 20, 0, 2))

    def declare_mapping(self, depth):
        member = self.declare_any(depth)
        key = self.pick(str, Annotated[str, Length(1, 2)], Annotated[str, kit.Strip("a")], Word)
        kind = self.pick(dict, dict, dict, frozendict, OrderedDict)

        def value():
            keys = self.rng.sample(["a", "a", "10", "2", "ba", "b", "long"], self.pick(0, 1, 2))
            return kind({name: member.value() for name in keys})

        hint = Mapping[key, member.hint]
        return Declared(self.pick(hint, hint, Annotated[hint, Length(1, 1)]), value)

    def declare_recursive_alias(self, depth):
        leaf = self.pick(self.declare_string, self.declare_number, self.declare_codec)()
        type Tree = leaf.hint | tuple[Tree, ...] | Mapping[str, Tree]

        def make_value(level=3):
            if not level or self.pick(True, False, False):
                return leaf.value()
            children = [make_value(level - 1) for _ in range(self.pick(0, 1, 2))]
            return self.pick(children, dict(zip("ab", children, strict=False)))

        return Declared(Tree, make_value)

    def declare_union(self, depth):
        if self.pick(True, False):
            members = [
                self.declare_any(depth),
                self.pick(self.declare_any(depth), Declared(None, lambda: None)),
            ]
        else:
            members = [
                self.declare_model(depth, self.pick("a", "b", "c", 1, str, None)) for _ in "abc"
            ]
        hint = functools.reduce(operator.or_, [Annotated[member.hint, ""] for member in members])
        if self.pick(True, False, False) and typing.get_origin(hint) is typing.Union:
            preferred_members = self.rng.sample(members, self.pick(1, 2))
            hint = Annotated[hint, kit.Prefer(*(member.hint for member in preferred_members))]
        return Declared(hint, lambda: self.pick(*members).value())

    def declare_constrained(self, depth):
        inner = self.declare_any(depth)
        constraint = self.pick(
            reject_some_lengths,
            Screen(depth=self.pick(0, 1, 2, 3)),
            Screen(values=self.pick(1, 3, 6)),
            Screen(characters=self.pick(3, 20, 60)),
            Screen(entries=2, rejected_keys=["bad"], key_length=Length(1, 3)),
        )
        return Declared(Annotated[inner.hint, constraint], inner.value)

    def declare_model(self, depth, tag=None):
        fields = {}
        body = {}
        hints = {}
        is_plain_dataclass = self.rng.random() < 0.15
        defaults = "refuse" if is_plain_dataclass else self.pick("refuse", "fill")
        if tag is not None:
            hints["tag"] = str if tag is str else Literal[tag]
            fields["tag"] = lambda: self.pick(*["a" if tag is str else tag] * 9, "new", True)
        for name in self.rng.sample(["a", "b", "type", "len"], self.pick(0, 1, 2, 3)):
            hints[name], fields[name] = self.declare_any(depth)
            role = self.pick("required", "required", "optional", "default")
            if role == "optional":
                hints[name] = Annotated[hints[name], ""] | kit.Null | None
                body[name] = None
                hints[name] = self.pick(hints[name], *[Annotated[str, Length(0, 3)] | None] * 2)
            elif role == "default":
                hints[name] = int
                fields[name] = lambda: self.pick(1, 7)
                body[name] = self.pick(7, dataclasses.field(default_factory=lambda: 8))
            may_be_absent = role == "optional" or (role == "default" and defaults == "fill")
            if may_be_absent and self.pick(True, False, False):
                hints[name] = Annotated[hints[name], kit.DefaultOnError()]
        if self.rng.random() < 0.1:
            hints["extra"] = Annotated[ap.JsonObject, kit.Extra()]
            body["extra"] = dataclasses.field(default_factory=frozendict)
        if self.rng.random() < 0.2:
            body["_lucky"] = rule(lambda self: (yield from reject_some_lengths.test(repr(self))))
        bases = self.pick((), (), (), (Generic[T],))
        cls = types.new_class("M", bases, {}, lambda own: own.update(body, __annotations__=hints))
        if is_plain_dataclass:
            cls = dataclasses.dataclass(cls, frozen=True, kw_only=True)
        else:
            cls = model(
                unknown_keys=self.pick("refuse", "drop"),
                nulls=self.pick("refuse", "absent"),
                defaults=defaults,
                omit_defaults=defaults == "fill" and self.pick(True, False),
                max_bytes=self.pick(None, None, 30, 120, 400),
            )(cls)
        hint = cls[int] if bases else cls

        def value():
            raw_value = {name: make() for name, make in fields.items()}
            for name in raw_value.keys() & body.keys():
                raw_value[name] = self.pick(raw_value[name], "ab", None, ..., ...)
            raw_value = {name: member for name, member in raw_value.items() if member is not ...}
            raw_value |= self.pick(*[{}] * 9, {"z": self.generate_json(2)}, {"7": 1})
            result = self.rng.random() < 0.2 and ap.safe_parse(hint, raw_value)
            return result.data if result else raw_value

        return Declared(hint, value)


def capture_outcome(run, *arguments, **keywords):
    """What a call gives, in a form that tells 1 from True and sees the order of keys."""
    try:
        return repr(run(*arguments, **keywords))
    except ap.AgentProtocolValidationError as error:
        return error.issues


def make_both_parsers(hint):
    interpreted = functools.partial(
        api.run_validation, api._validate_root, validator := build_validator(hint)
    )
    return interpreted, speedups.COMPILERS["parse"](validator, interpreted)


def assert_same_writing(validator, validated):
    to_wire = speedups.COMPILERS["_kit_thaw"](validator, None)
    to_text = speedups.COMPILERS["_kit_write"](validator, None)
    interpreted = functools.partial(api.run_validation, validator.to_wire)
    assert capture_outcome(to_wire, validated) == capture_outcome(interpreted, validated)
    native_types = (datetime.date, uuid.UUID, Colour, decimal.Decimal)
    to_native_wire = speedups.COMPILERS["convert_natively"](validator, None)
    assert capture_outcome(to_native_wire, validated, native_types) == capture_outcome(
        interpreted, validated, WireOptions(native_types)
    )
    assert capture_outcome(to_text, validated) == capture_outcome(
        lambda: encode_json(interpreted(validated))
    )


def assert_same_construction(cls, arguments):
    interpreted = kit.declare._init

    def construct(init):
        init(instance := object.__new__(cls), **arguments)
        return instance

    fast = speedups.function_builder.get_compiled(
        speedups.COMPILERS["__init__"], cls._kit_validator, interpreted
    )
    assert capture_outcome(construct, fast) == capture_outcome(construct, interpreted)


@pytest.mark.parametrize("seeds", range(8))
def test_same_verdict_value_and_bytes(seeds):
    outcomes = []
    for seed in range(seeds * 60, seeds * 60 + 60):
        make = Declarations(seed)
        hint, value = make.pick(make.declare_model, make.declare_union, make.declare_any)(2)
        interpreted, fast = make_both_parsers(hint)
        validator = build_validator(hint)
        parse_decoded = speedups.COMPILERS["parse_decoded"](validator, interpreted)
        for raw_value in (value() for _ in range(25)):
            before = repr(raw_value)
            expected = capture_outcome(interpreted, raw_value)
            assert capture_outcome(fast, raw_value) == expected, seed
            assert capture_outcome(parse_decoded, raw_value) == expected, seed
            assert repr(raw_value) == before
            outcomes.append(isinstance(expected, str))
            if isinstance(expected, str):
                assert_same_writing(validator, validated := interpreted(raw_value))
                if hasattr(validated, "_kit_validator"):
                    fields = {
                        f.name: getattr(validated, f.name) for f in dataclasses.fields(validated)
                    }
                    assert_same_construction(type(validated), fields)
                    for name in fields:
                        assert_same_construction(
                            type(validated), fields | {name: make.pick(*ARBITRARY_VALUES)}
                        )
    assert 0.2 < outcomes.count(True) / len(outcomes) < 0.8


@pytest.mark.parametrize("seeds", range(2))
def test_free_form_json_is_written_as_if_it_had_been_frozen(seeds):
    interpreted, _ = make_both_parsers(ap.JsonValue)
    shortcuts = 0
    for seed in range(seeds * 500, seeds * 500 + 500):
        make = Declarations(seed)
        value = make.pick(
            make.generate_json(3), [make.pick(*ARBITRARY_VALUES, 1e-4, 9e-5, -0.0, 2**64, 2**1024)]
        )
        fast = speedups.COMPILERS["validate_and_write"](
            build_validator(ap.JsonValue), lambda value: None
        )
        if (text := fast(value)) is not None:
            assert text == encode_json(interpreted(value)), seed
            shortcuts += 1
    assert shortcuts > 100


def test_free_form_json_past_a_limit_is_not_written():
    loop = []
    loop.append(loop)
    deep = functools.reduce(lambda inner, _: [inner], range(MAX_DEPTH + 1), 0)
    for value in (loop, deep, ["x" * 2**20] * 65, [{"x" * 2**20: 0}] * 65):
        with pytest.raises(ap.AgentProtocolValidationError):
            ap.to_json(value)
    assert ap.to_json(deep[0]).count("[") == MAX_DEPTH


@pytest.mark.parametrize("seeds", range(2))
def test_an_unchecked_dataclass_is_read_as_the_checker_reads_it(seeds):
    for seed in range(seeds * 100, seeds * 100 + 100):
        make = Declarations(seed)
        first, second = (make.declare_any(make.pick(0, 0, 1)) for _ in "ab")
        fields = [("a", first.hint), ("b", second.hint), ("c", float | None, None)]
        cls = dataclasses.make_dataclass("Plain", fields, frozen=True)
        interpreted, fast = make_both_parsers(tuple[cls, ...])
        for _ in range(10):
            raw_value = [cls(first.value(), second.value(), make.pick(None, 1, 1.5))]
            assert capture_outcome(fast, raw_value) == capture_outcome(interpreted, raw_value), seed


def make_wrapper_model(hint, **options):
    return model(**options)(type("Box", (), {"__annotations__": {"v": hint}}))


def assert_limit_is_exact(hint, value):
    size = kit.json_size(ap.parse(make_wrapper_model(hint), {"v": value}))
    for limit in (size - 1, size):
        box = make_wrapper_model(hint, max_bytes=limit)
        interpreted, fast = make_both_parsers(box)
        assert capture_outcome(fast, {"v": value}) == capture_outcome(interpreted, {"v": value})
        assert isinstance(capture_outcome(fast, {"v": value}), str) == (limit == size)
        assert_same_construction(box, {"v": ap.parse(hint, value)})


@pytest.mark.parametrize("seeds", range(4))
def test_max_bytes_at_and_just_below_the_size(seeds):
    for seed in range(seeds * 60, seeds * 60 + 60):
        hint, value = Declarations(seed).declare_any(2)
        result = ap.safe_parse(make_wrapper_model(hint), {"v": (raw_value := value())})
        if result and isinstance(capture_outcome(ap.to_json, result.data), str):
            assert_limit_is_exact(hint, raw_value)


WIDE = "\x01" * 200  # Six bytes for each character, and enough to outweigh any slack.
Leaf = make_wrapper_model(str)
Nested = make_wrapper_model(tuple[str, ...])


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (str, WIDE),
        (Annotated[str, Length(0, 200)], WIDE),
        (Literal[WIDE], WIDE),
        (Literal[10**400], 10**400),
        (float, 10**300),
        (tuple[float, ...], [-1.2345678901234567e-6] * 200),
        (tuple[str, str], [WIDE, WIDE]),
        (Mapping[str, int], {WIDE: 1}),
        (ap.JsonValue, WIDE),
        (ap.JsonValue, [WIDE]),
        (ap.JsonValue, {WIDE: 1}),
        (ap.JsonValue, [10**300]),
        (ap.JsonValue, [-1.2345678901234567e-6] * 200),
        (Literal["a"] | str, WIDE),
        (make_wrapper_model(Annotated[int, kit.Wire(WIDE)]), {WIDE: 1}),
        (Leaf, Leaf(v=WIDE)),
        (Nested, Nested(v=[WIDE])),
        (Annotated[int, kit.Codec(str, read=int, write="{:0999}".format)], "1"),
    ],
    ids=lambda _: "",
)
def test_no_part_is_left_out_of_the_size(hint, value):
    assert_limit_is_exact(hint, value)


@model
class Chain:
    next: Chain | None = None
    free: ap.JsonValue | kit.Null | None = None


@pytest.mark.parametrize("depth", range(MAX_DEPTH - 2, MAX_DEPTH + 3))
@pytest.mark.parametrize("models", [1, 60, MAX_DEPTH - 3])
def test_the_limit_on_depth(depth, models):
    value = 0
    for _ in range(depth - models):
        value = [value]
    value = {"free": value}
    for level in range(models - 1):
        value = {"next": ap.parse(Chain, value) if level == 30 else value}
    interpreted, fast = make_both_parsers(Chain)
    assert capture_outcome(fast, value) == capture_outcome(interpreted, value)
    assert isinstance(capture_outcome(fast, value), str) == (depth <= MAX_DEPTH)


@pytest.mark.parametrize("hint", [tuple[str, ...], ap.JsonValue, tuple[Leaf | str, ...]])
def test_the_limit_on_characters(hint):
    _, fast = make_both_parsers(hint)
    assert len(fast(["x" * 2**20] * 64)) == 64
    assert capture_outcome(fast, ["x" * 2**20] * 64 + ["x"])[0].code == "custom"


def test_the_limit_on_values():
    _, fast = make_both_parsers(ap.JsonValue)
    assert "values" in capture_outcome(fast, [[None] * 999] * 5000 + [None])[0].message


def test_a_large_value_is_screened_and_then_still_read_quickly():
    hint = tuple[make_wrapper_model(str, max_bytes=2**21), ...]
    fast = speedups.COMPILERS["parse"](build_validator(hint), lambda value: "fallback")
    assert len(fast([{"v": "x" * 2**20}] * 20)) == 20
    assert fast([{"v": "x" * 2**20}] * 20 + [{"v": "x" * 2**21}]) == "fallback"


@pytest.mark.parametrize("depth", range(MAX_DEPTH - 2, MAX_DEPTH + 2))
def test_the_limit_on_depth_in_a_large_value(depth):
    value = "x" * 2**23
    for _ in range(depth):
        value = [value]
    _, fast = make_both_parsers(ap.JsonValue)
    assert isinstance(capture_outcome(fast, value), str) == (depth <= MAX_DEPTH)


def test_only_a_type_that_is_used_often_or_on_much_is_compiled(monkeypatch):
    monkeypatch.setattr(warmup, "WARM_UP_VALUE_COUNT", 8)
    often = make_wrapper_model(int)
    once = make_wrapper_model(tuple[int, ...])
    for calls in range(5):
        assert ("parse" in often._kit_validator.compiled) == (calls > 3)
        ap.parse(often, {"v": 1})
    ap.parse(once, {"v": [0] * 1000})
    assert "parse" in once._kit_validator.compiled


def test_valid_events_never_reach_the_checker():
    fast = speedups.COMPILERS["parse"](build_validator(ap.AgentEvent), None)
    events = [*map(json.loads, (EXAMPLES / "session.jsonl").read_bytes().splitlines())]
    assert [ap.to_dict(fast(event)) for event in events] == events


@pytest.mark.parametrize(
    ("hint", "wire_value"),
    [
        (Annotated[Fraction, kit.Codec(str, read=Fraction, write=str)], "1/2"),
        (Annotated[Fraction, kit.Codec(int, read=Fraction, write=int)], 3),
        (datetime.date, "2026-08-03"),
    ],
)
def test_a_codec_with_a_scalar_wire_type_is_written_by_generated_code(
    hint, wire_value, monkeypatch
):
    instance = ap.parse(declare_model(value=hint), {"value": wire_value})
    monkeypatch.setattr(CodecValidator, "to_wire", lambda *_: pytest.fail("it was interpreted"))
    assert ap.to_dict(instance) == json.loads(ap.to_json(instance)) == {"value": wire_value}


def test_a_constructor_argument_with_a_builtin_codec_is_not_interpreted(monkeypatch):
    monkeypatch.setattr(warmup, "WARM_UP_VALUE_COUNT", 0)
    monkeypatch.setattr(CodecValidator, "validate", lambda *_: pytest.fail("it was interpreted"))

    @model
    class Release:
        day: datetime.date

    assert Release(day=datetime.date.min).day == datetime.date.min


def test_a_secret_is_not_remembered():
    @model
    class Login:
        user: ap.AgentSessionId
        token: ap.AgentSessionId = dataclasses.field(repr=False)

    _, fast = make_both_parsers(Login)
    first, second = (fast(json.loads('{"user": "someone", "token": "hush hush"}')) for _ in "ab")
    assert first.user is second.user and first.token is not second.token
    writer = speedups.COMPILERS["_kit_write"](Login._kit_validator, None)
    writer(first)
    assert "someone" in writer.__globals__.values()
    assert "hush hush" not in writer.__globals__.values()


def test_generated_source_shows_in_tracebacks():
    @rule
    def interrupt(value):
        raise KeyboardInterrupt
        yield

    _, fast = make_both_parsers(Annotated[int, interrupt])
    with pytest.raises(KeyboardInterrupt) as caught:
        fast(1)
    assert "for _ in _interrupt" in "".join(traceback.format_exception(caught.value))


@pytest.mark.skipif(sys.flags.optimize > 1, reason="needs docstrings")
def test_the_worked_example_is_real_output():
    @model
    class Step:
        done: bool
        note: str | None = None

    source = inspect.getsource(
        speedups.validator_codegen.compile_root_function(Step._kit_validator)
    )
    assert textwrap.indent(source, "    ") in speedups.__doc__


def collect_builtin_formats():
    kinds = [ap.AgentEvent, ap.AgentTurnRunInput, datetime.datetime, datetime.date, uuid.UUID]
    validators = [
        validator for kind in kinds for validator in find_reachable(build_validator(kind))
    ]
    return {
        form
        for validator in validators
        if isinstance(validator, StringValidator)
        for form in validator.formats
    }


def compile_fast_path_check(form):
    return eval(f"lambda text: {speedups.scalar_codegen.build_fast_path_check(form, 'text')}")


def test_a_stand_in_passes_only_what_its_format_does():
    edges = [
        a + b + c
        for a in SPECIAL_CHARACTERS + JS_WHITESPACE
        for b in SPECIAL_CHARACTERS
        for c in SPECIAL_CHARACTERS + JS_WHITESPACE
    ]
    inline = compile_fast_path_check(kit.PLAIN_LINE)
    passed = [*filter(inline, [*map(chr, range(sys.maxunicode + 1)), *edges])]
    assert all(map(kit.PLAIN_LINE.matches, passed)) and all(map(kit.TRIMMED.matches, passed))
    paths = [
        "".join(random.Random(seed).choices("./\\:aC", k=1 + seed % 6)) for seed in range(5000)
    ]
    [path] = [form for form in collect_builtin_formats() if form.unsafe_substrings]
    assert all(map(path.matches, filter(compile_fast_path_check(path), edges + paths)))


def test_a_format_that_needs_no_escapes_passes_none():
    samples = ["2026-08-03T09:15:00.5+01:00", "2026-08-03", str(uuid.UUID(int=7)), "QUJD="]
    forms = [form for form in collect_builtin_formats() if not form.needs_escapes]
    assert len(forms) == 5
    for form in forms:
        [*valid] = filter(form.matches, samples)
        corrupted = [
            text[:at] + character + text[at + cut :]
            for text in valid
            for at in range(len(text) + 1)
            for cut in (0, 1)
            for character in ['"', "\\", *map(chr, range(32))]
        ]
        assert valid and not any(map(form.matches, corrupted))


def test_max_bytes_holds_for_decoded_text_beside_an_unbounded_member():
    @model(max_bytes=100)
    class Small:
        type: Literal["small"]
        text: str

    @model
    class Large:
        type: Literal["large"]
        items: tuple[int, ...]

    parse_decoded = speedups.COMPILERS["parse_decoded"](build_validator(Small | Large), None)
    assert parse_decoded({"type": "small", "text": "x"}).text == "x"
    with pytest.raises(ap.AgentProtocolValidationError, match="at most 100 bytes"):
        parse_decoded({"type": "small", "text": "x" * 100})
