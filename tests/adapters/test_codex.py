import json

import pytest

from agentproto.adapters import Codex, Usage, detect

from .support import (
    convert_log,
    feed_lines,
    get_notices,
    get_outcomes,
    get_payloads,
    load_messages,
    read_turns,
    summarize_items,
)

START = {"type": "turn.started"}
END = {"type": "turn.completed"}


def make_item_event(event="completed", **fields):
    return {"type": f"item.{event}", "item": {"id": "item_0", **fields}}


def test_a_session():
    adapter = Codex(cwd="/home/dev/shop")
    first, second = read_turns(adapter, load_messages("codex"))
    assert summarize_items(first) == [
        ("reasoning", "completed", "**Running the tests**"),
        ("command_execution", "failed", "...........F\n1 failed, 11 passed\n"),
        ("file_change", "completed", ""),
        ("mcp_tool_call", "completed", "Closed."),
        ("web_search", "completed", ""),
        ("assistant_message", "completed", "The cache key has the locale."),
    ]
    thought, _, edit, *_ = first.items.values()
    assert list(thought.texts) == ["reasoning_summary"]
    assert [change.path for change in edit.snapshot.details.changes] == ["NEWS.md", "src/cache.py"]
    assert edit.snapshot.summary == "deleted /tmp/scratch.py"
    assert [step.status for step in first.plan.steps] == ["completed", "completed"]
    assert second.completion.error.message == "The usage limit has been reached."
    assert adapter.usage == Usage(input_tokens=1200, cache_read_tokens=8000, output_tokens=260)


def test_runs_one_after_another_have_their_own_item_ids():
    run = [
        {"type": "thread.started", "thread_id": "t"},
        START,
        make_item_event(type="reasoning", text="Hm"),
    ]
    truncated, whole = read_turns(Codex(), [*run, *run, END])
    assert (truncated.outcome, whole.outcome) == ("failed", "completed")
    assert truncated.items.keys().isdisjoint(whole.items)


def test_errors_are_not_final_and_late_items_open_no_turn():
    adapter = Codex()
    log = [
        make_item_event(type="error", message="Early"),
        START,
        {"type": "error", "message": "Retrying"},
    ]
    [turn] = read_turns(
        adapter,
        [*log, make_item_event(type="hologram"), END, make_item_event(type="reasoning", text="Hm")],
    )
    assert [warning.message for warning in turn.diagnostics] == ["Early", "Retrying"]
    assert (turn.outcome, adapter.left_out) == ("completed", {"item/hologram": 1, "late item": 1})


def test_a_declined_edit_and_the_first_name_of_type():
    edit = make_item_event(
        item_type="file_change", changes=[{"path": "a", "kind": "add"}], status="declined"
    )
    [turn] = read_turns(Codex(), [START, edit, END])
    assert summarize_items(turn) == [("file_change", "failed", "")]


def test_a_huge_edit_loses_no_path():
    paths = [f"/{root}/file_{n}.py" for root in ("w", "elsewhere") for n in range(400)]
    edit = make_item_event(
        type="file_change", changes=[{"path": path, "kind": "add"} for path in paths]
    )
    [turn] = read_turns(Codex(cwd="/w"), [START, edit, END])
    snapshots = [each.snapshot for each in turn.items.values()]
    inside = [f"/w/{c.path}" for s in snapshots if s.details for c in s.details.changes]
    outside = [line.split()[1] for s in snapshots if s.summary for line in s.summary.split("\n")]
    assert sorted(inside + outside) == sorted(paths)


def test_tokens_written_to_the_cache_count_once():
    adapter = Codex()
    usage = {"input_tokens": 10, "cached_input_tokens": 4, "cache_write_input_tokens": 5}
    read_turns(adapter, [START, END | {"usage": usage}])
    assert (adapter.usage.cache_write_tokens, adapter.usage.total_input_tokens) == (5, 10)


def test_a_command_that_never_ended_is_canceled():
    [turn] = read_turns(
        Codex(), [START, make_item_event(type="command_execution", status="in_progress"), END]
    )
    assert summarize_items(turn) == [("command_execution", "canceled", "")]


def test_a_file_uri_is_no_relative_path():
    edit = make_item_event(type="file_change", changes=[{"path": "file:///w/a", "kind": "add"}])
    [turn] = read_turns(Codex(cwd="/w"), [START, edit, END])
    assert [each.snapshot.summary for each in turn.items.values()] == ["created file:///w/a"]


def make_turn_completed(count, **extra_fields):
    return END | {"usage": {"input_tokens": count, **extra_fields}}


def make_thread_started(name):
    return {"type": "thread.started", "thread_id": name}


def test_tokens_are_the_running_total_of_a_thread():
    adapter = Codex()
    usage_record = []
    for name, total in [("a", 10), ("a", 25), ("a", 25), ("a", 5), ("b", 30)]:
        feed_lines(adapter, make_thread_started(name), START, make_turn_completed(total))
        usage_record.append(adapter.turn_usage.input_tokens)
    assert (usage_record, adapter.usage.input_tokens) == ([10, 15, 0, 5, 30], 60)


def test_a_turn_needs_neither_its_start_nor_its_end():
    adapter = Codex()
    named = {"type": "session.created", "session_id": "old"}
    message_line = make_item_event(type="agent_message", text="Hi")
    read = read_turns(adapter, [START, START, named, message_line, END, make_turn_completed(7)])
    assert [turn.outcome for turn in read] == ["failed", "failed", "completed", "completed"]
    assert (read[2].session_id, read[2].answer, adapter.turn_usage.input_tokens) == ("old", "Hi", 7)


def test_output_comes_once_as_it_grows():
    def make_output_event(event, output):
        return make_item_event(event, type="command_execution", aggregated_output=output)

    truncated, whole = read_turns(
        Codex(),
        [
            START,
            make_output_event("started", "a"),
            START,
            make_output_event("updated", "ab"),
            make_output_event("completed", "abc"),
            END,
        ],
    )
    assert (summarize_items(truncated), summarize_items(whole)) == (
        [("command_execution", "canceled", "a")],
        [("command_execution", "completed", "abc")],
    )


def test_updated_item_adds_only_new_output():
    snapshots = [("started", "a"), ("updated", "ab"), ("updated", "abc"), ("completed", "abcd")]
    log = [
        make_item_event(event, type="command_execution", aggregated_output=output)
        for event, output in snapshots
    ]
    deltas = get_payloads(feed_lines(Codex(), *log), "content.delta")
    assert [payload.delta for payload in deltas] == ["a", "b", "c", "d"]


def test_notice_before_a_repeated_snapshot_is_not_late_output():
    output = "".join(f"line {number}\n" for number in range(100))
    log = [
        make_item_event("started", type="command_execution", aggregated_output=output),
        make_item_event(type="command_execution", aggregated_output=f"Long output:\n{output}end"),
    ]
    [turn] = read_turns(Codex(), [START, *log, END])
    [item] = turn.items.values()
    assert item.texts == {"command_output": f"{output}end"}
    assert item.snapshot.summary is None


@pytest.mark.parametrize("command", ["seq 999999", None])
def test_output_that_codex_cut_says_so(command):
    truncated = make_item_event(
        type="command_execution", command=command, aggregated_output="1\n... 9 bytes omitted ...\n9"
    )
    last = feed_lines(Codex(), truncated)[-1].payload
    assert (last.summary, last.details and last.details.truncated) == (
        "The agent cut this output.",
        command and True,
    )


@pytest.mark.parametrize(
    ("fields", "status", "text"),
    [
        ({"error": {"message": "No"}}, "failed", "No"),
        ({"error": '{"error": {"message": "No"}}'}, "failed", "No"),
        ({"error": '{"code": 1}'}, "failed", '{"code": 1}'),
        ({"result": {"structured_content": {"n": 1}}}, "completed", '{"n":1}'),
        ({"type": "collab_tool_call", "agents_states": {"a": "done"}}, "completed", '{"a":"done"}'),
        ({"status": "novel", "exit_code": 1}, "unknown", ""),
    ],
)
def test_what_a_tool_gave(fields, status, text):
    [turn] = read_turns(Codex(), [make_item_event(**{"type": "mcp_tool_call"} | fields), END])
    assert summarize_items(turn)[0][1:] == (status, text)


def test_a_plan_has_steps_to_do():
    steps = [{"text": "A", "completed": True}, {"text": "B"}]
    plan = feed_lines(Codex(), make_item_event(type="todo_list", items=steps))[-1].payload
    assert [step.status for step in plan.steps] == ["completed", "pending"]


def test_later_turns_of_one_run_report_their_own_tokens():
    adapter = Codex()
    goal_run = [START, make_turn_completed(10), START, make_turn_completed(10)]
    resumed_run = [make_thread_started("a"), START, make_turn_completed(25)]
    read_turns(adapter, [make_thread_started("a"), *goal_run, *resumed_run])
    assert (adapter.usage.input_tokens, adapter.turn_usage.input_tokens) == (25, 5)


def test_rename_has_its_destination_in_a_uri():
    change = {"path": "/w/a", "move_path_uri": "env://local/w/b%202", "kind": "update"}
    event = feed_lines(Codex(cwd="/w"), make_item_event(type="file_change", changes=[change]))[-1]
    changes = {change.path: change.change_kind for change in event.payload.details.changes}
    assert changes == {"a": "deleted", "b 2": "renamed"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"type": "tool_call", "tool": "create_goal"}, ("dynamic_tool_call", "completed")),
        ({"type": "Extension", "kind": "web.search"}, ("web_search", "completed")),
        ({"type": "Extension", "kind": "clock.sleep"}, ("dynamic_tool_call", "completed")),
        ({"type": "ImageView", "path": "file:///w/a.png"}, ("image_view", "completed")),
        (
            {"type": "SubAgentActivity", "kind": "started", "agent_path": "/root/a"},
            ("collaboration_tool_call", "completed"),
        ),
        (
            {"type": "collab_tool_call", "status": "interrupted"},
            ("collaboration_tool_call", "canceled"),
        ),
    ],
)
def test_item_kind_and_status(fields, expected):
    [turn] = read_turns(Codex(), [make_item_event(**fields), END])
    assert summarize_items(turn)[0][:2] == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"type": "tool_call", "tool": "create_goal"}, "create_goal"),
        ({"type": "Extension", "kind": "clock.sleep"}, "clock.sleep"),
    ],
)
def test_dynamic_tool_is_named_by_its_tool_or_kind(fields, expected):
    event = feed_lines(Codex(), make_item_event(**fields))[-1]
    assert event.payload.details.tool_name == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"query": "locale", "action": {"url": "https://example.com"}}, "locale"),
        ({"action": {"type": "search", "query": "locale"}}, "locale"),
        ({"action": {"type": "open_page", "url": "https://example.com"}}, "https://example.com"),
        ({"action": {"type": "find_in_page", "pattern": "key"}}, "key"),
    ],
)
def test_web_search_is_described_by_its_query_or_action(fields, expected):
    event = feed_lines(Codex(), make_item_event(type="web_search", **fields))[-1]
    assert event.payload.details.query_summary == expected


@pytest.mark.parametrize(
    "message",
    [
        {"record_type": "invoice"},
        {"record_type": "state", "name": "Ohio"},
        {"id": 1, "msg": "Started"},
        {"type": "turn.started", "turnId": 1},
        {"type": "item.completed", "itemId": "a"},
        {"type": "thread.started"},
        {"type": "event_msg", "payload": "text"},
        {"type": "invoice", "payload": {}},
    ],
)
def test_similar_record_of_another_program_is_not_codex(message):
    assert not Codex.matches_format(message)


def test_turn_event_with_usage_and_error_is_codex():
    assert Codex.matches_format({"type": "turn.failed", "usage": {}, "error": {"message": "No"}})


def make_record(kind, /, **payload):
    return {"type": kind, "payload": payload}


def make_event_msg(kind, **payload):
    return make_record("event_msg", type=kind, **payload)


def make_saved_item(kind="UserMessage", **fields):
    return make_event_msg("item_completed", item={"type": kind, **fields})


def test_a_saved_session():
    adapter = Codex()
    first, second = read_turns(adapter, load_messages("codex-saved"))
    diff = "cache.py\n-key = path\n+key = path, locale\n", "NEWS.md\n+Fixed.\n", "old.py\n-pass\n"
    assert summarize_items(first) == [
        ("user_message", "completed", "Fix the cache test."),
        ("reasoning", "completed", "The test comes first."),
        ("command_execution", "failed", "1 failed, 11 passed\n"),
        ("file_change", "completed", "".join(f"/home/dev/shop/{each}" for each in diff)),
        ("assistant_message", "completed", first.answer),
    ]
    command, edit = (each.snapshot.details for each in list(first.items.values())[2:4])
    assert (command.command_summary, command.working_path, command.exit_code) == (
        "/bin/bash -lc 'pytest -q'",
        "my tests",
        1,
    )
    assert {change.path: change.change_kind for change in edit.changes} == {
        "NEWS.md": "created",
        "cache.py": "deleted",
        "old.py": "deleted",
        "store.py": "renamed",
    }
    assert (first.outcome, first.answer) == ("completed", "The key has the locale.")
    assert (first.started_at, first.session_id[:8]) == ("2026-08-03T09:00:04.000Z", "0199a2c4")
    assert (second.outcome, summarize_items(second)[1]) == (
        "canceled",
        ("command_execution", "canceled", "Listening\n"),
    )
    assert adapter.turn_usage == Usage(
        input_tokens=400, cache_read_tokens=600, output_tokens=50, duration_ms=7000
    )
    assert (adapter.usage.total_input_tokens, adapter.model, adapter.unread_format) == (
        4000,
        "gpt-5",
        None,
    )


def test_a_saved_turn_ends_at_its_own_time_unless_a_command_still_runs():
    log = load_messages("codex-saved")
    [end] = [each for each in feed_lines(Codex(), *log[:19]) if each.type == "turn.completed"]
    assert end.occurred_at == log[18]["timestamp"]
    assert get_outcomes(feed_lines(Codex(), *log)) == ["completed"]
    failure = make_event_msg("task_complete", error="No", duration_ms=5)
    events = feed_lines(adapter := Codex(), log[1], failure)
    assert (events[0].occurred_at, adapter.turn_usage.duration_ms) == (log[1]["timestamp"], 5)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            [make_saved_item(), make_event_msg("task_started"), make_saved_item()],
            ["cut_off", "cut_off"],
        ),
        (
            [make_saved_item(), make_record("session_meta"), make_saved_item()],
            ["cut_off", "cut_off"],
        ),
        (
            [make_saved_item(), make_event_msg("task_complete"), make_event_msg("task_complete")],
            [None],
        ),
        (
            [
                make_event_msg("task_started"),
                make_event_msg("task_complete", error={"message": "No"}),
            ],
            ["turn_failed"],
        ),
        (
            [
                make_event_msg("token_count"),
                make_event_msg("token_count", info={}),
                make_event_msg("item_completed"),
            ],
            [],
        ),
    ],
)
def test_how_saved_turns_end(log, expected):
    errors = [turn.completion.error for turn in read_turns(Codex(), log)]
    assert [error and error.code for error in errors] == expected


@pytest.mark.parametrize(("root", "location"), [("C:\\w", "file:///C:/w/a"), ("/w", "/w/a")])
def test_where_a_saved_command_ran(root, location):
    events = feed_lines(
        Codex(),
        make_record("session_meta", cwd=root),
        make_saved_item("CommandExecution", cwd=location),
    )
    assert events[-1].payload.details.working_path == "a"


def test_saved_errors_are_kept_and_the_rest_is_counted():
    adapter = Codex()
    edit = make_saved_item("FileChange", changes={}, stderr="No such file", status="failed")
    log = [
        edit,
        make_event_msg("warning", message="Slow"),
        make_event_msg("novel"),
        make_record("compacted", model="x"),
    ]
    [turn] = read_turns(adapter, [*log, {"type": "item.started"}, {"type": "novel", "item": {}}])
    assert (summarize_items(turn), turn.diagnostics[0].message) == (
        [("file_change", "failed", "No such file")],
        "Slow",
    )
    assert (adapter.left_out, adapter.model) == (
        {"event_msg/novel": 1, "compacted": 1, "item.started": 1, "novel": 1},
        None,
    )


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ([make_record("response_item", type="message", role="assistant")], "2025"),
        ([{"record_type": "state"}], "2025"),
        ([{"id": "0", "msg": {"type": "task_started"}}], "until September 2025"),
    ],
)
def test_a_format_that_is_not_read_is_named(log, name):
    adapter = detect(json.dumps(log[0]))()
    [(code, message)] = get_notices(events := convert_log(adapter, log))
    assert (type(adapter), code, len(events)) == (Codex, "unread_format", 1)
    assert name in adapter.unread_format and adapter.unread_format in message


def test_a_session_with_nothing_in_it_is_in_no_other_format():
    adapter = Codex()
    convert_log(adapter, [make_record("session_meta"), make_event_msg("novel")])
    assert adapter.unread_format is None
