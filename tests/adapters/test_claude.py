"""Claude Code's stream: text, tools and the ends of turns."""

import json

import pytest

import agentproto as ap
from agentproto.adapters import ClaudeCode, Usage, detect

from .claude_lines import (
    INIT,
    make_assistant,
    make_assistant_text,
    make_control_request,
    make_control_response,
    make_delta,
    make_permission_request,
    make_result,
    make_saved_record,
    make_stream_event,
    make_system,
    make_text_block,
    make_tool_call,
    make_tool_result,
    open_requests,
)
from .support import (
    convert_log,
    feed_lines,
    fixed_clock,
    get_item_texts,
    get_notices,
    get_outcomes,
    get_payloads,
    load_messages,
    read_turns,
    summarize_items,
)

LOG = load_messages("claude-code-requests")


@pytest.mark.parametrize(
    ("key", "expected"), [("sessionId", ClaudeCode), ("session_id", ClaudeCode), ("id", None)]
)
def test_a_metadata_record_is_detected_by_its_session_id(key, expected):
    assert detect(json.dumps({"type": "auth_status", key: "s"})) is expected


def test_a_short_session():
    adapter = ClaudeCode()
    [turn] = read_turns(adapter, load_messages("claude-code"))
    failing, edit, _, _ = (item.snapshot for item in turn.items.values())
    assert (failing.status, failing.details.exit_code) == ("failed", 1)
    assert edit.details.changes[0].path == "src/cache.py"
    assert len(get_item_texts(turn)) == 1
    assert (adapter.usage.total_input_tokens, adapter.usage.duration_ms) == (19_792, 14_200)


@pytest.mark.parametrize("partial", [True, False])
def test_a_session_with_everything(partial):
    adapter = ClaudeCode()
    first, second = read_turns(adapter, [m for m in LOG if partial or m["type"] != "stream_event"])
    assert summarize_items(first) == [
        ("reasoning", "completed", "The schema comes first."),
        ("assistant_message", "completed", "I have a question."),
        ("dynamic_tool_call", "completed", "The user chose SQLite."),
        ("plan", "completed", "1. Add the table\n2. Move the rowsThe user approved the plan."),
        ("collaboration_tool_call", "completed", "It is in db/schema.sql."),
        ("dynamic_tool_call", "completed", "db/schema.sql"),
        ("mcp_tool_call", "completed", "No tickets."),
        ("file_change", "completed", "+# Notes\nFile created successfully."),
        ("command_execution", "failed", "The user denied this action."),
        ("assistant_message", "completed", "The notes are written 🎉"),
    ]
    [change] = first.items["toolu_w"].snapshot.details.changes
    assert (change.path, change.change_kind) == ("docs/notes.md", "created")
    assert [r.subject.kind for r in first.requests[1:]] == ["plan", "file_change", "command"]
    assert [step.status for step in first.plan.steps] == ["in_progress", "pending"]
    assert (first.progress["h1"].phase, first.progress["toolu_a"].message) == (
        "completed",
        "Let me search.",
    )
    assert (second.outcome, summarize_items(second)) == (
        "canceled",
        [("assistant_message", "canceled", "Moving the ro")],
    )
    assert (adapter.usage.cost_usd, adapter.turn_usage.cost_usd) == (0.06, 0.01)
    assert adapter.left_out["content/image"] == adapter.left_out["control_response"] == 1


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ([make_result("Hi")], [("completed", "Hi")]),
        ([make_delta("H"), make_delta("i"), make_result("Hi")], [("completed", "Hi")]),
        (
            [make_delta("H"), make_assistant(make_text_block("Hi")), make_result("Hi")],
            [("completed", "Hi")],
        ),
        (
            [make_delta("i"), make_assistant(make_text_block("Hi")), make_result()],
            [("canceled", "i"), ("completed", "Hi")],
        ),
        (
            [make_assistant(make_text_block("No"), parent_tool_use_id="a"), make_result("Hi")],
            [("completed", "Hi")],
        ),
        (
            [make_assistant(make_text_block("Hi"), make_text_block("Hi")), make_result("Hi")],
            [("completed", "Hi")] * 2,
        ),
    ],
)
def test_the_answer_comes_once(log, expected):
    [turn] = read_turns(ClaudeCode(), [INIT, *log])
    assert [(status, text) for _, status, text in summarize_items(turn)] == expected


@pytest.mark.parametrize(
    ("final_line", "code", "message"),
    [
        (make_result("No credit", is_error=True), "error", "No credit"),
        (
            make_result(subtype="error_max_turns", errors=["Too many"]),
            "error_max_turns",
            "Too many",
        ),
        (INIT, "cut_off", "The agent's output stops before the turn has ended."),
    ],
)
def test_failures(final_line, code, message):
    error = read_turns(ClaudeCode(), [INIT, final_line])[0].completion.error
    assert (error.code, error.message) == (code, message)


def test_a_command_keeps_its_whole_output():
    output = "line 🎉\n" * 9000
    truncated = make_tool_result(
        "Bash", "<persisted-output>line", tool_use_result={"stdout": output}
    )
    for final_line in (make_tool_result("Bash", output), truncated):
        [turn] = read_turns(
            ClaudeCode(), [make_tool_call("Bash", command="yes"), final_line, make_result()]
        )
        assert summarize_items(turn) == [("command_execution", "completed", output)]


def test_an_edit_shows_the_lines_that_it_changes():
    edits = [{"old_string": "a\nb\nc\n", "new_string": "a\nB\nb2\nc\n"}, {"old_string": "d"}]
    tool_input = {"file_path": "f", "edits": edits}
    [turn] = read_turns(
        ClaudeCode(),
        [
            make_tool_call("MultiEdit", **tool_input),
            make_permission_request("MultiEdit", **tool_input),
        ],
    )
    assert summarize_items(turn) == [("file_change", "in_progress", "-b\n+B\n+b2\n-d\n")]
    assert turn.requests[0].subject.description == "-b\n+B\n+b2\n-d"


def test_tasks_make_the_plan():
    log = [
        make_tool_call("TaskCreate", subject="Read"),
        make_tool_result("TaskCreate", "Task #1 created"),
    ]
    log += [make_tool_call("TaskCreate", subject="Fix")]
    log += [make_tool_result("TaskCreate", tool_use_result={"task": {"id": "2"}})]
    log += [
        make_tool_call("TaskUpdate", taskId="2", status="completed"),
        make_tool_result("TaskUpdate"),
    ]
    [turn] = read_turns(ClaudeCode(), log)
    assert [(s.text, s.status) for s in turn.plan.steps] == [
        ("Read", "pending"),
        ("Fix", "completed"),
    ]


def test_a_block_that_never_comes_whole_does_not_repeat_the_next():
    stop = {"type": "stream_event", "event": {"type": "content_block_stop"}}
    log = [
        INIT,
        make_delta("\n\n"),
        stop,
        make_delta("Hi"),
        make_assistant(make_text_block("Hi")),
        make_result("Hi"),
    ]
    [turn] = read_turns(ClaudeCode(), log)
    assert get_item_texts(turn) == ["\n\n", "Hi"]


def test_an_interrupted_command_is_canceled():
    final_line = make_tool_result(
        "Bash", "Exit code 137\n[Request interrupted by user for tool use]"
    )
    final_line["message"]["content"][0]["is_error"] = True
    log = [
        make_tool_call("Bash", command="sleep 9"),
        final_line,
        make_result(terminal_reason="aborted_tools"),
    ]
    [turn] = read_turns(ClaudeCode(), log)
    assert (turn.outcome, turn.items["Bash"].snapshot.status) == ("canceled", "canceled")


def test_a_turn_that_still_waits_counts_in_the_usage():
    message = make_saved_record([], "assistant", {"id": "m", "usage": {"output_tokens": 7}})
    adapter, _ = open_requests(message, message, make_permission_request("Bash", command="ls"))
    assert adapter.usage == Usage(output_tokens=7)


START = make_stream_event("message_start")
STOP = make_stream_event("content_block_stop")


def make_abandoned_blocks(first):
    return make_stream_event("message_stop") | {"abandoned_blocks": {"from_block_index": first}}


@pytest.mark.parametrize(
    ("log", "answer", "canceled"),
    [
        (
            [
                make_delta("Ha"),
                STOP,
                make_abandoned_blocks(0),
                make_assistant_text("Hi"),
                make_result("Hi"),
            ],
            "Hi",
            ["Ha"],
        ),
        ([make_delta("H"), STOP, make_abandoned_blocks(0), make_result("Hi")], "Hi", ["H"]),
        (
            [
                make_delta("H"),
                make_abandoned_blocks(0),
                make_delta("Hi"),
                make_assistant_text("Hi"),
                make_result(),
            ],
            "Hi",
            ["H"],
        ),
        (
            [
                make_delta("A"),
                make_delta("B", 1),
                make_abandoned_blocks(1),
                make_assistant_text("C"),
                make_result(),
            ],
            "A\n\nC",
            ["B"],
        ),
        (
            [
                make_delta("A"),
                make_assistant_text("A"),
                STOP,
                make_abandoned_blocks(0),
                make_assistant_text("B"),
                make_result(),
            ],
            "B",
            ["A"],
        ),
        ([make_delta("A"), START, make_delta("B"), make_result()], "B", ["A"]),
        (
            [make_delta("A"), START, make_delta("A"), make_assistant_text("A"), make_result()],
            "A",
            ["A"],
        ),
        ([make_delta("A"), STOP, START, make_delta("B"), make_result()], "A\n\nB", []),
        ([make_delta("A"), STOP, make_delta("B"), INIT], "A", ["B"]),
        ([make_delta("A"), make_result(is_error=True)], "", ["A"]),
        ([make_delta("A"), make_result("A", terminal_reason="aborted_streaming")], "", ["A"]),
        (
            [
                make_delta("H"),
                STOP,
                make_stream_event("message_stop"),
                make_assistant_text("Hi"),
                make_result(),
            ],
            "Hi",
            [],
        ),
        (
            [
                make_delta("A"),
                make_delta("B", 1),
                make_assistant_text("A"),
                make_assistant_text("B"),
                make_result(),
            ],
            "A\n\nB",
            [],
        ),
        (
            [STOP, make_delta(""), make_delta("Hi\n"), make_assistant_text("Hi"), make_result()],
            "Hi\n",
            [],
        ),
        ([make_delta("No") | {"parent_tool_use_id": "a"}, make_result("Hi")], "Hi", []),
        ([make_delta("Hm", kind="thinking"), make_result("Hi")], "Hi", []),
        ([make_assistant({"type": "thinking", "thinking": "Hi"}), make_result("Hi")], "Hi", []),
        (
            [
                make_assistant_text("A"),
                make_assistant({"type": "thinking", "thinking": "B"}),
                make_tool_call("X"),
                make_tool_result("X"),
                make_result("A"),
            ],
            "A",
            [],
        ),
        (
            [
                make_assistant_text("A"),
                make_tool_call("X"),
                make_tool_result("X"),
                make_result("B"),
            ],
            "A\n\nB",
            [],
        ),
        ([make_assistant_text("A"), make_assistant_text("B"), make_result("AB")], "A\n\nB", []),
        ([make_assistant_text("A"), make_result("A"), INIT, make_result("A")], "A", []),
        ([make_assistant_text("A", aborted=True), make_result()], "", ["A"]),
        (
            [make_delta("A"), make_assistant_text("A", isAbortedMidStream=True), make_result()],
            "",
            ["A"],
        ),
        (
            [
                make_assistant_text("A", uuid="a"),
                make_assistant_text("B", uuid="b"),
                make_assistant_text("C", supersedes=["b", "x"]),
                make_result(),
            ],
            "A\n\nC",
            ["B"],
        ),
        (
            [
                make_delta("A"),
                make_assistant_text("A", uuid="a"),
                make_assistant_text("B", supersedesUuids=["a"]),
                make_result(),
            ],
            "B",
            ["A"],
        ),
        (
            [
                make_assistant_text("A", uuid="a"),
                make_system("x", retracted_message_uuids=["a"]),
                make_result(),
            ],
            "",
            ["A"],
        ),
        (
            [
                make_assistant_text("A", uuid="a"),
                make_system("x", retractedMessageUuids=["a"]),
                make_result(),
            ],
            "",
            ["A"],
        ),
    ],
)
def test_text_that_was_thrown_away_is_not_the_answer(log, answer, canceled):
    turn = read_turns(ClaudeCode(), [INIT, *log])[0]
    assert turn.answer == answer
    assert [text for _, status, text in summarize_items(turn) if status == "canceled"] == canceled


def test_a_result_may_say_what_the_turn_before_said():
    log = [INIT, make_assistant_text("A"), make_result("A"), INIT, make_result("A")]
    assert [turn.answer for turn in read_turns(ClaudeCode(), log)] == ["A", "A"]


def test_an_item_ends_as_soon_as_that_is_known():
    def ended(*log):
        return [
            item.status for item in get_payloads(feed_lines(ClaudeCode(), *log), "item.completed")
        ]

    assert ended(make_delta("A"), make_assistant_text("A")) == ["completed"]
    assert ended(make_delta(" "), make_delta("A", 1), make_assistant_text("A")) == [
        "completed",
        "completed",
    ]
    assert ended(make_delta("x"), make_assistant_text("A")) == ["canceled", "completed"]
    assert [event.type for event in feed_lines(ClaudeCode(), START)] == ["turn.started"]
    assert feed_lines(ClaudeCode(), make_delta(""), make_stream_event("ping")) == []


@pytest.mark.parametrize(
    ("line", "kind", "code", "text"),
    [
        (make_system("informational", content="Hi"), "provider.diagnostic", "informational", "Hi"),
        (make_system("notification", text="Hi"), "provider.diagnostic", "notification", "Hi"),
        (
            make_system("local_command_output", content="Hi"),
            "provider.diagnostic",
            "local_command_output",
            "Hi",
        ),
        (make_system("model_fallback", content="Hi"), "runtime.warning", "model_fallback", "Hi"),
        (make_system("api_error", error={"message": "Hi"}), "runtime.warning", "api_error", "Hi"),
        (
            make_system("api_error", message="", content=[1], error="Hi"),
            "runtime.warning",
            "api_error",
            "Hi",
        ),
        (
            make_system("api_retry", error="busy"),
            "runtime.warning",
            "api_retry",
            "The model is asked again, after this error: busy",
        ),
        (make_assistant_text("Hi", isApiErrorMessage=True), "runtime.warning", "api_error", "Hi"),
        (
            make_assistant_text("", supersedes=["a"]),
            "runtime.warning",
            "superseded",
            "The agent withdrew its last messages; these replace them.",
        ),
    ],
)
def test_text_for_the_user_is_kept(line, kind, code, text):
    _, event = feed_lines(ClaudeCode(), INIT, line)
    assert (event.type, event.payload.code, event.payload.message) == (kind, code, text)


def test_long_text_for_the_user_is_whole():
    events = feed_lines(ClaudeCode(), make_system("informational", content="x" * 9000))
    assert "".join(text for _, text in get_notices(events)) == "x" * 9000


def test_only_the_apis_own_error_is_no_answer():
    synthetic = {"type": "assistant", "message": {"model": "<synthetic>", "content": "Hi"}}
    adapter = ClaudeCode()
    log = [
        INIT | {"model": "m"},
        synthetic,
        make_assistant_text("Ho", error="long"),
        synthetic | {"error": "x"},
        make_result(),
    ]
    [turn] = read_turns(adapter, log)
    assert (turn.answer, len(turn.diagnostics), adapter.model) == ("Hi\n\nHo", 1, "m")


@pytest.mark.parametrize(
    ("name", "tool_input", "kind", "details"),
    [
        ("Monitor", {"command": "tail x"}, "command_execution", {"commandSummary": "tail x"}),
        ("Bash", {}, "command_execution", None),
        (
            "Monitor",
            {"ws": 1},
            "dynamic_tool_call",
            {"toolName": "Monitor", "actionSummary": '{"ws":1}'},
        ),
        (
            "Skill",
            {"command": "x"},
            "dynamic_tool_call",
            {"toolName": "Skill", "actionSummary": '{"command":"x"}'},
        ),
        ("WebFetch", {"url": "u"}, "web_search", {"actionSummary": "u"}),
        ("mcp__a__b", {}, "mcp_tool_call", {"serverName": "a", "toolName": "b"}),
        ("Edit", {}, "file_change", None),
        (
            "Write",
            {"file_path": "/w/a"},
            "file_change",
            {"changes": [{"path": "a", "changeKind": "unknown"}]},
        ),
    ],
)
def test_the_item_of_a_tool(name, tool_input, kind, details):
    [item] = get_payloads(
        feed_lines(ClaudeCode(), INIT, make_tool_call(name, **tool_input)), "item.started"
    )
    assert (item.item_kind, ap.to_dict(item).get("details")) == (kind, details)


@pytest.mark.parametrize(
    ("final_line", "summary"),
    [
        (make_tool_result("Write", "File created"), "created /etc/a"),
        (make_tool_result("Write", tool_use_result={"type": "update"}), "modified /etc/a"),
        (make_tool_result("Write", toolUseResult={"type": "create"}), "created /etc/a"),
        (make_tool_result("Write", "Done"), "unknown /etc/a"),
    ],
)
def test_only_its_result_says_what_a_write_did(final_line, summary):
    [turn] = read_turns(
        ClaudeCode(), [INIT, make_tool_call("Write", file_path="/etc/a"), final_line]
    )
    assert turn.items["Write"].snapshot.summary == summary


@pytest.mark.parametrize(
    ("final_line", "output", "status", "code"),
    [
        (make_tool_result("Bash", "Exit code 2\nno", True), "Exit code 2\nno", "failed", 2),
        (make_tool_result("Bash", "Exit code 2"), "Exit code 2", "completed", None),
        (make_tool_result("Bash", "no", True), "no", "failed", None),
        (
            make_tool_result("Bash", tool_use_result={"stdout": "a", "stderr": "b"}),
            "a\nb",
            "completed",
            None,
        ),
        (
            make_tool_result("Bash", "said", tool_use_result={"stdout": "a"}),
            "said",
            "completed",
            None,
        ),
        (make_tool_result("Bash", "<persisted-output>"), "<persisted-output>", "completed", None),
        (
            make_tool_result("Bash", "a", tool_use_result={"interrupted": True}),
            "a",
            "canceled",
            None,
        ),
        (
            make_tool_result("Bash", "[Request interrupted by user]"),
            "[Request interrupted by user]",
            "completed",
            None,
        ),
    ],
)
def test_how_a_command_ends(final_line, output, status, code):
    [turn] = read_turns(
        ClaudeCode(), [make_tool_call("Bash", command="make"), final_line, make_result()]
    )
    details = turn.items["Bash"].snapshot.details
    assert summarize_items(turn) == [("command_execution", status, output)]
    assert (details.exit_code, details.truncated) == (code, None)


@pytest.mark.parametrize(
    "final_line",
    [
        make_tool_result(
            "Bash",
            "Full output saved to: /x",
            tool_use_result={"persistedOutputPath": "/t/all.txt"},
        ),
        make_tool_result(
            "Bash", "<persisted-output>\nToo large. Full output saved to: /t/all.txt\n1"
        ),
    ],
)
def test_output_that_the_agent_cut_says_where_the_rest_is(final_line):
    [turn] = read_turns(
        ClaudeCode(), [make_tool_call("Bash", command="seq 99999"), final_line, make_result()]
    )
    item = turn.items["Bash"].snapshot
    assert item.summary == "The agent cut this output. All of it is in /t/all.txt"
    assert (item.details.truncated, item.details.command_summary) == (True, "seq 99999")


def test_a_call_that_is_written_twice_has_its_text_once():
    plan = make_tool_call("ExitPlanMode", plan="Go")
    edit = make_tool_call("Write", content="a")
    [turn] = read_turns(
        ClaudeCode(),
        [
            plan,
            plan,
            edit,
            edit,
            make_tool_call("X", plan="no"),
            make_tool_result("ExitPlanMode", "Yes"),
            make_tool_result("Write", "Done"),
        ],
    )
    assert [item.texts for item in turn.items.values()] == [
        {"plan_text": "Go", "unknown": "Yes"},
        {"file_change_output": "+a\nDone"},
        {},
    ]


def test_a_call_that_claude_code_denies_has_failed():
    denial = make_system("permission_denied", tool_use_id="X", message="Not allowed")
    log = [
        denial,
        make_tool_call("X"),
        make_tool_result("X"),
        make_tool_call("X"),
        denial,
        make_tool_result("X"),
    ]
    log += [make_tool_call("X"), make_system("api_error", tool_use_id="X"), make_tool_result("X")]
    [turn] = read_turns(ClaudeCode(), log)
    assert [status for _, status, _ in summarize_items(turn)] == [
        "completed",
        "failed",
        "completed",
    ]


def read_plan_steps(*log):
    plan = read_turns(ClaudeCode(), [INIT, *log])[0].plan
    return plan and [(step.text, step.status) for step in plan.steps]


def make_todo_call(name, text="", outcome=None, is_error=False, **tool_input):
    return make_tool_call(name, **tool_input), make_tool_result(
        name, text, is_error, tool_use_result=outcome
    )


def test_changes_to_the_todo_list():
    made = make_todo_call("TaskCreate", "Task #1", subject="Read")
    started = make_todo_call("TaskUpdate", taskId="1", status="in_progress")
    assert read_plan_steps(
        *made, *started, *make_todo_call("TaskUpdate", taskId="1", subject="Skim")
    ) == [("Skim", "in_progress")]
    assert read_plan_steps(*made, *make_todo_call("TaskUpdate", taskId="1", status="deleted")) == []
    assert read_plan_steps(*started) == [("Task 1", "in_progress")]
    assert read_plan_steps(*make_todo_call("TaskCreate", subject="Read")) == [("Read", "pending")]
    assert read_plan_steps(*make_todo_call("TodoWrite", todos=[{"content": "A"}, {}])) == [
        ("A", "pending"),
        ("", "pending"),
    ]
    assert (
        read_plan_steps(make_tool_call("TodoWrite", todos=[]) | {"parent_tool_use_id": "a"}) is None
    )


@pytest.mark.parametrize("failure", [{"is_error": True}, {"outcome": {"success": False}}])
def test_a_change_that_failed_leaves_the_plan_alone(failure):
    events = feed_lines(
        ClaudeCode(), *make_todo_call("TaskUpdate", "No such task", taskId="9", **failure)
    )
    assert (get_notices(events), len(events)) == ([("plan_not_updated", "No such task")], 2)


def test_the_todo_list_is_bounded(monkeypatch):
    monkeypatch.setattr("agentproto.adapters.claude.tools.MAX_BUFFERED_COUNT", 2)
    adapter = ClaudeCode()
    [turn] = read_turns(
        adapter,
        [
            line
            for n, key in enumerate("abca")
            for line in make_todo_call("TaskUpdate", taskId=key, subject=f"{key}{n}")
        ],
    )
    assert ([step.text for step in turn.plan.steps], adapter.left_out) == (
        ["a3", "b1"],
        {"task": 1},
    )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"terminal_reason": "completed", "stop_reason": "end_turn"}, None),
        ({"terminal_reason": "completed", "stop_reason": "max_tokens"}, "max_tokens"),
        ({"subtype": None, "is_error": False}, None),
    ],
)
def test_an_unusual_end_has_its_reason(fields, reason):
    [turn] = read_turns(ClaudeCode(), [INIT, make_result(**fields)])
    assert (turn.outcome, turn.completion.reason) == ("completed", reason)


def test_cost_is_a_running_total_until_the_conversation_is_reset():
    adapter = ClaudeCode()
    costs = []
    reset = {"type": "conversation_reset"}
    other = INIT | {"session_id": "t"}
    for before, total in [
        (INIT, 1),
        (INIT, 0),
        (INIT, 3),
        (INIT, 3),
        (reset, 4),
        (INIT, 2),
        (other, 5),
        (other, None),
    ]:
        feed_lines(adapter, before, make_result(total_cost_usd=total))
        costs.append(adapter.turn_usage.cost_usd)
    assert (costs, adapter.usage.cost_usd) == ([1, 0, 2, 0, 4, 2, 5, None], 14)


def test_each_run_names_its_session_model_and_directory():
    adapter = ClaudeCode()
    edit = make_tool_call("Edit", file_path="/w/a")
    other = {"type": "assistant", "message": {"model": "n"}, "session_id": "x"}
    first, second = read_turns(
        adapter,
        [INIT, other, make_result(), make_system("init", session_id="t"), edit, make_result()],
    )
    assert (first.session_id, second.session_id, adapter.model) == ("s", "t", "n")
    assert second.items["Edit"].snapshot.details.changes[0].path == "a"


def test_progress_and_compaction():
    hook = make_system("hook_response", hook_id="h", hook_name="Stop", outcome="error")
    ticks = {"type": "tool_progress", "tool_use_id": "", "tool_name": "Bash"}
    [turn] = read_turns(ClaudeCode(), [hook, INIT, ticks, make_system("compact_boundary")])
    assert [(p.progress_id, p.phase, p.title, p.message) for p in turn.progress.values()] == [
        ("h", "completed", "Stop", "error"),
        ("tool", "updated", "Bash", None),
    ]
    assert summarize_items(turn) == [("context_compaction", "completed", "")]


@pytest.mark.parametrize(
    ("line", "label"),
    [
        (make_system("novel", content="secret"), "system/novel"),
        (make_system("compact_boundary"), "system/compact_boundary"),
        (make_system("hook_started"), "progress outside a turn"),
        ({"type": "result", "result": "Of a workflow"}, "result"),
        ({"type": "attachment", "attachment": {"type": "date"}}, "attachment"),
        (make_tool_result("X"), "result of no open call"),
        (make_assistant_text("Late", parent_tool_use_id="a"), "sub-agent outside a turn"),
        (
            {"type": "user", "message": {"content": "Look"}, "parent_tool_use_id": "a"},
            "sub-agent prompt",
        ),
        (make_control_request(subtype="hook_callback"), "control_request/hook_callback"),
        (make_control_request(None, subtype="can_use_tool"), "control_request/can_use_tool"),
        (make_control_request(None, subtype="elicitation"), "control_request/elicitation"),
        ({"type": "control_request", "request_id": "r"}, "control_request"),
        ({"type": "control_cancel_request", "request_id": "r"}, "control_cancel_request"),
        (make_control_response("r", email="secret"), "control_response"),
    ],
)
def test_what_gives_no_event_is_counted(line, label):
    adapter = ClaudeCode()
    assert (convert_log(adapter, [line]), adapter.left_out) == ([], {label: 1})


def test_a_block_of_an_unknown_type_is_counted():
    adapter = ClaudeCode()
    [turn] = read_turns(
        adapter, [make_assistant({"type": "hologram", "text": "No"}, make_text_block(""))]
    )
    assert (turn.items, adapter.left_out) == ({}, {"content/hologram": 1})


def test_a_delta_of_an_unknown_type_starts_no_item():
    delta = make_stream_event("content_block_delta", delta={"type": "novel_delta", "text": "No"})
    adapter = ClaudeCode()
    [turn] = read_turns(adapter, [INIT, delta, make_result()])
    assert (turn.items, adapter.unreadable) == ({}, 0)


def test_a_prompt_that_is_echoed_ends_no_turn_and_sets_no_time():
    echo = {"type": "user", "message": {"content": "And this"}, "timestamp": "2001-01-01T00:00:00Z"}
    events = convert_log(
        ClaudeCode(clock=fixed_clock), [INIT, make_assistant_text("Hi"), echo, make_result()]
    )
    assert (get_outcomes(events), {e.occurred_at[:4] for e in events}) == (["completed"], {"2026"})


def test_a_block_may_start_with_text_and_a_thought_come_in_pieces():
    start = make_stream_event("content_block_start", index=1, content_block=make_text_block("H"))
    events = feed_lines(ClaudeCode(), make_delta("Hm", kind="thinking"), start)
    assert [each.delta for each in get_payloads(events, "content.delta")] == ["Hm", "H"]


def test_blocks_are_abandoned_only_in_their_own_message():
    log = [
        make_delta("A"),
        make_assistant_text("A"),
        START,
        make_delta("B"),
        make_abandoned_blocks(0),
        make_delta("C"),
        make_result(),
    ]
    assert read_turns(ClaudeCode(), log)[0].answer == "A\n\nC"


def test_an_empty_last_message_leaves_the_answer_to_the_result():
    empty = {"type": "assistant", "message": {"stop_reason": "end_turn"}, "session_id": "s"}
    [turn] = read_turns(ClaudeCode(), [empty, make_result("Hi")])
    assert (turn.session_id, turn.answer) == ("s", "Hi")


def test_only_an_edit_has_a_diff():
    log = [
        make_tool_call("X", content="a"),
        make_tool_call("Edit", file_path="a"),
        make_tool_call("ExitPlanMode"),
    ]
    [turn] = read_turns(ClaudeCode(), log)
    assert [text for _, _, text in summarize_items(turn)] == ["", "", ""]
    assert turn.items["Edit"].snapshot.details.changes[0].change_kind == "modified"


def test_a_call_that_ends_well_in_an_interrupted_turn_has_completed():
    stopped = make_tool_result("Y", tool_use_result={"interrupted": True})
    log = [
        make_tool_call("X"),
        make_tool_call("Y"),
        make_control_response("i", still_queued=[]),
        make_tool_result("X"),
        stopped,
    ]
    assert [
        each.status for each in get_payloads(feed_lines(ClaudeCode(), *log), "item.completed")
    ] == [
        "completed",
        "canceled",
    ]


def test_an_id_that_v6_refuses_costs_no_progress():
    [turn] = read_turns(ClaudeCode(), [INIT, make_system("hook_started", hook_id="x" * 9000)])
    assert list(turn.progress) == ["hook"]


def test_a_prompt_that_is_echoed_before_the_init_is_in_its_turn():
    echo = {"type": "user", "message": {"content": "Go"}}
    assert get_outcomes(convert_log(ClaudeCode(), [echo, INIT, make_result()])) == ["completed"]
