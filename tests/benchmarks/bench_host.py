"""The host with fake agents: its CPU time for a turn, its memory, and closing many sessions."""

import asyncio
import gc
import sys
import tempfile
import tracemalloc
from pathlib import Path
from time import perf_counter, process_time

from agentproto.adapters import ACP, ClaudeCode, Codex
from agentproto.host import open_session

from .harness import Row

ADAPTERS = {"claude": ClaudeCode, "codex": Codex, "acp": ACP}
AGENT_PROCESS_PATH = Path(__file__).parents[1] / "host" / "agent_process.py"
SESSION_COUNT = 200
TURN_COUNT = 500
WARM_UP_TURN_COUNT = 1_000
TICK_SECONDS = 0.001


def open_fake_session(agent_name, directory):
    command = [sys.executable, "-ES", AGENT_PROCESS_PATH, agent_name, ""]
    return open_session(ADAPTERS[agent_name](), cwd=directory, command=command)


async def run_empty_turns(session, count):
    for _ in range(count):
        async for event in session.run(";"):  # An empty script.
            last_event = event
        assert last_event.payload.outcome == "completed"


async def run_steered_turns(session, count):
    for _ in range(count):
        async for event in session.run("wait_for_steering"):
            if event.type == "turn.started":
                assert await session.steer("say Steered")


async def measure_turn_milliseconds(agent_name, directory):
    """Return the CPU time of the host's process for an empty turn: the minimum of two rounds."""
    async with open_fake_session(agent_name, directory) as session:
        round_seconds = []
        for _ in range(2):
            start = process_time()
            await run_empty_turns(session, TURN_COUNT)
            round_seconds.append(process_time() - start)
    return min(round_seconds) * 1e3 / TURN_COUNT


async def measure_kilobytes(agent_name, directory):
    """Return the memory that a warm session retains before and after `TURN_COUNT` steered turns."""
    kilobytes = []
    tracemalloc.start()
    async with open_fake_session(agent_name, directory) as session:
        for count in (WARM_UP_TURN_COUNT, TURN_COUNT):
            await run_steered_turns(session, count)
            gc.collect()
            allocated_bytes, _ = tracemalloc.get_traced_memory()
            kilobytes.append(allocated_bytes / 1e3)
    tracemalloc.stop()
    return kilobytes


async def measure_max_stall_seconds(directory):
    """Return the event loop's longest delay while `SESSION_COUNT` sessions close at once.

    The delay includes the time in which the exiting processes occupy the CPUs.
    """
    all_open = asyncio.Barrier(SESSION_COUNT + 1)

    async def hold_session():
        async with open_fake_session("acp", directory) as session:
            await run_empty_turns(session, 1)
            await all_open.wait()

    sessions = asyncio.gather(*(hold_session() for _ in range(SESSION_COUNT)))
    while all_open.n_waiting < SESSION_COUNT and not sessions.done():
        await asyncio.sleep(0.1)
    last_tick = perf_counter()
    if not sessions.done():  # Otherwise one has failed, which is raised below.
        await all_open.wait()
    max_stall = 0.0
    while not sessions.done():
        await asyncio.sleep(TICK_SECONDS)
        tick = perf_counter()
        max_stall = max(max_stall, tick - last_tick - TICK_SECONDS)
        last_tick = tick
    await sessions
    return max_stall


def run_benchmarks(seed):
    with tempfile.TemporaryDirectory() as directory:
        for agent_name in ADAPTERS:
            milliseconds = asyncio.run(measure_turn_milliseconds(agent_name, directory))
            yield Row(f"{agent_name}, an empty turn: CPU time", "ms", {"agentproto": milliseconds})
        for agent_name in ADAPTERS:
            before, after = asyncio.run(measure_kilobytes(agent_name, directory))
            label = f"{agent_name}, {TURN_COUNT:,} more turns with steering: memory"
            yield Row(label, "KB", {"agentproto": after, "before them": before})
        stall_seconds = asyncio.run(measure_max_stall_seconds(directory))
        label = f"closing {SESSION_COUNT} sessions at once: longest stall of the event loop"
        yield Row(label, "s", {"agentproto": stall_seconds})
