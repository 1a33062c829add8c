"""The other V6 parsers, on the valid and invalid recorded cases, and on large input."""

import base64
import random

import agentproto as ap

from ..support import load_cases
from .harness import make_batch_run, time_interleaved

PARSER_NAMES = (
    "session_id", "iso_date_time", "json_value", "error", "session_open_input", "turn_run_input",
    "item_snapshot", "request", "request_resolution", "artifact_descriptor", "capabilities",
)  # fmt: skip


def benchmark_function(label, function, inputs):
    return time_interleaved(
        label,
        {"agentproto": make_batch_run(function, inputs)},
        operation_count=len(inputs),
        round_count=5,
    )


def run_benchmarks(seed):
    cases = load_cases("v6/*.jsonl")
    for parser_name in PARSER_NAMES:
        parser_cases = [case for case in cases if case.get("kind") == f"agent_{parser_name}"]
        parse = getattr(ap, f"safe_parse_agent_{parser_name}")
        for is_valid, validity in ((True, "valid"), (False, "invalid")):
            inputs = [case["input"] for case in parser_cases if case["ok"] == is_valid]
            yield benchmark_function(f"`{parse.__name__}`, {validity}", parse, inputs * 10)
    rng = random.Random(seed)
    data = base64.b64encode(rng.randbytes(375_000)).decode()
    source = {"type": "base64", "mediaType": "image/png", "byteSize": 375_000, "data": data}
    image = {"type": "image", "source": source | {"widthPixels": 1, "heightPixels": 1}}
    yield benchmark_function(
        "Turn input of 1 MB", ap.parse_agent_turn_input_content, [{"parts": [image] * 2}]
    )
    table = [{f"k{key}": rng.random() for key in range(10)} for _ in range(100)]
    yield benchmark_function("Free-form JSON of 25 KB", ap.parse_agent_json_value, [table] * 5)
