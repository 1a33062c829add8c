"""The hooks, called by a stand-in for pydantic. tests/peers/test_web.py has the real one."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Annotated, Literal, NewType, TypedDict
from unittest.mock import Mock

import pytest

import agentproto as ap
from agentproto.kit import (
    Checked,
    Codec,
    DefaultOnError,
    Extra,
    Length,
    Prefer,
    Screen,
    Strip,
    model,
)

from .helpers import declare_model

HOOK = "__get_pydantic_core_schema__"
BROKEN = {"id": 1, "code": 5}
FAILED = {"id": 1, "code": 5, "why": "full"}


@model(unknown_keys="drop")
class Ok:
    id: int


@model(unknown_keys="drop")
class Err:
    id: int
    code: int
    why: str


@model(unknown_keys="drop")
class Ping:
    method: Literal["ping"] = "ping"
    reply_to: Ok | None = None


@model
class Page[T]:
    items: Sequence[T]


class PydanticMember(TypedDict):
    code: int


class Aliased:
    __pydantic_fields__ = frozendict(status=SimpleNamespace(alias="code"))


type Success = Ok
type Successes = list[Ok]
Failure = NewType("Failure", Err)


def _generate_schema_inner(self, obj, inner, call_hook):
    return self._generate_schema_inner(inner[0], inner[1:], call_hook) if inner else call_hook()


class Pydantic:
    """Puts the annotations that it is reading on the stack, as pydantic does."""

    _generate_schema_inner = FunctionType(
        _generate_schema_inner.__code__, {"__name__": "pydantic.stand_in"}
    )


def apply_annotations(source, *markers):
    """Build the schema of `source` with `markers`, each of which gets a handler for the others."""

    def handle_source(inner_source):
        if len(markers) > 1:
            return apply_annotations(inner_source, *markers[:-1])
        if isinstance(inner_source, type) or not hasattr(type(inner_source), HOOK):
            return {"type": inner_source}
        return getattr(inner_source, HOOK)(source, None)

    return getattr(markers[-1], HOOK)(source, handle_source)


def build_nested_schema(*hints, owner=None):
    """The schema of the last hint, where each of the others contains the next."""

    def call_hook():
        return apply_annotations(hints[-1], owner or hints[-1])

    return Pydantic()._generate_schema_inner(hints[0], hints[1:], call_hook)


def read(schema, value, counted=None):
    """The class of what a schema's validator gives, or its first message."""
    try:
        count = [].append if counted is None else counted.append
        return type(schema["function"]["function"](value, count))
    except ap.AgentProtocolValidationError as error:
        return error.issues[0].message


@pytest.mark.parametrize(
    "hints",
    [
        (Ok | Failure,),
        (Success | Err, Success),
        (Success | Annotated[Err | None, "failed"], Success),
        (list[Ok] | Sequence[Err] | Ping, list[Ok]),
        (Successes | tuple[Err, ...], Successes, list[Ok]),
        (dict[str, Ok] | Mapping[str, Err], dict[str, Ok]),
        (tuple[int, Ok] | tuple[Ping, Err], tuple[int, Ok]),
        (tuple[int, Ok] | list[Err], tuple[int, Ok]),
        (tuple[Ok, Ok] | tuple[Ok, Err], tuple[Ok, Ok]),
        (list[Ok | None] | list[Err], list[Ok | None], Ok | None),
        (list[list[Ok]] | list[list[Err]], list[list[Ok]], list[Ok]),
        (list[Annotated[Ok, "a"]] | list[Err], list[Annotated[Ok, "a"]]),
    ],
    ids=str,
)
def test_a_member_gives_way_to_a_rival_wherever_that_is(hints):
    schema = build_nested_schema(*hints, Ok)
    assert read(schema, {"id": 1, "other": 2}) is Ok
    assert read(schema, FAILED) == "it is a Err, not a Ok"
    assert read(schema, BROKEN) == "missing; expected a string"


@pytest.mark.parametrize(
    "hints",
    [
        (),
        (Ok | list[Err],),
        (list[Ok] | Err, list[Ok]),
        (list[Ok] | Page[Err], list[Ok]),
        (tuple[Ok, Err] | tuple[Ping, Err], tuple[Ok, Err]),
        (dict[str, Ok] | dict[Err, int], dict[str, Ok]),
        (PydanticMember | Err, PydanticMember),
    ],
    ids=str,
)
def test_a_type_that_is_given_another_value_is_no_rival(hints):
    assert read(build_nested_schema(*hints, Ok), FAILED) is Ok


def test_in_a_plain_union_the_first_member_answers_for_all():
    assert read(build_nested_schema(Ok | Err | None, Ok), FAILED) is Err
    for hints in [
        (Ok | Annotated[Err, "a"],),
        (Success | None, Success, Ok | Failure),
        (Ok | Err, Success),
    ]:
        assert read(build_nested_schema(*hints, Ok), FAILED) == "it is a Err, not a Ok"


def test_a_name_that_is_missing_is_left_for_pydantic_to_find():
    type Later = Missing  # noqa: F821
    assert read(build_nested_schema(Ok | Later, Ok), {"id": 1}) is Ok
    assert build_nested_schema(declare_model(next="Missing"))["schema"]["fields"] == {}


@pytest.mark.parametrize("other_member", [PydanticMember, Aliased, dict[str, int], ap.JsonValue])
def test_no_key_is_dropped_that_pydantics_own_member_has(other_member):
    schema = build_nested_schema(Ok | other_member, Ok)
    counted = []
    assert read(schema, BROKEN) == "Ok would drop 'code'"
    assert (read(schema, {"id": 1}, counted), read(schema, Ok(id=1), counted)) == (Ok, Ok)
    assert counted == [{"id": 1}]
    assert (
        read(build_nested_schema(Ping | other_member, Ping), {"method": "ping", "code": 5}) is Ping
    )
    keeping = declare_model(rest=Annotated[ap.JsonObject, Extra()])
    assert read(build_nested_schema(keeping | other_member, keeping), BROKEN) is keeping


def test_a_key_that_nobody_names_may_be_dropped():
    counted = []
    assert read(build_nested_schema(Ok | PydanticMember, Ok), {"id": 1, "other": 2}) is Ok
    assert read(build_nested_schema(Ok | None, Ok), BROKEN, counted) is Ok and not counted


@pytest.mark.parametrize("is_forbidden", [False, True])
def test_with_no_stack_to_read_no_key_is_dropped_at_all(is_forbidden, monkeypatch):
    with monkeypatch.context() as patch:
        if is_forbidden:
            patch.setattr(sys, "_getframe", None)
        schema = getattr(Ping, HOOK)(Ping, None)
        counted = []
        pages = Page[Ok].__pydantic_core_schema__["schema"]
    assert read(schema, {"method": "ping", "other": None}, counted) is Ping
    assert counted == [{"method": "ping"}]
    assert read(schema, {"method": "ping", "replyTo": BROKEN}) == "Ping would drop 'code'"
    assert read(pages, {"items": [{"id": 1}, BROKEN]}) == "Page would drop 'code'"
    assert Page[Ok].__pydantic_core_schema__["definitions"] == []


@pytest.mark.parametrize(
    ("hint", "default", "invalid_value"),
    [(int, 0, {"id": 1}), (int, 0, [1]), (Ok, Ok(id=1), 5), (Sequence[int], (), 5)],
)
def test_without_a_stack_a_default_may_replace_a_value_of_another_type(
    hint, default, invalid_value
):
    field = Annotated[hint, DefaultOnError()], default
    cls = declare_model("Tolerant", {"defaults": "fill"}, value=field)
    assert read(getattr(cls, HOOK)(cls, None), {"value": invalid_value}) is cls


def test_a_generic_model_has_its_rivals_too():
    def call_hook():
        return Page[int].__pydantic_core_schema__["schema"]

    schema = Pydantic()._generate_schema_inner(Page[int] | Err, [Page[int]], call_hook)
    assert read(schema, {"items": [1]}) is Page
    assert read(schema, FAILED) == "it is a Err, not a Page"


def test_a_checked_type_is_the_kits_alone_unless_it_has_rivals():
    assert read(build_nested_schema(Ok | Err, owner=Checked()), FAILED) is Err
    assert read(apply_annotations(Ok, Checked()), BROKEN) is Ok
    assert read(build_nested_schema(Ok, owner=Checked()), BROKEN) is Ok
    assert read(build_nested_schema(Sequence[Ok], owner=Checked()), [BROKEN]) is tuple
    member = Annotated[Ok | int, Checked()]
    schema = Pydantic()._generate_schema_inner(
        member | Err, [member], lambda: apply_annotations(Ok | int, Checked())
    )
    assert [read(schema, value) for value in (1, {"id": 1})] == [int, Ok]
    assert read(schema, FAILED) == "it is a Err, not a Ok"


@pytest.mark.parametrize("marker", [Checked(), Prefer(str)])
def test_delegated_type_keeps_the_markers_before_the_delegating_one(marker):
    schema = apply_annotations(str | None, Strip(" "), Length(2), marker)
    assert read(schema, "ab") is str
    assert read(schema, " a ") == "expected at least 2 characters"


def test_last_codec_of_a_delegated_type_applies():
    codecs = [Codec(wire_type, read=int, write=wire_type) for wire_type in (bool, str)]
    assert read(apply_annotations(int, *codecs, Checked()), "1") is int


def build_member_schema(source, marker, other_member):
    """Return the schema of `Annotated[source, marker]` in a union with `other_member`."""
    member = Annotated[source, marker]
    return Pydantic()._generate_schema_inner(
        member | other_member, [member], lambda: apply_annotations(source, marker)
    )


OK_BY_ID = Codec(int, read=lambda number: Ok(id=number), write=lambda ok: ok.id)
Derived = model(type("Derived", (Ok,), {}))
Duplicate = declare_model("Duplicate", {"unknown_keys": "drop"}, id=int)


@pytest.mark.parametrize("other_member", [None, Err])
@pytest.mark.parametrize(
    ("source", "marker", "value", "expected"),
    [
        (tuple[int, ...], Checked(), [1], tuple),
        (Ok, Checked(), Derived(id=1), Derived),
        (Ok | Duplicate, Prefer(Duplicate), {"id": 1}, Duplicate),
        (Ok, OK_BY_ID, 1, Ok),
        (Annotated[Ok, OK_BY_ID] | str, Checked(), 1, Ok),
    ],
)
def test_delegated_member_of_a_union_keeps_its_result(
    source, marker, value, expected, other_member
):
    counted = []
    assert read(build_member_schema(source, marker, other_member), value, counted) is expected
    assert counted == []


def make_pydantic_model(**hints):
    """Return a stand-in for a `BaseModel` whose fields have `hints`."""
    fields = {
        name: SimpleNamespace(rebuild_annotation=Mock(return_value=hint))
        for name, hint in hints.items()
    }
    return type("Reply", (), {"__pydantic_fields__": fields})


AMBIGUOUS_USE = (
    "the result depends on which use of an alias this is, which pydantic does not tell; "
    "annotate each union that contains the alias with Checked()"
)
type Outcome = Success | Err
type Outcomes = Success | Err | list[Outcomes]


@pytest.mark.parametrize(
    "other_use",
    [
        Success | Err,
        Annotated[Success | Err, ["unhashable metadata"]],
        list[Success | Err],
        Outcome,
        Outcomes,
        make_pydantic_model(outcome=Success | Err),
        TypedDict("Envelope", {"outcome": Success | Err}),
        dataclasses.make_dataclass("Envelope", [("outcome", Success | Err)]),
    ],
    ids=str,
)
def test_value_is_rejected_if_the_uses_of_an_alias_disagree(other_use):
    reply_class = make_pydantic_model(last=Success, other=other_use)
    schema = build_nested_schema(reply_class, Success, Ok)
    assert read(schema, {"id": 1}) is Ok
    assert read(schema, FAILED) == AMBIGUOUS_USE


def test_uses_of_an_alias_of_a_container_may_disagree():
    reply_class = make_pydantic_model(last=Successes, other=Successes | list[Err])
    schema = build_nested_schema(reply_class, Successes, list[Ok], Ok)
    assert read(schema, FAILED) == AMBIGUOUS_USE


@pytest.mark.parametrize(
    "other_use",
    [Success | None, Annotated[Success | Err, Checked()], declare_model(outcome=Success | Err)],
    ids=["no other candidate", "checked", "model"],
)
def test_use_of_an_alias_that_agrees_or_is_delegated_is_no_conflict(other_use):
    reply_class = make_pydantic_model(last=Success, other=other_use)
    assert read(build_nested_schema(reply_class, Success, Ok), FAILED) is Ok


def test_search_for_the_uses_of_an_alias_reads_a_shared_class_once():
    shared_class = make_pydantic_model(size=int)
    reply_class = make_pydantic_model(last=Success, left=shared_class, right=shared_class)
    build_nested_schema(reply_class, Success, Ok)
    # Reading a class once for each path to it would take exponential time.
    shared_class.__pydantic_fields__["size"].rebuild_annotation.assert_called_once()


def test_pydantic_is_told_of_fields_and_tags():
    fields = build_nested_schema(Ping)["schema"]["fields"]
    assert {name: (f["validation_alias"], f["schema"]) for name, f in fields.items()} == {
        "method": ("method", {"type": "literal", "expected": ["ping"]}),
        "reply_to": ("replyTo", {"type": "any"}),
    }
    assert build_nested_schema(Ping, owner=Checked())["schema"]["fields"] == {}


def test_other_markers_check_after_pydantic_has():
    schema = build_nested_schema(str, owner=Length(1, 2))
    assert (schema["type"], schema["schema"]) == ("function-after", {"type": str})
    with pytest.raises(ap.AgentProtocolValidationError):
        schema["function"]["function"]("abc")
    assert build_json_schema(schema) == ({"type": "string", "minLength": 1, "maxLength": 2}, {})


def test_other_markers_normalize_a_value_but_leave_a_mapping_a_dict():
    strip = build_nested_schema(str, owner=Strip(" "))["function"]["function"]
    assert strip(" a ") == "a"
    check_length = build_nested_schema(Mapping[str, int], owner=Length(1))["function"]["function"]
    assert type(check_length({"a": 1})) is dict


def test_instance_has_a_serializer_once_pydantic_is_imported(monkeypatch):
    ping = Ping(reply_to=Ok(id=1))
    pydantic_core = ModuleType("pydantic_core")
    pydantic_core.SchemaSerializer = lambda schema: SimpleNamespace(schema=schema)
    monkeypatch.setitem(sys.modules, "pydantic_core", pydantic_core)
    assert not hasattr(Ping, "__pydantic_serializer__")
    serialize = ping.__pydantic_serializer__.schema["serialization"]["function"]
    wire = serialize(ping, SimpleNamespace(include=None, exclude=None))
    assert wire == {"method": "ping", "replyTo": {"id": 1}}
    with pytest.raises(ValueError, match="written whole"):
        serialize(ping, SimpleNamespace(include=None, exclude={"method"}))


def test_instance_has_no_serializer_and_imports_no_hooks_without_pydantic(monkeypatch):
    monkeypatch.delitem(sys.modules, "pydantic_core", raising=False)
    monkeypatch.delattr("agentproto.kit.pydantic_hooks", raising=False)
    monkeypatch.setitem(sys.modules, "agentproto.kit.pydantic_hooks", None)
    assert not hasattr(Ok(id=1), "__pydantic_serializer__")


def test_import_error_inside_the_hooks_is_not_reported_as_an_omitted_component(monkeypatch):
    monkeypatch.delattr("agentproto.kit.pydantic_hooks", raising=False)
    monkeypatch.delitem(sys.modules, "agentproto.kit.pydantic_hooks", raising=False)
    monkeypatch.setitem(sys.modules, "agentproto.kit.schemas", None)
    with pytest.raises(ModuleNotFoundError, match=r"agentproto\.kit\.schemas"):
        build_nested_schema(Ok)


def test_a_value_is_written_whole():
    def write(schema, value, include=None, exclude=None):
        info = SimpleNamespace(include=include, exclude=exclude)
        return schema["serialization"]["function"](value, info)

    coded = build_nested_schema(int, owner=Codec(str, read=int, write=str))
    assert read(coded, "1") is int and write(coded, 1) == "1"
    assert read(build_nested_schema(ap.JsonValue), {"a": 1}) is frozendict
    assert write(build_nested_schema(Ok | Err, Ok), Err(id=1, code=5, why="full")) == FAILED
    for wish in ({"include": set()}, {"exclude": {"id"}}):
        with pytest.raises(ValueError, match="written whole"):
            write(build_nested_schema(Ok), Ok(id=1), **wish)


def build_json_schema(schema):
    """The JSON Schema, and the definitions that it leaves with pydantic."""
    definitions = {}

    def handler(core):
        return {"$ref": core["schema"]["schema_ref"]} if core["type"] == "definitions" else {}

    handler.resolve_ref_schema = lambda reference: definitions.setdefault(reference["$ref"], {})
    [describe] = schema["metadata"]["pydantic_js_annotation_functions"]
    return describe(schema, handler), definitions


def test_definitions_are_kept_among_pydantics():
    reference, definitions = build_json_schema(build_nested_schema(Ping))
    assert reference["$ref"].startswith(f"{__name__}.Ping:")
    reply_to = definitions[reference["$ref"]]["properties"]["replyTo"]
    assert definitions[reply_to["$ref"]]["required"] == ["id"]
    reference, definitions = build_json_schema(
        build_nested_schema(ap.JsonValue, owner=Screen(entries=1))
    )
    assert definitions[reference["$ref"]]["title"] == "ScreenedJson"


def test_only_the_items_of_a_container_are_rivals():
    @model
    class Walkable[T]:
        def __iter__(self):
            yield from ()

    for other in (Walkable[Err], type[Err], dict[Err, int]):
        assert read(build_nested_schema(list[Ok] | other, list[Ok], Ok), FAILED) is Ok


def test_an_item_that_cannot_be_placed_counts_as_the_first():
    schema = build_nested_schema(list[Success | None] | list[Err], list[Success | None], Ok)
    assert read(schema, FAILED) == "it is a Err, not a Ok"


def test_a_stack_is_known_by_any_one_of_its_frames():
    outer = FunctionType((lambda call_hook: call_hook()).__code__, {"__name__": "pydantic.main"})
    assert read(outer(lambda: build_nested_schema(Ok)), BROKEN) is Ok
    assert read(outer(lambda: getattr(Ok, HOOK)(Ok, None)), BROKEN) == "Ok would drop 'code'"
