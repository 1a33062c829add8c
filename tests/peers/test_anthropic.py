"""`AnthropicReader` against the types and the accumulator of the `anthropic` package."""

import json
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest
from anthropic import BaseModel, types
from anthropic.lib.streaming._beta_messages import accumulate_event
from anthropic.types import beta, shared

from agentproto.invoke import AnthropicReader, InvokeStreamError
from agentproto.kit import to_dict

from ..invoke.support import (
    STOP,
    encode_stream,
    make_block_start,
    make_block_stop,
    make_delta,
    make_input_delta,
    make_message_delta,
    make_text_delta,
    make_text_start,
)
from ..invoke.test_anthropic import (
    ANTHROPIC_START,
    CALL,
    TEXT_RESPONSE_PREFIX,
    make_anthropic_start,
    make_fallback_events,
    read_anthropic_events,
)

FINISHING = {"end_turn", "max_tokens", "stop_sequence", "tool_use", "model_context_window_exceeded"}
FAILING = {"refusal", "pause_turn", "server_timeout", "compaction", "schema_enforcement_failed"}


def get_members(*annotations):
    """Return the classes or literal values that `annotations` allow."""
    found = []
    for annotation in annotations:
        if get_origin(annotation) is Annotated:
            found += get_members(get_args(annotation)[0])
        elif get_origin(annotation) in (Union, Literal):
            found += get_members(*get_args(annotation))
        elif annotation is not type(None):
            found.append(annotation)
    return found


def get_field_members(name, *classes):
    return get_members(*(each.model_fields[name].annotation for each in classes))


def make_full_value(annotation):
    """Build a wire value of `annotation` whose fields are all nonempty and non-default."""
    annotation = get_members(annotation)[-1]
    if not isinstance(annotation, type) and not get_origin(annotation):
        return annotation
    if get_origin(annotation) is list:
        return [make_full_value(get_args(annotation)[0])]
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()
        fields = annotation.model_fields.items()
        return {field.alias or name: make_full_value(field.annotation) for name, field in fields}
    return {str: "x", int: 1, float: 1.5, bool: True}.get(annotation, {"key": "value"})


def get_tag(annotation):
    return get_field_members("type", annotation)[0]


def get_name(annotation):
    return annotation.__name__


BLOCKS = get_field_members(
    "content_block", types.RawContentBlockStartEvent, beta.BetaRawContentBlockStartEvent
)
DELTAS = get_members(types.RawContentBlockDelta, beta.BetaRawContentBlockDelta)


def test_the_events_are_those_that_the_adapter_reads():
    event_types = get_members(types.RawMessageStreamEvent, beta.BetaRawMessageStreamEvent)
    assert set(map(get_tag, event_types)) == {
        "message_start", "message_delta", "message_stop",
        "content_block_start", "content_block_delta", "content_block_stop",
    }  # fmt: skip


def test_no_key_of_a_block_stop_is_unknown():
    """A new one might, like `incomplete`, say that a call must not be run."""
    annotations = types.RawContentBlockStopEvent, beta.BetaRawContentBlockStopEvent
    assert {name for annotation in annotations for name in annotation.model_fields} == {
        "type",
        "index",
        "incomplete",
    }


@pytest.mark.parametrize("annotation", BLOCKS, ids=get_name)
@pytest.mark.parametrize("whole", [False, True], ids=["streamed", "in the start"])
def test_every_block_and_each_of_its_keys_is_relayed_or_named(annotation, whole):
    block = make_full_value(annotation)
    events = (
        [make_anthropic_start(content=[block])]
        if whole
        else [ANTHROPIC_START, make_block_start(0, **block), make_block_stop(0)]
    )
    reader = read_anthropic_events(*events, make_message_delta(), STOP)
    if block["type"] in ("text", "tool_use"):
        (relayed,) = to_dict(reader.finish().content)
        assert relayed.items() <= block.items()
        assert reader.left_out == block.keys() - relayed.keys()
    else:
        assert (reader.finish().content, reader.left_out) == ((), {block["type"]})


@pytest.mark.parametrize("annotation", DELTAS, ids=get_name)
def test_every_delta_is_relayed_or_named(annotation):
    if get_tag(annotation) == "input_json_delta":
        events = [
            make_block_start(0, **CALL),
            make_delta(0, **make_full_value(annotation) | {"partial_json": '{"a": 1}'}),
        ]
        expected = [CALL | {"input": {"a": 1}}], set()
    else:
        events = [make_text_start(0), make_delta(0, **make_full_value(annotation))]
        expected_text, expected_left_out = (
            ("x", set()) if get_tag(annotation) == "text_delta" else ("", {get_tag(annotation)})
        )
        expected = [{"type": "text", "text": expected_text}], expected_left_out
    reader = read_anthropic_events(
        ANTHROPIC_START, *events, make_block_stop(0), make_message_delta(), STOP
    )
    assert (to_dict(reader.finish().content), reader.left_out) == expected


@pytest.mark.parametrize(
    ("message_type", "delta_type"),
    [
        (types.Message, types.RawMessageDeltaEvent),
        (beta.BetaMessage, beta.BetaRawMessageDeltaEvent),
    ],
    ids=["stable", "beta"],
)
def test_every_key_of_a_message_is_relayed_or_named(message_type, delta_type):
    message = make_full_value(message_type) | {"content": []}
    last = make_full_value(delta_type)
    last["delta"]["stop_reason"] = "end_turn"
    reader = read_anthropic_events(ANTHROPIC_START | {"message": message}, last, STOP)
    relayed = to_dict(reader.finish())
    raw_keys = {*message, *message["usage"], *last, *last["delta"], *last["usage"]} - {
        "type",
        "delta",
    }
    assert reader.left_out == raw_keys - {*relayed, *relayed["usage"]}


@pytest.mark.parametrize("reason", sorted(set(get_members(types.StopReason, beta.BetaStopReason))))
def test_every_stop_reason_has_been_decided_on(reason):
    reader = AnthropicReader()
    reader.feed(encode_stream(*TEXT_RESPONSE_PREFIX, make_message_delta(reason), STOP))
    assert reason in (FAILING if reader.fault else FINISHING)


@pytest.mark.parametrize("annotation", get_members(shared.ErrorType))
def test_every_error_fails_the_turn_and_is_named(annotation):
    with pytest.raises(InvokeStreamError) as caught:
        read_anthropic_events(
            *TEXT_RESPONSE_PREFIX, {"type": "error", "error": {"type": annotation, "message": "no"}}
        )
    assert caught.value.error.message == f"{annotation}: no"


@pytest.mark.parametrize(
    "events",
    [
        [
            *TEXT_RESPONSE_PREFIX,
            make_block_start(1, **CALL),
            make_input_delta(1, '{"é"'),
            make_input_delta(1, ": [1]}"),
            make_block_stop(1),
            make_message_delta(),
        ],
        [make_anthropic_start(content=[CALL], stop_reason="tool_use")],
        [
            *(
                *TEXT_RESPONSE_PREFIX,
                make_block_start(1, **CALL),
                make_block_stop(1) | {"incomplete": True},
                *make_fallback_events(1),
            ),
            *(
                make_text_start(2),
                make_text_delta(2, "!"),
                make_block_stop(2),
                make_message_delta(usage={"output_tokens": 7}),
            ),
        ],
    ],
    ids=["call", "whole at the start", "fallback"],
)
def test_the_message_is_the_one_that_the_sdk_accumulates(events):
    sdk_message = None
    buffers = {}
    for event in json.loads(json.dumps(events)):
        if event["type"] != "ping":
            sdk_message = accumulate_event(
                event=event, current_snapshot=sdk_message, json_bufs=buffers, request_headers={}
            )
    message = read_anthropic_events(*events, STOP).finish()
    blocks = [block.to_dict() for block in sdk_message.content if block.type != "fallback"]
    assert (to_dict(message.content), message.stop_reason) == (blocks, sdk_message.stop_reason)
    assert message.model == sdk_message.model
    assert to_dict(message.usage).items() <= sdk_message.usage.to_dict().items()
