import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentproto.invoke import InvokeStreamError, Writer, read_message
from agentproto.kit import AgentProtocolValidationError, to_dict

from .support import (
    encode_stream,
    json_objects,
    json_values,
    make_block_stop,
    make_text_start,
    read_error,
    texts,
    valid_turns,
)

calls = st.one_of(
    st.tuples(st.just("text"), texts),
    st.tuples(st.just("tool_use"), texts, texts, json_objects),
    st.tuples(st.just("tool_result"), texts, json_values),
    st.tuples(st.just("ping")),
)


def read_like_reference_client(data):
    """Split `data` on LF LF, parse the text after `data: `, and drop every input_json_delta."""
    blocks = []
    for frame in filter(None, data.decode().split("\n\n")):
        event = json.loads(frame.partition("data: ")[2])
        assert frame.startswith(f"event: {event['type']}\ndata: ")
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta" and "text" in event["delta"]:
            blocks[event["index"]]["text"] += event["delta"]["text"]
    return blocks


@given(st.lists(calls, max_size=6))
def test_both_clients_read_what_was_written(calls):
    writer = Writer()
    expected = []
    data = writer.start("m")
    for name, *arguments in calls:
        data += getattr(writer, name)(*arguments)
        if name == "text" and expected and expected[-1][0] == "text":
            expected[-1][1] += arguments[0]
        elif name != "ping":
            expected.append([name, *arguments])
    data += writer.finish()
    content = to_dict(read_message(data).content)
    assert [list(block.values()) for block in content] == expected
    assert read_like_reference_client(data) == content


@given(valid_turns())
def test_a_relay_changes_nothing(turn):
    assert read_message(map(Writer().emit, turn)) == read_message(encode_stream(*turn))


def test_text_after_an_emitted_block_comes_after_it():
    writer = Writer()
    data = (
        writer.start("m")
        + writer.text("a")
        + writer.emit(make_text_start(1, "b"))
        + writer.emit(make_block_stop(1))
    )
    assert read_message(data + writer.text("c") + writer.finish()).text == "abc"


def test_a_failure_may_come_first_or_inside_a_block():
    assert read_error(Writer().fail("internal", "x")).error.code == "internal"
    writer = Writer()
    error = read_error(
        [writer.start("m"), writer.text("a"), writer.fail("tool_error", "x", retry_after_ms=1)]
    )
    assert (error.why, error.partial.text, error.error.retry_after_ms) == ("error_event", "a", 1)


@pytest.mark.parametrize("end", [Writer.finish, lambda writer: writer.fail("internal", "")])
@pytest.mark.parametrize("write_next", [Writer.ping, Writer.finish, lambda writer: writer.text("")])
def test_nothing_follows_the_end(end, write_next):
    writer = Writer()
    writer.start("m"), writer.text("a"), end(writer)
    with pytest.raises(InvokeStreamError, match="order"):
        write_next(writer)


def test_the_turn_goes_on_after_a_refused_call(monkeypatch):
    monkeypatch.setattr("agentproto.invoke.writer.MAX_FRAME_BYTES", 300)
    writer = Writer()
    with pytest.raises(InvokeStreamError, match="before message_start"):
        writer.text("early")
    data = writer.start("m") + writer.text("a")
    with pytest.raises(AgentProtocolValidationError):
        writer.tool_use("id", "name", [])
    with pytest.raises(AgentProtocolValidationError):
        writer.finish("refusal")
    with pytest.raises(InvokeStreamError, match="at most 300 bytes"):
        writer.tool_result("id", "x" * 300)
    data += (
        writer.text("b")
        + writer.emit(make_block_stop(1))
        + writer.text("c")
        + writer.finish(output_tokens=2)
    )
    message = read_message(data)
    assert [block.text for block in message.content] == ["a", "b", "c"]
    assert message.usage.output_tokens == 2
    assert writer.turn.finish() == message
