"""The published schemas in Ajv and in two code generators."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentproto import json_schema

from ..support import is_node_missing, run_python
from ..test_json_schema import REGISTRY, get_cases

NODE_MODULES = Path(sys.prefix) / "node" / "node_modules"
needs_node = pytest.mark.skipif(
    is_node_missing() or not NODE_MODULES.is_dir(), reason="needs Node.js 26"
)


def run_node(script, inputs):
    prelude = 'const inputs = JSON.parse(require("fs").readFileSync(0));'
    command = ["node", "-e", prelude + script]
    done = subprocess.run(
        command, cwd=NODE_MODULES.parent, input=json.dumps(inputs), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def load_valid_values(artifact):
    return [json.loads(case["canonical"]) for case in get_cases(artifact) if case["ok"]]


@needs_node
def test_ajv_compiles_them_in_strict_mode():
    script = """
        const ajv = new (require("ajv/dist/2020"))({strict: true, strictRequired: false});
        console.log(JSON.stringify(inputs.map(([schema, values]) => {
            const validate = ajv.compile(schema);
            return [values.every(value => validate(value)), validate({})];
        })));
    """
    inputs = [[artifact.schema, load_valid_values(artifact)] for artifact in REGISTRY]
    assert run_node(script, inputs) == [[True, False]] * 10


@needs_node
def test_typescript_types():
    script = """
        const {compile} = require("json-schema-to-typescript");
        Promise.all(inputs.map(schema => compile(schema, "Root")))
            .then(texts => console.log(JSON.stringify(texts)));
    """
    schemas = [artifact.schema for artifact in REGISTRY]
    texts = dict(zip(REGISTRY, run_node(script, schemas), strict=True))
    assert all(f" {artifact.schema['title']} " in text for artifact, text in texts.items())
    assert not any("unknown;" in text or "unknown[]" in text for text in texts.values())
    configuration = " ".join(texts[json_schema.AGENT_SESSION_CONFIGURATION_JSON_SCHEMA].split())
    assert "values: { [k: string]: ScreenedJson" in configuration


@pytest.mark.parametrize("artifact", REGISTRY, ids=lambda artifact: artifact.name)
def test_python_types(artifact, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(artifact.schema))
    options = "--input schema.json --input-file-type jsonschema --output generated.py"
    options += " --output-model-type pydantic_v2.BaseModel --formatters builtin"
    run_python("-W", "ignore", "-m", "datamodel_code_generator", *options.split(), cwd=tmp_path)
    # pydantic's strings cannot hold a lone surrogate.
    values = [value for value in load_valid_values(artifact) if "\\ud" not in json.dumps(value)]
    (tmp_path / "values.json").write_text(json.dumps(values))
    script = f"""
import json, pathlib, generated
for value in json.loads(pathlib.Path("values.json").read_text()):
    parsed = generated.{artifact.schema["title"]}.model_validate(value)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == value, value
print("same")
"""
    assert values
    assert run_python("-W", "ignore", "-c", script, cwd=tmp_path).stdout == "same\n"
