import pickle

import pytest
from hypothesis import given

from agentproto.invoke import (
    AnthropicReader,
    InvokeStreamError,
    Writer,
    afrom_anthropic,
    encode_event,
    from_anthropic,
    read_message,
)
from agentproto.kit import NULL, to_dict

from .support import (
    PING,
    START,
    STOP,
    aiter_chunks,
    collect_async,
    encode_stream,
    make_block_start,
    make_block_stop,
    make_delta,
    make_input_delta,
    make_message_delta,
    make_text_delta,
    make_text_start,
    make_tool_start,
    mutated_turns,
    read_error,
    split_chunks,
    yield_then_disconnect,
)

USAGE = {"input_tokens": 11, "output_tokens": 1, "cache_read_input_tokens": 0}
ANTHROPIC_START = START | {
    "message": START["message"] | {"content": [], "stop_reason": None, "usage": USAGE}
}
TEXT_RESPONSE_PREFIX = [
    ANTHROPIC_START,
    make_text_start(0),
    PING,
    make_text_delta(0, "hi"),
    make_block_stop(0),
]
PARTIAL_CALL_PREFIX = [*TEXT_RESPONSE_PREFIX, make_tool_start(1), make_input_delta(1, '{"a": "b')]
CALL = {"type": "tool_use", "id": "c1", "name": "roll", "input": {"sides": 6}}
DONE = b"data: [DONE]\n\n"


def make_anthropic_start(**fields):
    return ANTHROPIC_START | {"message": ANTHROPIC_START["message"] | fields}


def make_fallback_events(index):
    return make_block_start(index, type="fallback", to={"model": "second"}), make_block_stop(index)


def relay_events(*events):
    return map(encode_event, from_anthropic(encode_stream(*events)))


def read_anthropic_events(*events):
    reader = AnthropicReader()
    list(reader.read(encode_stream(*events)))
    return reader


def get_left_out(*events):
    return read_anthropic_events(*events).left_out


@pytest.mark.parametrize(
    ("usage", "expected"), [({}, 11), ({"input_tokens": None}, 11), ({"input_tokens": 0}, 0)]
)
def test_input_tokens_come_from_the_start_unless_given_later(usage, expected):
    message = read_message(
        relay_events(
            *TEXT_RESPONSE_PREFIX, make_message_delta(usage={"output_tokens": 7} | usage), STOP
        )
    )
    assert to_dict(message.usage) == {"input_tokens": expected, "output_tokens": 7}


@pytest.mark.parametrize(
    ("anthropic_reason", "invoke_reason"),
    [
        ("end_turn", "end_turn"),
        ("tool_use", "tool_use"),
        ("max_tokens", "max_tokens"),
        ("stop_sequence", "end_turn"),
        ("model_context_window_exceeded", "max_tokens"),
    ],
)
def test_stop_reasons_that_finish(anthropic_reason, invoke_reason):
    endings = (
        make_message_delta(None),
        make_message_delta(anthropic_reason, stop_sequence="END"),
        make_message_delta(None, {"output_tokens": 9}),
    )
    message = read_message(relay_events(*TEXT_RESPONSE_PREFIX, *endings, STOP))
    assert (message.stop_reason, message.stop_sequence) == (invoke_reason, "END")
    assert message.usage.output_tokens == 9


def test_a_null_stop_sequence_stays_null():
    assert (
        read_message(
            relay_events(*TEXT_RESPONSE_PREFIX, make_message_delta(stop_sequence=None), STOP)
        ).stop_sequence
        is NULL
    )


@pytest.mark.parametrize("reason", ["refusal", "pause_turn", "schema_enforcement_failed", "new"])
def test_stop_reasons_that_fail(reason):
    error = read_error(relay_events(*TEXT_RESPONSE_PREFIX, make_message_delta(reason), STOP))
    assert (error.error.code, error.partial.text) == ("upstream_error", "hi")
    assert reason in error.error.message


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("overloaded_error", "upstream_error"),
        ("authentication_error", "upstream_error"),
        ("rate_limit_error", "rate_limited"),
        ("invalid_request_error", "invalid_request"),
    ],
)
@pytest.mark.parametrize("before", [[], TEXT_RESPONSE_PREFIX[:-1], PARTIAL_CALL_PREFIX], ids=len)
def test_only_the_operator_is_told_the_text_of_an_error(kind, code, before):
    body = encode_stream(*before, {"type": "error", "error": {"type": kind, "message": "org 7f3a"}})
    reader = AnthropicReader()
    async_reader = AnthropicReader()
    *_, last = from_anthropic(body, reader)
    assert to_dict(last.error) == {
        "code": code,
        "message": "the model's provider reported an error",
    }
    assert last == reader.fault.as_event() == pickle.loads(pickle.dumps(reader.fault)).as_event()
    assert last == collect_async(afrom_anthropic(aiter_chunks([body]), async_reader))[-1]
    assert to_dict(reader.fault.error) == {"code": code, "message": f"{kind}: org 7f3a"}
    assert async_reader.fault.error == reader.fault.error
    assert "7f3a" not in str(reader.fault)


def test_an_error_after_the_end_is_a_fault_of_order():
    reader = AnthropicReader()
    reader.feed(
        encode_stream(
            *TEXT_RESPONSE_PREFIX,
            make_message_delta(),
            STOP,
            {"type": "error", "error": {"message": "7f3a"}},
        )
    )
    assert (reader.fault.why, reader.fault.error) == ("order", None)


def test_what_invoke_lacks_is_left_out_with_no_gap():
    events = [
        ANTHROPIC_START,
        make_block_start(0, type="thinking", thinking=""),
        make_delta(0, type="thinking_delta", thinking="hm"),
        make_delta(0, type="signature_delta", signature="s"),
        make_block_stop(0),
        make_block_start(1, type="server_tool_use", id="s", name="web_search", input={}),
        make_input_delta(1, '{"query": "q"}'),
        make_block_stop(1),
        make_block_start(2, type="web_search_tool_result", tool_use_id="s", content=[]),
        make_block_stop(2),
        {"type": "future", "delta": 1},
        make_block_start(3, type="text", text="", citations=None),
        make_delta(3, type="citations_delta", citation={}),
        make_text_delta(3, "hi"),
        make_block_stop(3),
        make_message_delta(),
        STOP,
    ]
    assert to_dict(read_message(relay_events(*events)).content) == [{"type": "text", "text": "hi"}]
    assert get_left_out(*events) == {
        "thinking", "server_tool_use", "web_search_tool_result", "future", "citations_delta",
    }  # fmt: skip


def test_tool_input_moves_whole_into_the_start_event():
    events = [
        *TEXT_RESPONSE_PREFIX,
        make_tool_start(1),
        *(make_input_delta(1, p) for p in ("", '{"a"', ":1}")),
        make_block_stop(1),
    ]
    relayed_events = list(
        from_anthropic(encode_stream(*events, make_message_delta("tool_use"), STOP))
    )
    assert to_dict(relayed_events[5:7]) == [make_tool_start(1, input={"a": 1}), make_block_stop(1)]


@pytest.mark.parametrize("stopped", [[], [make_block_stop(1)]], ids=["open", "stopped"])
def test_half_a_call_is_dropped_only_when_tokens_ran_out(stopped):
    events = [*PARTIAL_CALL_PREFIX, *stopped, make_message_delta("max_tokens"), STOP]
    message = read_message(relay_events(*events))
    assert (message.stop_reason, len(message.content)) == ("max_tokens", 1)
    assert get_left_out(*events) == {"tool_use"}
    assert read_error(
        relay_events(*PARTIAL_CALL_PREFIX, *stopped, make_message_delta("tool_use"), STOP)
    ).error


@pytest.mark.parametrize("reason", ["max_tokens", "model_context_window_exceeded"])
@pytest.mark.parametrize("parts", [[], [""], ["{}"], ['{"a"', ": 1}"]], ids=str)
def test_only_the_last_call_may_have_been_cut(parts, reason):
    last = [make_tool_start(1), *(make_input_delta(1, part) for part in parts), make_block_stop(1)]
    reader = read_anthropic_events(
        ANTHROPIC_START,
        make_block_start(0, **CALL),
        make_block_stop(0),
        *last,
        make_message_delta(reason),
        STOP,
    )
    assert (to_dict(reader.finish().content), reader.left_out) == ([CALL], {"tool_use"})


def test_calls_that_stop_together_may_all_have_been_cut():
    calls = [make_tool_start(0), make_tool_start(1), make_block_stop(0), make_block_stop(1)]
    assert (
        read_message(
            relay_events(ANTHROPIC_START, *calls, make_message_delta("max_tokens"), STOP)
        ).content
        == ()
    )
    assert (
        len(
            read_message(
                relay_events(ANTHROPIC_START, *calls, make_message_delta("tool_use"), STOP)
            ).content
        )
        == 2
    )


@pytest.mark.parametrize(
    "rest", [[], [make_block_stop(0)], [make_block_stop(0), make_message_delta("refusal")]], ids=len
)
def test_the_last_call_of_a_failed_answer_is_named_and_not_relayed(rest):
    reader = AnthropicReader()
    assert [
        event.type
        for event in reader.feed(encode_stream(ANTHROPIC_START, make_tool_start(0), *rest))
    ] == ["message_start"]
    with pytest.raises(InvokeStreamError):
        reader.finish()
    assert reader.left_out == {"tool_use"}


def test_a_call_is_relayed_once_the_model_has_moved_on():
    reader = AnthropicReader()
    reader.feed(encode_stream(ANTHROPIC_START, make_block_start(0, **CALL), make_block_stop(0)))
    assert to_dict(reader.feed(encode_stream(make_block_start(1, type="thinking")))) == [
        make_block_start(0, **CALL),
        make_block_stop(0),
    ]


@pytest.mark.parametrize(
    "fallback_events",
    [
        [make_block_stop(1), *make_fallback_events(2)],
        [
            make_block_stop(1) | {"incomplete": True},
            *make_fallback_events(1),
            *make_fallback_events(2),
        ],
    ],
    ids=["closed", "incomplete"],
)
def test_a_fallback_names_the_model_and_drops_the_call_it_interrupts(fallback_events):
    rest = [make_text_start(3, "!"), make_block_stop(3), make_message_delta(), STOP]
    reader = read_anthropic_events(
        *TEXT_RESPONSE_PREFIX, make_tool_start(1), *fallback_events, *rest
    )
    message = reader.finish()
    assert (message.model, message.text, len(message.content)) == ("second", "hi!", 2)
    assert reader.left_out == {"fallback", "tool_use"}


def test_an_incomplete_call_is_dropped_whatever_the_stop_reason():
    events = [
        *TEXT_RESPONSE_PREFIX,
        make_block_start(1, **CALL),
        make_block_stop(1) | {"incomplete": True},
        make_message_delta("end_turn"),
        STOP,
    ]
    assert len(read_message(relay_events(*events)).content) == 1


def test_a_message_that_is_whole_at_its_start():
    text_block = {"type": "text", "text": "hi"}
    complete = make_anthropic_start(
        content=[{"type": "thinking"}, text_block, CALL], stop_reason="tool_use"
    )
    message = read_message(relay_events(complete, STOP))
    assert (to_dict(message.content), message.stop_reason) == ([text_block, CALL], "tool_use")
    assert to_dict(message.usage) == {"input_tokens": 11, "output_tokens": 1}
    truncated = make_anthropic_start(content=[text_block, CALL], stop_reason="max_tokens")
    assert to_dict(read_message(relay_events(truncated, STOP)).content) == [text_block]


def test_blocks_may_follow_those_in_the_start():
    events = [
        make_anthropic_start(content=[CALL]),
        make_text_start(1, "hi"),
        make_block_stop(1),
        make_message_delta("max_tokens"),
        STOP,
    ]
    assert [block.type for block in read_message(relay_events(*events)).content] == [
        "tool_use",
        "text",
    ]


@pytest.mark.parametrize("usage", [{}, {"usage": None}, {"usage": {"output_tokens": None}}])
def test_what_a_gateway_leaves_out_is_not_needed(usage):
    events = [
        START | {"message": {"id": "m", "model": None, "content": None, **usage}},
        *(make_block_start(0, type="text"), make_text_delta(0, "hi"), make_block_stop(0)),
        *(make_block_start(1, type="tool_use", id="c", name="n"), make_block_stop(1)),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, **usage},
        STOP,
    ]
    message = read_message(relay_events(*events))
    assert (message.text, message.content[1].input) == ("hi", {})
    assert to_dict(message.usage) == {"input_tokens": 0, "output_tokens": 0}


def test_a_gateway_may_add_to_the_end_but_not_replace_it():
    answer = encode_stream(*TEXT_RESPONSE_PREFIX, make_message_delta())
    assert to_dict(list(from_anthropic(answer + encode_stream(STOP, PING) + DONE))[-1]) == STOP
    assert "[DONE] comes before" in list(from_anthropic(answer + DONE))[-1].error.message


def test_a_gateway_may_send_usage_alone_and_pad_its_sentinel():
    late_usage_event = {"type": "message_delta", "usage": {"output_tokens": 99}}
    *_, usage_event, last = from_anthropic(
        encode_stream(*TEXT_RESPONSE_PREFIX, make_message_delta(), late_usage_event, STOP)
        + b"data:[DONE] \n\n"
    )
    assert (usage_event.usage.output_tokens, last.type) == (99, "message_stop")


@pytest.mark.parametrize(
    ("cause", "code", "message"),
    [
        ({"type": "rate_limit_error"}, "rate_limited", "rate_limit_error"),
        ({"message": "No credit", "code": 402}, "upstream_error", "error: No credit"),
    ],
)
def test_a_gateways_error_may_lack_its_type_or_message(cause, code, message):
    reader = AnthropicReader()
    reader.feed(encode_stream({"type": "error", "error": cause}))
    assert (reader.fault.error.code, reader.fault.error.message) == (code, message)


def test_every_key_that_is_dropped_and_says_something_is_named():
    usage = USAGE | {"cache_creation_input_tokens": 5, "service_tier": "priority"}
    events = [
        make_anthropic_start(
            usage=usage, container={"id": "c"}, content=[CALL | {"caller": {"type": "code"}}]
        ),
        *(make_block_start(1, **CALL, toolset_name="dice"), make_block_stop(1) | {"on_stop": 1}),
        make_block_start(2, type="text", text="", citations=[{}]) | {"on_start": 1},
        *(
            make_text_delta(2, "a") | {"on_delta": 1},
            make_delta(2, type="text_delta", text="b", in_delta=1),
        ),
        *(
            make_block_stop(2),
            make_message_delta(stop_details={"type": "x"}),
            STOP | {"metrics": {"ms": 9}},
        ),
    ]
    assert get_left_out(*events) == {
        "cache_creation_input_tokens", "service_tier", "container", "caller", "toolset_name",
        "on_stop", "citations", "on_start", "on_delta", "in_delta", "stop_details", "metrics",
    }  # fmt: skip


def test_a_plain_answer_loses_nothing():
    usage = USAGE | {"cache_creation": {"ephemeral_5m_input_tokens": 0}, "service_tier": "standard"}
    call = make_block_start(0, **CALL, caller={"type": "direct"}, toolset_name=None)
    assert (
        get_left_out(
            make_anthropic_start(type="message", usage=usage),
            call,
            make_block_stop(0),
            make_message_delta(),
            STOP,
        )
        == set()
    )


def test_a_line_that_is_no_sse_field_is_named():
    reader = AnthropicReader()
    reader.feed(
        encode_stream(*TEXT_RESPONSE_PREFIX[:-1]) + b" " + encode_stream(make_text_delta(0, "lost"))
    )
    assert reader.left_out == {"sse_line"}


def test_endless_unknown_types_are_refused():
    reader = AnthropicReader()
    reader.feed(encode_stream(*({"type": f"{number}{'x' * 200}"} for number in range(2000))))
    assert (reader.fault.why, reader.fault.line) == ("bad_event", 2001)
    assert max(map(len, reader.left_out)) == 100


def test_bytes_that_are_not_utf8_fail_the_turn():
    body = encode_stream(
        *TEXT_RESPONSE_PREFIX,
        make_block_start(1, **CALL),
        make_block_stop(1),
        make_message_delta(),
        STOP,
    ).replace(b"sides", b"sid\xe9s")
    assert "not UTF-8" in list(from_anthropic(body))[-1].error.message


def test_text_is_kept_when_tokens_ran_out():
    assert (
        read_message(
            relay_events(*TEXT_RESPONSE_PREFIX[:-1], make_message_delta("max_tokens"), STOP)
        ).text
        == "hi"
    )


@pytest.mark.parametrize(
    "events",
    [
        [],
        TEXT_RESPONSE_PREFIX,
        [*TEXT_RESPONSE_PREFIX, STOP],
        [*TEXT_RESPONSE_PREFIX, make_message_delta(None), STOP],
        [*TEXT_RESPONSE_PREFIX[:-1], make_message_delta(), STOP],
        [
            *TEXT_RESPONSE_PREFIX,
            make_message_delta(),
            STOP,
            {"type": "error", "error": {"type": "api_error", "message": ""}},
        ],
        [*TEXT_RESPONSE_PREFIX, {"type": "error"}, make_message_delta(), STOP],
        [*TEXT_RESPONSE_PREFIX, make_message_delta(), make_tool_start(1), STOP],
        [*TEXT_RESPONSE_PREFIX, make_text_delta(1, "lost"), make_message_delta(), STOP],
        [*TEXT_RESPONSE_PREFIX, make_tool_start(2), make_block_stop(2), make_message_delta(), STOP],
        [
            *PARTIAL_CALL_PREFIX,
            make_block_stop(1),
            make_text_start(2),
            make_block_stop(2),
            make_message_delta("max_tokens"),
            STOP,
        ],
        [
            *PARTIAL_CALL_PREFIX,
            make_text_start(2),
            make_block_stop(2),
            make_message_delta("max_tokens"),
            STOP,
        ],
        [make_anthropic_start(content=[{}]), make_message_delta(), STOP],
        [make_anthropic_start(content=[CALL]), STOP],
        [
            make_anthropic_start(content=[CALL]),
            make_text_start(0),
            make_block_stop(0),
            make_message_delta(),
            STOP,
        ],
        [make_anthropic_start(content=[CALL], stop_reason="refusal"), STOP],
        [
            *TEXT_RESPONSE_PREFIX,
            make_tool_start(1),
            make_block_stop(1),
            make_message_delta("tool_use"),
            make_message_delta("max_tokens"),
            STOP,
        ],
        [
            ANTHROPIC_START,
            make_block_start(0, type="thinking"),
            make_text_delta(0, "lost"),
            make_block_stop(0),
            make_message_delta(),
            STOP,
        ],
        [
            ANTHROPIC_START,
            make_block_start(0, type="thinking"),
            make_block_stop(0),
            make_text_start(1),
            make_text_delta(0, "lost"),
            make_block_stop(1),
        ],
        [
            *TEXT_RESPONSE_PREFIX,
            make_tool_start(1),
            make_text_delta(1, "lost"),
            make_block_stop(1),
            make_message_delta(),
            STOP,
        ],
        [
            *TEXT_RESPONSE_PREFIX[:-1],
            make_input_delta(0, "{}"),
            make_block_stop(0),
            make_message_delta(),
            STOP,
        ],
        [
            *TEXT_RESPONSE_PREFIX,
            make_block_start(1, type="fallback"),
            make_block_stop(1),
            make_message_delta(),
            STOP,
        ],
    ],
)
def test_a_broken_stream_ends_in_an_error_event(events):
    assert read_error(relay_events(*events)).error.code == "upstream_error"


def test_the_error_says_how_the_stream_was_cut():
    complete = encode_stream(*TEXT_RESPONSE_PREFIX, make_message_delta(), STOP)
    assert "final blank line" in list(from_anthropic(complete[:-1]))[-1].error.message
    assert (
        "ConnectionReset"
        in list(from_anthropic(yield_then_disconnect(complete[:99])))[-1].error.message
    )


def test_the_partial_message_has_no_stand_ins():
    with pytest.raises(InvokeStreamError, match="line 5") as caught:
        get_left_out(ANTHROPIC_START, make_block_start(0, type="thinking"), make_block_stop(1))
    assert caught.value.partial.content == ()


@given(mutated_turns())
def test_any_stream_gives_one_legal_turn(turn):
    data = encode_stream(*(ANTHROPIC_START if event == START else event for event in turn))
    events = list(from_anthropic(data))
    writer = Writer()
    assert all(map(writer.emit, events))
    assert events[-1].type in ("message_stop", "error")
    assert collect_async(afrom_anthropic(aiter_chunks(split_chunks(data, 200)))) == events
