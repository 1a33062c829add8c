"""Claude Code's failure notices, non-blocking requests and structured output."""

import json

import pytest

import agentproto as ap
from agentproto.adapters import ClaudeCode
from agentproto.streams import Transcript

from .claude_lines import (
    INIT,
    make_assistant_text,
    make_permission_request,
    make_result,
    make_saved_record,
    make_system,
)
from .support import (
    convert_log,
    feed_lines,
    get_item_texts,
    get_notices,
    get_outcomes,
    make_approval_resolution,
    read_turns,
)

TURN = [INIT, make_result("Done")]


def make_rate_limit(status, **fields):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": status, **fields}}


def make_saved_output(data, **fields):
    attachment = {"type": "structured_output", "data": data}
    return {"type": "attachment", "attachment": attachment, "sessionId": "s", **fields}


def make_non_blocking_request(command="git push"):
    return make_permission_request("Bash", "r", {"non_blocking": True}, command=command)


@pytest.mark.parametrize(
    ("record", "expected_message"),
    [
        (
            make_system("session_writes_lost", error_code="EDQUOT", lost=["global_config"]),
            "Claude Code could not save its global_config: EDQUOT",
        ),
        (make_system("session_writes_lost"), "Claude Code could not save its session."),
        (make_system("mirror_error", error="503"), "The transcript could not be mirrored: 503"),
        (make_system("plugin_install", status="failed"), "A plugin could not be installed."),
        (
            make_system("status", compact_result="failed", compact_error="Too short"),
            "The conversation could not be compacted: Too short",
        ),
        (
            make_system("files_persisted", failed=[{"filename": "a.txt", "error": "413"}]),
            "a.txt could not be saved: 413",
        ),
        (make_system("files_persisted", failed=[{}]), "A file could not be saved."),
        (
            make_rate_limit("rejected", rateLimitType="seven_day", resetsAt=86_400),
            "A usage limit was reached: seven_day\nIt resets at 1970-01-02 00:00 UTC.",
        ),
        (make_rate_limit("rejected", resetsAt=1e15), "A usage limit was reached."),
        (make_rate_limit("rejected") | {"error": "429"}, "A usage limit was reached."),
        (
            {"type": "auth_status", "output": ["token=secret"], "error": "Expired"},
            "Authentication failed: Expired",
        ),
    ],
)
@pytest.mark.parametrize("index", [0, 1, 2], ids=["before", "during", "after"])
def test_a_failure_notice_is_a_warning(record, expected_message, index):
    events = convert_log(ClaudeCode(), [*TURN[:index], record, *TURN[index:]])
    assert get_notices(events) == [(record.get("subtype", record["type"]), expected_message)]
    assert get_outcomes(events) == ["completed"]


@pytest.mark.parametrize(
    "record",
    [
        make_rate_limit("allowed", overageStatus="rejected"),
        make_rate_limit("allowed_warning"),
        {"type": "auth_status", "isAuthenticating": True, "output": ["Opening a browser"]},
        make_system("plugin_install", status="installed"),
        make_system("status", compact_result="success"),
        make_system("files_persisted", failed=[]),
        {"type": "command_lifecycle", "command_uuid": "c", "state": "completed"},
        {"type": "a_future_record"},
    ],
)
def test_a_notice_without_a_failure_is_skipped(record):
    adapter = ClaudeCode()
    assert get_notices(convert_log(adapter, [*TURN, record])) == []
    assert adapter.left_out.total() == 1


@pytest.mark.parametrize("command", ["git push", "x" * 3000], ids=["short", "long"])
@pytest.mark.parametrize("decision", ["approved", "denied"])
def test_the_answer_to_a_non_blocking_request_ends_its_turn(command, decision):
    adapter = ClaudeCode()
    idle = make_system("session_state_changed", state="idle")
    feed_lines(adapter, *TURN, make_non_blocking_request(command), idle)
    adapter.answer(make_approval_resolution(adapter.pending_request, decision))
    assert get_outcomes(adapter.flush()) == ["completed"]


@pytest.mark.parametrize("finish", [ClaudeCode.finish, ClaudeCode.abandon])
def test_the_end_of_the_output_completes_the_turn_of_a_non_blocking_request(finish):
    adapter = ClaudeCode()
    feed_lines(adapter, *TURN, make_non_blocking_request())
    assert get_outcomes(finish(adapter)) == ["completed"]


def test_a_run_after_a_non_blocking_request_is_another_turn():
    turns = read_turns(ClaudeCode(), [*TURN, make_non_blocking_request(), *TURN])
    assert [(turn.outcome, len(turn.requests), turn.answer) for turn in turns] == [
        ("completed", 0, "Done"),
        ("completed", 1, ""),
        ("completed", 0, "Done"),
    ]


def test_a_non_blocking_request_does_not_end_a_running_turn():
    adapter = ClaudeCode()
    feed_lines(adapter, INIT, make_non_blocking_request())
    adapter.answer(make_approval_resolution(adapter.pending_request, "denied"))
    assert get_outcomes(adapter.flush()) == []


@pytest.mark.parametrize(
    "value", [{"count": 9}, {}, [], 0, False, "", "text", {"text": "🎉\n" * 5000}], ids=type
)
def test_structured_output_is_the_last_message(value):
    adapter = ClaudeCode()
    result = make_result(structured_output=value, stop_reason="tool_use")
    [turn] = read_turns(adapter, [INIT, make_assistant_text("Counted."), result])
    first_item, last_item = turn.items.values()
    assert first_item.text() == "Counted."
    assert json.loads(last_item.text()) == value
    assert json.loads(ap.to_json(adapter.structured_output)) == value
    assert turn.completion.reason is None


@pytest.mark.parametrize("messages", [[], [make_assistant_text('{"count": 9}')]])
def test_structured_output_is_not_repeated(messages):
    result = make_result('{"count": 9}', structured_output={"count": 9})
    [turn] = read_turns(ClaudeCode(), [INIT, *messages, result])
    assert json.loads(turn.answer) == {"count": 9}


def test_structured_output_follows_a_message_with_different_json():
    log = [INIT, make_assistant_text('{"count":8}'), make_result(structured_output={"count": 9})]
    [turn] = read_turns(ClaudeCode(), log)
    assert get_item_texts(turn) == ['{"count":8}', '{"count":9}']


def test_structured_output_belongs_to_the_latest_turn():
    adapter = ClaudeCode()
    feed_lines(adapter, INIT, make_result(structured_output=1), *TURN)
    assert adapter.structured_output is None
    late_result = make_result(structured_output=2, origin={"kind": "task-notification"})
    assert Transcript(adapter.feed(late_result)).turns[0].answer == "2"


def test_a_saved_conversation_has_its_structured_output():
    adapter = ClaudeCode()
    [turn] = read_turns(adapter, [make_saved_record("Count"), make_saved_output({"count": 9})])
    assert (turn.outcome, turn.answer) == ("completed", '{"count":9}')
    assert adapter.structured_output == {"count": 9}


@pytest.mark.parametrize(
    "record", [make_saved_output(None), make_saved_output(2, isSidechain=True)]
)
def test_null_or_sub_agent_structured_output_is_skipped(record):
    adapter = ClaudeCode()
    [turn] = read_turns(adapter, [make_saved_record("Count"), make_saved_output(1), record])
    assert (turn.answer, adapter.structured_output) == ("1", 1)
    assert adapter.left_out == {"attachment": 1}


def test_structured_output_may_equal_the_text_of_the_previous_turn():
    log = [
        make_saved_record("9", "assistant"),
        make_saved_record("[Request interrupted by user]"),
        make_saved_output(9),
    ]
    assert [turn.answer for turn in read_turns(ClaudeCode(), log)] == ["9", "9"]
