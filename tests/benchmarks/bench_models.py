"""A user's models, compared with pydantic and pure-Python libraries, from shared declarations."""

import dataclasses
import enum
import json
import random
import uuid
from collections.abc import Mapping
from datetime import date, datetime
from functools import partial
from types import new_class
from typing import Generic, Literal, TypeVar

import cattrs.preconf.json
import pydantic
from mashumaro.codecs.basic import BasicDecoder, BasicEncoder

import agentproto as ap
from agentproto.kit import model

from .generated_models import benchmark_import, generate_model_set
from .harness import expect_rejection, make_batch_run, time_interleaved
from .peer_declarations import encode_json

T = TypeVar("T")
OPERATION_TITLES = {"parse": "from a dict", "parse_json": "from text", "to_json": "to text"}


class State(enum.Enum):
    OPEN = "open"
    CLOSED = "closed"


def to_kit_model(cls):
    return model(unknown_keys="drop", wire_names="snake_case", nulls="absent")(cls)


def to_pydantic_model(cls):
    body = {name: vars(cls)[name] for name in cls.__annotations__ if name in vars(cls)}
    body |= {"__annotations__": cls.__annotations__, "model_config": {"frozen": True}}
    bases = (pydantic.BaseModel, *getattr(cls, "__orig_bases__", ()))
    return new_class(cls.__name__, bases, {}, lambda namespace: namespace.update(body))


def to_dataclass(cls):
    return dataclasses.dataclass(cls, frozen=True, kw_only=True, slots=True)


def declare_webhook(declare):
    @declare
    class User:
        login: str
        id: int
        type: Literal["User", "Bot"]
        site_admin: bool

    @declare
    class Label:
        name: str
        color: str
        description: str | None = None

    @declare
    class Issue:
        number: int
        title: str
        state: Literal["open", "closed"]
        user: User
        labels: tuple[Label, ...]
        assignee: User | None = None
        body: str | None = None

    @declare
    class Repository:
        id: int
        full_name: str
        private: bool
        owner: User

    @declare
    class Webhook:
        action: str
        issue: Issue
        repository: Repository
        sender: User

    return Webhook


def generate_webhook_payload(rng):
    """Generate a payload like a code host's. The models declare about a sixth of its keys."""

    def make_links(count):
        return {
            f"link_{index}_url": f"https://example.test/{rng.getrandbits(64)}"
            for index in range(count)
        }

    def make_user():
        identity = {"login": f"user{rng.randrange(999)}", "id": rng.getrandbits(24), "type": "User"}
        return identity | make_links(14) | {"site_admin": False}

    def make_label():
        return {"name": "bug", "color": "d73a4a", "description": rng.choice([None, "Broken"])}

    issue = {
        "number": rng.randrange(9999),
        "title": "The cache key ignores the locale",
        "state": "open",
        "user": make_user(),
        "labels": [make_label() | make_links(4) for _ in range(rng.randrange(4))],
        "assignee": rng.choice([None, make_user()]),
        "body": rng.choice([None, "Steps to reproduce. " * rng.randrange(30)]),
        "reactions": dict.fromkeys("abcdefghij", 0),
    }
    repository = {"id": 1, "full_name": "a/b", "private": False, "owner": make_user()}
    nested_objects = {
        "issue": issue | make_links(18),
        "repository": repository | make_links(70),
        "sender": make_user(),
    }
    return {"action": "opened", **nested_objects}


def declare_task(declare):
    @declare
    class Task:
        id: uuid.UUID
        state: State
        created: datetime
        due: date
        position: tuple[int, int]
        counts: Mapping[str, int]

    return Task


def generate_task_payload(rng):
    return {
        "id": str(uuid.UUID(int=rng.getrandbits(128))),
        "state": "open",
        "created": f"2026-08-03T09:{rng.randrange(60):02}:00Z",
        "due": "2026-09-01",
        "position": [rng.randrange(99), 4],
        "counts": {"passed": rng.randrange(999), "failed": 0},
    }


def declare_generic_page(declare):
    @declare
    class Row:
        id: int
        name: str

    @declare
    class Page(Generic[T]):
        items: tuple[T, ...]

    return Page[Row]


def declare_dataclass_page(declare):
    @to_dataclass
    class Row:
        id: int
        name: str

    @to_dataclass
    class Page:
        items: tuple[Row, ...]

    return Page


def generate_page_payload(rng):
    return {"items": [{"id": rng.getrandbits(20), "name": "a row"} for _ in range(20)]}


def build_library_functions(declaration, with_pure_peers):
    target_type = declaration(to_kit_model)
    adapter = pydantic.TypeAdapter(declaration(to_pydantic_model))
    libraries = build_kit_and_pydantic_functions(target_type, adapter)
    if with_pure_peers:
        dataclass_type = declaration(to_dataclass)
        converter = cattrs.preconf.json.make_converter()
        converter.detailed_validation = False
        structure = converter.get_structure_hook(dataclass_type)
        peers = {
            "mashumaro": (BasicDecoder(dataclass_type).decode, BasicEncoder(dataclass_type).encode),
            "cattrs": (
                lambda value: structure(value, dataclass_type),
                converter.get_unstructure_hook(dataclass_type),
            ),
        }
        for name, (parse, to_dict) in peers.items():
            libraries[name] = {
                "parse": parse,
                "parse_json": lambda text, parse=parse: parse(json.loads(text)),
                "to_json": lambda instance, to_dict=to_dict: encode_json(to_dict(instance)),
            }
    return libraries


def build_kit_and_pydantic_functions(target_type, adapter):
    return {
        "agentproto": {
            "parse": partial(ap.parse, target_type),
            "parse_json": partial(ap.parse_json, target_type),
            "to_json": ap.to_json,
        },
        "pydantic": {
            "parse": adapter.validate_python,
            "parse_json": adapter.validate_json,
            "to_json": partial(adapter.dump_json, exclude_none=True),
        },
    }


def benchmark_operations(label, libraries, payloads):
    texts = list(map(json.dumps, payloads))
    dicts = list(map(json.loads, texts))
    models = {name: list(map(functions["parse"], dicts)) for name, functions in libraries.items()}
    first_outputs = {
        name: json.loads(libraries[name]["to_json"](models[name][0]))
        for name in ("agentproto", "pydantic")
    }
    assert first_outputs["agentproto"] == first_outputs["pydantic"], label
    for operation, title in OPERATION_TITLES.items():
        runs = {}
        for name, functions in libraries.items():
            inputs = {"parse": dicts, "parse_json": texts, "to_json": models[name]}[operation]
            runs[name] = make_batch_run(functions[operation], inputs)
        yield time_interleaved(
            f"{label}: {title}",
            runs,
            operation_count=len(texts),
            unit="µs" if len(texts) > 1 else "ms",
            round_count=4,
        )


def benchmark_page_rejection(rng):
    pages = [generate_page_payload(rng) for _ in range(1000)]
    for page in pages:
        rng.choice(page["items"])["id"] = "invalid"
    libraries = build_library_functions(declare_generic_page, with_pure_peers=False)
    runs = {
        name: make_batch_run(partial(expect_rejection, functions["parse"]), pages)
        for name, functions in libraries.items()
    }
    label = "A generic page of 20 rows: rejecting one row"
    return time_interleaved(label, runs, operation_count=len(pages), round_count=4)


def run_benchmarks(seed):
    rng = random.Random(seed)
    for label, declaration, generate_payload in (
        ("Webhooks with many unknown keys", declare_webhook, generate_webhook_payload),
        ("UUID, enum, dates, tuple and mapping", declare_task, generate_task_payload),
        ("A generic page of 20 rows", declare_generic_page, generate_page_payload),
        ("A page of 20 rows as dataclasses", declare_dataclass_page, generate_page_payload),
    ):
        libraries = build_library_functions(
            declaration, with_pure_peers=declaration is declare_webhook
        )
        yield from benchmark_operations(
            label, libraries, [generate_payload(rng) for _ in range(1000)]
        )
    yield benchmark_page_rejection(rng)
    free_form = build_kit_and_pydantic_functions(
        ap.JsonValue, pydantic.TypeAdapter(pydantic.JsonValue)
    )
    yield from benchmark_operations(
        "Free-form JSON, 10 KB", free_form, [generate_webhook_payload(rng) for _ in range(200)]
    )
    large_payloads = [[generate_webhook_payload(rng) for _ in range(1000)]]
    yield from benchmark_operations("Free-form JSON, 10 MB", free_form, large_payloads)
    yield benchmark_import(
        "A new process imports 300 models and parses one value",
        generate_model_set(rng, model_count=300, union_probability=0),
        rng,
    )
