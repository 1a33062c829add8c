"""Generates a large set of models as source code for each library, and values of those models."""

import compileall
import json
import runpy
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic.alias_generators import to_camel

import agentproto as ap

from ..support import ROOT
from .harness import time_interleaved

# A model refers only to models in lower layers, which bounds the depth of a value.
LAYER_COUNT = 4
WORDS = (
    "text", "document", "range", "label", "kind", "detail", "command", "edit", "symbol", "token",
    "scope", "target", "source", "version", "position", "option", "filter", "format", "hint", "tag",
)  # fmt: skip
SCALAR_GENERATORS = {
    "str": lambda rng: " ".join(rng.choices(WORDS, k=rng.randint(1, 4))),
    "int": lambda rng: rng.randrange(10_000),
    "bool": lambda rng: rng.random() < 0.5,
    'Literal["off", "messages", "verbose"]': lambda rng: rng.choice(["off", "messages", "verbose"]),
}
KIT_HEADER = """\
from collections.abc import Sequence as Array
from typing import Literal

from agentproto import parse
from agentproto.kit import model

@model(unknown_keys="drop", nulls="absent")
class Base:
    pass
"""
PYDANTIC_HEADER = """\
from builtins import list as Array
from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

class Base(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, alias_generator=to_camel, defer_build={defer_build}
    )

def parse(model_class, value):
    return model_class.model_validate(value)
"""


@dataclass
class ScalarSpec:
    annotation: str

    def generate_value(self, rng):
        return SCALAR_GENERATORS[self.annotation](rng)


@dataclass
class ArraySpec:
    item: ScalarSpec | ModelSpec

    @property
    def annotation(self):
        return f"Array[{self.item.annotation}]"

    def generate_value(self, rng):
        return [self.item.generate_value(rng) for _ in range(rng.randrange(4))]


@dataclass
class UnionSpec:
    members: list[ScalarSpec | ArraySpec | ModelSpec]

    @property
    def annotation(self):
        return " | ".join(member.annotation for member in self.members)

    def generate_value(self, rng):
        return rng.choice(self.members).generate_value(rng)


@dataclass
class FieldSpec:
    name: str
    type: ScalarSpec | ArraySpec | UnionSpec | ModelSpec
    is_required: bool


@dataclass
class ModelSpec:
    name: str
    fields: list[FieldSpec]

    @property
    def annotation(self):
        return self.name

    def generate_value(self, rng):
        return {
            to_camel(field.name): field.type.generate_value(rng)
            for field in self.fields
            if field.is_required or rng.random() < 0.5
        }

    def to_source(self):
        lines = [f"class {self.name}(Base):"]
        for field in self.fields:
            suffix = "" if field.is_required else " | None = None"
            lines.append(f"    {field.name}: {field.type.annotation}{suffix}")
        return "\n".join(lines) + "\n"


def generate_union(rng, lower_models):
    """Return an untagged union in one of the forms that LSP uses."""
    unions = [[ScalarSpec("int"), ScalarSpec("str")]]
    if lower_models:
        first, second, third = rng.sample(lower_models, 3)
        unions += [
            [ScalarSpec("bool"), first],
            [first, ArraySpec(first)],
            [first, second],
            [first, second, third],
        ]
    return UnionSpec(rng.choice(unions))


def generate_field_type(rng, lower_models, union_probability):
    if rng.random() < union_probability:
        return generate_union(rng, lower_models)
    if lower_models and rng.random() < 0.3:
        item = rng.choice(lower_models)
    else:
        item = ScalarSpec(rng.choice(list(SCALAR_GENERATORS)))
    return ArraySpec(item) if rng.random() < 0.2 else item


def generate_model_set(rng, *, model_count, union_probability):
    """Return `model_count` models, in which a field is a union with `union_probability`."""
    shared_names = [f"{first}_{second}" for first in WORDS[:8] for second in WORDS[8:]]
    layer_size = model_count // LAYER_COUNT
    models = []
    for index in range(model_count):
        lower_models = models[: index - index % layer_size]
        # One required key is unique to the model, so that no value matches two members of a union.
        fields = [FieldSpec(f"key{index}", ScalarSpec("str"), is_required=True)]
        for name in rng.sample(shared_names, rng.randint(1, 7)):
            field_type = generate_field_type(rng, lower_models, union_probability)
            fields.append(FieldSpec(name, field_type, is_required=rng.random() < 0.4))
        models.append(ModelSpec(f"Model{index}", fields))
    return models


def write_modules(models, directory):
    """Write a compiled module of `models` for each library. Return the paths by library name."""
    classes = [model.to_source() for model in models]
    sources = {
        "agentproto": "\n@model\n".join([KIT_HEADER, *classes]),
        "pydantic": "\n".join([PYDANTIC_HEADER.format(defer_build=False), *classes]),
        "pydantic, `defer_build`": "\n".join([PYDANTIC_HEADER.format(defer_build=True), *classes]),
    }
    paths = {}
    for index, (library_name, source) in enumerate(sources.items()):
        paths[library_name] = Path(directory, f"models_{index}.py")
        paths[library_name].write_text(source)
    compileall.compile_dir(directory, quiet=1)
    return paths


def load_models(models):
    """Declare `models` in this process. Return the namespaces of agentproto and of pydantic."""
    with tempfile.TemporaryDirectory() as directory:
        paths = write_modules(models, directory)
        kit_namespace = runpy.run_path(paths["agentproto"])
        return kit_namespace, runpy.run_path(paths["pydantic, `defer_build`"])


def assert_round_trip(value, instance, peer_instance):
    """Assert that both libraries convert their instances back to `value`."""
    assert json.loads(ap.to_json(instance)) == value
    assert peer_instance.model_dump(by_alias=True, exclude_none=True) == value


def benchmark_import(label, models, rng):
    """Time a new process that imports `models` and parses one value of the last model."""
    model_name = models[-1].name
    value = models[-1].generate_value(rng)
    kit_namespace, peer_namespace = load_models(models)
    instance = ap.parse(kit_namespace[model_name], value)
    assert_round_trip(value, instance, peer_namespace[model_name].model_validate(value))

    def make_process_run(path):
        script = (
            f"import sys; sys.path.append({str(path.parent)!r}); "
            f"from {path.stem} import parse, {model_name}; parse({model_name}, {value!r})"
        )
        return lambda: subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)

    with tempfile.TemporaryDirectory() as directory:
        paths = write_modules(models, directory)
        runs = {library_name: make_process_run(path) for library_name, path in paths.items()}
        return time_interleaved(label, runs, unit="ms", round_count=2)
