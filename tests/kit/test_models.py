"""A user's own models. `test_postponed.py` runs this file again with postponed annotations."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import field
from datetime import timedelta
from typing import Annotated, Any, Literal, Optional

import jsonschema
import pytest

import agentproto as ap
from agentproto import kit
from agentproto.kit import (
    NULL,
    Extra,
    FrozenDict,
    JsonValue,
    Length,
    Null,
    Range,
    Wire,
    fault,
    model,
    rule,
)

from ..support import get_codes_and_paths

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")


@model
class Span:
    start: Annotated[int, Range(0)]
    end: int

    @rule
    def _forwards(self):
        if self.end < self.start:
            yield fault("must not be before start", "end")


@model
class Tree:
    label: str
    children: tuple[Tree, ...] | None = None


@model(wire_names="snake_case")
class Open:
    at_type: Annotated[str, Wire("@type")]
    stop_word: str | Null | None = None
    token: Annotated[str, Wire("X-Token")] | None = field(default=None, repr=False)
    extra: Annotated[Mapping[str, JsonValue], Extra()] = field(default_factory=FrozenDict)


def test_a_model_is_a_real_dataclass():
    assert [(f.name, f.kw_only) for f in dataclasses.fields(Span)] == [
        ("start", True),
        ("end", True),
    ]
    assert "Range(0" in str(inspect.signature(Span).parameters["start"])
    assert dataclasses.asdict(Span(start=1, end=2)) == {"start": 1, "end": 2}
    assert repr(Tree(label="a")) == "Tree(label='a')"


def test_rules_run_after_a_broken_bound_but_not_after_a_wrong_type():
    both = [("too_small", ("start",)), ("custom", ("end",))]
    assert get_codes_and_paths(ap.safe_parse(Span, {"start": -1, "end": -2})) == both
    assert get_codes_and_paths(ap.safe_parse(Span, {"start": "1", "end": 0})) == [
        ("invalid_type", ("start",))
    ]
    with pytest.raises(ap.AgentProtocolValidationError) as caught:
        Span(start=-1, end=-2)
    assert get_codes_and_paths(caught.value) == both


def test_a_rule_may_rely_on_bounds_and_its_own_bugs_show():
    @model
    class Ratio:
        parts: Annotated[tuple[int, ...], Length(1)]

        @rule
        def _small(self):
            if 1 / self.parts[0] > 1:
                yield fault("too large")

    assert get_codes_and_paths(ap.safe_parse(Ratio, {"parts": []})) == [("too_small", ("parts",))]
    with pytest.raises(ZeroDivisionError):
        ap.parse(Ratio, {"parts": [0]})


def test_recursive_model():
    text = '{"label":"a","children":[{"label":"b"}]}'
    tree = ap.parse_json(Tree, text)
    assert tree == Tree(label="a", children=[Tree(label="b")])
    assert ap.to_json(tree) == text
    jsonschema.validate(ap.to_dict(tree), ap.json_schema_of(Tree))


def test_constructor_and_parser_have_one_limit_on_depth():
    tree = Tree(label="")
    with pytest.raises(ap.AgentProtocolValidationError, match="levels deep"):
        for _ in range(1000):
            tree = Tree(label="", children=[tree])
    assert ap.parse_json(Tree, ap.to_json(tree)) == tree
    assert not ap.safe_parse(Tree, {"label": "", "children": [ap.to_dict(tree)]}).success


def test_open_model_with_null_and_a_secret():
    source = {"z": [1], "@type": "T", "7": 0, "stop_word": None, "X-Token": "hush"}
    parsed = ap.parse(Open, source)
    assert (parsed.stop_word, parsed.extra) == (NULL, {"7": 0, "z": (1,)})
    assert ap.to_json(parsed) == '{"7":0,"@type":"T","stop_word":null,"X-Token":"hush","z":[1]}'
    assert ap.to_dict(parsed) == source
    assert "hush" not in repr(parsed)
    assert ap.to_json(Open(at_type="T")) == '{"@type":"T"}'
    with pytest.raises(ap.AgentProtocolValidationError, match="is a field"):
        Open(at_type="T", extra={"@type": "U"})


def test_dropped_keys_and_inherited_options():
    @model(unknown_keys="drop")
    class Base:
        one: int

    @model
    class Derived(Base):
        two: float | None

    assert ap.to_json(ap.parse(Derived, {"x": 1, "two": None, "one": 1})) == '{"one":1,"two":null}'


def test_local_models_nest_ours_and_each_other():
    @model
    class Inner:
        session: ap.AgentSessionId

    @model
    class Outer:
        inner: Optional[Inner] = None  # noqa: UP045
        errors: Sequence[ap.AgentError] = ()

    outer = ap.parse(Outer, {"inner": Inner(session="s"), "errors": ()})
    assert ap.to_json(outer) == '{"inner":{"session":"s"},"errors":[]}'
    assert get_codes_and_paths(ap.safe_parse(Outer, {})) == [("invalid_type", ("errors",))]


def test_field_names_that_python_uses():
    @model
    class Awkward:
        type: Literal["a'{b}\"\\"] = "a'{b}\"\\"
        len: Annotated[str, Length(1, 4)]
        self: int
        from_: bool

    awkward = Awkward(len="x", self=1, from_=True)
    assert ap.parse_json(Awkward, ap.to_json(awkward)) == awkward
    assert list(ap.to_dict(awkward)) == ["type", "len", "self", "from"]


def test_a_model_with_no_fields():
    @model
    class Empty:
        pass

    assert ap.to_json(Empty()) == "{}"
    assert ap.parse(Empty, {}) == Empty()


def test_untagged_unions():
    kind = str | tuple[Span | Tree, ...]
    assert ap.parse(kind, [{"label": ""}]) == (Tree(label=""),)
    assert get_codes_and_paths(ap.safe_parse(kind, [{}])) == [("invalid_type", (0, "label"))]
    assert get_codes_and_paths(ap.safe_parse(kind, 1)) == [("invalid_type", ())]


def test_an_untagged_union_drops_no_key_that_a_member_declares():
    @model(unknown_keys="drop")
    class Less:
        a: int

    @model
    class More(Less):
        b: int

    assert ap.parse(Less | More, {"a": 1, "b": 2}) == More(a=1, b=2)


@model
class Left:
    next: Left | Right | Null | None = None


@model
class Right(Left):
    b: int


def test_a_recursive_union_needs_no_tag():
    assert ap.parse(Left, {"next": {"b": 1, "next": {}}}) == Left(next=Right(b=1, next=Left()))


def test_the_class_body_and_hooks_of_a_model():
    seen = []

    class Hooked:
        def __init_subclass__(cls):
            seen.append(cls)

    @model(max_bytes=99)
    class Outer(Hooked):
        @model
        class Inner:
            pass

        inner: Inner
        again: Annotated[Outer, kit.Screen(depth=5)] | None = None

    assert ap.parse(Outer, {"inner": {}}) == Outer(inner=Outer.Inner())
    assert seen[-1] is Outer


def test_max_bytes_counts_utf_8():
    @model(max_bytes=20)
    class Note:
        text: str

    assert kit.json_size(Note(text="é" * 4 + "a")) == 20
    assert get_codes_and_paths(ap.safe_parse(Note, {"text": "é" * 5})) == [("custom", ())]


@pytest.mark.parametrize(
    "hint",
    [
        list[int],
        dict[str, int],
        Mapping[int, int],
        tuple,
        timedelta,
        Any,
        Literal[b"x"],
        "Undefined",
        Annotated[int, Length(1)],
        Annotated[str, Length],
        dataclasses.make_dataclass("Plain", []),
    ],
    ids=str,
)
def test_what_cannot_be_checked_is_named(hint):
    broken = model(type("Broken", (), {"__annotations__": {"culprit": hint}}))
    for use in (lambda: ap.parse(broken, {}), lambda: broken(culprit=1)):
        with pytest.raises(kit.DeclarationError, match=r"Broken\.culprit: "):
            use()


def test_declarations_that_would_silently_lose_something():
    @model
    class LosesNull:
        value: JsonValue | None = None

    with pytest.raises(kit.DeclarationError, match=r"LosesNull\.value: .*Null"):
        LosesNull()
    with pytest.raises(kit.DeclarationError, match="@rule"):
        model(type("Hooked", (), {"__post_init__": print}))


def test_habits_from_other_libraries_fail_loudly():
    @model
    class Misplaced:
        size: int = Range(1, 5)

    class Undecorated(Span):
        note: str = ""

    with pytest.raises(kit.DeclarationError, match=r"Misplaced\.size: .*Annotated"):
        Misplaced(size=99)
    with pytest.raises(kit.DeclarationError, match="own @model"):
        Undecorated(start=0, end=0)
    with pytest.raises(kit.DeclarationError, match="unknown_keys"):
        model(extra="ignore")(type("Lax", (), {}))
    with pytest.raises(kit.DeclarationError, match="yield fault"):
        rule(lambda value: None)
    with pytest.raises(kit.DeclarationError, match="yield only"):
        ap.parse(Annotated[int, rule(lambda value: (yield "bad"))], 1)


@pytest.mark.parametrize(
    ("kind", "value", "hint"),
    [
        (ap.AgentSessionBinding, {"conversation_id": "c"}, "did you mean 'conversationId'"),
        (ap.AgentItemStatus, "cancelled", "did you mean 'canceled'"),
        (ap.AgentEvent, {"type": "content_delta"}, "did you mean 'content.delta'"),
        (ap.AgentSessionBinding, {"\x1b" + "k" * 999: 1}, "'\\x1b" + "k" * 39 + "'..."),
    ],
)
def test_messages(kind, value, hint):
    assert hint in ap.safe_parse(kind, value).issues[-1].message


def test_at_most_100_issues_in_order():
    result = ap.safe_parse(tuple[Span, ...], [{}] * 1000)
    assert get_codes_and_paths(result)[:3] == [
        ("invalid_type", p) for p in [(0, "start"), (0, "end"), (1, "start")]
    ]
    assert len(result.issues) == 100
    assert not result
