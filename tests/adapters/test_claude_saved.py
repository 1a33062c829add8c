"""The conversations that Claude Code saves."""

import pytest

from agentproto.adapters import ClaudeCode, Usage

from .claude_lines import (
    INIT,
    make_assistant,
    make_assistant_text,
    make_saved_record,
    make_system,
    make_text_block,
    make_tool_call,
    make_tool_result,
)
from .support import (
    convert_log,
    feed_lines,
    fixed_clock,
    get_item_texts,
    get_notices,
    get_outcomes,
    load_messages,
    read_turns,
    summarize_items,
)


def test_a_saved_conversation():
    adapter = ClaudeCode()
    first, second = read_turns(adapter, load_messages("claude-code-saved"))
    assert (first.outcome, first.started_at) == ("completed", "2026-08-03T09:00:01.000Z")
    assert summarize_items(first)[0] == ("user_message", "completed", "Rename the cache module.")
    assert get_item_texts(first) == ["I will move it.", "It is now src/store.py."]
    assert (second.outcome, summarize_items(second)[1][:2]) == (
        "canceled",
        ("file_change", "failed"),
    )
    assert adapter.usage == Usage(
        input_tokens=9, cache_read_tokens=18_300, output_tokens=120, duration_ms=9000
    )


def test_a_saved_command_is_a_prompt_if_the_model_answers_it():
    command = {"type": "user", "message": {"content": "<command-name>/review"}, "sessionId": "s"}
    [turn] = read_turns(
        ClaudeCode(), [command, make_assistant(make_text_block("Fine."), sessionId="s")]
    )
    assert [text for _, _, text in summarize_items(turn)] == ["/review", "Fine."]


def test_a_prompt_can_share_its_record_with_an_interruption():
    both = make_saved_record(
        [make_text_block("[Request interrupted by user]"), make_text_block("Do this instead.")]
    )
    first, second = read_turns(
        ClaudeCode(), [make_saved_record("Go."), both, make_saved_record("Done.", "assistant")]
    )
    assert (first.outcome, second.outcome) == ("canceled", "completed")
    assert [text for _, _, text in summarize_items(second)] == ["Do this instead.", "Done."]


def test_a_saved_note_in_the_models_name_is_no_answer():
    adapter = ClaudeCode()
    note = make_saved_record("No response requested.", "assistant", {"model": "<synthetic>"})
    [turn] = read_turns(adapter, [make_saved_record("Go."), note])
    assert (get_item_texts(turn), turn.outcome, adapter.left_out["assistant/note"]) == (
        [],
        "failed",
        1,
    )


def make_answer(text="Done.", **fields):
    body = {"id": text, "usage": {"output_tokens": 1}}
    return make_saved_record(text, "assistant", body, **fields)


def make_saved_call(name="X", **fields):
    return make_saved_record(
        [{"type": "tool_use", "id": name, "name": name}], "assistant", **fields
    )


def make_saved_result(name="X", **fields):
    return make_tool_result(name, sessionId="s", **fields)


def make_queued_message(prompt, **fields):
    attachment = {"type": "queued_command", "prompt": prompt, **fields}
    return {"type": "attachment", "attachment": attachment, "sessionId": "s"}


def make_task_notification(task, status="completed", extra_markup=""):
    fields = (
        f"<task-id>{task}</task-id><status>{status}</status><summary>Over</summary>{extra_markup}"
    )
    return f"<task-notification>{fields}</task-notification>"


def read_prompts(*log):
    """Return the user messages of each turn in `log`."""
    read = read_turns(ClaudeCode(), log)
    return [[text for kind, _, text in summarize_items(t) if kind == "user_message"] for t in read]


def make_timestamp(second):
    return f"2026-08-03T09:00:{second:02}.000Z"


@pytest.mark.parametrize(
    ("content", "typed"),
    [
        (
            [make_text_block("<ide_opened_file>a.py</ide_opened_file>"), make_text_block("Why?")],
            "Why?",
        ),
        ("<system-reminder>\nx</system-reminder>\n<ide_selection>y</ide_selection> Why?", "Why?"),
        ("What is <ide_selection>y</ide_selection>?", "What is <ide_selection>y</ide_selection>?"),
        ("<command-name>/lint</command-name>\n<command-args>a b</command-args>", "/lint a b"),
        ("<command-message>lint</command-message>", "/lint"),
        ("<bash-input>ls -l</bash-input>", "!ls -l"),
        ([{"type": "image"}], ""),
        ([make_text_block("A"), {"type": "image"}, make_text_block("B")], "A\nB"),
    ],
)
def test_a_prompt_reads_as_it_was_typed(content, typed):
    assert read_prompts(make_saved_record(content), make_answer()) == [[typed]]


@pytest.mark.parametrize(
    "note",
    [
        make_saved_record("Context", isMeta=True),
        make_saved_record("Context", isSynthetic=True),
        make_saved_record("So far", isCompactSummary=True),
        make_saved_record("From a peer", origin={"kind": "peer"}),
        make_saved_record(
            [{"type": "tool_result", "tool_use_id": "X"}, make_text_block("Context")]
        ),
        make_queued_message("From a peer", origin={"kind": "peer"}),
        make_queued_message("ls", commandMode="bash"),
        make_queued_message("To a sub-agent") | {"isSidechain": True},
    ],
)
def test_what_the_user_did_not_type_is_no_prompt(note):
    log = [
        make_saved_record("Go"),
        make_saved_call(),
        note,
        make_saved_record("<ide_selection>y</ide_selection>"),
        make_answer(),
    ]
    read_turns(adapter := ClaudeCode(), log)
    assert (read_prompts(*log), adapter.left_out) == ([["Go"]], {"user/note": 1})


def test_a_prompt_typed_during_a_turn_is_part_of_it():
    log = [
        make_saved_record("Go"),
        make_saved_call(),
        make_saved_result(),
        make_queued_message("Not the docs"),
        make_queued_message([make_text_block("Or tests")]),
    ]
    assert read_prompts(*log, make_queued_message([]), make_answer()) == [
        ["Go", "Not the docs", "Or tests", ""]
    ]


def test_a_command_that_the_model_never_saw_starts_no_turn():
    def command(name):
        return make_saved_record(f"<command-name>/{name}</command-name>")

    log = [
        command("a"),
        make_saved_record("<local-command-stdout>A</local-command-stdout>"),
        command("b"),
    ]
    log += [make_system("local_command", content="<local-command-stdout>B</local-command-stdout>")]
    log += [
        command("c"),
        command("d"),
        make_system("informational", content="Hm"),
        make_answer(),
        command("e"),
    ]
    events = convert_log(ClaudeCode(), log)
    assert [text for _, text in get_notices(events)] == ["/a", "A", "/b", "B", "/c", "Hm", "/e"]
    assert read_prompts(*log) == [["/d"]]


def test_history_that_is_written_again_counts_once():
    history = [make_saved_record("Go", uuid="a"), make_answer(uuid="b")]
    adapter = ClaudeCode()
    read = read_turns(
        adapter,
        [*history, *history, make_saved_record("Go", uuid="c"), make_answer("Again.", uuid="d")],
    )
    assert [turn.answer for turn in read] == ["Done.", "Again."]
    assert (adapter.usage.output_tokens, adapter.left_out) == (2, {"repeated record": 2})
    assert read_prompts(
        make_saved_record("A", uuid="[an id]"), make_saved_record("B", uuid="[an id]")
    ) == [["A"], ["B"]]


def test_a_sub_agents_own_file_is_a_conversation():
    own = [make_saved_record("Look", isSidechain=True), make_answer("Seen.", isSidechain=True)]
    [turn] = read_turns(adapter := ClaudeCode(), own)
    assert (read_prompts(*own), turn.answer, adapter.usage.output_tokens) == (
        [["Look"]],
        "Seen.",
        1,
    )
    assert turn.outcome == "completed"
    [turn] = read_turns(adapter := ClaudeCode(), [make_saved_record("Go"), *own, make_answer()])
    assert (turn.answer, turn.progress["task"].message, adapter.usage.output_tokens) == (
        "Done.",
        "Seen.",
        1,
    )


LAUNCH = [
    make_saved_call("Agent"),
    make_saved_result("Agent", toolUseResult={"status": "async_launched", "agentId": "a"}),
]


@pytest.mark.parametrize("make_record", [make_saved_record, make_queued_message])
def test_a_sub_agents_notice_goes_on_with_its_turn(make_record):
    report = make_record(make_task_notification("a", extra_markup="<result>Found it</result>"))
    [turn] = read_turns(
        ClaudeCode(),
        [make_saved_record("Go"), *LAUNCH, make_answer("Wait."), report, make_answer()],
    )
    assert (turn.outcome, turn.answer) == ("completed", "Wait.\n\nDone.")
    assert summarize_items(turn)[1] == ("collaboration_tool_call", "completed", "Found it")


@pytest.mark.parametrize(
    ("make_record", "expected"),
    [(make_saved_record, [["Go"], []]), (make_queued_message, [["Go"]])],
)
def test_any_other_notice_that_wakes_the_agent_starts_a_turn(make_record, expected):
    log = [
        make_saved_record("Go"),
        make_answer("Started."),
        make_record(make_task_notification("b", "failed")),
        make_answer(),
    ]
    assert read_prompts(*log) == expected
    assert read_turns(ClaudeCode(), log)[-1].progress["b"].message == "failed: Over"


ERROR = make_answer("Overloaded", isApiErrorMessage=True)


@pytest.mark.parametrize(
    ("log", "code"),
    [
        ([], "cut_off"),
        ([make_answer(), make_saved_call(), make_saved_result()], "cut_off"),
        ([make_saved_call(), make_answer()], "cut_off"),
        ([make_saved_record([], "assistant", {"stop_reason": "end_turn"})], None),
        ([make_saved_record([], "assistant", {"stop_reason": "tool_use"})], "cut_off"),
        (
            [make_answer(), make_saved_call(isSidechain=True), make_saved_result(isSidechain=True)],
            None,
        ),
        ([ERROR], "api_error"),
        ([ERROR | {"message": {"model": "<synthetic>"}}], "api_error"),
        ([ERROR, make_answer()], None),
        ([make_answer(), ERROR | {"isSidechain": True}], None),
        ([*LAUNCH, make_answer()], None),
    ],
)
def test_a_saved_turn_has_completed_if_the_agent_answered(log, code):
    first, second = read_turns(
        ClaudeCode(), [make_saved_record("Go"), *log, make_saved_record("Next"), make_answer()]
    )
    error = first.completion.error
    assert (error and error.code, second.outcome) == (code, "completed")


@pytest.mark.parametrize(
    "last", [make_assistant_text("Hi"), make_assistant_text("No", isApiErrorMessage=True)]
)
def test_a_turn_of_the_stream_needs_its_result(last):
    assert read_turns(ClaudeCode(), [INIT, last])[0].completion.error.code == "cut_off"


def test_events_have_the_times_of_their_messages():
    stopped = make_saved_record("[Request interrupted by user]", timestamp=make_timestamp(7))
    log = [make_system("informational", content="Hi", sessionId="s", timestamp=make_timestamp(1))]
    log += [
        make_saved_record("Go", timestamp=make_timestamp(2)),
        make_saved_call(timestamp=make_timestamp(3)),
        make_saved_result(timestamp=make_timestamp(5)),
    ]
    log += [
        make_system("informational", content="Hi", sessionId="s", timestamp=make_timestamp(50)),
        stopped,
    ]
    adapter = ClaudeCode()
    events = feed_lines(adapter, *log)
    assert sorted({event.occurred_at for event in events}) == list(
        map(make_timestamp, (1, 2, 3, 5, 7))
    )
    assert (get_outcomes(events), adapter.turn_usage.duration_ms) == (["canceled"], 5000)


def test_paths_are_from_the_first_directory():
    edit = make_tool_call("Edit", file_path="/w/src/a") | {"sessionId": "s", "cwd": "/w/src"}
    [turn] = read_turns(ClaudeCode(), [make_saved_record("Go", cwd="/w"), edit])
    assert turn.items["Edit"].snapshot.details.changes[0].path == "src/a"


def test_a_sub_agent_that_outlives_its_turn_is_not_canceled():
    first, _ = read_turns(
        ClaudeCode(), [make_saved_record("Go"), *LAUNCH, make_answer(), make_saved_record("Next")]
    )
    assert first.items["Agent"].snapshot.status == "completed"


def test_a_queued_prompt_can_start_a_turn_and_its_picture_is_counted():
    adapter = ClaudeCode()
    log = [
        make_saved_record("<command-name>/a</command-name>"),
        make_queued_message([make_text_block("Go"), {"type": "image"}]),
    ]
    read_turns(adapter, log)
    assert (read_prompts(*log), adapter.left_out) == ([["/a", "Go"]], {"content/image": 1})


def test_a_record_with_no_session_id_is_still_known_as_saved():
    log = [
        each | {"sessionId": None, "isSidechain": False}
        for each in (make_saved_record("Go"), make_answer())
    ]
    assert get_outcomes(convert_log(ClaudeCode(), log)) == ["completed"]


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        ("2026-08-03T09:00:00.000+0000", "2026-08-03T09:00:00.000Z"),
        ("2026-08-03 11:00:00+02", "2026-08-03T11:00:00.000+02:00"),
        ("2026-08-03t09:00:00,123456789z", "2026-08-03T09:00:00.123456Z"),
    ],
)
def test_any_iso_8601_timestamp_with_an_offset_is_kept(timestamp, expected):
    log = [make_saved_record("Go", timestamp=timestamp)]
    events = convert_log(ClaudeCode(clock=fixed_clock), log)
    assert {event.occurred_at for event in events} == {expected}
    assert get_notices(events) == []


@pytest.mark.parametrize(
    "timestamp", ["2026-08-03T09:00:05", 1785747605, "", "0001-01-01T00:00:00+00:00:30"]
)
def test_an_unreadable_timestamp_is_reported_once(timestamp):
    log = [
        make_saved_record("Go", timestamp=make_timestamp(1)),
        make_saved_record("And", timestamp=timestamp),
        make_saved_record("Then", timestamp=timestamp),
    ]
    events = convert_log(ClaudeCode(), log)
    assert {event.occurred_at for event in events} == {make_timestamp(1)}
    assert [code for code, _ in get_notices(events)] == ["unreadable_timestamp"]
