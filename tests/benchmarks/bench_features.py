"""The kit's features for third-party formats, each compared with pydantic's closest equivalent."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial

from anthropic import transform_schema
from pydantic import TypeAdapter

import agentproto as ap

from . import feature_models as kit_models
from . import peer_feature_models as peer_models
from .generated_models import (
    WORDS,
    assert_round_trip,
    benchmark_import,
    generate_model_set,
    load_models,
)
from .harness import make_batch_run, time_interleaved

VALUE_COUNT = 1_000
INVALID_PROBABILITY = 0.1
LSP_MESSAGE_TYPE_COUNT = 20
LSP_MESSAGES_PER_TYPE = 50
# The kit generates code for a type after 400 values, so the last rounds are warm.
LSP_ROUND_COUNT = 12

to_toml_data = partial(ap.to_dict, native_types=(datetime, date, time))


def generate_name(rng):
    return "-".join(rng.choices(WORDS, k=2))


def generate_datetime(rng):
    return datetime(2026, 1, 1) + timedelta(seconds=rng.randrange(30_000_000))


def generate_selector(rng, key_sets):
    """Return five filters, each with the keys of a random item of `key_sets`."""
    filters = [{key: rng.choice(WORDS) for key in rng.choice(key_sets)} for _ in range(5)]
    return {"filters": filters}


def corrupt_randomly(rng, value):
    return "invalid" if rng.random() < INVALID_PROBABILITY else value


def generate_tool_call(rng):
    return {
        "title": generate_name(rng),
        "kind": corrupt_randomly(rng, rng.choice(["read", "edit"])),
        "line": corrupt_randomly(rng, rng.randrange(999)),
    }


def generate_locations(rng):
    return {"lines": [corrupt_randomly(rng, rng.randrange(999)) for _ in range(10)]}


def generate_search(rng):
    options = {"limit": rng.randint(1, 100), "mode": "regex", "ignoreCase": True, "directory": "a"}
    return {"query": generate_name(rng), **dict(rng.sample(list(options.items()), 2))}


def generate_schedule(rng):
    return {
        "job-name": generate_name(rng),
        "created-at": generate_datetime(rng),
        "start-time": generate_datetime(rng).time(),
        "extra-labels": {key: generate_name(rng) for key in rng.sample(WORDS, rng.randint(1, 8))},
    }


def generate_tree(rng, depth=3):
    if depth == 0:
        return rng.choice([rng.randrange(999), rng.choice(WORDS)])
    keys = rng.sample(WORDS, rng.randint(1, 4))
    children = {key: generate_tree(rng, rng.randrange(depth)) for key in keys}
    return children if rng.random() < 0.5 else list(children.values())


def generate_distribution(rng, file_name):
    return {
        "url": f"https://files.example.test/{rng.getrandbits(128):032x}/{file_name}",
        "upload-time": generate_datetime(rng).replace(tzinfo=UTC),
        "size": rng.randrange(10**7),
        "hashes": {"sha256": f"{rng.getrandbits(256):064x}"},
    }


def generate_package(rng):
    name = generate_name(rng)
    version = f"{rng.randrange(9)}.{rng.randrange(30)}.{rng.randrange(9)}"
    wheel_names = [f"{name}-{version}-{tag}.whl" for tag in rng.sample(WORDS, rng.randint(1, 8))]
    package = {
        "name": name,
        "version": version,
        "wheels": [generate_distribution(rng, wheel_name) for wheel_name in wheel_names],
    }
    optional_values = {
        "requires-python": f">=3.{rng.randint(9, 15)}",
        "dependencies": [{"name": generate_name(rng)} for _ in range(rng.randint(1, 5))],
        "sdist": generate_distribution(rng, f"{name}-{version}.tar.gz"),
        "tool": {"locker": {"locked-at": generate_datetime(rng), "groups": rng.sample(WORDS, 2)}},
    }
    return package | {key: value for key, value in optional_values.items() if rng.random() < 0.6}


def generate_lock_file(rng, size):
    """Return the data that `tomllib` decodes from a lock file of about `size` bytes."""
    packages = []
    total_size = 0
    while total_size < size:
        packages.append(generate_package(rng))
        # JSON has about the same length as TOML with inline tables.
        total_size += len(json.dumps(packages[-1], default=str))
    return {"lock-version": "1.0", "created-by": "locker", "packages": packages}


class Workload:
    """The type `type_name` in both libraries, and the instances that each parses from `values`.

    Each timing method first asserts that the two libraries give equivalent results.
    """

    def __init__(self, type_name, values):
        self.values = values
        self.parse = partial(ap.parse, getattr(kit_models, type_name))
        self.adapter = TypeAdapter(getattr(peer_models, type_name))
        self.instances = list(map(self.parse, values))
        self.peer_instances = list(map(self.adapter.validate_python, values))

    def time_parsing(self, label, **timing_options):
        dump_python = partial(self.adapter.dump_python, by_alias=True, exclude_none=True)
        assert list(map(to_toml_data, self.instances)) == list(
            map(dump_python, self.peer_instances)
        )
        runs = {
            "agentproto": make_batch_run(self.parse, self.values),
            "pydantic": make_batch_run(self.adapter.validate_python, self.values),
        }
        return time_interleaved(label, runs, operation_count=len(self.values), **timing_options)

    def time_to_toml_data(self, label, **timing_options):
        dump_python = partial(self.adapter.dump_python, by_alias=True, exclude_none=True)
        assert to_toml_data(self.instances[0]) == self.values[0]
        assert dump_python(self.peer_instances[0]) == self.values[0]
        return self._time_serialization(label, to_toml_data, dump_python, **timing_options)

    def time_to_json(self, label, **dump_options):
        dump_json = partial(self.adapter.dump_json, by_alias=True, **dump_options)
        for instance, peer_instance in zip(self.instances, self.peer_instances, strict=True):
            assert ap.to_json(instance).encode() == dump_json(peer_instance)
        return self._time_serialization(label, ap.to_json, dump_json)

    def _time_serialization(self, label, serialize, peer_serialize, **timing_options):
        runs = {
            "agentproto": make_batch_run(serialize, self.instances),
            "pydantic": make_batch_run(peer_serialize, self.peer_instances),
        }
        return time_interleaved(label, runs, operation_count=len(self.values), **timing_options)


def generate_workload(type_name, generate_value, rng):
    return Workload(type_name, [generate_value(rng) for _ in range(VALUE_COUNT)])


def benchmark_unions(rng):
    unambiguous_key_sets = [["language"], ["scheme"]]
    key_sets = [*unambiguous_key_sets, ["language", "scheme"]]
    ranked = generate_workload("RankedSelector", partial(generate_selector, key_sets=key_sets), rng)
    for instance, peer_instance in zip(ranked.instances, ranked.peer_instances, strict=True):
        for member, peer_member in zip(instance.filters, peer_instance.filters, strict=True):
            assert type(member).__name__ == type(peer_member).__name__
    yield ranked.time_parsing("`Prefer`, 5 items: from a dict")
    unranked = generate_workload(
        "UnrankedSelector", partial(generate_selector, key_sets=unambiguous_key_sets), rng
    )
    yield unranked.time_to_json(
        "An untagged overlapping union, 5 items: to text", exclude_none=True
    )


def benchmark_field_options(rng):
    tool_calls = generate_workload("ToolCall", generate_tool_call, rng)
    yield tool_calls.time_parsing("`DefaultOnError`, 10% of fields invalid: from a dict")
    locations = generate_workload("Locations", generate_locations, rng)
    yield locations.time_parsing("`SkipOnError`, 10% of 10 items invalid: from a dict")
    searches = generate_workload("Search", generate_search, rng)
    yield searches.time_to_json("`omit_defaults`: to text", exclude_defaults=True)


def benchmark_toml_types(rng):
    schedules = generate_workload("Schedule", generate_schedule, rng)
    yield schedules.time_parsing(
        "Kebab-case, `AllowNaive`, `time` and `Length` on a mapping: from a dict"
    )
    yield schedules.time_to_toml_data("`to_dict(native_types=)`")
    trees = generate_workload("Tree", generate_tree, rng)
    yield trees.time_parsing("A recursive alias: from a dict")


def benchmark_typed_to_json(rng):
    price_lists = [
        [Decimal(rng.randrange(10**5)) / 100 for _ in range(10)] for _ in range(VALUE_COUNT)
    ]
    adapter = TypeAdapter(peer_models.Prices)

    def to_json(prices):
        return ap.to_json(prices, kit_models.Prices)

    assert to_json(price_lists[0]).encode() == adapter.dump_json(price_lists[0])
    runs = {
        "agentproto": make_batch_run(to_json, price_lists),
        "pydantic": make_batch_run(adapter.dump_json, price_lists),
    }
    label = "`to_json(value, target_type)`, 10 decimals"
    return time_interleaved(label, runs, operation_count=VALUE_COUNT, round_count=5)


def benchmark_strict_schema():
    """Compare with the anthropic SDK's transform of pydantic's schema; pydantic itself has none."""
    runs = {
        "agentproto": partial(ap.json_schema_of, kit_models.Search, strict=True),
        # Given the class instead of its schema, the SDK would return a cached result.
        "pydantic": lambda: transform_schema(peer_models.Search.model_json_schema()),
    }
    schema = runs["agentproto"]()
    peer_schema = runs["pydantic"]()
    assert list(schema["properties"]) == list(peer_schema["properties"])
    assert schema["additionalProperties"] == peer_schema["additionalProperties"]
    return time_interleaved("`json_schema_of(strict=True)`", runs, round_count=50)


def benchmark_lock_files(rng):
    for size_label, size, round_count in (("100 KB", 10**5, 15), ("10 MB", 10**7, 1)):
        workload = Workload("LockFile", [generate_lock_file(rng, size)])
        label = f"A TOML lock file of {size_label}"
        yield workload.time_parsing(f"{label}: from a dict", unit="ms", round_count=round_count)
        yield workload.time_to_toml_data(f"{label}: to a dict", unit="ms", round_count=round_count)


def benchmark_lsp_sized_models(rng):
    models = generate_model_set(rng, model_count=400, union_probability=0.2)
    label = "400 models with untagged unions"
    yield benchmark_import(f"{label}: a new process imports them and parses one value", models, rng)

    kit_namespace, peer_namespace = load_models(models)
    messages = []
    for model in models[-LSP_MESSAGE_TYPE_COUNT:] * LSP_MESSAGES_PER_TYPE:
        value = model.generate_value(rng)
        messages.append((kit_namespace[model.name], peer_namespace[model.name], value))
    for model_class, peer_class, value in messages[:LSP_MESSAGE_TYPE_COUNT]:
        assert_round_trip(value, ap.parse(model_class, value), peer_class.model_validate(value))

    def parse_with_agentproto():
        for model_class, _, value in messages:
            ap.parse(model_class, value)

    def parse_with_pydantic():
        for _, peer_class, value in messages:
            peer_class.model_validate(value)

    yield time_interleaved(
        f"{label}: from a dict, warm",
        {"agentproto": parse_with_agentproto, "pydantic": parse_with_pydantic},
        operation_count=len(messages),
        round_count=LSP_ROUND_COUNT,
    )


def run_benchmarks(seed):
    rng = random.Random(seed)
    yield from benchmark_unions(rng)
    yield from benchmark_field_options(rng)
    yield from benchmark_toml_types(rng)
    yield benchmark_typed_to_json(rng)
    yield benchmark_strict_schema()
    yield from benchmark_lock_files(rng)
    yield from benchmark_lsp_sized_models(rng)
