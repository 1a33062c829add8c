"""Which iterator gets a session's events, and backpressure."""

import asyncio
from contextlib import aclosing

import pytest

from agentproto.host import session as session_module
from agentproto.streams import check_stream

from ..adapters.support import get_outcomes, make_approval_resolution
from .session_support import (
    async_test,
    collect_events,
    open_fake_session,
    read_until,
    run_turn,
    uses_processes,
    wait_for_file,
    wait_until,
    yield_to_loop,
)
from .support import for_each_agent, get_last_answer

pytestmark = uses_processes


@for_each_agent
@async_test
async def test_run_interrupts_abandoned_turn(agent_name):
    async with open_fake_session(agent_name) as session:
        for script in ("wait", "ask a"):
            async for _ in session.run(script):
                break
            events = await run_turn(session, "say Next")
            assert get_outcomes(events) == ["canceled", "completed"]
            assert get_last_answer(events) == "Next"


@async_test
async def test_run_replaces_referenced_iterator():
    async with open_fake_session("acp") as session:
        first_turn = session.run("wait")
        await anext(first_turn)
        second_turn = session.run("say Next")
        assert await collect_events(first_turn) == []
        assert get_outcomes(await collect_events(second_turn)) == ["canceled", "completed"]


@async_test
async def test_run_replaces_iterator_of_finished_task():
    async def start_turn():
        events = session.run("wait")
        await anext(events)
        return events

    async with (
        open_fake_session("acp") as session,
        aclosing(await asyncio.create_task(start_turn())),
    ):
        assert get_outcomes(await run_turn(session, "say Next")) == ["canceled", "completed"]


@async_test
async def test_run_in_loop_body_after_turn_end():
    async with open_fake_session("claude") as session:
        async for event in session.run("say One"):
            if event.type == "turn.completed":
                events = await asyncio.create_task(run_turn(session, "say Two"))
    assert get_last_answer(events) == "Two"


@pytest.mark.parametrize("is_called_by_reader", [False, True])
@async_test
async def test_concurrent_run_raises_at_call(is_called_by_reader):
    async with open_fake_session("claude") as session:
        # A web framework calls `run` in one task, and may iterate in another.
        task = asyncio.create_task(
            run_turn(session, "wait")
            if is_called_by_reader
            else collect_events(session.run("wait"))
        )
        await yield_to_loop(2)
        with pytest.raises(RuntimeError, match="already running"):
            session.run("say Two")
        await session.interrupt()
        assert get_outcomes(await task) == ["canceled"]
        assert get_last_answer(await run_turn(session, "say Three")) == "Three"


@async_test
async def test_concurrent_run_raises_after_calling_task_has_finished():
    async def create_iterator():
        return session.run("touch started; wait")

    async with open_fake_session("claude") as session:
        task = asyncio.create_task(collect_events(await asyncio.create_task(create_iterator())))
        await wait_for_file("started")
        with pytest.raises(RuntimeError, match="already running"):
            session.run("say Two")
    assert get_outcomes(await task) == ["canceled"]


@async_test
async def test_run_replaces_iterator_that_other_task_closed_unused():
    async with open_fake_session("claude") as session:
        unused_iterator = session.run("wait")
        await unused_iterator.aclose()
        events = await asyncio.create_task(run_turn(session, "say Two"))
    assert get_last_answer(events) == "Two"


@async_test
async def test_run_takes_over_from_an_iterator_that_no_task_has_used():
    async with open_fake_session("claude") as session:
        unused_iterator = await asyncio.to_thread(session.run, "wait")
        assert get_last_answer(await run_turn(session, "say Two")) == "Two"
        await unused_iterator.aclose()


# Events between turns


@async_test
async def test_events_yields_unprompted_turn_until_close():
    async with open_fake_session("claude") as session:
        events_task = asyncio.create_task(collect_events(session.events()))
        events = await run_turn(session, "say Prompted; end_turn; start_turn; say Unprompted; wait")
        await wait_until(lambda: session._driver.is_busy)
    assert get_last_answer(events) == "Prompted"
    assert get_outcomes(await events_task) == ["canceled"]
    assert check_stream(events + await events_task, session.capabilities) is None


@async_test
async def test_events_waits_for_open_run():
    async with open_fake_session("codex") as session:
        events_task = asyncio.create_task(read_until(session.events(), "turn.completed"))
        await yield_to_loop(2)
        async with aclosing(session.run("say Hello")) as events:
            await anext(events)
            await wait_until(lambda: not session._driver.is_busy)
            await yield_to_loop(2)
            assert not events_task.done()
        assert get_last_answer(await events_task) == "Hello"


@async_test
async def test_events_continues_abandoned_turn():
    async with open_fake_session("codex") as session, aclosing(session.run("say Hello")) as events:
        await anext(events)
        assert get_last_answer(await read_until(session.events(), "turn.completed")) == "Hello"


@async_test
async def test_events_ends_abandoned_iterator():
    async with open_fake_session("codex") as session:
        events = session.run("say Hello")
        await anext(events)
        await anext(session.events())
        assert await collect_events(events) == []


@async_test
async def test_events_keeps_iterator_that_has_not_started():
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; start_turn")
        events = session.run("say Next")
        await read_until(session.events(), "turn.completed")
        assert get_last_answer(await collect_events(events)) == "Next"


@for_each_agent
@async_test
async def test_run_yields_unread_events_first(agent_name):
    async with open_fake_session(agent_name) as session:
        events = await run_turn(session, "end_turn; start_turn; ask a")
        await wait_until(lambda: session.pending_request)
        async for event in session.run("say Next"):
            events.append(event)
            if event.type == "request.opened":
                resolution = make_approval_resolution(event.payload.request, "approved")
                assert await session.answer(resolution)
    assert get_outcomes(events) == ["completed"] * 3
    assert get_last_answer(events).endswith("Next")
    assert check_stream(events, session.capabilities) is None


@async_test
async def test_prompt_waits_for_unprompted_turn(tmp_path):
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; start_turn; wait_for_file go")
        await anext(session.events())
        task = asyncio.create_task(run_turn(session, "say Next"))
        await yield_to_loop(5)
        assert not session._driver.has_prompt
        (tmp_path / "go").touch()
        assert get_outcomes(await task) == ["completed"] * 2


@async_test
async def test_run_interrupts_ignored_request():
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; start_turn; ask a")
        await read_until(session.events(), "request.opened")
        assert get_outcomes(await run_turn(session, "say Next")) == ["canceled", "completed"]


# Backpressure

MESSAGE_COUNT = 600  # Their bytes fill the pipe and one read from it twice.
EXPECTED_NUMBERS = "".join(f"{number} " for number in range(MESSAGE_COUNT))


@pytest.fixture
def small_queue(monkeypatch):
    monkeypatch.setattr(session_module, "MAX_QUEUED_EVENTS", 10)


async def wait_for_backpressure(session):
    stdout = session._process._transport.get_pipe_transport(1)
    await wait_until(lambda: not stdout.is_reading())


def join_answer_deltas(events):
    deltas = (event.payload for event in events if event.type == "content.delta")
    return "".join(delta.delta for delta in deltas if delta.stream_kind == "assistant_text")


@async_test
async def test_backpressure_loses_nothing(small_queue, tmp_path):
    async with open_fake_session("acp") as session:
        events = session.run(f"say_numbers {MESSAGE_COUNT}; touch done")
        await anext(events)
        await wait_for_backpressure(session)
        await asyncio.sleep(0.05)
        assert not (tmp_path / "done").exists()
        assert join_answer_deltas(await collect_events(events)) == EXPECTED_NUMBERS


@async_test
async def test_agent_exit_under_backpressure_loses_nothing(small_queue, tmp_path):
    async with open_fake_session("acp") as session:
        events = session.run("say_numbers 20; wait_for_file go; say Last; exit 1")
        await anext(events)
        await wait_for_backpressure(session)
        (tmp_path / "go").touch()
        await wait_until(lambda: not session._driver.is_busy)
        assert join_answer_deltas(await collect_events(events)).endswith("19 Last")


@async_test
async def test_backpressure_does_not_block_answer(small_queue):
    async with open_fake_session("claude") as session:
        events = session.run("say_numbers 20; ask a; touch answered")
        await anext(events)
        await wait_for_backpressure(session)
        while not session.pending_request:
            await anext(events)
        assert await session.answer(make_approval_resolution(session.pending_request, "approved"))
        await wait_for_file("answered")


@for_each_agent
@async_test
async def test_backpressure_does_not_block_steer(agent_name, small_queue):
    async with open_fake_session(agent_name) as session:
        events = session.run(f"say_numbers {MESSAGE_COUNT}; wait_for_steering")
        await anext(events)
        await wait_for_backpressure(session)
        assert await session.steer("say Steered")
        assert join_answer_deltas(await collect_events(events)) == f"{EXPECTED_NUMBERS}Steered"


@async_test
async def test_backpressure_does_not_block_configure(monkeypatch):
    async with open_fake_session("claude") as session:
        await anext(session.run("say Unread"))
        await wait_until(lambda: not session._driver.is_busy)
        monkeypatch.setattr(session_module, "MAX_QUEUED_EVENTS", 1)
        await session.configure({"mode": "accept-edits"})
        assert session.mode == "acceptEdits"
        await wait_for_backpressure(session)


@async_test
async def test_backpressure_does_not_block_interrupt(small_queue):
    async with open_fake_session("acp") as session:
        events = session.run(f"say_numbers {MESSAGE_COUNT}; wait")
        await anext(events)
        await wait_for_backpressure(session)
        await session.interrupt()
        # Otherwise the agent would be terminated for a delay that the consumer has caused.
        await wait_until(lambda: not session._driver.is_stopping)
        assert join_answer_deltas(await collect_events(events)) == EXPECTED_NUMBERS


@async_test
async def test_backpressure_does_not_block_close(small_queue):
    async with open_fake_session("acp") as session:
        events = session.run(f"say_numbers {MESSAGE_COUNT}; wait")
        await anext(events)
        await wait_for_backpressure(session)
    remaining_events = await collect_events(events)
    assert join_answer_deltas(remaining_events) == EXPECTED_NUMBERS
    assert get_outcomes(remaining_events) == ["canceled"]
