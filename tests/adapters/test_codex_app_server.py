"""Logs of `codex app-server`: turns, items, usage, threads and requests."""

import json

import pytest

from agentproto.adapters import (
    ACP,
    Codex,
    CommandAction,
    FileChangeAction,
    ToolAction,
    Usage,
    detect,
)

from ..host.support import connect_driver, make_binding
from .support import (
    convert_log,
    feed_lines,
    get_notices,
    get_opened_requests,
    get_outcomes,
    get_payloads,
    load_messages,
    make_approval_resolution,
    make_elicitation_resolution,
    read_turns,
    summarize_items,
)

COMMAND_APPROVAL = "item/commandExecution/requestApproval"
FILE_CHANGE_APPROVAL = "item/fileChange/requestApproval"
ELICITATION = "mcpServer/elicitation/request"


def make_notification(method, thread_id="main", turn_id="u1", **params):
    return {"method": method, "params": {"threadId": thread_id, "turnId": turn_id, **params}}


def make_request(method, rpc_id=0, **params):
    return make_notification(method, **{"itemId": "i"} | params) | {"id": rpc_id}


def make_turn_event(phase, thread_id="main", turn_id="u1", **fields):
    params = {"threadId": thread_id, "turn": {"id": turn_id, **fields}}
    return {"method": f"turn/{phase}", "params": params}


def make_item_event(phase, item_type, thread_id="main", turn_id="u1", **fields):
    item = {"id": "i", "type": item_type, **fields}
    return make_notification(f"item/{phase}", thread_id, turn_id, item=item)


def make_delta(method, delta, **params):
    return make_notification(f"item/{method}", itemId="i", delta=delta, **params)


def make_usage(total, last, **ids):
    usage = {"total": {"inputTokens": total}, "last": {"inputTokens": last}}
    return make_notification("thread/tokenUsage/updated", tokenUsage=usage, **ids)


def make_thread_response(thread_id):
    return {"id": 1, "result": {"thread": {"id": thread_id}, "model": "gpt-5.5", "cwd": "/w"}}


def make_thread_notification(thread_id, **fields):
    return {"method": "thread/started", "params": {"thread": {"id": thread_id, **fields}}}


def make_raw_call(name="exec_command", **arguments):
    item = {"type": "function_call", "name": name, "call_id": "i"}
    item["arguments"] = json.dumps({"cmd": "pytest -q", **arguments})
    return make_notification("rawResponseItem/completed", item=item)


def make_command_request(**params):
    defaults = {"command": "/bin/bash -lc 'pytest -q'", "cwd": "/w", "environmentId": "local"}
    return make_request(COMMAND_APPROVAL, **defaults | params)


def make_file_change(path, move_path=None, **ids):
    change = {"path": path, "kind": {"type": "update", "move_path": move_path}, "diff": "-a\n+b"}
    return make_item_event("started", "fileChange", changes=[change], **ids)


OPEN = make_thread_response("main")
START = make_turn_event("started")
END = make_turn_event("completed", status="completed")


def read_single_turn(*messages):
    [turn] = read_turns(Codex(), [OPEN, START, *messages, END])
    return turn


def open_request(*messages):
    """Return an adapter that has read `messages` in a turn, and the request that they open."""
    adapter = Codex()
    [request] = get_opened_requests(feed_lines(adapter, OPEN, START, *messages))
    return adapter, request


def read_action(*messages):
    adapter, request = open_request(*messages)
    return adapter.get_action(request.request_id)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"jsonrpc": "2.0", "method": "initialize", "params": {"clientInfo": {}}}, Codex),
        ({"id": 1, "result": {"userAgent": "a", "codexHome": "/h"}}, Codex),
        (START, Codex),
        (
            {
                "jsonrpc": "2.0",
                "method": "initialize",
                "params": {"clientInfo": {}, "protocolVersion": 1},
            },
            ACP,
        ),
    ],
)
def test_detects_either_side(message, expected):
    assert detect(json.dumps(message)) is expected


@pytest.mark.parametrize(
    ("item_type", "method", "field"),
    [
        ("agentMessage", "agentMessage/delta", "text"),
        ("commandExecution", "commandExecution/outputDelta", "aggregatedOutput"),
    ],
)
@pytest.mark.parametrize("deltas", [[], ["a"], ["a", "a", "b"]])
def test_completed_item_adds_only_unstreamed_text(item_type, method, field, deltas):
    turn = read_single_turn(
        make_item_event("started", item_type),
        *(make_delta(method, delta) for delta in deltas),
        make_item_event("completed", item_type, **{field: "aab"}),
    )
    assert summarize_items(turn)[0][1:] == ("completed", "aab")
    assert [item.snapshot.summary for item in turn.items.values()] == [None]


def test_unstreamed_start_of_output_is_kept_and_flagged():
    streamed = "line\n" * 100
    turn = read_single_turn(
        make_item_event("started", "commandExecution"),
        make_delta("commandExecution/outputDelta", streamed),
        make_item_event("completed", "commandExecution", aggregatedOutput=f"first\n{streamed}"),
    )
    [item] = turn.items.values()
    assert item.texts["command_output"] == f"{streamed}first\n"
    assert item.snapshot.summary == "The agent sent the start of this output last."


def test_session_with_both_sides():
    adapter = Codex()
    [turn] = read_turns(adapter, load_messages("codex-app-server"))
    assert summarize_items(turn) == [
        ("user_message", "completed", "Fix the cache test."),
        ("command_execution", "completed", "12 passed\n"),
        ("file_change", "failed", "/home/dev/shop/cache.py\n-key = path\n+key = path, locale\n"),
        ("assistant_message", "completed", "The tests pass."),
    ]
    assert len(turn.requests) == 2
    assert adapter.usage == Usage(
        input_tokens=200, cache_read_tokens=1000, output_tokens=40, duration_ms=900
    )


def test_reasoning_has_separate_streams_and_paragraphs():
    turn = read_single_turn(
        make_item_event("started", "reasoning"),
        make_delta("reasoning/summaryTextDelta", "A", summaryIndex=0),
        make_delta("reasoning/textDelta", "C", contentIndex=0),
        make_delta("reasoning/summaryTextDelta", "B", summaryIndex=1),
        make_item_event("completed", "reasoning", summary=["A", "B"], content=["C"]),
    )
    [item] = turn.items.values()
    assert dict(item.texts) == {"reasoning_summary": "A\nB", "reasoning_text": "C"}


@pytest.mark.parametrize(
    ("method", "index_key"),
    [("reasoning/summaryTextDelta", "summaryIndex"), ("reasoning/textDelta", "contentIndex")],
)
@pytest.mark.parametrize(("indexes", "expected"), [([0, 0, 1], "AB\nC"), ([1, 2, 2], "A\nBC")])
def test_newline_precedes_each_paragraph_but_the_first(method, index_key, indexes, expected):
    deltas = [
        make_delta(method, delta, **{index_key: index})
        for delta, index in zip("ABC", indexes, strict=True)
    ]
    turn = read_single_turn(make_item_event("started", "reasoning"), *deltas)
    assert [text for _, _, text in summarize_items(turn)] == [expected]


def test_reasoning_without_deltas_has_its_summary():
    turn = read_single_turn(make_item_event("completed", "reasoning", summary=["A", "B"]))
    [item] = turn.items.values()
    assert item.texts == {"reasoning_summary": "A\nB"}


@pytest.mark.parametrize(
    ("kind", "diff", "expected_changes", "expected_diff"),
    [
        ({"type": "add"}, "x\n", {"a": "created"}, "+x\n"),
        ({"type": "delete"}, "x\n", {"a": "deleted"}, "-x\n"),
        ({"type": "update"}, "-x\n+y", {"a": "modified"}, "-x\n+y\n"),
        ({"type": "update", "move_path": "/w/b"}, "", {"a": "deleted", "b": "renamed"}, ""),
    ],
)
def test_file_change_has_its_kind_and_diff(kind, diff, expected_changes, expected_diff):
    changes = [{"path": "/w/a", "kind": kind, "diff": diff}]
    turn = read_single_turn(make_item_event("completed", "fileChange", changes=changes))
    [item] = turn.items.values()
    change_kinds = {change.path: change.change_kind for change in item.snapshot.details.changes}
    assert change_kinds == expected_changes
    assert item.texts == {"file_change_output": f"/w/a\n{expected_diff}"}


def test_retry_cancels_partial_message():
    error = {"message": "Reconnecting", "additionalDetails": "Stream closed"}
    turn = read_single_turn(
        make_item_event("started", "agentMessage"),
        make_delta("agentMessage/delta", "Hel"),
        make_notification("error", error=error, willRetry=True),
        make_item_event("completed", "agentMessage", text="Hello"),
    )
    assert [item[1:] for item in summarize_items(turn)] == [
        ("canceled", "Hel"),
        ("completed", "Hello"),
    ]
    assert turn.diagnostics[0].message == "Reconnecting\nStream closed"


def test_retry_keeps_completed_message():
    turn = read_single_turn(
        make_item_event("started", "agentMessage"),
        make_item_event("completed", "agentMessage", text="Hello"),
        make_notification("error", error={"message": "Reconnecting"}, willRetry=True),
    )
    assert summarize_items(turn) == [("assistant_message", "completed", "Hello")]


def test_plan_update_has_step_statuses():
    statuses = ["completed", "inProgress", "pending"]
    steps = [{"step": "Do", "status": status} for status in statuses]
    turn = read_single_turn(make_notification("turn/plan/updated", plan=steps))
    assert [step.status for step in turn.plan.steps] == ["completed", "in_progress", "pending"]


def test_plan_step_without_text_keeps_the_other_steps():
    steps = [{"step": "Test"}, {"status": "completed"}]
    turn = read_single_turn(make_notification("turn/plan/updated", plan=steps))
    assert [step.text for step in turn.plan.steps] == ["Test", ""]


@pytest.mark.parametrize(
    ("status", "outcome", "message"),
    [("interrupted", "canceled", None), ("failed", "failed", "No quota")],
)
def test_turn_status_decides_outcome(status, outcome, message):
    end = make_turn_event("completed", status=status, error={"message": "No quota"})
    [turn] = read_turns(Codex(), [START, end])
    error = turn.completion.error
    assert (turn.outcome, error and error.message) == (outcome, message)


def test_turn_without_an_end_fails_when_the_next_starts():
    second_turn = [make_turn_event(phase, turn_id="u2") for phase in ("started", "completed")]
    first, second = read_turns(Codex(), [OPEN, START, *second_turn])
    assert (first.completion.error.code, second.outcome) == ("cut_off", "completed")


def test_repeated_end_opens_no_turn():
    assert get_outcomes(convert_log(Codex(), [OPEN, START, END, END])) == ["completed"]


def test_turn_needs_no_id():
    log = [OPEN, {"method": "turn/started"}, make_turn_event("completed", turn_id=None)]
    assert get_outcomes(convert_log(Codex(), log)) == ["completed"]


def test_end_that_follows_finish_keeps_its_status_and_duration():
    adapter = Codex()
    convert_log(adapter, [OPEN, START])
    events = adapter.feed(make_turn_event("completed", status="interrupted", durationMs=900))
    assert (get_outcomes(events), adapter.turn_usage.duration_ms) == (["canceled"], 900)


@pytest.mark.parametrize(
    ("message", "label"),
    [
        (make_turn_event("completed", turn_id="u0"), "end of another turn"),
        (make_item_event("completed", "agentMessage", turn_id="u0", text="Old"), "late item"),
        (make_delta("agentMessage/delta", "Old", turn_id="u0"), "item/agentMessage/delta"),
        (
            make_notification("item/agentMessage/delta", itemId="unknown", delta="Hi"),
            "delta of no open item",
        ),
        (make_item_event("novel", "agentMessage", text="Hi"), "item/novel"),
        (make_notification("thread/novel", error="No"), "thread/novel"),
        (make_turn_event("started", "sub"), "other thread"),
        (make_delta("agentMessage/delta", "Hi", thread_id="sub"), "other thread"),
        (make_item_event("started", "commandExecution", "sub"), "other thread"),
        (make_item_event("completed", "reasoning", "sub", summary=["Hm"]), "other thread"),
        ({"id": 2}, "untyped"),
        ({"error": {"message": "No"}}, "untyped"),
    ],
)
def test_skipped_message_is_counted_and_has_no_event(message, label):
    adapter = Codex()
    feed_lines(adapter, OPEN, START, make_item_event("started", "agentMessage"))
    assert adapter.feed(message) == []
    assert adapter.left_out == {label: 1}


def test_only_turn_started_opens_a_turn():
    adapter = Codex()
    events = convert_log(
        adapter,
        [
            {"method": "configWarning", "params": {"summary": "Odd key"}},
            OPEN,
            {"id": 2, "error": {"code": -32600, "message": "Unknown thread"}},
            make_item_event("completed", "agentMessage", text="Early"),
            make_notification("turn/plan/updated", plan=[]),
            END,
        ],
    )
    assert sorted(get_notices(events)) == [("call_failed", "Unknown thread"), ("notice", "Odd key")]
    assert (len(events), adapter.model) == (2, "gpt-5.5")


def test_late_item_joins_no_turn():
    late_item = make_item_event("completed", "commandExecution", command="sleep 9")
    second_turn = [make_turn_event(phase, turn_id="u2") for phase in ("started", "completed")]
    second_turn.insert(1, late_item)
    turns = read_turns(Codex(), [START, END, late_item, *second_turn])
    assert [len(turn.items) for turn in turns] == [0, 0]


@pytest.mark.parametrize("inherited", [[], [make_usage(900, 300, turn_id="u0")]])
def test_inherited_tokens_are_not_counted(inherited):
    adapter = Codex()
    updates = [make_usage(910, 10), make_usage(910, 10), make_usage(930, 20)]
    sub_agent_update = make_usage(5000, 5000, thread_id="sub")
    read_turns(adapter, [OPEN, *inherited, START, *updates, sub_agent_update, END])
    assert adapter.usage == Usage(input_tokens=30, cache_read_tokens=0, output_tokens=0)


@pytest.mark.parametrize(
    ("update", "expected_tokens"),
    [
        (make_usage(900, 300, turn_id="u0"), 10),
        (make_notification("thread/tokenUsage/updated"), 10),
        (make_notification("thread/tokenUsage/updated", tokenUsage={}), 10),
        (
            make_notification(
                "thread/tokenUsage/updated", tokenUsage={"total": {"inputTokens": 900}}
            ),
            910,
        ),
    ],
    ids=["earlier turn", "no usage", "no total", "only a total"],
)
def test_first_usage_update_counts_only_with_a_total_of_this_turn(update, expected_tokens):
    adapter = Codex()
    read_turns(adapter, [OPEN, START, update, make_usage(910, 10), END])
    assert adapter.usage.input_tokens == expected_tokens


@pytest.mark.parametrize("fields", [{"parentThreadId": "main"}, {"source": {"subAgent": "review"}}])
def test_sub_agent_neither_starts_nor_ends_turns(fields):
    sub_agent_turn = [
        make_thread_notification("sub", **fields),
        make_turn_event("started", "sub"),
        make_item_event("completed", "agentMessage", "sub", text="Report"),
        make_turn_event("completed", "sub"),
    ]
    answer = make_item_event("completed", "agentMessage", text="Done")
    [turn] = read_turns(Codex(), [OPEN, START, *sub_agent_turn, answer, END, *sub_agent_turn])
    assert (turn.session_id, turn.answer, len(turn.items)) == ("main", "Done", 1)


def test_sub_agent_message_is_progress_only_during_a_turn():
    early, report = (
        make_item_event("completed", "agentMessage", "sub", text=text)
        for text in ("Early", "Report")
    )
    events = convert_log(Codex(), [OPEN, early, START, report, END])
    [progress] = get_payloads(events, "progress.updated")
    assert (progress.progress_id, progress.message) == ("sub", "Report")


def test_log_follows_each_thread_that_the_client_opens():
    fork_turn = [make_turn_event(phase, "fork") for phase in ("started", "completed")]
    turns = read_turns(Codex(), [OPEN, make_thread_response("fork"), START, END, *fork_turn])
    assert [turn.session_id for turn in turns] == ["main", "fork"]


def test_thread_that_opens_during_a_turn_does_not_take_it_over():
    answer = make_item_event("completed", "agentMessage", text="Done")
    turn = read_single_turn(make_thread_response("fork"), answer)
    assert (turn.outcome, turn.answer) == ("completed", "Done")


def test_live_session_keeps_its_thread_when_another_opens():
    harness = connect_driver("codex")
    harness.receive(make_thread_notification("other"))
    assert harness.driver.binding == make_binding("s")


def test_warning_before_the_first_turn_belongs_to_the_opened_thread():
    [event] = feed_lines(Codex(), OPEN, make_notification("warning", message="Slow"))
    assert (event.session_id, event.payload.message) == ("main", "Slow")


@pytest.mark.parametrize("result", [{"thread": {"id": "other"}}, {"model": "gpt-6"}])
def test_response_opens_a_thread_only_with_its_model(result):
    adapter = Codex()
    other_turn = [make_turn_event(phase, "other") for phase in ("started", "completed")]
    assert read_turns(adapter, [OPEN, {"id": 2, "result": result}, *other_turn]) == []
    assert adapter.model == "gpt-5.5"


@pytest.mark.parametrize(
    ("messages", "expected_path"),
    [
        ([make_thread_notification("main", cwd="/w/old")], "a"),
        ([make_thread_notification("main", cwd="/w/old"), OPEN], "old/a"),
        ([OPEN, make_thread_notification("main", cwd="/w/old")], "old/a"),
    ],
)
def test_cwd_of_the_response_overrides_that_of_the_thread(messages, expected_path):
    command = make_item_event("completed", "commandExecution", cwd="/w/old/a")
    event = feed_lines(Codex(), *messages, START, command)[-1]
    assert event.payload.details.working_path == expected_path


@pytest.mark.parametrize(
    ("decision", "expected"),
    [("approved", "accept"), ("denied", "decline"), ("canceled", "cancel")],
)
def test_approval_reply_allows_one_call(decision, expected):
    adapter, request = open_request(make_command_request())
    reply = json.loads(adapter.answer(make_approval_resolution(request, decision)))
    assert reply == {"jsonrpc": "2.0", "id": 0, "result": {"decision": expected}}


def test_plain_command_stays_in_sandbox():
    action = read_action(make_raw_call(), make_command_request())
    assert action == CommandAction(command="pytest -q", cwd="/w", escapes_sandbox=False)


@pytest.mark.parametrize(
    ("raw_calls", "params"),
    [
        ([], {}),
        ([make_raw_call(sandbox_permissions="require_escalated")], {}),
        ([make_raw_call(sandbox_permissions="require_escalated"), make_raw_call()], {}),
        ([make_raw_call(additional_permissions={"network": {"enabled": True}})], {}),
        ([make_raw_call("novel_tool")], {}),
        ([make_raw_call()], {"thread_id": "sub"}),
        ([make_raw_call()], {"reason": "May I?"}),
        ([make_raw_call()], {"approvalId": "sandbox-retry:1"}),
        ([make_raw_call()], {"networkApprovalContext": {"host": "example.com"}}),
        ([make_raw_call()], {"additionalPermissions": {}}),
    ],
)
def test_command_escapes_sandbox_unless_proven_plain(raw_calls, params):
    assert read_action(*raw_calls, make_command_request(**params)).escapes_sandbox


@pytest.mark.parametrize(
    "messages",
    [
        [make_command_request(kind="writeStdin")],
        [make_command_request(command=None)],
        [make_command_request(environmentId="remote")],
        [make_request(FILE_CHANGE_APPROVAL)],
        [make_file_change("/w/a"), make_request(FILE_CHANGE_APPROVAL, grantRoot="/")],
        [make_file_change("a"), make_request(FILE_CHANGE_APPROVAL)],
        [make_file_change("/w/a", "/w/../b"), make_request(FILE_CHANGE_APPROVAL)],
        [make_file_change("/w/a", 7), make_request(FILE_CHANGE_APPROVAL)],
        [make_file_change("/w/a", thread_id="sub"), make_request(FILE_CHANGE_APPROVAL)],
    ],
)
def test_uncertain_action_is_tool_action(messages):
    assert read_action(*messages).kind == "tool"


@pytest.mark.parametrize("thread_id", ["main", "sub"])
def test_rename_names_both_paths(thread_id):
    adapter, request = open_request(
        make_file_change("/w/old.py", "/w/src/new.py", thread_id=thread_id),
        make_request(FILE_CHANGE_APPROVAL, thread_id=thread_id),
    )
    expected = FileChangeAction(paths=("/w/old.py", "/w/src/new.py"))
    assert adapter.get_action(request.request_id) == expected
    assert request.prompt == "Allow this?\nrename /w/old.py to /w/src/new.py"


def test_sub_agent_request_after_the_turn_gets_its_own_turn():
    adapter = Codex()
    events = feed_lines(adapter, OPEN, START, END, make_command_request(thread_id="sub"))
    [request] = get_opened_requests(events)
    adapter.answer(make_approval_resolution(request, "denied"))
    assert get_outcomes(adapter.flush()) == ["completed"]


@pytest.mark.parametrize(
    ("message", "is_closed"),
    [
        (make_notification("serverRequest/resolved", requestId=0), True),
        (make_notification("serverRequest/resolved", requestId=1), False),
        ({"jsonrpc": "2.0", "id": 0, "result": {"decision": "decline"}}, True),
        ({"id": 0, "result": {"turnId": "u1"}}, False),
    ],
)
def test_request_closes_on_its_reply_or_resolution(message, is_closed):
    adapter, _ = open_request(make_command_request())
    adapter.feed(message)
    assert (adapter.pending_request is None) is is_closed


def test_mcp_call_approval_is_tool_action():
    meta = {"codex_approval_kind": "mcp_tool_call", "tool_name": "get", "tool_params": {"id": 7}}
    adapter, request = open_request(
        make_item_event(
            "started", "mcpToolCall", server="tickets", tool="get", arguments={"id": 7}
        ),
        make_request(ELICITATION, serverName="tickets", _meta=meta),
    )
    expected = ToolAction(server="tickets", name="get", input={"id": 7})
    assert adapter.get_action(request.request_id) == expected
    reply = json.loads(adapter.answer(make_approval_resolution(request, "denied")))
    assert reply["result"] == {"action": "decline"}
    assert adapter.feed(make_item_event("completed", "mcpToolCall"))[-1].payload.status == "failed"


def test_mcp_form_is_elicitation():
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    adapter, request = open_request(
        make_request(ELICITATION, message="How many?", requestedSchema=schema)
    )
    answer = {"fieldId": "count", "kind": "text", "value": "3"}
    reply = json.loads(adapter.answer(make_elicitation_resolution(request, answer)))
    assert reply["result"] == {"action": "accept", "content": {"count": 3}}


def test_questions_are_elicitation():
    options = [{"label": "Red"}, {"label": "Blue"}]
    question = {"id": "color", "question": "Which?", "options": options, "isOther": True}
    adapter, request = open_request(
        make_request("item/tool/requestUserInput", questions=[question])
    )
    assert (request.prompt, request.fields[0].allow_other) == ("Which?", True)
    answer = {"fieldId": "color", "kind": "choice", "values": ["Blue"]}
    reply = json.loads(adapter.answer(make_elicitation_resolution(request, answer)))
    assert reply["result"] == {"answers": {"color": {"answers": ["Blue"]}}}


def test_finished_tool_calls_of_a_sub_agent_are_items_of_the_turn():
    log = [
        OPEN,
        make_thread_response("fork"),
        START,
        make_item_event("started", "commandExecution", command="ls"),
        make_item_event("started", "commandExecution", "sub", command="pwd"),
        make_item_event("completed", "commandExecution", "sub", aggregatedOutput="/w"),
        make_item_event("completed", "userMessage", "sub", text="Task"),
        make_item_event("completed", "commandExecution", "fork", aggregatedOutput="fork"),
        make_item_event("started", "commandExecution", "sub", id="unfinished", command="make"),
        make_item_event("completed", "commandExecution", command="ls", aggregatedOutput="a"),
        END,
        make_item_event("completed", "commandExecution", "sub", id="unfinished"),
    ]
    [turn] = read_turns(Codex(), log)
    assert summarize_items(turn) == [
        ("command_execution", "completed", "a"),
        ("command_execution", "completed", "/w"),
    ]


@pytest.mark.parametrize(
    ("message", "expected_model"),
    [
        (make_request("turn/start", model="gpt-6"), "gpt-6"),
        (make_request("turn/start"), "gpt-5.5"),
        (make_notification("model/rerouted", toModel="gpt-6"), "gpt-6"),
        (make_notification("thread/settings/updated", threadSettings={"model": "gpt-6"}), "gpt-6"),
        (make_notification("thread/settings/updated", threadSettings={}), "gpt-5.5"),
        (make_notification("model/rerouted", "sub-agent", toModel="gpt-6"), "gpt-5.5"),
    ],
)
def test_model_changes_only_when_the_main_thread_names_another(message, expected_model):
    adapter = Codex()
    read_turns(adapter, [OPEN, START, message, END])
    assert adapter.model == expected_model


def test_started_notification_opens_a_thread():
    started = make_thread_notification("other")
    other_turn = [make_turn_event(phase, "other") for phase in ("started", "completed")]
    turns = read_turns(Codex(), [OPEN, START, END, started, *other_turn])
    assert [turn.session_id for turn in turns] == ["main", "other"]


@pytest.mark.parametrize(
    ("error", "expected"), [("No program", [("mcp_server_failed", "No program")]), (None, [])]
)
def test_mcp_server_failure_is_a_warning(error, expected):
    status = make_notification("mcpServer/startupStatus/updated", error=error)
    assert get_notices(convert_log(Codex(), [OPEN, START, status, END])) == expected


@pytest.mark.parametrize("item_type", ["enteredReviewMode", "exitedReviewMode"])
def test_review_item_has_its_text(item_type):
    turn = read_single_turn(make_item_event("completed", item_type, review="The last commit"))
    [item] = turn.items.values()
    details = item.snapshot.details
    text = details.target if item_type == "enteredReviewMode" else details.report
    assert text == "The last commit"


def test_invalid_form_is_counted_and_opens_no_request():
    adapter = Codex()
    request = make_request(ELICITATION, requestedSchema={"properties": 7})
    assert get_opened_requests(feed_lines(adapter, OPEN, START, request)) == []
    assert adapter.left_out[ELICITATION] == 1


def test_command_with_unbalanced_quotes_is_shown_whole():
    command = "/bin/bash -lc 'ls"
    assert read_action(make_command_request(command=command)).command == command
