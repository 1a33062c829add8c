"""The driver for `codex app-server`, without a process."""

import pytest

from agentproto.streams import Transcript

from ..adapters.support import get_outcomes, summarize_items
from .support import (
    DriverHarness,
    connect_driver,
    get_last_error_message,
    list_calls,
    make_binding,
    make_inline_image,
    make_turn_input,
    raises_validation_error,
    start_driver_turn,
)

OPENINGS = [
    ({}, "thread/start"),
    ({"resume": make_binding("c")}, "thread/resume"),
    ({"branch": make_binding("c")}, "thread/fork"),
]


def make_notification(method, **params):
    return {"method": method, "params": {"threadId": "s", **params}}


def make_error_response(call):
    return {"id": call["id"], "error": {"code": -32600, "message": "Invalid value"}}


def test_handshake():
    harness = connect_driver("codex")
    methods = [method for method, _ in list_calls(harness.sent)]
    assert harness.command == ["agent", "app-server"]
    assert methods[:2] == ["initialize", "initialized"]
    assert methods[-1] == "thread/start"
    assert harness.driver.binding == make_binding("s")


@pytest.mark.parametrize(("options", "method"), OPENINGS)
@pytest.mark.parametrize(
    ("mode", "user_mode", "expected"),
    [
        (None, None, "read-only"),
        (None, "workspace-write", "workspace-write"),
        ("read-only", "danger-full-access", "read-only"),
    ],
)
def test_thread_always_gets_cwd_and_sandbox(options, method, mode, user_mode, expected):
    harness = DriverHarness("codex", mode=mode, **options)
    harness.connect(user_config={"sandbox_mode": user_mode})
    params = harness.get_call_params(method)
    assert (params["cwd"], params["sandbox"], params["approvalPolicy"]) == ("/w", expected, "never")
    assert harness.driver.mode == expected


@pytest.mark.parametrize(("options", "method"), OPENINGS)
@pytest.mark.parametrize(("trust_project", "level"), [(False, "untrusted"), (True, "trusted")])
def test_thread_always_gets_trust_level(options, method, trust_project, level):
    harness = connect_driver("codex", trust_project=trust_project, **options)
    projects = harness.get_call_params(method)["config"]["projects"]
    assert projects["/w"] == {"trust_level": level}


@pytest.mark.parametrize(("trust_project", "expected"), [(False, {}), (True, {"cwd": "/w"})])
def test_project_config_is_read_only_if_trusted(trust_project, expected):
    harness = connect_driver("codex", trust_project=trust_project)
    assert harness.get_call_params("config/read") == expected


@pytest.mark.parametrize(("options", "method"), OPENINGS)
def test_thread_opens_with_configured_model(options, method):
    harness = connect_driver("codex", configuration={"model": "gpt-6"}, **options)
    assert harness.get_call_params(method)["model"] == "gpt-6"


def test_mcp_server_without_headers_gets_empty_table():
    harness = connect_driver("codex", mcp_servers={"web": {"url": "https://mcp.example"}})
    servers = harness.get_call_params("thread/start")["config"]["mcp_servers"]
    assert servers == {"web": {"url": "https://mcp.example", "http_headers": {}}}


def test_mode_is_validated_before_handshake():
    with raises_validation_error("mode: the agent has no such value"):
        DriverHarness("codex").driver.configure({"mode": "plan"})


@pytest.mark.parametrize(
    ("mode", "policy_type"), [("read-only", "readOnly"), ("danger-full-access", "dangerFullAccess")]
)
def test_new_mode_is_sandbox_policy_of_next_turn(mode, policy_type):
    harness = connect_driver("codex", mode="workspace-write")
    harness.configure(mode=mode)
    harness.send()
    assert harness.get_call_params("turn/start")["sandboxPolicy"] == {"type": policy_type}


def test_images_keep_their_order():
    second_text = {"type": "text", "text": "Two"}
    harness = connect_driver("codex")
    harness.send(make_turn_input("One", make_inline_image(), second_text))
    assert harness.get_call_params("turn/start")["input"] == [
        {"type": "text", "text": "One"},
        {"type": "image", "url": "data:image/png;base64,UE5H"},
        second_text,
    ]


def test_rejected_prompt_fails_only_its_turn():
    harness = connect_driver("codex")
    harness.exchange(harness.send("rejected"))
    assert get_last_error_message(harness.events) == "The agent rejected turn/start.\nInvalid value"
    harness.run_turn()
    assert get_outcomes(harness.events) == ["failed", "completed"]


def test_late_prompt_rejection_does_not_fail_running_turn():
    harness = connect_driver("codex")
    [call] = harness.send()
    harness.agent.start_turn()
    harness.exchange()
    harness.receive(make_error_response(call))
    harness.end_turn()
    assert get_outcomes(harness.events) == ["completed"]


def test_late_prompt_rejection_does_not_fail_next_prompt():
    harness = connect_driver("codex")
    [call] = harness.send()
    harness.agent.start_turn()
    harness.end_turn()
    harness.send("Next")
    harness.receive(make_error_response(call))
    assert get_outcomes(harness.events) == ["completed"]


def test_rejected_resume_fails_handshake():
    harness = DriverHarness("codex", resume=make_binding("rejected"))
    harness.connect()
    assert harness.driver.stop_reason == "The agent rejected thread/resume.\nInvalid value"


@pytest.mark.parametrize(
    "fields", [{"method": "new/method", "params": {}}, {"method": "new/method"}, {"method": 7}]
)
def test_unknown_or_malformed_request_gets_error(fields):
    [reply] = start_driver_turn("codex").receive({"id": 0, **fields})
    assert (reply["id"], reply["error"]["code"]) == (0, -32601)


def test_response_to_no_call_is_counted():
    harness = start_driver_turn("codex")
    skipped_counts = harness.driver.adapter.left_out
    skipped_counts.clear()
    assert harness.receive({"id": "unknown", "result": {}}) == []
    assert skipped_counts == {"reply": 1}


def test_response_does_not_resolve_request_with_same_id():
    harness = start_driver_turn("codex")
    harness.driver.steer("More")
    [call] = harness.drain_sent()
    request = make_notification("item/commandExecution/requestApproval", command="ls")
    harness.receive(request | {"id": call["id"]})
    harness.receive({"id": call["id"], "result": {"decision": "accept"}})
    assert harness.driver.is_waiting


@pytest.mark.parametrize(
    "notification",
    [make_notification("turn/started"), make_notification("item/completed")],
    ids=["no turn", "no item"],
)
def test_incomplete_notification_does_not_stop_driver(notification):
    harness = connect_driver("codex")
    assert harness.receive(notification) == []
    assert harness.driver.is_ready


@pytest.mark.parametrize(
    ("method", "item_type", "expected_status"),
    [
        ("item/completed", "userMessage", "completed"),
        ("item/started", "userMessage", "canceled"),
        ("item/completed", "reasoning", "canceled"),
    ],
)
def test_only_completed_user_message_marks_steering_as_read(method, item_type, expected_status):
    harness = start_driver_turn("codex")
    harness.driver.steer("More")
    harness.exchange()
    harness.receive(
        make_notification("item/completed", item={"id": "prompt", "type": "userMessage"}),
        make_notification(method, item={"id": "next", "type": item_type}),
    )
    harness.driver.ended("Gone.")
    [turn] = Transcript(harness.events).turns
    assert summarize_items(turn)[1] == ("user_message", expected_status, "More")


@pytest.mark.parametrize(
    "notification",
    [
        make_notification("turn/started", threadId="sub", turn={"id": "other"}),
        make_notification("turn/completed", turn={"id": "other"}),
    ],
    ids=["start in a sub-agent", "end of another turn"],
)
def test_interruption_names_running_turn(notification):
    harness = start_driver_turn("codex")
    harness.receive(notification)
    harness.interrupt()
    assert harness.get_call_params("turn/interrupt") == {"threadId": "s", "turnId": "anchor1"}


def test_new_thread_reports_raw_calls():
    harness = connect_driver("codex")
    assert harness.get_call_params("initialize")["capabilities"] == {"experimentalApi": True}
    assert harness.get_call_params("thread/start")["experimentalRawEvents"] is True


def test_instructions_are_injected_once_even_if_first_process_fails():
    harness = DriverHarness("codex", resume=make_binding("s"), instructions="Be brief.")
    harness.start()
    harness.send()
    harness.restart()
    assert "thread/inject_items" in dict(list_calls(harness.sent))
    harness.restart()
    assert "thread/inject_items" not in dict(list_calls(harness.sent))


def test_interruption_ends_background_terminals():
    harness = start_driver_turn("codex")
    methods = [method for method, _ in list_calls(harness.exchange(harness.interrupt()))]
    assert methods == ["turn/interrupt", "thread/backgroundTerminals/clean"]


def test_optional_calls_may_be_rejected_but_the_thread_needs_an_id():
    harness = DriverHarness("codex")
    [call] = harness.start()
    _, call = harness.receive({"id": call["id"], "result": {}})
    for optional_method in ("config/read", "model/list"):
        assert call["method"] == optional_method
        [call] = harness.receive({"id": call["id"], "error": {"code": -32601}})
    assert (call["method"], call["params"]["sandbox"]) == ("thread/start", "read-only")
    harness.receive({"id": call["id"], "result": {"thread": {}}})
    assert harness.driver.stop_reason == "The agent gave its thread no id."
