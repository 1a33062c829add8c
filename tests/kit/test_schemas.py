"""The schemas of users' types, as tools for language models need them."""

import dataclasses
import itertools
import json
import re
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import field
from datetime import date, datetime
from typing import Annotated, Literal

import pytest
from jsonschema import Draft202012Validator

import agentproto as ap
from agentproto import amtp, invoke
from agentproto.kit import (
    NOT_BLANK,
    PLAIN_LINE,
    TRIMMED,
    Extra,
    Format,
    Length,
    Null,
    Range,
    Screen,
    model,
    rule,
)
from agentproto.kit.internal import build_schema_document

from ..support import get_v6_type, load_cases
from .helpers import declare_model, make_wrapper_model

LOOKAROUND = r"\(\?<?[=!]"
LETTERS = Format("letters", "[a-z ]+")
STRING = {"type": "string"}
INTEGER = {"type": "integer"}


def build_schema_body(kind, **how):
    schema = build_schema_document(kind, **how) if how else ap.json_schema_of(kind)
    Draft202012Validator.check_schema(schema)
    assert schema.pop("$schema") == "https://json-schema.org/draft/2020-12/schema"
    return schema


@pytest.mark.parametrize(
    ("kind", "schema"),
    [
        (bool, {"type": "boolean"}),
        (Null, {"type": "null"}),
        (ap.JsonValue, {}),
        (Annotated[int, Range(1)], INTEGER | {"minimum": 1}),
        (Annotated[float, Range(max=1)], {"type": "number", "maximum": 1}),
        (Annotated[str, Length(3, 4)], STRING | {"minLength": 2, "maxLength": 4}),
        (Annotated[str, TRIMMED, LETTERS], STRING | {"pattern": "^(?:[a-z ]+)$"}),
        (Annotated[str, Format("no a", "(?!a).")], STRING),
        (Annotated[str, Format("a", re.compile("a").match)], STRING),
        (Annotated[str, Format("lower", str.islower)], STRING),
        (date, STRING | {"format": "date", "pattern": "^(?:[0-9]{4}-[0-9]{2}-[0-9]{2})$"}),
        (Literal["a"], STRING | {"const": "a"}),
        (Literal[2, "a"], {"enum": ["a", 2]}),
        (Sequence[str], {"type": "array", "items": STRING}),
        (tuple[()], {"type": "array", "maxItems": 0}),
        (tuple[int], {"type": "array", "prefixItems": [INTEGER], "minItems": 1, "maxItems": 1}),
        (Mapping[str, int], {"type": "object", "additionalProperties": INTEGER}),
        (Annotated[int, Screen(depth=1)], INTEGER),
        (
            Annotated[int, rule(lambda n: (yield from ()), multipleOf=2)],
            INTEGER | {"multipleOf": 2},
        ),
    ],
    ids=str,
)
def test_the_schema_of_a_type(kind, schema):
    assert build_schema_body(kind) == schema


@pytest.mark.parametrize("form", [TRIMMED, PLAIN_LINE, NOT_BLANK])
def test_a_format_needs_no_lookaround_to_say_the_same(form):
    kind = Annotated[str, form]
    pattern = build_schema_body(kind)["pattern"]
    assert not re.search(LOOKAROUND, pattern)
    for length in range(4):
        for text in map("".join, itertools.product("a \n\x85\ufeff🎉", repeat=length)):
            assert bool(re.fullmatch(pattern, text)) == bool(ap.safe_parse(kind, text))


def test_no_schema_has_lookaround():
    for kind in (datetime, uuid.UUID, ap.AgentEvent, invoke.InvokeRequest, amtp.AMTPDocument):
        assert not re.search(LOOKAROUND, json.dumps(ap.json_schema_of(kind)))


def test_a_tools_schema_accepts_every_valid_case():
    valid = [case for case in load_cases("v6/*.jsonl*") if "kind" in case and case["ok"]]
    for kind, cases in itertools.groupby(valid, lambda case: case["kind"]):
        validator = Draft202012Validator(ap.json_schema_of(get_v6_type(kind)))
        for case in cases:
            if len(case["canonical"]) < 2000:
                assert validator.is_valid(json.loads(case["canonical"])), case["name"]


def test_a_published_schema_joins_its_patterns_exactly():
    pattern = build_schema_body(Annotated[str, TRIMMED, LETTERS], published=True)["pattern"]
    assert [text for text in ("a b", " a", "A", "a\n") if re.search(pattern, text)] == ["a b"]
    assert build_schema_body(str, published=True) == STRING


def test_a_union_of_models_is_an_object_at_the_root():
    add, drop = (declare_model(name, type=Literal[name]) for name in ("Add", "Drop"))
    again = declare_model("Again", type=Literal["Add"], n=int)
    other = declare_model("Other", type=str)

    def summarize_schema(kind, **how):
        return {
            key: key == "type" and value for key, value in build_schema_body(kind, **how).items()
        }

    assert summarize_schema(add | drop) == {"type": "object", "oneOf": False, "$defs": False}
    for kind in (add | drop | again, add | drop | other, other | declare_model(n=int)):
        assert summarize_schema(kind) == {"type": "object", "anyOf": False, "$defs": False}
    assert summarize_schema(add | drop | None).keys() == {"anyOf", "$defs"}
    assert summarize_schema(add | drop, published=True).keys() == {"oneOf", "$defs"}


@pytest.mark.skipif(sys.flags.optimize > 1, reason="needs docstrings")
def test_a_model_in_full():
    @model(nulls="absent", defaults="fill")
    class Search:
        """Search.

        Quickly.
        """

        query: Annotated[str, "Outdated", "What to look for"] = field(doc="Overridden")
        limit: int = field(default=10, doc="How many")
        id: str = field(default_factory=lambda: uuid.uuid4().hex)
        page: int | str | None = None
        data: ap.JsonValue | None = None
        rest: Annotated[Mapping[str, int], Extra()]

        @rule
        def _checked(self):
            yield from ()

        _described = rule(lambda self: (yield from ()), minProperties=2)

    schema = build_schema_body(Search)
    assert {*map(json.dumps, schema["properties"].pop("page")["anyOf"])} == {
        json.dumps({"type": name}) for name in ("integer", "string", "null")
    }
    assert schema == {
        "title": "Search",
        "description": "Search.\n\nQuickly.",
        "type": "object",
        "properties": {
            "query": STRING | {"description": "What to look for"},
            "limit": INTEGER | {"description": "How many", "default": 10},
            "id": STRING,
            "data": {},
        },
        "required": ["query"],
        "additionalProperties": INTEGER,
        "minProperties": 2,
    }
    assert "description" not in build_schema_body(Search, published=True)


def test_a_class_with_no_docstring_has_no_description():
    plain = dataclasses.make_dataclass("Plain", [("size", int | None, None)], frozen=True)
    for cls in (plain, declare_model("Plain", size=(int | None, None))):
        assert build_schema_body(cls) == {
            "title": "Plain",
            "type": "object",
            "properties": {"size": INTEGER},
            "required": [],
            "additionalProperties": False,
        }


def test_two_classes_of_one_name_keep_their_own_definitions():
    number = make_wrapper_model(int)
    schema = build_schema_body(tuple[number, make_wrapper_model(str), number])
    assert [item["$ref"][8:] for item in schema["prefixItems"]] == ["Box", "Box_", "Box"]
    assert schema["$defs"]["Box_"]["properties"] == {"value": STRING}


@pytest.mark.parametrize("hint", [ap.JsonValue, ap.JsonObject, Mapping[str, ap.JsonObject]])
def test_a_screens_limits_on_keys_and_entries_hold_at_every_depth(hint):
    kind = Annotated[hint, Screen(entries=1, key_length=Length(1, 2), rejected_keys=["no"])]
    schema = build_schema_body(kind)
    inner = [{"a": [1]}, {"a": [1, 2]}, {"a": 1, "b": 2}, {"no": 1}, {"": 1}, {"abc": 1}]
    results = [Draft202012Validator(schema).is_valid({"a": each}) for each in inner]
    assert results == [bool(ap.safe_parse(kind, {"a": each})) for each in inner]
    assert results == [True, False, False, False, False, False]
    assert ("allOf" in schema) == (hint not in (ap.JsonValue, ap.JsonObject))


def test_the_keys_of_a_mapping():
    assert build_schema_body(Mapping[Literal["a"], int])["propertyNames"] == STRING | {"const": "a"}


def test_a_union_with_a_tag_and_a_string_is_not_exclusive():
    assert "anyOf" in build_schema_body(
        declare_model(type=Literal["a"]) | declare_model(type=Literal["b"]) | str
    )
    assert "anyOf" in build_schema_body(declare_model(type=Literal["a"]) | declare_model(name=str))
    assert "anyOf" in build_schema_body(
        declare_model(type=Literal["a"]) | declare_model(type=Literal["b"]) | declare_model()
    )


def test_a_class_whose_docstring_was_stripped():
    bare = declare_model("Bare")
    bare.__doc__ = None
    assert "description" not in build_schema_body(bare)


def test_container_that_occurs_twice_is_not_recursive():
    array_schema = {"type": "array", "items": {"type": "string"}}
    schema = ap.json_schema_of(tuple[Sequence[str], Sequence[str]])
    assert schema["prefixItems"] == [array_schema, array_schema]
