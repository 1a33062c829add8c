"""ACP agents that send text late, or send other text where a command's output belongs."""

import pytest

from agentproto.adapters import ACP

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
from .support import feed_lines, get_payloads, read_turns

COMMAND_CALL = make_tool_call(kind="execute", rawInput={"command": "make", "description": "Build"})
FIRST_TURN = [make_chunk("Hel", messageId="m1"), make_stop_response(1)]
LATE_CHUNKS = [make_chunk("l", messageId="m1"), make_chunk("o", messageId="m1")]
NEXT_CHUNK = make_chunk("Bye", messageId="m2")
DENIAL = [
    make_permission_request(7, "reject_once"),
    make_response(7, outcome={"outcome": "selected", "optionId": "reject_once"}),
]


def read_answers(*log):
    return [(turn.outcome, turn.answer) for turn in read_turns(ACP(), log)]


def read_command_item(*updates):
    [turn] = read_turns(ACP(), [make_prompt(1), COMMAND_CALL, *updates, make_stop_response(1)])
    return turn.items["c"]


@pytest.mark.parametrize("status", [None, "pending", "in_progress"])
@pytest.mark.parametrize(
    ("final_content", "expected_output"),
    [
        (None, ""),
        (make_content(""), ""),
        (make_content("Build"), ""),
        (make_content("ok\n"), "ok\n"),
        (make_content("Build") + make_content("ok\n"), "ok\n"),
    ],
)
def test_a_description_is_not_output(status, final_content, expected_output):
    item = read_command_item(
        make_tool_update(status=status, content=make_content("Build")),
        make_tool_update(status="completed", content=final_content),
    )
    assert (item.snapshot.summary, item.text("command_output")) == ("Build", expected_output)


def test_an_argument_of_a_pending_call_is_not_output():
    item = read_command_item(
        make_tool_update(status="pending", content=make_content("make")),
        make_tool_update(status="completed"),
    )
    assert (item.snapshot.summary, item.texts) == ("make", {})


def test_an_announcement_without_text_keeps_the_description():
    item = read_command_item(
        make_tool_call(content=make_content("About")),
        make_tool_call(content=[{"type": "content", "content": {"type": "image"}}]),
        make_tool_update(status="completed"),
    )
    assert item.snapshot.summary == "About"


def test_content_without_blocks_keeps_the_output():
    item = read_command_item(
        make_tool_update(status="pending", content=make_content("ok\n")),
        make_tool_update(status="completed", content=[{"type": "terminal", "terminalId": "t"}]),
    )
    assert item.text("command_output") == "ok\n"


@pytest.mark.parametrize(
    "fields", [{"content": make_content("Rejected.")}, {"rawOutput": "Rejected."}]
)
def test_a_denied_command_has_no_output(fields):
    item = read_command_item(*DENIAL, make_tool_update(status="failed", **fields))
    assert (item.snapshot.status, item.snapshot.summary, item.texts) == ("failed", "Rejected.", {})


def test_a_denied_command_with_an_exit_code_has_run():
    raw_output = {"output": "No target\n", "exit_code": 2}
    item = read_command_item(*DENIAL, make_tool_update(status="failed", rawOutput=raw_output))
    assert (item.text("command_output"), item.snapshot.details.exit_code) == ("No target\n", 2)


@pytest.mark.parametrize("prompts", [[], [make_prompt(1)]], ids=["agent only", "both sides"])
@pytest.mark.parametrize(
    ("next_turn", "expected"),
    [
        ([], []),
        ([NEXT_CHUNK, make_stop_response(2)], [("completed", "Bye")]),
        ([make_chunk("Bye"), make_stop_response(2)], [("completed", "Bye")]),
        ([make_prompt(2), NEXT_CHUNK, make_stop_response(2)], [("completed", "Bye")]),
        ([COMMAND_CALL, make_stop_response(2)], [("completed", "")]),
        ([make_stop_response(2, "cancelled")], [("canceled", "")]),
    ],
)
def test_late_chunks_are_a_completed_turn_of_their_own(prompts, next_turn, expected):
    answers = read_answers(*prompts, *FIRST_TURN, *LATE_CHUNKS, *next_turn)
    assert answers == [("completed", "Hel"), ("completed", "lo"), *expected]


def test_an_error_after_late_chunks_fails_another_turn():
    answers = read_answers(*FIRST_TURN, *LATE_CHUNKS, make_error_response(2))
    assert answers[1:] == [("completed", "lo"), ("failed", "")]


def test_a_late_message_may_share_its_id_with_a_thought():
    content = {"type": "text", "text": "Hmm"}
    thought = make_update("agent_thought_chunk", messageId="m1", content=content)
    answers = read_answers(thought, make_stop_response(1), thought, *LATE_CHUNKS)
    assert answers == [("completed", ""), ("completed", "lo")]


def test_late_chunks_after_the_next_prompt_are_not_in_its_answer():
    next_turn = [make_prompt(2), *LATE_CHUNKS, NEXT_CHUNK, make_stop_response(2)]
    _, turn = read_turns(ACP(), [make_prompt(1), *FIRST_TURN, *next_turn])
    assert turn.answer == "Bye"
    assert [item.text() for item in turn.items.values()] == ["", "lo", "Bye"]


def test_late_chunks_are_retracted_once():
    next_turn = [make_prompt(2), *LATE_CHUNKS, NEXT_CHUNK, make_chunk("!", messageId="m3")]
    events = feed_lines(ACP(), make_prompt(1), *FIRST_TURN, *next_turn)
    statuses = [item.status for item in get_payloads(events, "item.completed")]
    assert statuses.count("canceled") == 1


def test_a_chunk_without_a_message_id_retracts_nothing():
    next_turn = [make_prompt(2), *LATE_CHUNKS, make_chunk("Bye"), make_stop_response(2)]
    assert read_answers(make_prompt(1), *FIRST_TURN, *next_turn)[1] == ("completed", "lo\n\nBye")


@pytest.mark.parametrize("prompts", [[], [make_prompt(1)]], ids=["agent only", "both sides"])
def test_an_agent_may_use_one_message_id_in_every_turn(prompts):
    assert read_answers(*[*prompts, *FIRST_TURN] * 3) == [("completed", "Hel")] * 3


def test_a_replayed_message_is_not_late():
    log = [make_prompt(1), *FIRST_TURN, make_rpc("session/load", 2), *LATE_CHUNKS, NEXT_CHUNK]
    assert read_answers(*log, make_response(2))[1:] == [("completed", "lo\n\nBye")]


@pytest.mark.parametrize(
    "turn_start", [make_prompt(2), make_chunk("Hi"), make_response(1, sessionId="s")]
)
def test_resource_not_found_fails_a_prompt(turn_start):
    [turn] = read_turns(ACP(), [turn_start, make_error_response(2, -32002)])
    assert turn.completion.error.code == "prompt_failed"


def test_resource_not_found_before_any_session_starts_no_turn():
    assert read_answers(make_response(1, protocolVersion=1), make_error_response(2, -32002)) == []


def test_cost_without_an_amount_does_not_reset_the_total():
    adapter = ACP()
    for cost in ({"amount": 0.5}, {"amount": None}, {"amount": 0.75}):
        update = {"sessionUpdate": "usage_update", "cost": cost}
        adapter.feed({"method": "session/update", "params": {"sessionId": "s", "update": update}})
    assert adapter.usage.cost_usd == 0.75
