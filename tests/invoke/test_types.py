import json
import subprocess
import sys

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentproto import invoke
from agentproto.kit import json_schema_of, parse, parse_json, safe_parse, to_dict, to_json

from ..support import ROOT, format_case_id, load_cases
from .support import json_values

TYPES_BY_NAME = {
    "invoke_event": invoke.InvokeEvent,
    "invoke_request": invoke.InvokeRequest,
    "invoke_turn": invoke.InvokeTurn,
    "content_block": invoke.ContentBlock,
}
CASES = load_cases("invoke/values.jsonl")
SCHEMAS = {
    name: jsonschema.Draft202012Validator(json_schema_of(kind))
    for name, kind in TYPES_BY_NAME.items()
}


def assert_stable(name, value):
    assert parse_json(TYPES_BY_NAME[name], to_json(value)) == value
    rebuild, arguments = value.__reduce__()  # Through the constructor.
    assert rebuild(*arguments) == value
    assert SCHEMAS[name].is_valid(to_dict(value))


@pytest.mark.parametrize("case", CASES, ids=format_case_id)
def test_conformance(case):
    result = safe_parse(TYPES_BY_NAME[case["kind"]], case["input"])
    assert result.success == case["ok"]
    if result.success:
        assert to_json(result.data) == case["canonical"]
        assert_stable(case["kind"], result.data)


@given(st.sampled_from([case for case in CASES if case["ok"]]), json_values, st.randoms())
def test_any_value_in_any_field_is_refused_or_stable(case, value, random):
    parent = changed = json.loads(case["canonical"])
    key = random.choice(list(parent))
    while isinstance(parent[key], dict) and parent[key] and random.random() < 0.7:
        parent = parent[key]
        key = random.choice(list(parent))
    parent[key] = value
    result = safe_parse(TYPES_BY_NAME[case["kind"]], changed)
    if result.success:
        assert_stable(case["kind"], result.data)
    else:
        assert result.issues


def test_only_the_context_keeps_unknown_keys():
    context = {"platform": "web", "deviceType": "phone", "orientation": "portrait", "z": 1}
    context["viewport"] = {"width": 1, "height": 2, "z": 2}
    request = parse(invoke.InvokeRequest, {"message": "", "interfaceContext": context, "z": 3})
    assert request.interface_context.extra == {"z": 1}
    assert to_json(request).count('"z"') == 1


def test_next_history():
    usage = invoke.Usage(input_tokens=0, output_tokens=0)
    content = [invoke.TextBlock(text="b")]
    reply = invoke.Message(id="m", content=content, stop_reason="end_turn", usage=usage)
    first = invoke.InvokeRequest(message="a")
    second = invoke.InvokeRequest(message="c", history=invoke.next_history(first, reply))
    answer = {"role": "assistant", "content": [{"type": "text", "text": "b"}]}
    assert to_dict(invoke.next_history(second, reply)) == [
        {"role": "user", "content": "a"},
        answer,
        {"role": "user", "content": "c"},
        answer,
    ]
    with pytest.raises(TypeError, match="finished Message, got PartialMessage"):
        invoke.next_history(first, invoke.PartialMessage(content=content))


def test_importing_invoke_does_not_load_v6():
    code = "import sys, agentproto.invoke; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    parts = {name.split(".")[1] for name in loaded if name.startswith("agentproto.")}
    assert parts == {"_shared", "invoke", "kit", "sse"}
