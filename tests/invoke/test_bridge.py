from datetime import UTC, datetime

import pytest
from hypothesis import given

from agentproto.invoke import AnthropicReader, Reader
from agentproto.invoke.bridge import ato_v6, to_v6
from agentproto.kit import to_dict
from agentproto.streams import Transcript, TurnWriter, check_stream

from ..support import EXAMPLES
from .support import (
    ERROR,
    START,
    STOP,
    aiter_chunks,
    collect_async,
    encode_stream,
    make_block_stop,
    make_input_delta,
    make_message_delta,
    make_result_start,
    make_text_delta,
    make_text_start,
    make_tool_start,
    mutated_turns,
    split_chunks,
    yield_then_disconnect,
)
from .test_anthropic import TEXT_RESPONSE_PREFIX, make_anthropic_start

CALL = [START, make_tool_start(0), make_input_delta(0, '{"a": 1}'), make_block_stop(0)]


def make_writer():
    return TurnWriter("s", "t", clock=lambda: datetime(2026, 1, 1, tzinfo=UTC))


def convert_to_turn(chunks, reader=None):
    events = list(to_v6(chunks, make_writer(), reader))
    assert check_stream(events) is None
    (turn,) = Transcript(events).turns
    return turn


def get_statuses(turn):
    return {item_id: item.snapshot.status for item_id, item in turn.items.items()}


def test_the_example():
    turn = convert_to_turn((EXAMPLES / "turn.sse").read_bytes())
    first, call, last = turn.entries
    assert first.text() == "Let me check the weather in Zürich."
    assert last.text() == "It is 18 °C and clear."
    assert to_dict(call.snapshot.details) == {
        "toolName": "get_weather",
        "actionSummary": '{"city":"Zürich","units":"celsius"}',
    }
    assert call.text("unknown") == '{"temperature":18,"sky":"clear"}'
    assert get_statuses(turn) == dict.fromkeys(["block_0", "call_01", "block_3"], "completed")
    assert (turn.outcome, turn.completion.reason) == ("completed", None)


@pytest.mark.parametrize(
    ("reason", "status", "outcome"),
    [
        ("tool_use", "pending", "completed"),
        ("max_tokens", "unknown", "completed"),
        ("error", "failed", "failed"),
    ],
)
def test_a_call_with_no_result(reason, status, outcome):
    turn = convert_to_turn(encode_stream(*CALL, make_message_delta(reason), STOP))
    assert (get_statuses(turn), turn.outcome) == ({"call": status}, outcome)
    assert (turn.completion.reason or turn.completion.error.code) == reason


def test_failed_and_unmatched_results():
    results = [
        make_result_start(1, is_error=True),
        make_block_stop(1),
        make_result_start(2, content="again"),
        make_block_stop(2),
    ]
    turn = convert_to_turn(encode_stream(*CALL, *results, make_message_delta(), STOP))
    assert get_statuses(turn) == {"call": "failed", "block_2": "completed"}
    assert turn.items["block_2"].text("unknown") == "again"


def test_what_v6_cannot_hold_is_cut_and_marked():
    call = make_tool_start(0, id="a\nb", name=" " + "😀" * 200, input={"k": "v" * 9000})
    details = (
        convert_to_turn(encode_stream(START, call, make_block_stop(0)))
        .items["block_0"]
        .snapshot.details
    )
    assert (details.tool_name, len(details.action_summary)) == ("😀" * 79 + "…", 2000)
    assert details.truncated


@pytest.mark.parametrize(
    ("rest", "code", "retryable"),
    [
        ([], "cut_off", True),
        ([ERROR], "rate_limited", True),
        ([ERROR | {"error": {"code": "internal", "message": " "}}], "internal", False),
        ([ERROR | {"error": {"code": "internal", "message": "x" * 9000}}], "internal", False),
        ([7], "bad_event", False),
        ([make_block_stop(0), make_message_delta(), STOP, STOP], "order", False),
    ],
)
def test_a_fault_fails_the_turn_and_keeps_the_text(rest, code, retryable):
    turn = convert_to_turn(
        encode_stream(START, make_text_start(0, "a"), make_text_delta(0, "b"), *rest)
    )
    assert (turn.completion.error.code, turn.completion.error.retryable) == (code, retryable)
    assert turn.items["block_0"].text() == "ab"


@pytest.mark.parametrize("delay", [0, 30_000])
def test_the_time_to_retry_is_kept(delay):
    retryable_error = ERROR | {
        "error": {"code": "internal", "message": "Busy", "retryAfterMs": delay}
    }
    assert to_dict(convert_to_turn(encode_stream(retryable_error)).completion.error) == {
        "code": "internal",
        "message": "Busy",
        "retryable": True,
        "context": {"status": f"retryAfterMs={delay}"},
    }


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([ERROR], []),
        ([*CALL, make_message_delta(), STOP], ["the message's id, usage"]),
        (
            [make_anthropic_start(model="m"), make_message_delta(stop_sequence="END"), STOP],
            ["the message's id, model, stop_sequence, usage"],
        ),
        ([START, make_message_delta(stop_sequence=None)], ["the message's id, usage"]),
        ([START, make_message_delta(stop_sequence=None), STOP], ["the message's id, usage"]),
        (CALL[:-1], ["unfinished input of block 0", "the message's id"]),
        (
            [*CALL, make_tool_start(1), make_block_stop(1)],
            ["call id of block 1", "the message's id"],
        ),
        (
            [START, make_tool_start(0, name="n" * 161), make_block_stop(0)],
            ["tool name of block 0", "id"],
        ),
        (
            [START, make_tool_start(0, input={"k": "v" * 2000}), make_block_stop(0)],
            ["input of block 0", "id"],
        ),
        ([ERROR | {"error": {"code": "internal", "message": "x" * 9000}}], ["message is cut"]),
    ],
)
def test_every_loss_is_reported(events, expected):
    losses = []
    async_losses = []
    list(to_v6(encode_stream(*events), make_writer(), on_loss=losses.append))
    collect_async(
        ato_v6(aiter_chunks([encode_stream(*events)]), make_writer(), on_loss=async_losses.append)
    )
    assert losses == async_losses
    assert all(part in loss for part, loss in zip(expected, losses, strict=True))


def test_a_dropped_connection_fails_the_turn():
    reader = Reader()
    turn = convert_to_turn(yield_then_disconnect(encode_stream(START, make_text_start(0))), reader)
    assert (turn.outcome, get_statuses(turn)) == ("failed", {"block_0": "failed"})
    assert isinstance(reader.fault.__cause__, ConnectionResetError)


def test_straight_from_anthropic():
    turn = convert_to_turn(
        encode_stream(*TEXT_RESPONSE_PREFIX, make_message_delta("refusal"), STOP), AnthropicReader()
    )
    assert (turn.items["block_0"].text(), turn.outcome) == ("hi", "failed")


@given(mutated_turns())
def test_any_stream_gives_one_legal_turn_with_all_its_text(events):
    data = encode_stream(*events)
    reader = Reader()
    turn = convert_to_turn(data, reader)
    assert (turn.outcome == "failed") == bool(
        reader.fault or reader.finish().stop_reason == "error"
    )
    assert "".join(item.text("assistant_text") for item in turn.entries) == reader.turn.partial.text
    assert "in_progress" not in get_statuses(turn).values()
    chunked_events = collect_async(ato_v6(aiter_chunks(split_chunks(data, 200)), make_writer()))
    assert chunked_events == list(to_v6(data, make_writer()))
