import asyncio
import copy
import io
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentproto.invoke import (
    Accumulator,
    AnthropicReader,
    InvokeStreamError,
    Message,
    Reader,
    accumulator,
    aread_message,
    read_message,
)
from agentproto.kit import NULL, parse, to_dict
from agentproto.kit.screen import MAX_DEPTH

from ..support import EXAMPLES, format_case_id, get_codes_and_paths, load_cases
from .support import (
    ERROR,
    PING,
    START,
    STOP,
    aiter_chunks,
    encode_stream,
    make_block_stop,
    make_input_delta,
    make_message_delta,
    make_result_start,
    make_text_delta,
    make_text_start,
    make_tool_start,
    mutated_turns,
    read_error,
    split_chunks,
    valid_turns,
    yield_then_disconnect,
)

EXAMPLE = (EXAMPLES / "turn.sse").read_bytes()
PARTIAL_STREAM = encode_stream(START, make_text_start(0, "a"), make_text_delta(0, "b"))


def get_outcome(read, chunks):
    try:
        return read(chunks)
    except InvokeStreamError as error:
        return error.why, str(error), error.partial, error.error


def read_async(chunks):
    return asyncio.run(aread_message(aiter_chunks(chunks)))


def make_tool_call_stream(complete_text):
    return encode_stream(
        START,
        make_tool_start(0),
        make_input_delta(0, complete_text),
        make_block_stop(0),
        make_message_delta(),
        STOP,
    )


@pytest.mark.parametrize("case", load_cases("invoke/turns.jsonl"), ids=format_case_id)
def test_conformance(case):
    data = case["sse"].encode()
    result = get_outcome(read_message, [data])
    if case["ok"]:
        assert to_dict(result.content) == case["content"]
        assert result.stop_reason == case["stop_reason"]
    else:
        assert result[0] == case["why"]
    assert get_outcome(read_message, split_chunks(data, 1)) == result
    assert get_outcome(read_async, split_chunks(data, 7)) == result


@given(mutated_turns(), st.integers(5, 300))
def test_any_turn_gives_one_outcome_however_it_is_cut(turn, size):
    data = encode_stream(*turn)
    assert get_outcome(read_message, split_chunks(data, size)) == get_outcome(read_message, data)


@given(valid_turns(), st.data())
def test_no_prefix_of_a_turn_is_finished(turn, data):
    complete_text = encode_stream(*turn)
    message = read_message(complete_text)
    starts = [event for event in turn if "content_block" in event]
    assert len(message.content) == len(starts)
    assert parse(Message, to_dict(message)) == message
    assert (
        read_error(complete_text[: data.draw(st.integers(0, len(complete_text) - 1))]).why
        == "cut_off"
    )


@given(st.integers(0, len(EXAMPLE)), st.binary(max_size=20))
def test_any_bytes_give_a_message_or_our_error(offset, inserted_bytes):
    result = get_outcome(read_message, EXAMPLE[:offset] + inserted_bytes + EXAMPLE[offset:])
    assert isinstance(result, tuple) or result.role == "assistant"


def test_the_last_message_delta_gives_the_totals():
    last = make_message_delta(
        "tool_use", {"input_tokens": 5, "output_tokens": 6}, stop_sequence=None
    )
    message = read_message(encode_stream(START, make_message_delta(stop_sequence="x"), last, STOP))
    assert (message.id, message.model, message.stop_sequence) == ("m1", None, NULL)
    assert to_dict(message.usage) == {"input_tokens": 5, "output_tokens": 6}


def test_events_come_as_they_arrive_and_reading_stops_at_an_error():
    chunks = iter(
        [
            encode_stream(START),
            encode_stream(make_text_start(0), make_text_delta(0, "a"), ERROR, PING),
            b"unread",
        ]
    )
    events = Reader().read(chunks)
    assert [next(events).type for _ in range(3)][::2] == ["message_start", "content_block_delta"]
    with pytest.raises(InvokeStreamError, match=r"line 7: .* rate_limited") as caught:
        next(events)
    assert to_dict(caught.value.error) == ERROR["error"]
    assert to_dict(caught.value.as_event()) == ERROR
    assert list(chunks) == [b"unread"]


def test_a_fed_reader_gives_the_events_before_a_fault_and_then_raises_it():
    reader = Reader()
    assert (
        len(
            reader.feed(
                PARTIAL_STREAM
                + b": note\r\nevent: x\r\n"
                + encode_stream(make_block_stop(-1), make_block_stop(0))
            )
        )
        == 3
    )
    assert (reader.fault.why, reader.fault.line) == ("bad_event", 9)
    assert get_codes_and_paths(reader.fault) == [("too_small", ("index",))]
    for call in (reader.finish, lambda: reader.feed(b"")):
        with pytest.raises(InvokeStreamError) as caught:
            call()
        assert caught.value is reader.fault


def test_the_partial_message_tells_open_blocks_from_stopped_ones():
    tools = [
        make_tool_start(1),
        make_tool_start(2),
        make_input_delta(2, '{"a"'),
        make_input_delta(1, '{"b":1}'),
        make_block_stop(1),
    ]
    partial = read_error(PARTIAL_STREAM + encode_stream(*tools)).partial
    assert (partial.id, partial.text, partial.open_blocks) == ("m1", "ab", (0, 2))
    assert [block.input for block in partial.content[1:]] == [{"b": 1}, {}]
    assert read_error([]).partial.content == ()


@pytest.mark.parametrize("read", [read_message, read_async])
def test_a_source_that_raises_cuts_the_turn_off_unless_it_is_over(read):
    with pytest.raises(InvokeStreamError, match=r"ConnectionResetError \[cut_off") as caught:
        read(yield_then_disconnect(PARTIAL_STREAM))
    assert isinstance(caught.value.__cause__, ConnectionResetError)
    assert caught.value.partial.text == "ab"
    assert read(yield_then_disconnect(EXAMPLE)) == read_message(EXAMPLE)


def test_text_chunks_are_a_mistake_of_the_caller():
    with pytest.raises(TypeError, match="bytes, got str"):
        read_message([EXAMPLE.decode()])


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_files_as_editors_save_them(newline):
    stream_with_bom = b"\xef\xbb\xbf" + EXAMPLE.replace(b"\n", newline)
    assert read_message(io.BytesIO(stream_with_bom)) == read_message(EXAMPLE)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (EXAMPLE.decode().encode("utf-16"), "not UTF-16"),
        (b'{"error": {}}', "no complete event"),
        (EXAMPLE[:-1], "lacks the final blank line"),
        (EXAMPLE[:-2], "lacks the final blank line"),
        (b"data: \xef\xbb\xbf{}\n\n", "byte order mark"),
        (make_tool_call_stream("\ufeff{}"), "byte order mark"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_cause(body, cause):
    assert cause in str(read_error(body))


@pytest.mark.parametrize(
    "data",
    [
        PARTIAL_STREAM + b'data: {"type": "hunter2"}\n\n',
        PARTIAL_STREAM + b"data: hunter2\n\n",
        make_tool_call_stream('{"key": "hunter2'),
        PARTIAL_STREAM + b"data: hunter2\xff\n\n",
    ],
    ids=["tag", "json", "tool", "encoding"],
)
def test_errors_copy_and_do_not_hold_the_bad_value(data):
    error = read_error(data)
    assert error.__context__ is None
    assert b"hunter2" not in pickle.dumps(error) + f"{error}{error!r}".encode()
    for error_copy in (copy.copy(error), copy.deepcopy(error), pickle.loads(pickle.dumps(error))):
        assert (str(error_copy), vars(error_copy)) == (str(error), vars(error))


def test_an_error_does_not_print_what_the_peer_sent():
    error = read_error(encode_stream(START, make_text_start(0, "hunter2"), ERROR))
    assert not any(word in f"{error}{error!r}" for word in ("hunter2", "slow"))


@pytest.mark.parametrize(
    ("data", "path"),
    [
        (make_tool_call_stream('{"hunter2": 1e999}'), "$"),
        (encode_stream(START, make_tool_start(0, input={"hunter2": 7})), "content_block.input"),
        (
            encode_stream(START, make_result_start(0, content=[{"hunter2": 7}])),
            "content_block.content",
        ),
    ],
    ids=["deltas", "call", "result"],
)
def test_an_error_does_not_print_a_key_that_the_peer_chose(data, path):
    error = read_error(data.replace(b"7", b"1e999"))
    assert f"\n  {path}: " in str(error)
    assert "hunter2" not in f"{error}{error!r}{error.as_event()}"
    assert error.issues[0].path[-1] == "hunter2"


@pytest.mark.parametrize("bad", [b"\xe9", b"\xed\xa0\x80", b"\xf0\x9f\x98"])
def test_data_that_is_not_utf8_is_refused(bad):
    body = make_tool_call_stream('{"path": "cafX"}').replace(b"X", bad)
    for chunks in (body, split_chunks(body, 1)):
        error = read_error(chunks)
        assert (error.why, error.line) == ("bad_event", 5)
        assert "not UTF-8" in str(error)


def test_a_real_replacement_character_and_a_bad_byte_in_a_comment_change_nothing():
    body = b": \xff\n" + make_tool_call_stream('{"path": "X"}').replace(b"X", "\ufffd".encode())
    assert read_message(body).content[0].input == {"path": "\ufffd"}


def test_an_endless_line_is_refused_and_earlier_events_are_kept():
    def yield_endless_line():
        yield PARTIAL_STREAM + b"data: "
        while True:
            yield b"x" * 100

    with pytest.raises(InvokeStreamError, match=r"(?s)line 7: .* at most 1000 bytes") as caught:
        list(Reader(max_frame_bytes=1000).read(yield_endless_line()))
    assert (caught.value.why, get_codes_and_paths(caught.value)) == ("bad_event", [("too_big", ())])
    assert caught.value.partial.text == "ab"


@pytest.mark.parametrize(
    "make_next_event",
    [lambda n: make_text_delta(0, "x" * 30), make_text_start],
    ids=["text", "blocks"],
)
def test_an_endless_turn_is_refused(make_next_event, monkeypatch):
    monkeypatch.setattr(accumulator, "MAX_TURN_CHARACTERS", 200)
    error = read_error(PARTIAL_STREAM + encode_stream(*map(make_next_event, range(1, 20))))
    assert (error.why, get_codes_and_paths(error)) == ("bad_event", [("too_big", ())])


@pytest.mark.parametrize(
    ("limit", "make_next_event"),
    [("MAX_TURN_BLOCKS", make_text_start), ("MAX_TURN_DELTAS", lambda n: make_text_delta(0, ""))],
)
@pytest.mark.parametrize("kind", [Reader, AnthropicReader])
def test_blocks_and_deltas_count_even_when_empty(limit, make_next_event, kind, monkeypatch):
    monkeypatch.setattr(accumulator, limit, 5)
    reader = kind()
    body = PARTIAL_STREAM + encode_stream(*map(make_next_event, range(1, 20)))
    assert len(reader.feed(body)) == 3 + 4
    assert (reader.fault.why, get_codes_and_paths(reader.fault)) == ("bad_event", [("too_big", ())])


def test_the_values_of_calls_and_results_count_together(monkeypatch):
    monkeypatch.setattr(accumulator, "MAX_TURN_VALUES", 6)
    blocks = [
        make_tool_start(0, input={"a": [{}]}),
        make_result_start(1, content=[1, "2,3"]),
        make_tool_start(2),
    ]
    stream_within_limit = encode_stream(
        START, *blocks, make_input_delta(2, '{"b": [1]}'), make_block_stop(2)
    )
    assert read_error(stream_within_limit).why == "cut_off"
    assert get_codes_and_paths(read_error(stream_within_limit.replace(b"[1]", b"[1,2]"))) == [
        ("too_big", ())
    ]


def test_a_frame_with_too_many_values_is_refused_before_it_is_decoded():
    truncated_frame = b"data: [" + b"{}," * (accumulator.MAX_TURN_VALUES + 1000) + b"\n\n"
    assert "values in all" in str(read_error(encode_stream(START) + truncated_frame))


@pytest.mark.parametrize("depth", [*range(MAX_DEPTH - 4, MAX_DEPTH + 2), 100_000])
def test_deep_tool_input_is_taken_or_refused_as_such(depth):
    result = get_outcome(read_message, make_tool_call_stream('{"a":' * depth + "1" + "}" * depth))
    if depth <= MAX_DEPTH - 2:
        assert result.stop_reason == "end_turn"
    else:
        assert result[0] == "bad_tool_input"


def test_an_accumulator_goes_on_after_an_event_it_refused():
    turn = Accumulator()
    for event in (START, make_tool_start(0), make_input_delta(0, '{"a":')):
        turn.feed(event)
    for event in (
        make_block_stop(0),
        make_text_delta(0, "x"),
        make_message_delta(),
        make_text_start(2),
    ):
        with pytest.raises(InvokeStreamError):
            turn.feed(event)
    for event in (make_input_delta(0, "1}"), make_block_stop(0), make_message_delta(), STOP):
        turn.feed(event)
    assert turn.finish().content[0].input == {"a": 1}


@pytest.mark.parametrize("kind", [Reader, AnthropicReader])
@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_a_very_deep_frame_is_refused_even_under_a_key_that_is_dropped(kind, opening):
    reader = kind()
    reader.feed(encode_stream(START) + b'data: {"type":"ping","x":' + opening * 500_000 + b"\n\n")
    assert (reader.fault.why, reader.fault.line) == ("bad_event", 3)
    assert reader.fault.issues[0].code != "invalid_json"


def test_no_block_starts_after_the_stop_reason():
    assert "starts after message_delta" in str(
        read_error(encode_stream(START, make_message_delta(), make_text_start(0)))
    )


def test_a_frame_has_room_for_the_event_around_the_most_values(monkeypatch):
    monkeypatch.setattr("agentproto.invoke.reader.MAX_TURN_VALUES", 200)
    body = encode_stream(
        START,
        make_result_start(0, content=[0] * 200),
        make_block_stop(0),
        make_message_delta(),
        STOP,
    )
    assert len(read_message(body).content[0].content) == 200
