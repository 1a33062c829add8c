"""The schema transforms of Anthropic's and OpenAI's SDKs have nothing to repair in ours."""

import copy
import json

import pytest

import agentproto as ap

from ..kit.test_strict_schemas import Line, Search

anthropic = pytest.importorskip("anthropic")
openai_schemas = pytest.importorskip("openai.lib._pydantic")


@pytest.mark.parametrize("tool_class", [Line, Search])
def test_openai_transform_changes_nothing(tool_class):
    schema = ap.json_schema_of(tool_class, strict=True)
    schema_copy = copy.deepcopy(schema)
    transform = openai_schemas._ensure_strict_json_schema
    assert transform(schema_copy, path=(), root=schema_copy) == schema


def remove_redundant_type(schema):
    if "const" in schema or "enum" in schema:
        del schema["type"]
    return schema


@pytest.mark.parametrize("tool_class", [Line, Search])
def test_anthropic_transform_removes_only_the_type_of_a_literal(tool_class):
    schema = ap.json_schema_of(tool_class, strict=True)
    expected = json.loads(json.dumps(schema), object_hook=remove_redundant_type)
    assert anthropic.transform_schema(schema) == expected
