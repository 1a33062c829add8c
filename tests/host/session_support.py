"""Helpers for the tests that run `open_session` with a fake agent's process."""

import asyncio
import functools
import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agentproto.host import open_session

from .support import ADAPTERS

AGENT_PROCESS_COMMAND = [sys.executable, "-ES", str(Path(__file__).with_name("agent_process.py"))]
TEST_TIMEOUT_SECONDS = 60

uses_processes = pytest.mark.usefixtures("isolated_host")
needs_proc = pytest.mark.skipif(not os.path.exists("/proc/self"), reason="needs /proc")


def async_test(test):
    """Run the async `test`. An exception in a callback, which asyncio would only log, fails it."""

    @functools.wraps(test)
    def run_test(**arguments):
        errors = []
        with asyncio.Runner() as runner:
            runner.get_loop().set_exception_handler(lambda _, error: errors.append(error))
            task = runner.get_loop().create_task(test(**arguments))
            runner.run(asyncio.wait([task], timeout=TEST_TIMEOUT_SECONDS))
            if not task.done():
                task.print_stack()
                task.cancel()  # The runner cancels it again, which kills the agent.
                runner.run(asyncio.wait([task], timeout=1))
                pytest.fail(f"timed out after {TEST_TIMEOUT_SECONDS} seconds; errors: {errors}")
            task.result()
        assert not errors

    return run_test


def open_fake_session(agent_name, startup_script="", **options):
    defaults = {
        "cwd": ".",
        "command": [*AGENT_PROCESS_COMMAND, agent_name, startup_script],
        "env": {},
    }
    return open_session(ADAPTERS[agent_name](), **defaults | options)


async def collect_events(events):
    return [event async for event in events]


async def run_turn(session, prompt):
    events = await collect_events(session.run(prompt))
    assert events[-1].type == "turn.completed"
    return events


async def read_until(events, event_type):
    """Return `events` up to and including the first of `event_type`."""
    received = [await anext(events)]
    while received[-1].type != event_type:
        received.append(await anext(events))
    return received


async def wait_until(condition):
    while not condition():
        await asyncio.sleep(0.002)


async def wait_for_file(name):
    await wait_until(Path(name).exists)


async def yield_to_loop(count):
    for _ in range(count):
        await asyncio.sleep(0)


def read_agent_log():
    log = Path("received.jsonl")
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def get_process_starts():
    return [entry for entry in read_agent_log() if isinstance(entry, dict) and "pid" in entry]


def is_running(pid):
    try:
        return b") Z" not in Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return False


def have_all_exited():
    return not any(is_running(start["pid"]) for start in get_process_starts())


def make_deadline(seconds):
    deadline = datetime.now(UTC) + timedelta(seconds=seconds)
    return deadline.isoformat(timespec="milliseconds").replace("+00:00", "Z")
