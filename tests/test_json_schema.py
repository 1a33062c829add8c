import hashlib
import json
import re
import subprocess

import pytest
from jsonschema import Draft202012Validator

from agentproto import json_schema

from .support import is_node_missing, load_cases, run_python

REGISTRY = json_schema.AGENT_PROTOCOL_JSON_SCHEMA_REGISTRY
CASES = load_cases("v6/*.jsonl*")
STRUCTURAL_CODES = {
    "invalid_type", "invalid_literal", "invalid_enum_value", "invalid_union_discriminator",
    "unrecognized_keys",
}  # fmt: skip
# The digests that 0.2.0 published. Users pin them, so they must not change.
DIGESTS = {
    "session-binding": "509fec7b284e3909991998dd0eb2105bdf954c86fa2d2a6a87251e3954729982",
    "session-configuration": "26b002bf2affe05977e699cff297123166d8f58ae9a8ba76ac0ded1426f55bfd",
    "session-open-input": "fe8233661d06980f2401908d41469efa2aa34e9680cfa6c6c17079510b87860f",
    "turn-input-content": "98335b479ce17b082f4374d19ea0edc3a7abc3868448887ec531b83d48ec4cbd",
    "turn-run-input": "e77cb7367acc8517ddb518052ce82dec8f12d2a85ab38f1be5d3c57ac65b8c19",
    "request": "fe5b23a7330cc245a20ec89157cc750454ea5c296f7f303c3758f9097cba33ee",
    "request-resolution": "bc4b198e4ff48ad11b9b900f2e44e7414f37ef858800f87d5fea872ec5172cc9",
    "capabilities": "b6a2919709592140b009c35900331c8c0a4c50e738aefbafe1020459a14ea024",
    "artifact-descriptor": "2b5428f0936baf9ed6b07f95d714b3157b5c583584e7f7444bc8a26ce24472b4",
    "event": "8275b2367f5440049f481980c1522f3008965a50a6f0cc086c691b73e5942865",
}
parametrize_artifacts = pytest.mark.parametrize(
    "artifact", REGISTRY, ids=lambda artifact: artifact.name
)


def get_cases(artifact):
    return [
        case for case in CASES if case.get("kind") == f"agent_{artifact.name.replace('-', '_')}"
    ]


@parametrize_artifacts
def test_identity(artifact):
    schema = artifact.schema
    Draft202012Validator.check_schema(schema)
    assert schema["$id"] == f"urn:agenai:agent-protocol.{artifact.name}:v6:{artifact.direction}"
    text = json.dumps(schema, sort_keys=True, separators=(",", ":")) + "\n"
    assert artifact.to_dict()["sha256"] == hashlib.sha256(text.encode()).hexdigest()
    schema.clear()
    assert artifact.schema


@parametrize_artifacts
def test_accepts_the_valid_and_refuses_wrong_types_tags_and_keys(artifact):
    validator = Draft202012Validator(artifact.schema)
    assert get_cases(artifact)
    for case in get_cases(artifact):
        if case["ok"]:
            assert validator.is_valid(json.loads(case["canonical"])), case["name"]
        elif STRUCTURAL_CODES & {issue["code"] for issue in case["issues"]}:
            assert not validator.is_valid(case["input"]), case["name"]


def test_ten_digests_that_are_the_same_in_every_process():
    digests = [artifact.sha256 for artifact in REGISTRY]
    script = (
        "from agentproto.json_schema import AGENT_PROTOCOL_JSON_SCHEMA_REGISTRY as all\n"
        "print(*[artifact.sha256 for artifact in reversed(all)])"
    )
    assert run_python("-c", script).stdout.split() == digests[::-1]
    assert {artifact.name: artifact.sha256 for artifact in REGISTRY} == DIGESTS


def find_strings(value, key=None):
    if isinstance(value, dict | list):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, str) and key in (None, name):
                yield member
            yield from find_strings(member, key)


@pytest.mark.skipif(is_node_missing(), reason="needs Node.js 26")
def test_patterns_mean_the_same_in_javascript():
    patterns = sorted(set(find_strings([artifact.schema for artifact in REGISTRY], "pattern")))
    texts = sorted(
        {text for text in find_strings([c.get("input") for c in CASES]) if len(text) < 80}
    )
    script = """
        const [patterns, texts] = JSON.parse(require("fs").readFileSync(0));
        console.log(JSON.stringify(["", "u"].map(flags =>
            patterns.map(pattern => texts.map(text => new RegExp(pattern, flags).test(text))))));
    """
    script_input = json.dumps([patterns, texts])
    process = subprocess.run(
        ["node", "-e", script], input=script_input, capture_output=True, text=True
    )
    python_results = [[bool(re.search(pattern, text)) for text in texts] for pattern in patterns]
    assert json.loads(process.stdout) == [python_results, python_results]
