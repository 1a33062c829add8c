"""Codex's saved sessions: their turns, the legacy format, and inherited history."""

import json

import pytest

from agentproto.adapters import Codex

from .support import (
    convert_log,
    feed_lines,
    get_outcomes,
    get_payloads,
    load_messages,
    read_turns,
    summarize_items,
)
from .test_codex import make_event_msg, make_record, make_saved_item

# Version 7 UUIDs, in the order of their timestamps.
PARENT_ID, PARENT_TURN_ID, CHILD_ID, CHILD_TURN_ID = (
    f"0199a2c4-000{number}-7a00-8000-000000000000" for number in range(4)
)
PAGINATED = make_record("session_meta", id="t", cwd="/w", history_mode="paginated")
LEGACY = make_record("session_meta", id="t", cwd="/w")
START = make_event_msg("task_started", turn_id="u1")
END = make_event_msg("task_complete", turn_id="u1")
ABORT = make_event_msg("turn_aborted", turn_id="u1")


def make_call(name, call_id="c", **arguments):
    return make_record(
        "response_item",
        type="function_call",
        name=name,
        call_id=call_id,
        arguments=json.dumps(arguments),
    )


def make_output(output, call_id="c"):
    return make_record("response_item", type="function_call_output", call_id=call_id, output=output)


def make_token_count(total, last):
    info = {
        "total_token_usage": {"input_tokens": total},
        "last_token_usage": {"input_tokens": last},
    }
    return make_event_msg("token_count", info=info)


def make_legacy_exchange(prompt, answer):
    return [
        make_event_msg("user_message", message=prompt),
        make_event_msg("agent_message", message=answer),
    ]


def make_agent_message(author, recipient, body):
    content = [{"type": "input_text", "text": f"Sender: {author}\nPayload:\n{body}"}]
    return make_record(
        "response_item", type="agent_message", author=author, recipient=recipient, content=content
    )


PROMPT, ANSWER = make_legacy_exchange("Go", "Done.")
RAW_ANSWER = make_record("response_item", type="message", role="assistant")


def test_legacy_session():
    adapter = Codex()
    first, second = read_turns(adapter, load_messages("codex-saved-legacy"))
    assert summarize_items(first) == [
        ("user_message", "completed", "Fix the cache test."),
        ("reasoning", "completed", "The test comes first."),
        ("command_execution", "failed", "...F\n1 failed\n"),
        ("mcp_tool_call", "completed", "Open."),
        ("web_search", "completed", ""),
        ("file_change", "completed", "/home/dev/shop/NEWS.md\n+Fixed.\n"),
        ("plan", "completed", "1. Release"),
        ("assistant_message", "completed", "The key has the locale."),
    ]
    steps = [(step.text, step.status) for step in first.plan.steps]
    assert steps == [("Test", "completed"), ("Fix", "in_progress")]
    assert (first.outcome, second.outcome) == ("completed", "canceled")
    assert summarize_items(second)[1] == ("command_execution", "canceled", "")
    assert (adapter.usage.total_input_tokens, adapter.unread_format) == (1200, None)


def test_prompts_delimit_turns_without_turn_events():
    unanswered = [*make_legacy_exchange("C", "Wait"), make_call("shell", command=["ls"])]
    log = [*make_legacy_exchange("A", "1"), *unanswered, *make_legacy_exchange("B", "2")]
    turns = read_turns(Codex(), [LEGACY, *log])
    assert [turn.outcome for turn in turns] == ["completed", "failed", "completed"]


def test_prompt_between_turn_events_joins_the_turn():
    log = [LEGACY, START, *make_legacy_exchange("A", "1"), *make_legacy_exchange("B", "2"), END]
    [turn] = read_turns(Codex(), log)
    assert [text for _, _, text in summarize_items(turn)] == ["A", "1", "B", "2"]


def test_answer_does_not_complete_a_turn_that_has_a_start_event():
    [turn] = read_turns(Codex(), [LEGACY, START, PROMPT, ANSWER])
    assert turn.completion.error.code == "cut_off"


def test_legacy_event_of_a_paginated_session_is_not_repeated():
    item = make_saved_item("UserMessage", content=[{"type": "text", "text": "Go"}])
    [turn] = read_turns(Codex(), [PAGINATED, START, PROMPT, item, END])
    assert summarize_items(turn) == [("user_message", "completed", "Go")]


@pytest.mark.parametrize(
    ("fields", "expected_outcomes"),
    [({}, ["completed"]), ({"history_base": {"thread_id": "t"}}, ["failed", "completed"])],
)
def test_repeated_session_meta_ends_the_turn_only_for_a_rewind(fields, expected_outcomes):
    session_meta = make_record("session_meta", id="t", **fields)
    events = convert_log(Codex(), [LEGACY, START, PROMPT, session_meta, ANSWER, END])
    assert get_outcomes(events) == expected_outcomes


def test_turn_context_with_the_payload_of_an_event_keeps_the_model():
    adapter = Codex()
    malformed = make_record("turn_context", type="token_count", model="gpt-6")
    feed_lines(adapter, make_record("turn_context", model="gpt-5.5"), malformed)
    assert adapter.model == "gpt-5.5"


@pytest.mark.parametrize(
    ("record", "label"),
    [
        (
            make_event_msg("item_completed", turn_id="u1", item={"type": "CommandExecution"}),
            "late item",
        ),
        (make_event_msg("item_completed"), "event_msg/item_completed"),
        (END, "event_msg/task_complete"),
        (ABORT, "event_msg/turn_aborted"),
    ],
)
def test_record_of_an_ended_turn_is_counted_and_opens_no_turn(record, label):
    adapter = Codex()
    events = convert_log(adapter, [PAGINATED, START, make_saved_item(), END, record])
    assert (get_outcomes(events), adapter.left_out) == (["completed"], {label: 1})


def test_turn_that_reuses_an_id_has_its_items():
    item = make_event_msg("item_completed", turn_id="u1", item={"type": "UserMessage"})
    turns = read_turns(Codex(), [PAGINATED, START, item, END, START, item, END])
    assert [len(turn.items) for turn in turns] == [1, 1]


@pytest.mark.parametrize(
    "records",
    [
        [make_agent_message("/root/a", "/root", "Four")],
        [make_call("get_goal"), make_output("None")],
    ],
)
def test_event_has_the_timestamp_of_its_record(records):
    timestamp = "2026-07-10T09:00:05.000Z"
    *earlier_records, last_record = [PAGINATED, START, make_saved_item(), *records]
    events = feed_lines(Codex(), *earlier_records, last_record | {"timestamp": timestamp})
    assert events[-1].occurred_at == timestamp


@pytest.mark.parametrize("has_ordinals", [False, True])
def test_inherited_history_is_skipped(has_ordinals):
    inherited = [
        make_record("session_meta", id=PARENT_ID),
        make_event_msg("task_started", turn_id=None if has_ordinals else PARENT_TURN_ID),
        *make_legacy_exchange("Delegate", "Yes"),
        make_token_count(900, 900),
    ]
    fields = {"subagent_history_start_ordinal": len(inherited) + 1} if has_ordinals else {}
    log = [
        make_record("session_meta", id=CHILD_ID, forked_from_id=PARENT_ID, **fields),
        *inherited,
        make_event_msg("task_started", turn_id=CHILD_TURN_ID),
        *make_legacy_exchange("Count", "Four"),
        make_token_count(900, 900),
        make_token_count(910, 10),
        END,
    ]
    adapter = Codex()
    [turn] = read_turns(adapter, [record | {"ordinal": index} for index, record in enumerate(log)])
    assert (turn.session_id, turn.answer, adapter.usage.input_tokens) == (CHILD_ID, "Four", 10)


@pytest.mark.parametrize(
    "record",
    [
        make_event_msg("turn_aborted"),
        make_event_msg("token_count"),
        make_event_msg("token_count", info={}),
    ],
)
def test_incomplete_record_does_not_end_the_inherited_history(record):
    adapter = Codex()
    inherited = [make_event_msg("task_started", turn_id=PARENT_TURN_ID), record, PROMPT]
    session_meta = make_record("session_meta", id=CHILD_ID, forked_from_id=PARENT_ID)
    assert convert_log(adapter, [session_meta, *inherited]) == []
    assert adapter.left_out == {"inherited record": 3}


@pytest.mark.parametrize("fields", [{}, {"subagent_history_start_ordinal": 3}])
def test_sub_agent_without_ordinals_inherits_by_turn_id(fields):
    log = [
        make_record("session_meta", id=CHILD_ID, parent_thread_id=PARENT_ID, **fields),
        make_event_msg("task_started", turn_id=PARENT_TURN_ID),
        PROMPT,
        make_event_msg("task_started", turn_id=CHILD_TURN_ID),
        *make_legacy_exchange("Count", "Four"),
        END,
    ]
    assert [turn.answer for turn in read_turns(Codex(), log)] == ["Four"]


def test_record_at_the_start_ordinal_is_not_inherited():
    session_meta = make_record(
        "session_meta", id=CHILD_ID, parent_thread_id=PARENT_ID, subagent_history_start_ordinal=2
    )
    log = [session_meta, PROMPT, *make_legacy_exchange("Count", "Four")]
    [turn] = read_turns(Codex(), [record | {"ordinal": index} for index, record in enumerate(log)])
    assert [text for _, _, text in summarize_items(turn)] == ["Count", "Four"]


@pytest.mark.parametrize("turn_id", [None, "1", CHILD_ID])
def test_turn_of_a_fork_is_kept_unless_its_id_is_known_to_be_older(turn_id):
    log = [
        make_record("session_meta", id=CHILD_ID, forked_from_id=PARENT_ID),
        make_event_msg("task_started", turn_id=turn_id),
        *make_legacy_exchange("Count", "Four"),
        make_event_msg("task_complete", turn_id=turn_id),
    ]
    assert [turn.answer for turn in read_turns(Codex(), log)] == ["Four"]


@pytest.mark.parametrize("repeated_total", [[], [make_token_count(900, 300)]])
@pytest.mark.parametrize("fields", [{"history_base": {"thread_id": "t"}}, {"forked_from_id": "p"}])
def test_rewound_or_forked_session_counts_only_its_own_tokens(fields, repeated_total):
    adapter = Codex()
    session_meta = make_record("session_meta", id="t", **fields)
    counts = [make_token_count(910, 10), make_token_count(930, 20)]
    read_turns(adapter, [session_meta, START, *repeated_total, make_saved_item(), *counts, END])
    assert adapter.usage.input_tokens == 30


def test_total_that_restarts_is_counted_in_full():
    adapter = Codex()
    read_turns(adapter, [LEGACY, make_token_count(10, 10), make_token_count(25, 25)])
    assert adapter.usage.input_tokens == 35


def test_messages_between_agents():
    task = make_agent_message("/root", "/root/a", "Count")
    report = make_agent_message("/root/a/b", "/root/a", "Four")
    events = convert_log(Codex(), [PAGINATED, START, task, report, END])
    assert [payload.delta for payload in get_payloads(events, "content.delta")] == ["Count"]
    [progress] = get_payloads(events, "progress.updated")
    assert progress.message == "/root/a/b: Four"


@pytest.mark.parametrize(("author", "recipient"), [("/root", "/root/a"), ("/root/a", "/root")])
def test_encrypted_message_between_agents_has_no_event(author, recipient):
    adapter = Codex()
    feed_lines(adapter, PAGINATED, START, make_saved_item())
    assert adapter.feed(make_agent_message(author, recipient, body="")) == []


@pytest.mark.parametrize(
    ("records", "outcome"),
    [
        ([PROMPT, END], "failed"),
        ([PROMPT, ANSWER, make_call("get_goal"), make_output("None"), END], "failed"),
        ([PROMPT, ANSWER, make_event_msg("agent_reasoning", text="Hm"), END], "failed"),
        ([PROMPT, ABORT], "canceled"),
        ([PROMPT, make_call("get_goal"), make_output("None"), ANSWER, END], "completed"),
        ([PROMPT, make_saved_item("Plan", id="p", text="1. Go"), END], "completed"),
        (
            [PROMPT, RAW_ANSWER, END],
            "completed",
        ),
        ([PROMPT, ANSWER, make_event_msg("context_compacted"), END], "completed"),
        ([make_event_msg("context_compacted"), END], "completed"),
    ],
)
def test_legacy_turn_fails_if_the_model_did_not_answer(records, outcome):
    [turn] = read_turns(Codex(), [LEGACY, START, *records])
    assert turn.outcome == outcome
    if outcome == "failed":
        assert turn.completion.error.code == "turn_failed"


def test_answer_may_be_an_item_after_a_legacy_prompt():
    answer = make_saved_item("AgentMessage", text="Done.")
    [turn] = read_turns(Codex(), [LEGACY, START, PROMPT, answer, END])
    assert (turn.outcome, turn.answer) == ("completed", "Done.")


def test_truncation_notice_keeps_an_external_directory_in_the_summary():
    output = "a\n... 9 lines omitted ...\nb"
    command = make_saved_item(
        "CommandExecution", command="ls", cwd="/etc", aggregated_output=output
    )
    [turn] = read_turns(Codex(), [PAGINATED, START, command, END])
    [item] = turn.items.values()
    assert item.snapshot.summary == "/etc\nThe agent cut this output."


def test_legacy_raw_reasoning_is_read():
    reasoning = make_event_msg("agent_reasoning_raw_content", text="First the test.")
    [turn] = read_turns(Codex(), [LEGACY, START, reasoning, END])
    assert summarize_items(turn) == [("reasoning", "completed", "First the test.")]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            make_event_msg("patch_apply_end", success=False, stderr="No such file"),
            ("file_change", "failed", "No such file"),
        ),
        (
            make_event_msg("mcp_tool_call_end", result={"Ok": {"isError": True, "content": "No"}}),
            ("mcp_tool_call", "failed", "No"),
        ),
        (
            make_event_msg("mcp_tool_call_end", result={"Err": "No server"}),
            ("mcp_tool_call", "failed", "No server"),
        ),
        (
            make_record("response_item", type="web_search_call", action={"query": "locale"}),
            ("web_search", "completed", ""),
        ),
    ],
)
def test_legacy_tool_record_is_an_item(record, expected):
    [turn] = read_turns(Codex(), [LEGACY, START, record, END])
    assert summarize_items(turn) == [expected]
