"""Timing, and the rows that each benchmark module yields from its `run_benchmarks(seed)`."""

import gc
from collections import deque
from dataclasses import dataclass
from time import perf_counter

UNITS_PER_SECOND = {"µs": 1e6, "ms": 1e3}


@dataclass
class Row:
    """One job's measurements in one process."""

    label: str
    unit: str
    measurements: dict[str, float]  # By implementation, with agentproto first. Lower is better.


def time_interleaved(label, runs, *, operation_count=1, unit="µs", round_count=9):
    """Return a row with the minimum time of each callable in `runs`, divided by `operation_count`.

    The callables alternate in each of `round_count` rounds, so that noise affects them equally.
    """
    # Without the freeze, each library's time would include the garbage collector's traversal of
    # the other libraries' modules and inputs.
    gc.collect()
    gc.freeze()
    min_seconds = dict.fromkeys(runs, float("inf"))
    for _ in range(round_count):
        for name, run in runs.items():
            gc.collect()
            start = perf_counter()
            run()
            min_seconds[name] = min(min_seconds[name], perf_counter() - start)
    scale = UNITS_PER_SECOND[unit] / operation_count
    return Row(label, unit, {name: seconds * scale for name, seconds in min_seconds.items()})


def make_batch_run(function, inputs):
    """Return a callable that applies `function` to each of `inputs` and discards the results."""
    return lambda: deque(map(function, inputs), maxlen=0)


def expect_rejection(parse, value):
    try:
        parse(value)
    except ValueError as error:
        return error
    raise AssertionError(f"{parse} accepted the invalid value {value}")
