"""What the drivers of all formats share, without a process."""

import pytest

import agentproto as ap
from agentproto.adapters import ClaudeCode, Codex, driver_for, message_reader
from agentproto.adapters.emitter import TurnOutcome

from ..adapters.claude_lines import INIT
from ..adapters.support import (
    get_notices,
    get_opened_requests,
    get_outcomes,
    make_approval_resolution,
)
from .support import (
    DriverHarness,
    connect_driver,
    for_each_agent,
    get_last_answer,
    get_last_error_message,
    get_user_messages,
    make_binding,
    make_file_image,
    make_inline_image,
    make_interruption,
    make_plan_input,
    make_turn_input,
    raises_validation_error,
    start_driver_turn,
)


def open_request(harness, command="ls"):
    harness.agent.request(command)
    harness.exchange()
    return get_opened_requests(harness.events)[-1]


def test_used_adapter_is_rejected():
    used_adapter = ClaudeCode()
    used_adapter.feed(INIT)
    attached_adapter = driver_for(Codex(), "/w").adapter
    for adapter in (used_adapter, attached_adapter, ClaudeCode):
        with pytest.raises(TypeError, match="expected a new"):
            driver_for(adapter, "/w")


def test_start_requires_ended():
    with pytest.raises(RuntimeError, match=r"call ended\(\)"):
        connect_driver("claude").start()


def test_send_requires_end_of_turn():
    with pytest.raises(RuntimeError, match="has not ended"):
        start_driver_turn("claude").send()


@pytest.mark.parametrize(
    ("prompt", "pattern"),
    [
        (" \n", "not blank"),
        (make_plan_input(), "interactionMode"),
        (make_turn_input("Go", *[make_inline_image()] * 21), "maxImages"),
        (make_turn_input("Go", make_inline_image(widthPixels=8001)), "maxWidthPixels"),
        (make_turn_input(" ", make_inline_image()), "parts"),
        (make_turn_input("Go", make_file_image("/b.png")), r"parts.1..source: expected a file"),
    ],
)
def test_unsupported_input_is_rejected(prompt, pattern):
    harness = connect_driver("codex")
    with raises_validation_error(pattern):
        harness.send(prompt)
    assert not harness.driver.is_busy
    assert not harness.events


@for_each_agent
def test_prompt_waits_for_handshake(agent_name):
    harness = DriverHarness(agent_name)
    assert harness.send("Early") == []
    first_messages = harness.start()
    assert "Early" not in str(first_messages)
    harness.exchange(first_messages)
    assert harness.agent.queued_prompts == ["Early"]


@for_each_agent
def test_prompt_is_user_message(agent_name):
    harness = connect_driver(agent_name)
    harness.run_turn("Hello", answer="Hi")
    assert get_user_messages(harness.events) == ["Hello"]
    assert get_last_answer(harness.events) == "Hi"
    harness.assert_valid_stream()


@for_each_agent
def test_generated_turn_ids_are_unique(agent_name):
    harnesses = [connect_driver(agent_name), connect_driver(agent_name)]
    for harness in harnesses:
        harness.agent.start_turn()
        harness.agent.say("Unprompted")
        harness.end_turn()
        harness.run_turn()
    assert len({event.turn_id for harness in harnesses for event in harness.events}) == 4


@for_each_agent
def test_callers_turn_id_is_used_once(agent_name):
    harness = connect_driver(agent_name)
    harness.run_turn(make_turn_input(turnId="mine"))
    assert {event.turn_id for event in harness.events} == {"mine"}
    with raises_validation_error("turnId: names a turn"):
        harness.send(make_turn_input(turnId="mine"))


def test_adapter_names_unprompted_turn():
    harness = connect_driver("claude", adapter=ClaudeCode(turn_id="own"))
    harness.interrupt(outcome=TurnOutcome.EXPIRED)  # There is no turn, so this has no effect.
    harness.agent.start_turn()
    harness.end_turn()
    assert harness.events[0].turn_id == "own"
    assert get_outcomes(harness.events) == ["completed"]


@pytest.mark.parametrize("agent_name", ["claude", "codex"])
def test_prompt_waits_for_unprompted_turn(agent_name):
    harness = connect_driver(agent_name)
    harness.agent.start_turn()
    harness.exchange()
    assert harness.send("Next") == []
    harness.end_turn()
    assert harness.agent.queued_prompts == ["Next"]


def test_prompt_waits_for_turn_that_starts_during_mode_change():
    harness = connect_driver("claude")
    mode_change = harness.send(make_plan_input())
    harness.agent.start_turn()
    harness.exchange(mode_change)
    assert harness.agent.queued_prompts == []
    harness.end_turn()
    assert harness.agent.queued_prompts == ["Go"]


def test_warning_before_first_turn_is_deferred_if_agent_has_no_settings():
    harness = DriverHarness("acp", resume=make_binding("old"))
    first_messages = harness.start(choices={})
    harness.driver.feed(b"Starting up\n")
    harness.exchange(first_messages)
    assert harness.events == []
    harness.run_turn()
    assert [code for code, _ in get_notices(harness.events)] == ["unreadable_line"]
    harness.assert_valid_stream()


@pytest.mark.parametrize(("adapter_cwd", "expected"), [(None, "/w"), ("/own", "/own")])
def test_adapters_cwd_overrides_drivers(adapter_cwd, expected):
    assert driver_for(Codex(cwd=adapter_cwd), "/w").adapter._context.cwd == expected


@for_each_agent
def test_each_line_is_decoded_once(agent_name, monkeypatch):
    decoded_lines = []
    decode_json = message_reader.decode_json
    harness = start_driver_turn(agent_name)
    monkeypatch.setattr(
        message_reader, "decode_json", lambda line: decoded_lines.append(line) or decode_json(line)
    )
    open_request(harness)
    assert len(decoded_lines) == 1


# Requests


@for_each_agent
@pytest.mark.parametrize("decision", ["approved", "denied", "canceled"])
def test_request_is_answered_once(agent_name, decision):
    harness = start_driver_turn(agent_name)
    resolution = make_approval_resolution(open_request(harness), decision)
    assert harness.driver.answer(resolution) is True
    harness.exchange()
    assert harness.agent.approvals == [decision == "approved"]
    assert harness.agent.is_interrupted == (decision == "canceled")
    with raises_validation_error("no request that is open"):
        harness.driver.answer(resolution)


@for_each_agent
def test_process_exit_withdraws_request(agent_name):
    harness = start_driver_turn(agent_name)
    request = open_request(harness)
    harness.driver.ended("Gone.")
    assert not harness.driver.is_ready
    assert harness.driver.answer(make_approval_resolution(request, "approved")) is False
    harness.connect()
    assert harness.agent.approvals == []  # Nothing for the last process reaches this one.
    assert get_last_error_message(harness.events) == "Gone."
    harness.assert_valid_stream()


def test_answer_to_unprompted_request_releases_queued_prompt():
    harness = connect_driver("acp")
    request = open_request(harness)
    assert harness.send("Next") == []
    harness.driver.answer(make_approval_resolution(request, "approved"))
    harness.exchange()
    assert harness.agent.queued_prompts == ["Next"]
    harness.agent.start_turn()
    harness.end_turn()
    assert get_outcomes(harness.events) == ["completed", "completed"]
    assert get_user_messages(harness.events) == ["Next"]


# Interruption


@for_each_agent
def test_interruption_is_sent_once(agent_name):
    harness = start_driver_turn(agent_name)
    sent = harness.interrupt()
    assert len(sent) == 1
    assert harness.interrupt(outcome=TurnOutcome.EXPIRED) == []
    harness.exchange(sent)
    assert harness.agent.is_interrupted
    assert harness.driver.is_stopping
    harness.end_turn()
    assert get_outcomes(harness.events) == ["canceled"]
    assert not harness.driver.is_stopping


@pytest.mark.parametrize("agent_name", ["claude", "codex"])
def test_interruption_waits_for_turn_start(agent_name):
    harness = connect_driver(agent_name)
    harness.exchange(harness.send())
    assert harness.interrupt() == []
    assert harness.driver.is_stopping
    harness.agent.start_turn()
    harness.exchange()
    assert harness.agent.is_interrupted


@for_each_agent
def test_interrupted_turn_is_canceled_even_if_agent_completes(agent_name):
    harness = connect_driver(agent_name)
    harness.exchange(harness.send())
    harness.interrupt()
    harness.agent.start_turn()
    harness.end_turn()
    assert get_outcomes(harness.events) == ["canceled"]


@for_each_agent
def test_interrupted_queued_prompt_is_not_sent(agent_name):
    harness = DriverHarness(agent_name)
    first_messages = harness.start()
    harness.send()
    harness.interrupt(outcome=TurnOutcome.EXPIRED)
    harness.exchange(first_messages)
    assert harness.agent.queued_prompts == []
    assert get_outcomes(harness.events) == ["expired"]
    harness.assert_valid_stream()


@pytest.mark.parametrize("agent_name", ["claude", "codex"])
def test_interruption_ends_unprompted_turn_and_queued_prompt(agent_name):
    harness = connect_driver(agent_name)
    harness.agent.start_turn()
    harness.exchange()
    harness.send()
    harness.exchange(harness.interrupt())
    harness.end_turn()
    assert harness.agent.queued_prompts == []
    assert get_outcomes(harness.events) == ["canceled", "canceled"]
    assert not harness.driver.is_stopping


@for_each_agent
def test_interruption_declines_requests(agent_name):
    harness = start_driver_turn(agent_name)
    harness.agent.request("a")
    request = open_request(harness, "b")
    harness.driver.interrupt()
    assert not harness.driver.is_waiting
    assert harness.driver.answer(make_approval_resolution(request, "approved")) is False
    assert len(get_opened_requests(harness.events)) == 1
    open_request(harness, "c")
    assert harness.agent.approvals == [False, False, False]
    harness.end_turn()
    harness.assert_valid_stream()


@for_each_agent
def test_interruption_input_names_its_turn(agent_name):
    harness = connect_driver(agent_name)
    harness.run_turn(make_turn_input(turnId="first"))
    harness.start_turn(make_turn_input(turnId="second"))
    assert harness.interrupt(make_interruption("first")) == []
    assert not harness.driver.is_stopping
    harness.exchange(harness.interrupt(make_interruption("second")))
    assert harness.agent.is_interrupted


def test_invalid_interruption_input_is_rejected():
    with raises_validation_error("reason"):
        start_driver_turn("claude").interrupt({"turnId": "first"})


# Unreadable output, and the end of the process


@for_each_agent
@pytest.mark.parametrize("line", [b"Starting up\n", b"[1]\n"])
def test_non_message_is_warning(agent_name, line):
    harness = start_driver_turn(agent_name)
    assert harness.driver.feed(line) is False
    assert get_notices(harness.events)[0][0] == "unreadable_line"
    assert harness.driver.stop_reason is None


def test_line_length_limit(monkeypatch):
    harness = start_driver_turn("claude")
    monkeypatch.setattr(message_reader, "MAX_LINE_LENGTH", 5000)
    assert harness.driver.feed(b"{}".ljust(5000))
    assert harness.driver.stop_reason is None
    assert harness.driver.feed(b"x" * 5001)
    assert harness.driver.stop_reason.endswith("exceeds a limit: expected at most 5000 bytes")


def test_line_depth_limit():
    harness = start_driver_turn("claude")
    harness.driver.feed(b"[" * 2000 + b"]" * 2000)
    assert "exceeds a limit: nested" in harness.driver.stop_reason


@pytest.mark.parametrize(("reason", "resume"), [("", make_binding("c")), ("Gone.", None)])
def test_harmless_exit_is_no_warning(reason, resume):
    harness = connect_driver("claude", resume=resume)
    harness.driver.ended(reason)
    assert not harness.events


def test_exit_after_failed_handshake_is_no_warning():
    harness = DriverHarness("codex", resume=make_binding("rejected"))
    harness.connect()
    harness.driver.ended(harness.driver.stop_reason)
    assert not harness.events


@pytest.mark.parametrize("agent_name", ["claude", "codex"])
def test_process_exit_fails_unprompted_turn(agent_name):
    harness = connect_driver(agent_name)
    harness.agent.start_turn()
    harness.exchange()
    harness.driver.ended("Gone.")
    assert get_last_error_message(harness.events) == "Gone."


@for_each_agent
def test_unsent_data_does_not_reach_next_process(agent_name):
    harness = connect_driver(agent_name)
    harness.driver.send(harness.driver.prepare("Stale"))
    harness.restart()
    assert "Stale" not in str(harness.sent)


def test_response_to_call_of_previous_process_is_ignored():
    harness = DriverHarness("codex")
    [stale_call] = harness.start()
    harness.restart()
    assert harness.receive({"id": stale_call["id"], "result": {}}) == []
    assert harness.driver.is_ready


@pytest.mark.parametrize("agent_name", ["codex", "acp"])
@pytest.mark.parametrize("rpc_id", [[], {}])
def test_response_with_malformed_id_is_ignored(agent_name, rpc_id):
    harness = connect_driver(agent_name)
    assert harness.receive({"id": rpc_id, "result": {}}) == []
    assert harness.driver.is_ready


def test_driver_without_files_has_no_images():
    assert ap.to_dict(driver_for(Codex(), "/w").capabilities.input.images) == {
        "kind": "unsupported"
    }
