"""`steer`, and its race with the end of the turn."""

import pytest

import agentproto as ap
from agentproto.streams import Transcript, check_stream

from ..adapters.acp_lines import make_chunk, make_permission_request, make_response
from ..adapters.support import get_outcomes, summarize_items
from .session_support import (
    async_test,
    collect_events,
    open_fake_session,
    run_turn,
    uses_processes,
)
from .support import (
    DriverHarness,
    connect_driver,
    for_each_agent,
    get_last_answer,
    get_last_error_message,
    get_user_messages,
    list_calls,
    make_inline_image,
    raises_validation_error,
    start_driver_turn,
)

for_each_json_rpc_agent = pytest.mark.parametrize("agent_name", ["codex", "acp"])


def make_content(*extra_parts):
    parts = [{"type": "text", "text": "More"}, *extra_parts]
    return ap.parse_agent_turn_input_content({"parts": parts})


def assert_rejected(steering):
    assert not steering.is_pending
    assert not steering.is_accepted


@for_each_agent
@pytest.mark.parametrize(
    "prompt",
    ["More", make_content(make_inline_image()), ap.to_dict(make_content(make_inline_image()))],
)
def test_steering_joins_turn(agent_name, prompt):
    harness = start_driver_turn(agent_name)
    steering = harness.driver.steer(prompt)
    sent = harness.exchange()
    assert steering.is_accepted
    assert harness.agent.steering_texts == ["More"]
    assert ("UE5H" in str(sent)) == (prompt != "More")
    harness.end_turn()
    assert get_user_messages(harness.events) == ["Go", "More"]
    assert get_outcomes(harness.events) == ["completed"]
    harness.assert_valid_stream()


@pytest.mark.parametrize("agent_name", ["claude", "codex"])
def test_steering_joins_unprompted_turn(agent_name):
    harness = connect_driver(agent_name)
    harness.agent.start_turn()
    harness.exchange()
    steering = harness.driver.steer("More")
    harness.exchange()
    assert steering.is_accepted
    assert harness.agent.steering_texts == ["More"]


@for_each_agent
def test_steering_without_turn_sends_nothing(agent_name):
    harness = connect_driver(agent_name)
    assert_rejected(harness.driver.steer("Early"))
    harness.run_turn()
    assert_rejected(harness.driver.steer("Late"))
    assert harness.drain_sent() == []


@for_each_agent
def test_steering_waits_for_turn_start(agent_name):
    harness = DriverHarness(agent_name)
    harness.connect()
    harness.driver.configure({"mode": "plan" if agent_name != "codex" else "read-only"})
    harness.driver.send(harness.driver.prepare("Go"))
    steering = harness.driver.steer("More")
    assert steering.is_pending
    harness.exchange()
    harness.agent.start_turn()
    harness.exchange()
    assert steering.is_accepted
    assert get_user_messages(harness.events) == ["Go", "More"]


@for_each_agent
def test_interrupted_turn_rejects_steering(agent_name):
    harness = start_driver_turn(agent_name)
    harness.interrupt()
    assert_rejected(harness.driver.steer("More"))
    assert harness.drain_sent() == []


@for_each_agent
def test_invalid_steering_raises(agent_name):
    harness = start_driver_turn(agent_name)
    with raises_validation_error("not blank"):
        harness.driver.steer(" ")
    with raises_validation_error("maxImages"):
        harness.driver.steer(make_content(*[make_inline_image()] * 21))
    with raises_validation_error("parts"):
        harness.driver.steer({"parts": []})
    assert not harness.driver.is_steering


@for_each_json_rpc_agent
def test_process_exit_rejects_steering(agent_name):
    harness = start_driver_turn(agent_name)
    steering = harness.driver.steer("More")
    harness.driver.ended("Gone.")
    assert_rejected(steering)


@for_each_json_rpc_agent
def test_late_steering_starts_no_turn(agent_name):
    harness = start_driver_turn(agent_name)
    harness.agent.end_turn()  # The driver has not read this yet.
    steering = harness.driver.steer("More")
    harness.exchange()
    assert_rejected(steering)
    assert harness.agent.queued_prompts == []
    assert get_user_messages(harness.events) == ["Go"]
    assert not harness.driver.is_busy


@for_each_json_rpc_agent
def test_next_prompt_waits_for_steering_reply(agent_name):
    harness = start_driver_turn(agent_name)
    harness.driver.steer("More")
    delayed = harness.drain_sent()
    harness.end_turn()
    assert harness.send("Next") == []
    harness.exchange(delayed)
    assert harness.agent.queued_prompts == ["Next"]
    assert harness.agent.steering_texts == []


@for_each_json_rpc_agent
def test_acceptance_after_turn_end_starts_no_turn(agent_name):
    harness = start_driver_turn(agent_name)
    steering = harness.driver.steer("More")
    [call] = harness.drain_sent()
    harness.end_turn()
    harness.receive(make_response(call["id"], outcome="injected"))
    assert steering.is_accepted
    assert harness.events[-1].type == "turn.completed"
    assert not harness.driver.is_busy


def test_late_steering_extends_claude_turn():
    harness = start_driver_turn("claude")
    harness.agent.end_turn()
    steering = harness.driver.steer("More")
    harness.exchange()
    assert steering.is_accepted
    assert harness.agent.queued_prompts.pop() == "More"
    assert get_outcomes(harness.events) == []
    harness.agent.start_turn()
    harness.agent.say("Steered")
    harness.end_turn()
    assert get_outcomes(harness.events) == ["completed"]
    assert get_user_messages(harness.events) == ["Go", "More"]
    assert get_last_answer(harness.events) == "Steered"


def test_interruption_cancels_unread_claude_steering():
    harness = start_driver_turn("claude")
    harness.driver.steer("More")
    assert list_calls(harness.interrupt()) == [("interrupt", {"cancel_queued": True})]


def test_acp_turn_started_by_steering_is_canceled():
    harness = start_driver_turn("acp")
    steering = harness.driver.steer("More")
    [call] = harness.drain_sent()
    harness.end_turn()
    [cancellation] = harness.receive(make_response(call["id"], outcome="startedNewTurn"))
    assert cancellation["method"] == "session/cancel"
    assert_rejected(steering)
    [reply] = harness.receive(make_chunk("Unwanted"), make_permission_request(1, "allow_once"))
    assert reply["result"] == {"outcome": {"outcome": "cancelled"}}
    assert harness.events[-1].type == "turn.completed"


@uses_processes
@for_each_agent
@async_test
async def test_session_steers_running_turn(agent_name):
    async with open_fake_session(agent_name) as session:
        assert not await session.steer("say Early")
        turn = session.run("wait_for_steering")
        events = [await anext(turn)]
        assert await session.steer("say Steered")
        events += await collect_events(turn)
        assert not await session.steer("say Late")
    assert get_user_messages(events) == ["wait_for_steering", "say Steered"]
    assert get_last_answer(events) == "Steered"
    assert check_stream(events, session.capabilities) is None


@uses_processes
@async_test
async def test_unanswered_steering_times_out():
    async with open_fake_session("codex") as session:
        await run_turn(session, "say Ready")
        object.__setattr__(session._driver.options, "start_timeout", 0.01)  # After the handshake.
        turn = session.run("sleep")
        await anext(turn)
        assert not await session.steer("More")
        message = get_last_error_message(await collect_events(turn))
    assert message == "Agent steering timed out after 0.01 seconds."


def get_user_message_statuses(events):
    items = summarize_items(Transcript(events).turns[-1])
    return [status for kind, status, _ in items if kind == "user_message"]


def report_codex_user_messages(harness, count):
    for index in range(count):
        item = {"type": "userMessage", "id": f"u{index}", "content": []}
        harness.receive({"method": "item/completed", "params": {"threadId": "s", "item": item}})


@for_each_agent
@pytest.mark.parametrize("ending", ["interruption", "exit"])
def test_unread_steering_is_canceled_with_the_turn(agent_name, ending):
    harness = start_driver_turn(agent_name)
    for text in ("Read", "Unread"):
        harness.driver.steer(text)
        if (agent_name, text) != ("claude", "Unread"):  # The fake Claude Code would read it.
            harness.exchange()
    if agent_name == "codex":
        report_codex_user_messages(harness, 2)
    if ending == "interruption":
        harness.interrupt()
    harness.driver.ended("Gone.")
    first_status = "canceled" if agent_name == "acp" else "completed"
    assert get_user_message_statuses(harness.events) == ["completed", first_status, "canceled"]
    harness.assert_valid_stream()


@for_each_agent
def test_steering_of_an_earlier_turn_does_not_count_as_read(agent_name):
    harness = start_driver_turn(agent_name)
    harness.driver.steer("Read")
    harness.exchange()
    if agent_name == "codex":
        report_codex_user_messages(harness, 2)
    harness.end_turn()
    assert get_user_message_statuses(harness.events) == ["completed", "completed"]
    harness.start_turn()
    harness.driver.steer("Unread")
    if agent_name != "claude":
        harness.exchange()
    harness.driver.ended("Gone.")
    assert get_user_message_statuses(harness.events) == ["completed", "canceled"]


def test_read_steering_is_kept_after_a_steered_turn():
    harness = start_driver_turn("claude")
    harness.driver.steer("First")
    harness.exchange()
    harness.end_turn()
    harness.start_turn()
    harness.driver.steer("Second")
    harness.exchange()
    harness.driver.ended("Gone.")
    assert get_user_message_statuses(harness.events) == ["completed", "completed"]
