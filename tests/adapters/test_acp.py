import json

import pytest

import agentproto as ap
from agentproto.adapters import ACP, Usage

from .acp_lines import (
    make_chunk,
    make_content,
    make_error_response,
    make_permission_request,
    make_prompt,
    make_response,
    make_rpc,
    make_stop_response,
    make_tool_call,
    make_tool_update,
    make_update,
)
from .support import (
    convert_log,
    feed_lines,
    get_item_texts,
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

LOG = load_messages("acp")
OK = {"type": "text", "text": "ok"}
TOKENS = {"inputTokens": 10, "cachedReadTokens": 4, "outputTokens": 5, "thoughtTokens": 2}


def is_from_client(message):
    is_call = message.get("method") in ("initialize", "session/new", "session/prompt")
    is_reply = {"outcome", "action"} & message.get("result", {}).keys()
    return is_call or is_reply or message.get("method") == "session/cancel"


@pytest.mark.parametrize("both_sides", [True, False])
def test_a_session(both_sides):
    adapter = ACP(cwd=None if both_sides else "/home/dev/shop")
    first, second = read_turns(adapter, [m for m in LOG if both_sides or not is_from_client(m)])
    assert summarize_items(first) == [
        *([("user_message", "completed", "Fix the test.")] if both_sides else []),
        ("reasoning", "completed", "Tests first."),
        ("assistant_message", "completed", "I will run them."),
        ("command_execution", "failed", "1 failed\n"),
        ("file_change", "failed", "-key = (path,)\n+key = (path, locale)\nRejected."),
        ("assistant_message", "completed", "I left the file alone."),
    ]
    command, edit, form = first.requests
    assert (command.subject.title, edit.subject.kind) == ("pytest -q", "file_change")
    assert [field.kind for field in form.fields] == ["choice", "text"]
    assert first.items["c2"].snapshot.details.changes[0].path == "src/cache.py"
    assert first.plan.steps[0].priority == "high"
    assert (second.outcome, second.items["c3"].snapshot.status) == ("canceled", "canceled")
    assert (adapter.model, adapter.usage.cost_usd) == ("example-model", 0.01)
    assert adapter.left_out["late tool_call_update"] == 1


@pytest.mark.parametrize(
    ("total", "input_tokens", "output_tokens"), [(15, 6, 5), (19, 10, 5), (21, 10, 7)]
)
def test_no_token_counts_twice(total, input_tokens, output_tokens):
    adapter = ACP()
    read_turns(adapter, [make_stop_response(1, usage=TOKENS | {"totalTokens": total})])
    assert adapter.usage == Usage(
        input_tokens=input_tokens, cache_read_tokens=4, output_tokens=output_tokens
    )


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ([make_prompt(1), make_error_response(1)], ["failed"]),
        ([make_chunk("Hi"), make_error_response(1)], ["failed"]),
        ([make_chunk("Hi"), make_permission_request(1), make_error_response(1)], ["failed"]),
        ([make_prompt(1), make_error_response(1, -32800)], ["canceled"]),
        ([make_prompt(1), make_rpc("session/cancel"), make_error_response(1)], ["canceled"]),
        (
            [make_prompt(1), make_error_response(2), make_stop_response(1, "max_tokens")],
            ["completed"],
        ),
        (
            [
                make_prompt(1),
                make_rpc("fs/read_text_file", 1),
                make_error_response(1, -32002),
                make_stop_response(1),
            ],
            ["completed"],
        ),
        ([make_prompt(1), make_rpc("fs/read_text_file", 1), make_error_response(1)], ["failed"]),
        (
            [
                make_prompt(1),
                make_prompt(2),
                make_stop_response(1),
                make_chunk("Hi"),
                make_stop_response(2),
            ],
            ["failed", "completed"],
        ),
        ([make_stop_response(1, "cancelled"), make_tool_call(status="failed")], ["canceled"]),
        (
            [make_stop_response(1, "cancelled"), make_tool_call(), make_stop_response(2)],
            ["canceled", "completed"],
        ),
        ([make_error_response(1)], []),
        (
            [
                {"id": 1, "result": {"sessionId": "s"}},
                make_error_response(2, -32601),
                make_stop_response(3),
            ],
            ["completed"],
        ),
    ],
)
def test_how_turns_end(log, expected):
    assert [turn.outcome for turn in read_turns(ACP(), log)] == expected


@pytest.mark.parametrize("both_sides", [True, False])
def test_history_is_not_taken_for_the_answer(both_sides):
    history = [
        make_chunk("One?", "user"),
        make_chunk("1"),
        make_chunk("Two?", "user"),
        make_chunk("2"),
    ]
    log = [
        make_rpc("session/load", 1),
        *history,
        {"id": 1, "result": None},
        make_prompt(2),
        make_chunk("3"),
    ]
    log = [m for m in log if both_sides or m.get("method") in (None, "session/update")]
    read = read_turns(ACP(), [*log, make_stop_response(2)])
    assert [(get_item_texts(turn), turn.outcome) for turn in read] == [
        ([text], "completed") for text in "123"
    ]


@pytest.mark.parametrize("session_id", [None, "b"])
def test_sessions_interleave(session_id):
    log = [
        make_prompt(1, "a"),
        make_prompt(2, "b"),
        make_chunk("A", session="a"),
        make_chunk("B", session="b"),
    ]
    first, second = read_turns(
        ACP(session_id=session_id),
        [*log, make_stop_response(1), make_stop_response(2, "cancelled")],
    )
    assert (get_item_texts(first), first.outcome) == (["A"], "completed")
    assert (get_item_texts(second), second.outcome) == (["B"], "canceled")


def test_a_sub_agents_text_is_not_the_answer():
    child = make_update("subagent_update", title="Look")
    child["params"]["update"]["sessionId"] = "child"
    [turn] = read_turns(
        ACP(),
        [
            make_prompt(1),
            child,
            make_chunk("No", session="child"),
            make_chunk("Hi"),
            make_stop_response(1),
        ],
    )
    assert (get_item_texts(turn), turn.progress["child"].message) == (["Hi"], "No")


@pytest.mark.parametrize(
    "final_line",
    [
        [
            make_tool_call(
                status="completed", rawOutput={"stdout": "o", "stderr": "k", "exitCode": 2}
            )
        ],
        [make_tool_call(status="completed", rawOutput={"content": [OK], "exitCode": 2})],
        [
            make_tool_call(
                status="failed", rawOutput={"exit": 2}, content=[{"content": {"resource": OK}}]
            )
        ],
        [
            make_tool_call(
                status="failed",
                rawOutput={"exit": 2},
                _meta={"terminal_output_delta": {"data": "ok"}},
            )
        ],
        [
            make_tool_call(status="in_progress", content=[{"content": OK}]),
            make_tool_call("tool_call_update", status="completed", rawOutput={"exit": 2}),
        ],
        [make_tool_call(status="completed", rawOutput={"aggregated_output": "ok", "exit_code": 2})],
        [
            make_tool_call("tool_call_update", _meta={"terminal_output": {"data": "o"}}),
            make_tool_call("tool_call_update", _meta={"terminal_output": {"data": "k"}}),
            make_tool_call(
                "tool_call_update", status="failed", _meta={"terminal_exit": {"exit_code": 2}}
            ),
        ],
        [
            make_tool_call("tool_call_update", content=[{"type": "terminal", "terminalId": "t"}]),
            make_rpc("terminal/output", 9, terminalId="t"),
            {"id": 9, "result": {"output": "ok", "exitStatus": {"exitCode": 2}}},
            make_tool_call("tool_call_update", status="completed"),
        ],
    ],
)
def test_where_agents_put_output_and_exit_codes(final_line):
    description_lines = [{"type": "content", "content": {"type": "text", "text": "Not output"}}]
    start = make_tool_call(
        kind="execute", rawInput={"command": ["sh", "-c", "a b"]}, content=description_lines
    )
    [turn] = read_turns(ACP(), [start, *final_line, make_stop_response(1)])
    details = turn.items["c"].snapshot.details
    assert summarize_items(turn) == [("command_execution", "failed", "ok")]
    assert (details.command_summary, details.exit_code) == ("sh -c 'a b'", 2)


ONCE_AND_ALWAYS = ("allow_always", "allow_once", "reject_always", "reject_once")


@pytest.mark.parametrize(
    ("decision", "kinds", "outcome"),
    [
        ("approved", ONCE_AND_ALWAYS, {"outcome": "selected", "optionId": "allow_once"}),
        ("denied", ONCE_AND_ALWAYS, {"outcome": "selected", "optionId": "reject_once"}),
        ("denied", ("allow_once", "reject_always"), {"outcome": "cancelled"}),
        ("canceled", ONCE_AND_ALWAYS, {"outcome": "cancelled"}),
    ],
)
@pytest.mark.parametrize("key", [0, "0"])
def test_a_decision_is_for_one_call(decision, kinds, outcome, key):
    adapter = ACP()
    [request] = get_opened_requests(adapter.feed(make_permission_request(key, *kinds)))
    reply = json.loads(adapter.answer(make_approval_resolution(request, decision)))
    assert reply == {"jsonrpc": "2.0", "id": key, "result": {"outcome": outcome}}
    finished = adapter.feed(make_tool_call("tool_call_update", status="completed"))[-1]
    assert finished.payload.status == ("completed" if decision == "approved" else "failed")


def test_an_approval_never_becomes_always():
    adapter = ACP()
    [request] = get_opened_requests(
        adapter.feed(make_permission_request(1, "allow_always", "reject_once"))
    )
    with pytest.raises(ap.AgentProtocolValidationError, match="just once"):
        adapter.answer(make_approval_resolution(request, "approved"))
    assert b"reject_once" in adapter.answer(make_approval_resolution(request, "denied"))


def test_a_form_is_answered_in_its_own_types():
    properties = {
        "count": {"type": "integer"},
        "sure": {"type": "boolean"},
        "tags": {"type": "array", "items": {"anyOf": [{"const": "a", "title": "A"}]}},
    }
    adapter = ACP()
    form = {"properties": properties}
    [request] = get_opened_requests(
        adapter.feed(make_rpc("elicitation/create", 1, requestedSchema=form))
    )
    count = {"fieldId": "count", "kind": "text", "value": "3.5"}
    with pytest.raises(ap.AgentProtocolValidationError, match="a whole number"):
        adapter.answer(make_elicitation_resolution(request, count))
    confirmation = {"fieldId": "sure", "kind": "boolean", "value": False}
    tags = {"fieldId": "tags", "kind": "choice", "values": ["a"]}
    reply = json.loads(
        adapter.answer(
            make_elicitation_resolution(request, count | {"value": "3"}, confirmation, tags)
        )
    )
    content = {"count": 3, "sure": False, "tags": ["a"]}
    assert reply["result"] == {"action": "accept", "content": content}


def test_a_url_to_visit_is_an_approval():
    adapter = ACP()
    request_line = make_rpc(
        "elicitation/create", 1, message="Sign in", url="https://example.com/in"
    )
    [request] = get_opened_requests(adapter.feed(request_line))
    assert request.prompt == "Sign in\nhttps://example.com/in"
    assert json.loads(adapter.answer(make_approval_resolution(request, "denied")))["result"] == {
        "action": "cancel"
    }


@pytest.mark.parametrize("reply", [{}, {"usage": {"totalTokens": 10, "outputTokens": 10}}])
def test_tokens_can_come_as_updates(reply):
    adapter = ACP()
    usage_update = make_update(
        "token_usage", model="m", usage={"totalTokens": 5, "outputTokens": 5}
    )
    read_turns(
        adapter, [make_prompt(1), usage_update, usage_update, make_stop_response(1, **reply)]
    )
    assert (adapter.model, adapter.usage) == ("m", Usage(output_tokens=10))
    assert adapter.turn_usage == adapter.usage


def test_a_hunk_that_only_adds_lines_makes_no_new_file():
    hunks = [{"type": "diff", "path": "a", "oldText": old, "newText": "y"} for old in ("x", None)]
    hunks.append({"type": "diff", "path": "b", "oldText": "", "newText": "y"})
    [turn] = read_turns(
        ACP(),
        [make_tool_call(kind="edit", status="completed", content=hunks), make_stop_response(1)],
    )
    changes = turn.items["c"].snapshot.details.changes
    assert [change.change_kind for change in changes] == ["modified", "created"]


def test_an_empty_chunk_splits_no_message_and_starts_no_turn():
    empty = make_update("agent_thought_chunk", content={"type": "text", "text": ""})
    [turn] = read_turns(
        ACP(), [make_chunk("H"), empty, make_chunk("i"), make_stop_response(1), empty]
    )
    assert summarize_items(turn) == [("assistant_message", "completed", "Hi")]


@pytest.mark.parametrize(
    ("reason", "status"),
    [("end_turn", "completed"), ("cancelled", "canceled"), ("error", "failed")],
)
def test_how_a_sub_agent_ends(reason, status):
    child = make_update("subagent_update", state={"state": "idle", "stopReason": reason})
    child["params"]["update"]["sessionId"] = "child"
    [turn] = read_turns(ACP(), [make_prompt(1), child, make_stop_response(1)])
    assert turn.items["child"].snapshot.status == status


COMMAND = make_tool_call(
    kind="execute", status="pending", rawInput={"command": "make", "description": "Build"}
)


def get_deltas_per_update(*log):
    """Return the text that each update in `log` immediately emits for a command."""
    adapter = ACP()
    adapter.feed(COMMAND)
    return ["".join(p.delta for p in get_payloads(adapter.feed(m), "content.delta")) for m in log]


def test_a_commands_output_comes_as_it_is_printed():
    first = make_tool_update(status="in_progress", content=make_content("1\n"))
    done = make_tool_update(status="completed")
    assert get_deltas_per_update(
        first, first, make_tool_update(content=make_content("1\n2\n")), done
    ) == ["1\n", "", "2\n", ""]
    assert get_deltas_per_update(
        first, make_tool_update(status="completed", rawOutput={"output": "1\n2\n"})
    ) == [
        "1\n",
        "2\n",
    ]
    assert get_deltas_per_update(first, make_tool_update(status="completed", rawOutput="Done")) == [
        "1\n",
        "",
    ]
    assert get_deltas_per_update(make_tool_update(content=make_content("Build")), done) == ["", ""]
    assert get_deltas_per_update(make_tool_update(content=make_content("Maybe")), done) == [
        "",
        "Maybe",
    ]
    assert get_deltas_per_update(
        make_tool_update(status="completed", content=make_content("Build"))
    ) == ["Build"]
    assert get_deltas_per_update(
        make_tool_update(status="in_progress", content=make_content("```sh\n1\n```")),
        make_tool_update(status="failed", content=make_content("```\n1\n2\n```")),
    ) == ["1", "\n2"]
    delta = make_tool_update(_meta={"terminal_output": {"data": "1"}})
    assert get_deltas_per_update(
        delta, delta, make_tool_update(status="completed", content=make_content("Two"))
    ) == [
        "1",
        "1",
        "",
    ]


def test_another_tools_output_is_what_it_last_said():
    log = [
        make_tool_call(kind="read"),
        make_tool_update(status="in_progress", content=make_content("Reading")),
    ]
    log += [
        make_tool_update(
            status="completed", content=make_content("```\nText\n```"), rawOutput={"exit": 1}
        )
    ]
    assert summarize_items(*read_turns(ACP(), [*log, make_stop_response(1)])) == [
        ("dynamic_tool_call", "completed", "```\nText\n```")
    ]


def test_a_call_that_never_ends_keeps_its_output():
    [turn] = read_turns(
        ACP(),
        [make_tool_call(), make_tool_update(content=make_content("So far")), make_stop_response(1)],
    )
    assert summarize_items(turn) == [("dynamic_tool_call", "canceled", "So far")]


TERMINAL = make_tool_update(content=[{"type": "terminal", "terminalId": "t"}, {}])


def test_a_terminal_of_the_client():
    def make_request_line(key, terminal="t", **result):
        return make_rpc("terminal/output", key, terminalId=terminal), make_response(key, **result)

    log = [
        COMMAND,
        TERMINAL,
        make_tool_call(toolCallId="other"),
        *make_request_line(1, output="1\n"),
        *make_request_line(2, "u", output="No"),
        *make_request_line(3, None, output="No"),
    ]
    log += [
        *make_request_line(4, output="1\n2\n", truncated=True),
        *make_request_line(5, exitCode=2),
        make_tool_update(status="completed", content=make_content("Two")),
    ]
    [turn] = read_turns(ACP(), [*log, make_stop_response(1)])
    details = turn.items["c"].snapshot.details
    assert summarize_items(turn) == [
        ("command_execution", "failed", "1\n2\n"),
        ("dynamic_tool_call", "canceled", ""),
    ]
    assert (details.exit_code, details.truncated) == (2, True)


@pytest.mark.parametrize(
    ("final_line", "text", "code", "summary"),
    [
        ({"status": "failed", "rawOutput": "Exit code 3\nno"}, "Exit code 3\nno", 3, None),
        ({"rawOutput": "Exit code 3"}, "Exit code 3", None, None),
        (
            {"status": "failed", "rawOutput": {"output": "Exit code 3", "exit": 4}},
            "Exit code 3",
            4,
            None,
        ),
        ({"rawOutput": {"metadata": {"exit": 0}}}, "", 0, None),
        ({"rawOutput": {"exit": 2**60}}, f'{{"exit":{2**60}}}', None, None),
        ({"rawOutput": {"exit": True}}, '{"exit":true}', None, None),
        ({"rawOutput": {"output": "ok", "exit": 1.5}}, "ok", None, None),
        (
            {"rawOutput": {"output": "9", "metadata": {"outputPath": "/t"}}},
            "9",
            None,
            "The agent cut this output. All of it is in /t",
        ),
        (
            {"content": make_content("Full output saved to: /t")},
            "Full output saved to: /t",
            None,
            "The agent cut this output. All of it is in /t",
        ),
        (
            {"content": make_content("9"), "rawOutput": "Full output saved to: /t"},
            "9",
            None,
            "The agent cut this output. All of it is in /t",
        ),
    ],
)
def test_how_a_command_ends(final_line, text, code, summary):
    [turn] = read_turns(
        ACP(),
        [COMMAND, make_tool_update(**{"status": "completed"} | final_line), make_stop_response(1)],
    )
    item = turn.items["c"]
    assert (
        item.text("command_output"),
        item.snapshot.details.exit_code,
        item.snapshot.summary,
    ) == (text, code, summary)


IMAGE = {"type": "image"}


@pytest.mark.parametrize(
    "fields",
    [
        {"rawOutput": [OK, IMAGE]},
        {"rawOutput": [OK, IMAGE], "content": [{"content": OK}, {"content": IMAGE}]},
    ],
)
def test_a_picture_is_counted_once(fields):
    adapter = ACP()
    [turn] = read_turns(
        adapter, [make_tool_call(status="completed", **fields), make_stop_response(1)]
    )
    assert (summarize_items(turn)[0][2], adapter.left_out) == ("ok", {"content/image": 1})


def make_change_details(path, change_kind):
    return {"changes": [{"path": path, "changeKind": change_kind}]}


DIFF = {"type": "diff", "path": "a", "oldText": "x", "newText": "y"}


@pytest.mark.parametrize(
    ("fields", "kind", "details"),
    [
        (
            {"rawInput": {"cmd": "ls", "workdir": "a"}},
            "command_execution",
            {"commandSummary": "ls", "workingPath": "a"},
        ),
        (
            {"kind": "other", "rawInput": {"command": "ls"}},
            "command_execution",
            {"commandSummary": "ls"},
        ),
        (
            {"kind": "execute", "rawInput": "ls", "title": "List"},
            "command_execution",
            {"commandSummary": "ls"},
        ),
        ({"kind": "execute", "title": "ls"}, "command_execution", {"commandSummary": "ls"}),
        ({"kind": "execute"}, "command_execution", None),
        (
            {"kind": "read", "rawInput": {"command": "x"}},
            "dynamic_tool_call",
            {"toolName": "read", "actionSummary": '{"command":"x"}'},
        ),
        (
            {"kind": "read", "name": "cat", "title": "Look"},
            "dynamic_tool_call",
            {"toolName": "cat", "actionSummary": "Look"},
        ),
        ({"kind": "fetch", "rawInput": {"url": "u"}}, "web_search", {"actionSummary": "u"}),
        (
            {"kind": "edit", "locations": [{"path": "a"}]},
            "file_change",
            make_change_details("a", "modified"),
        ),
        (
            {"kind": "move", "rawInput": {"filePath": "a"}},
            "file_change",
            make_change_details("a", "renamed"),
        ),
        (
            {"kind": "delete", "content": [{"type": "diff", "path": "a"}]},
            "file_change",
            make_change_details("a", "deleted"),
        ),
        (
            {"content": [DIFF], "locations": [{"path": "b"}]},
            "file_change",
            make_change_details("a", "modified"),
        ),
    ],
)
def test_a_patch_keeps_what_it_does_not_name(fields, kind, details):
    for log in (
        [make_tool_call(**fields), make_tool_update()],
        [make_tool_call(), make_tool_update(**fields)],
    ):
        item = read_turns(ACP(), log)[0].items["c"].snapshot
        assert (item.item_kind, ap.to_dict(item).get("details"), item.title) == (
            kind,
            details,
            fields.get("title"),
        )


def test_a_long_command_is_written_once_however_its_call_changes():
    command = {"command": "x" * 2001}
    log = [
        make_tool_call(rawInput=command),
        make_tool_update(title="Build"),
        make_tool_update(status="completed"),
    ]
    assert summarize_items(*read_turns(ACP(), log)) == [
        ("command_execution", "completed", "x" * 2001 + "\n")
    ]


def test_what_announces_a_call_is_its_summary():
    log = [
        make_tool_call(status="in_progress", content=make_content("About")),
        make_tool_call(),
        make_tool_call(status="in_progress", content=make_content("Out")),
    ]
    item = read_turns(ACP(), log)[0].items["c"]
    assert (item.snapshot.summary, item.texts) == ("About", {"unknown": "Out"})


@pytest.mark.parametrize(
    ("call", "title", "description"),
    [
        (
            {
                "title": "Build",
                "rawInput": {"command": "make", "cwd": "/w"},
                "content": make_content("Why"),
                "locations": [{"path": "/etc"}, {}],
            },
            "make",
            "Why\nBuild\n/etc\ncwd: /w",
        ),
        ({"kind": "read", "name": "view", "rawInput": {"command": "x"}}, "view", "command: x"),
        ({"title": "Look", "rawInput": "at it", "locations": [{"path": "a"}]}, "Look", "a\nat it"),
        ({"rawInput": "at it"}, "at it", "at it"),
        ({"kind": "edit", "title": "Edit", "locations": [{}, {"path": "a"}]}, "Edit a", None),
        (
            {"title": "Edit a", "content": [DIFF, DIFF | {"path": "b"}]},
            "Edit a b",
            "a\n-x\n+y\nb\n-x\n+y",
        ),
        (
            {"title": "a", "content": [DIFF], "rawInput": {"old": "x", "replaceAll": True}},
            "a",
            "replaceAll: true\n-x\n+y",
        ),
        ({}, "An action that the agent does not name", None),
    ],
)
def test_a_request_says_what_would_be_done(call, title, description):
    [request] = get_opened_requests(ACP().feed(make_permission_request(1, **call)))
    assert (request.subject.title, request.subject.description) == (title, description)


@pytest.mark.parametrize("key", [2**60, "r"])
def test_a_command_that_is_cut_is_not_approved_unseen(key):
    adapter = ACP()
    command = "x" * 5000
    events = feed_lines(
        adapter,
        make_tool_call(kind="execute", title=command),
        make_permission_request(key, "allow_once"),
    )
    [request] = get_opened_requests(events)
    assert "".join(each.delta for each in get_payloads(events, "content.delta")) == f"{command}\n"
    assert adapter.whole_request(request.request_id)["toolCall"] == {"toolCallId": "c"}
    with pytest.raises(ap.AgentProtocolValidationError, match="seen_whole=True"):
        adapter.answer(make_approval_resolution(request, "approved"))
    assert (
        json.loads(adapter.answer(make_approval_resolution(request, "approved"), seen_whole=True))[
            "id"
        ]
        == key
    )


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (make_response(1, outcome={"optionId": "allow_once"}), "completed"),
        (make_response(1, outcome={"optionId": "reject_always"}), "failed"),
        (make_response(1, outcome={"outcome": "cancelled"}), "failed"),
        (make_response(1, action="accept"), "completed"),
        (make_error_response(1), "failed"),
        (make_rpc("$/cancel_request", requestId=1), "completed"),
    ],
)
def test_the_clients_answer_settles_a_request_of_any_session(answer, status):
    adapter = ACP()
    feed_lines(
        adapter,
        make_prompt(1),
        make_permission_request(1, *ONCE_AND_ALWAYS),
        make_prompt(2, "other"),
    )
    assert adapter.feed(make_response(1)) == adapter.feed(make_rpc("other", requestId=1)) == []
    assert [(e.session_id, e.payload.state) for e in adapter.feed(answer)] == [("s", "running")]
    assert adapter.feed(make_tool_update(status="completed"))[-1].payload.status == status


LOGIN = make_rpc("elicitation/create", 5, None, url="https://example.com")
NEW_SESSION_RESPONSE = make_response(0, sessionId="s")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            [
                make_prompt(1),
                make_rpc("vendor/todos", 1),
                make_error_response(1),
                make_stop_response(1),
            ],
            ["completed"],
        ),
        (
            [
                make_prompt(1),
                make_rpc("fs/read_text_file", 1),
                make_error_response(1),
                make_chunk("Hi"),
                make_stop_response(1),
            ],
            ["completed"],
        ),
        (
            [
                make_rpc("session/new", 0),
                NEW_SESSION_RESPONSE,
                make_rpc("authenticate", 1),
                make_error_response(1),
            ],
            [],
        ),
        ([NEW_SESSION_RESPONSE, make_error_response(1)], ["failed"]),
        (
            [NEW_SESSION_RESPONSE, make_rpc("fs/read_text_file", 1), make_error_response(1)],
            ["failed"],
        ),
        ([LOGIN, make_response(5, action="accept")], ["completed"]),
        (
            [LOGIN, NEW_SESSION_RESPONSE, make_chunk("Hi"), make_stop_response(1)],
            ["completed", "completed"],
        ),
        ([LOGIN, make_prompt(1), make_stop_response(1)], ["completed", "completed"]),
        ([make_prompt(1), LOGIN, make_response(5, action="accept")], []),
        ([make_rpc("elicitation/create", 5), make_response(5, action="accept")], []),
        ([LOGIN, make_chunk("Hi"), make_response(5, action="accept")], []),
        ([make_chunk("Old", "user"), make_error_response(1)], []),
        (
            [
                make_prompt(1, "a"),
                make_prompt(2, "b"),
                make_error_response(1),
                make_rpc("session/cancel", session="b"),
                make_stop_response(2),
            ],
            ["failed", "canceled"],
        ),
        ([make_prompt(None), make_stop_response("")], ["completed"]),
        ([make_chunk("Hi"), {"error": {"code": 1}}], ["failed"]),
        ([make_rpc("initialize", 0), make_error_response(None)], []),
        ([LOGIN, LOGIN | {"id": 6}, make_response(5, action="accept")], []),
        ([LOGIN, make_rpc("$/cancel_request", requestId=5)], ["completed"]),
        ([LOGIN, make_rpc("vendor/x", 0), NEW_SESSION_RESPONSE], ["completed"]),
        ([make_chunk("Hi"), make_rpc("session/load", 1)], ["failed"]),
    ],
)
def test_a_reply_ends_only_its_own_turn(log, expected):
    assert get_outcomes(feed_lines(ACP(), *log)) == expected


def test_errors_keep_their_details():
    failing = [
        make_prompt(1),
        make_rpc("session/set_mode", 2),
        make_error_response(2),
        make_error_response(1, data={"details": "No key"}),
    ]
    [turn] = read_turns(ACP(), failing)
    assert (turn.diagnostics[0].message, turn.completion.error.message) == (
        "Broken",
        "Broken\nNo key",
    )
    assert get_notices(convert_log(ACP(), [{"id": 1, "error": {"code": 1}}])) == [
        ("call_failed", "call_failed")
    ]


def test_without_prompts_a_reply_ends_an_open_turn():
    log = [
        make_chunk("A", session="a"),
        make_chunk("B", session="b"),
        make_stop_response(1, "refusal"),
        make_stop_response(2),
    ]
    assert [turn.completion.reason for turn in read_turns(ACP(), log)] == [None, "refusal"]


def test_the_tokens_of_a_prompt_that_another_replaced_still_count():
    adapter = ACP()
    feed_lines(
        adapter,
        make_prompt(1),
        make_prompt(2),
        make_stop_response(1, usage={"inputTokens": 9, "cachedWriteTokens": 4}),
    )
    assert adapter.usage == Usage(input_tokens=5, cache_write_tokens=4)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (make_response(0, protocolVersion=2), "a version of ACP other than 1"),
        (make_response(0, protocolVersion=1), None),
    ],
)
def test_another_protocol_is_named(line, name):
    adapter = ACP()
    assert (len(get_notices(adapter.feed(line))), adapter.unread_format) == (1 if name else 0, name)


def make_plan_update(name, *steps):
    return make_update("plan_update", plan={"planId": name, "entries": steps})


def test_plans():
    def get_plans(*log):
        return [
            [step.text for step in plan.steps]
            for plan in get_payloads(feed_lines(ACP(), *log), "turn.plan.updated")
        ]

    a = make_plan_update("a", {"content": "A"}, {})
    b = make_plan_update("b", {"content": "B"})
    removal = make_update("plan_removed", planId="a")
    assert get_plans(a, removal, removal) == [["A", ""], []]
    assert get_plans(a, b, removal) == [["A", ""], ["B"]]
    assert get_plans(a, make_update("novel", planId="a"), make_stop_response(1), removal) == [
        ["A", ""]
    ]
    markdown_plan = make_update("plan_update", plan={"planId": "a", "content": "Go on"})
    [turn] = read_turns(
        ACP(),
        [markdown_plan, make_update("plan_update", plan={}), b, removal, make_stop_response(1)],
    )
    assert summarize_items(turn) == [("plan", "canceled", "Go on"), ("plan", "completed", "")]
    [turn] = read_turns(
        ACP(), [markdown_plan, make_update("novel", planId="a"), make_stop_response(1)]
    )
    assert summarize_items(turn) == [("plan", "completed", "Go on")]


def make_sub_agent_update(**fields):
    line = make_update("subagent_update", **fields)
    line["params"]["update"]["sessionId"] = "child"
    return line


def test_work_that_is_reported_twice_is_one_item():
    done = make_update("compaction_update", status="completed")
    idle = make_sub_agent_update(state={"state": "idle"})
    log = [
        make_prompt(1),
        make_update("compaction_update"),
        done,
        done,
        make_sub_agent_update(title="Look"),
        idle,
        idle,
    ]
    [turn] = read_turns(
        ACP(), [*log, make_sub_agent_update(description="Again"), make_stop_response(1)]
    )
    _, *work = (item.snapshot for item in turn.items.values())
    assert [(each.item_kind, each.status) for each in work] == [
        ("context_compaction", "completed"),
        ("collaboration_tool_call", "completed"),
        ("collaboration_tool_call", "canceled"),
    ]
    assert [each.details.action_summary for each in work[1:]] == ["Look", "Again"]


def test_a_sub_agent_sets_neither_plan_nor_model():
    adapter = ACP()
    plan = make_update("plan", session="child", entries=[], model="small")
    [turn] = read_turns(
        adapter,
        [
            make_prompt(1),
            make_sub_agent_update(),
            plan,
            make_stop_response(1),
            make_chunk("Late", session="child"),
        ],
    )
    assert (turn.plan, adapter.model) == (None, None)
    assert adapter.left_out == {"plan": 1, "sub-agent outside a turn": 1}


@pytest.mark.parametrize(
    "line",
    [
        make_rpc("session/set_model", 1, modelId="m"),
        make_response(1, models={"currentModelId": "m"}),
        make_update("config_option_update", configOptions=[{"id": "model", "currentValue": "m"}]),
        make_response(
            1, configOptions=[{"category": "model", "currentValue": "m"}, {"currentValue": "x"}]
        ),
    ],
)
def test_where_the_model_is_named(line):
    adapter = ACP()
    feed_lines(adapter, line, make_response(2))
    assert adapter.model == "m"


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ({}, "untyped"),
        ({"result": {}}, "reply"),
        (make_response(1), "reply"),
        ({"method": "session/update"}, "session/update"),
        (make_rpc("novel", update={}), "novel"),
        (make_rpc("session/request_permission"), "session/request_permission"),
        (make_rpc("elicitation/create"), "elicitation/create"),
        (make_rpc("$/cancel_request", requestId=1), "$/cancel_request"),
        (make_update("usage_update", cost={"amount": 1, "currency": "EUR"}), "usage_update"),
        (make_update("usage_update"), "usage_update"),
        (make_update("token_usage"), "token_usage"),
        (make_update("novel", cost={}, usage={}), "novel"),
        (make_update("compaction_update"), "compaction_update"),
        (make_update("plan_removed"), "plan_removed"),
        (make_sub_agent_update(), "subagent_update"),
    ],
)
def test_what_gives_no_event_is_counted(line, label):
    adapter = ACP()
    assert (convert_log(adapter, [line]), adapter.left_out, adapter.usage) == (
        [],
        {label: 1},
        Usage(),
    )


def test_the_clients_error_response_is_counted():
    adapter = ACP()
    feed_lines(adapter, make_prompt(1), make_rpc("fs/read_text_file", 2), make_error_response(2))
    assert adapter.left_out == {"fs/read_text_file": 1, "reply": 1}


def test_a_notice_is_a_warning():
    log = [make_update("notice", title="Slow"), make_update("notice", description="Very")]
    assert get_notices(feed_lines(ACP(), *log)) == [("notice", "Slow"), ("notice", "Very")]


def test_a_message_ends_when_anything_else_begins():
    adapter = ACP()
    log = [
        make_prompt(1),
        make_chunk("Go", "user"),
        make_chunk("A"),
        make_chunk("B", messageId="b"),
        make_tool_call(),
        make_chunk("C"),
        make_permission_request(1),
    ]
    ended = get_payloads(feed_lines(adapter, *log), "item.completed")
    assert [each.item_kind for each in ended] == ["user_message", *["assistant_message"] * 3]
    assert adapter.left_out == {"user_message_chunk": 1}


@pytest.mark.parametrize(
    ("log", "status", "reason"),
    [
        ([make_chunk("Hi")], "canceled", None),
        (
            [make_prompt(1), make_chunk("Hi"), make_rpc("session/cancel"), make_stop_response(1)],
            "canceled",
            "The turn was interrupted.",
        ),
        (
            [make_chunk("Hi"), make_stop_response(1, "cancelled")],
            "canceled",
            "The turn was interrupted.",
        ),
        (
            [make_prompt(1), make_stop_response(1), make_chunk("Hi")],
            "completed",
            "The agent wrote this outside any prompt.",
        ),
        (
            [make_chunk("Hi"), make_rpc("session/load", 1), make_chunk("Old")],
            "completed",
            "Replayed from the session's history.",
        ),
        (
            [make_stop_response(1), make_chunk("Hi", "user"), make_stop_response(2)],
            "completed",
            None,
        ),
        (
            [
                NEW_SESSION_RESPONSE,
                make_chunk("Hi", "user"),
                make_response(1),
                make_stop_response(2),
            ],
            "completed",
            None,
        ),
    ],
)
def test_how_the_last_message_ends(log, status, reason):
    turn = read_turns(ACP(), log)[-1]
    assert (summarize_items(turn)[-1][1], turn.completion.reason) == (status, reason)


def test_calls_after_a_turn_start_the_next_only_if_more_follows(monkeypatch):
    adapter = ACP()
    late = [make_prompt(1), make_stop_response(1), make_tool_call()]
    assert (len(read_turns(adapter, late)), adapter.left_out) == (1, {"late tool_call": 1})
    for more in (
        make_chunk("Hi"),
        make_permission_request(1, toolCallId="d"),
        make_plan_update("a"),
        make_rpc("elicitation/create", 1),
    ):
        assert "c" in read_turns(ACP(), [*late, more])[1].items
    assert len(read_turns(ACP(), [make_stop_response(1), make_tool_call()])) == 2
    monkeypatch.setattr("agentproto.adapters.acp.conversation.MAX_BUFFERED_COUNT", 1)
    assert list(read_turns(ACP(), [*late, make_tool_call(toolCallId="d")])[1].items) == ["c", "d"]


def test_an_update_of_a_finished_call_is_late_but_its_id_can_be_used_again():
    adapter = ACP()
    done = make_tool_call(status="completed")
    [turn] = read_turns(
        adapter,
        [done, make_tool_update(), done, make_tool_update(toolCallId="d"), make_stop_response(1)],
    )
    assert (len(turn.items), adapter.left_out) == (3, {"late tool_call_update": 1})


def test_the_oldest_session_makes_room(monkeypatch):
    monkeypatch.setattr("agentproto.adapters.acp.adapter.MAX_BUFFERED_COUNT", 2)
    events = feed_lines(ACP(), *(make_prompt(name, name) for name in "abc"))
    assert [event.session_id for event in events if event.type == "turn.completed"] == ["a"]


def open_elicitation(question, **params):
    adapter = ACP()
    form = {"properties": {"q": question}}
    [request] = get_opened_requests(
        adapter.feed(make_rpc("elicitation/create", 1, requestedSchema=form, **params))
    )
    return adapter, request


@pytest.mark.parametrize(
    ("question", "answer", "value"),
    [
        ({"type": "number"}, {"kind": "text", "value": "3.5"}, 3.5),
        ({"type": "string"}, {"kind": "text", "value": "3"}, "3"),
        ({"enum": [1, 2]}, {"kind": "choice", "values": ["2"]}, 2),
        ({"enum": [1, "1", None]}, {"kind": "choice", "values": ["2"]}, "1"),
    ],
)
def test_the_value_of_a_field(question, answer, value):
    adapter, request = open_elicitation(question)
    line = adapter.answer(make_elicitation_resolution(request, answer | {"fieldId": "q"}))
    assert json.loads(line)["result"]["content"] == {"q": value}


def test_a_number_must_be_one():
    adapter, request = open_elicitation({"type": "number"})
    with pytest.raises(ap.AgentProtocolValidationError, match="expected a number"):
        adapter.answer(
            make_elicitation_resolution(request, {"fieldId": "q", "kind": "text", "value": "x"})
        )


def test_the_texts_of_a_form_are_cut_to_fit():
    options = [{"const": "a", "title": " "}, {"const": "b"}]
    adapter, request = open_elicitation(
        {"title": "t" * 201, "description": "d" * 2001, "oneOf": options}
    )
    [field] = request.fields
    assert (field.label, field.description) == ("t" * 199 + "…", "d" * 1999 + "…")
    assert ([option.label for option in field.options], request.prompt) == (
        ["?", "b"],
        "The agent has a question.",
    )
    assert adapter.cuts == {"label": 1, "description": 1}


@pytest.mark.parametrize(("size", "expected"), [(28_000, "elicitation"), (28_001, "approval")])
def test_the_size_limit_of_a_form(size, expected):
    question = {"oneOf": [{"const": n, "description": "d" * 2000} for n in range(13)]}
    _, smaller_request = open_elicitation(question, message="?")
    padding = "?" * (size - len(ap.to_json(smaller_request)))
    _, request = open_elicitation(question, message=f"?{padding}")
    assert request.request_kind == expected


def test_a_form_that_v6_cannot_hold_is_an_approval():
    adapter, request = open_elicitation(
        {"oneOf": [{"const": n, "description": "d" * 2000} for n in range(20)]}
    )
    assert request.subject.title.startswith("A form too large")
    assert json.loads(adapter.answer(make_approval_resolution(request, "approved")))["result"] == {
        "action": "cancel"
    }
    [request] = get_opened_requests(adapter.feed(make_rpc("elicitation/create", 2)))
    assert request.subject.title == "Confirm"
    assert json.loads(adapter.answer(make_approval_resolution(request, "approved")))["result"] == {
        "action": "accept"
    }


def test_a_turn_in_a_session_with_no_name_is_ended_too():
    adapter = ACP()
    [turn] = read_turns(
        adapter,
        [
            make_tool_call(session=None),
            make_tool_update(session=None, rawOutput={"exit": 0}),
            make_tool_update(session=None),
        ],
    )
    assert summarize_items(turn) == [("dynamic_tool_call", "canceled", '{"exit":0}')]


def test_a_call_that_its_turn_left_open_is_not_started_again():
    adapter = ACP()
    _, second = read_turns(
        adapter,
        [
            make_tool_call(),
            make_stop_response(1),
            make_chunk("Hi"),
            make_tool_update(),
            make_stop_response(2),
        ],
    )
    assert (len(second.items), adapter.left_out) == (1, {"late tool_call_update": 1})


def test_a_new_call_ends_the_message_before_it_and_an_announcement_may_be_repeated():
    log = [
        make_chunk("A"),
        make_tool_call(),
        make_tool_call(content=make_content("About")),
        make_chunk("B"),
        make_stop_response(1),
    ]
    assert [text for _, _, text in summarize_items(*read_turns(ACP(), log))] == ["A", "", "B"]


@pytest.mark.parametrize(
    ("update_type", "session_id"), [("novel", "child"), ("subagent_update", "")]
)
def test_only_a_sub_agents_update_with_an_id_names_a_sub_agent(update_type, session_id):
    update = make_update(update_type, sessionId=session_id)
    log = [make_prompt(1), update, make_chunk("Hi", session=session_id)]
    assert len(read_turns(ACP(), log)) == 2


def test_a_request_need_name_no_call_and_an_option_no_kind():
    adapter = ACP()
    [request] = get_opened_requests(
        adapter.feed(make_rpc("session/request_permission", 1, options=[{"optionId": "x"}]))
    )
    assert b'"cancelled"' in adapter.answer(make_approval_resolution(request, "canceled"))


def test_two_items_with_one_id_raise_nothing():
    truncated = make_tool_update(
        toolCallId="child", status="completed", rawOutput="Full output saved to: /t"
    )
    log = [
        make_tool_call(toolCallId="child", kind="execute", rawOutput="Full output saved to: /t"),
        make_sub_agent_update(state={"state": "idle"}),
    ]
    assert get_outcomes(convert_log(ACP(), [*log, make_stop_response(1), truncated])) == [
        "completed"
    ]


def test_a_sub_agent_with_the_id_of_a_command_is_not_marked_as_truncated():
    log = [
        make_tool_call(toolCallId="child", kind="execute", rawOutput="Full output saved to: /t"),
        make_sub_agent_update(state={"state": "idle"}),
        make_sub_agent_update(title="Look"),
    ]
    [turn] = read_turns(ACP(), [*log, make_stop_response(1)])
    *_, sub_agent = turn.items.values()
    assert ap.to_dict(sub_agent.snapshot.details) == {"actionSummary": "Look"}


def test_a_call_keeps_its_generated_id_when_it_changes():
    log = [make_tool_call(toolCallId=""), make_tool_update(toolCallId="", title="Look")]
    [turn] = read_turns(ACP(), log)
    assert {key: item.snapshot.title for key, item in turn.items.items()} == {"item_1": "Look"}


def test_a_notification_awaits_no_reply():
    events = feed_lines(ACP(), make_prompt(1), make_rpc("vendor/news"), make_error_response(None))
    assert get_notices(events) == [("call_failed", "Broken")]


def test_output_can_be_marked_as_cut_with_no_word_of_the_rest():
    raw = {"output": "", "formatted_output": "9", "metadata": {"truncated": True}}
    [turn] = read_turns(
        ACP(), [COMMAND, make_tool_update(status="completed", rawOutput=raw), make_stop_response(1)]
    )
    item = turn.items["c"]
    assert (item.text("command_output"), item.snapshot.details.truncated) == ("9", True)
    assert item.snapshot.summary == "The agent cut this output."
