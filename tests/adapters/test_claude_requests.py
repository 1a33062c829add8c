"""Claude Code's control requests, and the responses to them."""

import json

import pytest

import agentproto as ap
from agentproto.adapters import ClaudeCode, ToolAction
from agentproto.streams import Transcript

from .claude_lines import (
    INIT,
    make_assistant,
    make_control_request,
    make_control_response,
    make_permission_request,
    make_result,
    make_tool_call,
    make_tool_result,
    open_requests,
    parse_control_response,
)
from .support import (
    convert_log,
    feed_lines,
    get_opened_requests,
    get_outcomes,
    get_payloads,
    make_approval_resolution,
    make_elicitation_resolution,
    read_turns,
    summarize_items,
)


@pytest.mark.parametrize(
    ("decision", "expected", "status"),
    [
        ("approved", {"behavior": "allow", "updatedInput": {"file_path": "/w/a"}}, "completed"),
        ("denied", {"behavior": "deny"}, "failed"),
        ("canceled", {"behavior": "deny", "interrupt": True}, "failed"),
    ],
)
def test_a_decision_is_for_one_call(decision, expected, status):
    adapter, [request] = open_requests(
        INIT,
        make_tool_call("Edit", file_path="/w/a"),
        make_permission_request("Edit", file_path="/w/a"),
    )
    reply = parse_control_response(adapter.answer(make_approval_resolution(request, decision)))
    assert {key: value for key, value in reply.items() if key != "message"} == expected
    with pytest.raises(ap.AgentProtocolValidationError):
        adapter.answer(make_approval_resolution(request, decision))
    assert adapter.feed(make_tool_result("Edit"))[-1].payload.status == status


def test_a_second_request_waits_its_turn():
    adapter, [first] = open_requests(
        make_tool_call("B"),
        make_permission_request("A", "r1"),
        make_permission_request("Gone", "r2"),
        make_permission_request("B", "r3"),
    )
    adapter.feed({"type": "control_cancel_request", "request_id": "r2"})
    assert (
        json.loads(adapter.answer(make_approval_resolution(first, "denied")))["response"][
            "request_id"
        ]
        == "r1"
    )
    _, second, _ = adapter.flush()
    assert second.provider_refs.item_id == "B"
    reply = adapter.answer(make_approval_resolution(second.payload.request, "approved"))
    assert json.loads(reply)["response"]["request_id"] == "r3"


def test_a_request_is_never_made_from_an_input_that_could_not_be_read():
    line = json.dumps(make_permission_request("Bash", command="ls", timeout=1)).replace(
        ": 1}", ": 1e999}"
    )
    adapter, requests = open_requests(line)
    assert (requests, adapter.unreadable) == ([], 1)


def test_a_request_of_control_characters_still_fits():
    request = make_permission_request("Bash", command="\x01" * 9000)
    request["request"]["decision_reason"] = "\x01" * 9000
    assert get_opened_requests(convert_log(ClaudeCode(), [request]))[0].prompt.endswith("…")


def test_questions():
    labels = ["Red", " not\ta value "]
    question = {
        "question": "Which?",
        "multiSelect": True,
        "options": [{"label": x} for x in labels],
    }
    adapter, [request] = open_requests(
        make_permission_request("AskUserQuestion", questions=[question])
    )
    [field] = request.fields
    choice = {"fieldId": field.field_id, "kind": "choice"}
    with pytest.raises(ap.AgentProtocolValidationError, match="not among"):
        adapter.answer(make_elicitation_resolution(request, choice | {"values": ["Green"]}))
    choice |= {"values": [option.value for option in field.options], "other": "Blue"}
    assert parse_control_response(adapter.answer(make_elicitation_resolution(request, choice))) == {
        "behavior": "allow",
        "updatedInput": {
            "questions": [question],
            "answers": {"Which?": "Red,  not\ta value , Blue"},
        },
    }


def test_a_question_too_large_for_v6_is_never_answered_for_the_user():
    question = {"question": "Which?", "options": [{"label": str(n)} for n in range(101)]}
    adapter, [request] = open_requests(
        make_permission_request("AskUserQuestion", questions=[question])
    )
    assert (
        parse_control_response(adapter.answer(make_approval_resolution(request, "approved")))[
            "behavior"
        ]
        == "deny"
    )


MAX_COMMAND_LENGTH = 4000 - len("Allow this?\nBash: ")


@pytest.mark.parametrize(
    "before", [[], [make_tool_call("Bash", command="ls")]], ids=["no call", "changed"]
)
@pytest.mark.parametrize(
    "command",
    ["x" * (MAX_COMMAND_LENGTH + 1), "🎉" * 2500, "ls\n" * 2000 + "rm a" + "\nls" * 2000],
    ids=len,
)
def test_a_command_that_is_cut_is_not_approved_unseen(command, before):
    adapter = ClaudeCode()
    events = feed_lines(adapter, *before, make_permission_request("Bash", command=command))
    [request] = get_opened_requests(events)
    [turn] = Transcript(events).turns
    assert request.prompt.startswith("Cut to fit") and request.subject.title.startswith(
        "Cut to fit"
    )
    assert turn.items[events[-2].provider_refs.item_id].texts == {"unknown": f"{command}\n"}
    assert adapter.whole_request(request.request_id)["input"] == {"command": command}
    with pytest.raises(ap.AgentProtocolValidationError, match="seen_whole=True"):
        adapter.answer(make_approval_resolution(request, "approved"))
    assert adapter.flush() == []
    line = adapter.answer(make_approval_resolution(request, "approved"), seen_whole=True)
    assert parse_control_response(line) == {
        "behavior": "allow",
        "updatedInput": {"command": command},
    }
    with pytest.raises(ap.AgentProtocolValidationError, match="no request that is open"):
        adapter.whole_request(request.request_id)


@pytest.mark.parametrize(
    ("line", "decision", "behavior"),
    [
        (make_permission_request("Bash", command="x" * 9000), "denied", "deny"),
        (make_permission_request("Bash", command="x" * 9000), "canceled", "deny"),
        (make_permission_request("Bash", command="x" * MAX_COMMAND_LENGTH), "approved", "allow"),
        (make_permission_request("Write", file_path="a", content="x" * 9000), "approved", "allow"),
        (make_permission_request("mcp__a__b", text="x" * 9000), "approved", "allow"),
    ],
)
def test_nothing_else_needs_to_be_seen_whole(line, decision, behavior):
    adapter, [request] = open_requests(line)
    assert (
        parse_control_response(adapter.answer(make_approval_resolution(request, decision)))[
            "behavior"
        ]
        == behavior
    )


@pytest.mark.parametrize(("length", "times"), [(2000, 0), (2001, 1)])
def test_a_command_too_long_for_its_item_is_in_its_text_once(length, times):
    command = "x" * length
    log = [
        make_tool_call("Bash", command=command),
        make_permission_request("Bash", command=command),
        make_tool_result("Bash", "Out"),
    ]
    [turn] = read_turns(ClaudeCode(), log * 2)
    assert [text for _, _, text in summarize_items(turn)] == [f"{command}\n" * times + "Out"] * 2


REASONS = {
    "title": "May I?",
    "decision_reason": "Risky",
    "blocked_path": "/etc",
    "mcp_server": {"name": "db"},
}


@pytest.mark.parametrize(
    ("line", "kind", "title", "description"),
    [
        (
            make_permission_request("Monitor", command="tail x", timeout_ms=9),
            "command",
            "Monitor: tail x",
            "timeout_ms: 9",
        ),
        (
            make_permission_request("mcp__a__b", command="ls"),
            "command",
            'mcp__a__b: {"command":"ls"}',
            '{"command":"ls"}',
        ),
        (make_permission_request("mcp__a__b", x=1), "tool", 'mcp__a__b: {"x":1}', '{"x":1}'),
        (
            make_permission_request("Skill", command="x"),
            "tool",
            'Skill: {"command":"x"}',
            '{"command":"x"}',
        ),
        (
            make_permission_request("Read", file_path="a"),
            "tool",
            'Read: {"file_path":"a"}',
            '{"file_path":"a"}',
        ),
        (
            make_permission_request("Bash", script="ls"),
            "command",
            'Bash: {"script":"ls"}',
            '{"script":"ls"}',
        ),
        (
            make_permission_request("Bash", "r", REASONS, command="ls"),
            "command",
            "Bash: ls",
            "May I?\nRisky\nBlocked path: /etc\nMCP server: db",
        ),
        (
            make_permission_request("Edit", file_path="a", old_string="x", replace_all=False),
            "file_change",
            "Edit: a",
            "-x",
        ),
        (
            make_permission_request("Edit", file_path="a", old_string="x", replace_all=True),
            "file_change",
            "Edit: a",
            "replace_all: true\n-x",
        ),
        (
            make_permission_request(
                "MultiEdit", file_path="a", edits=[{"old_string": "x", "replace_all": True}]
            ),
            "file_change",
            "MultiEdit: a",
            "replace_all:\n-x",
        ),
        (
            make_permission_request(
                "NotebookEdit", notebook_path="a", new_source="x", edit_mode="delete"
            ),
            "file_change",
            "NotebookEdit: a",
            "edit_mode: delete",
        ),
    ],
)
def test_a_request_says_what_would_be_done_and_why_it_asks(line, kind, title, description):
    events = feed_lines(ClaudeCode(), line)
    [request] = get_opened_requests(events)
    assert (request.subject.kind, request.subject.title) == (kind, title)
    assert (request.subject.description, request.prompt) == (description, f"Allow this?\n{title}")
    assert get_payloads(events, "item.started") == []


def test_a_denial_carries_its_reason():
    question = {"question": "Which?"}
    adapter, [request] = open_requests(
        make_permission_request("X"),
        make_permission_request("Y", "r2"),
        make_permission_request("AskUserQuestion", "r3", questions=[question]),
    )
    lines = [
        adapter.answer(make_approval_resolution(request, "denied"), reason="It is the only copy")
    ]
    lines.append(
        adapter.answer(make_approval_resolution(*get_opened_requests(adapter.flush()), "denied"))
    )
    [form] = get_opened_requests(adapter.flush())
    lines.append(
        adapter.answer(ap.AgentCanceledElicitationResolution(request_id=form.request_id), "Busy")
    )
    assert [parse_control_response(line)["message"] for line in lines] == [
        "The user denied this action. Their reason: It is the only copy",
        "The user denied this action.",
        "The user did not answer. Their reason: Busy",
    ]


def test_a_server_that_asks_is_named():
    form = {"properties": {"name": {"type": "string"}}}
    line = make_control_request(
        subtype="elicitation", mcp_server_name="billing", message="Who?", requested_schema=form
    )
    adapter, [request] = open_requests(line)
    assert request.prompt == "The MCP server billing asks:\nWho?"
    tool_input = make_elicitation_resolution(
        request, {"fieldId": "name", "kind": "text", "value": "Me"}
    )
    assert parse_control_response(adapter.answer(tool_input)) == {
        "action": "accept",
        "content": {"name": "Me"},
    }
    assert (
        open_requests(make_control_request(subtype="elicitation", url="https://a.example"))[1][
            0
        ].prompt
        == "https://a.example"
    )


def test_a_plan_is_proposed_as_an_artifact():
    [turn] = read_turns(ClaudeCode(), [make_permission_request("ExitPlanMode", plan="Add it")])
    [artifact] = turn.artifacts
    [proposal] = turn.proposals
    [request] = turn.requests
    assert artifact.artifact_id == proposal.artifact_id == request.subject.artifact_id
    assert (artifact.summary, request.subject.description) == ("Add it", "Add it")
    assert open_requests(make_permission_request("ExitPlanMode"))[1][0].subject.kind == "plan"


def test_what_is_a_question():
    one = {"question": "Which?", "options": [{"label": "Red"}]}
    adapter, [request] = open_requests(
        make_permission_request("AskUserQuestion", questions=[one, {}])
    )
    assert [field.kind for field in request.fields] == ["choice", "text"]
    choice = {"fieldId": "1", "kind": "choice", "values": ["Red"]}
    line = adapter.answer(
        make_elicitation_resolution(
            request, choice, {"fieldId": "2", "kind": "text", "value": "Hm"}
        )
    )
    assert not request.fields[0].multiple
    assert parse_control_response(line)["updatedInput"]["answers"] == {"Which?": "Red", "": "Hm"}
    for line in (
        make_permission_request("AskUserQuestion"),
        make_permission_request("Survey", questions=[one]),
    ):
        assert open_requests(line)[1][0].subject.kind == "tool"


def test_a_request_that_names_no_call_is_linked_to_the_one_like_it():
    line = make_permission_request("B", "r", {"tool_use_id": None}, x=1)
    events = feed_lines(
        ClaudeCode(session_id="mine"),
        INIT,
        make_tool_call("A", x=1),
        make_assistant({"type": "tool_use", "id": "other", "name": "B", "input": {"x": 2}}),
        make_tool_call("B", x=1),
        line,
    )
    assert ap.to_dict(events[-2].provider_refs) == {"conversationId": "s", "itemId": "B"}
    assert events[-1].provider_refs.item_id is None


def test_a_request_is_linked_to_the_call_that_it_names():
    events = feed_lines(
        ClaudeCode(), make_tool_call("B"), make_permission_request("B", changed=True)
    )
    assert events[-2].provider_refs.item_id == "B"
    assert events[-2].payload.request.request_id.startswith("request_1_")


def test_answers_in_the_log_settle_requests_in_any_order():
    log = [
        make_tool_call("A"),
        make_tool_call("B"),
        make_permission_request("A", "a"),
        make_permission_request("B", "b"),
        make_control_response("b", behavior="deny"),
    ]
    log += [
        make_control_response("b", behavior="allow"),
        make_control_response("a", behavior="allow"),
    ]
    adapter = ClaudeCode()
    events = feed_lines(adapter, *log)
    assert (len(get_opened_requests(events)), events[-1].payload.state) == (2, "running")
    ended = get_payloads(
        feed_lines(adapter, make_tool_result("A"), make_tool_result("B")), "item.completed"
    )
    assert [item.status for item in ended] == ["completed", "failed"]
    assert adapter.left_out == {"control_response": 1}


@pytest.mark.parametrize(
    "line", [{"type": "control_cancel_request", "request_id": "a"}, make_tool_result("A")]
)
def test_the_next_request_opens_when_the_agent_gives_one_up(line):
    adapter, [first] = open_requests(
        make_tool_call("A"), make_permission_request("A", "a"), make_permission_request("B", "b")
    )
    assert adapter.feed({"type": "control_request", "request_id": "a"}) == []
    assert [request.subject.title for request in get_opened_requests(adapter.feed(line))] == ["B:"]
    with pytest.raises(ap.AgentProtocolValidationError, match="no request that is open"):
        adapter.answer(make_approval_resolution(first, "approved"))


def test_a_turn_that_ends_shows_each_request_and_leaves_none():
    adapter = ClaudeCode()
    events = convert_log(
        adapter,
        [
            make_permission_request("A", "a"),
            make_permission_request("B", "b"),
            make_result(),
            make_permission_request("C", "c"),
        ],
    )
    assert len({request.request_id for request in get_opened_requests(events)}) == 3
    assert b'"c"' in adapter.answer(
        make_approval_resolution(get_opened_requests(events)[-1], "denied")
    )


def test_an_interrupted_turn_waits_for_nothing():
    assert get_outcomes(
        convert_log(
            ClaudeCode(),
            [make_permission_request("A"), make_control_response("i", still_queued=[])],
        )
    ) == ["canceled"]


def test_the_queue_of_requests_is_bounded(monkeypatch):
    monkeypatch.setattr("agentproto.adapters.emitter.MAX_BUFFERED_COUNT", 2)
    adapter = ClaudeCode()
    convert_log(adapter, [make_permission_request("A", key) for key in "abc"])
    assert adapter.left_out == {"request": 1, "queued request": 1}


def test_the_whole_request_follows_padding():
    adapter, [request] = open_requests("\0\0" + json.dumps(make_permission_request("X")))
    assert adapter.whole_request(request.request_id)["tool_name"] == "X"


def read_action(*log):
    adapter, [request] = open_requests(*log)
    return adapter.get_action(request.request_id)


def test_an_mcp_action_has_the_server_name_from_before_normalization():
    request = make_permission_request("mcp__my_db__run", "r", {"mcp_server": {"name": "my.db"}})
    assert read_action(request) == ToolAction(server="my.db", name="run", input={})


def make_hook_callback(subtype="hook_callback", **hook_input):
    return make_control_request("h", subtype=subtype, input=hook_input)


CWD_CALLBACK = make_hook_callback(tool_use_id="Bash", cwd="/w/src")
COMMAND_REQUEST = make_permission_request("Bash", command="ls")


@pytest.mark.parametrize(
    "record",
    [
        make_hook_callback(tool_use_id="Bash"),
        make_hook_callback(cwd="/w/other"),
        make_hook_callback("novel", tool_use_id="Bash", cwd="/w/other"),
    ],
    ids=["no cwd", "no call id", "another subtype"],
)
def test_only_a_complete_hook_callback_replaces_or_evicts_a_cwd(record, monkeypatch):
    monkeypatch.setattr("agentproto.adapters.claude.tools.MAX_BUFFERED_COUNT", 1)
    assert read_action(INIT, CWD_CALLBACK, record, COMMAND_REQUEST).cwd == "/w/src"


def test_the_cwd_of_a_call_expires_with_its_turn():
    assert read_action(INIT, CWD_CALLBACK, make_result(), INIT, COMMAND_REQUEST).cwd is None
