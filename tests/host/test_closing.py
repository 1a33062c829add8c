"""Closing a session, also by cancellation."""

import asyncio
import os

import pytest

from agentproto.host import process

from ..adapters.support import get_outcomes
from .session_support import (
    async_test,
    collect_events,
    have_all_exited,
    needs_proc,
    open_fake_session,
    read_agent_log,
    run_turn,
    uses_processes,
    wait_for_file,
    wait_until,
    yield_to_loop,
)
from .support import for_each_agent

pytestmark = uses_processes

DEFAULT_EXIT_SECONDS = process.EXIT_SECONDS


@async_test
async def test_agent_gets_five_seconds_after_end_of_input(monkeypatch, tmp_path):
    loop = asyncio.get_running_loop()
    call_later = loop.call_later
    delays = []

    def call_much_later(delay, *arguments):
        delays.append(delay)
        return call_later(delay + 600, *arguments)

    monkeypatch.setattr(process, "EXIT_SECONDS", DEFAULT_EXIT_SECONDS)
    async with open_fake_session("acp") as session:
        await run_turn(session, "end_turn; wait_for_eof; touch saved")
        monkeypatch.setattr(loop, "call_later", call_much_later)
    assert delays[0] == 5
    assert (tmp_path / "saved").exists()


@async_test
async def test_lingering_agent_is_terminated(monkeypatch):
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.01)
    async with open_fake_session("acp", "ignore_eof"):
        assert not have_all_exited()
    assert have_all_exited()


@async_test
async def test_cancellation_during_close_kills_agent():
    async def run_session():
        async with open_fake_session("claude", "ignore_signals"):
            pass

    task = asyncio.create_task(run_session())
    await wait_until(lambda: "end of input" in read_agent_log())
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert have_all_exited()


@needs_proc
@async_test
async def test_cancellation_during_start_leaks_nothing():
    async def run_session():
        async with open_fake_session("acp", "sleep"):
            pass

    descriptor_count = len(os.listdir("/proc/self/fd"))
    for iteration_count in range(1, 11):
        task = asyncio.create_task(run_session())
        await yield_to_loop(iteration_count)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
    await wait_until(lambda: len(os.listdir("/proc/self/fd")) <= descriptor_count)
    assert have_all_exited()


@for_each_agent
@async_test
async def test_close_cancels_turn_of_other_task(agent_name):
    async with open_fake_session(agent_name) as session:
        task = asyncio.create_task(run_turn(session, "touch started; wait"))
        await wait_for_file("started")
    assert have_all_exited()
    assert get_outcomes(await task) == ["canceled"]


@pytest.mark.parametrize("agent_name", ["claude", "codex"])
@async_test
async def test_close_interrupts_turn_that_has_not_started(agent_name):
    async with open_fake_session(agent_name) as session:
        task = asyncio.create_task(run_turn(session, "wait"))
        await yield_to_loop(1)
    assert get_outcomes(await task) == ["canceled"]
    assert "interrupt" in str(read_agent_log()[-2])


@async_test
async def test_closed_session_starts_no_process():
    async with open_fake_session("claude") as session:
        events = session.run("say Never")
    assert get_outcomes(await collect_events(events)) == ["canceled"]
    assert not await session.steer("More")
    await session.interrupt()
    with pytest.raises(RuntimeError, match="closed"):
        session.run("Go")
    with pytest.raises(RuntimeError, match="closed"):
        await session.configure({"model": "haiku"})
    assert have_all_exited()


@async_test
async def test_processes_start_and_close_in_separate_iterations(monkeypatch):
    loop = asyncio.get_running_loop()
    iterations = [None]
    run_once = loop._run_once
    monkeypatch.setattr(loop, "_run_once", lambda: iterations.append(None) or run_once())
    wait_for_own_iteration = process.wait_for_own_iteration
    resumed_iterations = []

    async def record_iteration():
        await wait_for_own_iteration()
        resumed_iterations.append(len(iterations))

    monkeypatch.setattr(process, "wait_for_own_iteration", record_iteration)
    all_open = asyncio.Barrier(3)

    async def hold_session():
        async with open_fake_session("acp"):
            await all_open.wait()

    await asyncio.gather(*(hold_session() for _ in range(3)))
    assert len(set(resumed_iterations)) == len(resumed_iterations) == 6


@pytest.mark.parametrize("iteration_count", [1, 12], ids=["before the spawn", "during the payload"])
@async_test
async def test_canceling_every_task_during_start_closes_the_session(iteration_count):
    large_env = {f"V{index}": "x" * 100_000 for index in range(8)}  # More than a socket's buffer.

    async def hold_session():
        async with open_fake_session("acp", "sleep", env=large_env):
            pytest.fail("the session was opened")

    other_tasks = asyncio.all_tasks()
    session_task = asyncio.create_task(hold_session())
    await yield_to_loop(iteration_count)
    for task in asyncio.all_tasks() - other_tasks:
        task.cancel()
    await asyncio.wait([session_task], timeout=5)
    assert session_task.cancelled()
