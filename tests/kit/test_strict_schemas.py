"""`json_schema_of(T, strict=True)`."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal

import jsonschema
import pytest

import agentproto as ap
from agentproto.kit import (
    TRIMMED,
    DeclarationError,
    DefaultOnError,
    Extra,
    Length,
    Null,
    Range,
    model,
)

from .helpers import declare_model


@model
class Line:
    kind: Literal["line"] = "line"
    number: Annotated[int, Range(1)]


@model
class Symbol:
    kind: Literal["symbol"] = "symbol"
    name: Annotated[str, Length(1, 64), TRIMMED]


@model(nulls="absent", defaults="fill")
class Search:
    """Search the repository."""

    query: Annotated[str, "What to look for"]
    near: Annotated[Line, "Where to start"]
    scopes: Annotated[Sequence[Line | Symbol], Length(0, 5)] = ()
    limit: Annotated[int, Range(1, 100)] = 10
    depth: Literal[1, 2, "all"] = 1
    since: datetime | None = None
    owner: str | Null | None = None


def iterate_schemas(schema):
    yield schema
    children = [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    for keyword in ("properties", "$defs"):
        children += schema.get(keyword, {}).values()
    for child in children:
        yield from iterate_schemas(child)


def test_every_object_is_closed_and_requires_all_properties():
    schemas = list(iterate_schemas(ap.json_schema_of(Search, strict=True)))
    object_schemas = [schema for schema in schemas if schema.get("type") == "object"]
    assert len(object_schemas) == 3
    for schema in object_schemas:
        assert schema["additionalProperties"] is False
        assert schema["required"] == list(schema["properties"])
    assert not {"oneOf", "minimum", "maxItems", "pattern", "default"} & set().union(*schemas)


def test_bounds_move_to_the_description():
    line_schema = ap.json_schema_of(Line, strict=True)
    assert line_schema["properties"]["number"] == {"type": "integer", "description": "minimum: 1"}


def test_root_has_no_dialect_keyword():
    assert "$schema" not in ap.json_schema_of(Line, strict=True)


STRING = {"type": "string"}
NULL = {"type": "null"}
LINE = {"$ref": "#/$defs/Line"}


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (str, STRING),
        (Annotated[str, "A name"], STRING | {"description": "A name"}),
        (
            Annotated[str, TRIMMED],
            STRING | {"description": "Expected text with no whitespace at either end."},
        ),
        (
            Annotated[int, Range(1), "A count"],
            {"type": "integer", "description": "A count\n\nminimum: 1"},
        ),
        (Annotated[Line, "The start"], {"anyOf": [LINE], "description": "The start"}),
        (Line | Symbol, {"anyOf": [LINE, {"$ref": "#/$defs/Symbol"}]}),
        ((Annotated[str | None, DefaultOnError()], None), {"anyOf": [STRING, NULL]}),
        ((Annotated[str | Line | None, DefaultOnError()], None), {"anyOf": [STRING, LINE, NULL]}),
        ((Annotated[str, DefaultOnError()], "a"), STRING),
    ],
)
def test_schema_of_a_field(field, expected):
    schema = ap.json_schema_of(
        declare_model("Tool", {"defaults": "fill"}, value=field), strict=True
    )
    assert schema["properties"]["value"] == expected


def test_parser_accepts_null_for_each_field_that_may_be_absent():
    schema = ap.json_schema_of(Search, strict=True)
    arguments = dict.fromkeys(schema["required"])
    arguments |= {"query": "cache", "near": {"kind": "line", "number": 1}}
    jsonschema.validate(arguments, schema)
    assert ap.parse(Search, arguments) == Search(query="cache", near=Line(number=1), owner=ap.NULL)


@model
class Node:
    children: Sequence[Node]


type Tree = int | Sequence[Tree]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (Mapping[str, int], r"Tool\.value: .* a mapping; use a sequence"),
        (Sequence[ap.JsonValue], r"Tool\.value: .* free-form JSON; declare"),
        (tuple[int, str], r"Tool\.value: .* tuple of fixed types; use a model"),
        (Tree, r"Tool\.value: .* recursive alias"),
        (Node, r"Node\.children: .* recursive model"),
        ((str | None, None), r'Tool\.value: .* nulls="absent"'),
        (
            (Annotated[ap.JsonObject, Extra()], dataclasses.field(default_factory=frozendict)),
            r"Tool\.value: .* undeclared keys",
        ),
    ],
)
def test_inexpressible_field_raises_with_its_name_and_the_remedy(field, message):
    with pytest.raises(DeclarationError, match=message):
        ap.json_schema_of(declare_model("Tool", value=field), strict=True)


@pytest.mark.parametrize("root_type", [Line | Symbol, Sequence[Line], str])
def test_root_must_be_one_model(root_type):
    with pytest.raises(DeclarationError, match="root of a strict schema must be one model"):
        ap.json_schema_of(root_type, strict=True)
