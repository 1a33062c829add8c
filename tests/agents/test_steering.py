"""Input that is added to a running turn of a real agent."""

import asyncio

import pytest

import agentproto as ap

from ..adapters.support import summarize_items
from .environment import (
    AGENTS,
    ASKING_OPTIONS,
    STEERING_AGENTS,
    make_approval_resolution,
    wait_until,
)
from .model import pause, text_block

STEERING_TEXT = "Also update the changelog"
WAITING_COMMAND = "touch started; until test -e go; do sleep 0.1; done"
RACE_DELAYS_SECONDS = [0, 0.01, 0.02, 0.04, 0.06, 0.09, 0.13, 0.2]
steering_agents = pytest.mark.parametrize("agent", STEERING_AGENTS)


def get_user_messages(turn):
    return [text for kind, _, text in summarize_items(turn) if kind == "user_message"]


def assert_turn_was_steered(environment, turn):
    assert turn.outcome == "completed"
    assert turn.answer.endswith("Steered.")
    assert get_user_messages(turn) == ["Work", STEERING_TEXT]
    assert STEERING_TEXT in environment.last_request


@steering_agents
async def test_steering_during_tool_call_joins_turn(environment):
    environment.set_replies([environment.shell_call(WAITING_COMMAND)], [text_block("Steered.")])
    async with environment.open_session() as session:
        assert session.capabilities.turns.steer.kind == "supported"
        turn_task = await environment.start_turn(
            session, "Work", (environment.cwd / "started").exists
        )
        assert await session.steer(STEERING_TEXT) is True
        await asyncio.sleep(0.3)  # Claude Code does not acknowledge the input.
        (environment.cwd / "go").touch()
        assert_turn_was_steered(environment, await turn_task)
        assert await session.steer("Too late") is False
        await environment.run_turn(session, "Continue")
    assert "Too late" not in environment.last_request


@steering_agents
async def test_steering_during_final_text_extends_turn(environment):
    environment.set_replies([text_block("First."), pause(1)], [text_block("Steered.")])
    async with environment.open_session() as session:
        turn_task = await environment.start_turn(
            session, "Work", lambda: environment.server.main_requests
        )
        assert await session.steer(STEERING_TEXT) is True
        assert_turn_was_steered(environment, await turn_task)


@steering_agents
async def test_steering_during_open_request_leaves_it_open(environment):
    shell_call = environment.approval_shell_call("rm old.txt")
    # claude-agent-acp delivers the input only with its second request after the command.
    environment.set_replies([shell_call], [text_block("Steered.")], [text_block("Steered.")])
    async with environment.open_session(**ASKING_OPTIONS[environment.agent_name]) as session:
        turn_task = await environment.start_turn(
            session, "Work", lambda: session.pending_request, decide=lambda _: None
        )
        assert await session.steer(STEERING_TEXT) is True
        await asyncio.sleep(0.3)
        assert await session.answer(make_approval_resolution(session.pending_request, "approved"))
        assert_turn_was_steered(environment, await turn_task)
    assert not (environment.cwd / "old.txt").exists()


async def race_steering_with_reply(environment, session, text, delay_seconds):
    """Steer with `text`, `delay_seconds` after the model's reply. Return the turn and result."""
    loop = asyncio.get_running_loop()
    has_replied = asyncio.Event()

    def reply(request):
        loop.call_soon_threadsafe(has_replied.set)
        return [text_block("First.")]

    environment.set_replies(reply, [text_block("Steered.")])
    turn_task = asyncio.create_task(environment.run_turn(session, "Work"))
    await has_replied.wait()
    await asyncio.sleep(delay_seconds)
    is_accepted = await session.steer(text)
    return await turn_task, is_accepted


@steering_agents
async def test_steering_that_races_end_of_turn_starts_no_turn(environment):
    async with environment.open_session() as session:
        for index, delay_seconds in enumerate(RACE_DELAYS_SECONDS):
            text = f"Steering number {index}"
            turn, is_accepted = await race_steering_with_reply(
                environment, session, text, delay_seconds
            )
            assert turn.outcome == "completed"
            assert (text in get_user_messages(turn)) == is_accepted
            assert (text in environment.last_request) == is_accepted
            environment.set_replies([text_block("Next.")])
            assert (await environment.run_turn(session, "Continue")).answer == "Next."
            assert (text in environment.last_request) == is_accepted
    turn_count = sum(event.type == "turn.started" for event in environment.events)
    assert turn_count == 2 * len(RACE_DELAYS_SECONDS)


@steering_agents
async def test_interruption_after_steering_cancels_turn(environment):
    environment.set_replies([environment.shell_call(WAITING_COMMAND)], [pause(None)])
    async with environment.open_session() as session:
        turn_task = await environment.start_turn(
            session, "Work", (environment.cwd / "started").exists
        )
        assert await session.steer(STEERING_TEXT) is True
        await session.interrupt()
        turn = await turn_task
        assert turn.outcome == "canceled"
        assert ("user_message", "canceled", STEERING_TEXT) in summarize_items(turn)
        request_count = len(environment.server.main_requests)
        await asyncio.sleep(0.5)
        assert len(environment.server.main_requests) == request_count
        environment.set_replies([text_block("Back.")])
        assert (await environment.run_turn(session, "Again")).answer == "Back."
    assert sum(event.type == "turn.started" for event in environment.events) == 2


@pytest.mark.parametrize("agent", ["claude", "codex"])
async def test_steering_that_the_model_has_read_stays_completed(environment):
    environment.set_replies([text_block("First."), pause(1)], [pause(None)])
    async with environment.open_session() as session:
        turn_task = await environment.start_turn(
            session, "Work", lambda: environment.server.main_requests
        )
        assert await session.steer(STEERING_TEXT) is True
        assert await session.steer("Also update the docs") is True
        await wait_until(lambda: "Also update the docs" in environment.last_request)
        assert await session.steer("Unread") is True
        await session.interrupt()
        items = summarize_items(await turn_task)
    statuses = [status for kind, status, _ in items if kind == "user_message"]
    assert statuses == ["completed", "completed", "completed", "canceled"]


@pytest.mark.parametrize("agent", [name for name in AGENTS if name not in STEERING_AGENTS])
async def test_unsupported_steering_raises(environment):
    async with environment.open_session() as session:
        assert session.capabilities.turns.steer.kind == "unsupported"
        with pytest.raises(ap.AgentProtocolValidationError, match="does not support steering"):
            await session.steer(STEERING_TEXT)
