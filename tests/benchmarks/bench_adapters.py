"""Each adapter on its fixtures' turns, repeated: speed, and growth with the length of the log."""

import json
import tracemalloc
from collections import deque
from itertools import cycle, islice

from agentproto.adapters import detect

from ..support import FIXTURES
from .harness import Row, make_batch_run, time_interleaved

SHORT_LINE_COUNT = 300
LONG_LINE_COUNT = 3_000


def repeat_lines(lines, count):
    """Yield `count` messages from `lines`, with unique uuids so none is a duplicate."""
    for index, line in enumerate(islice(cycle(lines), count)):
        yield line.replace(b'"uuid":"', b'"uuid":"%d' % index)


def make_conversion_run(lines, count):
    """Return a function that converts `count` messages, which are generated lazily."""
    adapter_class = next(filter(None, map(detect, lines)))
    return lambda: deque(adapter_class().read(repeat_lines(lines, count)), maxlen=0)


def measure_peak_kilobytes(run):
    tracemalloc.start()
    run()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e3


def run_benchmarks(seed):
    for path in sorted((FIXTURES / "agents").glob("*.jsonl")):
        lines = path.read_bytes().splitlines()
        convert_short = make_conversion_run(lines, SHORT_LINE_COUNT)
        convert_long = make_conversion_run(lines, LONG_LINE_COUNT)
        decode_short = make_batch_run(json.loads, list(repeat_lines(lines, SHORT_LINE_COUNT)))
        yield time_interleaved(
            f"`{path.stem}`, a message",
            {"agentproto": convert_short, "json.loads": decode_short},
            operation_count=SHORT_LINE_COUNT,
        )
        runs = {"short": convert_short, "long": convert_long}
        durations = time_interleaved("", runs, round_count=1).measurements
        growth = {"agentproto": durations["long"] / durations["short"]}
        yield Row(f"`{path.stem}`, ten times the log: time", "times", growth)
        memory = {
            "agentproto": measure_peak_kilobytes(convert_long),
            "1/10 of the input": measure_peak_kilobytes(convert_short),
        }
        yield Row(f"`{path.stem}`, ten times the log: peak memory", "KB", memory)
