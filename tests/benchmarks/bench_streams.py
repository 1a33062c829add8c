"""The log reader, order checker, transcript, turn writer and command line."""

import json
import subprocess
import sys
import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from time import perf_counter

import agentproto as ap
from agentproto.streams import Transcript, TurnWriter, check_stream, read_log

from ..support import EXAMPLES, ROOT
from .harness import Row, make_batch_run, time_interleaved
from .v6_session import generate_session

# The command runs from a small process, because a child's peak memory starts at its parent's.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
command = [sys.executable, "-m", "agentproto", *sys.argv[1:]]
subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak / (1e6 if sys.platform == "darwin" else 1e3))
"""
JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def to_json_line(event):
    return JSON_ENCODER.encode(event).encode() + b"\n"


def construct_delta(text):
    payload = ap.AgentContentDeltaPayload(item_id="i", stream_kind="assistant_text", delta=text)
    return ap.AgentContentDeltaEvent(
        session_id="s", turn_id="t", occurred_at="2026-08-03T09:00:00.000Z", payload=payload
    )


def measure_cli_command(*arguments):
    """Run the CLI with `arguments`, and return its elapsed seconds and peak memory in MB."""
    start = perf_counter()
    megabytes = subprocess.check_output(
        [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *arguments], cwd=ROOT
    )
    return perf_counter() - start, float(megabytes)


def benchmark_library(seed):
    lines = list(map(to_json_line, generate_session(seed, 20_000)))
    texts = [line.decode().rstrip() for line in lines]
    events = [line.data for line in read_log(lines)]
    assert check_stream(events) is None
    time_per_event = partial(time_interleaved, operation_count=len(events), round_count=3)
    parse_texts = make_batch_run(partial(ap.parse_json, ap.AgentEvent), texts)
    row = time_per_event(
        "Order check, an event",
        {"agentproto": lambda: check_stream(events), "parsing from text": parse_texts},
    )
    yield row
    check_time, parse_time = row.measurements.values()
    yield Row(
        "Order check, added to parsing from text",
        "%",
        {"agentproto": 100 * check_time / parse_time},
    )
    runs = {
        "agentproto": lambda: deque(read_log(lines), maxlen=0),
        "parsing its lines": make_batch_run(partial(ap.parse_json, ap.AgentEvent), lines),
    }
    yield time_per_event("`read_log`, an event", runs)
    invalid_lines = [line.replace(b'"sessionId"', b'"session"') for line in lines[:2000]]
    yield time_interleaved(
        "`read_log`, a rejected event",
        {"agentproto": lambda: deque(read_log(invalid_lines), maxlen=0)},
        operation_count=len(invalid_lines),
        round_count=3,
    )
    yield time_per_event("Transcript, an event", {"agentproto": lambda: Transcript(events)})

    writer = TurnWriter("sess_1", "turn_1")
    writer.start()
    deltas = [event.payload.delta for event in events if event.type == "content.delta"]
    write_deltas = make_batch_run(partial(writer.text, "item_1"), deltas)
    runs = {"agentproto": write_deltas, "the constructors": make_batch_run(construct_delta, deltas)}
    yield time_interleaved("Turn writer, a delta", runs, operation_count=len(deltas), round_count=5)
    long_text = "設定 and text 🎉 " * 50_000
    yield time_interleaved(
        "Turn writer, 1 MB of text", {"agentproto": lambda: writer.text("i", long_text)}, unit="ms"
    )


def benchmark_cli(seed):
    check_command = [sys.executable, "-m", "agentproto", "check", EXAMPLES / "session.jsonl"]
    run = partial(subprocess.run, check_command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    yield time_interleaved(
        "`check`, the example log", {"agentproto": run}, unit="ms", round_count=5
    )
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory, "log.jsonl")
        for event_count, subcommands in ((20_000, ["show", "check"]), (200_000, ["check"])):
            with log_path.open("wb") as file:
                file.writelines(map(to_json_line, generate_session(seed, event_count)))
            for subcommand in subcommands:
                seconds, megabytes = measure_cli_command(subcommand, log_path)
                label = f"`{subcommand}`, {event_count:,} events"
                yield Row(label, "s", {"agentproto": seconds})
                yield Row(f"{label}: peak memory", "MB", {"agentproto": megabytes})


def run_benchmarks(seed):
    yield from benchmark_library(seed)
    yield from benchmark_cli(seed)
