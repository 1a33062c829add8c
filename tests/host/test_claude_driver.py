"""The driver for Claude Code, without a process."""

import pytest

from agentproto.adapters.emitter import TurnOutcome

from ..adapters.claude_lines import (
    INIT,
    make_assistant_text,
    make_control_request,
    make_control_response,
    make_permission_request,
    make_result,
    make_system,
)
from ..adapters.support import get_notices, get_outcomes
from .support import (
    DriverHarness,
    connect_driver,
    get_last_error_message,
    list_calls,
    make_binding,
    make_file_image,
    make_inline_image,
    make_plan_input,
    make_turn_input,
    raises_validation_error,
    start_driver_turn,
)

IMAGE_BLOCK = {
    "type": "image",
    "source": {"type": "base64", "media_type": "image/png", "data": "UE5H"},
}


def list_requested_modes(messages):
    calls = list_calls(messages)
    return [params["mode"] for method, params in calls if method == "set_permission_mode"]


def make_error_response(request_id, error="The host cannot answer this."):
    body = {"subtype": "error", "request_id": request_id, "error": error}
    return {"type": "control_response", "response": body}


def test_command_options():
    command = (
        "agent -p --verbose --input-format stream-json --output-format stream-json"
        " --include-partial-messages --permission-prompt-tool stdio --setting-sources user"
    )
    assert connect_driver("claude").command == command.split()
    harness = connect_driver("claude", resume=make_binding("c"), mode="plan")
    assert harness.command == f"{command} --resume c --permission-mode plan".split()


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "--yolo"},
        {"resume": make_binding("--yolo")},
        {"branch": make_binding("c", "--yolo")},
    ],
)
def test_argument_cannot_become_option(options):
    [name] = options
    with raises_validation_error(f"{name}: "):
        DriverHarness("claude", **options)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("See", "See"),
        (
            make_turn_input("See", make_file_image("/a.png"), make_inline_image()),
            [{"type": "text", "text": "See"}, IMAGE_BLOCK, IMAGE_BLOCK],
        ),
    ],
)
def test_content_is_a_string_or_blocks_in_order(prompt, expected):
    [message] = connect_driver("claude").send(prompt)
    assert message["message"]["content"] == expected


def test_result_during_handshake_fails_it():
    harness = DriverHarness("claude", resume=make_binding("c"))
    harness.start()
    harness.receive(make_result("No conversation found", is_error=True))
    assert harness.driver.stop_reason == "No conversation found"
    assert not harness.events


def test_successful_result_does_not_fail_handshake():
    harness = DriverHarness("claude")
    sent = harness.start()
    harness.receive(make_result())
    harness.exchange(sent)
    assert harness.driver.is_ready


def test_error_result_fails_only_its_turn():
    harness = start_driver_turn("claude")
    harness.receive(make_result("Overloaded", is_error=True))
    assert get_last_error_message(harness.events) == "Overloaded"
    assert harness.driver.is_ready


def test_sub_agent_message_is_not_history_anchor():
    harness = start_driver_turn("claude")
    harness.receive(
        make_assistant_text("Done", uuid="main"),
        make_assistant_text("Report", uuid="sub", parent_tool_use_id="call"),
        make_result(),
    )
    assert harness.driver.binding == make_binding("s", "main")


# Modes


@pytest.mark.parametrize(
    ("agent_mode", "user_mode", "resume", "expected"),
    [
        ("auto", None, None, "default"),
        ("auto", "auto", None, "auto"),
        ("acceptEdits", "acceptEdits", None, "acceptEdits"),
        ("acceptEdits", "acceptEdits", make_binding("c"), "acceptEdits"),
        ("auto", None, make_binding("c"), "default"),
        ("plan", None, make_binding("c"), "default"),
        ("plan", "plan", make_binding("c"), "plan"),
    ],
)
def test_user_settings_decide_default_mode(agent_mode, user_mode, resume, expected):
    harness = DriverHarness("claude", resume=resume)
    harness.connect(mode=agent_mode, user_settings={"permissions": {"defaultMode": user_mode}})
    assert "--permission-mode" not in harness.command
    assert (harness.driver.mode, harness.agent.mode) == (expected, expected)


@pytest.mark.parametrize(("agent_mode", "resume"), [("plan", None), ("dontAsk", make_binding("c"))])
def test_mode_that_only_the_user_can_have_selected_is_kept(agent_mode, resume):
    harness = DriverHarness("claude", resume=resume)
    harness.connect(mode=agent_mode)
    assert (harness.driver.mode, harness.agent.mode) == (agent_mode, agent_mode)


@pytest.mark.parametrize("reported_mode", ["auto", None])
def test_explicit_auto_mode_is_kept_without_further_calls(reported_mode):
    harness = DriverHarness("claude", mode="auto")
    sent = harness.connect(mode=reported_mode)
    assert [method for method, _ in list_calls(sent)] == ["initialize"]
    assert harness.driver.mode == "auto"


def test_bypass_mode_is_available_only_from_start():
    with raises_validation_error("mode: the agent has no such value"):
        connect_driver("claude").configure(mode="bypassPermissions")
    assert connect_driver("claude", mode="bypassPermissions").agent.mode == "bypassPermissions"


def test_plan_turn_restores_previous_mode():
    harness = DriverHarness("claude")
    harness.connect(mode="dontAsk")
    assert list_requested_modes(harness.run_turn(make_plan_input())) == ["plan"]
    assert list_requested_modes(harness.run_turn(make_plan_input())) == []
    assert harness.driver.mode == "plan"
    assert list_requested_modes(harness.run_turn()) == ["dontAsk"]
    harness.agent.mode = "acceptEdits"  # The agent reports this at the start of its next turn.
    assert list_requested_modes(harness.run_turn()) == []
    assert list_requested_modes(harness.run_turn(make_plan_input())) == ["plan"]
    assert list_requested_modes(harness.run_turn()) == ["acceptEdits"]


def test_unreported_mode_is_restored_as_default():
    harness = DriverHarness("claude")
    harness.connect(mode=None)
    harness.run_turn(make_plan_input())
    assert list_requested_modes(harness.run_turn()) == ["default"]


def test_plan_mode_ends_with_its_process():
    harness = connect_driver("claude", mode="dontAsk")
    harness.start_turn(make_plan_input())
    harness.restart()
    harness.start_turn()
    assert harness.agent.mode == "dontAsk"


def test_rejected_plan_mode_fails_turn():
    harness = connect_driver("claude")
    [call] = harness.send(make_plan_input())
    assert harness.receive(make_error_response(call["request_id"], "No plans")) == []
    assert get_last_error_message(harness.events).endswith("set_permission_mode.\nNo plans")
    harness.run_turn()
    assert get_outcomes(harness.events) == ["failed", "completed"]


# Interruption


def test_interruption_without_steering_keeps_queued_messages():
    assert list_calls(start_driver_turn("claude").interrupt()) == [("interrupt", {})]


def test_interruption_receipt_without_id_is_ignored():
    harness = start_driver_turn("claude")
    harness.receive(make_control_response(None, still_queued=[]), make_result())
    assert get_outcomes(harness.events) == ["completed"]


def test_late_interruption_receipt_is_ignored():
    harness = start_driver_turn("claude")
    [interruption] = harness.interrupt()
    harness.receive(make_result())
    harness.send()
    receipt = make_control_response(interruption["request_id"], still_queued=[])
    harness.receive(INIT, receipt, make_result())
    assert get_outcomes(harness.events) == ["canceled", "completed"]


def test_interruption_receipt_ends_turn_of_sub_agents():
    harness = start_driver_turn("claude")
    task = make_system("task_started", task_id="t", task_type="local_agent")
    harness.receive(task, make_result())
    [interruption] = harness.interrupt(outcome=TurnOutcome.EXPIRED)
    harness.receive(make_control_response(interruption["request_id"], still_queued=[]))
    assert get_outcomes(harness.events) == ["expired"]


# Control requests


@pytest.mark.parametrize("request_id", ["r", 7, 1.5])
@pytest.mark.parametrize("body", [{"subtype": "hook"}, {"subtype": "can_use_tool", "input": 1}, 3])
def test_unknown_or_malformed_request_gets_error(request_id, body):
    request = make_control_request(request_id) | {"request": body}
    assert start_driver_turn("claude").receive(request) == [make_error_response(request_id)]


@pytest.mark.parametrize("request_id", [b"null", b"[]", b"1e999"])
def test_request_with_invalid_id_gets_no_reply(request_id):
    harness = start_driver_turn("claude")
    harness.driver.feed(b'{"type": "control_request", "request_id": %s}' % request_id)
    assert harness.drain_sent() == []


def test_prompt_ends_turn_of_non_blocking_request():
    harness = connect_driver("claude")
    harness.receive(make_permission_request("Bash", "r", {"non_blocking": True}, command="ls"))
    reply, prompt = harness.send("Next")
    assert reply == make_error_response("r")
    assert prompt["message"]["content"] == "Next"
    assert get_outcomes(harness.events) == ["completed"]


def test_hook_reports_cwd_and_grants_nothing():
    harness = start_driver_turn("claude")
    call = {"tool_name": "Bash", "tool_use_id": "call"}
    hook_input = {**call, "cwd": "/w/vendor", "tool_input": {"command": "ls"}}
    [reply] = harness.receive(make_control_request("h", subtype="hook_callback", input=hook_input))
    assert reply["response"] == {"subtype": "success", "request_id": "h", "response": {}}
    harness.receive(make_control_request(subtype="can_use_tool", input={"command": "ls"}, **call))
    adapter = harness.driver.adapter
    assert adapter.get_action(adapter.pending_request.request_id).cwd == "/w/vendor"


@pytest.mark.parametrize("operation", ["resume", "branch"])
def test_instructions_replace_recorded_system_prompt(operation):
    harness = connect_driver("claude", instructions="Be brief.", **{operation: make_binding("s")})
    assert harness.get_call_params("initialize")["systemPromptSnapshot"] is False


def test_mode_is_default_if_the_settings_are_unavailable():
    harness = DriverHarness("claude")
    sent = harness.start(mode="auto")
    handle_call = harness.agent.handle_call

    def reject_get_settings(request_id, request):
        is_rejected = request["subtype"] == "get_settings"
        handle_call(request_id, {"value": "rejected"} if is_rejected else request)

    harness.agent.handle_call = reject_get_settings
    harness.exchange(sent)
    assert harness.driver.mode == "default"


def test_mcp_server_failure_is_a_warning():
    harness = DriverHarness("claude", mcp_servers={"web": {"url": "https://mcp.example"}})
    harness.connect(build_result=lambda request: {"errors": {"web": "Not found"}})
    harness.run_turn()
    assert get_notices(harness.events) == [("mcp_server_failed", "web: Not found")]
