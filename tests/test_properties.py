"""Properties of every V6 type, for arbitrary input."""

import dataclasses
import json
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

import agentproto as ap

from .strategies import json_values, mutate_json, python_values
from .support import get_codes_and_paths, get_v6_type, load_cases

VALID_INPUTS = [
    (get_v6_type(case["kind"]), case["input"])
    for case in load_cases("v6/*.jsonl")
    if "kind" in case and case["ok"]
]
target_types = st.sampled_from(list(dict.fromkeys(target_type for target_type, _ in VALID_INPUTS)))
messages = st.sampled_from(
    [(target_type, value) for target_type, value in VALID_INPUTS if isinstance(value, dict)]
)


@cache
def get_schema_validator(target_type):
    return Draft202012Validator(ap.json_schema_of(target_type))


@given(target_types, python_values, st.binary(max_size=20))
def test_anything_gives_a_result(target_type, value, data):
    for result in (ap.safe_parse(target_type, value), ap.safe_parse_json(target_type, data)):
        assert result.success or str(result.issues[0]).encode()


@settings(max_examples=600)
@given(messages, st.data())
def test_what_parses_is_stable_and_fits_its_schema(message, data):
    target_type, value = message
    result = ap.safe_parse(target_type, data.draw(mutate_json(value)))
    if result.success:
        text = ap.to_json(result.data)
        assert ap.parse_json(target_type, text.encode()) == result.data
        assert ap.to_dict(result.data) == json.loads(text)
        get_schema_validator(target_type).validate(json.loads(text))
    else:
        assert 0 < len(set(result.issues)) == len(result.issues)


@settings(max_examples=400)
@given(messages, st.data())
def test_constructor_and_parser_agree(message, data):
    target_type, value = message
    model = ap.parse(target_type, value)
    if not dataclasses.is_dataclass(model):
        return
    wire_name, field = data.draw(st.sampled_from(list(model._kit_validator.fields_by_key.items())))
    member = data.draw(
        mutate_json(value.get(wire_name, "")).filter(lambda member: member is not None)
    )
    parsed = ap.safe_parse(type(model), value | {wire_name: member})
    try:
        assert dataclasses.replace(model, **{field.name: member}) == parsed.data
    except ap.AgentProtocolValidationError as error:
        assert get_codes_and_paths(error) == get_codes_and_paths(parsed)


@given(json_values)
def test_free_form_json_reads_back(value):
    parsed = ap.parse(ap.JsonValue, value)
    assert ap.parse_json(ap.JsonValue, ap.to_json(value)) == parsed


@settings(max_examples=500)
@given(st.text("./\\:aC ", min_size=1, max_size=7))
def test_a_display_path_stays_inside_the_project(path):
    has_drive = path[0].isalpha() and path[1:3] in (":/", ":\\")
    escapes = has_drive or path[0] in "/\\" or ".." in path.replace("\\", "/").split("/")
    result = ap.safe_parse(ap.AgentFileChange, {"path": path, "changeKind": "created"})
    assert result.success == (not escapes and path == path.strip())
