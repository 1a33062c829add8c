"""The turns of a session with a real process: requests, interruptions, deadlines and failures."""

import asyncio
import gc
import sys
from contextlib import aclosing
from pathlib import Path

import pytest

import agentproto as ap
from agentproto.adapters import CommandAction, message_reader
from agentproto.host import process
from agentproto.host import session as session_module
from agentproto.streams import check_stream

from ..adapters.support import (
    get_notices,
    get_opened_requests,
    get_outcomes,
    make_approval_resolution,
)
from .session_support import (
    async_test,
    collect_events,
    get_process_starts,
    have_all_exited,
    make_deadline,
    open_fake_session,
    read_agent_log,
    read_until,
    run_turn,
    uses_processes,
    wait_for_file,
    wait_until,
    yield_to_loop,
)
from .support import (
    ADAPTERS,
    for_each_agent,
    get_last_answer,
    get_last_error_message,
    make_binding,
    make_interruption,
    make_turn_input,
    raises_validation_error,
)

pytestmark = uses_processes


@for_each_agent
@async_test
async def test_new_session_resumes_conversation(agent_name):
    async with open_fake_session(agent_name) as session:
        first = await run_turn(session, "say One")
        second = await run_turn(session, "say Two")
        binding = ap.parse_json(ap.AgentSessionBinding, ap.to_json(session.binding))
    [start] = get_process_starts()
    async with open_fake_session(agent_name, resume=binding) as session:
        third = await run_turn(session, "say Three")
    events = first + second + third
    assert [get_last_answer(turn) for turn in (first, second, third)] == ["One", "Two", "Three"]
    assert get_outcomes(events) == ["completed"] * 3
    assert not get_notices(events)
    assert {event.session_id for event in events} == {f"s{start['pid']}"}
    assert check_stream(events, session.capabilities) is None
    assert have_all_exited()


@async_test
async def test_concurrent_sessions_are_independent():
    async def run_session(number, agent_name):
        async with open_fake_session(agent_name, resume=make_binding(f"c{number}")) as session:
            events = await run_turn(session, f"say {number}")
        assert get_last_answer(events) == str(number)
        assert {event.session_id for event in events} == {f"c{number}"}

    await asyncio.gather(*map(run_session, range(9), [*ADAPTERS] * 3, strict=True))


@for_each_agent
@async_test
async def test_turns_do_not_leak_memory(agent_name):
    async def count_blocks_after(turn_count):
        for _ in range(turn_count):
            async for event in session.run("say Ready; wait_for_steering"):
                if event.type == "turn.started":
                    await session.steer("say Steered")
        gc.collect()
        return sys.getallocatedblocks()

    async with open_fake_session(agent_name) as session:
        block_count = await count_blocks_after(150)
        assert await count_blocks_after(200) - block_count < 150


# Requests


@for_each_agent
@async_test
async def test_requests_are_answered_in_order(agent_name):
    events = []
    decisions = iter(["approved", "denied", "approved"])
    async with open_fake_session(agent_name) as session:
        async for event in session.run("ask a b c"):
            events.append(event)
            if event.type == "request.opened":
                resolution = make_approval_resolution(event.payload.request, next(decisions))
                assert await session.answer(resolution, "Why")
    assert get_last_answer(events) == "2 allowed"
    assert check_stream(events, session.capabilities) is None
    assert ("Why" in str(read_agent_log())) == (agent_name == "claude")


@for_each_agent
@async_test
async def test_reconnected_client_answers_pending_request(agent_name):
    async with open_fake_session(agent_name) as session:
        assert session.pending_request is None
        async with aclosing(session.run("ask pytest")) as events:
            [request] = get_opened_requests(await read_until(events, "request.opened"))
        assert session.pending_request == request
        action = session.get_action(request.request_id)
        assert isinstance(action, CommandAction)
        assert action.command == "pytest"
        await session.answer(make_approval_resolution(request, "approved"))
        assert session.pending_request is None
        assert get_outcomes(await read_until(session.events(), "turn.completed")) == ["completed"]


@async_test
async def test_truncated_command_needs_seen_whole():
    async with (
        open_fake_session("claude") as session,
        aclosing(session.run(f"ask {'x' * 70_000}")) as events,
    ):
        [request] = get_opened_requests(await read_until(events, "request.opened"))
        approval = make_approval_resolution(request, "approved")
        with raises_validation_error("seen_whole"):
            await session.answer(approval)
        assert await session.answer(approval, seen_whole=True)


@async_test
async def test_agent_exit_withdraws_request():
    async with open_fake_session("acp") as session:
        events = await run_turn(session, "request a; request b; exit 1")
        request = get_opened_requests(events)[0]
        assert session.get_action(request.request_id).command == "a"
        assert not await session.answer(make_approval_resolution(request, "approved"))
    assert get_outcomes(events) == ["failed"]
    assert check_stream(events, session.capabilities) is None


# Interruptions and deadlines


@for_each_agent
@async_test
async def test_session_continues_after_interruption(agent_name):
    async with open_fake_session(agent_name) as session:
        task = asyncio.create_task(run_turn(session, "touch started; wait"))
        await wait_for_file("started")
        await session.interrupt()
        events = await task
        await session.interrupt()  # There is no turn, so this has no effect.
        events += await run_turn(session, "say Back")
    assert get_outcomes(events) == ["canceled", "completed"]
    assert get_last_answer(events) == "Back"
    assert check_stream(events, session.capabilities) is None
    assert len(get_process_starts()) == 1


@for_each_agent
@async_test
async def test_early_interruption_is_not_lost(agent_name):
    async with open_fake_session(agent_name) as session:
        for iteration_count in (1, 2, 7):
            task = asyncio.create_task(run_turn(session, "wait"))
            await yield_to_loop(iteration_count)
            await session.interrupt()
            assert get_outcomes(await task) == ["canceled"]


@async_test
async def test_interruption_before_first_iteration():
    async with open_fake_session("codex") as session:
        events = session.run("say Never")
        await session.interrupt()
        assert get_outcomes(await collect_events(events)) == ["canceled"]
    assert "Never" not in str(read_agent_log())


@async_test
async def test_late_interruption_input_spares_next_turn():
    async with open_fake_session("acp") as session:
        await run_turn(session, make_turn_input("say One", turnId="first"))
        events = []
        turn = session.run(make_turn_input("say Two", turnId="second"))
        await session.interrupt(make_interruption("first"))
        async for event in turn:
            events.append(event)
            await session.interrupt(make_interruption("first"))
        turn = session.run(make_turn_input("wait", turnId="third"))
        await session.interrupt(make_interruption("third"))
        events += await collect_events(turn)
    assert get_outcomes(events) == ["completed", "canceled"]


@async_test
async def test_invalid_interruption_input_is_rejected_during_turn():
    async with open_fake_session("acp") as session:
        events = session.run(make_turn_input("say Done", turnId="first"))
        with raises_validation_error("reason"):
            await session.interrupt({"turnId": "first"})
        assert get_outcomes(await collect_events(events)) == ["completed"]


@async_test
async def test_unresponsive_agent_is_killed_and_resumed(monkeypatch):
    monkeypatch.setattr(session_module, "INTERRUPT_SECONDS", 0.01)
    async with open_fake_session("claude") as session:
        events = session.run("ignore_signals; touch started; wait")
        await anext(events)
        await wait_for_file("started")
        await session.interrupt()
        assert get_outcomes(await collect_events(events)) == ["canceled"]
        assert have_all_exited()
        assert get_last_answer(await run_turn(session, "say Back")) == "Back"
    assert get_process_starts()[1]["options"][-2:] == ["--resume", session.binding.conversation_id]


@async_test
async def test_unread_prompt_does_not_block_host(monkeypatch):
    monkeypatch.setattr(session_module, "INTERRUPT_SECONDS", 0.01)
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; sleep")
        task = asyncio.create_task(run_turn(session, "x" * 2**20))
        await yield_to_loop(5)
        await session.interrupt()
        assert get_outcomes(await task) == ["canceled"]


@for_each_agent
@async_test
async def test_turn_expires_at_deadline(agent_name):
    events = []
    async with open_fake_session(agent_name) as session:
        for script, seconds in [("say Never", -1), ("wait", 0.03), ("say Yes", 999)]:
            prompt = make_turn_input(script, deadlineAt=make_deadline(seconds))
            events += await run_turn(session, prompt)
    assert get_outcomes(events) == ["expired", "expired", "completed"]
    assert "Never" not in str(read_agent_log())


@async_test
async def test_prompt_expires_while_it_waits_for_unprompted_turn():
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; start_turn; wait_for_file go")
        await anext(session.events())
        prompt = make_turn_input("say Never", deadlineAt=make_deadline(0.03))
        task = asyncio.create_task(run_turn(session, prompt))
        await yield_to_loop(2)
        await session.configure({})  # Any call updates the timers.
        await asyncio.sleep(0.04)
        Path("go").touch()
        assert get_outcomes(await task) == ["completed", "expired"]
    assert "Never" not in str(read_agent_log())


def count_timers():
    return sum(not timer.cancelled() for timer in asyncio.get_running_loop()._scheduled)


@async_test
async def test_deadline_ends_with_turn_that_is_unread():
    await yield_to_loop(2)
    initial_count = count_timers()
    async with open_fake_session("acp") as session:
        events = session.run(make_turn_input("say Done", deadlineAt=make_deadline(999)))
        await anext(events)
        await wait_until(lambda: not session._driver.is_busy)
        assert count_timers() == initial_count


@async_test
async def test_deadline_of_abandoned_turn_spares_next_turn():
    await yield_to_loop(2)
    initial_count = count_timers()
    async with open_fake_session("acp") as session:
        await anext(session.run(make_turn_input("wait", deadlineAt=make_deadline(999))))
        events = session.run("wait")
        await read_until(events, "turn.completed")
        await read_until(events, "turn.started")
        assert count_timers() == initial_count


@async_test
async def test_timers_end_with_their_turn():
    await yield_to_loop(2)  # The timer of `async_test` starts after this task.
    initial_count = count_timers()
    async with open_fake_session("acp") as session:
        prompt = make_turn_input("wait", deadlineAt=make_deadline(999))
        async with aclosing(session.run(prompt)) as events:
            await anext(events)
            await session.interrupt()
            assert count_timers() == initial_count + 2
        await read_until(session.events(), "turn.completed")
        assert count_timers() == initial_count
    assert count_timers() == initial_count


# Failures


@for_each_agent
@async_test
async def test_agent_exit_fails_turn_with_stderr_tail(agent_name):
    async with open_fake_session(agent_name) as session:
        events = await run_turn(session, "write 2 flood~ 200000; write 2 Out_of_memory; exit 3")
        assert get_last_error_message(events).startswith("The agent ended with status 3.\n")
        assert get_last_error_message(events).endswith("flood\nOut of memory")
        conversation_id = session.binding.conversation_id
        events += await run_turn(session, "say Back")
    assert get_last_answer(events) == "Back"
    assert session.binding.conversation_id == conversation_id
    assert check_stream(events, session.capabilities) is None


@for_each_agent
@async_test
async def test_exit_during_handshake_fails_turn(agent_name):
    env = {"KEY": "sk-(12", "LONGER_KEY": "sk-(12345", "OTHER": "Log i"}
    script = "write 1 Log_in:${KEY}345,$KEY; exit 1"
    async with open_fake_session(agent_name, script, env=env) as session:
        events = await run_turn(session, "say Hello")
    expected = "The agent ended with status 1.\nLog in:$LONGER_KEY,$KEY"
    assert get_last_error_message(events) == expected
    assert session.binding is None


@async_test
async def test_stderr_is_redacted_before_truncation(monkeypatch):
    monkeypatch.setenv("KEY", "z" * 5000)
    async with open_fake_session("codex", env=None) as session:
        events = await run_turn(session, "write 2 $KEY; exit 1")
    assert get_last_error_message(events).endswith("status 1.\n$KEY")


@async_test
async def test_exit_between_turns_is_warning():
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; exit 4")
        events = await read_until(session.events(), "runtime.warning")
        assert get_notices(events) == [("agent_exited", "The agent ended with status 4.")]
        await run_turn(session, "say Back")
    assert await collect_events(session.events()) == []


@for_each_agent
@async_test
async def test_start_timeout_fails_turn(agent_name):
    async with open_fake_session(agent_name, "sleep", start_timeout=0.01) as session:
        message = get_last_error_message(await run_turn(session, "Go"))
    assert message == "Agent handshake or configuration timed out after 0.01 seconds."


@pytest.mark.parametrize("script", ["close 1; sleep", "close 0; request a; sleep"])
@async_test
async def test_agent_that_closes_pipe_is_terminated(script, monkeypatch):
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.01)
    async with open_fake_session("claude") as session:
        async for event in session.run(script):
            if event.type == "request.opened":
                await session.answer(make_approval_resolution(event.payload.request, "denied"))
    assert get_last_error_message([event]) == "The agent ended with status -15."


@pytest.mark.parametrize("is_interrupted", [False, True])
@async_test
async def test_prompt_waits_for_exiting_process(is_interrupted, tmp_path):
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; close 1; wait_for_file go; touch saved; exit 0")
        await wait_until(lambda: session._process.state is process.ProcessState.STDIN_CLOSED)
        task = asyncio.create_task(run_turn(session, "say Back"))
        await yield_to_loop(5)
        if is_interrupted:
            await session.interrupt()
            await task
        (tmp_path / "go").touch()
        assert get_outcomes(await task) == ["canceled" if is_interrupted else "completed"]
    assert len(get_process_starts()) == (1 if is_interrupted else 2)
    assert (tmp_path / "saved").exists()


# Lines


@async_test
async def test_long_line_and_missing_last_line_feed():
    result = '{"type":"result","subtype":"success"}'
    async with open_fake_session("claude") as session:
        events = await run_turn(session, f"say_padded 30000000; write 1 {result}; exit 0")
    assert get_last_answer(events) == "Long."
    assert get_outcomes(events) == ["completed"]
    assert not get_notices(events)


@for_each_agent
@async_test
async def test_terminal_escape_before_message(agent_name):
    async with open_fake_session(agent_name) as session:
        events = await run_turn(session, "write 1 \x1b[0m; say Done; write 1 \x1b]0idle\x07")
    assert get_last_answer(events) == "Done"
    assert get_outcomes(events) == ["completed"]


@pytest.mark.parametrize("script", ["say_padded 2000; sleep", "write 1 é 1000; sleep"])
@async_test
async def test_oversized_line_fails_turn(script, monkeypatch):
    for module in (process, message_reader):
        monkeypatch.setattr(module, "MAX_LINE_LENGTH", 1000)
    async with open_fake_session("claude") as session:
        message = get_last_error_message(await run_turn(session, script))
    assert message.startswith("Agent output line exceeds a limit: expected at most 1000 bytes")


@async_test
async def test_line_limit_is_independent_of_chunks(monkeypatch):
    monkeypatch.setattr(process, "MAX_LINE_LENGTH", 1000)
    async with open_fake_session("claude") as session:
        split_lines = session._process._split_lines
        assert split_lines(b"a" * 900) == []
        assert split_lines(b"\n" + b"b" * 900) == [b"a" * 900 + b"\n"]
        assert split_lines(b"b" * 100) == []
        assert split_lines(b"b") == [b"b" * 1001]
