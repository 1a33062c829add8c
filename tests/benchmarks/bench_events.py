"""V6 events, compared with pydantic, msgspec, mashumaro and cattrs."""

import json
import subprocess
import sys
import tracemalloc
from functools import partial

import agentproto as ap

from ..support import ROOT, make_delta_event
from . import peer_declarations, peer_pydantic
from .harness import Row, expect_rejection, make_batch_run, time_interleaved
from .v6_session import generate_session

EVENT_COUNT = 20_000
REJECTED_EVENT_COUNT = 2_000
# mashumaro and cattrs convert a scalar of the wrong type instead of rejecting it.
VALIDATING_LIBRARY_NAMES = ("agentproto", "pydantic", "msgspec")


def to_json_texts(events):
    return [json.dumps(event, ensure_ascii=False, separators=(",", ":")) for event in events]


def build_library_functions():
    return {
        "agentproto": {
            "parse": ap.parse_agent_event,
            "parse_json": partial(ap.parse_json, ap.AgentEvent),
            "to_json": ap.to_json,
            "to_dict": ap.to_dict,
        },
        "pydantic": {
            "parse": peer_pydantic.parse,
            "parse_json": peer_pydantic.parse_json,
            "to_json": peer_pydantic.to_json,
            "to_dict": lambda event: event.model_dump(by_alias=True, exclude_none=True),
        },
        "msgspec": peer_declarations.build_msgspec_functions(),
        "mashumaro": peer_declarations.build_mashumaro_functions(),
        "cattrs": peer_declarations.build_cattrs_functions(),
    }


def benchmark_operations(
    libraries, texts, label, operations=("parse", "parse_json", "to_json", "to_dict")
):
    dicts = list(map(json.loads, texts))
    models = {name: list(map(functions["parse"], dicts)) for name, functions in libraries.items()}
    for name, functions in libraries.items():
        assert [json.loads(functions["to_json"](model)) for model in models[name]] == dicts, name
    titles = {
        "parse": "from a dict",
        "parse_json": "from text",
        "to_json": "to text",
        "to_dict": "to a dict",
    }
    for operation in operations:
        inputs = {"parse": dicts, "parse_json": texts}.get(operation)
        runs = {
            name: make_batch_run(functions[operation], inputs or models[name])
            for name, functions in libraries.items()
        }
        yield time_interleaved(
            f"{label}: {titles[operation]}", runs, operation_count=len(texts), round_count=3
        )


def time_rejection(label, libraries, invalid_events):
    runs = {
        name: make_batch_run(partial(expect_rejection, libraries[name]["parse"]), invalid_events)
        for name in VALIDATING_LIBRARY_NAMES
    }
    return time_interleaved(label, runs, operation_count=len(invalid_events), round_count=5)


def replace_payload_literal(event):
    """Return a copy of `event` with an invalid literal in its payload, or None if it has none."""
    for key in ("streamKind", "status", "state", "outcome", "phase"):
        if key in event["payload"]:
            return event | {"payload": event["payload"] | {key: "invalid"}}
    return None


def benchmark_rejection(libraries, events):
    wrong_types = [event | {"sessionId": 5} for event in events]
    yield time_rejection("Session: rejecting a wrong type", libraries, wrong_types)

    wrong_literals = list(filter(None, map(replace_payload_literal, events)))
    for event in wrong_literals:
        [issue] = expect_rejection(ap.parse_agent_event, event).issues
        [peer_issue] = expect_rejection(peer_pydantic.parse, event).errors()
        assert issue.path[-1] == peer_issue["loc"][-1]
    yield time_rejection(
        "Session: rejecting a wrong literal in a payload", libraries, wrong_literals
    )


def benchmark_constructors():
    envelope = {
        "session_id": "sess_1",
        "turn_id": "turn_1",
        "occurred_at": "2026-08-03T09:15:00.000Z",
    }
    aliased_envelope = {
        "sessionId": "sess_1",
        "turnId": "turn_1",
        "occurredAt": envelope["occurred_at"],
    }
    peer_event_class = type(peer_pydantic.parse(make_delta_event()))

    def construct_agentproto(text):
        payload = ap.AgentContentDeltaPayload(item_id="i", stream_kind="assistant_text", delta=text)
        return ap.AgentContentDeltaEvent(**envelope, payload=payload)

    def construct_pydantic(text):
        payload = peer_pydantic.Delta(itemId="i", streamKind="assistant_text", delta=text)
        return peer_event_class(
            protocolVersion=6, type="content.delta", **aliased_envelope, payload=payload
        )

    texts = ["a few words"] * 5000
    runs = {
        "agentproto": make_batch_run(construct_agentproto, texts),
        "pydantic": make_batch_run(construct_pydantic, texts),
    }
    return time_interleaved("A delta: constructors", runs, operation_count=len(texts))


def benchmark_cold_start():
    def make_process_run(module_name, function_name):
        command = [
            sys.executable,
            "-c",
            f"import {module_name}; {module_name}.{function_name}({make_delta_event()!r})",
        ]
        return lambda: subprocess.run(command, cwd=ROOT, check=True)

    runs = {
        "agentproto": make_process_run("agentproto", "parse_agent_event"),
        "pydantic": make_process_run(peer_pydantic.__name__, "parse"),
    }
    return time_interleaved("A new process parses one event", runs, unit="ms", round_count=5)


def measure_retained_memory(libraries, texts):
    measurements = {}
    for name, functions in libraries.items():
        tracemalloc.start()
        models = list(map(functions["parse_json"], texts))
        measurements[name] = tracemalloc.get_traced_memory()[0] / len(models)
        tracemalloc.stop()
    return Row("Session: memory retained per event", "bytes", measurements)


def run_benchmarks(seed):
    libraries = build_library_functions()
    events = list(generate_session(seed, EVENT_COUNT))
    texts = to_json_texts(events)
    yield from benchmark_operations(libraries, texts, "Session")
    yield from benchmark_rejection(libraries, events[:REJECTED_EVENT_COUNT])
    yield measure_retained_memory(libraries, texts)
    yield benchmark_cold_start()
    yield benchmark_constructors()
    large_events_by_label = {
        "4,000 ASCII characters": [make_delta_event("Lorem ipsum, dolor.\n" * 200)] * 500,
        "4,000 CJK characters": [make_delta_event("設定を保存しました。" * 400)] * 500,
        "File changes": [
            event for event in events if event["payload"].get("itemKind") == "file_change"
        ],
    }
    for label, large_events in large_events_by_label.items():
        yield from benchmark_operations(
            libraries, to_json_texts(large_events), label, ("parse", "parse_json", "to_json")
        )
