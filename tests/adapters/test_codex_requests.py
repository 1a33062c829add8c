"""The requests of `codex app-server`: their descriptions, their calls and their replies."""

import json

import pytest

import agentproto as ap
from agentproto.adapters import Codex, ToolAction

from .support import feed_lines, get_opened_requests, get_outcomes, make_approval_resolution
from .test_codex_app_server import (
    COMMAND_APPROVAL,
    ELICITATION,
    END,
    FILE_CHANGE_APPROVAL,
    OPEN,
    START,
    make_command_request,
    make_file_change,
    make_item_event,
    make_notification,
    make_raw_call,
    make_request,
    open_request,
    read_action,
)

USER_INPUT = "item/tool/requestUserInput"
SANDBOX_WARNING = "This may run outside the sandbox."


def make_raw_item(**fields):
    item = make_raw_call()["params"]["item"] | fields
    return make_notification("rawResponseItem/completed", item=item)


def make_mcp_call(item_id, thread_id="main", **fields):
    call = {"server": "tickets", "tool": "get", "arguments": {"id": 7}} | fields
    return make_item_event("started", "mcpToolCall", thread_id, id=item_id, **call)


def make_mcp_approval(meta_fields=(), **params):
    meta = {"codex_approval_kind": "mcp_tool_call", "tool_name": "get", "tool_params": {"id": 7}}
    defaults = {"serverName": "tickets", "message": "Allow?", "_meta": meta | dict(meta_fields)}
    return make_request(ELICITATION, **defaults | params)


# Commands and file changes


@pytest.mark.parametrize(
    ("params", "expected_lines"),
    [
        ({}, ["cwd: /w"]),
        ({"reason": "May I?"}, [SANDBOX_WARNING, "May I?", "cwd: /w"]),
        ({"environmentId": "remote"}, ["environment: remote", "cwd: /w"]),
        ({"kind": "writeStdin", "environmentId": None}, ["kind: writeStdin", "cwd: /w"]),
    ],
)
def test_command_description_says_where_it_runs(params, expected_lines):
    _, request = open_request(make_raw_call(), make_command_request(**params))
    assert request.subject.title == "pytest -q"
    assert request.subject.description.splitlines() == expected_lines


def test_reason_is_title_of_request_without_command():
    _, request = open_request(make_command_request(command=None, reason="Network access"))
    assert request.subject.title == "Network access"


@pytest.mark.parametrize(
    ("kind", "command", "expected_name"),
    [("writeStdin", "yes", "writeStdin"), ("command", "", "commandExecution")],
)
def test_stdin_or_empty_command_is_tool_action(kind, command, expected_name):
    action = read_action(make_request(COMMAND_APPROVAL, kind=kind, command=command))
    assert action == ToolAction(name=expected_name, input={"command": command})


@pytest.mark.parametrize(
    "messages",
    [
        [make_raw_item(type="custom_tool_call"), make_command_request()],
        [make_raw_item(call_id=""), make_command_request(itemId=None)],
        [make_raw_call(), make_item_event("completed", "commandExecution"), make_command_request()],
    ],
    ids=["another type", "no id", "finished"],
)
def test_only_unfinished_function_call_with_id_proves_sandbox(messages):
    assert read_action(*messages).escapes_sandbox


def test_request_does_not_get_paths_of_finished_file_change():
    action = read_action(
        make_file_change("/w/a"),
        make_item_event("completed", "fileChange"),
        make_request(FILE_CHANGE_APPROVAL),
    )
    assert action == ToolAction(name="fileChange", input={"paths": ()})


# MCP calls


@pytest.mark.parametrize(
    ("other_call", "expected_item_id"),
    [
        (make_mcp_call("other", server="wiki"), "turn_1:call"),
        (make_mcp_call("other", tool="delete"), "turn_1:call"),
        (make_mcp_call("other", arguments={"id": 8}), "turn_1:call"),
        (make_mcp_call("other", thread_id="sub"), "turn_1:call"),
        (make_mcp_call("other"), None),
    ],
)
def test_mcp_approval_is_linked_only_to_unique_matching_call(other_call, expected_item_id):
    log = [OPEN, START, other_call, make_mcp_call("call"), make_mcp_approval()]
    [event] = [event for event in feed_lines(Codex(), *log) if event.type == "request.opened"]
    assert (event.provider_refs and event.provider_refs.item_id) == expected_item_id


@pytest.mark.parametrize(
    "message",
    [
        make_mcp_approval({"codex_approval_kind": "other"}),
        make_mcp_approval({"tool_name": None}),
        make_mcp_approval(serverName=None),
    ],
)
def test_incomplete_mcp_approval_is_confirmation(message):
    assert read_action(message).name == "elicitation"


def test_mcp_approval_with_fields_is_form():
    schema = {"properties": {"token": {"type": "string"}}}
    _, request = open_request(make_mcp_approval(requestedSchema=schema))
    assert [field.field_id for field in request.fields] == ["token"]


# Elicitations and questions


@pytest.mark.parametrize(
    ("url", "expected_prompt"),
    [("https://a.example", "Sign in\nhttps://a.example"), (None, "Sign in")],
)
def test_elicitation_without_schema_is_confirmation(url, expected_prompt):
    adapter, request = open_request(make_request(ELICITATION, message="Sign in", url=url))
    assert request.prompt == expected_prompt
    reply = json.loads(adapter.answer(make_approval_resolution(request, "approved")))
    assert reply["result"] == {"action": "accept"}


def test_elicitation_between_turns_gets_its_own_turn():
    adapter = Codex()
    events = feed_lines(adapter, OPEN, START, END, make_request(ELICITATION, message="Sign in"))
    [request] = get_opened_requests(events)
    adapter.answer(make_approval_resolution(request, "denied"))
    assert get_outcomes(adapter.flush()) == ["completed"]


def test_canceled_question_gets_no_answers():
    adapter, request = open_request(make_request(USER_INPUT, questions=[{"id": "color"}]))
    resolution = ap.AgentCanceledElicitationResolution(request_id=request.request_id)
    assert json.loads(adapter.answer(resolution))["result"] == {"answers": {}}


def test_question_without_id_gets_numbered_field():
    _, request = open_request(make_request(USER_INPUT, questions=[{"header": "Color"}]))
    assert [(field.field_id, field.label) for field in request.fields] == [("1", "Color")]


# Ids, and replies in the log


@pytest.mark.parametrize("rpc_id", [None, 1.5, []])
def test_request_with_invalid_id_is_counted(rpc_id):
    adapter = Codex()
    events = feed_lines(adapter, OPEN, START, make_command_request(rpc_id=rpc_id))
    assert get_opened_requests(events) == []
    assert adapter.left_out == {COMMAND_APPROVAL: 1}


@pytest.mark.parametrize(
    ("message", "result"),
    [
        (make_mcp_approval(), {"action": "accept"}),
        (make_request(USER_INPUT, questions=[{"id": "color"}]), {"answers": {}}),
    ],
)
def test_logged_reply_closes_request_and_its_duplicate_is_counted(message, result):
    adapter, _ = open_request(message)
    reply = {"id": message["id"], "result": result}
    adapter.feed(reply)
    assert (adapter.pending_request, adapter.left_out) == (None, {})
    adapter.feed(reply)
    assert adapter.left_out == {"reply": 1}
